"""Writes the frames of videos to a pipe, one after another, with nothing between them."""

import contextlib
import io
from collections.abc import Callable, Iterator, Sequence
from typing import IO

from vidprep.commands.extract.request import ExtractOptions, ExtractResult
from vidprep.datasets.clips import frames_in
from vidprep.datasets.items import Item
from vidprep.errors import UsageError, VidprepError
from vidprep.read.sources import watched_source
from vidprep.read.video import index_behind


def write_raw(
    requests: Sequence[Item],
    pipe: IO[bytes],
    options: ExtractOptions,
    on_start: Callable[[ExtractResult], None] | None,
) -> Iterator[ExtractResult]:
    """Ends at the first failure, after which the reader could no longer tell whose frames it gets."""
    shape = None
    for request in requests:
        path = str(request.input.path)
        try:
            with watched_source(request.input.path, lambda: None) as source, options.open(source) as video:
                shape = shape or video.shape[1:]
                if video.shape[1:] != shape:
                    raise UsageError(
                        f"its frames are {video.width}x{video.height}, and those before it "
                        f"{shape[1]}x{shape[0]}",
                        "one pipe takes one size, so extract it by itself",
                        path=path,
                    )
                within = frames_in(request.span, index_behind(video), path)
                numbers = options.selection.pick(video, within)
                source.download_unless_few(index_behind(video), sorted(set(numbers)))
                size_bytes = len(numbers) * video.get_batch([]).itemsize * video.height * video.width * 3
                result = ExtractResult(
                    path, "-", "ok", None, len(numbers), size_bytes, video.width, video.height
                )
                if on_start:
                    on_start(result)
                with contextlib.closing(video.stream(frames=numbers)) as frames:
                    for frame in frames:
                        _write_all(pipe, frame.data.cast("B"))
                pipe.flush()
        except VidprepError as error:
            yield ExtractResult(path, None, "failed", str(error))
            return
        yield result


def _write_all(pipe: IO[bytes], data: memoryview) -> None:
    """An unbuffered pipe can take less than it is given. Other writers need not say how much they took."""
    while data:
        written = pipe.write(data)
        data = data[written:] if isinstance(pipe, io.RawIOBase) else data[:0]
