"""Extracts the frames of a dataset: finds what is asked for, runs it in workers and records it."""

import dataclasses
import os
from collections.abc import Callable, Iterable
from fractions import Fraction
from pathlib import Path
from typing import IO

from vidprep.commands.extract.batch import Extraction
from vidprep.commands.extract.raw import write_raw
from vidprep.commands.extract.request import MOST_THREADS, ExtractOptions, ExtractResult, settle_format
from vidprep.commands.extract.selection import parse_selection
from vidprep.datasets.inputs import Manifests, Paths, open_manifests
from vidprep.datasets.items import Input
from vidprep.datasets.lerobot.layout import Dataset
from vidprep.datasets.manifests import drift_warnings
from vidprep.datasets.table import find_items, open_items
from vidprep.errors import UsageError, warn
from vidprep.index.lookup import resolve_index_dir
from vidprep.jobs.batch import run_batch
from vidprep.jobs.executor import execution_of
from vidprep.jobs.pool import DEFAULT_STALL_SECONDS
from vidprep.jobs.progress import OnProgress
from vidprep.machine import usable_cpus
from vidprep.outputs.destination import Destination, output_folder
from vidprep.outputs.frames import FrameFolders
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
    dtype: str | None = None,
    root: StrPath | None = None,
    jobs: int | None = None,
    dry_run: bool = False,
    overwrite: bool = False,
    prune: bool = False,
    stream: int | None = None,
    index_dir: StrPath | None = None,
    stall_timeout: float = DEFAULT_STALL_SECONDS,
    executor: str = "local",
    address: str | None = None,
    part: str | None = None,
    keep_results: bool = True,
    on_start: Callable[[ExtractResult], None] | None = None,
    on_result: Callable[[ExtractResult], None] | None = None,
    on_progress: OnProgress | None = None,
) -> list[ExtractResult]:
    """Writes the frames of videos as folders of images in a mirrored tree, or as raw RGB to a binary file.

    At most one of `fps`, `every`, `frames`, `uniform` and `keyframes` chooses frames; by default, all.

    Args:
        inputs: Videos, folders or manifests, by path or URL.
        output: The folder or store prefix to write to, or a binary file for raw frames.
        manifest: Manifests whose rows name videos or clips, with their labels.
        fps: Take the frames that are on screen at this rate. At 25 fps, `fps=1` gives frames 0, 25 and 50,
            where ffmpeg's `fps` filter gives 12, 37 and 62.
        every: Take every n-th frame.
        frames: Take these frame numbers, or ranges such as `"0,100:200:5,-1"`. A number beyond the end fails
            the video.
        uniform: Take this many frames, evenly spread. They are the middles of equal parts.
        keyframes: Take the keyframes.
        short_side: Shrinks the shorter side to this many pixels. Pixels always come out square.
        format: `"jpg"` (the default), `"png"` or `"npy"`.
        quality: Of JPEGs, from 1 to 100. The default, 92, is about as faithful as ffmpeg's `-q:v 2`.
        dtype: `"uint8"`, `"uint16"` (not for `jpg`) or `"float32"` (for `npy` and raw frames). By default
            `"uint8"`, but `"uint16"` for `png` and `npy` of grey or RGB video of over 8 bits. 16-bit values
            are kept exactly, 10 and 12 bits are scaled to 65535, and such a grey PNG has one channel. A
            finished folder of 8 bits counts as done until you ask for `"uint16"`.
        root: Where relative paths and the mirrored tree start.
        jobs: How many videos to read at once; by default one for each CPU.
        dry_run: Write and remove nothing.
        overwrite: Also replace finished folders, edited images, and the folders of other sources.
        prune: Remove the folders whose source or row is gone. Otherwise they are warned of.
        stream: The video stream to take, where a file has several.
        index_dir: A folder of indexes, in place of sidecar files.
        stall_timeout: Fail a video after this many seconds without progress.
        executor: `"local"` or `"ray"`.
        address: Of the Ray cluster.
        part: `"K/N"` does only the K-th of N shares of the inputs.
        keep_results: False returns an empty list, so that memory does not grow with the inputs.
        on_start: With a binary file, called with each video's result before its frames are written.
        on_result: Called with each result as it comes.
        on_progress: Called with a `Progress` as the work advances.

    Returns:
        A result for each input or row, in their order, and then one for each pruned folder. A video that
        fails has the status `"failed"`, and does not raise.

    Raises:
        VidprepError: For what would fail every video, before any is read.

    Note: Folders
        - Each video gets a folder, and a row's clip one such as `a_000025-000050`. Images are named by their
          frame numbers in the whole video, and a frame that is chosen twice is written once. An `.npy` file
          holds height x width x 3. HDR is not tone-mapped and nothing is deinterlaced; transcode first.
        - Running again skips a whole folder of the same source and options, and replaces any other unless it
          holds a file that you added or edited. Images are not flushed one by one, so run it again after a
          power cut. Pruning is as for `transcode`.
        - `manifest.jsonl` is as for `transcode`, but your columns are not rewritten. `image_numbers` and
          `image_times` list a folder's images, `frames` counts them, and `cut` has only the `span`.
        - An indexed source in a store is read by ranges if that takes at most half of its bytes and few
          requests. A folder in a store counts as complete only while it has its `.vidprep.json`, which is
          written last. Running again lists each folder. To train from a store, `pack` the frames.

    Note: Raw frames
        Frames are written row by row with nothing between them, in the order asked, and a rate above the
        video's repeats them. All videos must have one size, which the command prints to stderr before each.
        The first failure ends the stream; a reader that closes the pipe ends the command with 0. `executor`
        and `part` are refused.
    """
    if short_side is not None and short_side < 1:
        raise UsageError(f"--short-side: {short_side} is not valid", "give 1 or more")
    if output == "-":
        raise UsageError("for raw frames, give a binary file as the output, such as sys.stdout.buffer")
    to_pipe = not isinstance(output, str | os.PathLike)
    format, quality, dtype = settle_format(format, quality, dtype, to_pipe=to_pipe)
    selection = parse_selection(fps, every, frames, uniform, keyframes)
    options = ExtractOptions(
        selection, format, quality, short_side, dtype, stream, resolve_index_dir(index_dir), dry_run
    )
    if not isinstance(output, str | os.PathLike):
        if executor != "local" or address is not None or part is not None:
            raise UsageError("one process fills a pipe", "for --executor, --address or --part, give a folder")
        if dry_run or prune:
            raise UsageError("a pipe keeps nothing", "for --dry-run or --prune, give a folder")
        options = dataclasses.replace(options, threads=min(usable_cpus(), MOST_THREADS))
        results = []
        for result in write_raw(
            find_items(inputs, open_manifests(manifest, root), root), output, options, on_start
        ):
            results += [result] * keep_results
            if on_result:
                on_result(result)
        return results
    execution = execution_of(executor, address, jobs, stall_timeout)
    folder, kind = output_folder(output, "images"), FrameFolders()
    with open_items(
        inputs, manifest, root, exclude=folder, extension="", part=part, lerobot_videos=Dataset.videos
    ) as table:
        for each in table.manifests:
            for text in drift_warnings(each, cut=False, retimed=False, resized=short_side is not None):
                warn(text, stacklevel=2)
        _refuse_inputs_among_outputs(table.inputs(), folder)
        with Destination(
            folder, kind, table, overwrite=overwrite, prune=prune, dry_run=dry_run
        ) as destination:
            results = run_batch(
                table,
                Extraction(options, destination),
                execution,
                output=None if dry_run else folder,
                on_result=on_result,
                on_progress=on_progress,
                keep_results=keep_results,
                rejected=(ExtractResult(name, None, "failed", str(e)) for name, e in table.bad_rows()),
            )
            results += destination.settle_stale(ExtractResult, on_result, keep_results=keep_results)
    return results


def _refuse_inputs_among_outputs(items: Iterable[Input], folder: str) -> None:
    """Only a folder of images could be taken for an output, and those are never in a store."""
    for item in () if is_url(folder) else items:
        is_folder = item.is_image_folder and os.path.isdir(item.path)
        if is_folder and Path(item.path).resolve().is_relative_to(Path(folder).resolve()):
            raise UsageError("it is an input, and among the outputs", "use another folder", path=item.path)
