"""Reads folders, files, URLs and manifests into rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from vidprep.datasets.catalog.columns import find_classes, with_typed_labels
from vidprep.datasets.catalog.missing import MissingOutputs
from vidprep.datasets.catalog.pages import Sources as Sources
from vidprep.datasets.catalog.pages import find_pages
from vidprep.datasets.manifests import Span
from vidprep.datasets.manifests.manifest import Fields, unpack_span
from vidprep.errors import UsageError, suggest
from vidprep.shards.table import Table
from vidprep.storage.locations import StrPath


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
        raise UsageError("its videos are inside shards", "give those that were packed", path=table.folder)

    return choose_rows(list(find_rows(sources, root, refuse)), subset, classes)[:2]


def choose_rows(rows: list[Row], subset: str | Iterable[str] | None, classes: Sequence[str] | None) -> Chosen:
    if not rows:
        raise UsageError("the dataset has no videos", "give folders, files or manifests")
    are_numbers = with_typed_labels([row.labels for row in rows])
    # From all rows, so that a class has the same number in every subset.
    found = find_classes(row.labels.get("label") for row in rows)
    names = found if classes is None else [str(each) for each in classes]
    wanted = subset_names(subset)
    return Chosen(rows if wanted is None else _of_subsets(rows, wanted), names, are_numbers)


def subset_names(subset: str | Iterable[str] | None) -> list[str] | None:
    if subset is None:
        return None
    is_several = isinstance(subset, Iterable) and not isinstance(subset, str)
    return [str(each).lower() for each in (subset if is_several else [subset])]


def find_rows(
    sources: Sources,
    root: StrPath | None,
    rows_of: Callable[[Table], Iterable[Row]],
    missing: MissingOutputs | None = None,
) -> Iterator[Row]:
    for found in find_pages(sources, root, missing):
        if isinstance(found, Table):
            yield from rows_of(found)
        else:
            yield from map(Row, found.paths, map(unpack_span, found.spans), found.labels)


def _of_subsets(rows: list[Row], wanted: list[str]) -> list[Row]:
    known = sorted({str(row.labels["subset"]).lower() for row in rows if "subset" in row.labels})
    for name in wanted:
        if name not in known:
            remedy = suggest(name, known) if known else "give the manifest a `subset` column, or leave it out"
            raise UsageError(f"no row is of subset='{name}'", remedy)
    return [row for row in rows if "subset" in row.labels and str(row.labels["subset"]).lower() in wanted]
