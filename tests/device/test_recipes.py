"""The dataset's recipes give the same samples on a GPU as on the CPU."""

import pytest
import torch

from tests.torch.samples import contents
from vidprep.torch import VideoDataset, collate


@pytest.mark.parametrize(
    "options",
    [
        {"pattern": "clip:3@8fps", "size": 48, "scale": (0.3, 1.0), "flip": True, "repeats": 2},
        {"pattern": "clip:3x2-8", "size": 48, "short_side": (56, 80), "pad": "skip", "channels_last": True},
        {"pattern": lambda segment: [5, 0, 5], "size": 48, "train": False, "views": (2, 3)},
        {"pattern": "uniform:2", "size": 48, "ratio": (1, 2), "transform": lambda video: video.float()},
    ],
)
def test_a_recipe_on_the_gpu(hard_input, gpu, options):
    paths = [hard_input("baseline_cfr.mp4"), hard_input("rotate_90.mp4")]
    got, wanted = (
        collate(VideoDataset(paths, device=device, fallback=False, **options).__getitems__([0, 1]))
        for device in ("cuda", "cpu")
    )
    ours, plain = got.pop("video"), wanted.pop("video")
    assert contents([got]) == contents([wanted])
    assert (ours.device, ours.shape, ours.stride()) == (gpu.device, plain.shape, plain.stride())
    assert 10 * torch.log10(255**2 / (ours.cpu().float() - plain).square().mean()) > 42
