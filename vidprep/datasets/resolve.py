"""Decides what kind of input a location is, for every command and for `VideoDataset`."""

import contextlib
import enum
import os
from typing import NamedTuple

from vidprep.datasets.file_kinds import is_video_name
from vidprep.datasets.lerobot.layout import is_dataset
from vidprep.datasets.listing import is_image_sequence
from vidprep.datasets.search import is_output_manifest
from vidprep.datasets.tree import anchored
from vidprep.errors import StorageError, UsageError
from vidprep.output_manifest.manifest import MANIFEST_NAME
from vidprep.shards.layout import TABLE_NAME
from vidprep.shards.table import has_table, is_table
from vidprep.storage import files
from vidprep.storage.locations import SecretUrl, absolute, base_name, is_url, is_web_url, join, parent

_MANIFEST_EXTENSIONS = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".txt", ".list", ".lst")


class Kind(enum.Enum):
    VIDEO = enum.auto()  # or a playlist, a folder of images, or a path with nothing there
    MANIFEST = enum.auto()
    FOLDER = enum.auto()  # to search; an output folder too
    SHARDS = enum.auto()
    LEROBOT = enum.auto()


class Resolved(NamedTuple):
    kind: Kind
    location: str


def resolve(location: str, root: str | None = None, *, is_alone: bool = False) -> Resolved:
    """A URL that is named like a video or a manifest costs no request.

    A web server is asked only about a URL that ends in a slash or `is_alone`, the only input.
    """
    if not (_is_manifest_name(location) and os.path.isfile(location)):  # as with --manifest
        location = anchored(location, root)
    if not is_url(location):
        is_searched = os.path.isdir(location) and not is_image_sequence(location)
        return _folder(location) if is_searched else _file(location)
    name, is_prefix = base_name(location), location.endswith("/")
    is_known = is_video_name(name) or name == TABLE_NAME or name.lower().endswith(".tar")
    if not is_prefix and (is_known or _is_manifest_name(name)):
        return _file(location)
    if is_web_url(location):
        may_be_folder = is_prefix or (is_alone and not isinstance(location, SecretUrl))
        return _on_the_web(location) if may_be_folder else _file(location)
    try:
        is_prefix = is_prefix or files.is_folder(location)
    except StorageError:  # some may read objects, but not list them
        if not (files.is_file(location) or (is_prefix := has_table(location))):
            raise
    return _folder(location) if is_prefix else _file(location)


def _is_manifest_name(name: str) -> bool:
    return name.lower().endswith(_MANIFEST_EXTENSIONS)


def _file(location: str) -> Resolved:
    if base_name(location) == TABLE_NAME:
        return Resolved(Kind.SHARDS, parent(absolute(location)))
    if location.lower().endswith(".tar"):
        raise UsageError("a shard is read through its folder's table", "give that folder", path=location)
    return Resolved(Kind.MANIFEST if _is_manifest_name(location) else Kind.VIDEO, location)


def _folder(location: str) -> Resolved:
    if has_table(location):
        return Resolved(Kind.SHARDS, location)
    return Resolved(Kind.LEROBOT if is_dataset(location) else Kind.FOLDER, location)


def _on_the_web(url: str) -> Resolved:
    """A server lists nothing, and some answer for any path, so content decides."""
    with contextlib.suppress(StorageError):  # a lasting failure shows when the video is read
        if is_table(join(url, TABLE_NAME)):
            return Resolved(Kind.SHARDS, url)
    with contextlib.suppress(StorageError):
        if is_output_manifest(manifest := join(url, MANIFEST_NAME)):
            return Resolved(Kind.MANIFEST, manifest)
    return Resolved(Kind.VIDEO, url)
