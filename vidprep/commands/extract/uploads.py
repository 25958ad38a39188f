"""A video's folder of images in an object store, which can rename nothing.

The folder counts as there only while its note is, so that is removed first and written last. In between, a
marker lists the images that may be ours, by which the run after a kill tells them from a stranger's.
"""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from vidprep.errors import OutputError, StorageError
from vidprep.outputs import frame_folders as folders
from vidprep.outputs.frame_folders import NOTE_NAME, Note
from vidprep.storage.atomic import write_atomically
from vidprep.storage.files import Entry, concurrently, list_folder, read_bytes, remove, upload
from vidprep.storage.locations import join

FORMAT_VERSION = 1
MARKER_NAME = ".vidprep-upload.json"


class Found(NamedTuple):
    """What lies in a folder that is finished, or ours to replace."""

    facts: Note | None  # if it is finished
    images: set[str]
    note_version: str | None


def look_into(folder: str, origin: Note, *, overwrite: bool) -> Found:
    """Raises if it is not finished, and must stay."""
    entries = _entries(folder)
    try:
        return _judge(folder, entries, origin, overwrite)
    except StorageError:
        if (now := _entries(folder)) == entries:
            raise
        return _judge(folder, now, origin, overwrite)  # another run of this task was at work


def is_as_recorded(folder: str, row: Note) -> bool:
    """By a listing alone."""
    entries = _entries(folder)
    if MARKER_NAME in entries or NOTE_NAME not in entries:
        return False
    is_same_note = bool(row.get("output_version")) and entries[NOTE_NAME].version == row["output_version"]
    return is_same_note and folders.holds_all(_sizes(entries), folders.names_of(row, row["settings"]), row)


def upload_folder(filled: Path, names: list[str], folder: str, found: Found, origin: Note) -> str:
    """Replaces what was `found` by these images and the note. Returns the note's version."""
    marker = {"version": FORMAT_VERSION, **origin, "images": sorted(found.images.union(names))}
    write_atomically(join(folder, MARKER_NAME), json.dumps(marker).encode())
    if found.note_version is not None:
        remove(join(folder, NOTE_NAME))
    _for_each(lambda name: remove(join(folder, name)), found.images.difference(names))
    _for_each(lambda name: upload(filled / name, join(folder, name)), names)
    note = upload(filled / NOTE_NAME, join(folder, NOTE_NAME))
    remove(join(folder, MARKER_NAME))
    return note.version


def _for_each(step: Callable[[str], object], names: Iterable[str]) -> None:
    for _ in concurrently(step, names):
        pass


def _judge(folder: str, entries: dict[str, Entry], origin: Note, overwrite: bool) -> Found:
    owner, ours, note_version = None, set[str](), None
    if NOTE_NAME in entries:
        note_version = entries[NOTE_NAME].version
        owner, ours = folders.parse_note(folder, read_bytes(join(folder, NOTE_NAME)))
        if not overwrite and folders.is_finished(owner, ours, _sizes(entries), origin):
            if MARKER_NAME in entries:  # its run was killed at the very start or end
                remove(join(folder, MARKER_NAME))
            return Found(owner["facts"], ours, note_version)
    if MARKER_NAME in entries:
        marker, begun = _parse_marker(folder, read_bytes(join(folder, MARKER_NAME)))
        owner, ours = owner or marker, ours | begun
    if owner:
        folders.keep_others(folder, entries.keys() - ours - {MARKER_NAME})
        folders.keep_if_of_another_source(folder, owner, origin, overwrite=overwrite)
    elif entries:
        raise folders.foreign(folder)
    return Found(None, ours & entries.keys(), note_version)


def _parse_marker(folder: str, data: bytes) -> tuple[Note, set[str]]:
    try:
        marker: Note = json.loads(data)
        if marker["version"] > FORMAT_VERSION:
            raise OutputError(
                f"it is of format {marker['version']}", "upgrade vidprep to use it", path=folder
            )
        return marker, set(marker["images"])
    except (ValueError, LookupError, TypeError):
        raise folders.foreign(folder) from None


def _entries(folder: str) -> dict[str, Entry]:
    return {each.name + "/" * each.is_folder: each for each in list_folder(folder) if each.name}


def _sizes(entries: dict[str, Entry]) -> dict[str, int]:
    return {name: each.size_bytes for name, each in entries.items()}
