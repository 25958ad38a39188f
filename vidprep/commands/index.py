"""Indexes a dataset, and exports what other tools take."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from vidprep.datasets.inputs import Input, Manifests, Paths
from vidprep.datasets.lerobot.layout import Dataset
from vidprep.datasets.table import Job, open_items
from vidprep.errors import OutputError, UsageError, suggest
from vidprep.index.base import Index
from vidprep.index.exports import EXPORTS, Keyframe, keyframe_table
from vidprep.index.lookup import companion_path, resolve_index_dir, save_index
from vidprep.index.scan import scan_fully
from vidprep.jobs.batch import run_batch
from vidprep.jobs.executor import execution_of
from vidprep.jobs.pool import DEFAULT_STALL_SECONDS
from vidprep.jobs.progress import OnProgress
from vidprep.jobs.worker import Outcome, Reporter
from vidprep.read.sources import Watched, watched_source, whole_stored_index
from vidprep.storage.atomic import write_atomically
from vidprep.storage.files import check_writable
from vidprep.storage.locations import StrPath, is_web_url, join


@dataclass(frozen=True, slots=True)
class IndexResult:
    input: str
    status: Literal["ok", "skipped", "failed"]
    error: str | None = None
    frames: int | None = None
    keyframes: list[Keyframe] | None = None
    max_pictures: int | None = None
    mean_pictures: float | None = None
    exports: dict[str, str] = field(default_factory=dict)  # the path of each kind
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class _Task:
    item: Input
    index_dir: str | None
    exports: tuple[str, ...]
    force: bool
    stream: int | None


def index(
    inputs: Paths = (),
    *,
    manifest: Manifests = (),
    index_dir: StrPath | None = None,
    export: str | Iterable[str] = (),
    force: bool = False,
    root: StrPath | None = None,
    jobs: int | None = None,
    executor: str = "local",
    address: str | None = None,
    part: str | None = None,
    keep_results: bool = True,
    stream: int | None = None,
    stall_timeout: float = DEFAULT_STALL_SECONDS,
    on_result: Callable[[IndexResult], None] | None = None,
    on_progress: OnProgress | None = None,
) -> list[IndexResult]:
    """Stores an index for each video that has no sound one, and returns a result for each in their order.

    The videos are never changed. The arguments are those of `vidprep index`. Without `keep_results` the
    results go only to `on_result`, and memory does not grow with their number.
    """
    exports = tuple(each.lower() for each in ([export] if isinstance(export, str) else export))
    for kind in exports:
        if kind not in EXPORTS:
            raise UsageError(f"there is no export '{kind}'", suggest(kind, EXPORTS))
    execution = execution_of(executor, address, jobs, stall_timeout)
    if folder := resolve_index_dir(index_dir):
        check_writable(folder)
    with open_items(inputs, manifest, root, part=part, lerobot_videos=Dataset.videos) as plan:
        return run_batch(
            plan,
            _Indexing(folder, exports, force, stream),
            execution,
            also_writes=[folder] if folder else [],
            on_result=on_result,
            on_progress=on_progress,
            keep_results=keep_results,
            largest_first=False,
        )


@dataclass(frozen=True, slots=True)
class _Indexing:
    index_dir: str | None
    exports: tuple[str, ...]
    force: bool
    stream: int | None

    @property
    def function(self) -> Callable[[_Task, Reporter], IndexResult]:
        return _index_one

    def settle(self, job: Job) -> None:
        """Even a stored index is read by a worker, as the result describes it."""

    def task(self, job: Job, threads: int) -> _Task:
        return _Task(job.input, self.index_dir, self.exports, self.force, self.stream)

    def conclude(self, job: Job, outcome: Outcome, *, was_settled: bool) -> Iterator[tuple[int, IndexResult]]:
        path = str(job.input.path)
        result = outcome.value or IndexResult(path, "failed", outcome.error_about(path))
        yield job.number, replace(result, warnings=outcome.warnings)


def _index_one(task: _Task, report: Reporter) -> IndexResult:
    with watched_source(task.item.path, report) as source, contextlib.ExitStack() as stack:
        stored = whole_stored_index(source, task.index_dir, task.stream)
        if stored:
            stack.callback(stored.close)
        if is_web_url(source.name) and not task.index_dir and (task.exports or task.force or not stored):
            raise OutputError(
                "nothing can be written beside a web address",
                "give a folder or a bucket for its index with --index-dir",
                path=source.name,
            )
        found = stored if stored and not task.force else _rebuild(source, stored, task)
        return IndexResult(
            str(source.name),
            "skipped" if found is stored else "ok",
            frames=found.info.frame_count,
            keyframes=keyframe_table(found),
            max_pictures=found.costs().max_pictures,
            mean_pictures=found.costs().mean_pictures,
            exports={kind: _export(found, kind, task) for kind in task.exports},
        )


def _rebuild(source: Watched, stored: Index | None, task: _Task) -> Index:
    source.download()  # by ranges, a demuxer's seeks would cost many requests
    scanned = scan_fully(source, task.stream)
    count = scanned.info.frame_count
    if stored and stored.provenance and stored.info.frame_count == count:  # which no scan can tell again
        scanned.provenance = stored.provenance
        scanned.source_frames = [stored.frame(number).source_frame for number in range(count)]
    save_index(scanned, source, task.index_dir)
    return scanned


def _export(found: Index, kind: str, task: _Task) -> str:
    video = join(task.index_dir, task.item.name) if task.index_dir else task.item.path
    path = companion_path(video, EXPORTS[kind].suffix)
    write_atomically(path, EXPORTS[kind].render(found).encode())
    return str(path)
