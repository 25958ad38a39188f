"""Which rows of a manifest and its parts still stand. Only their places are kept, and those on disk."""

import json
import threading
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import IO, NamedTuple

from vidprep.output_manifest.rows import Place, Row, read_rows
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
            if is_part:
                failures = {(entries[0].source, each.listing) for each in entries}
                self._database.executemany(_OUTDATED_FAILURES, failures)
                self._database.executemany(_OUTDATED_BY_OUTPUT, [each._asdict() for each in set(entries)])
            self._database.executemany(
                "INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)",
                [
                    (*entry, len(self._files) - 1, place.offset_bytes, place.size_bytes)
                    for entry, place in zip(entries, places, strict=True)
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
    """The rows of a manifest's finished outputs, for any thread. It closes the file."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file, self._lock = file, threading.Lock()
        self._settings: Counter[str] = Counter()  # as JSON

        def places() -> Iterator[tuple[bytes, int, int]]:
            for (row,), (place,) in read_rows(file, name, is_part=False):
                if row["status"] == "ok":
                    self._settings[json.dumps(row.get("settings", {}))] += 1
                    yield to_blob(row["source"]), place.offset_bytes, place.size_bytes

        self._database = open_scratch("CREATE TABLE places (source, offset, size)")
        try:
            self._database.executemany("INSERT INTO places VALUES (?, ?, ?)", places())
            self._database.execute("CREATE INDEX by_source ON places (source, offset, size)")
        except BaseException:
            self.close()
            raise

    def of(self, source: str) -> list[Row]:
        with self._lock:
            if self._file.closed:
                return []
            query = "SELECT offset, size FROM places WHERE source = ? ORDER BY offset"
            texts = [
                Place(self._file, *each).read() for each in self._database.execute(query, (to_blob(source),))
            ]
        return [json.loads(each) for each in texts]

    def settings_counts(self) -> list[tuple[Row, int]]:
        return [(json.loads(text), count) for text, count in self._settings.items()]

    def close(self) -> None:
        with self._lock:
            self._file.close()
            self._database.close()


def _entry(row: Row) -> _Entry:
    fingerprint = to_blob(str(row.get("fingerprint"))) if row["status"] == "ok" else None
    return _Entry(to_blob(row["output"]), to_blob(row["source"]), json.dumps(row.get("list")), fingerprint)
