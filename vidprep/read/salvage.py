"""Finds the frames of a damaged or cut-off video that can still be read exactly."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from vidprep.index.base import Index
from vidprep.index.damage import damaged_positions, dependent_frames
from vidprep.index.scan import scan
from vidprep.storage.source import ByteSource

_MAX_REORDER = 16


def salvage(source: ByteSource, stream: int | None, *, is_cut_off: bool) -> tuple[Index, list[int]]:
    """An index made by decoding, and the frames that depend on nothing damaged."""
    index = scan(source, stream, decode=True, partial=True, thorough=True)
    damaged = damaged_positions(index)
    if is_cut_off:
        pictures = enumerate(map(index.picture, range(index.info.picture_count)))
        damaged.update(
            position
            for position, each in pictures
            if each.offset_bytes + each.size_bytes >= source.size_bytes
        )
    spoilt = dependent_frames(index, damaged)
    end = _end_of_certain_numbers(index) if is_cut_off else index.info.frame_count
    return index, [each for each in range(end) if each not in spoilt]


def runs_of(frame_numbers: Sequence[int]) -> list[list[int]]:
    """As half-open ranges."""
    runs = (list(run) for _, run in groupby(enumerate(frame_numbers), key=lambda pair: pair[1] - pair[0]))
    return [[run[0][1], run[-1][1] + 1] for run in runs]


def _end_of_certain_numbers(index: Index) -> int:
    """A picture from before the cut can be shown after some that were lost, which leaves a gap in time."""
    steps = np.diff(index.all_pts())
    first = max(0, len(steps) - _MAX_REORDER)
    gaps = np.flatnonzero(steps[first:] > 1.5 * (np.median(steps) if len(steps) else 0))
    return first + int(gaps[0]) + 1 if len(gaps) else index.info.frame_count
