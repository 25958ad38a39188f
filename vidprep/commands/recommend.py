"""`recommend`: gathers the answers, runs the checklist and saves the profile."""

import dataclasses
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Literal

from vidprep.advise.answers import Answers, Question
from vidprep.advise.checklist import Recommendation, audio_overrides, run_checklist
from vidprep.advise.constraints import constrain
from vidprep.advise.judge import Limits
from vidprep.advise.measure.budget import DEFAULT_BUDGET
from vidprep.advise.measure.crop import Bounds, parse_crop
from vidprep.advise.measure.dataset import Videos
from vidprep.advise.measure.method import Method, Step
from vidprep.advise.measure.search import DEFAULT_QUALITY, parse_target
from vidprep.advise.report.page import checked_report_path
from vidprep.advise.saving import check_profile_path, save_profile
from vidprep.advise.sources import find_videos, look_at, with_sizes
from vidprep.advise.tuning import GEOMETRY_KEYS, tune
from vidprep.aliases import renamed
from vidprep.datasets.inputs import Manifests, Paths, as_paths, input_arguments, open_manifests
from vidprep.datasets.items import Input
from vidprep.drift.loading import ModelLike, check_train_size
from vidprep.encode.library import DEFAULT_PROFILE, load_profile, with_shortcuts
from vidprep.encode.profile import SCALERS
from vidprep.errors import UsageError, suggest
from vidprep.hardware import Targets, find_reader, resolve_gpus
from vidprep.index.lookup import resolve_index_dir
from vidprep.outputs.exports import refuse_input
from vidprep.phases import phase
from vidprep.read.patterns import Pattern, parse_pattern
from vidprep.storage.locations import StrPath, location_of, path_or_url
from vidprep.text import parse_bytes, parse_seconds

#: Answers one question: the GPU one with `Targets`, the others with a bool. None leaves it unanswered.
Ask = Callable[[Question], bool | Targets | None]

_RECONSTRUCTION_QUALITY = "psnr:48"
_PLACES: dict[str, Literal["cpu", "gpu"]] = {"cpu": "cpu", "gpu": "gpu"}


@renamed(force="overwrite")
def recommend(
    inputs: Paths = (),
    *,
    manifest: Manifests = (),
    storage_bound: bool | None = None,
    gpu: str | Iterable[str] | None = None,
    random_access: bool | None = None,
    reconstruction: bool | None = None,
    share: bool | None = None,
    audio: bool | None = None,
    pattern: str | Pattern | None = None,
    decode: str | None = None,
    reader: str = "vidprep",
    overrides: Mapping[str, object] | None = None,
    fps: float | str | Fraction | None = None,
    short_side: int | None = None,
    output: StrPath | None = None,
    overwrite: bool = False,
    measure: bool = False,
    max_size: str | int | None = None,
    max_read_ms: float | None = None,
    align_stride: bool = False,
    quality: str | None = None,
    model: ModelLike | None = None,
    train_size: int | None = None,
    size: int | None = None,
    crop: int | None = None,
    scale: Bounds | None = None,
    ratio: Bounds | None = None,
    budget: str | float = DEFAULT_BUDGET,
    seed: int = 0,
    report: StrPath | None = None,
    root: StrPath | None = None,
    jobs: int | None = None,
    cache_dir: StrPath | None = None,
    index_dir: StrPath | None = None,
    ffmpeg: StrPath | None = None,
    on_progress: Callable[[Step], None] | None = None,
    ask: Ask | None = None,
) -> Recommendation:
    """Chooses a profile from five answers. One that is None counts as no, and the result says so.

    Args:
        inputs: The videos. The first frames of up to 64 are opened, to warn of HDR, of bit depth that would
            be lost, and of sizes beyond the GPU decoder's limits.
        manifest: Manifests of videos, as paths or from `read_manifests`.
        storage_bound: Whether storage or bandwidth is the bottleneck. If so, AV1 or HEVC replaces H.264.
        gpu: The boards or cloud instances that training runs on, as `gpus` takes them. All must decode the
            codec. One with no decoder, such as "none" or a TPU, rules nothing out.
        random_access: Whether frames are read at random, which calls for a short GOP. `pattern`, `size` and
            `train_size` imply it.
        reconstruction: Whether the task's targets are the pixels. If so, they get more bits, deblocking and
            10 bits, in a codec that the GPU decodes at that depth.
        share: Whether the video is shared or previewed on the web. That needs H.264, so where another answer
            chose another codec, a share-h264 preview is added.
        audio: Keep the sound, as 16 kHz mono. If it is None, a warning says when sound would be dropped.
        pattern: How a sample is read, such as "clip:8x4". "frame" gives all-intra, unless storage is the
            bottleneck.
        decode: "cpu" selects H.264 wherever 8 bits will do. "gpu" requires hardware decoding, at the cost of
            10 bits if need be, and gives HEVC and AV1 a shorter GOP, since a GPU decodes them from the
            keyframe. Without it the advice is for the CPU, and the GPU only rules out codecs that it lacks.
        reader: "vidprep", "torchcodec", "decord", "opencv" or "dali". The last three rule out AV1, and DALI's
            `fn.readers.video` needs an NVIDIA GPU and a constant frame rate. All but vidprep return 8 bits by
            default and decode from the keyframe, so random access gets a GOP of 1 or 2, or of 16 or 17 for
            clips and most storage-bound jobs.
        overrides: The `short_side`, `size`, `fit`, `scaler` or `fps` that the videos are to get.
        fps: Keep the frames on screen at this rate.
        short_side: Shrink the shorter side to this.
        output: A file or URL to save the profile in. An empty file or an unedited recommendation is replaced.
        overwrite: Replace `output` even if it is not an unedited recommendation. Never an input.
        measure: Choose by trial encodes of the inputs. The arguments from here to `on_progress` steer that.
        max_size: The most for all outputs: bytes, or text such as "2TB" or "50%".
        max_read_ms: The most for a median sample.
        align_stride: Try only GOPs and B-frame runs that are multiples of the pattern's stride, so that a
            clip which starts on such a multiple needs fewer B-frames.
        quality: The target, as in `tradeoff`. By default "vmaf:93", or "psnr:48" for reconstruction.
        model: What drift is measured with: a Hugging Face name or folder, or a function of the frames.
        train_size: The side of the model's input. Quality is judged there, and the frame size is searched.
        size: The shorter side that training resizes to, as in `VideoDataset`.
        crop: The side of training's square crop.
        scale: The bounds of a random resized crop's share of the area. Give it if training uses one, or the
            frames may come out smaller than that crop needs.
        ratio: The bounds of its width over its height.
        budget: The most time to measure for: seconds, or text such as "5m".
        seed: Decides which parts of the videos are drawn.
        report: An HTML file to write, with charts.
        root: Where relative paths start.
        jobs: Trial encodes at once. By default the CPUs decide.
        cache_dir: Where trial encodes are kept. Defaults to VIDPREP_CACHE_DIR.
        index_dir: Where the indexes are kept. Defaults to VIDPREP_INDEX_DIR.
        ffmpeg: The program to run. Defaults to VIDPREP_FFMPEG, or one that is found.
        on_progress: Gets a `Step` as the measuring advances.
        ask: Called for each unanswered question, once the other arguments have been checked.

    Returns:
        The profile, with the reasons and the command to run.

    Raises:
        UsageError: An argument is not valid.
        OutputError: `output` holds something else.

    Note: How measuring chooses
        The answers say what is allowed, and the trial encodes of `tradeoff` choose among that: first the
        frame size and scaler if `train_size` is given, then the codec, with train-compact always a candidate,
        and then the GOP and the run of B-frames.

        Candidates that meet the limits come first; if none does, the nearest is given, with a warning. A job
        that is storage-bound or reads in order gets the smallest. Otherwise `max_size` alone gives the
        fastest, `max_read_ms` alone the smallest, and both or neither the least product of size and read
        time.

        If the source meets the limits, and comes within 15% of the choice or the choice misses the quality or
        a limit, the advice is to index the videos as they are. That never applies to HDR or interlaced
        sources, or to ones that lack the size, rate or codec that you need.
    """
    if decode is not None and decode.lower() not in _PLACES:
        raise UsageError(f"cannot decode on '{decode}'", suggest(decode, _PLACES))
    if str(output) == "-":
        raise UsageError("-o takes a file name, such as profile.yaml", "for a pipe, use --json")
    if measure and not (inputs or manifest):
        raise UsageError("--measure needs videos to measure", "name files or folders")
    measuring: dict[str, object] = {"max-size": max_size, "max-read-ms": max_read_ms}
    measuring |= {"align-stride": align_stride or None, "quality": quality, "report": report, "model": model}
    measuring |= {"train-size": train_size, "size": size, "crop": crop, "scale": scale, "ratio": ratio}
    if not measure and (idle := [f"--{name}" for name, value in measuring.items() if value is not None]):
        raise UsageError(f"{', '.join(idle)}: such options need --measure", "add it, and name some videos")
    check_train_size(train_size)
    training_crop = parse_crop(train_size, size, crop, scale, ratio)
    if output is not None:
        output = location_of(output)
        check_profile_path(output, overwrite)
    report = checked_report_path(report)
    named, manifests = as_paths(inputs), open_manifests(manifest, root)
    videos = find_videos(named, manifests, root) if named or manifests else Videos([], {})
    videos = with_sizes(videos) if measure else videos
    items = videos.items
    if output is not None and overwrite:
        refuse_input(output, [*(e.path for e in items), *(e.path for e in manifests)])
    targets = None if gpu is None else resolve_gpus(gpu)
    answers = Answers(
        storage_bound=storage_bound,
        gpu=targets.gpus if targets else None,
        random_access=True if random_access is None and training_crop else random_access,
        reconstruction=reconstruction,
        share=share,
        pattern=None if pattern is None else parse_pattern(pattern),
        decode=_PLACES[decode.lower()] if decode else None,
        reader=find_reader(reader),
        overrides=_geometry(with_shortcuts(overrides, fps, short_side))
        | (audio_overrides() if audio else {}),
        audio=audio,
    )
    limits = _limits(max_size, max_read_ms, items)
    for question in answers.unanswered:
        reply = ask(question) if ask else None
        if isinstance(reply, Targets):
            targets, answers = reply, dataclasses.replace(answers, gpu=reply.gpus)
        else:
            answers = dataclasses.replace(answers, **{question.key: reply})  # type: ignore[arg-type]

    sources = tuned = None
    if items:
        with phase("Looking at the videos"):
            sources = look_at(items, seed)
        frame_sizes = sources.frame_sizes(load_profile(DEFAULT_PROFILE, answers.overrides))
        answers = dataclasses.replace(answers, frame_sizes=frame_sizes)
    if items and measure:
        read_pattern = answers.pattern or parse_pattern("frame")
        if align_stride and read_pattern.fixed_stride < 2:
            raise UsageError(
                "--align-stride needs a pattern with a fixed stride", "give one such as clip:8x4"
            )
        method = Method(
            target=parse_target(
                quality or (_RECONSTRUCTION_QUALITY if answers.reconstruction else DEFAULT_QUALITY)
            ),
            pattern=read_pattern,
            budget_seconds=parse_seconds(budget, "--budget"),
            crop=training_crop,
            train_size=train_size,
            seed=seed,
            start_step=read_pattern.stride if align_stride else 1,
            cache_dir=cache_dir,
            index_dir=resolve_index_dir(index_dir),
            jobs=jobs,
            ffmpeg=os.fspath(ffmpeg) if ffmpeg else None,
            on_progress=on_progress or (lambda step: None),
        )
        constraints = constrain(answers)
        method = method.with_model(model)
        tuned = tune(videos, answers, constraints, limits, method, report)
        if sources:
            answers = dataclasses.replace(answers, frame_sizes=sources.frame_sizes(tuned.settings))

    result = run_checklist(answers, tuned)
    failed = dict(sources.errors if sources else {}) | (tuned.comparison.failed_inputs if tuned else {})
    warnings = (
        *(f"--gpu auto: {warning}." for warning in (targets.warnings if targets else ())),
        *result.warnings,
        *(sources.warnings(result.settings, answers) if sources else ()),
        *(f"Left out: {error}." for error in failed.values()),
        *(tuned.warnings if tuned else ()),
    )
    result = dataclasses.replace(result, warnings=warnings, failed_inputs=tuple(failed))
    if items:
        rooted = ("--root", location_of(root)) if root is not None else ()
        words = (*input_arguments(named, manifests), *rooted)
        result = dataclasses.replace(result, inputs=tuple(map(str, words)))
    if output is not None:
        save_profile(result, output, overwrite)
        result = dataclasses.replace(result, saved_to=path_or_url(output))
    return result


def _geometry(overrides: Mapping[str, object]) -> dict[str, object]:
    """The overrides as a profile holds them. The other keys are what is being recommended."""
    settings = load_profile(DEFAULT_PROFILE, overrides).settings()
    for key in overrides:
        if key.lower().replace("-", "_") not in GEOMETRY_KEYS:
            raise UsageError(
                f"--set {key}: recommend chooses that itself", f"it takes {', '.join(GEOMETRY_KEYS)}"
            )
    if "scaler" in map(str.lower, overrides):  # settings leave out the default, which is a choice too
        settings.setdefault("scaler", SCALERS[0])
    return {key: settings[key] for key in GEOMETRY_KEYS if key in settings}


def _limits(max_size: str | int | None, max_read_ms: float | None, items: Sequence[Input]) -> Limits:
    if max_read_ms is not None and not max_read_ms > 0:
        raise UsageError(f"--max-read-ms: {max_read_ms} is not valid", "give milliseconds above 0")
    if share := re.fullmatch(r"\s*([0-9]*\.?[0-9]+)\s*%", str(max_size)):
        return Limits(max(1, float(share[1]) / 100 * sum(each.size_bytes for each in items)), max_read_ms)
    return Limits(None if max_size is None else parse_bytes(max_size, "--max-size"), max_read_ms)
