"""Reads one video's frames with a GPU's decoders. It plans and fetches as the CPU's reader does."""

import contextlib
from collections.abc import Callable, Collection, Container, Iterator, Sequence
from concurrent.futures import wait
from typing import Any

import numpy as np
import torch

from vidprep.device import kernel
from vidprep.device.engines import Engines
from vidprep.device.nvdec import Surface
from vidprep.errors import DamagedFrameError, DeviceError
from vidprep.index.base import OUTPUT, Index, Picture
from vidprep.index.forward import ForwardIndex, IndexView
from vidprep.media.decode import DecodedFrame, plane_rows
from vidprep.media.format import Appearance
from vidprep.media.geometry import View
from vidprep.read.cursor import Cursor
from vidprep.read.plan import plan_runs
from vidprep.storage.source import ByteSource

Outputs = Sequence[tuple[View, torch.Tensor]]  # each tensor is N x height x width x 3
Take = Callable[[dict[int, Surface]], None]


class GpuReader:
    """Whatever goes wrong on the GPU is a `DeviceError`, which holds only the cause."""

    def __init__(
        self, engines: Engines, source: ByteSource, index: Index, look: Appearance, *, sparse: bool
    ) -> None:
        self._engines, self._source, self._index, self._look = engines, source, index, look
        self.plan = index if sparse else ForwardIndex(index)

    def cursor(self, wanted: Container[int] | None = None) -> Cursor:
        """`wanted` are the positions of the only pictures that will be asked for."""
        plan = self.plan if wanted is None else _WantedOnly(self.plan, wanted)
        return Cursor(self._source, plan, acquire=lambda *_: self._engines.decoder(self._index, wanted))

    def read(
        self,
        numbers: list[int],
        outputs: Outputs,
        stream: Any,
        cursor: Cursor | None = None,
        *,
        keep_decoder: bool = False,
    ) -> None:
        """The outputs are written on `stream`. Without a cursor to continue, GOPs decode in parallel."""
        places: dict[int, list[int]] = {}
        for place, number in enumerate(numbers):
            places.setdefault(number, []).append(place)

        def convert(surfaces: dict[int, Surface]) -> None:
            frames = [(place, self._planes(each)) for n, each in surfaces.items() for place in places[n]]
            parts = [frames[n : n + kernel.MAX_FRAMES] for n in range(0, len(frames), kernel.MAX_FRAMES)]
            jobs = [
                (kernel.job_for(self._look, view, part, out), len(part))
                for view, out in outputs
                for part in parts
            ]
            self._engines.convert(jobs, surfaces.values(), stream)

        if cursor:
            self._engines.threads.submit(self._decode, cursor, places, convert, keep_decoder).result()
        else:
            self._decode_runs(numbers, convert)

    def matches_cpu(self, numbers: list[int]) -> bool:
        """Decoding is exact, so the samples must be the same. Raises as the CPU's reader does for damage."""
        wanted: dict[int, DecodedFrame] = {}
        with contextlib.closing(Cursor(self._source, self._index)) as cursor:
            cursor.read(numbers, wanted.__setitem__)
        verdicts: list[bool] = []
        self._decode_runs(
            numbers, lambda found: verdicts.extend(self._is_same(found[n], wanted[n]) for n in found)
        )
        return all(verdicts)

    def _decode_runs(self, numbers: list[int], take: Take) -> None:
        """Each GOP gets a decoder of its own, so that several engines work."""

        def decode(targets: dict[int, int]) -> None:
            with contextlib.closing(self.cursor(set(targets.values()))) as cursor:
                self._decode(cursor, targets, take, False)

        jobs = [self._engines.threads.submit(decode, run.targets) for run in plan_runs(self._index, numbers)]
        wait(jobs)  # so that none is still reading when an error lets the caller close the file
        for job in jobs:
            job.result()

    def _decode(self, cursor: Cursor, numbers: Collection[int], take: Take, keep_decoder: bool) -> None:
        held: dict[int, Surface] = {}

        def emit(number: int, surface: Any) -> None:
            held[number] = surface
            if len(held) == kernel.MAX_FRAMES:
                take(held)
                held.clear()

        with _as_device_errors():
            cursor.read(list(numbers), emit, keep_decoder=keep_decoder)
            if held:
                take(held)

    def _planes(self, surface: Surface) -> kernel.Planes:
        """The kernel trusts their size."""
        planes: kernel.Planes = surface.frame.planes
        height, width = self._look.height, self._look.width
        if [each.shape for each in planes] != [(height, width), *[(height // 2, width // 2)] * 2]:
            raise DeviceError("its frames change in size or format")
        return planes

    def _is_same(self, surface: Surface, frame: DecodedFrame) -> bool:
        planes = self._planes(surface)
        shift = kernel.stored_bits(self._look, planes[1]) - self._look.bit_depth
        dtype = np.uint8 if self._look.bit_depth == 8 else np.uint16
        return all(
            np.array_equal(got.cpu().numpy() >> shift, plane_rows(wanted).view(dtype)[:, : wanted.width])
            for got, wanted in zip(planes, frame.planes, strict=False)
        )


class _WantedOnly(IndexView):
    """An index in which only the wanted pictures give frames, so that the reader waits for no others."""

    def __init__(self, index: Index, wanted: Container[int]) -> None:
        super().__init__(index)
        self._wanted = wanted

    def picture(self, position: int) -> Picture:
        picture = self._index.picture(position)
        return picture if position in self._wanted else picture._replace(flags=picture.flags & ~OUTPUT)


@contextlib.contextmanager
def _as_device_errors() -> Iterator[None]:
    try:
        yield
    except DamagedFrameError as error:  # if the file is at fault, the CPU will say so
        raise DeviceError("a frame does not come out of its decoder") from error
    except torch.OutOfMemoryError as error:
        raise DeviceError("the GPU's memory is full") from error
    # A library that differs from the expected one, or refuses a stream, raises any of these.
    except (RuntimeError, ImportError, AttributeError, OSError, TypeError, ValueError) as error:
        raise DeviceError(f"its decoder failed ({str(error).partition(chr(10))[0]})") from error
