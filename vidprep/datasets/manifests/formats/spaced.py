"""Manifests without a header: Kinetics' `path label`, DALI's `path label start end`, or only paths."""

import collections
import re
from collections.abc import Iterator
from typing import IO

from vidprep.datasets.manifests.formats import delimited
from vidprep.datasets.manifests.formats.content import Content, text_writer, without_column
from vidprep.datasets.manifests.locate import may_exist
from vidprep.datasets.manifests.manifest import Dialect, Records, Table, record_pages
from vidprep.datasets.manifests.names import LOCATING_NAMES, LOCATING_ROLES, VIDEO_NAME_END, squeezed
from vidprep.datasets.manifests.spool import spooled
from vidprep.errors import OutputError
from vidprep.storage.locations import is_url, join, parent

_NUMBER = r"-?[0-9]*[.,]?[0-9]+"
_NUMBERS = re.compile(rf"{_NUMBER}(?:\s+{_NUMBER})*")
_QUOTED = re.compile(r'"([^"]+)"(?:\s+(.*))?')
_TRAILING_NUMBERS = re.compile(rf"(.+?)((?:\s+{_NUMBER}){{0,3}})")
DALI_SPANS = {"dali": ("start", "end"), "dali-frames": ("start_frame", "end_frame")}


def read(content: Content, format: str | None = None) -> Table:
    if format is None and _is_numbered_otherwise(content):
        return delimited.read(content, "\t ")
    columns = ["path", "label"]
    records: Records = spooled(record_pages(columns, _paths_and_rests(content)))
    has_times = max(content.numbered.values(), default=0) > 2
    format = format or ("dali" if has_times else _format_of(content, records))
    if format in DALI_SPANS:
        columns += DALI_SPANS[format]
        records = spooled(record_pages(columns, _dali_rows(content, records)))
    elif not any(_rests(records)):
        columns, records = without_column(columns, records, "label")
    delimiter = "\t" if any("\t" in line.strip() for line in content.head) else " "
    return content.table(format, columns, records, delimiter=delimiter, has_header=False)


def _is_numbered_otherwise(content: Content) -> bool:
    """Whether `--column` gives the words of a line other places than these formats do."""
    usual = {1: LOCATING_ROLES, 2: ("label", "caption"), 3: ("start", "start_frame"), 4: ("end", "end_frame")}
    has_ids = not VIDEO_NAME_END.search(text := "".join(content.head)) and " " in text
    return any(r not in usual.get(at, ()) or (at == 1 and has_ids) for r, at in content.numbered.items())


def _format_of(content: Content, records: Records) -> str:
    counts = [len(rest.split()) for rest in _rests(records) if _NUMBERS.fullmatch(rest)]
    too_long = sum(count > 3 for count in counts)  # a few are DALI's bad rows
    if too_long and too_long >= counts.count(3) / 2:
        remedy = "--manifest-format mmaction2 takes them for several labels"
        content.warnings.append(f"{content.path}: all numbers after a path are read as one label; {remedy}")
        return "kinetics"
    if max(counts, default=0) < 2:
        return "kinetics"
    if not any("." in rest for rest in _rests(records)):
        if not any(VIDEO_NAME_END.search(fields["path"]) for _, fields in records):
            cause = "it could be `folder frames label`, as for image folders, or `file label start`"
            remedy = "add --manifest-format mmaction2-frames or mmaction2-offset, or else dali"
            raise content.faults.error(records[0][0], cause, remedy)
        content.warnings.append(
            f"{content.path}: read as DALI's `file label start end`, in seconds; --manifest-format dali "
            "confirms that, dali-frames counts frames, and mmaction2 takes all the numbers for labels"
        )
    return "dali"


def _rests(records: Records) -> Iterator[str]:
    """What follows the paths, with most repeats left out."""
    return (rest for page in records.pages() for rest in set(page.fields.cells["label"]))


def _paths_and_rests(content: Content) -> Iterator[tuple[int, tuple[str, str]]]:
    """Paths can hold spaces, so one ends at its extension, or else before the numbers that end the line."""
    has_extensions, is_first = any(map(VIDEO_NAME_END.search, content.head)), True
    for number, line in enumerate(map(str.strip, content.lines()), start=1):
        end = 0
        for name_end in VIDEO_NAME_END.finditer(line):
            end = name_end.end()
        if not line or (line[0] == "#" and (line[1:2].isspace() or not end)):
            continue
        if line[0] == '"' and (quoted := _QUOTED.fullmatch(line)):
            path, rest = quoted[1], quoted[2] or ""
        elif end:
            path, rest = line[:end], line[end:]
            if rest and not rest[0].isspace():
                content.faults.add(number, f"'{rest[0]}' follows the path", "separate all lines in one way")
                continue
        else:
            path, rest = match.groups() if (match := _TRAILING_NUMBERS.fullmatch(line)) else (line, "")
            may_be_title = is_first and (has_extensions or squeezed(line.split()[0]) in LOCATING_NAMES)
            if may_be_title and not (is_url(path) or may_exist(join(parent(content.path), path))):
                content.warnings.append(f"{content.path}, line {number}: left out as a title")
                continue
        is_first = False
        yield number, (path, rest.strip())


def _dali_rows(content: Content, records: Records) -> Iterator[tuple[int, tuple[str, ...]]]:
    for page in records.pages():
        for number, path, rest in zip(page.lines, *page.fields.cells.values(), strict=True):
            label, start, end, more = [*rest.split(), "", "", "", ""][:4]
            if more:
                content.faults.add(number, "it has more than `file label start end`", "correct the line")
            else:  # to DALI, an end of 0 is the video's
                yield number, (path, label, start, end if end.strip("0.") else "")


def _text(cell: object, column: str, dialect: Dialect) -> str:
    if isinstance(cell, list):
        return " ".join(map(str, cell))
    is_plain = isinstance(cell, str) and column not in dialect.path_columns  # no spreadsheet opens these
    return str(cell) if is_plain else delimited.cell_text(cell, column, dialect)


def write(table: Table, file: IO[bytes], template: str = "") -> None:
    """By default without times: each output is a whole clip, and so needs none in either unit."""
    dialect = table.dialect
    with text_writer(file, dialect) as text:
        for _, fields in table.records:
            cells = collections.defaultdict(str, {c: _text(each, c, dialect) for c, each in fields.items()})
            line = (template or f"{{path}}{dialect.delimiter}{{label}}").format_map(cells)
            if "\n" in line or "\r" in line:
                raise OutputError(f"{line!r} has a line break", "rename the video", path=table.path)
            text.write((line if template else line.rstrip()) + dialect.newline)
