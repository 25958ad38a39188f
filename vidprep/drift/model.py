"""Drift: the mean cosine distance between a model's features of a frame and of its source."""

import io
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from vidprep.errors import ModelError
from vidprep.media.pixels import Pixels

_BATCH_SIZE = 8
_NOISE = 1e-4  # the drift that a GPU's kernels may show between two runs on one frame
_SHAPES = "N x features, N x tokens x features, or N x features x height x width"


class FeatureModel:
    """`function` takes N x 3 x side x side floats from 0 to 1, on `device`. Frames are uint8 RGB."""

    def __init__(
        self, name: str, function: Callable[[torch.Tensor], Any], side: int, device: torch.device
    ) -> None:
        self.name, self.side, self.device, self._function = name, side, device, function
        self._check()

    def features(self, frames: Sequence[Pixels]) -> torch.Tensor:
        """Unit vectors, as frames x positions x features."""
        starts = range(0, len(frames), _BATCH_SIZE)
        return torch.cat([self._batch_features(frames[each : each + _BATCH_SIZE]) for each in starts])

    def drift(self, frames: Sequence[Pixels], source_features: torch.Tensor) -> NDArray[np.float64]:
        """For each frame. Half the squared distance is 1 - cosine, and exactly 0 for equal features."""
        distances = (self.features(frames) - source_features).square().sum(-1) / 2
        return distances.mean(-1).double().numpy()

    def baselines(self, frames: Sequence[Pixels]) -> dict[str, float]:
        """The mean drift of some harmless changes to these frames, which gives other drifts a scale."""
        features = self.features(frames)
        return {
            name: float(self.drift([change(each) for each in frames], features).mean())
            for name, change in (("jpeg_90", _as_jpeg), ("shift_1px", _shifted))
        }

    @torch.inference_mode()
    def _batch_features(self, frames: Sequence[Pixels]) -> torch.Tensor:
        batch = torch.from_numpy(np.stack(frames)).to(self.device).permute(0, 3, 1, 2).contiguous() / 255
        try:
            found = self._function(batch)
        except Exception as error:  # the function is the user's
            raise ModelError(
                f"it fails on {self.side}x{self.side} frames ({type(error).__name__}: {error})",
                "give another --train-size, or a function of N x 3 x height x width floats from 0 to 1",
                path=self.name,
            ) from error
        if not isinstance(found, torch.Tensor | np.ndarray) or found.ndim < 2 or len(found) != len(batch):
            kind = f"shape {tuple(found.shape)}" if hasattr(found, "shape") else f"a {type(found).__name__}"
            raise ModelError(f"it gives {kind} for {len(batch)} frames", f"return {_SHAPES}", path=self.name)
        features = torch.as_tensor(found).float().cpu()
        if not features.isfinite().all():
            raise ModelError("its features are not finite", "run it in float32", path=self.name)
        if features.ndim > 3:
            features = features.flatten(2).mT
        return torch.nn.functional.normalize(features.reshape(len(batch), -1, features.shape[-1]), dim=-1)

    def _check(self) -> None:
        """A model that is random, or blind, would give figures that mean nothing."""
        noise = np.random.default_rng(0).integers(0, 256, (self.side, self.side, 3), np.uint8)
        ramp = np.sort(noise, axis=1)
        again, other = self.drift([ramp, noise], self.features([ramp]))
        if again > _NOISE:
            raise ModelError(
                "it gives other features for the same frame",
                "call its eval(), and for a VAE return the mean and not a sample",
                path=self.name,
            )
        if not other > again:
            raise ModelError(
                "it gives the same features for unlike frames", f"return {_SHAPES}", path=self.name
            )


def _as_jpeg(frame: Pixels) -> Pixels:
    file = io.BytesIO()
    Image.fromarray(frame).save(file, "JPEG", quality=90)
    return np.asarray(Image.open(file))


def _shifted(frame: Pixels) -> Pixels:
    return np.concatenate([frame[:, :1], frame[:, :-1]], axis=1)
