"""The dataset: turns an item's number into a sample."""

import dataclasses
import random
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal

import numpy as np
import torch

from vidprep.batch.catalog.rows import Sources
from vidprep.device.engines import DECODERS_AT_ONCE
from vidprep.errors import FrameRangeError, StorageError, UnreadableVideoError, UsageError, VidprepError
from vidprep.index.store import resolve_index_dir
from vidprep.media.pixels import Pixels
from vidprep.prepare.cuts import frames_in, overruns
from vidprep.prepare.sources import shape_of
from vidprep.read.patterns import Dice, Pattern
from vidprep.read.video import index_behind, prefetch
from vidprep.storage.locations import StrPath, with_secrets
from vidprep.storage.threads import concurrently
from vidprep.torch import settings
from vidprep.torch.catalog import Catalog
from vidprep.torch.counters import Counters, Stats
from vidprep.torch.readers import Reader, Readers
from vidprep.torch.sampling import Sample, crop_box, same_instants, view_shares, while_all_run
from vidprep.torch.sections import Clips, Entry, Extent
from vidprep.torch.seeded import Draw, Item, SeededDataset
from vidprep.torch.videos import InShard, is_outage

_MOST_REPLACEMENTS = 32
_MOST_OUTAGES = 3  # among a sample's replacements; each has been waited for already
_REMOTE_SAMPLES_AT_ONCE = 16


class VideoDataset(SeededDataset):
    """Samples of videos, as dicts of `video` (frames x 3 x height x width), `frames`, `times` and the labels.

    A sample depends only on the seed, the epoch and its item's number. docs/training.md has the details.

    Args:
        sources: Folders, videos, manifests, or what transcode or pack wrote; paths or URLs; one, or a list.
        pattern: "frame", "clip:8x4", "uniform:8" or "fps:2,max=768".
        size: Resize so that the shorter side has this length, or to exactly (height, width).
        crop: A side or (height, width). By default the square of a single `size`; False keeps it all.
        flip: Mirror half of the training samples.
        train: Random clips and crops. False gives fixed clips and a centre crop.
        views: Without `train`, this many clips, or (clips, crops), on a new first axis.
        clips: The items for each video: a count, or one for each "10s" of it.
        pad: How a clip that outlasts its video goes on: the "last" frame stays, or the video "loop"s.
        snap: Move a sample by up to this many frames, onto those that are cheapest to decode.
        subset: Only the rows of this subset, or of these.
        classes: The class names in order, where this dataset alone does not show them all.
        cameras: Join the videos that share a "folder", a "name" or this column, on a new first axis.
        dtype: "uint8", or "uint16" for all the bits of deep video.
        transform: Applied to the video tensor, with torch's random numbers seeded for the sample.
        cache: Bytes of decoded frames to keep for all workers together, such as "4GB".
        preload: Hold the compressed videos in memory, once for all workers.
        on_error: For a sample that cannot be read: "raise", or "replace" it by another and count that.
        device, fallback, sparse: As for `vidprep.open`. A GPU decodes on threads of the training process.
        root: Where relative paths in the manifests start.
    """

    def __init__(
        self,
        sources: Sources,
        pattern: str | Pattern = "frame",
        *,
        size: int | Sequence[int] | None = None,
        crop: int | Sequence[int] | Literal[False] | None = None,
        flip: bool = False,
        train: bool = True,
        views: int | Sequence[int] | None = None,
        clips: int | str = 1,
        pad: Literal["last", "loop"] = "last",
        snap: int = 0,
        subset: str | Iterable[str] | None = None,
        classes: Sequence[str] | None = None,
        cameras: str | None = None,
        dtype: object = "uint8",
        transform: Callable[[torch.Tensor], Any] | None = None,
        seed: int = 0,
        cache: int | str = 0,
        preload: bool = False,
        on_error: Literal["raise", "replace"] = "raise",
        root: StrPath | None = None,
        index_dir: StrPath | None = None,
        untagged_matrix: str | None = None,
        device: object = "cpu",
        fallback: bool = True,
        sparse: bool = False,
    ) -> None:
        super().__init__(train, settings.seed(seed))
        self.device, self.transform = str(device), transform
        self._sampling = settings.sampling(pattern, pad, snap)
        self._crop, self._flips = settings.crop(size, crop), flip
        self._views = settings.views(views, train, self._crop)
        self._replaces = settings.choice("on_error", on_error, ("raise", "replace")) == "replace"
        self._has_cameras = cameras is not None
        clips_each = Clips(*settings.clips(clips))
        options = settings.reader_options(size, dtype, resolve_index_dir(index_dir), untagged_matrix)
        options |= settings.device_options(self.device, fallback, sparse, cache)
        self._catalog = Catalog(sources, root, subset, classes, cameras)
        self._counters = Counters()
        self._readers = Readers(self._catalog, options, settings.cache(cache), preload, self._counters)
        self._catalog.count_items(clips_each, self._measure)

    @property
    def classes(self) -> list[str]:
        """The name of each class number. Empty if the labels are numbers already."""
        return list(self._catalog.classes)

    def stats(self) -> Stats:
        return self._counters.stats()

    def __len__(self) -> int:
        return len(self._catalog)

    @property
    def video_count(self) -> int:
        return self._catalog.video_count

    def location_of(self, item: int) -> str:
        """The path or whole URL of an item's video, or of its first camera's."""
        video = video_behind(self, item)
        if not isinstance(video, str):
            raise UsageError(f"{video.shard}: a packed video has no file of its own; give the loose videos")
        return with_secrets(video)

    def _samples(self, draws: Sequence[Draw]) -> list[Item]:
        is_remote = self._readers.are_remote
        if len(draws) < 2 or (self.device == "cpu" and not is_remote):
            return [self._finish(self._read_or_replace(*each), each.rng) for each in draws]
        with ThreadPoolExecutor(_REMOTE_SAMPLES_AT_ONCE if is_remote else DECODERS_AT_ONCE) as pool:
            samples = list(pool.map(lambda each: self._read_or_replace(*each), draws))
        return [self._finish(sample, each.rng) for sample, each in zip(samples, draws, strict=True)]

    def _finish(self, sample: Item, rng: random.Random) -> Item:
        if self.transform:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(rng.getrandbits(63))
                sample["video"] = self.transform(sample["video"])
        self._counters.add("samples")
        return sample

    def _read_or_replace(self, item: int, rng: random.Random) -> Item:
        try:
            return self._read(item, rng)
        except VidprepError as error:
            if not self._replaces:
                raise _noted(error, f"item {item}; on_error='replace' takes another") from None
            path, _, cause = str(error).partition(": ")
            self._counters.add("replaced")
            self._readers.warn_once(path, f"{cause}; stats().replaced counts such samples", kind="replaced")
            outages = 0
            for _ in range(_MOST_REPLACEMENTS):
                try:
                    return self._read(rng.randrange(len(self)), rng)
                except VidprepError as other:
                    outages += is_outage(other)
                    if outages == _MOST_OUTAGES:
                        raise _noted(other, f"the store failed for {outages} replacements") from None
            raise _noted(error, f"{_MOST_REPLACEMENTS} others failed too; run `vidprep check`") from None

    def _read(self, item: int, rng: random.Random) -> Item:
        entry, part = self._catalog[item]
        readers, frames = self._open(entry)
        videos = [each.video for each in readers]
        labels = self._catalog.typed(readers[0].labels) if entry.labels is None else entry.labels
        clips, crops = self._views or (1, 1)
        dice: list[Dice] = [rng] if self.train else [self._sampling.view_dice(n, clips) for n in range(clips)]
        samples = [self._sampling.draw(videos[0], frames, part, each) for each in dice]
        shares = [(rng.random(), rng.random())] if self.train else view_shares(videos[0], self._crop, crops)
        flip = self._flips and self.train and rng.random() < 0.5
        views = [view for each in samples for view in self._views_of(readers, each, shares, flip)]
        paths = [each.path for each in videos]
        return {
            **{key: self._joined(views, key, paths) for key in ("video", "frames", "times")},
            "length": samples[0].length,
            "item": item,
            "path": paths if self._has_cameras else paths[0],
            **{k: torch.from_numpy(v) if isinstance(v, np.ndarray) else v for k, v in labels.items()},
        }

    def _open(self, entry: Entry) -> tuple[list[Reader], range]:
        readers = [self._readers[each] for each in entry.video_numbers]
        videos = [each.video for each in readers]
        is_timed = self._sampling.pattern.kind == "fps" or (entry.span and entry.span.unit == "seconds")
        if is_timed and readers[0].frame_numbers:
            self._readers.warn_once(videos[0].path, "seconds choose among extracted images as if 25 took one")
        first, span = videos[0], entry.span
        if span and overruns(span, first.duration if span.unit == "seconds" else len(first)):
            self._readers.warn_once(first.path, "its row runs past its end, so samples stop there")
            span = dataclasses.replace(span, end=None)
        frames = while_all_run(videos, frames_in(span, index_behind(first), first.path))
        if not frames:
            raise FrameRangeError(
                f"{videos[0].path}: another camera ends before the row starts; check the row"
            )
        return readers, frames

    def _measure(self, entries: Iterable[Entry]) -> Iterable[Extent]:
        if self._readers.are_remote:
            return concurrently(self._extent_of, entries)
        return map(self._extent_of, entries)

    def _extent_of(self, entry: Entry) -> Extent:
        """Zeros for a video that cannot be opened, which then has one item to fail with."""
        try:
            readers, frames = self._open(entry)
        except VidprepError as error:
            if is_outage(error):  # or ranks would disagree about the items
                raise
            return Extent(0, 0, 0, 0)
        video = readers[0].video
        shape = shape_of(index_behind(video))
        return Extent(len(frames), len(frames) / video.fps, shape["height"], shape["width"])

    def _views_of(
        self, readers: list[Reader], sample: Sample, shares: Sequence[Sequence[float]], flip: bool
    ) -> list[list[dict[str, Pixels]]]:
        """For each crop, each camera's arrays. All crops come from one decode."""
        views: list[list[dict[str, Pixels]]] = [[] for _ in shares]
        for reader in readers:
            video = reader.video
            numbers = same_instants(readers[0].video, sample.frame_numbers, video)
            prefetch(video, numbers)
            boxes = [crop_box(video, self._crop, *each) for each in shares]
            if len(boxes) == 1:
                crops = [video.get_batch(numbers, crop=boxes[0], flip=flip, channels_first=True)]
            else:
                whole = video.get_batch(numbers, channels_first=True)
                crops = [whole[..., y : y + height, x : x + width] for y, x, height, width in boxes]
            for view, pixels in zip(views, crops, strict=True):
                view.append({"video": pixels, **reader.numbers_and_times(numbers)})
        return views

    def _joined(self, views: list[list[dict[str, Pixels]]], key: str, paths: list[str]) -> torch.Tensor:
        """With an axis for views and one for cameras, where those were asked for."""
        arrays = [torch.as_tensor(camera[key]) for view in views for camera in view]
        if len({each.shape for each in arrays}) > 1:
            raise UsageError(f"{paths[0]}: its cameras differ in size; give size= or crop=")
        axes = [len(views)] * bool(self._views) + [len(paths)] * self._has_cameras
        return torch.stack(arrays).reshape(*axes, *arrays[0].shape) if axes else arrays[0]


def _noted(error: VidprepError, note: str) -> VidprepError:
    # A `for` loop over the dataset would take an IndexError for its end.
    noted = (UnreadableVideoError if isinstance(error, IndexError) else type(error))(f"{error} ({note})")
    if isinstance(error, StorageError):
        vars(noted).update(vars(error))  # its status
    return noted


def video_behind(dataset: VideoDataset, item: int) -> str | InShard:
    """For `diagnose`, and not part of the public interface. Where an item's first video is."""
    entry, _ = dataset._catalog[range(len(dataset))[item]]
    return dataset._catalog.videos[entry.video_numbers[0]]
