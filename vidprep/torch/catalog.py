"""The items of a dataset: which videos, which part of each, and their labels."""

import bisect
import contextlib
import gc
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, groupby
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vidprep.datasets.catalog import columns
from vidprep.datasets.catalog.missing import MissingOutputs
from vidprep.datasets.catalog.pages import Page, Sources, find_pages
from vidprep.datasets.catalog.rows import Row, choose_rows, find_rows, subset_names
from vidprep.datasets.manifests.columnar import Columns
from vidprep.datasets.manifests.manifest import Fields
from vidprep.errors import UsageError
from vidprep.shards.samples import descriptions
from vidprep.shards.table import Table
from vidprep.storage.locations import StrPath, join
from vidprep.torch.cameras import by_camera
from vidprep.torch.listed import ListedRows, recorded_extents
from vidprep.torch.sampling import Part
from vidprep.torch.sections import Clips, Entry, Extents, Keep, ListedSection, Measure, TableSection
from vidprep.torch.videos import Paths, Videos

_Kinds: TypeAlias = Mapping[str, Collection[str]]  # of value, in each column


class Catalog:
    """Items are numbered only once `count_items` has been called."""

    def __init__(
        self,
        sources: Sources,
        root: StrPath | None,
        subset: str | Iterable[str] | None,
        classes: Sequence[str] | None,
        cameras: str | None,
        *,
        keeps_extents: bool = False,
    ) -> None:
        """With `keeps_extents`, those in output manifests take the place of opening the videos."""
        self._keeps_extents = keeps_extents
        subsets = subset_names(subset)
        missing = MissingOutputs(subsets)
        if cameras is None:
            with _collection_paused():
                kinds = self._by_rows(find_pages(sources, root, missing), subsets, classes)
        else:
            rows = list(find_rows(sources, root, _unpacked, missing))
            kinds = self._by_cameras(rows, subsets, classes, cameras)
        self.missing_outputs = missing.error()
        self.column_types = columns.column_types(kinds)
        self._first_items = [0]

    def _by_rows(
        self, pages: Iterable[Page | Table], subsets: list[str] | None, classes: Sequence[str] | None
    ) -> list[_Kinds]:
        """The classes come from a few rows that stand in for all the others."""
        paths = Paths()
        runs = _read(pages, subsets, paths, self._keeps_extents)
        found = [row for number, run in enumerate(runs) for row in _stand_ins(run, number)]
        rows, self.classes, self._are_numbers = choose_rows(found, subsets, classes)
        self._class_numbers = columns.with_class_numbers([row.labels for row in rows], self.classes)
        videos, first_rows = paths.numbered()
        self.videos = Videos(paths, first_rows, dict.fromkeys(e.table for e in rows if e.table is not None))
        self.video_count = len(first_rows)
        self._sections: list[ListedSection | TableSection] = []
        kinds: list[_Kinds] = []
        for run, group in groupby(rows, lambda row: runs[row.number] if row.table is None else row.table):
            stand_ins = list(group)
            if isinstance(run, Table):
                section = TableSection(run, self.videos.first_of(run), {row.number for row in stand_ins})
                self._sections.append(section)
                self.video_count += section.sample_count
                kinds += _table_kinds(run, stand_ins)
            else:
                own, videos = np.split(videos, [len(run.packed)])
                self._sections.append(ListedSection(run.packed, own[:, None]))
                of_labels = columns.kinds_in([row.labels for row in stand_ins])
                kinds.append({**run.kinds, **{k: each for k, each in of_labels.items() if k != "subset"}})
        return kinds

    def _by_cameras(
        self, found: list[Row], subsets: list[str] | None, classes: Sequence[str] | None, key: str
    ) -> list[_Kinds]:
        """Grouping takes all rows at once. A group has the span and labels of its first camera."""
        rows, self.classes, self._are_numbers = choose_rows(found, subsets, classes)
        groups = by_camera(rows, key)
        listed, paths = ListedRows(), Paths()
        listed.add([group[0].span for group in groups], Columns.of([group[0].labels for group in groups]))
        labels = [group[0].labels for group in groups]
        self._class_numbers = columns.with_class_numbers(labels, self.classes)
        rows = [row for group in groups for row in group]
        paths.extend([row.path for row in rows if row.table is None])
        loose, first_rows = paths.numbered()
        self.videos = Videos(paths, first_rows, dict.fromkeys(e.table for e in rows if e.table is not None))
        self.video_count = len(first_rows) + len(rows) - len(loose)
        numbers = iter(loose)
        videos = [
            next(numbers) if e.table is None else self.videos.first_of(e.table) + e.number for e in rows
        ]
        self._sections = [ListedSection(listed.packed, np.array(videos, np.int64).reshape(len(groups), -1))]
        return [columns.kinds_in(labels)]

    def count_items(self, clips: Clips, measure: Measure, keep: Keep | None = None) -> None:
        """`keep` is given the extents of some rows at a time. The rows that it refuses get no items."""
        counts = (each.count_items(clips, measure, keep) for each in self._sections)
        self._first_items = list(accumulate(counts, initial=0))

    def rows_without_items(self) -> int:
        return sum(int(np.count_nonzero(each.item_counts() == 0)) for each in self._sections)

    def labels(self) -> NDArray[Any]:
        """Each item's `label`, as in its sample: int64 with -1 for none, or else float64 with NaN."""
        kind = self.column_types.get("label")
        if kind is None:
            return np.full(len(self), columns.NO_LABEL, np.int64)
        if kind not in ("same", "float"):
            raise UsageError(
                "the dataset's labels are not one class or number for each video",
                "name another column as the label, or work from the manifest's own",
            )
        labels = self._by_item(each.labels(self._typed_label) for each in self._sections)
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
        entry, part = self._sections[place].find(item - self._first_items[place])
        return entry if entry.labels is None else entry._replace(labels=self.typed(entry.labels)), part

    def video_numbers(self) -> Iterator[int]:
        """Of those that some item uses, perhaps more than once."""
        return (number for each in self._sections for number in each.video_numbers())

    def typed(self, labels: Fields) -> Fields:
        """A row's labels, as its samples have them."""
        return columns.batchable(self._numbered(labels), self.column_types)

    def _typed_label(self, label: Any) -> Any:
        types = {"label": self.column_types["label"]}
        return columns.batchable(self._numbered({"label": label}), types)["label"]

    def _numbered(self, labels: Fields) -> Fields:
        row = dict(labels)
        columns.type_label(row, self._are_numbers)
        if self._class_numbers is not None:
            columns.number_label(row, self._class_numbers)
        return row


@contextlib.contextmanager
def _collection_paused() -> Iterator[None]:
    """Rows hold no cycles, and looking for some among them and torch's objects takes a fifth of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _read(
    pages: Iterable[Page | Table], subsets: list[str] | None, paths: Paths, keeps_extents: bool
) -> list[ListedRows | Table]:
    """Each table, and the rows that come between them."""
    runs: list[ListedRows | Table] = []
    listed = None
    for found in pages:
        if isinstance(found, Table):
            runs.append(found)
            listed = None
            continue
        if listed is None:
            runs.append(listed := ListedRows())
        page = listed.choose(found, subsets)
        listed.add(page.spans, page.labels, recorded_extents(page) if keeps_extents else ())
        paths.extend(page.paths)
    return runs


def _stand_ins(run: ListedRows | Table, number: int) -> Iterable[Row]:
    if isinstance(run, Table):
        return _table_stand_ins(run)
    return (Row("", None, labels, None, number) for labels in run.stand_ins())


def _table_stand_ins(table: Table) -> Iterator[Row]:
    """A row for each label of each subset, with the subset's number."""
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


def _table_kinds(table: Table, rows: list[Row]) -> Iterator[_Kinds]:
    for number, stand_ins in groupby(rows, lambda row: row.number):
        # Class numbers take the place of the labels that the table saw.
        others = {key: kinds for key, kinds in table.subsets[number].columns.items() if key != "label"}
        yield columns.kinds_in([row.labels for row in stand_ins]) | others
