"""Numbers a dataset's videos: first the loose ones, and then every sample of each table."""

import bisect
import time
from array import array
from collections.abc import Collection, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vidprep.datasets.manifests.columnar import Columns
from vidprep.shards.members import Sample
from vidprep.shards.samples import open_extent
from vidprep.shards.table import Table
from vidprep.storage.locations import is_url, join, with_secrets
from vidprep.storage.objects import as_source
from vidprep.storage.source import ByteSource
from vidprep.torch.packed import PackedRows


class InShard(NamedTuple):
    shard: str
    sample: Sample


class Paths:
    """The path of each row, as they are read. Many rows can have the same one."""

    def __init__(self) -> None:
        self.packed, self.has_remote = PackedRows(), False
        self._hashes = array("q"), array("q")  # 128 bits; a set of the paths would take ten times the memory

    def extend(self, paths: Sequence[str]) -> None:
        self.packed.extend(Columns(len(paths), {"path": paths}))
        if not all(each[0] == "/" for each in paths):
            self.has_remote = self.has_remote or any(map(is_url, paths))
            paths = list(map(with_secrets, paths))
        self._hashes[0].extend(map(hash, paths))
        self._hashes[1].extend([hash(each + "\0") for each in paths])

    def numbered(self) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
        """Each row's video, and each video's first row. Videos count in the order of their first rows."""
        first, second = (np.frombuffer(each, np.int64) for each in self._hashes)
        order = first.argsort(kind="stable").astype(np.uint32)
        is_new = np.zeros(len(order), bool)
        is_new[:1] = True
        for hashes in (first, second):
            ordered = hashes[order]
            is_new[1:] |= ordered[1:] != ordered[:-1]
        is_first, videos = np.empty_like(is_new), np.empty_like(order)
        is_first[order] = is_new
        numbers = (is_first.cumsum(dtype=np.uint32) - 1)[order[is_new]]  # of the videos, sorted by hash
        videos[order] = numbers[is_new.cumsum(dtype=np.uint32) - 1]
        return videos, np.flatnonzero(is_first).astype(np.uint32)


class Videos:
    def __init__(self, paths: Paths, first_rows: NDArray[np.uint32], tables: Collection[Table]) -> None:
        self._paths, self._first_rows = paths.packed, first_rows
        self._tables = list(tables)
        self._firsts = list(accumulate(map(len, tables), initial=len(first_rows)))
        self.has_remote = paths.has_remote or any(is_url(each.folder) for each in tables)
        self._since = time.time()  # the storage cache asks for each object's version once from then on

    def __len__(self) -> int:
        return self._firsts[-1]

    def __getitem__(self, number: int) -> str | InShard:
        place = bisect.bisect_right(self._firsts, number) - 1
        if place < 0:
            path: str = self._paths[self._first_rows.item(number)]["path"]
            return path
        table = self._tables[place]
        sample = table[number - self._firsts[place]]
        return InShard(join(table.folder, sample.shard), sample)

    def first_of(self, table: Table) -> int:
        return self._firsts[self._tables.index(table)]

    def open_bytes(self, video: str | InShard) -> ByteSource:
        """A loose video, or the part of a shard that holds a sample."""
        if isinstance(video, str):
            return as_source(video, checked_since=self._since)
        return open_extent(*video, checked_since=self._since)
