"""Finds inputs with the same bytes. Only files that agree in size and fingerprint are hashed whole."""

import contextlib
import hashlib
import pickle
from collections.abc import Iterable, Iterator

from vidprep.commands.check.findings import Finding, finding
from vidprep.datasets.inputs import Input
from vidprep.datasets.table import Job
from vidprep.errors import StorageError, VidprepError
from vidprep.jobs.executor import Execution, open_executor
from vidprep.jobs.worker import Reporter
from vidprep.read.sources import watched_source
from vidprep.storage.database import open_scratch
from vidprep.storage.fingerprint import fingerprint
from vidprep.storage.source import ByteSource

_CHUNK_BYTES = 1 << 20
_FILES_A_TASK = 64

# Lookalikes are files that may be identical. Those of a group share a `likeness`.
_SCHEMA = """
CREATE TABLE files (number INTEGER PRIMARY KEY, size, item);
CREATE TABLE prints (number INTEGER PRIMARY KEY, print);
CREATE TABLE unknown_sizes (size PRIMARY KEY);
CREATE TABLE lookalikes (number INTEGER PRIMARY KEY, likeness, digest);
CREATE INDEX by_likeness ON lookalikes (likeness, number);
CREATE INDEX by_digest ON lookalikes (digest, number);
CREATE TABLE groups (likeness PRIMARY KEY, first, unexamined)
"""


class Duplicates:
    """Files are known by their jobs' numbers. All is kept on disk."""

    def __init__(self) -> None:
        self._database = open_scratch(_SCHEMA)
        self._execute = self._database.execute

    def close(self) -> None:
        self._database.close()

    def find_lookalikes(self, jobs: Iterable[Job], execution: Execution) -> None:
        self._database.executemany(
            "INSERT INTO files VALUES (?, ?, ?)",
            (
                (job.number, job.input.size_bytes, pickle.dumps(job.input))
                for job in jobs
                if job.input.size_bytes
            ),
        )
        self._execute(
            "DELETE FROM files WHERE size IN (SELECT size FROM files GROUP BY 1 HAVING count(*) = 1)"
        )
        count, first = self._execute("SELECT count(*), min(number) FROM files").fetchone()
        if not count:
            return
        with (
            open_executor(execution, -(-count // _FILES_A_TASK), reads=[self._item(first).path]) as executor,
            contextlib.closing(executor.run(_fingerprints, self._tasks())) as running,
        ):
            for task, outcome in running:
                self._database.executemany("INSERT INTO prints VALUES (?, ?)", (outcome.value or {}).items())
                for number in task if outcome.error else ():  # so only sizes can rule them out
                    size_bytes = self._item(number).size_bytes
                    self._execute("INSERT OR IGNORE INTO unknown_sizes VALUES (?)", (size_bytes,))
        self._execute(
            "INSERT INTO lookalikes (number, likeness) "
            "SELECT number, CASE WHEN size IN unknown_sizes THEN size ELSE print END "
            "FROM files LEFT JOIN prints USING (number)"
        )
        self._execute(
            "INSERT INTO groups SELECT likeness, min(number), count(*) FROM lookalikes "
            "WHERE likeness IS NOT NULL GROUP BY 1 HAVING count(*) > 1"
        )

    def grouped(self, jobs: Iterable[Job]) -> Iterator[Job]:
        """A group's files come together, so that its first does not wait long. They lose their requests."""
        for job in jobs:
            if not (group := self._group_of(job.number)):
                yield job
            elif group[1] == job.number:
                query = "SELECT number FROM lookalikes WHERE likeness = ? ORDER BY number"
                for (number,) in self._execute(query, group[:1]):
                    item = self._item(number)
                    yield Job(number, item, item.name, [])

    def needs_digest(self, number: int) -> bool:
        return self._group_of(number) is not None

    def note_examined(self, number: int, digest: bytes | None) -> None:
        if group := self._group_of(number):
            self._execute("UPDATE lookalikes SET digest = ? WHERE number = ?", (digest, number))
            self._execute("UPDATE groups SET unexamined = unexamined - 1 WHERE likeness = ?", group[:1])

    def can_judge(self, number: int) -> bool:
        group = self._group_of(number)
        return not (group and group[2])

    def judge(self, number: int, digest: bytes | None) -> list[Finding]:
        """The first of identical files is the one to keep."""
        query = "SELECT number FROM lookalikes WHERE digest = ? ORDER BY number LIMIT 2"
        same = [each for (each,) in self._execute(query, (digest,))] if digest else []
        if len(same) < 2:
            return []
        original, second = (str(self._item(each).path) for each in same)
        if number != same[0]:
            return [finding("duplicate", f"it is a byte-identical duplicate of {original}", other=original)]
        (count,) = self._execute("SELECT count(*) FROM lookalikes WHERE digest = ?", (digest,)).fetchone()
        more = f" and {count - 2:,} more" if count > 2 else ""
        return [finding("duplicated", f"its bytes are duplicated in {second}{more}", other=second)]

    def _tasks(self) -> Iterator[dict[int, str]]:
        rows = self._execute("SELECT number, item FROM files ORDER BY number")
        while page := rows.fetchmany(_FILES_A_TASK):
            yield {number: pickle.loads(item).path for number, item in page}

    def _item(self, number: int) -> Input:
        (pickled,) = self._execute("SELECT item FROM files WHERE number = ?", (number,)).fetchone()
        item: Input = pickle.loads(pickled)
        return item

    def _group_of(self, number: int) -> tuple[str | int, int, int] | None:
        query = "SELECT groups.* FROM lookalikes JOIN groups USING (likeness) WHERE number = ?"
        group: tuple[str | int, int, int] | None = self._execute(query, (number,)).fetchone()
        return group


def digest_of(source: ByteSource) -> bytes:
    digest = hashlib.sha256()
    for offset in range(0, source.size_bytes, _CHUNK_BYTES):
        digest.update(source.read(offset, _CHUNK_BYTES))
    return digest.digest()


def _fingerprints(paths: dict[int, str], report: Reporter) -> dict[int, str]:
    prints = {}
    for number, path in paths.items():
        try:
            with watched_source(path, report) as source:
                prints[number] = fingerprint(source)
        except VidprepError as error:  # the file fails later, by name, unless its store is back by then
            if isinstance(error, StorageError) and error.is_outage:
                raise
    return prints
