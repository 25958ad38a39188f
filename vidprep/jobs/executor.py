"""Where a batch's tasks run: in worker processes on this machine, or in such workers across a Ray cluster."""

import contextlib
import importlib.util
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol, TypeVar

from vidprep.errors import UsageError, suggest
from vidprep.jobs.pool import DEFAULT_STALL_SECONDS, run_tasks
from vidprep.jobs.worker import Outcome, Reporter
from vidprep.machine import share_cpus

EXECUTORS = ("local", "ray")

Task = TypeVar("Task")


@dataclass(frozen=True)
class Execution:
    executor: str = "local"
    address: str | None = None
    jobs: int | None = None
    stall_seconds: float = DEFAULT_STALL_SECONDS


class Executor(Protocol):
    @property
    def jobs(self) -> int:
        """How many tasks run at once."""

    @property
    def threads(self) -> int:
        """How many threads each may use."""

    def run(
        self,
        function: Callable[[Task, Reporter], object],
        tasks: Iterable[Task],
        on_progress: Callable[[Task, float], None] = ...,
    ) -> Generator[tuple[Task, Outcome], None, None]:
        """Draws tasks as they are needed and yields each once. Closing the generator ends the workers."""


def execution_of(
    executor: str = "local",
    address: str | None = None,
    jobs: int | None = None,
    stall_seconds: float = DEFAULT_STALL_SECONDS,
) -> Execution:
    """Checks the choices, and starts nothing."""
    if executor not in EXECUTORS:
        raise UsageError(f"there is no executor '{executor}'", suggest(executor, EXECUTORS))
    if address is not None and executor != "ray":
        raise UsageError("--address names a Ray cluster", "add --executor ray")
    if jobs is not None and jobs < 1:
        raise UsageError(f"jobs={jobs} is not valid", "give 1 or more")
    if executor == "ray" and importlib.util.find_spec("ray") is None:
        raise UsageError("--executor ray needs Ray", "run `pip install ray`")
    return Execution(executor, address, jobs, stall_seconds)


@contextlib.contextmanager
def open_executor(
    execution: Execution, task_count: int, *, reads: Iterable[str] = (), writes: Iterable[str] = ()
) -> Iterator[Executor]:
    """`task_count` is the most tasks that a run will have: a few tasks get more threads each.

    A cluster's nodes must show that they see the files in `reads`, and share the folders in `writes`.
    """
    if execution.executor == "local":
        yield _Local(*share_cpus(task_count, execution.jobs), execution.stall_seconds)
        return
    from vidprep.jobs.cluster.connection import connected
    from vidprep.jobs.cluster.dispatch import RayExecutor

    with connected(execution.address):
        yield RayExecutor(task_count, execution.jobs, execution.stall_seconds, list(reads), list(writes))


@dataclass(frozen=True)
class _Local:
    jobs: int
    threads: int
    stall_seconds: float

    def run(
        self,
        function: Callable[[Task, Reporter], object],
        tasks: Iterable[Task],
        on_progress: Callable[[Task, float], None] = lambda task, share: None,
    ) -> Generator[tuple[Task, Outcome], None, None]:
        return run_tasks(function, tasks, self.jobs, self.stall_seconds, on_progress)
