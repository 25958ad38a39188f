"""Joins samples into a batch."""

from collections.abc import Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch.nn.functional import pad
from torch.utils.data import get_worker_info
from torch.utils.data._utils import collate as torch_collate

from vidprep.errors import UsageError
from vidprep.torch.memory import is_plain, stack
from vidprep.torch.seeded import Item
from vidprep.torch.worker_errors import keeping_error_fields

_MIN_STACKED_BYTES = 4096  # a smaller tensor, such as a label, is often kept, and would hold a buffer
_MAX_INLINE_BYTES = 65536
_INLINE_DTYPES = (torch.bool, torch.int64, torch.float32, torch.float64)


@keeping_error_fields()
def collate(items: Sequence[Item]) -> Any:
    """As torch's own, but a sample with fewer frames repeats its last; `length` counts the real ones.

    Shorter sound is padded with silence, and `audio_length` counts its real samples.
    Samples that were read as one batch are side by side already, and the batch shares their memory.

    Give it to a plain DataLoader, whose default copies the batch and cannot pad. A contiguous result of
    `transform` is copied once, and so are the samples of a subclass with its own `__getitem__`.

    Args:
        items: The samples of one batch.

    Raises:
        UsageError: They differ in size or in their columns.
    """
    if is_sample(items[0]):
        longest = max(items, key=lambda each: each["frames"].shape[-1])
        items = [_padded(each, longest) for each in items]
        for each in items:
            if unshared := each.keys() ^ items[0].keys():
                raise UsageError(
                    f"only one of {each['path']} and {items[0]['path']} has {', '.join(sorted(unshared))}, "
                    "so they cannot share a batch",
                    "give their datasets the same columns (only loader's own collate_fn fills in missing "
                    "ones, and not for a subclass's or a wrapper's samples)",
                )
            if getattr(each["video"], "shape", None) != getattr(items[0]["video"], "shape", None):
                raise UsageError(
                    f"{each['path']} and {items[0]['path']} differ in size, so they cannot share a batch",
                    "resize or crop all videos to one size, as size=N or size=(height, width) alone does",
                )
        items = _with_padded_audio(items)
    functions = torch_collate.default_collate_fn_map | {torch.Tensor: _collate_tensors}
    batch = torch_collate.collate(list(items), collate_fn_map=functions)
    return _WorkerBatch(batch) if type(batch) is dict and get_worker_info() else batch


def is_sample(item: object) -> bool:
    """A subclass or a wrapper may return anything else."""
    return isinstance(item, dict) and "frames" in item


class _WorkerBatch(dict[str, Any]):
    """Arrives as a plain dict, with its small tensors pickled by value.

    torch would give each one shared memory of its own, and a connection to pass the file descriptor.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        arrays = {key: value.numpy() for key, value in self.items() if _is_inline(value)}
        return _with_tensors, (dict(self) | dict.fromkeys(arrays), arrays)


def _is_inline(value: Any) -> bool:
    return (
        is_plain(value)
        and value.is_cpu
        and value.dtype in _INLINE_DTYPES
        and value.nbytes <= _MAX_INLINE_BYTES
    )


def _with_tensors(batch: Item, arrays: dict[str, NDArray[Any]]) -> Item:
    return batch | {key: torch.from_numpy(each) for key, each in arrays.items()}


def _collate_tensors(tensors: Sequence[torch.Tensor], **options: Any) -> Any:
    if (
        not all(map(is_plain, tensors))
        or len({(each.shape, each.dtype, each.device) for each in tensors}) > 1
    ):
        return torch_collate.collate_tensor_fn(tensors, **options)
    return stack(tensors) if tensors[0].nbytes >= _MIN_STACKED_BYTES else torch.stack(list(tensors))


def _with_padded_audio(items: Sequence[Item]) -> Sequence[Item]:
    key = "sample_audio" if "sample_audio" in items[0] else "audio"
    if "audio_rate" not in items[0] or not isinstance(items[0].get(key), torch.Tensor):
        return items
    if len({each[key].shape[:-1] for each in items}) > 1:
        raise UsageError("the samples' sound differs in shape", "give their datasets the same audio_channels")
    longest = max(each[key].shape[-1] for each in items)
    return [each | {key: pad(each[key], (0, longest - each[key].shape[-1]))} for each in items]


def _padded(item: Item, longest: Item) -> Item:
    """A transform may have moved the axis of time, so it is known by its length."""
    count, length = item["frames"].shape[-1], longest["frames"].shape[-1]
    if count == length:
        return item

    def repeated(tensor: Any, model: Any) -> Any:
        sides = list(zip(getattr(tensor, "shape", ()), getattr(model, "shape", ()), strict=False))
        if [each for each in sides if each[0] != each[1]] != [(count, length)]:
            return tensor
        axis = sides.index((count, length))
        padded = torch.empty_like(model)  # which keeps a channels-last layout
        padded.narrow(axis, 0, count).copy_(tensor)
        padded.narrow(axis, count, length - count).copy_(tensor.narrow(axis, count - 1, 1))
        return padded

    return item | {key: repeated(item[key], longest[key]) for key in ("video", "frames", "times")}
