"""`manifest.jsonl`, which has a row for each output of a folder. `api.transcode` describes the fields."""

import contextlib
import json
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Self

from vidprep.output_manifest.journal import open_journal
from vidprep.output_manifest.rows import FILTERED, REMOVED, Row, group_line
from vidprep.storage.database import scratch_errors
from vidprep.storage.files import is_file
from vidprep.storage.locations import StrPath, join, location_of, path_or_url

MANIFEST_NAME = "manifest.jsonl"

_MERGE_INTERVAL_SECONDS = 60.0
_MAX_SHARE_SPENT_MERGING = 0.01


def has_output_manifest(folder: str) -> bool:
    """Whether it has an output manifest, or parts that a first run has not merged into one yet."""
    manifest = join(folder, MANIFEST_NAME)
    return is_file(manifest) or bool(open_journal(manifest).parts())


def current_rows(folder: str) -> Iterator[Row]:
    """With those that a running or killed batch has not merged. It writes nothing."""
    with scratch_errors(), contextlib.closing(open_journal(join(folder, MANIFEST_NAME)).read()) as rows:
        yield from map(json.loads, rows.lines())


class OutputManifest:
    """Its queries are about the rows that were there when it was opened, and any thread may make them."""

    def __init__(self, folder: StrPath, *, read_only: bool = False) -> None:
        manifest = join(location_of(folder), MANIFEST_NAME)
        self.path = path_or_url(manifest)
        self._journal = open_journal(manifest)
        self._next_merge = time.monotonic() + _MERGE_INTERVAL_SECONDS
        with scratch_errors():
            self._earlier = self._journal.read(recover=not read_only)

    def written_from(self, source: str) -> list[Row]:
        """The rows of the finished and the filtered outputs of this absolute path or URL."""
        return self._earlier.finished_from(source)

    def earlier_rows(self) -> Iterator[Row]:
        """Every row, failed ones too."""
        return map(json.loads, self._earlier.lines())

    def settings_counts(self) -> list[tuple[Row, int]]:
        """The settings of the finished outputs, each with its number of rows."""
        return self._earlier.settings_counts()

    def begin(self) -> None:
        """Marks the folder as being written, so that the run after a kill knows to clean up."""
        self._journal.begin()

    def add(self, rows: Sequence[Row], is_whole: Callable[[Row], bool] = lambda row: False) -> None:
        """Adds a run's rows and tombstones for one source, atomically.

        A failure leaves the row of an earlier output, with its labels, in place while that `is_whole`.
        """
        failed = {_key(row) for row in rows if row["status"] not in ("ok", FILTERED, REMOVED)}
        failed -= {_key(row) for row in rows if row["status"] in ("ok", FILTERED, REMOVED)}
        earlier = self.written_from(rows[0]["source"]) if failed else []
        kept = [row for row in earlier if _key(row) in failed and row["status"] == "ok" and is_whole(row)]
        self._journal.append(group_line([*kept, *rows]))
        if (began := time.monotonic()) >= self._next_merge:
            with scratch_errors():
                self._journal.merge()
            self.begin()
            ended = time.monotonic()
            self._next_merge = ended + max(
                _MERGE_INTERVAL_SECONDS, (ended - began) / _MAX_SHARE_SPENT_MERGING
            )

    def remove(self, rows: Iterable[Row]) -> None:
        """Deletes the rows, ok or failed, that have the output, source and list of any of these."""
        for row in rows:
            self.add([tombstone(row)])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._earlier.close()
        with scratch_errors():
            self._journal.close()


def tombstone(row: Row) -> Row:
    """What deletes `row` when it is added."""
    return {key: row[key] for key in ("output", "source", "list") if key in row} | {"status": REMOVED}


def _key(row: Row) -> tuple[str, str | None]:
    return row["output"], row.get("list")
