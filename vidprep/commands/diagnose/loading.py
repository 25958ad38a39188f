"""Diagnoses loading: times the stages, sweeps the workers, and compares the supply with the demand."""

import contextlib
import importlib
import math
import os
import shlex
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.data import default_collate

from vidprep.commands.diagnose import machine
from vidprep.commands.diagnose.remedies import Situation, find_remedies
from vidprep.commands.diagnose.result import Bottleneck, Diagnosis, Stages
from vidprep.commands.diagnose.stages import Timed, Timings, like_a_worker, time_batching, time_samples
from vidprep.commands.diagnose.supply import enough_workers, fitting_prefetch, loader_milliseconds, sweep
from vidprep.datasets.inputs import input_arguments
from vidprep.datasets.manifests import Manifest
from vidprep.errors import UsageError, VidprepError
from vidprep.hardware import Gpu
from vidprep.machine import usable_cpus
from vidprep.media import resample
from vidprep.read.patterns import Pattern
from vidprep.read.pool import ReaderPool
from vidprep.storage.locations import SecretUrl, is_url, join
from vidprep.text import count_text, number_text, size_text
from vidprep.torch import VideoDataset
from vidprep.torch.loading import default_prefetch, default_workers

Transform = Callable[[torch.Tensor], Any]

_BEARABLE_WAIT = 0.1
_CAUSES = {
    "io": "waiting for storage",
    "decode": "opening, decoding and converting",
    "transform": "the transform and collating",
}


@dataclass(frozen=True, slots=True)
class Loading:
    """How the user's training loads."""

    paths: Sequence[str]
    manifests: Sequence[Manifest]
    root: str | None
    index_dir: str | None
    pattern: Pattern
    size: int | None
    crop: int | None
    transform: str | Transform | None
    batch_size: int
    step_ms: float | None
    workers: int | None
    gpus: Sequence[Gpu]


def examine(asked: Loading, seconds: float, on_step: Callable[[str], None]) -> Diagnosis:
    """`seconds` is for each measurement."""
    transform = _load_transform(asked.transform) if isinstance(asked.transform, str) else asked.transform
    options: dict[str, Any] = {"size": asked.size, "crop": asked.crop, "index_dir": asked.index_dir}

    def timings_of(dataset: VideoDataset, own: dict[str, Any], limit: float) -> Timings:
        dataset._raises_plainly = True
        with like_a_worker():
            return time_samples(dataset, {key: own[key] for key in ("size", "index_dir")}, transform, limit)

    def time_trial(paths: Sequence[str], changes: dict[str, Any]) -> Stages:
        own = options | changes
        return timings_of(VideoDataset(paths, asked.pattern, **own), own, seconds / 2).stages(
            opening_share, cold=False
        )

    sources: list[Any] = [*asked.paths, *asked.manifests]
    dataset = VideoDataset(sources, asked.pattern, root=asked.root, **options)
    on_step("Timing each stage")
    timings = timings_of(dataset, options, seconds)
    videos = dataset.video_count
    opening_share = max(0.0, 1 - ReaderPool.capacity / videos)
    dataset_bytes = videos * statistics.fmean(each.size_bytes for each in timings.samples)
    store = machine.network_store(timings.samples[0].location)
    # What fits in memory is read from the page cache after the first epoch.
    is_cold = dataset_bytes > machine.spare_memory_bytes()
    _require_one_size(timings.samples, asked, has_transform=transform is not None)
    _require_batchable(timings.result)

    workers = default_workers() if asked.workers is None else asked.workers
    stages = timings.stages(opening_share, cold=is_cold)
    most = usable_cpus() * (8 if stages.largest == "io" else 1)
    fed = VideoDataset(
        sources, asked.pattern, root=asked.root, transform=transform, on_error="replace", **options
    )
    counts = [workers, min(max(1, usable_cpus() // 4), default_workers()), default_workers()]
    batch_bytes = asked.batch_size * getattr(timings.result, "nbytes", math.prod(timings.samples[0].shape))
    with _explaining_loader_errors():
        supply = sweep(fed, asked.batch_size, batch_bytes, counts, most, seconds, on_step)
        ready_ms = loader_milliseconds(timings.sample, asked.batch_size, batch_bytes, workers, seconds / 4)
    with like_a_worker():  # after the sweep, since workers cannot be forked once CUDA has started
        collating, moving, sample_bytes = time_batching(timings.result, asked.batch_size)
    stages = stages._replace(collate=collating, transfer=moving)
    if timings.has_urls:
        stages = _with_shared_waits(stages, supply)

    demand = asked.batch_size * 1000 / asked.step_ms if asked.step_ms else None
    bottleneck, verdict = _judge(stages, supply[workers], workers, demand)
    remedies = []
    if bottleneck != "none":
        on_step("Trying remedies")
        now = Situation(
            *_inputs_as_arguments(asked, timings.is_packed),
            asked.pattern,
            asked.size,
            videos,
            dataset_bytes,
            opening_share,
            timings,
            stages,
            loader_ms=max(0, ready_ms - stages.collate),
            supply=supply,
            workers=workers,
            gpus=asked.gpus,
            time=time_trial,
        )
        remedies = find_remedies(now, is_transfer_slow=bottleneck == "transfer")
    notes = machine.extension_note() + machine.quota_note()
    if store:
        notes.append(f"The videos are on {store}, whose speed varies with its load.")
    chosen = enough_workers(supply, demand)
    loader = _loader_arguments(chosen, asked, sample_bytes * asked.batch_size, notes)
    cold_ms = timings.stages(opening_share, cold=True).storage
    return Diagnosis(
        bottleneck,
        verdict,
        stages,
        remedies,
        loader,
        supply,
        demand,
        cold_ms,
        notes=notes,
        failed_inputs=timings.failed,
        pixel_kernels=resample.KERNELS or "none",
    )


def _with_shared_waits(stages: Stages, supply: dict[int, float]) -> Stages:
    """A batch's requests overlap, and open videos keep their bytes, so a sample timed alone waits longer."""
    real_ms = min(1000 * max(1, workers) / rate for workers, rate in supply.items())
    return stages._replace(storage=min(stages.storage, max(0, real_ms - stages.in_worker + stages.storage)))


def _inputs_as_arguments(asked: Loading, is_packed: bool) -> tuple[str, str]:
    """The inputs for vidprep, and for other programs. A placeholder hides secrets, and stands for shards."""
    paths = [join(asked.root or "", each) for each in asked.paths]
    anchor = ["--root", asked.root] if asked.root and asked.manifests else []
    is_secret = any(
        isinstance(each, SecretUrl) for each in (*paths, *anchor, *(e.path for e in asked.manifests))
    )
    return (
        "INPUT..."
        if is_secret or is_packed
        else shlex.join(input_arguments(paths, asked.manifests) + anchor),
        "INPUT..." if asked.manifests or any(map(is_url, paths)) else shlex.join(input_arguments(paths, ())),
    )


def _judge(stages: Stages, supply: float, workers: int, demand: float | None) -> tuple[Bottleneck, str]:
    movable = 1000 / stages.transfer if stages.transfer else float("inf")
    gives = f"with {count_text(workers, 'worker')} the loader gives {number_text(supply)} samples a second"
    needs = f", and training takes {number_text(demand)}" if demand else ""
    wait_share = 0.0
    if demand:  # without workers, loading does not overlap the step
        wait_share = 1 - supply / demand if workers else demand / (supply + demand)
    if demand and movable >= demand and wait_share <= (0 if workers else _BEARABLE_WAIT):
        return "none", f"No bottleneck: {gives}{needs}."
    if movable < min(supply, demand or supply):
        return (
            "transfer",
            f"The bottleneck is the copy to the GPU: {number_text(movable)} a second{needs}.",
        )
    largest = stages.largest
    waits = (
        f"{'' if workers else ', but they do not overlap'}, so the GPU waits {wait_share:.0%} of the time"
        if demand
        else "; --step-ms tells if that is enough"
    )
    return largest, f"The bottleneck is {_CAUSES[largest]}: {gives}{needs}{waits}."


def _loader_arguments(
    workers: int, asked: Loading, batch_bytes: int, notes: list[str]
) -> dict[str, int | bool]:
    arguments: dict[str, int | bool] = {"batch_size": asked.batch_size, "num_workers": workers}
    if workers:
        prefetch, room = default_prefetch(workers), machine.shared_memory_bytes()
        if (needed := (workers * prefetch + 1) * batch_bytes) > room:
            prefetch = fitting_prefetch(workers, batch_bytes)
            notes.append(
                f"/dev/shm has {size_text(room)} free, and the batches in flight take {size_text(needed)}, "
                "so prefetch_factor is lowered; enlarge it, as with `docker run --shm-size=8g`."
            )
        arguments |= {"prefetch_factor": prefetch, "persistent_workers": True}
    return arguments | {"pin_memory": bool(asked.gpus)}


def _require_one_size(samples: Sequence[Timed], asked: Loading, *, has_transform: bool) -> None:
    if len({each.shape[-2:] for each in samples}) > 1 and asked.batch_size > 1 and not has_transform:
        remedy = f"give {'--crop' if asked.size else '--size'} as training does"
        raise UsageError("the videos differ in size, so they cannot share a batch", remedy)


def _require_batchable(result: object) -> None:
    try:
        default_collate([result])
    except (TypeError, RuntimeError):
        raise UsageError(
            f"--transform: a DataLoader cannot batch the {type(result).__name__} that it returns",
            "return a tensor, or a dict or tuple of tensors",
        ) from None


@contextlib.contextmanager
def _explaining_loader_errors() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        cause = str(error).strip().rpartition("\n")[2]  # torch's message can hold the worker's traceback
        remedy = "check the transform, and the free memory"
        if "shared memory" in cause or "No space" in cause:
            remedy = (
                f"/dev/shm has {size_text(machine.shared_memory_bytes())} free, so if the batches need more, "
                "enlarge it, as with `docker run --shm-size=8g`"
            )
        raise VidprepError(f"the DataLoader failed ({cause})", remedy) from error


def _load_transform(name: str) -> Transform:
    module, _, function = name.rpartition(":")
    if not (module and function):
        raise UsageError(f"--transform: '{name}' is not valid", "write module:function")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        found: Transform = getattr(
            importlib.import_module(module.removesuffix(".py").replace(os.sep, ".")), function
        )
    except (ImportError, AttributeError, TypeError) as error:
        raise UsageError(
            f"--transform: {name} cannot be loaded ({error})", "run this from its folder"
        ) from None
    except Exception as error:  # the module is the user's
        raise UsageError(f"--transform: importing {module} failed ({error!r})", "mend it") from error
    if not callable(found):
        raise UsageError(f"--transform: {name} is no function", "name one that takes the video tensor")
    return _NamedTransform(found, name)


@dataclass(frozen=True, slots=True)
class _NamedTransform:
    function: Transform
    name: str

    def __call__(self, video: torch.Tensor) -> Any:
        try:
            return self.function(video)
        except Exception as error:
            raise VidprepError(
                f"--transform {self.name} failed ({error!r})", f"it gets uint8 of shape {tuple(video.shape)}"
            ) from error
