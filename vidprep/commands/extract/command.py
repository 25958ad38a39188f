"""Extracts the frames of a dataset: finds what is asked for, runs it in workers and records it."""

import dataclasses
import os
import warnings
from collections.abc import Callable, Iterable
from fractions import Fraction
from pathlib import Path
from typing import IO

from vidprep.commands.extract.batch import Extraction
from vidprep.commands.extract.raw import write_raw
from vidprep.commands.extract.request import MOST_THREADS, ExtractOptions, ExtractResult, settle_format
from vidprep.commands.extract.selection import parse_selection
from vidprep.datasets.inputs import Input, Manifests, Paths, find_items, open_lists
from vidprep.datasets.manifests import drift_warnings
from vidprep.datasets.table import open_items
from vidprep.errors import UsageError, VidprepWarning
from vidprep.index.lookup import resolve_index_dir
from vidprep.jobs.batch import run_batch
from vidprep.jobs.executor import execution_of
from vidprep.jobs.pool import DEFAULT_STALL_SECONDS
from vidprep.jobs.progress import OnProgress
from vidprep.machine import usable_cpus
from vidprep.output_manifest.manifest import OutputManifest
from vidprep.outputs.ownership import output_folder
from vidprep.outputs.staging import cleared_after
from vidprep.storage.locations import is_url
from vidprep.storage.source import StrPath

DEFAULT_OUTPUT = "vidprep-frames"


def extract(
    inputs: Paths = (),
    output: StrPath | IO[bytes] = DEFAULT_OUTPUT,
    *,
    manifest: Manifests = (),
    fps: float | str | Fraction | None = None,
    every: int | None = None,
    frames: str | Iterable[int] | None = None,
    uniform: int | None = None,
    keyframes: bool = False,
    short_side: int | None = None,
    format: str | None = None,
    quality: int | None = None,
    dtype: str = "uint8",
    root: StrPath | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
    stream: int | None = None,
    index_dir: StrPath | None = None,
    stall_timeout: float = DEFAULT_STALL_SECONDS,
    executor: str = "local",
    address: str | None = None,
    part: str | None = None,
    keep_results: bool = True,
    on_start: Callable[[ExtractResult], None] = lambda result: None,
    on_result: Callable[[ExtractResult], None] = lambda result: None,
    on_progress: OnProgress | None = None,
) -> list[ExtractResult]:
    """Writes a folder of images for each input or row, in a mirrored tree. Returns a result for each.

    If `output` is a binary file, it gets raw RGB frames, and `on_start` is told of each video before them.
    Without `keep_results`, only `on_result` gets the results, and memory does not grow with them.
    The other arguments are those of `vidprep extract`.
    """
    if short_side is not None and short_side < 1:
        raise UsageError(f"--short-side: {short_side} is not valid", "give 1 or more")
    if output == "-":
        raise UsageError("for raw frames, give a binary file as the output, such as sys.stdout.buffer")
    to_pipe = not isinstance(output, str | os.PathLike)
    format, quality, dtype = settle_format(format, quality, dtype, to_pipe=to_pipe)
    selection = parse_selection(fps, every, frames, uniform, keyframes)
    options = ExtractOptions(
        selection, format, quality, short_side, dtype, stream, resolve_index_dir(index_dir)
    )
    if not isinstance(output, str | os.PathLike):
        if executor != "local" or address is not None or part is not None:
            raise UsageError("one process fills a pipe", "for --executor, --address or --part, give a folder")
        options = dataclasses.replace(options, threads=min(usable_cpus(), MOST_THREADS))
        results = []
        for result in write_raw(
            find_items(inputs, open_lists(manifest, root), root), output, options, on_start
        ):
            results += [result] * keep_results
            on_result(result)
        return results
    execution = execution_of(executor, address, jobs, stall_timeout)
    folder, listings = output_folder(output, "images"), open_lists(manifest, root)
    for listing in listings:
        for text in drift_warnings(listing, cut=False, retimed=False, resized=short_side is not None):
            warnings.warn(text, VidprepWarning, stacklevel=2)
    with open_items(inputs, listings, root, exclude=folder, extension="", part=part) as plan:
        _refuse_inputs_among_outputs(plan.inputs(), folder)
        with cleared_after(folder), OutputManifest(folder) as record:
            return run_batch(
                plan,
                Extraction(folder, options, record, overwrite=overwrite),
                execution,
                output=folder,
                on_result=on_result,
                on_progress=on_progress,
                keep_results=keep_results,
            )


def _refuse_inputs_among_outputs(items: Iterable[Input], folder: str) -> None:
    """Only a folder of images could be taken for an output, and those are never in a store."""
    for item in () if is_url(folder) else items:
        is_folder = item.is_image_folder and os.path.isdir(item.path)
        if is_folder and Path(item.path).resolve().is_relative_to(Path(folder).resolve()):
            raise UsageError("it is an input, and among the outputs", "use another folder", path=item.path)
