"""The compiled pass, whose source is in native/. It raises ValueError for a buffer that does not fit."""

from typing import Any, NewType

from numpy.typing import NDArray

Plan = NewType("Plan", object)

KERNELS: tuple[str, ...]  # those that this CPU runs, the fastest first
MAX_SHRINK: int
MAX_SIDE: int

def plan(rows: tuple[int, ...], columns: tuple[int, ...], kernels: str, /) -> Plan:
    """Each axis is start, length, scaled length, window start and window length."""

def from_yuv(
    plan: Plan,
    y: object,
    y_stride: int,
    u: object,
    u_stride: int,
    v: object,
    v_stride: int,
    is_420: bool,
    matrix: tuple[int, ...],
    target: NDArray[Any],
    /,
) -> None:
    """From buffers of 8-bit 4:2:0 or 4:2:2. `matrix` has the fields of resample.h's Matrix."""

def from_rgb(plan: Plan, pixels: NDArray[Any], target: NDArray[Any], /) -> None:
    """From packed uint8, uint16 or float32, to the same type."""

def from_planar_rgb(
    plan: Plan, red: NDArray[Any], green: NDArray[Any], blue: NDArray[Any], target: NDArray[Any], /
) -> None:
    """From planes of uint8."""

def from_deep_yuv(
    plan: Plan,
    y: NDArray[Any],
    u: NDArray[Any],
    v: NDArray[Any],
    matrix: tuple[float, ...],
    target: NDArray[Any],
    /,
) -> None:
    """From uint16 4:4:4 to uint16 or float32. `matrix` has the fields of resample.h's DeepMatrix."""
