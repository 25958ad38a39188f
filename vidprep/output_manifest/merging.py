"""Which rows of a manifest and its parts still stand. Only their places are kept, and those on disk."""

import json
import threading
from collections import Counter
from collections.abc import Iterator
from itertools import count, groupby
from typing import IO, NamedTuple

from vidprep.output_manifest.rows import REMOVED, Place, Row, read_rows
from vidprep.storage.database import open_scratch, to_blob

_OUTDATED_FAILURES = "DELETE FROM entries WHERE fingerprint IS NULL AND source = ? AND listing = ?"
# Labels that were rewritten for a file go with that file.
_OUTDATED_BY_OUTPUT = """
DELETE FROM entries WHERE output = :output AND (
    (source = :source AND listing = :listing)
    OR (
        fingerprint IS NOT NULL AND :fingerprint IS NOT NULL
        AND (fingerprint != :fingerprint OR listing = :listing)
    )
)
"""
_NO_LISTING = json.dumps(None)


class _Entry(NamedTuple):
    output: bytes
    source: bytes
    listing: str
    fingerprint: bytes | None  # None if it failed


class LatestRows:
    """Taking the same parts again, in the same order, changes nothing. The files must stay open."""

    def __init__(self) -> None:
        self._files: list[IO[bytes]] = []
        self._database = open_scratch(
            "CREATE TABLE entries (output, source, listing, fingerprint, file, offset, size);"
            "CREATE INDEX by_output ON entries (output);"
            "CREATE INDEX failures ON entries (source) WHERE fingerprint IS NULL"
        )

    def close(self) -> None:
        self._database.close()

    def take(self, file: IO[bytes], name: str, *, is_part: bool) -> None:
        self._files.append(file)
        for rows, places in read_rows(file, name, is_part=is_part):
            entries = [_entry(row) for row in rows]
            added = [each for each in zip(rows, entries, places, strict=True) if each[0]["status"] != REMOVED]
            if is_part:
                failures = {(entry.source, entry.listing) for _, entry, _ in added}
                self._database.executemany(_OUTDATED_FAILURES, failures)
                self._database.executemany(_OUTDATED_BY_OUTPUT, [each._asdict() for each in set(entries)])
            self._database.executemany(
                "INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)",
                [
                    (*entry, len(self._files) - 1, place.offset_bytes, place.size_bytes)
                    for _, entry, place in added
                ],
            )

    def lines(self) -> Iterator[bytes]:
        """By output. A row with no labels adds nothing to one that has them."""
        query = (
            "SELECT output, listing != ?, fingerprint, file, offset, size FROM entries ORDER BY output, rowid"
        )
        for _, group in groupby(self._database.execute(query, (_NO_LISTING,)), key=lambda entry: entry[0]):
            entries = list(group)
            labelled = {fingerprint for _, is_listed, fingerprint, *_ in entries if is_listed and fingerprint}
            for _, is_listed, fingerprint, file, offset_bytes, size_bytes in entries:
                if is_listed or fingerprint not in labelled:
                    yield Place(self._files[file], offset_bytes, size_bytes).read() + b"\n"


class RowsBySource:
    """An index of a manifest's rows, for any thread. It closes the file."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file, self._lock = file, threading.Lock()
        self._settings: Counter[str] = Counter()  # as JSON

        def places() -> Iterator[tuple[bytes, bytes, bool, int, int]]:
            for (row,), (place,) in read_rows(file, name, is_part=False):
                if row["status"] == "ok":
                    self._settings[json.dumps(row.get("settings", {}))] += 1
                names = to_blob(row["source"]), to_blob(row["output"])
                yield *names, row["status"] == "ok", place.offset_bytes, place.size_bytes

        self._database = open_scratch("CREATE TABLE places (source, output, is_ok, offset, size)")
        try:
            self._database.executemany("INSERT INTO places VALUES (?, ?, ?, ?, ?)", places())
            self._database.execute("CREATE INDEX by_source ON places (source, is_ok, offset, size)")
        except BaseException:
            self.close()
            raise

    def of(self, source: str) -> list[Row]:
        with self._lock:
            if self._file.closed:
                return []
            query = "SELECT offset, size FROM places WHERE source = ? AND is_ok = 1 ORDER BY offset"
            texts = [
                Place(self._file, *each).read() for each in self._database.execute(query, (to_blob(source),))
            ]
        return [json.loads(each) for each in texts]

    def has_output(self, name: str) -> bool:
        with self._lock:
            self._database.execute("CREATE INDEX IF NOT EXISTS by_output ON places (output, is_ok)")
            query = "SELECT 1 FROM places WHERE output = ? AND is_ok = 1"
            return self._database.execute(query, (to_blob(name),)).fetchone() is not None

    def rows(self) -> Iterator[Row]:
        for number in count(1):
            with self._lock:
                query = "SELECT offset, size FROM places WHERE rowid = ?"
                if not (place := self._database.execute(query, (number,)).fetchone()):
                    return
                text = Place(self._file, *place).read()
            yield json.loads(text)

    def settings_counts(self) -> list[tuple[Row, int]]:
        return [(json.loads(text), rows) for text, rows in self._settings.items()]

    def close(self) -> None:
        with self._lock:
            self._file.close()
            self._database.close()


def _entry(row: Row) -> _Entry:
    fingerprint = to_blob(str(row.get("fingerprint"))) if row["status"] == "ok" else None
    return _Entry(to_blob(row["output"]), to_blob(row["source"]), json.dumps(row.get("list")), fingerprint)
