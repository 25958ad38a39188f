"""Describes a video's times, and finds frames by time."""

import math
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from vidprep.errors import FrameRangeError, warn
from vidprep.index.base import Timing
from vidprep.media.limits import MAX_FRAMES
from vidprep.text import duration_text

# A screen recording that holds a frame looks like a clock that jumps. So copies of held frames are made,
# with a warning if they are many, up to limits that no one would wait for.
HELD_SECONDS = 1
SUSPICIOUS_HOLD_SECONDS = 300
_JUMP_STEPS = 100  # a time-lapse holds its frames as long, but all of them
_MAX_SILENT_COPIES = 1000
_MAX_COPIES_OF_A_FRAME, _MAX_COPIES = 120_000, 1_000_000


def describe_times(
    pts: NDArray[np.int64], time_base: Fraction, last_duration: int, guessed_rate: Fraction, *, repaired: bool
) -> Timing:
    steps = np.diff(pts)
    even = bool(np.all(steps == steps[:1]))
    if len(steps) and (even or last_duration <= 0):
        last_duration = int(steps[-1])
    elif last_duration <= 0:
        last_duration = max(1, round(1 / (guessed_rate * time_base)))
    start, end = int(pts[0]), int(pts[-1]) + last_duration
    rate = len(pts) / ((end - start) * time_base)
    if not even and int(steps.max()) * time_base >= SUSPICIOUS_HOLD_SECONDS:
        usual = int(np.median(steps))  # a jump of the clock says nothing of the rate
        jumps = steps[steps >= max(_JUMP_STEPS * usual, int(SUSPICIOUS_HOLD_SECONDS / time_base))]
        rate = len(pts) / ((end - start - int((jumps - usual).sum())) * time_base)
    if not (even and len(steps) and time_base != Fraction(1, 1000)):
        rate = guessed_rate if abs(rate / guessed_rate - 1) < 0.02 else rate.limit_denominator(1001) or rate
    return Timing(time_base, start, end, rate, even, repaired)


def ticks_at(timing: Timing, seconds: NDArray[np.float64]) -> NDArray[np.int64]:
    """The latest pts that can be on screen at each time, with a tolerance for float arithmetic."""
    single = seconds.astype(np.float32)  # as torch holds times, which can round one down to the frame before
    tolerance = 1e-9 + np.where(single == seconds, np.spacing(single) / 2, 0)
    ticks = np.floor((seconds + tolerance) / float(timing.time_base) + float(timing.slack_ticks))
    return ticks.astype(np.int64) + timing.start_pts


def counts_at_rate(pts: NDArray[np.int64], timing: Timing, rate: Fraction) -> NDArray[np.int64]:
    """How often each frame is on screen at 0, 1/rate, 2/rate… seconds, in exact arithmetic."""
    step, slack = 1 / (rate * timing.time_base), timing.slack_ticks
    total = max(1, math.ceil((timing.end_pts - timing.start_pts - 2 * slack) / step))
    # A frame is first shown at instant ceil((ticks - slack) / step).
    factor, offset = slack.denominator * step.denominator, slack.numerator * step.denominator
    divisor = slack.denominator * step.numerator
    fits = max((timing.end_pts - timing.start_pts) * factor, divisor) < 2**62
    ticks = (pts - timing.start_pts).astype(np.int64 if fits else object)
    firsts = np.append(np.clip(-((offset - ticks * factor) // divisor), 0, total), total)
    firsts[0] = 0
    counts: NDArray[np.int64] = np.minimum(np.diff(firsts), 2**40).astype(np.int64)
    return counts


def frames_at_rate(
    pts: NDArray[np.int64], timing: Timing, rate: Fraction, remedy: str = "", path: str | None = None
) -> list[int]:
    """The frames on screen at 0, 1/rate, 2/rate… seconds. Raises and warns as `check_copies` does."""
    counts = counts_at_rate(pts, timing, rate)
    if counts.max() > 1:
        seconds = (np.append(pts, timing.end_pts) - timing.start_pts) * float(timing.time_base)
        check_copies(seconds, float(rate), remedy, path)
    frame_numbers: list[int] = np.repeat(np.arange(len(pts)), counts).tolist()
    return frame_numbers


def check_copies(seconds: NDArray[np.float64], rate: float, remedy: str, path: str | None) -> None:
    """Warns if this rate would fill gaps between frames with many copies, and raises if with too many.

    `seconds` has when each frame appears, and when the last one ends.
    """
    holds = np.diff(seconds)
    longest, total = float(holds.max()), (seconds[-1] - seconds[0]) * rate
    copies = np.maximum(0, holds[holds > HELD_SECONDS] * rate - 1).sum()
    cause = (
        f"a frame lasts {duration_text(longest)}, as when a clock jumps or a recording pauses, "
        f"so at {rate:g} fps {copies:,.0f} of {total:,.0f} frames are copies"
    )
    if longest * rate > _MAX_COPIES_OF_A_FRAME or copies > _MAX_COPIES:
        raise FrameRangeError(f"{cause}, which is too many", remedy, path=path)
    if total > MAX_FRAMES:
        cause = f"at {rate:g} fps it has {total:,.0f} frames, over the limit of {MAX_FRAMES:,}"
        raise FrameRangeError(cause, "lower the rate", path=path)
    if copies >= _MAX_SILENT_COPIES or (longest >= SUSPICIOUS_HOLD_SECONDS and 2 * copies >= total):
        warn(cause, remedy, path=path, stacklevel=4)
