"""A manifest as it came, but for the outputs."""

import dataclasses
import heapq
import itertools
import os
from collections.abc import Iterable, Iterator
from typing import Any

from vidprep.datasets.manifests import values
from vidprep.datasets.manifests.credentials import without_credentials
from vidprep.datasets.manifests.labels import has_words, is_inherited
from vidprep.datasets.manifests.manifest import Fields, Manifest, ManifestRow, Table, Written, records_of
from vidprep.datasets.manifests.names import INHERITED_KEY, LOCATING_ROLES
from vidprep.datasets.manifests.nested import paths_in, with_paths
from vidprep.datasets.manifests.rewrite import REWRITTEN_ROLES, moved_aside, rewritten
from vidprep.storage.locations import Place

_ADDED_PATH_COLUMN = "video_path"  # for a list that had only ids


def table_for_outputs(
    listing: Manifest, outputs_by_row: Iterable[tuple[ManifestRow, Written]], target: Place
) -> Table:
    """A record for each output and each row without a video, in order. Paths start from the file's folder."""
    done = sorted(outputs_by_row, key=lambda each: (each[0].line, each[0].part, each[1].source_range.start))
    outdated = [each for each in listing.columns if listing.roles.get(each) in REWRITTEN_ROLES]
    # Without a header no column can be added, so the paths replace the ids.
    replaced = ("path",) if listing.dialect.has_header or "path" in listing.roles.values() else LOCATING_ROLES
    path_columns = [column for column, role in listing.roles.items() if role in replaced]
    added = [] if path_columns else [_ADDED_PATH_COLUMN]
    originals = moved_aside(listing.columns, outdated + added)
    if listing.dialect.has_header:
        added += [originals[each] for each in outdated]
        added += [INHERITED_KEY] * (has_words(listing) and any(written.is_segment for _, written in done))
    columns = [each if each in outdated else originals[each] for each in listing.columns]
    columns = list(dict.fromkeys(columns + added))
    records = []
    for row, outputs in _records(listing, done, path_columns):
        fields = _fields(listing, row, outputs, originals, _filled(path_columns, row))
        if INHERITED_KEY in columns:
            fields[INHERITED_KEY] = is_inherited(row, outputs[0])
        records.append((row.line, fields))
    dialect = dataclasses.replace(listing.dialect, path_columns=tuple(path_columns or [_ADDED_PATH_COLUMN]))
    others = ((line, without_credentials(fields)) for line, fields in listing.other_rows)
    merged = records_of(heapq.merge(records, others, key=lambda record: record[0]))
    return Table(target, listing.format, columns, merged, listing.faults, dialect, known=listing.known)


def _filled(columns: list[str], row: ManifestRow) -> str:
    return next((each for each in columns if row.fields.get(each)), "")


def _fields(
    listing: Manifest, row: ManifestRow, outputs: list[Written], originals: dict[str, str], path_column: str
) -> Fields:
    changed = rewritten(listing, row, outputs[0])
    fields: Fields = {}
    kept: Fields = {}
    for column, cell in row.fields.items():
        original = [cell] if column in row.per_clip else cell
        if column in changed:
            value = _spelt_like(cell, changed[column]) if len(outputs) == 1 else None
            fields[column] = [value] if column in row.per_clip else value
            kept[originals[column]] = original
        else:
            fields[originals[column]] = original
    paths = (os.path.relpath(each.name, os.path.dirname(listing.name) or os.curdir) for each in outputs)
    if path_column:
        fields[path_column] = with_paths(fields[path_column], listing.path_key, paths, listing.inner_times)
    else:
        fields[_ADDED_PATH_COLUMN] = next(paths)
    return fields | kept


def _records(
    listing: Manifest, done: list[tuple[ManifestRow, Written]], path_columns: list[str]
) -> Iterator[tuple[ManifestRow, list[Written]]]:
    """A record with several videos stands only if each of them gave one output."""
    for _, group in itertools.groupby(done, key=lambda output: output[0].line):
        outputs = list(group)
        first = outputs[0][0]
        count = len(paths_in(first.fields.get(_filled(path_columns, first)), listing.path_key))
        if count <= 1:
            yield from ((row, [written]) for row, written in outputs)
        elif [row.part for row, _ in outputs] == list(range(count)):
            yield first, [written for _, written in outputs]


def _spelt_like(original: Any, value: Any) -> Any:
    """Clock times stay clock times."""
    if isinstance(value, list):
        originals = values.as_list(original) or [None]
        return [_spelt_like(old, new) for old, new in zip(itertools.cycle(originals), value)]
    if isinstance(value, float) and isinstance(original, str) and ":" in original:
        return values.clock_text(value)
    return original if value is None and values.is_blank(original) else value
