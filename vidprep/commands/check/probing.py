"""Reads single frames as training would, to learn their shapes and whether they come out right."""

import random
from collections.abc import Callable, Collection, Sequence
from itertools import pairwise

from vidprep.errors import DamagedFrameError
from vidprep.index.base import Index
from vidprep.media.decode import DecodedFrame, frame_checksum
from vidprep.media.shape import Shape, first_shape, shape_of
from vidprep.read.cursor import Cursor
from vidprep.storage.source import ByteSource

_MAX_PARAMETER_SETS = 64
_RANDOM_FRAMES = 16
_GOP_EDGES = 8
_LEAST_READS = 4
_LEAST_BUDGET_PICTURES = 1000


class Prober:
    def __init__(self, source: ByteSource, index: Index, damaged: Collection[int]) -> None:
        self._index = index
        self._cursor = Cursor(source, index)
        self.damaged = set(damaged)  # grows by what the reads meet

    def keyframe_shapes(self, sample_size: int) -> dict[Shape, int]:
        """Where each shape is first seen. Without parameter sets to tell, `sample_size` keyframes are."""
        index = self._index
        keyframes = [each for each in index.keyframes() if each not in self.damaged]
        if any(index.info.parameter_sets):
            firsts: dict[int, int] = {}
            for number in [0, *keyframes]:
                firsts.setdefault(index.picture(index.frame(number).position).parameters_id, number)
            seen = {
                each: self._shape(each) for each in spread(list(firsts.values())[1:], _MAX_PARAMETER_SETS)
            }
        else:
            seen = search_changes(keyframes, sample_size, self._shape) if keyframes != [0] else {}
        shapes = {first_shape(index.info.appearance): 0}
        for number, shape in sorted(seen.items()):
            if shape:
                shapes.setdefault(shape, number)
        return shapes

    def mismatches(self, checksums: Sequence[int]) -> set[int]:
        """Of a sample of frames, each read from nothing, those that differ from a linear decode's."""
        count = self._index.info.frame_count
        budget = self._cursor.pictures_fed + max(count, _LEAST_BUDGET_PICTURES)
        wrong = set()
        for done, number in enumerate(frames_to_compare(count, self._index.keyframes())):
            if done >= _LEAST_READS and self._cursor.pictures_fed > budget:  # for endless GOPs
                break
            frame = self._read(number)
            if frame is not None and frame_checksum(frame) != checksums[number]:
                wrong.add(number)
        return wrong

    def close(self) -> None:
        self._cursor.close()

    def _shape(self, number: int) -> Shape | None:
        frame = self._read(number)
        return None if frame is None else shape_of(frame)

    def _read(self, number: int) -> DecodedFrame | None:
        if number in self.damaged:
            return None
        frames: dict[int, DecodedFrame] = {}
        try:
            self._cursor.read([number], frames.__setitem__, keep_decoder=False)
        except DamagedFrameError:
            self.damaged.add(number)
            return None
        return frames[number]


def frames_to_compare(frame_count: int, keyframes: Sequence[int]) -> list[int]:
    """The ends, frames at random, and those round keyframes, where seeking goes wrong most. Repeatable."""
    chance = random.Random(frame_count)
    numbers = chance.sample(range(frame_count), min(frame_count, _RANDOM_FRAMES))
    numbers += [keyframe + step for keyframe in spread(keyframes[1:], _GOP_EDGES) for step in (-1, 0, 1)]
    chance.shuffle(numbers)
    return [each for each in dict.fromkeys([frame_count - 1, 0, *numbers]) if each < frame_count]


def search_changes(
    numbers: Sequence[int], sample_size: int, look: Callable[[int], Shape | None]
) -> dict[int, Shape | None]:
    """Looks at a sample, and bisects wherever a shape appears that no earlier one of the sample has."""
    places = spread(range(len(numbers)), sample_size)
    seen = {numbers[place]: look(numbers[place]) for place in places}
    known = {None, *(seen[numbers[place]] for place in places[:1])}
    for low, high in pairwise(places):
        wanted = seen[numbers[high]]
        while wanted not in known and high - low > 1:
            middle = (low + high) // 2
            seen[numbers[middle]] = look(numbers[middle])
            low, high = (low, middle) if seen[numbers[middle]] == wanted else (middle, high)
        known.add(wanted)
    return seen


def spread(numbers: Sequence[int], count: int) -> list[int]:
    """At most `count` of them, evenly, with the first and the last."""
    if len(numbers) <= count:
        return list(numbers)
    return [numbers[step * (len(numbers) - 1) // (count - 1)] for step in range(count)]
