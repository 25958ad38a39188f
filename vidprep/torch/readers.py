"""Opens a dataset's videos in each worker, and warns of each kind of concern once for all of them."""

import dataclasses
import functools
import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from vidprep.datasets.clips import frames_in, overruns
from vidprep.datasets.manifests.manifest import Fields
from vidprep.device.opening import open_video
from vidprep.errors import FrameRangeError, VidprepError, collect_warnings, is_outage, warn
from vidprep.notes.note import FOLDER_NOTE
from vidprep.read.pool import ReaderPool
from vidprep.read.video import Video, index_behind, use_cache
from vidprep.shards.samples import open_sample
from vidprep.storage.threads import concurrently
from vidprep.torch.catalog import Catalog
from vidprep.torch.counters import Counters
from vidprep.torch.frame_cache import SharedCache, VideoFrames
from vidprep.torch.key_locks import KeyLocks
from vidprep.torch.preload import Preloaded
from vidprep.torch.sampling import seconds_of, while_all_run
from vidprep.torch.sections import Entry, Extent
from vidprep.torch.videos import InShard


class Reader(NamedTuple):
    """A video, with what its shard says of it."""

    video: Video
    labels: Fields
    frame_numbers: Sequence[int] = ()  # of extracted images, in the video that they came from
    times: Sequence[float] = ()

    def numbers_and_times(self, numbers: list[int]) -> tuple[list[int], ArrayLike]:
        if not self.frame_numbers:
            return numbers, self.video.times_of(numbers)
        return [self.frame_numbers[each] for each in numbers], [self.times[each] for each in numbers]

    def total_and_rate(self, frames: range) -> tuple[int, float]:
        """How many frames these are, and their mean rate. For extracted images, in their source video."""
        if len(frames) > 1 and self.frame_numbers:
            first, last = frames[0], frames[-1]
            apart = self.frame_numbers[last] - self.frame_numbers[first]
            seconds = self.times[last] - self.times[first]
            if apart > 0 and seconds > 0:
                return round(apart * len(frames) / (len(frames) - 1)), apart / seconds
        seconds = seconds_of(self.video, frames)
        return len(frames), len(frames) / seconds if seconds else self.video.fps


class Readers:
    def __init__(
        self, catalog: Catalog, options: dict[str, Any], cache_bytes: int, preload: bool, counters: Counters
    ) -> None:
        self._videos, self._count = catalog.videos, catalog.video_count
        self._options, self._counters = options, counters
        self._cache = SharedCache(cache_bytes) if cache_bytes else None
        self._preloaded = Preloaded(catalog.videos, catalog.video_numbers()) if preload else None
        self._pool: ReaderPool[int, Reader] = ReaderPool()
        self._opening = KeyLocks()
        self.are_remote = catalog.videos.has_remote and not preload

    def __getitem__(self, number: int) -> Reader:
        with self._opening.of(number):  # so that the samples of a batch open their video once
            return self._pool.get(number, self._open)

    def open_row(self, entry: Entry, *, is_timed: bool = False) -> tuple[list[Reader], range]:
        """Each camera's reader, and those frames of the first that the row describes."""
        readers = [self[each] for each in entry.video_numbers]
        first, span = readers[0].video, entry.span
        if readers[0].frame_numbers and (is_timed or (span and span.unit == "seconds")):
            self.warn_once(first.path, "seconds choose among extracted images as if 25 took one")
        if span and overruns(span, first.duration if span.unit == "seconds" else len(first)):
            self.warn_once(first.path, "its row runs past its end, so samples stop there")
            span = dataclasses.replace(span, end=None)
        frames = frames_in(span, index_behind(first), first.path) if span else range(len(first))
        frames = while_all_run([each.video for each in readers], frames)
        if not frames:
            raise FrameRangeError(
                "another camera ends before the row starts", "check the row", path=first.path
            )
        return readers, frames

    def measure(self, entries: Iterable[Entry], *, at_average_rate: bool = False) -> Iterable[Extent]:
        extent_of = functools.partial(self._extent_of, at_average_rate=at_average_rate)
        return concurrently(extent_of, entries) if self.are_remote else map(extent_of, entries)

    def warn_once(self, path: str | None, cause: str, remedy: str | None = None, *, kind: str = "") -> None:
        if self._counters.is_first_warning(kind or cause):
            once = "said once for the dataset"
            warn(cause, f"{remedy} ({once})" if remedy else once, path=path, stacklevel=2)

    def _extent_of(self, entry: Entry, at_average_rate: bool) -> Extent:
        """Zeros for a video that cannot be opened, which then has one item to fail with."""
        if entry.recorded:
            return entry.recorded
        try:
            readers, frames = self.open_row(entry)
            video = readers[0].video
            seconds = len(frames) / video.fps if at_average_rate else seconds_of(video, frames)
        except VidprepError as error:
            if is_outage(error):  # or ranks would disagree about the items
                raise
            return Extent(0, 0, 0, 0)
        appearance = index_behind(video).info.appearance
        width, height = appearance.upright_size
        return Extent(len(frames), seconds, height, width, float(appearance.upright_pixel_aspect))

    def _open(self, number: int) -> Reader:
        place = self._videos[number]
        with collect_warnings() as caught:
            reader = self._reader_of(number, place)
        video, concerns = reader.video, [(each.cause, each.remedy) for each in caught]
        is_hdr = index_behind(video).info.appearance.is_hdr  # which has a warning of its own
        if video.bit_depth > 8 and self._options["dtype"] == "uint8" and not is_hdr:
            concerns.append(("it has more than 8 bits, which uint8 drops", "dtype='uint16' keeps them"))
        if not video.is_indexed and self._count > self._pool.capacity:
            remedy = "run `vidprep index`" if isinstance(place, str) else "transcode it before packing"
            concerns.append(("it has no index, so each opening reads all of it", remedy))
        if isinstance(place, str) and os.path.exists(os.path.join(place, FOLDER_NOTE)):
            remedy = "for the true frame numbers and times, give the videos, or pack the images"
            concerns.append(("extracted images are numbered from 0 and timed at 25 a second", remedy))
        for concern in concerns:
            self.warn_once(video.path, *concern)
        if self._cache:
            use_cache(video, VideoFrames(self._cache, number, self._counters))
        return reader

    def _reader_of(self, number: int, place: str | InShard) -> Reader:
        in_memory = self._preloaded.source(number) if self._preloaded else None
        source = in_memory or self._videos.open_bytes(place)
        if isinstance(place, str):
            return Reader(open_video(source, **self._options), {})
        member, index, description = open_sample(source, place.sample)
        video = open_video(member, _index=index, **self._options)
        return Reader(video, description.labels, description.frame_numbers, description.times)
