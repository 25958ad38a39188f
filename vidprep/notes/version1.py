"""Reads the five kinds of note of version 1, each as a `Note`. Nothing writes them any more."""

import contextlib
import hashlib
import os
import re
from collections.abc import Mapping

from vidprep.notes.note import FOLDER_NOTE, NO_MATCH, Checksum, Note, read_fields
from vidprep.storage.files import Entry
from vidprep.storage.fingerprint import fingerprint
from vidprep.storage.locations import base_name, join, parent
from vidprep.storage.source import open_file

UPLOAD_MARKER = ".vidprep-upload.json"
SHARD_NOTES = ".vidprep-pack"
COPIES_NOTE = ".vidprep-copies.json"

_IMAGE_NAME = re.compile(r"([0-9]{6,})\.(jpg|png|npy)")
_INCOMPLETE = {"": NO_MATCH}  # a file that is never there


def places_for(location: str) -> tuple[str, str]:
    """Where the note of a shard, and of a written-back manifest, would be."""
    folder, name = parent(location), base_name(location)
    digest = hashlib.sha256(os.fsencode(name)).hexdigest()[:16]
    return join(folder, SHARD_NOTES, f"{name}.note"), join(folder, f".vidprep-{digest}.origin")


def note_of_file(location: str, entry: Entry | None) -> Note | None:
    name, (of_shard, of_manifest) = base_name(location), places_for(location)
    if {"plan", "bytes", "head_crc", "fingerprint", "samples"} <= (fields := read_fields(of_shard)).keys():
        about = {key: fields[key] for key in ("plan", "samples", "bytes", "head_crc")}
        return Note(about, {name: _shard(location, entry, fields)} if fields["bytes"] else {})
    if {"list", "sha256"} <= (fields := read_fields(of_manifest)).keys():
        return Note({"list": fields["list"]}, {name: _one_of(fields["sha256"], location, entry)})
    return None


def note_of_frames(folder: str, entries: Mapping[str, Entry]) -> Note | None:
    """It had only the images' numbers and their total size. An upload had a marker with their names."""
    fields = read_fields(join(folder, FOLDER_NOTE)) if FOLDER_NOTE in entries else {}
    marker = read_fields(join(folder, UPLOAD_MARKER)) if UPLOAD_MARKER in entries else {}
    present = {
        name: Checksum(entries[name].size_bytes, "") for name in filter(_IMAGE_NAME.fullmatch, entries)
    }
    with contextlib.suppress(LookupError, TypeError):
        facts, numbers = fields["facts"], set(fields["facts"]["image_numbers"])
        extension = fields["settings"]["format"]
        own = {n: e for n, e in present.items() if n.endswith(extension) and int(n[:-4]) in numbers}
        if len(own) < len(numbers) or sum(each.size_bytes for each in own.values()) != facts["bytes"]:
            own = dict.fromkeys(own, NO_MATCH) | _INCOMPLETE
        return Note(_about(fields), own)
    if isinstance(marker.get("images"), list):
        uploaded = {name: present.get(name, NO_MATCH) for name in marker["images"]}
        return Note(_about(marker), uploaded | _INCOMPLETE)
    if FOLDER_NOTE in entries and _is_blank(join(folder, FOLDER_NOTE)):
        return Note({}, present | _INCOMPLETE)
    return None


def note_of_copies(folder: str, entries: Mapping[str, Entry]) -> Note | None:
    fields = read_fields(join(folder, COPIES_NOTE))
    if not isinstance(fields.get("files"), dict):
        return None
    copies = {n: _one_of(each, join(folder, n), entries.get(n)) for n, each in fields["files"].items()}
    return Note(_about(fields), copies)


def _about(fields: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in fields.items() if key not in ("version", "files", "images")}


def _one_of(sha256s: list[str], location: str, entry: Entry | None) -> Checksum:
    found = Checksum.of(location) if entry else NO_MATCH
    return found if any(each.startswith(found.digest) for each in sha256s) else NO_MATCH


def _shard(location: str, entry: Entry | None, fields: Mapping[str, object]) -> Checksum:
    if entry is None or not entry.size_bytes:
        return NO_MATCH
    if entry.version and entry.version == fields.get("object"):
        return Checksum(entry.size_bytes, "")
    with contextlib.closing(open_file(location)) as source:
        return Checksum(entry.size_bytes, "") if fingerprint(source) == fields["fingerprint"] else NO_MATCH


def _is_blank(location: str) -> bool:
    """As a power cut leaves a file that was not flushed, of any version."""
    with contextlib.closing(open_file(location)) as source:
        return not source.read(0, source.size_bytes).strip(b"\0")
