"""Turns decoded frames into upright RGB arrays of the size and type that were asked for."""

import functools
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from av.video.format import VideoFormat
from av.video.reformatter import Colorspace, Interpolation, VideoReformatter
from numpy.typing import NDArray

from vidprep.media.appearance import RANGE_FULL, RANGE_LIMITED, bit_depth_of, chroma_of, is_full_range
from vidprep.media.decode import DecodedFrame, plane_rows
from vidprep.media.direct import DirectConversion, Job, direct_conversion, suits_direct_conversion
from vidprep.media.format import MATRIX_RGB, Appearance

Pixels: TypeAlias = NDArray[Any]

DTYPES = ("uint8", "uint16", "float32")

# For each H.273 matrix: the scaler's name for it, and the weights of red and blue in luma.
_MATRICES = {
    1: (Colorspace.ITU709, 0.2126, 0.0722),
    4: (Colorspace.FCC, 0.30, 0.11),
    5: (Colorspace.ITU601, 0.299, 0.114),
    6: (Colorspace.ITU601, 0.299, 0.114),
    7: (Colorspace.SMPTE240M, 0.212, 0.087),
    9: (Colorspace.BT2020, 0.2627, 0.0593),
}
# Without full chroma interpolation, the scaler's general path comes out two levels too dark.
_FLAGS = int(Interpolation.BILINEAR | Interpolation.FULL_CHR_H_INT)
_PRECISE_FLAGS = int(Interpolation.BILINEAR | Interpolation.ACCURATE_RND)
_HAS_FAST_RGB_PATH = ("yuv420p", "yuvj420p", "yuv422p", "yuvj422p")
_MAX_SCALER_JOBS = 32
_PIXELS_WORTH_CUTTING = 60_000  # converting fewer is quicker than leaving them out


@dataclass(frozen=True, slots=True)
class View:
    """Scale the upright picture to `width` by `height`, then keep `window` (left, top, width, height).

    With `flipped`, what is kept is mirrored.
    """

    width: int
    height: int
    window: tuple[int, int, int, int]
    dtype: str = "uint8"
    flipped: bool = False

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.window[3], self.window[2], 3


class Converter:
    def __init__(self, appearance: Appearance, view: View) -> None:
        self.appearance = appearance
        self.view = view
        width, height = (
            (view.height, view.width) if appearance.quarter_turns % 2 else (view.width, view.height)
        )
        left, top, crop_width, crop_height = appearance.crop or (0, 0, appearance.width, appearance.height)
        # The scaler takes whole frames, so a container's crop is cut from the scaled one.
        self._width = max(width, round(appearance.width * width / crop_width))
        self._height = max(height, round(appearance.height * height / crop_height))
        left = min(round(left * width / crop_width), self._width - width)
        top = min(round(top * height / crop_height), self._height - height)
        self.aperture = np.s_[top : top + height, left : left + width]
        left, top, width, height = view.window
        self.window = np.s_[top : top + height, left : left + width]
        is_upright = not (appearance.crop or appearance.mirrored or appearance.quarter_turns)
        self._is_plain = is_upright and view.dtype == "uint8" and self._width % 2 == self._height % 2 == 0
        is_whole = view.window == (0, 0, self._width, self._height) and not view.flipped
        # Other sizes would push the conversions that were proved out of their cache.
        self._may_be_direct = is_whole and suits_direct_conversion(self._width, self._height)
        self._shortcut: tuple[object, DirectConversion] | None = None  # for frames like the last, if unscaled

    @property
    def scaled_size(self) -> tuple[int, int]:
        """Height and width before `aperture` is cut out, the picture is turned, and `window` is cut out."""
        return self._height, self._width

    def __call__(self, frame: DecodedFrame) -> Pixels:
        """Height x width x 3, as a view of new memory that may not be contiguous."""
        look = self.appearance
        matrix, full_range = self.colour_of(frame)
        convert = _to_uint8 if self.view.dtype == "uint8" else _to_float
        pixels = convert(frame, self._width, self._height, matrix, full_range)[self.aperture]
        if look.mirrored:
            pixels = pixels[:, ::-1]
        if look.quarter_turns:
            pixels = np.rot90(pixels, look.quarter_turns)
        pixels = pixels[self.window][:, :: -1 if self.view.flipped else 1]
        return (pixels * 65535 + 0.5).astype(np.uint16) if self.view.dtype == "uint16" else pixels

    def to_array(self, frame: DecodedFrame) -> Pixels:
        """The same pixels in a contiguous array."""
        if not self._is_plain:
            return np.ascontiguousarray(self(frame))
        pixels = np.empty(self.view.shape, np.uint8)
        self.write(frame, pixels)
        return pixels

    def write(self, frame: DecodedFrame, target: Pixels) -> None:
        """The same pixels into `target`, by the fastest way. Its channels may lie in planes."""
        name, is_scaled = frame.format.name, (self._width, self._height) != (frame.width, frame.height)
        kind = (name, is_scaled, frame.colorspace, frame.color_range, frame.interlaced_frame)
        if (shortcut := self._shortcut) and shortcut[0] == kind and shortcut[1](frame, target):
            return
        # Only PyAV's scaler, given the whole frame, keeps the colours of two fields apart.
        if not (self._is_plain and name in _HAS_FAST_RGB_PATH) or frame.interlaced_frame:
            target[...] = self(frame)
            return
        matrix, full_range = self.colour_of(frame)
        if is_scaled:
            name = "yuv422p"
            frame = rescale(frame, self._width, self._height, name, _FLAGS, **_keeping(matrix, full_range))
        if self._may_be_direct and target.strides[2] == 1:
            colour_space = _from(matrix, full_range)["src_colorspace"]
            job = Job(self._width, self._height, name, colour_space, full_range, _FLAGS)
            convert = direct_conversion(job, _by_pyav)
            if convert and convert(frame, target):
                self._shortcut = None if is_scaled else (kind, convert)
                return
        left, top, width, height = self.view.window
        if self.view.flipped or self._width * self._height - width * height > _PIXELS_WORTH_CUTTING:
            frame, left, top = _cut(frame, self.view)
        window = np.s_[top : top + height, left : left + width]
        # The scaler's planar path leaves the last columns of some other widths unwritten.
        is_planar = target.strides[2] > 1 and frame.width % 16 == 0
        name = "gbrp" if is_planar else "rgb24"
        converted = rescale(frame, frame.width, frame.height, name, _FLAGS, **_from(matrix, full_range))
        if is_planar:
            for channel, plane in zip((1, 2, 0), _planes(converted, 8), strict=True):
                target[..., channel] = plane[window]
        else:
            target[...] = converted.to_ndarray()[window]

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
        scaler = VideoReformatter()
    result = scaler.reformat(frame, width, height, pixel_format, interpolation=flags, threads=1, **colour)
    idle.append(scaler)
    return result


@functools.lru_cache(_MAX_SCALER_JOBS)
def _idle_scalers(job: object) -> list[VideoReformatter]:
    return []


def luma_weights(matrix: int) -> tuple[float, float]:
    """Of red and of blue."""
    return _MATRICES.get(matrix, _MATRICES[6])[1:]


def semi_planar(frame: DecodedFrame) -> DecodedFrame:
    """The same 4:2:0 samples, laid out as hardware decoders give them."""
    bit_depth = _layout(frame.format.name)[1]
    luma, *chroma = _planes(frame, bit_depth)
    result = DecodedFrame(frame.width, frame.height, "nv12" if bit_depth == 8 else "p016le")
    shift = (16 - bit_depth) % 8
    for plane, samples in zip(
        result.planes, (luma, np.stack(chroma, -1).reshape(len(chroma[0]), -1)), strict=True
    ):
        plane_rows(plane).view(luma.dtype)[:, : samples.shape[1]] = samples << shift
    return result


def _to_uint8(frame: DecodedFrame, width: int, height: int, matrix: int, full_range: bool) -> Pixels:
    name = frame.format.name
    if name in _HAS_FAST_RGB_PATH and (width, height) != (frame.width, frame.height) and height % 2 == 0:
        # Scaling first leaves a same-size conversion, which has a vectorised path.
        frame = rescale(frame, width, height, "yuv422p", _FLAGS, **_keeping(matrix, full_range))
    colour = {} if _layout(name)[0] == "rgb" else _from(matrix, full_range)
    converted = rescale(frame, width, height, "rgb24", _FLAGS, **colour)
    pixels = converted.to_ndarray()
    return pixels.copy() if converted is frame else pixels  # never expose the decoder's own buffer


def _by_pyav(frame: DecodedFrame, job: Job) -> Pixels:
    colour_range = RANGE_FULL if job.full_range else RANGE_LIMITED
    colour = {"src_colorspace": job.colour_space, "src_color_range": colour_range}
    return rescale(frame, job.width, job.height, "rgb24", job.flags, **colour).to_ndarray()


def _cut(frame: DecodedFrame, view: View) -> tuple[DecodedFrame, int, int]:
    """Crops and flips YUV, which has fewer bytes than RGB. Returns the window's new left and top too.

    The piece starts on a chroma sample. Its size follows from the window's alone, so one scaler serves all.
    """
    left, top, width, height = view.window
    across, down = min(frame.width, (width + 16) // 16 * 16), min(frame.height, (height + 2) // 2 * 2)
    x, y = min(left // 2 * 2, frame.width - across), min(top // 2 * 2, frame.height - down)
    piece = DecodedFrame(across, down, frame.format.name)
    for whole, part in zip(_planes(frame, 8), _planes(piece, 8), strict=True):
        row, column = y * len(whole) // frame.height, x * whole.shape[1] // frame.width
        samples = whole[row : row + len(part), column : column + part.shape[1]]
        part[...] = samples[:, ::-1] if view.flipped else samples
    return piece, (x + across - left - width if view.flipped else left - x), top - y


def _to_float(frame: DecodedFrame, width: int, height: int, matrix: int, full_range: bool) -> Pixels:
    """The scaler's deep RGB formats top out at 99.6% of white, so only resampling is left to it."""
    chroma, bit_depth = _layout(frame.format.name)
    pixels = np.empty((height, width, 3), np.float32)
    # The scaler widens samples in different ways, so a frame that needs no resampling keeps its own depth.
    depth = bit_depth if bit_depth in (8, 9, 10, 12, 14) else 16
    suffix = f"{depth}le" if depth > 8 else ""
    if chroma in ("rgb", "gray"):
        name, order = ("gbrp", (2, 0, 1)) if chroma == "rgb" else ("gray", (0, 0, 0))
        planes = _planes(rescale(frame, width, height, name + suffix), depth)
        for channel, place in enumerate(order):
            np.divide(planes[place], np.float32(2**depth - 1), out=pixels[..., channel])
        return pixels
    is_planar_444 = frame.format.name in (f"{kind}444p{suffix}" for kind in ("yuv", "yuva", "yuvj"))
    if not (is_planar_444 and (width, height) == (frame.width, frame.height)):
        frame, depth = rescale(frame, width, height, "yuv444p16le", **_keeping(matrix, full_range)), 16
    planes = [np.multiply(plane, 2 ** (16 - depth), dtype=np.float32) for plane in _planes(frame, depth)[:3]]
    luma, blue, red = planes
    # The samples were widened by shifting them, so full-range white lies a little below 65535.
    span = (2**bit_depth - 1) << max(0, 16 - bit_depth)
    luma = luma / span if full_range else (luma - 16 * 256) / (219 * 256)
    red_weight, blue_weight = luma_weights(matrix)
    chroma_span = span if full_range else 224 * 256
    red = (red - 32768) * (2 * (1 - red_weight) / chroma_span)
    blue = (blue - 32768) * (2 * (1 - blue_weight) / chroma_span)
    pixels[..., 0] = luma + red
    pixels[..., 1] = luma - (red_weight * red + blue_weight * blue) / (1 - red_weight - blue_weight)
    pixels[..., 2] = luma + blue
    return np.clip(pixels, 0, 1, out=pixels)


def _planes(frame: DecodedFrame, bit_depth: int) -> list[Pixels]:
    dtype = np.dtype("<u2" if bit_depth > 8 else "u1")
    return [plane_rows(plane).view(dtype)[:, : plane.width] for plane in frame.planes]


@functools.cache
def _layout(pixel_format: str) -> tuple[str, int]:
    described = VideoFormat(pixel_format)
    return chroma_of(described), bit_depth_of(described)


@functools.cache
def _from(matrix: int, full_range: bool) -> dict[str, int]:
    name = Colorspace.ITU601 if matrix == MATRIX_RGB else _MATRICES[matrix][0]
    return {"src_colorspace": name, "src_color_range": RANGE_FULL if full_range else RANGE_LIMITED}


@functools.cache
def _keeping(matrix: int, full_range: bool) -> dict[str, int]:
    source = _from(matrix, full_range)
    return source | {key.replace("src_", "dst_"): value for key, value in source.items()}
