"""Which source frames an output holds, and when it shows them."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from vidprep.index.base import Index
from vidprep.index.times import frames_at_rate

_FINEST_TIME_BASE = Fraction(1, 10_000_000)  # in 31 bits of finer ticks, MP4 could not hold a frame for long


@dataclass(frozen=True, slots=True)
class Timeline:
    source_frames: Sequence[int]
    ticks: NDArray[np.int64]  # from 0, with one more for the end of the last frame
    time_base: Fraction
    rate: Fraction
    source_start_seconds: Fraction  # on the container's clock
    is_cut: bool
    is_retimed: bool

    @property
    def duration_seconds(self) -> Fraction:
        return int(self.ticks[-1]) * self.time_base


def plan_timeline(index: Index, fps: Fraction | None = None, frames: Sequence[int] | None = None) -> Timeline:
    """Of the whole video, or of the rising `frames`. With `fps`, of those on screen at that rate."""
    timing, count = index.info.timing, index.info.frame_count
    frames = range(count) if frames is None else frames
    first, end = frames[0], frames[-1] + 1
    pts = np.append(index.pts_in(range(first, end))[np.subtract(frames, first)], index.pts_at(end))
    start_seconds, is_cut = int(pts[0]) * timing.time_base, len(frames) < count
    if fps is not None:
        span = dataclasses.replace(timing, start_pts=int(pts[0]), end_pts=int(pts[-1]))
        chosen = [frames[each] for each in frames_at_rate(pts[:-1], span, fps)]
        return Timeline(
            chosen, np.arange(len(chosen) + 1), 1 / fps, fps, start_seconds, is_cut, is_retimed=True
        )
    ticks, time_base = pts - pts[0], timing.time_base
    if time_base < _FINEST_TIME_BASE:
        ticks, time_base = np.rint(ticks * float(time_base * 10**6)).astype(np.int64), Fraction(1, 10**6)
    is_retimed = time_base != timing.time_base
    return Timeline(frames, ticks, time_base, timing.rate, start_seconds, is_cut, is_retimed)
