"""A batch's memory: samples are written side by side, so that collating them copies nothing."""

import contextlib
import math
import threading
import weakref
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import get_worker_info

from vidprep.torch.shared_buffers import lease_shared

# NumPy asks for huge pages, so its large arrays take far fewer page faults than torch's.
_NUMPY_DTYPES = {torch.uint8: np.uint8, torch.uint16: np.uint16, torch.float32: np.float32}
# The kernel clears each page of new memory, so that of the last batches to be freed is used again.
_spare_memory: deque[NDArray[np.uint8]] = deque(maxlen=2)


class Layout(NamedTuple):
    shape: tuple[int, ...]
    dtype: torch.dtype
    device: str
    channels_last: bool  # the third axis from the end is the innermost in memory

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "Layout":
        is_last = tensor.ndim >= 3 and not tensor.is_contiguous() and tensor.stride(-3) == 1
        return cls(tuple(tensor.shape), tensor.dtype, str(tensor.device), is_last)

    @property
    def strides(self) -> list[int]:
        order = list(range(len(self.shape)))
        if self.channels_last:
            order.append(order.pop(-3))
        strides, step = [0] * len(order), 1
        for axis in reversed(order):
            strides[axis], step = step, step * self.shape[axis]
        return strides


class Slot(NamedTuple):
    tensor: torch.Tensor  # to hand out
    target: torch.Tensor  # the same memory, to write through while `tensor` is held

    def filled(self, source: torch.Tensor) -> torch.Tensor:
        if source.dtype == torch.uint8 and source.is_cpu:  # NumPy reorders bytes twice as fast
            np.copyto(self.target.numpy(), source.numpy())
        else:
            self.target.copy_(source)
        return self.tensor


class BatchMemory:
    """The first sample to ask sets the batch's layout. One that differs gets memory of its own."""

    def __init__(self, sample_count: int) -> None:
        self._sample_count = sample_count
        self._lock = threading.Lock()
        self._batch: tuple[Layout, Slot] | None = None

    def slot(self, position: int, layout: Layout) -> Slot:
        if self._sample_count == 1:  # may be `dataset[item]`, which is kept, or is collated with others
            return allocate(layout)
        with self._lock:
            self._batch = self._batch or (layout, _allocate_batch(self._sample_count, layout))
        shared_layout, batch = self._batch
        if layout != shared_layout:
            return allocate(layout)
        return Slot(batch.tensor[position], batch.target[position])


def allocate(layout: Layout, *, recycles: bool = False) -> Slot:
    """In this process's own memory."""
    shape, dtype, device, _ = layout
    if device != "cpu" or dtype not in _NUMPY_DTYPES:
        tensor = torch.empty_strided(shape, layout.strides, dtype=dtype, device=device)
        return Slot(tensor, tensor)
    size_bytes = math.prod(shape) * dtype.itemsize
    memory = _spare_or_new(size_bytes) if recycles else np.empty(size_bytes, np.uint8)
    strides = [each * dtype.itemsize for each in layout.strides]
    array: NDArray[Any] = np.ndarray(shape, _NUMPY_DTYPES[dtype], memory, strides=strides)
    if recycles:  # torch holds the array for as long as any tensor or view uses its memory
        weakref.finalize(array, _spare_memory.append, memory).atexit = False
    tensor = torch.from_numpy(array)
    return Slot(tensor, tensor)


def _spare_or_new(size_bytes: int) -> NDArray[np.uint8]:
    with contextlib.suppress(IndexError):  # another thread may take the last one at any moment
        if len(spare := _spare_memory.pop()) == size_bytes:
            return spare
    return np.empty(size_bytes, np.uint8)


def is_plain(value: object) -> bool:
    """Whether it is a tensor that a copy of its numbers can stand for."""
    if type(value) is not torch.Tensor or value.requires_grad or value.is_nested or value.is_quantized:
        return False
    return value.layout == torch.strided and value.numel() > 0


def stack(tensors: Sequence[torch.Tensor]) -> torch.Tensor:
    """As `torch.stack` of plain tensors of one shape and type. All the slots of a batch give that batch."""
    batch = tensors[0]._base
    if batch is not None and batch.shape == (len(tensors), *tensors[0].shape):
        slots = zip(tensors, batch, strict=True)
        if all(each._base is batch and each.is_set_to(slot) for each, slot in slots):
            return batch
    made = _allocate_batch(len(tensors), Layout.of(tensors[0]))
    for position, each in enumerate(tensors):
        Slot(made.tensor, made.target[position]).filled(each)
    return made.tensor


def _allocate_batch(sample_count: int, sample: Layout) -> Slot:
    """In a DataLoader's worker it is shared, so that nothing is copied on the way to the main process."""
    layout = sample._replace(shape=(sample_count, *sample.shape))
    if layout.device != "cpu" or get_worker_info() is None:
        return allocate(layout, recycles=True)
    storages = lease_shared(math.prod(layout.shape) * layout.dtype.itemsize)
    empty = (torch.empty(0, dtype=layout.dtype, device="cpu") for _ in storages)
    return Slot(
        *(each.set_(own, 0, layout.shape, layout.strides) for each, own in zip(empty, storages, strict=True))
    )
