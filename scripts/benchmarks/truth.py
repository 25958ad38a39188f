"""Tells whether a reader gave the right frames, though each converts and scales a little differently."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import av
import numpy as np

_MOST_MEAN_ERROR = 8  # levels of 255, which a scaler that does not smooth comes near
_NEIGHBOURS = (-2, -1, 1, 2)
_SLACK = 1.1  # in a still scene, a neighbour may be nearer by chance
_STEP = 3  # only every third row and column is compared


class Truth:
    """What a decode from start to end shows. Numbers past the end go round, as in a looped file."""

    def __init__(self, path: Path, size: tuple[int, int] | None) -> None:
        height, width = size or (None, None)
        scaler = av.video.reformatter.VideoReformatter()
        with av.open(str(path)) as container:
            self._frames = [
                _thinned(scaler.reformat(each, width, height, "rgb24", threads=1).to_ndarray())
                for each in container.decode(video=0)
            ]

    def shows(self, numbers: Sequence[int], frames: Any) -> bool:
        """Whether each frame is near the right one, and no nearer to one of its neighbours."""
        return len(frames) == len(numbers) and all(map(self._is_frame, numbers, frames))

    def _is_frame(self, number: int, frame: Any) -> bool:
        given = _thinned(frame).astype(np.float32)
        if given.shape != self._frames[0].shape:
            return False
        right, *others = (given - self._frames[(number + e) % len(self._frames)] for e in (0, *_NEIGHBOURS))
        is_nearest = right.var() <= _SLACK * min(each.var() for each in others)
        return bool(is_nearest and np.abs(right).mean() <= _MOST_MEAN_ERROR)


def _thinned(frame: Any) -> np.ndarray:
    return frame[::_STEP, ::_STEP, 1].copy()  # green, which depends least on how chroma is interpolated


truth_of = functools.cache(Truth)
