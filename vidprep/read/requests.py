"""What a caller asks for: frame numbers as they are given, and the arrays that the frames go into."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from vidprep.errors import FrameRangeError, UsageError
from vidprep.media.decode import DecodedFrame
from vidprep.media.pixels import Pixels
from vidprep.read.cursor import Cursor

_Frame = TypeVar("_Frame")

_MAX_HELD_PIXELS = 1 << 22  # 18 frames of 360p, or 2 of 1080p


def frame_numbers_of(keys: Iterable[Any], frame_count: int, name: str) -> list[int]:
    try:
        each_key = iter(keys)
    except TypeError:
        raise UsageError(f"{keys!r} is no list of frame numbers", "put it in one", path=name) from None
    return [frame_number_of(key, frame_count, name) for key in each_key]


def frame_number_of(key: Any, frame_count: int, name: str) -> int:
    # A mask would otherwise be taken for frames 0 and 1.
    if type(key) is not int and "bool" in str(getattr(key, "dtype", type(key))):
        raise UsageError(f"{key!r} is no frame number", "for a mask, use numpy.flatnonzero", path=name)
    try:
        number = operator.index(key)
    except TypeError:
        raise UsageError(f"{key!r} is no frame number", "for seconds, use get_at", path=name) from None
    if not -frame_count <= number < frame_count:
        raise FrameRangeError(
            f"there is no frame {number}", f"its frames are 0 to {frame_count - 1}", path=name
        )
    return number % frame_count


def check_out(out: object, shape: tuple[int, ...], dtype: str, name: str) -> None:
    if not isinstance(out, np.ndarray):
        raise UsageError(
            f"out= is a {type(out).__name__}", "give a NumPy array, such as tensor.numpy()", path=name
        )
    if out.shape != shape or out.dtype != dtype:
        raise UsageError(
            f"out= is {out.dtype} of shape {out.shape}", f"give {dtype} of shape {shape}", path=name
        )
    if not out.flags.writeable:
        raise UsageError("out= is read-only", "give an array that can be written", path=name)


class Targets(Generic[_Frame]):
    """Where the frames go. Each output is a function that writes one, and an array for each frame number.

    A number can be given several times.
    """

    def __init__(
        self,
        frame_numbers: Iterable[int],
        outputs: Sequence[tuple[Callable[[_Frame, Pixels], None], Sequence[Pixels] | Pixels]],
    ) -> None:
        self._outputs = outputs
        self._places: dict[int, list[int]] = {}
        for place, number in enumerate(frame_numbers):
            self._places.setdefault(number, []).append(place)
        self.numbers = list(self._places)

    def write(self, number: int, frame: _Frame) -> None:
        first, *others = self._places[number]
        for write, arrays in self._outputs:
            write(frame, arrays[first])
            for place in others:
                arrays[place][...] = arrays[first]


def decode_into(targets: Targets[DecodedFrame], cursor: Cursor, *, keep_decoder: bool | None = None) -> None:
    """Converts small frames several at a time, since a decode leaves the CPU's caches cold for that code."""
    held: dict[int, DecodedFrame] = {}

    def write_held() -> None:
        while held:
            targets.write(*held.popitem())

    def hold(number: int, frame: DecodedFrame) -> None:
        held[number] = frame
        if (len(held) + 1) * frame.width * frame.height > _MAX_HELD_PIXELS:
            write_held()

    cursor.read(targets.numbers, hold, keep_decoder=keep_decoder)
    write_held()
