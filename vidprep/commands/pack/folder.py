"""The output folder as a whole: what an earlier pack left in it, and the table."""

import contextlib
import hashlib
import json
import os
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from vidprep.commands.pack.layout import Layout, Shard
from vidprep.commands.pack.notes import Note, Standing, check_ours, noted_names, remove_shard, standing_of
from vidprep.commands.pack.stock import Stock
from vidprep.commands.pack.task import Settings, ShardTask
from vidprep.datasets.manifests.manifest import Fields
from vidprep.errors import IndexFormatError, MissingObjectError, OutputError, VidprepWarning
from vidprep.shards.layout import TABLE_NAME
from vidprep.shards.members import Member, Sample
from vidprep.shards.table import Table, is_table
from vidprep.shards.writing import write_table
from vidprep.storage import files
from vidprep.storage.locations import join
from vidprep.text import count_text


class Folder:
    def __init__(
        self, stock: Stock, layout: Layout, settings: Settings, is_mine: Callable[[int], bool]
    ) -> None:
        self._stock, self._layout, self._settings, self._is_mine = stock, layout, settings, is_mine
        self._location = settings.folder

    def task(self, shard: Shard) -> ShardTask:
        return ShardTask(shard.name, self._layout.items_in(shard.number), self._settings)

    def standings(self, *, only_mine: bool) -> Iterator[tuple[ShardTask, Standing]]:
        shards = (each for each in self._layout.shards() if not only_mine or self._is_mine(each.number))
        return files.concurrently(
            lambda task: (task, standing_of(self._location, task.name)), map(self.task, shards)
        )

    def clear(self) -> None:
        """Removes the shards of other inputs or settings, so that old and new are never side by side.

        Nothing is removed unless all can be. Another part's shards are left to it: it may be writing them.
        """
        table = join(self._location, TABLE_NAME)
        with contextlib.suppress(MissingObjectError):
            if files.stat(table) and not is_table(table):
                raise OutputError(
                    "it is not a whole table of vidprep's", "move it, and pack again", path=table
                )
        self._check_strangers()
        stale, has_others = [], False
        names = noted_names(self._location)
        for name, standing in files.concurrently(lambda n: (n, standing_of(self._location, n)), names):
            number = self._layout.number_of(name)
            plan = None if number is None else self.task(Shard(number, name, 0, 0)).plan
            if standing.note is None or standing.note["plan"] == plan:
                if number is not None:
                    check_ours(self._location, name, standing)
                continue
            check_ours(self._location, name, standing)
            if standing.state != "absent" and not self._settings.overwrite:
                self._check_nothing_is_lost(name, standing.note)
            if number is None or self._is_mine(number):
                stale.append(name)
            else:
                has_others = True
        if stale or has_others:
            _warn(f"{self._location}: its shards are of other inputs or settings, and are made again")
            files.remove(table)
        for _ in files.concurrently(lambda name: remove_shard(self._location, name), stale):
            pass

    def finish(self) -> None:
        """Writes the table if every shard is there, whichever part made it."""
        run = self._stock.database.execute
        run("CREATE TABLE packed (place INTEGER PRIMARY KEY, shard, sample)")
        digest, waiting = hashlib.sha256(), 0
        for task, standing in self.standings(only_mine=False):
            if not (standing.note and standing.fulfils(task.plan)):
                waiting += 1
                continue
            for item, sample in zip(task.items, standing.note["samples"], strict=True):
                if "error" not in sample:
                    run("INSERT INTO packed VALUES (?, ?, ?)", (item.place, task.name, json.dumps(sample)))
        if waiting:
            _warn(
                f"{self._location}: {count_text(waiting, 'shard')} not made yet; "
                "the run that makes the last one completes the pack"
            )
        elif self._settings.format == "tar" and run("SELECT 1 FROM packed").fetchone():
            for sample, _ in self._samples():
                digest.update(repr(sample).encode())
            note = {"samples": digest.hexdigest()[:32]}
            if self._table_note() != note:
                write_table(self._location, self._samples(), note)

    def _samples(self) -> Iterator[tuple[Sample, Fields]]:
        rows = self._stock.database.execute("SELECT shard, sample FROM packed ORDER BY place")
        items = self._stock.items("JOIN packed USING (place) ORDER BY place")
        for item, (shard, text) in zip(items, rows, strict=True):
            noted = json.loads(text)
            video, fields, index = (
                noted[each] and Member(*noted[each]) for each in ("video", "json", "index")
            )
            frames, rate = noted["facts"]["frames"], noted["facts"]["fps"]
            yield Sample(shard, video, fields, index, item.span, frames, frames / rate), item.labels

    def _table_note(self) -> dict[str, Any] | None:
        with contextlib.suppress(IndexFormatError, MissingObjectError):
            return Table(self._location).note if files.stat(join(self._location, TABLE_NAME)) else None
        return None

    def _check_strangers(self) -> None:
        noted, strangers = set(noted_names(self._location)), []
        for entry in files.list_folder(self._location):
            if entry.name.endswith(f".{self._settings.format}") and entry.name not in noted:
                standing = standing_of(self._location, entry.name)
                if self._layout.number_of(entry.name) is not None:
                    check_ours(self._location, entry.name, standing)
                strangers += [entry.name] * (standing.state == "foreign")
        if strangers:
            _warn(f"{join(self._location, min(strangers))}: it is no part of this pack; keep it from loaders")

    def _check_nothing_is_lost(self, name: str, note: Note) -> None:
        way_out = "use another folder, or pass --overwrite to replace the pack that is there"
        if os.path.splitext(name)[1] != f".{self._settings.format}":
            raise OutputError("it is of another format", way_out, path=join(self._location, name))
        for sample in note["samples"]:
            if "error" not in sample and not self._stock.has(
                sample["source"], sample["name"], sample["bytes"]
            ):
                raise OutputError(
                    f"it holds {sample['name']}, which is not among the inputs or cannot be read",
                    way_out,
                    path=join(self._location, name),
                )


def _warn(text: str) -> None:
    warnings.warn(text, VidprepWarning, stacklevel=4)
