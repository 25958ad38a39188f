"""Manifests without a header: Kinetics' `path label`, DALI's `path label start end`, or only paths."""

import dataclasses
import os
import re
from collections.abc import Iterator
from typing import IO

from vidprep.datasets.manifests.credentials import without_credentials
from vidprep.datasets.manifests.formats.content import Content, text_writer
from vidprep.datasets.manifests.formats.formulas import guarded_path
from vidprep.datasets.manifests.locate import may_exist
from vidprep.datasets.manifests.manifest import RecordPage, Records, Table, record_pages
from vidprep.datasets.manifests.names import LOCATING_NAMES, VIDEO_NAME_END, squeezed
from vidprep.datasets.manifests.spool import spooled
from vidprep.errors import OutputError
from vidprep.storage.locations import is_url, join, parent

_NUMBER = r"-?[0-9]*[.,]?[0-9]+"
_NUMBERS = re.compile(rf"{_NUMBER}(?:\s+{_NUMBER})*")
_QUOTED = re.compile(r'"([^"]+)"(?:\s+(.*))?')
_TRAILING_NUMBERS = re.compile(rf"(.+?)((?:\s+{_NUMBER}){{0,3}})")


def read(content: Content) -> Table:
    lines, warnings = _lines(content)
    counts = {len(rest.split()) if _NUMBERS.fullmatch(rest) else 0 for rest in _rests(lines)}
    if max(counts, default=0) not in (2, 3):
        return _kinetics(content, lines, warnings)
    if not any("." in rest for rest in _rests(lines)):
        if not any(VIDEO_NAME_END.search(fields["path"]) for _, fields in lines):
            raise content.fault(
                lines[0][0],
                "it could be `folder frames label`, as for image folders, or `file label start`; "
                "save the first kind as CSV under the header path,frames,label, "
                "or add --manifest-format dali for the second",
            )
        warnings.append(
            f"{content.path}: read as DALI's `file label start end`, in seconds; --manifest-format dali "
            "confirms that, dali-frames counts frames, and kinetics takes all the numbers for labels"
        )
    return _dali(content, lines, warnings, "dali", ("start", "end"))


def read_kinetics(content: Content) -> Table:
    return _kinetics(content, *_lines(content))


def read_dali(content: Content) -> Table:
    return _dali(content, *_lines(content), "dali", ("start", "end"))


def read_dali_frames(content: Content) -> Table:
    return _dali(content, *_lines(content), "dali-frames", ("start_frame", "end_frame"))


def _lines(content: Content) -> tuple[Records, list[str]]:
    """Each line's path, and the rest of it as its label."""
    warnings: list[str] = []
    return spooled(record_pages(("path", "label"), _each_line(content, warnings))), warnings


def _rests(lines: Records) -> Iterator[str]:
    """What follows the paths, with most repeats left out."""
    return (rest for page in lines.pages() for rest in set(page.fields.cells["label"]))


def _each_line(content: Content, warnings: list[str]) -> Iterator[tuple[int, tuple[str, str]]]:
    """Paths can hold spaces, so one ends at its extension, or else before the numbers that end the line."""
    has_extensions = any(map(VIDEO_NAME_END.search, content.head))
    is_first = True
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
                raise content.fault(number, f"'{rest[0]}' follows the path; separate all lines in one way")
        else:
            match = _TRAILING_NUMBERS.fullmatch(line)
            path, rest = (match[1], match[2]) if match else (line, "")
            may_be_title = is_first and (has_extensions or squeezed(line.split()[0]) in LOCATING_NAMES)
            if may_be_title and not (is_url(path) or may_exist(join(parent(os.fspath(content.path)), path))):
                title = without_credentials(line)[:60]
                warnings.append(f"{content.path}, line {number}: left out as a title: {title}")
                continue
        is_first = False
        yield number, (path, rest.strip())


def _kinetics(content: Content, lines: Records, warnings: list[str]) -> Table:
    if any(_rests(lines)):
        return _table(content, "kinetics", ["path", "label"], lines, warnings)
    paths = spooled(RecordPage(page.lines, page.fields.without(["label"])) for page in lines.pages())
    return _table(content, "kinetics", ["path"], paths, warnings)


def _dali(content: Content, lines: Records, warnings: list[str], format: str, span: tuple[str, str]) -> Table:
    columns = ["path", "label", *span]
    return _table(
        content, format, columns, spooled(record_pages(columns, _dali_rows(content, lines))), warnings
    )


def _dali_rows(content: Content, lines: Records) -> Iterator[tuple[int, tuple[str, ...]]]:
    for page in lines.pages():
        for number, path, rest in zip(page.lines, *page.fields.cells.values(), strict=True):
            if len(cells := rest.split()) > 3:
                raise content.fault(number, "it has more than `file label start end`; correct the line")
            label, start, end = [*cells, "", "", ""][:3]
            yield (
                number,
                (path, label, start, end if end.strip("0.") else ""),
            )  # to DALI, 0 is the video's end


def _table(content: Content, format: str, columns: list[str], records: Records, warnings: list[str]) -> Table:
    delimiter = "\t" if any("\t" in line.strip() for line in content.head) else " "
    dialect = dataclasses.replace(content.dialect, delimiter=delimiter, has_header=False)
    return Table(
        content.path, format, columns, records, dialect, "line", True, content.has_stray_bytes, warnings
    )


def write(table: Table, file: IO[bytes]) -> None:
    """Without times: each output is a whole clip, and so needs none in either unit."""
    with text_writer(file, table.dialect) as text:
        for _, fields in table.records:
            path = fields["path"]
            if "\n" in path or "\r" in path:
                raise OutputError(
                    f"it cannot hold the line break in {path!r}", "rename the video", path=table.path
                )
            line = table.dialect.delimiter.join([guarded_path(path), fields.get("label", "")])
            text.write(line.rstrip() + table.dialect.newline)
