"""Searches what a user named, and keeps each video once in a table on disk."""

import contextlib
import os
import pickle
import stat
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from http import HTTPStatus
from itertools import islice

from vidprep.datasets.items import IMAGES_EXTENSION, Input, Item
from vidprep.datasets.manifests.manifest import Manifest, unpack_row
from vidprep.datasets.manifests.spool import Spooled
from vidprep.datasets.search import is_searched, walk, walk_prefix
from vidprep.datasets.tree import Tree, anchored, as_name, checked_root, choice_in_query, with_choice
from vidprep.errors import StorageError, UsageError, VidprepError
from vidprep.storage import files
from vidprep.storage.database import from_blob, open_scratch, to_blob
from vidprep.storage.locations import is_url, join, location_of, relative, with_secrets, without_secrets
from vidprep.storage.playlist import names_a_playlist
from vidprep.storage.source import StrPath, open_source

# Locations are pickled, which alone keeps a URL's secrets out of its text. A size is NULL until asked for.
_SCHEMA = """
CREATE TABLE named (location, is_folder);
CREATE TABLE inputs (
    number INTEGER PRIMARY KEY, key UNIQUE, location, name, size, version, is_listed, is_mine
);
CREATE TABLE listed (number, place, listing, row, PRIMARY KEY (number, place)) WITHOUT ROWID
"""
_PAGE_ROWS = 1000
_MOST_FAULTS = 32
_MOST_NAMED_IN_ERRORS = 3


class Inventory:
    """In the order named, folders sorted, and then the videos that only lists name. Numbered from 0."""

    def __init__(self, is_mine: Callable[[str], bool] = lambda name: True) -> None:
        self.database = open_scratch(_SCHEMA)
        self.count = 0
        self.searched_folders: list[str] = []
        self.has_urls = False
        self._is_mine = is_mine
        self._named_count = 0
        self._sizes = _Sizes()
        self._listings: Sequence[Manifest] = ()

    def close(self) -> None:
        self.database.close()

    def search(
        self,
        paths: Iterable[StrPath],
        listings: Sequence[Manifest],
        root: StrPath | None,
        exclude: StrPath | None,
    ) -> None:
        root = checked_root(root)
        output = None if exclude is None else location_of(exclude)
        tree = Tree(root)
        self._take_named((anchored(location_of(each), root) for each in paths), tree, output)
        first = [each for each, _ in islice(self._named(), _MOST_NAMED_IN_ERRORS)]
        if not (first or listings):
            raise UsageError("no input", "name files, folders or a --manifest")
        for listing in listings:
            tree.show_list(listing)
        for location, is_folder in self._named():
            self._add_named(location, is_folder, tree, output)
        self._named_count, self._listings = self.count, listings
        self.database.executemany("INSERT INTO listed VALUES (?, ?, ?, ?)", self._add_listed(tree))
        if not self.count:
            named = [*first, *(os.fspath(each.path) for each in listings)][:_MOST_NAMED_IN_ERRORS]
            raise UsageError(
                "no videos in there",
                "files with an unusual extension must be named, or piped in as a list",
                path=", ".join(named),
            )

    def measure(self, *, only_mine: bool) -> None:
        """Asks for the sizes of objects that no listing gave. One that cannot be had fails later, by name."""
        query = (
            "SELECT number, location FROM inputs WHERE number > ? AND size IS NULL AND is_mine >= ? LIMIT ?"
        )
        last = -1
        while self.has_urls and (
            page := self.database.execute(query, (last, only_mine, _PAGE_ROWS)).fetchall()
        ):
            entries = files.concurrently(self._sizes.of, (pickle.loads(each) for _, each in page))
            self.database.executemany(
                "UPDATE inputs SET size = ?, version = ? WHERE number = ?",
                [(*entry, number) for entry, (number, _) in zip(entries, page, strict=True)],
            )
            last = page[-1][0]

    def items(self, *, with_sizes: bool = True) -> Iterator[Input]:
        if with_sizes:
            self.measure(only_mine=False)
        query = "SELECT location, name, coalesce(size, 0), version FROM inputs ORDER BY number"
        for row in self.database.execute(query):
            yield input_from(*row)

    def items_of(self, number: int, item: Input) -> list[Item]:
        named = [Item(number, item)] if number < self._named_count else []
        if not self._listings:
            return named
        query = "SELECT place, listing, row FROM listed WHERE number = ? ORDER BY place"
        for place, at, kept in self.database.execute(query, (number,)):
            listing = self._listings[at]
            row = listing.rows[kept] if isinstance(kept, int) else unpack_row(pickle.loads(kept))
            named.append(Item(place, item, listing, row))
        return named

    def _add_listed(self, tree: Tree) -> Iterator[tuple[int, int, int, int | bytes]]:
        """A row that is in memory is kept as its index. Others are copied, since jobs come in any order."""
        place = self.count
        for at, listing in enumerate(self._listings):
            rows = listing.rows
            kept: Iterable[int | bytes]
            packed = (row for page in listing.pages() for row in page.packed())
            kept = map(pickle.dumps, packed) if isinstance(rows, Spooled) else range(len(rows))
            for path, row in zip(listing.paths(), kept, strict=True):
                yield self._add(path, tree.name_of(path)), place, at, row
                place += 1

    def _take_named(self, locations: Iterable[str], tree: Tree, output: str | None) -> None:
        """The tree is known only after the last of them, so they are kept for a second pass."""
        locations = iter(locations)
        while page := list(islice(locations, _PAGE_ROWS)):
            kinds = list((files.concurrently if any(map(is_url, page)) else map)(is_searched, page))
            for location, is_folder in zip(page, kinds, strict=True):
                if is_folder and output is not None and _is_same_folder(location, output):
                    raise UsageError("it is both input and output", "use another output folder", path=output)
                tree.show(location, is_folder=is_folder)
                self.searched_folders += [location] * is_folder
            self.database.executemany(
                "INSERT INTO named VALUES (?, ?)", zip(map(pickle.dumps, page), kinds, strict=True)
            )

    def _named(self) -> Iterator[tuple[str, bool]]:
        for location, is_folder in self.database.execute("SELECT * FROM named ORDER BY rowid"):
            yield pickle.loads(location), bool(is_folder)

    def _add_named(self, location: str, is_folder: bool, tree: Tree, output: str | None) -> None:
        if not is_url(location):
            top = tree.name_of(location)
            excluded = (
                os.path.realpath(output) if is_folder and output is not None and not is_url(output) else None
            )
            for path in walk(location, excluded) if is_folder else [location]:
                self._add(path, os.path.normpath(os.path.join(top, path[len(location) :].lstrip(os.sep))))
        elif is_folder:
            top = tree.place_of(location)
            for entry in walk_prefix(location, output):
                self._add(join(location, f"./{entry.name}"), as_name(f"{top}/{entry.name}"), entry)
        else:
            self._add(location, tree.name_of(location))

    def _add(self, location: str, name: str, entry: files.Entry | None = None) -> int:
        """The number of the video, which may have been there before."""
        key = to_blob(name)
        if known := self.database.execute(
            "SELECT number, location FROM inputs WHERE key = ?", (key,)
        ).fetchone():
            _check_is_same(pickle.loads(known[1]), location, name, self._sizes)
            return int(known[0])
        size_bytes, version = (entry.size_bytes, entry.version) if entry else (None, "")
        if is_url(location):
            self.has_urls, name = True, name if entry else with_choice(name, location)
        else:
            location, name, size_bytes = _describe(location, name)
        self.database.execute(
            "INSERT INTO inputs VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (
                self.count,
                key,
                pickle.dumps(location),
                to_blob(name),
                size_bytes,
                version,
                bool(entry),
                self._is_mine(name),
            ),
        )
        self.count += 1
        return self.count - 1


def input_from(location: bytes, name: bytes, size_bytes: int, version: str) -> Input:
    return Input(pickle.loads(location), from_blob(name), size_bytes, version)


def _is_same_folder(folder: str, output: str) -> bool:
    if is_url(folder) and is_url(output):
        return relative(without_secrets(folder), without_secrets(output)) == ""
    return not (is_url(folder) or is_url(output)) and os.path.realpath(folder) == os.path.realpath(output)


def _check_is_same(first: str, second: str, name: str, sizes: "_Sizes") -> None:
    """Two inputs of one name are one video, unless they are URLs that may lead to two."""
    if not (is_url(first) or is_url(second)) or with_secrets(first) == with_secrets(second):
        return
    if str(first) != str(second):
        raise UsageError(
            f"{first} and {second} would both be called {name}", "give them to separate runs and folders"
        )
    size_bytes, version = sizes.of(first)
    is_signed_twice = version and choice_in_query(first) == choice_in_query(second)
    if not (is_signed_twice and (size_bytes, version) == sizes.of(second)):
        raise UsageError(
            "it is given twice, with queries or passwords that differ and may lead to two videos, which "
            "would share one name",
            "give it once, or give the two to separate runs and folders",
            path=first,
        )


class _Sizes:
    """Gives up on a store that does not answer, or its retries would hold every result back for hours."""

    def __init__(self) -> None:
        self._faults: dict[str, int] = {}  # in a row, by host or bucket

    def of(self, url: str) -> tuple[int, str]:
        """With its version."""
        host, entry = url.split("/")[2], None
        if self._faults.get(host, 0) < _MOST_FAULTS:
            try:
                entry = files.stat(url)
                self._faults.pop(host, None)
            except StorageError as error:
                if error.status is None or error.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
                    self._faults[host] = self._faults.get(host, 0) + 1
        return (entry.size_bytes, entry.version) if entry else (0, "")


def _describe(path: str, name: str) -> tuple[str, str, int]:
    size_bytes = 0
    with contextlib.suppress(OSError, ValueError, VidprepError):
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            own_name = os.path.basename(os.path.abspath(path))
            path, name = (
                path.rstrip(os.sep),
                (own_name if name in ("", os.curdir) else name) + IMAGES_EXTENSION,
            )
        elif not names_a_playlist(path):
            return path, name, status.st_size
        with warnings.catch_warnings(action="ignore"):  # the work on it will give them
            size_bytes = open_source(path).size_bytes
    return path, name, size_bytes
