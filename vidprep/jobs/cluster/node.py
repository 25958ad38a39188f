"""The part that runs on a node: it relays tasks to one worker process, and watches it."""

import os
import select
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from vidprep.jobs.cluster.environment import DriverEnvironment
from vidprep.jobs.pool import POLL_SECONDS, Worker, wait_for


class Reply(NamedTuple):
    outcomes: list[bytes]  # pickled, of the tasks that finished
    progress: float | None  # of the next, if that is running; those after it are handed back
    seconds: float


class Relay:
    def __init__(self, environment: DriverEnvironment) -> None:
        self._environment = environment
        self._worker: Worker | None = None
        self._progress: float | None = None

    def work(self, tasks: Sequence[bytes], seconds: float) -> Reply:
        """Continues the running task, or runs these in order, for about `seconds` at most."""
        began, waiting = time.monotonic(), iter(tasks)
        outcomes: list[bytes] = []
        while True:
            if self._progress is None:
                if (task := next(waiting, None)) is None:
                    break
                self._begin(task)
            if outcome := self._listen():
                outcomes.append(outcome)
                self._progress = None
            if time.monotonic() - began >= seconds:
                break
        return Reply(outcomes, self._progress, time.monotonic() - began)

    def stop(self) -> None:
        if self._worker and self._worker.is_alive:
            self._worker.stop()

    def _begin(self, task: bytes) -> None:
        if not (self._worker and self._worker.is_alive):
            folder = self._environment.folder if os.path.isdir(self._environment.folder) else None
            self._worker = Worker(folder, self._environment.applied_to(os.environ))
            self._poller = select.poll()
            self._poller.register(self._worker.descriptor, select.POLLIN)
        self._worker.begin(task)
        self._progress = 0.0

    def _listen(self) -> bytes | None:
        assert self._worker
        ready, waited = wait_for(self._poller, POLL_SECONDS)
        message = (
            self._worker.receive() if ready else self._worker.wait(waited, self._environment.stall_seconds)
        )
        if isinstance(message, float):
            self._progress = message
            return None
        return message


def actor_class() -> type[Any]:
    """A local class is pickled by value. This one uses none of our globals, so it loads without vidprep."""

    class VidprepJob:
        def start(self, version: str, pickled_environment: bytes) -> tuple[str, str] | None:
            """The cause and the remedy, if this node cannot do the work."""
            import importlib
            import pickle
            import socket
            import sys

            node, install = f"the Ray node {socket.gethostname()}", f"install vidprep {version} on every node"
            try:
                if (own := importlib.import_module("vidprep").__version__) != version:
                    return f"{node} has vidprep {own}, unlike the driver", install
                module = importlib.import_module("vidprep.jobs.cluster.node")
            except (ImportError, AttributeError) as error:
                return f"{node} cannot import vidprep in {sys.executable} ({error})", install
            environment = pickle.loads(pickled_environment)
            self._relay = module.Relay(environment)
            return (f"{node} {problem[0]}", problem[1]) if (problem := environment.problem()) else None

        def work(self, tasks: list[bytes], seconds: float) -> object:
            return self._relay.work(tasks, seconds)

        def stop(self) -> None:
            self._relay.stop()

    return VidprepJob
