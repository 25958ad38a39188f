"""Which frames a sample holds. Nothing here decodes."""

import bisect
import math
import operator
import random
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from vidprep.errors import UsageError, warn
from vidprep.index.times import SUSPICIOUS_HOLD_SECONDS, check_copies
from vidprep.read.indexed import FrameTimes
from vidprep.read.patterns import CLOCK_ROUNDING_SECONDS, NTSC, Pattern, RandomSource
from vidprep.read.video import Video, index_behind
from vidprep.text import duration_text

ALMOST_ONE = 1 - 1e-9
_MAX_LISTED_TIMES = 4096  # with more frames, a sample searches their times in the index

Pad = Literal["last", "loop", "skip"]


class Fixed(NamedTuple):
    """A `RandomSource` that always gives the same number."""

    share: float

    def random(self) -> float:
        return min(self.share, ALMOST_ONE)


class Part(NamedTuple):
    """Which of a video's items this is."""

    number: int
    of: int


class Clip(NamedTuple):
    frame_numbers: list[int]
    length: int  # without the padding


class Stretch(NamedTuple):
    """What one item samples from."""

    video: Video
    frames: range  # those that its row describes; no sample leaves them
    part: Part
    row: Mapping[str, Any]

    @property
    def own_frames(self) -> range:
        """The item's part of the row's frames."""
        number, parts = self.part
        first, end = len(self.frames) * number // parts, len(self.frames) * (number + 1) // parts
        return self.frames[first : max(first + 1, end)]


@dataclass(frozen=True, eq=False)
class Segment:
    """What a function that is given as `pattern` chooses from. It returns numbers below `frame_count`.

    The segment is the whole video, or what a row's start and end and the dataset's `clips` leave of it.

    A number beyond its end is an error, unless `pad` is "last" or "loop". Draw from `rng`, so that samples
    repeat and resume exactly. Spawned workers need a function that can be pickled.
    """

    path: str  #: the video's path or URL
    frame_count: int  #: how many frames the segment has
    times: NDArray[np.float64]  #: when each frame appears, in seconds from the video's first frame
    duration: float  #: its length in seconds
    row: Mapping[str, Any]  #: the label and the other columns
    rng: np.random.Generator  #: seeded for the sample; the same in every epoch if not `train`
    train: bool  #: the dataset's `train`
    view: int  #: which of the `view_count` clips of `views=` is asked for
    view_count: int  #: 1 without `views=`


FrameChooser = Callable[[Segment], Iterable[SupportsIndex]]


@dataclass(frozen=True, slots=True)
class Sampling:
    pattern: Pattern | FrameChooser
    pad: Pad | None  # None holds a clip's last frame, and refuses a function's frames beyond the end
    snap: int

    @property
    def is_timed(self) -> bool:
        return isinstance(self.pattern, Pattern) and self.pattern.rate > 0

    def draw(self, stretch: Stretch, rng: random.Random, train: bool, view: int, views: int) -> Clip:
        pattern, video = self.pattern, stretch.video
        if not isinstance(pattern, Pattern):
            return self._chosen(pattern, stretch, rng, train, view, views)
        source = rng if train else _view_source(pattern, view, views)
        if pattern.kind in ("frame", "clip"):
            start = min((stretch.part.number + source.random()) / stretch.part.of, ALMOST_ONE)
            if pattern.rate:
                return self._timed_clip(video, stretch.frames, pattern, start)
            strides = pattern.strides(len(stretch.frames))
            is_drawn = train and pattern.max_stride
            stride = rng.choice(strides) if is_drawn else min(_middle_stride(pattern), strides[-1])
            return self._clip(video, stretch.frames, range(0, (pattern.count or 1) * stride, stride), start)
        frames = stretch.own_frames
        if pattern.kind == "fps":
            numbers = _at_rate(video, frames, pattern, source)
        else:
            numbers = [frames[each] for each in pattern.sample(len(frames), 0, source)]
        return Clip(self._snapped(video, frames, numbers), len(numbers))

    def _clip(self, video: Video, frames: range, offsets: range, start: float) -> Clip:
        """`start` is a share of the possible starts."""
        if offsets[-1] >= len(frames):
            return self._padded(frames, offsets)

        def starting_at(first: int) -> list[int]:
            return [first + each for each in offsets]

        starts = frames[: len(frames) - offsets[-1]]
        first = self._cheapest(video, starts[int(start * len(starts))], starts, starting_at)
        return Clip(starting_at(first), len(offsets))

    def _timed_clip(self, video: Video, frames: range, pattern: Pattern, start: float) -> Clip:
        """The frames on screen at equal steps from when the first one appears."""
        lazy = FrameTimes(video, frames)
        times: Any = lazy.array() if len(frames) <= _MAX_LISTED_TIMES else lazy
        end = end_seconds(video, frames)
        timing = index_behind(video).info.timing
        # The first frame's time was rounded to the container's clock, as the others' were.
        tolerance = 1e-9 + 2 * float(timing.slack_ticks) * float(timing.time_base)
        offsets = np.arange(pattern.count or 1) / pattern.rate * _slowdown(video.fps)

        def on_screen(seconds: NDArray[np.float64]) -> list[int]:
            return [frames.start + bisect.bisect_right(times, each) - 1 for each in seconds + tolerance]

        def starting_at(first: int) -> list[int]:
            return [first, *on_screen(times[first - frames.start] + offsets[1:])]

        starts = frames[: bisect.bisect_left(times, end - offsets[-1] - tolerance)]
        if not starts:
            seconds = end - times[0]
            length = max(1, int(offsets.searchsorted(seconds - tolerance)))
            if self.pad == "loop":
                offsets = (offsets + tolerance) % seconds - tolerance / 2
            return Clip(starting_at(frames.start), length)
        # Every instant is as likely a start as any other, however unevenly the frames are spread.
        latest = times[len(starts)] if len(starts) < len(frames) else end
        instant = times[0] + start * (latest - times[0])
        first = bisect.bisect_right(times, instant, hi=len(starts)) - 1
        hold = (times[first + 1] if first + 1 < len(frames) else end) - times[first]
        if hold >= SUSPICIOUS_HOLD_SECONDS:  # or a jump of the clock would take nearly every clip
            warn(
                f"frame {starts[first]} lasts {duration_text(hold)}, as when a clock jumps or a recording "
                "pauses, so clips that reach it repeat it",
                "give a stride in place of a rate, or cut the video with `transcode --segment`",
                path=video.path,
            )
            first = int((instant - times[first]) / hold * len(starts))
        return Clip(starting_at(self._cheapest(video, starts[first], starts, starting_at)), len(offsets))

    def _chosen(
        self, choose: FrameChooser, stretch: Stretch, rng: random.Random, train: bool, view: int, views: int
    ) -> Clip:
        video, frames = stretch.video, stretch.own_frames
        segment = Segment(
            path=video.path,
            frame_count=len(frames),
            times=FrameTimes(video, frames).array(),
            duration=seconds_of(video, frames),
            row=stretch.row,
            rng=np.random.default_rng(rng.getrandbits(64)),
            train=train,
            view=view,
            view_count=views,
        )
        places = _checked_choice(choose(segment), segment, can_pad=self.pad is not None)
        numbers, length = self._padded(frames, places)
        return Clip(self._snapped(video, frames, numbers), length)

    def _padded(self, frames: range, places: Sequence[int]) -> Clip:
        count = len(frames)
        inside = (each % count if self.pad == "loop" else min(each, count - 1) for each in places)
        return Clip([frames[each] for each in inside], sum(each < count for each in places))

    def _snapped(self, video: Video, frames: range, numbers: list[int]) -> list[int]:
        """Each frame moves by itself, but never onto or past its neighbours."""
        if not self.snap:
            return numbers
        moved: list[int] = []
        for number, following in zip(numbers, [*numbers[1:], frames.stop], strict=True):
            room = range(moved[-1] + 1 if moved else frames.start, following)
            moved.append(self._cheapest(video, number, room, lambda at: [at]) if number in room else number)
        return moved

    def _cheapest(
        self, video: Video, first: int, room: range, starting_at: Callable[[int], list[int]]
    ) -> int:
        if not self.snap:
            return first
        near = range(max(room.start, first - self.snap), min(room.stop, first + self.snap + 1))
        return min(near, key=lambda at: (video.cost(starting_at(at)).pictures, abs(at - first)))


def seconds_of(video: Video, frames: range) -> float:
    """From when the first appears until the last leaves the screen."""
    start = float(video.times_of([frames.start])[0]) if frames.start else 0.0
    return end_seconds(video, frames) - start


def same_instants(leader: Video, frame_numbers: list[int], other: Video) -> list[int]:
    if other is leader:
        return frame_numbers
    seconds = leader.times_of(frame_numbers) + CLOCK_ROUNDING_SECONDS
    numbers: list[int] = other.frames_at(np.minimum(seconds, other.times_of([-1])[0])).tolist()
    return numbers


def while_all_run(videos: list[Video], frames: range) -> range:
    """Those of the first camera's frames at which every camera still shows something."""
    if len(videos) == 1 or (end := min(each.duration for each in videos)) >= videos[0].duration:
        return frames
    last = int(videos[0].frames_at(max(0, end - 2 * CLOCK_ROUNDING_SECONDS)))
    return range(frames.start, min(frames.stop, last + 1))


def _view_source(pattern: Pattern, view: int, views: int) -> Fixed:
    """Several clips reach from the start to the end. Other patterns take the middles of equal parts."""
    if pattern.kind == "fps":
        return Fixed(view / views)
    reaches_ends = pattern.kind == "clip" and views > 1
    return Fixed(view / (views - 1) if reaches_ends else (view + 0.5) / views)


def _slowdown(fps: float) -> float:
    """29.97 counts as 30. Or each step would end just before its frame, and 30 fps would give 0, 0, 1, 2."""
    whole = round(fps * NTSC)
    return whole / fps if math.isclose(fps * NTSC, whole, rel_tol=1e-5) else 1.0


def _middle_stride(pattern: Pattern) -> int:
    return (pattern.stride + (pattern.max_stride or pattern.stride)) // 2


def end_seconds(video: Video, frames: range) -> float:
    return float(video.times_of([frames.stop])[0]) if frames.stop < len(video) else video.duration


def _at_rate(video: Video, frames: range, pattern: Pattern, source: RandomSource) -> list[int]:
    """By the true times. A limit thins the frames out rather than cutting them off."""
    start, end = video.times_of([frames.start])[0], end_seconds(video, frames)
    count, step = pattern.steps(end - start)

    def check() -> None:
        remedy = "sample it with uniform:N, or cut the video with `transcode --segment`"
        check_copies(np.append(FrameTimes(video, frames).array(), end), 1 / step, remedy, video.path)

    if count > len(frames):
        check()
    room = max(0.0, end - start - (count - 1) * step - CLOCK_ROUNDING_SECONDS)
    numbers = video.frames_at(start + source.random() * room + step * np.arange(count))
    if count <= len(frames) and not np.diff(numbers).all():
        check()
    found: list[int] = numbers.clip(frames.start, frames.stop - 1).tolist()
    return found


def _checked_choice(chosen: Any, segment: Segment, *, can_pad: bool) -> list[int]:
    plain = chosen.tolist() if hasattr(chosen, "tolist") else chosen
    values = list(plain) if isinstance(plain, Iterable) else []
    # A mask would otherwise be taken for frames 0 and 1.
    if not values or not all(isinstance(each, SupportsIndex) and type(each) is not bool for each in values):
        raise UsageError(
            f"the pattern function returned {reprlib.repr(values or plain)}",
            "return a list or an array of one or more frame numbers, as integers",
            path=segment.path,
        )
    places = list(map(operator.index, values))
    valid = f"return numbers from 0 to {segment.frame_count - 1}"
    if min(places) < 0:
        raise UsageError(f"the pattern function chose frame {min(places)}", valid, path=segment.path)
    if (min if can_pad else max)(places) >= segment.frame_count:
        remedy = "" if can_pad else ", or give pad='last' or pad='loop'"
        raise UsageError(
            f"the pattern function chose frame {max(places)}", f"{valid}{remedy}", path=segment.path
        )
    return places
