"""Writes one frame as an image file."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageFile

from vidprep.media.pixels import Pixels
from vidprep.media.png import encode_png16

DEFAULT_QUALITY = 92  # as faithful as ffmpeg's -q:v 2

_PNG_LEVEL = 2  # higher levels take several times as long, for a few per cent
_JPEG_END = b"\xff\xd9"


def _write_jpeg(path: Path, pixels: Pixels, quality: int | None) -> None:
    """Pillow overlooks a write that a full disk cuts short. So it makes only one, and the end is checked."""
    ImageFile.MAXBLOCK = max(ImageFile.MAXBLOCK, pixels.nbytes)
    with path.open("w+b", buffering=0) as file:
        Image.fromarray(pixels).save(file, "JPEG", quality=quality)
        if os.pread(file.fileno(), len(_JPEG_END), max(0, file.tell() - len(_JPEG_END))) != _JPEG_END:
            raise OSError(f"{path.name} was cut short")


def _write_png(path: Path, pixels: Pixels, quality: int | None) -> None:
    if pixels.dtype == np.uint16:
        path.write_bytes(encode_png16(pixels, _PNG_LEVEL))
    else:
        Image.fromarray(pixels).save(path, "PNG", compress_level=_PNG_LEVEL)


def _write_npy(path: Path, pixels: Pixels, quality: int | None) -> None:
    """np.save overlooks a failure to write an array's last bytes."""
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(pixels))
        file.write(pixels.data)


WRITERS: dict[str, Callable[[Path, Pixels, int | None], None]] = {
    "jpg": _write_jpeg,
    "png": _write_png,
    "npy": _write_npy,
}
