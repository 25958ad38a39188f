"""The output folder as a whole: the earlier pack, the staged shards that replace it, and the table.

While there are outdated shards, new ones are written to a hidden folder. They take their places only when all
are there, so the earlier pack stays readable until then, and no kill or damaged source loses a sample.
"""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator
from itertools import compress

from vidprep.commands.pack.layout import Layout, Shard
from vidprep.commands.pack.task import Packed, Settings, finished_samples, head_crc
from vidprep.commands.pack.worklist import Worklist
from vidprep.datasets.manifests.manifest import Fields
from vidprep.errors import IndexFormatError, MissingObjectError, OutputError, VidprepError, warn
from vidprep.notes.inspection import Inspection, noted_files
from vidprep.notes.note import NOTES_FOLDER
from vidprep.outputs.noted import NotedOutput
from vidprep.shards.layout import TABLE_NAME
from vidprep.shards.members import OWN_KEY, Member, Sample
from vidprep.shards.table import Table, is_table
from vidprep.shards.writing import write_table
from vidprep.storage import files
from vidprep.storage.atomic import claim
from vidprep.storage.locations import base_name, join


class ShardFolder:
    def __init__(self, location: str, worklist: Worklist) -> None:
        """Reads the notes, and changes nothing."""
        self.location, self._worklist = location, worklist
        self._staging, self._table = join(location, NOTES_FOLDER, "staged"), join(location, TABLE_NAME)
        self._plans: dict[str, str] = {}  # of the shards that were there, by location
        self._moves: dict[str, str] = {}  # from each final location to the staged one, if replacing
        self._outdated: list[str] = []
        took_caption_files = False
        noted = [*noted_files(self._staging), *noted_files(location)]
        for shard, found in zip(noted, files.concurrently(_inspect, noted), strict=True):
            if found.note and "plan" in found.note.about:
                self._plans[shard] = found.note.about["plan"]
                took_caption_files |= found.note.about.get("caption_files", False)
                for sample in found.note.about["samples"] if found.entries else ():
                    if "error" not in sample:
                        worklist.add_earlier(shard, sample)
        self.predates_caption_files = bool(self._plans) and not took_caption_files

    @property
    def is_replacing(self) -> bool:
        return bool(self._moves)

    def prepare(self, layout: Layout, settings: Settings) -> None:
        """Decides where each shard is written. Raises if something that must stay is in the way."""
        plans = {join(self.location, each.name): settings.plan_of(each.items) for each in layout.shards()}
        staged = {final: join(self._staging, f"{plan}.{settings.format}") for final, plan in plans.items()}
        wanted = plans | {staged[final]: plan for final, plan in plans.items()}
        self._outdated = [shard for shard, plan in self._plans.items() if wanted.get(shard) != plan]
        if self._outdated or not self._plans.keys() <= plans.keys():
            self._moves = staged
        with contextlib.suppress(MissingObjectError):
            if files.stat(self._table) and not is_table(self._table):
                raise OutputError("it is not a whole table of vidprep's", "move it", path=self._table)
        strangers = []
        for shard in (join(self.location, each.name) for each in files.list_folder(self.location)):
            is_of_format = shard.endswith(f".{settings.format}")
            if shard in self._plans:
                if not (is_of_format or settings.overwrite):
                    remedy = "use another folder, or pass --overwrite to replace the pack that is there"
                    raise OutputError("it is of another format", remedy, path=shard)
            elif shard in plans:  # another part may have just written it
                NotedOutput(shard).check_no_strangers(NotedOutput(shard).inspect())
            elif is_of_format:
                strangers.append(shard)
        if strangers:
            warn("it is no part of this pack", "keep it from loaders", path=min(strangers))

    def target(self, shard: Shard) -> str:
        final = join(self.location, shard.name)
        return self._moves.get(final, final)

    def finished(self, shard: Shard, settings: Settings) -> Packed | None:
        plan = settings.plan_of(shard.items)
        for location in dict.fromkeys([self.target(shard), join(self.location, shard.name)]):
            if samples := finished_samples(NotedOutput(location).inspect(), plan):
                return Packed(location, samples, was_done=True)
        return None

    def collect(self, layout: Layout, settings: Settings) -> int:
        """Fills `packed` from the notes, whichever part wrote them. Returns how many shards are missing."""
        missing = 0
        for shard, packed in files.concurrently(
            lambda each: (each, self.finished(each, settings)), layout.shards()
        ):
            missing += packed is None
            for item, sample in zip(shard.items, packed.samples, strict=True) if packed else ():
                if "error" in sample:
                    self._worklist.fail(item, VidprepError(sample["error"]))
                else:
                    row = (item.place, shard.name, json.dumps(sample))
                    self._worklist.execute("INSERT INTO packed VALUES (?, ?, ?)", row)
        return missing

    def replace_outdated(self, *, overwrite: bool) -> None:
        """Each step can be repeated, after a kill or by another part, and none removes a last copy."""

        def check(shard: str) -> None:
            found = NotedOutput(shard).inspect()
            NotedOutput(shard).check_replaceable(found, overwrite=overwrite or not found.is_whole)

        with claim(self._staging):
            staged = {final: NotedOutput(each) for final, each in self._moves.items()}
            are_whole = files.concurrently(lambda each: each.inspect().is_whole, staged.values())
            ready = list(compress(staged, are_whole))
            surplus = [each for each in self._outdated if each not in staged]
            if replaced := [*ready, *(each for each in surplus if not each.startswith(self._staging))]:
                list(files.concurrently(check, replaced))
                warn("its shards are of other inputs or settings, and are made again", path=self.location)
                files.remove(self._table)
            list(files.concurrently(lambda final: NotedOutput(final).replace_with(staged[final]), ready))
            for shard in (*surplus, *(each for each in self._moves.values() if each in self._plans)):
                NotedOutput(shard).remove(overwrite=True)
            with contextlib.suppress(OSError):  # a store has no folders
                os.rmdir(self._staging)

    def write_table(self) -> None:
        digest, count = hashlib.sha256(), 0
        for sample, _ in self._samples():
            digest.update(repr(sample).encode())
            count += 1
        note = {"samples": digest.hexdigest()[:32]}
        with contextlib.suppress(IndexFormatError, MissingObjectError):
            if files.stat(self._table) and Table(self.location).note == note:
                return
        if count:
            write_table(self.location, self._samples(), note)

    def _samples(self) -> Iterator[tuple[Sample, Fields]]:
        rows = self._worklist.execute("SELECT shard, sample FROM packed ORDER BY place")
        items = self._worklist.items("JOIN packed USING (place) ORDER BY place")
        for item, (shard, text) in zip(items, rows, strict=True):
            noted = json.loads(text)
            video, fields, index = (
                noted[each] and Member(*noted[each]) for each in ("video", "json", "index")
            )
            frames, rate = noted["facts"]["frames"], noted["facts"]["fps"]
            sample = Sample(shard, video, fields, index, item.span, frames, frames / rate)
            yield sample, item.labels | {OWN_KEY: noted["facts"]}


def _inspect(location: str) -> Inspection:
    """A shard that was cut off is made again, but one that was edited is the user's."""
    for _ in range(2):  # another part may have been replacing it
        found = NotedOutput(location).inspect()
        entry, about = found.entries.get(base_name(location)), found.note.about if found.note else {}
        if entry is None or "plan" not in about or (found.note and found.note.files and found.is_whole):
            return found
        is_shorter = entry.size_bytes < about["bytes"] and not entry.is_folder
        if is_shorter and (not entry.size_bytes or head_crc(location) == about["head_crc"]):
            return found
    raise OutputError(
        "it was changed after vidprep wrote it", "move it, or use another folder", path=location
    )
