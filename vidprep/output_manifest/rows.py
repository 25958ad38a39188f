"""The rows of an output manifest, or of a part of a journal.

A manifest has one row a line. A part has one *group* a line: a run's rows for one source, separated by tabs,
so that a torn write loses all of them or none.
"""

import json
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

from vidprep.errors import OutputError

FORMAT_VERSION = 1
#: The status of a tombstone, which deletes the rows with its output, source and list. Only parts hold them.
REMOVED = "removed"
#: The status of what a filter leaves out. Its row keeps the scores for later runs.
FILTERED = "filtered"

Row = dict[str, Any]


class LocatedRow(NamedTuple):
    row: Row
    offset_bytes: int
    size_bytes: int


def group_line(rows: Iterable[Row]) -> bytes:
    texts = (json.dumps({"version": FORMAT_VERSION, **row}, allow_nan=False) for row in rows)
    return "\t".join(texts).encode() + b"\n"


def read_groups(file: IO[bytes], name: str, *, is_part: bool) -> Iterator[list[LocatedRow]]:
    end = 0
    for number, line in enumerate(file, start=1):
        offset, end = end + len(BOM_UTF8) * line.startswith(BOM_UTF8), end + len(line)
        text = line.removeprefix(BOM_UTF8).rstrip()
        texts = text.split(b"\t") if is_part else [text]
        group = []
        for each in texts:
            if row := _parse(each):
                group.append(LocatedRow(row, offset, len(each)))
            offset += len(each) + 1
        if not text or (is_part and len(group) < len(texts)):
            continue  # a crash or a full disk damaged the line
        if not group:
            raise OutputError(
                f"line {number} is not a row of vidprep's", "move the file, or use another folder", path=name
            )
        if (version := group[0].row["version"]) > FORMAT_VERSION:
            raise OutputError(f"it is of format {version}", "upgrade vidprep to use it", path=name)
        yield group


def _parse(text: bytes) -> Row | None:
    try:
        row: Row = json.loads(text)
        has_names = type(row["source"]) is type(row["output"]) is type(row["status"]) is str
        return row if has_names and isinstance(row["version"], int) else None
    except (ValueError, LookupError, TypeError):
        return None
