"""Draws a uniform random sample of a dataset's items, in one pass and in constant memory."""

import heapq
from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

_Value = TypeVar("_Value")
_ITEMS_AT_ONCE = 1 << 16


class Reservoir(Generic[_Value]):
    """It keeps the items with the lowest random keys, so the same ones however they are grouped."""

    def __init__(self, size: int, seed: int) -> None:
        self.total = 0
        self._size, self._rng = size, np.random.default_rng(seed)
        self._kept: list[tuple[float, int, _Value]] = []  # a heap, with the highest key first

    def offer(self, count: int, value_at: Callable[[int], _Value]) -> None:
        for start in range(0, count, _ITEMS_AT_ONCE):
            keys = self._rng.random(min(_ITEMS_AT_ONCE, count - start))
            bound = -self._kept[0][0] if len(self._kept) == self._size else 1
            lower = np.flatnonzero(keys < bound)
            for at in lower[keys[lower].argsort()[: self._size]].tolist():
                push = heapq.heappushpop if len(self._kept) == self._size else heapq.heappush
                push(self._kept, (-keys[at], self.total + start + at, value_at(start + at)))
        self.total += count

    def chosen(self) -> dict[int, _Value]:
        """By their numbers among all items, in order."""
        return dict(sorted((number, value) for _, number, value in self._kept))
