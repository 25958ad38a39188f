"""Which parts of its video a record asks for."""

import functools
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import repeat
from typing import Any, NamedTuple

from vidprep.datasets.manifests import values
from vidprep.datasets.manifests.columnar import Columns, scatter, taken
from vidprep.datasets.manifests.manifest import Fields, PackedSpan, RecordPage, Table, unpack_span
from vidprep.datasets.manifests.roles import SPAN_ROLES, sample
from vidprep.errors import UsageError

_SAMPLE_ROWS = 1000
_TIMES_IN_NAME = re.compile(r"_([0-9]{6})_([0-9]{6})")
_EXPECTED = {
    "start": "time; write it like 16.3 or 0:00:16.300",
    "start_ms": "number; write it like 16300",
    "start_frame": "frame number; write it like 120",
}


class _Edges(NamedTuple):
    """The starts, ends or lengths of a page's records."""

    cells: Sequence[Any]
    numbers: Sequence[Any]  # floats, in seconds or frames; None for a blank cell


class SpanReader:
    def __init__(self, table: Table, roles: Mapping[str, str], named: Mapping[str, str]) -> None:
        self._table = table
        self._roles = roles
        self._pairs = [
            (start, self._columns(start), self._columns(end))
            for start, end in SPAN_ROLES
            if self._columns(start) or self._columns(end)
        ]
        # What the user named comes before what was only recognised.
        self._pairs.sort(key=lambda pair: not any(named.get(roles[each]) for each in pair[1] + pair[2]))
        self._length = self._columns("length")
        self._span = self._columns("span")
        self._clips = next(iter(self._columns("clips")), None)
        self._per_clip = self._per_clip_columns(self._clips) if self._clips else []
        self._has_open_ends = "end" in named

    def check_length(self) -> None:
        durations = self._columns("duration")
        is_open = any(kind == "start" and not ends for kind, _, ends in self._pairs[:1])
        if durations and is_open and not (self._length or self._has_open_ends):
            raise UsageError(
                f"it has a start and no end, and '{durations[0]}' could be the clip's or the video's",
                f"add --column length={durations[0]} for the clip's, or --column end= to cut to the end of "
                "each video",
                path=self._table.path,
            )

    def clips(self, page: RecordPage) -> tuple[RecordPage, Sequence[int], Sequence[tuple[str, ...]]]:
        """A record for each clip, the place of its own in `page`, and its fields that came out of lists."""
        if self._clips is None:
            return page, range(len(page)), [()] * len(page)
        clips: list[Any] = [(at, *clip) for at, record in enumerate(page) for clip in self._clips_of(*record)]
        places, fields, per_clip = ([each[part] for each in clips] for part in range(3))
        return RecordPage(taken(page.lines, places), Columns.of(fields)), places, per_clip

    def _clips_of(self, line: int, fields: Fields) -> Iterator[tuple[Fields, tuple[str, ...]]]:
        if self._clips is None or values.is_blank(cell := fields.get(self._clips)):
            yield fields, ()
            return
        pairs = values.as_list(cell)
        if pairs is None:
            raise self._table.fault(line, f"'{self._clips}' is no list of times; write it like [[0, 2.5]]")
        lists = {self._clips: pairs}
        for column in self._per_clip:
            items = values.as_list(fields.get(column))
            if items is not None and len(items) == len(pairs):
                lists[column] = items
            elif not values.is_blank(fields.get(column)):
                raise self._table.fault(
                    line, f"'{column}' is no list of {len(pairs)}, as '{self._clips}' is; give each clip one"
                )
        names = tuple(lists)
        for items_of_clip in zip(*lists.values(), strict=True):
            yield fields | dict(zip(names, items_of_clip, strict=True)), names

    def spans(self, page: RecordPage) -> list[PackedSpan]:
        """For each record, from the first columns in which it has times."""
        lists = [self._clips, *self._span] if self._clips else self._span
        readers: list[Callable[[RecordPage], list[PackedSpan]]] = [
            *(functools.partial(self._from_list, column) for column in lists),
            *(functools.partial(self._from_pair, *pair) for pair in self._pairs),
        ]
        spans: list[PackedSpan] = [None] * len(page)
        places: Sequence[int] = range(len(page))
        for read in readers:
            scatter(spans, places, read(page.take(places)))
            places = [at for at in places if spans[at] is None]
        return spans

    def startless(self, page: RecordPage, spans: Sequence[PackedSpan]) -> list[int]:
        """The places of the records whose span starts at 0 because their start is blank."""
        columns = [page.fields.column(column) for _, starts, _ in self._pairs for column in starts]
        return [
            at
            for at, packed in enumerate(spans if columns else ())
            if isinstance(packed, tuple)
            and packed[2] is None
            and all(values.is_blank(e[at]) for e in columns)
        ]

    def _columns(self, role: str) -> list[str]:
        return [column for column, its_role in self._roles.items() if its_role == role]

    def _per_clip_columns(self, clips: str) -> list[str]:
        """Those whose lists are as long as the list of clips. Captions in a list have to be."""
        records = [fields for _, fields in self._table.records[:_SAMPLE_ROWS]]
        found = []
        for column in self._table.columns:
            cells = sample(self._table, column)
            if column == clips or not cells or values.as_list(cells[0]) is None:
                continue
            if self._roles.get(column) == "caption" or all(
                len(values.as_list(each[column]) or ()) == len(values.as_list(each.get(clips)) or ())
                for each in records
                if not values.is_blank(each.get(column))
            ):
                found.append(column)
        return found

    def _from_list(self, column: str, page: RecordPage) -> list[PackedSpan]:
        starts, ends, is_filled = [], [], []
        for line, cell in zip(page.lines, page.fields.column(column), strict=True):
            is_filled.append(not values.is_blank(cell))
            pair = values.as_list(cell) if is_filled[-1] else [None, None]
            if pair is None or len(pair) != 2:
                raise self._table.fault(
                    line, f"{column} '{cell}' is no start and end; write it like [0, 2.5]"
                )
            starts.append(pair[0])
            ends.append(pair[1])
        edges = (self._edges(page, "start", column, each) for each in (starts, ends, [None] * len(page)))
        spans = self._checked(page, "start", *edges)
        whole = ("start", False, None, None, None)
        return [span or (whole if filled else None) for span, filled in zip(spans, is_filled, strict=True)]

    def _from_pair(self, kind: str, starts: list[str], ends: list[str], page: RecordPage) -> list[PackedSpan]:
        start, end = self._agreed(page, kind, starts), self._agreed(page, kind, ends)
        return self._checked(page, kind, start, end, self._agreed(page, kind, self._length, unless=end))

    def _agreed(
        self, page: RecordPage, kind: str, columns: list[str], unless: _Edges | None = None
    ) -> _Edges:
        """From the columns that have one role. Records that have an edge in `unless` are passed over."""
        found = None
        for column in columns:
            cells = page.fields.column(column)
            if unless:
                cells = [a if b is None else None for a, b in zip(cells, unless.numbers, strict=True)]
            edges = self._edges(page, kind, column, cells)
            if found:
                for line, a, b in zip(page.lines, found.numbers, edges.numbers, strict=True):
                    if a != b and None not in (a, b):
                        way_out = f"say which one cuts with --column {self._roles[column]}=NAME"
                        raise self._table.fault(line, f"{' and '.join(columns)} differ; {way_out}")
                edges = _Edges(*map(_first_given, found, edges))
            found = edges
        return found or _Edges([None] * len(page), [None] * len(page))

    def _edges(self, page: RecordPage, kind: str, column: str, cells: Sequence[Any]) -> _Edges:
        numbers = values.plain_floats(cells, self._table.dialect.has_decimal_comma)
        if kind == "start_ms":
            numbers = [each and each / 1000 for each in numbers]
        elif kind == "start_frame":
            numbers = [None if each and each % 1 else each for each in numbers]
        cells = list(cells)
        for at in [at for at, each in enumerate(numbers) if each is None]:
            if values.is_blank(cells[at]):
                cells[at] = None
            else:
                numbers[at] = float(self._parse(page.lines[at], kind, column, cells[at]))
        return _Edges(cells, numbers)

    def _parse(self, line: int, kind: str, column: str, cell: object) -> Fraction:
        try:
            value = values.EDGE_PARSERS[kind](cell, self._table.dialect.has_decimal_comma)
        except values.AmbiguousNumberError:
            raise self._table.fault(
                line,
                f"{column} '{cell}' could have decimals or thousands; "
                "save the manifest with decimal points and no thousands separators",
            ) from None
        except ValueError:
            raise self._table.fault(
                line,
                f"{column} '{cell}' is no {_EXPECTED[kind]}, or add --column {self._roles[column]}= "
                "if the column is not for cutting",
            ) from None
        if value.numerator < 0:
            raise self._table.fault(
                line, f"{column} '{cell}' is negative; count from the video's start, or leave it empty"
            )
        return value

    def _checked(
        self, page: RecordPage, kind: str, starts: _Edges, ends: _Edges, lengths: _Edges
    ) -> list[PackedSpan]:
        comma = self._table.dialect.has_decimal_comma
        spans: list[PackedSpan] = list(
            zip(repeat(kind), repeat(comma), starts.cells, ends.cells, lengths.cells)
        )
        for at, (start, end, length) in enumerate(
            zip(starts.numbers, ends.numbers, lengths.numbers, strict=True)
        ):
            if length is not None:
                end = (start or 0) + length
            if end is None and start is None:
                spans[at] = None
            elif end is not None and end <= (start or 0):
                raise self._table.fault(
                    page.lines[at],
                    f"the clip ends at {end:g}, which is not after its start at {start or 0:g}; "
                    "correct or remove the row",
                )
        return spans


def _first_given(first: Sequence[Any], second: Sequence[Any]) -> list[Any]:
    return [b if a is None else a for a, b in zip(first, second, strict=True)]


def is_named_after(path: str, packed: PackedSpan) -> bool:
    """As `abc_000010_000020.mp4` is, which a downloader has cut from 10 s to 20 s already."""
    if not (_TIMES_IN_NAME.search(path) and (span := unpack_span(packed))):
        return False
    match = _TIMES_IN_NAME.fullmatch(os.path.splitext(path)[0][-14:])
    return match is not None and span.start > 0 and [*map(int, match.groups())] == [span.start, span.end]
