"""Quality as a model sees it: how far DINOv2's features of a frame move from those of its source."""

import functools
import math
from pathlib import Path

import torch
from transformers import AutoModel

import vidprep
from benchmarks.clips import Clip

_MODEL, _SIDE = "facebook/dinov2-small", 224
_MEAN, _STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
_FRAME_STEP = 11  # coprime with the GOP lengths, so that every frame type has its share


def drift_db(clip: Clip, path: Path) -> float:
    """The mean cosine distance between patch tokens, in negative decibels: like PSNR, higher is better."""
    similarity = torch.cosine_similarity(_source_tokens(clip.reference), _patch_tokens(path), dim=-1)
    return -10 * math.log10(1 - similarity.mean().item())


@torch.inference_mode()
def _patch_tokens(path: Path) -> torch.Tensor:
    with vidprep.open(path, size=_SIDE, crop=_SIDE) as video:
        frames = torch.from_numpy(video.get_batch(range(0, len(video), _FRAME_STEP), channels_first=True))
    return _model()(pixel_values=(frames / 255 - _MEAN) / _STD).last_hidden_state[:, 1:]


_source_tokens = functools.cache(_patch_tokens)


@functools.cache
def _model() -> torch.nn.Module:
    return AutoModel.from_pretrained(_MODEL).eval()
