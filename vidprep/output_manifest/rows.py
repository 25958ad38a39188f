"""The rows of a manifest or of a part.

A manifest has one row a line. A part has one *group* a line: a run's rows for one source, between tabs.
"""

import json
import os
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from vidprep.errors import OutputError

FORMAT_VERSION = 1
#: The status of a tombstone, which deletes the rows with its output, source and list. Only parts hold them.
REMOVED = "removed"

Row = dict[str, Any]

_BOM = b"\xef\xbb\xbf"


class Place(NamedTuple):
    file: IO[bytes]
    offset_bytes: int
    size_bytes: int

    def read(self) -> bytes:
        return os.pread(self.file.fileno(), self.size_bytes, self.offset_bytes)


def read_rows(file: IO[bytes], name: str, *, is_part: bool) -> Iterator[tuple[list[Row], list[Place]]]:
    end = 0
    for number, line in enumerate(file, start=1):
        offset, end = end + len(_BOM) * line.startswith(_BOM), end + len(line)
        text = line.removeprefix(_BOM).rstrip()
        texts = text.split(b"\t") if is_part else [text]
        rows = [row for row in map(_parse, texts) if row]
        if not text or (is_part and not (line.endswith(b"\n") and len(rows) == len(texts))):
            continue  # a kill or a full disk cut the line short
        if not rows:
            raise OutputError(
                f"{name}, line {number}: not a row of vidprep's", "move the file, or use another folder"
            )
        if rows[0]["version"] > FORMAT_VERSION:
            raise OutputError(f"it is of format {rows[0]['version']}", "upgrade vidprep to use it", path=name)
        places = []
        for each in texts:
            places.append(Place(file, offset, len(each)))
            offset += len(each) + 1
        yield rows, places


def _parse(text: bytes) -> Row | None:
    try:
        row: Row = json.loads(text)
        texts = all(isinstance(row[key], str) for key in ("source", "output", "status"))
        return row if texts and isinstance(row["version"], int) else None
    except (ValueError, LookupError, TypeError):
        return None
