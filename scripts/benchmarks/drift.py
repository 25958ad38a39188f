"""Quality as a model sees it: how far DINOv2's features of a frame move from those of its source."""

import functools
import math
from pathlib import Path

import torch

import vidprep
from benchmarks.clips import Clip
from vidprep.drift.loading import DEFAULT_MODEL, load_model
from vidprep.media.pixels import Pixels

_FRAME_STEP = 11  # coprime with the GOP lengths, so that every frame type has its share

_model = functools.cache(lambda: load_model(DEFAULT_MODEL))


def drift_db(clip: Clip, path: Path) -> float:
    """The mean drift in negative decibels: as with PSNR, higher is better."""
    return -10 * math.log10(_model().drift(_frames(path), _source_features(clip)).mean())


@functools.cache
def _source_features(clip: Clip) -> torch.Tensor:
    return _model().features(_frames(clip.reference))


def _frames(path: Path) -> list[Pixels]:
    with vidprep.open(path, size=_model().side, crop=_model().side) as video:
        return list(video.get_batch(range(0, len(video), _FRAME_STEP)))
