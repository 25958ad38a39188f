"""Lets a remote video be timed like the candidates, which are local, without downloading all of it."""

import contextlib
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from typing import IO

from vidprep.storage.source import ByteSource, open_source

_BLOCK_BYTES = 1 << 12


class Mirror(ByteSource):
    """Keeps what has been read in a sparse file, and counts the time that fetching it took."""

    def __init__(self, source: ByteSource, file: IO[bytes]) -> None:
        self.name, self.size_bytes = source.name, source.size_bytes
        self.fetch_seconds = 0.0
        self._source, self._descriptor = source, file.fileno()
        self._blocks: set[int] = set()

    def read(self, offset_bytes: int, size_bytes: int) -> bytes:
        return self.read_ranges([(offset_bytes, size_bytes)])[0]

    def read_ranges(self, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        began = time.perf_counter()
        ranges = [(offset, min(size, self.size_bytes - offset)) for offset, size in ranges]
        if runs := self._missing(ranges):
            wanted = [(each.start * _BLOCK_BYTES, len(each) * _BLOCK_BYTES) for each in runs]
            for run, data in zip(runs, self._source.read_ranges(wanted), strict=True):
                with open(self._descriptor, "r+b", closefd=False) as file:
                    file.seek(run.start * _BLOCK_BYTES)
                    file.write(data)
                self._blocks.update(run)
        self.fetch_seconds += time.perf_counter() - began
        return [os.pread(self._descriptor, size, at) if at >= 0 and size > 0 else b"" for at, size in ranges]

    def _missing(self, ranges: Sequence[tuple[int, int]]) -> list[range]:
        touched = {
            block
            for offset, size in ranges
            if offset >= 0 and size > 0
            for block in range(offset // _BLOCK_BYTES, (offset + size - 1) // _BLOCK_BYTES + 1)
        }
        runs: list[range] = []
        for block in sorted(touched - self._blocks):
            runs.append(range(runs.pop().start if runs and runs[-1].stop == block else block, block + 1))
        return runs


@contextlib.contextmanager
def open_mirror(url: str) -> Iterator[Mirror]:
    with contextlib.closing(open_source(url)) as source, tempfile.TemporaryFile() as file:
        yield Mirror(source, file)
