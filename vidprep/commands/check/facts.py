"""What a worker learns of one video. It is small however long the video is, and holds no judgement."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from vidprep.commands.check.rate import Unevenness
from vidprep.index.base import Costs
from vidprep.media.endings import Ending
from vidprep.media.format import Appearance
from vidprep.media.shape import Shape

Ranges: TypeAlias = tuple[tuple[int, int], ...]  # of frame numbers, half-open


class Declared(NamedTuple):
    """What the container says. Zero stands for nothing."""

    frames: int = 0
    seconds: float = 0
    hidden_frames: int = 0  # by an edit list


@dataclass(frozen=True, slots=True)
class StoredState:
    """How the file compares with the index that was stored for it."""

    usable: bool = False
    problem: str | None = None  # why an index that is there cannot be used
    changed: Ranges = ()  # the frames that depend on bytes which differ
    cut_from_frames: int = 0  # the frames that it had, if it is now only the beginning of that


@dataclass(frozen=True, slots=True)
class Facts:
    container: str
    codec: str
    frames: int
    start_seconds: float
    seconds: float
    rate: Fraction
    appearance: Appearance
    shapes: dict[Shape, int]  # the frame at which each was first seen, in that order
    sparse_costs: Costs  # for vidprep's reader
    forward_costs: Costs  # for one that decodes everything from the keyframe
    declared: Declared
    stored: StoredState
    unevenness: Unevenness | None = None
    repaired_times: bool = False
    leading_packets: int = 0  # before the first that decodes
    ending: Ending = Ending.PLAUSIBLE
    damaged: Ranges = ()
    mismatched: Ranges = ()  # frames that a sparse read gave otherwise than a linear one
    promised_frames: int = 0  # by the packets, if a decoder shows another number

    @property
    def declares_only_duration(self) -> bool:
        """Whether its container is of a kind that stores a duration in place of a frame count."""
        return not self.declared.frames and self.container in ("asf", "flv", "matroska")


def as_ranges(frame_numbers: Iterable[int]) -> Ranges:
    ranges: list[tuple[int, int]] = []
    for number in sorted(set(frame_numbers)):
        first = ranges.pop()[0] if ranges and ranges[-1][1] == number else number
        ranges.append((first, number + 1))
    return tuple(ranges)
