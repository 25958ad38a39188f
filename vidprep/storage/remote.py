"""Byte ranges of one version of an object."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from vidprep.errors import StaleIndexError, StorageError
from vidprep.storage.ranges import ByteSource
from vidprep.storage.stores import request, store_for
from vidprep.storage.stores.base import Failure, Reply, Store
from vidprep.storage.threads import concurrently

# Opening fetches both ends, which hold what a reader checks and the index of about 2,000 frames.
_HEAD_BYTES = 1 << 12
_TAIL_BYTES = 1 << 15
_MIN_READ_BYTES = 1 << 14
_MAX_GAP_BYTES = 1 << 15  # costs less than another request
_MAX_REQUEST_BYTES = 1 << 23
_MAX_PREFETCH_BYTES = 1 << 25
_MAX_BUFFERED_BYTES = 1 << 21  # besides the newest fetch
_MAX_BUFFERED_PIECES = 64
_DOWNLOADS_AT_ONCE = 4
_UNSATISFIABLE = 416


class Piece(NamedTuple):
    offset_bytes: int
    data: bytes


class RemoteObject:
    """Each reply must have the version of the first, so bytes of two versions never mix."""

    def __init__(self, url: str, known: tuple[int, str] | None = None) -> None:
        self.url = url
        self.known = known  # the size and the version
        self._lock = threading.Lock()

    def fetch(self, start: int, end: int | None) -> Piece:
        """At least that range, as far as the object goes. A negative start, with no end, is a suffix."""
        try:
            reply = request(self.url, lambda store, url: _covering(store, url, start, end))
        except StorageError as error:
            if error.status != _UNSATISFIABLE:
                raise
            entry = request(self.url, lambda store, url: store.stat(url))
            if entry is None:
                raise
            reply = Reply(start, b"", entry.size_bytes, entry.version)
            if entry.size_bytes > max(0, start):  # past the end of a gzip-encoded object's stored bytes
                reply = request(self.url, lambda store, url: store.get(url, 0, 1))
                if len(reply.data) != reply.object_bytes:
                    raise
        with self._lock:
            self.known = self.known or (reply.object_bytes, reply.version)
        if self.known != (reply.object_bytes, reply.version):
            raise self.changed()
        return Piece(max(0, reply.offset_bytes), reply.data)

    def exactly(self, start: int, end: int) -> bytes:
        offset_bytes, data = self.fetch(start, end)
        return data[start - offset_bytes : end - offset_bytes]

    def changed(self) -> StaleIndexError:
        return StaleIndexError("it has changed since it was opened", "open it again", path=self.url)


class RemoteFile(ByteSource):
    """An object, or the `window` (offset, size) of one. Sequential reads get a growing read-ahead."""

    is_remote = True

    def __init__(self, url: str, window: tuple[int, int] | None = None, name: str | None = None) -> None:
        self.name, self._object = name or url, RemoteObject(url)
        # The newest first. The list is replaced and never changed, so threads need no lock.
        self._buffered: list[Piece] = []
        self._last_span = (0, 0)
        if window is None:
            self._start, ends = 0, self._both_ends()
            assert self._object.known is not None
            self.size_bytes, self._buffered = self._object.known[0], ends
        else:
            self._start, self.size_bytes = window
            tail_offset = max(0, self.size_bytes - _TAIL_BYTES)
            self._pieces_for([(0, _HEAD_BYTES), (tail_offset, _TAIL_BYTES)])
        self.version = self._object.known[1] if self._object.known else ""

    def read(self, offset_bytes: int, size_bytes: int) -> bytes:
        return self._read([(offset_bytes, size_bytes)], _MIN_READ_BYTES)[0]

    def read_ranges(self, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        return self._read(ranges, 0)

    def prefetch(self, ranges: Sequence[tuple[int, int]]) -> None:
        self._pieces_for(ranges[: _count_within((size for _, size in ranges), _MAX_PREFETCH_BYTES)])

    def close(self) -> None:
        self._buffered = []

    def _both_ends(self) -> list[Piece]:
        if store_for(self._object.url).takes_suffix_ranges:
            return list(
                concurrently(lambda span: self._object.fetch(*span), [(0, _HEAD_BYTES), (-_TAIL_BYTES, None)])
            )
        head = self._object.fetch(0, _HEAD_BYTES)
        assert self._object.known is not None
        size_bytes = self._object.known[0]
        if len(head.data) == size_bytes:
            return [head]
        return [head, self._object.fetch(max(0, size_bytes - _TAIL_BYTES), size_bytes)]

    def _read(self, ranges: Sequence[tuple[int, int]], min_bytes: int) -> list[bytes]:
        pieces = self._pieces_for(ranges, min_bytes)
        found = [_cut(pieces, *self._span(*each)) for each in ranges]
        if None in found:
            raise StaleIndexError(
                f"{self._object.url} ends too early for it", "restore that file", path=self.name
            )
        return [each or b"" for each in found]

    def _span(self, offset_bytes: int, size_bytes: int) -> tuple[int, int]:
        end = min(offset_bytes + size_bytes, self.size_bytes)
        return (self._start + offset_bytes, self._start + end) if 0 <= offset_bytes < end else (0, 0)

    def _pieces_for(self, ranges: Sequence[tuple[int, int]], min_bytes: int = 0) -> list[Piece]:
        kept = self._buffered
        spans = merged([span for each in ranges if _containing(kept, *(span := self._span(*each))) is None])
        if not spans:
            return kept
        (start, end), (last_start, last_end) = spans[-1], self._last_span
        if last_start <= start <= last_end + _MIN_READ_BYTES and last_end:  # a sequential read, so read ahead
            min_bytes = max(min_bytes, min(2 * (last_end - last_start), _MAX_REQUEST_BYTES))
        end = max(end, min(start + min_bytes, self._start + self.size_bytes))
        spans[-1] = self._last_span = (start, end)
        fetched = list(concurrently(lambda span: self._object.fetch(*span), spans))
        assert self._object.known is not None
        # Where Range was ignored. Of a shard only the member is kept, as many of those are open at once.
        first, end = self._span(0, self.size_bytes)
        whole = next((each for each in fetched if len(each.data) == self._object.known[0]), None)
        if whole is not None:
            self._buffered = [Piece(first, whole.data[first:end])]
            return self._buffered
        older = self._buffered[:_MAX_BUFFERED_PIECES]
        self._buffered = (
            fetched + older[: _count_within((len(each.data) for each in older), _MAX_BUFFERED_BYTES)]
        )
        return fetched + kept


def merged(spans: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Joins half-open spans that are close, unless that makes one long request of what could be several."""
    joined: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if joined and start - joined[-1][1] <= _MAX_GAP_BYTES and end - joined[-1][0] <= _MAX_REQUEST_BYTES:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined


def pieces_of(url: str) -> Iterator[bytes]:
    """All of an object, in order."""
    target = RemoteObject(url)
    first = target.fetch(0, _MAX_REQUEST_BYTES).data
    yield first
    assert target.known is not None
    starts = range(len(first), target.known[0], _MAX_REQUEST_BYTES)
    yield from concurrently(
        lambda at: target.exactly(at, at + _MAX_REQUEST_BYTES), starts, _DOWNLOADS_AT_ONCE
    )


def _covering(store: Store, url: str, start: int, end: int | None) -> Reply:
    """Some servers send only so much at a time, and say so."""
    reply = store.get(url, start, end)
    total = reply.object_bytes
    first, last = (max(0, total + start), total) if end is None else (min(start, total), min(end, total))
    parts, reached = [reply.data], reply.offset_bytes + len(reply.data)
    while first < last and not (reply.offset_bytes <= first and last <= reached):
        more = store.get(url, reached, last) if reply.offset_bytes <= first < reached else None
        if more is None or not more.data or more._replace(data=b"") != (reached, b"", total, reply.version):
            raise Failure("the server sent other bytes than were asked for", is_transient=True)
        parts.append(more.data)
        reached += len(more.data)
    return reply._replace(data=b"".join(parts))


def _count_within(sizes: Iterable[int], limit_bytes: int) -> int:
    return sum(total <= limit_bytes for total in accumulate(sizes))


def _containing(pieces: Sequence[Piece], start: int, end: int) -> Piece | None:
    if start == end:
        return Piece(start, b"")
    return next((each for each in pieces if 0 <= start - each[0] <= len(each.data) - (end - start)), None)


def _cut(pieces: Sequence[Piece], start: int, end: int) -> bytes | None:
    piece = _containing(pieces, start, end)
    return None if piece is None else piece.data[start - piece.offset_bytes : end - piece.offset_bytes]
