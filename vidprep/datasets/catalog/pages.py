"""Reads a dataset's sources into pages of rows, so that no step needs an object for each row."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from vidprep.datasets.catalog.sources import ListAt, identify
from vidprep.datasets.inputs import open_lists
from vidprep.datasets.manifests import Manifest
from vidprep.datasets.manifests.columnar import Columns, taken
from vidprep.datasets.manifests.folders import class_table
from vidprep.datasets.manifests.formats import OWN_FORMAT, memory
from vidprep.datasets.manifests.labels import label_columns
from vidprep.datasets.manifests.manifest import Fields, PackedSpan
from vidprep.datasets.manifests.places import place_of
from vidprep.datasets.manifests.reading import read_in_memory
from vidprep.datasets.manifests.spool import pages_of
from vidprep.errors import UsageError
from vidprep.shards.table import Table
from vidprep.storage.locations import StrPath, absolute, is_url, join, parent

ITEM_KEYS = ("video", "frames", "times", "length", "item", "path", "label_name")


class ArrowStream(Protocol):
    """As an Arrow table or a DataFrame is."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


_Source: TypeAlias = StrPath | Manifest | ArrowStream | Sequence[Mapping[str, Any]]
Sources: TypeAlias = _Source | Iterable[_Source | Mapping[str, Any]]


class Page(NamedTuple):
    paths: Sequence[str]
    spans: Sequence[PackedSpan]
    labels: Columns

    def take(self, places: Sequence[int]) -> "Page":
        return Page(taken(self.paths, places), taken(self.spans, places), self.labels.take(places))


def find_pages(sources: Sources, root: StrPath | None) -> Iterator[Page | Table]:
    for is_video, run in itertools.groupby(_identified(sources, root), lambda each: isinstance(each, str)):
        found: Any
        for found in pages_of(run) if is_video else run:
            if is_video:
                yield Page(found, [None] * len(found), Columns(len(found), {}))
            elif isinstance(found, Table):
                yield found
            else:
                for listing in open_lists([found.location if isinstance(found, ListAt) else found], root):
                    yield from _pages_of(listing)


def labels_by_folder(listing: Manifest) -> dict[str, Fields]:
    """What was transcoded with no list has no labels, but mirrors the folders that gave them."""
    found = {}
    if listing.format == OWN_FORMAT and list(listing.columns) == ["output"]:
        folder = parent(absolute(listing.path))
        with contextlib.suppress(UsageError):
            for _, record in class_table(place_of(folder)).records:
                found[join(folder, record.pop("file_name"))] = record
    return found


def _identified(sources: Any, root: StrPath | None) -> Iterator[str | ListAt | Manifest | Table]:
    is_one = isinstance(sources, str | os.PathLike | Manifest) or memory.is_table(sources)
    if is_one and not _is_series(sources):
        sources = [sources]
    elif isinstance(sources, dict) and not all(map(_names_a_file, sources)):
        raise UsageError(
            "a dict is no source of videos", "give a list with a dict for each row, or a DataFrame"
        )
    elif not isinstance(sources, Iterable):
        raise _no_source(sources)
    rest = iter(sources)
    first = list(itertools.islice(rest, 2))
    for are_rows, run in itertools.groupby(itertools.chain(first, rest), _is_row):
        if are_rows:
            yield read_in_memory(run, root)
            continue
        for source in run:
            if isinstance(source, Manifest):
                yield source
            elif isinstance(source, str | os.PathLike):
                yield identify(source, root, is_alone=len(first) == 1)
            elif memory.is_table(source) or (isinstance(source, list) and all(map(_is_row, source))):
                yield read_in_memory(source, root)
            else:
                raise _no_source(source)


def _is_row(source: object) -> bool:
    return type(source) is dict or isinstance(source, Mapping)


def _is_series(source: object) -> bool:
    """A column of paths is a list of sources, although it also offers an Arrow stream."""
    return hasattr(source, "dtype")


def _names_a_file(key: object) -> bool:
    return isinstance(key, os.PathLike) or (
        isinstance(key, str) and ("." in key or "/" in key or os.path.lexists(key))
    )


def _no_source(source: object) -> UsageError:
    return UsageError(
        f"an object of type {type(source).__name__} is no source of videos",
        "give paths, URLs, a DataFrame, an Arrow table, or a list with a dict for each row",
    )


def _pages_of(listing: Manifest) -> Iterator[Page]:
    by_folder = labels_by_folder(listing)
    for page in listing.pages():
        paths, labels = _absolute(page.paths), label_columns(listing, page, ITEM_KEYS)
        if by_folder:
            labels = Columns.of(
                [by_folder.get(path, {}) | row for path, row in zip(paths, labels, strict=True)]
            )
        yield Page(paths, page.spans, labels)


def _absolute(paths: Iterable[str]) -> list[str]:
    """Nearly all are absolute and normalised already, and `absolute` takes as long as the rest of a row."""
    start = os.path.join(os.getcwd(), "")
    joined = (each if each[0] == "/" or is_url(each) else start + each for each in paths)
    return [absolute(each) if "/." in each or "//" in each or each[-1] == "/" else each for each in joined]
