"""Keeps the rows of some videos, such as those that `vidprep check --good` prints."""

import contextlib
import dataclasses
from collections.abc import Iterable, Sequence

from vidprep.datasets.manifests.manifest import Faults, Manifest, RowPage
from vidprep.datasets.manifests.spool import Spool
from vidprep.datasets.tree import anchored
from vidprep.errors import UsageError
from vidprep.storage.database import from_blob, open_scratch, scratch_errors, to_blob
from vidprep.storage.locations import StrPath, absolute, is_url, location_of
from vidprep.text import count_text


def selected(manifests: Sequence[Manifest], paths: Iterable[StrPath], root: str | None) -> list[Manifest]:
    """A path is as `check` prints it, or starts from the root. A URL needs no secrets to match."""
    schema = "CREATE TABLE wanted (path PRIMARY KEY, from_root, has_row) WITHOUT ROWID"
    with scratch_errors(), contextlib.closing(open_scratch(schema)) as database:
        for location in map(location_of, paths):
            keys = _key(location), _key(_from_root(location, root))
            database.execute("INSERT OR IGNORE INTO wanted VALUES (?, ?, 0)", keys)
        database.execute("CREATE INDEX by_root ON wanted (from_root)")

        def is_wanted(path: str) -> bool:
            query = "UPDATE wanted SET has_row = 1 WHERE path = :key OR from_root = :key"
            return database.execute(query, {"key": _key(path)}).rowcount > 0

        def wanted_rows(page: RowPage) -> RowPage:
            return page.take([at for at, path in enumerate(page.paths) if is_wanted(path)])

        spool, found = Spool(), []
        for manifest in manifests:
            kept = spool.keep(map(wanted_rows, manifest.pages()))
            rows = list(kept) if kept.is_in_memory else kept
            faults = Faults(manifest.path, manifest.faults.unit)  # they are not among the selected
            found.append(dataclasses.replace(manifest, rows=rows, faults=faults, is_partial=True))
        count, first = database.execute("SELECT count(*), min(path) FROM wanted WHERE NOT has_row").fetchone()
    if count:
        cause = f"no row names {count_text(count, 'selected video')} (such as {from_blob(first)})"
        remedy = "select only videos that it lists, as `vidprep check --manifest` prints them with --good"
        raise UsageError(cause, remedy, path=manifests[0].path)
    return found


def _from_root(location: str, root: str | None) -> str:
    with contextlib.suppress(UsageError):
        return anchored(location, root)
    return location


def _key(location: str) -> bytes:
    return to_blob(str(location) if is_url(location) else absolute(location))
