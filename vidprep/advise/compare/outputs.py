"""Finds the outputs that a path means, and the source of each, in the output manifest."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from vidprep.batch.latest import LatestRows
from vidprep.batch.record import MANIFEST_NAME
from vidprep.batch.rows import Row, read_rows
from vidprep.batch.scratch import scratch_errors
from vidprep.batch.store_journal import PARTS_FOLDER, StoreJournal
from vidprep.errors import UsageError
from vidprep.storage import files
from vidprep.storage.atomic import output_errors
from vidprep.storage.locations import StrPath, base_name, is_url, join, location_of, parent, relative


class Output(NamedTuple):
    path: str
    source: str
    source_fps: float  # a folder of images has the rate that it was given


def find_outputs(prepared: StrPath) -> list[Output]:
    """`prepared` is what `transcode` wrote, its manifest, or a folder or a video inside it."""
    location = location_of(prepared)
    if not files.exists(location):
        raise UsageError(f"{location}: not found; give the folder that `vidprep transcode` wrote")
    wanted = parent(location) or "." if base_name(location) == MANIFEST_NAME else location
    folder = _manifest_folder(wanted)
    found = {}  # an output has a row for each input row that names it
    for row in _rows(folder):
        path = join(folder, row["output"])
        if row["status"] == "ok" and "profile" in row and relative(path, wanted) is not None:
            found[path] = Output(path, row["source"], row["source_shape"]["fps"])
    if not found:
        raise UsageError(f"{location}: its manifest lists no transcoded video there; run `vidprep transcode`")
    return list(found.values())


def _rows(folder: str) -> Iterator[Row]:
    """With those that a running or killed transcode has not merged into the manifest. It writes nothing."""
    manifest = join(folder, MANIFEST_NAME)
    with scratch_errors(), output_errors(manifest), contextlib.ExitStack() as stack:
        if is_url(folder):
            if merged := StoreJournal(manifest, read_only=True).open_earlier():
                yield from (
                    row for (row,), _ in read_rows(stack.enter_context(merged), manifest, is_part=False)
                )
            return
        parts = []
        for path in _local_parts(
            folder
        ):  # before the manifest, which has the rows of any that goes meanwhile
            with contextlib.suppress(FileNotFoundError):
                parts.append(stack.enter_context(path.open("rb")))
        latest = stack.enter_context(contextlib.closing(LatestRows()))
        if os.path.exists(manifest):
            latest.take(stack.enter_context(open(manifest, "rb")), manifest, is_part=False)
        for part in sorted(parts, key=lambda each: os.fstat(each.fileno()).st_mtime):
            latest.take(part, part.name, is_part=True)
        yield from map(json.loads, latest.lines())


def _has_parts(folder: str) -> bool:
    return files.is_folder(join(folder, PARTS_FOLDER)) if is_url(folder) else any(_local_parts(folder))


def _local_parts(folder: str) -> Iterator[Path]:
    return Path(folder).glob(".vidprep-*.jsonl")


def _manifest_folder(location: str) -> str:
    folder = location
    while not (files.stat(join(folder, MANIFEST_NAME)) or _has_parts(folder)):
        above = parent(folder) if is_url(folder) else os.path.normpath(os.path.join(folder, os.pardir))
        if relative(above, folder) is not None:
            raise UsageError(
                f"{location}: no {MANIFEST_NAME} names its sources; give the folder that `vidprep transcode` "
                "wrote, and not its sources or shards"
            )
        folder = above
    return folder
