"""Which of a video's frames to extract."""

import bisect
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from vidprep.encode.timeline import distinct_frames_at_rate, plan_timeline
from vidprep.errors import FrameRangeError, UsageError
from vidprep.read.requests import frame_number_of
from vidprep.read.video import Video, index_behind
from vidprep.text import parse_rate

_NUMBER = "(-?[0-9]{1,9})"


@dataclass(frozen=True, slots=True)
class Selection:
    """At most one field is set. With none, it is every frame."""

    fps: Fraction | None = None
    every: int | None = None
    frames: tuple[int | tuple[int | None, ...], ...] | None = None  # numbers, and the parts of slices
    uniform: int | None = None
    keyframes: bool = False

    def settings(self) -> dict[str, Any]:
        frames = self.frames and [list(each) if isinstance(each, tuple) else each for each in self.frames]
        found = {"fps": self.fps and str(self.fps), "every": self.every, "frames": frames}
        return {
            k: v for k, v in (found | {"uniform": self.uniform, "keyframes": self.keyframes}).items() if v
        }

    def pick_distinct(self, video: Video, within: range) -> list[int]:
        """In rising order."""
        if self.fps:
            return distinct_frames_at_rate(index_behind(video), self.fps, within)
        return sorted(set(self.pick(video, within)))

    def pick(self, video: Video, within: range) -> Sequence[int]:
        """A high rate or a list can give a frame more than once."""
        if self.fps:
            picked = plan_timeline(index_behind(video), self.fps, within, path=video.path).source_frames
        elif self.uniform:  # the middles of equal parts
            picked = [within[(2 * n + 1) * len(within) // (2 * self.uniform)] for n in range(self.uniform)]
        elif self.keyframes:
            picked = index_behind(video).keyframes_in(within)
        elif self.frames:
            picked = [each for part in self.frames for each in _clipped(_numbers(part, video), within)]
        else:
            picked = within[:: self.every]
        if not picked:
            raise FrameRangeError(
                f"none of its frames {within.start} to {within[-1]} is chosen",
                "choose others",
                path=video.path,
            )
        return picked


def parse_selection(
    fps: object, every: int | None, frames: str | Iterable[int] | None, uniform: int | None, keyframes: bool
) -> Selection:
    given = {"--fps": fps, "--every": every, "--frames": frames, "--uniform": uniform}
    names = [name for name, value in given.items() if value is not None] + ["--keyframes"] * keyframes
    if len(names) > 1:
        raise UsageError(f"{' and '.join(names)} each choose the frames", "give one")
    for name, count in (("--every", every), ("--uniform", uniform)):
        if count is not None and (not isinstance(count, int) or not 1 <= count <= 10**7):
            raise UsageError(f"{name}: {count} is not valid", "give a whole number from 1")
    return Selection(
        None if fps is None else parse_rate(fps, "--fps"),
        every,
        None if frames is None else _parse_frames(frames),
        uniform,
        keyframes,
    )


def _parse_frames(frames: str | Iterable[int]) -> tuple[int | tuple[int | None, ...], ...]:
    frames = frames.tolist() if hasattr(frames, "tolist") else frames
    frames = frames if isinstance(frames, Iterable) else [frames]
    words = frames.replace(",", " ").split() if isinstance(frames, str) else [str(each) for each in frames]
    parts: list[int | tuple[int | None, ...]] = []
    for word in words or [""]:
        if re.fullmatch(_NUMBER, word):
            parts.append(int(word))
        elif match := re.fullmatch(f"{_NUMBER}?:{_NUMBER}?(?::([1-9][0-9]{{0,8}}))?", word):
            parts.append(tuple(each and int(each) for each in match.groups()))  # type: ignore[misc]
        else:
            raise UsageError(
                f"--frames: '{word}' is not valid",
                "give numbers from 0, and ranges that stop before their end, such as 0,25,100:200,-1",
            )
    return tuple(parts)


def _clipped(rising: Sequence[int], within: range) -> Sequence[int]:
    return rising[bisect.bisect_left(rising, within.start) : bisect.bisect_left(rising, within.stop)]


def _numbers(part: int | tuple[int | None, ...], video: Video) -> Sequence[int]:
    if isinstance(part, tuple):
        return range(len(video))[slice(*part)]
    return [frame_number_of(part, len(video), video.path)]
