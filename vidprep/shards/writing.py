"""Writes a table, in memory that does not grow with its samples."""

import array
import contextlib
import json
import os
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from vidprep.shards.layout import (
    COLUMNS,
    FORMAT_VERSION,
    MAGIC,
    SIZE_COLUMNS,
    TABLE_NAME,
    TRAILER,
    cells_of,
    size_cells,
)
from vidprep.shards.members import OWN_KEY, Sample, labels_in
from vidprep.shards.summary import Summary
from vidprep.storage.atomic import claim, publish
from vidprep.storage.locations import join

_ROWS_AT_ONCE = 1 << 14
_WRITTEN = (*COLUMNS, *SIZE_COLUMNS)


def write_table(
    folder: str, samples: Iterable[tuple[Sample, Mapping[str, Any]]], note: Mapping[str, Any] | None = None
) -> int:
    """Writes the folder's table, whole or not at all, and returns how many samples it has.

    Each sample comes with what its KEY.json holds. Their order is that of a dataset's items, whatever
    their order in the shards. `note` is any JSON object, which `Table.note` gives back.
    """
    location = join(folder, TABLE_NAME)
    with claim(location) as temporary, contextlib.ExitStack() as stack:
        # Beside the table, as a temporary folder may be memory.
        spools = [stack.enter_context(tempfile.TemporaryFile(dir=temporary.parent)) for _ in _WRITTEN]
        shards: dict[str, int] = {}
        summary = Summary()
        rows = (
            cells_of(sample, shards.setdefault(sample.shard, len(shards)), *summary.add(labels_in(fields)))
            + size_cells(fields.get(OWN_KEY, {}))
            for sample, fields in samples
        )
        count, tops = _spool(rows, spools)
        header = {"samples": count, "shards": len(shards), **summary.as_json(), "note": dict(note or {})}
        with open(temporary, "wb") as file:
            crc = 0
            for part in _parts(header, spools, tops, list(shards)):
                file.write(part)
                crc = zlib.crc32(part, crc)
            file.write(TRAILER.pack(len(part), crc, FORMAT_VERSION, MAGIC))
        publish(temporary, location)
    return count


def _spool(rows: Iterator[tuple[int, ...]], spools: list[Any]) -> tuple[int, list[int]]:
    """Gives the number of rows, and each column's largest value."""
    count, tops = 0, np.zeros(len(_WRITTEN), np.uint64)
    while True:
        cells = array.array("Q")
        for row in islice(rows, _ROWS_AT_ONCE):
            cells.extend(row)
        if not cells:
            return count, tops.tolist()
        block = np.frombuffer(cells, np.uint64).reshape(-1, len(_WRITTEN))
        count, tops = count + len(block), np.maximum(tops, block.max(axis=0))
        for spool, column in zip(spools, block.T, strict=True):
            spool.write(column.tobytes())


def _parts(header: dict[str, Any], spools: list[Any], tops: list[int], shards: list[str]) -> Iterator[bytes]:
    """All that precedes the trailer. The last part is the header."""
    places, offset = {}, 0
    for name, spool, top in zip(_WRITTEN, spools, tops, strict=True):
        width = next(each for each in (0, 1, 2, 4, 8) if top >> (8 * each) == 0)
        places[name] = [offset, width]
        spool.seek(0)
        while width and (data := spool.read(8 * _ROWS_AT_ONCE)):
            yield np.frombuffer(data, np.uint64).astype(f"<u{width}").tobytes()
        size = width * header["samples"]
        yield bytes(-size % 8)
        offset += size + -size % 8
    names = np.array([os.fsencode(each) for each in shards], "S")
    yield names.tobytes()
    yield json.dumps({**header, "columns": places, "shard_names": [offset, names.itemsize]}).encode()
