"""Deals the items to shards. The outcome follows from the items and the settings, whatever their order."""

import hashlib
import heapq
import json
import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from vidprep.commands.pack.model import Item, digest_of
from vidprep.commands.pack.names import group_name
from vidprep.commands.pack.stock import Stock
from vidprep.errors import UsageError, VidprepWarning

_SAMPLE_OVERHEAD_BYTES = 4096  # about what its headers, JSON and index add
_SIZE_CLASSES_AN_OCTAVE = 2


@dataclass(frozen=True, slots=True)
class Sizing:
    shard_bytes: int | None
    shards: int | None
    seed: int


class Shard(NamedTuple):
    number: int
    name: str
    samples: int
    size_bytes: int  # of its inputs


class _Group(NamedTuple):
    identity: str
    samples: int
    weight: int


class Layout:
    def __init__(
        self, stock: Stock, buckets: Callable[[Item], list[tuple[str, str]]], sizing: Sizing, extension: str
    ) -> None:
        self._stock, self._sizing = stock, sizing
        self._run = stock.database.execute
        self._run("CREATE TABLE lots (place INTEGER PRIMARY KEY, lot, weight, size_class, draw, rank)")
        self._run("CREATE TABLE dealt (place INTEGER PRIMARY KEY, shard)")
        self._run("CREATE TABLE shards (number INTEGER PRIMARY KEY, name UNIQUE)")
        for item in stock.items():
            weight = item.size_bytes + _SAMPLE_OVERHEAD_BYTES
            size_class = int(math.log2(weight) * _SIZE_CLASSES_AN_OCTAVE)
            # Two draws, or the shards would all start with the samples that were dealt first.
            lots = hashlib.sha256(f"{sizing.seed} {item.key}".encode()).digest()
            group = json.dumps([item.subset, buckets(item)])
            row = (item.place, group, weight, size_class, lots[:16], lots[16:])
            self._run("INSERT INTO lots VALUES (?, ?, ?, ?, ?, ?)", row)
        self._run("CREATE INDEX in_turn ON lots (lot, size_class DESC, draw)")
        self._deal_all(extension)
        self._run("CREATE INDEX by_shard ON dealt (shard)")

    def shards(self) -> Iterator[Shard]:
        query = (
            "SELECT number, shards.name, count(*), sum(size) FROM shards JOIN dealt ON shard = number "
            "JOIN items USING (place) GROUP BY number ORDER BY number"
        )
        return (Shard(*row) for row in self._run(query))

    def number_of(self, name: str) -> int | None:
        row = name.isascii() and self._run("SELECT number FROM shards WHERE name = ?", [name]).fetchone()
        return row[0] if row else None

    def items_in(self, number: int) -> list[Item]:
        clauses = "JOIN dealt USING (place) JOIN lots USING (place) WHERE shard = ? ORDER BY rank"
        return list(self._stock.items(clauses, number))

    def _deal_all(self, extension: str) -> None:
        query = "SELECT lot, count(*), sum(weight) FROM lots GROUP BY lot ORDER BY lot"
        groups = [_Group(*row) for row in self._run(query)]
        counts = _share_out(self._sizing.shards, groups) if self._sizing.shards and groups else None
        first, taken = 0, set()
        for at, group in enumerate(groups):
            if counts:
                count = counts[at]
                self._deal(group, first, count)
            else:
                count = self._deal_within_limit(group, first)
            name = group_name(*json.loads(group.identity))
            if name.lower() in taken:
                name += f"-{digest_of(group.identity)[:8]}"
            taken.add(name.lower())
            names = ((first + each, f"{name}-{each:06d}.{extension}") for each in range(count))
            self._stock.database.executemany("INSERT INTO shards VALUES (?, ?)", names)
            first += count

    def _deal_within_limit(self, group: _Group, first: int) -> int:
        limit = self._sizing.shard_bytes or group.weight
        query = "SELECT sum(min(weight, ?)) FROM lots WHERE lot = ?"
        count: int = math.ceil(self._run(query, (limit, group.identity)).fetchone()[0] / limit)
        while (fullest := self._deal(group, first, count)) > limit:
            count = min(group.samples, count + math.ceil(count * min(fullest / limit - 1, 0.1)))
        return count

    def _deal(self, group: _Group, first: int, count: int) -> int:
        """Each goes to the emptiest shard: the large ones first, and those of like size in a drawn order.

        Gives the weight of the fullest shard that holds more than one.
        """
        loads, fullest = [(0, first + each) for each in range(count)], 0
        query = "SELECT place, weight FROM lots WHERE lot = ? ORDER BY size_class DESC, draw"
        for place, weight in self._run(query, [group.identity]):
            load, shard = loads[0]
            heapq.heapreplace(loads, (load + weight, shard))
            fullest = max(fullest, load and load + weight)
            self._run("REPLACE INTO dealt VALUES (?, ?)", (place, shard))
        return fullest


def _share_out(shards: int, groups: list[_Group]) -> list[int]:
    """One for each group, and each further one to the group whose shards are then the largest."""
    if shards < len(groups):
        raise UsageError(
            f"--shards {shards}: there are {len(groups)} subsets or groups, which never share a shard",
            f"give {len(groups)} or more, or use --shard-size",
        )
    if shards > (samples := sum(each.samples for each in groups)):
        warnings.warn(
            f"--shards {shards}: there are samples for only {samples}", VidprepWarning, stacklevel=2
        )
    counts = [1] * len(groups)
    waiting = sorted((-float(each.weight), at) for at, each in enumerate(groups) if each.samples > 1)
    for _ in range(min(shards, samples) - len(groups)):
        _, at = heapq.heappop(waiting)
        counts[at] += 1
        if counts[at] < groups[at].samples:
            heapq.heappush(waiting, (-groups[at].weight / counts[at], at))
    return counts
