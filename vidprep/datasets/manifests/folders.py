"""What labels a folder's videos: its metadata files, its output manifest, or else the class folders."""

import functools
import posixpath
from collections.abc import Collection, Iterable, Mapping

from vidprep.datasets.manifests.manifest import Faults, Table, columns_of, pages_from
from vidprep.datasets.manifests.names import is_subset_name
from vidprep.datasets.search import FolderSearch
from vidprep.errors import UsageError
from vidprep.output_manifest.manifest import MANIFEST_NAME
from vidprep.storage.locations import Place, name_of, resolved
from vidprep.text import count_text


@functools.lru_cache(maxsize=1024)
def class_labels(folder: str, top_subset: str | None = None) -> Mapping[str, str]:
    """The `label` and `subset` of the videos in a folder, which is given from the top of its dataset."""
    parts = [each for each in folder.split("/") if each]
    subset = next(filter(is_subset_name, parts), None)
    labels = {"subset": top_subset} if top_subset else {}
    if parts and (parts[-1] != subset or parts.count(subset) > 1):
        labels["label"] = parts[-1]
    if subset:
        labels["subset"] = subset.lower()
    return labels


def subset_of(folder: Place) -> str | None:
    return name.lower() if is_subset_name(name := name_of(folder)) else None


def class_table(folder: Place, names: Iterable[str]) -> Table:
    """A folder's files come before its subfolders, which is the order that datasets' seeds depend on."""
    ordered = sorted(names, key=lambda name: "\0".join(name.replace("/", "\1").rpartition("\1")[::2]))
    rows = ({"file_name": name, **class_labels(name.rpartition("/")[0])} for name in ordered)
    columns, records = columns_of(pages_from(enumerate(rows, start=1)))
    return Table(folder, "csv", sorted(columns), records, Faults(folder, "video"))


def manifests_in(search: FolderSearch, already_read: Collection[str] = ()) -> list[str]:
    """The names of the files that decide the items of a folder that has been searched.

    `already_read` are the identities of manifests that were named, perhaps with options that they need.
    """
    if not (search.video_count or search.manifest_files):
        # Outputs stand for the folder only where they are its subsets, and cannot be copies of each other.
        are_subsets = all(has and is_subset_name(name) for name, has in search.outputs.items())
        return [f"{name}/{MANIFEST_NAME}" for name in search.outputs if are_subsets]
    by_folder: dict[str, list[str]] = {}
    for name in search.manifest_files:
        by_folder.setdefault(posixpath.dirname(name), []).append(name)
    found = []
    for folder, names in by_folder.items():
        if any(resolved(search.path_of(each)) in already_read for each in names):
            continue
        if len(names) > 1:
            both = " and ".join(map(posixpath.basename, names[:2]))
            raise UsageError(f"it has {both}", "give one as the manifest", path=search.path_of(folder))
        found += names
    return found


def undescribed_warnings(search: FolderSearch, videos: Iterable[str]) -> list[str]:
    described = tuple(posixpath.join(posixpath.dirname(each), "") for each in search.metadata_files)
    others = [each for each in videos if not each.startswith(described)] if described else []
    if not others:
        return []
    count, first = count_text(len(others), "video"), search.path_of(others[0])
    return [f"{search.folder}: {count} left out for having no metadata file (the first is {first})"]
