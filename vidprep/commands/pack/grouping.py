"""`--group-by`: which bucket of a column an item is in."""

import bisect
import json
import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

from vidprep.commands.pack.items import PackItem
from vidprep.datasets.manifests.manifest import Fields
from vidprep.errors import UsageError, suggest
from vidprep.text import parse_bytes

_FREE = ("bytes", "extension")
_MEASURED = ("duration", "frames", "fps", "width", "height", "resolution")
_ALIASES = {"size": "bytes", "length": "duration"}
_MOST_SINGLE_VALUES = 32


@dataclass(frozen=True, slots=True)
class Grouping:
    name: str  # as it was given
    column: str
    is_label: bool
    edges: tuple[float, ...] = ()
    is_by_value: bool = False  # with neither this nor edges, powers of two are the edges

    @property
    def needs_facts(self) -> bool:
        return not self.is_label and self.column in _MEASURED

    def value(self, item: PackItem, facts: Fields) -> Any:
        if self.is_label:
            return item.labels.get(self.column)
        if self.column == "extension":
            return item.kind
        if self.column == "resolution":
            return f"{facts['width']}x{facts['height']}"
        if self.column == "fps":
            return round(facts["fps"], 2)
        return item.input.size_bytes if self.column == "bytes" else facts[self.column]

    def bucket(self, value: Any) -> str:
        """Buckets hold their lower edge, and not their upper one."""
        if value is None or value == "":
            return "none"
        if self.is_by_value:
            return (
                _text(value) if _is_number(value) else value if isinstance(value, str) else json.dumps(value)
            )
        if not self.edges:
            low = 2.0 ** (math.frexp(value)[1] - 1)
            return "upto0" if value <= 0 else f"{_text(low)}to{_text(2 * low)}"
        place = bisect.bisect_right(self.edges, value)
        if place in (0, len(self.edges)):
            return f"from{_text(self.edges[-1])}" if place else f"under{_text(self.edges[0])}"
        return f"{_text(self.edges[place - 1])}to{_text(self.edges[place])}"

    def suited_to(self, values: Iterable[Any]) -> "Grouping":
        """Words, classes and a few whole numbers get a group each, and other numbers get buckets."""
        seen: set[float] = set()
        for value in () if self.is_by_value else values:
            if _is_number(value):
                seen.update([value] if len(seen) <= _MOST_SINGLE_VALUES else [])
            elif value not in (None, "") and self.edges:
                raise UsageError(f"--group-by {self.name}: '{value}' is no number", "leave the edges out")
            elif value not in (None, ""):
                return replace(self, is_by_value=True)
        is_whole = all(type(each) is int for each in seen)
        is_few = len(seen) <= _MOST_SINGLE_VALUES and (is_whole or self.column == "fps")
        is_amount = self.column in ("bytes", "duration", "size")
        is_by_value = (is_few and not is_amount) or (self.column == "label" and is_whole)
        return replace(self, is_by_value=self.is_by_value or (is_by_value and not self.edges))


def parse_grouping(text: str, labels: Collection[str]) -> Grouping:
    """`COLUMN`, `COLUMN:each` or `COLUMN:EDGE,EDGE…`. A column of the rows goes before a measured one."""
    name, colon, rest = (text, "", "") if text in labels or ":" not in text else text.rpartition(":")
    own = _ALIASES.get(name.lower(), name.lower())
    # Columns with the names of a dataset's own keys, such as `frames`, have been moved aside.
    column = next((each for each in (name, f"source_{name}") if each in labels), None)
    if column is None or (column != name and own in _MEASURED):
        if own not in (*_FREE, *_MEASURED):
            choices = suggest(name, [*labels, *_FREE, *_MEASURED, *_ALIASES])
            raise UsageError(f"--group-by: there is no column '{name}'", choices)
        column = None
    edges = _edges(rest, text) if colon and rest != "each" else ()
    return Grouping(name, column or own, column is not None, edges, rest == "each")


def _edges(text: str, whole: str) -> tuple[float, ...]:
    try:
        edges = {
            float(parse_bytes(each, "")) if each[-1:] in "Bb" else float(each) for each in text.split(",")
        }
    except ValueError:
        edges = {math.nan}
    if not all(map(math.isfinite, edges)):
        raise UsageError(
            f"--group-by: '{whole}' is not valid",
            "write it like duration:2,5,10, size:1MB,20MB or camera:each",
        )
    return tuple(sorted(edges))


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _text(number: float) -> str:
    return str(int(number)) if number == int(number) else repr(number)
