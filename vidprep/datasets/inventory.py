"""Keeps each input once, with the rows that name it, in a scratch database."""

import contextlib
import os
import pickle
import stat
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from vidprep.datasets.captions import CaptionReader, ListedCaptions
from vidprep.datasets.file_kinds import is_video_name
from vidprep.datasets.items import IMAGES_EXTENSION, Input
from vidprep.datasets.manifests.manifest import Manifest, ManifestRow, unpack_row
from vidprep.datasets.manifests.spool import Spooled
from vidprep.datasets.tree import choice_in_query, with_choice
from vidprep.errors import StorageError, UsageError, VidprepError
from vidprep.storage import files, pickling
from vidprep.storage.database import from_blob, open_scratch, to_blob
from vidprep.storage.locations import base_name, is_url, with_secrets
from vidprep.storage.playlist import names_a_playlist
from vidprep.storage.source import open_source

# Locations are pickled, which alone keeps a URL's secrets out of its text. A size is NULL until asked for.
_SCHEMA = """
CREATE TABLE inputs (
    number INTEGER PRIMARY KEY, key UNIQUE, location, name, size, version, has_entry, is_mine,
    folder, subfolder
);
CREATE TABLE captions (number INTEGER PRIMARY KEY, caption);
CREATE TABLE rows (number, place, manifest, row, PRIMARY KEY (number, place)) WITHOUT ROWID
"""
_PAGE_ROWS = 1000
_CAPTIONS_AT_ONCE = 256
_MOST_OUTAGES = 32


class FoundIn(NamedTuple):
    folder: int  # the number of a searched folder
    subfolder: str


class Inventory:
    """Inputs are numbered from 0 in the order in which they are added."""

    def __init__(self, is_mine: Callable[[str], bool]) -> None:
        self.database = open_scratch(_SCHEMA)
        self.count = 0
        self.has_urls = False
        self._is_mine = is_mine
        self._sizes = _Sizes()
        self._manifests: Sequence[Manifest] = ()

    def close(self) -> None:
        self.database.close()

    def add(
        self,
        location: str,
        name: str,
        entry: files.Entry | None = None,
        found_in: FoundIn | None = None,
        *,
        is_output: bool = False,
        is_new: bool = False,
    ) -> int:
        """The number of the input, which may have been there before. `entry` is from a store's listing."""
        key = to_blob(name)
        query = "SELECT number, location FROM inputs WHERE key = ?"
        if not is_new and (known := self.database.execute(query, (key,)).fetchone()):
            self._check_is_same(pickle.loads(known[1]), location, name)
            return int(known[0])
        size_bytes, version = (entry.size_bytes, entry.version) if entry else (None, "")
        if is_url(location):
            self.has_urls, name = True, name if entry else with_choice(name, location)
            if is_output and not is_video_name(base_name(location)):  # one of `extract`'s
                name += IMAGES_EXTENSION
        elif entry is None:
            location, name, size_bytes = _describe(location, name)
        where = (found_in.folder, to_blob(found_in.subfolder)) if found_in else (None, None)
        facts = (to_blob(name), size_bytes, version, int(bool(entry)), int(self._is_mine(name)))
        self.database.execute(
            "INSERT INTO inputs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (self.count, key, pickling.dumps(location), *facts, *where),
        )
        self.count += 1
        return self.count - 1

    def add_rows(self, manifests: Sequence[Manifest], name_of: Callable[[Manifest, str], str]) -> None:
        """A row that is in memory is kept as its index. Others are copied, since jobs come in any order."""

        def rows(place: int) -> Iterator[tuple[int, int, int, int | bytes]]:
            for at, manifest in enumerate(manifests):
                packed = (pickling.dumps(row) for page in manifest.pages() for row in page.packed())
                kept: Any = packed if isinstance(manifest.rows, Spooled) else range(len(manifest.rows))
                is_output = manifest.output_folder is not None
                for path, row in zip(manifest.paths(), kept, strict=True):
                    yield self.add(path, name_of(manifest, path), is_output=is_output), place, at, row
                    place += 1

        self._manifests = manifests
        self.database.executemany("INSERT INTO rows VALUES (?, ?, ?, ?)", rows(self.count))

    def rows_of(self, number: int) -> Iterator[tuple[int, Manifest, ManifestRow]]:
        """Each with its place among all items."""
        query = "SELECT place, manifest, row FROM rows WHERE number = ? ORDER BY place"
        for place, at, kept in self.database.execute(query, (number,)) if self._manifests else ():
            manifest = self._manifests[at]
            row = manifest.rows[kept] if isinstance(kept, int) else unpack_row(pickle.loads(kept))
            yield place, manifest, row

    def without_rows(self, numbers: range) -> tuple[int, Input | None]:
        """How many of these inputs no row names, and the first."""
        query = (
            "SELECT count(*), min(number) FROM inputs WHERE number >= ? AND number < ? "
            "AND NOT EXISTS (SELECT 1 FROM rows WHERE rows.number = inputs.number)"
        )
        count, first = self.database.execute(query, (numbers.start, numbers.stop)).fetchone()
        return count, self[first] if count else None

    def measure(self) -> None:
        """Asks for the sizes of objects that no listing gave. One that cannot be had fails later, by name."""
        query = "SELECT number, location FROM inputs WHERE number > ? AND size IS NULL AND is_mine LIMIT ?"
        last = -1
        while self.has_urls and (page := self.database.execute(query, (last, _PAGE_ROWS)).fetchall()):
            entries = files.concurrently(self._sizes.of, (pickle.loads(each) for _, each in page))
            self.database.executemany(
                "UPDATE inputs SET size = ?, version = ? WHERE number = ?",
                [(*entry, number) for entry, (number, _) in zip(entries, page, strict=True)],
            )
            last = page[-1][0]

    def read_captions(self, listed: Sequence[ListedCaptions]) -> None:
        """From the files beside the inputs that no manifest gives a caption."""
        manifests, reader, last = self._manifests, CaptionReader(), -1
        captioned = ", ".join(str(at) for at, each in enumerate(manifests) if not each.takes_caption_files)
        query = (
            "SELECT number, location, size FROM inputs WHERE number > ? AND is_mine AND NOT EXISTS "
            f"(SELECT 1 FROM rows WHERE rows.number = inputs.number AND manifest IN ({captioned})) LIMIT ?"
        )
        listings = [*listed, *(each.listed_captions for each in manifests)]
        while page := self.database.execute(query, (last, _CAPTIONS_AT_ONCE)).fetchall():
            videos = [pickle.loads(each) for _, each, _ in page]
            has_answered = any(size for *_, size in page)  # or the store is down, or was not to be asked
            found = reader.read(videos, listings, (each.path for each in manifests), may_probe=has_answered)
            self.database.executemany(
                "INSERT INTO captions VALUES (?, ?)", [(page[at][0], text) for at, text in found.items()]
            )
            last = page[-1][0]
        reader.warn_of_errors()

    def inputs(self, condition: str = "1") -> Iterator[Input]:
        query = f"SELECT location, name, size, version FROM inputs WHERE {condition} ORDER BY number"
        return (input_from(*row) for row in self.database.execute(query))

    def __getitem__(self, number: int) -> Input:
        query = "SELECT location, name, size, version FROM inputs WHERE number = ?"
        return input_from(*self.database.execute(query, (number,)).fetchone())

    def _check_is_same(self, first: str, second: str, name: str) -> None:
        """Two inputs of one name are one video, unless they are URLs that may lead to two."""
        if not (is_url(first) or is_url(second)) or with_secrets(first) == with_secrets(second):
            return
        if str(first) != str(second):
            raise UsageError(
                f"{first} and {second} would both be called {name}", "give them to separate runs and folders"
            )
        size_bytes, version = self._sizes.of(first)
        is_signed_twice = version and choice_in_query(first) == choice_in_query(second)
        if not (is_signed_twice and (size_bytes, version) == self._sizes.of(second)):
            raise UsageError(
                "it is given twice, with queries or passwords that differ and may lead to two videos, which "
                "would share one name",
                "give it once, or give the two to separate runs and folders",
                path=first,
            )


def input_from(location: bytes, name: bytes, size_bytes: int | None, version: str) -> Input:
    return Input(pickle.loads(location), from_blob(name), size_bytes or 0, version)


class _Sizes:
    """Gives up on a store that does not answer, or its retries would hold every result back for hours."""

    def __init__(self) -> None:
        self._outages: dict[str, int] = {}  # in a row, by host or bucket

    def of(self, url: str) -> tuple[int, str]:
        """With its version."""
        host, entry = url.split("/")[2], None
        if self._outages.get(host, 0) < _MOST_OUTAGES:
            try:
                entry = files.stat(url)
                self._outages.pop(host, None)
            except StorageError as error:
                self._outages[host] = self._outages.get(host, 0) + error.is_outage
        return (entry.size_bytes, entry.version) if entry else (0, "")


def _describe(path: str, name: str) -> tuple[str, str, int]:
    size_bytes = 0
    with contextlib.suppress(OSError, ValueError, VidprepError):
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            name = os.path.basename(os.path.abspath(path)) if name in ("", os.curdir) else name
            path, name = path.rstrip(os.sep), name + IMAGES_EXTENSION
        elif not names_a_playlist(path):
            return path, name, status.st_size
        with warnings.catch_warnings(action="ignore"):  # the work on it will give them
            size_bytes = open_source(path).size_bytes
    return path, name, size_bytes
