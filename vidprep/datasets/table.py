"""The table of items that a command works on. It is kept on disk, so memory does not grow with it."""

import contextlib
import dataclasses
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping

from vidprep.datasets.gathering import Gathering, Wanted
from vidprep.datasets.inputs import Manifests, Paths, each_path, open_manifests
from vidprep.datasets.inventory import Inventory, input_from
from vidprep.datasets.items import Input, Item, Job
from vidprep.datasets.lerobot.layout import Dataset
from vidprep.datasets.manifests.folders import class_labels, subset_of
from vidprep.datasets.naming import choose_names, siblings
from vidprep.datasets.parts import parse_part
from vidprep.datasets.tree import checked_root
from vidprep.errors import UsageError
from vidprep.phases import phase
from vidprep.storage.database import from_blob, scratch_errors, to_blob
from vidprep.storage.locations import StrPath, location_of, relative


class ItemTable:
    """Made by `open_items`.

    Attributes:
        manifests: Every one in use, the metadata files of folders too.
        is_partial: Whether it has jobs for only some inputs: a part, or selected rows of a manifest.
        searched_folders: The folders and prefixes that were named and searched.
        lerobot: The LeRobot dataset, if one on this machine is the only input.
        lerobot_folders: Every LeRobot dataset that was named, in stores too.
        first_named: The first few inputs, as they were given.
        kinds: Those of all named inputs.
    """

    def __init__(self, inventory: Inventory, found: Gathering, root: str | None, part: str | None) -> None:
        self._inventory, self._folders, self._named_count = inventory, found.folders, found.named_count
        self._root, self._root_subset = root, root and subset_of(root)
        self.is_remote = inventory.has_urls
        self.manifests = found.manifests
        self._part = parse_part(part)
        self.is_partial = part is not None or any(each.is_partial for each in found.manifests)
        self.searched_folders = [each.location for each in found.folders]
        self.lerobot, self.lerobot_folders = found.lerobot, found.lerobot_folders
        self.first_named, self.kinds = found.first_named, found.kinds

    def jobs(self, largest_first: bool = False) -> Iterator[Job]:
        """Those of its own part."""
        return self._jobs(f"is_mine ORDER BY {'size DESC, ' * largest_first}number")

    def job_at(self, number: int) -> Job:
        return next(self._jobs("number = ?", number))

    def _jobs(self, condition: str, *values: int) -> Iterator[Job]:
        rows = self._inventory.database.execute(
            "SELECT number, coalesce(output, name), folder, subfolder, caption, "
            "location, name, size, version "
            f"FROM inputs LEFT JOIN outputs USING (name) LEFT JOIN captions USING (number) WHERE {condition}",
            values,
        )
        for number, output, folder, subfolder, caption, *columns in rows:
            video = input_from(*columns)
            items = self._items(number, video, folder, subfolder)
            if caption is not None:
                items = [dataclasses.replace(each, file_caption=caption) for each in items]
            yield Job(number, video, from_blob(output), items)

    def bad_rows(self) -> Iterator[tuple[str, UsageError]]:
        """Those of the manifests, each with its video or else its manifest. They fall to part 0."""
        for manifest in self.manifests if self._part.index == 0 else ():
            yield from ((video or str(manifest.path), error) for video, error in manifest.faults.errors())

    def inputs(self) -> Iterator[Input]:
        """All in their order, those of other parts too. No store is asked for the sizes of those."""
        return self._inventory.inputs()

    def input_at(self, number: int) -> Input:
        return self._inventory[number]

    def scratch(self, schema: str) -> sqlite3.Connection:
        """The table's database, with further tables for a command that must keep something of each job."""
        for statement in schema.split(";"):
            self._inventory.database.execute(statement)
        return self._inventory.database

    def _items(self, number: int, video: Input, found_in: int | None, subfolder: bytes) -> list[Item]:
        rows = [Item(place, video, manifest, row) for place, manifest, row in self._inventory.rows_of(number)]
        if found_in is None:
            is_named = number < self._named_count
            return (
                [Item(number, video, folder_labels=self._labels_by_root(video)), *rows] if is_named else rows
            )
        folder = self._folders[found_in]
        if rows or folder.has_manifest:
            return rows or [Item(number, video, is_listed=False)]
        labels = class_labels(from_blob(subfolder), folder.subset) if folder.has_classes else {}
        return [Item(number, video, folder_labels=labels)]

    def _labels_by_root(self, video: Input) -> Mapping[str, str]:
        """So that `find ROOT | vidprep ... --root ROOT` labels as naming the folder does."""
        if self._root is None:
            return {}
        return class_labels((relative(video.path, self._root) or "").rpartition("/")[0], self._root_subset)


@contextlib.contextmanager
def open_items(
    inputs: Paths,
    manifest: Manifests = (),
    root: StrPath | None = None,
    *,
    exclude: StrPath | None = None,
    extension: str | None = None,
    part: str | None = None,
    shards: bool = False,
    lerobot_videos: Callable[[Dataset], Iterable[str]] = Dataset.colour_videos,
    with_sizes: bool = True,
    with_captions: bool = True,
) -> Iterator[ItemTable]:
    """Resolves a command's inputs. A file that does not exist is kept, so that it fails alone and by name.

    Args:
        inputs: Videos, folders, manifests or datasets. They are read once.
        manifest: Further manifests, as the user gave them.
        root: Where the mirrored tree starts. By default, the deepest folder that holds all inputs.
        exclude: The output folder, which is not searched.
        extension: That of the outputs, which then get unique names. With None, jobs have their inputs' names.
        part: The share `K/N` that has jobs.
        shards: Whether the command can open the samples of shards.
        lerobot_videos: Gives the names of the videos to take from a LeRobot dataset.
        with_sizes: Without it, objects that are named one by one cost no request and have the size 0.
        with_captions: Whether to read the caption files, which in a store cost a request each.
    """
    manifests, root = open_manifests(manifest, root), checked_root(root)
    output = None if exclude is None else location_of(exclude)
    wanted = Wanted(root, output, shards, lerobot_videos, copies_lerobot=bool(extension))
    with scratch_errors(), contextlib.closing(Inventory(parse_part(part).has)) as inventory:
        found = Gathering(inventory, wanted, manifests)
        with phase("Listing the inputs", lambda: inventory.count):
            found.gather(each_path(inputs))
        if with_sizes:
            with phase("Asking for the inputs' sizes"):
                inventory.measure()
        if with_captions:
            with phase("Reading the captions"):
                inventory.read_captions(found.listed_captions)
        inventory.database.execute("CREATE TABLE outputs (name PRIMARY KEY, output) WITHOUT ROWID")
        if extension is not None:
            mind_siblings = root is not None and found.lerobot is None
            chosen = choose_names(_contestants(inventory, mind_siblings=mind_siblings), extension)
            with phase("Naming the outputs"):
                inventory.database.executemany(
                    "INSERT INTO outputs VALUES (?, ?)",
                    ((to_blob(name), to_blob(output)) for name, output in chosen),
                )
        yield ItemTable(inventory, found, root, part)


def find_items(
    inputs: Paths,
    manifest: Manifests = (),
    root: StrPath | None = None,
    exclude: StrPath | None = None,
    *,
    with_sizes: bool = True,
) -> list[Item]:
    """All items of `open_items`, in memory and in their order."""
    with open_items(inputs, manifest, root, exclude=exclude, with_sizes=with_sizes) as table:
        return sorted((item for job in table.jobs() for item in job.items), key=lambda item: item.place)


def _contestants(inventory: Inventory, *, mind_siblings: bool) -> Iterator[str]:
    yield from (from_blob(name) for (name,) in inventory.database.execute("SELECT name FROM inputs"))
    if mind_siblings:  # a prefix that was listed has given its own
        yield from siblings(inventory.inputs("NOT has_entry"))
