"""One module a syntax: bytes to a table, and back. `known` has the datasets' own formats."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import IO

from vidprep.datasets.manifests.formats import delimited, jsons, known, parquet, spaced
from vidprep.datasets.manifests.formats.content import Content, open_content
from vidprep.datasets.manifests.manifest import Table
from vidprep.errors import UsageError, suggest
from vidprep.storage.locations import Place

_SYNTAXES: dict[str, tuple[Callable[[Content], Table], Callable[[Table, IO[bytes]], None]]] = {
    "csv": (delimited.read, delimited.write),
    "tsv": (partial(delimited.read, delimiters="\t"), delimited.write),
    "json": (jsons.read_document, jsons.write_document),
    "jsonl": (jsons.read_lines, jsons.write_lines),
    "parquet": (parquet.read, parquet.write),
    **{name: (partial(spaced.read, format=name), spaced.write) for name in ("kinetics", *spaced.DALI_SPANS)},
}
FORMAT_NAMES = (*_SYNTAXES, *known.FORMATS)


def checked_format(name: str | None) -> str | None:
    if name is not None and name.lower() not in FORMAT_NAMES:
        raise UsageError(f"--manifest-format: '{name}' is no format", suggest(name, FORMAT_NAMES))
    return name and name.lower()


def read_table(path: Place, format: str | None, named: Mapping[str, str], root: str | None) -> Table:
    """Extensions mislead: many a `train.csv` has spaces for commas, and many a `.json` one object a line."""
    with open_content(path, named, root) as content:
        if format in _SYNTAXES and format != "kinetics":  # which also stands for the dataset's own files
            return _SYNTAXES[format][0](content)
        if content.start.startswith(parquet.MAGIC) or content.extension == ".parquet":
            return parquet.read(content)
        if jsons.is_json(content):
            return jsons.read(content)
        if table := known.read_lines(content, format):
            return table
        if format == "kinetics" and "youtube_id" not in "".join(content.head[:1]):
            return spaced.read(content, format)
        return delimited.read(content) if delimited.is_delimited(content) else spaced.read(content)


def write_table(table: Table, file: IO[bytes]) -> None:
    entry = known.FORMATS.get(known.of(table).written_as) or known.of(table)
    if entry.template:
        spaced.write(table, file, entry.template)
    else:
        _SYNTAXES[table.format][1](entry.fold(table), file)
