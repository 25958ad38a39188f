"""A batch's memory: samples are written side by side, so that collating them copies nothing."""

import math
import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.data import get_worker_info

from vidprep.torch.shared_buffers import lease_shared

# NumPy asks for huge pages, so its large arrays take far fewer page faults than torch's.
_NUMPY_DTYPES = {torch.uint8: np.uint8, torch.uint16: np.uint16, torch.float32: np.float32}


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


def allocate(layout: Layout) -> Slot:
    """In this process's own memory."""
    shape, dtype, device, channels_last = layout
    if device != "cpu" or dtype not in _NUMPY_DTYPES:
        tensor = torch.empty_strided(shape, layout.strides, dtype=dtype, device=device)
    elif channels_last:
        packed = np.empty((*shape[:-3], *shape[-2:], shape[-3]), _NUMPY_DTYPES[dtype])
        tensor = torch.from_numpy(packed.swapaxes(-1, -2).swapaxes(-2, -3))
    else:
        tensor = torch.from_numpy(np.empty(shape, _NUMPY_DTYPES[dtype]))
    return Slot(tensor, tensor)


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
        return allocate(layout)
    storages = lease_shared(math.prod(layout.shape) * layout.dtype.itemsize)
    empty = (torch.empty(0, dtype=layout.dtype, device="cpu") for _ in storages)
    return Slot(
        *(each.set_(own, 0, layout.shape, layout.strides) for each, own in zip(empty, storages, strict=True))
    )
