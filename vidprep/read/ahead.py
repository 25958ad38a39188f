"""Decodes a stream's next chunks on a thread, while the caller works on this one."""

import contextlib
import functools
import math
import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np

from vidprep.errors import UsageError
from vidprep.media.geometry import View
from vidprep.media.pixels import Converter, Pixels
from vidprep.read.cursor import Cursor
from vidprep.read.requests import Targets, decode_into

_CHUNKS_AHEAD = 2
# A chunk's frames are planned together, so they share the pictures that they need.
_MAX_CHUNK_FRAMES, _MAX_CHUNK_BYTES = 16, 1 << 25


def chunked(
    numbers: Sequence[int], view: View, batch_size: int | None
) -> Iterator[tuple[Sequence[int], int | None]]:
    """Chunks of whole batches, each with the number that follows it."""
    size, frame_bytes = batch_size or 1, math.prod(view.shape) * np.dtype(view.dtype).itemsize
    step = size * max(1, min(_MAX_CHUNK_FRAMES, _MAX_CHUNK_BYTES // frame_bytes) // size)
    for end in range(step, len(numbers) + step, step):
        yield numbers[end - step : end], numbers[end] if end < len(numbers) else None


def read_chunk(
    cursor: Cursor, convert: Converter, numbers: Sequence[int], batch_size: int | None, *, keep_decoder: bool
) -> list[Pixels]:
    """Batches, or else single frames."""
    if batch_size is None:
        frames: dict[int, Pixels] = {}
        cursor.read(
            numbers, lambda n, frame: frames.__setitem__(n, convert(frame)), keep_decoder=keep_decoder
        )
        return [frames[n].copy() if n in numbers[:place] else frames[n] for place, n in enumerate(numbers)]
    counts = [min(batch_size, len(numbers) - each) for each in range(0, len(numbers), batch_size)]
    batches = [np.empty((count, *convert.view.shape), convert.view.dtype) for count in counts]
    targets = Targets(numbers, [(convert.write, [frame for batch in batches for frame in batch])])
    decode_into(targets, cursor, keep_decoder=keep_decoder)
    return batches


def ahead(chunks: Generator[list[Pixels], None, None]) -> Generator[Pixels, None, None]:
    """The thread never waits for the caller, so a loop that is left early holds nothing up."""
    process, pool = os.getpid(), ThreadPoolExecutor(1, "vidprep-stream")
    submissions = _submissions(pool, chunks)
    pending = deque(islice(submissions, _CHUNKS_AHEAD))
    is_exiting = sys.is_finalizing  # bound now, since module globals are cleared at exit
    try:
        while (chunk := pending.popleft()()) is not None:
            pending.append(next(submissions))
            yield from chunk
            if os.getpid() != process:
                raise UsageError("a stream cannot go on after a fork", "call stream() in the new process")
    finally:
        # The garbage collector can bring us here inside a read, whose lock the thread is waiting for.
        if not is_exiting() and os.getpid() == process:
            pool.shutdown(wait=False, cancel_futures=True)


def _submissions(
    pool: ThreadPoolExecutor, chunks: Iterator[list[Pixels]]
) -> Iterator[Callable[[], list[Pixels] | None]]:
    """Each call gives the next chunk. Pools refuse work after the main thread ends, so the caller runs it."""
    with contextlib.suppress(RuntimeError):
        while True:
            yield pool.submit(next, chunks, None).result
    while True:
        yield functools.partial(next, chunks, None)
