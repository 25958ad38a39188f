"""A run of a dataset's items: from rows that are in memory, or from a table of shards."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vidprep.batch.lists import Span
from vidprep.batch.lists.model import Fields
from vidprep.batch.shards.layout import MICROSECONDS
from vidprep.batch.shards.table import Table
from vidprep.torch.packed import PackedList
from vidprep.torch.sampling import Part

_ROWS_A_BLOCK = 512


class Entry(NamedTuple):
    video_numbers: tuple[int, ...]  # one for each camera
    span: Span | None
    labels: Fields | None  # None if they are in the video's shard


class Clips(NamedTuple):
    """The items of each row: a count, or else one for so many seconds."""

    each: int
    seconds: float


#: The seconds of each entry, which may take opening its videos.
Measure = Callable[[Sequence[Entry]], Iterable[float]]


class ListedSection:
    def __init__(self, entries: Iterable[Entry]) -> None:
        self._entries: Sequence[Entry] = PackedList(entries)

    def count_items(self, clips: Clips, measure: Measure) -> int:
        if clips.seconds:
            counts = [max(1, round(each / clips.seconds)) for each in measure(self._entries)]
        else:
            counts = [clips.each] * len(self._entries)
        self._first_items = np.cumsum([0, *counts])
        return int(self._first_items[-1])

    def find(self, item: int) -> tuple[Entry, Part]:
        place, part = _place_of(item, self._first_items)
        return self._entries[place], part

    def video_numbers(self) -> Iterator[int]:
        return (number for each in self._entries for number in each.video_numbers)


class TableSection:
    """It keeps the first item of each block of rows, and counts within a block when asked."""

    def __init__(self, table: Table, first_video: int, subsets: Collection[int]) -> None:
        self._table, self._first_video = table, first_video
        self._is_wanted = np.array([each in subsets for each in range(len(table.subsets))], np.int64)
        self.sample_count = sum(table.subsets[each].samples for each in subsets)

    def count_items(self, clips: Clips, measure: Measure) -> int:
        self._clips = clips
        sums = (self._counts(start).sum() for start in range(0, len(self._table), _ROWS_A_BLOCK))
        self._first_items = np.cumsum([0, *sums])
        return int(self._first_items[-1])

    def find(self, item: int) -> tuple[Entry, Part]:
        if self.sample_count == len(self._table) and not self._clips.seconds:
            row, part = item // self._clips.each, Part(item % self._clips.each, self._clips.each)
        else:
            block, within = _place_of(item, self._first_items)
            start = block * _ROWS_A_BLOCK
            place, part = _place_of(within.number, np.concatenate([[0], self._counts(start).cumsum()]))
            row = start + place
        return Entry((self._first_video + row,), self._table.span(row), None), part

    def video_numbers(self) -> Iterator[int]:
        subsets = self._table.column("subset")
        return (self._first_video + row for row, each in enumerate(subsets) if self._is_wanted[each])

    def _counts(self, start: int) -> NDArray[np.int64]:
        """The items of each row of a block; none where it is of another subset."""
        rows = slice(start, start + _ROWS_A_BLOCK)
        wanted: NDArray[np.int64] = self._is_wanted[self._table.column("subset")[rows]]
        if not self._clips.seconds:
            return wanted * self._clips.each
        seconds = self._table.column("microseconds")[rows] / MICROSECONDS
        counts: NDArray[np.int64] = np.maximum(1, np.rint(seconds / self._clips.seconds)).astype(np.int64)
        return wanted * counts


def _place_of(item: int, first_items: NDArray[np.int64]) -> tuple[int, Part]:
    place = int(first_items.searchsorted(item, side="right")) - 1
    first, end = first_items[place : place + 2].tolist()
    return place, Part(item - first, end - first)
