"""Transcodes a dataset: finds what is asked for, skips what is done, runs the rest and records it."""

import contextlib
import dataclasses
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction

from vidprep.commands.transcode.batch import Ledger, TranscodeResult
from vidprep.commands.transcode.lerobot import mirror_for, sort_out, warn_of_loose_videos, with_their_colours
from vidprep.commands.transcode.resuming import as_begun
from vidprep.commands.transcode.scenes import require_scene_detection
from vidprep.commands.transcode.task import TranscodeOptions
from vidprep.datasets import manifests as lists
from vidprep.datasets.clips import parse_segmenting
from vidprep.datasets.inputs import Manifests, Paths, open_lists
from vidprep.datasets.table import ItemTable, open_items
from vidprep.encode.library import DEFAULT_PROFILE, load_profile
from vidprep.encode.nvenc import DEFAULT_SESSIONS
from vidprep.encode.profile import Profile
from vidprep.encode.program import nvenc_jobs, settle_encoder
from vidprep.encode.video import Encoding
from vidprep.errors import UsageError, VidprepWarning
from vidprep.index.lookup import resolve_index_dir
from vidprep.jobs.batch import run_batch
from vidprep.jobs.executor import execution_of
from vidprep.jobs.pool import DEFAULT_STALL_SECONDS
from vidprep.jobs.progress import OnProgress
from vidprep.machine import usable_cpus
from vidprep.output_manifest.manifest import OutputManifest
from vidprep.outputs.input_guard import InputGuard
from vidprep.outputs.ownership import output_folder
from vidprep.outputs.staging import cleared_after
from vidprep.storage.images import DEFAULT_IMAGE_RATE
from vidprep.storage.source import StrPath
from vidprep.text import parse_rate

DEFAULT_OUTPUT = "vidprep-out"


def transcode(
    inputs: Paths = (),
    output: StrPath = DEFAULT_OUTPUT,
    *,
    manifest: Manifests = (),
    write_back: bool = False,
    profile: StrPath | Profile = DEFAULT_PROFILE,
    overrides: Mapping[str, object] | None = None,
    fps: float | str | Fraction | None = None,
    short_side: int | None = None,
    segment: str | float | None = None,
    min_frames: int | None = None,
    max_frames: int | None = None,
    image_fps: float | str | Fraction | None = None,
    salvage: bool = False,
    root: StrPath | None = None,
    jobs: int | None = None,
    dry_run: bool = False,
    overwrite: bool = False,
    stream: int | None = None,
    index_dir: StrPath | None = None,
    ffmpeg: StrPath | None = None,
    stall_timeout: float = DEFAULT_STALL_SECONDS,
    executor: str = "local",
    address: str | None = None,
    part: str | None = None,
    keep_results: bool = True,
    on_result: Callable[[TranscodeResult], None] | None = None,
    on_progress: OnProgress | None = None,
) -> list[TranscodeResult]:
    """Transcodes videos into a mirrored tree under `output`. Returns a result for each input or row.

    A video that fails is a result too. Only what would fail them all raises, and does so before any work.
    The arguments are those of `vidprep transcode`; `overrides` is its `--set`. Without `keep_results`, only
    `on_result` gets the results, and memory does not grow with them.
    """
    execution = execution_of(executor, address, jobs, stall_timeout)
    shortcuts = {key: value for key, value in (("fps", fps), ("short_side", short_side)) if value is not None}
    wanted = load_profile(profile, {**(overrides or {}), **shortcuts})
    folder = output_folder(output, "outputs")
    index_dir = resolve_index_dir(index_dir)
    with cleared_after(folder), OutputManifest(folder, read_only=dry_run) as record:
        begun, equivalents = (wanted, ()) if overwrite else as_begun(wanted, folder, record, index_dir)
        resolved, program = settle_encoder(begun, ffmpeg)
        if resolved.encoder == "nvenc" and executor == "local":
            at_once = jobs or min(usable_cpus(), DEFAULT_SESSIONS)
            execution = dataclasses.replace(execution, jobs=nvenc_jobs(resolved, program, at_once))
        options = TranscodeOptions(
            folder=folder,
            encoding=Encoding(resolved, program, 1, os.fspath(ffmpeg) if ffmpeg else None),
            equivalents=equivalents,
            segmenting=parse_segmenting(segment, min_frames, max_frames),
            image_rate=_image_rate(image_fps, resolved),
            index_dir=index_dir,
            stream=stream,
            salvage=salvage,
            overwrite=overwrite,
            dry_run=dry_run,
        )
        listings = open_lists(manifest, root)
        _check_before_work(options, listings, write_back, part)
        paths: Iterable[str]
        dataset, paths = sort_out(inputs, listings, root)
        if mirror := dataset and mirror_for(dataset, options, part):
            paths, root, options = mirror.videos, mirror.source, with_their_colours(options)
            if not dry_run:
                mirror.begin()
        extension = f".{resolved.container}"
        with (
            open_items(paths, listings, root, exclude=folder, extension=extension, part=part) as plan,
            contextlib.closing(InputGuard(plan.inputs(), folder)) as guard,
        ):
            warn_of_loose_videos(() if mirror else plan.inputs())
            if image_fps is None and listings:
                _warn_of_assumed_rate(plan, options.image_rate)
            ledger = Ledger(options, record, guard, write_back=write_back)
            results = run_batch(
                plan,
                ledger,
                execution,
                output=None if dry_run else folder,
                also_writes=[options.index_dir]
                if options.index_dir and extension != ".mp4" and not dry_run
                else [],
                on_result=on_result,
                on_progress=on_progress,
                keep_results=keep_results,
            )
    for listing in listings:
        # With the sources' disk unmounted every row fails, which must not empty the list of an earlier run.
        if done := ledger.written.get(listing.name):
            lists.write_back(listing, done, folder)
    if mirror and not dry_run:
        mirror.finish(options.encoding.profile, failures=ledger.failures)
    return results


def _image_rate(image_fps: object, profile: Profile) -> Fraction:
    """Images have no rate, so unless one is stated they take the output's, and all are kept."""
    return (profile.fps or DEFAULT_IMAGE_RATE) if image_fps is None else parse_rate(image_fps, "--image-fps")


def _warn_of_assumed_rate(plan: ItemTable, rate: Fraction) -> None:
    """Seconds name other images at another rate."""
    if not any(each.is_image_folder for each in plan.inputs()):
        return
    for each in (request for job in plan.jobs() for request in job.items):
        if not (each.manifest and each.row and each.input.is_image_folder):
            continue
        is_cut_by_time = each.row.span and each.row.span.unit == "seconds"
        if is_cut_by_time or not {"time", "fps", "duration"}.isdisjoint(each.manifest.roles.values()):
            warnings.warn(
                f"{each.manifest.path}: it gives times or a rate for folders of images, such as "
                f"{each.input.path}, which are taken to run at {rate} fps; state their rate with --image-fps",
                VidprepWarning,
                stacklevel=3,
            )
            return


def _check_before_work(
    options: TranscodeOptions, listings: Sequence[lists.Manifest], write_back: bool, part: str | None
) -> None:
    profile = options.encoding.profile
    if options.segmenting and options.segmenting.kind == "scenes":
        require_scene_detection()
    if write_back and not listings:
        raise UsageError("--write-back rewrites a --manifest", "give one")
    if write_back and part is not None:
        raise UsageError(
            "--write-back needs every row, and --part has only some",
            "when all parts are done, run it once with --write-back and without --part, which encodes "
            "nothing again",
        )
    for listing in listings:
        if write_back:
            lists.check_write_back(listing, options.folder)
        is_cut = options.segmenting is not None or any(row.span for row in listing.rows)
        is_resized = bool(profile.size or profile.short_side)
        for text in lists.drift_warnings(
            listing, cut=is_cut, retimed=profile.fps is not None, resized=is_resized
        ):
            warnings.warn(text, VidprepWarning, stacklevel=3)
