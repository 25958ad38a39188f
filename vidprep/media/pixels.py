"""Turns decoded frames into upright RGB arrays of the size and type that were asked for."""

import functools
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from av.video.format import VideoFormat
from numpy.typing import NDArray

from vidprep.media.appearance import RANGE_FULL, RANGE_LIMITED, bit_depth_of, chroma_of, is_full_range
from vidprep.media.decode import DecodedFrame, plane_rows
from vidprep.media.format import MATRIX_RGB, Appearance
from vidprep.media.geometry import View, stored_axes
from vidprep.media.resample import Resampler
from vidprep.media.versions import new_scaler

Pixels: TypeAlias = NDArray[Any]

DTYPES = ("uint8", "uint16", "float32")

_ITU709, _FCC, _ITU601, _SMPTE240M, _BT2020 = 1, 4, 5, 7, 9  # libswscale's SWS_CS_*
_BILINEAR, _FULL_CHR_H_INT, _ACCURATE_RND = 0x2, 0x2000, 0x40000  # and its flags
# For each H.273 matrix: the scaler's name for it, and the weights of red and blue in luma.
_MATRICES = {
    1: (_ITU709, 0.2126, 0.0722),
    4: (_FCC, 0.30, 0.11),
    5: (_ITU601, 0.299, 0.114),
    6: (_ITU601, 0.299, 0.114),
    7: (_SMPTE240M, 0.212, 0.087),
    9: (_BT2020, 0.2627, 0.0593),
}
# libswscale's own rounding of each matrix, in 16.16 for limited range: V in red, U and V in green, U in blue.
# Derived from the weights above, they would be off by one here and there, and so would some pixels.
_FIXED_POINT = {
    _ITU709: (117489, 13975, 34925, 138438),
    _FCC: (104448, 24759, 53109, 132798),
    _ITU601: (104597, 25675, 53279, 132201),
    _SMPTE240M: (117579, 16907, 35559, 136230),
    _BT2020: (110013, 12277, 42626, 140363),
}
# Without full chroma interpolation, the scaler's general path comes out two levels too dark.
_FLAGS = _BILINEAR | _FULL_CHR_H_INT
_PRECISE_FLAGS = _BILINEAR | _ACCURATE_RND
_HAS_FAST_RGB_PATH = ("yuv420p", "yuvj420p", "yuv422p", "yuvj422p")
_MAX_SCALER_JOBS = 32


class _DeepMatrix(NamedTuple):
    """As DeepMatrix in native/resample.h."""

    widen: float
    black: float
    luma_span: float
    red_v: float
    blue_u: float
    red_weight: float
    green_weight: float
    blue_weight: float


class Converter:
    """Works in the stored orientation. Mirrors and turns are only the strides that it writes with."""

    def __init__(self, appearance: Appearance, view: View) -> None:
        self.appearance = appearance
        self.view = view
        self._rows, self._columns, self._swapped = stored_axes(appearance, view)
        self._resampler = Resampler(self._rows, self._columns)
        self._source = Converter(appearance, view.source) if view.source else None

    @property
    def stored_shape(self) -> tuple[int, int, int]:
        return self._rows.window_length, self._columns.window_length, 3

    def __call__(self, frame: DecodedFrame) -> Pixels:
        """A new array of height x width x 3."""
        pixels = np.empty(self.view.shape, self.view.dtype)
        self.write(frame, pixels)
        return pixels

    def to_stored(self, frame: DecodedFrame) -> Pixels:
        """The same before it is mirrored and turned, as a view whose source this is reads it."""
        pixels = np.empty(self.stored_shape, self.view.dtype)
        self._write_stored(frame, pixels)
        return pixels

    def write(self, frame: DecodedFrame, target: Pixels) -> None:
        """Into `target`, which is height x width x 3 with any strides."""
        self._write_stored(frame, self._as_stored(target))

    def write_from_source(self, pixels: Pixels, target: Pixels) -> None:
        """The same, given `to_stored` of the view's source."""
        self._resampler.from_rgb(pixels, self._as_stored(target))

    def _as_stored(self, target: Pixels) -> Pixels:
        if self._swapped:
            target = target.swapaxes(0, 1)
        if self._rows.reversed:
            target = target[::-1]
        return target[:, ::-1] if self._columns.reversed else target

    def _write_stored(self, frame: DecodedFrame, target: Pixels) -> None:
        if self._source:
            self._resampler.from_rgb(self._source.to_stored(frame), target)
        elif not (self._resampler.is_compiled and self._write_from_planes(frame, target)):
            self._resampler.from_rgb(self._whole(frame), target)

    def _write_from_planes(self, frame: DecodedFrame, target: Pixels) -> bool:
        """A faster way to the bytes that `_whole` leads to. False if there is none for this frame."""
        name, look, colour = frame.format.name, self.appearance, self.colour_of(frame)
        chroma, bit_depth = _layout(name)
        if chroma in ("rgb", "gray") or (frame.width, frame.height) != (look.width, look.height):
            return False
        if self.view.dtype != "uint8":
            self._resampler.from_deep_yuv(*_to_444(frame, look.width, look.height, *colour), target)
        elif look.height % 2 or frame.interlaced_frame:
            return False  # libswscale interpolates their chroma in a way of its own
        elif name in _HAS_FAST_RGB_PATH:
            planes = frame.planes
            if planes[0].line_size < 0:  # a few decoders keep rows from the bottom up
                return False
            self._resampler.from_yuv(planes, chroma == "420", _coefficients(*colour), target)
        elif bit_depth > 8 or chroma == "444":
            # libswscale has vectorised this for planar RGB, but not for packed.
            planar = rescale(frame, look.width, look.height, "gbrp", _FLAGS, **_from(*colour))
            green, blue, red = _planes(planar, 8)
            self._resampler.from_planar_rgb(red, green, blue, target)
        else:
            return False
        return True

    def _whole(self, frame: DecodedFrame) -> Pixels:
        """At the size of the video's first frame."""
        look, dtype = self.appearance, self.view.dtype
        convert = _to_uint8 if dtype == "uint8" else _to_float
        pixels = convert(frame, look.width, look.height, *self.colour_of(frame))
        return (pixels * 65535 + 0.5).astype(np.uint16) if dtype == "uint16" else pixels

    def colour_of(self, frame: DecodedFrame) -> tuple[int, bool]:
        matrix = frame.colorspace if frame.colorspace in _MATRICES else self.appearance.matrix
        return matrix, is_full_range(frame, default=self.appearance.full_range)


def rescale(
    frame: DecodedFrame,
    width: int,
    height: int,
    pixel_format: str,
    flags: int = _PRECISE_FLAGS,
    **colour: Any,
) -> DecodedFrame:
    """Borrows a scaler that has done this job: setting one up costs more than running it.

    They are not kept by thread, since some callers start a thread for each read. Each step here is atomic.
    """
    job = (frame.width, frame.height, frame.format.name, width, height, pixel_format, *colour.values())
    idle = _idle_scalers(job)
    try:
        scaler = idle.pop()
    except IndexError:
        scaler = new_scaler()
    result: DecodedFrame = scaler.reformat(
        frame, width, height, pixel_format, interpolation=flags, threads=1, **colour
    )
    idle.append(scaler)
    return result


@functools.lru_cache(_MAX_SCALER_JOBS)
def _idle_scalers(job: object) -> list[Any]:
    return []


def luma_weights(matrix: int) -> tuple[float, float]:
    """Of red and of blue."""
    return _MATRICES.get(matrix, _MATRICES[6])[1:]


def _to_uint8(frame: DecodedFrame, width: int, height: int, matrix: int, full_range: bool) -> Pixels:
    name = frame.format.name
    if name in _HAS_FAST_RGB_PATH and (width, height) != (frame.width, frame.height) and height % 2 == 0:
        # Scaling first leaves a same-size conversion, which has a vectorised path.
        frame = rescale(frame, width, height, "yuv422p", _FLAGS, **_keeping(matrix, full_range))
    colour = {} if _layout(name)[0] == "rgb" else _from(matrix, full_range)
    return rescale(frame, width, height, "rgb24", _FLAGS, **colour).to_ndarray()


def _to_float(frame: DecodedFrame, width: int, height: int, matrix: int, full_range: bool) -> Pixels:
    """The scaler's 16-bit RGB formats top out at 99.6% of white, so only resampling is left to it."""
    chroma, bit_depth = _layout(frame.format.name)
    pixels = np.empty((height, width, 3), np.float32)
    if chroma in ("rgb", "gray"):
        depth, suffix = _planar_depth(bit_depth)
        name, order = ("gbrp", (2, 0, 1)) if chroma == "rgb" else ("gray", (0, 0, 0))
        planes = _planes(rescale(frame, width, height, name + suffix), depth)
        for channel, place in enumerate(order):
            np.divide(planes[place], np.float32(2**depth - 1), out=pixels[..., channel])
        return pixels
    planes, m = _to_444(frame, width, height, matrix, full_range)
    luma, blue, red = (np.multiply(plane, m.widen, dtype=np.float32) for plane in planes)
    luma, red, blue = (luma - m.black) / m.luma_span, (red - 32768) * m.red_v, (blue - 32768) * m.blue_u
    pixels[..., 0] = luma + red
    pixels[..., 1] = luma - (m.red_weight * red + m.blue_weight * blue) / m.green_weight
    pixels[..., 2] = luma + blue
    return np.clip(pixels, 0, 1, out=pixels)


def _to_444(
    frame: DecodedFrame, width: int, height: int, matrix: int, full_range: bool
) -> tuple[list[Pixels], _DeepMatrix]:
    """Y, U and V at this size, and how they become RGB from 0 to 1."""
    bit_depth = _layout(frame.format.name)[1]
    depth, suffix = _planar_depth(bit_depth)
    is_planar_444 = frame.format.name in (f"{kind}444p{suffix}" for kind in ("yuv", "yuva", "yuvj"))
    if not (is_planar_444 and (width, height) == (frame.width, frame.height)):
        frame, depth = rescale(frame, width, height, "yuv444p16le", **_keeping(matrix, full_range)), 16
    # The samples are widened by shifting them, so full-range white lies a little below 65535.
    span = (2**bit_depth - 1) << max(0, 16 - bit_depth)
    black, luma_span, chroma_span = (0, span, span) if full_range else (16 * 256, 219 * 256, 224 * 256)
    red, blue = luma_weights(matrix)
    gains = 2 * (1 - red) / chroma_span, 2 * (1 - blue) / chroma_span
    deep = _DeepMatrix(2 ** (16 - depth), black, luma_span, *gains, red, 1 - red - blue, blue)
    return _planes(frame, depth)[:3], deep


def _planar_depth(bit_depth: int) -> tuple[int, str]:
    """With the suffix of such formats. The scaler widens samples in different ways, so a depth is kept."""
    depth = bit_depth if bit_depth in (8, 9, 10, 12, 14) else 16
    return depth, f"{depth}le" if depth > 8 else ""


def _planes(frame: DecodedFrame, bit_depth: int) -> list[Pixels]:
    dtype = np.dtype("<u2" if bit_depth > 8 else "u1")
    return [plane_rows(plane).view(dtype)[:, : plane.width] for plane in frame.planes]


@functools.cache
def _layout(pixel_format: str) -> tuple[str, int]:
    described = VideoFormat(pixel_format)
    return chroma_of(described), bit_depth_of(described)


@functools.cache
def _coefficients(matrix: int, full_range: bool) -> tuple[int, ...]:
    """The black level, and the gains of luma and chroma in units of 2**-13, as libswscale has them on x86."""
    red, green_u, green_v, blue = (
        each * 224 // 255 if full_range else each
        for each in _FIXED_POINT[_MATRICES.get(matrix, _MATRICES[6])[0]]
    )
    black, luma = (0, 1 << 16) if full_range else (16, (255 << 16) // 219)
    return black, *((each + 4) >> 3 for each in (luma, red, -green_u, -green_v, blue))


@functools.cache
def _from(matrix: int, full_range: bool) -> dict[str, int]:
    name = _ITU601 if matrix == MATRIX_RGB else _MATRICES[matrix][0]
    return {"src_colorspace": name, "src_color_range": RANGE_FULL if full_range else RANGE_LIMITED}


@functools.cache
def _keeping(matrix: int, full_range: bool) -> dict[str, int]:
    source = _from(matrix, full_range)
    return source | {key.replace("src_", "dst_"): value for key, value in source.items()}
