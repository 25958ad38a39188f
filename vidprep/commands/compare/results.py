"""The outcome of `compare`: the scores of each output, and tables of them all."""

import dataclasses
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from vidprep.advise.comparison import Table
from vidprep.advise.measure.quality import psnr_of
from vidprep.commands.compare.sampling import FRAME_TYPES
from vidprep.text import count_text

WORST_NAMED = 5

_BASELINE_TITLES = {"jpeg_90": "JPEG at quality 90", "shift_1px": "a shift by one pixel"}
_PERCENTILES = {"worst": 0, "5%": 5, "25%": 25, "median": 50, "75%": 75, "best": 100}


class Metric(NamedTuple):
    key: str
    title: str
    digits: int
    sign: int  # 1 if higher is better

    def text(self, value: float | None) -> str:
        return "-" if value is None else f"{value:.{self.digits}f}"


PSNR, VMAF, DRIFT = METRICS = (
    Metric("psnr", "PSNR", 2, 1),
    Metric("vmaf", "VMAF", 1, 1),
    Metric("drift", "drift", 4, -1),
)


@dataclass(frozen=True, slots=True)
class FrameScore:
    """The scores of one sampled frame.

    Attributes:
        frame: Its number in the output.
        source_frame: Its number in the source.
        type: "I", "P" or "B".
        weight: How many of the video's frames it stands for.
        psnr: Of the luma, in dB.
        vmaf: None for frames under 32 pixels a side.
        drift: None without a model.
    """

    frame: int
    source_frame: int
    type: str
    weight: float
    psnr: float
    vmaf: float | None
    drift: float | None


def mean_scores(frames: Sequence[FrameScore]) -> dict[str, float | None]:
    """As in FFmpeg, PSNR is that of the mean squared error."""
    weights = [each.weight for each in frames]
    means = {"psnr": psnr_of(statistics.fmean([10 ** (-each.psnr / 10) for each in frames], weights))}
    for metric in (VMAF, DRIFT):
        if None not in (values := [getattr(each, metric.key) for each in frames]):
            means[metric.key] = statistics.fmean(values, weights)
    return {each.key: means.get(each.key) for each in METRICS}


@dataclass(frozen=True, slots=True)
class CompareResult:
    """The scores of one output. `--json` prints the same fields.

    Attributes:
        input: The source.
        output: What `transcode` wrote.
        status: "ok", "poor" if it misses a threshold, or "failed" if it cannot be measured. The command exits
            with 1 unless all are "ok".
        error: Why it is not "ok".
        psnr: The mean, in dB.
        vmaf: The mean. None for frames under 32 pixels a side.
        drift: The mean. None without a model.
        drift_baselines: For scale, the drift of `jpeg_90` and `shift_1px` on one of its frames.
        by_frame_type: The three means for each of "I", "P" and "B".
        sampled_frames: The scores of each frame that was drawn.
        warnings: The messages of any warnings.
    """

    input: str
    output: str
    status: Literal["ok", "poor", "failed"]
    error: str | None = None
    psnr: float | None = None
    vmaf: float | None = None
    drift: float | None = None
    drift_baselines: dict[str, float] | None = None
    by_frame_type: dict[str, dict[str, float | None]] = field(default_factory=dict)
    sampled_frames: list[FrameScore] = field(default_factory=list)
    warnings: tuple[str, ...] = ()

    def to_json(self) -> dict[str, object]:
        return dataclasses.asdict(self)


class CompareReport(list[CompareResult]):
    """A result for each output that the time allowed, of `total_outputs`."""

    def __init__(
        self,
        results: Iterable[CompareResult],
        total_outputs: int,
        model: str | None,
        model_side: int | None,
        train_size: int | None,
    ) -> None:
        super().__init__(sorted(results, key=lambda each: each.output))
        self.total_outputs, self.model = total_outputs, model
        self._model_side, self._train_size = model_side, train_size
        # The most telling metric that all have. Frames can be too small for VMAF.
        self._ranking = next(e for e in reversed(METRICS) if len(self.values(e)) == len(self.values(PSNR)))

    @property
    def passed(self) -> bool:
        """Whether every measured output is within the thresholds, and none failed."""
        return all(each.status == "ok" for each in self)

    @property
    def metrics(self) -> list[Metric]:
        """Those that were measured."""
        return [each for each in METRICS if self.values(each)]

    def values(self, metric: Metric) -> list[float]:
        return _known(getattr(each, metric.key) for each in self)

    def worst(self, count: int = WORST_NAMED) -> list[CompareResult]:
        """Those that miss a threshold come first. The order is by drift, or without a model by VMAF."""
        measured = [each for each in self if each.sampled_frames]
        return sorted(measured, key=lambda each: (each.status == "ok", self.goodness(each)))[:count]

    def goodness(self, scores: CompareResult | FrameScore) -> float:
        return float(self._ranking.sign * getattr(scores, self._ranking.key))

    def tables(self) -> list[Table]:
        metrics = self.metrics
        if not metrics:
            return []
        titles = [each.title for each in metrics]
        by_type = {
            name: [e.by_frame_type[name] for e in self if name in e.by_frame_type] for name in FRAME_TYPES
        }
        return [
            Table(
                "Over the videos", ["", "mean", *_PERCENTILES], [self._distribution(each) for each in metrics]
            ),
            Table(
                "By frame type",
                ["type", *titles],
                [
                    [name, *(metric.text(_mean(each[metric.key] for each in own)) for metric in metrics)]
                    for name, own in by_type.items()
                    if own
                ],
            ),
            Table(
                "The worst videos",
                ["output", *titles],
                [
                    [e.output, *(metric.text(getattr(e, metric.key)) for metric in metrics)]
                    for e in self.worst()
                ],
            ),
        ]

    def notes(self) -> list[str]:
        """What was measured, and the scale of the drift."""
        frames = sum(len(each.sampled_frames) for each in self)
        measured = f"{len(self.values(PSNR)):,} of {count_text(self.total_outputs, 'output')}"
        size = f"{self._train_size}x{self._train_size}" if self._train_size else "each output's size"
        notes = [f"Measured {count_text(frames, 'frame')} of {measured}. PSNR and VMAF are at {size}."]
        if len(self) < self.total_outputs:
            notes.append(
                "Those were drawn at random, and the time ran out for the rest; raise --budget for more."
            )
        if baselines := [each.drift_baselines for each in self if each.drift_baselines]:
            scale = " and ".join(
                f"{title} {DRIFT.text(_mean(each[key] for each in baselines))}"
                for key, title in _BASELINE_TITLES.items()
            )
            notes.append(f"Drift is by {self.model} at {self._model_side}. For scale, at that size: {scale}.")
        return notes

    def _distribution(self, metric: Metric) -> list[str]:
        values = metric.sign * np.array(self.values(metric))
        figures = [values.mean(), *np.percentile(values, list(_PERCENTILES.values()))]
        return [metric.title, *(metric.text(metric.sign * each) for each in figures)]


def _known(values: Iterable[float | None]) -> list[float]:
    return [each for each in values if each is not None]


def _mean(values: Iterable[float | None]) -> float | None:
    return statistics.fmean(known) if (known := _known(values)) else None
