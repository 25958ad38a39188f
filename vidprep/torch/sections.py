"""A run of a dataset's items: from rows that are in memory, or from a table of shards."""

import functools
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vidprep.datasets.manifests import Span
from vidprep.datasets.manifests.columnar import map_distinct
from vidprep.datasets.manifests.manifest import Fields, unpack_span
from vidprep.datasets.manifests.spool import pages_of
from vidprep.shards.layout import MICROSECONDS, PIXEL_ASPECT_UNIT
from vidprep.shards.samples import descriptions
from vidprep.shards.summary import MOST_LISTED_NUMBERS
from vidprep.shards.table import Table
from vidprep.torch.listed import EXTENT_KEY, SPAN_KEY
from vidprep.torch.packed import PackedRows
from vidprep.torch.sampling import Part

_ROWS_A_BLOCK = 512


class Entry(NamedTuple):
    video_numbers: tuple[int, ...]  # one for each camera
    span: Span | None
    labels: Fields | None  # None if they are in the video's shard
    recorded: "Extent | None" = None  # by an output manifest


class Clips(NamedTuple):
    """The items of each row: a count, or else one for so many seconds."""

    each: int
    seconds: float  # on screen; for shards and for clips in seconds, at the average rate


class Extent(NamedTuple):
    """The part of a video that a row describes. All are 0 if it cannot be read."""

    frames: int
    seconds: float  # those frames over the nominal rate
    height: int  # upright, before any resizing
    width: int
    pixel_aspect: float = 1


class Extents:
    """The fields of `Extent` as arrays. Each is found on first use, as some take opening every video."""

    def __init__(self, column: Callable[[str], NDArray[Any]]) -> None:
        self._column = functools.cache(column)

    @property
    def frames(self) -> NDArray[np.int64]:
        return self._column("frames")

    @property
    def seconds(self) -> NDArray[np.float64]:
        return self._column("seconds")

    @property
    def height(self) -> NDArray[np.int64]:
        return self._column("height")

    @property
    def width(self) -> NDArray[np.int64]:
        return self._column("width")

    @property
    def pixel_aspect(self) -> NDArray[np.float64]:
        return self._column("pixel_aspect")


#: The extent of each entry, from its video's index.
Measure = Callable[[Iterable[Entry]], Iterable[Extent]]
#: Which rows to keep, as a mask.
Keep = Callable[[Extents], NDArray[np.bool_]]

_EXTENT = np.dtype(
    [("frames", "i8"), ("seconds", "f8"), ("height", "i8"), ("width", "i8"), ("pixel_aspect", "f8")]
)


class ListedSection:
    def __init__(self, rows: PackedRows, videos: NDArray[Any]) -> None:
        """`videos` has a line for each row, with the number of each camera's video."""
        self._rows, self._videos = rows, videos
        self._measured: NDArray[Any] | None = None

    def count_items(self, clips: Clips, measure: Measure, keep: Keep | None) -> int:
        rows = Extents(lambda name: self.extent_column(name, measure))
        counts = (
            _counts(rows.seconds, rows.frames, clips)
            if clips.seconds
            else np.full(len(self._rows), clips.each)
        )
        self._first_items = np.zeros(len(counts) + 1, np.int64)
        np.cumsum(counts * keep(rows) if keep else counts, out=self._first_items[1:])
        return int(self._first_items[-1])

    def find(self, item: int) -> tuple[Entry, Part]:
        place, part = _locate(item, self._first_items)
        return self._entry(place, self._rows[place]), part

    def video_numbers(self) -> Iterator[int]:
        return map(int, self._videos.flat)

    def item_counts(self) -> NDArray[np.int64]:
        return np.diff(self._first_items)

    def labels(self, typed: Callable[[Any], Any]) -> NDArray[Any]:
        cells = (cell for block in self._rows.blocks() for cell in block.column("label"))
        return np.concatenate([map_distinct(typed, each) for each in pages_of(cells)])

    def extent_column(self, name: str, measure: Measure) -> NDArray[Any]:
        if self._measured is None:
            rows = (row for block in self._rows.blocks() for row in block)
            self._measured = np.fromiter(measure(starmap(self._entry, enumerate(rows))), _EXTENT)
        return self._measured[name]

    def _entry(self, place: int, row: Fields) -> Entry:
        span = unpack_span(row.pop(SPAN_KEY, None))
        recorded = row.pop(EXTENT_KEY, None)
        return Entry(tuple(self._videos[place].tolist()), span, row, recorded and Extent(*recorded))


class TableSection:
    """It keeps the first item of each block of rows, and counts within a block when asked."""

    def __init__(self, table: Table, first_video: int, subsets: Collection[int]) -> None:
        self._table, self._first_video = table, first_video
        self._is_wanted = np.array([each in subsets for each in range(len(table.subsets))])
        self._is_kept: NDArray[np.bool_] | None = None
        self._measured: NDArray[Any] | None = None
        self.sample_count = sum(table.subsets[each].samples for each in subsets)

    def count_items(self, clips: Clips, measure: Measure, keep: Keep | None) -> int:
        self._clips, self._is_kept = clips, None
        if keep:
            self._is_kept = np.zeros(len(self._table), bool)
            self._is_kept[self._rows()] = keep(Extents(lambda name: self.extent_column(name, measure)))
        sums = (self._counts(start).sum() for start in range(0, len(self._table), _ROWS_A_BLOCK))
        self._first_items = np.cumsum([0, *sums])
        return int(self._first_items[-1])

    def find(self, item: int) -> tuple[Entry, Part]:
        if not self._clips.seconds and self._first_items[-1] == len(self._table) * self._clips.each:
            row, part = item // self._clips.each, Part(item % self._clips.each, self._clips.each)
        else:
            block, within = _locate(item, self._first_items)
            start = block * _ROWS_A_BLOCK
            place, part = _locate(within.number, np.concatenate([[0], self._counts(start).cumsum()]))
            row = start + place
        return self._entry(row), part

    def video_numbers(self) -> Iterator[int]:
        return (self._first_video + int(row) for row in self._rows())

    def item_counts(self) -> NDArray[np.int64]:
        return self._counts(0, len(self._table)).take(self._rows())

    def labels(self, typed: Callable[[Any], Any]) -> NDArray[Any]:
        table, rows = self._table, self._rows()
        classes = table.column("class")[rows]
        used = np.flatnonzero(np.bincount(classes))
        found = np.array([typed(table.labels[n - 1] if n else None) for n in used])
        labels: NDArray[Any] = found[used.searchsorted(classes)]
        if len(table.labels) >= MOST_LISTED_NUMBERS:  # the others are only in their samples
            unlisted = descriptions(table, map(int, rows[classes == 0]))
            labels[classes == 0] = [typed(each.labels.get("label")) for each in unlisted]
        return labels

    def extent_column(self, name: str, measure: Measure) -> NDArray[Any]:
        """An older table has lengths, but no sizes."""
        if name == "frames":
            return self._table.column("frames")[self._rows()].astype(np.int64)
        if name == "seconds":
            seconds: NDArray[np.float64] = self._table.column("microseconds")[self._rows()] / MICROSECONDS
            return seconds
        if (cells := self._table.column(name)[self._rows()]).all():
            return cells / PIXEL_ASPECT_UNIT if name == "pixel_aspect" else cells.astype(np.int64)
        if self._measured is None:
            self._measured = np.fromiter(measure(self._entry(int(row)) for row in self._rows()), _EXTENT)
        return self._measured[name]

    def _entry(self, row: int) -> Entry:
        return Entry((self._first_video + row,), self._table.span(row), None)

    def _rows(self) -> NDArray[np.intp]:
        """Those of the chosen subsets."""
        return np.flatnonzero(self._is_wanted[self._table.column("subset")])

    def _counts(self, start: int, length: int = _ROWS_A_BLOCK) -> NDArray[np.int64]:
        """The items of each row of a block; none where it is of another subset, or was left out."""
        rows, table, clips = slice(start, start + length), self._table, self._clips
        wanted = (
            self._is_wanted[table.column("subset")[rows]] if self._is_kept is None else self._is_kept[rows]
        )
        if not clips.seconds:
            return wanted * np.int64(clips.each)
        return wanted * _counts(
            table.column("microseconds")[rows] / MICROSECONDS, table.column("frames")[rows], clips
        )


def _counts(seconds: NDArray[np.float64], frames: NDArray[Any], clips: Clips) -> NDArray[np.int64]:
    """No more than there are frames, which a clock that jumps would otherwise give."""
    counts: NDArray[np.int64] = np.maximum(1, np.rint(seconds / clips.seconds).clip(max=frames)).astype(
        np.int64
    )
    return counts


def _locate(item: int, first_items: NDArray[np.int64]) -> tuple[int, Part]:
    place = int(first_items.searchsorted(item, side="right")) - 1
    first, end = first_items[place : place + 2].tolist()
    return place, Part(item - first, end - first)
