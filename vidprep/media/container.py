"""What FFmpeg's demuxers know but PyAV does not expose: why a file fails, whether it is whole, its crop."""

import struct
from fractions import Fraction
from itertools import islice

from vidprep.errors import UnreadableVideoError, cut_off_for_good
from vidprep.media import matroska
from vidprep.storage.boxes import find_boxes, looks_like_mp4, walk_boxes
from vidprep.storage.source import ByteSource

_VISUAL_SAMPLE_ENTRY_BYTES = 78  # ISO/IEC 14496-12, 12.1.3


def has_complete_header(head: bytes) -> bool:
    """Whether the container describes its streams itself, so that opening it need not decode."""
    return looks_like_mp4(head) or head.startswith(matroska.MAGIC)


def is_playlist(head: bytes) -> bool:
    text = head.lstrip(b"\xef\xbb\xbf \t\r\n")
    return text.startswith((b"#EXTM3U", b"ffconcat")) or (text.startswith(b"<") and b"<MPD" in text)


def why_unreadable(source: ByteSource) -> UnreadableVideoError:
    if looks_like_mp4(source.read(0, 256)) and next(find_boxes(source, [b"moov"]), None) is None:
        cause = "cut off before its table of contents (the moov box)"
        return cut_off_for_good(cause, "fetch it again", path=source.name)
    return UnreadableVideoError(*_why_no_video(source), path=source.name)


def _why_no_video(source: ByteSource) -> tuple[str, str]:
    """The cause and the remedy."""
    head = source.read(0, 256)
    if not head:
        return "the file is empty", "fetch it again"
    if head.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer, not the video itself", "run `git lfs pull`"
    if head.lstrip().lower().startswith((b"<!doctype", b"<html", b"<?xml")):
        return "a web page, not a video (a failed download?)", "fetch it again"
    if head.startswith(b"\0\5\x16\7"):
        return "a macOS metadata file, not a video", "leave out names that start with '._'"
    return "not a video that FFmpeg recognises", "check the file or fetch it again"


def is_cut_off(source: ByteSource) -> bool:
    """Whether the container declares more media than the file holds."""
    head = source.read(0, 256)
    if looks_like_mp4(head):
        media = (box for box in walk_boxes(source) if box.kind in (b"mdat", b"moof", b"moov"))
        return any(box.end_offset > source.size_bytes for box in media)
    if head.startswith(b"RIFF"):
        size = int.from_bytes(head[4:8], "little")
        return size != 0xFFFFFFFF and size + 8 > source.size_bytes + 1  # the pad byte may be missing
    return head.startswith(matroska.MAGIC) and matroska.is_cut_off(source)


def clean_aperture(
    source: ByteSource, track: int, width: int, height: int
) -> tuple[int, int, int, int] | None:
    """The left, top, width and height of a track's `clap` box (ISO/IEC 14496-12, 12.1.4), if it crops."""
    for trak in islice(find_boxes(source, [b"moov", b"trak"]), track, track + 1):
        for table in find_boxes(source, [b"mdia", b"minf", b"stbl", b"stsd"], trak):
            for entry in islice(walk_boxes(source, table.body_offset + 8, table.end_offset), 1):
                for box in walk_boxes(
                    source, entry.body_offset + _VISUAL_SAMPLE_ENTRY_BYTES, entry.end_offset
                ):
                    if box.kind == b"clap":
                        return _crop_from_clap(source.read(box.body_offset, 32), width, height)
    return None


def _crop_from_clap(body: bytes, width: int, height: int) -> tuple[int, int, int, int] | None:
    fields = struct.unpack(">8i", body.ljust(32, b"\0"))
    if not all(fields[1::2]):
        return None
    crop_width, crop_height, right, down = map(Fraction, fields[::2], fields[1::2])
    left, top = int((width - crop_width) / 2 + right), int((height - crop_height) / 2 + down)
    crop = (left, top, int(crop_width), int(crop_height))
    fits = 0 <= left < left + crop[2] <= width and 0 <= top < top + crop[3] <= height
    return crop if fits and crop[2:] != (width, height) else None
