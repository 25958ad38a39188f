"""Times each stage of a sample, by doing what a worker does one step at a time."""

import contextlib
import os
import random
import statistics
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from vidprep.commands.diagnose.result import Stages
from vidprep.errors import UnreadableVideoError, VidprepError
from vidprep.index.base import VideoInfo
from vidprep.media.decode import DecodedFrame
from vidprep.media.pixels import Converter
from vidprep.read.cursor import Cursor
from vidprep.read.plan import cost_of
from vidprep.read.requests import Targets
from vidprep.read.video import Video, index_behind
from vidprep.read.view import resolve_view
from vidprep.shards.samples import extent_of, open_extent, open_sample
from vidprep.storage.locations import is_url
from vidprep.storage.objects import as_source
from vidprep.storage.source import ByteSource
from vidprep.torch import VideoDataset
from vidprep.torch.dataset import video_behind
from vidprep.torch.videos import InShard

_MIN_SAMPLES, _MAX_SAMPLES, _MAX_FAILURES = 6, 200, 20


@dataclass(frozen=True, slots=True)
class Timed:
    """One sample, in seconds. Each storage figure is of opening, and then of reading."""

    location: str  # of the video, or of its shard
    is_packed: bool
    size_bytes: int
    info: VideoInfo
    is_indexed: bool
    shape: tuple[int, ...]  # before the transform
    pictures_from_keyframe: int  # that its costliest frame needs
    cold_storage: tuple[float, float]
    warm_storage: tuple[float, float]
    open: float
    decode: float
    convert: float


@dataclass(frozen=True, slots=True)
class Timings:
    samples: list[Timed]
    transform: float
    sample: dict[str, Any]  # one of them, after the transform
    failed: dict[str, str]

    @property
    def result(self) -> Any:
        return self.sample["video"]

    @property
    def is_packed(self) -> bool:
        return any(each.is_packed for each in self.samples)

    @property
    def has_urls(self) -> bool:
        return any(is_url(each.location) for each in self.samples)

    def stages(self, opening_share: float, *, cold: bool) -> Stages:
        """`opening_share` of the samples find their video closed."""

        def mean(seconds_of: Callable[[Timed], float]) -> float:
            return 1000 * statistics.fmean(map(seconds_of, self.samples))

        def storage(each: Timed) -> float:
            opening, reading = each.cold_storage if cold else each.warm_storage
            return opening_share * opening + reading

        return Stages(
            storage=mean(storage),
            open=opening_share * mean(lambda each: each.open),
            decode=mean(lambda each: each.decode),
            convert=mean(lambda each: each.convert),
            transform=1000 * self.transform,
        )


def time_samples(
    dataset: VideoDataset, options: dict[str, Any], transform: Callable[[Any], Any] | None, seconds: float
) -> Timings:
    """`dataset` has no transform of its own, and `options` are its `size` and `index_dir`."""
    rng, deadline = random.Random(0), time.monotonic() + seconds
    order = rng.sample(range(len(dataset)), min(len(dataset), _MAX_SAMPLES))
    samples: list[Timed] = []
    transforming: list[float] = []
    failed: dict[str, str] = {}
    finished: dict[str, Any] = {}
    for turn in range(_MAX_SAMPLES):
        if (len(samples) >= _MIN_SAMPLES and time.monotonic() > deadline) or len(failed) > _MAX_FAILURES:
            break
        item = order[turn % len(order)]
        try:
            sample = dataset.sample(item, epoch=turn)
            samples.append(_replay(video_behind(dataset, item), sample, options))
        except VidprepError as error:
            failed[error.path or f"item {item}"] = str(error)
            continue
        began = time.perf_counter()
        result = transform(sample["video"].clone()) if transform else sample["video"]
        transforming.append(time.perf_counter() - began)
        finished = sample | {"video": result}
    if not samples:
        raise UnreadableVideoError(f"no sampled file is readable ({next(iter(failed.values()))})")
    # The first call of a transform may load what it needs.
    transform_seconds = statistics.fmean(transforming[1:] or transforming) if transform else 0
    return Timings(samples, transform_seconds, finished, failed)


def time_batching(result: Any, batch_size: int) -> tuple[float, float | None, int]:
    """For one sample: milliseconds to collate and to move to a GPU, and its bytes."""
    tensors = _tensors_in(result)

    def collate() -> list[torch.Tensor]:  # into new memory, as a worker must
        return [torch.stack([each] * batch_size) for each in tensors]

    def transfer() -> None:
        for each in batch:
            each.pin_memory().to("cuda", non_blocking=True)
        torch.cuda.synchronize()

    batch = collate()
    moving = _milliseconds(transfer) / batch_size if torch.cuda.is_available() else None
    return _milliseconds(collate) / batch_size, moving, sum(each.nbytes for each in tensors)


def _tensors_in(result: Any) -> list[torch.Tensor]:
    if isinstance(result, torch.Tensor | np.ndarray):
        return [torch.as_tensor(result)]
    parts = result.values() if isinstance(result, Mapping) else result
    is_nested = isinstance(result, Mapping | list | tuple)
    return [tensor for each in parts for tensor in _tensors_in(each)] if is_nested else []


@contextlib.contextmanager
def like_a_worker() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _milliseconds(action: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        began = time.perf_counter()
        action()
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times)


def _replay(place: str | InShard, sample: dict[str, Any], options: dict[str, Any]) -> Timed:
    numbers, (height, width) = sample["frames"].tolist(), sample["video"].shape[-2:]
    location = place if isinstance(place, str) else place.shard
    is_evicted = _evict(location, *((0, 0) if isinstance(place, str) else extent_of(place.sample)))
    began = time.perf_counter()
    source = _TimedSource(place)
    member: ByteSource = source
    stored = None
    if isinstance(place, InShard):
        member, stored, description = open_sample(source, place.sample)
        if description.frame_numbers:  # extracted images keep the numbers that they had in their video
            numbers = [description.frame_numbers.index(each) for each in numbers]
    with warnings.catch_warnings(action="ignore"), Video(member, _index=stored, **options) as video:
        opening, opened = source.take(), time.perf_counter()
        index, converting = index_behind(video), [0.0]
        view = resolve_view(index.info.appearance, options["size"], (height, width), "uint8")
        batch = np.empty((len(numbers), 3, height, width), np.uint8).transpose(0, 2, 3, 1)
        targets = Targets(numbers, [(Converter(index.info.appearance, view).write, batch)])

        def emit(number: int, frame: DecodedFrame) -> None:
            converting[0] -= time.perf_counter()
            targets.write(number, frame)
            converting[0] += time.perf_counter()

        with contextlib.closing(Cursor(member, index)) as cursor:
            cursor.read(targets.numbers, emit, keep_decoder=False)
        ended, reading = time.perf_counter(), source.take()
        warm = (
            (opening.again(source), reading.again(source))
            if is_evicted
            else (opening.seconds, reading.seconds)
        )
        return Timed(
            location=location,
            is_packed=isinstance(place, InShard),
            size_bytes=source.size_bytes,
            info=index.info,
            is_indexed=video.is_indexed,
            shape=tuple(sample["video"].shape),
            pictures_from_keyframe=max(cost_of(index, [each]).pictures for each in numbers),
            cold_storage=(opening.seconds, reading.seconds),
            warm_storage=warm,
            open=max(0.0, opened - began - opening.seconds),
            decode=max(0.0, ended - opened - reading.seconds - converting[0]),
            convert=converting[0],
        )


def _evict(path: str, offset_bytes: int, size_bytes: int) -> bool:
    """Drops a range from the page cache, where the system allows that. A size of 0 is all of the file."""
    with contextlib.suppress(AttributeError, OSError), open(path, "rb") as file:
        os.posix_fadvise(file.fileno(), offset_bytes, size_bytes, os.POSIX_FADV_DONTNEED)
        return True
    return False


@dataclass(slots=True)
class _Reads:
    seconds: float
    ranges: list[tuple[int, int]]

    def again(self, source: "_TimedSource") -> float:
        source.read_ranges(self.ranges)
        return source.take().seconds


class _TimedSource(ByteSource):
    def __init__(self, place: str | InShard) -> None:
        began = time.perf_counter()
        # The dataset has just read it, so the storage cache need not ask for its version, as no worker would.
        self._source = (
            as_source(place, checked_since=0)
            if isinstance(place, str)
            else open_extent(*place, checked_since=0)
        )
        self.name, self.size_bytes = self._source.name, self._source.size_bytes
        self.is_remote, self.version = self._source.is_remote, self._source.version
        self._reads = _Reads(time.perf_counter() - began, [])

    def take(self) -> _Reads:
        """What was read since the last call."""
        reads, self._reads = self._reads, _Reads(0, [])
        return reads

    def read(self, offset_bytes: int, size_bytes: int) -> bytes:
        with self._counting([(offset_bytes, size_bytes)]):
            return self._source.read(offset_bytes, size_bytes)

    def read_ranges(self, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        with self._counting(ranges):
            return self._source.read_ranges(ranges)

    def prefetch(self, ranges: Sequence[tuple[int, int]]) -> None:
        with self._counting(()):
            self._source.prefetch(ranges)

    def close(self) -> None:
        self._source.close()

    @contextlib.contextmanager
    def _counting(self, ranges: Sequence[tuple[int, int]]) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self._reads.seconds += time.perf_counter() - began
        self._reads.ranges += ranges
