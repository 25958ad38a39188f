"""Runs the user's transform: seeded for the sample, and once for each repeat."""

import copy
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils.data import default_collate

Transform = Callable[[torch.Tensor], Any]


def transformed(transform: Transform, video: torch.Tensor, seed: int, *, has_repeats: bool) -> Any:
    """torch has one generator for the process, so transforms are serialised by a lock, and restore it."""
    generator = torch.default_generator
    with _generator_lock:
        state = generator.get_state()
        generator.manual_seed(seed)
        try:
            return _stacked([transform(each) for each in video]) if has_repeats else transform(video)
        finally:
            generator.set_state(state)


def made_contiguous(result: Any) -> Any:
    """With every tensor in it contiguous, since whoever gets it may call `.view()`."""
    if isinstance(result, torch.Tensor):
        if result.layout != torch.strided or result.is_contiguous():
            return result
        return result.clone(memory_format=torch.contiguous_format)  # which keeps torchvision's subclasses
    if isinstance(result, dict | list):
        result = copy.copy(result)
        for key in list(result) if isinstance(result, dict) else range(len(result)):
            result[key] = made_contiguous(result[key])
    elif type(result) is tuple or hasattr(result, "_make"):
        return getattr(result, "_make", tuple)(map(made_contiguous, result))
    return result


def _stacked(results: Sequence[Any]) -> Any:
    first = results[0]
    if not isinstance(first, torch.Tensor):
        return default_collate(list(results))
    if first.ndim >= 3 and first.stride(-3) == 1:  # stays channels-last
        return torch.stack([each.movedim(-3, -1) for each in results]).movedim(-1, -3)
    return torch.stack(list(results))


def _forget_other_threads() -> None:
    global _generator_lock
    _generator_lock = threading.RLock()


_generator_lock = threading.RLock()
os.register_at_fork(after_in_child=_forget_other_threads)
