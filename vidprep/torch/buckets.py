"""Puts each item in a bucket, which fixes its samples' shape and length. Nothing here opens a video."""

import dataclasses
import random
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vidprep.media.geometry import Size
from vidprep.read.patterns import Pattern
from vidprep.torch.samples import Recipe
from vidprep.torch.sections import Extents

#: Which of the rows or items are long enough for a pattern.
Fits = Callable[[Pattern, Extents], NDArray[np.bool_]]


class BucketOptions(NamedTuple):
    shapes: Sequence[Size]
    patterns: Sequence[Pattern]  # one for each length, the shortest first


class Buckets:
    """Each pair of a length and a shape has a number and a recipe. Without options there is one bucket."""

    def __init__(
        self, recipe: Recipe, options: BucketOptions, items: Extents, fits: Fits, count: int
    ) -> None:
        shapes, patterns = options
        samplings = [dataclasses.replace(recipe.sampling, pattern=each) for each in patterns]
        croppings = [dataclasses.replace(recipe.cropping, crop=each, covers=True) for each in shapes]
        self.recipes = [
            dataclasses.replace(recipe, sampling=sampling, cropping=cropping)
            for sampling in samplings or [recipe.sampling]
            for cropping in croppings or [recipe.cropping]
        ]
        self.are_given = bool(shapes or patterns)
        self._shape_count = max(1, len(shapes))
        self._numbers: NDArray[np.uint32] | None = None
        self._count = count
        if not self.are_given:
            return
        self._numbers = numbers = np.zeros(count, np.uint32)
        for place, pattern in enumerate(patterns):
            numbers[fits(pattern, items)] = place * self._shape_count
        if shapes:
            shown_widths = np.rint(items.width * items.pixel_aspect).astype(np.int64)
            numbers += nearest_shapes(items.height, shown_widths, shapes)
        # An unreadable video raises or is replaced when it is read, and needs no batch of its own for that.
        if (is_readable := items.frames > 0).any():
            numbers[~is_readable] = np.bincount(numbers[is_readable]).argmax()

    @property
    def numbers(self) -> NDArray[np.uint32]:
        """Each item's bucket."""
        return np.zeros(self._count, np.uint32) if self._numbers is None else self._numbers

    def recipe_of(self, item: int) -> Recipe:
        return self.recipes[0 if self._numbers is None else self._numbers[item]]

    def batch_keys(self) -> list[Hashable]:
        """For each bucket. Those of two datasets can share a batch if their keys are equal."""
        return [
            (getattr(each.sampling.pattern, "count", None), each.cropping.crop or each.cropping.size)
            for each in self.recipes
        ]

    def replacements(self, item: int, rng: random.Random, attempts: int) -> Iterator[int]:
        """Items to read with this one's recipe: of its bucket, then any as long, and last shorter ones."""
        if (numbers := self._numbers) is None:
            yield from (rng.randrange(self._count) for _ in range(attempts))
            return
        own = numbers[item]
        is_as_long = numbers >= own - own % self._shape_count
        for is_candidate in (numbers == own, is_as_long, ~is_as_long):
            candidates = np.flatnonzero(is_candidate)
            count = min(len(candidates), attempts // 2)
            yield from (int(candidates[each]) for each in rng.sample(range(len(candidates)), count))


def nearest_shapes(
    heights: NDArray[np.int64], widths: NDArray[np.int64], shapes: Sequence[Size]
) -> NDArray[np.uint32]:
    """By the log of the aspect ratio, which crops the least away; among equal ratios, by that of the area."""
    sizes, places = np.unique(heights.clip(1) << 32 | widths.clip(1), return_inverse=True)
    height, width = np.log(sizes >> 32)[:, None], np.log(sizes & 0xFFFFFFFF)[:, None]
    bucket_height, bucket_width = np.log(shapes).T
    by_ratio = np.abs((width - height) - (bucket_width - bucket_height)).round(9)
    by_area = np.abs((width + height) - (bucket_width + bucket_height))
    nearest: NDArray[np.uint32] = np.lexsort((by_area, by_ratio))[:, 0].astype(np.uint32)[places]
    return nearest
