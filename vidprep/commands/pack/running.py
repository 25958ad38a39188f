"""Runs one task for each shard that is not finished, and gives a result for each sample."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from vidprep.commands.pack.contents import error_text, try_item
from vidprep.commands.pack.folder import Folder
from vidprep.commands.pack.layout import Shard
from vidprep.commands.pack.model import PackResult
from vidprep.commands.pack.task import ShardTask, pack_shard
from vidprep.jobs.executor import Executor
from vidprep.jobs.progress import OnProgress, Progress
from vidprep.jobs.worker import Outcome
from vidprep.storage.atomic import remove_leftovers
from vidprep.storage.locations import join


class Run:
    def __init__(
        self,
        folder: Folder,
        output: str,
        shards: Sequence[Shard],
        on_result: Callable[[int, PackResult], None],
        on_progress: OnProgress | None,
    ) -> None:
        """`output` is the folder as the user spelt it."""
        self._folder, self._output, self._on_result, self._on_progress = (
            folder,
            output,
            on_result,
            on_progress,
        )
        self._shards = {each.name: each for each in shards}
        self._done = Progress(
            0, sum(each.samples for each in shards), 0, sum(each.size_bytes for each in shards)
        )
        self._partial_bytes: dict[str, int] = {}

    def pack(self, executor: Executor) -> None:
        self._tell()
        killed = []
        with contextlib.closing(executor.run(pack_shard, self._unfinished(), self._advance)) as running:
            for task, outcome in running:
                if outcome.was_killed:
                    killed.append(task.name)
                else:
                    self._conclude(task, outcome)
        for name in killed:
            self._pack_without_the_cause(self._folder.task(self._shards[name]), executor)
        if killed:
            remove_leftovers(self._output)

    def _unfinished(self) -> Iterator[ShardTask]:
        for task, standing in self._folder.standings(only_mine=True):
            note = standing.note if standing.fulfils(task.plan) and not task.settings.overwrite else None
            if note and not any("error" in each for each in note["samples"]):
                self._conclude(task, Outcome((note, True)))
            else:
                yield task

    def _pack_without_the_cause(self, task: ShardTask, executor: Executor) -> None:
        """A video that crashes or stalls a worker must not take its shard with it, so each is tried alone."""
        trials = ((item, task.settings.index_dir) for item in task.items)
        with contextlib.closing(executor.run(try_item, trials)) as running:
            refused = {item.key: error_text(item, each.error) for (item, _), each in running if each.error}
        again = [dataclasses.replace(task, refused=refused)]
        with contextlib.closing(executor.run(pack_shard, again, self._advance)) as packing:
            for _, outcome in packing:
                self._conclude(task, outcome)

    def _conclude(self, task: ShardTask, outcome: Outcome) -> None:
        location, told = str(join(self._output, task.name)), outcome.warnings
        note, was_done = outcome.value or (
            {"samples": [{"error": str(outcome.error)}] * len(task.items)},
            False,
        )
        for item, sample in zip(task.items, note["samples"], strict=True):
            path = str(item.path)
            if "error" in sample:
                result = PackResult(path, "failed", error_text(item, sample["error"]), warnings=told)
            else:
                status: Literal["ok", "skipped"] = "skipped" if was_done else "ok"
                result = PackResult(path, status, None, item.key, location, item.size_bytes, told)
            self._on_result(item.place, result)
            told = ()
        self._partial_bytes.pop(task.name, None)
        self._done = self._done._replace(
            done_files=self._done.done_files + len(task.items),
            done_bytes=self._done.done_bytes + self._shards[task.name].size_bytes,
        )
        self._tell()

    def _advance(self, task: ShardTask, share: float) -> None:
        self._partial_bytes[task.name] = int(self._shards[task.name].size_bytes * share)
        self._tell()

    def _tell(self) -> None:
        if self._on_progress:
            done_bytes = self._done.done_bytes + sum(self._partial_bytes.values())
            self._on_progress(self._done._replace(done_bytes=done_bytes))
