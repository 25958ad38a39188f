"""What to change: storage first, then the CPU, then the GPU. A remedy is tried where the run can try it."""

import contextlib
import math
import os
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vidprep.commands.diagnose.machine import spare_memory_bytes
from vidprep.commands.diagnose.result import Remedy, Stages
from vidprep.commands.diagnose.stages import Timed, Timings
from vidprep.encode.files import encode_file
from vidprep.encode.library import load_profile
from vidprep.errors import VidprepError
from vidprep.hardware import READERS, Gpu
from vidprep.index.lookup import save_index
from vidprep.machine import usable_cpus
from vidprep.read.patterns import Pattern
from vidprep.read.sources import index_of, watched_source
from vidprep.storage.locations import is_url, is_web_url
from vidprep.text import size_text

_KINDS = ("storage", "cpu", "gpu")
_MIN_GAIN = 1.1
_MANY_FILES, _SMALL_FILE_BYTES = 1000, 2 * 10**6
_TRIED_VIDEOS, _TRIED_FRAMES = 2, 136
_MAX_TRIED_DOWNLOAD_BYTES = 50 * 10**6
_SHORT_GOP_PICTURES = 4
_PROFILE = "train-short-gop"


@dataclass(frozen=True, slots=True)
class Situation:
    inputs: str  # as a command names them
    files: str  # as other programs, which read no manifest, do
    pattern: Pattern
    size: int | None
    videos: int
    dataset_bytes: float
    opening_share: float
    timings: Timings
    stages: Stages
    loader_ms: float  # what a sample costs beyond its stages, which no remedy saves
    supply: dict[int, float]
    workers: int
    gpus: Sequence[Gpu]
    #: Times the same kind of sample on these videos, with these options of the dataset changed.
    time: Callable[[Sequence[str], dict[str, Any]], Stages]

    def stage_gain(self, milliseconds_saved: float) -> float:
        """Within the stages alone, which says whether one is worth a remedy."""
        return self.stages.in_worker / max(1e-3, self.stages.in_worker - milliseconds_saved)

    def gain(self, milliseconds_saved: float) -> float:
        total = self.stages.in_worker + self.loader_ms
        return total / max(1e-3, total - milliseconds_saved)


def find_remedies(now: Situation, *, is_transfer_slow: bool) -> list[Remedy]:
    found = [
        *_for_storage(now),
        *_for_workers(now),
        *_for_decoding(now),
        *_for_transform(now),
        *_for_gpu(now),
    ]
    if is_transfer_slow:
        how = "send uint8 with pin_memory=True, and call normalize(..., device='cuda')"
        found = [Remedy("gpu", "send-less", "Send fewer bytes", how), *_for_gpu(now)]
    worthy = (each for each in found if each.gain is None or each.gain >= _MIN_GAIN)
    return sorted(worthy, key=lambda each: (_KINDS.index(each.kind), -(each.gain or 0)))


def _for_storage(now: Situation) -> Iterator[Remedy]:
    if now.stage_gain(now.stages.storage) < 1.25:
        return
    size, gain = size_text(now.dataset_bytes), now.gain(now.stages.storage)
    if now.dataset_bytes <= spare_memory_bytes():
        yield Remedy(
            "storage", "preload", f"Hold the {size} in memory", "VideoDataset(..., preload=True)", gain
        )
    if now.timings.has_urls and not os.environ.get("VIDPREP_STORAGE_CACHE"):
        room = math.ceil(1.2 * now.dataset_bytes / 1e9)
        how = f"export VIDPREP_STORAGE_CACHE=/local/ssd/cache VIDPREP_STORAGE_CACHE_SIZE={room}GB"
        title = "Keep what is fetched on a local SSD, which pays from the second epoch"
        yield Remedy("storage", "storage-cache", title, how, gain)
    how = (
        "download them, and name that folder"
        if now.timings.has_urls
        else f"rsync -aR {now.files} /local/ssd/"
    )
    yield Remedy("storage", "local-copy", f"Copy the {size} to a local SSD", how)
    are_small = now.dataset_bytes / now.videos < _SMALL_FILE_BYTES
    if now.videos > _MANY_FILES and are_small and not now.timings.is_packed:
        how = f"vidprep pack {now.inputs} -o shards/; then VideoDataset('shards/', ...)"
        yield Remedy("storage", "archive", "The files are small, so pack them into a few shards", how)
    yield Remedy(
        "storage", "prefetch", "Buffer more batches against slow reads", "DataLoader(..., prefetch_factor=8)"
    )


def _for_workers(now: Situation) -> Iterator[Remedy]:
    best = max(now.supply, key=now.supply.__getitem__)
    waits = now.stages.largest == "io"
    if best > now.workers:
        title = "Keep more reads in flight" if waits else f"Use more of the {usable_cpus()} CPUs"
        gain = now.supply[best] / now.supply[now.workers]
        yield Remedy(
            "storage" if waits else "cpu", "workers", title, f"DataLoader(..., num_workers={best})", gain
        )


def _for_decoding(now: Situation) -> Iterator[Remedy]:
    samples, stages = now.timings.samples, now.stages
    if now.stage_gain(stages.reading) < _MIN_GAIN:
        return
    paths = list(dict.fromkeys(each.location for each in samples if _can_try(each)))[:_TRIED_VIDEOS]
    with tempfile.TemporaryDirectory(prefix="vidprep-") as scratch:
        trials = _Trials(now, paths, Path(scratch))
        if now.stage_gain(stages.open) >= _MIN_GAIN and not all(each.is_indexed for each in samples):
            how = f"vidprep index {now.inputs}"
            if any(is_web_url(each.location) for each in samples):
                how += " --index-dir indexes/; then VideoDataset(..., index_dir='indexes/')"
            yield Remedy(
                "cpu", "index", "Index the videos, so that opening need not scan", how, trials.indexed()
            )
        command = f"vidprep transcode {now.inputs} --profile {_PROFILE}"
        is_costly = any(_is_costly(each) for each in samples)
        if is_costly:
            how = f"{command} -o prepared/"
            yield Remedy("cpu", "profile", "Transcode for random access", how, trials.transcoded(None))
        stored = statistics.median(min(each.info.appearance.upright_size) for each in samples)
        if now.size and stored >= 1.3 * now.size:
            how = f"{command} --short-side {now.size} -o prepared/"
            title = "Store the frames at the size that is read"
            yield Remedy("cpu", "short-side", title, how, trials.transcoded(now.size))
        if now.pattern.fixed_stride > 1 and not is_costly:
            how = f"VideoDataset(..., snap={now.pattern.stride // 2})"
            how += f"; `vidprep recommend {now.inputs} --pattern {now.pattern} --measure --align-stride`"
            how += " fits the GOP to it"
            gain = trials.gain(paths, {"snap": now.pattern.stride // 2})
            yield Remedy("cpu", "stride", "Align the stride with the GOP", how, gain)
    frame_bytes = statistics.fmean(_frame_bytes(each, now.size) * each.info.frame_count for each in samples)
    if (needed := 1.1 * frame_bytes * now.videos) <= spare_memory_bytes():
        how = f"VideoDataset(..., cache='{max(1, round(needed / 1e6))}MB')"
        yield Remedy(
            "cpu", "frame-cache", "Keep every decoded frame, which pays once most have been read", how
        )


def _for_transform(now: Situation) -> Iterator[Remedy]:
    if now.stage_gain(now.stages.transform) < 1.25:
        return
    paths = list(dict.fromkeys(each.location for each in now.timings.samples))[:_TRIED_VIDEOS]
    side = min(now.timings.samples[0].shape[-2:])
    size = 224 if side > 300 else side * 2 // 3
    with contextlib.suppress(Exception):  # the transform is the user's, and may take only one size
        after = now.time(paths, {"size": size, "crop": None})
        gain = now.gain(now.stages.transform - after.transform)
        title = "Give the transform smaller frames, if the model allows"
        yield Remedy("cpu", "size", title, f"VideoDataset(..., size={size})", gain)
    if now.gpus:
        how = "drop transform=, and apply it to normalize(batch['video'], device='cuda')"
        title = "Preprocess on the GPU; the gain is the workers'"
        yield Remedy("gpu", "gpu-transform", title, how, now.gain(now.stages.transform))


def _for_gpu(now: Situation) -> Iterator[Remedy]:
    looks = [(each.info.setup.codec, each.info.appearance) for each in now.timings.samples]
    formats = {(codec, look.bit_depth, look.chroma, (look.width, look.height)) for codec, look in looks}
    decodes = all(gpu.maker == "NVIDIA" and gpu.decodes(*each) for gpu in now.gpus for each in formats)
    if now.gpus and decodes and now.stage_gain(now.stages.reading) >= 1.25:
        how = "VideoDataset(..., device='cuda'), after `vidprep gpus --test`"
        yield Remedy("gpu", "nvdec", "Decode, resize and crop on the GPU", how)
        codec, *others = {codec for codec, _ in looks}
        has_files = not (now.timings.has_urls or now.timings.is_packed)
        if has_files and not others and READERS["dali"].opens(codec):
            yield Remedy(
                "gpu", "dali", "Or let DALI do that", f"vidprep dali-list {now.inputs} -o file_list.txt"
            )


def _can_try(sample: Timed) -> bool:
    """A trial downloads the whole video."""
    is_large_download = is_url(sample.location) and sample.size_bytes > _MAX_TRIED_DOWNLOAD_BYTES
    return not (sample.is_packed or is_large_download)


def _is_costly(sample: Timed) -> bool:
    return sample.info.setup.codec != "h264" or sample.pictures_from_keyframe > _SHORT_GOP_PICTURES


def _frame_bytes(sample: Timed, size: int | None) -> float:
    width, height = sample.info.appearance.upright_size
    return 3 * width * height * (size / min(width, height) if size else 1) ** 2


class _Trials:
    """On a few of the videos. A gain holds for the whole dataset if those are like the rest."""

    def __init__(self, now: Situation, paths: list[str], scratch: Path) -> None:
        self._now, self._paths, self._scratch = now, paths, scratch
        own = [each for each in now.timings.samples if each.location in paths]
        self._before = Timings(own, 0, {}, {}).stages(now.opening_share, cold=False) if own else None

    def gain(self, paths: Sequence[str], changes: dict[str, Any]) -> float | None:
        if not (paths and self._before):
            return None
        left = self._now.time(paths, changes).reading / self._before.reading
        return self._now.gain(self._now.stages.reading * (1 - left))

    def indexed(self) -> float | None:
        folder = self._scratch / "indexes"
        for path in self._paths:
            with contextlib.suppress(VidprepError), watched_source(path, lambda: None) as source:
                source.download()
                with contextlib.closing(index_of(source, None)) as index:
                    save_index(index, source, folder)
        return self.gain(self._paths, {"index_dir": folder})

    def transcoded(self, short_side: int | None) -> float | None:
        """Only the start of each, and with a fast preset, which decodes about alike."""
        outputs = []
        for number, path in enumerate(self._paths):
            with contextlib.suppress(VidprepError):
                profile = load_profile(_PROFILE, {"preset": "veryfast", "short_side": short_side})
                output = self._scratch / f"{number}-{short_side}.{profile.container}"
                encode_file(path, output, profile, _TRIED_FRAMES)
                outputs.append(str(output))
        return self.gain(outputs, {})
