"""A part of a video, as a manifest's row or a shard's sample gives it."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Literal


@dataclass(frozen=True, slots=True)
class Span:
    """A part of a video: half-open, and counted from its first frame. An `end` of None is the video's."""

    start: Fraction
    end: Fraction | None
    unit: Literal["seconds", "frames"] = "seconds"
