"""Sequences that move to a temporary file as they grow long, so that memory does not grow with a list."""

import functools
import itertools
import operator
import os
import pickle
import tempfile
import weakref
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, Any, TypeVar, overload

from vidprep.errors import OutputError
from vidprep.storage.scratch import no_room_for

MOST_IN_MEMORY = 10_000
PAGE_ITEMS = 250

Item = TypeVar("Item")


def no_room(error: OSError) -> OutputError:
    return no_room_for("a long list's temporary file", error)


def pages_of(items: Iterable[Item]) -> Iterator[list[Item]]:
    rest = iter(items)
    while page := list(itertools.islice(rest, PAGE_ITEMS)):
        yield page


def spooled(items: Iterable[Item]) -> Sequence[Item]:
    return Spool().keep(items)


class Spool:
    """Keeps any number of sequences, in one allowance of memory and one file.

    The file has no name, so not even a kill leaves it behind. It goes with the last of the sequences.
    """

    def __init__(self) -> None:
        self._room = MOST_IN_MEMORY
        self._size_bytes = 0
        self._latest: tuple[int, list[Any]] = (-1, [])

    def keep(
        self,
        items: Iterable[Item],
        pack: Callable[[Item], Any] | None = None,
        unpack: Callable[[Any], Item] | None = None,
    ) -> Sequence[Item]:
        """A plain list while there is room. `pack` gives a form that is faster to pickle."""
        rest = iter(items)
        first = list(itertools.islice(rest, self._room + 1))
        if len(first) <= self._room:
            self._room -= len(first)
            return first
        starts, ends, count = array("q"), array("q"), 0
        for page in pages_of(itertools.chain(first, rest)):
            starts.append(self._size_bytes)
            self._write(pickle.dumps(list(map(pack, page)) if pack else page, pickle.HIGHEST_PROTOCOL))
            ends.append(self._size_bytes)
            count += len(page)
        return Spooled(self, starts, ends, count, unpack)

    def page(self, start: int, end: int) -> list[Any]:
        """Safe in threads and after a fork, since it moves no position in the file."""
        latest = self._latest
        if latest[0] != start:
            parts, at = [], start
            while at < end and (part := os.pread(self._file.fileno(), end - at, at)):
                parts.append(part)
                at += len(part)
            latest = self._latest = (start, pickle.loads(b"".join(parts)))
        return latest[1]

    def _write(self, data: bytes) -> None:
        try:
            while data:
                written = self._file.write(data)
                self._size_bytes += written
                data = data[written:]
        except OSError as error:
            raise no_room(error) from error

    @functools.cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file


class Spooled(Sequence[Item]):
    """Read-only, and its items are copies. A slice of it is a list, and so is what unpickling it gives."""

    def __init__(
        self,
        spool: Spool,
        starts: Sequence[int],
        ends: Sequence[int],
        count: int,
        unpack: Callable[[Any], Item] | None,
    ) -> None:
        self._spool, self._starts, self._ends, self._count = spool, starts, ends, count
        self._unpack = unpack

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Item]:
        return map(self._unpack, self.packed()) if self._unpack else self.packed()

    def packed(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(map(self._spool.page, self._starts, self._ends))

    @overload
    def __getitem__(self, at: int) -> Item: ...
    @overload
    def __getitem__(self, at: slice) -> list[Item]: ...
    def __getitem__(self, at: int | slice) -> Item | list[Item]:
        if isinstance(at, slice):
            return [self[each] for each in range(self._count)[at]]
        page, within = divmod(range(self._count)[at], PAGE_ITEMS)
        stored: Item = self._spool.page(self._starts[page], self._ends[page])[within]
        return self._unpack(stored) if self._unpack else stored

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, list | Spooled):
            return NotImplemented
        return len(self) == len(other) and all(map(operator.eq, self, other))

    __hash__ = None  # type: ignore[assignment]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self)

    def __repr__(self) -> str:
        return f"<{self._count} items in a temporary file>"
