"""The worst frame of a study: the same crop of it from the source and from each candidate."""

import contextlib
import dataclasses
import io
from typing import NamedTuple

import numpy as np
from matplotlib.image import imsave

from vidprep.advise.measure.candidates import SOURCE
from vidprep.advise.measure.quality import psnr_of
from vidprep.advise.measure.sample import Segment
from vidprep.advise.measure.study import Study
from vidprep.advise.measure.trials import make_reference
from vidprep.batch.worker import Reporter
from vidprep.encode.picture import plan_picture
from vidprep.media.pixels import Pixels
from vidprep.prepare.sources import index_of
from vidprep.read.cursor import Cursor
from vidprep.read.view import converter_for
from vidprep.storage.source import LocalFile, StrPath

CROP_SIDE = 128


class Crop(NamedTuple):
    name: str
    psnr: float | None  # of the whole frame
    png: bytes


class WorstFrame(NamedTuple):
    path: str
    frame_number: int
    crops: list[Crop]  # the source's first


def worst_frame(study: Study, names: list[str]) -> WorstFrame:
    """The frame with the most error over these candidates, cropped where that error is greatest."""
    segment, number = _find_worst(study, names)
    first = study.points[names[0]]
    one_frame = study.task(dataclasses.replace(segment, frames=range(number, number + 1)), first.encoding)
    size = first.trials[segment].size
    matrix = plan_picture(first.profile, study.files[segment.path].appearance).matrix
    pictures = {SOURCE: _read(make_reference(one_frame, Reporter())[0], 0, size, matrix)}
    scores: dict[str, float] = {}
    for name in names:
        point = study.points[name]
        if number in (frames := point.trials[segment].source_frames):
            pictures[name] = _read(
                study.task(segment, point.encoding).video_path, frames.index(number), size, matrix
            )
            scores[name] = psnr_of(point.trials[segment].scores.errors[frames.index(number)])
    errors = np.square(np.array(list(pictures.values()), np.float32) - pictures[SOURCE])
    window = worst_window(errors.sum(axis=0))
    crops = [Crop(name, scores.get(name), png_of(pixels[window])) for name, pixels in pictures.items()]
    return WorstFrame(segment.path, number, crops)


def _find_worst(study: Study, names: list[str]) -> tuple[Segment, int]:
    """Among the frames that the most candidates hold: another rate or GOP can leave some out."""
    errors: dict[tuple[Segment, int], dict[str, float]] = {}
    for name in names:
        for segment in study.segments:
            trial = study.points[name].trials[segment]
            for number, error in zip(trial.source_frames, trial.scores.errors, strict=True):
                errors.setdefault((segment, number), {})[name] = error
    return max(errors, key=lambda key: (len(errors[key]), sum(errors[key].values())))


def _read(path: StrPath, number: int, size: tuple[int, int], matrix: int) -> Pixels:
    """Trials carry no colour tags of the source's, so the matrix is given."""
    with contextlib.closing(LocalFile(path)) as file, contextlib.closing(index_of(file, None)) as index:
        frame = next(Cursor(file, index).stream([number]))
        frame.colorspace = matrix
        return converter_for(index.info.appearance, size[::-1], None, "uint8")(frame)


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
