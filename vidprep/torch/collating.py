"""Joins samples into a batch."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.data import default_collate

from vidprep.errors import UsageError
from vidprep.torch.seeded import Item


def collate(items: Sequence[Item]) -> Any:
    """As torch's own, but a sample with fewer frames repeats its last; `length` counts the real ones."""
    if isinstance(items[0], dict) and "frames" in items[0]:
        longest = max(items, key=lambda each: each["frames"].shape[-1])
        items = [_padded(each, longest) for each in items]
        for each in items:
            if getattr(each["video"], "shape", None) != getattr(items[0]["video"], "shape", None):
                raise UsageError(
                    f"{each['path']} and {items[0]['path']} differ in size, so they cannot share a batch; "
                    "give the dataset size= or crop="
                )
    return default_collate(list(items))


def _padded(item: Item, longest: Item) -> Item:
    """A transform may have moved the axis of time, so it is known by its length."""
    count, length = item["frames"].shape[-1], longest["frames"].shape[-1]
    if count == length:
        return item

    def pad(tensor: Any, model: Any) -> Any:
        sides = list(zip(getattr(tensor, "shape", ()), getattr(model, "shape", ()), strict=False))
        if (count, length) not in sides:
            return tensor
        axis = sides.index((count, length))
        return torch.cat([tensor, *[tensor.narrow(axis, count - 1, 1)] * (length - count)], axis)

    return item | {key: pad(item[key], longest[key]) for key in ("video", "frames", "times")}
