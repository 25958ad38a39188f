"""Which source frames an output holds, and when it shows them."""

import bisect
import dataclasses
import math
from collections.abc import Iterator, Sequence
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
    length: int | None = None,
    path: str | None = None,
) -> Timeline:
    """Of the whole video, or of the rising `frames`. With `fps`, of those on screen at that rate.

    A last frame that the source holds long past `clip_seconds`, the length that was asked for, ends there.
    `length` is the count of output frames that `clips_of_lengths` gave with these frames.
    """
    timing, count = index.info.timing, index.info.frame_count
    frames = range(count) if frames is None else frames
    pts = _times_of(index, frames, clip_seconds)
    start_seconds, is_cut = int(pts[0]) * timing.time_base, len(frames) < count
    if fps is not None:
        if length is not None:  # as a cut, so that the sound ends with the last frame
            pts[-1], is_cut = max(pts[0] + _ticks_for(length, fps, timing), pts[-2] + 1), True
        places = frames_at_rate(pts[:-1], _span(timing, pts), fps, _COPIES_REMEDY, path)[:length]
        chosen = [frames[each] for each in places]
        return Timeline(
            chosen, np.arange(len(chosen) + 1), 1 / fps, fps, start_seconds, is_cut, is_retimed=True
        )
    ticks, time_base = pts - pts[0], timing.time_base
    if time_base < _FINEST_TIME_BASE:
        ticks, time_base = np.rint(ticks * float(time_base * 10**6)).astype(np.int64), Fraction(1, 10**6)
    is_retimed = time_base != timing.time_base
    return Timeline(frames, ticks, time_base, timing.rate, start_seconds, is_cut, is_retimed)


def output_frame_count(
    index: Index, fps: Fraction | None, frames: Sequence[int], clip_seconds: Fraction | None
) -> int:
    return _count(index.info.timing, fps, _times_of(index, frames, clip_seconds))


def clips_of_lengths(
    index: Index,
    fps: Fraction | None,
    frames: Sequence[int],
    lengths: Sequence[int],
    clip_seconds: Fraction | None,
) -> Iterator[tuple[range, int]]:
    """Successive clips, as source frames and a count of output frames: the longest of `lengths` that fits.

    Each starts with a source frame that no earlier clip shows, and its clock starts with that frame.
    """
    timing, pts, first = index.info.timing, _times_of(index, frames, clip_seconds), 0
    while first < len(frames) and (fitting := bisect.bisect(lengths, _count(timing, fps, pts[first:]))):
        taken = length = lengths[fitting - 1]
        if fps is not None:
            near = pts[first : np.searchsorted(pts, pts[first] + _ticks_for(length + 1, fps, timing)) + 1]
            totals = np.cumsum(counts_at_rate(near[:-1], _span(timing, near), fps))
            last_shown, next_shown = np.searchsorted(totals, [length, length + 1]).tolist()
            taken = max(last_shown + 1, next_shown)
        end = first + taken
        yield range(frames[first], frames[end] if end < len(frames) else frames[-1] + 1), length
        first = end


def distinct_frames_at_rate(index: Index, fps: Fraction, frames: range) -> list[int]:
    """Those that `plan_timeline` would choose, each once, at a cost that gaps do not add to."""
    pts = _times_of(index, frames)
    counts = counts_at_rate(pts[:-1], _span(index.info.timing, pts), fps)
    return [frames[each] for each in np.flatnonzero(counts)]


def _count(timing: Timing, fps: Fraction | None, pts: NDArray[np.int64]) -> int:
    return len(pts) - 1 if fps is None else int(counts_at_rate(pts[:1], _span(timing, pts), fps)[0])


def _ticks_for(count: int, fps: Fraction, timing: Timing) -> int:
    """A duration that gives at least so many output frames."""
    return math.ceil(count / (fps * timing.time_base) + 2 * timing.slack_ticks)


def _times_of(index: Index, frames: Sequence[int], clip_seconds: Fraction | None = None) -> NDArray[np.int64]:
    """With one more, for the end of the last."""
    first, end = frames[0], frames[-1] + 1
    pts = np.append(index.pts_in(range(first, end))[np.subtract(frames, first)], index.pts_at(end))
    if clip_seconds is not None:
        time_base = index.info.timing.time_base
        end_pts = max(int(pts[0]) + math.ceil(clip_seconds / time_base), int(pts[-2]) + 1)
        if (int(pts[-1]) - end_pts) * time_base > HELD_SECONDS:
            pts[-1] = end_pts
    return pts


def _span(timing: Timing, pts: NDArray[np.int64]) -> Timing:
    return dataclasses.replace(timing, start_pts=int(pts[0]), end_pts=int(pts[-1]))
