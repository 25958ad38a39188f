"""TorchCodec's transforms. They, and torchvision's of the same names, become the reader's size and crop."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from vidprep.errors import UsageError

__all__ = ["CenterCrop", "DecoderTransform", "RandomCrop", "Resize"]


@dataclass
class DecoderTransform:
    size: Sequence[int]  # height and width


class Resize(DecoderTransform):
    pass


class CenterCrop(DecoderTransform):
    pass


class RandomCrop(DecoderTransform):
    pass


def geometry_of(
    transforms: Sequence[Any], height: int, width: int
) -> tuple[tuple[int, int] | None, list[int]]:
    """The size to scale to, and then the top, left, height and width to keep."""
    size, top, left = None, 0, 0
    for place, each in enumerate(transforms):
        kind, sides = type(each).__name__, getattr(each, "size", None)
        is_known = kind in ("CenterCrop", "RandomCrop") or (kind == "Resize" and place == 0)
        if not (is_known and isinstance(sides, Sequence) and len(sides) == 2 and _is_plain(each)):
            raise UsageError(
                f"transforms: {each!r} is not supported there",
                "give one bilinear Resize((height, width)) and then crops, and apply the rest to the frames",
            )
        rooms = (height - sides[0], width - sides[1])
        if kind == "Resize":
            size = (sides[0], sides[1])
        elif min(rooms) < 0:
            raise UsageError(f"transforms: {each!r} does not fit in {height}x{width}", "resize first")
        elif kind == "CenterCrop":  # halves go to the even side, in FFmpeg's filter as in torchvision
            top, left = top + round(rooms[0] / 2), left + round(rooms[1] / 2)
        else:  # once for the decoder, as TorchCodec draws it
            top += int(torch.randint(rooms[0] + 1, ()))
            left += int(torch.randint(rooms[1] + 1, ()))
        height, width = sides
    return size, [top, left, height, width]


def _is_plain(transform: object) -> bool:
    """Whether torchvision's further options are at their defaults."""
    mode = getattr(transform, "interpolation", "bilinear")
    is_bilinear = getattr(mode, "value", mode) == "bilinear" and getattr(transform, "antialias", True)
    return bool(is_bilinear) and not getattr(transform, "padding", None)
