"""The two batches of a pack: writing the shards, and opening items one by one."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Generic, Literal

from vidprep.commands.pack.contents import measure
from vidprep.commands.pack.folder import ShardFolder
from vidprep.commands.pack.items import PackItem
from vidprep.commands.pack.layout import Shard
from vidprep.commands.pack.task import Packed, Settings, ShardTask, is_touched, pack_shard
from vidprep.commands.pack.worklist import Worklist
from vidprep.errors import VidprepError
from vidprep.jobs.batch import AnyUnit, Results
from vidprep.jobs.worker import Outcome
from vidprep.storage import pickling
from vidprep.storage.locations import join


@dataclass(frozen=True, slots=True)
class PackResult:
    """What became of one sample.

    Attributes:
        input: The path or URL of its video or folder of images. For a pruned sample, its name in the pack.
        status: `"ok"` if it was packed, `"skipped"` if its shard was finished, `"failed"` or `"pruned"`.
        error: Why it failed.
        key: Its key in the shard.
        shard: The path or URL of its shard.
        bytes: The size of the video or of its images.
        warnings: Those of its shard, given with the shard's first sample.
    """

    input: str
    status: Literal["ok", "skipped", "failed", "pruned"]
    error: str | None = None
    key: str | None = None
    shard: str | None = None
    bytes: int | None = None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Selection(Generic[AnyUnit]):
    """A plan for `run_batch`, in the order of `draw`."""

    draw: Callable[[], Iterable[AnyUnit]]
    is_remote = False  # settling reads only the output

    def jobs(self, largest_first: bool = False) -> Iterator[AnyUnit]:
        return iter(self.draw())


@dataclass
class Measuring:
    worklist: Worklist
    index_dir: str | None
    on_error: Callable[[PackItem, VidprepError], None]
    download: bool = False
    function = staticmethod(measure)

    def settle(self, item: PackItem) -> None:
        pass

    def task(self, item: PackItem, threads: int) -> object:
        return item, self.index_dir, self.download

    def conclude(self, item: PackItem, outcome: Outcome) -> tuple[()]:
        if outcome.error:
            self.on_error(item, outcome.error)
        else:
            self.worklist.learn(item.identity, outcome.value)
        return ()


@dataclass
class Packing:
    """While a pack is being replaced, results wait for `release`: their shards are not yet in place."""

    folder: ShardFolder
    settings: Settings
    worklist: Worklist
    results: Results[PackResult]
    dry_run: bool
    killed: set[int] = field(default_factory=set)  # the shards whose worker crashed or stalled
    refused: dict[int, VidprepError] = field(default_factory=dict)  # the items that do that, by place
    function = staticmethod(pack_shard)

    def settle(self, shard: Shard) -> Packed | None:
        packed = None if self.settings.overwrite else self.folder.finished(shard, self.settings)
        is_complete = packed and not any("error" in each for each in packed.samples)
        if packed and is_complete and not is_touched(shard.items, packed.samples):
            return packed
        return Packed("", [{}] * len(shard.items), was_done=False) if self.dry_run else None

    def task(self, shard: Shard, threads: int) -> ShardTask:
        return ShardTask(shard.name, self.folder.target(shard), shard.items, self.settings, self.refused)

    def refuse(self, item: PackItem, error: VidprepError) -> None:
        self.refused[item.place] = error

    def conclude(self, shard: Shard, outcome: Outcome) -> tuple[()]:
        if outcome.was_killed and shard.number not in self.killed:
            self.killed.add(shard.number)
            return ()
        packed = outcome.value or Packed("", [{}] * len(shard.items), was_done=False)
        final, warnings = str(join(self.folder.location, shard.name)), outcome.warnings
        for item, sample in zip(shard.items, packed.samples, strict=True):
            path = str(item.input.path)
            if error := outcome.error_about(path) or sample.get("error"):
                result = PackResult(path, "failed", error)
            else:
                status: Literal["ok", "skipped"] = "skipped" if packed.was_done else "ok"
                result = PackResult(path, status, None, item.key, final, item.input.size_bytes)
            result, warnings = replace(result, warnings=warnings), ()
            if self.folder.is_replacing and result.shard and not self.dry_run:
                row = (item.place, result, str(packed.location))
                self.worklist.execute("INSERT INTO held_back VALUES (?)", [pickling.dumps(row)])
            else:
                self.results.add([(item.place, result)])
        return ()

    def release(self, *, are_in_place: bool) -> None:
        for (row,) in self.worklist.execute("SELECT * FROM held_back ORDER BY rowid"):
            place, result, staged = pickle.loads(row)
            self.results.add([(place, result if are_in_place else replace(result, shard=staged))])
