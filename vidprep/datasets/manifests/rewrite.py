"""Gives the columns that speak of times, frames and sizes the values that hold for an output."""

import bisect
import dataclasses
import functools
from collections.abc import Callable, Collection, Iterable
from typing import Any

from vidprep.datasets.manifests import values
from vidprep.datasets.manifests.manifest import Fields, Manifest, ManifestRow, Written
from vidprep.datasets.manifests.roles import CUTTING_ROLES, RESOLUTION

_DECIMALS = 6


def rewritten(manifest: Manifest, row: ManifestRow, written: Written) -> Fields:
    """A clip's start and end become those of the whole output, so that applying them again cuts nothing."""
    changed: Fields = {}
    if "frame" in manifest.roles.values():  # the output is then opened at most once
        written = dataclasses.replace(written, source_frames=functools.cache(written.source_frames))
    for column, role in manifest.roles.items():
        if role not in REWRITTEN_ROLES or column not in row.fields:
            continue
        cell = row.fields[column]
        if values.is_blank(cell) and not (role in CUTTING_ROLES and (row.span or written.is_segment)):
            changed[column] = None
        elif role in _POINTS:
            changed[column] = _moved(_POINTS[role], cell, written, manifest.dialect.has_decimal_comma)
        elif role == "length" and row.span and row.span.unit == "frames":
            changed[column] = written.shape.frames
        else:
            changed[column] = _WHOLES[role](cell, written)
    return changed


def moved_aside(names: Iterable[str], taken: Collection[str]) -> dict[str, str]:
    """New names for columns whose own are `taken`: `source_start` for `start`.

    A column that has the new name already is one step older, and becomes `source_source_start`.
    """
    moves: dict[str, str] = {}
    used = set(taken)
    for name in sorted(names, key=len):
        moves[name] = name
        while moves[name] in used:
            moves[name] = "source_" + moves[name]
        used.add(moves[name])
    return moves


def _moved(move: Callable[[Any, Written, bool], Any], cell: Any, written: Written, comma: bool) -> Any:
    """None stands for what the output does not show, so that parallel lists stay in step."""
    if (items := values.as_list(cell)) is not None:
        return [_moved(move, each, written, comma) for each in items]
    try:
        return move(cell, written, comma)
    except ValueError:
        return None


def _time(cell: Any, written: Written, comma: bool) -> float | None:
    start, end = (round(each, _DECIMALS) for each in written.source_seconds)
    time = round(float(values.seconds(cell, comma)), _DECIMALS)
    is_last = written.source_range.stop >= written.source_shape.frames
    return round(time - start, _DECIMALS) if start <= time < end or (is_last and time == end) else None


def _frame(cell: Any, written: Written, comma: bool) -> int | None:
    number = int(values.whole_number(cell, comma))
    if number not in written.source_range or any(number in each for each in written.lost_ranges):
        return None
    if not written.is_retimed and written.shape.frames == len(written.source_range):
        return number - written.source_range.start
    sources = written.source_frames()
    after = bisect.bisect_left(sources, number)
    nearby = (each for each in (after - 1, after) if 0 <= each < len(sources))
    return min(nearby, key=lambda each: abs(int(sources[each]) - number))


def _duration(_: Any, written: Written) -> float:
    return round(written.shape.duration, _DECIMALS)


def _resolution(cell: Any, written: Written) -> str:
    match = RESOLUTION.fullmatch(str(cell))
    return f"{written.shape.width}{match[1] if match else 'x'}{written.shape.height}"


_POINTS: dict[str, Callable[[Any, Written, bool], Any]] = {"time": _time, "frame": _frame}
_WHOLES: dict[str, Callable[[Any, Written], Any]] = {
    "start": lambda _, written: 0.0,
    **dict.fromkeys(("start_ms", "start_frame"), lambda _, written: 0),
    **dict.fromkeys(("end", "length", "duration"), _duration),
    **dict.fromkeys(("end_frame", "frames"), lambda _, written: written.shape.frames),
    **dict.fromkeys(("clips", "span"), lambda cell, written: [0.0, _duration(cell, written)]),
    **dict.fromkeys(("clips_frame", "span_frame"), lambda _, written: [0, written.shape.frames]),
    "end_ms": lambda _, written: round(written.shape.duration * 1000),
    "fps": lambda _, written: round(written.shape.fps, _DECIMALS),
    "width": lambda _, written: written.shape.width,
    "height": lambda _, written: written.shape.height,
    "resolution": _resolution,
}
REWRITTEN_ROLES = frozenset({*_POINTS, *_WHOLES})
