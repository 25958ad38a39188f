"""From the integers that workers send to the floats that models take."""

from collections.abc import Sequence

import torch

from vidprep.errors import UsageError

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

_WHITE = {torch.uint8: 255, torch.uint16: 65535}


def normalize(
    video: torch.Tensor,
    mean: float | Sequence[float] = IMAGENET_MEAN,
    std: float | Sequence[float] = IMAGENET_STD,
    *,
    device: torch.device | str | None = None,
    dtype: torch.dtype = torch.float32,
) -> torch.Tensor:
    """Moves ... x 3 x height x width to `device` while it is small, and there gives (value - mean) / std.

    Args:
        video: uint8, uint16, or floats from 0 to 1.
        mean: For each channel or for all, on a scale from 0 to 1. ImageNet's by default.
        std: Likewise.
        device: By default, the video's.
        dtype: Of the result.
    """
    if video.ndim < 3 or video.shape[-3] != 3 or not (video.dtype in _WHITE or video.is_floating_point()):
        raise UsageError(
            f"a {video.dtype} tensor of shape {tuple(video.shape)} is no video",
            "give uint8, uint16 or floats, as ... x 3 x height x width",
        )
    if device is not None:
        video = video.to(device, non_blocking=torch.device(device).type != "cpu")
    shift, spread = (torch.as_tensor(each, dtype=torch.float32).reshape(-1, 1, 1) for each in (mean, std))
    factor, offset = 1 / (_WHITE.get(video.dtype, 1) * spread), -shift / spread
    factor, offset = (each.to(video.device, non_blocking=True) for each in (factor, offset))
    return video.to(torch.float32, copy=True).mul_(factor).add_(offset).to(dtype)
