"""Runs tasks in worker processes, so that a file which crashes or stalls a decoder fails alone."""

import contextlib
import math
import os
import pickle
import select
import signal
import socket
import time
from collections.abc import Callable, Container, Generator, Iterable, Mapping
from multiprocessing.connection import Pipe, wait
from typing import TypeVar

from vidprep.errors import VidprepError
from vidprep.jobs.fork_server import fork_server
from vidprep.jobs.worker import GRACE_SECONDS, SHARE, Outcome, Reporter
from vidprep.storage import pickling

DEFAULT_STALL_SECONDS = 600.0

POLL_SECONDS = 0.25

Task = TypeVar("Task")


def run_tasks(
    function: Callable[[Task, Reporter], object],
    tasks: Iterable[Task],
    jobs: int,
    stall_seconds: float = DEFAULT_STALL_SECONDS,
    on_progress: Callable[[Task, float], None] = lambda task, share: None,
    deadline: float = math.inf,
) -> Generator[tuple[Task, Outcome], None, None]:
    """Draws tasks as they are needed and yields each as it ends. Closing the generator ends the workers.

    At `deadline`, on the monotonic clock, whatever has not ended is dropped.
    """
    pending = iter(tasks)
    idle: list[Worker] = []
    busy: dict[int, tuple[Worker, Task]] = {}  # by descriptor
    poller = select.poll()
    try:
        while time.monotonic() < deadline:
            while len(busy) < jobs and (task := next(pending, None)) is not None:
                order = order_for(function, task)
                worker = idle.pop() if idle else Worker()
                busy[worker.descriptor] = worker, task
                poller.register(worker.descriptor, select.POLLIN)
                worker.begin(order)
            if not busy:
                return
            ready, waited = wait_for(poller, POLL_SECONDS)
            for descriptor, (worker, task) in list(busy.items()):
                message = worker.receive() if descriptor in ready else worker.wait(waited, stall_seconds)
                if isinstance(message, float):
                    on_progress(task, message)
                elif message is not None:
                    poller.unregister(descriptor)
                    del busy[descriptor]
                    if worker.is_alive:
                        idle.append(worker)
                    yield task, pickle.loads(message)
    finally:
        workers = [*idle, *(worker for worker, _ in busy.values())]
        for worker in workers:
            worker.ask_to_stop()
        for worker in workers:
            worker.stop()


def order_for(function: Callable[[Task, Reporter], object], task: Task) -> bytes:
    return pickling.dumps((function, task))


def wait_for(poller: "select.poll", seconds: float) -> tuple[Container[int], float]:
    """The descriptors that are ready, and for how long the others were silent."""
    began = time.monotonic()
    ready = dict(poller.poll(1000 * seconds))
    # Time that we spent suspended, or in the caller, is not the worker's silence.
    return ready, min(time.monotonic() - began, 2 * seconds)


class Worker:
    """Orders and outcomes stay pickled, so that a process which only relays them imports nothing for them."""

    def __init__(self, folder: str | None = None, environment: Mapping[str, str] = os.environ) -> None:
        self._connection, orders = Pipe()
        self._lifeline, lifeline = socket.socketpair()
        self.descriptor = self._connection.fileno()
        self._silent_seconds: float | None = None
        self._server = fork_server()
        with orders, lifeline:
            self._process_id = self._server.start([orders.fileno(), lifeline.fileno()], folder, environment)

    @property
    def is_alive(self) -> bool:
        return not self._connection.closed

    def begin(self, order: bytes) -> None:
        with contextlib.suppress(ConnectionError):  # `receive` will tell how it died
            self._connection.send_bytes(order)

    def receive(self) -> float | bytes:
        """The share that is done, or the outcome."""
        self._silent_seconds = 0.0
        try:
            message = self._connection.recv_bytes()
        except (EOFError, OSError):
            code = self.stop() or 1
            cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
            remedy = (
                "try fewer --jobs if memory ran out" if code == -signal.SIGKILL else "the file may be damaged"
            )
            return _killed(f"the process working on it died ({cause})", remedy)
        return float(SHARE.unpack(message)[0]) if len(message) == SHARE.size else message

    def wait(self, seconds: float, stall_seconds: float) -> bytes | None:
        if self._silent_seconds is None:  # still importing
            return None
        self._silent_seconds += seconds
        if self._silent_seconds < stall_seconds:
            return None
        self.stop()
        return _killed(f"no progress for {stall_seconds:g} s", "raise --stall-timeout if it was only slow")

    def ask_to_stop(self) -> None:
        self._connection.close()
        with contextlib.suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)

    def stop(self) -> int | None:
        """Its exit code, if that is known."""
        self.ask_to_stop()
        if self._lifeline.fileno() < 0:  # stopped before
            return None
        with self._lifeline:
            wait([self._lifeline], GRACE_SECONDS)  # the worker's end closes when it exits
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process_id, signal.SIGKILL)
        return self._server.wait(self._process_id)


def _killed(cause: str, remedy: str) -> bytes:
    return pickling.dumps(Outcome(None, VidprepError(cause, remedy), was_killed=True))
