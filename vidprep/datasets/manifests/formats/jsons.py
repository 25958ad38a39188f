"""JSON Lines, and JSON: an array of rows or an object keyed by video, each bare or inside an object."""

import collections
import json
import os
import re
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

from vidprep.datasets.file_kinds import is_video_name
from vidprep.datasets.manifests.columnar import Columns, types_in
from vidprep.datasets.manifests.credentials import without_credentials
from vidprep.datasets.manifests.formats.content import Content, text_writer
from vidprep.datasets.manifests.manifest import Fields, RecordPage, Table, columns_of
from vidprep.datasets.manifests.nested import is_too_deep
from vidprep.datasets.manifests.spool import pages_of
from vidprep.datasets.manifests.values import strict_json
from vidprep.errors import OutputError, UsageError

_START = re.compile(r'\s*(\{\s*["}]|\[\s*[{"\]])')
_KEY_COLUMN = "video_id"
_TOO_DEEP = ("it is nested too deeply", "flatten it")


class Envelope(NamedTuple):
    outer: Fields  # the object around the rows, if any
    key: str = ""  # under which it holds them
    is_keyed: bool = False
    is_only_paths: bool = False


def is_json(content: Content) -> bool:
    start = "".join(line[:100] for line in content.head)
    return content.extension in (".json", ".jsonl", ".ndjson") or _START.match(start) is not None


def read(content: Content) -> Table:
    first, *others = [line.strip() for line in content.head if line.strip()] or [""]
    if content.extension in (".jsonl", ".ndjson") or not first:
        is_lines = not first.startswith("[")
    else:
        is_lines = bool(others) and first.startswith("{") and first.endswith("}")
    return read_lines(content) if is_lines else read_document(content)


def read_lines(content: Content) -> Table:
    def items() -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(content.lines(), start=1):
            try:
                if line.strip():
                    yield number, _decode_line(line)
            except (RecursionError, ValueError) as error:
                content.faults.add(number, *_problem(error))

    return _table(content, "jsonl", items(), Envelope({}))


def read_document(content: Content) -> Table:
    text, envelope = "".join(content.lines()), Envelope({})
    try:
        rows = _DECODER.decode(text)
    except (RecursionError, ValueError) as error:
        raise content.faults.error(getattr(error, "lineno", None), *_problem(error)) from error
    del text
    if isinstance(rows, dict):
        if any(isinstance(each, str) and is_video_name(each) for each in rows.values()):
            return _table(content, "jsonl", [(1, rows)], envelope)
        keys = [key for key, each in rows.items() if isinstance(each, list) and each]
        keys = [key for key in ("database", "videos") if isinstance(rows.get(key), dict | list)] or keys
        if len(keys) == 1:
            envelope, rows = Envelope(without_credentials(rows | {keys[0]: None}), keys[0]), rows[keys[0]]
    if isinstance(rows, dict) and 2 * sum(isinstance(each, dict) for each in rows.values()) > len(rows):
        envelope = envelope._replace(is_keyed=True)
        rows = [{_KEY_COLUMN: key} | each if isinstance(each, dict) else None for key, each in rows.items()]
    if not isinstance(rows, list):
        raise UsageError("it does not hold one array of rows", "save one object a video", path=content.path)
    content.faults.unit = "item"
    return _table(content, "json", enumerate(rows, start=1), envelope)


def _object(pairs: list[tuple[str, Any]]) -> Fields:
    if len(fields := dict(pairs)) < len(pairs):
        ((key, _),) = collections.Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has '{key}' twice")
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_object)


def _decode_line(line: str) -> Any:
    """`decode` spends a quarter of its time on looking for spaces around the value."""
    if line[0] == "{":
        row, end = _DECODER.raw_decode(line)
        if line[end:] in ("\n", "\r\n"):
            return row
    return _DECODER.decode(line)


def _problem(error: Exception) -> tuple[str, str]:
    if isinstance(error, json.JSONDecodeError):
        return f"it is not JSON at column {error.colno} ({error.msg})", "correct it"
    return _TOO_DEEP if isinstance(error, RecursionError) else (str(error), "correct it")


def _table(content: Content, format: str, items: Iterable[tuple[int, Any]], envelope: Envelope) -> Table:
    is_only_paths = None

    def is_row(number: int, item: object) -> bool:
        if not isinstance(item, dict):
            content.faults.add(number, "it is no object", "write one for each video")
        elif is_too_deep(item):
            content.faults.add(number, *_TOO_DEEP)
        return isinstance(item, dict) and not is_too_deep(item)

    def pages() -> Iterator[RecordPage]:
        nonlocal is_only_paths
        for page in pages_of(items):
            rows = [row for _, row in page]
            is_only_paths = types_in(rows) == {str} if is_only_paths is None else is_only_paths
            if is_only_paths:
                page = [(number, {"path": row}) for number, row in page]
            elif types_in(rows) != {dict} or is_too_deep(rows):
                page = [each for each in page if is_row(*each)]
            yield RecordPage([number for number, _ in page], Columns.of([row for _, row in page]))

    columns, records = columns_of(pages())
    return content.table(
        format, columns, records, envelope=envelope._replace(is_only_paths=bool(is_only_paths))
    )


def write_lines(table: Table, file: IO[bytes]) -> None:
    # Python's escape for a byte that is not UTF-8 is also JSON's.
    with text_writer(file, table.dialect, errors="backslashreplace") as text:
        for _, fields in table.records:
            text.write(json.dumps(strict_json(fields), ensure_ascii=False) + table.dialect.newline)


def write_document(table: Table, file: IO[bytes]) -> None:
    envelope: Envelope = table.dialect.envelope
    document: Any = [fields["path"] if envelope.is_only_paths else fields for _, fields in table.records]
    if envelope.is_keyed:
        document = _keyed(document, table.dialect.path_columns[0])
    if envelope.outer:
        document = envelope.outer | {envelope.key: document}
    with text_writer(file, table.dialect, errors="backslashreplace") as text:
        for piece in json.JSONEncoder(ensure_ascii=False, indent=2).iterencode(strict_json(document)):
            text.write(piece.replace("\n", table.dialect.newline))
        text.write(table.dialect.newline)


def _keyed(records: list[Fields], path_column: str) -> Fields:
    """By the outputs' names, since one video can have become several. Rows of one clip join their lists."""
    keyed: Fields = {}
    for fields in records:
        path = str(fields.get(path_column) or fields[_KEY_COLUMN])
        key = path if path_column == _KEY_COLUMN else os.path.splitext(path)[0]
        row = {column: cell for column, cell in fields.items() if column != _KEY_COLUMN}
        for column, cell in keyed.get(key, {}).items():
            if isinstance(cell, list) and len(row.get(column) or ()) == 1:
                row[column] = cell + row[column]
            elif cell != row.get(column):
                cause = "two rows have this output, and a keyed manifest can hold one"
                raise OutputError(cause, "remove one", path=path)
        keyed[key] = row
    return keyed
