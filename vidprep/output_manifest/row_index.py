"""The rows of an output manifest after its parts are applied. Only their offsets are kept, and on disk."""

import json
import os
import threading
from collections.abc import Iterator
from typing import IO

from vidprep.output_manifest.rows import FILTERED, REMOVED, LocatedRow, Row, read_groups
from vidprep.storage.database import open_scratch, to_blob

# `fingerprint` is NULL for a failed or filtered row, and `manifest` is the row's "list", or empty.
_SCHEMA = "CREATE TABLE rows (output, source, manifest, fingerprint, settings, file, offset, size)"
_INSERT = "INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
_DELETE_FAILURES = "DELETE FROM rows WHERE source = ? AND manifest = ? AND fingerprint IS NULL"
# The same item's earlier rows; and, once the output is finished, those of the file that it replaced.
_DELETE_SUPERSEDED = """
DELETE FROM rows INDEXED BY by_output WHERE output = ?1 AND (
    (source = ?2 AND manifest = ?3)
    OR (fingerprint IS NOT NULL AND ?4 IS NOT NULL AND (fingerprint != ?4 OR manifest = ?3))
)
"""
# A row from no manifest adds nothing to one that has labels for the same file.
_DELETE_REDUNDANT = """
DELETE FROM rows WHERE manifest = x'' AND (output, fingerprint) IN (
    SELECT output, fingerprint FROM rows WHERE manifest != x''
)
"""
_ROWS_PER_FETCH = 256


class RowIndex:
    """Any thread may query it. Applying the same parts again, in the same order, changes nothing."""

    def __init__(self, name: str, manifest: IO[bytes] | None, parts: IO[bytes]) -> None:
        """It closes the files. `parts` holds the whole lines of all parts, oldest first."""
        self._files = [parts] if manifest is None else [parts, manifest]
        self._settings = {"{}": 0}  # a number for each, by its JSON
        self._latest: tuple[Row, int] = ({}, 0)
        self._lock = threading.Lock()
        self._database = open_scratch(_SCHEMA)
        try:
            if manifest is not None:
                rows = (row for (row,) in read_groups(manifest, name, is_part=False))
                self._database.executemany(_INSERT, (self._columns(each, 1) for each in rows))
            self._database.execute("CREATE INDEX by_source ON rows (source)")
            if os.fstat(parts.fileno()).st_size:
                self._database.execute("CREATE INDEX by_output ON rows (output)")
                for group in read_groups(parts, name, is_part=True):
                    self._apply(group)
                self._database.execute(_DELETE_REDUNDANT)
        except BaseException:
            self.close()
            raise

    def lines(self) -> Iterator[bytes]:
        """Every row, sorted by output."""
        with self._lock:
            cursor = self._database.execute("SELECT file, offset, size FROM rows ORDER BY output, rowid")
        while True:
            with self._lock:
                lines = [self._read(*each) + b"\n" for each in cursor.fetchmany(_ROWS_PER_FETCH)]
            if not lines:
                return
            yield from lines

    def finished_from(self, source: str) -> list[Row]:
        query = "SELECT file, offset, size FROM rows WHERE source = ? ORDER BY rowid"
        with self._lock:
            if self._files[0].closed:  # a thread that outlived an interrupted batch
                return []
            texts = [self._read(*each) for each in self._database.execute(query, (to_blob(source),))]
        return [row for row in map(json.loads, texts) if row["status"] in ("ok", FILTERED)]

    def settings_counts(self) -> list[tuple[Row, int]]:
        query = "SELECT settings, count(*) FROM rows WHERE fingerprint IS NOT NULL GROUP BY settings"
        texts = list(self._settings)
        with self._lock:
            return [(json.loads(texts[number]), count) for number, count in self._database.execute(query)]

    def close(self) -> None:
        with self._lock:
            for file in self._files:
                file.close()
            self._database.close()

    def _apply(self, group: list[LocatedRow]) -> None:
        entries = [self._columns(each, 0) for each in group]
        added = [entry for entry, each in zip(entries, group, strict=True) if each.row["status"] != REMOVED]
        self._database.executemany(_DELETE_FAILURES, {each[1:3] for each in added})
        self._database.executemany(_DELETE_SUPERSEDED, {each[:4] for each in entries})
        self._database.executemany(_INSERT, added)

    def _columns(self, located: LocatedRow, file: int) -> tuple[object, ...]:
        row, offset_bytes, size_bytes = located
        fingerprint = to_blob(str(row.get("fingerprint"))) if row["status"] == "ok" else None
        manifest = row.get("list")
        names = (
            to_blob(row["output"]),
            to_blob(row["source"]),
            to_blob("" if manifest is None else repr(manifest)),
        )
        settings = self._settings_number(row.get("settings", {}))
        return *names, fingerprint, settings, file, offset_bytes, size_bytes

    def _settings_number(self, settings: Row) -> int:
        if settings != self._latest[0]:  # neighbours mostly share them, and comparing is faster than dumping
            self._latest = settings, self._settings.setdefault(json.dumps(settings), len(self._settings))
        return self._latest[1]

    def _read(self, file: int, offset_bytes: int, size_bytes: int) -> bytes:
        return os.pread(self._files[file].fileno(), size_bytes, offset_bytes)
