"""A GPU's decoders, threads and streams. This is all of the reader that needs a GPU to run."""

import contextlib
import functools
import os
from collections.abc import Container, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from vidprep.device import nvdec
from vidprep.device.kernel import Job, Kernel
from vidprep.errors import DeviceError
from vidprep.index.base import Index
from vidprep.media.decode import PacketDecoder
from vidprep.media.format import Appearance

DECODERS_AT_ONCE = 8  # one decoder uses one engine, and no board has more than 7


class Engines:
    """Each of its threads decodes on a CUDA stream of its own, so that none waits for the training step."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.threads = ThreadPoolExecutor(DECODERS_AT_ONCE, "vidprep-decode", self._start_thread)
        self.refusals: dict[object, str | None] = {}  # by kind of stream; None if it decodes
        self._driver = nvdec.load_driver()

    @functools.cached_property
    def missing_library(self) -> str | None:
        return nvdec.missing_library()

    def current_stream(self) -> Any:
        return torch.cuda.current_stream(self.device)

    def using(self, stream: Any) -> contextlib.AbstractContextManager[object]:
        return torch.cuda.stream(stream)

    # These run on `threads`.

    def can_decode(self, codec: str, look: Appearance) -> bool:
        return nvdec.can_decode(self._driver, codec, look)

    def decoder(self, index: Index, wanted: Container[int] | None) -> PacketDecoder:
        return nvdec.NvdecDecoder(index, wanted, self.device)

    def convert(
        self, jobs: Iterable[tuple[Job, int]], surfaces: Iterable[nvdec.Surface], stream: Any
    ) -> None:
        """Runs jobs, each with its count of frames, on the stream that their targets belong to."""
        stream.wait_stream(self.current_stream())
        for each in surfaces:
            each.frame.storage_cuda.record_stream(stream)
        for job, frame_count in jobs:
            self._kernel.launch(job, frame_count, stream)

    @functools.cached_property
    def _kernel(self) -> Kernel:
        return Kernel()

    def _start_thread(self) -> None:
        torch.cuda.set_device(self.device)
        torch.cuda.set_stream(torch.cuda.Stream(self.device))  # type: ignore[no-untyped-call]
        torch.cuda.current_stream().synchronize()  # gives the thread the CUDA context that driver calls need


def engines_of(device: str) -> Engines:
    wanted = torch.device(device)
    if wanted.index is None:
        with _starting_cuda():  # on no other GPU than this rank's, since a context takes memory
            wanted = torch.device("cuda", torch.cuda.current_device())
    return _engines(wanted, os.getpid())


@functools.cache
def _engines(device: torch.device, process: int) -> Engines:
    with _starting_cuda():
        if device.index >= (count := torch.cuda.device_count()):
            raise DeviceError(f"there is no {device}", f"this process sees {count} GPUs")
        torch.empty(1, device=device)
    return Engines(device)


@contextlib.contextmanager
def _starting_cuda() -> Iterator[None]:
    if not torch.cuda.is_available():
        cause = (
            "this build of torch has no CUDA"
            if torch.version.cuda is None
            else "no NVIDIA driver or GPU was found"
        )
        raise DeviceError(f"cannot decode on a GPU: {cause}", "check `nvidia-smi`, or use device='cpu'")
    try:
        yield
    except RuntimeError as error:
        raise DeviceError(f"CUDA does not start ({error})", "in a DataLoader, use num_workers=0") from error
