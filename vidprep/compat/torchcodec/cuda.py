"""TorchCodec's CUDA settings. They are checked, and change nothing: vidprep has one NVDEC reader and pool."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from vidprep.compat.torchcodec.errors import DecoderError

_cache_capacity = 20


@dataclass
class CpuFallbackStatus:
    status_known: bool = False
    _reason: str | None = None

    def __bool__(self) -> bool:
        return self._reason is not None

    def __str__(self) -> str:
        return f"Falling back due to: {self._reason}" if self else "No fallback required"


@contextlib.contextmanager
def set_cuda_backend(backend: str) -> Iterator[None]:
    if backend.lower() not in ("nvdec", "ffmpeg", "beta"):
        raise DecoderError(f"backend={backend!r} is not valid", "give 'nvdec' or 'ffmpeg'")
    yield


def set_nvdec_cache_capacity(capacity: int) -> None:
    global _cache_capacity
    if capacity < 0:
        raise DecoderError(f"capacity={capacity} is not valid", "give 0 or more")
    _cache_capacity = capacity


def get_nvdec_cache_capacity() -> int:
    return _cache_capacity
