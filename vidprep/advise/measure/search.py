"""Finds the CRF at which an encoding meets a quality target. Nothing here encodes."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from vidprep.encode.codecs import CODECS
from vidprep.encode.profile import Profile
from vidprep.errors import UsageError

DEFAULT_QUALITY = "vmaf:93"
MAX_TRIES = 6

Metric = Literal["vmaf", "psnr", "drift"]

_RANGES: dict[Metric, tuple[float, float]] = {"vmaf": (10, 99.9), "psnr": (20, 59), "drift": (1e-7, 0.9)}
_TOLERANCE = {"vmaf": 0.3, "psnr": 0.15}
_RELATIVE_DRIFT_TOLERANCE = 0.03
_NOISY_CRF_GAP = 0.5  # within it, the scores of a few frames scatter more than they fall
# Starting points, from real footage. For each codec: the CRF that looks like x264's 22, and its steps to one
# of x264's. For each metric: its `_straightened` fall for one such step, and its value at 22.
_SCALES = {"h264": (22.0, 1.0), "hevc": (23.0, 1.0), "av1": (34.0, 2.6)}
_SHORT_GOP_STEPS = {1: -5.0, 2: -1.0}
_SLOPES = {"vmaf": (0.115, 95.0), "psnr": (0.6, 43.0), "drift": (0.14, 0.042)}
_STEPS_PER_HALVING = 9.5  # frames that are shrunk before they are judged hide that much more


@dataclass(frozen=True, slots=True)
class Target:
    """The quality that every candidate is brought to, such as VMAF 93."""

    metric: Metric  # "vmaf", "psnr" or "drift"
    value: float  # the mean to reach

    def __str__(self) -> str:
        return f"{self.metric}:{self.value:g}"

    @property
    def title(self) -> str:
        """As text, such as "VMAF 93"."""
        name = self.metric if self.metric == "drift" else self.metric.upper()
        return f"{name} {self.value:g}{' dB' * (self.metric == 'psnr')}"

    def excess(self, score: float) -> float:
        """How much better than the target it is, on a scale that falls about evenly with CRF."""
        return _straightened(score, self.metric) - _straightened(self.value, self.metric)

    def is_reached(self, scores: Mapping[float, float]) -> bool:
        """By a try that is near enough, or by two on either side that are as close as is of use."""
        tolerance = _TOLERANCE.get(self.metric, _RELATIVE_DRIFT_TOLERANCE * self.value)
        return any(abs(each - self.value) <= tolerance for each in scores.values()) or any(
            self.excess(scores[low]) > 0 > self.excess(scores[high])
            for low, high in pairwise(sorted(scores))
            if high - low == 1 or high - low <= _NOISY_CRF_GAP
        )


def parse_target(text: str) -> Target | None:
    """None for `profile`, where each candidate keeps its own CRF."""
    compact = "".join(text.lower().split())
    if compact == "profile":
        return None
    match = re.fullmatch(r"([a-z]+)[:=]((?:\d+\.?\d*|\.\d+)(?:e-\d\d?)?)(?:db)?", compact)
    metric = next((each for each in _RANGES if match and each == match[1]), None)
    if not (match and metric):
        raise UsageError(f"'{text}' is no quality target", "write drift:0.03, vmaf:93, psnr:40 or profile")
    least, most = _RANGES[metric]
    if not least <= float(match[2]) <= most:
        name = metric if metric == "drift" else metric.upper()
        raise UsageError(f"'{text}' is out of reach", f"give a {name} from {least} to {most}")
    return Target(metric, float(match[2]))


def first_crf(profile: Profile, target: Target, guide: Profile | None, halvings: float = 0) -> float:
    """`guide` is another candidate at the CRF that meets the target on this dataset.

    `halvings` is how many more times than the guide's its frames are halved to be judged.
    """
    slope, usual = _SLOPES[target.metric]
    steps = target.excess(usual) / slope
    if guide is not None and guide.crf is not None:
        origin, scale = _SCALES[guide.codec]
        steps = (guide.crf - origin) / scale - _SHORT_GOP_STEPS.get(guide.gop, 0)
    steps += _STEPS_PER_HALVING * halvings
    origin, scale = _SCALES[profile.codec]
    return _allowed(profile, origin + scale * (steps + _SHORT_GOP_STEPS.get(profile.gop, 0)))


def next_crf(profile: Profile, target: Target, scores: Mapping[float, float]) -> float | None:
    """By the secant through the two nearest tries. None when one is near enough, or no other can be."""
    nearest = sorted(scores, key=lambda crf: abs(scores[crf] - target.value))
    if target.is_reached(scores) or len(scores) >= MAX_TRIES:
        return None
    excess = {crf: target.excess(score) for crf, score in scores.items()}
    slope = _SLOPES[target.metric][0] / _SCALES[profile.codec][1]
    if len(nearest) > 1:
        measured = (excess[nearest[0]] - excess[nearest[1]]) / (nearest[1] - nearest[0])
        slope = min(max(measured, slope / 8), slope * 4)  # scores level off at both ends
    crf = nearest[0] + excess[nearest[0]] / slope
    too_good = max((each for each in scores if excess[each] > 0), default=-math.inf)
    too_poor = min((each for each in scores if excess[each] < 0), default=math.inf)
    if not too_good < crf < too_poor:
        crf = (too_good + too_poor) / 2 if math.isfinite(too_good + too_poor) else _beyond(too_good, too_poor)
    crf = _allowed(profile, crf)
    if crf in scores and CODECS[profile.codec].whole_crf:  # its neighbour may be nearer, or close the gap
        crf = _allowed(profile, crf + math.copysign(1, excess[crf]))
    return None if crf in scores else crf


def _beyond(too_good: float, too_poor: float) -> float:
    return too_good + 4 if math.isfinite(too_good) else too_poor - 4


def _straightened(score: float, metric: Metric) -> float:
    if metric == "drift":
        return -math.log(max(score, 1e-9))
    return -math.log(max(100 - score, 0.02)) if metric == "vmaf" else score


def _allowed(profile: Profile, crf: float) -> float:
    codec = CODECS[profile.codec]
    least, most = codec.crf_range or (0, 0)
    return round(min(max(crf, least), most), 0 if codec.whole_crf else 1)
