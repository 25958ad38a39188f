"""Tells a variable frame rate from a constant one whose times were rounded."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Matroska and FLV round to milliseconds, and remuxing does not undo that. Streaming can do it twice.
_ROUNDING_SECONDS = 0.002


class Unevenness(NamedTuple):
    shortest_seconds: float
    longest_seconds: float
    drift_frames: float  # the most that a frame number computed from the mean rate is off by


def unevenness(pts: NDArray[np.int64], time_base: Fraction) -> Unevenness | None:
    """None for a constant rate."""
    if len(pts) < 3:
        return None
    steps, tick = np.diff(pts), float(time_base)
    mean_step = float(steps.mean())
    drift = float(np.abs(pts - pts[0] - mean_step * np.arange(len(pts))).max())
    # Most of a frame is never rounding. With a clock as coarse as AVI's, one tick more is a dropped frame.
    rounding = min(_ROUNDING_SECONDS / tick + 1, 0.6 * float(np.median(steps)))
    if steps.max() - steps.min() <= rounding and drift <= max(rounding, mean_step / 2):
        return None
    return Unevenness(int(steps.min()) * tick, int(steps.max()) * tick, drift / mean_step)
