"""Presents a folder of images as the bytes of a video."""

import io
import os
import statistics
import struct
import zlib
from fractions import Fraction
from itertools import pairwise
from typing import TYPE_CHECKING

from vidprep.errors import UnreadableVideoError, cut_off_for_good, warn
from vidprep.storage.image_names import Series, find_series, is_image_name
from vidprep.storage.ivf import JPEG_TAG, PNG_TAG, IvfFrames, stored_png
from vidprep.storage.ranges import FrameTimes

if TYPE_CHECKING:
    from PIL.Image import Image

DEFAULT_IMAGE_RATE = Fraction(25)

_JPEG_START, _JPEG_SCAN, _JPEG_END = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"
_CODEC_TAGS = {_JPEG_START: JPEG_TAG, b"\x89P": PNG_TAG}
_PILLOW_FORMATS = ("BMP", "PPM", "TIFF", "WEBP")


class StatedRate(Fraction):
    """A rate that the user gave, which holds even for images that are named by their times."""


def _is_cut_off_jpeg(image: bytes) -> bool:
    """T.81 B.1.1. A thumbnail before the scan has an end marker too, and cameras append data."""
    at = len(_JPEG_START)
    while image[at : at + 1] == b"\xff" and not image.startswith(_JPEG_SCAN, at):
        is_fill = image[at + 1 : at + 2] == b"\xff"
        at += 1 if is_fill else 2 + int.from_bytes(image[at + 2 : at + 4])
    return image.find(_JPEG_END, at) < 0


class ImageSequence(IvfFrames):
    """It keeps no file open, as there may be thousands."""

    def __init__(self, folder: str, rate: Fraction = DEFAULT_IMAGE_RATE) -> None:
        self.name = folder.rstrip(os.sep) or folder
        try:
            series = self._choose(os.listdir(folder))
            self._paths = [os.path.join(folder, name) for name in series.names]
            self._sizes = [os.stat(each).st_size for each in self._paths]
        except OSError as error:
            raise self._unreadable(error) from error
        self._lay_out(rate)
        if series.is_timed and not isinstance(rate, StatedRate):
            ticks = [each - series.numbers[0] for each in series.numbers]
            end = ticks[-1] + statistics.median_low(b - a for a, b in pairwise(ticks))
            self.frame_times = FrameTimes([*ticks, end], Fraction(1, 10**6))

    def _lay_out(self, rate: Fraction) -> None:
        if 0 in self._sizes:
            raise self._no_image(self._sizes.index(0), "it is empty")
        tag, sizes = _CODEC_TAGS.get(self._read_image(0, 0, min(2, self._sizes[0]))), self._sizes
        self._converted: tuple[int, bytes] | None = None  # the latest, if the images need Pillow
        if tag is None:
            first = self._decoded(0)
            self._mode, self._size, self._converted = first.mode, first.size, (0, stored_png(first))
            sizes = [len(self._converted[1])] * len(sizes)
        # A fingerprint samples few images, so this tells when others change places.
        sizes_crc = zlib.crc32(struct.pack(f"<{len(self._sizes)}Q", *self._sizes))
        self._lay_out_frames(tag or PNG_TAG, sizes, rate, sizes_crc)

    def _read_frame(self, number: int, offset_bytes: int, size_bytes: int) -> bytes:
        if self._converted is None:
            return self._read_image(number, offset_bytes, size_bytes)
        latest, data = self._converted
        if latest != number:
            image = self._decoded(number)
            if (image.mode, image.size) != (self._mode, self._size):
                raise UnreadableVideoError(
                    f"{self._paths[number]} differs from the first image in size or pixel format",
                    "remove it, or convert the images to PNG",
                    path=self.name,
                )
            self._converted = (number, data := stored_png(image))
        return data[offset_bytes : offset_bytes + size_bytes]

    def _decoded(self, number: int) -> "Image":
        """In a mode that `stored_png` takes."""
        from PIL import Image, UnidentifiedImageError

        file = io.BytesIO(self._read_image(number, 0, self._sizes[number]))
        try:
            image = Image.open(file, formats=_PILLOW_FORMATS)
            if getattr(image, "is_animated", False):
                raise self._no_image(number, "it holds several pictures")
            if image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM"):
                return image.convert("I").convert("I;16")
            if image.mode in ("I", "F"):
                raise self._no_image(number, "its samples have 32 bits")
            return image.convert("L" if image.mode == "L" else "RGB")
        except UnidentifiedImageError as error:
            raise self._no_image(number, "it is no JPEG, PNG, BMP, PPM, TIFF or WebP image") from error
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise self._no_image(number, str(error)) from error

    def _no_image(self, number: int, why: str) -> UnreadableVideoError:
        cause = f"{self._paths[number]} cannot be a frame ({why})"
        return UnreadableVideoError(cause, "fetch it again, or convert the images to PNG", path=self.name)

    def _choose(self, names: list[str]) -> Series:
        found = find_series(names)
        if not found:
            raise UnreadableVideoError(
                "a folder with no numbered images", "give the path of a video file", path=self.name
            )
        series = found[0]
        if len(set(series.numbers)) < len(series.numbers):
            raise UnreadableVideoError("two of its images have the same number", "keep one", path=self.name)
        if series.has_gaps:
            self._warn("the images' numbers have gaps, so frame numbers count only those that are there")
        others = set(filter(is_image_name, names)).difference(series.names)
        if other := min((each for each in others if any(map(str.isdigit, each))), default=None):
            self._warn(f"the images named like {series.names[0]} are read, and not those like {other}")
        return series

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
                        raise cut_off_for_good(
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
        warn(concern, path=self.name, recurs=True)

    def _unreadable(self, error: OSError) -> UnreadableVideoError:
        return UnreadableVideoError(
            f"cannot read {error.filename} ({error.strerror})",
            "check the path and permissions",
            path=self.name,
        )
