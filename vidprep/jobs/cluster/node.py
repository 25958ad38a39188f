"""The part that runs on a node: it relays orders to one worker process, and watches it."""

import os
import select
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from vidprep.jobs.cluster.environment import Setting
from vidprep.jobs.pool import POLL_SECONDS, Worker, wait_for


class Reply(NamedTuple):
    outcomes: list[bytes]  # pickled, of the first orders in hand
    share: float | None  # of the next, if that is running; those after it are handed back
    seconds: float


class Relay:
    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._worker: Worker | None = None
        self._share: float | None = None

    def work(self, orders: Sequence[bytes], seconds: float) -> Reply:
        """Goes on with the running order, or takes these in turn, for about `seconds` at most."""
        began, waiting = time.monotonic(), iter(orders)
        outcomes: list[bytes] = []
        while True:
            if self._share is None:
                if (order := next(waiting, None)) is None:
                    break
                self._begin(order)
            if outcome := self._listen():
                outcomes.append(outcome)
                self._share = None
            if time.monotonic() - began >= seconds:
                break
        return Reply(outcomes, self._share, time.monotonic() - began)

    def stop(self) -> None:
        if self._worker and self._worker.is_alive:
            self._worker.stop()

    def _begin(self, order: bytes) -> None:
        if not (self._worker and self._worker.is_alive):
            folder = self._setting.folder if os.path.isdir(self._setting.folder) else None
            self._worker = Worker(folder, self._setting.environment(os.environ))
            self._poller = select.poll()
            self._poller.register(self._worker.descriptor, select.POLLIN)
        self._worker.begin(order)
        self._share = 0.0

    def _listen(self) -> bytes | None:
        assert self._worker
        ready, waited = wait_for(self._poller, POLL_SECONDS)
        message = self._worker.receive() if ready else self._worker.wait(waited, self._setting.stall_seconds)
        if isinstance(message, float):
            self._share = message
            return None
        return message


def actor_class() -> type[Any]:
    """A local class travels by value. This one names none of our globals, so it loads without vidprep."""

    class VidprepJob:
        def start(self, version: str, pickled_setting: bytes) -> str | None:
            """Why this node cannot do the work."""
            import importlib
            import pickle
            import socket
            import sys

            node, install = f"the Ray node {socket.gethostname()}", f"install vidprep {version} on every node"
            try:
                if (own := importlib.import_module("vidprep").__version__) != version:
                    return f"{node} has vidprep {own}, unlike the driver; {install}"
                module = importlib.import_module("vidprep.jobs.cluster.node")
            except (ImportError, AttributeError) as error:
                return f"{node} cannot import vidprep in {sys.executable} ({error}); {install}"
            setting = pickle.loads(pickled_setting)
            self._relay = module.Relay(setting)
            return f"{node} {fault}" if (fault := setting.fault()) else None

        def work(self, orders: list[bytes], seconds: float) -> object:
            return self._relay.work(orders, seconds)

        def stop(self) -> None:
            self._relay.stop()

    return VidprepJob
