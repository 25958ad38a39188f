"""A user's manifest, which the code calls a *list* to tell it from the manifest that vidprep writes."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Literal, TypeAlias

from vidprep.batch.lists.places import Place
from vidprep.batch.lists.spool import Spooled
from vidprep.errors import UsageError

Fields: TypeAlias = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Span:
    """A part of a video: half-open, and counted from its first frame. An `end` of None is the video's."""

    start: Fraction
    end: Fraction | None
    unit: Literal["seconds", "frames"] = "seconds"


@dataclass(frozen=True, slots=True)
class ListRow:
    path: str  # as it can be opened from the working directory; a URL keeps its secrets out of its text
    span: Span | None
    subset: str | None
    line: int  # for messages
    fields: Mapping[str, Any]  # every column, as read, but for the credentials in URLs
    part: int = 0  # which of the clips or videos of its line it is
    per_clip: tuple[str, ...] = ()  # the columns that held a list, of which `fields` has this clip's item


def pack_row(row: ListRow) -> tuple[Any, ...]:
    """In plain values, which are pickled many times faster than dataclasses and fractions."""
    span = row.span
    times = span and (span.start.as_integer_ratio(), span.end and span.end.as_integer_ratio(), span.unit)
    return row.path, times, row.subset, row.line, row.fields, row.part, row.per_clip


def unpack_row(packed: tuple[Any, ...]) -> ListRow:
    path, times, subset, line, fields, part, per_clip = packed
    span = times and Span(_fraction(*times[0]), times[1] and _fraction(*times[1]), times[2])
    return ListRow(path, span, subset, line, fields, part, per_clip)


_fraction = functools.lru_cache(maxsize=256)(Fraction)  # times repeat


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
    records: Sequence[tuple[int, Fields]]
    dialect: Dialect = Dialect()
    unit: str = "line"  # what the records' numbers count
    is_text: bool = False  # numbers and lists are spelt out in the cells
    has_stray_bytes: bool = False  # that are not UTF-8, and were read as file names are
    warnings: Sequence[str] = ()

    def fault(self, line: int, message: str) -> UsageError:
        return UsageError(f"{self.path}, {self.unit} {line}: {message}")


@dataclass(frozen=True, slots=True)
class Listing:
    path: Place
    name: str  # unique in a run, and where it is written back, from the output folder
    base: Place  # the top of the mirrored tree
    rows: Sequence[ListRow]  # a list, or if they are many, read from a temporary file
    warnings: list[str]
    format: str
    columns: Sequence[str]
    roles: Mapping[str, str]  # of each column that has one
    dialect: Dialect = Dialect()
    path_key: str | None = None  # under which a nested path column holds its paths
    number_columns: Mapping[str, type] = field(default_factory=dict)  # text, but all int or all float
    arguments: Sequence[tuple[str, str]] = ()  # the options and values with which a command reads it

    def paths(self) -> Iterator[str]:
        """Of the rows, without the cost of building those of a long list."""
        if isinstance(self.rows, Spooled):
            return (packed[0] for packed in self.rows.packed())
        return (row.path for row in self.rows)

    def path_column(self, fields: Mapping[str, Any]) -> str | None:
        """The one that this row fills. None if the list gives only ids or URLs."""
        return next((each for each, role in self.roles.items() if role == "path" and fields.get(each)), None)
