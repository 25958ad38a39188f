"""A manifest and its rows, and the table that they are read from."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Self, TypeAlias

from vidprep.datasets.manifests import values
from vidprep.datasets.manifests.columnar import Columns, taken
from vidprep.datasets.manifests.spool import Spooled, pages_of, spooled
from vidprep.errors import UsageError
from vidprep.read.span import Span as Span
from vidprep.storage.locations import Place

Fields: TypeAlias = dict[str, Any]

#: What an output manifest says of a file, apart from its labels.
FACT_KEYS = ("frames", "width", "height", "fps", "duration", "bytes", "source_range", "source_seconds")
FACTS_COLUMN = "\0facts"  # carries them through a table, under a name that no file can give a column


class NoVideoColumnError(UsageError):
    """The table is about something else than videos, or needs `--column`."""


@dataclass(frozen=True, slots=True)
class ManifestRow:
    path: str  # as it can be opened from the working directory; a URL keeps its secrets out of its text
    span: Span | None
    subset: str | None
    line: int  # for messages
    fields: Mapping[str, Any]  # every column, as read, but for the credentials in URLs
    part: int = 0  # which of the clips or videos of its line it is
    per_clip: tuple[str, ...] = ()  # the columns that held a list, of which `fields` has this clip's item
    facts: tuple[Any, ...] | None = None  # for `FACT_KEYS`, in a row of an output manifest


#: A span, or the checked cells that give one: the role of its start, whether commas are decimal, and its
#: start, end and length. Exact parsing would be most of the cost of reading, so it waits until a row is used.
PackedSpan: TypeAlias = Span | tuple[str, bool, Any, Any, Any] | None


def unpack_span(packed: PackedSpan) -> Span | None:
    if not isinstance(packed, tuple):
        return packed
    kind, has_decimal_comma, *cells = packed
    parse = values.EDGE_PARSERS[kind]
    start, end, length = (None if each is None else parse(each, has_decimal_comma) for each in cells)
    start = start or Fraction(0)
    return Span(
        start, end if length is None else start + length, "frames" if kind == "start_frame" else "seconds"
    )


def unpack_row(packed: tuple[Any, ...]) -> ManifestRow:
    path, span, *others = packed
    return ManifestRow(path, unpack_span(span), *others)


@dataclass(frozen=True, slots=True)
class RowPage:
    """Consecutive `ManifestRow`s, with a column for each of their attributes."""

    paths: Sequence[str]
    spans: Sequence[PackedSpan]
    subsets: Sequence[str | None]
    lines: Sequence[int]
    fields: Columns
    parts: Sequence[int]
    per_clip: Sequence[tuple[str, ...]]
    facts: Sequence[tuple[Any, ...] | None]

    @classmethod
    def of(cls, rows: Sequence[ManifestRow]) -> Self:
        return cls(
            [row.path for row in rows],
            [row.span for row in rows],
            [row.subset for row in rows],
            [row.line for row in rows],
            Columns.of([row.fields for row in rows]),
            [row.part for row in rows],
            [row.per_clip for row in rows],
            [row.facts for row in rows],
        )

    def __len__(self) -> int:
        return len(self.paths)

    def __iter__(self) -> Iterator[ManifestRow]:
        return map(unpack_row, self.packed())

    def __getitem__(self, at: int) -> ManifestRow:
        span, fields = unpack_span(self.spans[at]), self.fields.row(at)
        others = (self.subsets[at], self.lines[at], fields, self.parts[at], self.per_clip[at])
        return ManifestRow(self.paths[at], span, *others, self.facts[at])

    def take(self, places: Sequence[int]) -> "RowPage":
        before = (self.paths, self.spans, self.subsets, self.lines)
        after = (self.parts, self.per_clip, self.facts)
        columns: list[Any] = [taken(each, places) for each in before]
        columns += [self.fields.take(places), *(taken(each, places) for each in after)]
        return RowPage(*columns)

    def packed(self) -> Iterator[tuple[Any, ...]]:
        """Each row in plain values, which are pickled many times faster than dataclasses and fractions."""
        columns = (self.paths, self.spans, self.subsets, self.lines, self.fields, self.parts, self.per_clip)
        return zip(*columns, self.facts, strict=True)


@dataclass(frozen=True, slots=True)
class RecordPage:
    """Consecutive records of a table, each with the number of its line."""

    lines: Sequence[int]
    fields: Columns

    def __len__(self) -> int:
        return len(self.lines)

    def __iter__(self) -> Iterator[tuple[int, Fields]]:
        return zip(self.lines, self.fields, strict=True)

    def __getitem__(self, at: int) -> tuple[int, Fields]:
        return self.lines[at], self.fields.row(at)

    def take(self, places: Sequence[int]) -> "RecordPage":
        return RecordPage(taken(self.lines, places), self.fields.take(places))


Records: TypeAlias = Spooled[tuple[int, Fields], RecordPage]


def records_of(records: Iterable[tuple[int, Fields]]) -> Records:
    columns = (zip(*page, strict=True) for page in pages_of(records))
    return spooled(RecordPage(lines, Columns.of(fields)) for lines, fields in columns)


def record_pages(columns: Sequence[str], rows: Iterable[tuple[int, Sequence[Any]]]) -> Iterator[RecordPage]:
    """From rows that have a line and a cell for each column."""
    for page in pages_of(rows):
        lines, cells = zip(*page, strict=True)
        yield RecordPage(
            lines, Columns(len(lines), dict(zip(columns, zip(*cells, strict=True), strict=True)))
        )


@dataclass(frozen=True, slots=True)
class Shape:
    frames: int
    fps: float
    duration: float
    width: int  # as the reader gives it: cropped and turned
    height: int


@dataclass(frozen=True, slots=True)
class Written:
    """One output of a row, and how it relates to its source."""

    name: str  # from the output folder
    shape: Shape
    source_shape: Shape
    source_range: range  # the source frames that it spans
    source_seconds: tuple[float, float]  # and their times
    is_retimed: bool  # it has another rate
    is_segment: bool  # `--segment` cut it from what the row describes, so the row's words are only inherited
    source_frames: Callable[[], Sequence[int]]  # which source frame each frame is; opens the output
    lost_ranges: Sequence[range] = ()  # of source frames that salvage left out within `source_range`


@dataclass(frozen=True, slots=True)
class Dialect:
    """How a file is spelt, so that it can be written the same way."""

    encoding: str = "utf-8"
    has_bom: bool = False
    newline: str = "\n"
    delimiter: str = ","
    has_header: bool = True
    has_decimal_comma: bool = False
    path_columns: tuple[str, ...] = ()  # known only when writing
    envelope: Any = None  # what a format keeps around its rows: a Parquet schema, an outer JSON object


@dataclass(frozen=True, slots=True)
class Table:
    """What a file holds, before any column has a meaning."""

    path: Place
    format: str
    columns: Sequence[str]
    records: Records
    dialect: Dialect = Dialect()
    unit: str = "line"  # what the records' numbers count
    is_text: bool = False  # numbers and lists are spelt out in the cells
    has_stray_bytes: bool = False  # that are not UTF-8, and were read as file names are
    warnings: Sequence[str] = ()

    def cells(self, column: str) -> Iterator[Any]:
        return itertools.chain.from_iterable(page.fields.column(column) for page in self.records.pages())

    def fault(self, line: int, message: str) -> UsageError:
        return UsageError(f"{self.path}, {self.unit} {line}: {message}")


@dataclass(frozen=True, slots=True)
class Manifest:
    path: Place
    name: str  # unique in a run, and where it is written back, from the output folder
    base: Place  # the top of the mirrored tree
    rows: Sequence[ManifestRow]  # a list, or if they are many, read from a temporary file
    warnings: list[str]
    format: str
    columns: Sequence[str]
    roles: Mapping[str, str]  # of each column that has one
    dialect: Dialect = Dialect()
    path_key: str | None = None  # under which a nested path column holds its paths
    number_columns: Mapping[str, type] = field(default_factory=dict)  # text, but all int or all float
    arguments: Sequence[tuple[str, str]] = ()  # the options and values with which a command reads it
    output_folder: str | None = None  # that its rows start from, if they are an output manifest's
    is_partial: bool = False  # only some of its rows were selected

    def paths(self) -> Iterator[str]:
        """Of the rows, without the cost of building those of a long manifest."""
        if isinstance(self.rows, Spooled):
            return itertools.chain.from_iterable(page.paths for page in self.rows.pages())
        return (row.path for row in self.rows)

    def pages(self) -> Iterator[RowPage]:
        return self.rows.pages() if isinstance(self.rows, Spooled) else map(RowPage.of, pages_of(self.rows))

    def path_column(self, fields: Mapping[str, Any]) -> str | None:
        """The one that this row fills. None if the manifest gives only ids or URLs."""
        return next((each for each, role in self.roles.items() if role == "path" and fields.get(each)), None)
