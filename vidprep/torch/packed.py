"""Rows that a DataLoader's workers share, however they are started.

Reading a Python object changes its reference count, so each forked worker would in time copy every page of a
plain list. These rows are pickled instead, and once there are many, kept in a temporary file without a name.
"""

import bisect
import os
import pickle
import tempfile
import weakref
from array import array
from collections.abc import Iterator
from itertools import accumulate
from multiprocessing.context import get_spawning_popen
from multiprocessing.reduction import DupFd
from typing import Any, Self

from vidprep.datasets.manifests.columnar import Columns
from vidprep.datasets.manifests.spool import no_room
from vidprep.storage import pickling

_BLOCK_ROWS = 40  # which are unpickled to read any one of them
_MOST_IN_MEMORY_BYTES = 1 << 20


class PackedRows:
    def __init__(self) -> None:
        self._edges, self._firsts = array("q", [0]), array("q", [0])  # of the blocks, in bytes and in rows
        self._descriptor: int | None = None
        self._filed_bytes = 0
        self._rest = bytearray()  # the blocks after those in the file

    def extend(self, rows: Columns) -> None:
        for start in range(0, rows.length, _BLOCK_ROWS):
            end = min(start + _BLOCK_ROWS, rows.length)
            self._rest += pickling.dumps({name: cells[start:end] for name, cells in rows.cells.items()})
            self._edges.append(self._filed_bytes + len(self._rest))
            self._firsts.append(self._firsts[-1] + end - start)
        self._spill()

    def __len__(self) -> int:
        return self._firsts[-1]

    def __getitem__(self, row: int) -> dict[str, Any]:
        number = bisect.bisect_right(self._firsts, row) - 1
        return self._block(number)[row - self._firsts[number]]

    def blocks(self) -> Iterator[Columns]:
        return map(self._block, range(len(self._firsts) - 1))

    def _block(self, number: int) -> Columns:
        return Columns(self._firsts[number + 1] - self._firsts[number], pickle.loads(self._bytes_of(number)))

    def _bytes_of(self, number: int) -> bytes | bytearray:
        start, end = self._edges[number : number + 2]
        if self._descriptor is None or start >= self._filed_bytes:
            return self._rest[start - self._filed_bytes : end - self._filed_bytes]
        return os.pread(self._descriptor, end - start, start)  # moves no position, so threads and forks can

    def _spill(self) -> None:
        if len(self._rest) <= _MOST_IN_MEMORY_BYTES:
            return
        try:
            if self._descriptor is None:
                with tempfile.TemporaryFile(prefix="vidprep-") as file:
                    self._descriptor = self._owned(os.dup(file.fileno()))
            with open(self._descriptor, "wb", closefd=False) as appended:
                appended.write(self._rest)
        except OSError as error:
            raise no_room(error) from error
        self._filed_bytes, self._rest = self._edges[-1], bytearray()

    def _owned(self, descriptor: int) -> int:
        weakref.finalize(self, os.close, descriptor)
        return descriptor

    def __deepcopy__(self, memo: object) -> Self:
        return self  # a dataset's rows never change

    def __getstate__(self) -> tuple[Any, ...]:
        """The blocks hold URLs' secrets, so a plain pickle gets plain pickles of them."""
        blocks = [pickle.dumps(each.cells) for each in self.blocks()]
        edges = array("q", accumulate(map(len, blocks), initial=0))
        return edges, self._firsts, None, 0, bytearray().join(blocks)

    def _state_for_workers(self) -> tuple[Any, ...]:
        """A process that is being spawned inherits the file. Any other has to be sent its bytes."""
        if self._descriptor is not None and get_spawning_popen() is not None:
            return self._edges, self._firsts, DupFd(self._descriptor), self._filed_bytes, self._rest
        whole = bytearray().join(map(self._bytes_of, range(len(self._edges) - 1)))
        return self._edges, self._firsts, None, 0, whole

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._edges, self._firsts, inherited, self._filed_bytes, self._rest = state
        self._descriptor = None if inherited is None else self._owned(inherited.detach())
        self._spill()


pickling.register(PackedRows, lambda rows: (PackedRows, (), rows._state_for_workers()))
