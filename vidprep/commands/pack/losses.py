"""Refuses a new pack that lacks a sample of the earlier one unasked. A shard may be its only good copy."""

import json
import pickle
from collections.abc import Iterator

from vidprep.commands.pack.worklist import Worklist
from vidprep.datasets.table import ItemTable
from vidprep.errors import OutputError
from vidprep.outputs.staleness import is_gone
from vidprep.storage import files
from vidprep.storage.database import from_blob, to_blob
from vidprep.storage.locations import absolute, parent
from vidprep.text import count_text

_EARLIER = "SELECT source, name, size, shard, sample, count(DISTINCT key) FROM earlier GROUP BY source, name"
_SUCCESSORS = """
SELECT error, is_deleted, size, source = :source OR size = :size, sample
FROM items LEFT JOIN packed USING (place) WHERE source = :source OR name = :name
"""


def check_losses(
    worklist: Worklist, table: ItemTable, *, prune: bool, overwrite: bool, is_written: bool = False
) -> None:
    """Fills `dropped`. Call it before the work, and again when that has shown which sources can be read."""
    worklist.execute("DELETE FROM dropped")
    for name, shard in _missing(worklist, by_name=prune or overwrite, overwrite=overwrite):
        worklist.execute("INSERT INTO dropped VALUES (?, ?)", (to_blob(name), to_blob(shard)))
    count, first, holder = worklist.execute("SELECT count(*), min(name), shard FROM dropped").fetchone()
    if count and not (prune or overwrite):
        more = f" (and the pack has {count_text(count - 1, 'more such sample')})" if count > 1 else ""
        raise OutputError(
            f"it holds {from_blob(first)}, whose source or row is gone{more}",
            "--prune drops such samples (--dry-run lists them first), and --overwrite replaces the pack",
            path=from_blob(holder),
        )
    if count and (empty := _empty_inputs(table)):
        cause = "it is empty or out of reach, so no sample is dropped from the pack"
        raise OutputError(cause, "check it, or leave it out of the inputs", path=min(empty))
    if count and is_written and not worklist.execute("SELECT 1 FROM packed").fetchone():
        raise OutputError("no input can be read, so the pack stays", "check them", path=from_blob(holder))


def _missing(worklist: Worklist, *, by_name: bool, overwrite: bool) -> Iterator[tuple[str, str]]:
    """The name and shard of each sample whose source or row is gone. Raises for one whose source is damaged.

    A source is known by its path or, after a move, by its name and size: other datasets can have its name.
    """
    first = next(worklist.items("LIMIT 1"))
    root = first.input.path.removesuffix(first.name) if first.input.path.endswith(first.name) else None
    for source, blob, size_bytes, holder, earlier, count in worklist.execute(_EARLIER):
        name, shard, damage = from_blob(blob), from_blob(holder), None
        rows = worklist.execute(_SUCCESSORS, {"source": source, "name": blob, "size": size_bytes}).fetchall()
        for error, is_deleted, new_bytes, is_same, sample in rows:
            if error:
                damage = damage if is_deleted else pickle.loads(error)
            elif sample and new_bytes < size_bytes and not overwrite and _is_cut_off(sample, earlier):
                remedy = "restore the source, or pass --overwrite to pack it as it is"
                raise OutputError(f"it holds all of {name}, whose source is shorter now", remedy, path=shard)
            else:
                count -= is_same or by_name
        if by_name and not rows and root and not (is_gone(root + name) or files.exists(root + name)):
            damage = OutputError("it is out of reach", path=root + name)  # as behind a broken link
        if count > 0 and damage:
            raise OutputError(
                f"it holds {name}, which cannot be packed again ({damage}), so the pack stays as it was",
                "restore the source, or take it out of the inputs and pass --prune",
                path=shard,
            )
        yield from [(name, shard)] * count


def _is_cut_off(sample: str, earlier: str) -> bool:
    """A stream such as MPEG-TS is still a video then. Notes of version 1 have no `head`."""
    new, old = json.loads(sample), json.loads(earlier)
    starts_alike = "head" not in old or old["head"] == new.get("head")
    return starts_alike and bool(new["facts"]["frames"] < old["facts"]["frames"])


def _empty_inputs(table: ItemTable) -> set[str]:
    """An unmounted disk looks like deleted files."""
    empty = {str(absolute(each)).rstrip("/") for each in table.searched_folders}
    empty |= {str(each.path) for each in table.manifests}
    for job in table.jobs():
        path = absolute(job.input.path)
        if job.input.size_bytes or (job.input.is_image_folder and files.exists(path)):
            empty -= {str(each.manifest.path) for each in job.items if each.manifest}
            while empty and path != (path := parent(path)):
                empty.discard(str(path).rstrip("/"))
        elif not (any(each.row for each in job.items) or files.exists(path)):
            empty.add(str(job.input.path))
    return empty
