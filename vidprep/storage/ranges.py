"""Random access to bytes, wherever they are kept."""

import abc
import statistics
from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple


class FrameTimes(NamedTuple):
    ticks: Sequence[int]  # from 0: each frame's start, and then the last one's end
    time_base: Fraction

    @property
    def rate(self) -> Fraction:
        """The usual one, to four digits."""
        step = statistics.median_low(b - a for a, b in pairwise(self.ticks))
        return Fraction(f"{float(1 / (step * self.time_base)):.4g}")


class ByteSource(abc.ABC):
    """Holds no position, so threads and forked processes can share one."""

    name: str
    size_bytes: int
    is_remote = False  # so each read that was not prefetched costs a request
    version = ""  # of an object, if its store reports one
    #: Replace the times in its bytes, which then count frames, so that a fingerprint does not depend on them.
    frame_times: FrameTimes | None = None

    @abc.abstractmethod
    def read(self, offset_bytes: int, size_bytes: int) -> bytes:
        """The bytes of a range; fewer only where the source ends."""

    def read_ranges(self, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        """Several (offset, size) ranges, so that a slow store can fetch them together."""
        return [self.read(offset, size) for offset, size in ranges]

    def prefetch(self, ranges: Sequence[tuple[int, int]]) -> None:  # noqa: B027
        """A hint that these ranges will be read soon."""

    def close(self) -> None:  # noqa: B027
        pass


class Slice(ByteSource):
    """A range of another source, such as a member of a shard. Closing it closes that source."""

    def __init__(self, source: ByteSource, offset_bytes: int, size_bytes: int, name: str) -> None:
        self.name, self.size_bytes = name, size_bytes
        self.is_remote, self.version = source.is_remote, source.version
        self._source, self._offset_bytes = source, offset_bytes

    def read(self, offset_bytes: int, size_bytes: int) -> bytes:
        return self._source.read(*self._placed(offset_bytes, size_bytes))

    def read_ranges(self, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        return self._source.read_ranges([self._placed(*each) for each in ranges])

    def prefetch(self, ranges: Sequence[tuple[int, int]]) -> None:
        self._source.prefetch([self._placed(*each) for each in ranges])

    def close(self) -> None:
        self._source.close()

    def _placed(self, offset_bytes: int, size_bytes: int) -> tuple[int, int]:
        kept = min(size_bytes, self.size_bytes - offset_bytes) if offset_bytes >= 0 else 0
        return self._offset_bytes + offset_bytes, max(0, kept)
