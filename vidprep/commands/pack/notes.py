"""Each shard has a hidden note, which says what it holds and that vidprep wrote it.

A note is written before its shard and removed after it, so a file with no note is never vidprep's.
"""

import contextlib
import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from vidprep.errors import MissingObjectError, OutputError, StorageError, UnreadableVideoError
from vidprep.shards.layout import TABLE_NAME
from vidprep.storage import files
from vidprep.storage.atomic import output_errors, publish, write_atomically
from vidprep.storage.fingerprint import fingerprint
from vidprep.storage.locations import is_url, join
from vidprep.storage.source import LocalFile, open_source

FORMAT_VERSION = 1
NOTES_FOLDER = ".vidprep-pack"

Note: TypeAlias = dict[str, Any]

_SUFFIX = ".note"
_HEAD_BYTES = 512
_KEYS = frozenset({"version", "plan", "bytes", "head_crc", "fingerprint", "samples"})


class Standing(NamedTuple):
    note: Note | None
    state: Literal["absent", "whole", "cut", "foreign"]

    def fulfils(self, plan: str) -> bool:
        return self.state == "whole" and self.note is not None and self.note["plan"] == plan


def noted_names(folder: str) -> Iterator[str]:
    entries = files.list_folder(join(folder, NOTES_FOLDER))
    return (each.name.removesuffix(_SUFFIX) for each in entries if each.name.endswith(_SUFFIX))


def read_note(folder: str, name: str) -> Note | None:
    location = _note_location(folder, name)
    try:
        note: Note = json.loads(files.read_bytes(location))
        if note["version"] > FORMAT_VERSION:
            raise OutputError(
                f"it is of format {note['version']}", "upgrade vidprep to use it", path=location
            )
    except (MissingObjectError, ValueError, LookupError, TypeError):
        return None
    return note if note.keys() >= _KEYS else None


def standing_of(folder: str, name: str) -> Standing:
    for _ in range(2):  # another part may have been replacing it
        standing = Standing(None, "absent")
        try:
            standing = _standing(folder, name)
        except UnreadableVideoError as error:
            if not _is_gone(error, join(folder, name)):
                raise
        if standing.state != "foreign":
            break
    return standing


def check_ours(folder: str, name: str, standing: Standing) -> None:
    if standing.state == "foreign":
        raise OutputError(
            "vidprep did not write it, or it was changed",
            "move it, or use another folder",
            path=join(folder, name),
        )


def publish_shard(folder: str, name: str, temporary: Path, note: Note) -> Note:
    """Replaces the shard. One in which every sample failed has a note and no file."""
    standing = standing_of(folder, name)
    check_ours(folder, name, standing)
    if standing.state != "absent":
        remove_shard(folder, name)
    has_samples = any("error" not in each for each in note["samples"])
    with contextlib.closing(LocalFile(temporary)) as file:
        note = {"version": FORMAT_VERSION, **note, "bytes": file.size_bytes * has_samples}
        note |= {"head_crc": zlib.crc32(file.read(0, _HEAD_BYTES)), "fingerprint": fingerprint(file)}
    _write_note(folder, name, note)
    if has_samples and is_url(folder):  # with its version, the object is known without reading it
        _write_note(folder, name, note | {"object": files.upload(temporary, join(folder, name)).version})
    elif has_samples:
        publish(temporary, join(folder, name))
    return note


def remove_shard(folder: str, name: str) -> None:
    """The table goes first, as it would point into what is no longer there."""
    for location in (join(folder, TABLE_NAME), join(folder, name), _note_location(folder, name)):
        with output_errors(location):
            files.remove(location)


def _standing(folder: str, name: str) -> Standing:
    location = join(folder, name)
    entry, note = files.stat(location), read_note(folder, name)
    if entry is None:
        if not is_url(location) and files.exists(location):
            return Standing(note, "foreign")
        return Standing(note, "whole" if note and not note["bytes"] else "absent")
    if note is None or entry.size_bytes > note["bytes"]:
        return Standing(note, "foreign")
    if entry.version and entry.version == note.get("object"):
        return Standing(note, "whole")
    if not entry.size_bytes:
        return Standing(note, "cut")
    with contextlib.closing(open_source(location)) as source:
        if entry.size_bytes == note["bytes"]:
            return Standing(note, "whole" if fingerprint(source) == note["fingerprint"] else "foreign")
        return Standing(
            note, "cut" if zlib.crc32(source.read(0, _HEAD_BYTES)) == note["head_crc"] else "foreign"
        )


def _note_location(folder: str, name: str) -> str:
    return join(folder, NOTES_FOLDER, name + _SUFFIX)


def _write_note(folder: str, name: str, note: Note) -> None:
    write_atomically(_note_location(folder, name), json.dumps(note, separators=(",", ":")).encode())


def _is_gone(error: UnreadableVideoError, location: str) -> bool:
    if isinstance(error, StorageError):
        return isinstance(error, MissingObjectError)
    return not files.exists(location)
