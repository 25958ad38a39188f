"""Finds the outputs that a path means, and the source of each, in the output manifest."""

import os
from typing import NamedTuple

from vidprep.errors import UsageError
from vidprep.output_manifest.manifest import MANIFEST_NAME, current_rows, has_output_manifest
from vidprep.output_manifest.rows import Row
from vidprep.storage import files
from vidprep.storage.locations import StrPath, base_name, is_url, join, location_of, parent, relative


class Output(NamedTuple):
    path: str
    source: str
    source_fps: float  # a folder of images has the rate that it was given
    row: Row


def find_outputs(prepared: StrPath) -> list[Output]:
    """`prepared` is what `transcode` wrote, its manifest, or a folder or a video inside it."""
    location = location_of(prepared)
    if not files.exists(location):
        raise UsageError("not found", "give the folder that `vidprep transcode` wrote", path=location)
    wanted = parent(location) or "." if base_name(location) == MANIFEST_NAME else location
    folder = _manifest_folder(wanted)
    found = {}  # an output has a row for each input row that names it
    for row in current_rows(folder):
        path = join(folder, row["output"])
        if row["status"] == "ok" and "profile" in row and relative(path, wanted) is not None:
            found[path] = Output(path, row["source"], row["source_shape"]["fps"], row)
    if not found:
        raise UsageError(
            "its manifest lists no transcoded video there", "run `vidprep transcode`", path=location
        )
    return list(found.values())


def _manifest_folder(location: str) -> str:
    folder = location
    while not has_output_manifest(folder):
        above = parent(folder) if is_url(folder) else os.path.normpath(os.path.join(folder, os.pardir))
        if relative(above, folder) is not None:
            raise UsageError(
                f"no {MANIFEST_NAME} names its sources",
                "give the folder that `vidprep transcode` wrote, and not its sources or shards",
                path=location,
            )
        folder = above
    return folder
