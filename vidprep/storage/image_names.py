"""Tells from the names of a folder's images which are the frames of one video, and their order and times."""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

_NATIVE_EXTENSIONS = (".jpg", ".jpeg", ".png")
IMAGE_EXTENSIONS = (*_NATIVE_EXTENSIONS, ".bmp", ".pgm", ".ppm", ".tif", ".tiff", ".webp")

_NUMBER = re.compile("([0-9]+)")
_NOT_COLOUR = re.compile(r"flow|depth|disp|mask|label|seg|^[xyuv]_", re.IGNORECASE)
_TIMESTAMP = re.compile(
    r"""(?<![0-9])(?:
        (?P<date>(?:19|20)\d\d-?\d\d-?\d\d[T_\ -]?\d\d[-_:.]?\d\d[-_:.]?\d\d)
        (?:[._-]?(?P<subsecond>(?:\d{3}){1,3}))?
        | (?P<seconds>\d+)\.(?P<decimals>\d+)
        | (?P<ticks>1\d{12}|1\d{15}|[1-9]\d{17,18})  # Unix time in milli-, micro- or nanoseconds
    )(?=\D*$)""",
    re.VERBOSE | re.ASCII,
)
_MICROSECONDS = 10**6
_FRAME_MICROSECONDS = range(2000, 10 * _MICROSECONDS + 1)  # less is a counter, and more are photographs
_LEAST_UNIX_SECONDS = 10**8


class Series(NamedTuple):
    names: list[str]
    numbers: list[int]  # microseconds, if `is_timed`
    is_timed: bool = False

    @property
    def has_gaps(self) -> bool:
        return not self.is_timed and len({b - a for a, b in pairwise(self.numbers)}) > 1


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_EXTENSIONS) and not name.startswith(".")


def find_series(names: Iterable[str]) -> list[Series]:
    """Each has two or more images. The first is the one to read: JPEG or PNG, the longest, and in colour."""
    by_template = defaultdict[tuple[str, ...], list[str]](list)
    for name in filter(is_image_name, names):
        stem, _, extension = name.rpartition(".")
        by_template[(*_NUMBER.split(stem)[::2], extension.lower())].append(name)

    def rank(series: Series) -> tuple[bool, int, bool, str]:
        first = series.names[0]
        is_native = first.lower().endswith(_NATIVE_EXTENSIONS)
        return not is_native, -len(series.names), bool(_NOT_COLOUR.search(first)), first

    alike = (each for each in by_template.values() if len(each) > 1)
    return sorted((series for each in alike for series in _by_time(each) or _by_number(each)), key=rank)


def frame_names(names: Iterable[str]) -> list[str]:
    return next((each.names for each in find_series(names)), [])


def _by_number(names: Sequence[str]) -> list[Series]:
    """The last number that varies counts the frames, and the others tell the series apart."""
    rows = [_NUMBER.findall(name) for name in names]
    varying = [at for at, column in enumerate(zip(*rows, strict=True)) if len(set(column)) > 1]
    if not varying:
        return []
    last, groups = varying[-1], defaultdict[tuple[str, ...], list[tuple[int, str]]](list)
    for name, row in zip(names, rows, strict=True):
        groups[tuple(row[:last])].append((int(row[last]), name))
    if len(groups) < len(names):
        return list(_series_of(groups.values()))
    # No two share the rest of their names, as where a counter is followed by a clock.
    counted = [(int(row[varying[0]]), name) for name, row in zip(names, rows, strict=True)]
    return [each for each in _series_of([counted]) if not each.has_gaps and each.numbers[1] > each.numbers[0]]


def _by_time(names: Sequence[str]) -> list[Series]:
    """Nothing, unless the names can hardly be anything but times."""
    groups = defaultdict[str, list[tuple[int, str]]](list)
    for name in names:
        match = _TIMESTAMP.search(name)
        if match is None or (time := _microseconds(match)) is None:
            return []
        groups[name[: match.start()]].append((time, name))
    found = [each._replace(is_timed=True) for each in _series_of(groups.values())]
    return found if found and _is_a_clock(max(found, key=lambda each: len(each.names))) else []


def _series_of(groups: Iterable[list[tuple[int, str]]]) -> Iterator[Series]:
    for group in map(sorted, groups):
        if len(group) > 1:
            yield Series([name for _, name in group], [number for number, _ in group])


def _microseconds(match: re.Match[str]) -> int | None:
    if ticks := match["ticks"]:
        return int(ticks) * 1000 // {13: 1, 16: 1000}.get(len(ticks), 10**6)
    if match["date"]:
        digits = "".join(_NUMBER.findall(match["date"]))
        try:
            moment = datetime.fromisoformat(f"{digits[:8]}T{digits[8:]}").replace(tzinfo=UTC)
        except ValueError:
            return None
        seconds, decimals = int(moment.timestamp()), match["subsecond"] or ""
    else:
        seconds, decimals = int(match["seconds"]), match["decimals"]
    return seconds * _MICROSECONDS + int(decimals[:6].ljust(6, "0"))


def _is_a_clock(series: Series) -> bool:
    """`take2.0001` and `20240101_120000_005` look like times too, but end in a counter."""
    steps = [b - a for a, b in pairwise(series.numbers)]
    usual = statistics.median_low(steps)
    if usual not in _FRAME_MICROSECONDS:
        return False
    first, last = (each // _MICROSECONDS for each in (series.numbers[0], series.numbers[-1]))
    match = _TIMESTAMP.search(series.names[0])
    if first >= _LEAST_UNIX_SECONDS:
        return first < last or not (match and match["date"])
    is_padded = bool(match and len(match["decimals"] or "") >= 6)
    return (first < last or is_padded) and usual < 2 * min(steps) and max(steps) < 4 * usual
