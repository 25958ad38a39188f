"""Gives every frame a rising time, where its container's timestamps are missing, repeated or out of order.

Timestamps that can be believed become *anchors*, and the frames between two anchors are interpolated.
"""

import math
import statistics
from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

import numpy as np

MPEG_CLOCK_TICKS = 1 << 33  # after which the clock of a program or transport stream wraps

_MAX_REORDER = 16  # no codec holds more pictures back, so larger disorder is a jump of the clock
_COARSE_TIME_BASE = Fraction(1, 1000)  # from here, a repeated timestamp may only be a matter of rounding
_FINE_TICKS = 1000  # to each coarse one
_JUMP_SECONDS = 10  # as FFmpeg's -dts_delta_threshold
_MAX_OUTLIERS = 2  # in a row
_MAX_MISPLACEMENT = 4  # in frames, of a timestamp that was meant for the next picture in decode order
_MAX_SLOWDOWN = 100  # beyond which an interval says nothing of the frame rate


class Times(NamedTuple):
    ticks: list[int]
    time_base: Fraction


class _Anchor(NamedTuple):
    number: int  # of the frame
    time: int


def repair_times(times: Sequence[int | None], time_base: Fraction, nominal_rate: Fraction) -> Times:
    """Strictly rising times for frames in display order, in a finer time base if they need one."""
    nominal_step = 1 / (nominal_rate * time_base)
    known = [time for time in times if time is not None]
    if len(known) == len(times) and _are_in_decode_order(known):
        return Times(sorted(known), time_base)
    is_coarse = time_base >= _COARSE_TIME_BASE
    if is_coarse and len(known) == len(times) and (rate := _rate_above_clock(known, time_base, nominal_rate)):
        first = round(known[0] * time_base * rate)
        return Times(list(range(first, first + len(times))), 1 / rate)
    anchors = _anchors(times)
    step = _usual_step(anchors, times, nominal_step)
    anchors = _without_restarts(_without_outliers(anchors, times, step), times, step, nominal_step)
    is_crowded = any(b.time - a.time < b.number - a.number for a, b in pairwise(anchors))

    # Runs of frames at equal steps: the first frame, its time, and the step.
    runs = [(0, anchors[0].time - anchors[0].number * step, step)]
    for anchor, following in zip(anchors, [*anchors[1:], None], strict=True):
        count = (following.number if following else len(times)) - anchor.number
        own = Fraction(following.time - anchor.time, count) if following else step
        if count > 1 and is_coarse and times[anchor.number + 1] == times[anchor.number]:
            if is_crowded or not step * Fraction(3, 4) <= own <= step * Fraction(3, 2):
                own = min(own, Fraction(1, count))  # a burst, and not a timestamp that failed to advance
        elif (own - step) * count * time_base > _JUMP_SECONDS and own > 2 * step:
            own = step  # the clock jumped, so the frames before the jump are not spread over it
        runs.append((anchor.number, Fraction(anchor.time), own))
    return _as_ticks(runs, len(times), time_base)


def is_guesswork(times: Sequence[int | None], repaired: Times, nominal_rate: Fraction) -> bool:
    """Whether frames without timestamps lie where the rate changes, so that theirs may be frames off."""
    is_stamped, steps = np.array([each is not None for each in times]), np.diff(repaired.ticks)
    if is_stamped.all() or not len(steps):
        return False
    nominal_step = float(1 / (nominal_rate * repaired.time_base))
    usual = np.median(steps) if is_stamped.sum() > 2 else nominal_step  # one interval agrees with itself
    runs = np.cumsum(is_stamped)[:-1]
    drifts = np.bincount(runs, steps - usual)[np.bincount(runs) > 1]
    return bool(np.any(np.abs(drifts) > _MAX_MISPLACEMENT * usual))


def without_false_wraps(times: Sequence[int | None]) -> list[int | None]:
    """FFmpeg takes an MPEG clock that restarts before its first time to have wrapped, and adds 26.5 h."""
    mended: list[int | None] = []
    previous = None
    for time in times:
        if time is not None:
            if previous is not None:
                time -= round((time - previous) / MPEG_CLOCK_TICKS) * MPEG_CLOCK_TICKS
            previous = time
        mended.append(time)
    return mended


def _are_in_decode_order(times: list[int]) -> bool:
    steps, ordered = np.diff(times), np.diff(np.sort(times))
    if not len(steps):
        return True
    moved = np.abs(np.argsort(times) - np.arange(len(times))).max()
    is_near = -steps.min() <= 8 * _MAX_REORDER * np.median(ordered)  # unlike two short recordings
    return bool(ordered.all() and moved <= _MAX_REORDER and is_near)


def _rate_above_clock(times: list[int], time_base: Fraction, nominal_rate: Fraction) -> Fraction | None:
    """The roundest constant rate, of more than a frame a tick, whose times would be rounded to these."""
    numbers, ticks = np.arange(len(times)), np.subtract(times, times[0])
    if not 0 <= ticks[-1] < numbers[-1]:
        return None
    rates = [nominal_rate]
    if ticks[-1] and (slope := np.polyfit(numbers, ticks, 1)[0]) > 0:
        rates += [Fraction(f"{1 / float(slope * time_base):.{digits}g}") for digits in range(1, 8)]
    for rate in rates:
        if rate * time_base > 1 and np.ptp(ticks - numbers / float(rate * time_base)) < 1 - 1e-9:
            return rate
    return None


def _anchors(times: Sequence[int | None]) -> list[_Anchor]:
    """Of frames that repeat a timestamp, the first."""
    anchors: list[_Anchor] = []
    for number, time in enumerate(times):
        if time is not None and not (anchors and time == anchors[-1].time and times[number - 1] is not None):
            anchors.append(_Anchor(number, time))
    return anchors or [_Anchor(0, 0)]


def _usual_step(anchors: list[_Anchor], times: Sequence[int | None], nominal_step: Fraction) -> Fraction:
    steps = []
    for before, anchor in pairwise(anchors):
        count, rise = anchor.number - before.number, anchor.time - before.time
        if times[before.number + 1] is None:
            frames = rise / nominal_step
            if frames > count * _MAX_SLOWDOWN:
                continue
            if abs(frames - round(frames)) < 0.01 and abs(frames - count) <= min(
                _MAX_MISPLACEMENT, count / 4
            ):
                steps.append(nominal_step)
                continue
        if rise > 0:
            steps.append(Fraction(rise, count))
    return statistics.median_low(steps) if steps else nominal_step


def _without_outliers(anchors: list[_Anchor], times: Sequence[int | None], step: Fraction) -> list[_Anchor]:
    """Less those that contradict their neighbours while these agree: corrupt, or meant for another frame."""

    def frames_off(before: _Anchor, anchor: _Anchor) -> int:
        return abs(round((anchor.time - before.time) / usual) - (anchor.number - before.number))

    kept, usual, is_sparse = anchors[:1], float(step), 2 * times.count(None) >= len(times)
    for place, anchor in enumerate(anchors[1:], start=1):
        before, later = kept[-1], anchors[place + 1 : place + 1 + _MAX_OUTLIERS]
        if error := frames_off(before, anchor):
            agreeing = (each for each in later if not frames_off(before, each))
            if any(is_sparse or not before.time < anchor.time < each.time for each in agreeing):
                continue
            was_steady = len(kept) > 1 and not frames_off(kept[-2], before)
            if is_sparse and not later and was_steady and error <= _MAX_MISPLACEMENT:
                continue
        kept.append(anchor)
    return kept


def _without_restarts(
    anchors: list[_Anchor], times: Sequence[int | None], step: Fraction, nominal_step: Fraction
) -> list[_Anchor]:
    """A clock that goes back carries on from where it was."""
    rising, shift = anchors[:1], 0
    for before, anchor in pairwise(anchors):
        count, rise = anchor.number - before.number, anchor.time - before.time
        # Across frames that have no timestamps, a clock that restarts can still show a small rise.
        if rise <= 0 or (times[before.number + 1] is None and rise < count * min(step, nominal_step) / 8):
            shift += max(1, round(count * step)) - rise
        rising.append(_Anchor(anchor.number, anchor.time + shift))
    return rising


def _as_ticks(runs: list[tuple[int, Fraction, Fraction]], count: int, time_base: Fraction) -> Times:
    ends = [*(first for first, _, _ in runs[1:]), count]
    least = min(step for (first, _, step), end in zip(runs, ends, strict=True) if end > first)
    scale = 1 if least >= 1 else _FINE_TICKS * math.ceil(1 / (least * _FINE_TICKS))
    ticks: list[int] = []
    for (first, time, step), end in zip(runs, ends, strict=True):
        start, rise, run = round(time * scale), step.numerator * scale, step.denominator
        ticks += [start + (2 * each * rise + run) // (2 * run) for each in range(end - first)]
    return Times(ticks, time_base / scale)
