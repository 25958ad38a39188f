"""`--show-manifest`: how manifests were understood, before any work depends on that."""

import json
from collections.abc import Iterable
from typing import Any

from vidprep.cli import console
from vidprep.datasets.items import ITEM_KEYS
from vidprep.datasets.manifests import Manifest, ManifestRow, labels_as_given
from vidprep.text import count_text, printable

_SHOWN_ROWS = 5
_CELL_WIDTH = 60


def show_manifests(manifests: Iterable[Manifest], *, as_json: bool) -> None:
    for manifest in manifests:
        console.problems(manifest.warnings)
        (console.out_json if as_json else _print)(_description(manifest))


def _description(manifest: Manifest) -> dict[str, Any]:
    return {
        "manifest": str(manifest.path),
        "format": manifest.known or manifest.format,
        "rows": len(manifest.rows),
        "columns": {each: manifest.roles.get(each) for each in manifest.columns},
        "first_rows": [_row(manifest, each) for each in manifest.rows[:_SHOWN_ROWS]],
        "bad_rows": [str(error) for _, error in manifest.faults.errors()],
    }


def _row(manifest: Manifest, row: ManifestRow) -> dict[str, Any]:
    labels, span = labels_as_given(manifest, row, ITEM_KEYS), row.span
    return {
        "video": str(row.path),
        "start": span and float(span.start),
        "end": span and span.end and float(span.end),
        "unit": span and span.unit,
        **{key: labels.get(key) for key in ("subset", "label", "caption")},
    }


def _print(shown: dict[str, Any]) -> None:
    rows, bad = shown["first_rows"], shown["bad_rows"]
    counts = count_text(shown["rows"], "row") + (f", and {count_text(len(bad), 'bad row')}" if bad else "")
    console.out(printable(f"{shown['manifest']}: format {shown['format']}, {counts}") + "\n")
    columns = enumerate(shown["columns"].items(), start=1)
    console.table(["", "column", "role"], [(number, name, role or "-") for number, (name, role) in columns])
    console.out()
    keys = [key for key in rows[0] if any(row[key] is not None for row in rows)]
    console.table(keys, [[row["video"], *(_cell(row[key]) for key in keys[1:])] for row in rows])
    console.out()
    for each in bad:
        console.out(printable(each))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.10g}"
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value)
    return text if len(text) <= _CELL_WIDTH else text[: _CELL_WIDTH - 1] + "…"
