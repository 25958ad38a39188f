"""Folders of extracted frames as outputs. Each has a note with its source, settings and images."""

import posixpath
from collections.abc import Iterator, Sequence
from pathlib import Path

from vidprep.datasets.naming import clip_name
from vidprep.notes.inspection import inspect_folder
from vidprep.notes.note import FOLDER_NOTE
from vidprep.output_manifest.rows import Row
from vidprep.outputs.identity import SourceIdentity
from vidprep.outputs.noted import NotedOutput
from vidprep.outputs.output import Target
from vidprep.storage import files
from vidprep.storage.locations import is_url, join


class FrameFolders:
    """An `OutputKind`, with the steps that a worker takes."""

    def finished(
        self, target: Target, name: str, source: SourceIdentity, accepted: Sequence[Row]
    ) -> Row | None:
        """The facts of a whole folder with any of the `accepted` settings, or None if it is to be made.

        Raises if something is there that must stay.
        """
        output = NotedOutput(target.location(name), is_folder=True)
        found = output.inspect()
        made = found.note.about if found.note else {}
        is_as_asked = found.is_whole and made.get("settings") in accepted and not target.overwrite
        if is_as_asked and source.has_bytes_of(made, target.earlier_rows.get(name)):
            return (
                dict(made["facts"], settings=made["settings"])
                | source.for_row()
                | _version(found.note_version)
            )
        output.check_no_strangers(found)
        if made:
            target.check_may_replace(name, source, made)
        return None

    def commit(
        self, staged: Path, target: Target, name: str, source: SourceIdentity, settings: Row, facts: Row
    ) -> Row:
        output = NotedOutput(target.location(name), is_folder=True)
        about = {**source.for_output(), "source_path_digest": source.path_digest, "settings": settings}
        output.commit(staged, about | {"facts": facts}, overwrite=target.overwrite)
        note = files.stat(join(output.location, FOLDER_NOTE))
        return facts | {"settings": settings} | source.for_row() | _version(note.version if note else "")

    def clip_name(self, name: str, row: Row) -> str:
        return clip_name(name, range(*row["source_range"]), is_folder=True)

    def recognise(self, location: str, row: Row) -> Row | None:
        if is_url(location) and _is_listed_as_recorded(location, row):
            return _version(row["output_version"])
        found = inspect_folder(location)
        if (
            found.note
            and found.is_whole
            and found.note.about["facts"]["fingerprint"] == row.get("fingerprint")
        ):
            return _version(found.note_version)
        return None

    def remove(self, location: str, row: Row) -> None:
        NotedOutput(location, is_folder=True).remove()

    def find(self, folder: str) -> Iterator[str]:
        notes = (each.name for each in files.list_tree(folder) if each.name.endswith(f"/{FOLDER_NOTE}"))
        return map(posixpath.dirname, notes)

    def source_path_digest(self, location: str) -> str | None:
        note = inspect_folder(location).note
        return note.about.get("source_path_digest") if note else None


def _is_listed_as_recorded(folder: str, row: Row) -> bool:
    """By one request, without the note's text."""
    entries = {each.name: each for each in files.list_folder(folder)}
    note = entries.pop(FOLDER_NOTE, None)
    if note is None or note.version != row.get("output_version"):
        return False
    return (len(entries), sum(each.size_bytes for each in entries.values())) == (row["frames"], row["bytes"])


def _version(note_version: str) -> Row:
    return {"output_version": note_version} if note_version else {}
