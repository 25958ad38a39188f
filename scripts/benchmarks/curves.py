"""Rate-distortion curves: a layout at a ladder of CRFs, and its size at another file's quality.

Files and scores are kept beside the clip, so every measure and every rival shares one ladder.
"""

import functools
import json
import math
import os
import tempfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from statistics import fmean, geometric_mean, median
from typing import NamedTuple

import torch

import vidprep
from benchmarks.clips import PLAIN_GOP_2, Clip, digest, encode_at, psnr, settings_but_crf, writing
from benchmarks.timing import mean_and_range
from vidprep import api
from vidprep.drift.framing import Region, model_input
from vidprep.drift.loading import DEFAULT_MODEL, load_model
from vidprep.drift.model import FeatureModel
from vidprep.media.pixels import Pixels

SIDE = 224
DINO, RESNET, PSNR = "DINOv2", "ResNet-50", "PSNR"  # the measures
MODELS = {DINO: DEFAULT_MODEL, RESNET: "microsoft/resnet-50"}
HEADINGS = ("size", PSNR, f"{DINO} drift")

_FRAME_STEP = 13  # coprime with every GOP length, so that each frame type has its share
#: The first CRF to try, the step and the range.
_LADDERS = {"h264": (26, 4, 2, 50), "hevc": (26, 4, 2, 50), "av1": (39, 8, 7, 63)}


class Match(NamedTuple):
    """Interpolated between the two nearest CRFs."""

    crf: float
    size_bytes: float
    psnr: float


def match(clip: Clip, layout: str, rival: Path, measure: str) -> Match:
    """The layout at the rival's distortion."""

    def excess(crf: int) -> float:
        return math.log(
            distortion(clip, file_at(clip, layout, crf), measure) / distortion(clip, rival, measure)
        )

    crf, step, least, most = _LADDERS[api.load_profile(layout).codec]
    is_worse = excess(crf) > 0
    step = -step if is_worse else step
    while least <= crf + step <= most and (excess(crf + step) > 0) == is_worse:
        crf += step
    if not least <= crf + step <= most:
        raise SystemExit(f"{layout} does not reach the {measure} of {rival} at any CRF")
    share = excess(crf) / (excess(crf) - excess(crf + step))

    def between(value: Callable[[Path], float]) -> float:
        near, far = (value(file_at(clip, layout, each)) for each in (crf, crf + step))
        return near + share * (far - near)

    size_bytes = math.exp(between(lambda path: math.log(path.stat().st_size)))
    return Match(crf + share * step, size_bytes, between(lambda path: psnr_of(clip, path)))


def against(rivals: Mapping[Clip, Path], layout: str, measure: str) -> tuple[list[float], float, float]:
    """At each rival's distortion: the sizes as shares of theirs, the mean PSNR and the median CRF."""
    matches = {rival: match(clip, layout, rival, measure) for clip, rival in rivals.items()}
    sizes = [each.size_bytes / rival.stat().st_size for rival, each in matches.items()]
    return sizes, fmean(each.psnr for each in matches.values()), median(each.crf for each in matches.values())


@functools.cache
def matching_file(clip: Clip, layout: str, rival: Path, measure: str) -> Path:
    """At the interpolated CRF, rounded towards the better quality."""
    scale = 1 if api.load_profile(layout).codec == "av1" else 10
    return file_at(clip, layout, math.floor(match(clip, layout, rival, measure).crf * scale) / scale)


@functools.cache
def file_at(clip: Clip, layout: str, crf: float) -> Path:
    path = clip.reference.with_name(f"{digest(settings_but_crf(layout))}, CRF {crf:g}.mp4")
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            encode_at(clip, layout, crf, Path(folder, "out")).rename(path)
    return path


def describe(files: Mapping[Clip, Path]) -> list[str]:
    """The cells under `HEADINGS`, as means over the clips."""
    sizes = [path.stat().st_size / clip.encoded(PLAIN_GOP_2).stat().st_size for clip, path in files.items()]
    drift = geometric_mean(distortion(clip, path, DINO) for clip, path in files.items())
    return [mean_and_range(sizes), f"{fmean(psnr_of(*each) for each in files.items()):.1f}", f"{drift:.4f}"]


def distortion(clip: Clip, path: Path, measure: str) -> float:
    """The mean drift, or the mean squared error."""
    if measure == PSNR:
        return fmean(kept(path, "errors", lambda: clip.errors(path).tolist()))
    return fmean(drifts(clip, path, measure, sampled_frames(clip)))


def psnr_of(clip: Clip, path: Path) -> float:
    return psnr(distortion(clip, path, PSNR))


def drifts(clip: Clip, path: Path, measure: str, numbers: tuple[int, ...]) -> list[float]:
    def compute() -> list[float]:
        return (
            _model(measure)
            .drift(model_inputs(path, list(numbers)), _source_features(clip, measure, numbers))
            .tolist()
        )

    return kept(path, f"{MODELS[measure]} on {numbers}", compute)


@functools.cache
def sampled_frames(clip: Clip) -> tuple[int, ...]:
    """Each clip starts elsewhere, so that together they cover the places in a GOP."""
    with vidprep.open(clip.reference) as video:
        return tuple(range(zlib.crc32(os.fsencode(clip.name)) % _FRAME_STEP, len(video), _FRAME_STEP))


def model_inputs(path: Path, numbers: Sequence[int] | slice) -> list[Pixels]:
    """The centre square of each frame."""
    with vidprep.open(path) as video:
        side = min(video.width, video.height)
        left, top = (Fraction(each - side, 2 * each) for each in (video.width, video.height))
        square = Region(left, top, 1 - left, 1 - top)
        return [model_input(each, square, SIDE) for each in video[numbers]]


def kept(path: Path, name: str, compute: Callable[[], list[float]]) -> list[float]:
    """Scores of a file, which are computed once."""
    record = path.with_name(f"{zlib.crc32(path.read_bytes()):08x}.scores.json")
    scores = json.loads(record.read_text()) if record.exists() else {}
    if name not in scores:
        scores[name] = compute()
        with writing(record) as partial:
            partial.write_text(json.dumps(scores))
    return scores[name]


@functools.cache
def _model(measure: str) -> FeatureModel:
    return load_model(MODELS[measure], SIDE)


@functools.lru_cache(64)
def _source_features(clip: Clip, measure: str, numbers: tuple[int, ...]) -> torch.Tensor:
    return _model(measure).features(model_inputs(clip.reference, list(numbers)))
