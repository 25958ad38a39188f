"""Numbers a dataset's videos: first the loose ones, and then every sample of each table."""

import bisect
import time
from collections.abc import Collection, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

from vidprep.batch.shards.model import Sample
from vidprep.batch.shards.samples import open_extent
from vidprep.batch.shards.table import Table
from vidprep.errors import MissingObjectError, StorageError
from vidprep.storage.locations import is_url, join
from vidprep.storage.objects import as_source
from vidprep.storage.source import ByteSource
from vidprep.torch.packed import PackedList

_REFUSALS = (401, 403, 404, 410)  # S3 forbids a missing object to those who may not list


class InShard(NamedTuple):
    shard: str
    sample: Sample


class Videos:
    def __init__(self, paths: Collection[str], tables: Collection[Table]) -> None:
        self._paths: Sequence[str] = PackedList(paths)
        self._tables = list(tables)
        self._firsts = list(accumulate(map(len, tables), initial=len(paths)))
        self.has_remote = any(map(is_url, chain(paths, (each.folder for each in tables))))
        self._since = time.time()  # the storage cache asks for each object's version once from then on

    def __len__(self) -> int:
        return self._firsts[-1]

    def __getitem__(self, number: int) -> str | InShard:
        place = bisect.bisect_right(self._firsts, number) - 1
        if place < 0:
            return self._paths[number]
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


def is_outage(error: BaseException) -> bool:
    """Whether it may pass, and so tells nothing of the video."""
    is_of_the_store = isinstance(error, StorageError) and error.status not in _REFUSALS
    return is_of_the_store and not isinstance(error, MissingObjectError)
