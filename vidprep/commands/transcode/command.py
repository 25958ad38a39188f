"""Transcodes a dataset: resolves the inputs, skips what is done, runs the rest and records it."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction

from vidprep.commands.transcode.batch import TranscodeResult, Transcoding
from vidprep.commands.transcode.lengths import parse_lengths
from vidprep.commands.transcode.lerobot import LeRobotCopy, copy_for
from vidprep.commands.transcode.limits import ScoreLimits
from vidprep.commands.transcode.resuming import as_begun
from vidprep.commands.transcode.scenes import require_scene_detection
from vidprep.commands.transcode.task import TranscodeOptions
from vidprep.datasets.clips import parse_segmenting
from vidprep.datasets.inputs import Manifests, Paths
from vidprep.datasets.manifests import drift_warnings
from vidprep.datasets.table import ItemTable, open_items
from vidprep.encode.library import DEFAULT_PROFILE, load_profile, with_shortcuts
from vidprep.encode.nvenc import DEFAULT_SESSIONS
from vidprep.encode.profile import Profile
from vidprep.encode.program import nvenc_jobs, settle_encoder
from vidprep.encode.video import Encoding
from vidprep.errors import UsageError, warn
from vidprep.index.lookup import resolve_index_dir
from vidprep.jobs.batch import run_batch
from vidprep.jobs.executor import execution_of
from vidprep.jobs.pool import DEFAULT_STALL_SECONDS
from vidprep.jobs.progress import OnProgress
from vidprep.machine import usable_cpus
from vidprep.outputs import write_back as writing
from vidprep.outputs.destination import Destination, output_folder
from vidprep.outputs.videos import VideoFiles
from vidprep.phases import phase
from vidprep.storage.images import DEFAULT_IMAGE_RATE, StatedRate
from vidprep.storage.source import StrPath
from vidprep.text import parse_rate

DEFAULT_OUTPUT = "vidprep-out"


def transcode(
    inputs: Paths = (),
    output: StrPath = DEFAULT_OUTPUT,
    *,
    manifest: Manifests = (),
    write_back: bool = False,
    write_captions: bool = False,
    profile: StrPath | Profile = DEFAULT_PROFILE,
    overrides: Mapping[str, object] | None = None,
    fps: float | str | Fraction | None = None,
    short_side: int | None = None,
    segment: str | float | None = None,
    min_frames: int | None = None,
    max_frames: int | None = None,
    output_frames: int | str | Sequence[int] | None = None,
    chunk: bool = False,
    scores: bool = False,
    min_motion: float | None = None,
    max_motion: float | None = None,
    max_frozen: float | None = None,
    max_black: float | None = None,
    max_borders: float | None = None,
    crop_borders: bool = False,
    image_fps: float | str | Fraction | None = None,
    salvage: bool = False,
    root: StrPath | None = None,
    jobs: int | None = None,
    dry_run: bool = False,
    overwrite: bool = False,
    prune: bool = False,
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
    """Transcodes videos into a mirrored tree, each checked and indexed.

    Args:
        inputs: Videos, folders or manifests, by path or URL.
        output: The folder or store prefix to write to. `a.mov` gives `a.mp4`; if another input wants that
            name in any letter case, `a.mov.mp4` or else `a-<hash>.mp4`.
        manifest: Manifests whose rows name videos or clips, with their labels.
        write_back: Also write each manifest into `output`, in its own format, for the outputs. Later runs
            keep it up to date. See `read_manifests`.
        write_captions: Also write each output's caption beside it, as a `.txt` file of its name. Later runs
            keep those files up to date and prune them, but never replace one that you wrote or edited.
        profile: A built-in profile's name, a YAML file, or a `Profile`.
        overrides: Profile keys to change, such as `{"crf": 20}`.
        fps: The outputs' frame rate. By default every frame is kept. Each output frame is the one on screen
            at its time, as `Video.source_frames` tells. A gap is filled with copies: many give a warning, and
            hours of them fail the video.
        short_side: Shrinks the shorter side to this many pixels.
        segment: Cuts each video into clips: `"10s"`, `"250f"` or `"scenes"`. It counts source frames.
            `"scenes"` takes a further pass with PySceneDetect's adaptive detector. A clip in seconds ends on
            time, which cuts out a jump of the clock; MKV can hold a gap of many hours, and MP4 cannot.
        min_frames: Leaves out segments with fewer source frames.
        max_frames: Splits segments with more source frames evenly.
        output_frames: The lengths that outputs may have, counted after `fps`: `81`, `[33, 49, 81]`, `"4n+1"`
            or `"4n+1,min=17,max=81"`. Each video, row or segment is trimmed at its end to the longest that
            it can fill, and left out if there is none. Without `min`, n starts at 1.
        chunk: Cut what `output_frames` would trim off into further clips.
        scores: Add `picture_scores` to the output manifest: `motion`, `frozen`, `black` and `borders`.
            The five filters below imply it, and judge each clip by itself.
        min_motion: Leaves out clips whose luma changes by fewer 8-bit levels from one output frame to the
            next, on average, at 128x128 pixels.
        max_motion: Leaves out clips in which it changes by more.
        max_frozen: Leaves out clips that stand still for a greater share of their time, from 0 to 1.
            A freeze counts from 0.3 s, or half of a shorter clip.
        max_black: Leaves out clips with a greater share of black frames.
        max_borders: Leaves out clips in which black borders take a greater share of the area.
        crop_borders: Crop the borders that are black throughout a clip, before resizing and scoring.
            Finding them decodes the clip once more.
        image_fps: The rate of image folders; by default `fps`, or 25.
        salvage: Keep the readable frames of a damaged file, which would otherwise fail. They keep their
            times, so the last good frame stays on screen over a gap.
        root: Where relative paths and the mirrored tree start.
        jobs: How many videos to encode at once; by default one for each CPU.
        dry_run: Write and remove nothing. The results have the ffmpeg commands.
        overwrite: Also replace finished outputs, and those of other sources. Never an input, or a file that
            is not vidprep's.
        prune: Remove the outputs whose source or row is gone. Otherwise they are warned of.
        stream: The video stream to take, where a file has several.
        index_dir: A folder of indexes, in place of sidecar files.
        ffmpeg: The ffmpeg program to run. By default `VIDPREP_FFMPEG`; else the one on PATH, if it is 5.1 or
            newer and has what the job needs; else the one in imageio-ffmpeg.
        stall_timeout: Fail a video after this many seconds without progress.
        executor: `"local"` or `"ray"`.
        address: Of the Ray cluster.
        part: `"K/N"` does only the K-th of N shares of the inputs.
        keep_results: False returns an empty list, so that memory does not grow with the inputs.
        on_result: Called with each result as it comes.
        on_progress: Called with a `Progress` as the work advances.

    Returns:
        A result for each input or row, in their order, and then one for each pruned output. A video that
        fails has the status `"failed"`, and does not raise. One that is left out has `"filtered"`.

    Raises:
        VidprepError: For what would fail every video, before any is encoded.

    Note: What happens to a video
        - Frames keep their times from the first, and missing or repeated times are repaired. Where MKV's
          milliseconds would give frames the same time, the index keeps the exact ones.
        - The picture is turned, mirrored and cropped as displayed, with square pixels, at the first frame's
          size. Sides go to the nearest even number, the lower on a tie; if nothing else resizes the picture,
          the odd row or column is cut off.
        - The source's colour matrix is kept and tagged, in limited range. Untagged HD is tagged BT.709, with
          a warning; `untagged_matrix=bt601` keeps the colours that readers built on FFmpeg saw.
        - Bit depth is reduced to the profile's. HDR is tone-mapped to BT.709 for 8 bits, and kept for 10,
          without dynamic metadata. `lossless` keeps up to 16 bits, odd sizes, pixel ratio, range, fields and
          HDR, and scales only a stream that changes size.
        - A profile that keeps sound keeps all tracks that decode. Subtitles, data tracks, chapters and
          metadata such as dates and places are left out.
        - A row's clip has the frames from its start up to, but not at, its end. One decoder serves all clips
          of a source, and a clip that fails does not stop the others.
        - ffmpeg decodes plain sources itself. For others, and if that attempt fails its checks, vidprep's
          reader pipes it the frames, which is slower. `dry_run` marks those.

    Note: Running again
        - An output gets its name only after its frames, times, size, keyframes and decode bound are checked.
          The largest source starts first. A failure is recorded beside the row of an earlier output.
        - A source is not read if its size and times, or its version in a store, are as recorded. Any other is
          compared by a digest. A retuned built-in profile does not count as other settings.
        - A filtered clip's row keeps its scores, so a new threshold encodes only what is missing. An output
          that no longer passes leaves the dataset at once, and its file goes with `prune`.
        - Outputs of release 0.1 have no digest, so the first run cannot notice an earlier edit. They have
          wrong times if their source is an MPEG program stream with few timestamps, a Matroska or FLV file of
          over 1000 fps, or images named by their times. Every run warns of those whose length is wrong, until
          their sources are given `overwrite`.

    Note: Pruning
        An output is stale if its source was deleted or moved, its row or manifest is gone, or its clips are
        now cut otherwise. A run judges only the outputs of its own folders and manifests, so datasets can
        share an output folder, and it follows a moved tree if most videos are found again. It keeps the
        outputs of a source that fails or of an input with no readable video, those that another manifest
        names, and edited files. An empty folder inside an input counts as emptied, unless it is a link.
        `prune` is refused with `part`, with bad rows, and where piped paths select the rows.

    Note: In a store
        - Each job needs room in `TMPDIR` for one source and one output. A source is downloaded once, if there
          is something to encode. Clips are read by ranges if the source has an index, they are at most half
          of its frames, and no sound is kept. Such a source has no digest, so a new version of it is encoded
          again. `dry_run` downloads what has no index or would be read whole.
        - Running again costs one request for each finished output (two for MKV, whose `.vpidx` is uploaded
          first), and one for each source that no listing gave.
        - Rows that a kill lost are rebuilt from the outputs' indexes, and from the sources' indexes in
          `.vidprep-indexes/`, which you can delete. Only clips of `"scenes"` or `salvage` need their source.

    Note: The fields of manifest.jsonl
        There is a line for each output, and for each manifest row that names it. A running batch keeps its
        newest rows in a hidden part, which is merged in every few minutes, at the end or by the next run.

        - `version` (1), `source` (absolute), `output` (from the folder), `status` (`ok`, `filtered` or
          `failed`), `error`, `filter_reason` and `picture_scores`.
        - `profile`, `settings` (every key as decided) and `ffmpeg_version`.
        - `frames`, `bytes`, `width`, `height`, `fps`, `duration` and `max_pictures` describe the output, and
          `source_shape` the source.
        - `source_range` and `source_seconds` are the source frames that it spans and their times, half-open.
          A clip's `cut` has the `span` or `segment` asked for (text that is only to be compared), its
          `frames`, and how many `clips` that gave.
        - `border_crop` is the left, top, width and height that `crop_borders` kept, before any rotation.
          `salvage` has the damage's `cause` and the ranges of source frames that were `kept`.
        - `list` and `list_source` are your manifest's name and place, and other keys its columns. Without
          one, `label` and `subset` come from the folders. `unlisted` marks a video that its folder's metadata
          file leaves out.
        - `caption_read_from` is the caption file that was read, and `caption_crc` a checksum of the one that
          was written. `source_fingerprint`, `source_digest`, `source_version`, `fingerprint`, `head_crc` and
          `output_version` let a later run recognise the source and the output.

    Note: LeRobot datasets
        A local dataset of version 2.1 or 3 gives a complete dataset. Only its RGB cameras are encoded and
        resized, as BT.601 where they are untagged. All else is copied, including the image statistics and the
        depth cameras: those that are marked so, have one channel, or have "depth" but not "rgb" or "color" in
        their name. meta/info.json is written last, and only if no video failed.

        Options that change which frames there are, MKV, `part` and stores are refused; Ray works on a shared
        file system. A partial download is refused, but in version 3 noticing one needs pyarrow. A later run
        replaces only its own unedited copies, and removes the tables that the source no longer has. Replacing
        another source's dataset needs `overwrite`.
    """
    execution = execution_of(executor, address, jobs, stall_timeout)
    wanted = load_profile(profile, with_shortcuts(overrides, fps, short_side))
    segmenting = parse_segmenting(segment, min_frames, max_frames)
    lengths = parse_lengths(output_frames, chunk=chunk)
    limits = ScoreLimits(min_motion, max_motion, max_frozen, max_black, max_borders)
    if segmenting and segmenting.kind == "scenes":
        require_scene_detection()
    folder, files = output_folder(output, "outputs"), VideoFiles(resolve_index_dir(index_dir))
    with (
        open_items(
            inputs, manifest, root, exclude=folder, extension=f".{wanted.container}", part=part
        ) as table,
        Destination(
            folder,
            files,
            table,
            overwrite=overwrite,
            prune=prune,
            dry_run=dry_run,
            write_captions=write_captions,
        ) as destination,
    ):
        begun, equivalents = (wanted, ()) if overwrite else as_begun(wanted, destination, files)
        resolved, program = settle_encoder(begun, ffmpeg)
        if resolved.encoder == "nvenc" and executor == "local":
            at_once = jobs or min(usable_cpus(), DEFAULT_SESSIONS)
            execution = dataclasses.replace(execution, jobs=nvenc_jobs(resolved, program, at_once))
        options = TranscodeOptions(
            encoding=Encoding(resolved, program, 1, os.fspath(ffmpeg) if ffmpeg else None),
            equivalents=equivalents,
            segmenting=segmenting,
            lengths=lengths,
            scores=scores or bool(limits),
            limits=limits,
            crop_borders=crop_borders,
            image_rate=_image_rate(image_fps, resolved),
            index_dir=files.index_dir,
            stream=stream,
            salvage=salvage,
            dry_run=dry_run,
        )
        if write_back:
            _check_write_back(table, folder, part)
        _warn_of_manifests(table, options, is_rate_assumed=image_fps is None)
        if lerobot := copy_for(table, options, folder, part, overwrite=overwrite):
            options = LeRobotCopy.in_its_colours(options)
            if not dry_run:
                lerobot.begin()
        written_back = {
            each.name
            for each in table.manifests
            if write_back or (not table.is_partial and writing.was_written_back(each, folder))
        }
        work = Transcoding(options, destination, written_back)
        has_sidecars = files.index_dir and resolved.container != "mp4" and not dry_run
        results = run_batch(
            table,
            work,
            execution,
            output=None if dry_run else folder,
            also_writes=[str(files.index_dir)] if has_sidecars else [],
            on_result=on_result,
            on_progress=on_progress,
            keep_results=keep_results,
            rejected=(TranscodeResult(name, None, "failed", str(error)) for name, error in table.bad_rows()),
        )
        results += destination.settle_stale(TranscodeResult, on_result, keep_results=keep_results)
    for each in table.manifests:
        # With the sources' disk unmounted every row fails, which must not empty an earlier run's manifest.
        if each.name in work.written:
            with phase("Writing the manifests back"):
                writing.write_back(each, work.written[each.name], folder)
    if lerobot and not dry_run:
        with phase("Finishing the LeRobot dataset"):
            lerobot.finish(options.encoding.profile, failures=work.failures)
    return results


def _image_rate(image_fps: object, profile: Profile) -> Fraction:
    """Images have no rate, so unless one is stated they take the output's, and all are kept."""
    return (
        (profile.fps or DEFAULT_IMAGE_RATE)
        if image_fps is None
        else StatedRate(parse_rate(image_fps, "--image-fps"))
    )


def _check_write_back(table: ItemTable, folder: str, part: str | None) -> None:
    if not table.manifests:
        raise UsageError("--write-back rewrites a --manifest", "give one")
    if part is not None:
        raise UsageError(
            "--write-back needs every row, and --part has only some",
            "when all parts are done, run it once with --write-back and without --part, "
            "which encodes nothing again",
        )
    for each in table.manifests:
        writing.check_write_back(each, folder)


def _warn_of_manifests(table: ItemTable, options: TranscodeOptions, *, is_rate_assumed: bool) -> None:
    """Of columns that will not fit the outputs."""
    profile, texts = options.encoding.profile, list[str]()
    for each in table.manifests:
        is_cut = options.cuts or any(row.span for row in each.rows)
        is_resized = bool(profile.size or profile.short_side or options.crop_borders)
        texts += drift_warnings(each, cut=is_cut, retimed=profile.fps is not None, resized=is_resized)
    if is_rate_assumed and table.manifests and any(each.is_image_folder for each in table.inputs()):
        for item in (item for job in table.jobs() if job.input.is_image_folder for item in job.items):
            roles = item.manifest.roles.values() if item.manifest else ()
            is_cut_by_time = item.span and item.span.unit == "seconds"
            if item.manifest and (is_cut_by_time or not {"time", "fps", "duration"}.isdisjoint(roles)):
                texts.append(
                    f"{item.manifest.path}: it gives times or a rate for folders of images, such as "
                    f"{item.input.path}, which are taken to run at {options.image_rate} fps; "
                    "state their rate with --image-fps"
                )
                break
    for text in texts:
        warn(text, stacklevel=3)
