"""Turns the reader's `size`, `crop` and `dtype` arguments into exact geometry."""

import functools
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from vidprep.errors import UsageError
from vidprep.media.format import Appearance
from vidprep.media.geometry import Box, Size, View
from vidprep.media.pixels import DTYPES, Converter

Extent: TypeAlias = int | Sequence[int]

_MAX_SIDE = 16384
_MAX_SHARED_CONVERTERS = 32


def converter_for(
    appearance: Appearance, size: Extent | None, crop: Extent | None, dtype: DTypeLike
) -> Converter:
    """A dataset's videos mostly look alike, so they share one where the arguments allow that."""
    if type(dtype) is str and crop is None and (size is None or type(size) is int):
        return _shared_converter(appearance, size, dtype)
    return Converter(appearance, resolve_view(appearance, size, crop, dtype))


@functools.lru_cache(_MAX_SHARED_CONVERTERS)
def _shared_converter(appearance: Appearance, size: int | None, dtype: str) -> Converter:
    return Converter(appearance, resolve_view(appearance, size, None, dtype))


def resolve_view(appearance: Appearance, size: Extent | None, crop: Extent | None, dtype: DTypeLike) -> View:
    """A video's own view: it resizes the whole picture, and then crops."""
    width, height = appearance.upright_size
    scaled = height, width
    if size is not None:
        sides = integers("size", size, "the shorter side, or (height, width)", lengths=(1, 2))
        if len(sides) == 1:
            square = appearance.square_size
            sides = [round(side * sides[0] / min(square)) for side in reversed(square)]
        scaled = _checked_size(size, *sides)
    return View((0, 0, height, width), scaled, _box(crop, *scaled, "set size= too"), dtype=dtype_name(dtype))


def cropped(
    source: View, box: Extent | None, size: Sequence[int] | None, window: Extent | None, flip: bool
) -> View:
    """A view of what `source` shows. It takes the fields of a `Crop`, also as a user may spell them."""
    box = _box(box, *source.shape[:2])
    scaled = box[2:]
    if size is not None:
        scaled = _checked_size(size, *integers("size", size, "(height, width)", lengths=(2,)))
    return View(box, scaled, _box(window, *scaled), bool(flip), source.dtype, source)


def _checked_size(given: Extent, height: int, width: int) -> Size:
    if not (0 < height <= _MAX_SIDE and 0 < width <= _MAX_SIDE):
        raise UsageError(f"size={given!r} gives {width}x{height}", f"each side must be from 1 to {_MAX_SIDE}")
    return height, width


def _box(crop: Extent | None, height: int, width: int, remedy: str = "give a smaller one") -> Box:
    if crop is None:
        return 0, 0, height, width
    box = integers("crop", crop, "a side, (height, width) or (top, left, height, width)", lengths=(1, 2, 4))
    crop_height, crop_width = box[-2:] if len(box) > 1 else box * 2
    top, left = box[:2] if len(box) == 4 else ((height - crop_height) // 2, (width - crop_width) // 2)
    if not (0 <= top < top + crop_height <= height and 0 <= left < left + crop_width <= width):
        raise UsageError(f"crop={crop!r} does not fit in frames {height} high and {width} wide", remedy)
    return top, left, crop_height, crop_width


def integers(name: str, value: Any, expected: str, lengths: tuple[int, ...]) -> list[int]:
    try:
        numbers = [operator.index(each) for each in (value if hasattr(value, "__len__") else [value])]
    except TypeError:
        numbers = []
    if len(numbers) not in lengths:
        raise UsageError(f"{name}={value!r} is not valid", f"give {expected}, in whole numbers")
    return numbers


def dtype_name(dtype: DTypeLike) -> str:
    if isinstance(dtype, str) and dtype in DTYPES:
        return dtype
    try:
        name = np.dtype(dtype).name
    except TypeError:
        name = str(dtype).removeprefix("torch.")
    if name not in DTYPES:
        raise UsageError(f"dtype={dtype!r} is not supported", f"choose from {', '.join(DTYPES)}")
    return name
