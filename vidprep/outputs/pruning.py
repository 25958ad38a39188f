"""Finds the outputs whose source or row is gone, and removes them on request (docs/transcoding.md).

Several datasets can share an output folder, so a run judges only the rows that came from its own manifests
and folders, and only from those in which something succeeded: an unmounted disk looks like deleted files.
"""

import contextlib
import os
import posixpath
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from vidprep.datasets.items import IMAGES_EXTENSION, Job
from vidprep.datasets.search import METADATA_NAMES, VIDEO_EXTENSIONS
from vidprep.datasets.table import ItemTable
from vidprep.errors import VidprepError, VidprepWarning
from vidprep.output_manifest.manifest import OutputManifest
from vidprep.output_manifest.rows import Row
from vidprep.outputs.identity import path_digest
from vidprep.outputs.input_guard import InputGuard
from vidprep.outputs.output import OutputKind
from vidprep.storage import files
from vidprep.storage.database import from_blob, open_scratch, to_blob
from vidprep.storage.locations import absolute, is_url, join, relative
from vidprep.text import count_text

# `earlier` loses the rows that this run states again. `kept` has the outputs that something still asks for.
_SCHEMA = """
CREATE TABLE earlier (source, output, list, is_ok, stem);
CREATE INDEX by_stem ON earlier (stem);
CREATE INDEX by_source ON earlier (source);
CREATE TABLE kept (output PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE sources (source PRIMARY KEY, has_own_item, is_ok) WITHOUT ROWID;
CREATE TABLE stale (source, output, list, is_ok, source_now)
"""
_OUTPUT_ENDING = re.compile(r"(_[0-9]{6,}-[0-9]{6,})?(\.mp4|\.mkv)?$")
_SOURCE_ENDINGS = ("", *VIDEO_EXTENSIONS, *(each.upper() for each in VIDEO_EXTENSIONS))


class Pruned(NamedTuple):
    source: str
    output: str  # its location
    error: VidprepError | None  # if it had to stay


class StaleRows:
    """Keeps its tables on disk, as there may be millions of rows."""

    def __init__(self, manifest: OutputManifest, table: ItemTable) -> None:
        self.manifest = manifest
        self._lists = {each.name for each in table.manifests}
        self._folders = [str(absolute(each)) for each in table.searched_folders]
        self._live_lists, self._live_folders, self._tops = set[str](), set[str](), set[str]()
        self._moves: dict[str, str] = {}  # from the top of a tree of sources to where it is now
        self._database = open_scratch(_SCHEMA)
        self._database.executemany(
            "INSERT INTO earlier VALUES (?, ?, ?, ?, ?)",
            (
                (*_key(row), row["status"] == "ok", to_blob(_stem(row["output"])))
                for row in manifest.earlier_rows()
            ),
        )

    def close(self) -> None:
        self._database.close()

    def restate(self, job: Job, rows: Sequence[Row]) -> tuple[bool, list[Row]]:
        """Takes a job's new rows. Returns whether it had failed before, and the rows that they supersede.

        Those gave one of its outputs the labels of a manifest that no longer names it.
        """
        run, source = self._database.execute, rows[0]["source"]
        is_ok = all(row["status"] == "ok" for row in rows)
        lists, outputs = {row.get("list") for row in rows}, {row["output"] for row in rows}
        stated = {(row["output"], row.get("list")) for row in rows}
        run("REPLACE INTO sources VALUES (?, ?, ?)", (to_blob(source), None in lists, is_ok))
        self._database.executemany("REPLACE INTO kept VALUES (?)", ([to_blob(each)] for each in outputs))
        name = job.input.name.removesuffix(IMAGES_EXTENSION)
        if any(row["status"] == "ok" for row in rows):
            self._live_lists.update(filter(None, lists))
            self._live_folders.update(each for each in self._folders if relative(source, each) is not None)
            self._tops.update([source.removesuffix(name)] if source.endswith(name) else [])
        had_failed, superseded = False, []
        query = "SELECT rowid, source, output, list, is_ok FROM earlier WHERE stem = ? OR source = ?"
        for number, *key, was_ok in run(query, (to_blob(_stem(job.name)), to_blob(source))).fetchall():
            row = _row(*key)
            is_own, list_name = row["source"] == source, row.get("list")
            if not was_ok:
                if not (is_own and list_name in lists):
                    continue
                had_failed = True
            elif not is_ok:  # its outputs may be the only good copies
                run("REPLACE INTO kept VALUES (?)", [key[1]])
            elif row["output"] not in outputs:
                continue
            elif (row["output"], list_name) not in stated and self._is_own_list(list_name, source):
                superseded.append(row)
            elif not is_own and row["source"].endswith(name) and source.endswith(name):
                self._moves[row["source"].removesuffix(name)] = source.removesuffix(name)
            run("DELETE FROM earlier WHERE rowid = ?", [number])
        return had_failed, superseded

    def gone_sources_named(self, name: str) -> list[str]:
        """The searched folders' whose outputs had this name, as when `a.mov` has replaced `a.avi`."""
        found = self._database.execute(
            "SELECT DISTINCT source FROM earlier WHERE stem = ?", [to_blob(_stem(name))]
        )
        sources = (from_blob(each) for (each,) in found)
        return [each for each in sources if _is_under(each, self._folders) and is_gone(each)]

    def rows(self) -> Iterator[tuple[Row, str, bool]]:
        """Each stale row, with its source's place today, and whether it is the last to name an output."""
        run = self._database.execute
        for *key, is_ok in run("SELECT source, output, list, is_ok FROM earlier"):
            row = _row(*key)
            if self._is_stale(now := self._after_move(row["source"]), row.get("list")):
                run("INSERT INTO stale VALUES (?, ?, ?, ?, ?)", (*key, is_ok, to_blob(now)))
            elif is_ok:
                run("REPLACE INTO kept VALUES (?)", [key[1]])
        for *key, is_ok, now in run("SELECT * FROM stale ORDER BY output"):
            is_last = is_ok and run("INSERT OR IGNORE INTO kept VALUES (?)", [key[1]]).rowcount > 0
            yield _row(*key), from_blob(now), is_last

    def unrecorded(self, kind: OutputKind, folder: str) -> Iterator[Row]:
        """After `rows`: the stale outputs whose rows a kill lost. Each knows its source by a digest."""
        for name in kind.find(folder):
            if self._database.execute("SELECT 1 FROM kept WHERE output = ?", [to_blob(name)]).fetchone():
                continue
            digest = kind.source_path_digest(join(folder, name))
            sources = (top + _stem(name) + ending for top in self._tops for ending in _SOURCE_ENDINGS)
            source = digest and next((each for each in sources if path_digest(each) == digest), None)
            if source and self._is_stale(source, None):
                yield {"source": source, "output": name}

    def _is_stale(self, source: str, list_name: str | None) -> bool:
        query = "SELECT has_own_item, is_ok FROM sources WHERE source = ?"
        has_own_item, is_ok = self._database.execute(query, [to_blob(source)]).fetchone() or (None, None)
        if is_ok is not None and not is_ok:
            return False
        if list_name in self._lists:
            return list_name in self._live_lists or self._is_searched(source)
        if list_name is not None and not self._is_own_list(list_name, source):
            return False
        return bool(has_own_item) or (self._is_searched(source) and (bool(is_ok) or is_gone(source)))

    def _is_own_list(self, name: str | None, source: str) -> bool:
        """One of this run's, or the metadata file that a searched folder had."""
        was_metadata = name is not None and posixpath.basename(name).lower() in METADATA_NAMES
        return name in self._lists or (was_metadata and self._is_searched(source))

    def _is_searched(self, source: str) -> bool:
        return _is_under(source, self._live_folders)

    def _after_move(self, source: str) -> str:
        old = next((each for each in self._moves if source.startswith(each)), None)
        return self._moves[old] + source.removeprefix(old) if old and is_gone(source) else source


def warn_of(stale: StaleRows, folder: str, *, dry_run: bool) -> None:
    count, first = 0, None
    for row, source_now, is_last in stale.rows():
        count, first = count + is_last, first or (row["output"] if is_last else None)
        if source_now != row["source"] and not dry_run:  # or the next run could not tell that it is its own
            for whole in _recorded(stale.manifest, row):
                stale.manifest.add([whole | {"source": source_now}])
    if count:
        text = (
            f"{folder}: the source or row of {count_text(count, 'output')} is gone or has changed "
            f"(the first is {first}), and such outputs stay in the dataset; "
            "--prune removes them, and with --dry-run lists them"
        )
        warnings.warn(text, VidprepWarning, stacklevel=4)


def prune(
    stale: StaleRows, kind: OutputKind, folder: str, inputs: InputGuard, *, dry_run: bool
) -> Iterator[Pruned]:
    """A file goes before its row, so that the run after a kill finds what is left to do."""

    def remove(row: Row) -> Pruned:
        location = join(folder, row["output"])
        try:
            if inputs.is_input(location):
                raise VidprepError("it is an input, so it is not pruned", "move it", path=location)
            if not dry_run:
                kind.remove(location, next(iter(_recorded(stale.manifest, row)), row))
                _remove_empty_folders(folder, row["output"])
        except VidprepError as error:
            return Pruned(row["source"], str(location), error)
        return Pruned(row["source"], str(location), None)

    for row, _, is_last in stale.rows():
        pruned = remove(row) if is_last else None
        if not dry_run and not (pruned and pruned.error):
            stale.manifest.remove([row])
        if pruned:
            yield pruned
    yield from map(remove, list(stale.unrecorded(kind, folder)))


def _recorded(manifest: OutputManifest, row: Row) -> list[Row]:
    return [each for each in manifest.written_from(row["source"]) if _key(each) == _key(row)]


def _remove_empty_folders(folder: str, name: str) -> None:
    """An empty class folder would still count as a class for other loaders."""
    with contextlib.suppress(OSError):
        for each in () if is_url(folder) else Path(name).parents[:-1]:
            os.rmdir(Path(folder, each))


def _is_under(source: str, folders: Iterable[str]) -> bool:
    return any(relative(source, each) is not None for each in folders)


def is_gone(source: str) -> bool:
    """Certainly, and not only out of reach, as behind a link to an unmounted disk."""
    if is_url(source):
        with contextlib.suppress(VidprepError):
            return files.stat(source) is None
        return False
    try:
        os.lstat(source)
    except (FileNotFoundError, NotADirectoryError):
        return not any(each.is_symlink() and not each.exists() for each in Path(source).parents)
    except (OSError, ValueError):
        pass
    return False


def _stem(output: str) -> str:
    """The same for a video's whole output and for its clips."""
    return _OUTPUT_ENDING.sub("", output, count=1)


def _key(row: Row) -> tuple[bytes, bytes, bytes | None]:
    return to_blob(row["source"]), to_blob(row["output"]), to_blob(row["list"]) if row.get("list") else None


def _row(source: bytes, output: bytes, list_name: bytes | None) -> Row:
    row = {"source": from_blob(source), "output": from_blob(output)}
    return row if list_name is None else row | {"list": from_blob(list_name)}
