"""Which frames make up each clip: from a row's start and end, and from `--segment`."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import Literal

import numpy as np

from vidprep.datasets.items import Job
from vidprep.datasets.manifests.manifest import Span
from vidprep.errors import FrameRangeError, UsageError, warn
from vidprep.index.base import Index, Timing
from vidprep.text import parse_seconds

_ROUNDING_SECONDS = Fraction(1, 2000)  # people and containers write times to the millisecond
_HARMLESS_OVERRUN = 1  # second, or frame


@dataclass(frozen=True, slots=True)
class Segmenting:
    kind: Literal["seconds", "frames", "scenes"]
    length: Fraction = Fraction(0)
    min_frames: int = 1  # a shorter clip is left out
    max_frames: int | None = None  # a longer one is split evenly

    def __str__(self) -> str:
        """Stored in the output manifest."""
        parts = [{"seconds": f"{self.length}s", "frames": f"{self.length}f", "scenes": "scenes"}[self.kind]]
        if self.min_frames > 1:
            parts.append(f"min={self.min_frames}")
        if self.max_frames:
            parts.append(f"max={self.max_frames}")
        return ",".join(parts)


def parse_segmenting(
    text: str | float | None, min_frames: int | None, max_frames: int | None
) -> Segmenting | None:
    if text is None:
        if (min_frames, max_frames) != (None, None):
            raise UsageError("--min-frames and --max-frames limit the clips of --segment", "give that too")
        return None
    least = 1 if min_frames is None else min_frames
    if least < 1 or (max_frames is not None and max_frames < least):
        raise UsageError("--min-frames must be 1 or more, and --max-frames no less than it")
    word = str(text).strip().lower()
    if word in ("scene", "scenes"):
        return Segmenting("scenes", Fraction(0), least, max_frames)
    if match := re.fullmatch(r"([1-9][0-9]*) ?f(?:rames)?", word):
        return Segmenting("frames", Fraction(match[1]), least, max_frames)
    try:
        return Segmenting(
            "seconds", Fraction(f"{parse_seconds(word, ''):.6f}") or Fraction(1, 10**6), least, max_frames
        )
    except UsageError:
        raise UsageError(f"--segment: '{text}' is not valid", "write 10s, 250f or scenes") from None


def spans_of(job: Job) -> list[Span | None]:
    """Each once, though several rows can ask for it."""
    return list(dict.fromkeys(item.span for item in job.items))


def span_text(span: Span | None) -> str | None:
    return f"{span.start}-{'' if span.end is None else span.end}{span.unit[0]}" if span else None


def frames_in(span: Span | None, index: Index, name: str) -> range:
    """The frames that appear from the start up to, but not at, the end."""
    count, duration = index.info.frame_count, index.info.timing.duration_seconds
    if span is None:
        return range(count)
    ends = [span.start, *([] if span.end is None else [span.end])]
    in_seconds = span.unit == "seconds"
    numbers = [_first_frame_from(index, each) if in_seconds else int(each) for each in ends]
    first, end = numbers[0], count if span.end is None else numbers[1]
    length = f"{float(duration):g} s" if in_seconds else f"{count} frames"
    part = f"the part from {' to '.join(f'{float(each):g}' for each in ends)} ({span.unit})"
    if not 0 <= first < min(end, count):
        remedy = "check the row, and whether it is cut already"
        raise FrameRangeError(f"{part} holds no frame of its {length}", remedy, path=name)
    if overruns(span, duration if in_seconds else count):
        warn(f"{part} runs past its {length}, so the clip is shorter", path=name, stacklevel=2)
    return range(first, min(end, count))


def overruns(span: Span, length: float | Fraction) -> bool:
    """Whether it ends later than rounding explains. `length` is the video's, in the span's unit."""
    return span.end is not None and span.end > length + _HARMLESS_OVERRUN


def split(
    frames: range, segmenting: Segmenting, index: Index, scene_starts: Sequence[int] = ()
) -> list[range]:
    if segmenting.kind == "seconds":
        timing = index.info.timing
        ticks = index.pts_in(frames) - index.pts_at(frames.start)
        steps = (ticks * float(timing.time_base) + float(_rounding_seconds(timing))) // float(
            segmenting.length
        )
        starts = (np.flatnonzero(np.diff(steps)) + 1 + frames.start).tolist()
    elif segmenting.kind == "frames":
        starts = list(frames[:: int(segmenting.length)])
    else:
        starts = [each for each in scene_starts if each in frames]
    clips = []
    for first, end in pairwise(sorted({frames.start, *starts, frames.stop})):
        most = segmenting.max_frames or end - first
        parts = math.ceil((end - first) / most)
        edges = [first + part * (end - first) // parts for part in range(parts + 1)]
        if (end - first) // parts < segmenting.min_frames:  # even parts would all be too short
            edges = [*range(first, end, most), end]
        clips += [range(*pair) for pair in pairwise(edges) if pair[1] - pair[0] >= segmenting.min_frames]
    return clips


def _rounding_seconds(timing: Timing) -> Fraction:
    """Never a whole frame, as it would be from 2000 fps."""
    return min(_ROUNDING_SECONDS, 1 / (2 * timing.rate))


def _first_frame_from(index: Index, seconds: Fraction) -> int:
    timing = index.info.timing
    return index.frames_before(
        math.ceil((seconds - _rounding_seconds(timing)) / timing.time_base) + timing.start_pts
    )
