"""Recognises a video whatever its name or mtime: quickly by samples of its bytes, or surely by all."""

import contextlib
import hashlib
import json
import os
from itertools import islice

from vidprep.storage.boxes import looks_like_mp4, walk_boxes
from vidprep.storage.locations import is_url
from vidprep.storage.playlist import files_named_by, names_a_playlist
from vidprep.storage.source import ByteSource

_SAMPLE_BYTES = 2048
_PIECE_BYTES = 1 << 22


def fingerprint(source: ByteSource, size_bytes: int | None = None) -> str:
    """The fingerprint of the first `size_bytes` of the source; by default, of all of it.

    Stored indexes and outputs hold this value, so what is sampled must never change.
    """
    size = source.size_bytes if size_bytes is None else size_bytes
    head = source.read(0, min(size, _SAMPLE_BYTES))
    offsets = [size // 3, size * 2 // 3, max(0, size - _SAMPLE_BYTES)]
    if looks_like_mp4(head):
        # Tools rotate a video by patching the start of `moov` in place, and no picture's CRC covers that.
        offsets += [box.body_offset for box in islice(walk_boxes(source, 0, size), 4) if box.kind == b"moov"]
    samples = source.read_ranges([(offset, min(_SAMPLE_BYTES, size - offset)) for offset in offsets])
    return hashlib.sha256(b"".join([size.to_bytes(8), head, *samples])).hexdigest()[:32]


def json_digest(value: object) -> str:
    """Outputs and shard names hold this value, so it must never change."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def content_digest(source: ByteSource) -> str:
    """The start of the SHA-256 of every byte. It shows an edit that keeps the size and the samples."""
    digest = hashlib.sha256()
    for offset in range(0, source.size_bytes, _PIECE_BYTES):
        digest.update(source.read_ranges([(offset, min(_PIECE_BYTES, source.size_bytes - offset))])[0])
    return digest.hexdigest()[:32]


def version_of(location: str, size_bytes: int, object_version: str) -> str:
    """Changes with every write, and costs no read. Empty if a store reports none, or the file is gone."""
    if is_url(location):
        return object_version and f"{object_version}/{size_bytes}"
    with contextlib.suppress(OSError, ValueError):
        paths = [location]
        if os.path.isdir(location):
            paths = sorted(os.path.join(location, each) for each in os.listdir(location))
        elif names_a_playlist(location):
            paths += sorted(files_named_by(location))
        # Some tools restore the mtime after an edit, and none can restore the ctime.
        times = [(each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in map(os.stat, paths)]
        return hashlib.sha256(repr(times).encode()).hexdigest()[:16]
    return ""
