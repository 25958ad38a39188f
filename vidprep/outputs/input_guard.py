"""Knows which of a batch's inputs lie where its outputs would go."""

import functools
import os
import threading
from collections.abc import Iterable

from vidprep.datasets.items import Input
from vidprep.datasets.naming import whole_name
from vidprep.storage.database import open_scratch
from vidprep.storage.locations import is_url, relative


class InputGuard:
    """Keeps the paths in a temporary database, as there may be millions. Safe in threads."""

    def __init__(self, items: Iterable[Input], folder: str) -> None:
        self._lock = threading.Lock()
        self._database = open_scratch(
            "CREATE TABLE inputs (path BLOB PRIMARY KEY, whole BLOB) WITHOUT ROWID;"
            "CREATE INDEX clips ON inputs (whole) WHERE whole IS NOT NULL"
        )
        self._real_folder = functools.lru_cache(maxsize=1024)(os.path.realpath)
        paths: Iterable[str] = ()
        if is_url(folder):
            paths = (e.path for e in items if is_url(e.path) and relative(e.path, folder) is not None)
        elif os.path.isdir(folder):  # through links, any file can be in it
            paths = (e.path for e in items if not is_url(e.path) and "\0" not in e.path)
        rows = (
            (os.fsencode(e), (whole := whole_name(e)) and os.fsencode(whole)) for e in map(self._real, paths)
        )
        self._database.executemany("INSERT OR IGNORE INTO inputs VALUES (?, ?)", rows)

    def is_input(self, output: str) -> bool:
        return self._find("path", output) is not None and (is_url(output) or os.path.lexists(output))

    def input_named_as_clip_of(self, output: str) -> str | None:
        return self._find("whole", output)

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def _find(self, column: str, output: str) -> str | None:
        if "\0" in output:
            return None
        key = os.fsencode(self._real(output))
        with self._lock:
            found = self._database.execute(f"SELECT path FROM inputs WHERE {column} = ?", (key,)).fetchone()
        return os.fsdecode(found[0]) if found else None

    def _real(self, location: str) -> str:
        if is_url(location):
            return str(location)
        folder, name = os.path.split(location)
        if name in ("", os.curdir, os.pardir) or os.path.islink(location):
            return os.path.realpath(location)
        return os.path.join(self._real_folder(folder), name)
