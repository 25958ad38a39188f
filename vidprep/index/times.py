"""Gives every frame a rising time, and finds frames by time."""

import math
import statistics
from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from vidprep.index.base import Timing

# No codec holds more pictures back than this, so larger disorder is a jump of the clock.
_MAX_REORDER = 16


def repair_times(times: Sequence[int | None], nominal_step: Fraction) -> list[int]:
    """Strictly rising ticks for frames in display order, as near to `times` as they can be."""
    known = [time for time in times if time is not None]
    if len(known) == len(times) == len(set(known)):
        order = np.argsort(known)
        if np.abs(order - np.arange(len(known))).max() <= _MAX_REORDER:
            return sorted(known)
    rises = [b - a for a, b in pairwise(times) if a is not None and b is not None and b > a]
    step = max(Fraction(statistics.median_low(rises)) if rises else nominal_step, Fraction(1))
    repaired = [times[0] or 0]
    shift, anchor = 0, 0  # what is added to stored times; the last frame whose own time was used
    for number in range(1, len(times)):
        time, previous = times[number], repaired[-1]
        if time is not None and time + shift > previous:
            repaired.append(time + shift)
            anchor = number
            continue
        for distance, later in enumerate(times[number + 1 : number + 1 + _MAX_REORDER], start=2):
            if (
                later is not None
                and later + shift >= previous + distance
                and _is_repeat(time, shift, repaired[anchor])
            ):
                repaired.append(previous + (later + shift - previous) // distance)
                break
        else:
            repaired.append(max(previous + 1, repaired[anchor] + round((number - anchor) * step)))
            if time is not None:
                shift, anchor = repaired[-1] - time, number
    return repaired


def _is_repeat(time: int | None, shift: int, last_good: int) -> bool:
    """A missing or repeated time is filled in between its neighbours. An earlier one restarts the clock."""
    return time is None or time + shift >= last_good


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
    if not (even and len(steps) and time_base != Fraction(1, 1000)):
        rate = guessed_rate if abs(rate / guessed_rate - 1) < 0.02 else rate.limit_denominator(1001) or rate
    return Timing(time_base, start, end, rate, even, repaired)


def ticks_at(timing: Timing, seconds: NDArray[np.float64]) -> NDArray[np.int64]:
    """The latest pts that can be on screen at each time, with a tolerance for float arithmetic."""
    single = seconds.astype(np.float32)  # as torch holds times, which can round one down to the frame before
    tolerance = 1e-9 + np.where(single == seconds, np.spacing(single) / 2, 0)
    ticks = np.floor((seconds + tolerance) / float(timing.time_base) + float(timing.slack_ticks))
    return ticks.astype(np.int64) + timing.start_pts


def frames_at_rate(pts: NDArray[np.int64], timing: Timing, rate: Fraction) -> list[int]:
    """The frames on screen at 0, 1/rate, 2/rate… seconds, in exact arithmetic."""
    step, slack = 1 / (rate * timing.time_base), timing.slack_ticks
    count = max(1, math.ceil((timing.end_pts - timing.start_pts - 2 * slack) / step))
    ticks = [timing.start_pts + math.floor(number * step + slack) for number in range(count)]
    frame_numbers: list[int] = (np.searchsorted(pts, ticks, side="right") - 1).tolist()
    return frame_numbers
