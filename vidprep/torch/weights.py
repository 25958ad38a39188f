"""Turns `loader`'s weights into each item's chance, and draws an epoch by those."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import ConcatDataset

from vidprep.errors import UsageError
from vidprep.torch.dataset import VideoDataset
from vidprep.torch.wrappers import ItemMap

Weights = NDArray[np.float32]

CHUNK = 1 << 16  # items worked on at once, which bounds the temporary arrays


def item_weights(dataset: Any, weights: Any, source_weights: Sequence[float] | None) -> Weights:
    """`weights` hold within each source if there are `source_weights`, and else across the whole."""
    is_balanced = isinstance(weights, str)
    if is_balanced and weights != "balanced":
        raise UsageError(f"weights={weights!r} is not valid", "give 'balanced', or a number for each item")
    if source_weights is None:
        sources, shares = [dataset], np.ones(1, np.float32)
    elif isinstance(dataset, ConcatDataset):
        sources = dataset.datasets
        shares = _checked("source_weights", source_weights, len(sources), "datasets")
    else:
        raise UsageError(
            f"source_weights= mixes the datasets of a ConcatDataset, and not a {type(dataset).__name__}",
            "make a VideoDataset of each source, and give ConcatDataset([first, second])",
        )
    if weights is None or is_balanced:
        result = np.ones(len(dataset), np.float32)
    else:
        result = _checked("weights", weights, len(dataset), "items")
    start = 0
    for number, (source, share) in enumerate(zip(sources, shares, strict=True)):
        own = result[start : (start := start + len(source))]
        if is_balanced and share:
            own[:] = _balanced(source)
        total = own.sum(dtype=np.float64)
        if share and not total:
            raise UsageError(f"source_weights[{number}] is not 0, but that dataset has no item with a weight")
        own *= share / total if share else 0
    return result


def weighted_order(weights: Weights, count: int, seed: int) -> NDArray[Any]:
    """Systematic sampling over shuffled items: each comes as often as its weight says, rounded up or down.

    Independent draws would repeat more items and miss more. RandomState's numbers never change with NumPy.
    """
    rng = np.random.RandomState(divmod(seed, 2**32))
    items = np.arange(len(weights), dtype=np.min_scalar_type(len(weights)))
    rng.shuffle(items)
    order = np.empty(count, items.dtype)
    scale, reached, filled = count / weights.sum(dtype=np.float64), rng.random_sample(), 0
    for start in range(0, len(items), CHUNK):
        chunk = items[start : start + CHUNK]
        edges = reached + scale * np.cumsum(weights[chunk], dtype=np.float64)
        ends = np.minimum(edges.astype(np.int64), count)
        order[filled : ends[-1]] = np.repeat(chunk, np.diff(ends, prepend=filled))
        reached, filled = edges[-1], ends[-1]
    order[filled:] = weights.argmax()  # rounding can leave the last place open
    rng.shuffle(order)
    return order


def _checked(name: str, value: Any, count: int, things: str) -> Weights:
    remedy = f"give a number for each of the {count:,} {things}"
    try:
        numbers = np.asarray(value.detach().cpu() if torch.is_tensor(value) else value, np.float64)
    except (TypeError, ValueError):
        raise UsageError(f"{name}= is not valid", remedy) from None
    if numbers.shape != (count,):
        raise UsageError(f"{name}= has shape {numbers.shape}", remedy)
    if not (np.isfinite(numbers).all() and numbers.min() >= 0 and numbers.any()):
        raise UsageError(f"{name}= is not valid", "give finite numbers from 0, and not all 0")
    scaled: Weights = np.divide(numbers, numbers.max(), out=np.empty(count, np.float32))
    return scaled


def _balanced(dataset: Any) -> Weights:
    """One over the size of each item's class."""
    items, numbers = ItemMap(dataset), {}  # type: ignore[var-annotated]
    of_items = np.concatenate([_class_numbers(each, numbers) for each in items.leaves])
    classes = np.empty(len(dataset), np.int32)
    for start in range(0, len(classes), CHUNK):
        indices = np.arange(start, min(start + CHUNK, len(classes)))
        classes[indices] = of_items[items.items(indices)]
    if unlabelled := np.count_nonzero(classes < 0):
        raise UsageError(
            f"weights='balanced' needs a class for each item, and {unlabelled:,} of {len(classes):,} have "
            "none",
            "label them, leave them out with a Subset, or give a number for each item",
        )
    return (1 / np.maximum(1, np.bincount(classes))).astype(np.float32)[classes]


def _class_numbers(dataset: Any, numbers: dict[str | int, int]) -> NDArray[np.int32]:
    """-1 for none. Datasets number their classes differently, so `numbers` gathers them by name."""
    if not isinstance(dataset, VideoDataset):
        raise UsageError(
            f"weights='balanced' cannot see the labels of a {type(dataset).__name__}",
            "give a VideoDataset, or a Subset or ConcatDataset of them, or a number for each item",
        )
    labels, names = dataset._catalog.labels(), dataset.classes
    if labels.dtype.kind == "f":
        raise UsageError(
            "weights='balanced' needs classes, and these labels are not whole numbers",
            "give a number for each item",
        )
    found = np.unique(labels)
    shared = [
        -1 if each == -1 else numbers.setdefault(names[each] if names else each, len(numbers))
        for each in found.tolist()
    ]
    return np.array(shared, np.int32)[found.searchsorted(labels)]
