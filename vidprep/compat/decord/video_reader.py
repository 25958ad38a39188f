"""decord's VideoReader."""

import contextlib
import functools
import io
from collections.abc import Iterable
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from vidprep.compat.decord._ffi.base import DECORDError
from vidprep.compat.decord.bridge import carry
from vidprep.compat.decord.ndarray import Context, cpu
from vidprep.compat.opening import open_like_peers, raising
from vidprep.compat.variable_rate import Numbering
from vidprep.read.requests import frame_number_of
from vidprep.read.video import set_view
from vidprep.storage.objects import Location
from vidprep.storage.source import MemoryBytes

_CPU = cpu()
_ROUNDING_SECONDS = 0.002  # of a duration, in a container that counts milliseconds


class VideoReader:
    """`fault_tol` is ignored: a damaged frame raises, and is never replaced by a neighbour."""

    def __init__(
        self,
        uri: Location,
        ctx: Context = _CPU,
        width: int = -1,
        height: int = -1,
        num_threads: int = 0,
        fault_tol: float = -1,
    ) -> None:
        self._context = ctx if isinstance(ctx, Context) else _CPU
        device = f"cuda:{self._context.device_id}" if self._context.kind == "gpu" else "cpu"
        with raising(DECORDError):
            self._video = video = open_like_peers(_loaded(uri), num_threads, device=device)
            if width > 0 or height > 0:
                set_view(video, (height if height > 0 else video.height, width if width > 0 else video.width))
        self._numbering = Numbering(video)
        self._next = 0
        self._num_frame = len(video)  # private in decord too, but much code reads it

    def __len__(self) -> int:
        return len(self._video)

    def __getitem__(self, idx: SupportsIndex | slice) -> Any:
        if isinstance(idx, slice):
            return self.get_batch(range(len(self))[idx])
        self.seek_accurate(idx)
        return self.next()

    def next(self) -> Any:
        if self._next >= len(self):
            raise StopIteration
        self._next += 1
        with raising(DECORDError):
            (number,) = self._numbering.frames([self._next - 1])
            return carry(self._video[number], self._context)

    def get_batch(self, indices: Iterable[Any]) -> Any:
        numbers = self._numbers(indices).reshape(-1).tolist()
        with raising(DECORDError):
            batch = self._video.get_batch(self._numbering.frames(numbers))
        self._next = numbers[-1] + 1 if numbers else self._next
        return carry(batch, self._context)

    def get_frame_timestamp(self, idx: Any) -> NDArray[np.float32]:
        """The start and end of each frame, in seconds."""
        numbers = self._numbers(range(len(self))[idx] if isinstance(idx, slice) else idx)
        return np.stack([self._edge_seconds[numbers], self._edge_seconds[numbers + 1]], axis=-1)

    def get_key_indices(self) -> list[int]:
        return self._video.keyframes

    def get_avg_fps(self) -> float:
        """Callers divide frame numbers by it, so the nominal rate serves only where it is the mean too."""
        self._numbering.warn_about_rate()
        video = self._video
        is_steady = abs(len(video) / video.fps - video.duration) <= _ROUNDING_SECONDS
        return video.fps if is_steady else len(video) / video.duration

    def seek_accurate(self, pos: SupportsIndex) -> None:
        self._next = frame_number_of(pos, len(self), self._video.path)

    seek = seek_accurate  # decord's lands on a keyframe before or after

    def skip_frames(self, num: int = 1) -> None:
        self._next += max(0, num)

    @functools.cached_property
    def _edge_seconds(self) -> NDArray[np.float32]:
        return np.append(self._video.timestamps, self._video.duration).astype(np.float32)

    def _numbers(self, indices: Any) -> NDArray[np.int64]:
        """As in decord, floats lose their fractions."""
        numbers = np.asarray(indices).astype(np.int64)
        for extreme in (numbers.min(), numbers.max()) if numbers.size else ():
            frame_number_of(extreme, len(self), self._video.path)
        return np.asarray(numbers % len(self))


def _loaded(uri: Any) -> Any:
    """decord reads the rest of a file object at once, so its callers close, reuse or fork it freely."""
    if not hasattr(uri, "read") or isinstance(uri, io.TextIOBase):
        return uri
    with contextlib.suppress(OSError, ValueError):  # opening it will say what is wrong
        if data := uri.read():
            return MemoryBytes(
                data, name if isinstance(name := getattr(uri, "name", None), str) else "<file>"
            )
    return uri
