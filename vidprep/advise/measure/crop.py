"""What training cuts from each frame, under the names of `VideoDataset`'s options."""

import importlib.util
import math
import random
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, TypeAlias

from vidprep.errors import UsageError
from vidprep.media.format import Appearance
from vidprep.media.geometry import View, composed
from vidprep.read.view import cropped, resolve_view

if TYPE_CHECKING:
    from vidprep.torch.cropping import Cropping

#: The least and the most, as a pair or as text such as "0.3,1".
Bounds: TypeAlias = str | Sequence[float]

_MAX_SIDE = 16384
_DRAWS_FOR_MEAN = 200


@dataclass(frozen=True, slots=True)
class TrainingCrop:
    """The resize and crop that reads are timed with."""

    size: int  # of the shorter side, before the crop
    side: int  # of the square that is kept
    random_resized: "Cropping | None" = None  # takes the place of both steps

    def __str__(self) -> str:
        if self.random_resized:
            return f"a random resized crop to {self.side}"
        return f"a resize to {self.size}" + (f" and a crop to {self.side}" if self.side != self.size else "")

    def view(self, look: Appearance, rng: random.Random) -> View:
        if self.random_resized is None:
            return resolve_view(look, self.size, self.side, "uint8")
        from vidprep.torch.cropping import Frame

        whole = resolve_view(look, None, None, "uint8")
        frame = Frame("", whole.size, float(look.upright_pixel_aspect), whole.size)
        return composed(cropped(whole, *self.random_resized.place(frame, self.random_resized.draw(rng)).crop))

    def coverage(self, look: Appearance) -> Fraction:
        """The share of the frame's shorter side that the mean crop spans."""
        if self.random_resized is None:
            return Fraction(self.side, self.size)
        rng, (width, height) = random.Random(0), look.square_size
        pixel_area = width * height / math.prod(look.upright_size)
        areas = (math.prod(self.view(look, rng).box[2:]) * pixel_area for _ in range(_DRAWS_FOR_MEAN))
        share = statistics.fmean(map(math.sqrt, areas)) / min(width, height)
        return Fraction(min(max(round(100 * share), 1), 100), 100)

    def to_json(self) -> dict[str, object]:
        random_resized = self.random_resized
        return {
            "size": self.size,
            "crop": self.side,
            "scale": random_resized and random_resized.scale,
            "ratio": random_resized and random_resized.ratio,
        }


def parse_crop(
    train_size: int | None, size: int | None, crop: int | None, scale: Bounds | None, ratio: Bounds | None
) -> TrainingCrop | None:
    """None if training reads whole frames. `train_size` stands in for a missing `size` or `crop`."""
    for option, value in (("--size", size), ("--crop", crop)):
        if value is not None and (type(value) is not int or not 0 < value <= _MAX_SIDE):
            raise UsageError(f"{option}: {value!r} is not valid", f"give a side from 1 to {_MAX_SIDE}")
    if crop and train_size and crop != train_size:
        raise UsageError(
            f"--crop {crop} is what the model is fed, but --train-size is {train_size}", "give one"
        )
    size = size or train_size
    if size is None:
        if (crop, scale, ratio) != (None, None, None):
            raise UsageError("--crop, --scale and --ratio need a size", "give --train-size or --size")
        return None
    side = crop or train_size or size
    if side > size:
        raise UsageError(f"a crop of {side} does not fit in frames resized to {size}", "give a larger --size")
    if scale is None and ratio is None:
        return TrainingCrop(size, side)
    if side != size:
        raise UsageError(f"a random resized crop goes straight to {side}", f"leave out --size {size}")
    if importlib.util.find_spec("torch") is None:
        raise UsageError("--scale and --ratio draw VideoDataset's crops", "run `pip install torch`")
    from vidprep.torch.settings import cropping

    areas, ratios = parse_bounds("--scale", scale, "0.3,1"), parse_bounds("--ratio", ratio, "3/4,4/3")
    return TrainingCrop(size, side, cropping(size, None, areas, ratios, None, flip=False, train=True))


def parse_bounds(option: str, bounds: Bounds | None, example: str) -> Sequence[float] | None:
    if not isinstance(bounds, str):
        return bounds
    try:
        least, most = (float(Fraction(each)) for each in bounds.strip("()[] ").replace(",", " ").split())
    except (ValueError, ArithmeticError):
        raise UsageError(
            f"{option}: '{bounds}' is not valid", f"give the least and the most, as {example}"
        ) from None
    return least, most
