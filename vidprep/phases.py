"""Names the steps that have no known end, such as listing a bucket, for whoever wants to show them."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

Thing = TypeVar("Thing")


@dataclass(eq=False, slots=True)
class Phase:
    title: str
    count: Callable[[], int] | None = None  # how many are done; it is called from another thread
    began: float = field(default_factory=time.monotonic)


_watched: ContextVar[list[Phase] | None] = ContextVar("phases", default=None)


@contextlib.contextmanager
def watch_phases() -> Iterator[list[Phase]]:
    """Gives a list that always holds this thread's running phases, the innermost last."""
    running: list[Phase] = []
    token = _watched.set(running)
    try:
        yield running
    finally:
        _watched.reset(token)


@contextlib.contextmanager
def phase(title: str, count: Callable[[], int] | None = None) -> Iterator[None]:
    running, own = _watched.get(), Phase(title, count)
    if running is None:
        yield
        return
    running.append(own)
    try:
        yield
    finally:
        running.remove(own)


@contextlib.contextmanager
def counting(title: str, things: Iterable[Thing]) -> Iterator[Iterator[Thing]]:
    """A phase that counts the things as they are taken."""
    taken = 0

    def each() -> Iterator[Thing]:
        nonlocal taken
        for thing in things:
            yield thing
            taken += 1

    with phase(title, lambda: taken):
        yield each()
