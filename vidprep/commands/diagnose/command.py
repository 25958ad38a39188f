"""The command as a function."""

import dataclasses
import importlib.util
import os
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from vidprep.commands.diagnose.result import Diagnosis
from vidprep.datasets.catalog.rows import is_list
from vidprep.datasets.inputs import Manifests, Paths, as_paths, open_lists
from vidprep.datasets.manifests.places import is_folder
from vidprep.datasets.search import is_video_name
from vidprep.errors import UsageError, VidprepWarning
from vidprep.hardware import NO_GPU, resolve_gpus
from vidprep.index.lookup import resolve_index_dir
from vidprep.read.patterns import Pattern, parse_pattern
from vidprep.storage.locations import base_name, is_url, location_of
from vidprep.storage.source import StrPath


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
    on_step: Callable[[str], None] = lambda title: None,
) -> Diagnosis:
    """Finds why a GPU waits for these videos, or in the running job `pid`, and what to change.

    The arguments are those of `vidprep diagnose`. Nothing is written beside the inputs.
    """
    for name, value in (
        ("--batch-size", batch_size),
        ("--step-ms", step_ms),
        ("--seconds", seconds),
        ("--pid", pid),
    ):
        if value is not None and not 0 < value < float("inf"):
            raise UsageError(f"{value} is not valid", "give a number above 0", path=name)
    if workers is not None and workers < 0:
        raise UsageError(f"--workers: {workers} is not valid", "give 0 or more")
    paths = [location_of(each) for each in as_paths(inputs)]
    lists = [each for each in paths if _is_list_file(each)]  # as VideoDataset takes them
    listings = open_lists(manifest, root) + open_lists(lists, root)
    paths = [each for each in paths if each not in lists]
    if not (paths or listings or pid):
        raise UsageError("nothing to diagnose", "name videos, a --manifest, or a running job with --pid")
    if (paths or listings) and importlib.util.find_spec("torch") is None:
        raise UsageError("diagnose runs a real DataLoader, so it needs PyTorch", "run `pip install torch`")
    read_pattern = parse_pattern(pattern) if isinstance(pattern, str) else pattern
    gpus = [each for each in resolve_gpus(gpu).gpus if each != NO_GPU]

    notes: list[str] = []
    watched = None
    if pid:
        from vidprep.commands.diagnose.job import judge, watch

        on_step(f"Watching process {pid}")
        job = watch(pid, 3 * seconds, notes)
        watched = Diagnosis(*judge(job), job=job, notes=notes)
        if not (paths or listings):
            notes += ["Name the videos too, for each stage's time and the remedies."] * (
                watched.bottleneck != "none"
            )
            return watched
    from vidprep.commands.diagnose.loading import Loading, examine

    asked = Loading(
        paths,
        listings,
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
    concerns = {
        str(e.message).partition(": ")[2]: str(e.message) for e in caught if e.category is VidprepWarning
    }
    found.notes.extend(concerns.values())
    if watched:
        notes += [
            f"The running job: {watched.verdict}",
            "It shared the CPUs with this measurement, which lowers the supply.",
        ]
        found = dataclasses.replace(found, job=watched.job, notes=notes + found.notes)
    return found


def _is_list_file(location: str) -> bool:
    if is_url(location):
        return not (is_video_name(base_name(location)) or is_folder(location)) and is_list(location)
    return os.path.isfile(location) and is_list(location)
