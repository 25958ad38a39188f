"""Where a sample is cropped, resized and flipped: pure functions of a frame's size and random numbers."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from vidprep.errors import UsageError
from vidprep.media.geometry import Box, Crop, Size
from vidprep.torch.sampling import ALMOST_ONE

_ATTEMPTS = 10  # of a random resized crop, as in torchvision

Bounds = tuple[float, float]


class Frame(NamedTuple):
    """A video's upright frames."""

    path: str
    source: Size  # in stored pixels
    pixel_aspect: float  # of those
    decoded: Size  # as its reader gives them, which is after `Cropping.reader_size`


class CropDraw(NamedTuple):
    """The random numbers of one view, from 0 to 1. Cameras share them, whatever their sizes."""

    down: float = 0.5
    across: float = 0.5
    flip: bool = False
    jitter: Sequence[float] = ()  # for the size of the crop; none in evaluation


class Placement(NamedTuple):
    crop: Crop  # of the decoded frames
    size: Size  # of the result
    source_box: Box  # what that shows of the source, to the nearest pixel


class PixelBudget(NamedTuple):
    """A size that keeps each video's aspect ratio."""

    max_pixels: float  # in a frame
    multiple_of: int

    def fit(self, height: float, width: float) -> Size:
        """Sides go to the nearest multiple, or down where that is over the budget, as Qwen rounds them."""
        unit = self.multiple_of
        rows, columns = (max(1, round(side / unit)) for side in (height, width))
        if rows * columns * unit**2 > self.max_pixels:
            shrink = math.sqrt(height * width / self.max_pixels)
            most = int(self.max_pixels // unit**2)  # which binds where the other side was raised to one unit
            rows, columns = (min(most, max(1, int(side / shrink / unit))) for side in (height, width))
        return rows * unit, columns * unit


@dataclass(frozen=True, slots=True)
class Cropping:
    size: int | Size | None  # of the shorter side, or exact
    crop: Size | None  # after `size`
    flip: bool
    scale: Bounds | None  # in training, a random resized crop takes the place of `size` and `crop`
    ratio: Bounds
    short_side: tuple[int, int] | None  # in training, a side between these takes the place of `size`
    given: str  # the options as the user wrote them, for errors
    budget: PixelBudget | None = None  # takes the place of `size`
    covers: bool = False  # as a bucket: resized to just cover `crop`, which is in the centre

    @property
    def reader_size(self) -> int | Size | None:
        """A size that is the same for all samples is left to the reader, whose cache then holds less."""
        return None if self.scale or self.short_side else self.size

    def draw(self, rng: random.Random) -> CropDraw:
        down, across = (0.5, 0.5) if self.covers else (rng.random(), rng.random())
        flip = self.flip and rng.random() < 0.5
        count = 2 * _ATTEMPTS if self.scale else 1 if self.short_side else 0
        return CropDraw(down, across, flip, [rng.random() for _ in range(count)])

    def fixed_draws(self, frame: Frame, count: int) -> list[CropDraw]:
        """From end to end of the side with more room, and in the middle of the other."""
        if count == 1 or self.crop is None:
            return [CropDraw()]
        height, width = self._resized(frame, ())
        shares = [each / (count - 1) for each in range(count)]
        if width - self.crop[1] >= height - self.crop[0]:
            return [CropDraw(across=each) for each in shares]
        return [CropDraw(down=each) for each in shares]

    def place(self, frame: Frame, draw: CropDraw) -> Placement:
        if self.scale and draw.jitter:
            box = random_resized_box(frame, self.scale, self.ratio, draw)
            size = self.crop or self._resized(frame, ())
            return Placement(Crop(box, size, None, draw.flip), size, box)
        resized = self._resized(frame, draw.jitter)
        size = self.crop or resized
        if size[0] > resized[0] or size[1] > resized[1]:
            raise self._too_small(frame, resized)
        window = _box_within(resized, size, draw)
        crop = Crop(None, None if resized == frame.decoded else resized, window, draw.flip)
        top, height = _rescaled(window[0], size[0], resized[0], frame.source[0])
        left, width = _rescaled(window[1], size[1], resized[1], frame.source[1])
        return Placement(crop, size, (top, left, height, width))

    def _resized(self, frame: Frame, jitter: Sequence[float]) -> Size:
        """The whole frame's size before it is cropped."""
        height, width = frame.source[0], frame.source[1] * frame.pixel_aspect
        if self.covers and self.crop:
            factor = max(self.crop[0] / height, self.crop[1] / width)
            return round(height * factor), round(width * factor)
        if self.budget:
            return self.budget.fit(height, width)
        if self.size is None or self.reader_size:
            return frame.decoded
        if not isinstance(self.size, int):
            return self.size
        side = self.size
        if self.short_side and jitter:
            least, most = self.short_side
            side = least + int(jitter[0] * (most - least + 1))
        return round(height * side / min(height, width)), round(width * side / min(height, width))

    def _too_small(self, frame: Frame, resized: Size) -> UsageError:
        state, remedy = ("resized to", "a larger size") if self.size else ("only", "size= to enlarge them")
        return UsageError(
            f"its frames are {state} {resized[0]} high and {resized[1]} wide, too small for {self.given}",
            f"give a smaller crop, or {remedy}",
            path=frame.path,
        )


def random_resized_box(frame: Frame, scale: Bounds, ratio: Bounds, draw: CropDraw) -> Box:
    """With the distribution of torchvision's RandomResizedCrop. `ratio` is as displayed, not as stored.

    The share of the area is uniform, and the ratio log-uniform. If no attempt fits, the box is the largest
    central one with an allowed ratio.
    """
    height, width = frame.source
    narrowest, widest = ratio[0] / frame.pixel_aspect, ratio[1] / frame.pixel_aspect
    for for_area, for_ratio in zip(draw.jitter[::2], draw.jitter[1::2], strict=True):
        area = height * width * (scale[0] + for_area * (scale[1] - scale[0]))
        aspect = narrowest * (widest / narrowest) ** for_ratio
        size = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if 0 < size[0] <= height and 0 < size[1] <= width:
            return _box_within(frame.source, size, draw)
    size = max(1, min(height, round(width / narrowest))), max(1, min(width, round(height * widest)))
    return (height - size[0]) // 2, (width - size[1]) // 2, *size


def _rescaled(start: int, length: int, side: int, new_side: int) -> tuple[int, int]:
    """A start and a length along a side that is resized. At least one pixel is left."""
    first = min(round(start * new_side / side), new_side - 1)
    return first, max(1, round((start + length) * new_side / side) - first)


def _box_within(outer: Size, size: Size, draw: CropDraw) -> Box:
    top = int(draw.down * (outer[0] - size[0] + ALMOST_ONE))
    left = int(draw.across * (outer[1] - size[1] + ALMOST_ONE))
    return top, left, *size
