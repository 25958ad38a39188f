"""A DataLoader that fits the machine, counts epochs, and gives each rank its share."""

import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from vidprep.batch.cpus import usable_cpus
from vidprep.errors import UsageError
from vidprep.read.ahead import ahead
from vidprep.torch.collating import collate
from vidprep.torch.dataset import VideoDataset
from vidprep.torch.global_rng import derive_seed, seeded_globals
from vidprep.torch.seeded import begin_epoch
from vidprep.torch.transfer import InFlight, Transfer, resolve_device

_MOST_WORKERS = 8
_BATCHES_IN_FLIGHT = 8  # evens out slow samples; each waits in /dev/shm


def loader(
    dataset: Dataset[Any],
    batch_size: int | None = 1,
    *,
    shuffle: bool | None = None,
    num_workers: int | None = None,
    rank: int | None = None,
    world_size: int | None = None,
    device: torch.device | str | int | None = None,
    batch_transform: Callable[[Any], Any] | None = None,
    **options: Any,
) -> DataLoader[Any]:
    """A DataLoader over a VideoDataset, or a Subset or ConcatDataset of them. Each pass is a new epoch.

    `shuffle` follows the dataset's `train`, and the ranks follow torch.distributed. Other options go to the
    DataLoader, and beat the ones chosen here.
    """
    parts = _parts_of(dataset)
    if not parts:
        raise UsageError(f"a {type(dataset).__name__} holds no VideoDataset; use torch's DataLoader for it")
    on_gpu = _is_on_gpu(parts)
    if on_gpu and num_workers:
        raise UsageError(
            "a GPU decodes on threads of the training process; give num_workers=0, or leave it out"
        )
    if num_workers is None:
        num_workers = 0 if on_gpu else default_workers()
    if batch_transform is not None and not callable(batch_transform):
        raise UsageError(f"batch_transform={batch_transform!r} is not valid; give a function of the batch")
    target = None if device is None else resolve_device(device)
    is_for_gpu = torch.cuda.is_available() if target is None else target.type == "cuda"
    chosen: dict[str, Any] = {"pin_memory": is_for_gpu and not on_gpu}
    if batch_size is not None:
        chosen["collate_fn"] = collate
    if num_workers:
        chosen |= {"persistent_workers": True, "prefetch_factor": default_prefetch(num_workers)}
    if not {"sampler", "batch_sampler"} & options.keys():
        shuffle = parts[0].train if shuffle is None else shuffle
        chosen["sampler"] = _Share(dataset, parts, shuffle, *_ranks(rank, world_size))
    batches = _Loader(dataset, batch_size, num_workers=num_workers, **(chosen | options))
    batches.device, batches.batch_transform = target, batch_transform
    batches.rank = _ranks(rank, world_size)[0]
    return batches


def default_workers() -> int:
    ranks_here = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    return max(1, min(_MOST_WORKERS, usable_cpus() // ranks_here))


def default_prefetch(workers: int) -> int:
    return max(2, _BATCHES_IN_FLIGHT // workers)


class _Loader(DataLoader[Any]):
    device: torch.device | None = None
    batch_transform: Callable[[Any], Any] | None = None
    rank = 0
    _reading: "_Reading | None" = None

    def __iter__(self) -> Any:
        if self._reading and self.persistent_workers:
            self._reading.stop()
        for each in (parts := _parts_of(self.dataset)):
            begin_epoch(each)
        on_gpu = _is_on_gpu(parts)
        transfer = Transfer(self.device, on_gpu)
        self._reading = _Reading(super().__iter__(), transfer)
        if on_gpu:
            # A transform reseeds torch's global generator, so it must not run beside the training step.
            reads_ahead = not any(each.transform for each in parts)
        else:
            reads_ahead = self.num_workers > 0 and self.device is not None and self.device.type == "cuda"
        source: Any = self._reading
        arrivals: Any = ahead([each] for each in source) if reads_ahead else source
        key = (parts[0].seed, parts[0].epoch if parts[0].train else 0, self.rank)
        return (self._transformed(transfer.finish(each), *key, n) for n, each in enumerate(arrivals))

    def _transformed(self, batch: Any, *key: int) -> Any:
        if self.batch_transform is None:
            return batch
        with seeded_globals(derive_seed("batch", *key), self.device):
            return self.batch_transform(batch)


class _Reading(Iterator[InFlight]):
    def __init__(self, batches: Iterator[Any], transfer: Transfer) -> None:
        self._batches, self._transfer, self._lock = batches, transfer, threading.Lock()

    def __next__(self) -> InFlight:
        with self._lock:
            return self._transfer.start(next(self._batches))

    def stop(self) -> None:
        """Persistent workers serve the next pass through the same iterator, which this one must let go of."""
        with self._lock:
            self._batches = iter(())


class _Share(DistributedSampler[int]):
    """Training ranks need equally many steps, so a few items repeat. In evaluation none does.

    Frameworks tell by the base class that the items are shared out already.
    """

    def __init__(self, dataset: Any, parts: list[VideoDataset], shuffle: bool, rank: int, ranks: int) -> None:
        self._parts = parts
        super().__init__(dataset, ranks, rank, shuffle, parts[0].seed)
        self._count = self.num_samples if parts[0].train else len(range(rank, len(dataset), ranks))

    def set_epoch(self, epoch: int) -> None:
        """As training frameworks call it."""
        for each in self._parts:
            each.set_epoch(epoch)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[int]:
        super().set_epoch(self._parts[0].epoch)
        total = len(self.dataset)  # type: ignore[arg-type]
        places = range(self.rank, self.rank + self._count * self.num_replicas, self.num_replicas)
        if not self.shuffle:
            return (each % total for each in places)
        # The base class's order, in 4 bytes an item where its list takes 40.
        generator = torch.Generator().manual_seed(self.seed + self.epoch)
        dtype = torch.int32 if total < 2**31 else torch.int64
        order = torch.randperm(total, generator=generator, dtype=dtype).numpy()
        return (order.item(each % total) for each in places)


def _is_on_gpu(parts: list[VideoDataset]) -> bool:
    return any(each.device != "cpu" for each in parts)


def _parts_of(dataset: Any) -> list[VideoDataset]:
    if isinstance(dataset, VideoDataset):
        return [dataset]
    inner = [dataset.dataset] if hasattr(dataset, "dataset") else getattr(dataset, "datasets", [])
    return list(dict.fromkeys(part for each in inner for part in _parts_of(each)))


def _ranks(rank: int | None, world_size: int | None) -> tuple[int, int]:
    if rank is None and world_size is None:
        is_shared = torch.distributed.is_available() and torch.distributed.is_initialized()
        return (torch.distributed.get_rank(), torch.distributed.get_world_size()) if is_shared else (0, 1)
    if rank is None or world_size is None or not 0 <= rank < world_size:
        raise UsageError(f"rank={rank} of world_size={world_size} is not valid; give both, with ranks from 0")
    return rank, world_size
