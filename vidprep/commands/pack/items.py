"""An item as it is packed: one of the resolver's, with the size and version of its input."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from vidprep.commands.pack.names import extension_of
from vidprep.datasets.captions import CRC_KEY, SOURCE_KEY
from vidprep.datasets.items import IMAGES_EXTENSION, Input, Item
from vidprep.datasets.manifests.manifest import FACT_KEYS, Fields, Manifest, Span
from vidprep.datasets.manifests.names import INHERITED_KEY
from vidprep.datasets.table import ItemTable
from vidprep.errors import UnreadableVideoError, VidprepError, is_outage
from vidprep.notes.inspection import inspect_folder
from vidprep.notes.note import FOLDER_NOTE
from vidprep.outputs.staleness import is_gone
from vidprep.storage import files
from vidprep.storage.fingerprint import json_digest, version_of
from vidprep.storage.image_names import frame_names
from vidprep.storage.locations import is_url, is_web_url, join, resolved
from vidprep.storage.source import JoinedSegments, open_source


@dataclass(frozen=True, slots=True)
class PackItem:
    """A video or a folder of images, with one of its rows. It becomes one sample."""

    place: int
    input: Input  # with a version even if it is local
    span: Span | None = None
    labels: Fields = field(default_factory=dict)
    recorded: Fields = field(default_factory=dict)  # its facts in an output manifest
    stamp: str = ""  # unlike the version, it shows an edit that restored the modification time
    key: str = ""

    @property
    def number(self) -> int:
        return self.place

    @property
    def inputs(self) -> tuple[Input]:
        return (self.input,)

    @property
    def kind(self) -> str:
        return "images" if self.input.is_image_folder else extension_of(self.name)

    @property
    def name(self) -> str:
        return self.input.name.removesuffix(IMAGES_EXTENSION)

    @property
    def source(self) -> str:
        """Stands for the input's path in a note, which may be published with the shards."""
        return json_digest(str(resolved(self.input.path)))[:16]

    @property
    def identity(self) -> str:
        """Of all that decides the sample's bytes. Notes hold it, so the formula must not change."""
        size_bytes, version = self.input.size_bytes, self.input.version
        return json_digest([self.name, size_bytes, version, str(self.span), self.labels, self.recorded])


class Found(NamedTuple):
    item: PackItem
    error: VidprepError | None = None  # why it cannot be packed, if that shows without reading it
    is_deleted: bool = False  # its row is left, but its file is gone


class WithoutCaptionFiles:
    """The labels as they were before caption files were read, so that a pack of that time stays finished."""

    def __init__(self) -> None:
        self.has_left_out = False
        self._are_from_files: dict[int, bool] = {}  # the captions of each manifest

    def labels(self, item: Item) -> Fields:
        labels = replace(item, file_caption=None).labels
        if INHERITED_KEY in labels and item.manifest and self._has_read_files(item.manifest):
            labels = {key: value for key, value in labels.items() if key not in ("caption", INHERITED_KEY)}
        self.has_left_out |= labels != item.labels
        return labels

    def _has_read_files(self, manifest: Manifest) -> bool:
        if id(manifest) not in self._are_from_files:
            at, rows = FACT_KEYS.index(SOURCE_KEY), manifest.rows if manifest.output_folder else ()
            self._are_from_files[id(manifest)] = any(row.facts and row.facts[at] for row in rows)
        return self._are_from_files[id(manifest)]


def find_items(table: ItemTable, without: WithoutCaptionFiles | None = None) -> Iterator[Found]:
    jobs = (job for job in table.jobs() if any(each.is_listed for each in job.items))
    for job, (video, error) in (files.concurrently if table.is_remote else map)(
        lambda job: (job, _stat(job.input)), jobs
    ):
        listed = [each for each in job.items if each.is_listed]
        stamp = version_of(video.path, video.size_bytes, video.version)
        # A video that is both named and in a manifest is not packed once more without its labels.
        for each in [each for each in listed if each.row] or listed:
            facts = each.facts if each.facts.get("bytes") == video.size_bytes else {}
            recorded = {key: value for key, value in facts.items() if key not in (SOURCE_KEY, CRC_KEY)}
            labels = without.labels(each) if without else each.labels
            is_deleted = bool(error and each.row and not is_outage(error) and is_gone(video.path))
            yield Found(PackItem(each.place, video, each.span, labels, recorded, stamp), error, is_deleted)


def list_images(folder: str) -> tuple[list[files.Entry], Fields]:
    """In their order, with the facts that `extract` noted. Its work can be a single image, or arrays."""
    found = inspect_folder(folder)
    numbered = frame_names(name for name, entry in found.entries.items() if not entry.is_folder)
    if found.note is None:
        return [found.entries[name] for name in numbered], {}
    if not (found.is_whole and found.note.files.keys() >= set(numbered)):
        raise UnreadableVideoError(
            "its images are no longer those that were extracted, or their upload is not finished",
            f"extract them again, or remove its {FOLDER_NOTE} to pack them as they are",
            path=folder,
        )
    return [found.entries[name] for name in sorted(found.note.files)], found.note.about["facts"]


def _stat(video: Input) -> tuple[Input, VidprepError | None]:
    path = video.path
    if is_url(path) and video.size_bytes and not video.is_image_folder:
        return video, None
    try:
        may_be_a_folder = not is_web_url(path) if is_url(path) else video.is_image_folder
        if may_be_a_folder and (images := list_images(path)[0]):
            name = video.name.removesuffix(IMAGES_EXTENSION) + IMAGES_EXTENSION
            version = json_digest([[*each, _mtime(join(path, each.name))] for each in images])
            return Input(path, name, sum(each.size_bytes for each in images), version), None
        with contextlib.closing(open_source(path)) as source:
            if not source.size_bytes:
                raise UnreadableVideoError("it is empty", "fetch it again", path=path)
            parts = [each.path for each in source.segments] if isinstance(source, JoinedSegments) else [path]
            version = source.version or json_digest(list(map(_mtime, parts)))
            return replace(video, size_bytes=source.size_bytes, version=version), None
    except VidprepError as error:
        return video, error
    except OSError as error:
        return video, UnreadableVideoError(f"cannot be read ({error.strerror})", "pack again", path=path)


def _mtime(path: str) -> int:
    return 0 if is_url(path) else os.stat(path).st_mtime_ns
