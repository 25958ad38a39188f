"""Scores a sample of one output's frames, inside a worker."""

import random
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from vidprep.commands.compare.pairing import Opening, Pair, open_pair
from vidprep.commands.compare.sampling import Drawn, draw_frames
from vidprep.drift.framing import model_input
from vidprep.jobs.worker import Reporter
from vidprep.media.pixels import Pixels
from vidprep.media.quality import score_frames, score_pixels

_FRAMES_AT_ONCE = 4  # with their neighbours, of both videos, in memory

Frame = TypeVar("Frame")


class ScoreTask(NamedTuple):
    opening: Opening
    frames: int
    seed: int
    model_side: int | None  # of the model's input, if there is a model or a train size
    at_model_side: bool  # PSNR and VMAF are taken there too


class Scored(NamedTuple):
    drawn: Drawn
    source_frame: int
    error: float  # mean squared, with white as 1
    vmaf: float | None
    model_inputs: tuple[Pixels, Pixels] | None  # of the output and of the source


def score_output(task: ScoreTask, report: Reporter) -> list[Scored]:
    with open_pair(task.opening, report) as pair:
        assert pair.index.provenance is not None
        rng = random.Random(f"{task.seed} {pair.index.provenance.source_fingerprint}")
        drawn = draw_frames(pair.index, task.frames, rng)
        parts = (drawn[each : each + _FRAMES_AT_ONCE] for each in range(0, len(drawn), _FRAMES_AT_ONCE))
        return [scored for part in parts for scored in _score(pair, part, task)]


def _score(pair: Pair, drawn: Sequence[Drawn], task: ScoreTask) -> Iterator[Scored]:
    triples = [number for each in drawn for number in pair.neighbours(each.number)]
    numbers, inputs = sorted(set(triples)), {}
    if side := task.model_side:
        inputs = {
            number: (
                model_input(output, pair.output_square, side),
                model_input(source, pair.source_square, side),
            )
            for number, (output, source) in zip(numbers, pair.pixels(numbers), strict=True)
        }
    if task.at_model_side:
        scores = score_pixels(_every_third(inputs, triples), vmaf_step=3)
    else:
        frames = dict(zip(numbers, pair.frames(numbers), strict=True))
        scores = score_frames(_every_third(frames, triples), vmaf_step=3, box=pair.content_box)
    sources = pair.source_frames([each.number for each in drawn])
    for each, source, error, vmaf in zip(drawn, sources, scores.errors[3::3], scores.vmaf[3::3], strict=True):
        yield Scored(each, source, error, vmaf, inputs.get(each.number))


def _every_third(frames: Mapping[int, Frame], triples: Sequence[int]) -> list[Frame]:
    """Puts the middle of each triple at 3, 6, 9 and so on, where a step of 3 scores it."""
    return [frames[each] for each in (triples[0], triples[0], *triples)]
