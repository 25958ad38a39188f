"""Finds the rows of an output manifest that a run no longer asks for.

Several datasets can share an output folder, so a run judges only the rows that came from its own manifests
and folders, and only from those in which something succeeded: an unmounted disk looks like deleted files.
"""

import contextlib
import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from vidprep.datasets.file_kinds import VIDEO_EXTENSIONS
from vidprep.datasets.items import IMAGES_EXTENSION, Job
from vidprep.datasets.manifests.manifest import Manifest
from vidprep.datasets.search import METADATA_NAMES
from vidprep.datasets.table import ItemTable
from vidprep.errors import VidprepError
from vidprep.output_manifest.rows import FILTERED, Row
from vidprep.outputs.identity import path_digest
from vidprep.storage import files
from vidprep.storage.database import from_blob, open_scratch, to_blob
from vidprep.storage.locations import absolute, is_url, relative

# `earlier` loses the rows that this run states again. `asked` has the outputs that some row still asks for.
_SCHEMA = """
CREATE TABLE earlier (source, output, list, list_source, content, cut, is_ok, stem);
CREATE TABLE asked (output PRIMARY KEY, by_this_run) WITHOUT ROWID;
CREATE TABLE sources (source PRIMARY KEY, stem, content, has_own_item) WITHOUT ROWID;
CREATE TABLE failures (stem, source, cut);
CREATE INDEX failures_by_stem ON failures (stem);
CREATE INDEX failures_by_source ON failures (source);
CREATE TABLE filtered (output PRIMARY KEY, source, list) WITHOUT ROWID;
CREATE TABLE stale (source, output, list, list_source, content, cut, is_ok)
"""
_COLUMNS = "source, output, list, list_source, content, cut, is_ok"
_OUTPUT_ENDING = re.compile(r"(_[0-9]{6,}-[0-9]{6,})?(\.mp4|\.mkv)?$")
_SOURCE_ENDINGS = ("", *VIDEO_EXTENSIONS, *(each.upper() for each in VIDEO_EXTENSIONS))


class Brief(NamedTuple):
    """As much of a row as it takes to judge it. What it lacks is empty."""

    source: str
    output: str
    list: str = ""
    list_source: str = ""
    content: str = ""  # the source's digest
    cut: str = ""
    is_ok: bool = True

    @classmethod
    def of(cls, row: Row) -> "Brief":
        cut, content = row.get("cut", {}), row.get("source_digest") or row.get("source_fingerprint", "")
        names = row["source"], row["output"], row.get("list") or "", row.get("list_source", "")
        return cls(*names, content, f"{cut.get('span')} {cut.get('segment')}", row["status"] == "ok")

    def key(self) -> Row:
        return {"source": self.source, "output": self.output} | ({"list": self.list} if self.list else {})


class Stale(NamedTuple):
    row: Brief
    is_last: bool  # no other row asks for its output
    is_restated: bool  # this run has its own row for that output


class StaleRows:
    """Keeps its tables on disk, as there may be millions of rows."""

    def __init__(self, earlier_rows: Iterable[Row], table: ItemTable) -> None:
        self._manifests = {each.name: list_source_of(each) for each in table.manifests}
        self._folders = [str(absolute(each)) for each in table.searched_folders]
        self._live_lists, self._live_folders, self._tops = set[str](), set[str](), set[str]()
        self._moved_sources = Counter[tuple[str, str]]()  # by the tops of the old tree and the new
        self._moves: dict[str, str] = {}
        self._database = open_scratch(_SCHEMA)
        self._run = self._database.execute
        briefs = map(Brief.of, earlier_rows)
        self._database.executemany(
            "INSERT INTO earlier VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            ((*_stored(each), to_blob(_stem(each.output))) for each in briefs),
        )
        self._run("CREATE INDEX by_stem ON earlier (stem)")
        self._run("CREATE INDEX by_source ON earlier (source)")

    def close(self) -> None:
        self._database.close()

    def restate(
        self, job: Job, rows: Sequence[Row], *, is_readable: bool, is_same: bool
    ) -> tuple[bool, list[Row]]:
        """Takes a job's new rows. Returns whether it had failed before, and the rows that they supersede.

        Those gave one of its outputs the labels of a manifest that no longer names it. `is_same` tells that
        the rows are all as before, which is the common case.
        """
        new, stem = [Brief.of(each) for each in rows], to_blob(_stem(job.name))
        filtered = {each for each, row in zip(new, rows, strict=True) if row["status"] == FILTERED}
        good, source = [each for each in new if each.is_ok or each in filtered], new[0].source
        outputs, lists, stated = {e.output for e in good}, {e.list for e in new}, {e[1:3] for e in new}
        content, name = good[0].content if good else None, job.input.name.removesuffix(IMAGES_EXTENSION)
        top = source.removesuffix(name) if source.endswith(name) else None
        values = to_blob(source), stem, content and to_blob(content), "" in lists
        self._run("REPLACE INTO sources VALUES (?, ?, ?, ?)", values)
        asked = ([to_blob(each.output)] for each in new if each.is_ok)
        self._database.executemany("REPLACE INTO asked VALUES (?, 1)", asked)
        left_out = ([*map(to_blob, (each.output, each.source, each.list))] for each in filtered)
        self._database.executemany("REPLACE INTO filtered VALUES (?, ?, ?)", left_out)
        failed = (each for each in new if not each.is_ok and each not in filtered)
        for cut in {to_blob(each.cut) if is_readable else None for each in failed}:
            self._run("INSERT INTO failures VALUES (?, ?, ?)", (stem, to_blob(source), cut))
        if good:
            self._live_lists.update(each.list for each in good)
            waiting = (each for each in self._folders if each not in self._live_folders)
            self._live_folders.update([each for each in waiting if relative(source, each) is not None])
            self._tops.update([top] if top else [])
        if is_same:
            removed = self._run("DELETE FROM earlier WHERE source = ?", [to_blob(source)]).rowcount
            return removed > len(rows), []
        had_failed, superseded, old_tops = False, [], set()
        query = f"SELECT rowid, {_COLUMNS} FROM earlier WHERE stem = ? OR source = ?"
        for number, *columns in self._run(query, (stem, to_blob(source))).fetchall():
            row = _loaded(columns)
            if not row.is_ok:
                if row.source != source or row.list not in lists:
                    continue
                had_failed = True
            elif row.output not in outputs:
                continue
            elif row.list and row[1:3] not in stated:
                if not self._is_of_own_manifest(row):
                    continue
                superseded.append(row.key())
            elif row.source != source and row.source.endswith(name) and self._is_same(row, rows):
                old_tops.add(row.source.removesuffix(name))
            self._run("DELETE FROM earlier WHERE rowid = ?", [number])
        self._moved_sources.update((each, top) for each in old_tops if top)
        return had_failed, superseded

    def gone_sources_named(self, name: str) -> list[str]:
        """The searched folders' whose outputs had this name, as when `a.mov` has replaced `a.avi`."""
        return [each for each in self.sources_named(name) if _is_under(each, self._folders) and is_gone(each)]

    def sources_named(self, name: str) -> list[str]:
        """Those whose outputs had this name, until a job of that name is restated."""
        found = self._run("SELECT DISTINCT source FROM earlier WHERE stem = ?", [to_blob(_stem(name))])
        return [from_blob(each) for (each,) in found]

    def __iter__(self) -> Iterator[Stale]:
        """Once, after the last job."""
        self._run("CREATE INDEX by_content ON sources (content)")
        self._moves = {
            old: new for (old, new), count in self._moved_sources.items() if self._is_most(old, count)
        }
        for columns in self._run(f"SELECT {_COLUMNS} FROM earlier"):
            if self._is_stale(self.after_move(row := _loaded(columns))):
                self._run("INSERT INTO stale VALUES (?, ?, ?, ?, ?, ?, ?)", columns)
            elif row.is_ok:
                self._ask(row.output)
        for row in map(_loaded, self._run("SELECT * FROM stale ORDER BY output")):
            query = "SELECT 1 FROM asked WHERE output = ? AND by_this_run"
            is_restated = self._has(query, to_blob(row.output))
            yield Stale(row, row.is_ok and self._ask(row.output), is_restated)

    def filtered(self) -> Iterator[Brief]:
        """Once, after iterating: what this run's filters left out, and no other row asks for."""
        for columns in self._run("SELECT source, output, list FROM filtered ORDER BY output"):
            source, output, manifest = map(from_blob, columns)
            if self._ask(output):
                yield Brief(source, output, manifest)

    def is_unasked(self, output: str) -> bool:
        """After iterating: whether no row names it, as when a kill lost that."""
        return not self._has("SELECT 1 FROM asked WHERE output = ?", to_blob(output))

    def stale_row_for(self, output: str, source_path_digest: str | None) -> Brief | None:
        """For an output without one, which knows its source only by a digest of the path."""
        sources = (top + _stem(output) + ending for top in self._tops for ending in _SOURCE_ENDINGS)
        source = source_path_digest and next(
            (e for e in sources if path_digest(e) == source_path_digest), None
        )
        return row if source and self._is_stale(row := Brief(source, output)) else None

    def after_move(self, row: Brief) -> Brief:
        """With the places that its source and manifest have now, if their tree was moved or copied."""
        old = next((each for each in self._moves if row.source.startswith(each)), None)
        if old is None:
            return row
        source, manifest = (
            self._moves[old] + each.removeprefix(old) if each.startswith(old) else each
            for each in (row.source, row.list_source)
        )
        return row._replace(source=source, list_source=manifest)

    def is_of_a_wider_tree(self, row: Brief) -> bool:
        """This run names its source from a folder further down, and so without its class."""
        found = self._run("SELECT stem FROM sources WHERE source = ?", [to_blob(row.source)]).fetchone()
        return found is not None and _stem(row.output).endswith(f"/{from_blob(found[0])}")

    def _is_stale(self, row: Brief) -> bool:
        query = "SELECT has_own_item FROM sources WHERE source = ?"
        in_run = self._run(query, [to_blob(row.source)]).fetchone()
        # The outputs of a source that fails may be the only good copies. In a moved tree it has a new path.
        column, value = ("source", row.source) if in_run else ("stem", _stem(row.output))
        query = f"SELECT 1 FROM failures WHERE {column} = ? AND coalesce(cut = ?, 1)"
        if row.is_ok and self._has(query, to_blob(value), to_blob(row.cut)):
            return False
        if row.list:
            return self._is_of_own_manifest(row) or bool(
                in_run and row.list_source and is_gone(row.list_source)
            )
        if in_run:
            return bool(in_run[0]) or _is_under(row.source, self._live_folders)
        was_moved = self._has("SELECT 1 FROM sources WHERE content = ?", to_blob(row.content))
        return (was_moved or _is_under(row.source, self._live_folders)) and is_gone(row.source)

    def _is_of_own_manifest(self, row: Brief) -> bool:
        """One of this run's, or a metadata file that a searched folder had."""
        own = self._manifests.get(row.list)
        if not row.list_source:  # it came from a pipe, from memory or from an earlier release
            return row.list in self._live_lists and _is_under(row.source, self._tops)
        if posixpath.basename(row.list).lower() in METADATA_NAMES and _is_under(
            row.list_source, self._live_folders
        ):
            return True
        return row.list_source == own and row.list in self._live_lists

    def _is_most(self, old_top: str, moved_count: int) -> bool:
        """Two datasets can have a few files in common."""
        query = "SELECT count(DISTINCT source) FROM earlier WHERE is_ok AND source >= ? AND source < ?"
        left = self._run(query, (to_blob(old_top), to_blob(old_top) + b"\xff")).fetchone()[0]
        return bool(moved_count > left)

    @staticmethod
    def _is_same(old: Brief, rows: Sequence[Row]) -> bool:
        return any(old.content in (row.get("source_digest"), row.get("source_fingerprint")) for row in rows)

    def _ask(self, output: str) -> bool:
        """Whether nothing had asked for it yet."""
        return self._run("INSERT OR IGNORE INTO asked VALUES (?, 0)", [to_blob(output)]).rowcount > 0

    def _has(self, query: str, *values: object) -> bool:
        return self._run(query, values).fetchone() is not None


def list_source_of(manifest: Manifest) -> str:
    """Where it is, which tells it from another dataset's of the same name. Empty if it is no file."""
    location = str(absolute(os.fspath(manifest.path)))
    return location if is_url(location) or os.path.isfile(location) else ""


def is_gone(source: str) -> bool:
    """Certainly, and not only out of reach, as behind a link to an unmounted disk."""
    if is_url(source):
        with contextlib.suppress(VidprepError):
            return files.stat(source) is None
        return False
    try:
        os.lstat(source)
    except (FileNotFoundError, NotADirectoryError):
        return not any(each.is_symlink() and not any(each.glob("*")) for each in Path(source).parents)
    except (OSError, ValueError):
        pass
    return False


def _is_under(source: str, folders: Iterable[str]) -> bool:
    return any(relative(source, each) is not None for each in folders)


def _stem(output: str) -> str:
    """The same for a video's whole output and for its clips."""
    return _OUTPUT_ENDING.sub("", output, count=1)


def _stored(row: Brief) -> tuple[object, ...]:
    return *map(to_blob, row[:-1]), row.is_ok


def _loaded(columns: Sequence[bytes]) -> Brief:
    return Brief._make([*map(from_blob, columns[:-1]), bool(columns[-1])])
