"""Temporary SQLite databases, which hold whatever would otherwise take memory for each input."""

import contextlib
import sqlite3
import weakref
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from vidprep.storage.scratch import no_room_for

_CACHE_KIB = 8192
_MAX_SORTED_IN_MEMORY = 1000


def open_scratch(schema: str) -> sqlite3.Connection:
    """Its file has no name, so not even a kill leaves it behind. Nothing is ever committed or synced."""
    database = sqlite3.connect("", isolation_level=None, check_same_thread=False)
    database.executescript(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA temp_store = FILE;"
        f"PRAGMA cache_size = -{_CACHE_KIB}; {schema}; BEGIN"
    )
    return database


@contextlib.contextmanager
def scratch_errors() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise no_room_for("the batch's temporary table", error) from error


def to_blob(text: str) -> bytes:
    """SQLite's text refuses the surrogates in names that are not UTF-8. These bytes sort as the text does."""
    return text.encode("utf-8", "surrogatepass")


def from_blob(blob: bytes) -> str:
    return blob.decode("utf-8", "surrogatepass")


def sort_anywhere(pairs: Iterable[tuple[str, int]]) -> Iterable[tuple[str, int]]:
    """In memory if they are few, and on disk if not. The result can be read more than once."""
    pairs = iter(pairs)
    first = list(islice(pairs, _MAX_SORTED_IN_MEMORY))
    return sorted(first) if len(first) < _MAX_SORTED_IN_MEMORY else _SortedOnDisk(chain(first, pairs))


class _SortedOnDisk:
    def __init__(self, pairs: Iterable[tuple[str, int]]) -> None:
        self._database = open_scratch("CREATE TABLE pairs (text, number)")
        weakref.finalize(self, self._database.close)
        self._database.executemany(
            "INSERT INTO pairs VALUES (?, ?)", ((to_blob(text), number) for text, number in pairs)
        )
        self._database.execute("CREATE INDEX in_order ON pairs (text, number)")

    def __iter__(self) -> Iterator[tuple[str, int]]:
        for blob, number in self._database.execute("SELECT * FROM pairs ORDER BY text, number"):
            yield from_blob(blob), number
