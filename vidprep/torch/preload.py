"""Holds the videos' compressed bytes in memory, once for all workers."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from vidprep.errors import UsageError, VidprepError, is_outage
from vidprep.machine import usable_memory_bytes
from vidprep.shards.samples import extent_of
from vidprep.storage.shared import SharedBytes
from vidprep.storage.source import MemoryBytes
from vidprep.storage.threads import concurrently
from vidprep.text import size_text
from vidprep.torch.videos import Videos

_COPY_BYTES = 1 << 24
_MOST_OF_MEMORY = 0.8

_Result = TypeVar("_Result")


class Preloaded:
    def __init__(self, videos: Videos, numbers: Iterable[int]) -> None:
        self._videos, self._numbers = videos, np.unique(np.fromiter(numbers, np.int64))
        sizes = np.fromiter(self._for_each(self._size_of), np.int64)
        self._edges = np.concatenate([[0], sizes.cumsum()])
        total_bytes, memory_bytes = int(self._edges[-1]), usable_memory_bytes()
        if total_bytes > _MOST_OF_MEMORY * memory_bytes:
            raise UsageError(
                f"preload: the videos take {size_text(total_bytes)}, and this machine or container has "
                f"{size_text(memory_bytes)}",
                "leave preload out, or transcode them to a smaller size",
            )
        self._memory = SharedBytes(total_bytes)
        self._load()

    def source(self, number: int) -> MemoryBytes | None:
        """None for a video that could not be loaded, so that reading it from its path tells why."""
        place, video = int(self._numbers.searchsorted(number)), self._videos[number]
        name = video if isinstance(video, str) else str(video.shard)
        return MemoryBytes(self._bytes_at(place), name) if self._is_loaded[place] else None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._memory.is_new:
            self._load()

    def _for_each(self, function: Callable[[int], _Result]) -> Iterator[_Result]:
        places = range(len(self._numbers))
        return concurrently(function, places) if self._videos.has_remote else map(function, places)

    def _bytes_at(self, place: int) -> memoryview:
        return self._memory.view[self._edges[place] : self._edges[place + 1]]

    def _size_of(self, place: int) -> int:
        video = self._videos[self._numbers.item(place)]
        if not isinstance(video, str):
            return extent_of(video.sample)[1]
        with _unless_unreadable(), contextlib.closing(self._videos.open_bytes(video)) as source:
            return 0 if source.frame_times else source.size_bytes  # a copy of the bytes would lose those
        return 0

    def _load(self) -> None:
        self._is_loaded = np.fromiter(self._for_each(self._copy), bool)

    def _copy(self, place: int) -> bool:
        videos, number, target = self._videos, self._numbers.item(place), self._bytes_at(place)
        with _unless_unreadable(), contextlib.closing(videos.open_bytes(videos[number])) as source:
            for offset in range(0, len(target), _COPY_BYTES):
                target[offset : offset + _COPY_BYTES] = source.read(offset, _COPY_BYTES)
            return source.size_bytes == len(target)
        return False


@contextlib.contextmanager
def _unless_unreadable() -> Iterator[None]:
    try:
        yield
    except (VidprepError, ValueError) as error:
        if is_outage(error):
            raise
