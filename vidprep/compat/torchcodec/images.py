"""TorchCodec's image decoders, over Pillow. Libraries that find TorchCodec send their images there too."""

import contextlib
import enum
import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import ExifTags, Image, ImageOps, ImageSequence, UnidentifiedImageError
from torch import Tensor

from vidprep.compat.torchcodec.errors import DecoderError

Source = str | Path | bytes | Tensor

_PILLOW_MODES = {"GRAY": "L", "GRAY_ALPHA": "LA", "RGB": "RGB", "RGB_ALPHA": "RGBA"}
_ANIMATED_FORMATS = ("AVIF", "GIF", "HEIF", "WEBP")  # of others, such as APNG and MPO, the first frame counts
_DEGREES = dict(enumerate((0.0, 0.0, 180.0, 180.0, 90.0, -90.0, -90.0, 90.0), start=1))  # by EXIF orientation


class ImageReadMode(enum.Enum):
    UNCHANGED = 0
    GRAY = 1
    GRAY_ALPHA = 2
    RGB = 3
    RGB_ALPHA = 4
    RGBA = 4


@dataclass(frozen=True)
class ImageMetadata:
    format: str
    width: int
    height: int
    num_channels: int
    bit_depth: int
    num_frames: int
    rotation: float | None


def decode_image(
    source: Source, *, mode: str | ImageReadMode = "RGB", output_dtype: torch.dtype | str = torch.uint8
) -> Tensor:
    """Upright, as channels x height x width, with a first axis of frames if it is animated."""
    known = mode if isinstance(mode, ImageReadMode) else ImageReadMode.__members__.get(str(mode).upper())
    if known is None:
        raise DecoderError(f"mode={mode!r} is not valid", f"choose from {list(ImageReadMode.__members__)}")
    if output_dtype not in (torch.uint8, torch.uint16, "auto"):
        raise DecoderError(f"output_dtype={output_dtype!r} is not valid", "give uint8, uint16 or 'auto'")
    with _opened(source) as (image, bit_depth):
        is_wide = output_dtype == torch.uint16 or (output_dtype == "auto" and bit_depth > 8)
        if is_wide and bit_depth > 8 and image.mode != "I;16":
            raise DecoderError("Pillow reduces 16-bit colour to 8 bits", "use the real torchcodec for that")
        target = _PILLOW_MODES.get(known.name) or _own_mode(image)
        frames = ImageSequence.Iterator(image) if image.format in _ANIMATED_FORMATS else [image]
        pixels = np.stack([_pixels(ImageOps.exif_transpose(each), target, is_wide) for each in frames])
    return torch.from_numpy(pixels).permute(0, 3, 1, 2).squeeze(0)


decode_png = decode_webp = decode_gif = decode_heic = decode_image


def decode_avif(source: Source, *, num_threads: int = 1, **options: Any) -> Tensor:
    return decode_image(source, **options)


def decode_jpeg(source: Source | list[Source], *, device: str | torch.device = "cpu", **options: Any) -> Any:
    """Always decodes on the CPU, and then moves the result to `device`."""
    if isinstance(source, list | tuple):
        return [decode_jpeg(each, device=device, **options) for each in source]
    return decode_image(source, **options).to(device)


def get_image_metadata(source: Source) -> ImageMetadata:
    with _opened(source) as (image, bit_depth):
        degrees = _DEGREES.get(image.getexif().get(ExifTags.Base.Orientation, 0))
        width, height = image.size[::-1] if degrees in (90, -90) else image.size
        count = getattr(image, "n_frames", 1) if image.format in _ANIMATED_FORMATS else 1
        name = str(image.format).lower().replace("mpo", "jpeg")
        return ImageMetadata(name, width, height, len(_own_mode(image)), bit_depth, count, degrees)


@contextlib.contextmanager
def _opened(source: Source) -> Iterator[tuple[Image.Image, int]]:
    """With its bit depth."""
    path = source if isinstance(source, str | Path) else None
    given: Any = source.numpy() if isinstance(source, Tensor) else source
    data = bytes(given) if path is None else Path(path).read_bytes()
    try:
        with Image.open(io.BytesIO(data)) as image:
            yield image, 16 if image.format == "PNG" and data[24] == 16 else 8  # in the IHDR chunk
    except (OSError, SyntaxError) as error:
        cause = (
            "it is no image that Pillow knows" if isinstance(error, UnidentifiedImageError) else str(error)
        )
        raise DecoderError(cause, "check the file; for HEIC, register pillow-heif", path=path) from error


def _own_mode(image: Image.Image) -> str:
    is_grey = image.mode in ("1", "L", "LA", "I;16")
    return ("L" if is_grey else "RGB") + "A" * image.has_transparency_data


def _pixels(image: Image.Image, mode: str, is_wide: bool) -> Any:
    """Height x width x channels."""
    if image.mode == "I;16":  # which Pillow would clip at 255 rather than scale
        grey = np.asarray(image)
        wide = np.stack([np.full_like(grey, 65535) if band == "A" else grey for band in mode], axis=-1)
        return wide if is_wide else np.rint(wide / 257).astype(np.uint8)
    narrow = np.atleast_3d(np.asarray(image.convert(mode)))
    return narrow * np.uint16(257) if is_wide else narrow
