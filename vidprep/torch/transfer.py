"""Copies batches to the training device, on a CUDA stream of their own."""

import copy
import dataclasses
import functools
from collections.abc import Callable, MutableMapping
from typing import Any, NamedTuple

import torch

from vidprep.errors import DeviceError, UsageError


class InFlight(NamedTuple):
    """A batch that must not be read before `copied`."""

    batch: Any
    copied: "torch.cuda.Event | None"


class Transfer:
    """`start` may run on any thread, and `finish` runs on the one that uses the batch."""

    def __init__(self, device: torch.device | None, decodes_on_gpu: bool) -> None:
        self._device = device
        self._stream: torch.cuda.Stream | None = None
        if device is not None and device.type == "cuda":
            # Frames from a GPU's decoder are written on the default stream, so the event must follow them.
            self._stream = torch.cuda.default_stream(device) if decodes_on_gpu else _side_stream(device)

    def start(self, batch: Any) -> InFlight:
        if self._device is None:
            return InFlight(batch, None)
        if self._stream is None:
            return InFlight(_map_tensors(lambda each: each.to(self._device), batch), None)
        with torch.cuda.stream(self._stream):
            moved = _map_tensors(lambda each: each.to(self._device, non_blocking=True), batch)
        return InFlight(moved, self._stream.record_event())

    def finish(self, in_flight: InFlight) -> Any:
        if in_flight.copied is None:
            return in_flight.batch
        stream = torch.cuda.current_stream(self._device)
        stream.wait_event(in_flight.copied)

        def claim(tensor: torch.Tensor) -> torch.Tensor:
            # Or the allocator would give its memory to a later copy while the step's kernels still read it.
            tensor.record_stream(stream)
            return tensor

        return _map_tensors(claim, in_flight.batch)


@functools.cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One for all passes, since the allocator keeps a pool of memory for each stream."""
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]


def resolve_device(value: Any) -> torch.device:
    """With its index: to another thread, a bare "cuda" would be GPU 0, whichever this rank has chosen."""
    try:
        device = torch.device(value)
    except (RuntimeError, TypeError):
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise UsageError(f"device={value!r} is not valid", "give 'cpu', 'cuda' or 'cuda:N'")
    if device.type == "cpu":
        return device
    if (device.index or 0) >= (count := torch.cuda.device_count()):
        raise DeviceError(f"device={value!r} is not there: torch sees {count} GPUs", "give device='cpu'")
    return torch.device("cuda", torch.cuda.current_device()) if device.index is None else device


def gpus_of(batch: Any) -> list[int]:
    gpus = set()

    def note(tensor: torch.Tensor) -> torch.Tensor:
        if tensor.is_cuda:
            gpus.add(tensor.device.index)
        return tensor

    _map_tensors(note, batch)
    return sorted(gpus)


def _map_tensors(function: Callable[[torch.Tensor], torch.Tensor], value: Any) -> Any:
    """Through the containers that a `collate_fn` returns. Everything else stays as it is."""
    if isinstance(value, torch.Tensor):
        return function(value)
    if isinstance(value, list | tuple):
        mapped = [_map_tensors(function, each) for each in value]
        return type(value)(*mapped) if hasattr(value, "_fields") else type(value)(mapped)
    if isinstance(value, MutableMapping):
        value = copy.copy(value)
        value.update({key: _map_tensors(function, each) for key, each in value.items()})
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = copy.copy(value)
        for field in dataclasses.fields(value):  # it may be frozen
            object.__setattr__(value, field.name, _map_tensors(function, getattr(value, field.name)))
    return value
