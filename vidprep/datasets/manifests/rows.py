"""Turns a table's records into rows: one for each video or clip."""

import dataclasses
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from vidprep.datasets.manifests import values
from vidprep.datasets.manifests.columnar import map_distinct, repeated, taken, types_in
from vidprep.datasets.manifests.credentials import column_without_credentials
from vidprep.datasets.manifests.locate import Locator
from vidprep.datasets.manifests.manifest import (
    FACTS_COLUMN,
    Fields,
    ManifestRow,
    PackedSpan,
    RecordPage,
    RowPage,
    Table,
)
from vidprep.datasets.manifests.names import is_subset_name, squeezed
from vidprep.datasets.manifests.nested import paths_in
from vidprep.datasets.manifests.roles import CUTTING_ROLES
from vidprep.datasets.manifests.spans import SpanReader, is_named_after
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
        self._left_out, self._named_after, self._startless = _Lines(), _Lines(), _Lines()

    def pages(self, subset: str | None, *, is_cut: bool) -> Iterator[RowPage]:
        """`is_cut` says that the manifest describes clips which vidprep has cut already."""
        table = self._table
        is_trimmed = bool(self._kinetics_times) and not self._must_cut
        if not is_cut:
            self._spans.check_length()
        footer = _Lines()
        count = left = self._count_above_footer()
        for line, _ in table.records[count:]:
            footer.add(line)
        self._warn(footer, "left out as a footer")
        for page in table.records.pages():
            if left > 0:
                records = page if len(page) <= left else page.take(range(left))
                yield self._page(records, subset, has_spans=not (is_cut or is_trimmed))
            left -= len(page)
        if self._left_out.count == count:
            raise UsageError("it lists no videos", "check that it is the right file", path=table.path)
        self._warn(self._left_out, "left out for naming no video or clip")
        self._warn(
            self._named_after, "not cut, since the file is named after its times and so is cut already"
        )
        self._warn(self._startless, "cut from the first frame, for having an end and no start")
        if is_trimmed and not is_cut and self._role == "path":
            self.warnings.append(
                f"{table.path}: it has Kinetics' columns, so its videos count as trimmed already; "
                f"to cut them add --column start={self._kinetics_times[0]}"
            )

    def _page(self, records: RecordPage, subset: str | None, *, has_spans: bool) -> RowPage:
        """A record gives a row for each of its clips and videos."""
        cells = records.fields.column(self._subset_column)
        subsets: Sequence[str | None] = map_distinct(lambda cell: _subset(cell) or subset, cells)
        paths = self._paths(records, subsets)
        clips, places, per_clip = self._spans.clips(records)
        paths, subsets = taken(paths, places), taken(subsets, places)
        spans = self._spans_to_cut(clips, paths) if has_spans else [None] * len(clips)
        places = repeated(list(map(len, paths)))
        rows = clips.take(places)
        parts = [0] * len(rows)
        if rows.lines != records.lines:
            parts = [part for _, same in itertools.groupby(rows.lines) for part, _ in enumerate(same)]
            for line in sorted(set(records.lines).difference(rows.lines)):
                self._left_out.add(line)
        # Cells are carried into output manifests and shards. Only a row's `path` needs its secrets.
        fields = rows.fields.without([FACTS_COLUMN]) if FACTS_COLUMN in rows.fields.cells else rows.fields
        cleaned = {name: column_without_credentials(each) for name, each in fields.cells.items()}
        return RowPage(
            list(itertools.chain.from_iterable(paths)),
            taken(spans, places),
            taken(subsets, places),
            rows.lines,
            dataclasses.replace(fields, cells=cleaned),
            parts,
            taken(per_clip, places),
            rows.fields.column(FACTS_COLUMN),
        )

    def _spans_to_cut(self, clips: RecordPage, paths: Sequence[list[str]]) -> list[PackedSpan]:
        spans = self._spans.spans(clips)
        for at in itertools.compress(range(len(spans)), spans):
            if len(paths[at]) > 1:
                message = "it has times and several videos; give each video its own row"
                raise self._table.fault(clips.lines[at], message)
            if paths[at] and not self._must_cut and is_named_after(paths[at][0], spans[at]):
                spans[at] = None
                self._named_after.add(clips.lines[at])
        for at in self._spans.startless(clips, spans):
            self._startless.add(clips.lines[at])
        return spans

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

    def _paths(self, records: RecordPage, subsets: Sequence[str | None]) -> Sequence[list[str]]:
        cells, *others = map(records.fields.column, self._columns)
        for other in others:
            cells = [a or b for a, b in zip(cells, other, strict=True)]
        paths = [paths_in(cell, self._path_key) for cell in cells]
        if not all(paths) or dict in types_in(cells) or "\0" in "".join(itertools.chain(*paths)):
            for each in zip(records.lines, cells, paths, strict=True):
                self._check_paths(*each)
        if self._role == "id":
            return [
                [self._by_id(line, each.strip(), record, subset) for each in ids]
                for (line, record), ids, subset in zip(records, paths, subsets, strict=True)
            ]
        by_path = self._locator.by_path
        return [[by_path(each[0])] if len(each) == 1 else list(map(by_path, each)) for each in paths]

    def _check_paths(self, line: int, cell: Any, written: list[str]) -> None:
        if isinstance(cell, dict) and isinstance(cell.get("bytes"), bytes):
            raise self._table.fault(
                line, "the video is stored in the manifest; save the videos as files first"
            )
        if not written and self._table.is_text:
            raise self._table.fault(line, f"'{self._columns[0]}' is empty; name a video, or remove the row")
        if "\0" in "".join(written):
            raise self._table.fault(line, "its path holds a NUL character; correct or remove the row")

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


def _subset(cell: object) -> str | None:
    if values.is_blank(cell):
        return None
    text = str(cell).strip()
    return text.lower() if is_subset_name(text) else text


def check_encoding(table: Table, rows: Iterable[ManifestRow], roles: Mapping[str, str]) -> None:
    """Bytes that are not UTF-8 are right only in the name of a file that exists."""
    for row in rows:
        for column, cell in row.fields.items():
            if not _UNDECODED.search(f"{column}{cell}" if isinstance(cell, str) else _all_text(cell)):
                continue
            if roles.get(column) != "path" or is_url(row.path) or not os.path.lexists(row.path):
                raise table.fault(row.line, "it is not UTF-8 text; save the manifest as UTF-8")


def _all_text(cell: object) -> str:
    if isinstance(cell, dict):
        cell = list(cell.values())
    return "".join(map(_all_text, cell)) if isinstance(cell, list) else str(cell)
