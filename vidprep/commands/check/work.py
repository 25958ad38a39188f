"""Examines each input in a worker, and gives the verdicts in the inputs' order."""

import contextlib
import dataclasses
import os
import pickle
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from vidprep.commands.check.clips import judge_clips, judge_lengths
from vidprep.commands.check.duplicates import Duplicates
from vidprep.commands.check.examine import Depth, examine
from vidprep.commands.check.facts import Facts
from vidprep.commands.check.findings import Finding, finding
from vidprep.commands.check.judge import judge, judge_error
from vidprep.commands.check.labels import groups_of, judge_subsets
from vidprep.commands.check.opening import open_input
from vidprep.commands.check.result import CheckResult, Policy, conclude, described
from vidprep.commands.check.targets import Targets, judge_for
from vidprep.datasets.items import Job
from vidprep.datasets.lerobot.episodes import Episode, mismatch
from vidprep.datasets.table import ItemTable
from vidprep.errors import VidprepError, collect_warnings
from vidprep.jobs.worker import Outcome, Reporter
from vidprep.read.patterns import Pattern
from vidprep.read.sources import index_of
from vidprep.storage import pickling
from vidprep.storage.fingerprint import content_digest
from vidprep.storage.locations import is_url


class _Task(NamedTuple):
    path: str
    depth: Depth
    hash_whole: bool
    episodes: list[Episode] | None = None  # of a LeRobot dataset


class _Examined(NamedTuple):
    facts: Facts
    size_bytes: int  # a playlist's are those of its segments
    digest: str | None
    findings: list[Finding]


class Checking:
    """Holds a verdict back, on disk, until those before it are in, and all that may be its duplicates."""

    is_remote = False  # nothing is ever done already, so no store is asked about that

    def __init__(
        self,
        table: ItemTable,
        duplicates: Duplicates,
        episodes: Mapping[str, list[Episode]],
        depth: Depth,
        targets: Targets,
        policy: Policy,
        pattern: Pattern | None,
    ) -> None:
        self.function = _examine_one
        self._table, self._duplicates, self._episodes = table, duplicates, episodes
        self._depth, self._targets, self._policy, self._pattern = depth, targets, policy, pattern
        self._held = table.scratch("CREATE TABLE held (number INTEGER PRIMARY KEY, outcome)")
        self._in_order = table.jobs()
        self._due = next(self._in_order, None)

    def jobs(self, largest_first: bool = False) -> Iterator[Job]:
        return self._duplicates.grouped(self._table.jobs())

    def settle(self, job: Job) -> None:
        return None

    def task(self, job: Job, threads: int) -> _Task:
        path = job.input.path
        episodes = None if is_url(path) else self._episodes.get(os.path.abspath(path))
        return _Task(path, self._depth, self._duplicates.needs_digest(job.number), episodes)

    def conclude(self, job: Job, outcome: Outcome) -> Iterator[tuple[int, CheckResult]]:
        digest = outcome.value.digest if isinstance(outcome.value, _Examined) else None
        self._duplicates.note_examined(job, digest)
        self._held.execute("INSERT INTO held VALUES (?, ?)", (job.number, pickling.dumps(outcome)))
        while (due := self._due) and self._duplicates.can_judge(due.number):
            row = self._held.execute("SELECT outcome FROM held WHERE number = ?", (due.number,)).fetchone()
            if row is None:
                return
            self._held.execute("DELETE FROM held WHERE number = ?", (due.number,))
            self._due = next(self._in_order, None)
            yield (
                due.number,
                dataclasses.replace(self._judge(due, pickle.loads(row[0])), items=groups_of(due)),
            )

    def _judge(self, job: Job, outcome: Outcome) -> CheckResult:
        video = job.input
        if not isinstance(outcome.value, _Examined):
            cause = judge_error(video.path, outcome.error, is_crash=True) if outcome.error else outcome.value
            return conclude(video, [cause], self._policy, video.size_bytes)
        facts, size_bytes, digest, findings = outcome.value
        findings += judge(facts) + judge_for(facts, self._targets)
        findings += judge_clips(facts, (each.row for each in job.items if each.row))
        findings += judge_subsets(job) + (judge_lengths(facts, job, self._pattern) if self._pattern else [])
        findings += self._duplicates.judge(job.number, digest)
        return described(
            conclude(video, findings, self._policy, size_bytes), facts, self._targets.costs(facts)
        )


def _examine_one(task: _Task, report: Reporter) -> _Examined | Finding:
    try:
        # Every byte is read, and many twice.
        with contextlib.ExitStack() as stack:
            with collect_warnings() as concerns:
                source, packed_index = stack.enter_context(open_input(task.path, report, download=True))
            facts = examine(source, task.depth, report, packed_index)
            findings = [finding("unread-images", each.cause) for each in concerns if os.path.isdir(task.path)]
            if task.episodes:
                with contextlib.closing(index_of(source, task.depth.index_dir, task.depth.stream)) as index:
                    fault = mismatch(index, task.episodes)
                findings += [finding("episode-mismatch", *fault)] if fault else []
            return _Examined(
                facts, source.size_bytes, content_digest(source) if task.hash_whole else None, findings
            )
    except VidprepError as error:
        return judge_error(task.path, error)
