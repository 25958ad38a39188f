"""Keeps the most recently used frames, up to a number of bytes."""

from collections import OrderedDict
from typing import Protocol

import numpy as np

from vidprep.media.pixels import Converter, Pixels
from vidprep.read.cursor import Cursor
from vidprep.read.requests import Targets


class FrameStore(Protocol):
    def get(self, frame_number: int) -> bytes | None: ...

    def put(self, frame_number: int, data: bytes) -> None: ...


class FrameCache:
    def __init__(self, capacity_bytes: float) -> None:
        self._capacity_bytes = capacity_bytes
        self._size_bytes = 0
        self._frames: OrderedDict[int, bytes] = OrderedDict()

    def get(self, frame_number: int) -> bytes | None:
        data = self._frames.get(frame_number)
        if data is not None:
            self._frames.move_to_end(frame_number)
        return data

    def put(self, frame_number: int, data: bytes) -> None:
        if len(data) > self._capacity_bytes or frame_number in self._frames:
            return
        self._frames[frame_number] = data
        self._size_bytes += len(data)
        while self._size_bytes > self._capacity_bytes:
            self._size_bytes -= len(self._frames.popitem(last=False)[1])


def read_through(cache: FrameStore, cursor: Cursor, convert: Converter, targets: Targets[Pixels]) -> None:
    """The cache holds the video's own view, which `convert` gives, so that it can serve any crop of that."""
    missing = []
    for number in targets.numbers:
        if (data := cache.get(number)) is None:
            missing.append(number)
        else:
            targets.write(number, np.frombuffer(data, convert.view.dtype).reshape(convert.stored_shape))
    decoded: dict[int, Pixels] = {}  # not cached at once, as a frame can still fail its checks
    cursor.read(missing, lambda number, frame: decoded.__setitem__(number, convert.to_stored(frame)))
    for number, pixels in decoded.items():
        targets.write(number, pixels)
        cache.put(number, pixels.tobytes())
