"""From inputs to items, with the labels that `VideoDataset` would give the loose files."""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence

from vidprep.commands.pack.images import list_images
from vidprep.commands.pack.model import Item, digest_of, failure_of
from vidprep.datasets.catalog.rows import ITEM_KEYS
from vidprep.datasets.catalog.sources import is_list
from vidprep.datasets.inputs import Manifests, Paths, open_lists
from vidprep.datasets.items import IMAGES_EXTENSION, Input
from vidprep.datasets.items import Item as Request
from vidprep.datasets.manifests import Manifest, labels_as_given, places
from vidprep.datasets.manifests.folders import METADATA_NAMES, class_table
from vidprep.datasets.manifests.formats import OWN_FORMAT
from vidprep.datasets.manifests.manifest import Fields
from vidprep.datasets.manifests.names import is_subset_name
from vidprep.datasets.search import is_video_name
from vidprep.datasets.table import Job, open_items
from vidprep.datasets.tree import anchored
from vidprep.errors import UnreadableVideoError, VidprepError
from vidprep.output_manifest.manifest import MANIFEST_NAME
from vidprep.storage import files
from vidprep.storage.database import from_blob, open_scratch, to_blob
from vidprep.storage.locations import (
    absolute,
    is_url,
    is_web_url,
    join,
    location_of,
    parent,
    relative,
    with_secrets,
)
from vidprep.storage.source import JoinedSegments, StrPath, open_source

_MADE_KEYS = ("frames", "width", "height", "fps", "duration", "bytes", "source_range", "source_seconds")


def gather(
    inputs: Paths, manifest: Manifests, root: str | None, output: str
) -> Iterator[tuple[Item, str | None]]:
    """Each item, and why it cannot be packed if that shows already."""
    with contextlib.closing(_Gathering(root)) as gathering:
        named = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        lists = [manifest] if isinstance(manifest, str | os.PathLike | Manifest) else list(manifest)
        lists += gathering.sort_out(named)
        listings = open_lists(lists, root)
        gathering.read_own(each for each in listings if each.format == OWN_FORMAT)
        with open_items(gathering.paths(), listings, root, exclude=output) as plan:
            looked = files.concurrently if gathering.has_urls(listings) else map
            for job, found in looked(lambda job: (job, _look_at(job.input)), plan.jobs()):
                yield from gathering.items(job, *found)


class _Gathering:
    def __init__(self, root: str | None) -> None:
        self._root = root
        self._has_urls = is_url(root)
        self._database = open_scratch(
            "CREATE TABLE paths (path); CREATE TABLE folders (path PRIMARY KEY);"
            "CREATE TABLE made (path PRIMARY KEY, facts)"
        )

    def close(self) -> None:
        self._database.close()

    def sort_out(self, named: Iterable[StrPath]) -> list[str]:
        """Gives the lists and the folders that have one. The rest waits for `paths`."""
        lists = []
        for each in map(location_of, named):
            self._has_urls |= is_url(each)
            place = anchored(each, self._root)
            is_video = is_url(place) and is_video_name(os.path.basename(place))  # spares a request
            is_folder = not is_video and places.is_folder(place)
            if _has_a_list(place) if is_folder else is_list(place):
                lists.append(place)
                continue
            self._database.execute("INSERT INTO paths VALUES (?)", [to_blob(with_secrets(each))])
            if is_folder:
                self._database.execute("INSERT OR IGNORE INTO folders VALUES (?)", [_spelling(place)])
        return lists

    def paths(self) -> Iterator[str]:
        rows = self._database.execute("SELECT path FROM paths ORDER BY rowid")
        return (location_of(from_blob(path)) for (path,) in rows)

    def has_urls(self, listings: Sequence[Manifest]) -> bool:
        return self._has_urls or any(is_url(row.path) for each in listings for row in each.rows[:1])

    def read_own(self, listings: Iterable[Manifest]) -> None:
        """As a list, a manifest of vidprep's has only its labels."""
        for listing in listings:
            with (
                files.local_copy(listing.path) as path,
                contextlib.suppress(OSError),
                open(path, "rb") as file,
            ):
                for line in file:
                    with contextlib.suppress(ValueError, LookupError):
                        row = json.loads(line)
                        facts = {key: row[key] for key in _MADE_KEYS if key in row}
                        place = _spelling(join(parent(listing.path), row["output"]))
                        if row["status"] == "ok":
                            self._database.execute(
                                "REPLACE INTO made VALUES (?, ?)", [place, json.dumps(facts)]
                            )

    def items(
        self, job: Job, size_bytes: int, stamp: str, is_images: bool, error: str | None
    ) -> Iterator[tuple[Item, str | None]]:
        path = job.input.path
        name = job.input.name.removesuffix(IMAGES_EXTENSION) if is_images else job.input.name
        row = self._database.execute("SELECT facts FROM made WHERE path = ?", [_spelling(path)]).fetchone()
        made = json.loads(row[0]) if row else {}
        made = made if made.get("bytes") == size_bytes else {}  # or it has been replaced since
        # A video that is both found in a folder and listed is not packed once more without its labels.
        listed = [request for request in job.items if request.row]
        for request in listed or job.items[:1]:
            labels = self._labels(request)
            yield (
                Item(request.place, path, name, size_bytes, stamp, is_images, request.span, labels, made),
                error,
            )

    def _labels(self, request: Request) -> Fields:
        listing, path = request.manifest, request.input.path
        if listing and request.row:
            is_bare = listing.format == OWN_FORMAT and list(listing.columns) == ["output"]
            by_folder = _class_labels(path, parent(absolute(listing.path))) if is_bare else {}
            return by_folder | labels_as_given(listing, request.row, ITEM_KEYS)
        top = self._named_folder_above(path) or self._root
        if top is None:
            return {}
        name = places.name_of(top)
        return ({"subset": name.lower()} if is_subset_name(name) else {}) | _class_labels(path, top)

    def _named_folder_above(self, path: str) -> str | None:
        """The outermost."""
        found, folder = None, absolute(path)
        while (above := parent(folder)) != folder:
            folder = above
            if self._database.execute("SELECT 1 FROM folders WHERE path = ?", [_spelling(folder)]).fetchone():
                found = folder
        return found


def _spelling(location: str) -> bytes:
    return to_blob(str(absolute(location)).rstrip("/"))


def _class_labels(path: str, top: str) -> Fields:
    folders = tuple((relative(path, top) or "").split("/")[:-1])
    ((_, record),) = class_table(top, [(folders, ["any.mp4"])]).records
    return {key: value for key, value in record.items() if key != "file_name"}


def _has_a_list(folder: str) -> bool:
    if files.stat(join(folder, MANIFEST_NAME)):
        return True
    if is_url(folder):
        return any(each.name.rpartition("/")[2].lower() in METADATA_NAMES for each in files.list_tree(folder))
    return any(name.lower() in METADATA_NAMES for _, names in places.walk(folder) for name in names)


def _look_at(item: Input) -> tuple[int, str, bool, str | None]:
    """Its size, its stamp, whether it is images, and any error. No video is read."""
    path = item.path
    try:
        if is_url(path) and item.size_bytes and not item.is_image_folder:
            return item.size_bytes, item.version, False, None
        if (not is_web_url(path) if is_url(path) else os.path.isdir(path)) and (images := list_images(path)):
            stamps = [[*each, _mtime(join(path, each.name))] for each in images]
            return sum(each.size_bytes for each in images), digest_of(stamps), True, None
        with contextlib.closing(open_source(path)) as source:
            if not source.size_bytes:
                raise UnreadableVideoError("it is empty", "fetch it again", path=path)
            parts = [each.path for each in source.segments] if isinstance(source, JoinedSegments) else [path]
            return source.size_bytes, source.version or digest_of(list(map(_mtime, parts))), False, None
    except (VidprepError, OSError) as error:
        return 0, "", False, failure_of(path, error)


def _mtime(path: str) -> int:
    return 0 if is_url(path) else os.stat(path).st_mtime_ns
