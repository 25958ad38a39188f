"""Packs runs of pictures and of frames into pages of narrow integer columns (docs/index-format.md)."""

import struct
import sys
from array import array
from collections.abc import Sequence
from itertools import accumulate
from operator import add

import numpy as np
from numpy.typing import NDArray

from vidprep.bitstream.parser import new_row
from vidprep.index.base import NO_FRAME, Frame, Picture

ROWS_PER_PAGE = 256

_COLUMN_HEAD = struct.Struct("<qB")
_TYPE_CODES = {1: "B", 2: "H", 4: "I", 8: "Q"}
_NUMBERED = 128  # stored among the flags, so that unnumbered pictures do not widen the frame column


def pack_pictures(first_position: int, pictures: Sequence[Picture]) -> bytes:
    offsets, sizes, crcs, flags, keyframes, numbers, parameter_ids, references = zip(*pictures, strict=True)
    positions = range(first_position, first_position + len(pictures))
    filler = max(numbers)
    gaps = [0, *(np.diff(offsets) - sizes[:-1])]
    return pack_columns(
        offsets[:1],
        gaps,
        sizes,
        crcs,
        [flag | _NUMBERED * (number != NO_FRAME) for flag, number in zip(flags, numbers, strict=True)],
        np.subtract(positions, keyframes).tolist(),
        [filler if number == NO_FRAME else number for number in numbers],
        parameter_ids,
        [len(each) for each in references],
        [position - each for position, row in zip(positions, references, strict=True) for each in row],
    )


class PicturePage:
    """Decodes its columns in bulk, and builds a row only when it is asked for: a read needs a handful."""

    def __init__(self, data: bytes, first_position: int, row_count: int) -> None:
        columns = Columns(data)
        (first_offset,), gaps, sizes, *others, counts = columns.take(1, *[row_count] * 8)
        self._ends = list(accumulate(map(add, gaps, sizes), initial=first_offset))
        self._columns = (sizes, *others)
        self._reference_edges = list(accumulate(counts, initial=0))
        (self._distances,) = columns.take(self._reference_edges[-1])
        self._first_position = first_position

    def picture(self, position: int) -> Picture:
        row, edges = position - self._first_position, self._reference_edges
        sizes, crcs, all_flags, keyframe_distances, numbers, parameter_ids = self._columns
        references = []
        for distance in self._distances[edges[row] : edges[row + 1]]:
            if not 0 < distance <= position:
                raise ValueError("a picture refers to one that is not before it")
            references.append(position - distance)
        if not 0 <= keyframe_distances[row] <= position:
            raise ValueError("a picture's keyframe is not before it")
        size, flags = sizes[row], all_flags[row]
        fields = (
            self._ends[row + 1] - size,
            size,
            crcs[row],
            flags & ~_NUMBERED,
            position - keyframe_distances[row],
            numbers[row] if flags & _NUMBERED else NO_FRAME,
            parameter_ids[row],
            tuple(references),
        )
        return new_row(Picture, fields)

    def keyframe_numbers(self) -> list[int]:
        rows = zip(*self._columns[2:5], strict=True)
        return [number for flags, distance, number in rows if distance == 0 and flags & _NUMBERED]


def pack_frames(first_number: int, frames: Sequence[Frame]) -> bytes:
    positions, pts, checksums, source_frames = zip(*frames, strict=True)
    numbers = range(first_number, first_number + len(frames))
    return pack_columns(
        pts[:1],
        np.diff(pts).tolist(),
        np.subtract(positions, numbers).tolist(),
        checksums,
        np.subtract(source_frames, numbers).tolist(),
    )


class FramePage:
    def __init__(self, data: bytes, first_number: int, row_count: int) -> None:
        (first_pts,), steps, *self._columns = Columns(data).take(1, row_count - 1, *[row_count] * 3)
        self.all_pts = list(accumulate(steps, initial=first_pts))
        self._first_number = first_number

    def frame(self, number: int) -> Frame:
        row = number - self._first_number
        positions, checksums, source_frames = self._columns
        pts = self.all_pts[row]
        if not -(2**63) < pts < 2**63:
            raise ValueError("a time is out of range")
        return new_row(Frame, (number + positions[row], pts, checksums[row], number + source_frames[row]))


def pack_columns(*columns: Sequence[int] | NDArray[np.int64]) -> bytes:
    parts = []
    for column in columns:
        values = np.array(column, np.int64)
        base, top = (int(values.min()), int(values.max())) if len(values) else (0, 0)
        width = next(each for each in (0, *_TYPE_CODES) if (top - base) >> (8 * each) == 0)
        if base > 0 and top >> (8 * width) == 0:
            base = 0  # nothing to gain, and a reader has nothing to add
        parts.append(
            _COLUMN_HEAD.pack(base, width)
            + ((values - base).astype(f"<u{width}").tobytes() if width else b"")
        )
    return b"".join(parts)


class Columns:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._offset = 0

    def take(self, *counts: int) -> list[Sequence[int]]:
        """The next columns, which have so many values each."""
        data, offset, columns = self._data, self._offset, []
        for count in counts:
            base, width = _COLUMN_HEAD.unpack_from(data, offset)
            start = offset + _COLUMN_HEAD.size
            offset = start + width * count
            # A picture's references all differ, so even that column is constant only if it is short.
            if count < 0 or (width == 0 and count > ROWS_PER_PAGE) or offset > len(data):
                raise ValueError("a column is impossibly long")
            values: Sequence[int] = data[start:offset] if width else [base] * count
            if width > 1:
                values = array(_TYPE_CODES[width], values)
                if sys.byteorder == "big":
                    values.byteswap()
            columns.append([base + each for each in values] if base and width else values)
        self._offset = offset
        return columns
