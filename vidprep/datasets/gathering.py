"""Resolves a command's inputs, searches the folders among them, and fills an inventory."""

import os
import pickle
import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

from vidprep.datasets.captions import ListedCaptions, is_caption_file
from vidprep.datasets.inputs import open_manifests
from vidprep.datasets.inventory import FoundIn, Inventory
from vidprep.datasets.lerobot.layout import Dataset, read_dataset
from vidprep.datasets.manifests.folders import manifests_in, subset_of
from vidprep.datasets.manifests.manifest import Manifest
from vidprep.datasets.manifests.reading import ManifestReader, with_unique_names
from vidprep.datasets.resolve import Kind, Resolved, resolve
from vidprep.datasets.search import FolderSearch
from vidprep.datasets.tree import Tree, anchored, as_name
from vidprep.errors import UsageError, warn
from vidprep.shards.samples import packed_videos
from vidprep.shards.table import Table
from vidprep.storage import files, pickling
from vidprep.storage.locations import StrPath, is_url, location_of, relative, resolved, without_secrets
from vidprep.text import count_text

_PAGE_INPUTS = 1000
_MOST_REMEMBERED = 16  # more than a suggested command or an error spells out


@dataclass(frozen=True, slots=True)
class Wanted:
    """What a command takes from its inputs."""

    root: str | None
    exclude: str | None
    takes_shards: bool
    lerobot_videos: Callable[[Dataset], Iterable[str]]
    copies_lerobot: bool


class Folder(NamedTuple):
    location: str
    numbers: range  # of the inputs that were found in it
    subset: str | None
    has_classes: bool
    has_manifest: bool  # which then decides its items


class Gathering:
    """Inputs in the order named, folders sorted, and then the videos that only manifests name."""

    def __init__(self, inventory: Inventory, wanted: Wanted, manifests: Sequence[Manifest]) -> None:
        self.manifests = list(manifests)
        self.folders: list[Folder] = []
        self.lerobot: Dataset | None = None
        self.lerobot_folders: list[str] = []
        self.first_named: list[str] = []  # as they were given
        self.kinds: set[Kind] = set()
        self.listed_captions: list[ListedCaptions] = []
        self.named_count = 0  # of inputs that were named or found, rather than only listed
        self._inventory, self._wanted = inventory, wanted
        self._tree = Tree(wanted.root)
        self._reader = ManifestReader(wanted.root)
        self._found_manifests: list[Manifest] = []
        self._identities = {resolved(each.path) for each in manifests}
        self._empty: UsageError | None = None

    def gather(self, paths: Iterable[StrPath]) -> None:
        """The tree is known only after the last path, so they are kept for a second pass."""
        database = self._inventory.database
        database.execute("CREATE TABLE named (kind, location)")
        for kind, location in self._resolved(map(location_of, paths)):
            self._tree.show(location, is_folder=kind is not Kind.VIDEO)
            database.execute("INSERT INTO named VALUES (?, ?)", (kind.value, pickling.dumps(location)))
        if not (self.first_named or self.manifests):
            raise UsageError("no input", "name files, folders or a --manifest")
        for manifest in self.manifests:
            self._tree.show_manifest(manifest)
        for kind, pickled in database.execute("SELECT * FROM named ORDER BY rowid"):
            self._add(Kind(kind), pickle.loads(pickled))
        self.named_count = self._inventory.count
        self.manifests = with_unique_names([*self.manifests, *self._found_manifests])
        self._inventory.add_rows(self.manifests, self._name_of_row)
        # A command that copies a LeRobot dataset has more telling refusals of its own.
        if not (self._inventory.count or (self.lerobot_folders and self._wanted.copies_lerobot)):
            raise self._empty or UsageError("no videos in there", path=", ".join(self.first_named[:3]))
        self._warn_of_unlisted()

    def _resolved(self, locations: Iterator[str]) -> Iterator[Resolved]:
        """All but the manifests, which it reads."""
        self.first_named = list(islice(locations, _MOST_REMEMBERED))
        root, is_alone = self._wanted.root, len(self.first_named) == 1 and not self.manifests
        locations, refused = chain(self.first_named, locations), list[tuple[str, UsageError]]()
        if len(self.first_named) > 1:
            locations = (each for each in locations if not is_caption_file(anchored(each, root)))

        def attempt(location: str) -> Resolved | UsageError:
            try:
                return resolve(location, root, is_alone=is_alone)
            except UsageError as error:
                return error

        while page := list(islice(locations, _PAGE_INPUTS)):
            is_remote = is_url(root) or any(map(is_url, page))
            attempts = (files.concurrently if is_remote else map)(attempt, page)
            for location, found in zip(page, attempts, strict=True):
                if isinstance(found, Resolved) and found.kind is Kind.MANIFEST:
                    found = self._read_manifest(found)
                if isinstance(found, UsageError):
                    refused.append((location, found))
                    continue
                self.kinds.add(found.kind)
                if found.kind is not Kind.MANIFEST:
                    yield self._checked(found)
        # `videos/*` and `find` also give notes and archives, which fail alone as any file that is no video.
        for location, error in refused:
            if Kind.VIDEO not in self.kinds:
                raise error
            yield Resolved(Kind.VIDEO, anchored(location, root))
            warn(f"{error} (it is taken for a video)")

    def _read_manifest(self, found: Resolved) -> Resolved | UsageError:
        try:
            if resolved(found.location) not in self._identities:
                self.manifests += self._opened(self._reader.read_resolved(found))
        except UsageError as error:
            return error
        return found

    def _opened(self, manifests: Sequence[Manifest]) -> list[Manifest]:
        self._identities.update(resolved(each.path) for each in manifests)
        return open_manifests(manifests, None)

    def _checked(self, found: Resolved) -> Resolved:
        exclude = self._wanted.exclude
        if found.kind is Kind.SHARDS and not self._wanted.takes_shards:
            raise UsageError(
                "its videos are inside shards, which only VideoDataset, check and diagnose read",
                "give the videos that were packed",
                path=found.location,
            )
        if found.kind is not Kind.VIDEO and exclude is not None:
            folder, output = (without_secrets(resolved(each)) for each in (found.location, exclude))
            if relative(folder, output) == "":
                raise UsageError("it is both input and output", "use another output folder", path=exclude)
        return found

    def _add(self, kind: Kind, location: str) -> None:
        if kind is Kind.VIDEO:
            self._inventory.add(location, self._tree.name_of(location))
        elif kind is Kind.SHARDS:
            top = self._tree.folder_name(location)
            for video in packed_videos(Table(location), location):
                entry = files.Entry(video.name, video.sample.video.size_bytes)
                self._inventory.add(video, posixpath.join(top, video.name), entry)
        elif kind is Kind.LEROBOT and not is_url(location):
            self._add_lerobot(location)
        else:
            if kind is Kind.LEROBOT:
                self.lerobot_folders.append(location)
            self._add_folder(location, has_classes=kind is Kind.FOLDER)

    def _add_lerobot(self, location: str) -> None:
        dataset, first = read_dataset(location), self._inventory.count
        self.lerobot_folders.append(location)
        if len(self.first_named) == 1 and not self.manifests:
            self.lerobot = dataset
        top = "" if self.lerobot and self._wanted.copies_lerobot else self._tree.folder_name(location)
        for name in self._wanted.lerobot_videos(dataset):
            found_in = FoundIn(len(self.folders), "")
            self._inventory.add(os.path.join(location, name), posixpath.join(top, name), None, found_in)
        self.folders.append(Folder(location, range(first, self._inventory.count), None, False, False))
        self._empty = UsageError("it has no RGB videos", "check that they were downloaded", path=location)

    def _add_folder(self, location: str, *, has_classes: bool) -> None:
        search, first = FolderSearch(location, self._wanted.exclude), self._inventory.count
        top, in_store = self._tree.folder_name(location), is_url(location)
        for entry in search:
            name = f"{top}/{entry.name}"
            found_in = FoundIn(len(self.folders), entry.name.rpartition("/")[0])
            self._inventory.add(
                search.path_of(entry.name),
                as_name(name) if in_store else name.strip("/"),
                entry if in_store else None,
                found_in,
                is_new=not (first or in_store),  # which spares a look-up
            )
        self.listed_captions.append(search.captions)
        names = manifests_in(search, self._identities) if has_classes else []
        manifests, concerns = self._reader.read_found(search, names)
        self._found_manifests += self._opened(manifests)
        for text in (*search.warnings(), *concerns):
            warn(text)
        has_manifest = bool(manifests) or any(
            resolved(search.path_of(each)) in self._identities for each in search.manifest_files
        )
        numbers = range(first, self._inventory.count)
        self.folders.append(Folder(location, numbers, subset_of(location), has_classes, has_manifest))
        self._empty = self._empty or search.why_empty()

    def _name_of_row(self, manifest: Manifest, path: str) -> str:
        """A metadata file is found after the tree was chosen, and can name videos outside it."""
        try:
            return self._tree.name_of(path)
        except UsageError:
            if manifest.arguments:
                raise
            return as_name(path.replace("://", "/", 1) if is_url(path) else os.path.abspath(path))

    def _warn_of_unlisted(self) -> None:
        unlisted = [self._inventory.without_rows(each.numbers) for each in self.folders if each.has_manifest]
        if first := next((first for _, first in unlisted if first), None):
            total = count_text(sum(count for count, _ in unlisted), "such video")
            cause = "its folder's metadata file or manifest does not list it, so it is no part of the dataset"
            warn(f"{cause} ({total} in all)", "add a row to train on it", path=first.path)
