"""Turns a table's records into rows: one for each video or clip."""

import functools
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from vidprep.batch.lists import values
from vidprep.batch.lists.credentials import without_credentials
from vidprep.batch.lists.locate import Locator
from vidprep.batch.lists.model import Fields, ListRow, Table
from vidprep.batch.lists.names import is_subset_name, squeezed
from vidprep.batch.lists.nested import paths_in
from vidprep.batch.lists.roles import CUTTING_ROLES
from vidprep.batch.lists.spans import SpanReader, is_named_after
from vidprep.errors import UsageError
from vidprep.storage.locations import is_url
from vidprep.text import count_text

_KINETICS_COLUMNS = ("youtubeid", "timestart", "timeend")
_EXTENSION = re.compile(r"\.\w{2,4}$")
_FOOTER_SAMPLE_ROWS = 50
_UNDECODED = re.compile("[\udc80-\udcff]")


class _Lines:
    """As much of some lines as a warning needs."""

    count = first = 0

    def add(self, line: int) -> None:
        self.first = self.first if self.count else line
        self.count += 1


class RowMaker:
    def __init__(
        self,
        table: Table,
        roles: Mapping[str, str],
        named: Mapping[str, str],
        path_key: str | None,
        locator: Locator,
    ) -> None:
        self.warnings: list[str] = []
        self._table = table
        self._path_key = path_key
        self._locator = locator
        self._spans = SpanReader(table, roles, named)
        column_of = {role: column for column, role in roles.items()}
        self._role = next(role for role in ("path", "id", "url") if role in column_of)
        self._columns = [column for column, role in roles.items() if role == self._role]
        self._subset_column = column_of.get("subset")
        by_name = {squeezed(each): each for each in table.columns}
        is_kinetics = all(each in by_name for each in _KINETICS_COLUMNS)
        self._kinetics_times = [by_name[each] for each in _KINETICS_COLUMNS[1:]] if is_kinetics else []
        self._must_cut = any(named.get(role) for role in CUTTING_ROLES)

    def rows(self, subset: str | None, *, is_cut: bool) -> Iterator[ListRow]:
        """`is_cut` says that the list describes clips which vidprep has cut already."""
        table = self._table
        is_trimmed = bool(self._kinetics_times) and not self._must_cut
        if not is_cut:
            self._spans.check_length()
        footer, left_out, named_after, startless = _Lines(), _Lines(), _Lines(), _Lines()
        count = self._count_above_footer()
        for line, _ in table.records[count:]:
            footer.add(line)
        self._warn(footer, "left out as a footer")
        for line, record in itertools.islice(table.records, count):
            own_subset = self._subset(record) or subset
            paths = self._paths(line, record, own_subset)
            part = 0
            for fields, per_clip in self._spans.clips(line, record):
                span = None if is_cut or is_trimmed else self._spans.span(line, fields)
                if span and len(paths) > 1:
                    raise table.fault(line, "it has times and several videos; give each video its own row")
                if span and paths and not self._must_cut and is_named_after(paths[0], span):
                    span = None
                    named_after.add(line)
                if span and not span.start and self._spans.lacks_start(fields):
                    startless.add(line)
                _drop_credentials(fields)
                for path in paths:
                    yield ListRow(path, span, own_subset, line, fields, part, per_clip)
                    part += 1
            if not part:
                left_out.add(line)
        if left_out.count == count:
            raise UsageError(f"{table.path}: it lists no videos; check that it is the right file")
        self._warn(left_out, "left out for naming no video or clip")
        self._warn(named_after, "not cut, since the file is named after its times and so is cut already")
        self._warn(startless, "cut from the first frame, for having an end and no start")
        if is_trimmed and not is_cut and self._role == "path":
            self.warnings.append(
                f"{table.path}: it has Kinetics' columns, so its videos count as trimmed already; "
                f"to cut them add --column start={self._kinetics_times[0]}"
            )

    def _count_above_footer(self) -> int:
        """A spreadsheet's totals and notes come last, and are no file name where all the others are."""
        records = self._table.records
        if not self._table.is_text or self._role != "path":
            return len(records)
        cells = [fields[self._columns[0]].strip() for _, fields in records[-_FOOTER_SAMPLE_ROWS:]]
        names = list(itertools.takewhile(lambda each: _EXTENSION.search(each) or is_url(each), cells))
        footer = cells[len(names) :]
        if not names or any(
            not each
            or _EXTENSION.search(each)
            or "/" in each
            or self._locator.has(self._locator.by_path(each))
            for each in footer
        ):
            return len(records)
        return len(records) - len(footer)

    def _warn(self, lines: _Lines, what: str) -> None:
        if lines.count:
            self.warnings.append(
                f"{self._table.path}: {count_text(lines.count, 'row')} {what} "
                f"(the first is {self._table.unit} {lines.first})"
            )

    def _subset(self, record: Fields) -> str | None:
        cell = record.get(self._subset_column) if self._subset_column else None
        return None if values.is_blank(cell) else _subset_name(str(cell))

    def _paths(self, line: int, record: Fields, subset: str | None) -> list[str]:
        cell = None
        for column in self._columns:
            cell = cell or record.get(column)
        if isinstance(cell, dict) and isinstance(cell.get("bytes"), bytes):
            raise self._table.fault(line, "the video is stored in the list; save the videos as files first")
        written = paths_in(cell, self._path_key)
        if not written and self._table.is_text:
            raise self._table.fault(line, f"'{self._columns[0]}' is empty; name a video, or remove the row")
        if "\0" in "".join(written):
            raise self._table.fault(line, "its path holds a NUL character; correct or remove the row")
        if self._role == "id":
            return [self._by_id(line, each.strip(), record, subset) for each in written]
        return [self._locator.by_path(each) for each in written]

    def _by_id(self, line: int, video_id: str, record: Fields, subset: str | None) -> str:
        stems = [video_id]
        try:
            times = [int(values.number(record.get(each))) for each in self._kinetics_times]
        except ValueError:
            raise self._table.fault(line, "its times are not numbers; write whole seconds") from None
        if times:
            stems.insert(0, f"{video_id}_{times[0]:06}_{times[1]:06}")
        found = self._locator.by_stems(stems)
        if len(found) > 1:
            found = [each for each in found if subset in Path(each).parts] or found
        if len(found) > 1:
            raise self._table.fault(
                line, f"'{video_id}' could be {found[0]} or {found[1]}; give --root the folder that is meant"
            )
        return found[0] if found else self._locator.by_path(f"{stems[0]}.mp4")


def _drop_credentials(fields: Fields) -> None:
    """Cells are carried into manifests, shards and written lists. Only a row's `path` needs its secrets."""
    for column, cell in fields.items():
        if type(cell) not in (int, float) and (type(cell) is not str or ":" in cell):
            fields[column] = without_credentials(cell)


@functools.lru_cache(maxsize=64)
def _subset_name(text: str) -> str:
    text = text.strip()
    return text.lower() if is_subset_name(text) else text


def check_encoding(table: Table, rows: Iterable[ListRow], roles: Mapping[str, str]) -> None:
    """Bytes that are not UTF-8 are right only in the name of a file that exists."""
    for row in rows:
        for column, cell in row.fields.items():
            if not _UNDECODED.search(f"{column}{cell}" if isinstance(cell, str) else _all_text(cell)):
                continue
            if roles.get(column) != "path" or is_url(row.path) or not os.path.lexists(row.path):
                raise table.fault(row.line, "it is not UTF-8 text; save the list as UTF-8")


def _all_text(cell: object) -> str:
    if isinstance(cell, dict):
        cell = list(cell.values())
    return "".join(map(_all_text, cell)) if isinstance(cell, list) else str(cell)
