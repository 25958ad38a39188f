"""Packs the rows of manifests as they are read, and notes what must be known of all their labels."""

import operator
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from vidprep.datasets.catalog import columns
from vidprep.datasets.catalog.pages import Page
from vidprep.datasets.file_kinds import is_video_name
from vidprep.datasets.manifests.columnar import Columns, map_distinct, places_by_value, types_in
from vidprep.datasets.manifests.manifest import FACT_KEYS, Fields, PackedSpan
from vidprep.shards.summary import MOST_LISTED_NUMBERS
from vidprep.torch.packed import PackedRows

SPAN_KEY, EXTENT_KEY = "frames", "length"  # among the keys that no label can have
_EXTENT_FACTS = operator.itemgetter(*map(FACT_KEYS.index, ("frames", "duration", "height", "width")))


def recorded_extents(page: Page) -> list[Any]:
    """The fields of each row's `Extent`, where an output manifest has them for a whole video."""
    found = (
        facts and not span and is_video_name(path.rpartition("/")[2]) and _EXTENT_FACTS(facts)
        for path, span, facts in zip(page.paths, page.spans, page.facts, strict=True)
    )
    return [each if each and all(each) else None for each in found]


class ListedRows:
    def __init__(self) -> None:
        self.packed = PackedRows()
        self.kinds: dict[str, set[str]] = {}
        self._labels: dict[str | None, dict[object, Any]] = {}  # by subset
        self._unlabelled: set[str | None] = set()

    def choose(self, page: Page, subsets: Collection[str] | None) -> Page:
        """The rows of these subsets. The others still have a say in the classes."""
        names = map_distinct(
            lambda each: None if each is None else str(each).lower(), page.labels.column("subset")
        )
        groups = places_by_value(names) if len(set(names)) > 1 else {names[0]: range(len(names))}
        for name, places in groups.items():
            self._note_labels(name, page.labels.only("label").take(places))
        return (
            page if subsets is None else page.take([at for at, each in enumerate(names) if each in subsets])
        )

    def add(self, spans: Sequence[PackedSpan], labels: Columns, extents: Sequence[Any] = ()) -> None:
        if not labels.length:
            return
        for key in dict.fromkeys([*self.kinds, *labels.cells]):
            kinds = self.kinds.setdefault(key, {columns.MISSING} if len(self.packed) else set())
            kinds |= columns.kinds_of(labels.column(key))
        own = {key: cells for key, cells in ((SPAN_KEY, spans), (EXTENT_KEY, extents)) if any(cells)}
        self.packed.extend(Columns(labels.length, labels.cells | own))

    def stand_ins(self) -> Iterator[Fields]:
        """A row for each label of each subset."""
        for name, labels in self._labels.items():
            shared = {} if name is None else {"subset": name}
            yield from ({**shared, "label": each} for each in labels.values())
            if name in self._unlabelled:
                yield shared

    def _note_labels(self, subset: str | None, rows: Columns) -> None:
        seen = self._labels.setdefault(subset, {})
        if "label" not in rows.cells:
            self._unlabelled.add(subset)
        elif types_in(labels := rows.cells["label"]) <= {str, int, type(None)}:
            seen.update(zip(labels, labels, strict=True))
        else:  # Lists and measurements could all differ, and are no classes. One of each kind will do.
            for label in labels:
                is_measured = type(label) is float and len(seen) >= MOST_LISTED_NUMBERS
                is_class = not (is_measured or isinstance(label, list | dict))
                seen[columns.kind_of(label), type(label), label if is_class else None] = label
