"""Assigns tasks to actors, retries those of a lost actor, and scales with the cluster."""

import contextlib
import itertools
import pickle
import queue
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import ray

from vidprep.errors import VidprepError, warn
from vidprep.jobs.cluster.connection import ClusterError
from vidprep.jobs.cluster.environment import DriverEnvironment, driver_environment
from vidprep.jobs.cluster.node import Reply, actor_class
from vidprep.jobs.pool import POLL_SECONDS, order_for
from vidprep.jobs.worker import GRACE_SECONDS, Outcome, Reporter
from vidprep.storage import pickling

MAX_ATTEMPTS = 3
MAX_TASKS_PER_CALL = 256

# A call costs milliseconds, so short tasks go several at once, to last about this long.
_BATCH_SECONDS = 0.15
_PROGRESS_CALLS_PER_SECOND = 200  # of all actors together
_RESIZE_SECONDS = 2
_IDLE_SECONDS = 10  # after which an actor gives its CPUs back
_STARVED_SECONDS = 60

Task = TypeVar("Task")


class RayExecutor:
    def __init__(
        self,
        task_count: int,
        jobs: int | None,
        stall_seconds: float,
        reads: Sequence[str],
        writes: Sequence[str],
    ) -> None:
        self._asked_jobs, self._task_count = jobs, max(1, task_count)
        self._stall_seconds, self._reads, self._writes = stall_seconds, reads, writes
        spare = int(ray.available_resources().get("CPU", 0)) // self._task_count
        self.threads = 1 if jobs else max(1, min(spare, min(_cpus_by_node(), default=1)))

    @property
    def jobs(self) -> int:
        room = sum(cpus // self.threads for cpus in _cpus_by_node())
        return max(1, min(self._task_count, self._asked_jobs or room))

    def run(
        self,
        function: Callable[[Task, Reporter], object],
        tasks: Iterable[Task],
        on_progress: Callable[[Task, float], None] = lambda task, share: None,
    ) -> Generator[tuple[Task, Outcome], None, None]:
        queued = (_Queued(task, order_for(function, task)) for task in tasks)
        if first := next(queued, None):
            with (
                driver_environment(self._stall_seconds, self._reads, self._writes) as environment,
                contextlib.closing(
                    _Scheduler(self, environment, itertools.chain([first], queued), on_progress)
                ) as run,
            ):
                yield from run.outcomes()


def _cpus_by_node() -> list[int]:
    list_nodes: Callable[[], list[dict[str, Any]]] = ray.nodes
    return [cpus for each in list_nodes() if each["Alive"] and (cpus := int(each["Resources"].get("CPU", 0)))]


@dataclass(slots=True)
class _Queued(Generic[Task]):
    task: Task
    pickled: bytes
    losses: int = 0


@dataclass(eq=False)
class _Actor(Generic[Task]):
    """It has one call in flight at a time, so its replies come in order and none counts twice."""

    handle: Any
    tasks: list[_Queued[Task]] = field(default_factory=list)
    batch_size: int = 1
    idle_since: float = 0.0
    call: object = None  # Ray may drop the answer to a call that nobody refers to


class _Scheduler(Generic[Task]):
    def __init__(
        self,
        executor: RayExecutor,
        environment: DriverEnvironment,
        tasks: Iterator[_Queued[Task]],
        on_progress: Callable[[Task, float], None],
    ) -> None:
        self._executor, self._pending, self._on_progress = executor, tasks, on_progress
        self._start_arguments = sys.modules["vidprep"].__version__, pickling.dumps(environment)
        self._class = ray.remote(num_cpus=executor.threads)(actor_class())
        self._waiting: deque[_Queued[Task]] = deque()
        self._starting: set[_Actor[Task]] = set()
        self._idle: deque[_Actor[Task]] = deque()
        self._busy: set[_Actor[Task]] = set()
        self._replies: queue.SimpleQueue[tuple[_Actor[Task], Future[Any]]] = queue.SimpleQueue()
        self._wanted = self._failed_starts = 0
        self._next_resize = 0.0
        self._last_reply: float | None = time.monotonic()  # None once we have warned of the wait

    def outcomes(self) -> Iterator[tuple[Task, Outcome]]:
        while True:
            if time.monotonic() >= self._next_resize:
                self._resize()
            self._dispatch()
            if not (self._busy or self._waiting):
                return
            try:
                actor, future = self._replies.get(timeout=POLL_SECONDS)
            except queue.Empty:
                continue
            self._last_reply = time.monotonic()
            if actor in self._starting:
                self._on_started(actor, future)
            elif future.exception():
                yield from self._on_lost(actor, future)
            else:
                yield from self._on_reply(actor, future.result())

    def close(self) -> None:
        """Workers get the time to remove their temporary files. Each also ends when its actor does."""
        started = [*self._idle, *self._busy]
        try:
            for actor in self._starting:
                ray.kill(actor.handle)
            if stops := [actor.handle.stop.remote() for actor in started]:
                ray.wait(stops, num_returns=len(stops), timeout=GRACE_SECONDS + 2 * self._call_seconds + 2)
        finally:
            for actor in started:
                ray.kill(actor.handle)

    @property
    def _call_seconds(self) -> float:
        return max(2 * _BATCH_SECONDS, len(self._busy) / _PROGRESS_CALLS_PER_SECOND)

    def _resize(self) -> None:
        now = time.monotonic()
        self._wanted, self._next_resize = self._executor.jobs, now + _RESIZE_SECONDS
        while self._idle and not self._waiting and now - self._idle[0].idle_since > _IDLE_SECONDS:
            ray.kill(self._idle.popleft().handle)
        if self._last_reply and now - self._last_reply > _STARVED_SECONDS and not (self._busy or self._idle):
            self._last_reply = None
            warn("waiting for free CPUs in the Ray cluster", "`ray status` shows what holds them")

    def _fill_queue(self, count: int) -> bool:
        """Takes tasks until that many are queued, and returns whether there were enough."""
        self._waiting.extend(itertools.islice(self._pending, max(0, count - len(self._waiting))))
        return len(self._waiting) >= count

    def _dispatch(self) -> None:
        while self._idle and self._fill_queue(1):
            actor = self._idle.pop()
            self._busy.add(actor)
            self._fill_queue(actor.batch_size)
            actor.tasks = [self._waiting.popleft()]
            # A retried task goes alone, so that one which crashes nodes takes no others with it.
            while len(actor.tasks) < actor.batch_size and self._waiting:
                if actor.tasks[0].losses or self._waiting[0].losses:
                    break
                actor.tasks.append(self._waiting.popleft())
            self._watch(
                actor, actor.handle.work.remote([each.pickled for each in actor.tasks], self._call_seconds)
            )
        self._fill_queue(1)
        while len(self._starting) + len(self._busy) + len(self._idle) < self._wanted:
            if not self._fill_queue(len(self._starting) + 1):
                break
            actor = _Actor(self._class.remote())
            self._starting.add(actor)
            self._watch(actor, actor.handle.start.remote(*self._start_arguments))

    def _watch(self, actor: _Actor[Task], call: Any) -> None:
        actor.call = call
        call.future().add_done_callback(lambda future: self._replies.put((actor, future)))

    def _on_started(self, actor: _Actor[Task], future: Future[tuple[str, str] | None]) -> None:
        if future.exception():
            self._starting.remove(actor)
            ray.kill(actor.handle)
            self._failed_starts += 1
            if self._failed_starts >= MAX_ATTEMPTS * self._wanted:
                raise ClusterError(f"Ray cannot start a job ({_cause(future)})", "see the logs of its nodes")
        elif problem := future.result():
            raise ClusterError(*problem)
        else:
            self._starting.remove(actor)
            self._failed_starts = 0
            self._mark_idle(actor)

    def _mark_idle(self, actor: _Actor[Task]) -> None:
        self._busy.discard(actor)
        actor.tasks, actor.idle_since = [], time.monotonic()
        self._idle.append(actor)

    def _on_reply(self, actor: _Actor[Task], reply: Reply) -> Iterator[tuple[Task, Outcome]]:
        tasks, done = actor.tasks, len(reply.outcomes)
        self._waiting.extendleft(reversed(tasks[done + (reply.progress is not None) :]))
        if reply.progress is None:
            fitting = int(done * _BATCH_SECONDS / max(reply.seconds, 1e-6))
            actor.batch_size = max(1, min(fitting, 2 * done, MAX_TASKS_PER_CALL))
            self._mark_idle(actor)
            self._dispatch()  # so that it works while the caller deals with the outcomes
        else:
            actor.tasks = [tasks[done]]
            self._watch(actor, actor.handle.work.remote([], self._call_seconds))
            self._on_progress(tasks[done].task, reply.progress)
        for queued, outcome in zip(tasks, reply.outcomes, strict=False):
            yield queued.task, pickle.loads(outcome)

    def _on_lost(self, actor: _Actor[Task], future: Future[Any]) -> Iterator[tuple[Task, Outcome]]:
        self._busy.remove(actor)
        ray.kill(actor.handle)  # one that is only out of reach must not carry on
        while self._idle:  # they may have died with it, and would use up its tasks' attempts
            self._busy.add(other := self._idle.pop())
            self._watch(other, other.handle.work.remote([], 0))
        for queued in reversed(actor.tasks):
            queued.losses += 1
            if queued.losses < MAX_ATTEMPTS:
                self._waiting.appendleft(queued)
            else:
                error = VidprepError(
                    f"lost {MAX_ATTEMPTS} times with the Ray job working on it ({_cause(future)})",
                    "run the command again, with fewer --jobs if memory ran out",
                )
                yield queued.task, Outcome(None, error, was_killed=True)


def _cause(future: Future[Any]) -> str:
    error = future.exception()
    return str(getattr(error, "cause", None) or error).strip().partition("\n")[0].rstrip(".")
