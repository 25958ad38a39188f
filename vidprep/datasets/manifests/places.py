"""Where a manifest or a folder is: a `Path` on this machine, or else a URL."""

import os
from pathlib import Path
from typing import TypeAlias

from vidprep.datasets.search import is_video_name
from vidprep.errors import StorageError
from vidprep.storage import files
from vidprep.storage.locations import StrPath, absolute, base_name, is_url, join, location_of

Place: TypeAlias = Path | str


def place_of(value: StrPath) -> Place:
    location = location_of(value)
    return location if is_url(location) else Path(location)


def within(folder: StrPath, *names: str) -> Place:
    return place_of(join(os.fspath(folder), *names) if names else folder)


def name_of(place: StrPath) -> str:
    """Empty for a host or a bucket, whose name says nothing about the videos."""
    return base_name(absolute(os.fspath(place))) if len(parts_of(place)) > is_url(place) else ""


def parts_of(place: StrPath) -> tuple[str, ...]:
    text = str(absolute(os.fspath(place)))
    return tuple(filter(None, (text.partition("://")[2] if is_url(text) else text).split("/")))


def identity_of(place: StrPath) -> str:
    """The same for every way to name a file."""
    return os.fspath(place) if is_url(place) else os.path.realpath(place)


def may_exist(location: str) -> bool:
    """An object that cannot be looked at counts, so that it fails later, with the true cause."""
    try:
        if is_url(location) and is_video_name(base_name(location)):
            return files.stat(location) is not None
        return files.exists(location)  # a folder of frames, perhaps
    except StorageError:
        return True
