"""Presents separate pictures as the bytes of a video, with IVF's headers between them."""

import abc
import bisect
import struct
import zlib
from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate
from typing import TYPE_CHECKING

from vidprep.storage.ranges import ByteSource

if TYPE_CHECKING:
    from PIL.Image import Image

JPEG_TAG, PNG_TAG = b"MJPG", b"MPNG"

_FILE_HEADER = struct.Struct("<4sHH4sHHIIII")
_FRAME_HEADER = struct.Struct("<IQ")
_STORED_BLOCK_BYTES = 65535


class IvfFrames(ByteSource):
    """Each frame's pts is its number."""

    def _lay_out_frames(self, tag: bytes, sizes: Sequence[int], rate: Fraction, mark: int = 0) -> None:
        """`mark` goes into the header's unused field."""
        self._frame_sizes = sizes
        timing = (rate.numerator, rate.denominator, len(sizes))
        self._header = _FILE_HEADER.pack(b"DKIF", 0, _FILE_HEADER.size, tag, 0, 0, *timing, mark)
        lengths = (_FRAME_HEADER.size + each for each in sizes)
        *self._starts, self.size_bytes = accumulate(lengths, initial=_FILE_HEADER.size)

    @abc.abstractmethod
    def _read_frame(self, number: int, offset_bytes: int, size_bytes: int) -> bytes: ...

    def read(self, offset_bytes: int, size_bytes: int) -> bytes:
        end, parts = min(offset_bytes + size_bytes, self.size_bytes), []
        while 0 <= offset_bytes < end:
            number, wanted = bisect.bisect_right(self._starts, offset_bytes) - 1, end - offset_bytes
            if number < 0:
                part = self._header[offset_bytes:end]
            elif (within := offset_bytes - self._starts[number]) < _FRAME_HEADER.size:
                part = _FRAME_HEADER.pack(self._frame_sizes[number], number)[within : within + wanted]
            else:
                within -= _FRAME_HEADER.size
                part = self._read_frame(number, within, min(wanted, self._frame_sizes[number] - within))
            parts.append(part)
            offset_bytes += len(part)
        return b"".join(parts)


def stored_png(image: "Image") -> bytes:
    """An uncompressed PNG, for formats that IVF has no tag for. The image is RGB, L or I;16.

    Its size follows from the picture's, so frames can be laid out before they are decoded. Unlike a
    library's, its bytes do not depend on zlib's version, and fingerprints are taken of them.
    """
    depth, colour_type, layout = {"RGB": (8, 2, "RGB"), "L": (8, 0, "L"), "I;16": (16, 0, "I;16B")}[
        image.mode
    ]
    samples = image.tobytes("raw", layout)
    stride = len(samples) // image.height
    rows = b"".join(b"\0" + samples[at : at + stride] for at in range(0, len(samples), stride))
    stream = [b"\x78\x01"]  # RFC 1950, and RFC 1951 3.2.4
    for at in range(0, len(rows), _STORED_BLOCK_BYTES):
        block = rows[at : at + _STORED_BLOCK_BYTES]
        stream += [struct.pack("<?HH", at + len(block) == len(rows), len(block), len(block) ^ 0xFFFF), block]
    chunks = (
        b"IHDR" + struct.pack(">IIBB3x", *image.size, depth, colour_type),
        b"".join([b"IDAT", *stream, zlib.adler32(rows).to_bytes(4)]),
        b"IEND",
    )
    framed = (
        part for each in chunks for part in ((len(each) - 4).to_bytes(4), each, zlib.crc32(each).to_bytes(4))
    )
    return b"".join([b"\x89PNG\r\n\x1a\n", *framed])
