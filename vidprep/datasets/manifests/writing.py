"""A manifest as it came, but for the outputs."""

import dataclasses
import itertools
import os
from collections.abc import Iterable, Iterator
from typing import Any

from vidprep.datasets.manifests import values
from vidprep.datasets.manifests.labels import has_words, is_inherited
from vidprep.datasets.manifests.manifest import Fields, Manifest, ManifestRow, Table, Written, records_of
from vidprep.datasets.manifests.names import INHERITED_KEY
from vidprep.datasets.manifests.nested import paths_in, with_paths
from vidprep.datasets.manifests.rewrite import REWRITTEN_ROLES, moved_aside, rewritten
from vidprep.storage.locations import Place

_ADDED_PATH_COLUMN = "video_path"  # for a list that had only ids


def _place(output: tuple[ManifestRow, Written]) -> tuple[int, int, int]:
    row, written = output
    return row.line, row.part, written.source_range.start


def table_for_outputs(
    listing: Manifest, outputs_by_row: Iterable[tuple[ManifestRow, Written]], target: Place
) -> Table:
    """One record for each output, in the manifest's order. Paths start from the written file's folder."""
    done = sorted(outputs_by_row, key=_place)
    outdated = [each for each in listing.columns if listing.roles.get(each) in REWRITTEN_ROLES]
    path_columns = [column for column, role in listing.roles.items() if role == "path"]
    added = [] if path_columns else [_ADDED_PATH_COLUMN]
    originals = moved_aside(listing.columns, outdated + added)
    if listing.dialect.has_header:
        added += [originals[each] for each in outdated]
        added += [INHERITED_KEY] * (has_words(listing) and any(written.is_segment for _, written in done))
    columns = [each if each in outdated else originals[each] for each in listing.columns]
    columns = list(dict.fromkeys(columns + added))
    records = []
    for row, outputs in _records(listing, done):
        fields = _fields(listing, row, outputs, originals)
        if INHERITED_KEY in columns:
            fields[INHERITED_KEY] = is_inherited(row, outputs[0])
        records.append((row.line, fields))
    dialect = dataclasses.replace(listing.dialect, path_columns=tuple(path_columns or [_ADDED_PATH_COLUMN]))
    return Table(target, listing.format, columns, records_of(records), dialect)


def _fields(listing: Manifest, row: ManifestRow, outputs: list[Written], originals: dict[str, str]) -> Fields:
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
    if path_column := listing.path_column(row.fields):
        fields[path_column] = with_paths(fields[path_column], listing.path_key, paths)
    else:
        fields[_ADDED_PATH_COLUMN] = next(paths)
    return fields | kept


def _records(
    listing: Manifest, done: list[tuple[ManifestRow, Written]]
) -> Iterator[tuple[ManifestRow, list[Written]]]:
    """A record with several videos stands only if each of them gave one output."""
    for _, group in itertools.groupby(done, key=lambda output: output[0].line):
        outputs = list(group)
        first = outputs[0][0]
        count = len(paths_in(first.fields.get(listing.path_column(first.fields) or ""), listing.path_key))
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
