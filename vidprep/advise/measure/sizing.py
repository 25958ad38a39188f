"""Searches the short side and the scaler. Too few lines need many bytes for a quality, and so do too many."""

import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

from vidprep.advise.measure.method import Method
from vidprep.advise.measure.study import Study
from vidprep.encode.profile import Profile

# Times the side at which a crop is neither shrunk nor enlarged. For 224: 224, 256, 288, 320, 360, 448 and up.
_FACTORS = (1, 8 / 7, 9 / 7, 10 / 7, 1.6, 2, 2.5, 3.2, 4.8)
_FIRST_FACTORS = (9 / 7, 1)  # at 1 nothing is resampled twice, so it can beat its neighbour's trend
_LIKELY_FACTORS = (9 / 7, 8 / 7, 1, 10 / 7)
_OTHER_SCALERS = ("lanczos", "bilinear")
_WORTH_SHRINKING = 0.9


class Resize(NamedTuple):
    """None keeps the source's size, or the profile's scaler."""

    short_side: int | None = None
    scaler: str | None = None

    @property
    def overrides(self) -> dict[str, object]:
        return {key: value for key, value in self._asdict().items() if value is not None}


def is_size_free(profile: Profile, method: Method) -> bool:
    """Sizes can be weighed only at one quality, judged at one size."""
    is_set = profile.size or profile.short_side
    return bool(method.train_size and method.target and profile.crf is not None and not is_set)


def likely_resizes(method: Method) -> list[Resize]:
    """About what a search will try, to plan the sample by."""
    sides = [_rounded(each * (method.train_size or 0)) for each in _LIKELY_FACTORS]
    return [*map(Resize, sides), *(Resize(sides[1], each) for each in _OTHER_SCALERS)]


def search_size(study: Study, best_of: Callable[[Sequence[Resize]], Resize], *, keeps_scaler: bool) -> Resize:
    """`best_of` measures those that are new to it."""
    looks, crop = [each.appearance for each in study.sample.drawn_files], study.method.crop
    assert crop is not None
    least = crop.side / statistics.median(float(crop.coverage(each)) for each in looks)
    most = max(float(min(each.square_size)) for each in looks)
    return climb(least, most, () if keeps_scaler else _OTHER_SCALERS, best_of)


def climb(
    least: float, most: float, scalers: Sequence[str], best_of: Callable[[Sequence[Resize]], Resize]
) -> Resize:
    """Moves along the sides while a neighbour does better, and then tries the scalers there."""
    sides = sorted({side for each in _FACTORS if (side := _rounded(each * least)) <= _WORTH_SHRINKING * most})
    ladder = [*map(Resize, sides), Resize()]
    first = (Resize(_rounded(each * least)) for each in _FIRST_FACTORS)
    tried = list(dict.fromkeys(each if each in ladder else Resize() for each in first))
    best = best_of(tried)
    while True:
        place = ladder.index(best)
        if not (neighbours := [each for each in ladder[max(0, place - 1) : place + 2] if each not in tried]):
            break
        tried += neighbours
        best = best_of([best, *neighbours])
    if best.short_side is None or not scalers:
        return best
    return best_of([best, *(best._replace(scaler=each) for each in scalers)])


def _rounded(side: float) -> int:
    return 8 * round(side / 8)
