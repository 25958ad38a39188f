"""Stages, commits and removes an output that has a note: a file, or a folder of files.

A file is replaced only if its note has its checksum. The note of a commit is written ahead of its files, so
the same steps are safe on a disk and in a store, which can rename nothing.
"""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vidprep.errors import MissingObjectError, OutputError
from vidprep.notes import version1
from vidprep.notes.inspection import Inspection, inspect_file, inspect_folder, note_location
from vidprep.notes.note import FOLDER_NOTE, Checksum, Note
from vidprep.storage import files
from vidprep.storage.atomic import claim, claim_folder, output_errors, publish, publish_folder
from vidprep.storage.locations import base_name, is_url, join
from vidprep.storage.source import open_file

_PIECE_BYTES = 1 << 20


@dataclass(frozen=True, slots=True)
class NotedOutput:
    location: str
    is_folder: bool = False

    def inspect(self) -> Inspection:
        if not self.is_folder:
            return inspect_file(self.location)
        if os.path.islink(self.location) or os.path.isfile(self.location):
            raise foreign(self.location)
        return inspect_folder(self.location)

    def stage(self) -> AbstractContextManager[Path]:
        """An empty file or folder to fill, which goes on exit unless it was committed."""
        return claim_folder(self.location) if self.is_folder else claim(self.location)

    def check_no_strangers(self, found: Inspection) -> None:
        """Raises if a file is there that no note names. It reads none, so call it before the work."""
        for name, entry in sorted(found.entries.items()):
            if entry.is_folder or not (found.note and found.note.checksums_of(name)):
                raise foreign(join(found.folder, name))

    def check_replaceable(
        self, found: Inspection, staged: Mapping[str, Path] | None = None, *, overwrite: bool = False
    ) -> None:
        """Raises if replacing it would lose anything of the user's. `overwrite` gives up their edits."""
        self.check_no_strangers(found)

        def check(name: str) -> None:
            location = join(found.folder, name)
            if not (found.is_as_written(name) or is_remnant(location, (staged or {}).get(name))):
                cause = "it was changed after vidprep wrote it"
                raise OutputError(cause, "move it, or pass --overwrite to replace it", path=location)

        _for_each(check, () if overwrite else sorted(found.entries))

    def commit(self, staged: Path | None, about: Mapping[str, Any], *, overwrite: bool = False) -> Note:
        """Puts what was staged in the output's place. With None there is a note, and no file."""
        paths = {} if staged is None else {base_name(self.location): staged}
        if staged and self.is_folder:
            paths = {each.name: each for each in sorted(staged.iterdir())}
        found = self.inspect()
        self.check_replaceable(found, paths, overwrite=overwrite)
        note = Note(about, {name: Checksum.of(os.fspath(path)) for name, path in paths.items()})
        if staged and self.is_folder and not is_url(self.location):
            (staged / FOLDER_NOTE).write_bytes(note.to_bytes())
            publish_folder(staged, Path(self.location))
            return note
        kept = _with_digests(found.note, found.folder) if found.note and found.is_whole else Note(about, {})
        self._remove_files(found, found.entries.keys() - kept.files.keys())
        dataclasses.replace(kept, next=note).write(note_location(self.location, is_folder=False))
        if self.is_folder:  # which other programs may take for whole while it holds its note
            files.remove(self._note_location)
        self._remove_files(found, kept.files.keys() - paths.keys())
        versions = _for_each(lambda name: publish(paths[name], join(found.folder, name)), paths)
        checksums = zip(note.files.items(), versions, strict=True)
        note = Note(about, {name: each._replace(version=version) for (name, each), version in checksums})
        self._write_note(note)
        return note

    def adopt(self, staged: Path, about: Mapping[str, Any]) -> bool:
        """Renews only the note, if the file that vidprep wrote here has the staged file's bytes."""
        found, name = self.inspect(), base_name(self.location)
        entry = found.entries.get(name)
        if not (entry and found.is_whole and entry.size_bytes == staged.stat().st_size):
            return False
        if not (checksum := Checksum.of(os.fspath(staged))).matches(self.location, entry):
            return False
        self._write_note(Note(about, {name: checksum._replace(version=entry.version)}))
        return True

    def replace_with(self, other: "NotedOutput") -> None:
        """Moves a committed file here, over whatever is there. Several processes may do that at once."""
        incoming, found, name = other.inspect(), self.inspect(), base_name(self.location)
        if not (incoming.note and incoming.is_whole):  # it has been moved already
            return
        note = Note(incoming.note.about, dict(zip([name], incoming.note.files.values(), strict=False)))
        kept = _with_digests(found.note, found.folder) if found.note and found.is_whole else found.note
        dataclasses.replace(kept or Note(note.about, {}), next=note).write(self._note_location)
        with output_errors(self.location), contextlib.suppress(MissingObjectError):
            if note.files:
                files.move(other.location, self.location)
            else:
                files.remove(self.location)
        version = entry.version if (entry := files.stat(self.location)) else ""
        self._write_note(
            Note(note.about, {own: each._replace(version=version) for own, each in note.files.items()})
        )
        other.remove(overwrite=True)

    def remove(self, *, overwrite: bool = False) -> None:
        found = self.inspect()
        self.check_replaceable(found, overwrite=overwrite)
        self._remove_files(found, found.entries)
        self._remove_other_notes()
        with output_errors(self.location):
            files.remove(self._note_location)
        with contextlib.suppress(OSError):  # a store has no folders, and others' notes keep theirs
            Path(self._note_location).parent.rmdir()

    @property
    def _note_location(self) -> str:
        return note_location(self.location, is_folder=self.is_folder)

    def _write_note(self, note: Note) -> None:
        note.write(self._note_location)
        self._remove_other_notes()

    def _remove_files(self, found: Inspection, names: Iterable[str]) -> None:
        with output_errors(self.location):
            _for_each(lambda name: files.remove(join(found.folder, name)), names)

    def _remove_other_notes(self) -> None:
        of_uploads = (
            join(self.location, version1.UPLOAD_MARKER),
            note_location(self.location, is_folder=False),
        )
        for each in of_uploads if self.is_folder else version1.places_for(self.location):
            if files.stat(each):
                files.remove(each)


def foreign(location: str) -> OutputError:
    return OutputError("vidprep did not write it", "move it, or use another folder", path=location)


def is_remnant(location: str, staged: Path | None) -> bool:
    """Whether it is only what a power cut or a broken copy leaves: zeros, or the start of the new file."""
    with contextlib.closing(open_file(location)) as old:
        if not old.read(0, _PIECE_BYTES).strip(b"\0"):
            return True
        if staged is None:
            return False
        with staged.open("rb") as new:
            pieces = (old.read(at, _PIECE_BYTES) for at in range(0, old.size_bytes, _PIECE_BYTES))
            return all(piece == new.read(len(piece)) for piece in pieces)


def _with_digests(note: Note, folder: str) -> Note:
    checksums = {n: each if each.digest else Checksum.of(join(folder, n)) for n, each in note.files.items()}
    return Note(note.about, checksums)


def _for_each(step: Callable[[str], Any], names: Iterable[str]) -> list[Any]:
    return list(files.concurrently(step, names))
