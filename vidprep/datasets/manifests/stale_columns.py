"""Warns of columns that may no longer fit the outputs and that nothing rewrites."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from vidprep.datasets.manifests import values
from vidprep.datasets.manifests.manifest import Manifest
from vidprep.datasets.manifests.names import snake_case
from vidprep.datasets.manifests.nested import keys_in
from vidprep.datasets.manifests.spool import pages_of

_SAMPLE_ROWS = 200
_SHORTEST_SERIES = 16
_TIME_WORDS = re.compile(
    r"(^|_)(time(stamp|code)?|start|end|begin|stop|onset|offset|sec(ond)?|ms|pts|duration|length|segment|span|"
    r"moment|window|interval|event|shot|scene|boundary|boundarie|subtitle|t)s?[0-9]*(_|$)"
)
_FRAME_WORDS = re.compile(r"frame|(^|_)(fps|rate|idx|indices|track|tracklet|flow|mask)s?(_|$)")
_PIXEL_WORDS = re.compile(
    r"(^|_)(b?box(es)?|[xy](min|max)?|[wh]|width|height|resolution|size|area|crop|roi|(key)?point|landmark|"
    r"polygon|mask|segmentation|pose|coord(inate)?|pixel|px|track)s?[0-9]*(_|$)"
)
_TIME_IN_TEXT = re.compile(r"\b[0-9]+:[0-5][0-9]\b|\b[0-9.]+ ?(s|secs?|seconds?)\b")
_FRAME_IN_TEXT = re.compile(r"\bframes? #?[0-9]", re.IGNORECASE)
_NOT_JUDGED = re.compile("source_|(.*_)?id$")
_TIMELESS_WORDS = re.compile(
    r"(^|_)(score|confidence|prob(ability)?|rating|weight|quality|aesthetic|label|class|category|target|answer|"
    r"fold|id|index|unnamed|year|age|view|like|count|embedding)s?(_|$)"
)
_NUMBERS = re.compile(r"[-+0-9.,:\s]*[0-9][-+0-9.,:\s]*")
_DATE = re.compile(r"\s*[0-9]{4}-[0-9]{2}-[0-9]{2}")


@dataclass(frozen=True, slots=True)
class _Change:
    text: str
    in_names: tuple[re.Pattern[str], ...]
    in_text: tuple[re.Pattern[str], ...]
    is_in_time: bool


_CUT = _Change("cutting", (_TIME_WORDS, _FRAME_WORDS), (_TIME_IN_TEXT, _FRAME_IN_TEXT), is_in_time=True)
_RETIMED = _Change("the change of rate", (_FRAME_WORDS,), (_FRAME_IN_TEXT,), is_in_time=True)
_RESIZED = _Change("resizing", (_PIXEL_WORDS,), (), is_in_time=False)


def drift_warnings(manifest: Manifest, *, cut: bool, retimed: bool, resized: bool) -> list[str]:
    """One for each kind of change, judged by the names and a sample of the values."""
    columns = [each for each in manifest.columns if not _is_judged(manifest, each)]
    samples = _samples(manifest, columns) if columns and (cut or retimed or resized) else {}
    warnings = []
    for change in itertools.compress((_CUT, _RETIMED, _RESIZED), (cut, retimed, resized)):
        if doubtful := [repr(each) for each in columns if _may_drift(each, samples[each], change)]:
            remedy = "; --column time=NAME or frame=NAME has times and frame numbers rewritten"
            warnings.append(
                f"{manifest.path}: {', '.join(doubtful)} may not fit the outputs after {change.text}, "
                f"and stay{'s' * (len(doubtful) == 1)} unchanged{remedy * change.is_in_time}"
            )
    return warnings


def _is_judged(manifest: Manifest, column: str) -> bool:
    role = manifest.roles.get(column)
    if role == "path":
        return manifest.path_key is None  # or else the column holds more than paths
    return role not in (None, "label", "caption") or _NOT_JUDGED.match(snake_case(column)) is not None


def _samples(manifest: Manifest, columns: list[str]) -> dict[str, list[Any]]:
    """Evenly spread over each column's filled cells."""
    counts, seen = dict.fromkeys(columns, 0), dict.fromkeys(columns, 0)
    for column, cells in _filled(manifest, columns):
        counts[column] += len(cells)
    samples: dict[str, list[Any]] = {each: [] for each in columns}
    for column, cells in _filled(manifest, list(samples)):
        step = counts[column] // _SAMPLE_ROWS + 1
        samples[column] += [values.as_list(each) or each for each in cells[-seen[column] % step :: step]]
        seen[column] += len(cells)
    return samples


def _filled(manifest: Manifest, columns: list[str]) -> Iterator[tuple[str, list[Any]]]:
    for page in pages_of(manifest.rows):
        for column in columns:
            yield column, [each for row in page if (each := row.fields.get(column)) not in (None, "")]


def _may_drift(column: str, cells: list[Any], change: _Change) -> bool:
    names = {snake_case(each) for each in (column, *keys_in(cells))}
    texts = [text for text in map(str, _leaves(cells)) if not _DATE.match(text)]
    if any(pattern.search(text) for pattern in change.in_text for text in texts):
        return True
    if any(pattern.search(name) for pattern in change.in_names for name in names):
        return any(re.search("[0-9]", each) for each in texts)
    if not change.is_in_time or not any(map(_NUMBERS.fullmatch, texts)):
        return False
    # A long manifest could hold a value for each frame, and a number of no known kind could be anything.
    known = (_TIME_WORDS, _PIXEL_WORDS, _TIMELESS_WORDS)
    is_series = any(isinstance(each, list) and len(each) >= _SHORTEST_SERIES for each in cells)
    return is_series or not any(pattern.search(name) for pattern in known for name in names)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _leaves(each)
    else:
        yield value
