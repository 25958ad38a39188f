"""Opens an item inside a worker, and makes sure that it can be read before any of it is written."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from vidprep.commands.pack.images import extracted_facts, list_images, local_images
from vidprep.commands.pack.model import Item, failure_of
from vidprep.commands.pack.names import extension_of
from vidprep.datasets.clips import frames_in
from vidprep.datasets.manifests.manifest import Fields
from vidprep.errors import StorageError, UnreadableVideoError, VidprepError, VidprepWarning
from vidprep.index.base import Index
from vidprep.index.file_format import StoredIndex, serialise
from vidprep.index.scan import scan_fully
from vidprep.jobs.worker import Reporter, about
from vidprep.read.sources import shape_of, source_facts, watched_source, whole_stored_index
from vidprep.storage import files
from vidprep.storage.boxes import looks_like_mp4
from vidprep.storage.fingerprint import fingerprint
from vidprep.storage.images import DEFAULT_IMAGE_RATE
from vidprep.storage.locations import is_url
from vidprep.storage.playlist import names_a_playlist
from vidprep.storage.source import ByteSource


@dataclass(frozen=True, slots=True)
class Contents:
    extension: str
    facts: Fields  # the length is that of the row's part
    video: ByteSource | None = None
    images: list[Path] = field(default_factory=list)
    extracted: Fields = field(default_factory=dict)  # what `extract` noted of the images
    index: bytes | None = None


@contextlib.contextmanager
def open_contents(item: Item, index_dir: str | None, on_read: Callable[[], None]) -> Iterator[Contents]:
    with contextlib.ExitStack() as stack:
        if item.is_images:
            entries = list_images(item.path)
            extracted = extracted_facts(item.path, entries)
            local = stack.enter_context(local_images(item.path, entries, on_read))
        else:
            local = stack.enter_context(files.local_copy(item.path, on_read))
        try:
            if item.is_images:
                contents = _images(item, [local / each.name for each in entries], extracted, on_read)
            else:
                source = stack.enter_context(watched_source(str(local), on_read))
                contents = _video(item, source, index_dir, on_read)
        except StorageError:
            raise
        except VidprepError as error:
            raise UnreadableVideoError(str(error).replace(str(local), item.path)) from error
        yield contents


def measure(task: tuple[Item, str | None], report: Reporter) -> Fields | str:
    """The item's facts, or why it has none."""
    try:
        return _measured(*task, report)
    except VidprepError as error:
        return failure_of(task[0].path, error)


def _measured(item: Item, index_dir: str | None, report: Reporter) -> Fields:
    """A video with a stored index is not read for them."""
    if not item.is_images:
        with watched_source(item.path, report) as source:
            if stored := whole_stored_index(source, index_dir):
                with contextlib.closing(stored):
                    return _facts(item, stored) | {"has_index": _is_embedded(stored, source)}
    with open_contents(item, index_dir, report) as contents:
        return contents.facts


def try_item(task: tuple[Item, str | None], report: Reporter) -> None:
    with open_contents(*task, report):
        pass


def error_text(item: Item, error: object) -> str:
    return str(about(item.path, VidprepError(str(error))))


def _video(item: Item, source: ByteSource, index_dir: str | None, on_read: Callable[[], None]) -> Contents:
    with contextlib.ExitStack() as stack:
        stored = whole_stored_index(source, index_dir)
        if stored is None and is_url(item.path):  # it may lie beside the object
            stored = whole_stored_index(stack.enter_context(watched_source(item.path, on_read)), index_dir)
        if stored:
            stack.callback(stored.close)
        index = stored or scan_fully(source)
        is_embedded = stored is not None and _is_embedded(stored, source)
        extension = extension_of(item.name)
        if names_a_playlist(item.path):  # its segments are packed as one file
            extension = "mp4" if looks_like_mp4(source.read(0, 64)) else "ts"
        return Contents(
            extension,
            _facts(item, index) | {"has_index": is_embedded},
            video=source,
            index=serialise(index, fingerprint(source)),
        )


def _images(item: Item, paths: list[Path], extracted: Fields, on_read: Callable[[], None]) -> Contents:
    if not paths:
        raise UnreadableVideoError("its images are gone", "extract them again", path=item.path)
    extension = paths[0].suffix[1:].lower()
    if extension != "npy" and len(paths) > 1:
        with contextlib.ExitStack() as stack:
            if extracted:  # their numbers are kept, so gaps between them do no harm
                stack.enter_context(warnings.catch_warnings(action="ignore", category=VidprepWarning))
            source = stack.enter_context(watched_source(str(paths[0].parent), on_read))
            index = scan_fully(source)
            facts, data = _facts(item, index), serialise(index, fingerprint(source))
        return Contents(extension, facts, images=paths, extracted=extracted, index=data)
    if item.span:
        raise UnreadableVideoError(
            "no part can be taken of it", "leave out its start and end", path=item.path
        )
    seconds = float(len(paths) / DEFAULT_IMAGE_RATE)
    facts = {"frames": len(paths), "width": extracted["width"], "height": extracted["height"]}
    facts |= {"fps": float(DEFAULT_IMAGE_RATE), "duration": seconds}
    facts |= {"clip_range": [0, len(paths)], "clip_seconds": [0.0, seconds]}
    return Contents(extension, facts, images=paths, extracted=extracted)


def _facts(item: Item, index: Index) -> Fields:
    frames = frames_in(item.span, index, item.path)
    start, end = source_facts(index, frames)["source_seconds"]
    clip = {"clip_range": [frames.start, frames.stop], "clip_seconds": [start, end]}
    return shape_of(index) | ({"frames": len(frames), "duration": end - start} if item.span else {}) | clip


def _is_embedded(stored: StoredIndex, source: ByteSource) -> bool:
    """An embedded index has the fingerprint of what comes before it, and any other that of the file."""
    return stored.fingerprint != fingerprint(source)
