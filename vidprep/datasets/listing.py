"""Lists folders and prefixes, and tells what kind of thing each entry is."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator

from vidprep.datasets.file_kinds import FileKind, is_video_name, kind_by_name
from vidprep.errors import UnreadableVideoError, is_outage
from vidprep.notes.note import FOLDER_NOTE
from vidprep.storage import files
from vidprep.storage.database import sort_anywhere
from vidprep.storage.image_names import find_series, is_image_name
from vidprep.storage.locations import is_url
from vidprep.storage.source import open_file
from vidprep.storage.webp import HEAD_BYTES, is_animated_webp

#: The names of markers, manifests and playlists.
NOTABLE = re.compile(r"\.vidprep.*|manifest\.jsonl|(?i:metadata\.\w+|.*\.m3u8)", re.DOTALL)


def sorted_entries(folder: str, *, in_memory: bool = False) -> tuple[Iterable[tuple[str, int]], list[str]]:
    """Each name that may be data, with its `FileKind`; and the few `NOTABLE` names."""
    notable, video = [], int(FileKind.VIDEO)

    def described(listing: Iterable[os.DirEntry[str]]) -> Iterator[tuple[str, int]]:
        for entry in listing:
            if NOTABLE.fullmatch(entry.name):
                notable.append(entry.name)
            if is_video_name(entry.name) and entry.is_file():  # nearly all, so they are spared the rest
                yield entry.name, video
            elif kind := _kind_of(entry):
                yield entry.name, int(kind)

    with os.scandir(folder) as listing:
        return (sorted if in_memory else sort_anywhere)(described(listing)), sorted(notable)


def only_images(entries: Iterable[tuple[str, int]]) -> list[str]:
    """The images of a folder that holds no video and no folder."""
    if any(kind in (FileKind.VIDEO, FileKind.FOLDER) for _, kind in entries):
        return []
    return [name for name, _ in entries if is_image_name(name)]


def is_image_sequence(folder: str) -> bool:
    """Whether a folder holds numbered images, and no video or folder that would make it a dataset."""
    with contextlib.suppress(OSError, ValueError):
        return bool(find_series(only_images(sorted_entries(folder)[0])))
    return False


def kind_of_webp(location: str) -> FileKind:
    """One that cannot be read counts as a video, so that it fails by name."""
    try:
        with contextlib.closing(open_file(location)) as file:
            return FileKind.VIDEO if is_animated_webp(file.read(0, HEAD_BYTES)) else FileKind.IMAGE
    except UnreadableVideoError as error:
        if is_outage(error):
            raise
        return FileKind.VIDEO


def names_under(folder: str) -> Iterator[str]:
    """The relative name of everything under a folder, in any order. Far faster than a `FolderSearch`."""
    if is_url(folder):
        return (each.name for each in files.list_tree(folder))
    return _names_on_disk(folder, "", set())


def _names_on_disk(folder: str, prefix: str, linked: set[str]) -> Iterator[str]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            yield prefix + entry.name
            if entry.name.startswith(".") or not _is_folder(entry):
                continue
            if entry.is_symlink():
                if (real := os.path.realpath(entry)) in linked:
                    continue
                linked.add(real)
            if not os.path.exists(os.path.join(entry, FOLDER_NOTE)):  # which holds only images
                yield from _names_on_disk(entry.path, f"{prefix}{entry.name}/", linked)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # a link can be a loop


def _kind_of(entry: os.DirEntry[str]) -> FileKind:
    if _is_folder(entry):
        return FileKind.NO_DATA if entry.name.startswith(".") else FileKind.FOLDER
    kind = kind_by_name(entry.name)
    if kind not in (FileKind.VIDEO, FileKind.NO_DATA) and entry.is_symlink() and not os.path.exists(entry):
        return FileKind.BROKEN_LINK  # one that is named like a video fails by name
    return kind_of_webp(entry.path) if kind is FileKind.WEBP else kind
