"""The epoch, in shared memory so that persistent workers see it change, and what has been read in it."""

import os
from collections.abc import Mapping
from typing import Any

from torch.utils.data import get_worker_info

from vidprep.errors import UsageError
from vidprep.storage.shared import SharedBytes

STATE_VERSION = 1
WATCHED_ITEMS = 1 << 14

_NUMBER, _GENERATION, _HAS_WARNED, _FIRST_READ = range(4)
_SIZE_BYTES = 8 * (_FIRST_READ + WATCHED_ITEMS)


class Epoch:
    def __init__(self) -> None:
        self._memory = SharedBytes(_SIZE_BYTES)
        self._owner: int | None = os.getpid()
        self.has_begun = False

    @property
    def number(self) -> int:
        return self._cells[_NUMBER]

    @property
    def generation(self) -> int:
        """Changes with each `set`, even to the same number."""
        return self._cells[_GENERATION]

    @property
    def upcoming(self) -> int:
        """That of the next pass over the data: the epoch that was just set, or else the next one."""
        return self.number + self.has_begun

    def set(self, number: int) -> None:
        if not 0 <= number < 2**63:
            raise UsageError(f"epoch {number} is not valid", "count from 0")
        if self._owner != os.getpid():  # a copy, as in another rank, counts for itself and its own workers
            self._memory, self._owner = SharedBytes(_SIZE_BYTES), os.getpid()
        self._cells[_NUMBER] = int(number)
        self._cells[_GENERATION] += 1
        self.has_begun = False

    def restore(self, number: int) -> None:
        """For torchdata, which loads a state only as the next pass starts, and in its workers if it has any.

        A loop that resumes after an epoch's end has set the following epoch by then, so this never goes back.
        """
        if number > self.number and get_worker_info():
            self._cells[_NUMBER] = number
        elif number > self.number:
            self.set(number)

    def is_first_reread(self, slot: int, key: int) -> bool:
        """Notes a read of a watched item. True if its last read had the same key, once for all workers."""
        cells = self._cells
        previous, cells[_FIRST_READ + slot] = cells[_FIRST_READ + slot], key
        return previous == key and self.is_first_warning()

    def is_first_warning(self) -> bool:
        """Once for all workers."""
        has_warned, self._cells[_HAS_WARNED] = self._cells[_HAS_WARNED], True
        return not has_warned

    @property
    def _cells(self) -> "memoryview[int]":
        return self._memory.view.cast("q")

    def __getstate__(self) -> tuple[SharedBytes, int, bool]:
        return self._memory, self.number, self.has_begun

    def __setstate__(self, state: tuple[SharedBytes, int, bool]) -> None:
        self._memory, self._owner = state[0], None
        if self._memory.is_new:
            self.set(state[1])
        self.has_begun = state[2]


def check_state(state: Any, *keys: str) -> None:
    """Of a loader, a sampler or a dataset. Each has a version and an epoch."""
    version = state.get("version") if isinstance(state, Mapping) else None
    if isinstance(version, int) and version > STATE_VERSION:
        raise UsageError(f"the state is of version {version}", "upgrade vidprep to use it")
    if version != STATE_VERSION or not all(each in state for each in ("epoch", *keys)):
        raise UsageError("that is not a state of this kind of object", "give what its state_dict() returned")
