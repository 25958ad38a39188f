"""Draws the frames of an output to measure: spread over its length, and of every frame type."""

import random
from typing import NamedTuple

import numpy as np

from vidprep.index.base import CODED, Index

FRAME_TYPES = ("I", "P", "B")

_LEAST_SHARE = 1 / 6  # of the sample, for each type; keyframes are rare, but all other frames build on them


class Drawn(NamedTuple):
    number: int
    type: str
    weight: float  # how many frames it stands for


def draw_frames(index: Index, count: int, rng: random.Random) -> list[Drawn]:
    """About `count` frames, in order."""
    types, drawn = frame_types(index), []
    for name in FRAME_TYPES:
        if numbers := [number for number, each in enumerate(types) if each == name]:
            wanted = max(1, round(count * max(_LEAST_SHARE, len(numbers) / len(types))))
            strata = np.array_split(numbers, min(wanted, len(numbers)))
            drawn += [Drawn(int(rng.choice(each)), name, len(each)) for each in strata]
    return sorted(drawn)


def frame_types(index: Index) -> list[str]:
    """A B-frame is decoded after a frame that is shown later. That also fits AV1, which names no types."""
    positions = np.array([_coded_position(index, each) for each in range(index.info.frame_count)])
    earliest_from_here = np.minimum.accumulate(positions[::-1])[::-1]
    types = np.where(positions > earliest_from_here, "B", "P")
    types[index.keyframes()] = "I"
    return [str(each) for each in types]


def _coded_position(index: Index, number: int) -> int:
    """AV1 decodes a frame early and hidden, and later only shows it."""
    position = index.frame(number).position
    picture = index.picture(position)
    return position if picture.flags & CODED else max(picture.references, default=position)
