"""Reads a dataset's sources into pages of rows, so that no step needs an object for each row."""

import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from vidprep.datasets.captions import CaptionReader, is_caption_file
from vidprep.datasets.catalog.missing import MissingOutputs
from vidprep.datasets.file_kinds import is_video_name
from vidprep.datasets.inputs import open_manifests
from vidprep.datasets.items import ITEM_KEYS, outranks_row, with_file_caption
from vidprep.datasets.listing import is_image_sequence, names_under
from vidprep.datasets.manifests import Manifest
from vidprep.datasets.manifests.columnar import Columns, taken
from vidprep.datasets.manifests.formats import memory
from vidprep.datasets.manifests.labels import label_columns
from vidprep.datasets.manifests.manifest import PackedSpan
from vidprep.datasets.manifests.reading import ManifestReader
from vidprep.datasets.manifests.spool import pages_of
from vidprep.datasets.resolve import Kind, Resolved, resolve
from vidprep.datasets.tree import checked_root
from vidprep.errors import UsageError
from vidprep.notes.inspection import is_our_file
from vidprep.shards.table import Table
from vidprep.storage import files
from vidprep.storage.locations import (
    StrPath,
    absolute,
    base_name,
    is_url,
    is_web_url,
    join,
    location_of,
    parent,
)


class ArrowStream(Protocol):
    """As an Arrow table or a DataFrame is."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


_Source: TypeAlias = StrPath | Manifest | ArrowStream | Sequence[Mapping[str, Any]]
Sources: TypeAlias = _Source | Iterable[_Source | Mapping[str, Any]]


class Page(NamedTuple):
    paths: Sequence[str]
    spans: Sequence[PackedSpan]
    labels: Columns
    facts: Sequence[tuple[Any, ...] | None]  # for `FACT_KEYS`, in the rows of an output manifest

    def take(self, places: Sequence[int]) -> "Page":
        paths, spans, labels, facts = self
        return Page(taken(paths, places), taken(spans, places), labels.take(places), taken(facts, places))

    def with_captions(self, captions: Mapping[int, str]) -> "Page":
        if not captions:
            return self
        rows = list(self.labels)
        for place, text in captions.items():
            if outranks_row(text, self.facts[place]):
                rows[place] = with_file_caption(rows[place], text)
        return self._replace(labels=Columns.of(rows))


def find_pages(
    sources: Sources, root: StrPath | None, missing: MissingOutputs | None = None
) -> Iterator[Page | Table]:
    """`missing` is shown the rows that name vidprep's outputs."""
    root = None if root is None else location_of(root)
    reader = functools.cache(lambda: ManifestReader(checked_root(root)))
    resolved, captions = _resolved(sources, root, reader), CaptionReader()
    for is_video, run in itertools.groupby(resolved, lambda each: isinstance(each, str)):
        found: Any
        for found in pages_of(run) if is_video else run:
            if is_video:
                page = Page(found, [None] * len(found), Columns(len(found), {}), [None] * len(found))
                yield page.with_captions(captions.read(found, ()))
            elif isinstance(found, Resolved) and found.kind is Kind.SHARDS:
                yield Table(found.location)
            else:
                list_folder = missing.list_folder if missing else names_under
                read = [found] if isinstance(found, Manifest) else reader().read_resolved(found, list_folder)
                for manifest in open_manifests(read, root):
                    yield from _pages_of(manifest, missing, captions)
    captions.warn_of_errors()


def _resolved(
    sources: Any, root: str | None, reader: Callable[[], ManifestReader]
) -> Iterator[str | Resolved | Manifest]:
    """A `str` is the location of one video."""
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
            yield reader().read_in_memory(run)
            continue
        for source in run:
            if isinstance(source, Manifest):
                yield source
            elif isinstance(source, str | os.PathLike):
                location, is_alone = location_of(source), len(first) == 1
                if is_alone or not is_caption_file(location):
                    yield _resolved_path(location, root, is_alone=is_alone)
            elif memory.is_table(source) or (isinstance(source, list) and all(map(_is_row, source))):
                yield reader().read_in_memory(source)
            else:
                raise _no_source(source)


def _resolved_path(location: str, root: str | None, *, is_alone: bool) -> str | Resolved:
    """A missing video is refused at once, where that costs no request for each of many."""
    is_here = root is None or (os.path.isdir(location) and not is_image_sequence(location))
    if not is_here and is_video_name(base_name(location)):
        location, is_here = join(root or "", location), True
    found = resolve(location, None if is_here else root, is_alone=is_alone)
    location = found.location
    if found.kind is not Kind.VIDEO:
        return found
    is_trusted = is_url(location) and (is_web_url(location) or is_video_name(base_name(location)))
    if not (is_trusted or files.is_occupied(location)):
        raise UsageError("no such file or folder", "check the path", path=location)
    return absolute(location)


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


def _pages_of(manifest: Manifest, missing: MissingOutputs | None, captions: CaptionReader) -> Iterator[Page]:
    folder = manifest.output_folder
    if missing and folder is None and not is_web_url(manifest.path) and is_our_file(os.fspath(manifest.path)):
        folder = parent(absolute(manifest.path))  # it was written back
    for page in manifest.pages():
        paths = _absolute(page.paths)
        if missing and folder is not None:
            missing.check(folder, paths, page.subsets)
        found = Page(paths, page.spans, label_columns(manifest, page, ITEM_KEYS), page.facts)
        if manifest.takes_caption_files:
            is_stored = is_url(os.fspath(manifest.path)) and not is_web_url(manifest.path)
            texts = captions.read(paths, [manifest.listed_captions], [manifest.path], may_probe=is_stored)
            found = found.with_captions(texts)
        yield found


def _absolute(paths: Iterable[str]) -> list[str]:
    """Nearly all are absolute and normalised already, and `absolute` takes as long as the rest of a row."""
    start = os.path.join(os.getcwd(), "")
    joined = (each if each[0] == "/" or is_url(each) else start + each for each in paths)
    return [absolute(each) if "/." in each or "//" in each or each[-1] == "/" else each for each in joined]
