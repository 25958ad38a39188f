"""The note's format, version 2. One serves every output that cannot carry its own provenance."""

import contextlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from vidprep.errors import MissingObjectError, OutputError
from vidprep.storage import files
from vidprep.storage.atomic import write_atomically
from vidprep.storage.fingerprint import content_digest
from vidprep.storage.source import open_file

FORMAT_VERSION = 2

FOLDER_NOTE = ".vidprep.json"  # inside a folder that is one output
NOTES_FOLDER = ".vidprep"  # beside outputs that are files


class Checksum(NamedTuple):
    size_bytes: int
    digest: str  # empty in notes of version 1, where the size must do
    version: str = ""  # of an object, which spares a download

    @classmethod
    def of(cls, location: str) -> "Checksum":
        with contextlib.closing(open_file(location)) as source:
            return cls(source.size_bytes, content_digest(source), source.version)

    def matches(self, location: str, entry: files.Entry) -> bool:
        if entry.size_bytes != self.size_bytes:
            return False
        if not self.digest or (self.version and self.version == entry.version):
            return True
        return self.digest == Checksum.of(location).digest


#: Of a file that a note names, but that is no longer as it was written.
NO_MATCH = Checksum(-1, "")


@dataclass(frozen=True, slots=True)
class Note:
    about: Mapping[str, Any]  # whatever the command needs to resume
    files: Mapping[str, Checksum]  # by name
    next: "Note | None" = None  # written ahead of a commit, so that a kill leaves no file unaccounted for

    def checksums_of(self, name: str) -> list[Checksum]:
        return [each.files[name] for each in (self, self.next) if each and name in each.files]

    def write(self, location: str) -> None:
        write_atomically(location, self.to_bytes())

    def to_bytes(self) -> bytes:
        return json.dumps({"version": FORMAT_VERSION, **self._fields()}, separators=(",", ":")).encode()

    def _fields(self) -> dict[str, Any]:
        return {**self.about, "files": self.files, **({"next": self.next._fields()} if self.next else {})}


def read_note(location: str) -> Note | None:
    """None if there is none of version 2."""
    fields = read_fields(location)
    with contextlib.suppress(LookupError, TypeError, AttributeError):
        return _note_of(fields) if fields.get("version") == FORMAT_VERSION else None
    return None


def read_fields(location: str) -> dict[str, Any]:
    """Of a note of any version. Empty if it is missing or damaged."""
    with contextlib.suppress(MissingObjectError, ValueError, TypeError, AttributeError):
        fields: dict[str, Any] = json.loads(files.read_bytes(location))
        if fields.get("version", 1) <= FORMAT_VERSION:
            return fields
        raise OutputError(f"it is of format {fields['version']}", "upgrade vidprep to use it", path=location)
    return {}


def _note_of(fields: dict[str, Any]) -> Note:
    return Note(
        {key: value for key, value in fields.items() if key not in ("version", "files", "next")},
        {name: Checksum(*each) for name, each in fields["files"].items()},
        _note_of(fields["next"]) if "next" in fields else None,
    )
