"""The fuzz target for stored indexes. `scripts/fuzz` drives it, and the tests replay it.

An input is a header and pages in the clear. They are sealed with the right checksums here, as an attacker
would, so that changes reach the parser and the reader behind it.
"""

import contextlib
import functools
import json
import struct
import zlib
from pathlib import Path

from vidprep.errors import VidprepError, collect_warnings
from vidprep.index.exports import EXPORTS
from vidprep.index.file_format import open_stored
from vidprep.read.audio import AudioReader
from vidprep.read.cursor import Cursor
from vidprep.read.plan import cost_of
from vidprep.storage.source import MemoryBytes

SAMPLES = Path(__file__).parents[1] / "samples" / "index-v1"
AUDIO_SAMPLE = SAMPLES.with_name("audio-index-v1") / "clicks.mp4"

_SEPARATOR = b"\xfeNEXT\xfe"
_AUDIO = b"audio"  # in place of a header: the sound's header fields and its only page follow


def seal(header: bytes, pages: list[bytes], version: int = 1, start: bytes = b"") -> bytes:
    """Written from docs/index-format.md, with none of vidprep's code."""
    directory, offset = b"", len(start)
    for page in pages:
        directory += struct.pack("<QII", offset, len(page), zlib.crc32(page))
        offset += len(page)
    packed = zlib.compress(header)
    size = offset + len(directory) + len(packed) + 30
    trailer = struct.pack(
        "<QIIIH", size, len(directory), len(packed), zlib.crc32(directory + packed), version
    )
    return b"".join([start, *pages, directory, packed, trailer, b"VIDPREPX"])


def unseal(data: bytes) -> tuple[bytes, list[bytes]]:
    size, directory_bytes, header_bytes = struct.unpack("<QII", data[-30:-14])
    data = data[-size:-30]
    entries = struct.iter_unpack("<QII", data[-header_bytes - directory_bytes : -header_bytes])
    return zlib.decompress(data[-header_bytes:]), [data[at : at + count] for at, count, _ in entries]


def corpus(_folder: Path) -> list[bytes]:
    header, pages = unseal(_video().read(0, _video().size_bytes))
    return [_SEPARATOR.join([header, *pages]), _audio_seed()]


def check(data: bytes) -> bool:
    """Whether the index was accepted and every use of it worked. Raises anything but a VidprepError."""
    header, *pages = data.split(_SEPARATOR)
    if header == _AUDIO:
        return len(pages) == 2 and _check_audio(*pages)
    with contextlib.suppress(VidprepError):
        open_stored(MemoryBytes(data + b"VIDPREPX", "unsealed"))
    with contextlib.suppress(VidprepError):
        index = open_stored(MemoryBytes(seal(header, pages), "sealed"))
        assert index is not None
        numbers = [0, index.info.frame_count // 2, index.info.frame_count - 1]
        cost_of(index, numbers)
        for export in EXPORTS.values():
            export.render(index)
        with contextlib.closing(Cursor(_video(), index)) as cursor:
            for keep_decoder in (False, True):
                given = {}
                cursor.read(numbers, given.__setitem__, keep_decoder=keep_decoder)
                assert set(given) == set(numbers)
        return True
    return False


def _audio_seed() -> bytes:
    data = AUDIO_SAMPLE.read_bytes()
    index = data[-struct.unpack("<Q", data[-30:-22])[0] :]
    fields = json.loads(unseal(data)[0])["audio"]
    offset, size = struct.unpack_from("<QI", index, fields["directory"][0])
    return _SEPARATOR.join([_AUDIO, json.dumps(fields).encode(), index[offset : offset + size]])


def _check_audio(text: bytes, page: bytes) -> bool:
    data = AUDIO_SAMPLE.read_bytes()
    header, pages = unseal(data)
    directory = struct.pack("<QIIq", 0, len(page), zlib.crc32(page), 2**40)
    try:
        place = {"directory": [len(page), len(directory), zlib.crc32(directory)]}
        header = json.dumps(json.loads(header) | {"audio": json.loads(text) | place}).encode()
    except (RecursionError, TypeError, ValueError):
        return False
    with contextlib.suppress(VidprepError), collect_warnings():
        index = open_stored(MemoryBytes(seal(header, pages, start=page + directory), "sealed"))
        if audio := index.audio():
            audio.has_gaps()
            reader = AudioReader(MemoryBytes(data, "clicks.mp4"), audio, 0)
            return reader.read(0.1, 0.3, 8000, 1).shape == (1, 1600)
    return False


@functools.cache
def _video() -> MemoryBytes:
    return MemoryBytes((SAMPLES / "embedded.mp4").read_bytes(), "embedded.mp4")
