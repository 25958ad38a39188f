"""A folder given as a list: Hugging Face's VideoFolder, or an output folder of vidprep's."""

import os
from collections.abc import Iterable

from vidprep.datasets.manifests.manifest import Fields, Table, records_of
from vidprep.datasets.manifests.names import is_subset_name
from vidprep.datasets.manifests.places import Folder, Place, names_under, walk, within
from vidprep.datasets.search import is_video_name
from vidprep.errors import StorageError, UsageError
from vidprep.output_manifest.manifest import MANIFEST_NAME
from vidprep.storage import files as storage
from vidprep.storage.locations import is_url
from vidprep.storage.playlist import files_named_by, names_a_playlist
from vidprep.text import count_text

METADATA_NAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


def is_plain_output(folder: Place) -> bool:
    """Whether only vidprep's manifest describes it, which can be told without holding its files' names."""
    try:
        has_manifest = storage.stat(within(folder, MANIFEST_NAME)) is not None
    except StorageError:
        return False
    return has_manifest and not any(name.lower() in METADATA_NAMES for name in names_under(folder))


def lists_in(folder: Place, tree: list[Folder]) -> tuple[list[tuple[str, ...]], list[str]]:
    """The files that describe the folder's videos, each as the names that lead to it, and warnings."""
    lists: dict[tuple[str, ...], str] = {}  # by folder
    undescribed: list[tuple[str, ...]] = []
    is_output = False
    for parts, files in _without_segments(folder, tree):
        is_output = is_output or (not parts and MANIFEST_NAME in files)
        found = [name for name in files if name.lower() in METADATA_NAMES]
        if len(found) > 1:
            raise UsageError(
                f"it has {found[0]} and {found[1]}", "give one as the manifest", path=within(folder, *parts)
            )
        if found:
            lists[parts] = found[0]
        if not any(parts[:depth] in lists for depth in range(len(parts) + 1)):
            undescribed += [(*parts, name) for name in files if is_video_name(name)]
    if not lists:
        return [(MANIFEST_NAME,)] if is_output else [], []
    warnings = []
    if undescribed:
        count, first = count_text(len(undescribed), "video"), within(folder, *undescribed[0])
        warnings.append(f"{folder}: {count} left out for having no metadata file (the first is {first})")
    return [(*parts, name) for parts, name in lists.items()], warnings


def class_table(folder: Place, tree: Iterable[Folder] | None = None) -> Table:
    """Labels each video with the name of the folder that holds it, unless that names a subset."""
    records: list[Fields] = []
    tree = list(walk(folder) if tree is None else tree)
    for parts, files in _without_segments(folder, tree):
        subset = next((part for part in parts if is_subset_name(part)), None)
        label = parts[-1] if parts and (parts[-1] != subset or parts.count(subset) > 1) else None
        shared = ({"label": label} if label else {}) | ({"subset": subset.lower()} if subset else {})
        records += [
            {"file_name": os.path.join(*parts, name), **shared} for name in files if is_video_name(name)
        ]
    if not records and any(name.endswith(".tar") for _, files in tree for name in files):
        raise UsageError(
            "it holds tar files and no videos. Shards of `vidprep pack` are read by VideoDataset, given "
            "their folder with its hidden .vidprep-table",
            "copy that too (`cp shards/*` leaves it out)",
            path=folder,
        )
    if not records:
        raise UsageError("no videos or metadata files in there", "check the path", path=folder)
    columns = [each for each in ("file_name", "label", "subset") if any(each in record for record in records)]
    return Table(folder, "csv", columns, records_of(enumerate(records, start=1)), unit="video")


def _without_segments(folder: Place, tree: list[Folder]) -> list[Folder]:
    """Those of a playlist are named like videos, but are parts of one. Playlists are only read from disks."""
    playlists = (
        os.path.join(folder, *parts, name)
        for parts, files in ([] if is_url(folder) else tree)
        for name in files
        if names_a_playlist(name) and is_video_name(name)
    )
    segments = {each for playlist in playlists for each in files_named_by(playlist)}
    if not segments:
        return tree
    return [
        (parts, [each for each in files if os.path.realpath(within(folder, *parts, each)) not in segments])
        for parts, files in tree
    ]
