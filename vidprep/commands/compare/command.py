"""Runs `compare`: workers decode and score the outputs, and this process runs the model."""

import contextlib
import dataclasses
import math
import os
import random
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from vidprep.advise.measure.method import Step
from vidprep.advise.measure.quality import MAX_PSNR, psnr_of
from vidprep.advise.report.page import checked_report_path
from vidprep.commands.compare.outputs import Output, find_outputs
from vidprep.commands.compare.pairing import Opening
from vidprep.commands.compare.results import (
    DRIFT,
    PSNR,
    VMAF,
    CompareReport,
    CompareResult,
    FrameScore,
    Metric,
    mean_scores,
)
from vidprep.commands.compare.sampling import FRAME_TYPES
from vidprep.commands.compare.scoring import Scored, ScoreTask, score_output
from vidprep.drift.loading import DEFAULT_MODEL, ModelLike, check_train_size, load_model
from vidprep.encode.program import find_ffmpeg
from vidprep.errors import UsageError, VidprepError, warn
from vidprep.index.lookup import resolve_index_dir
from vidprep.jobs.pool import run_tasks
from vidprep.machine import share_cpus
from vidprep.phases import phase
from vidprep.storage.locations import StrPath
from vidprep.text import parse_seconds

if TYPE_CHECKING:
    from vidprep.drift.model import FeatureModel


def compare(
    prepared: StrPath,
    *,
    model: ModelLike | None = None,
    train_size: int | None = None,
    min_psnr: float | None = None,
    min_vmaf: float | None = None,
    max_drift: float | None = None,
    frames: int = 12,
    budget: str | float = "5m",
    seed: int = 0,
    report: StrPath | None = None,
    jobs: int | None = None,
    index_dir: StrPath | None = None,
    ffmpeg: StrPath | None = None,
    on_result: Callable[[CompareResult], None] | None = None,
    on_progress: Callable[[Step], None] | None = None,
) -> CompareReport:
    """Measures what `transcode` wrote against its sources.

    Args:
        prepared: The output folder, or a folder or video inside it; a path or a URL. A transcode that is
            running, or was killed, is measured as far as it got.
        model: Adds drift: a Hugging Face name or folder, or a function. See the note on models.
        train_size: The side of the model's input. PSNR and VMAF are then taken at that size too, so they
            include the loss from resizing.
        min_psnr: A video whose mean is below this has the status "poor".
        min_vmaf: Likewise.
        max_drift: Likewise, above this. Without a `model`, it uses facebook/dinov2-small.
        frames: About how many to draw from each video.
        budget: The most time to measure for. Videos are taken in a random order until it runs out. The
            thresholds then hold only for those, and a warning says so.
        seed: Decides which parts of the videos are drawn.
        report: An HTML file to write, which works offline, with the worst frames beside their sources.
        jobs: Files at once. By default the CPUs decide.
        index_dir: Where the indexes are kept. Defaults to VIDPREP_INDEX_DIR.
        ffmpeg: The program to run. Defaults to VIDPREP_FFMPEG, or one that is found.
        on_result: Gets each result as it comes.
        on_progress: Gets a `Step` as the measuring advances.

    Returns:
        A result for each output that was reached, failed ones too.

    Raises:
        UsageError: An argument is not valid.
        VidprepError: The budget ran out before any video was measured.

    Note: Models
        A name or folder needs the `models` extra, and is an image encoder such as DINOv2, ViT, ResNet or
        CLIP. Its features are the last layer's patch tokens, or the last feature map. It runs on a GPU if
        there is one, and a repository's own code is never run.

        A function gets N x 3 x height x width floats from 0 to 1: on its own device if it is a module, and
        otherwise on the CPU. It returns N x features, N x tokens x features, or N x features x height x
        width. One that gives two answers for a frame, as with dropout, is refused.

    Note: Method
        Frames are spread over each video, and matched to the source's through cuts and changes of rate. I-,
        P- and B-frames each get at least a sixth of the sample, and count in the mean by their true share.
        PSNR (of the luma, up to 60 dB) and VMAF are FFmpeg's, against the frames that the encoder was given.
        Tone mapping, deinterlacing, cropping and padding count as no loss.

        An output whose source is missing or has changed fails alone. If the sources have moved, run
        `transcode` on them again, which only records their new place.
    """
    on_result, on_progress = on_result or (lambda result: None), on_progress or (lambda step: None)
    thresholds = _thresholds({PSNR: min_psnr, VMAF: min_vmaf, DRIFT: max_drift})
    seconds, index_dir = parse_seconds(budget, "--budget"), resolve_index_dir(index_dir)
    if type(frames) is not int or frames < 1:
        raise UsageError(f"frames={frames!r} is not valid", "give 1 or more")
    check_train_size(train_size)
    report = checked_report_path(report)
    find_ffmpeg(ffmpeg, None)
    with phase("Listing the outputs"):
        outputs = find_outputs(prepared)
    random.Random(seed).shuffle(outputs)
    jobs = share_cpus(len(outputs), jobs)[0]
    loaded = None
    if model is not None or DRIFT in thresholds:
        on_progress(Step("Loading the model", 0, 1))
        loaded = load_model(DEFAULT_MODEL if model is None else model, train_size)
    side = loaded.side if loaded else train_size

    def opening(output: Output) -> Opening:
        return Opening(output, index_dir, os.fspath(ffmpeg) if ffmpeg else None)

    tasks = (ScoreTask(opening(each), frames, seed, side, train_size is not None) for each in outputs)
    results: list[CompareResult] = []
    began = time.monotonic()
    on_progress(Step("Comparing", 0, len(outputs)))
    with contextlib.closing(run_tasks(score_output, tasks, jobs, deadline=began + seconds)) as running:
        for task, outcome in running:
            output = task.opening.output
            result = CompareResult(output.source, output.path, "failed", outcome.error_about(output.path))
            if not result.error:
                result = _judged(_measured(result, outcome.value, loaded), thresholds)
            results.append(dataclasses.replace(result, warnings=outcome.warnings))
            on_result(results[-1])
            by_time = math.floor(len(outputs) * min(1, (time.monotonic() - began) / seconds))
            on_progress(Step("Comparing", max(len(results), by_time), len(outputs)))
    if not results:
        raise VidprepError(
            "no video was measured in the time", "raise --budget, or lower --frames", path=prepared
        )
    if thresholds and len(results) < len(outputs):  # a pipeline sees no summary
        checked = f"{len(results):,} of {len(outputs):,} outputs"
        cause = f"the time ran out, so the thresholds were checked on only {checked}"
        warn(cause, "raise --budget to check them all", path=prepared, stacklevel=2)
    found = CompareReport(results, len(outputs), loaded.name if loaded else None, side, train_size)
    if report is not None:
        from vidprep.commands.compare.report import write_report

        on_progress(Step("Drawing the report", 0, 1))
        worst = {each.output for each in found.worst()}
        write_report(report, found, [opening(each) for each in outputs if each.path in worst], jobs)
    return found


def _thresholds(given: Mapping[Metric, float | None]) -> dict[Metric, float]:
    """One that nothing could miss, or meet, is a mistake."""
    highest = {PSNR: MAX_PSNR, VMAF: 100, DRIFT: 1}
    for metric, value in given.items():
        if value is not None and not 0 < value <= highest[metric]:
            raise UsageError(
                f"{_option(metric)} {value} is not valid", f"give a number over 0, up to {highest[metric]:g}"
            )
    return {metric: value for metric, value in given.items() if value is not None}


def _option(metric: Metric) -> str:
    return f"--{'min' if metric.sign > 0 else 'max'}-{metric.key}"


def _measured(result: CompareResult, scored: Sequence[Scored], model: "FeatureModel | None") -> CompareResult:
    drifts: list[float | None] = [None] * len(scored)
    baselines = None
    if model:
        outputs, sources = zip(*(each.model_inputs for each in scored if each.model_inputs), strict=True)
        drifts = model.drift(outputs, model.features(sources)).tolist()
        baselines = model.baselines([sources[len(sources) // 2]])
    frames = [
        FrameScore(
            each.drawn.number,
            each.source_frame,
            each.drawn.type,
            each.drawn.weight,
            psnr_of(each.error),
            each.vmaf,
            drift,
        )
        for each, drift in zip(scored, drifts, strict=True)
    ]
    by_type = {name: [each for each in frames if each.type == name] for name in FRAME_TYPES}
    means = mean_scores(frames)
    return dataclasses.replace(
        result,
        status="ok",
        psnr=means["psnr"],
        vmaf=means["vmaf"],
        drift=means["drift"],
        drift_baselines=baselines,
        by_frame_type={name: mean_scores(own) for name, own in by_type.items() if own},
        sampled_frames=frames,
    )


def _judged(result: CompareResult, thresholds: Mapping[Metric, float]) -> CompareResult:
    misses = []
    for metric, limit in thresholds.items():
        if (value := getattr(result, metric.key)) is None:
            misses.append(
                f"its frames are too small for {metric.title}, so leave out {_option(metric)} and go by PSNR"
            )
        elif metric.sign * value < metric.sign * limit:
            misses.append(f"{metric.title} {metric.text(value)} misses {_option(metric)} {limit:g}")
    return (
        dataclasses.replace(result, status="poor", error=f"{result.output}: {'; '.join(misses)}")
        if misses
        else result
    )
