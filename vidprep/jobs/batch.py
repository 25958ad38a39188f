"""The one runner of all batch commands: skip what is done, run the rest, and report each result.

A new command needs only a `Work` and a call of `run_batch`; commands/index.py is a short example.
"""

import contextlib
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from vidprep.datasets.items import Input
from vidprep.jobs.executor import Execution, Executor, open_executor
from vidprep.jobs.progress import OnProgress, ProgressCounter
from vidprep.jobs.worker import Outcome, Reporter
from vidprep.phases import counting
from vidprep.storage.atomic import remove_leftovers
from vidprep.storage.files import concurrently
from vidprep.storage.locations import is_url

REJECTED_PLACE = 1 << 48  # after every item


class Unit(Protocol):
    """What one task works on: a video (a `Job`), or several, such as the samples of a shard."""

    @property
    def number(self) -> int:
        """Unique in its batch, and counted from about 0."""

    @property
    def inputs(self) -> Sequence[Input]:
        """What it reads. Progress is counted in these, and in their bytes."""


AnyUnit = TypeVar("AnyUnit", bound=Unit)
Unit_co = TypeVar("Unit_co", bound=Unit, covariant=True)
Unit_contra = TypeVar("Unit_contra", bound=Unit, contravariant=True)
Result = TypeVar("Result")
Result_co = TypeVar("Result_co", covariant=True)


class Plan(Protocol[Unit_co]):
    """The units of a batch, which are drawn twice and never all held. An `ItemTable` is one."""

    @property
    def is_remote(self) -> bool: ...

    def jobs(self, largest_first: bool = False) -> Iterator[Unit_co]: ...


class Work(Protocol[Unit_contra, Result_co]):
    """What a command does. Only `settle` is ever called off the main thread."""

    @property
    def function(self) -> Callable[[Any, Reporter], object]:
        """Runs a task in a worker. It is pickled, so it must be importable."""

    def settle(self, job: Unit_contra, /) -> object | None:
        """What `conclude` needs if the job takes no work, and otherwise None."""

    def task(self, job: Unit_contra, threads: int, /) -> object:
        """The argument of `function`."""

    def conclude(self, job: Unit_contra, outcome: Outcome, /) -> Iterable[tuple[int, Result_co]]:
        """The job's results, each with its place."""


def run_batch(
    plan: Plan[AnyUnit],
    work: Work[AnyUnit, Result],
    execution: Execution,
    *,
    output: str | None = None,
    also_writes: Sequence[str] = (),
    on_result: Callable[[Result], None] | None = None,
    on_progress: OnProgress | None = None,
    keep_results: bool = True,
    largest_first: bool = True,
    rejected: Iterable[Result] = (),
) -> list[Result]:
    """Returns the results by place. `output` is the folder that tasks write to, if they do.

    Each node of a cluster must prove that it sees `output`, the folders in `also_writes` and an input.

    All jobs are settled before any is run, so that progress and threads are split across the real work only,
    and a batch that is done starts no worker. `largest_first` keeps a long job from starting last.
    `rejected` are the results of a manifest's bad rows, which no job has.
    """
    results, progress = Results(on_result, keep=keep_results), ProgressCounter(on_progress)
    results.add(enumerate(rejected, REJECTED_PLACE))
    settled, waiting, has_killed = _BitSet(), 0, False
    reads: list[str] = []
    with (
        contextlib.closing(_settle(plan, work, in_threads=plan.is_remote or is_url(output or ""))) as found,
        counting("Checking which are done", found) as counted,
    ):
        for job, value in counted:
            if value is None:
                waiting += 1
                progress.expect(job.inputs)
                reads = reads or [each.path for each in job.inputs if each.size_bytes][:1]
            else:
                settled.add(job.number)
                results.add(work.conclude(job, Outcome(value)))
    progress.report()
    if waiting:
        jobs = (job for job in plan.jobs(largest_first) if job.number not in settled)
        writes = also_writes if output is None else [output, *also_writes]
        with (
            open_executor(execution, waiting, reads=reads, writes=writes) as executor,
            contextlib.closing(_run(jobs, work, executor, progress)) as running,
        ):
            for job, outcome in running:
                has_killed |= outcome.was_killed
                results.add(work.conclude(job, outcome))
    if has_killed and output is not None:
        remove_leftovers(output)
    return results.by_place()


class Results(Generic[Result]):
    """Hands each result to a callback as it comes, and keeps it if asked to."""

    def __init__(self, on_result: Callable[[Result], None] | None, *, keep: bool) -> None:
        self._on_result, self._keep = on_result, keep
        self._kept: dict[int, Result] = {}

    def add(self, placed: Iterable[tuple[int, Result]]) -> None:
        for place, result in placed:
            if self._keep:
                self._kept[place] = result
            if self._on_result:
                self._on_result(result)

    def by_place(self) -> list[Result]:
        return [self._kept[place] for place in sorted(self._kept)]


def _settle(
    plan: Plan[AnyUnit], work: Work[AnyUnit, Any], *, in_threads: bool
) -> Generator[tuple[AnyUnit, object], None, None]:
    def settle(job: AnyUnit) -> tuple[AnyUnit, object]:
        return job, work.settle(job)

    if not in_threads:
        yield from map(settle, plan.jobs())
        return
    with warnings.catch_warnings():  # threads that silence warnings restore the filters in any order
        yield from concurrently(settle, plan.jobs())


def _run(
    jobs: Iterable[AnyUnit], work: Work[AnyUnit, Any], executor: Executor, progress: ProgressCounter
) -> Generator[tuple[AnyUnit, Outcome], None, None]:
    in_flight: dict[int, AnyUnit] = {}

    def begin(job: AnyUnit) -> _Task:
        in_flight[job.number] = job
        return _Task(job.number, work.function, work.task(job, executor.threads))

    def advance(task: _Task, share: float) -> None:
        if job := in_flight.get(task.number):
            progress.advance(job.number, job.inputs, share)

    with contextlib.closing(executor.run(_perform, map(begin, jobs), on_progress=advance)) as running:
        for task, outcome in running:
            job = in_flight.pop(task.number)
            progress.finish(job.number, job.inputs)
            yield job, outcome


class _Task(NamedTuple):
    number: int
    function: Callable[[Any, Reporter], object]
    argument: object


def _perform(task: _Task, report: Reporter) -> object:
    return task.function(task.argument, report)


class _BitSet:
    def __init__(self) -> None:
        self._bits = bytearray()

    def add(self, number: int) -> None:
        self._bits += bytes(max(0, number // 8 + 1 - len(self._bits)))
        self._bits[number // 8] |= 1 << number % 8

    def __contains__(self, number: int) -> bool:
        return number // 8 < len(self._bits) and bool(self._bits[number // 8] >> number % 8 & 1)
