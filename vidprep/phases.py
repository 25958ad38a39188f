"""Tracks steps of unknown length, such as listing a bucket, so that the command line can show them."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

_Item = TypeVar("_Item")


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
def counting(title: str, items: Iterable[_Item]) -> Iterator[Iterator[_Item]]:
    """A phase that counts the items as they are taken."""
    taken = 0

    def each() -> Iterator[_Item]:
        nonlocal taken
        for item in items:
            yield item
            taken += 1

    with phase(title, lambda: taken):
        yield each()
