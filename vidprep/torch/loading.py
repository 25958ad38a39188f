"""A DataLoader that fits the machine, counts epochs, and gives each rank its share."""

import os
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from vidprep.batch.cpus import usable_cpus
from vidprep.errors import UsageError
from vidprep.read.ahead import ahead
from vidprep.torch.collating import collate
from vidprep.torch.dataset import VideoDataset
from vidprep.torch.seeded import begin_epoch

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
    chosen: dict[str, Any] = {"pin_memory": torch.cuda.is_available() and not on_gpu}
    if batch_size is not None:
        chosen["collate_fn"] = collate
    if num_workers:
        chosen |= {"persistent_workers": True, "prefetch_factor": default_prefetch(num_workers)}
    if not {"sampler", "batch_sampler"} & options.keys():
        shuffle = parts[0].train if shuffle is None else shuffle
        chosen["sampler"] = _Share(dataset, parts, shuffle, *_ranks(rank, world_size))
    return _Loader(dataset, batch_size, num_workers=num_workers, **(chosen | options))


def default_workers() -> int:
    ranks_here = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    return max(1, min(_MOST_WORKERS, usable_cpus() // ranks_here))


def default_prefetch(workers: int) -> int:
    return max(2, _BATCHES_IN_FLIGHT // workers)


class _Loader(DataLoader[Any]):
    def __iter__(self) -> Any:
        for each in (parts := _parts_of(self.dataset)):
            begin_epoch(each)
        batches = super().__iter__()
        # A transform reseeds torch's global generator, so it must not run beside the training step.
        reads_ahead = _is_on_gpu(parts) and not any(each.transform for each in parts)
        return ahead([each] for each in batches) if reads_ahead else batches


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
