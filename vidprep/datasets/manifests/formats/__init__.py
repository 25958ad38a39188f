"""One module a format: bytes to a table, and back."""

from collections.abc import Callable, Collection
from typing import IO

from vidprep.datasets.manifests.formats import delimited, jsons, parquet, spaced
from vidprep.datasets.manifests.formats.content import Content
from vidprep.datasets.manifests.formats.output_manifest import OWN_FORMAT
from vidprep.datasets.manifests.manifest import Table
from vidprep.errors import UsageError, suggest
from vidprep.storage.locations import Place

__all__ = ["FORMAT_NAMES", "OWN_FORMAT", "checked_format", "read_table", "write_table"]

_FORMATS: dict[str, tuple[Callable[[Content], Table], Callable[[Table, IO[bytes]], None]]] = {
    "csv": (delimited.read, delimited.write),
    "tsv": (delimited.read_tabs, delimited.write),
    "json": (jsons.read_document, jsons.write_document),
    "jsonl": (jsons.read_lines, jsons.write_lines),
    "parquet": (parquet.read, parquet.write),
    "kinetics": (spaced.read_kinetics, spaced.write),
    "dali": (spaced.read_dali, spaced.write),
    "dali-frames": (spaced.read_dali_frames, spaced.write),
}
FORMAT_NAMES = tuple(_FORMATS)


def checked_format(name: str | None) -> str | None:
    if name is not None and name.lower() not in _FORMATS:
        raise UsageError(f"--manifest-format: '{name}' is no format", suggest(name, _FORMATS))
    return name and name.lower()


def read_table(path: Place, format: str | None, named_columns: Collection[str]) -> Table:
    with Content.open(path, named_columns) as content:
        return _FORMATS[format][0](content) if format else _read_by_content(content)


def write_table(table: Table, file: IO[bytes]) -> None:
    _FORMATS[table.format][1](table, file)


def _read_by_content(content: Content) -> Table:
    """Extensions mislead: many a `train.csv` has spaces for commas, and many a `.json` one object a line."""
    if content.start.startswith(parquet.MAGIC) or content.extension == ".parquet":
        return parquet.read(content)
    if jsons.is_json(content):
        return jsons.read(content)
    return delimited.read(content) if delimited.is_delimited(content) else spaced.read(content)
