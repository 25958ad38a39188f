"""`manifest.jsonl`, the record of an output folder (docs/transcoding.md).

Several runs can share a folder or a prefix, so each keeps its rows in a journal of its own. Journals are
merged into the manifest from time to time and at the end.
"""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self

from vidprep.output_manifest.folder_journal import FolderJournal
from vidprep.output_manifest.merging import RowsBySource
from vidprep.output_manifest.rows import FORMAT_VERSION, REMOVED, Row, read_rows
from vidprep.output_manifest.store_journal import PARTS_FOLDER, StoreJournal
from vidprep.storage.atomic import output_errors
from vidprep.storage.database import scratch_errors
from vidprep.storage.files import is_folder, local_copy, stat
from vidprep.storage.locations import StrPath, is_url, join, location_of

MANIFEST_NAME = "manifest.jsonl"

_MERGE_INTERVAL_SECONDS = 60.0
_MAX_SHARE_SPENT_MERGING = 0.01


def read_manifest(path: StrPath) -> Iterator[Row]:
    location = location_of(path)
    with output_errors(location), local_copy(location) as copy, copy.open("rb") as file:
        for (row,), _ in read_rows(file, location, is_part=False):
            yield row


def has_record(folder: str) -> bool:
    """Also if a first run has not merged its rows into a manifest yet."""
    manifest = join(folder, MANIFEST_NAME)
    if is_url(folder):
        return bool(stat(manifest) or is_folder(join(folder, PARTS_FOLDER)))
    return bool(stat(manifest) or any(FolderJournal(Path(manifest), read_only=True).parts()))


def current_rows(folder: str) -> Iterator[Row]:
    """With those that a running or killed batch has not merged into the manifest. It writes nothing."""
    manifest = join(folder, MANIFEST_NAME)
    with scratch_errors(), output_errors(manifest):
        if not is_url(folder):
            yield from map(json.loads, FolderJournal(Path(manifest), read_only=True).current_lines())
        elif merged := StoreJournal(manifest, read_only=True).open_earlier():
            with merged:
                yield from (row for (row,), _ in read_rows(merged, manifest, is_part=False))


class OutputManifest:
    def __init__(self, folder: StrPath, *, read_only: bool = False) -> None:
        manifest = join(location_of(folder), MANIFEST_NAME)
        self.path: Path | str = manifest if is_url(manifest) else Path(manifest)
        self._journal = (
            FolderJournal(self.path, read_only=read_only)
            if isinstance(self.path, Path)
            else StoreJournal(manifest, read_only=read_only)
        )
        self._next_merge = time.monotonic() + _MERGE_INTERVAL_SECONDS
        with scratch_errors(), output_errors(self.path):
            file = self._journal.open_earlier()
            self._earlier = RowsBySource(file, str(self.path)) if file else None

    def written_from(self, source: str) -> list[Row]:
        """The rows of what earlier runs made of this absolute path or URL. Any thread may ask."""
        return self._earlier.of(source) if self._earlier else []

    def earlier_rows(self) -> Iterator[Row]:
        """Every row that was there when this was opened, failed ones too."""
        return self._earlier.rows() if self._earlier else iter(())

    def has_output(self, name: str) -> bool:
        """Whether an earlier run finished the output with this relative name."""
        return self._earlier is not None and self._earlier.has_output(name)

    def remove(self, rows: Iterable[Row]) -> None:
        """Deletes the rows, ok or failed, that have the output, source and list of any of these."""
        for row in rows:
            self.add([tombstone(row)])

    def settings_counts(self) -> list[tuple[Row, int]]:
        """The settings that earlier runs' outputs have, each with its number of rows."""
        return self._earlier.settings_counts() if self._earlier else []

    def begin(self) -> None:
        """Marks the folder as being written, so that whoever follows a kill knows to clear up."""
        self._journal.begin()

    def add(self, rows: Sequence[Row], is_whole: Callable[[Row], bool] = lambda row: False) -> None:
        """All that a run has to say of one source, which is recorded whole or not at all.

        A failure does not take the row of an earlier output, with its labels, away while that `is_whole`.
        """
        failed = {_key(row) for row in rows if row["status"] not in ("ok", REMOVED)}
        failed -= {_key(row) for row in rows if row["status"] in ("ok", REMOVED)}
        earlier = self.written_from(rows[0]["source"]) if failed else []
        rows = [*(row for row in earlier if _key(row) in failed and is_whole(row)), *rows]
        lines = (json.dumps({"version": FORMAT_VERSION, **row}, allow_nan=False) for row in rows)
        self._journal.append("\t".join(lines).encode() + b"\n")
        if (began := time.monotonic()) >= self._next_merge:
            with scratch_errors():
                self._journal.merge()
            self.begin()
            ended = time.monotonic()
            self._next_merge = ended + max(
                _MERGE_INTERVAL_SECONDS, (ended - began) / _MAX_SHARE_SPENT_MERGING
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._earlier:
            self._earlier.close()
        with scratch_errors():
            self._journal.close()


def tombstone(row: Row) -> Row:
    """What deletes `row` when it is added."""
    return {key: row[key] for key in ("output", "source", "list") if key in row} | {"status": REMOVED}


def _key(row: Row) -> tuple[str, str | None]:
    return row["output"], row.get("list")
