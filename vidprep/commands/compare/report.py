"""The HTML report of `compare`, with the worst frame of each of the worst videos beside its source."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from vidprep.advise.report import charts
from vidprep.advise.report.crops import png_of, worst_window
from vidprep.commands.compare.pairing import Opening, open_pair
from vidprep.commands.compare.results import CompareReport
from vidprep.drift.framing import model_input
from vidprep.jobs.pool import run_tasks
from vidprep.jobs.worker import Reporter
from vidprep.media.pixels import Pixels
from vidprep.rendering.page import write_page

_WHOLE_SIZE = (480, 480)  # the most that a whole frame takes on the page


class Pictures(NamedTuple):
    """PNGs, the source's first."""

    whole: list[bytes]
    detail: list[bytes]


def write_report(path: str, found: CompareReport, openings: Sequence[Opening], jobs: int) -> None:
    """`openings` are those of the worst videos."""
    worst = {each.output: (each, min(each.sampled_frames, key=found.goodness)) for each in found.worst()}
    tasks = [(each, worst[each.output.path][1].frame) for each in openings]
    outcomes = {opening.output.path: outcome for (opening, _), outcome in run_tasks(_pictures, tasks, jobs)}
    write_page(
        path,
        Path(__file__).with_name("compare.html"),
        found=found,
        histograms_svg=found.metrics and charts.histograms({e.title: found.values(e) for e in found.metrics}),
        worst=[(*shown, outcomes[output]) for output, shown in worst.items()],
    )


def _pictures(task: tuple[Opening, int], report: Reporter) -> Pictures:
    opening, number = task
    with open_pair(opening, report) as pair:
        numbers = sorted(set(pair.neighbours(number)))
        output, source = list(pair.pixels(numbers))[numbers.index(number)]
    # At the source's resolution, so that the detail also shows what resizing lost.
    side = round((pair.source_square.bottom - pair.source_square.top) * len(source))
    squares = [model_input(source, pair.source_square, side), model_input(output, pair.output_square, side)]
    window = worst_window(np.square(squares[0].astype(np.float32) - squares[1]))
    return Pictures(
        list(map(_shrunk, (source, output), pair.pixel_aspects)), [png_of(each[window]) for each in squares]
    )


def _shrunk(frame: Pixels, pixel_aspect: Fraction) -> bytes:
    image = Image.fromarray(frame)
    image = image.resize((max(1, round(image.width * pixel_aspect)), image.height))
    image.thumbnail(_WHOLE_SIZE)
    return png_of(np.asarray(image))
