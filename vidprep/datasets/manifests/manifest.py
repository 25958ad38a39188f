"""A manifest and its rows, and the table that they are read from."""

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple, Self, TypeAlias

from vidprep.datasets.captions import CRC_KEY, SOURCE_KEY, ListedCaptions
from vidprep.datasets.manifests import values
from vidprep.datasets.manifests.columnar import Columns, taken
from vidprep.datasets.manifests.credentials import without_credentials
from vidprep.datasets.manifests.spool import Spooled, pages_of, spooled
from vidprep.errors import UsageError
from vidprep.read.span import Span as Span
from vidprep.storage.locations import Place

Fields: TypeAlias = dict[str, Any]

#: What an output manifest says of a file, apart from its labels.
FACT_KEYS = (
    "frames",
    "width",
    "height",
    "fps",
    "duration",
    "bytes",
    "source_range",
    "source_seconds",
    SOURCE_KEY,
    CRC_KEY,
)
FACTS_COLUMN = "\0facts"  # carries them through a table, under a name that no file can give a column


class NoVideoColumnError(UsageError):
    """The table is about something else than videos, or needs `--column`."""


class Fault(NamedTuple):
    line: int
    cause: str
    remedy: str | None
    video: str | None


@dataclass(slots=True)
class Faults:
    """The bad rows of a manifest. Each fails alone."""

    path: Place
    unit: str  # what the rows' numbers count
    found: list[Fault] = field(default_factory=list)

    def add(self, line: int, cause: str, remedy: str | None, video: str | None = None) -> None:
        self.found.append(Fault(line, without_credentials(cause), remedy, video and str(video)))

    def error(self, line: int | None, cause: str, remedy: str | None, video: str | None = None) -> UsageError:
        place = self.path if line is None else f"{self.path}, {self.unit} {line}"
        return UsageError(
            without_credentials(cause) + (f" (in {video})" if video else ""), remedy, path=place
        )

    def errors(self) -> Iterator[tuple[str | None, UsageError]]:
        """In the order of the rows, each with its video if that is known."""
        return ((each.video, self.error(*each)) for each in sorted(self.found, key=lambda each: each.line))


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
    end = end if length is None else (start or 0) + length
    return Span(start or Fraction(0), end, "frames" if kind == "start_frame" else "seconds")


def unpack_row(packed: Sequence[Any]) -> ManifestRow:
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
        columns: list[Any] = [list(map(operator.attrgetter(each), rows)) for each in ManifestRow.__slots__]
        columns[4] = Columns.of(columns[4])
        return cls(*columns)

    def __len__(self) -> int:
        return len(self.paths)

    def __iter__(self) -> Iterator[ManifestRow]:
        return map(unpack_row, self.packed())

    def __getitem__(self, at: int) -> ManifestRow:
        return unpack_row([each[at] for each in _COLUMNS_OF(self)])

    def take(self, places: Sequence[int]) -> "RowPage":
        columns: Any = (e.take(places) if e is self.fields else taken(e, places) for e in _COLUMNS_OF(self))
        return RowPage(*columns)

    def packed(self) -> Iterator[tuple[Any, ...]]:
        """Each row in plain values, which are pickled many times faster than dataclasses and fractions."""
        return zip(*_COLUMNS_OF(self), strict=True)


_COLUMNS_OF: Callable[[RowPage], Any] = operator.attrgetter(*RowPage.__slots__)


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
        return self.lines[at], self.fields[at]

    def take(self, places: Sequence[int]) -> "RecordPage":
        return RecordPage(taken(self.lines, places), self.fields.take(places))


Records: TypeAlias = Spooled[tuple[int, Fields], RecordPage]


def pages_from(records: Iterable[tuple[int, Fields]]) -> Iterator[RecordPage]:
    columns = (zip(*page, strict=True) for page in pages_of(records))
    return (RecordPage(lines, Columns.of(fields)) for lines, fields in columns)


def records_of(records: Iterable[tuple[int, Fields]]) -> Records:
    return spooled(pages_from(records))


def columns_of(pages: Iterable[RecordPage]) -> tuple[list[str], Records]:
    """Keeps the pages, and gives every column that any has."""
    seen: Fields = {}

    def noted(page: RecordPage) -> RecordPage:
        seen.update(dict.fromkeys(page.fields.cells))
        return page

    records = spooled(map(noted, pages))
    return list(seen), records


def record_pages(columns: Sequence[str], rows: Iterable[tuple[int, Sequence[Any]]]) -> Iterator[RecordPage]:
    """From rows that have a line and a cell for each column."""
    for page in pages_of(rows):
        lines, cells = zip(*page, strict=True)
        by_name = zip(columns, zip(*cells, strict=True), strict=True)
        yield RecordPage(lines, Columns(len(lines), dict(by_name)))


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
    newline: str = "\n"
    delimiter: str = ","
    has_header: bool = True
    is_text: bool = False  # numbers and lists are spelt out in the cells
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
    faults: Faults
    dialect: Dialect = Dialect()
    has_stray_bytes: bool = False  # that are not UTF-8, and were read as file names are
    warnings: list[str] = field(default_factory=list)
    known: str = ""  # the dataset's own format that it is in

    def cells(self, column: str) -> Iterator[Any]:
        return itertools.chain.from_iterable(page.fields.column(column) for page in self.records.pages())


@dataclass(frozen=True, slots=True)
class Manifest:
    """A manifest as it was understood. `faults.errors()` gives the video and the error of each bad row."""

    path: Place  # the file or folder that was read
    name: str  # unique in a run, and where it is written back, from the output folder
    base: Place  # the top of the mirrored tree
    rows: Sequence[ManifestRow]  # a list, or if they are many, read from a temporary file
    warnings: list[str]  # about how it was understood
    format: str  # such as "csv"
    columns: Sequence[str]  # their names, in order
    roles: Mapping[str, str]  # of each column that has one
    faults: Faults  # the rows that are not among `rows` because they cannot be used
    known: str = ""  # the dataset's own format that it is in
    other_rows: Sequence[tuple[int, Fields]] = ()  # that name no video, with their lines
    dialect: Dialect = Dialect()  # how the file is spelt, for writing it back
    path_key: str | None = None  # under which a nested path column holds its paths
    inner_times: Sequence[str] = ()  # the keys beside such a path that cut its video
    number_columns: Mapping[str, type] = field(default_factory=dict)  # text, but all int or all float
    arguments: Sequence[tuple[str, str]] = ()  # the options and values with which a command reads it
    output_folder: str | None = None  # that its rows start from, if they are an output manifest's
    is_partial: bool = False  # only some of its rows were selected
    is_opened: bool = False  # its faults have been warned of
    listed_captions: ListedCaptions | None = field(default=None, compare=False)  # if it was found in a store

    @property
    def takes_caption_files(self) -> bool:
        """A user's caption column outranks the files, which outrank what an output manifest recorded."""
        return self.output_folder is not None or "caption" not in self.roles.values()

    def paths(self) -> Iterator[str]:
        """Of the rows, without the cost of building those of a long manifest."""
        if isinstance(self.rows, Spooled):
            return itertools.chain.from_iterable(page.paths for page in self.rows.pages())
        return (row.path for row in self.rows)

    def pages(self) -> Iterator[RowPage]:
        return self.rows.pages() if isinstance(self.rows, Spooled) else map(RowPage.of, pages_of(self.rows))
