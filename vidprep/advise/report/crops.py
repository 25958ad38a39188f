"""The worst frame of a study: the same crop of it from the source and from each candidate."""

import dataclasses
import io
from typing import NamedTuple

import numpy as np
from matplotlib.image import imsave

from vidprep.advise.measure.candidates import SOURCE
from vidprep.advise.measure.inputs import read_trial, source_inputs, trial_inputs
from vidprep.advise.measure.quality import psnr_of
from vidprep.advise.measure.reference import make_reference
from vidprep.advise.measure.sample import SampledSegment
from vidprep.advise.measure.study import Study
from vidprep.encode.picture import plan_picture
from vidprep.jobs.worker import Reporter
from vidprep.media.pixels import Pixels

CROP_SIDE = 128


class Crop(NamedTuple):
    name: str
    psnr: float | None  # of the whole frame
    drift: float | None
    png: bytes


class WorstFrame(NamedTuple):
    path: str
    frame_number: int
    crops: list[Crop]  # the source's first


def worst_frame(study: Study, names: list[str]) -> WorstFrame:
    """The frame with the most drift, or else error, in these candidates, cropped where the error peaks."""
    segment, number = _find_worst(study, names)
    one_frame = dataclasses.replace(segment, frames=range(number, number + 1))
    task = study.runner.task(one_frame, study.points[names[0]].encoding)
    reference, framing = make_reference(task, Reporter()), task.framing
    size = reference.picture.size[::-1]
    if framing:
        pictures = {SOURCE: source_inputs(task, reference, framing, Reporter())[0]}
    else:
        pictures = {SOURCE: next(read_trial(reference.path, [0], reference.picture))}
    scores: dict[str, tuple[float | None, float | None]] = {SOURCE: (None, None)}
    for name in names:
        point = study.points[name]
        trial, path = point.trials[segment], study.runner.task(segment, point.encoding).video_path
        if number not in trial.source_frames:
            continue
        place, picture = trial.source_frames.index(number), plan_picture(point.profile, reference.source)
        if framing:
            (pictures[name],) = trial_inputs(path, [place], reference._replace(picture=picture), framing)
        else:
            (pictures[name],) = read_trial(path, [place], picture, size)
        scores[name] = psnr_of(trial.scores.errors[place]), (trial.drift or {}).get(place)
    errors = np.square(np.array(list(pictures.values()), np.float32) - pictures[SOURCE])
    window = worst_window(errors.sum(axis=0))
    crops = [Crop(name, *scores[name], png_of(pixels[window])) for name, pixels in pictures.items()]
    return WorstFrame(segment.path, number, crops)


def _find_worst(study: Study, names: list[str]) -> tuple[SampledSegment, int]:
    """Among the frames that the most candidates hold: another rate or GOP can leave some out."""
    losses: dict[tuple[SampledSegment, int], dict[str, float]] = {}
    for name in names:
        for segment in study.sample.segments:
            trial = study.points[name].trials[segment]
            for place, loss in trial.drift.items() if trial.drift else enumerate(trial.scores.errors):
                losses.setdefault((segment, trial.source_frames[place]), {})[name] = loss
    return max(losses, key=lambda key: (len(losses[key]), sum(losses[key].values())))


def worst_window(errors: Pixels) -> tuple[slice, slice]:
    height, width = (min(CROP_SIDE, side) for side in errors.shape[:2])
    sums = np.pad(errors.sum(axis=2, dtype=np.float64).cumsum(0).cumsum(1), ((1, 0), (1, 0)))
    windows = (
        sums[height:, width:] - sums[:-height, width:] - sums[height:, :-width] + sums[:-height, :-width]
    )
    top, left = map(int, np.unravel_index(windows.argmax(), windows.shape))
    return slice(top, top + height), slice(left, left + width)


def png_of(pixels: Pixels) -> bytes:
    file = io.BytesIO()
    imsave(file, np.ascontiguousarray(pixels), format="png")
    return file.getvalue()
