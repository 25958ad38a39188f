"""Sequences that move to a temporary file as they grow long, so that memory does not grow with a manifest."""

import bisect
import functools
import itertools
import operator
import os
import pickle
import tempfile
import weakref
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, Any, Generic, Protocol, TypeVar, overload

from vidprep.errors import OutputError
from vidprep.storage import pickling
from vidprep.storage.scratch import no_room_for

MOST_IN_MEMORY = 10_000
PAGE_ITEMS = 1000

Item = TypeVar("Item")
_Item_co = TypeVar("_Item_co", covariant=True)


class Page(Protocol[_Item_co]):
    """Some consecutive items, which are stored and loaded together."""

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[_Item_co]: ...
    def __getitem__(self, at: int, /) -> _Item_co: ...


_Page = TypeVar("_Page", bound=Page[Any])


def no_room(error: OSError) -> OutputError:
    return no_room_for("a long manifest's temporary file", error)


def pages_of(items: Iterable[Item]) -> Iterator[list[Item]]:
    rest = iter(items)
    while page := list(itertools.islice(rest, PAGE_ITEMS)):
        yield page


def spooled(pages: Iterable[_Page]) -> "Spooled[Any, _Page]":
    return Spool().keep(pages)


class Spool:
    """Keeps any number of sequences, in one allowance of memory and one file.

    The file has no name, so not even a kill leaves it behind. It goes with the last of the sequences.
    """

    def __init__(self) -> None:
        self._room = MOST_IN_MEMORY
        self._edges = array("q", [0])  # of the pages in the file
        self._latest: tuple[int, Any] = (-1, None)

    def keep(self, pages: Iterable[_Page]) -> "Spooled[Any, _Page]":
        held: list[_Page] = []
        firsts, start = array("q", [0]), len(self._edges) - 1
        for page in filter(len, pages):
            held.append(page)
            firsts.append(firsts[-1] + len(page))
            while held and firsts[-1] > self._room:
                self._write(held.pop(0))
        if firsts[-1] > self._room:
            return Spooled(lambda number: self._read(start + number), firsts, is_in_memory=False)
        self._room -= firsts[-1]
        return Spooled(held.__getitem__, firsts, is_in_memory=True)

    def _read(self, number: int) -> Any:
        """Safe in threads and after a fork, since it moves no position in the file."""
        latest = self._latest
        if latest[0] != number:
            parts, (at, end) = [], self._edges[number : number + 2]
            while at < end and (part := os.pread(self._file.fileno(), end - at, at)):
                parts.append(part)
                at += len(part)
            latest = self._latest = (number, pickle.loads(b"".join(parts)))
        return latest[1]

    def _write(self, page: object) -> None:
        data = pickling.dumps(page)
        self._edges.append(self._edges[-1] + len(data))
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            raise no_room(error) from error

    @functools.cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file


class Spooled(Sequence[Item], Generic[Item, _Page]):
    """Read-only, and its items are copies. A slice of it is a list, and so is what unpickling it gives."""

    def __init__(self, page: Callable[[int], _Page], firsts: Sequence[int], *, is_in_memory: bool) -> None:
        self._page, self._firsts, self.is_in_memory = page, firsts, is_in_memory

    def __len__(self) -> int:
        return self._firsts[-1]

    def __iter__(self) -> Iterator[Item]:
        return itertools.chain.from_iterable(self.pages())

    def pages(self) -> Iterator[_Page]:
        return map(self._page, range(len(self._firsts) - 1))

    @overload
    def __getitem__(self, at: int) -> Item: ...
    @overload
    def __getitem__(self, at: slice) -> list[Item]: ...
    def __getitem__(self, at: int | slice) -> Item | list[Item]:
        if isinstance(at, slice):
            return [self[each] for each in range(len(self))[at]]
        at = range(len(self))[at]
        number = bisect.bisect_right(self._firsts, at) - 1
        item: Item = self._page(number)[at - self._firsts[number]]
        return item

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, list | Spooled):
            return NotImplemented
        return len(self) == len(other) and all(map(operator.eq, self, other))

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self)
