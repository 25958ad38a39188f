"""What a row adds to its output's row in `manifest.jsonl`."""

import contextlib
import functools
import math
from collections.abc import Collection, Sequence
from itertools import repeat
from types import NoneType
from typing import Any

from vidprep.datasets.manifests import values
from vidprep.datasets.manifests.columnar import Columns, map_distinct, places_by_value, taken, types_in
from vidprep.datasets.manifests.manifest import Fields, Manifest, ManifestRow, RowPage, Written
from vidprep.datasets.manifests.names import INHERITED_KEY, RESERVED_KEYS, snake_case
from vidprep.datasets.manifests.nested import paths_in, with_paths
from vidprep.datasets.manifests.rewrite import REWRITTEN_ROLES, moved_aside, rewritten

_Names = Collection[str]
_WORD_COLUMNS = frozenset({"conversations", "messages", "question", "answer"})
_SCALARS = frozenset({str, int, float, bool, NoneType})
_OUTDATED_AS_GIVEN = ("resolution",)
_FRAME_ROLES = ("frame", "clips_frame", "span_frame")
_SECONDS_ROLES = frozenset({"start", "end", "length", "time", "duration", "clips", "span"})


def labels_for(manifest: Manifest, row: ManifestRow, written: Written | None) -> dict[str, Any]:
    """Strict JSON, under none of `RESERVED_KEYS`. A failed row has its times and sizes only as `source_*`."""
    return _labels(manifest, row, written, REWRITTEN_ROLES, RESERVED_KEYS)


def labels_as_given(manifest: Manifest, row: ManifestRow, reserved: Collection[str]) -> dict[str, Any]:
    """For frames that keep their numbers and times. A column with a `reserved` name becomes `source_*`."""
    return _labels(manifest, row, None, _OUTDATED_AS_GIVEN, reserved)


def label_columns(manifest: Manifest, page: RowPage, reserved: Collection[str]) -> Columns:
    """`labels_as_given` of each row."""
    groups: Collection[Sequence[int]] = [range(len(page))]
    if page.fields.keys or len({each is None for each in set(page.subsets)}) > 1:
        has_subset = (each is not None for each in page.subsets)
        groups = places_by_value(zip(page.fields.keys or repeat(()), has_subset, strict=False)).values()
    parts = []
    for places in groups:  # the rows of each have their labels under the same keys
        fields = page.fields if len(groups) == 1 else page.fields.take(places)
        cells = {column: _typed_column(manifest, column, each) for column, each in fields.cells.items()}
        subsets = None if page.subsets[places[0]] is None else taken(page.subsets, places)
        inherited = map_distinct(_is_true, fields.column(INHERITED_KEY)) if has_words(manifest) else None
        labels = _arranged(manifest, cells, subsets, inherited, {}, _OUTDATED_AS_GIVEN, reserved)
        parts.append((places, Columns(len(places), labels)))
    return Columns.merged(parts)


def _labels(
    manifest: Manifest, row: ManifestRow, written: Written | None, outdated: _Names, reserved: _Names
) -> dict[str, Any]:
    cells = {column: _typed_column(manifest, column, [cell])[0] for column, cell in row.fields.items()}
    for column, cell in row.fields.items():
        if written and manifest.roles.get(column) == "path" and len(paths_in(cell, manifest.path_key)) == 1:
            cells[column] = with_paths(cell, manifest.path_key, iter([written.name]), manifest.inner_times)
    changed = rewritten(manifest, row, written) if written else {}
    inherited = is_inherited(row, written) if has_words(manifest) else None
    labels = _arranged(manifest, cells, row.subset, inherited, changed, outdated, reserved)
    return {key: values.strict_json(value) for key, value in labels.items()}


def _arranged(
    manifest: Manifest,
    cells: Fields,
    subset: object,
    inherited: object,
    changed: Fields,
    outdated_roles: Collection[str],
    reserved: Collection[str],
) -> Fields:
    """Puts each value under its key. The values can be one row's cells, or whole columns."""
    ours: Fields = {}  # what holds for the output
    theirs: Fields = {}  # what the manifest said
    outdated = set()
    for column, value in cells.items():
        role = manifest.roles.get(column)
        if (role == "path" and manifest.path_key is None) or column == INHERITED_KEY:
            continue
        key = snake_case(column) if role else column
        if not key or (key != column and (key in cells or key in theirs)):
            key = column
        if role in ("label", "caption"):
            ours[role] = value
        if role in outdated_roles:
            outdated.add(key)
            if column in changed and key not in reserved:
                ours[key] = changed[column]
        if not (key == role and role in ("label", "caption", "subset")):
            theirs[key] = value
    if subset is not None:
        ours["subset"] = subset
    if inherited is not None:
        ours[INHERITED_KEY] = inherited
    moves = moved_aside(theirs, {*reserved, *ours, *outdated})
    return ours | {moves[key]: value for key, value in theirs.items()}


def has_words(manifest: Manifest) -> bool:
    return "caption" in manifest.roles.values() or any(
        snake_case(each) in _WORD_COLUMNS or each == INHERITED_KEY for each in manifest.columns
    )


def is_inherited(row: ManifestRow, written: Written | None) -> bool:
    """Whether the row's words describe something longer, now or since an earlier run."""
    return bool(written and written.is_segment) or _is_true(row.fields.get(INHERITED_KEY))


def _is_true(cell: object) -> bool:
    return str(cell).lower() == "true"


def _typed_column(manifest: Manifest, column: str, cells: Sequence[Any]) -> Sequence[Any]:
    """With the numbers and lists that the text spells, as strict JSON."""
    role, number_type = manifest.roles.get(column), manifest.number_columns.get(column)
    typed = functools.partial(_typed, role, number_type, manifest.dialect.has_decimal_comma)
    types = types_in(cells)
    if types == {str} and role in _SECONDS_ROLES:  # these seldom repeat
        numbers = values.plain_floats(cells, manifest.dialect.has_decimal_comma)
        cells = [typed(cell) if n is None else n for cell, n in zip(cells, numbers, strict=True)]
        types = types_in(cells)
    elif (role in REWRITTEN_ROLES or role == "label" or number_type) and not types <= _SCALARS - {str}:
        cells = map_distinct(typed, cells)
        types = types_in(cells)
    if types <= _SCALARS - {float} or (types == {float} and math.isfinite(sum(cells))):
        return cells
    return list(map(values.strict_json, cells))


def _typed(role: str | None, number_type: type | None, has_decimal_comma: bool, cell: Any) -> Any:
    if (role in _SECONDS_ROLES or role in _FRAME_ROLES) and (items := values.as_list(cell)) is not None:
        return [_typed(role, number_type, has_decimal_comma, each) for each in items]
    if not isinstance(cell, str):
        return cell
    if role in REWRITTEN_ROLES:
        if values.is_blank(cell):
            return None
        with contextlib.suppress(ValueError):
            number = (values.seconds if role in _SECONDS_ROLES else values.number)(cell, has_decimal_comma)
            return int(number) if number.denominator == 1 and role not in _SECONDS_ROLES else float(number)
    if number_type:
        return number_type(cell.replace(",", ".")) if cell.strip() else None
    return cell.strip() if role == "label" else cell
