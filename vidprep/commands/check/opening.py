"""Opens an input in a worker, be it a file, an object or a sample in a shard."""

import contextlib
from collections.abc import Callable, Iterator

from vidprep.index.base import Index
from vidprep.read.sources import Watched, watched_source
from vidprep.shards.samples import PackedVideo, open_extent, open_sample
from vidprep.storage.source import ByteSource


@contextlib.contextmanager
def open_input(
    path: str, report: Callable[[], None], *, download: bool
) -> Iterator[tuple[ByteSource, Index | None]]:
    """The video's bytes, and the index that its shard holds for it."""
    with contextlib.ExitStack() as stack:
        if isinstance(path, PackedVideo):
            extent = Watched(open_extent(path.shard, path.sample), report)
            source = stack.enter_context(contextlib.closing(extent))
        else:
            source = stack.enter_context(watched_source(path, report))
        if download:
            source.download()
        yield open_sample(source, path.sample)[:2] if isinstance(path, PackedVideo) else (source, None)
