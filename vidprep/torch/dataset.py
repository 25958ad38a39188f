"""The dataset: turns an item's number into a sample."""

import dataclasses
import functools
import random
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray

from vidprep.datasets.catalog.rows import Sources
from vidprep.device.engines import DECODERS_AT_ONCE
from vidprep.errors import UnreadableVideoError, UsageError, VidprepError, is_outage, warn
from vidprep.index.lookup import resolve_index_dir
from vidprep.read.patterns import Pattern
from vidprep.storage.locations import StrPath, with_secrets
from vidprep.storage.pickling import LostSecretError
from vidprep.text import count_text
from vidprep.torch import settings
from vidprep.torch.audio import read_audio
from vidprep.torch.buckets import Buckets
from vidprep.torch.catalog import Catalog
from vidprep.torch.counters import Counters, Stats
from vidprep.torch.lockstep import Steps, in_lockstep
from vidprep.torch.memory import BatchMemory, Layout, Slot, allocate, is_plain
from vidprep.torch.readers import Readers
from vidprep.torch.samples import (
    Recipe,
    SamplePlan,
    decode_into,
    describe,
    plan_first_reads,
    plan_sample,
    with_columns,
)
from vidprep.torch.sampling import FrameChooser, Pad, Stretch
from vidprep.torch.sections import Clips, Extents
from vidprep.torch.seeded import Draw, Item, SeededDataset
from vidprep.torch.transforming import made_contiguous, transformed
from vidprep.torch.videos import InShard

_MAX_REPLACEMENTS = 32
_MAX_OUTAGES = 3  # among a sample's replacements; each has been waited for already
_REMOTE_SAMPLES_AT_ONCE = 16
_LOCAL_GROUP = 8  # samples that are opened and planned before the first of them is decoded

_SlotFor = Callable[[Layout], Slot]
_Reading = Steps[tuple[Item, SamplePlan]]


class VideoDataset(SeededDataset):
    """Samples of videos, as dicts of `video` (frames x 3 x height x width), `frames`, `times` and the labels.

    A sample depends only on the seed, the epoch, its item, and how often that has come in the epoch.

    Args:
        sources: Folders, videos, manifests, or what transcode or pack wrote; paths or URLs; one, or a list.
            A DataFrame, an Arrow table, a list of dicts or the result of `read_manifests` counts as a
            manifest. A row with a start and an end is sampled only between them.
        pattern: "frame", "clip:8x4", "clip:16x2-8", "clip:16@8fps", "uniform:8" or "fps:2,max=768"; or a
            function that is given a `Segment` and returns frame numbers. "fps:2,min=4,max=768,multiple=2"
            bounds the count and rounds it down to a multiple, and spreads those frames over the whole video.
        size: Resize so that the shorter side has this length, or to exactly (height, width).
        crop: A side or (height, width). By default the square of a single `size`; False keeps it all.
        scale: In training, a random resized crop to `size`, of between these shares of the frame's area.
        ratio: The bounds of that crop's displayed width over its height. The distribution is that of
            torchvision's RandomResizedCrop, and so is the default of whichever of the two you leave out.
        short_side: In training, resize the shorter side to a length between these two, and then crop to
            `crop`, or else to `size`.
        max_pixels: In place of `size`: keep each video's shape, and shrink it to this many pixels a frame.
        multiple_of: In place of `size`: resize both sides to a multiple of this, such as 32 for Qwen3-VL.
        buckets: In place of `size`, a list of (height, width). Each video is resized to cover the one nearest
            to its aspect ratio, and cropped in the centre. `loader` makes each batch from one bucket.
        frame_buckets: Clip lengths, such as [33, 49, 81]. Each video gives the longest that it holds, spaced
            as in `pattern`, whose count is the longest. Without `pad`, videos too short for all are left out.
        flip: Mirror half of the training samples. Off by default, since it changes labels such as "left".
        repeats: In training, this many independent augmentations of one clip, on a new first axis.
        train: Random clips and crops. False gives fixed clips and a centre crop, at the least of
            `short_side` unless you give both `size` and `crop`.
        views: Without `train`, this many clips from start to end, on a new first axis. (clips, crops) also
            takes crops along the longer side.
        clips: The items for each video: a count, or one for each "10s" of it. Each draws from its own part.
        pad: Where a clip outlasts its video: hold the "last" frame (default), "loop", or "skip" the video.
        snap: Move a sample by up to this many frames, onto those that are cheapest to decode. It favours
            keyframes, so some frames are then never seen.
        subset: Only the rows of this subset, or of these.
        classes: The class names in order, where this dataset alone does not show them all. By default, the
            sorted names from all subsets. If your subsets are separate sources, give each the same names.
            Labels that are all numbers, also as the names of folders, stay as they are.
        cameras: Join the videos that share a "folder", a "name" or this column, on an axis before the
            frames, in the order of their paths. All show the first one's times, with the same crop and flip.
            Rows with times are joined where those are equal, and transcoded clips where their frames are.
        audio: A sample rate, such as 16000. Adds `audio` (float32, channels x samples), the sound from when
            the first frame appears until the last one leaves the screen, and `audio_rate`, `has_audio` and
            `audio_length`, which counts the samples before any padding. With pad="loop", it loops too.
        audio_channels: Mix the sound to this many channels.
        missing_audio: For a video without sound: "silence", with `has_audio` False, or "error".
        dtype: "uint8", or "uint16" for all the bits of high-bit-depth video.
        transform: Applied to the video tensor, once for each of `repeats`. torch's random numbers on the CPU
            are seeded for the sample; NumPy's and Python's are not.
        channels_last: The memory format; the shape stays. By default only `transform` gets channels-last,
            which resizes fastest, and it gets contiguous tensors once it has failed on one and passed on the
            other. False is faster for ColorJitter and RandAugment. True keeps the batches channels-last too.
        seed: With the epoch and the item, it decides every random choice.
        cache: Bytes of decoded frames to keep for all workers of a rank, such as "4GB". It serves any crop,
            and holds frames at `size`, or whole with `scale`, `ratio` or `short_side`. It uses no /dev/shm.
        preload: Hold the compressed videos in memory, once for all workers of a rank. It refuses more than
            80% of the machine's or container's memory. Of shards, it holds only the chosen subsets.
        on_error: For a sample that cannot be read: "raise", or "replace" it by another and count that
            in `stats()`. It still raises once a store has failed for three replacements of a sample.
        root: Where relative paths in the manifests start.
        index_dir: As for `vidprep.open`. Shards hold their own indexes.
        untagged_matrix: As for `vidprep.open`.
        device: As for `vidprep.open`. A GPU decodes on threads of the training process.
        fallback: As for `vidprep.open`.
        sparse: As for `vidprep.open`.

    Raises:
        UsageError: An argument or a manifest is not valid.

    Note: A sample's keys
        - `video`: frames x 3 x height x width.
        - `frames`, `times`: each frame's number, and its seconds from the video's first frame.
        - `length`: how many frames are not padding.
        - `crop_box`, `flipped`: the top, left, height and width of what is shown of the upright file, and
          whether that was then mirrored. The box is exact for a random resized crop, and otherwise rounded to
          a pixel. It knows nothing of `transform`.
        - `average_fps`, `total_num_frames`: of the video, or of its row's part.
        - `item`, `path`: the item's number, and its file without passwords or signatures.
        - `label`, `label_name`: the class number, or -1; and its name, unless all labels are numbers.
        - `caption`: the `.txt` file of the video's name, unless the manifest has that column. In a store,
          such files are read only for a prefix, or for a manifest that is there too.
        - The row's other columns, each with one type: a missing number is NaN, missing text is "", lists of
          numbers of one length are tensors, and anything else is JSON text.

        `repeats`, `views` and `cameras` add their axes to `video`, `frames`, `times`, `crop_box` and
        `flipped`. A column called `crop_box`, `flipped`, `average_fps` or `total_num_frames` keeps its name,
        and the dataset's value gets the prefix `sample_`. Other columns that clash get the prefix `source_`.

    Note: Patterns
        With `train=False`, clips are centred and take the middle stride or the widest that fits, "frame" and
        "uniform" take the middles, and "fps" starts at 0 rather than at a random phase. Strides are drawn
        among those that fit. "clip:16@8fps" and "fps" go by the true times, whereas commands that measure
        reads go by the mean rate. A clip's rate counts 29.97 fps as 30 and 23.976 as 24, and a start in a gap
        of 5 minutes moves to a random frame, with a warning. "uniform" repeats a short video's frames evenly.
        `pad="skip"` goes by `lengths` or `durations`, and keeps unreadable videos, which then raise.

    Note: Buckets
        Some batches are smaller, so that no sample is lost or repeated; `drop_last=True` keeps only full
        ones. All ranks take equally many steps, except that with `train=False` some can be a step short.
        Output manifests and shards hold the shapes, and any other video is opened when the dataset is made.

    Note: Shards
        They give the same items, frames and labels as the videos that went in. Their table is memory-mapped
        once for all workers, so shuffling is global, and a shard that no longer matches it raises. `path` is
        like `shards/train-000003.tar/KEY.mp4`. Durations are estimates, so at a variable rate `pad="skip"`
        can drop a row that is long enough, or keep one that is then padded, with a warning. `cameras` reads
        every sample's JSON when the dataset is made. LMDB, TFRecord and `.npy` frames cannot be read.

        Frames from `extract` have their source's `frames` and `times` only once they are packed. Patterns
        count the images, and take 25 of them for a second.

    Note: Open files and object storage
        Each worker keeps at most 64 videos open, so index those that you did not transcode. `clips="10s"`,
        `pad="skip"` and `preload` open every loose video when the dataset is made, and raise if the store
        fails then. A prefix is listed once. A web server cannot be listed, so a folder there must be the
        output of `transcode` or `pack`; end it in "/" if it has a query or is one of several sources. Each
        worker fetches up to 16 samples of a batch at once, so larger batches hide more latency, but not for a
        subclass with its own `__getitem__` or `sample`.

    Attributes:
        epoch: The current epoch, from 0.
    """

    def __init__(
        self,
        sources: Sources,
        pattern: str | Pattern | FrameChooser = "frame",
        *,
        size: int | Sequence[int] | None = None,
        crop: int | Sequence[int] | Literal[False] | None = None,
        scale: Sequence[float] | None = None,
        ratio: Sequence[float] | None = None,
        short_side: int | Sequence[int] | None = None,
        max_pixels: int | None = None,
        multiple_of: int | None = None,
        buckets: Sequence[Sequence[int]] | None = None,
        frame_buckets: Sequence[int] | None = None,
        flip: bool = False,
        repeats: int | None = None,
        train: bool = True,
        views: int | Sequence[int] | None = None,
        clips: int | str = 1,
        pad: Pad | None = None,
        snap: int = 0,
        subset: str | Iterable[str] | None = None,
        classes: Sequence[str] | None = None,
        cameras: str | None = None,
        audio: int | None = None,
        audio_channels: int = 1,
        missing_audio: Literal["silence", "error"] = "silence",
        dtype: object = "uint8",
        transform: Callable[[torch.Tensor], Any] | None = None,
        channels_last: bool | None = None,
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
        self.device, self.transform = str(device), settings.transform(transform)
        cropping = settings.cropping(size, crop, scale, ratio, short_side, flip, train)
        cropping = settings.with_budget(cropping, max_pixels, multiple_of)
        sampling = settings.sampling(pattern, pad, snap)
        bucket_options = settings.buckets(buckets, frame_buckets, sampling, cropping)
        if bucket_options.patterns:
            sampling = dataclasses.replace(sampling, pattern=bucket_options.patterns[0], pad=pad or "skip")
        self._recipe = Recipe(
            sampling,
            cropping,
            settings.views(views, train, cropping),
            settings.repeats(repeats, train),
            has_cameras=cameras is not None,
        )
        self._audio = settings.audio(audio, audio_channels, missing_audio)
        self._channels_last = settings.channels_last(channels_last)
        self._raises_plainly = False  # for commands, whose users have no `on_error` to be told of
        self._replaces = settings.choice("on_error", on_error, ("raise", "replace")) == "replace"
        clips_each = Clips(*settings.clips(clips))
        index_dir = resolve_index_dir(index_dir)
        options = settings.reader_options(cropping.reader_size, dtype, index_dir, untagged_matrix)
        options |= settings.device_options(self.device, fallback, sparse, cache)
        self._dtype: torch.dtype = getattr(torch, options["dtype"])
        self._catalog = Catalog(sources, root, subset, classes, cameras, keeps_extents=any(bucket_options))
        if missing := self._catalog.missing_outputs:
            if not self._replaces:
                raise missing.replace(
                    remedy=f"{missing.remedy}; on_error='replace' takes other items instead"
                )
            warn(missing.cause, missing.remedy, path=missing.path, stacklevel=2)
        self._counters = Counters()
        self._readers = Readers(self._catalog, options, settings.cache(cache), preload, self._counters)
        fits = functools.partial(_fits, clips_each)
        keep = functools.partial(fits, sampling.pattern) if sampling.pad == "skip" else None
        # clips="10s" has always counted at the average rate, and a seed's samples depend on the count.
        measure = functools.partial(
            self._readers.measure, at_average_rate=not (keep or frame_buckets is not None)
        )
        self._catalog.count_items(clips_each, measure, keep)
        if keep and not len(self._catalog):
            raise UsageError(
                f"pad='skip' leaves no video for {pattern}" if pad else f"no video holds {sampling.pattern}",
                "shorten the clip, or give pad='last'",
            )
        if keep and not pad and (count := self._catalog.rows_without_items()):
            cause = f"{count_text(count, 'video')} left out, too short for {sampling.pattern}"
            warn(cause, "add a shorter frame bucket, or give pad='last' or pad='skip'", stacklevel=2)
        items = self._catalog.extents(measure)
        self._buckets = Buckets(self._recipe, bucket_options, items, fits, len(self._catalog))

    @property
    def classes(self) -> list[str]:
        """The name of each class number. Empty if the labels are numbers already."""
        return list(self._catalog.classes)

    # Cached properties, and not plain ones, so that a subclass can keep its own data under these names.

    @functools.cached_property
    def labels(self) -> NDArray[Any]:
        """Each item's `label`, without reading a sample."""
        return self._catalog.labels()

    @functools.cached_property
    def lengths(self) -> NDArray[np.int64]:
        """The frames in each item's video, or between its row's start and end. 0 if it is unreadable."""
        return self._catalog.extents(self._readers.measure).frames

    @functools.cached_property
    def durations(self) -> NDArray[np.float64]:
        """The `lengths` in seconds. Shards and `clips="10s"` estimate them from the average frame rate."""
        return self._catalog.extents(self._readers.measure).seconds

    @functools.cached_property
    def sizes(self) -> NDArray[np.int64]:
        """Items x 2: the height and width of the upright source, in which `crop_box` lies.

        Its first use reads each video's index. An unreadable video has a size of 0.
        """
        extents = self._catalog.extents(self._readers.measure)
        return np.stack([extents.height, extents.width], axis=1)

    @functools.cached_property
    def bucket_numbers(self) -> NDArray[np.int64]:
        """Each item's bucket, for a batch sampler of your own. Items of one number have the same shape."""
        return self._buckets.numbers.astype(np.int64)

    def stats(self) -> Stats:
        """The counts of samples, replacements and cache hits, in all workers together."""
        return self._counters.stats()

    def __len__(self) -> int:
        return len(self._catalog)

    @property
    def video_count(self) -> int:
        """How many distinct videos the items are drawn from. Each sample of a shard counts as one."""
        return self._catalog.video_count

    def location_of(self, item: int) -> str:
        """The path or whole URL of an item's video, or of its first camera's.

        Args:
            item: Its number in the dataset.

        Raises:
            UsageError: The video is in a shard, and so has no file of its own.
        """
        video = video_behind(self, item)
        if not isinstance(video, str):
            raise UsageError(
                "a packed video has no file of its own", "give the loose videos", path=video.shard
            )
        return with_secrets(video)

    def _samples(self, draws: Sequence[Draw]) -> list[Item]:
        memory, is_remote = BatchMemory(len(draws)), self._readers.are_remote

        def steps(position: int) -> _Reading:
            slot_for = allocate if self.transform else functools.partial(memory.slot, position)
            return self._read_or_replace(draws[position].item, draws[position].rng, slot_for)

        found: Iterable[tuple[Item, SamplePlan]]
        if len(draws) < 2 or (self.device == "cpu" and not is_remote):
            jobs = list(map(steps, range(len(draws))))
            groups = (jobs[first : first + _LOCAL_GROUP] for first in range(0, len(jobs), _LOCAL_GROUP))
            found = chain.from_iterable(map(in_lockstep, groups))
        else:
            with ThreadPoolExecutor(_REMOTE_SAMPLES_AT_ONCE if is_remote else DECODERS_AT_ONCE) as pool:
                found = list(pool.map(lambda each: in_lockstep([steps(each)])[0], range(len(draws))))
        samples = []
        for position, (sample, plan) in enumerate(found):
            if self.transform:
                result = self._transformed(sample["video"], plan, draws[position].rng.getrandbits(63))
                sample["video"] = self._laid_out(result, functools.partial(memory.slot, position))
            samples.append(sample)
        self._counters.add("samples", len(samples))
        return samples

    def _read_or_replace(self, item: int, rng: random.Random, slot_for: _SlotFor) -> _Reading:
        recipe = self._buckets.recipe_of(item)
        try:
            return (yield from self._read(item, recipe, rng, slot_for))
        except LostSecretError:  # replacing would drop every signed video from training
            raise
        except VidprepError as error:
            if self._raises_plainly:
                raise
            if not self._replaces:
                raise _noted(error, f"item {item}; on_error='replace' takes another") from None
            self._counters.add("replaced")
            remedy = "; ".join(filter(None, (error.remedy, "stats().replaced counts such samples")))
            self._readers.warn_once(error.path, error.cause, remedy, kind="replaced")
            outages = 0
            for replacement in self._buckets.replacements(item, rng, _MAX_REPLACEMENTS):
                try:
                    return (yield from self._read(replacement, recipe, rng, slot_for))
                except VidprepError as other:
                    outages += is_outage(other)
                    if outages == _MAX_OUTAGES:
                        raise _noted(other, f"the store failed for {outages} replacements") from None
            raise _noted(error, f"{_MAX_REPLACEMENTS} others failed too; run `vidprep check`") from None

    def _read(self, item: int, recipe: Recipe, rng: random.Random, slot_for: _SlotFor) -> _Reading:
        entry, part = self._catalog[item]
        readers, frames = self._readers.open_row(entry, is_timed=recipe.sampling.is_timed)
        row = self._catalog.typed(readers[0].labels) if entry.labels is None else entry.labels
        plan = plan_sample(recipe, readers, Stretch(readers[0].video, frames, part, row), rng, self.train)
        is_padded = plan.length < plan.shape[-4]
        if is_padded and recipe.sampling.pad == "skip":
            self._readers.warn_once(
                readers[0].video.path,
                "its clip is padded despite pad='skip', as its duration was only an estimate",
                "transcode it with --fps, or check each sample's length",
            )
        plan_first_reads(plan)
        yield
        video = self._decoded(plan, slot_for)
        yield
        path = [each.video.path for each in readers] if recipe.has_cameras else readers[0].video.path
        sample = {"video": video, **describe(plan), "item": item, "path": path}
        if self._audio:
            loops = (
                is_padded and recipe.sampling.pad == "loop" and isinstance(recipe.sampling.pattern, Pattern)
            )
            sample |= read_audio(plan, self._audio, loops=loops)
            if mute := [each.video.path for each in readers if not each.video.has_audio]:
                remedy = "if `transcode` dropped the sound, use the profile train-audio"
                self._readers.warn_once(mute[0], "it has no sound, so its samples get silence", remedy)
        return with_columns(sample, row), plan

    def _decoded(self, plan: SamplePlan, slot_for: _SlotFor) -> torch.Tensor:
        channels_last = bool(self.transform) if self._channels_last is None else self._channels_last
        slot = slot_for(Layout(plan.shape, self._dtype, plan.device, channels_last))
        decode_into(plan, slot.target)
        return slot.tensor

    def _transformed(self, video: torch.Tensor, plan: SamplePlan, seed: int) -> Any:
        assert self.transform
        has_repeats, is_contiguous = self._recipe.repeats is not None, video.is_contiguous()
        try:
            return transformed(self.transform, video, seed, has_repeats=has_repeats)
        except Exception:  # `.view()`, OpenCV and assertions each refuse channels-last in their own way
            if self._channels_last or is_contiguous:
                raise
        video = self._decoded(plan, allocate).contiguous()  # again, as the transform may have changed it
        result = transformed(self.transform, video, seed, has_repeats=has_repeats)
        self._channels_last = False
        return result

    def _laid_out(self, result: Any, slot_for: _SlotFor) -> Any:
        """A transform's result that must be reordered goes straight into the batch."""
        if self._channels_last:
            return result
        if is_plain(result) and not result.is_contiguous():
            return slot_for(Layout.of(result)._replace(channels_last=False)).filled(result)
        return made_contiguous(result)


def _fits(clips: Clips, pattern: Pattern | FrameChooser, rows: Extents) -> NDArray[np.bool_]:
    """An unreadable video stays, so that it raises or is replaced, and does not vanish."""
    assert isinstance(pattern, Pattern)
    frames = rows.frames
    if pattern.kind == "uniform":  # which samples each item's own part
        frames = frames // np.maximum(1, clips.each or np.rint(rows.seconds / clips.seconds))
    kept: NDArray[np.bool_] = pattern.fits(frames, rows.seconds)
    kept |= rows.frames == 0
    return kept


def _noted(error: VidprepError, note: str) -> VidprepError:
    if isinstance(error, IndexError):  # which a `for` loop over the dataset would take for its end
        error = UnreadableVideoError(error.cause, error.remedy, path=error.path)
    return error.replace(remedy=f"{error.remedy} ({note})" if error.remedy else note)


def video_behind(dataset: VideoDataset, item: int) -> str | InShard:
    """For `diagnose`, and not part of the public interface. Where an item's first video is."""
    entry, _ = dataset._catalog[range(len(dataset))[item]]
    return dataset._catalog.videos[entry.video_numbers[0]]
