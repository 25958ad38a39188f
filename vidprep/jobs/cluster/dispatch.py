"""Deals tasks out to actors, deals those of a lost actor again, and follows the cluster's size."""

import contextlib
import itertools
import pickle
import queue
import sys
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import ray

from vidprep.errors import VidprepError, VidprepWarning
from vidprep.jobs.cluster.connection import ClusterError
from vidprep.jobs.cluster.environment import Setting, current_setting
from vidprep.jobs.cluster.node import Reply, actor_class
from vidprep.jobs.pool import POLL_SECONDS, order_for
from vidprep.jobs.worker import GRACE_SECONDS, Outcome, Reporter

MAX_ATTEMPTS = 3
MAX_TASKS_A_CALL = 256

# A call costs milliseconds, so short tasks go several at once, to last about this long.
_BATCH_SECONDS = 0.15
_PROGRESS_CALLS_A_SECOND = 200  # of all actors together
_SURVEY_SECONDS = 2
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
        orders = (_Order(task, order_for(function, task)) for task in tasks)
        if first := next(orders, None):
            with (
                current_setting(self._stall_seconds, self._reads, self._writes) as setting,
                contextlib.closing(_Run(self, setting, itertools.chain([first], orders), on_progress)) as run,
            ):
                yield from run.outcomes()


def _cpus_by_node() -> list[int]:
    list_nodes: Callable[[], list[dict[str, Any]]] = ray.nodes
    return [cpus for each in list_nodes() if each["Alive"] and (cpus := int(each["Resources"].get("CPU", 0)))]


@dataclass(slots=True)
class _Order(Generic[Task]):
    task: Task
    pickled: bytes
    losses: int = 0


@dataclass(eq=False)
class _Job(Generic[Task]):
    """An actor. It has one call open at a time, so its answers come in order and none counts twice."""

    actor: Any
    orders: list[_Order[Task]] = field(default_factory=list)
    appetite: int = 1
    idle_since: float = 0.0
    call: object = None  # Ray may drop the answer to a call that nobody refers to


class _Run(Generic[Task]):
    def __init__(
        self,
        executor: RayExecutor,
        setting: Setting,
        orders: Iterator[_Order[Task]],
        on_progress: Callable[[Task, float], None],
    ) -> None:
        self._executor, self._orders, self._on_progress = executor, orders, on_progress
        self._introduction = sys.modules["vidprep"].__version__, pickle.dumps(setting)
        self._class = ray.remote(num_cpus=executor.threads)(actor_class())
        self._waiting: deque[_Order[Task]] = deque()
        self._starting: set[_Job[Task]] = set()
        self._idle: deque[_Job[Task]] = deque()
        self._busy: set[_Job[Task]] = set()
        self._answers: queue.SimpleQueue[tuple[_Job[Task], Future[Any]]] = queue.SimpleQueue()
        self._wanted = self._failed_starts = 0
        self._next_survey = 0.0
        self._last_answer: float | None = time.monotonic()  # None once we have warned of the wait

    def outcomes(self) -> Iterator[tuple[Task, Outcome]]:
        while True:
            if time.monotonic() >= self._next_survey:
                self._survey()
            self._deal()
            if not (self._busy or self._waiting):
                return
            try:
                job, answer = self._answers.get(timeout=POLL_SECONDS)
            except queue.Empty:
                continue
            self._last_answer = time.monotonic()
            if job in self._starting:
                self._admit(job, answer)
            elif answer.exception():
                yield from self._lose(job, answer)
            else:
                yield from self._collect(job, answer.result())

    def close(self) -> None:
        """Workers get the time to remove their temporary files. Each also ends when its actor does."""
        started = [*self._idle, *self._busy]
        try:
            for job in self._starting:
                ray.kill(job.actor)
            if stops := [job.actor.stop.remote() for job in started]:
                ray.wait(stops, num_returns=len(stops), timeout=GRACE_SECONDS + 2 * self._call_seconds + 2)
        finally:
            for job in started:
                ray.kill(job.actor)

    @property
    def _call_seconds(self) -> float:
        return max(2 * _BATCH_SECONDS, len(self._busy) / _PROGRESS_CALLS_A_SECOND)

    def _survey(self) -> None:
        now = time.monotonic()
        self._wanted, self._next_survey = self._executor.jobs, now + _SURVEY_SECONDS
        while self._idle and not self._waiting and now - self._idle[0].idle_since > _IDLE_SECONDS:
            ray.kill(self._idle.popleft().actor)
        if (
            self._last_answer
            and now - self._last_answer > _STARVED_SECONDS
            and not (self._busy or self._idle)
        ):
            self._last_answer = None
            message = "waiting for free CPUs in the Ray cluster; `ray status` shows what holds them"
            warnings.warn(message, VidprepWarning, stacklevel=1)

    def _draw(self, count: int) -> bool:
        """Whether that many orders are waiting now."""
        self._waiting.extend(itertools.islice(self._orders, max(0, count - len(self._waiting))))
        return len(self._waiting) >= count

    def _deal(self) -> None:
        while self._idle and self._draw(1):
            job = self._idle.pop()
            self._busy.add(job)
            self._draw(job.appetite)
            job.orders = [self._waiting.popleft()]
            # One that was lost goes alone: if it brings nodes down, it takes no others with it again.
            while len(job.orders) < job.appetite and self._waiting:
                if job.orders[0].losses or self._waiting[0].losses:
                    break
                job.orders.append(self._waiting.popleft())
            self._expect(
                job, job.actor.work.remote([each.pickled for each in job.orders], self._call_seconds)
            )
        self._draw(1)
        while len(self._starting) + len(self._busy) + len(self._idle) < self._wanted:
            if not self._draw(len(self._starting) + 1):
                break
            job = _Job(self._class.remote())
            self._starting.add(job)
            self._expect(job, job.actor.start.remote(*self._introduction))

    def _expect(self, job: _Job[Task], call: Any) -> None:
        job.call = call
        call.future().add_done_callback(lambda answer: self._answers.put((job, answer)))

    def _admit(self, job: _Job[Task], answer: Future[str | None]) -> None:
        if answer.exception():
            self._starting.remove(job)
            ray.kill(job.actor)
            self._failed_starts += 1
            if self._failed_starts >= MAX_ATTEMPTS * self._wanted:
                raise ClusterError(f"Ray cannot start a job ({_cause(answer)}); see the logs of its nodes")
        elif fault := answer.result():
            raise ClusterError(fault)
        else:
            self._starting.remove(job)
            self._failed_starts = 0
            self._rest(job)

    def _rest(self, job: _Job[Task]) -> None:
        self._busy.discard(job)
        job.orders, job.idle_since = [], time.monotonic()
        self._idle.append(job)

    def _collect(self, job: _Job[Task], reply: Reply) -> Iterator[tuple[Task, Outcome]]:
        orders, done = job.orders, len(reply.outcomes)
        self._waiting.extendleft(reversed(orders[done + (reply.share is not None) :]))
        if reply.share is None:
            fitting = int(done * _BATCH_SECONDS / max(reply.seconds, 1e-6))
            job.appetite = max(1, min(fitting, 2 * done, MAX_TASKS_A_CALL))
            self._rest(job)
            self._deal()  # so that it works while the caller deals with the outcomes
        else:
            job.orders = [orders[done]]
            self._expect(job, job.actor.work.remote([], self._call_seconds))
            self._on_progress(orders[done].task, reply.share)
        for order, outcome in zip(orders, reply.outcomes, strict=False):
            yield order.task, pickle.loads(outcome)

    def _lose(self, job: _Job[Task], answer: Future[Any]) -> Iterator[tuple[Task, Outcome]]:
        self._busy.remove(job)
        ray.kill(job.actor)  # one that is only out of reach must not carry on
        while self._idle:  # they may have died with it, and would use up its tasks' attempts
            self._busy.add(other := self._idle.pop())
            self._expect(other, other.actor.work.remote([], 0))
        for order in reversed(job.orders):
            order.losses += 1
            if order.losses < MAX_ATTEMPTS:
                self._waiting.appendleft(order)
            else:
                error = VidprepError(
                    f"lost {MAX_ATTEMPTS} times with the Ray job working on it ({_cause(answer)})",
                    "run the command again, with fewer --jobs if memory ran out",
                )
                yield order.task, Outcome(None, error, was_killed=True)


def _cause(answer: Future[Any]) -> str:
    error = answer.exception()
    return str(getattr(error, "cause", None) or error).strip().partition("\n")[0].rstrip(".")
