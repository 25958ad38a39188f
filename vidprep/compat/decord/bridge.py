"""Whether frames come out as decord's arrays or as torch tensors."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from vidprep.compat.decord.ndarray import Context, NDArray
from vidprep.errors import UsageError
from vidprep.media.pixels import Pixels

__all__ = ["reset_bridge", "set_bridge", "use_torch"]

_current = threading.local()  # as in decord, each thread has its own


def set_bridge(new_bridge: str) -> None:
    if new_bridge not in ("native", "torch"):
        raise UsageError(f"there is no bridge to '{new_bridge}'", "choose native or torch, or call asnumpy()")
    _current.name = new_bridge


def reset_bridge() -> None:
    set_bridge("native")


@contextlib.contextmanager
def use_torch() -> Iterator[None]:
    before = getattr(_current, "name", "native")
    set_bridge("torch")
    try:
        yield
    finally:
        set_bridge(before)


def carry(pixels: Pixels, context: Context) -> Any:
    if getattr(_current, "name", "native") == "native":
        return NDArray(pixels, context)
    import torch

    return torch.as_tensor(pixels)
