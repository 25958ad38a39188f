"""Writes one shard inside a worker."""

import contextlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from vidprep.commands.pack.contents import Contents, error_text, open_contents
from vidprep.commands.pack.formats import WRITERS, Writer
from vidprep.commands.pack.model import Item, digest_of
from vidprep.commands.pack.notes import FORMAT_VERSION, Note, check_ours, publish_shard, standing_of
from vidprep.commands.pack.schema import Schema, conformed
from vidprep.commands.pack.stock import source_digest
from vidprep.datasets.manifests.manifest import Fields
from vidprep.errors import VidprepError
from vidprep.jobs.worker import Reporter
from vidprep.shards.members import OWN_KEY, Member, own_fields, tail_member, whole_member
from vidprep.storage import files
from vidprep.storage.atomic import claim
from vidprep.storage.locations import join
from vidprep.storage.source import MemoryBytes


@dataclass(frozen=True, slots=True)
class Settings:
    folder: str
    format: str
    schema: Schema
    with_indexes: bool  # every sample gets KEY.vpidx, as loaders want the same members in each
    index_dir: str | None
    overwrite: bool


@dataclass(frozen=True, slots=True)
class ShardTask:
    name: str
    items: list[Item]
    settings: Settings
    refused: Mapping[str, str] = field(default_factory=dict)  # by key: why it must not be opened again

    @property
    def plan(self) -> str:
        """A digest of all that decides the shard's bytes."""
        settings, items = self.settings, [[each.key, each.identity] for each in self.items]
        return digest_of([FORMAT_VERSION, settings.format, settings.schema, settings.with_indexes, items])


def pack_shard(task: ShardTask, report: Reporter) -> tuple[Note, bool]:
    """The shard's note, and whether it was there already."""
    folder = task.settings.folder
    with claim(join(folder, task.name)) as temporary:
        standing = standing_of(folder, task.name)
        check_ours(folder, task.name, standing)
        is_done = standing.fulfils(task.plan) and not task.settings.overwrite
        if is_done and standing.note and _fails_as_before(task, standing.note, report):
            return standing.note, True
        with contextlib.closing(WRITERS[task.settings.format](temporary)) as writer:
            samples: list[Note] = []
            for item in task.items:
                report(len(samples) / len(task.items))
                samples.append(_attempt(task, item, writer, report))
            writer.finish()
        with report.keep_alive():
            return publish_shard(folder, task.name, temporary, {"plan": task.plan, "samples": samples}), False


def _fails_as_before(task: ShardTask, note: Note, report: Reporter) -> bool:
    """Whether none of the samples that the shard lacks can be read now. It brings their errors up to date."""
    for item, sample in zip(task.items, note["samples"], strict=True):
        if "error" in sample and item.key not in task.refused:
            try:
                with open_contents(item, task.settings.index_dir, report):
                    return False
            except VidprepError as error:
                sample["error"] = error_text(item, error)
    return True


def _attempt(task: ShardTask, item: Item, writer: Writer, report: Reporter) -> Note:
    sample = {
        "key": item.key,
        "name": item.name,
        "bytes": item.size_bytes,
        "source": source_digest(item.path),
    }
    if item.key in task.refused:
        return sample | {"error": task.refused[item.key]}
    try:
        with open_contents(item, task.settings.index_dir, report) as contents:
            members = _write(item, contents, task.settings, writer, report)
    except VidprepError as error:  # the writer's own failures are OSErrors, and end the shard
        writer.drop()
        return sample | {"error": error_text(item, error)}
    writer.keep(item.key)
    return sample | {"identity": item.identity, "facts": contents.facts, **members}


def _write(
    item: Item, contents: Contents, settings: Settings, writer: Writer, on_read: Callable[[], None]
) -> dict[str, Member | None]:
    """The index and the JSON come last and together, so that a reader gets both in one request."""

    def add(suffix: str, data: bytes) -> int:
        return writer.add(item.key, suffix, MemoryBytes(data, item.path))

    images = []
    for place, path in enumerate(contents.images):
        on_read()
        data = files.read_bytes(path)
        images.append(whole_member(add(f"{place:06d}.{contents.extension}", data), data))
    if contents.video:
        video = tail_member(writer.add(item.key, contents.extension, contents.video), contents.video)
    else:
        start = images[0].offset_bytes
        video = Member(start, images[-1].offset_bytes + images[-1].size_bytes - start, 0)
    index = None
    if contents.index and (settings.with_indexes or not contents.facts.get("has_index")):
        index = tail_member(add("vpidx", contents.index), contents.index)
    text = json.dumps(_fields(item, contents, images, settings.schema)).encode()
    return {"video": video, "index": index, "json": whole_member(add("json", text), text)}


def _fields(item: Item, contents: Contents, images: list[Member], schema: Schema) -> Fields:
    member = item.key if images else f"{item.key}.{contents.extension}"
    numbers, times = (contents.extracted.get(each, ()) for each in ("image_numbers", "image_times"))
    own = own_fields(member, item.name, images, numbers, times)[OWN_KEY]
    facts = {key: value for key, value in contents.facts.items() if key != "has_index"}
    # What vidprep did not make is its own source.
    origin = item.made or contents.extracted
    own |= {"extension": contents.extension, **facts}
    own |= {
        f"source_{each}": origin.get(f"source_{each}", facts[f"clip_{each}"]) for each in ("range", "seconds")
    }
    if any(each != "keep" for each in schema.values()):
        own["labels"] = json.dumps(item.labels)
    return conformed(item.labels, schema) | {OWN_KEY: own}
