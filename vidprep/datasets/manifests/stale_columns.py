"""Warns of columns that may no longer fit the outputs and that nothing rewrites."""

import itertools
import re
from typing import Any

from vidprep.datasets.manifests import values
from vidprep.datasets.manifests.manifest import Manifest
from vidprep.datasets.manifests.names import snake_case
from vidprep.datasets.manifests.nested import keys_in

_Patterns = tuple[re.Pattern[str], ...]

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


#: Each change, with the column names and the texts that it can put wrong.
_CHANGES = (
    ("cutting", (_TIME_WORDS, _FRAME_WORDS), (_TIME_IN_TEXT, _FRAME_IN_TEXT)),
    ("the change of rate", (_FRAME_WORDS,), (_FRAME_IN_TEXT,)),
    ("resizing or cropping", (_PIXEL_WORDS,), ()),
)


def drift_warnings(manifest: Manifest, *, cut: bool, retimed: bool, resized: bool) -> list[str]:
    """One for each kind of change, judged by the names and a sample of the values."""
    columns = [each for each in manifest.columns if not _is_judged(manifest, each)]
    step, samples = len(manifest.rows) // _SAMPLE_ROWS + 1, {each: list[Any]() for each in columns}
    for page in manifest.pages() if columns and (cut or retimed or resized) else ():
        for column, sample in samples.items():
            filled = [each for each in page.fields.column(column) if each not in (None, "")]
            sample += [values.as_list(each) or each for each in filled[::step]]
    warnings = []
    for change, in_names, in_text in itertools.compress(_CHANGES, (cut, retimed, resized)):
        if doubtful := [repr(each) for each in columns if _may_drift(each, samples[each], in_names, in_text)]:
            remedy = "; --column time=NAME or frame=NAME has times and frame numbers rewritten"
            warnings.append(
                f"{manifest.path}: {', '.join(doubtful)} may not fit the outputs after {change}, "
                f"and stay{'s' * (len(doubtful) == 1)} unchanged{remedy if in_text else ''}"
            )
    return warnings


def _is_judged(manifest: Manifest, column: str) -> bool:
    role = manifest.roles.get(column)
    if role == "path":
        return manifest.path_key is None  # or else the column holds more than paths
    return role not in (None, "label", "caption") or _NOT_JUDGED.match(snake_case(column)) is not None


def _may_drift(column: str, cells: list[Any], in_names: _Patterns, in_text: _Patterns) -> bool:
    names = {snake_case(each) for each in (column, *keys_in(cells))}
    texts = [text for text in map(str, values.leaves(cells)) if not _DATE.match(text)]
    if any(pattern.search(text) for pattern in in_text for text in texts):
        return True
    if any(pattern.search(name) for pattern in in_names for name in names):
        return any(re.search("[0-9]", each) for each in texts)
    if not in_text or not any(map(_NUMBERS.fullmatch, texts)):
        return False
    # A long manifest could hold a value for each frame, and a number of no known kind could be anything.
    known = (_TIME_WORDS, _PIXEL_WORDS, _TIMELESS_WORDS)
    is_series = any(isinstance(each, list) and len(each) >= _SHORTEST_SERIES for each in cells)
    return is_series or not any(pattern.search(name) for pattern in known for name in names)
