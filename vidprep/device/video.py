"""The reader that gives tensors. It plans and fetches as the plain one does, and feeds other decoders."""

import dataclasses
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import closing, nullcontext
from typing import Any, SupportsIndex

import numpy as np
import torch

from vidprep.device import engines
from vidprep.device.colour import as_floats, to_rgb
from vidprep.device.opening import refuse_cache
from vidprep.errors import DeviceError, UnreadableVideoError, VidprepWarning
from vidprep.index.forward import ForwardIndex, IndexView
from vidprep.index.model import Index
from vidprep.media.decode import DecodedFrame
from vidprep.media.geometry import Crop, View
from vidprep.media.nvdec import NVDEC_DECODERS
from vidprep.media.pixels import Converter
from vidprep.read.ahead import chunked
from vidprep.read.cursor import Cursor
from vidprep.read.plan import Cost, cost_of, plan_runs
from vidprep.read.video import Video
from vidprep.read.view import Extent
from vidprep.storage.objects import Location

# NVIDIA's own loader skips H.264 pictures. For the others that is unproven on a GPU.
_SPARSE_BY_DEFAULT = {"h264"}
_FRAMES_A_CONVERSION = 8  # bounds the floats in memory
_NOT_PLAIN = "it is interlaced, has an odd side, or needs checks that take the frames to the CPU"

_told: set[str] = set()


class TensorVideo(Video):
    def __init__(
        self, path: Location, *, device: str, fallback: bool = True, sparse: bool = False, **options: Any
    ) -> None:
        refuse_cache(options.get("cache"))
        self._engines = engines.engines_of(device)
        self.device = str(self._engines.device)
        super().__init__(path, **options)
        self._options |= {"device": device, "fallback": fallback, "sparse": sparse}
        self.decoded_by = self._engines.name
        if reason := self._using_index(self._refusal):
            self._fall_back(reason)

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
        numbers = self._frame_numbers(frame_numbers)
        batch = self._batch(numbers, self._cropped(crop, size, None, flip))
        batch = batch if channels_first else batch.permute(0, 2, 3, 1)
        return batch if out is None else out.copy_(batch)

    def _read_crops(self, numbers: list[int], crops: Sequence[tuple[Crop, Any]]) -> None:
        for crop, out in crops:
            out.copy_(self._batch(numbers, self._cropped(*crop)).permute(0, 2, 3, 1))

    def _batch(self, numbers: list[int], view: View) -> torch.Tensor:
        batch = self._read(numbers, self._converter_for(view))
        if batch is None:
            pixels = np.empty((len(numbers), 3, *view.shape[:2]), view.dtype)
            self._using_index(self._fill, numbers, [(view, pixels.transpose(0, 2, 3, 1))])
            batch = self._upload(pixels)
        return self._engines.hand_over(batch)

    def cost(self, frame_numbers: Iterable[SupportsIndex]) -> Cost:
        numbers = self._frame_numbers(frame_numbers)
        return self._using_index(
            lambda: cost_of(self._index if self.fallback_reason else self._plan(), numbers)
        )

    def stream(self, *arguments: Any, **options: Any) -> Generator[Any, None, None]:
        batches: Iterator[Any] = super().stream(*arguments, **options)
        return (self._engines.hand_over(each) for each in batches)

    def _chunks(self, numbers: Sequence[int], batch_size: int | None) -> Generator[list[Any], None, None]:
        """One decoder goes on through all of them, or a long GOP would be decoded again for each chunk."""
        with self._own_cursor() as own_cursor:
            for chunk, following in chunked(numbers, self._view, batch_size):
                part = list(chunk)
                batch = self._read(part, self._convert, own_cursor, following)
                if batch is None:
                    batch = self._upload(super().get_batch(part, channels_first=True))
                batch = batch.permute(0, 2, 3, 1)
                yield list(batch.split(batch_size) if batch_size else batch)  # type: ignore[no-untyped-call]

    def _read(
        self,
        numbers: list[int],
        convert: Converter,
        own_cursor: Callable[[], Cursor] | None = None,
        following: int | None = None,
    ) -> torch.Tensor | None:
        """None if the CPU must do it. Each GOP gets a decoder of its own, so that several engines work."""

        def read_part(part: Sequence[int]) -> dict[int, torch.Tensor]:
            with nullcontext(own_cursor()) if own_cursor else closing(self._new_cursor()) as cursor:
                go_on = following is not None and cursor.is_near(part[-1], following)
                return self._decode(cursor, part, convert, go_on=go_on)

        def read() -> torch.Tensor | None:
            if self._index.info.decoded:  # since it was opened; its checksums need the frames on the CPU
                self._fall_back(_NOT_PLAIN)
                return None
            parts = (
                [numbers] if own_cursor else [list(run.targets) for run in plan_runs(self._index, numbers)]
            )
            jobs = [self._engines.threads.submit(read_part, each) for each in parts]
            wait(jobs)  # so that none is still reading when an error lets the caller close the file
            frames = {number: frame for job in jobs for number, frame in job.result().items()}
            return self._engines.threads.submit(
                self._gathered, [frames[n] for n in numbers], convert
            ).result()

        if self.fallback_reason:
            return None
        try:
            return self._using_index(read)
        except UnreadableVideoError as error:
            super().get_batch(numbers)  # raises if the fault is the file's
            self._fall_back(
                f"its decoder failed on the way ({str(error).partition(': ')[2].partition(';')[0]})"
            )
            return None

    def _decode(
        self, cursor: Cursor, numbers: Sequence[int], convert: Converter, *, go_on: bool
    ) -> dict[int, torch.Tensor]:
        done: dict[int, torch.Tensor] = {}
        waiting: dict[object, list[tuple[int, torch.Tensor, torch.Tensor]]] = {}  # by size and colour
        dtype = getattr(torch, convert.view.dtype)

        def finish(kind: Any) -> None:
            own, luma, chroma = zip(*waiting.pop(kind), strict=True)
            pixels = to_rgb(torch.stack(luma), torch.stack(chroma), kind[1], convert).to(dtype)
            done.update(zip(own, pixels, strict=True))

        def take(number: int, frame: DecodedFrame) -> None:
            luma, chroma = map(as_floats, self._engines.planes(frame))
            kind = (luma.shape, convert.colour_of(frame))
            waiting.setdefault(kind, []).append((number, luma, chroma))
            if len(waiting[kind]) == _FRAMES_A_CONVERSION:
                finish(kind)

        cursor.read(numbers, take, go_on=go_on)
        for kind in list(waiting):
            finish(kind)
        return done

    def _gathered(self, frames: list[torch.Tensor], convert: Converter) -> torch.Tensor:
        height, width, _ = convert.view.shape
        dtype = getattr(torch, convert.view.dtype)
        return (
            torch.stack(frames)
            if frames
            else torch.empty(0, 3, height, width, dtype=dtype, device=self.device)
        )

    def _upload(self, pixels: Any) -> torch.Tensor:
        return torch.from_numpy(pixels).to(self.device)

    def _plan(self) -> Index:
        info = self._index.info
        kind = (
            IndexView if self._options["sparse"] or info.setup.codec in _SPARSE_BY_DEFAULT else ForwardIndex
        )
        return kind(self._index, dataclasses.replace(info, setup=self._engines.setup_for(info.setup)))

    def _new_cursor(self) -> Cursor:
        return Cursor(self._source, self._plan())

    def _refusal(self) -> str | None:
        info, look = self._index.info, self._appearance
        kind = f"{look.bit_depth}-bit {look.chroma} {info.setup.codec}"
        if info.setup.codec not in NVDEC_DECODERS or look.chroma != "420":
            return f"it is {kind}, which is not read on a GPU"
        if info.decoded or look.field_order or look.width % 2 or look.height % 2:
            return _NOT_PLAIN
        key = (kind, look.width, look.height)
        if key not in self._engines.refusals:
            try:  # on our threads, since the caller's stream need not be the one that FFmpeg writes on
                self._engines.refusals[key] = self._engines.threads.submit(self._try_first_frame).result()
            except UnreadableVideoError:
                return "its first frame cannot be read, and the GPU is tried on that"
        refusal = self._engines.refusals[key]
        return refusal and f"the GPU {refusal} {kind} at {look.width}x{look.height}"

    def _try_first_frame(self) -> str | None:
        """What the driver says beats any table. Decoding is exact, so the planes must be the CPU's."""
        wanted: list[torch.Tensor] = []
        got: list[torch.Tensor] = []
        self._cursor.read(
            [0], lambda _, frame: wanted.extend(map(as_floats, engines.engines_of("cpu").planes(frame)))
        )
        try:
            with closing(self._new_cursor()) as cursor:
                cursor.read(
                    [0], lambda _, frame: got.extend(as_floats(e).cpu() for e in self._engines.planes(frame))
                )
        except (UnreadableVideoError, NotImplementedError):
            return "does not decode"
        return None if all(map(torch.equal, got[-2:], wanted[-2:])) else "gives other pixels than the CPU for"

    def _fall_back(self, reason: str) -> None:
        if not self._options["fallback"]:
            raise DeviceError(f"{self.path}: {reason}; transcode it, or allow the CPU with fallback=True")
        self.decoded_by, self.fallback_reason = "cpu", reason
        if reason not in _told:
            _told.add(reason)
            warnings.warn(
                f"{self.path}: {reason}, so the CPU decodes it and its like", VidprepWarning, stacklevel=4
            )
