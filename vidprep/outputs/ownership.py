"""Decides whether a file at an output's name is finished work, ours to replace, or someone else's."""

import contextlib
import hashlib
import os
import warnings
import zlib
from collections.abc import Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

from vidprep.datasets.inputs import Input
from vidprep.errors import (
    MissingObjectError,
    OutputError,
    StorageError,
    UnreadableVideoError,
    UsageError,
    VidprepError,
    VidprepWarning,
)
from vidprep.index.base import Index, Provenance
from vidprep.index.lookup import find_index, index_path
from vidprep.output_manifest.rows import Row
from vidprep.read.sources import shape_of, whole_stored_index
from vidprep.storage.files import check_writable, stat
from vidprep.storage.fingerprint import fingerprint
from vidprep.storage.locations import StrPath, absolute, is_url, location_of, unsigned_query
from vidprep.storage.source import ByteSource, LocalFile, open_source

_SOURCE_FACTS = ("source_range", "source_seconds", "source_shape", "salvage")

#: The fields of a manifest's row that describe an output, and so outlast the run that wrote it.
OUTPUT_FACTS = (
    *("frames", "width", "height", "fps", "duration", "bytes", "max_pictures", "ffmpeg_version"),
    *("settings", "source_fingerprint", "fingerprint", "head_crc"),
    *_SOURCE_FACTS,
)

_OWN_SETTINGS = ("frames", "salvage")  # of one output, and not of its batch
_HEAD_BYTES = 1024


def output_folder(output: StrPath, contents: str) -> str:
    """The location, once it is known that it can be a folder of ours."""
    folder = location_of(output)
    folder = folder if is_url(folder) else os.fspath(Path(folder))
    check_writable(folder)
    if stat(folder) if _may_be_an_object(folder) else os.path.lexists(folder) and not os.path.isdir(folder):
        raise UsageError("not a folder", f"give a folder for the {contents}", path=folder)
    return folder


def path_digest(path: str) -> str:
    """Recognises a source's path without telling it to everyone who gets the video."""
    return hashlib.sha256(os.fsencode(f"{absolute(path)}{unsigned_query(path)}")).hexdigest()[:16]


def batch_settings(provenance: Provenance) -> Row:
    """As a manifest's row has them."""
    return {key: value for key, value in provenance.settings.items() if key not in _OWN_SETTINGS}


def provenance_of(output: str, index_dir: str | None) -> Provenance | None:
    """None for a file that cannot be read, or that vidprep did not write."""
    with (
        contextlib.suppress(VidprepError),
        warnings.catch_warnings(action="ignore"),
        contextlib.closing(_open(output)) as file,
    ):
        if index := find_index(file, index_dir):
            index.close()
            return index.provenance
    return None


def facts_of(output: ByteSource, index: Index) -> Row:
    assert index.provenance is not None
    return {
        **shape_of(index),
        "bytes": output.size_bytes,
        "max_pictures": index.costs().max_pictures,
        "settings": batch_settings(index.provenance),
        "ffmpeg_version": index.provenance.ffmpeg_version,
        "source_fingerprint": index.provenance.source_fingerprint,
        # By these the manifest recognises an output: whole, and after it has been cut off.
        "fingerprint": fingerprint(output),
        "head_crc": _head_crc(output),
        **{
            key: value for key, value in (index.provenance.source_facts or {}).items() if key in _SOURCE_FACTS
        },
    }


def source_version(size_bytes: int, version: str) -> Row:
    """For the row, if the source is an object whose store tells its version."""
    return {"source_version": f"{version}/{size_bytes}"} if version else {}


def output_version(output: str, output_fingerprint: str, index_dir: str | None) -> Row:
    """Likewise. It takes in the index where that is a file of its own, and is empty if either is gone."""
    if not is_url(output):
        return {}
    entries = [stat(output)]
    if entries[0] and not output.endswith(".mp4"):
        entries.append(stat(index_path(output, output_fingerprint, index_dir)))
    versions = [f"{each.version}/{each.size_bytes}" for each in entries if each]
    is_known = entries[0] and entries[0].version and all(entries)
    return {"output_version": "+".join(versions)} if is_known else {}


def unchanged_source(item: Input, rows: Sequence[Row], image_rate: Fraction) -> Row | None:
    """Its `source_version`, or None if the rows were made from other bytes. A listed object is free."""
    with contextlib.suppress(VidprepError), warnings.catch_warnings(action="ignore"):
        entry = item if item.version or not is_url(item.path) else stat(item.path)
        known = source_version(entry.size_bytes, entry.version) if entry else {}
        if known and all(known.items() <= row.items() for row in rows):
            return known
        with contextlib.closing(open_source(item.path, image_rate)) as source:
            if {fingerprint(source)} == {row.get("source_fingerprint") for row in rows}:
                return source_version(source.size_bytes, source.version)
    return None  # which is also left to the worker to explain


def whole_output(output: str, row: Row, index_dir: str | None) -> Row | None:
    """Its `output_version`, or None if it is not as the row has it. Raises if its store does not say.

    An MP4's fingerprint takes in the end of its index. Another file's index must be there too.
    """
    known = output_version(output, str(row.get("fingerprint")), index_dir)
    if known and known.items() <= row.items():
        return known
    try:
        with contextlib.closing(_open(output)) as file, warnings.catch_warnings(action="ignore"):
            if fingerprint(file) != row.get("fingerprint"):
                return None
            return known if output.endswith(".mp4") or find_index(file, index_dir) else None
    except UnreadableVideoError as error:
        if isinstance(error, StorageError) and not isinstance(error, MissingObjectError):
            raise
        return None


def finished_facts(
    output: str,
    wanted: Provenance,
    accepted: Sequence[Row],
    row: Mapping[str, Any] | None,
    index_dir: str | None,
    *,
    overwrite: bool,
) -> Row | None:
    """The output's facts if it is as `wanted`. None if it is to be made. Raises if the file must stay.

    Any of the `accepted` batch settings will do.
    """
    if not (stat(output) if is_url(output) else os.path.lexists(output)):
        return None
    if not (is_url(output) or os.path.isfile(output)):
        raise OutputError(
            "something that is no video is in the way", "move it, or use another folder", path=output
        )
    with contextlib.closing(_open(output)) as file, warnings.catch_warnings():
        warnings.simplefilter("ignore", VidprepWarning)  # a damaged index is about to be replaced
        index = whole_stored_index(file, index_dir)
        made = index.provenance if index else None
        if index and made:
            index.close()
            same_bytes = made.source_fingerprint == wanted.source_fingerprint
            own = {key: value for key, value in wanted.settings.items() if key in _OWN_SETTINGS}
            if same_bytes and made.settings in (each | own for each in accepted) and not overwrite:
                facts = facts_of(file, index)
                return facts | output_version(output, facts["fingerprint"], index_dir)
            same_source = same_bytes or made.source_path_digest == wanted.source_path_digest
        elif row and (file.size_bytes < _HEAD_BYTES or _head_crc(file) == row.get("head_crc")):
            same_bytes = row.get("source_fingerprint") == wanted.source_fingerprint
            same_source = same_bytes or path_digest(row["source"]) == wanted.source_path_digest
        else:
            raise OutputError(
                "a file that vidprep did not write is there", "move it, or use another folder", path=output
            )
        # One object can have several URLs, such as s3:// and https://, and no link tells so.
        if file.is_remote and overwrite and fingerprint(file) == wanted.source_fingerprint:
            raise OutputError(
                "inputs are never overwritten, and it has the input's bytes",
                "use another folder",
                path=output,
            )
    if not (same_source or overwrite):
        raise OutputError(
            "it was made from another source",
            "keep both with --root or another folder, or pass --overwrite",
            path=output,
        )
    return None


def _may_be_an_object(location: str) -> bool:
    return is_url(location) and "/" in location.partition("://")[2] and not location.endswith("/")


def _open(output: str) -> ByteSource:
    return open_source(output) if is_url(output) else LocalFile(output)


def _head_crc(output: ByteSource) -> int:
    return zlib.crc32(output.read(0, _HEAD_BYTES))
