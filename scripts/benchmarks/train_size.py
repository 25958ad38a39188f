"""The profile that `recommend` finds for a model's input size, against train-short-gop at the sources' size.

The recommendation, the encodes and their quality are kept, so a second run only times the training job.
"""

import functools
import json
import math
import time
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import NamedTuple

import numpy as np

import vidprep
from benchmarks import job
from benchmarks.timing import ROUNDS, print_table, spread, take_turns
from vidprep import api
from vidprep.drift.framing import centre_squares, model_input
from vidprep.drift.loading import DEFAULT_MODEL, load_model
from vidprep.encode.picture import plan_picture
from vidprep.media.quality import score_pixels
from vidprep.read.video import index_behind
from vidprep.text import size_text

BASELINE, QUALITY = "train-short-gop", "drift:0.03"

_LEAST_LINES = 720
_JUDGED_FRAMES = 16  # of each video
_FIRST_CRF, _CRF_STEP = 33, 2
_SAMPLES = 6  # of each video in each round


class Encoded(NamedTuple):
    """Quality is the mean over all frames, as `recommend` takes it."""

    outputs: list[str]
    size_bytes: int
    drift: float
    psnr: float


def against_full_size(videos: Sequence[Path], kept: Path, work: Path, effort: float) -> None:
    sources = [each for each in videos if min(_look(each).upright_size) >= _LEAST_LINES]
    if not sources:
        raise SystemExit(f"no video has {_LEAST_LINES} lines or more")
    kept /= f"train-size-{_digest([(each.name, each.stat().st_size) for each in sources])}"
    profile = _recommended(sources, kept)
    ours = _encoded(sources, profile, kept)

    @functools.cache
    def baseline(crf: int) -> Encoded:
        return _encoded(sources, api.load_profile(BASELINE, {"crf": crf}), kept)

    crf = _FIRST_CRF
    while not baseline(crf).drift <= ours.drift <= baseline(crf + _CRF_STEP).drift:
        crf += _CRF_STEP if ours.drift > baseline(crf).drift else -_CRF_STEP
    rivals = {"recommended": ours} | {f"{BASELINE}, CRF {e}": baseline(e) for e in (crf, crf + _CRF_STEP)}
    _, *bracket = rivals

    def at_our_drift(figure: Callable[[str], float]) -> float:
        drifts = [math.log(rivals[name].drift) for name in bracket]
        return math.exp(np.interp(math.log(ours.drift), drifts, [math.log(figure(e)) for e in bracket]))

    rounds = _time_job(rivals, work, job.enough(_SAMPLES * effort, len(sources)))
    print_table(
        f"recommend --measure --train-size {job.SIDE} --quality {QUALITY}, on {len(sources)} videos",
        ["profile", "size", "drift", "PSNR", "CPU ms a sample"],
        (
            [
                name,
                size_text(each.size_bytes),
                f"{each.drift:.4f}",
                f"{each.psnr:.1f}",
                spread((1000 * seconds[name] for seconds in rounds), 1),
            ]
            for name, each in rivals.items()
        ),
    )
    size = ours.size_bytes / at_our_drift(lambda name: rivals[name].size_bytes)
    speed = spread(at_our_drift(each.__getitem__) / each["recommended"] for each in rounds)
    print(f"\nAt equal drift it has {size:.2f} of {BASELINE}'s size, and is {speed} times as fast.")
    print(json.dumps(profile.settings()))


def _recommended(sources: Sequence[Path], kept: Path) -> api.Profile:
    path = kept / f"recommended-{_digest([each.settings() for each in api.profiles()])}.yaml"
    if not path.exists():
        options = {"train_size": job.SIDE, "quality": QUALITY, "cache_dir": kept}
        advice = api.recommend(sources, measure=True, output=path, **options)
        for table in advice.tuned.comparison.tables()[:2]:
            print_table(*table)
        print("", advice.tuned.comparison.method_text, *advice.warnings, sep="\n")
    return api.load_profile(path)


def _encoded(sources: Sequence[Path], profile: api.Profile, kept: Path) -> Encoded:
    folder = kept / _digest(profile.settings())
    record = folder.with_suffix(".json")
    if not record.exists():
        results = [api.transcode(each, folder, profile=profile)[0] for each in sources]
        if errors := [each.error for each in results if each.error]:
            raise SystemExit(errors[0])
        outputs, weights = [each.output for each in results], [each.frames for each in results]
        scores = [_quality(*pair, profile) for pair in zip(sources, outputs, strict=True)]
        means = (fmean(each, weights) for each in zip(*scores, strict=True))
        record.write_text(json.dumps(Encoded(outputs, sum(each.bytes for each in results), *means)))
    return Encoded(*json.loads(record.read_text()))


def _quality(source: Path, output: str, profile: api.Profile) -> tuple[float, float]:
    """The drift and PSNR of frames from all over the video, at the size that the model is fed."""
    regions = centre_squares(_look(source), plan_picture(profile, _look(source)))
    originals, features = _source_inputs(source, regions[0])
    frames = _inputs(output, regions[1])
    errors = score_pixels(zip(frames, originals, strict=True), _JUDGED_FRAMES).errors
    return float(_model().drift(frames, features).mean()), -10 * math.log10(fmean(errors))


@functools.cache
def _source_inputs(source: Path, region: tuple) -> tuple[list[np.ndarray], object]:
    frames = _inputs(source, region)
    return frames, _model().features(frames)


def _inputs(path: Path | str, region: tuple) -> list[np.ndarray]:
    with vidprep.open(path) as video:
        step = max(1, len(video) // _JUDGED_FRAMES)
        while math.gcd(step, 2 * 3 * 11 * 17) > 1:  # so that every frame type has its share
            step -= 1
        numbers = range(step // 2, len(video), step)
        return [model_input(each, region, job.SIDE) for each in video.stream(frames=numbers)]


def _time_job(rivals: dict[str, Encoded], work: Path, samples: int) -> list[dict[str, float]]:
    """For each round, each rival's seconds a sample: the geometric mean over the videos."""
    files = {name: [Path(e) for e in each.outputs for _ in range(samples)] for name, each in rivals.items()}
    datasets = {name: job.dataset_over(each, work) for name, each in files.items()}
    reads = {name: each.__getitem__ for name, each in datasets.items()}
    rounds = []
    for epoch in range(ROUNDS):
        for each in datasets.values():
            each.set_epoch(epoch)
        by_video = []
        for first in range(0, len(files["recommended"]), samples):
            take_turns(reads, [first])  # which starts the decoders
            by_video.append(take_turns(reads, range(first + 1, first + samples), clock=time.process_time))
        rounds.append({name: geometric_mean(each[name] for each in by_video) for name in rivals})
    return rounds


@functools.cache
def _model() -> object:
    return load_model(DEFAULT_MODEL, job.SIDE)


def _look(path: Path) -> object:
    with vidprep.open(path) as video:
        return index_behind(video).info.appearance


def _digest(facts: object) -> str:
    return f"{zlib.crc32(repr(facts).encode()):08x}"
