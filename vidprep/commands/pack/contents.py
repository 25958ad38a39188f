"""Opens an item inside a worker, and makes sure that it can be read before any of it is written."""

import contextlib
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from vidprep.commands.pack.items import PackItem, list_images
from vidprep.datasets.clips import frames_in
from vidprep.datasets.manifests.manifest import Fields
from vidprep.errors import UnreadableVideoError, VidprepWarning
from vidprep.index.audio_scan import audio_to_store
from vidprep.index.base import Index
from vidprep.index.file_format import serialise
from vidprep.index.identity import is_current
from vidprep.index.scan import scan_fully
from vidprep.jobs.worker import Reporter
from vidprep.read.sources import shape_of, source_facts, watched_source, whole_stored_index
from vidprep.storage import files
from vidprep.storage.boxes import looks_like_mp4
from vidprep.storage.fingerprint import fingerprint
from vidprep.storage.images import DEFAULT_IMAGE_RATE
from vidprep.storage.locations import is_url, join
from vidprep.storage.playlist import names_a_playlist
from vidprep.storage.source import ByteSource


@dataclass(frozen=True, slots=True)
class Contents:
    extension: str
    facts: Fields  # the length is that of the row's part
    index: bytes | None = None
    video: ByteSource | None = None
    images: list[Path] = field(default_factory=list)
    extracted: Fields = field(default_factory=dict)  # what `extract` noted of the images


def open_contents(
    item: PackItem, index_dir: str | None, report: Reporter, download: bool = True
) -> contextlib.AbstractContextManager[Contents]:
    """Without `download`, an object that has a stored index stays in its store."""
    return _images(item, report) if item.input.is_image_folder else _video(item, index_dir, report, download)


def measure(task: tuple[PackItem, str | None, bool], report: Reporter) -> Fields:
    item, index_dir, download = task
    with open_contents(item, index_dir, report, download) as contents:
        return contents.facts


@contextlib.contextmanager
def _video(item: PackItem, index_dir: str | None, report: Reporter, download: bool) -> Iterator[Contents]:
    with watched_source(item.input.path, report) as source, contextlib.ExitStack() as stack:
        if download:
            source.download()
        if stored := whole_stored_index(source, index_dir):
            stack.callback(stored.close)
        if not (stored and is_current(stored, source)):
            stored = None
            source.download()
        index, own = stored or scan_fully(source), fingerprint(source)
        # An embedded index has the fingerprint of what comes before it, and any other that of the file.
        facts = _facts(item, index) | {"has_index": stored is not None and stored.fingerprint != own}
        if (aspect := index.info.appearance.upright_pixel_aspect) != 1:
            facts["pixel_aspect"] = float(aspect)
        extension = item.kind
        if names_a_playlist(item.input.path):  # its segments are packed as one file
            extension = "mp4" if looks_like_mp4(source.read(0, 64)) else "ts"
        audio = audio_to_store(index, source) if download and not index.audio() else None
        yield Contents(extension, facts, serialise(index, own, audio=audio), source)


@contextlib.contextmanager
def _images(item: PackItem, report: Reporter) -> Iterator[Contents]:
    folder = item.input.path
    entries, extracted = list_images(folder)
    if not entries:
        raise UnreadableVideoError("its images are gone", "extract them again", path=folder)
    with contextlib.ExitStack() as stack:
        local = Path(folder)
        if is_url(folder):
            local = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="vidprep-")))
            fetched = files.concurrently(lambda each: files.read_bytes(join(folder, each.name)), entries)
            for each, data in zip(entries, fetched, strict=True):
                (local / each.name).write_bytes(data)
                report()
        paths = [local / each.name for each in entries]
        extension, index = paths[0].suffix[1:].lower(), None
        if extension != "npy" and len(paths) > 1:
            with warnings.catch_warnings():
                if extracted:  # their numbers are kept, so gaps between them do no harm
                    warnings.simplefilter("ignore", VidprepWarning)
                source = stack.enter_context(watched_source(str(local), report))
                source.name = folder  # for errors
                scanned = scan_fully(source)
            facts, index = _facts(item, scanned), serialise(scanned, fingerprint(source))
        elif item.span:
            raise UnreadableVideoError(
                "no part can be taken of it", "leave out its start and end", path=folder
            )
        else:
            seconds = float(len(paths) / DEFAULT_IMAGE_RATE)
            facts = {"frames": len(paths), "width": extracted["width"], "height": extracted["height"]}
            facts |= {"fps": float(DEFAULT_IMAGE_RATE), "duration": seconds}
            facts |= {"clip_range": [0, len(paths)], "clip_seconds": [0.0, seconds]}
        yield Contents(extension, facts, index, images=paths, extracted=extracted)


def _facts(item: PackItem, index: Index) -> Fields:
    frames = frames_in(item.span, index, item.input.path)
    start, end = source_facts(index, frames)["source_seconds"]
    clip = {"clip_range": [frames.start, frames.stop], "clip_seconds": [start, end]}
    return shape_of(index) | ({"frames": len(frames), "duration": end - start} if item.span else {}) | clip
