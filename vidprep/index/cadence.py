"""Finds lost keyframes by the container's times, where the bitstream does not show them.

A hole in the times is only a variable rate, unless it is just where a keyframe was due, in a GOP that has
more frames than the encoder ever allows itself elsewhere.
"""

from itertools import pairwise

import numpy as np

from vidprep.index.base import OUTPUT
from vidprep.index.survey import NO_TIME, Survey


def after_lost_keyframes(found: Survey) -> set[int]:
    """For each, the position of the first picture that was stored after it."""
    shown = np.flatnonzero(np.frombuffer(found.flags, np.uint8) & OUTPUT)
    stored = found.pts if found.demuxer.stores_presentation_times else found.dts
    times = np.frombuffer(stored, np.int64)[shown]
    if len(times) < 3 or times.min() == NO_TIME:
        return set()
    by_time = np.argsort(times, kind="stable")
    positions, steps = shown[by_time], np.diff(times[by_time])
    usual = np.partition(steps, len(steps) // 2)[len(steps) // 2]
    if usual <= 0 or steps.max() <= 1.5 * usual:
        return set()
    slots = np.concatenate([[0], np.cumsum(np.maximum(1, np.rint(steps / usual)))]).astype(np.int64)
    keyframes = np.flatnonzero(np.frombuffer(found.starts, np.uint8)[positions]).tolist()
    gops = list(pairwise([*keyframes, len(slots)]))
    whole = [end - first for first, end in gops if slots[end - 1] - slots[first] == end - first - 1]
    if not whole or 2 * len(whole) < len(gops):
        return set()
    longest, orphans = max(whole), set[int]()
    for first, end in gops:
        if end - first > longest:
            own = (slots[first:end] - slots[first]).tolist()
            span = None if end == len(slots) else slots[end] - slots[first]
            # One GOP's length may be chance, unless the next keyframe keeps to it too.
            is_kept_to = whole.count(longest) > 1 or span is None or span % longest == 0
            intervals = [longest] if is_kept_to else []
            # The only whole GOP may be a last one that is short. Then just one frame may be missing.
            if own[-1] >= 2 * longest and span == len(own) + 1 and span % 2 == 0:
                intervals.append(span // 2)
            for interval in intervals:
                places = _holes_at_multiples(own, interval)
                orphans.update(int(positions[first + each : end].min()) for each in places)
    return {each for each in orphans if _may_follow_keyframe(found, each)}


def _holes_at_multiples(slots: list[int], interval: int) -> list[int]:
    """The places after the holes, if these are short and are exactly at the multiples of `interval`."""
    holes = [(place, a, b) for place, (a, b) in enumerate(pairwise(slots), 1) if b - a > 1]
    if len(holes) != slots[-1] // interval:
        return []
    for count, (_, before, after) in enumerate(holes, 1):
        if not before < count * interval < after or after - before - 1 > max(1, interval // 4):
            return []
    return [place for place, _, _ in holes]


def _may_follow_keyframe(found: Survey, position: int) -> bool:
    if found.fill:
        found.fill(position, position + 1)
    parameters = list(found.parameter_sets)[found.parameter_ids[position]]
    return not found.starts[position] and found.parser.may_follow_keyframe(
        found.headers[position], parameters
    )
