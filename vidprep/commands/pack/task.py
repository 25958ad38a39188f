"""Writes one shard inside a worker."""

import contextlib
import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from vidprep.commands.pack.contents import Contents, open_contents
from vidprep.commands.pack.items import PackItem
from vidprep.commands.pack.schema import Schema, conformed
from vidprep.datasets.manifests.manifest import Fields
from vidprep.errors import OutputError, VidprepError
from vidprep.jobs.worker import Reporter, about
from vidprep.notes.inspection import Inspection
from vidprep.outputs.noted import NotedOutput
from vidprep.shards.layout import TABLE_NAME
from vidprep.shards.members import OWN_KEY, Member, own_fields, tail_member, whole_member
from vidprep.shards.writers import WRITERS, Writer
from vidprep.storage import files
from vidprep.storage.fingerprint import json_digest
from vidprep.storage.locations import join
from vidprep.storage.source import MemoryBytes, open_file

_SAMPLE_VERSION = 1
_HEAD_BYTES = 512
_ONLY_NOTED = ("has_index", "pixel_aspect")


@dataclass(frozen=True, slots=True)
class Settings:
    folder: str
    format: str
    schema: Schema
    with_indexes: bool  # every sample gets KEY.vpidx, as loaders want the same members in each
    index_dir: str | None
    overwrite: bool
    takes_caption_files: bool

    def plan_of(self, items: Sequence[PackItem]) -> str:
        """A digest of all that decides a shard's bytes. Notes hold it, so the formula must not change."""
        samples = [[each.key, each.identity] for each in items]
        return json_digest([_SAMPLE_VERSION, self.format, self.schema, self.with_indexes, samples])


class ShardTask(NamedTuple):
    name: str
    location: str  # where to write: under its name, or among the staged shards
    items: list[PackItem]
    settings: Settings
    refused: Mapping[int, VidprepError]  # by place: the items that killed a worker


class Packed(NamedTuple):
    location: str
    samples: list[Fields]  # as its note has them: one for each item, with an `error` if that was left out
    was_done: bool


def finished_samples(found: Inspection, plan: str) -> list[Fields] | None:
    """None unless the shard is whole, and of this plan."""
    noted = found.note.about if found.note and found.is_whole else {}
    return noted["samples"] if noted.get("plan") == plan else None


def is_touched(items: Sequence[PackItem], samples: Sequence[Fields]) -> bool:
    """Whether a source was written to in its place. A copy of it has another stamp, and is taken on trust."""
    pairs = zip(items, samples, strict=True)
    return any(
        each.get("stamp", item.stamp) != item.stamp and each["source"] == item.source for item, each in pairs
    )


def head_crc(location: str) -> int:
    """A file that was cut off still has it."""
    with contextlib.closing(open_file(location)) as source:
        return zlib.crc32(source.read(0, _HEAD_BYTES))


def pack_shard(task: ShardTask, report: Reporter) -> Packed:
    settings, plan = task.settings, task.settings.plan_of(task.items)
    output, final = NotedOutput(task.location), NotedOutput(join(settings.folder, task.name))
    with output.stage() as temporary:
        found = output.inspect()
        samples = None if settings.overwrite else finished_samples(found, plan)
        if samples and not is_touched(task.items, samples) and _fails_as_before(task, samples, report):
            return Packed(output.location, samples, was_done=True)
        samples = []
        with contextlib.closing(WRITERS[settings.format](temporary)) as writer:
            for item in task.items:
                report(len(samples) / len(task.items))
                samples.append(_attempt(task, item, writer, report))
            writer.finish()
        _check_holds_no_less(found, samples, output.location)
        noted = {"plan": plan, "samples": samples, "bytes": temporary.stat().st_size}
        noted |= {"head_crc": head_crc(str(temporary)), "caption_files": settings.takes_caption_files}
        with report.keep_alive():
            # A copied tree of sources has other modification times, and gives the same shards.
            if not settings.overwrite and final.adopt(temporary, noted):
                if output != final and found.note:  # staged when a source was damaged
                    output.remove(overwrite=True)
                return Packed(final.location, samples, was_done=True)
            if output == final and found.entries:  # the table would point into what is no longer there
                files.remove(join(settings.folder, TABLE_NAME))
            has_samples = any("error" not in each for each in samples)
            is_cut_off = not found.is_whole  # the driver has ruled out an edit
            output.commit(
                temporary if has_samples else None, noted, overwrite=settings.overwrite or is_cut_off
            )
    return Packed(output.location, samples, was_done=False)


def _fails_as_before(task: ShardTask, samples: list[Fields], report: Reporter) -> bool:
    """Whether none of the samples that the shard lacks can be read now. It brings their errors up to date."""
    for item, sample in zip(task.items, samples, strict=True):
        if "error" in sample and item.place not in task.refused:
            try:
                with open_contents(item, task.settings.index_dir, report):
                    return False
            except VidprepError as error:
                sample["error"] = about(str(item.input.path), error)
    return True


def _check_holds_no_less(found: Inspection, samples: list[Fields], location: str) -> None:
    earlier = found.note.about["samples"] if found.note and found.entries else ()
    held = {each["key"] for each in earlier if "error" not in each}
    if lost := next((each for each in samples if "error" in each and each["key"] in held), None):
        cause = f"it was kept, as it holds {lost['name']}, which cannot be packed again ({lost['error']})"
        raise OutputError(cause, "restore that source, and pack again", path=location)


def _attempt(task: ShardTask, item: PackItem, writer: Writer, report: Reporter) -> Fields:
    sample = {"key": item.key, "name": item.name, "bytes": item.input.size_bytes, "source": item.source}
    try:
        if item.place in task.refused:
            raise task.refused[item.place]
        with open_contents(item, task.settings.index_dir, report) as contents:
            members = _write(item, contents, task.settings, writer, report)
            head = contents.video.read(0, _HEAD_BYTES) if contents.video else contents.images[0].read_bytes()
    except VidprepError as error:  # the writer's own failures are OSErrors, and end the shard
        writer.drop()
        return sample | {"error": about(str(item.input.path), error)}
    writer.keep(item.key)
    sample |= {"identity": item.identity, "stamp": item.stamp, "head": zlib.crc32(head)}
    return sample | {"facts": contents.facts, **members}


def _write(
    item: PackItem, contents: Contents, settings: Settings, writer: Writer, report: Reporter
) -> dict[str, Member | None]:
    """The index and the JSON come last and together, so that a reader gets both in one request."""

    def add(suffix: str, data: bytes) -> int:
        return writer.add(item.key, suffix, MemoryBytes(data, item.input.path))

    images = []
    for place, path in enumerate(contents.images):
        report()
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


def _fields(item: PackItem, contents: Contents, images: list[Member], schema: Schema) -> Fields:
    member = item.key if images else f"{item.key}.{contents.extension}"
    numbers, times = (contents.extracted.get(each, ()) for each in ("image_numbers", "image_times"))
    own = own_fields(member, item.name, images, numbers, times)[OWN_KEY]
    facts = {key: value for key, value in contents.facts.items() if key not in _ONLY_NOTED}
    origin = item.recorded or contents.extracted  # what vidprep did not make is its own source
    own |= {"extension": contents.extension, **facts}
    own |= {
        f"source_{each}": origin.get(f"source_{each}", facts[f"clip_{each}"]) for each in ("range", "seconds")
    }
    if any(each != "keep" for each in schema.values()):
        own["labels"] = json.dumps(item.labels)
    return conformed(item.labels, schema) | {OWN_KEY: own}
