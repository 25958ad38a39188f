"""Detects truncation in containers whose demuxers accept an end of file anywhere."""

import enum
from collections.abc import Callable

from vidprep.storage.source import ByteSource

# The bytes from a transport packet's sync byte to its end, and to the next one's: plain, M2TS and DVB.
_TRANSPORT_PACKETS = ((188, 188), (188, 192), (204, 204))
_FLV_TAG_HEAD_BYTES = 11
_OGG_PAGE_HEAD_BYTES = 27
_MAX_OGG_PAGE_BYTES = 65307
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_MXF_HEADER_PARTITION = bytes.fromhex("060e2b34020501010d0102010102")


class Ending(enum.Enum):
    PLAUSIBLE = enum.auto()
    RAGGED = enum.auto()  # not as its format ends: it was cut, or something was appended
    SHORT = enum.auto()  # before the length that it states


def ending_of(source: ByteSource, format_name: str) -> Ending:
    if format_name in _ENDS_PROPERLY and not _ENDS_PROPERLY[format_name](source):
        return Ending.RAGGED
    if format_name in _STATED_BYTES and _STATED_BYTES[format_name](source) > source.size_bytes:
        return Ending.SHORT
    return Ending.PLAUSIBLE


def _tail(source: ByteSource, count: int) -> bytes:
    return source.read(max(0, source.size_bytes - count), count)


def _ends_with_transport_packet(source: ByteSource) -> bool:
    return any(
        all(source.read(source.size_bytes - size - back * stride, 1) == b"\x47" for back in range(2))
        for size, stride in _TRANSPORT_PACKETS
    )


def _ends_with_flv_tag(source: ByteSource) -> bool:
    """Each tag is followed by its size."""
    size = int.from_bytes(_tail(source, 4))
    head = source.read(source.size_bytes - 4 - size, 4)
    return len(head) == 4 and int.from_bytes(head[1:]) + _FLV_TAG_HEAD_BYTES == size


def _ends_with_ogg_page(source: ByteSource) -> bool:
    tail = _tail(source, _MAX_OGG_PAGE_BYTES)
    start = len(tail)
    while (start := tail.rfind(b"OggS", 0, start)) >= 0:
        table = start + _OGG_PAGE_HEAD_BYTES
        body = table + int.from_bytes(tail[table - 1 : table])
        if body + sum(tail[table:body]) == len(tail):
            return True
    return False


def _ends_with_gif_trailer(source: ByteSource) -> bool:
    return _tail(source, 4096).rstrip(b"\0\r\n").endswith(b"\0;")


def _asf_bytes(source: ByteSource) -> int:
    head = source.read(0, 1 << 16)
    start = head.find(_ASF_FILE_PROPERTIES)
    is_broadcast = int.from_bytes(head[start + 88 : start + 89]) & 1  # its size then means nothing
    return 0 if start < 0 or is_broadcast else int.from_bytes(head[start + 40 : start + 48], "little")


def _mxf_bytes(source: ByteSource) -> int:
    """The offset of its footer partition, which is 0 if not known."""
    head = source.read(0, 64).ljust(64, b"\0")
    body = 17 + (head[16] & 0x7F if head[16] & 0x80 else 0)
    return int.from_bytes(head[body + 24 : body + 32]) if head.startswith(_MXF_HEADER_PARTITION) else 0


def _ivf_bytes(source: ByteSource) -> int:
    end = int.from_bytes(source.read(6, 2), "little")
    while end < source.size_bytes:
        end += 12 + int.from_bytes(source.read(end, 4), "little")
    return end


_ENDS_PROPERLY: dict[str, Callable[[ByteSource], bool]] = {
    "flv": _ends_with_flv_tag,
    "gif": _ends_with_gif_trailer,
    "mpegts": _ends_with_transport_packet,
    "ogg": _ends_with_ogg_page,
}
_STATED_BYTES: dict[str, Callable[[ByteSource], int]] = {
    "asf": _asf_bytes,
    "ivf": _ivf_bytes,
    "mxf": _mxf_bytes,
}
