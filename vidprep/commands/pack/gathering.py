"""From inputs to items, with the labels that `VideoDataset` would give the loose files."""

import contextlib
import os
from collections.abc import Iterator

from vidprep.commands.pack.images import list_images
from vidprep.commands.pack.model import Item, digest_of, failure_of
from vidprep.datasets.inputs import Manifests, Paths
from vidprep.datasets.items import IMAGES_EXTENSION, Input
from vidprep.datasets.table import open_items
from vidprep.errors import UnreadableVideoError, VidprepError
from vidprep.storage import files
from vidprep.storage.locations import (
    is_url,
    is_web_url,
    join,
)
from vidprep.storage.source import JoinedSegments, open_source


def gather(
    inputs: Paths, manifest: Manifests, root: str | None, output: str
) -> Iterator[tuple[Item, str | None]]:
    """Each item, and why it cannot be packed if that shows already."""
    with open_items(inputs, manifest, root, exclude=output) as table:
        jobs = (job for job in table.jobs() if job.items[0].is_listed)
        looked = files.concurrently if table.is_remote else map
        for job, (size_bytes, stamp, is_images, error) in looked(
            lambda job: (job, _look_at(job.input)), jobs
        ):
            path = job.input.path
            name = job.input.name.removesuffix(IMAGES_EXTENSION) if is_images else job.input.name
            for each in [each for each in job.items if each.row] or job.items:
                made = dict(each.facts) if each.facts.get("bytes") == size_bytes else {}
                yield (
                    Item(each.place, path, name, size_bytes, stamp, is_images, each.span, each.labels, made),
                    error,
                )


def _look_at(item: Input) -> tuple[int, str, bool, str | None]:
    """Its size, its stamp, whether it is images, and any error. No video is read."""
    path = item.path
    try:
        if is_url(path) and item.size_bytes and not item.is_image_folder:
            return item.size_bytes, item.version, False, None
        if (not is_web_url(path) if is_url(path) else os.path.isdir(path)) and (images := list_images(path)):
            stamps = [[*each, _mtime(join(path, each.name))] for each in images]
            return sum(each.size_bytes for each in images), digest_of(stamps), True, None
        with contextlib.closing(open_source(path)) as source:
            if not source.size_bytes:
                raise UnreadableVideoError("it is empty", "fetch it again", path=path)
            parts = [each.path for each in source.segments] if isinstance(source, JoinedSegments) else [path]
            return source.size_bytes, source.version or digest_of(list(map(_mtime, parts))), False, None
    except (VidprepError, OSError) as error:
        return 0, "", False, failure_of(path, error)


def _mtime(path: str) -> int:
    return 0 if is_url(path) else os.stat(path).st_mtime_ns
