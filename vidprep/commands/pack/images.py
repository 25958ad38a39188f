"""A folder of images as a sample, on this machine or in a store."""

import contextlib
import json
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from vidprep.datasets.manifests.manifest import Fields
from vidprep.errors import UnreadableVideoError
from vidprep.notes.note import FOLDER_NOTE as NOTE_NAME
from vidprep.notes.version1 import _IMAGE_NAME as IMAGE_NAME
from vidprep.notes.version1 import UPLOAD_MARKER as MARKER_NAME
from vidprep.storage import files
from vidprep.storage.images import numbered_images
from vidprep.storage.locations import is_url, join


def list_images(folder: str) -> list[files.Entry]:
    """In their order. What `extract` wrote can be a single image, or arrays."""
    entries = {each.name: each for each in files.list_folder(folder) if not each.is_folder}
    if NOTE_NAME in entries:
        return [entries[name] for name in sorted(filter(IMAGE_NAME.fullmatch, entries))]
    if MARKER_NAME in entries:
        raise UnreadableVideoError("its upload is not finished", "run `vidprep extract` again", path=folder)
    return [entries[name] for _, name in numbered_images(entries)]


def extracted_facts(folder: str, images: list[files.Entry]) -> Fields:
    """What `extract` noted of these images. Empty if they are not its work."""
    location = join(folder, NOTE_NAME)
    if files.stat(location) is None:
        return {}
    with contextlib.suppress(ValueError, LookupError, TypeError):
        facts: Fields = json.loads(files.read_bytes(location))["facts"]
        numbers = [int(each.name.partition(".")[0]) for each in images]
        if facts["image_numbers"] == numbers and facts["bytes"] == sum(each.size_bytes for each in images):
            return facts
    raise UnreadableVideoError(
        "its images are no longer those that were extracted",
        f"extract them again, or remove its {NOTE_NAME} to pack them as they are",
        path=folder,
    )


@contextlib.contextmanager
def local_images(folder: str, images: list[files.Entry], on_progress: Callable[[], None]) -> Iterator[Path]:
    if not is_url(folder):
        yield Path(folder)
        return
    with tempfile.TemporaryDirectory(prefix="vidprep-") as copy:
        contents = files.concurrently(lambda each: files.read_bytes(join(folder, each.name)), images)
        for each, data in zip(images, contents, strict=True):
            Path(copy, each.name).write_bytes(data)
            on_progress()
        yield Path(copy)
