"""Finds inputs with the same bytes. Only files that agree in size and fingerprint are hashed whole."""

import contextlib
from collections.abc import Iterable, Iterator

from vidprep.commands.check.findings import Finding, finding
from vidprep.commands.check.labels import use_of
from vidprep.commands.check.opening import open_input
from vidprep.datasets.items import Job
from vidprep.datasets.table import ItemTable
from vidprep.errors import VidprepError, is_outage
from vidprep.jobs.executor import Execution, open_executor
from vidprep.jobs.worker import Reporter
from vidprep.shards.samples import PackedVideo
from vidprep.storage.fingerprint import fingerprint

_FILES_A_TASK = 64

# Lookalikes are files that may be identical. Those of a group share a `likeness`.
_SCHEMA = """
CREATE TABLE files (number INTEGER PRIMARY KEY, size);
CREATE TABLE prints (number INTEGER PRIMARY KEY, print);
CREATE TABLE unknown_sizes (size PRIMARY KEY);
CREATE TABLE lookalikes (number INTEGER PRIMARY KEY, likeness, digest, rank);
CREATE INDEX by_likeness ON lookalikes (likeness, number);
CREATE INDEX by_digest ON lookalikes (digest, rank, number);
CREATE TABLE groups (likeness PRIMARY KEY, first, unexamined)
"""


class Duplicates:
    """Files are known by their jobs' numbers. All is kept on disk."""

    def __init__(self, table: ItemTable) -> None:
        self._table, self._database = table, table.scratch(_SCHEMA)
        self._execute, self._input = self._database.execute, table.input_at

    def find_lookalikes(self, execution: Execution) -> None:
        jobs = (job for job in self._table.jobs() if job.input.size_bytes and not _is_packed_clip(job))
        self._database.executemany(
            "INSERT INTO files VALUES (?, ?)", ((job.number, job.input.size_bytes) for job in jobs)
        )
        self._execute(
            "DELETE FROM files WHERE size IN (SELECT size FROM files GROUP BY 1 HAVING count(*) = 1)"
        )
        count, first = self._execute("SELECT count(*), min(number) FROM files").fetchone()
        if not count:
            return
        with (
            open_executor(execution, -(-count // _FILES_A_TASK), reads=[self._input(first).path]) as executor,
            contextlib.closing(executor.run(_fingerprints, self._tasks())) as running,
        ):
            for task, outcome in running:
                self._database.executemany("INSERT INTO prints VALUES (?, ?)", (outcome.value or {}).items())
                for number in task if outcome.error else ():  # so only sizes can rule them out
                    size_bytes = self._input(number).size_bytes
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
        """A group's files come together, so that its first does not wait long."""
        for job in jobs:
            if not (group := self._group_of(job.number)):
                yield job
            elif group[1] == job.number:
                query = "SELECT number FROM lookalikes WHERE likeness = ? ORDER BY number"
                for (number,) in self._execute(query, group[:1]):
                    yield self._table.job_at(number)

    def needs_digest(self, number: int) -> bool:
        return self._group_of(number) is not None

    def note_examined(self, job: Job, digest: str | None) -> None:
        if group := self._group_of(job.number):
            query = "UPDATE lookalikes SET digest = ?, rank = ? WHERE number = ?"
            self._execute(query, (digest, use_of(job), job.number))
            self._execute("UPDATE groups SET unexamined = unexamined - 1 WHERE likeness = ?", group[:1])

    def can_judge(self, number: int) -> bool:
        group = self._group_of(number)
        return not (group and group[2])

    def judge(self, number: int, digest: str | None) -> list[Finding]:
        """Of identical files the first is the one to keep, unless another is held out for evaluation."""
        query = "SELECT number, rank FROM lookalikes WHERE digest = ? ORDER BY rank, number LIMIT 2"
        same = self._execute(query, (digest,)).fetchall() if digest else []
        if len(same) < 2:
            return []
        original, second = (str(self._input(each).path) for each, _ in same)
        if number != same[0][0]:
            (rank,) = self._execute("SELECT rank FROM lookalikes WHERE number = ?", (number,)).fetchone()
            why = ", which is held out for evaluation" if same[0][1] < rank else ""
            return [
                finding("duplicate", f"it is a byte-identical duplicate of {original}{why}", other=original)
            ]
        (count,) = self._execute("SELECT count(*) FROM lookalikes WHERE digest = ?", (digest,)).fetchone()
        more = f" and {count - 2:,} more" if count > 2 else ""
        return [finding("duplicated", f"its bytes are duplicated in {second}{more}", other=second)]

    def _tasks(self) -> Iterator[dict[int, str]]:
        rows = self._execute("SELECT number FROM files ORDER BY number")
        while page := rows.fetchmany(_FILES_A_TASK):
            yield {number: self._input(number).path for (number,) in page}

    def _group_of(self, number: int) -> tuple[str | int, int, int] | None:
        query = "SELECT groups.* FROM lookalikes JOIN groups USING (likeness) WHERE number = ?"
        group: tuple[str | int, int, int] | None = self._execute(query, (number,)).fetchone()
        return group


def _is_packed_clip(job: Job) -> bool:
    """The clips of one video each hold all of its bytes."""
    return isinstance(job.input.path, PackedVideo) and job.input.path.sample.span is not None


def _fingerprints(paths: dict[int, str], report: Reporter) -> dict[int, str]:
    prints = {}
    for number, path in paths.items():
        try:
            with open_input(path, report, download=False) as (source, _):
                prints[number] = fingerprint(source)
        except VidprepError as error:  # the file fails later, by name, unless its store is back by then
            if is_outage(error):
                raise
    return prints
