"""How far a batch has come."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from vidprep.datasets.items import Input


class Progress(NamedTuple):
    """Work is counted in bytes of the inputs, which foretells time better than their number does."""

    done_files: int
    total_files: int
    done_bytes: int
    total_bytes: int


OnProgress = Callable[[Progress], None]


class Tally:
    def __init__(self, inputs: Iterable[Input], on_progress: OnProgress | None) -> None:
        self._on_progress = on_progress
        self._total_files = self._total_bytes = 0
        for each in inputs:
            self._total_files += 1
            self._total_bytes += each.size_bytes
        self._done_files = self._done_bytes = 0
        self._partial_bytes: dict[Input, int] = {}
        self._tell()

    def advance(self, item: Input, share: float) -> None:
        self._partial_bytes[item] = int(item.size_bytes * share)
        self._tell()

    def finish(self, item: Input) -> None:
        self._partial_bytes.pop(item, None)
        self._done_files += 1
        self._done_bytes += item.size_bytes
        self._tell()

    def _tell(self) -> None:
        if self._on_progress:
            done_bytes = self._done_bytes + sum(self._partial_bytes.values())
            self._on_progress(Progress(self._done_files, self._total_files, done_bytes, self._total_bytes))
