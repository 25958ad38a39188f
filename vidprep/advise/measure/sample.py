"""Draws segments that stand for a dataset, and projects totals from them. Nothing here touches a file.

Files are drawn with probability proportional to their bytes, which the listing gives for free. Each segment's
weight undoes its chance of being drawn (Horvitz-Thompson), so that totals are unbiased.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Where the sample cannot show its own spread: of one segment within its file, and of one file among all.
_SPREAD_WITHIN_FILE, _SPREAD_BETWEEN_FILES = 0.3, 0.7
_MODEL_ERROR = 0.03  # from encoding segments rather than whole files
_WHOLE_FILE_COVERAGE = 0.75


class Draw(NamedTuple):
    place: int  # in the list of files
    chance: float  # of the file being drawn
    segments: int


@dataclass(frozen=True, slots=True)
class SampledSegment:
    """A run of `frames` of the video at `path` that the candidates were measured on."""

    path: str  # the video's path or URL
    fingerprint: str  # the video's, as in its index
    frames: range  # their numbers in the video
    file_frames: int  # of its clip, where a manifest names clips: each of those becomes a file
    files: float  # how many files like its own it stands for
    chance: float  # of its file being drawn
    clip_start: int = 0  # the first frame of its clip
    index_digest: str = ""  # the key of cached trials, as the fingerprint misses some edits

    @property
    def clip(self) -> range:
        """The frames of its clip, or of the whole video."""
        return range(self.clip_start, self.clip_start + self.file_frames)

    @property
    def is_whole(self) -> bool:
        """Whether it covers all of `clip`."""
        return len(self.frames) == self.file_frames


class Estimate(NamedTuple):
    """A projected value. `low` and `high` bound a range of about 95%."""

    value: float  # the projection
    low: float  # the lower end of its range
    high: float  # the upper end


def draw_files(sizes: Sequence[int], count: int, seed: int | str) -> list[Draw]:
    """Splits `count` segments across the files. If there are enough, every file gets one."""
    weights = np.maximum(np.asarray(sizes, np.float64), 1)
    if count >= len(weights):
        segments = np.ones(len(weights), int)
        for _ in range(count - len(weights)):
            segments[np.argmax(weights / (segments + 0.5))] += 1
        return [Draw(place, 1.0, int(each)) for place, each in enumerate(segments)]
    chances = np.zeros(len(weights))
    while True:  # a file whose share is over one segment is certain, and the others share the rest
        certain = chances >= 1
        chances = np.where(certain, 1, weights * (count - certain.sum()) / weights[~certain].sum())
        if not np.any(chances > 1):
            break
    # Even steps through the sorted listing spread the draws over its folders.
    points = np.arange(count) + random.Random(seed).random()
    places = np.searchsorted(np.cumsum(chances), points, side="right").clip(max=len(weights) - 1)
    return [Draw(int(place), float(chances[place]), 1) for place in np.unique(places)]


def draw_windows(
    frame_bytes: NDArray[np.float32], length: int, count: int, rng: random.Random
) -> list[tuple[range, float]]:
    """Windows of one file, each with the share of the file that it stands for. Busy parts are likelier."""
    total = len(frame_bytes)
    if count * length >= _WHOLE_FILE_COVERAGE * total:
        return [(range(total), 1.0)]
    # Half by bytes and half by time: a source's bytes follow motion, but an output pays for stillness too.
    density = 0.5 * frame_bytes / frame_bytes.sum(dtype=np.float64) + 0.5 / total
    edges, offset = np.concatenate([[0], np.cumsum(density)]), rng.random()
    windows = []
    for stratum in range(count):
        middle = int(np.searchsorted(edges, (stratum + offset) / count))
        first = min(max(0, middle - length // 2), total - length)
        mass = edges[first + length] - edges[first]
        windows.append((range(first, first + length), float(length / total / mass / count)))
    return windows


def project(segments: Sequence[SampledSegment], per_file: Sequence[float]) -> Estimate:
    """The dataset's total, from what each segment suggests for a whole file like its own."""
    terms = np.multiply([each.files for each in segments], per_file)
    total = float(terms.sum())
    drawn = [place for place, each in enumerate(segments) if each.chance < 1]
    variance = _variance(terms[drawn], _SPREAD_BETWEEN_FILES)
    for clip in dict.fromkeys((each.path, each.clip) for each in segments if each.chance >= 1):
        own = [place for place, each in enumerate(segments) if (each.path, each.clip) == clip]
        unseen = 1 - sum(len(segments[place].frames) for place in own) / segments[own[0]].file_frames
        variance += _variance(terms[own], _SPREAD_WITHIN_FILE) * max(0, unseen)
    if not all(each.is_whole for each in segments):
        variance += (_MODEL_ERROR * total) ** 2
    spread = (2 + (3 / len(drawn) if drawn else 0)) * math.sqrt(variance)  # as Student's t widens for few
    factor = math.exp(spread / total) if total else 1  # sizes are skewed, and never below 0
    return Estimate(total, total / factor, total * factor)


def _variance(terms: NDArray[np.float64], spread_of_one: float) -> float:
    if len(terms) < 2:
        return float((spread_of_one * terms.sum()) ** 2)
    return float(len(terms) * terms.var(ddof=1))
