"""Reads folders, files, URLs and manifests into rows."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from vidprep.batch.catalog.columns import find_classes, with_typed_labels
from vidprep.batch.inputs import open_lists
from vidprep.batch.lists import Listing, Span, labels_as_given
from vidprep.batch.lists.folders import class_table
from vidprep.batch.lists.formats import OWN_FORMAT
from vidprep.batch.lists.model import Fields
from vidprep.batch.walk import is_image_sequence
from vidprep.errors import UsageError, suggest
from vidprep.storage.remote import is_web_url
from vidprep.storage.source import StrPath

Sources: TypeAlias = StrPath | Listing | Iterable[StrPath | Listing]

ITEM_KEYS = ("video", "frames", "times", "length", "item", "path", "label_name")
_LIST_EXTENSIONS = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".txt", ".list", ".lst")


class Row(NamedTuple):
    path: str
    span: Span | None
    labels: Fields


def read_rows(
    sources: Sources, root: StrPath | None, subset: str | Iterable[str] | None, classes: Sequence[str] | None
) -> tuple[list[Row], list[str]]:
    """With the names of the classes."""
    rows = list(_rows(sources, root))
    if not rows:
        raise UsageError("the dataset has no videos; give folders, files or manifests")
    with_typed_labels([row.labels for row in rows])
    # From all rows, so that a class has the same number in every subset.
    found = find_classes(row.labels.get("label") for row in rows)
    names = found if classes is None else [str(each) for each in classes]
    if subset is not None:
        is_several = isinstance(subset, Iterable) and not isinstance(subset, str)
        rows = _of_subsets(rows, list(map(str, subset if is_several else [subset])))
    return rows, names


def _rows(sources: Sources, root: StrPath | None) -> Iterator[Row]:
    for source in [sources] if isinstance(sources, str | os.PathLike | Listing) else sources:
        if is_web_url(source):
            yield Row(str(source), None, {})
        elif isinstance(source, Listing) or is_list(os.fspath(source)):
            for listing in open_lists([source], root):
                by_folder = labels_by_folder(listing)
                for row in listing.rows:
                    path = row.path if is_web_url(row.path) else os.path.abspath(row.path)
                    labels = by_folder.get(path, {}) | labels_as_given(listing, row, ITEM_KEYS)
                    yield Row(path, row.span, labels)
        elif "://" in os.fspath(source) and not os.path.lexists(source):
            raise UsageError(
                f"{os.fspath(source).partition('://')[0]}:// URLs are not supported; mount the files"
            )
        elif os.path.lexists(path := os.path.join(root or "", source)):
            yield Row(os.path.abspath(path), None, {})
        else:
            raise UsageError(f"{path}: no such file or folder; check the path")


def labels_by_folder(listing: Listing) -> dict[str, Fields]:
    """What was transcoded with no list has no labels, but mirrors the folders that gave them."""
    found = {}
    if listing.format == OWN_FORMAT and list(listing.columns) == ["output"]:
        with contextlib.suppress(UsageError):
            for _, record in class_table(listing.path.parent).records:
                found[os.path.abspath(listing.path.parent / record.pop("file_name"))] = record
    return found


def is_list(path: str) -> bool:
    return not is_image_sequence(path) if os.path.isdir(path) else path.lower().endswith(_LIST_EXTENSIONS)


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
