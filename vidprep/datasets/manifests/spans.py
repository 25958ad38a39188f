"""Which parts of its video a record asks for. A record with bad times raises UsageError."""

import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from vidprep.datasets.manifests import values
from vidprep.datasets.manifests.columnar import Columns
from vidprep.datasets.manifests.manifest import Fields, PackedSpan, Table, unpack_span
from vidprep.datasets.manifests.roles import PAIR_ROLES, SPAN_ROLES, sample
from vidprep.errors import UsageError

_SAMPLE_ROWS = 1000
_TIMES_IN_NAME = re.compile(r"_([0-9]{6})_([0-9]{6})")
_EXPECTED = {
    "start": ("time", "16.3 or 0:00:16.300"),
    "start_ms": ("number", "16300"),
    "start_frame": ("frame number", "120"),
}


class _Edge(NamedTuple):
    cell: Any = None
    value: Fraction | None = None  # in seconds or frames


class SpanReader:
    def __init__(self, roles: Mapping[str, str], named: Mapping[str, str], has_decimal_comma: bool) -> None:
        self._roles, self._comma = roles, has_decimal_comma
        pairs = ((start, self._columns(start), self._columns(end)) for start, end in SPAN_ROLES)
        self._pairs = [each for each in pairs if each[1] or each[2]]
        # What the user named comes before what was only recognised.
        self._pairs.sort(key=lambda pair: not any(named.get(roles[each]) for each in pair[1] + pair[2]))
        self._lists = [column for role in PAIR_ROLES for column in self._columns(role)]
        self._length = self._columns("length")
        is_open = (
            any(kind == "start" and not ends for kind, _, ends in self._pairs[:1]) and "end" not in named
        )
        #: A column that could be the clips' length, or the videos'.
        self.doubtful_length = self._columns("duration")[:1] if is_open and not self._length else []

    def plain_spans(self, fields: Columns) -> tuple[list[PackedSpan], list[int]]:
        """Those of plain numbers, a column at a time, and the places of the records that need `span_of`."""
        count = fields.length
        kind, starts, ends = self._pairs[0] if self._pairs else ("", [], [])
        if self._lists or len(starts) != 1 or len(ends) > 1 or self._length:
            return [None] * count, list(range(count if self._lists or self._pairs else 0))
        first, last = fields.column(starts[0]), fields.column(ends[0] if ends else None)
        stops = values.plain_floats(last, self._comma) if ends else [math.inf] * count
        numbers = enumerate(zip(values.plain_floats(first, self._comma), stops, strict=True))
        in_frames = kind == "start_frame"
        rest = [
            at for at, (a, b) in numbers if a is None or b is None or b <= a or (in_frames and a % 1 + b % 1)
        ]
        return [(kind, self._comma, a, b, None) for a, b in zip(first, last, strict=True)], rest

    def span_of(self, fields: Mapping[str, Any]) -> PackedSpan:
        """From the first columns in which it has times."""
        for column in self._lists:
            if not values.is_blank(cell := fields.get(column)):
                if len(pair := values.as_list(cell) or []) != 2:
                    raise UsageError(f"{column} '{cell}' is no start and end", "write it like [0, 2.5]")
                kind = PAIR_ROLES[self._roles[column]]
                return self._packed(
                    kind, self._edge(kind, column, pair[0]), self._edge(kind, column, pair[1])
                )
        for kind, starts, ends in self._pairs:
            start, end = self._agreed(kind, starts, fields), self._agreed(kind, ends, fields)
            length = self._agreed(kind, self._length if end.value is None else [], fields)
            if any(each.value is not None for each in (start, end, length)):
                return self._packed(kind, start, end, length)
        return None

    def lacks_start(self, fields: Mapping[str, Any]) -> bool:
        columns = [column for _, starts, _ in self._pairs for column in starts]
        return bool(columns) and all(values.is_blank(fields.get(each)) for each in columns + self._lists)

    def _columns(self, role: str) -> list[str]:
        return [column for column, its_role in self._roles.items() if its_role == role]

    def _agreed(self, kind: str, columns: list[str], fields: Mapping[str, Any]) -> _Edge:
        """From the columns that have one role."""
        edges = [
            edge for each in columns if (edge := self._edge(kind, each, fields.get(each))).value is not None
        ]
        if any(each.value != edges[0].value for each in edges[1:]):
            remedy = f"say which one cuts with --column {self._roles[columns[0]]}=NAME"
            raise UsageError(f"{' and '.join(columns)} differ", remedy)
        return edges[0] if edges else _Edge()

    def _edge(self, kind: str, column: str, cell: object) -> _Edge:
        if values.is_blank(cell):
            return _Edge()
        try:
            value = values.EDGE_PARSERS[kind](cell, self._comma)
        except values.AmbiguousNumberError:
            remedy = "save the manifest with decimal points and no thousands separators"
            raise UsageError(f"{column} '{cell}' could have decimals or thousands", remedy) from None
        except ValueError:
            what, example = _EXPECTED[kind]
            remedy = (
                f"write it like {example}, or add --column {self._roles[column]}= if it is not for cutting"
            )
            raise UsageError(f"{column} '{cell}' is no {what}", remedy) from None
        if value.numerator < 0:
            raise UsageError(
                f"{column} '{cell}' is negative", "count from the video's start, or leave it empty"
            )
        return _Edge(cell, value)

    def _packed(self, kind: str, start: _Edge, end: _Edge, length: _Edge = _Edge()) -> PackedSpan:  # noqa: B008
        first = start.value or 0
        last = end.value if length.value is None else first + length.value
        if last is not None and last <= first:
            cause = f"the clip ends at {float(last):g}, which is not after its start at {float(first):g}"
            raise UsageError(cause, "correct or remove the row")
        return kind, self._comma, start.cell, end.cell, length.cell


def per_clip_columns(table: Table, roles: Mapping[str, str], clips: str) -> list[str]:
    """Those whose lists are as long as the list of clips. Captions in a list have to be."""
    records = [fields for _, fields in table.records[:_SAMPLE_ROWS]]

    def is_per_clip(column: str) -> bool:
        if column == clips or all(values.as_list(each) is None for each in sample(table, column)[:1]):
            return False
        return roles.get(column) == "caption" or all(
            len(values.as_list(each[column]) or ()) == len(values.as_list(each.get(clips)) or ())
            for each in records
            if not values.is_blank(each.get(column))
        )

    return list(filter(is_per_clip, table.columns))


def clips_of(fields: Fields, clips: str, per_clip: Sequence[str]) -> Iterator[tuple[Fields, tuple[str, ...]]]:
    """A record for each of the times listed under `clips`, with the columns that came out of lists."""
    if values.is_blank(fields.get(clips)):
        return iter([(fields, ())])
    if (pairs := values.as_list(fields[clips])) is None:
        raise UsageError(f"'{clips}' is no list of times", "write it like [[0, 2.5]]")
    lists = {clips: pairs}
    for column in (each for each in per_clip if not values.is_blank(fields.get(each))):
        if (items := values.as_list(fields[column])) is None or len(items) != len(pairs):
            raise UsageError(f"'{column}' is no list of {len(pairs)}, as '{clips}' is", "give each clip one")
        lists[column] = items
    names = tuple(lists)
    return (
        (fields | dict(zip(names, each, strict=True)), names) for each in zip(*lists.values(), strict=True)
    )


def may_be_named_after_times(paths: Sequence[str]) -> bool:
    """Whether `is_named_after` can be true of any. One search of them all is faster than one of each."""
    return _TIMES_IN_NAME.search("\0".join(paths)) is not None


def is_named_after(path: str, packed: PackedSpan) -> bool:
    """As `abc_000010_000020.mp4` is, which a downloader has cut from 10 s to 20 s already."""
    if not (_TIMES_IN_NAME.search(path) and (span := unpack_span(packed))):
        return False
    match = _TIMES_IN_NAME.fullmatch(os.path.splitext(path)[0][-14:])
    return match is not None and span.start > 0 and [*map(int, match.groups())] == [span.start, span.end]
