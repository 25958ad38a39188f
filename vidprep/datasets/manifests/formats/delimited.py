"""CSV and TSV, as scripts and spreadsheets write them."""

import csv
import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any

from vidprep.datasets.manifests.columnar import Columns
from vidprep.datasets.manifests.formats.content import Content, text_writer
from vidprep.datasets.manifests.formats.formulas import guarded, guarded_path, unguarded
from vidprep.datasets.manifests.manifest import (
    Dialect,
    Fields,
    NoVideoColumnError,
    RecordPage,
    Records,
    Table,
    record_pages,
)
from vidprep.datasets.manifests.names import KNOWN_NAMES, LOCATING_NAMES, VIDEO_NAME_END, squeezed
from vidprep.datasets.manifests.spool import spooled
from vidprep.errors import UsageError

_DELIMITERS = ",;\t|"
_LONGEST_CELL = 2**30
_NUMBER = re.compile(r"[-0-9.\s]*")
_DECIMAL_COMMA = re.compile(r"\s*-?[0-9]+,[0-9]+\s*")
_DECIMAL_POINT = re.compile(r"\s*-?[0-9]+\.[0-9]+\s*")
_MAYBE_THOUSANDS = re.compile(r"\s*-?[1-9][0-9]{0,2}[.,][0-9]{3}\s*")


@dataclass(frozen=True, slots=True)
class _Layout:
    delimiter: str
    first_line: int  # from 0: the header, or else the first row
    cells: list[str]
    has_header: bool


def is_delimited(content: Content) -> bool:
    layout = _layout(content, _DELIMITERS)
    is_named_so = content.extension in (".csv", ".tsv")
    if layout is None:  # perhaps one whose header has no name that is known
        text = "".join(content.head)
        return is_named_so and not VIDEO_NAME_END.search(text) and any(each in text for each in _DELIMITERS)
    is_spaced_with_tabs = layout.delimiter == "\t" and all(map(_NUMBER.fullmatch, layout.cells[1:]))
    return is_named_so or layout.has_header or not is_spaced_with_tabs


def read_tabs(content: Content) -> Table:
    return read(content, "\t")


def read(content: Content, delimiters: str = _DELIMITERS) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    layout = _layout(content, delimiters)
    if layout is None:
        raise NoVideoColumnError(
            "no header names a column of videos", "add --column path=NAME", path=content.path
        )
    columns = _columns(content, layout)
    try:
        records = _records(content, layout, columns, has_quotes=True)
    except UsageError:
        if layout.delimiter != "\t":
            raise
        # as many TSV writers mean them
        records = _records(content, layout, columns, has_quotes=False)
    margins = [  # of a spreadsheet
        column
        for column, cell in zip(columns, layout.cells, strict=True)
        if not cell.strip()
        and not any("".join(page.fields.cells[column]).strip() for page in records.pages())
    ]
    if margins:
        columns = [each for each in columns if each not in margins]
        records = spooled(RecordPage(page.lines, page.fields.without(margins)) for page in records.pages())
    dialect = dataclasses.replace(
        content.dialect,
        delimiter=layout.delimiter,
        has_header=layout.has_header,
        has_decimal_comma=_has_decimal_comma(records, layout.delimiter),
    )
    warnings = []
    if not layout.has_header and len(columns) > 2:
        warnings.append(
            f"{content.path}: it has no header, so only its paths are understood; "
            "name other columns by number, like --column start=2"
        )
    format = "tsv" if layout.delimiter == "\t" else "csv"
    return Table(
        content.path, format, columns, records, dialect, "line", True, content.has_stray_bytes, warnings
    )


def _layout(content: Content, delimiters: str) -> _Layout | None:
    """The header is the line above the first video that has the most known names. Titles are above it."""
    if content.extension == ".tsv" and "\t" in delimiters:
        delimiters = "\t" + delimiters
    named = {squeezed(each) for each in content.named_columns if each and not each.isdecimal()}
    lines = content.head
    first_video = next((at for at, line in enumerate(lines) if VIDEO_NAME_END.search(line)), len(lines))
    if header := _header(lines, range(first_video), delimiters, named, least_known=1):
        return header
    if first_video == len(lines):
        return None
    below = [at for at in range(first_video, len(lines)) if not VIDEO_NAME_END.search(lines[at])]
    # A title can mention a file.
    return _layout_by_row(lines, first_video, delimiters) or _header(
        lines, below, delimiters, named, least_known=2
    )


def _header(
    lines: list[str], places: Iterable[int], delimiters: str, named: set[str], least_known: int
) -> _Layout | None:
    best, best_score = None, (least_known, 0)
    for at, delimiter in itertools.product(places, delimiters):
        cells = _cells(lines[at], delimiter)
        names = [squeezed(each) for each in cells if each.strip()]
        score = (sum(each in KNOWN_NAMES or each in named for each in names), len(names))
        if score > best_score and any(each in LOCATING_NAMES or each in named for each in names):
            best, best_score = _Layout(delimiter, at, cells, has_header=True), score
    return best


def _layout_by_row(lines: list[str], first_video: int, delimiters: str) -> _Layout | None:
    for delimiter in delimiters:
        cells = _cells(lines[first_video], delimiter)
        ends = [(cell, match.end()) for cell in cells for match in VIDEO_NAME_END.finditer(cell)]
        is_path = [end == len(cell.rstrip()) for cell, end in ends]
        is_one_name = len(cells) == 1 and not lines[first_video].startswith('"')
        if not any(is_path) or is_one_name:
            continue
        above = next(
            (at for at in reversed(range(first_video)) if lines[at].strip(f"{delimiter} \r\n")), None
        )
        header = [] if above is None else _cells(lines[above], delimiter)
        if above is not None and sum(bool(each.strip()) for each in header) >= max(2, len(cells) - 1):
            return _Layout(delimiter, above, header, has_header=True)
        # `Smith, John.mp4` is one name, unless other lines agree that it is two cells.
        rows = [_cells(each, delimiter) for each in lines[first_video:] if VIDEO_NAME_END.search(each)]
        if VIDEO_NAME_END.search(cells[0]) or all(len(each) == len(cells) for each in rows):
            return _Layout(delimiter, first_video, cells, has_header=False)
    return None


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []


def _columns(content: Content, layout: _Layout) -> list[str]:
    numbered = [f"column_{at}" for at in range(1, len(layout.cells) + 1)]
    if not layout.has_header:
        at = next(at for at, each in enumerate(layout.cells) if VIDEO_NAME_END.search(each))
        numbered = ["label", "label"] if len(numbered) == 2 else numbered
        return [*numbered[:at], "path", *numbered[at + 1 :]]
    names = [unguarded(each.strip()) for each in layout.cells]
    columns = [name or number for name, number in zip(names, numbered, strict=True)]
    for at, column in enumerate(columns):
        if column in columns[:at]:
            raise content.fault(layout.first_line + 1, f"two columns are called '{column}'; rename one")
    return columns


def _records(content: Content, layout: _Layout, columns: list[str], *, has_quotes: bool) -> Records:
    return spooled(map(_unguarded, record_pages(columns, _rows(content, layout, len(columns), has_quotes))))


def _unguarded(page: RecordPage) -> RecordPage:
    cells = {
        name: list(map(unguarded, each)) if "\0'" in "\0" + "\0".join(each) else each
        for name, each in page.fields.cells.items()
    }
    return RecordPage(page.lines, Columns(len(page), cells))


def _rows(content: Content, layout: _Layout, width: int, has_quotes: bool) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        itertools.islice(content.lines(), layout.first_line, None),
        delimiter=layout.delimiter,
        quoting=csv.QUOTE_MINIMAL if has_quotes else csv.QUOTE_NONE,
        skipinitialspace=layout.delimiter + " " in content.head[layout.first_line] and layout.has_header,
        strict=True,
    )
    header: list[str] | None = None
    next_line = top = layout.first_line + 1
    try:
        for cells in reader:
            line, next_line = next_line, top + reader.line_num
            if header is None and layout.has_header:
                header = cells
            if cells == header or not "".join(cells).strip() or ("#" in cells[0] and _is_comment(cells)):
                continue
            if next_line > line + 1:
                _check_quotes(content, line, cells, layout.delimiter)
            if len(cells) != width:
                cells = _fitted(content, line, cells, width)
            yield line, cells
    except csv.Error as error:
        raise content.fault(
            next_line, f'a quote is out of place ({error}); close it, and double each " inside a cell'
        ) from error


def _is_comment(cells: list[str]) -> bool:
    """A remark alone on its line, or a row that was switched off. `#1.mp4` is a name, `# Title` a cell."""
    if not cells[0].startswith("#"):
        return False
    if VIDEO_NAME_END.search(cells[0]):
        return cells[0].startswith("# ")
    return not "".join(cells[1:]).strip()


def _check_quotes(content: Content, line: int, cells: list[str], delimiter: str) -> None:
    """Two stray quotes would make one cell of the rows between them."""
    for inner in (each for cell in cells for each in cell.splitlines()[1:]):
        if inner.count(delimiter) >= max(1, len(cells) - 1) and VIDEO_NAME_END.search(inner):
            raise content.fault(line, 'a quote runs on over the next rows; close it, or write it as ""')


def _fitted(content: Content, line: int, cells: list[str], width: int) -> list[str]:
    if "".join(cells[width:]).strip():
        raise content.fault(
            line,
            f"it has {len(cells)} cells for {width} columns; put quotes around cells that hold a separator",
        )
    return cells[:width] + [""] * (width - len(cells))


def _has_decimal_comma(records: Sequence[tuple[int, Fields]], delimiter: str) -> bool:
    commas, points = (
        {each for _, fields in itertools.islice(records, 1000) for each in fields.values() if matches(each)}
        for matches in (_DECIMAL_COMMA.fullmatch, _DECIMAL_POINT.fullmatch)
    )
    if not all(map(_MAYBE_THOUSANDS.fullmatch, points)):
        return False
    return not all(map(_MAYBE_THOUSANDS.fullmatch, commas)) or (bool(commas) and delimiter == ";")


def write(table: Table, file: IO[bytes]) -> None:
    dialect = table.dialect
    with text_writer(file, dialect) as text:
        writers = [
            csv.writer(text, delimiter=dialect.delimiter, lineterminator=dialect.newline, quoting=quoting)
            for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
        ]
        header = [[guarded(each) for each in table.columns]] * dialect.has_header
        rows = ([_text(fields.get(c), c, dialect) for c in table.columns] for _, fields in table.records)
        for cells in itertools.chain(header, rows):
            # A spreadsheet may split at another separator than ours, or at a line end that csv leaves bare.
            writers[any(re.search(r"[\r\n]|[,;\t]\s*[=+\-@]", each) for each in cells)].writerow(cells)


def _text(value: Any, column: str, dialect: Dialect) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        text = f"{value:.6f}".rstrip("0").rstrip(".")
        return text.replace(".", ",") if dialect.has_decimal_comma else text
    return guarded_path(str(value)) if column in dialect.path_columns else guarded(str(value))
