"""What a training sample costs to read: by vidprep, and by a reader that decodes on from the keyframe."""

import contextlib
import random
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vidprep.advise.measure.method import Method, Step
from vidprep.advise.measure.mirror import Mirror, open_mirror
from vidprep.index.base import Index
from vidprep.index.costs import picture_counts
from vidprep.index.forward import ForwardIndex
from vidprep.index.lookup import find_index
from vidprep.index.scan import scan_fully
from vidprep.media.pixels import Converter
from vidprep.read.cursor import Cursor
from vidprep.read.plan import cost_of
from vidprep.read.view import resolve_view
from vidprep.storage.locations import is_url
from vidprep.storage.source import ByteSource, open_source

_COUNTED_SAMPLES, _TIMED_SAMPLES, _LEAST_TIMED_SAMPLES = 300, 60, 3
_WORST_FRAME_REPEATS = 3
_CHARTED_FRAMES = 68


class StandIn(NamedTuple):
    """A file that stands in for a video or clip. If shorter, its closed GOPs are read as if repeated."""

    path: str
    index_dir: str | None
    frames: range  # those of the file that count
    video_frames: int
    video_seconds: float


@dataclass(frozen=True, slots=True)
class ReadCost:
    """The cost of one sample, with the file opened for it, on one thread.

    Attributes:
        pictures: The mean number of pictures decoded; `pictures_per_read` in the JSON.
        bytes: The mean number of bytes fetched; `bytes_per_read` in the JSON.
        mean_ms: The mean time; `read_ms_mean` in the JSON.
        median_ms: The median time; `read_ms` in the JSON.
        p95_ms: The 95th percentile; `read_ms_p95` in the JSON.
        max_pictures: The pictures that the costliest single frame needs.
        worst_frame_ms: The time of that frame.
        pictures_by_frame: The pictures that each frame needs, from the start of a video.
    """

    pictures: float
    bytes: float
    mean_ms: float
    median_ms: float
    p95_ms: float
    max_pictures: int
    worst_frame_ms: float
    pictures_by_frame: list[int]


class Reads(NamedTuple):
    vidprep: ReadCost
    forward: ReadCost


def measure_reads(
    stand_ins: Mapping[str, Sequence[StandIn]],
    weights: Sequence[float],
    method: Method,
    deadline: float,
) -> dict[str, Reads]:
    """Each candidate has a stand-in for each video. All read the same samples, interleaved."""
    # Steps of the golden ratio keep every prefix spread by weight, wherever the deadline cuts the timing off.
    points = (np.arange(_COUNTED_SAMPLES) * 0.618033988749895 + 0.5) % 1
    places = np.searchsorted(np.cumsum(weights) / sum(weights), points).tolist()
    with contextlib.ExitStack() as stack:
        urls = {own[place].path for own in stand_ins.values() for place in places if is_url(own[place].path)}
        mirrors = {url: stack.enter_context(open_mirror(url)) for url in urls}
        readers = {
            (name, forward): _Reader(own, places, method, forward, mirrors)
            for name, own in stand_ins.items()
            for forward in (False, True)
        }
        for reader in readers.values():
            reader.time_worst_frame()  # which also warms the decoder and the page cache
        order, rng = list(readers.values()), random.Random(method.seed)
        for number in range(_TIMED_SAMPLES):
            if number >= _LEAST_TIMED_SAMPLES and time.monotonic() >= deadline:
                break
            method.on_progress(Step("Timing reads", number, _TIMED_SAMPLES))
            rng.shuffle(order)
            for reader in order:
                reader.time_sample(number)
    return {name: Reads(readers[name, False].cost(), readers[name, True].cost()) for name in stand_ins}


class _Reader:
    def __init__(
        self,
        stand_ins: Sequence[StandIn],
        places: list[int],
        method: Method,
        forward: bool,
        mirrors: Mapping[str, Mirror],
    ) -> None:
        self._forward, self._mirrors, self._crop, self._seed = forward, mirrors, method.crop, method.seed
        self._samples = [
            (stand_ins[place], _sample(stand_ins[place], method, random.Random(f"{method.seed} {number}")))
            for number, place in enumerate(places)
        ]
        self._seconds: list[float] = []
        self._worst_seconds = 0.0
        self._counts: dict[StandIn, dict[int, int]] = {}  # of pictures, by frame number
        self._pictures = self._bytes = 0
        for stand_in in dict.fromkeys(each for each, _ in self._samples):
            with self._open(stand_in) as (_, index):
                counts = picture_counts(index)
                self._counts[stand_in] = {number: counts[number] for number in stand_in.frames}
                for part in (part for own, parts in self._samples if own == stand_in for part in parts):
                    pictures, size_bytes = cost_of(index, part)
                    self._pictures, self._bytes = self._pictures + pictures, self._bytes + size_bytes

    def time_sample(self, number: int) -> None:
        self._seconds.append(self._time(*self._samples[number], number))

    def time_worst_frame(self) -> None:
        stand_in = max(self._counts, key=lambda each: max(self._counts[each].values()))
        parts = [[max(self._counts[stand_in], key=self._counts[stand_in].__getitem__)]]
        times = [self._time(stand_in, parts)]
        while len(times) < _WORST_FRAME_REPEATS and sum(times) < 0.5:
            times.append(self._time(stand_in, parts))
        self._worst_seconds = min(times)

    def cost(self) -> ReadCost:
        longest = max(self._counts, key=lambda each: each.video_frames)
        counts = self._counts[longest]
        charted = range(min(longest.video_frames, _CHARTED_FRAMES))
        return ReadCost(
            pictures=self._pictures / len(self._samples),
            bytes=self._bytes / len(self._samples),
            mean_ms=1000 * statistics.fmean(self._seconds),
            median_ms=1000 * statistics.median(self._seconds),
            p95_ms=1000 * float(np.percentile(self._seconds, 95)),
            max_pictures=max(max(each.values()) for each in self._counts.values()),
            worst_frame_ms=1000 * self._worst_seconds,
            pictures_by_frame=[counts[longest.frames[number % len(longest.frames)]] for number in charted],
        )

    def _time(self, stand_in: StandIn, parts: list[list[int]], number: int = 0) -> float:
        """With the fused crop and resize of `read_crops`, which could not start each part afresh."""
        rng = random.Random(f"{self._seed} crop {number}")
        began = self._clock(stand_in)
        with self._open(stand_in) as (source, index), contextlib.closing(Cursor(source, index)) as cursor:
            look = index.info.appearance
            view = self._crop.view(look, rng) if self._crop else resolve_view(look, None, None, "uint8")
            convert = Converter(look, view)
            for part in parts:
                cursor.read(part, lambda number, frame: convert(frame), keep_decoder=False)  # type: ignore[arg-type]
        return self._clock(stand_in) - began

    def _clock(self, stand_in: StandIn) -> float:
        """Stands still while bytes are fetched."""
        mirror = self._mirrors.get(stand_in.path)
        return time.perf_counter() - (mirror.fetch_seconds if mirror else 0)

    @contextlib.contextmanager
    def _open(self, stand_in: StandIn) -> Iterator[tuple[ByteSource, Index]]:
        with contextlib.closing(self._mirrors.get(stand_in.path) or open_source(stand_in.path)) as source:
            index = find_index(source, stand_in.index_dir) or scan_fully(source)
            with contextlib.closing(index):
                yield source, ForwardIndex(index) if self._forward else index


def _sample(stand_in: StandIn, method: Method, rng: random.Random) -> list[list[int]]:
    """The frames of one sample of the whole video, grouped by the repeat of the stand-in that holds them."""
    numbers = method.pattern.sample(stand_in.video_frames, stand_in.video_seconds, rng)
    parts: dict[int, list[int]] = {}
    for number in numbers:
        repeat, within = divmod(number - numbers[0] % method.start_step, len(stand_in.frames))
        parts.setdefault(repeat, []).append(stand_in.frames[within])
    return list(parts.values())
