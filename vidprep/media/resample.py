"""Crops and resizes in the stored orientation: by the compiled pass where it applies, and else by Pillow."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vidprep.media.geometry import Axis

try:
    from vidprep.media import _resample
except ImportError:  # installed without a C compiler
    KERNELS: str | None = None
else:
    KERNELS = _resample.KERNELS[0]


class Resampler:
    """Its filters are computed once, for all the frames of a sample. Targets can have any strides.

    Unless it `is_compiled`, only `from_rgb` works.
    """

    def __init__(self, rows: Axis, columns: Axis) -> None:
        self._rows, self._columns, self._plan = rows, columns, None
        if KERNELS and _is_in_range(rows) and _is_in_range(columns):
            self._plan = _resample.plan(rows[:5], columns[:5], KERNELS)

    @property
    def is_compiled(self) -> bool:
        return self._plan is not None

    def from_yuv(
        self, planes: Sequence[Any], is_420: bool, matrix: tuple[int, ...], target: NDArray[Any]
    ) -> None:
        """For PyAV's planes of 8-bit 4:2:0 or 4:2:2."""
        assert self._plan is not None
        y, u, v = planes
        _resample.from_yuv(self._plan, y, y.line_size, u, u.line_size, v, v.line_size, is_420, matrix, target)

    def from_deep_yuv(
        self, planes: Sequence[NDArray[Any]], matrix: tuple[float, ...], target: NDArray[Any]
    ) -> None:
        assert self._plan is not None
        y, u, v = (np.asarray(each, np.uint16) for each in planes)
        _resample.from_deep_yuv(self._plan, y, u, v, matrix, target)

    def from_planar_rgb(
        self, red: NDArray[Any], green: NDArray[Any], blue: NDArray[Any], target: NDArray[Any]
    ) -> None:
        assert self._plan is not None
        _resample.from_planar_rgb(self._plan, red, green, blue, target)

    def from_rgb(self, pixels: NDArray[Any], target: NDArray[Any]) -> None:
        if self._plan is not None:
            _resample.from_rgb(self._plan, pixels, target)
            return
        rows, columns = self._rows, self._columns
        pixels = pixels[rows.start :, columns.start :][: rows.length, : columns.length]
        if pixels.shape[:2] != (rows.scaled_length, columns.scaled_length):
            pixels = _resized(pixels, rows.scaled_length, columns.scaled_length)
        pixels = pixels[rows.window_start :, columns.window_start :]
        target[...] = pixels[: rows.window_length, : columns.window_length]


def _is_in_range(axis: Axis) -> bool:
    return (
        axis.length <= _resample.MAX_SHRINK * axis.scaled_length
        and axis.start + axis.length <= _resample.MAX_SIDE
    )


def _resized(pixels: NDArray[Any], height: int, width: int) -> NDArray[Any]:
    from PIL import Image

    def resize(image: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR))

    if pixels.dtype == np.uint8:
        return resize(pixels)
    # Pillow has floats only in images of one channel.
    floats = np.stack([resize(pixels[..., channel].astype(np.float32)) for channel in range(3)], -1)
    return floats.round() if pixels.dtype == np.uint16 else floats
