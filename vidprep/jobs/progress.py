"""How far a batch has come."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from vidprep.datasets.items import Input


class Progress(NamedTuple):
    """Work is counted in bytes of the inputs, which foretells time better than their number does."""

    done_files: int  # the inputs that are finished
    total_files: int  # all inputs
    done_bytes: int  # how much of `total_bytes` is done
    total_bytes: int  # the size of all inputs


OnProgress = Callable[[Progress], None]


class ProgressCounter:
    def __init__(self, on_progress: OnProgress | None) -> None:
        self._on_progress = on_progress
        self._total_files = self._total_bytes = self._done_files = self._done_bytes = 0
        self._partial_bytes: dict[int, int] = {}  # by the job's number

    def expect(self, inputs: Sequence[Input]) -> None:
        self._total_files += len(inputs)
        self._total_bytes += _size_of(inputs)

    def advance(self, number: int, inputs: Sequence[Input], share: float) -> None:
        self._partial_bytes[number] = int(_size_of(inputs) * share)
        self.report()

    def finish(self, number: int, inputs: Sequence[Input]) -> None:
        self._partial_bytes.pop(number, None)
        self._done_files += len(inputs)
        self._done_bytes += _size_of(inputs)
        self.report()

    def report(self) -> None:
        if self._on_progress:
            done_bytes = self._done_bytes + sum(self._partial_bytes.values())
            self._on_progress(Progress(self._done_files, self._total_files, done_bytes, self._total_bytes))


def _size_of(inputs: Sequence[Input]) -> int:
    return sum(each.size_bytes for each in inputs)
