"""Which source frames an output holds, and when it shows them."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from vidprep.index.base import Index, Timing
from vidprep.index.times import HELD_SECONDS, counts_at_rate, frames_at_rate

_FINEST_TIME_BASE = Fraction(1, 10_000_000)  # in 31 bits of finer ticks, MP4 could not hold a frame for long
_COPIES_REMEDY = "leave out --fps to get each frame once, or cut at the gaps with `transcode --segment 10s`"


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


def plan_timeline(
    index: Index,
    fps: Fraction | None = None,
    frames: Sequence[int] | None = None,
    *,
    clip_seconds: Fraction | None = None,
    path: str | None = None,
) -> Timeline:
    """Of the whole video, or of the rising `frames`. With `fps`, of those on screen at that rate.

    A last frame that the source holds long past `clip_seconds`, the length that was asked for, ends there.
    """
    timing, count = index.info.timing, index.info.frame_count
    frames = range(count) if frames is None else frames
    pts = _times_of(index, frames)
    if clip_seconds is not None:
        end = max(int(pts[0]) + math.ceil(clip_seconds / timing.time_base), int(pts[-2]) + 1)
        if (int(pts[-1]) - end) * timing.time_base > HELD_SECONDS:
            pts[-1] = end
    start_seconds, is_cut = int(pts[0]) * timing.time_base, len(frames) < count
    if fps is not None:
        places = frames_at_rate(pts[:-1], _span(timing, pts), fps, _COPIES_REMEDY, path)
        chosen = [frames[each] for each in places]
        return Timeline(
            chosen, np.arange(len(chosen) + 1), 1 / fps, fps, start_seconds, is_cut, is_retimed=True
        )
    ticks, time_base = pts - pts[0], timing.time_base
    if time_base < _FINEST_TIME_BASE:
        ticks, time_base = np.rint(ticks * float(time_base * 10**6)).astype(np.int64), Fraction(1, 10**6)
    is_retimed = time_base != timing.time_base
    return Timeline(frames, ticks, time_base, timing.rate, start_seconds, is_cut, is_retimed)


def distinct_frames_at_rate(index: Index, fps: Fraction, frames: range) -> list[int]:
    """Those that `plan_timeline` would choose, each once, at a cost that gaps do not add to."""
    pts = _times_of(index, frames)
    counts = counts_at_rate(pts[:-1], _span(index.info.timing, pts), fps)
    return [frames[each] for each in np.flatnonzero(counts)]


def _times_of(index: Index, frames: Sequence[int]) -> NDArray[np.int64]:
    """With one more, for the end of the last."""
    first, end = frames[0], frames[-1] + 1
    return np.append(index.pts_in(range(first, end))[np.subtract(frames, first)], index.pts_at(end))


def _span(timing: Timing, pts: NDArray[np.int64]) -> Timing:
    return dataclasses.replace(timing, start_pts=int(pts[0]), end_pts=int(pts[-1]))
