"""Where a list or a folder is: a `Path` on this machine, or else a URL."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

from vidprep.datasets.search import is_video_name
from vidprep.errors import StorageError
from vidprep.output_manifest.manifest import MANIFEST_NAME
from vidprep.storage import files
from vidprep.storage.locations import absolute, base_name, is_url, is_web_url, join, location_of
from vidprep.storage.source import StrPath

Place: TypeAlias = Path | str
#: The names that lead to a folder from the top, and the names of its files.
Folder: TypeAlias = tuple[tuple[str, ...], list[str]]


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


def is_folder(place: StrPath) -> bool:
    """In a store a name can be both an object and a prefix, and is then the object."""
    location = os.fspath(place)
    if not is_url(location):
        return os.path.isdir(location)
    if is_web_url(location) or (not location.endswith("/") and files.stat(location)):
        return False
    return files.is_folder(location)


def may_exist(location: str) -> bool:
    """An object that cannot be looked at counts, so that it fails later, with the true cause."""
    try:
        if is_url(location) and is_video_name(base_name(location)):
            return files.stat(location) is not None
        return files.exists(location)  # a folder of frames, perhaps
    except StorageError:
        return True


def walk(top: StrPath) -> Iterator[Folder]:
    """Each folder with its files, sorted, but for hidden ones and vidprep's output folders below `top`."""
    location = os.fspath(top)
    return _walk_store(location) if is_url(location) else _walk_disk(location)


def names_under(top: StrPath) -> Iterator[str]:
    """Of the files that `walk` gives and perhaps more, in any order, without holding a folder's names."""
    location = os.fspath(top)
    if is_url(location):
        return (each.name.rpartition("/")[2] for each in files.list_tree(location))
    return _names_on_disk(location, set())


def _names_on_disk(folder: str, linked: set[str]) -> Iterator[str]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if not (os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()):
                yield entry.name
            elif not entry.name.startswith("."):
                if entry.is_symlink():
                    if (real := os.path.realpath(entry)) in linked:
                        continue
                    linked.add(real)
                yield from _names_on_disk(entry.path, linked)


def _walk_disk(top: str) -> Iterator[Folder]:
    seen = set()
    for folder, folders, names in os.walk(top, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen or (_is_output(names) and folder != top):
            folders.clear()
            continue
        seen.add(real)
        folders[:] = _visible(folders)
        yield Path(folder).relative_to(top).parts, _visible(names)


def _walk_store(top: str) -> Iterator[Folder]:
    """One paged listing, however many folders there are. A web server has no way to list its files."""
    found: dict[str, list[str]] = {}
    for entry in () if is_web_url(top) else files.list_tree(top):
        folder, _, name = entry.name.rpartition("/")
        found.setdefault(folder, []).append(name)
    outputs = {tuple(folder.split("/")) for folder, names in found.items() if folder and _is_output(names)}
    for parts in sorted(tuple(folder.split("/")) if folder else () for folder in found):
        if not any(part.startswith(".") or parts[: at + 1] in outputs for at, part in enumerate(parts)):
            yield parts, _visible(found["/".join(parts)])


def _is_output(names: list[str]) -> bool:
    return MANIFEST_NAME in names or any(each.startswith(".vidprep-") for each in names)


def _visible(names: list[str]) -> list[str]:
    return sorted(each for each in names if each and not each.startswith("."))
