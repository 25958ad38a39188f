"""The process that runs a batch's tasks, one at a time. It leads a process group with whatever it starts."""

import contextlib
import os
import signal
import struct
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, NoReturn

from vidprep.errors import VidprepError, VidprepWarning, WarningText
from vidprep.storage import pickling

GRACE_SECONDS = 3  # to clean up in, before being killed

SHARE = struct.Struct("d")  # a report of progress; any longer message is a pickled `Outcome`

_REPORT_INTERVAL_SECONDS = 0.05
_HEARTBEAT_SECONDS = 0.5


class Outcome(NamedTuple):
    value: Any
    error: VidprepError | None = None
    warnings: tuple[str, ...] = ()
    was_killed: bool = False  # so it may have left temporary files

    def error_about(self, path: str) -> str | None:
        return about(path, self.error)


def about(path: str, error: VidprepError | None) -> str | None:
    """The message, which starts with the input's path even if the fault lies with another file."""
    if error is None:
        return None
    return str(error) if error.path and error.path.startswith(path) else f"{path}: {error}"


class Reporter:
    """A task calls this to show that it is alive, and with the share of its work that is done if it knows."""

    def __init__(self, connection: Connection | None = None) -> None:
        self._connection = connection
        self._share = 0.0
        self._next_report = 0.0
        self._lock = threading.Lock()

    def __call__(self, share: float | None = None) -> None:
        self._share = self._share if share is None else share
        if self._connection and time.monotonic() >= self._next_report:
            self._next_report = time.monotonic() + _REPORT_INTERVAL_SECONDS
            with self._lock:
                if self._connection:
                    self._connection.send_bytes(SHARE.pack(self._share))

    @contextlib.contextmanager
    def keep_alive(self) -> Iterator[None]:
        """For a step that reports no progress and cannot stall: an upload, whose requests each time out."""
        ended = threading.Event()

        def beat() -> None:
            while not ended.wait(_HEARTBEAT_SECONDS):
                self()

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            ended.set()

    def close(self) -> None:
        with self._lock:
            self._connection = None


def serve(connection: Connection, lifeline: int) -> NoReturn:
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(1))
    threading.Thread(target=_end_with_coordinator, args=[lifeline], daemon=True).start()
    try:
        function, task = connection.recv()
        Reporter(connection)()  # the imports are done, so silence counts from here on
        while True:
            report = Reporter(connection)
            outcome = _attempt(function, task, report)
            report.close()
            connection.send_bytes(pickling.dumps(outcome))
            function, task = connection.recv()
    except (EOFError, ConnectionError):
        os._exit(0)  # nothing is left to clean up, and tearing the interpreter down takes a while


def _attempt(function: Any, task: object, report: Reporter) -> Outcome:
    value = error = None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", VidprepWarning)
        try:
            value = function(task, report)
        except VidprepError as expected:
            error = expected
        except Exception as unexpected:  # noqa: BLE001 - one odd file must not end a batch of thousands
            cause = f"unexpected {type(unexpected).__name__} ({unexpected})"
            error = VidprepError(cause, "please report it with the file")
    ours = (WarningText.of(each.message) for each in caught if issubclass(each.category, VidprepWarning))
    return Outcome(value, error, tuple(dict.fromkeys(ours)))


def _end_with_coordinator(lifeline: int) -> None:
    """The coordinator holds the other end of this socket, so it closes however the coordinator ends."""
    os.read(lifeline, 1)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)
