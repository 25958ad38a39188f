"""The reader that gives tensors on a GPU, and falls back to the CPU's decoders where it must."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any, SupportsIndex

import numpy as np
import torch

from vidprep.device import engines
from vidprep.device.nvdec import CODECS
from vidprep.device.opening import refuse_cache
from vidprep.device.reading import GpuReader, Outputs
from vidprep.errors import DeviceError, UnreadableVideoError, UsageError, warn
from vidprep.hardware import READERS
from vidprep.media.geometry import Crop, View
from vidprep.read.ahead import chunked
from vidprep.read.cursor import Cursor
from vidprep.read.plan import Cost, cost_of
from vidprep.read.video import Video
from vidprep.read.view import Extent
from vidprep.storage.objects import Location

_TRIAL_FRAMES = (0, 3, 6, 13)  # of several types, in the usual structures
_NOT_PLAIN = "it is interlaced, has an odd side, or needs checks that take the frames to the CPU"

_warned_of: set[str] = set()


class TensorVideo(Video):
    def __init__(
        self, path: Location, *, device: str, fallback: bool = True, sparse: bool = False, **options: Any
    ) -> None:
        refuse_cache(options.get("cache"))
        self._engines = engines.engines_of(device)
        self.device, self.decoded_by = str(self._engines.device), "nvdec"
        super().__init__(path, **options)
        self._options |= {"device": device, "fallback": fallback, "sparse": sparse}
        if self._engines.missing_library:
            self._fall_back(self._engines.missing_library)
        elif reason := self._using_index(self._refusal):
            self._fall_back(reason, "transcode it, or ")

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice | Iterable) and getattr(key, "ndim", None) != 0:
            return super().__getitem__(key)
        return self.get_batch([key])[0]

    def __iter__(self) -> Iterator[Any]:
        return self.stream()

    def get_batch(
        self,
        frame_numbers: Iterable[SupportsIndex],
        *,
        crop: Extent | None = None,
        size: Sequence[int] | None = None,
        flip: bool = False,
        channels_first: bool = False,
        out: Any = None,
    ) -> Any:
        numbers, view = self._frame_numbers(frame_numbers), self._cropped(crop, size, None, flip)
        shape = (len(numbers), 3, *view.shape[:2]) if channels_first else (len(numbers), *view.shape)
        out = self._empty(shape, view) if out is None else self._checked(out, shape, view)
        target = out.permute(0, 2, 3, 1) if channels_first else out
        self._using_index(self._write, numbers, [(view, target)], self._engines.current_stream())
        return out

    def cost(self, frame_numbers: Iterable[SupportsIndex]) -> Cost:
        numbers = self._frame_numbers(frame_numbers)
        return self._using_index(
            lambda: cost_of(self._index if self.fallback_reason else self._gpu().plan, numbers)
        )

    def _read_crops(self, numbers: list[int], crops: Sequence[tuple[Crop, Any]]) -> None:
        views = [(self._cropped(*crop), out) for crop, out in crops]
        outputs = [(view, self._checked(out, (len(numbers), *view.shape), view)) for view, out in views]
        self._using_index(self._write, numbers, outputs, self._engines.current_stream())

    def _chunks(self, numbers: Sequence[int], batch_size: int | None) -> Generator[list[Any], None, None]:
        """They are made on another thread, for the CUDA stream that is current now."""
        stream, view = self._engines.current_stream(), self._cropped(None, None, None, False)

        def read(part: list[int], following: int | None, own_cursor: Callable[[], Cursor]) -> torch.Tensor:
            cursor = own_cursor()
            keep_decoder = following is not None and cursor.is_near(part[-1], following)
            with self._engines.using(stream):
                batch = self._empty((len(part), *view.shape), view)
                self._write(part, [(view, batch)], stream, cursor, keep_decoder=keep_decoder)
            return batch

        def chunks() -> Generator[list[Any], None, None]:
            # One decoder continues through all of them, or a long GOP would be decoded again for each chunk.
            with self._own_cursor() as own_cursor:
                for part, following in chunked(numbers, view, batch_size):
                    batch = self._using_index(read, list(part), following, own_cursor)
                    yield list(batch.split(batch_size) if batch_size else batch)  # type: ignore[no-untyped-call]

        return chunks()

    def _write(
        self,
        numbers: list[int],
        outputs: Outputs,
        stream: Any,
        cursor: Cursor | None = None,
        *,
        keep_decoder: bool = False,
    ) -> None:
        failure = None
        if not self.fallback_reason:
            try:
                if self._index.info.decoded:  # since it was opened
                    raise DeviceError(_NOT_PLAIN)
                return self._gpu().read(numbers, outputs, stream, cursor, keep_decoder=keep_decoder)
            except DeviceError as error:
                failure = error.cause
        arrays = [(view, np.empty(tuple(out.shape), view.dtype)) for view, out in outputs]
        self._fill(numbers, arrays)  # raises if the fault is the file's
        if failure:
            self._fall_back(failure)
        for (_, out), (_, pixels) in zip(outputs, arrays, strict=True):
            out.copy_(torch.from_numpy(pixels))

    def _empty(self, shape: tuple[int, ...], view: View) -> torch.Tensor:
        return torch.empty(shape, dtype=getattr(torch, view.dtype), device=self._engines.device)

    def _checked(self, out: object, shape: tuple[int, ...], view: View) -> torch.Tensor:
        wanted = (shape, getattr(torch, view.dtype), self._engines.device)
        if not (isinstance(out, torch.Tensor) and (out.shape, out.dtype, out.device) == wanted):
            remedy = f"give out= a {view.dtype} tensor of shape {shape} on {self.device}"
            raise UsageError("out= does not fit the frames", remedy, path=self.path)
        return out

    def _gpu(self) -> GpuReader:
        sparse = self._options["sparse"] or self.codec in READERS["vidprep"].skips_on_gpu
        return GpuReader(self._engines, self._source, self._index, self._appearance, sparse=sparse)

    def _new_cursor(self) -> Cursor:
        return self._gpu().cursor()

    def _refusal(self) -> str | None:
        info, look = self._index.info, self._appearance
        kind = f"{look.bit_depth}-bit {look.chroma} {self.codec}"
        if self.codec not in CODECS or look.chroma != "420":
            return f"it is {kind}, which is not read on a GPU"
        if info.decoded or look.field_order or look.width % 2 or look.height % 2:
            return _NOT_PLAIN
        if sum(map(bool, info.parameter_sets)) > 1:
            return "its parameter sets change, and its size or colours may change with them"
        key = (kind, look.width, look.height, self._options["sparse"])
        if key not in self._engines.refusals:
            try:
                self._engines.refusals[key] = self._try_first_frames()
            except UnreadableVideoError:
                return "its first frames cannot be read, and the GPU is tried on those"
            except DeviceError as error:  # which may pass, or be this video's alone
                return error.cause
        refusal = self._engines.refusals[key]
        return refusal and f"the GPU {refusal} {kind} at {look.width}x{look.height}"

    def _try_first_frames(self) -> str | None:
        if not self._engines.threads.submit(self._engines.can_decode, self.codec, self._appearance).result():
            return "does not decode"
        is_exact = self._gpu().matches_cpu([each for each in _TRIAL_FRAMES if each < len(self)])
        return None if is_exact else "gives other pixels than the CPU for"

    def _fall_back(self, reason: str, remedy: str = "") -> None:
        if not self._options["fallback"]:
            raise DeviceError(reason, f"{remedy}allow the CPU with fallback=True", path=self.path)
        self.decoded_by, self.fallback_reason = "cpu", reason
        if reason not in _warned_of:
            _warned_of.add(reason)
            warn(f"{reason}, so the CPU decodes it and its like", path=self.path, stacklevel=4)


def matches_cpu(video: TensorVideo, frame_numbers: list[int]) -> bool:
    """For `gpus --test`: whether the GPU decodes these frames to the very samples that the CPU does."""
    return video._using_index(lambda: video._gpu().matches_cpu(frame_numbers))
