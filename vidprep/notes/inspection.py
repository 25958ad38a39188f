"""What lies at an output's place, set against its note."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from vidprep.errors import StorageError
from vidprep.notes import version1
from vidprep.notes.note import FOLDER_NOTE, NOTES_FOLDER, Note, read_note
from vidprep.storage import files
from vidprep.storage.files import Entry
from vidprep.storage.locations import base_name, join, parent

_NOT_CONTENT = {FOLDER_NOTE, version1.UPLOAD_MARKER, ".DS_Store", "Thumbs.db"}


@dataclass(frozen=True, slots=True)
class Inspection:
    folder: str  # that the names start from
    entries: Mapping[str, Entry]  # what is there
    note: Note | None
    is_whole: bool  # every file of the note is there, at its size; no file is read for that
    note_version: str = ""  # in a store

    def is_as_written(self, name: str) -> bool:
        """By every byte."""
        known, entry = self.note.checksums_of(name) if self.note else [], self.entries.get(name)
        return entry is not None and any(each.matches(join(self.folder, name), entry) for each in known)


def note_location(location: str, *, is_folder: bool) -> str:
    if is_folder:
        return join(location, FOLDER_NOTE)
    return join(parent(location), NOTES_FOLDER, f"./{base_name(location)}.note")


def noted_files(folder: str) -> list[str]:
    """The locations in the folder that have a note, whether or not a file is there."""
    notes = (
        each for own in (NOTES_FOLDER, version1.SHARD_NOTES) for each in files.list_folder(join(folder, own))
    )
    names = {each.name.removesuffix(".note") for each in notes if each.name.endswith(".note")}
    return [join(folder, name) for name in sorted(names)]


def inspect_file(location: str) -> Inspection:
    name, entry = base_name(location), files.stat(location)
    if entry is None and os.path.lexists(location):
        entry = Entry(name, is_folder=True)  # or a broken link; neither matches any note
    note = read_note(note_location(location, is_folder=False)) or version1.note_of_file(location, entry)
    return _inspect(parent(location), {name: entry} if entry else {}, note)


def inspect_folder(folder: str) -> Inspection:
    entries = {each.name: each for each in files.list_folder(folder) if each.name}
    own = entries.get(FOLDER_NOTE)
    content = {name: each for name, each in entries.items() if name not in _NOT_CONTENT}
    # During an upload its note lies beside it, as a file's does.
    if content and not own and (ahead := read_note(note_location(folder.rstrip("/"), is_folder=False))):
        return Inspection(folder, content, ahead, is_whole=False)
    note = (own and read_note(join(folder, FOLDER_NOTE))) or version1.note_of_frames(folder, entries)
    return _inspect(folder, content, note, own.version if own else "")


def _inspect(folder: str, entries: Mapping[str, Entry], note: Note | None, version: str = "") -> Inspection:
    if note is None or note.next is None:
        is_whole = note is not None and all(
            name in entries and entries[name].size_bytes == each.size_bytes
            for name, each in note.files.items()
        )
        return Inspection(folder, entries, note, is_whole, version)
    # A commit was interrupted, and sizes cannot tell the old files from the new.
    for candidate in (note.next, Note(note.about, note.files)):
        found = Inspection(folder, entries, candidate, True, version)
        if candidate.files and all(map(found.is_as_written, candidate.files)):
            return found
    return Inspection(folder, entries, note, False, version)


def is_our_file(location: str) -> bool:
    """Whether vidprep wrote it, and it has not been edited since."""
    try:
        return inspect_file(location).is_as_written(base_name(location))
    except StorageError as error:
        if error.is_outage:
            raise
        return False  # who may not list a bucket is refused what is not there
