"""The one loop of all batch commands: skip what is done, run the rest, and report each result."""

import contextlib
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from vidprep.datasets.table import Job
from vidprep.jobs.executor import Execution, Executor, open_executor
from vidprep.jobs.progress import OnProgress, Tally
from vidprep.jobs.worker import Outcome, Reporter
from vidprep.phases import counting
from vidprep.storage.atomic import remove_leftovers
from vidprep.storage.files import concurrently
from vidprep.storage.locations import is_url

Result = TypeVar("Result")
Result_co = TypeVar("Result_co", covariant=True)


class Jobs(Protocol):
    """What the loop needs of a `ItemTable`."""

    @property
    def is_remote(self) -> bool: ...

    def jobs(self, largest_first: bool = False) -> Iterator[Job]: ...


class Work(Protocol[Result_co]):
    """What a command does. Only `settle` is ever called off the main thread."""

    @property
    def function(self) -> Callable[[Any, Reporter], object]:
        """Runs a task in a worker. It is pickled, so it must be importable."""

    def settle(self, job: Job) -> object | None:
        """What `conclude` needs if the job takes no work, and otherwise None."""

    def task(self, job: Job, threads: int) -> object: ...

    def conclude(self, job: Job, outcome: Outcome, *, was_settled: bool) -> Iterable[tuple[int, Result_co]]:
        """The job's results, each with its place."""


def run_batch(
    plan: Jobs,
    work: Work[Result],
    execution: Execution,
    *,
    output: str | None = None,
    also_writes: Sequence[str] = (),
    on_result: Callable[[Result], None] | None = None,
    on_progress: OnProgress | None = None,
    keep_results: bool = True,
    largest_first: bool = True,
) -> list[Result]:
    """Returns the results by place. `output` is the folder that tasks write to, if they do.

    Each node of a cluster must prove that it sees `output`, the folders in `also_writes` and an input.

    All jobs are settled before any is run, so that progress and threads are shared among the real work only,
    and a batch that is done starts no worker. `largest_first` keeps a long job from starting last.
    """
    results: dict[int, Result] = {}

    def conclude(job: Job, outcome: Outcome, *, was_settled: bool) -> None:
        for place, result in work.conclude(job, outcome, was_settled=was_settled):
            if keep_results:
                results[place] = result
            if on_result:
                on_result(result)

    settled, files = _Numbers(), 0
    reads: list[str] = []
    with (
        _looks(plan, work, is_remote=plan.is_remote or is_url(output or "")) as looks,
        counting("Looking which are done", looks) as counted,
    ):
        for job, value in counted:
            if value is None:
                files += 1
                reads = reads or [job.input.path] * (job.input.size_bytes > 0)
            else:
                settled.add(job.number)
                conclude(job, Outcome(value), was_settled=True)

    def waiting(largest_first: bool) -> Iterator[Job]:
        return (job for job in (plan.jobs(largest_first) if files else ()) if job.number not in settled)

    tally, has_killed = (
        Tally((job.input for job in waiting(False)) if on_progress else (), on_progress),
        False,
    )
    if files:
        writes = [*([] if output is None else [output]), *also_writes]
        with (
            open_executor(execution, files, reads=reads, writes=writes) as executor,
            contextlib.closing(_run(waiting(largest_first), work, executor, tally)) as running,
        ):
            for job, outcome in running:
                has_killed |= outcome.was_killed
                conclude(job, outcome, was_settled=False)
    if has_killed and output is not None:
        remove_leftovers(output)
    return [results[place] for place in sorted(results)]


@contextlib.contextmanager
def _looks(plan: Jobs, work: Work[Any], *, is_remote: bool) -> Iterator[Iterator[tuple[Job, object]]]:
    def look(job: Job) -> tuple[Job, object]:
        return job, work.settle(job)

    if not is_remote:
        yield map(look, plan.jobs())
        return
    # Threads that silence warnings restore the filters in any order, which could leave them silenced.
    with warnings.catch_warnings(), contextlib.closing(concurrently(look, plan.jobs())) as looks:
        yield looks


def _run(
    jobs: Iterable[Job], work: Work[Any], executor: Executor, tally: Tally
) -> Generator[tuple[Job, Outcome], None, None]:
    in_flight: dict[int, Job] = {}

    def begin(job: Job, threads: int) -> _Numbered:
        in_flight[job.number] = job
        return _Numbered(job.number, work.function, work.task(job, threads))

    def advance(task: _Numbered, share: float) -> None:
        if job := in_flight.get(task.number):
            tally.advance(job.input, share)

    tasks = (begin(job, executor.threads) for job in jobs)
    with contextlib.closing(executor.run(_perform, tasks, on_progress=advance)) as running:
        for task, outcome in running:
            job = in_flight.pop(task.number)
            tally.finish(job.input)
            yield job, outcome


class _Numbered(NamedTuple):
    number: int
    function: Callable[[Any, Reporter], object]
    task: object


def _perform(numbered: _Numbered, report: Reporter) -> object:
    return numbered.function(numbered.task, report)


class _Numbers:
    """A set of jobs' numbers, in a bit each."""

    def __init__(self) -> None:
        self._bits = bytearray()

    def add(self, number: int) -> None:
        self._bits += bytes(max(0, number // 8 + 1 - len(self._bits)))
        self._bits[number // 8] |= 1 << number % 8

    def __contains__(self, number: int) -> bool:
        return number // 8 < len(self._bits) and bool(self._bits[number // 8] >> number % 8 & 1)
