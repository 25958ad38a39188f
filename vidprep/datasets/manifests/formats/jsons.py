"""JSON Lines, and JSON: an array of rows, bare or inside an object, or an object keyed by video."""

import dataclasses
import json
import os
import re
from collections.abc import Iterable, Iterator
from itertools import starmap
from typing import IO, Any

from vidprep.datasets.file_kinds import is_video_name
from vidprep.datasets.manifests.columnar import Columns, types_in
from vidprep.datasets.manifests.credentials import without_credentials
from vidprep.datasets.manifests.formats.content import Content, text_writer
from vidprep.datasets.manifests.manifest import Fields, RecordPage, Table
from vidprep.datasets.manifests.nested import is_too_deep
from vidprep.datasets.manifests.spool import pages_of, spooled
from vidprep.datasets.manifests.values import strict_json
from vidprep.errors import OutputError, UsageError

_START = re.compile(r'\s*(\{\s*["}]|\[\s*[{"\]])')
_KEY_COLUMN = "video_id"


@dataclasses.dataclass(frozen=True, slots=True)
class _Envelope:
    outer: Fields | None = None  # the object around the rows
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
    parser = _Parser(content)
    items = ((at, parser.parse(line, at)) for at, line in enumerate(content.lines(), start=1) if line.strip())
    return _table(content, "jsonl", items, _Envelope())


def read_document(content: Content) -> Table:
    rows = _Parser(content).parse("".join(content.lines()), None)
    envelope = _Envelope()
    if isinstance(rows, dict):
        if any(isinstance(each, str) and is_video_name(each) for each in rows.values()):
            return _table(content, "jsonl", [(1, rows)], envelope)
        keys = [key for key, each in rows.items() if isinstance(each, list) and each]
        if len(keys) == 1:
            envelope, rows = _Envelope(without_credentials(rows | {keys[0]: None}), keys[0]), rows[keys[0]]
        elif all(isinstance(each, dict) for each in rows.values()):
            envelope = _Envelope(is_keyed=True)
            rows = [{_KEY_COLUMN: key} | each for key, each in rows.items()]
    if not isinstance(rows, list):
        raise UsageError("it does not hold one array of rows", "save one object a video", path=content.path)
    return _table(content, "json", enumerate(rows, start=1), envelope)


class _Parser:
    def __init__(self, content: Content) -> None:
        self._content = content
        self._decoder = json.JSONDecoder(object_pairs_hook=_object)

    def parse(self, text: str, line: int | None) -> Any:
        try:
            return self._decoder.decode(text)
        except json.JSONDecodeError as error:
            message = f"it is not JSON at column {error.colno} ({error.msg}); correct it"
            raise self._content.fault(line or error.lineno, message) from error
        except (RecursionError, ValueError) as error:
            place = f"{self._content.path}, line {line}" if line else self._content.path
            cause = "it is nested too deeply; flatten it" if isinstance(error, RecursionError) else str(error)
            raise UsageError(cause, path=place) from error


def _object(pairs: list[tuple[str, Any]]) -> Fields:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"an object has '{max(keys, key=keys.count)}' twice; keep one")
    return fields


def _table(content: Content, format: str, items: Iterable[tuple[int, Any]], envelope: _Envelope) -> Table:
    unit = "line" if format == "jsonl" else "item"
    columns: Fields = {}
    fault, is_only_paths = None, True

    def checked() -> Iterator[RecordPage]:
        """A fault waits for the end, since text is one only among objects."""
        nonlocal fault, is_only_paths
        for page in pages_of(items):
            numbers, rows = zip(*page, strict=True)
            types = types_in(rows)
            is_only_paths = is_only_paths and types == {str}
            if not fault and (types != {dict} or is_too_deep(rows)):
                fault = next(filter(None, starmap(_fault_in, page)), None)
            if is_only_paths or not fault:
                fields = Columns(len(rows), {"path": rows}) if is_only_paths else Columns.of(rows)
                columns.update(dict.fromkeys(fields.cells))
                yield RecordPage(numbers, fields)

    records = spooled(checked())
    if is_only_paths:
        envelope = dataclasses.replace(envelope, is_only_paths=True)
    elif fault:
        raise UsageError(f"{content.path}, {unit} {fault}")
    dialect = dataclasses.replace(content.dialect, envelope=envelope)
    return Table(content.path, format, list(columns), records, dialect, unit, False, content.has_stray_bytes)


def _fault_in(number: int, item: object) -> str | None:
    if not isinstance(item, dict):
        return f"{number}: it is no object; write one for each video"
    return f"{number}: it is nested too deeply; flatten it" if is_too_deep(item) else None


def write_lines(table: Table, file: IO[bytes]) -> None:
    # Python's escape for a byte that is not UTF-8 is also JSON's.
    with text_writer(file, table.dialect, errors="backslashreplace") as text:
        for _, fields in table.records:
            text.write(json.dumps(strict_json(fields), ensure_ascii=False) + table.dialect.newline)


def write_document(table: Table, file: IO[bytes]) -> None:
    envelope: _Envelope = table.dialect.envelope
    document: Any = [fields["path"] if envelope.is_only_paths else fields for _, fields in table.records]
    if envelope.is_keyed:
        document = _keyed(document, table.dialect.path_columns[0])
    if envelope.outer is not None:
        document = envelope.outer | {envelope.key: document}
    with text_writer(file, table.dialect, errors="backslashreplace") as text:
        for piece in json.JSONEncoder(ensure_ascii=False, indent=2).iterencode(strict_json(document)):
            text.write(piece.replace("\n", table.dialect.newline))
        text.write(table.dialect.newline)


def _keyed(records: list[Fields], path_column: str) -> Fields:
    """By the outputs' names, since one video can have become several."""
    keyed: Fields = {}
    for fields in records:
        path = str(fields.get(path_column) or fields[_KEY_COLUMN])
        key = path if path_column == _KEY_COLUMN else os.path.splitext(path)[0]
        if key in keyed:
            raise OutputError(
                "two rows have this output, and a keyed manifest can hold one", "remove one", path=path
            )
        keyed[key] = {column: cell for column, cell in fields.items() if column != _KEY_COLUMN}
    return keyed
