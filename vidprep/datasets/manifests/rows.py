"""Turns a table's records into rows: one for each video or clip. Those that cannot be used become faults."""

import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from vidprep.datasets.file_kinds import is_video_name
from vidprep.datasets.manifests import spans, values
from vidprep.datasets.manifests.columnar import Columns, map_distinct, repeated, taken, types_in
from vidprep.datasets.manifests.credentials import column_without_credentials
from vidprep.datasets.manifests.formats import known
from vidprep.datasets.manifests.formats.content import UNDECODED
from vidprep.datasets.manifests.locate import Locator
from vidprep.datasets.manifests.manifest import FACTS_COLUMN, Fields, PackedSpan, RecordPage, RowPage, Table
from vidprep.datasets.manifests.names import INNER_TIMES, LOCATING_ROLES, is_subset_name
from vidprep.datasets.manifests.nested import holders_in, paths_in
from vidprep.datasets.manifests.roles import CUTTING_ROLES, may_count_frames
from vidprep.errors import UsageError
from vidprep.storage.locations import is_url
from vidprep.text import count_text

_EXTENSION = re.compile(r"\.\w{2,4}$")
_FOOTER_SAMPLE_ROWS = 50
_LEFT_OUT = "left out for naming no video or clip"
_CUT_ALREADY = "not cut, since the file is named after its times and so is cut already"


class RowMaker:
    """With `is_cut`, vidprep has cut the clips already. With `searches`, paths are matched as ids are."""

    def __init__(
        self,
        table: Table,
        roles: Mapping[str, str],
        named: Mapping[str, str],
        path_key: str | None,
        locator: Locator,
        *,
        is_cut: bool,
        searches: bool,
    ) -> None:
        self._table, self._roles, self._path_key, self._locator = table, roles, path_key, locator
        self._known, column_of = known.of(table), {role: column for column, role in roles.items()}
        self._role = next(role for role in LOCATING_ROLES if role in column_of)
        self._columns = [column for column, role in roles.items() if role == self._role]
        self._subset_column, self._searches = column_of.get("subset"), searches or self._role == "id"
        self._must_cut = any(named.get(role) for role in CUTTING_ROLES)
        self._is_cut = is_cut or (self._known.is_trimmed and not self._must_cut)
        self._spans = spans.SpanReader(roles, named, table.dialect.has_decimal_comma)
        self._clips = next((c for c, role in roles.items() if role in ("clips", "clips_frame")), None)
        self._per_clip = spans.per_clip_columns(table, roles, self._clips) if self._clips else []
        inner = {key: role for key, role in INNER_TIMES.items() if path_key and named.get(role) != ""}
        self.inner_times, self._inner_spans = tuple(inner), spans.SpanReader(inner, {}, False)
        self._notes: dict[str, tuple[int, int]] = {}  # by what is said of rows: the first line, and how many
        self._trimmed = ""  # what to say if a video might be the untrimmed one
        self._doubts = [] if is_cut else self._doubts_about_times()

    def _doubts_about_times(self) -> list[str]:
        table, roles = self._table, self._roles
        for column in self._spans.doubtful_length:
            cause = f"it has a start and no end, and '{column}' could be the clip's or the video's"
            remedy = f"add --column length={column} for the clip's, or --column end= to cut to the end"
            raise UsageError(cause, remedy, path=table.path)
        times = [column for column, role in roles.items() if role in ("start", "end", "clips", "span")]
        seconds, frames = (" ".join(f"--column {roles[c]}{u}={c}" for c in times) for u in ("", "_frame"))
        if times and self._is_cut:
            self._trimmed = (
                f"as it is {table.known}, its videos count as trimmed already; {seconds} cuts them"
            )
            return [self._trimmed] if self._role == "path" else []
        if times and not (self._must_cut or self._is_cut) and all(may_count_frames(table, c) for c in times):
            return [f"its times could be frames, and are read as seconds; add {frames}, or else {seconds}"]
        return []

    def warnings(self) -> list[str]:
        unit, notes = self._table.faults.unit, self._notes.items()
        texts = [f"{count_text(n, 'row')} {what} (the first is {unit} {line})" for what, (line, n) in notes]
        return [f"{self._table.path}: {each}" for each in texts + self._doubts]

    def pages(self, subset: str | None) -> Iterator[RowPage]:
        left = self._count_above_footer()
        for line, _ in self._table.records[left:]:
            self._note("left out as a footer", line)
        for page in self._table.records.pages():
            if left > 0:
                yield self._page(page if len(page) <= left else page.take(range(left)), subset)
            left -= len(page)

    def pages_without_videos(self) -> Iterator[RecordPage]:
        """After `pages`: such records as a fine-tuning file has for text and images."""
        for page in self._table.records.pages() if _LEFT_OUT in self._notes else ():
            cells = enumerate(self._cells(page.fields))
            yield page.take([at for at, cell in cells if not paths_in(cell, self._path_key)])

    def _note(self, what: str, line: int) -> None:
        first, count = self._notes.get(what, (line, 0))
        self._notes[what] = first, count + 1

    def _page(self, records: RecordPage, subset: str | None) -> RowPage:
        """A record gives a row for each of its clips and videos."""
        faults, known_faults = self._table.faults, len(self._table.faults.found)
        cells = records.fields.column(self._subset_column)
        subsets: Sequence[str | None] = map_distinct(lambda cell: _subset(cell) or subset, cells)
        paths = self._paths(records, subsets)
        clips, places, per_clip = self._clips_in(records, paths)
        paths, subsets = taken(paths, places), taken(subsets, places)
        places = repeated(list(map(len, paths)))
        rows, parts = clips.take(places), [0] * len(places)
        if rows.lines != records.lines:
            parts = [part for _, same in itertools.groupby(rows.lines) for part, _ in enumerate(same)]
            rejected = (each.line for each in faults.found[known_faults:])
            for line in sorted(set(records.lines).difference(rows.lines, rejected)):
                self._note(_LEFT_OUT, line)
        videos, errors = list(itertools.chain.from_iterable(paths)), dict[int, UsageError]()
        found = [None] * len(rows) if self._is_cut else self._spans_to_cut(rows, videos, parts, errors)
        for at, (_, cells_of_row) in enumerate(rows if self._table.has_stray_bytes else ()):
            # Bytes that are not UTF-8 are right only in the name of a file that exists.
            names = self._columns if self._role == "path" and os.path.lexists(videos[at]) else ()
            others = [[column, cell] for column, cell in cells_of_row.items() if column not in names]
            if UNDECODED.search("".join(map(str, values.leaves(others)))):
                errors[at] = UsageError("it is not UTF-8 text", "save the manifest as UTF-8")
        for at, error in errors.items():
            faults.add(rows.lines[at], error.cause, error.remedy, videos[at])
        # Cells are carried into output manifests and shards. Only a row's `path` needs its secrets.
        fields = rows.fields.without([FACTS_COLUMN])
        fields.cells.update({name: column_without_credentials(each) for name, each in fields.cells.items()})
        rest = parts, taken(per_clip, places), rows.fields.column(FACTS_COLUMN)
        page = RowPage(videos, found, taken(subsets, places), rows.lines, fields, *rest)
        return page.take([at for at in range(len(page)) if at not in errors]) if errors else page

    def _clips_in(
        self, page: RecordPage, paths: Sequence[list[str]]
    ) -> tuple[RecordPage, Sequence[int], Sequence[tuple[str, ...]]]:
        """A record for each clip, the place of its own in `page`, and its fields that came out of lists."""
        if self._clips is None:
            return page, range(len(page)), [()] * len(page)
        clips: list[Any] = []
        for at, (line, fields) in enumerate(page):
            try:
                clips += [(at, *each) for each in spans.clips_of(fields, self._clips, self._per_clip)]
            except UsageError as error:
                self._table.faults.add(line, error.cause, error.remedy, *paths[at][:1])
        places, records, per_clip = ([each[part] for each in clips] for part in range(3))
        return RecordPage(taken(page.lines, places), Columns.of(records)), places, per_clip

    def _spans_to_cut(
        self, rows: RecordPage, videos: list[str], parts: list[int], errors: dict[int, UsageError]
    ) -> list[PackedSpan]:
        """Times beside a video inside a message come before those of its row. It adds to `errors`."""
        found, rest = self._spans.plain_spans(rows.fields)
        cells, inner = self._cells(rows.fields), dict[int, Fields]()
        for at, cell in enumerate(cells if self.inner_times else ()):
            holders = holders_in(cell, self._path_key or "")
            if not (holder := holders[parts[at] % len(holders)]).keys().isdisjoint(self.inner_times):
                inner[at] = holder
        for at in sorted({*rest, *inner}):
            reader, fields = (self._inner_spans, inner[at]) if at in inner else (self._spans, rows.fields[at])
            try:
                found[at] = reader.span_of(fields)
            except UsageError as error:
                found[at], errors[at] = None, error
            if found[at] and at not in inner and reader.lacks_start(fields):
                self._note("cut from the first frame, for having an end and no start", rows.lines[at])
        may_be_cut = not self._must_cut and any(found) and spans.may_be_named_after_times(videos)
        for at in itertools.compress(range(len(found)), found):
            if type(cells[at]) is not str and at not in inner and paths_in(cells[at], self._path_key)[1:]:
                errors[at] = UsageError("it has times and several videos", "give each video its own row")
            elif may_be_cut and spans.is_named_after(videos[at], found[at]):
                found[at] = None
                self._note(_CUT_ALREADY, rows.lines[at])
        return found

    def _count_above_footer(self) -> int:
        """A spreadsheet's totals and notes come last, and are no file name where all the others are."""
        records, locator = self._table.records, self._locator
        last = records[-_FOOTER_SAMPLE_ROWS:] if self._table.dialect.is_text and self._role == "path" else ()
        cells = [fields[self._columns[0]].strip() for _, fields in last]
        footer = list(itertools.dropwhile(lambda each: _EXTENSION.search(each) or is_url(each), cells))
        rows = (not e or "/" in e or _EXTENSION.search(e) or locator.has(locator.by_path(e)) for e in footer)
        return len(records) if footer == cells or any(rows) else len(records) - len(footer)

    def _cells(self, fields: Columns) -> Sequence[Any]:
        cells, *others = map(fields.column, self._columns)
        for other in others:
            cells = [a or b for a, b in zip(cells, other, strict=True)]
        return cells

    def _paths(self, records: RecordPage, subsets: Sequence[str | None]) -> Sequence[list[str]]:
        """A record that is rejected has none."""
        cells = self._cells(records.fields)
        is_plain = types_in(cells) == {str} and all(map(str.strip, cells)) and "\0" not in "".join(cells)
        if is_plain and not (self._searches or self._path_key):
            return [[each] for each in self._locator.by_paths(cells)]
        paths = [paths_in(cell, self._path_key) for cell in cells]
        for at, ((line, fields), cell, names) in enumerate(zip(records, cells, paths, strict=True)):
            try:
                if isinstance(cell, dict) and isinstance(cell.get("bytes"), bytes):
                    raise UsageError("the video is stored in the manifest", "save the videos as files first")
                if not names and self._table.dialect.is_text:
                    raise UsageError(f"'{self._columns[0]}' is empty", "name a video, or remove the row")
                if "\0" in "".join(names):
                    raise UsageError("its path holds a NUL character", "correct or remove the row")
                paths[at] = [self._locate(each, fields, subsets[at]) for each in names]
            except UsageError as error:
                paths[at] = []
                self._table.faults.add(line, error.cause, error.remedy)
        return paths

    def _locate(self, name: str, fields: Fields, subset: str | None) -> str:
        if not self._searches:
            return self._locator.by_path(name)
        folder, file_name = os.path.split(name := name.strip())
        stem = os.path.splitext(file_name)[0] if is_video_name(file_name) else name
        stems = self._known.stems(stem, fields)
        found = self._locator.search(stems, (subset, fields.get("label"), os.path.basename(folder)))
        if found and self._trimmed and stems[0] not in found:
            self._doubts = [self._trimmed]
        return found or self._locator.by_path(name if self._role == "path" else f"{stems[0]}.mp4")


def _subset(cell: object) -> str | None:
    text = None if values.is_blank(cell) else str(cell).strip()
    return text.lower() if text and is_subset_name(text) else text
