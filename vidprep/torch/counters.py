"""Counters in shared memory, for all of a dataset's workers."""

import zlib
from typing import NamedTuple

from vidprep.storage.shared import SharedBytes

_MAX_WARNINGS = 16


class Stats(NamedTuple):
    """Since the dataset was made, in all of its workers."""

    samples: int  # that were read
    replaced: int  # that `on_error="replace"` drew anew
    cache_hits: int  # in frames
    cache_misses: int  # in frames

    @property
    def hit_rate(self) -> float:
        """The share of frames that came from the cache."""
        return self.cache_hits / max(1, self.cache_hits + self.cache_misses)


class Counters:
    def __init__(self) -> None:
        self._memory = SharedBytes(8 * (len(Stats._fields) + _MAX_WARNINGS))

    def add(self, name: str, count: int = 1) -> None:
        with self._memory.locked():
            self._memory.view.cast("q")[Stats._fields.index(name)] += count

    def stats(self) -> Stats:
        return Stats(*self._memory.view.cast("q")[: len(Stats._fields)])

    def is_first_warning(self, kind: str) -> bool:
        """True in the first worker that asks about this kind of warning, and for only so many kinds."""
        mark = 1 + zlib.crc32(kind.encode(errors="replace"))
        with self._memory.locked():
            slots = self._memory.view.cast("q")[len(Stats._fields) :]
            marks = slots.tolist()
            if mark in marks or 0 not in marks:
                return False
            slots[marks.index(0)] = mark
        return True
