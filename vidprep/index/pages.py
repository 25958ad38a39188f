"""Packs runs of pictures and of frames into pages of narrow integer columns (docs/index-format.md)."""

import struct
import sys
from array import array
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from vidprep.index.model import NO_FRAME, Frame, Picture

ROWS_PER_PAGE = 256

_COLUMN_HEAD = struct.Struct("<qB")
_TYPE_CODES = {1: "B", 2: "H", 4: "I", 8: "Q"}
_NUMBERED = 128  # stored among the flags, so that unnumbered pictures do not widen the frame column


def pack_pictures(first_position: int, pictures: Sequence[Picture]) -> bytes:
    offsets, sizes, crcs, flags, keyframes, numbers, parameter_ids, references = zip(*pictures, strict=True)
    positions = range(first_position, first_position + len(pictures))
    filler = max(numbers)
    gaps = [0, *(np.diff(offsets) - sizes[:-1])]
    return _pack_columns(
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
    """Works a row out only when it is asked for: a read needs a handful."""

    def __init__(self, data: bytes, first_position: int, row_count: int) -> None:
        columns = _Columns(data)
        first_offset = columns.take(1)[0]
        (self._gap_base, gaps), *self._columns, (count_base, counts) = columns.take_raw(*[row_count] * 8)
        self._reference_edges = list(accumulate(_plus(count_base, counts), initial=0))
        self._distances = columns.take(self._reference_edges[-1])
        self._gaps, self._first_offset = gaps, first_offset
        self._first_position = first_position

    def __getitem__(self, row: int) -> Picture:
        position = self._first_position + row
        size, crc, flags, keyframe, number, parameters_id = [base + rest[row] for base, rest in self._columns]
        distances = self._distances[self._reference_edges[row] : self._reference_edges[row + 1]]
        if not 0 <= keyframe <= position or (
            distances and not 0 < min(distances) <= max(distances) <= position
        ):
            raise ValueError("a picture refers to one that is not before it")
        size_base, sizes = self._columns[0]
        before = size_base * row + sum(sizes[:row]) + self._gap_base * (row + 1) + sum(self._gaps[: row + 1])
        return Picture(
            self._first_offset + before,
            size,
            crc,
            flags & ~_NUMBERED,
            position - keyframe,
            number if flags & _NUMBERED else NO_FRAME,
            parameters_id,
            tuple([position - each for each in distances]),
        )

    def keyframe_numbers(self) -> list[int]:
        rows = zip(*(_plus(*each) for each in self._columns[2:5]), strict=True)
        return [number for flags, distance, number in rows if distance == 0 and flags & _NUMBERED]


def pack_frames(first_number: int, frames: Sequence[Frame]) -> bytes:
    positions, pts, checksums, source_frames = zip(*frames, strict=True)
    numbers = range(first_number, first_number + len(frames))
    return _pack_columns(
        pts[:1],
        np.diff(pts).tolist(),
        np.subtract(positions, numbers).tolist(),
        checksums,
        np.subtract(source_frames, numbers).tolist(),
    )


class FramePage:
    def __init__(self, data: bytes, first_number: int, row_count: int) -> None:
        columns = _Columns(data)
        self._first_pts = columns.take(1)[0]
        (self._step_base, self._steps), *self._columns = columns.take_raw(row_count - 1, *[row_count] * 3)
        self._first_number = first_number

    def __getitem__(self, row: int) -> Frame:
        number = self._first_number + row
        position, checksum, source_frame = [base + rest[row] for base, rest in self._columns]
        pts = self._first_pts + self._step_base * row + sum(self._steps[:row])
        if not -(2**63) < pts < 2**63:
            raise ValueError("a time is out of range")
        return Frame(number + position, pts, checksum, number + source_frame)

    def all_pts(self) -> list[int]:
        return list(accumulate(_plus(self._step_base, self._steps), initial=self._first_pts))


def _pack_columns(*columns: Sequence[int]) -> bytes:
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


class _Columns:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._offset = 0

    def take(self, count: int) -> Sequence[int]:
        return _plus(*self.take_raw(count)[0])

    def take_raw(self, *counts: int) -> list[tuple[int, Sequence[int]]]:
        """For each count, a column's base and what to add to that."""
        data, offset, columns = self._data, self._offset, []
        for count in counts:
            base, width = _COLUMN_HEAD.unpack_from(data, offset)
            start = offset + _COLUMN_HEAD.size
            offset = start + width * count
            # A picture's references all differ, so even that column is constant only if it is short.
            if count < 0 or (width == 0 and count > ROWS_PER_PAGE) or offset > len(data):
                raise ValueError("a column is impossibly long")
            values: Sequence[int] = data[start:offset] if width else bytes(count)
            if width > 1:
                values = array(_TYPE_CODES[width], values)
                if sys.byteorder == "big":
                    values.byteswap()
            columns.append((base, values))
        self._offset = offset
        return columns


def _plus(base: int, values: Sequence[int]) -> Sequence[int]:
    return [base + each for each in values] if base else values
