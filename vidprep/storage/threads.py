"""Runs many requests at once."""

import collections
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def concurrently(
    function: Callable[[_Item], _Result], items: Iterable[_Item], threads: int = 16
) -> Generator[_Result, None, None]:
    """As `map`, with a bounded number of items in flight. Calls can nest, as each has its threads."""
    waiting = iter(items)
    first = list(islice(waiting, 2))
    if len(first) < 2:
        yield from map(function, first)
        return
    pool, running = ThreadPoolExecutor(threads), collections.deque[Future[_Result]]()
    try:
        for item in chain(first, waiting):
            running.append(pool.submit(function, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
