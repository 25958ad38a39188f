"""Presents a folder of numbered images as the bytes of a video, with IVF's headers between them."""

import bisect
import os
import re
import struct
import zlib
from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import accumulate, pairwise

from vidprep.errors import UnreadableVideoError, warn
from vidprep.storage.ranges import ByteSource

DEFAULT_IMAGE_RATE = Fraction(25)

_NUMBERED = re.compile(r"([^.].*?)??([0-9]+)([^0-9]*)\.(jpe?g|png)", re.IGNORECASE | re.DOTALL)
_FILE_HEADER = struct.Struct("<4sHH4sHHIIII")
_FRAME_HEADER = struct.Struct("<IQ")
_JPEG_START, _JPEG_SCAN, _JPEG_END = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"
_CODEC_TAGS = {_JPEG_START: b"MJPG", b"\x89P": b"MPNG"}


def numbered_images(names: Iterable[str]) -> list[tuple[int, str]]:
    """The largest set of two or more names that differ only in their last number, in its order."""
    sequences: dict[tuple[str, ...], list[tuple[int, str]]] = {}
    for name in names:
        if match := _NUMBERED.fullmatch(name):
            sequences.setdefault((match[1] or "", match[3], match[4].lower()), []).append(
                (int(match[2]), name)
            )
    longest = max(sequences.values(), key=len, default=[])
    return sorted(longest) if len(longest) > 1 else []


def is_evenly_numbered(images: Sequence[tuple[int, str]]) -> bool:
    return len({later[0] - earlier[0] for earlier, later in pairwise(images)}) == 1


def _is_cut_off_jpeg(image: bytes) -> bool:
    """T.81 B.1.1. A thumbnail before the scan has an end marker too, and cameras append data."""
    at = len(_JPEG_START)
    while image[at : at + 1] == b"\xff" and not image.startswith(_JPEG_SCAN, at):
        is_fill = image[at + 1 : at + 2] == b"\xff"
        at += 1 if is_fill else 2 + int.from_bytes(image[at + 2 : at + 4])
    return image.find(_JPEG_END, at) < 0


class ImageSequence(ByteSource):
    """It keeps no file open, as there may be thousands."""

    def __init__(self, folder: str, rate: Fraction = DEFAULT_IMAGE_RATE) -> None:
        self.name = folder.rstrip(os.sep) or folder
        try:
            self._paths = [os.path.join(folder, name) for name in self._choose(os.listdir(folder))]
            self._sizes = [os.stat(each).st_size for each in self._paths]
        except OSError as error:
            raise self._unreadable(error) from error
        self._lay_out(rate)

    def _lay_out(self, rate: Fraction) -> None:
        tag = _CODEC_TAGS.get(self._read_image(0, 0, min(2, self._sizes[0])))
        if tag is None or 0 in self._sizes:
            faulty = self._paths[self._sizes.index(0) if tag else 0]
            raise UnreadableVideoError(f"{faulty} is no JPEG or PNG image", "fetch it again", path=self.name)
        # A fingerprint samples few images, so IVF's unused field is made to tell when others change places.
        sizes_crc = zlib.crc32(struct.pack(f"<{len(self._sizes)}Q", *self._sizes))
        timing = (rate.numerator, rate.denominator, len(self._paths))
        self._header = _FILE_HEADER.pack(b"DKIF", 0, _FILE_HEADER.size, tag, 0, 0, *timing, sizes_crc)
        lengths = (_FRAME_HEADER.size + each for each in self._sizes)
        *self._starts, self.size_bytes = accumulate(lengths, initial=_FILE_HEADER.size)

    def read(self, offset_bytes: int, size_bytes: int) -> bytes:
        end, parts = min(offset_bytes + size_bytes, self.size_bytes), []
        while 0 <= offset_bytes < end:
            number, wanted = bisect.bisect_right(self._starts, offset_bytes) - 1, end - offset_bytes
            if number < 0:
                part = self._header[offset_bytes:end]
            elif (within := offset_bytes - self._starts[number]) < _FRAME_HEADER.size:
                part = _FRAME_HEADER.pack(self._sizes[number], number)[within : within + wanted]
            else:
                within -= _FRAME_HEADER.size
                part = self._read_image(number, within, min(wanted, self._sizes[number] - within))
            parts.append(part)
            offset_bytes += len(part)
        return b"".join(parts)

    def _choose(self, names: list[str]) -> list[str]:
        images = numbered_images(names)
        if not images:
            raise UnreadableVideoError(
                "a folder with no numbered JPEG or PNG images",
                "give the path of a video file",
                path=self.name,
            )
        chosen = [name for _, name in images]
        if len({number for number, _ in images}) < len(images):
            raise UnreadableVideoError("two of its images have the same number", "keep one", path=self.name)
        if not is_evenly_numbered(images):
            self._warn("the images' numbers have gaps, so frame numbers count only those that are there")
        if others := sorted(set(filter(_NUMBERED.fullmatch, names)).difference(chosen)):
            self._warn(f"the images named like {chosen[0]} are read, and not those like {others[0]}")
        return chosen

    def _read_image(self, number: int, offset_bytes: int, size_bytes: int) -> bytes:
        try:
            with open(self._paths[number], "rb") as file:
                file.seek(offset_bytes)
                data = file.read(size_bytes)
                # The decoder reports nothing, and fills the rest of the picture from an earlier one.
                if offset_bytes + size_bytes == self._sizes[number] and not data.endswith(_JPEG_END):
                    file.seek(0)
                    if file.read(len(_JPEG_START)) == _JPEG_START and _is_cut_off_jpeg(
                        _JPEG_START + file.read()
                    ):
                        raise UnreadableVideoError(
                            f"{self._paths[number]} is cut off",
                            "fetch it again, or remove it",
                            path=self.name,
                        )
        except OSError as error:
            raise self._unreadable(error) from error
        if len(data) < size_bytes:
            raise UnreadableVideoError(f"{self._paths[number]} has shrunk", "open it again", path=self.name)
        return data

    def _warn(self, concern: str) -> None:
        warn(concern, path=self.name)

    def _unreadable(self, error: OSError) -> UnreadableVideoError:
        return UnreadableVideoError(
            f"cannot read {error.filename} ({error.strerror})",
            "check the path and permissions",
            path=self.name,
        )
