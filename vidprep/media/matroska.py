"""The parts of a Matroska or WebM file's header that PyAV does not expose (RFC 8794, RFC 9559)."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from vidprep.storage.source import ByteSource

MAGIC = b"\x1a\x45\xdf\xa3"

_SEGMENT, _TRACKS, _TRACK_ENTRY, _VIDEO = 0x18538067, 0x1654AE6B, 0xAE, 0xE0
_CROP_LEFT_TOP_RIGHT_BOTTOM = (0x54CC, 0x54BB, 0x54DD, 0x54AA)
_MAX_SIBLINGS = 64  # what is sought lies in the header, so the media need not be walked


class _Element(NamedTuple):
    kind: int
    body_offset: int
    end_offset: int  # beyond the file, if that is cut off


def is_cut_off(source: ByteSource) -> bool:
    return any(each.end_offset > source.size_bytes for each in islice(_find(source, _SEGMENT), 1))


def pixel_crop(source: ByteSource, track: int, width: int, height: int) -> tuple[int, int, int, int] | None:
    """The left, top, width and height that a track's PixelCrop elements keep, if they crop."""
    margins = {
        field.kind: int.from_bytes(
            source.read(field.body_offset, min(8, field.end_offset - field.body_offset))
        )
        for segment in islice(_find(source, _SEGMENT), 1)
        for tracks in islice(_find(source, _TRACKS, segment), 1)
        for entry in islice(_find(source, _TRACK_ENTRY, tracks), track, track + 1)
        for video in _find(source, _VIDEO, entry)
        for field in _children(source, video)
        if field.kind in _CROP_LEFT_TOP_RIGHT_BOTTOM
    }
    left, top, right, bottom = (margins.get(kind, 0) for kind in _CROP_LEFT_TOP_RIGHT_BOTTOM)
    crops = any(margins.values()) and left + right < width and top + bottom < height
    return (left, top, width - left - right, height - top - bottom) if crops else None


def _find(source: ByteSource, kind: int, parent: _Element | None = None) -> Iterator[_Element]:
    children = _children(source, parent or _Element(0, 0, source.size_bytes))
    return (each for each in children if each.kind == kind)


def _children(source: ByteSource, parent: _Element) -> Iterator[_Element]:
    offset = parent.body_offset
    for _ in range(_MAX_SIBLINGS):
        if offset >= min(parent.end_offset, source.size_bytes):
            return
        head = source.read(offset, 12).ljust(12, b"\0")
        kind_bytes = 9 - head[0].bit_length()
        size_bytes = 9 - head[kind_bytes].bit_length()
        if kind_bytes > 4 or size_bytes > 8:
            return
        unknown = (1 << 7 * size_bytes) - 1  # written by live streams
        size = int.from_bytes(head[kind_bytes : kind_bytes + size_bytes]) & unknown
        body = offset + kind_bytes + size_bytes
        offset = parent.end_offset if size == unknown else body + size
        yield _Element(int.from_bytes(head[:kind_bytes]), body, offset)
