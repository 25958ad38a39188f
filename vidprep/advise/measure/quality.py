"""Sums frame scores up for a dataset."""

import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass

from vidprep.advise.measure.sample import SampledSegment
from vidprep.advise.measure.trials import Trial

MAX_PSNR = 60.0  # a black segment is exact, and would otherwise outweigh all others


@dataclass(frozen=True, slots=True)
class Quality:
    """A candidate's scores: means over the dataset, and with `_worst` those of its worst frame.

    `vmaf` is None for frames under 32 pixels a side, and `drift` without a model.
    """

    psnr: float  # of the luma, in dB
    psnr_worst: float  # that of the worst frame
    ssim: float  # of the luma, up to 1
    ssim_worst: float  # that of the worst frame
    vmaf: float | None  # None if the frames are too small for it
    vmaf_worst: float | None  # that of the worst frame
    drift: float | None = None  # None without a model
    drift_worst: float | None = None  # that of the worst frame


def psnr_of(mean_squared_error: float) -> float:
    return min(MAX_PSNR, -10 * math.log10(max(mean_squared_error, 1e-12)))


def summarise(trials: Mapping[SampledSegment, Trial], gop: int) -> Quality:
    weights = [segment.files * trial.file_frames for segment, trial in trials.items()]
    scores = [each.scores for each in trials.values()]
    vmafs = [score for each in scores for score in each.vmaf if score is not None]
    has_vmaf = all(each.vmaf[0] is not None for each in scores)
    drifts = [each.drift.values() for each in trials.values() if each.drift]
    return Quality(
        psnr=statistics.fmean([psnr_of(statistics.fmean(each.errors)) for each in scores], weights),
        psnr_worst=psnr_of(max(max(each.errors) for each in scores)),
        ssim=statistics.fmean([statistics.fmean(each.ssim) for each in scores], weights),
        ssim_worst=min(min(each.ssim) for each in scores),
        vmaf=statistics.fmean([_mean_vmaf(each.vmaf, gop) for each in scores], weights) if has_vmaf else None,
        vmaf_worst=min(vmafs) if has_vmaf else None,
        drift=statistics.fmean(map(statistics.fmean, drifts), weights) if drifts else None,
        drift_worst=max(map(max, drifts), default=None),
    )


def _mean_vmaf(scores: list[float | None], gop: int) -> float:
    """Scoring one frame in a few can catch all keyframes, so those count only in their true proportion."""
    kinds = (scores[::gop], [score for number, score in enumerate(scores) if number % gop])
    scored = [(known, len(kind)) for kind in kinds if (known := [each for each in kind if each is not None])]
    return statistics.fmean([statistics.fmean(known) for known, _ in scored], [count for _, count in scored])
