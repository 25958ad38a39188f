"""Tells what each of a dataset's sources is: a video, a list or folder of them, or a packed folder."""

import contextlib
import os
from typing import NamedTuple

from vidprep.datasets.search import is_image_sequence, is_video_name
from vidprep.errors import StorageError, UsageError
from vidprep.output_manifest.manifest import MANIFEST_NAME
from vidprep.shards.layout import TABLE_NAME
from vidprep.shards.table import Table, has_table, is_table
from vidprep.storage import files
from vidprep.storage.locations import (
    SecretUrl,
    StrPath,
    absolute,
    base_name,
    is_url,
    is_web_url,
    join,
    location_of,
    parent,
)
from vidprep.storage.source import open_source

_LIST_EXTENSIONS = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".txt", ".list", ".lst")
_MANIFEST_START = b'{"version":'
_PACK_NOTES = ".vidprep-pack"


class ListAt(NamedTuple):
    location: str


def identify(source: StrPath, root: StrPath | None, *, is_alone: bool) -> str | ListAt | Table:
    """A `str` is the location of one video."""
    location = location_of(source)
    if not is_url(location) and is_list(location):
        return _folder(location) if os.path.isdir(location) else ListAt(location)
    location = join(location_of(root or ""), location)
    name = base_name(location)
    if name == TABLE_NAME:
        return Table(parent(absolute(location)))
    if name.lower().endswith(".tar"):
        raise UsageError("a shard is read through its folder's table", "give that folder", path=location)
    if not is_url(location):
        if not os.path.lexists(location):
            raise UsageError("no such file or folder", "check the path", path=location)
        return Table(location) if has_table(location) else absolute(location)
    if is_list(location):
        return ListAt(location)
    if is_video_name(name) and not location.endswith("/"):
        return location
    if is_web_url(location):
        # Asking about each of many addresses would take hours.
        may_be_folder = location.endswith("/") or (is_alone and not isinstance(location, SecretUrl))
        return _on_the_web(location) if may_be_folder else location
    if not location.endswith("/") and "/" in location.partition("://")[2] and files.stat(location):
        return location
    return _folder(location)


def is_list(path: str) -> bool:
    if not is_url(path) and os.path.isdir(path):
        return has_table(path) or not is_image_sequence(path)
    return path.lower().endswith(_LIST_EXTENSIONS)


def _folder(location: str) -> ListAt | Table:
    if has_table(location):
        return Table(location)
    if files.is_folder(join(location, _PACK_NOTES)):
        raise UsageError(
            "it is packed, but has no table", "let `vidprep pack` finish, with --format tar", path=location
        )
    return ListAt(location)


def _on_the_web(url: str) -> str | ListAt | Table:
    """A server lists nothing, and any address can be a video's."""
    # By their content, as some servers answer for any path. A failure shows when the video is read.
    is_packed = is_output = False
    with contextlib.suppress(StorageError):
        is_packed = is_table(join(url, TABLE_NAME))
    if is_packed:
        return Table(url)
    manifest = join(url, MANIFEST_NAME)
    with contextlib.suppress(StorageError), contextlib.closing(open_source(manifest)) as source:
        is_output = source.read(0, len(_MANIFEST_START)) == _MANIFEST_START
    if is_output:
        return ListAt(manifest)
    return url
