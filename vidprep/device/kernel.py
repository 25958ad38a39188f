"""The conversion from YUV to finished RGB on a GPU: one launch of to_rgb.cu for up to 32 frames."""

import ctypes
import math
from collections.abc import Sequence
from importlib import resources
from typing import Any

import torch

from vidprep.errors import DeviceError
from vidprep.media.format import Appearance
from vidprep.media.geometry import Axis, View, composed, stored_axes
from vidprep.media.pixels import luma_weights

MAX_FRAMES = 32
_BLOCK = (32, 8)  # threads across and down
_TARGET_TYPES = ("uint8", "uint16", "float32")

Planes = Sequence[torch.Tensor]  # luma, blue and red, as views of a decoder's frame


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class _Frame(ctypes.Structure):
    _fields_ = (
        *_fields(ctypes.c_void_p, "luma blue red target"),
        *_fields(ctypes.c_int, "luma_pitch chroma_pitch"),
    )


class Job(ctypes.Structure):
    """As in to_rgb.cu."""

    _fields_ = (
        *_fields(ctypes.c_int * len(Axis._fields), "rows columns source_rows source_columns"),
        *_fields(ctypes.c_longlong, "row_stride column_stride channel_stride"),
        *_fields(
            ctypes.c_int,
            "target_type sample_bytes chroma_step chroma_width chroma_height interpolates_chroma",
        ),
        ("colour", ctypes.c_float * 7),
        ("frames", _Frame * MAX_FRAMES),
    )


def job_for(look: Appearance, view: View, frames: Sequence[tuple[int, Planes]], out: torch.Tensor) -> Job:
    """Writes each frame to its place in `out`, which is N x height x width x 3 with any strides."""
    view = composed(view)
    rows, columns, swapped = stored_axes(look, view)
    source = stored_axes(look, view.source)[:2] if view.source else map(_whole, (look.height, look.width))
    frame_stride, down, across, channel_stride = (each * out.element_size() for each in out.stride())
    luma, blue, _ = frames[0][1]
    sample_bytes, chroma_step = luma.element_size(), blue.stride(1)
    job = Job(
        rows,
        columns,
        *source,
        *((across, down) if swapped else (down, across)),
        channel_stride,
        _TARGET_TYPES.index(view.dtype),
        sample_bytes,
        chroma_step,
        *reversed(blue.shape),
        view.dtype != "uint8" or look.bit_depth > 8,  # as on the CPU
        _colour(look, stored_bits(look, blue)),
    )
    for slot, (place, (luma, blue, red)) in enumerate(frames):
        job.frames[slot] = (
            *(each.data_ptr() for each in (luma, blue, red)),
            out.data_ptr() + place * frame_stride,
            luma.stride(0) * sample_bytes,
            blue.stride(0) * sample_bytes,
        )
    return job


def stored_bits(look: Appearance, chroma: torch.Tensor) -> int:
    """NVDEC interleaves the chroma planes, and keeps high bit depths in the top bits of 16."""
    return 8 * chroma.element_size() if chroma.stride(1) == 2 else look.bit_depth


def _whole(length: int) -> Axis:
    return Axis(0, length, length, 0, length, False)


def _colour(look: Appearance, bits: int) -> tuple[float, ...]:
    """ITU-T H.273, 8.3, for samples of that many bits."""
    level = 2 ** (bits - 8)
    full_span = (2**look.bit_depth - 1) * 2 ** (bits - look.bit_depth)
    black, luma_span, chroma_span = (
        (0, full_span, full_span) if look.full_range else (16 * level, 219 * level, 224 * level)
    )
    red_weight, blue_weight = luma_weights(look.matrix)
    red, blue = (2 * (1 - weight) / chroma_span for weight in (red_weight, blue_weight))
    green_weight = 1 - red_weight - blue_weight
    return (
        *(black, 1 / luma_span, 128 * level),
        *(red, -red * red_weight / green_weight, -blue * blue_weight / green_weight, blue),
    )


class Kernel:
    """Compiled for the current GPU by NVRTC, which PyTorch's CUDA builds bring, so it needs no toolkit."""

    def __init__(self) -> None:
        from cuda.bindings import driver, nvrtc

        self._launch = driver.cuLaunchKernel
        source = resources.files(__package__).joinpath("to_rgb.cu").read_bytes()
        (program,) = _checked(nvrtc.nvrtcCreateProgram(source, b"to_rgb.cu", 0, [], []))
        options = [b"--gpu-architecture=sm_%d%d" % torch.cuda.get_device_capability(), b"--use_fast_math"]
        _checked(nvrtc.nvrtcCompileProgram(program, len(options), options))
        binary = bytearray(*_checked(nvrtc.nvrtcGetCUBINSize(program)))
        _checked(nvrtc.nvrtcGetCUBIN(program, binary))
        _checked(nvrtc.nvrtcDestroyProgram(program))
        (module,) = _checked(driver.cuModuleLoadData(binary))
        (self._function,) = _checked(driver.cuModuleGetFunction(module, b"to_rgb"))

    def launch(self, job: Job, frame_count: int, stream: torch.cuda.Stream) -> None:
        height, width = (Axis(*each).window_length for each in (job.rows, job.columns))
        grid = math.ceil(width / _BLOCK[0]), math.ceil(height / _BLOCK[1]), frame_count
        arguments = ctypes.pointer(ctypes.pointer(job))
        address = ctypes.cast(arguments, ctypes.c_void_p).value
        _checked(self._launch(self._function, *grid, *_BLOCK, 1, 0, stream.cuda_stream, address, 0))


def _checked(result: tuple[Any, ...]) -> tuple[Any, ...]:
    status, *values = result
    if status:
        raise DeviceError(f"the colour conversion does not run on this GPU ({status.name})")
    return tuple(values)
