"""Says what a command is doing while it has no progress bar to show."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

from vidprep.cli import console
from vidprep.phases import Phase, watch_phases

_TICK_SECONDS = 0.5
_FIRST_LOG_SECONDS = 5
_LOG_INTERVAL_SECONDS = 30


@contextlib.contextmanager
def showing_phases() -> Iterator[None]:
    """From a thread, since a phase may wait for a single answer from a store."""
    ended = threading.Event()
    with watch_phases() as running:
        thread = threading.Thread(target=_show, args=(running, ended), daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
            console.status("")


def _show(running: list[Phase], ended: threading.Event) -> None:
    logged, logged_at = None, 0.0
    with contextlib.suppress(OSError):  # nobody reads stderr any more
        while not ended.wait(_TICK_SECONDS):
            current = next(iter(running[-1:]), None)
            if current:  # so there is no bar to write into
                console.flush_warnings()
            seconds = time.monotonic() - current.began if current else 0
            due_seconds = logged_at + _LOG_INTERVAL_SECONDS if current is logged else _FIRST_LOG_SECONDS
            if sys.stderr.isatty():
                console.status(_text(current, seconds) if current and seconds >= _TICK_SECONDS else "")
            elif current and seconds >= due_seconds:
                logged, logged_at = current, seconds
                console.say(_text(current, seconds))


def _text(phase: Phase, seconds: float) -> str:
    count = phase.count() if phase.count else 0
    so_far = f"{count:,} so far, " if count else ""
    return f"{phase.title}... {so_far}{seconds:.0f} s"
