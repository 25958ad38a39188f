"""Converts YUV to RGB straight into an array. PyAV's scaler fills a new frame, which must then be copied.

It calls the libswscale that PyAV has loaded, by functions that have not changed in many releases. A
conversion is used only once it has given the same bytes as PyAV's on a frame of noise.
"""

import contextlib
import ctypes
import functools
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import av.video.reformatter
import numpy as np
from numpy.typing import NDArray

from vidprep.media.decode import DecodedFrame, plane_bytes

_Pointers, _Strides = ctypes.c_void_p * 4, ctypes.c_int * 4
_UNCHANGED = (0, 1 << 16, 1 << 16)  # brightness, contrast and saturation
_WIDTH_STEP = 16  # the vectorised path writes whole steps: past the end of another row, or not up to it
_MAX_JOBS = 32


class Job(NamedTuple):
    width: int
    height: int
    pixel_format: str
    colour_space: int  # the scaler's number for the matrix
    full_range: bool
    flags: int


class _Scaler:
    def __init__(self, library: Any, job: Job) -> None:
        self._scale, self._height = library.sws_scale, job.height
        source, target = (library.av_get_pix_fmt(each.encode()) for each in (job.pixel_format, "rgb24"))
        size = job[:2]
        self._context = library.sws_getContext(*size, source, *size, target, job.flags, None, None, None)
        if not self._context:
            raise ValueError("the scaler cannot do this")
        weakref.finalize(self, library.sws_freeContext, self._context).atexit = False
        weights = library.sws_getCoefficients(job.colour_space)
        library.sws_setColorspaceDetails(self._context, weights, job.full_range, weights, 1, *_UNCHANGED)
        self._target_strides = _Strides(3 * job.width)

    def __call__(self, frame: DecodedFrame, target: NDArray[np.uint8]) -> bool:
        luma, blue, red = frame.planes
        planes = _Pointers(luma.buffer_ptr, blue.buffer_ptr, red.buffer_ptr)
        strides = _Strides(luma.line_size, blue.line_size, red.line_size)
        start = _Pointers(ctypes.addressof(ctypes.c_char.from_buffer(target.data)))
        rows: int = self._scale(self._context, planes, strides, 0, self._height, start, self._target_strides)
        return rows == self._height


class DirectConversion:
    """Threads can share one, as each call borrows a scaler."""

    def __init__(self, job: Job) -> None:
        self._job, self._shape = job, (job.height, job.width, 3)
        self._idle: list[_Scaler] = []

    def __call__(self, frame: DecodedFrame, target: NDArray[np.uint8]) -> bool:
        """For a frame of the job's size and format. False if `target` is not one that it can fill."""
        if not (target.shape == self._shape and target.itemsize == 1 and target.flags.c_contiguous):
            return False
        try:
            scaler = self._idle.pop()
        except IndexError:
            scaler = _Scaler(_library(), self._job)
        is_done = scaler(frame, target)
        self._idle.append(scaler)
        return is_done


def suits_direct_conversion(width: int, height: int) -> bool:
    return width % _WIDTH_STEP == height % 2 == 0


@functools.lru_cache(_MAX_JOBS)
def direct_conversion(
    job: Job, usual: Callable[[DecodedFrame, Job], NDArray[np.uint8]]
) -> DirectConversion | None:
    """None unless it gives what `usual` does, and writes nothing else."""
    if not suits_direct_conversion(job.width, job.height):
        return None
    noise, dice = DecodedFrame(job.width, job.height, job.pixel_format), np.random.default_rng(0)
    for samples in map(plane_bytes, noise.planes):
        samples[:] = np.frombuffer(dice.bytes(len(samples)), np.uint8)
    guarded, conversion = np.full((job.height + 2, job.width, 3), 0x55, np.uint8), DirectConversion(job)
    with contextlib.suppress(OSError, AttributeError, ValueError):
        is_same = conversion(noise, guarded[1:-1]) and np.array_equal(guarded[1:-1], usual(noise, job))
        return conversion if is_same and (guarded[[0, -1]] == 0x55).all() else None
    return None


@functools.cache
def _library() -> Any:
    library = ctypes.CDLL(av.video.reformatter.__file__)  # its symbols include those of what it links to
    number, pointer = ctypes.c_int, ctypes.c_void_p
    signatures: dict[str, tuple[Any, list[Any]]] = {
        "av_get_pix_fmt": (number, [ctypes.c_char_p]),
        "sws_getContext": (pointer, [number] * 7 + [pointer] * 3),
        "sws_freeContext": (None, [pointer]),
        "sws_getCoefficients": (pointer, [number]),
        "sws_setColorspaceDetails": (number, [pointer, pointer, number, pointer, *[number] * 4]),
        "sws_scale": (number, [pointer, pointer, pointer, number, number, pointer, pointer]),
    }
    for name, (result, arguments) in signatures.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library
