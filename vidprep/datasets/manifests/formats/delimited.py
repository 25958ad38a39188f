"""CSV and TSV, as scripts and spreadsheets write them."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

from vidprep.datasets.manifests import values
from vidprep.datasets.manifests.formats.content import Content, text_writer, without_column
from vidprep.datasets.manifests.manifest import Dialect, NoVideoColumnError, RecordPage, Table, record_pages
from vidprep.datasets.manifests.names import KNOWN_NAMES, LOCATING_NAMES, VIDEO_NAME_END, squeezed
from vidprep.datasets.manifests.spool import spooled

_DELIMITERS = ",;\t|"
_QUOTE_REMEDY = 'close it, and double each " inside a cell'
_LONGEST_CELL = 2**30
_NUMBER = re.compile(r"\s*[+-]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?\s*")
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")


class _Layout(NamedTuple):
    delimiter: str
    first_line: int  # from 0: the header, or else the first row
    cells: list[str]
    has_header: bool


def is_delimited(content: Content) -> bool:
    is_named_so = content.extension in (".csv", ".tsv")
    if (layout := _layout(content, _DELIMITERS)) is None:  # perhaps its header has no name that is known
        text = "".join(content.head)
        return is_named_so and not VIDEO_NAME_END.search(text) and any(each in text for each in _DELIMITERS)
    is_spaced_with_tabs = layout.delimiter == "\t" and re.fullmatch(r"[-0-9.\s]*", "".join(layout.cells[1:]))
    return is_named_so or layout.has_header or not is_spaced_with_tabs


def read(content: Content, delimiters: str = _DELIMITERS) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    if (layout := _layout(content, delimiters)) is None:
        remedy = "add --column path=NAME (its number from 1 if there is no header), or --manifest-format"
        if "path" in content.named:
            remedy = f"correct --column path={content.named['path']}, or give the column's number from 1"
        raise NoVideoColumnError("no header names a column of videos", remedy, path=content.path)
    columns = _columns(content, layout)
    try:
        records = spooled(_pages(content, layout, columns, csv.QUOTE_MINIMAL))
    except csv.Error:  # to many writers of TSV, quotes are plain text
        content.faults.found.clear()
        records = spooled(_pages(content, layout, columns, csv.QUOTE_NONE))
    for column in (column for column, cell in zip(columns, layout.cells, strict=True) if not cell.strip()):
        if not any("".join(page.fields.cells[column]).strip() for page in records.pages()):  # a margin
            columns, records = without_column(columns, records, column)
    if not (layout.has_header or content.numbered) and len(columns) > 2:
        remedy = "name other columns by number, like --column start=2"
        content.warnings.append(f"{content.path}: it has no header, so only paths are understood; {remedy}")
    cells = (cell for _, fields in itertools.islice(records, 1000) for cell in fields.values())
    comma = values.has_decimal_comma(cells, if_in_doubt=layout.delimiter == ";")
    spelling = {"delimiter": layout.delimiter, "has_header": layout.has_header, "has_decimal_comma": comma}
    return content.table("tsv" if layout.delimiter == "\t" else "csv", columns, records, **spelling)


def _layout(content: Content, delimiters: str) -> _Layout | None:
    """The header is the line above the first video that has the most known names. Titles are above it."""
    if content.extension == ".tsv" and "\t" in delimiters:
        delimiters = "\t" + delimiters
    lines, named = content.head, {squeezed(e) for e in content.named.values() if e and not e.isdecimal()}
    videos = [at for at, line in enumerate(lines) if VIDEO_NAME_END.search(line)]

    def header(places: Iterable[int], least_known: int) -> _Layout | None:
        best, best_score = None, (least_known, 0)
        for at, delimiter in itertools.product(places, delimiters):
            cells = _cells(lines[at], delimiter)
            names = [squeezed(each) for each in cells if each.strip()]
            score = (sum(each in KNOWN_NAMES or each in named for each in names), len(names))
            is_header = (content.located and score[0] > 1) or not (LOCATING_NAMES | named).isdisjoint(names)
            if is_header and score > best_score:
                best, best_score = _Layout(delimiter, at, cells, has_header=True), score
        return best

    found = header(range(videos[0] if videos else len(lines)), 1)
    if videos and not found:  # a title can mention a file, and so have the header below it
        below = (at for at in range(videos[0], len(lines)) if at not in videos)
        found = _layout_by_row(lines, videos, delimiters) or header(below, 2)
    if found or not content.located:
        return found
    rows = [at for at, line in enumerate(lines) if line.strip() and not line.startswith("# ")]
    for first, delimiter in itertools.product(rows[:1], filter(delimiters.__contains__, "\t;|, ")):
        if len(cells := _cells(lines[first], delimiter)) >= max(2, *content.numbered.values()):
            return _Layout(delimiter, first, cells, has_header=False)
    return None


def _layout_by_row(lines: list[str], videos: list[int], delimiters: str) -> _Layout | None:
    first = videos[0]
    for delimiter in delimiters:
        cells = _cells(lines[first], delimiter)
        if not any(map(values.ends_as_video, cells)) or (len(cells) == 1 and lines[first][0] != '"'):
            continue
        above = [at for at in range(first) if lines[at].strip(f"{delimiter} \r\n")]
        header = _cells(lines[above[-1]], delimiter) if above else []
        if sum(bool(each.strip()) for each in header) >= max(2, len(cells) - 1):
            return _Layout(delimiter, above[-1], header, has_header=True)
        # `Smith, John.mp4` is one name, unless other lines agree that it is two cells.
        widths = {len(_cells(lines[each], delimiter)) for each in videos}
        if VIDEO_NAME_END.search(cells[0]) or len(widths) == 1:
            return _Layout(delimiter, first, cells, has_header=False)
    return None


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _columns(content: Content, layout: _Layout) -> list[str]:
    columns = [f"column_{at}" for at in range(1, len(layout.cells) + 1)]
    if layout.has_header:
        columns = [_unguarded(cell.strip()) or name for cell, name in zip(layout.cells, columns, strict=True)]
        if len(set(columns)) < len(columns):
            cause = f"two columns are called '{max(columns, key=columns.count)}'"
            raise content.faults.error(layout.first_line + 1, cause, "rename one")
        return columns
    located = [("path", at) for at, each in enumerate(layout.cells, 1) if VIDEO_NAME_END.search(each)]
    role, number = (located + content.located)[0]
    is_labelled = len(columns) == 2 and content.numbered.keys() <= {"label", role}
    return [role if at == number else "label" if is_labelled else e for at, e in enumerate(columns, 1)]


def _pages(content: Content, layout: _Layout, columns: list[str], quoting: Any) -> Iterator[RecordPage]:
    for page in record_pages(columns, _rows(content, layout, quoting)):
        for name, cells in page.fields.cells.items():
            if "\0'" in "\0" + "\0".join(cells):
                page.fields.cells[name] = list(map(_unguarded, cells))
        yield page


def _rows(content: Content, layout: _Layout, quoting: Any) -> Iterator[tuple[int, list[str]]]:
    """A row with a stray quote is rejected, and reading goes on with the line after it."""
    delimiter, width, line, header = layout.delimiter, len(layout.cells), layout.first_line + 1, None
    header_line = line if layout.has_header else None
    is_padded = delimiter == " " or (layout.has_header and delimiter + " " in content.head[line - 1])
    unread = itertools.islice(content.lines(), line - 1, None)
    dialect: Any = {"delimiter": delimiter, "quoting": quoting, "skipinitialspace": is_padded, "strict": True}
    while True:
        unread, ahead = itertools.tee(unread)  # type: ignore[assignment]
        reader, top = csv.reader(ahead, **dialect), line
        try:
            for cells in reader:
                if (end := top + reader.line_num) > line + 1:
                    _check_line_breaks(content, line, cells, delimiter)
                    list(itertools.islice(unread, end - line - 1))
                next(unread)
                if line == header_line:
                    header = cells
                if cells == header or not "".join(cells).strip() or ("#" in cells[0] and _is_comment(cells)):
                    pass
                elif len(cells) == width:
                    yield line, cells
                elif "".join(cells[width:]).strip():
                    remedy = "put quotes around cells that hold a separator"
                    content.faults.add(line, f"it has {len(cells)} cells for {width} columns", remedy)
                else:
                    yield line, (cells + [""] * width)[:width]
                line = end
            return
        except csv.Error as error:
            if delimiter == "\t" and quoting == csv.QUOTE_MINIMAL:
                raise
            content.faults.add(line, f"a quote is out of place ({error})", _QUOTE_REMEDY)
            next(unread)
            line += 1


def _is_comment(cells: list[str]) -> bool:
    """A remark alone on its line, or a row that was switched off. `#1.mp4` is a name, `# Title` a cell."""
    if VIDEO_NAME_END.search(cells[0]):
        return cells[0].startswith("# ")
    return cells[0].startswith("#") and not "".join(cells[1:]).strip()


def _check_line_breaks(content: Content, line: int, cells: list[str], delimiter: str) -> None:
    """Two stray quotes make one cell of the rows between them, and that is valid CSV."""
    has_name = any(map(VIDEO_NAME_END.search, cells))
    for inner in (each for cell in cells for each in cell.splitlines()[1:]):
        if len(parts := inner.split(delimiter)) < max(2, len(cells)):
            continue
        is_row_of_ids = delimiter == "\t" or any(map(_NUMBER.fullmatch, parts))
        if VIDEO_NAME_END.search(inner) if has_name else is_row_of_ids:
            raise csv.Error("it runs on over the next rows")
        if not (has_name or content.warnings or " " in parts[0].strip()):
            cause = "a quoted cell spans lines that could be rows of their own"
            content.warnings.append(f"{content.path}, line {line}: {cause}; if so, {_QUOTE_REMEDY}")


def write(table: Table, file: IO[bytes]) -> None:
    dialect = table.dialect
    with text_writer(file, dialect) as text:
        writers = [
            csv.writer(text, delimiter=dialect.delimiter, lineterminator=dialect.newline, quoting=quoting)
            for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
        ]
        header = [[_guarded(each) for each in table.columns]] * dialect.has_header
        rows = ([cell_text(fields.get(c), c, dialect) for c in table.columns] for _, fields in table.records)
        for cells in itertools.chain(header, rows):
            # A spreadsheet may split at another separator than ours, or at a line end that csv leaves bare.
            writers[any(re.search(r"[\r\n]|[,;\t]\s*[=+\-@]", each) for each in cells)].writerow(cells)


def cell_text(value: Any, column: str, dialect: Dialect) -> str:
    if isinstance(value, float):
        return f"{value:.6f}".rstrip("0").rstrip(".").replace(".", ".,"[dialect.has_decimal_comma])
    text = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    if column not in dialect.path_columns:
        return _guarded(text)
    # An apostrophe would break a path for other programs. Readers also mind a leading space or `#`.
    return "./" + text if _FORMULA.match(text) or re.match(r"[\s#~\"\[{]", text) else text


def _guarded(text: str) -> str:
    """Keeps a spreadsheet from running text as a formula."""
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _guarded(text[1:]) == text else text
