"""Checks the arguments, watches a running job, and measures the loading."""

import dataclasses
import importlib.util
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from vidprep.commands.diagnose.result import Diagnosis
from vidprep.datasets.inputs import Manifests, Paths, as_paths, open_manifests
from vidprep.datasets.resolve import Kind, resolve
from vidprep.errors import UsageError, VidprepWarning
from vidprep.hardware import NO_GPU, resolve_gpus
from vidprep.index.lookup import resolve_index_dir
from vidprep.phases import phase
from vidprep.read.patterns import Pattern, parse_pattern
from vidprep.storage.locations import StrPath, location_of


def diagnose(
    inputs: Paths = (),
    *,
    manifest: Manifests = (),
    pattern: str | Pattern = "frame",
    batch_size: int = 8,
    size: int | None = None,
    crop: int | None = None,
    transform: str | Callable[[Any], Any] | None = None,
    step_ms: float | None = None,
    workers: int | None = None,
    gpu: str | Iterable[str] = "auto",
    pid: int | None = None,
    seconds: float = 3,
    root: StrPath | None = None,
    index_dir: StrPath | None = None,
    on_step: Callable[[str], None] | None = None,
) -> Diagnosis:
    """Finds why a GPU waits for these videos, or in a running job. Nothing is written beside the inputs.

    Args:
        inputs: Files, folders or URLs; one, or several.
        manifest: Manifests of videos, as paths or from `read_manifests`.
        pattern: How a sample is read, such as "frame" or "clip:8x4".
        batch_size: Samples in a training step.
        size: The shorter side that training resizes to, as in `VideoDataset`.
        crop: The side of training's square crop.
        transform: A function of a sample's tensor, or "module:function" in the working folder.
        step_ms: How long a step takes when its data is there. Without it, the largest stage is named even
            if it is fast enough.
        workers: The DataLoader workers in use. By default the CPUs, up to 8.
        gpu: What training runs on, "none", or "auto" for this machine's.
        pid: Watch this running job and its workers, for three times `seconds`.
        seconds: For each measurement.
        root: Where relative paths start.
        index_dir: Where the indexes are kept. Defaults to VIDPREP_INDEX_DIR.
        on_step: Gets the title of each measurement as it starts.

    Returns:
        The bottleneck, each stage's time, and the remedies.

    Raises:
        UsageError: An argument is not valid.
        UnreadableVideoError: None of the sampled videos can be read.

    Note: What is measured
        It needs PyTorch, and the training machine while that is idle. The stages are timed for one sample on
        one thread, and the supply on a real DataLoader with several numbers of workers, which are doubled
        beyond the cores while storage is the largest stage and that pays. Opening counts as often as a worker
        finds the video closed. On Linux, storage is timed after dropping the file from the page cache, but
        the verdict uses the warm time if the dataset fits in half of the free memory. For URLs, whose
        requests overlap, storage counts for no more than the real workers took beyond the other stages.

        There is no bottleneck if the supply meets the demand, or without workers, if loading takes at most a
        tenth of the time. Otherwise it is the largest of "io", "decode" (with opening and converting) and
        "transform" (with collating), or "transfer" if that alone is slower than the workers.

    Note: A running job
        A GPU that is at least 80% busy gives "none". Otherwise a full NVDEC or full CPUs give "decode", which
        includes transforms. Idle CPUs give "io" if the GPU's use is uneven, and "none" if it is even, so look
        at the step itself. Watching the GPU needs the `gpu` extra, and has been tested only against a
        stand-in for NVML. Without it, full CPUs give "decode", and waiting for a disk gives "io".
    """
    positive = {"--batch-size": batch_size, "--step-ms": step_ms, "--seconds": seconds, "--pid": pid}
    for name, value in positive.items():
        if value is not None and not 0 < value < float("inf"):
            raise UsageError(f"{name}: {value} is not valid", "give a number above 0")
    if workers is not None and workers < 0:
        raise UsageError(f"--workers: {workers} is not valid", "give 0 or more")
    paths = as_paths(inputs)
    named_manifests = [each for each in paths if resolve(each).kind is Kind.MANIFEST]
    manifests = open_manifests(manifest, root) + open_manifests(named_manifests, root)
    paths = [each for each in paths if each not in named_manifests]
    if not (paths or manifests or pid):
        raise UsageError("nothing to diagnose", "name videos, a --manifest, or a running job with --pid")
    if (paths or manifests) and importlib.util.find_spec("torch") is None:
        raise UsageError("diagnose runs a real DataLoader, so it needs PyTorch", "run `pip install torch`")
    read_pattern = parse_pattern(pattern)
    gpus = [each for each in resolve_gpus(gpu).gpus if each != NO_GPU]

    on_step = on_step or (lambda title: None)
    notes: list[str] = []
    watched = None
    if pid:
        from vidprep.commands.diagnose.job import judge, watch

        on_step(f"Watching process {pid}")
        job = watch(pid, 3 * seconds, notes)
        watched = Diagnosis(*judge(job), job=job, notes=notes)
        if not (paths or manifests):
            if watched.bottleneck != "none":
                notes.append("Name the videos too, for each stage's time and the remedies.")
            return watched
    with phase("Loading PyTorch"):
        from vidprep.commands.diagnose.loading import Loading, examine

    asked = Loading(
        paths,
        manifests,
        None if root is None else location_of(root),
        resolve_index_dir(index_dir),
        read_pattern,
        size,
        crop,
        transform,
        batch_size,
        step_ms,
        workers,
        gpus,
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", VidprepWarning)
        found = examine(asked, seconds, on_step)
    concerns = {e.message.cause: str(e.message) for e in caught if isinstance(e.message, VidprepWarning)}
    found.notes.extend(concerns.values())
    if watched:
        notes += [
            f"The running job: {watched.verdict}",
            "It shared the CPUs with this measurement, which lowers the supply.",
        ]
        found = dataclasses.replace(found, job=watched.job, notes=notes + found.notes)
    return found
