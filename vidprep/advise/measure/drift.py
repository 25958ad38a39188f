"""Runs the model on the frames that trials keep for it. Workers cannot, as a function need not pickle."""

import contextlib
import hashlib
import json
import math
import os
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from vidprep.advise.measure.reference import TrialTask, digest
from vidprep.media.pixels import Pixels
from vidprep.storage.atomic import write_atomically

if TYPE_CHECKING:
    from vidprep.drift.model import FeatureModel

BASELINE_FRAMES = 8

_MOST_FEATURE_BYTES = 1 << 30


def seconds_per_frame(model: "FeatureModel") -> float:
    """CPU seconds, or the wait for a GPU. To a power of two, so that runs mostly plan the same sample."""
    frames = list(np.zeros((2, model.side, model.side, 3), np.uint8))
    times = []
    for _ in range(2):
        cpu, wall = time.process_time(), time.perf_counter()
        model.features(frames)
        times.append(max(time.process_time() - cpu, time.perf_counter() - wall) / len(frames))
    return float(2 ** round(math.log2(max(min(times), 2**-10))))


class DriftMeter:
    def __init__(self, model: "FeatureModel") -> None:
        self._model = model
        self._features: dict[str, tuple[Any, str]] = {}  # of the sources, with their digest
        self._feature_bytes = 0

    def drift(self, task: TrialTask) -> dict[int, float]:
        """By the trial's frame number.

        A name does not identify a model: a folder is saved over, and functions are all `<lambda>`. So a
        cached drift is found by the features that the model gives the trial's source frames.
        """
        with np.load(task.inputs_path) as kept:
            features, identity = self._source_features(kept["source"])
            path = task.cache / f"{digest(task.video_path.name, self._model.name, identity)}.json"
            with contextlib.suppress(OSError, ValueError, TypeError):
                os.utime(path)  # for `prune`
                return dict(json.loads(path.read_bytes()))
            drifts = self._model.drift(list(kept["trial"]), features)
            found = list(zip(kept["numbers"].tolist(), drifts.tolist(), strict=True))
        write_atomically(path, json.dumps(found).encode())
        return dict(found)

    def baselines(self, tasks: Sequence[TrialTask]) -> dict[str, float]:
        """On source frames from all over these trials."""
        frames: list[Pixels] = []
        for place in range(BASELINE_FRAMES):
            with np.load(tasks[place * len(tasks) // BASELINE_FRAMES].inputs_path) as kept:
                source = kept["source"]
                frames.append(source[place % len(source)])
        return self._model.baselines(frames)

    def _source_features(self, frames: Pixels) -> tuple[Any, str]:
        key = hashlib.sha256(frames.tobytes()).hexdigest()
        if key in self._features:
            return self._features[key]
        features = self._model.features(list(frames))
        found = features, hashlib.sha256(features.numpy().tobytes()).hexdigest()
        if self._feature_bytes < _MOST_FEATURE_BYTES:
            self._features[key] = found
            self._feature_bytes += features.nbytes
        return found
