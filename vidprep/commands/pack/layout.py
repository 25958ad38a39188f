"""Assigns the items to shards. The outcome follows from the items and the settings, whatever their order."""

import hashlib
import heapq
import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from vidprep.commands.pack.items import PackItem
from vidprep.commands.pack.names import group_name
from vidprep.commands.pack.worklist import Worklist
from vidprep.datasets.items import Input
from vidprep.errors import UsageError, warn
from vidprep.storage.fingerprint import json_digest
from vidprep.text import parse_bytes

DEFAULT_SHARD_SIZE = "1GB"

_SAMPLE_OVERHEAD_BYTES = 4096  # about what its headers, JSON and index add
_SIZE_CLASSES_AN_OCTAVE = 2


@dataclass(frozen=True, slots=True)
class Sizing:
    shard_bytes: int | None
    shards: int | None
    seed: int


def parse_sizing(shard_size: str | int | None, shards: int | None, seed: int) -> Sizing:
    if shards is None:
        size = DEFAULT_SHARD_SIZE if shard_size is None else shard_size
        return Sizing(max(1, parse_bytes(size, "--shard-size")), None, seed)
    if shard_size is not None:
        raise UsageError("--shards and --shard-size each decide the other", "give one of them")
    if shards < 1:
        raise UsageError(f"--shards: {shards} is not valid", "give 1 or more")
    return Sizing(None, shards, seed)


class Shard(NamedTuple):
    number: int
    name: str
    items: list[PackItem]  # shuffled

    @property
    def inputs(self) -> list[Input]:
        return [each.input for each in self.items]


class _Group(NamedTuple):
    identity: str
    samples: int
    weight: int


class Layout:
    def __init__(
        self,
        worklist: Worklist,
        buckets: Callable[[PackItem], list[tuple[str, str]]],
        sizing: Sizing,
        extension: str,
    ) -> None:
        self._worklist, self._sizing, self._run = worklist, sizing, worklist.execute
        self._names: list[str] = []
        self._run("CREATE TABLE weights (place INTEGER PRIMARY KEY, grouped, weight, size_class, draw, rank)")
        self._run("CREATE TABLE assigned (place INTEGER PRIMARY KEY, shard)")
        for item in worklist.items():
            weight = item.input.size_bytes + _SAMPLE_OVERHEAD_BYTES
            size_class = int(math.log2(weight) * _SIZE_CLASSES_AN_OCTAVE)
            # Two draws, or the shards would all start with the samples that were assigned first.
            draws = hashlib.sha256(f"{sizing.seed} {item.key}".encode()).digest()
            subset = item.labels.get("subset")
            group = json.dumps([None if subset in (None, "") else str(subset).lower(), buckets(item)])
            row = (item.place, group, weight, size_class, draws[:16], draws[16:])
            self._run("INSERT INTO weights VALUES (?, ?, ?, ?, ?, ?)", row)
        self._run("CREATE INDEX in_order ON weights (grouped, size_class DESC, draw)")
        self._assign_all(extension)
        self._run("CREATE INDEX by_shard ON assigned (shard)")

    def shards(self, is_wanted: Callable[[int], bool] = lambda number: True) -> Iterator[Shard]:
        clauses = "JOIN assigned USING (place) JOIN weights USING (place) WHERE shard = ? ORDER BY rank"
        for number in filter(is_wanted, range(len(self._names))):
            yield Shard(number, self._names[number], list(self._worklist.items(clauses, number)))

    def _assign_all(self, extension: str) -> None:
        query = "SELECT grouped, count(*), sum(weight) FROM weights GROUP BY 1 ORDER BY 1"
        groups = [_Group(*row) for row in self._run(query)]
        counts = _shard_counts(self._sizing.shards, groups) if self._sizing.shards and groups else None
        taken = set()
        for at, group in enumerate(groups):
            first = len(self._names)
            if counts:
                count = counts[at]
                self._assign(group, first, count)
            else:
                count = self._assign_within_limit(group, first)
            name = group_name(*json.loads(group.identity))
            if name.lower() in taken:
                name += f"-{json_digest(group.identity)[:8]}"
            taken.add(name.lower())
            self._names += (f"{name}-{each:06d}.{extension}" for each in range(count))

    def _assign_within_limit(self, group: _Group, first: int) -> int:
        limit = self._sizing.shard_bytes or group.weight
        query = "SELECT sum(min(weight, ?)) FROM weights WHERE grouped = ?"
        count: int = math.ceil(self._run(query, (limit, group.identity)).fetchone()[0] / limit)
        while (fullest := self._assign(group, first, count)) > limit:
            count = min(group.samples, count + math.ceil(count * min(fullest / limit - 1, 0.1)))
        return count

    def _assign(self, group: _Group, first: int, count: int) -> int:
        """Each goes to the emptiest shard: the large ones first, and those of like size in a drawn order.

        Gives the weight of the fullest shard that holds more than one.
        """
        loads, fullest = [(0, first + each) for each in range(count)], 0
        query = "SELECT place, weight FROM weights WHERE grouped = ? ORDER BY size_class DESC, draw"
        for place, weight in self._run(query, [group.identity]):
            load, shard = loads[0]
            heapq.heapreplace(loads, (load + weight, shard))
            fullest = max(fullest, load and load + weight)
            self._run("REPLACE INTO assigned VALUES (?, ?)", (place, shard))
        return fullest


def _shard_counts(shards: int, groups: list[_Group]) -> list[int]:
    """One for each group, and each further one to the group whose shards are then the largest."""
    if shards < len(groups):
        raise UsageError(
            f"--shards {shards}: there are {len(groups)} subsets or groups, which never share a shard",
            f"give {len(groups)} or more, or use --shard-size",
        )
    if shards > (samples := sum(each.samples for each in groups)):
        warn(f"--shards {shards}: there are samples for only {samples}")
    counts = [1] * len(groups)
    waiting = sorted((-float(each.weight), at) for at, each in enumerate(groups) if each.samples > 1)
    for _ in range(min(shards, samples) - len(groups)):
        _, at = heapq.heappop(waiting)
        counts[at] += 1
        if counts[at] < groups[at].samples:
            heapq.heappush(waiting, (-groups[at].weight / counts[at], at))
    return counts
