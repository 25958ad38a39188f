"""The items of a dataset: which videos, which part of each, and their labels."""

import bisect
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vidprep.batch.catalog import columns
from vidprep.batch.catalog.rows import Row, Sources, choose_rows, find_rows
from vidprep.batch.lists.model import Fields
from vidprep.batch.shards.samples import descriptions
from vidprep.batch.shards.table import Table
from vidprep.errors import UsageError
from vidprep.storage.locations import StrPath, join
from vidprep.torch.cameras import by_camera
from vidprep.torch.sampling import Part
from vidprep.torch.sections import Clips, Entry, Extents, Keep, ListedSection, Measure, TableSection
from vidprep.torch.videos import Videos


class _Labelling(NamedTuple):
    """What was done to the labels of the rows, to do to those that are read from shards later."""

    are_numbers: bool
    class_numbers: dict[str, int] | None
    types: dict[str, str]


class Catalog:
    """Items are numbered only once `count_items` has been called."""

    def __init__(
        self,
        sources: Sources,
        root: StrPath | None,
        subset: str | Iterable[str] | None,
        classes: Sequence[str] | None,
        cameras: str | None,
    ) -> None:
        found = list(find_rows(sources, root, _stand_ins if cameras is None else _unpacked))
        rows, self.classes, are_numbers = choose_rows(found, subset, classes)
        groups = [[row] for row in rows] if cameras is None else by_camera(rows, cameras)
        class_numbers = columns.with_class_numbers([group[0].labels for group in groups], self.classes)
        runs = [
            (table, list(run))
            for table, run in groupby(groups, lambda group: group[0].table if cameras is None else None)
        ]
        kinds = [each for table, run in runs for each in _kinds(table, [group[0] for group in run])]
        self._labelling = _Labelling(are_numbers, class_numbers, columns.column_types(kinds))
        paths = dict.fromkeys(row.path for row in rows if row.table is None)
        self.videos = Videos(paths, dict.fromkeys(row.table for row in rows if row.table is not None))
        numbers = {path: number for number, path in enumerate(paths)}

        def entry(group: list[Row]) -> Entry:
            videos = (
                numbers[row.path] if row.table is None else self.videos.first_of(row.table) + row.number
                for row in group
            )
            return Entry(
                tuple(videos), group[0].span, columns.batchable(group[0].labels, self._labelling.types)
            )

        self._sections = [
            ListedSection(map(entry, run))
            if table is None
            else TableSection(table, self.videos.first_of(table), {group[0].number for group in run})
            for table, run in runs
        ]
        packed = sum(each.sample_count for each in self._sections if isinstance(each, TableSection))
        self.video_count = len(paths) + (
            packed if cameras is None else sum(row.table is not None for row in rows)
        )
        self._first_items = [0]

    def count_items(self, clips: Clips, measure: Measure, keep: Keep | None = None) -> None:
        """`keep` is given the extents of some rows at a time. The rows that it refuses get no items."""
        counts = (each.count_items(clips, measure, keep) for each in self._sections)
        self._first_items = list(accumulate(counts, initial=0))

    def labels(self) -> NDArray[Any]:
        """Each item's `label`, as in its sample: int64 with -1 for none, or else float64 with NaN."""
        kind = self._labelling.types.get("label")
        if kind is None:
            return np.full(len(self), columns.NO_LABEL, np.int64)
        if kind not in ("same", "float"):
            raise UsageError(
                "the dataset's labels are not one class or number for each video; "
                "name another column as the label, or work from the manifest's own"
            )
        labels = self._by_item(each.labels(self.typed) for each in self._sections)
        return labels.astype(np.int64 if kind == "same" else np.float64, copy=False)

    def extents(self, measure: Measure) -> Extents:
        """A cell for each item. All the items of a row have the whole row's extent."""
        return Extents(
            lambda name: self._by_item(each.extent_column(name, measure) for each in self._sections)
        )

    def _by_item(self, by_row: Iterable[NDArray[Any]]) -> NDArray[Any]:
        pairs = zip(by_row, self._sections, strict=True)
        return np.concatenate([cells.repeat(section.item_counts()) for cells, section in pairs])

    def __len__(self) -> int:
        return self._first_items[-1]

    def __getitem__(self, item: int) -> tuple[Entry, Part]:
        place = bisect.bisect_right(self._first_items, item) - 1
        return self._sections[place].find(item - self._first_items[place])

    def video_numbers(self) -> Iterator[int]:
        """Of those that some item uses, perhaps more than once."""
        return (number for each in self._sections for number in each.video_numbers())

    def typed(self, labels: Fields) -> Fields:
        """A packed sample's labels, as an entry has them."""
        are_numbers, class_numbers, types = self._labelling
        row = dict(labels)
        columns.type_label(row, are_numbers)
        if class_numbers is not None:
            columns.number_label(row, class_numbers)
        return columns.batchable(row, types)


def _stand_ins(table: Table) -> Iterator[Row]:
    """A row for each label of each subset, with the subset's number. They give the classes of all rows."""
    for number, subset in enumerate(table.subsets):
        shared = {} if subset.name is None else {"subset": subset.name}
        for label in subset.labels:
            yield Row(table.folder, None, {**shared, "label": label}, table, number)
        if columns.MISSING in subset.columns.get("label", [columns.MISSING]):
            yield Row(table.folder, None, dict(shared), table, number)


def _unpacked(table: Table) -> Iterator[Row]:
    """A row for each sample, with its number and the path that it had."""
    for number, each in enumerate(descriptions(table, range(len(table)))):
        yield Row(join(table.folder, each.name), table.span(number), each.labels, table, number)


def _kinds(table: Table | None, rows: list[Row]) -> Iterator[dict[str, Collection[str]]]:
    if table is None:
        yield {**columns.kinds_in([row.labels for row in rows])}
        return
    for number, stand_ins in groupby(rows, lambda row: row.number):
        yield {
            **columns.kinds_in([row.labels for row in stand_ins]),
            **_but_label(table.subsets[number].columns),
        }


def _but_label(kinds: dict[str, list[str]]) -> dict[str, list[str]]:
    """Class numbers take the place of the labels that the table saw."""
    return {key: each for key, each in kinds.items() if key != "label"}
