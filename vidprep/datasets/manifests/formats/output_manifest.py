"""An output manifest as a manifest of its outputs, also after pandas has filtered it and saved it anew."""

import contextlib
import dataclasses
import json
import os
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from vidprep.datasets.captions import SOURCE_KEY
from vidprep.datasets.file_kinds import is_video_name
from vidprep.datasets.manifests import values
from vidprep.datasets.manifests.folders import class_labels
from vidprep.datasets.manifests.manifest import FACT_KEYS, FACTS_COLUMN, Fields, Table, columns_of, pages_from
from vidprep.datasets.manifests.names import INHERITED_KEY, RESERVED_KEYS
from vidprep.errors import StorageError, UsageError
from vidprep.output_manifest.manifest import MANIFEST_NAME
from vidprep.output_manifest.rows import FILTERED, FORMAT_VERSION, REMOVED
from vidprep.storage import files
from vidprep.storage.locations import absolute, base_name, is_absolute, join, parent
from vidprep.text import count_text

OWN_FORMAT = "vidprep"

_KEYS = frozenset({"version", "source", "output", "status"})
_TELLING_KEYS = frozenset({"source_fingerprint", "source_range", "source_shape", "ffmpeg_version"})
_PANDAS_INDEX = re.compile(r"column_1|Unnamed: [0-9.]+|__index_level_[0-9]+__")
_MOST_PROBED_ROWS = 4


def is_own(table: Table, named_columns: Collection[str]) -> bool:
    """`--column path=source` asks for the sources of a saved copy."""
    columns = set(table.columns)
    if table.format == "json" and {str(row.get("video_id")) for _, row in table.records[:8]} >= _KEYS:
        cause = "it holds an output manifest column by column"  # as pandas' to_json does by default
        raise UsageError(cause, "save it with orient='records', or as CSV", path=table.path)
    first = table.records[0][1] if table.records else {}
    source, output = first.get("source"), str(first.get("output"))
    if not isinstance(source, str) or ("source" in named_columns and _is_copy(table)):
        return False
    is_telling = not _TELLING_KEYS.isdisjoint(columns)
    if is_telling and not (named_columns or "output" in columns):
        cause = "it has rows of an output manifest, but not their `output` column"
        raise UsageError(cause, "keep it, or ask for the sources with --column path=source", path=table.path)
    names_an_output = is_absolute(source) and not is_absolute(output) and is_video_name(base_name(output))
    has_keys = columns >= _KEYS and (is_absolute(source) or not _is_copy(table))
    return "output" in columns and (is_telling or names_an_output or has_keys)


def output_folder_of(table: Table, starts: Sequence[str]) -> str:
    """The folder that a copy's rows start from. The sources can have the very same relative names."""
    if not _is_copy(table) and len(starts) == 1:
        return starts[0]
    rows = [row for _, row in table.records[:: len(table.records) // _MOST_PROBED_ROWS + 1]]
    rows = [row for row in rows if row.get("status", "ok") == "ok"] or [
        next((row for _, row in table.records if row.get("status") == "ok"), {})
    ]
    output = str(rows[0].get("output"))
    joined = [cell for cell in rows[0].values() if isinstance(cell, str) and cell.endswith(f"/{output}")]
    added = [each.removesuffix(output) for each in joined if each != rows[0].get("source")]  # by the user
    for folder in dict.fromkeys([*starts, parent(absolute(starts[0])), os.curdir, *added]):
        with contextlib.suppress(StorageError):
            if any(_is_output_in(folder, row) for row in rows if row):
                return folder
    if not (_is_copy(table) and rows[0]):
        return starts[0]
    raise UsageError(
        f"it has rows of an output manifest, but their outputs, such as {output}, are not in "
        f"{absolute(starts[-1])}",
        "give their folder as --root (root= in Python), or save the rows in that folder",
        path=table.path,
    )


def labels_of(table: Table) -> Table:
    """The rows of finished outputs, with only `output`, their labels and their facts."""
    dropped = RESERVED_KEYS - {"output"} | set(filter(_PANDAS_INDEX.fullmatch, table.columns))
    label_columns = set(table.columns) - dropped - {"output"}
    if SOURCE_KEY in table.columns:
        label_columns -= {"caption", INHERITED_KEY}
    # Rows that no manifest labelled are labelled by their folders, which mirror the sources'.
    by_folder = label_columns <= (set() if "list" in table.columns else {"label", "subset"})
    is_copy = _is_copy(table)
    has_whole_labels = is_copy and all(map(_is_whole_or_blank, table.cells("label")))
    failed = 0

    def finished() -> Iterator[tuple[int, Fields]]:
        nonlocal failed
        for line, row in table.records:
            version = _parsed(row.get("version", FORMAT_VERSION))
            if not isinstance(version, int) or version > FORMAT_VERSION:
                raise table.faults.error(line, f"it is of format {version}", "upgrade vidprep to read it")
            status = row.get("status", "ok")
            failed += status not in ("ok", FILTERED, REMOVED)
            if status != "ok" or _parsed(row.get("unlisted")):
                continue
            fields = {key: value for key, value in row.items() if key not in dropped}
            facts = tuple(map(row.get, FACT_KEYS))
            if is_copy:
                fields, facts = _restored(fields, has_whole_labels), tuple(map(_parsed, facts))
            if by_folder and not is_absolute(output := str(fields.get("output"))):
                by_name = class_labels(output.rpartition("/")[0])
                fields |= {key: name for key, name in by_name.items() if fields.get(key) in (None, "")}
            fields[FACTS_COLUMN] = facts
            yield line, fields

    columns, records = columns_of(pages_from(finished()))
    columns = [each for each in columns if each != FACTS_COLUMN]
    warnings = [f"{table.path}: {count_text(failed, 'failed row')} left out"] if failed else []
    return dataclasses.replace(table, format=OWN_FORMAT, columns=columns, records=records, warnings=warnings)


def _is_copy(table: Table) -> bool:
    return base_name(table.path) != MANIFEST_NAME


def _is_output_in(folder: str, row: Fields) -> bool:
    path = join(folder, str(row["output"]))
    if str(absolute(path)) == row["source"] or not files.exists(path):
        return False
    entry, size_bytes = files.stat(path), _parsed(row.get("bytes"))
    is_as_written = entry is None or size_bytes in (None, entry.size_bytes)
    return is_as_written or files.is_file(join(folder, MANIFEST_NAME))


def _restored(fields: Fields, has_whole_labels: bool) -> Fields:
    """CSV spells lists as text, and one empty cell makes pandas turn a column of integers into floats."""
    for key, cell in fields.items():
        if isinstance(cell, str) and key != "caption" and (items := values.as_list(cell)) is not None:
            fields[key] = items
        elif key == "label" and has_whole_labels and not values.is_blank(cell):
            fields[key] = cell.removesuffix(".0") if isinstance(cell, str) else int(cell)
    return fields


def _is_whole_or_blank(cell: object) -> bool:
    return values.is_blank(cell) or re.fullmatch(r"-?[0-9]+(\.0)?", str(cell)) is not None


def _parsed(cell: Any) -> Any:
    """One of vidprep's own values, however pandas has spelt it."""
    if cell is None or type(cell) is int:
        return cell
    if values.is_blank(cell):
        return None
    if isinstance(cell, str):
        with contextlib.suppress(ValueError):
            cell = json.loads(cell.lower())
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
