"""Reads folders, files, URLs and manifests into rows."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from vidprep.batch.catalog.columns import find_classes, with_typed_labels
from vidprep.batch.catalog.sources import ListAt, identify, is_list
from vidprep.batch.inputs import open_lists
from vidprep.batch.lists import Listing, Span, labels_as_given
from vidprep.batch.lists.folders import class_table
from vidprep.batch.lists.formats import OWN_FORMAT
from vidprep.batch.lists.model import Fields
from vidprep.batch.lists.places import place_of
from vidprep.batch.shards.table import Table
from vidprep.errors import UsageError, suggest
from vidprep.storage.locations import StrPath, absolute, join, parent

__all__ = [
    "ITEM_KEYS",
    "Row",
    "Sources",
    "choose_rows",
    "find_rows",
    "is_list",
    "labels_by_folder",
    "read_rows",
]

Sources: TypeAlias = StrPath | Listing | Iterable[StrPath | Listing]

ITEM_KEYS = ("video", "frames", "times", "length", "item", "path", "label_name")


class Row(NamedTuple):
    path: str
    span: Span | None
    labels: Fields
    table: Table | None = None  # if it is packed
    number: int = 0  # of what it stands for in that table


class Chosen(NamedTuple):
    rows: list[Row]
    classes: list[str]
    has_number_labels: bool


def read_rows(
    sources: Sources, root: StrPath | None, subset: str | Iterable[str] | None, classes: Sequence[str] | None
) -> tuple[list[Row], list[str]]:
    """Of loose videos, with the names of the classes."""

    def refuse(table: Table) -> Iterable[Row]:
        raise UsageError(f"{table.folder}: its videos are inside shards; give those that were packed")

    return choose_rows(list(find_rows(sources, root, refuse)), subset, classes)[:2]


def choose_rows(rows: list[Row], subset: str | Iterable[str] | None, classes: Sequence[str] | None) -> Chosen:
    if not rows:
        raise UsageError("the dataset has no videos; give folders, files or manifests")
    are_numbers = with_typed_labels([row.labels for row in rows])
    # From all rows, so that a class has the same number in every subset.
    found = find_classes(row.labels.get("label") for row in rows)
    names = found if classes is None else [str(each) for each in classes]
    if subset is not None:
        is_several = isinstance(subset, Iterable) and not isinstance(subset, str)
        rows = _of_subsets(rows, list(map(str, subset if is_several else [subset])))
    return Chosen(rows, names, are_numbers)


def find_rows(
    sources: Sources, root: StrPath | None, rows_of: Callable[[Table], Iterable[Row]]
) -> Iterator[Row]:
    given = [sources] if isinstance(sources, str | os.PathLike | Listing) else list(sources)
    for source in given:
        found = source if isinstance(source, Listing) else identify(source, root, is_alone=len(given) == 1)
        if isinstance(found, str):
            yield Row(found, None, {})
        elif isinstance(found, Table):
            yield from rows_of(found)
        else:
            for listing in open_lists([found.location if isinstance(found, ListAt) else found], root):
                by_folder = labels_by_folder(listing)
                for row in listing.rows:
                    path = absolute(row.path)
                    labels = by_folder.get(path, {}) | labels_as_given(listing, row, ITEM_KEYS)
                    yield Row(path, row.span, labels)


def labels_by_folder(listing: Listing) -> dict[str, Fields]:
    """What was transcoded with no list has no labels, but mirrors the folders that gave them."""
    found = {}
    if listing.format == OWN_FORMAT and list(listing.columns) == ["output"]:
        folder = parent(absolute(listing.path))
        with contextlib.suppress(UsageError):
            for _, record in class_table(place_of(folder)).records:
                found[join(folder, record.pop("file_name"))] = record
    return found


def _of_subsets(rows: list[Row], wanted: list[str]) -> list[Row]:
    known = sorted({str(row.labels["subset"]).lower() for row in rows if "subset" in row.labels})
    wanted = [each.lower() for each in wanted]
    for name in wanted:
        if name not in known:
            way_out = (
                suggest(name, known) if known else "give the manifest a `subset` column, or leave it out"
            )
            raise UsageError(f"no row is of subset='{name}'; {way_out}")
    return [row for row in rows if "subset" in row.labels and str(row.labels["subset"]).lower() in wanted]
