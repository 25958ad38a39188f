"""Checks `loader`'s arguments, and chooses the DataLoader options that fit the machine."""

import os
from collections.abc import Callable, Iterable, Sequence
from multiprocessing.context import BaseContext
from typing import Any, Literal

import torch
from numpy.typing import ArrayLike
from torch.utils.data import Dataset

from vidprep.errors import UsageError
from vidprep.machine import usable_cpus
from vidprep.torch.bucket_batches import has_buckets
from vidprep.torch.collating import collate
from vidprep.torch.dataloader import Loader, decodes_on_gpu, distributed_ranks
from vidprep.torch.mixing import collate_for, warn_of_clashes
from vidprep.torch.ordering import EpochSampler
from vidprep.torch.repetition import as_index
from vidprep.torch.transfer import resolve_device
from vidprep.torch.weights import item_weights
from vidprep.torch.wrappers import parts_of

_MAX_WORKERS = 8
_BATCHES_IN_FLIGHT = 8  # evens out slow samples; each waits in /dev/shm


def loader(
    dataset: Dataset[Any],
    batch_size: int | None = 1,
    *,
    shuffle: bool | None = None,
    weights: Literal["balanced"] | ArrayLike | None = None,
    source_weights: Sequence[float] | None = None,
    num_samples: int | None = None,
    device: torch.device | str | int | None = None,
    batch_transform: Callable[[Any], Any] | None = None,
    num_workers: int | None = None,
    rank: int | None = None,
    world_size: int | None = None,
    sampler: Iterable[Any] | None = None,
    batch_sampler: Iterable[Sequence[Any]] | None = None,
    collate_fn: Callable[[Any], Any] | None = None,
    drop_last: bool = False,
    pin_memory: bool | None = None,
    pin_memory_device: str = "",
    prefetch_factor: int | None = None,
    persistent_workers: bool | None = None,
    in_order: bool = True,
    timeout: float = 0,
    worker_init_fn: Callable[[int], None] | None = None,
    multiprocessing_context: BaseContext | str | None = None,
    generator: torch.Generator | None = None,
) -> Loader:
    """A DataLoader over a VideoDataset, or a Subset or ConcatDataset of them. Each pass is a new epoch.

    Its `state_dict()` and `load_state_dict()` resume within an epoch.
    If the dataset has buckets, each batch is from one of them, and all ranks train for equally many steps.

    Args:
        dataset: What to load.
        batch_size: Samples in a batch on each rank. None gives single samples.
        shuffle: By default, the dataset's `train`.
        weights: "balanced" draws all classes equally often. Or a number for each item. The draw is
            systematic: an item that is due 2.3 times comes 2 or 3 times, so it repeats and misses fewer
            items than WeightedRandomSampler does.
        source_weights: Each dataset's share of the samples, in a ConcatDataset. `weights` apply within each.
        num_samples: The samples in an epoch, for all ranks together. By default, the dataset's length.
        device: Move the batches' tensors there, on a CUDA stream of its own and ahead of the step.
        batch_transform: Takes each batch on `device` and returns the one for the loop, with the random
            numbers of torch, NumPy and Python seeded for that batch. The step's own are left as they were.
        num_workers: By default this rank's share of the CPUs, up to 8; or 0 if a GPU decodes, as CUDA does
            not survive a fork. Threads then read two batches ahead, unless the dataset has a `transform`.
        rank: By default, that of torch.distributed.
        world_size: Likewise.
        sampler: Replaces the shuffling, the weights and the split across ranks.
        batch_sampler: Likewise, and the batch size.
        collate_fn: By default `collate`.
        drop_last: As in DataLoader.
        pin_memory: By default, whether the batches go from the CPU to a GPU.
        pin_memory_device: As in DataLoader.
        prefetch_factor: By default, enough for 8 batches in flight, and at least 2.
        persistent_workers: By default True, if there are workers.
        in_order: As in DataLoader, from torch 2.6. With False, a resumed epoch starts again.
        timeout: As in DataLoader.
        worker_init_fn: As in DataLoader.
        multiprocessing_context: As in DataLoader.
        generator: As in DataLoader. The order of samples depends on the dataset's seed instead.

    Raises:
        UsageError: The arguments contradict each other or the dataset.
        DeviceError: There is no such device.

    Note: Epochs and repeated items
        `dataset.set_epoch(n)` makes the next pass epoch n. The epoch belongs to the dataset, so give
        validation a dataset of its own: a pass over a Subset of the training one starts a new epoch too. All
        ranks make the same draw and take turns in it, and in training it is padded to equal steps.

        An item that comes again in an epoch, for whatever reason, gets another clip, crop and flip. Its first
        draw is `dataset[item]`. A plain DataLoader counts no draws, and a training dataset warns once if it
        reads the same sample twice. With your own `sampler`, two ranks' first draws of an item differ only if
        it has `replacement=True`, and there is no warning.

    Note: Mixed datasets
        Batches of several samples have the columns of all the datasets. Where one lacks a column, numbers and
        booleans are NaN, text is "" and `label` is -1. Your own `collate_fn` or `__getitem__` needs datasets
        with the same columns. There is a warning if a class number has two meanings, or if two datasets have
        the same videos, options and seed.

    Note: Frameworks
        - Lightning: give it to `fit`, or return it from `train_dataloader`. It finds its rank even if it was
          made before `fit`.
        - Accelerate: `prepare` makes a plain DataLoader of it, without `state_dict`. That needs `rank=0,
          world_size=1`, and refuses `device` and `batch_transform`, so rather leave it out.
        - torchdata: `StatefulDataLoader(dataset, 32, sampler=loader(dataset).sampler, collate_fn=collate)`
          keeps the weights and ranks, and resumes exactly. Call the sampler's `set_epoch` before each pass,
          the resumed one too. Without that sampler, its state holds the epoch only of a bare VideoDataset.

        In those last two, an item that is drawn twice through a Subset gives the same sample, with a warning.
    """
    parts = parts_of(dataset)
    if not parts:
        raise UsageError(f"a {type(dataset).__name__} holds no VideoDataset", "use torch's DataLoader for it")
    on_gpu = decodes_on_gpu(parts)
    if on_gpu and num_workers:
        raise UsageError(
            "a GPU decodes on threads of the training process", "give num_workers=0, or leave it out"
        )
    if num_workers is None:
        num_workers = 0 if on_gpu else default_workers()
    if batch_transform is not None and not callable(batch_transform):
        raise UsageError(f"batch_transform={batch_transform!r} is not valid", "give a function of the batch")
    target, ranks = None if device is None else resolve_device(device), _given_ranks(rank, world_size)
    is_for_gpu = torch.cuda.is_available() if target is None else target.type == "cuda"
    if batch_size is not None and collate_fn is None:
        collate_fn = collate if batch_size == 1 and batch_sampler is None else collate_for(dataset)
    if prefetch_factor is None and num_workers:
        prefetch_factor = default_prefetch(num_workers)
    drawing = {"weights": weights, "source_weights": source_weights, "num_samples": num_samples}
    if sampler is None and batch_sampler is None:
        sampler = _sampler(dataset, ranks, shuffle, weights, source_weights, num_samples)
    elif given := [name for name, value in drawing.items() if value is not None]:
        own = "batch_sampler" if sampler is None else "sampler"
        raise UsageError(f"{given[0]}= and {own}= both choose the samples", "give one of them")
    elif batch_sampler is None and (batch_size or 1) > 1 and has_buckets(dataset):
        raise UsageError(
            "sampler= would mix the dataset's buckets in a batch",
            "give weights= in its place, or a batch_sampler= that groups by dataset.bucket_numbers",
        )
    warn_of_clashes(parts)
    unordered: dict[str, Any] = {} if in_order else {"in_order": False}  # older versions of torch lack it
    return Loader(
        dataset,
        ranks=ranks,
        device=target,
        batch_transform=batch_transform,
        batch_size=batch_size,
        sampler=sampler,
        batch_sampler=batch_sampler,
        num_workers=num_workers,
        collate_fn=collate_fn,
        drop_last=drop_last,
        pin_memory=is_for_gpu and not on_gpu if pin_memory is None else pin_memory,
        pin_memory_device=pin_memory_device,
        prefetch_factor=prefetch_factor,
        persistent_workers=bool(num_workers) if persistent_workers is None else persistent_workers,
        timeout=timeout,
        worker_init_fn=worker_init_fn,
        multiprocessing_context=multiprocessing_context,
        generator=generator,
        **unordered,
    )


def default_workers() -> int:
    ranks_here = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    return max(1, min(_MAX_WORKERS, usable_cpus() // ranks_here))


def default_prefetch(workers: int) -> int:
    return max(2, _BATCHES_IN_FLIGHT // workers)


def _sampler(
    dataset: Any,
    ranks: tuple[int, int] | None,
    shuffle: bool | None,
    weights: Any,
    source_weights: Sequence[float] | None,
    num_samples: int | None,
) -> EpochSampler:
    train = parts_of(dataset)[0].train
    shuffle = train if shuffle is None else bool(shuffle)
    weighting = "weights" if weights is not None else "source_weights" if source_weights is not None else None
    if (weighting or num_samples is not None) and not len(dataset):
        raise UsageError(f"{weighting or 'num_samples'}= has nothing to draw from: the dataset is empty")
    if weighting and not train:
        raise UsageError(
            f"{weighting}= repeats items, which with train=False are the same each time", "drop one"
        )
    if weighting and not shuffle:
        raise UsageError(f"{weighting}= draws at random", "leave out shuffle=False")
    length = None if num_samples is None else as_index(num_samples)
    if num_samples is not None and (length is None or length < 1 or num_samples is True):
        raise UsageError(f"num_samples={num_samples!r} is not valid", "give a whole number, from 1")
    if length and not train and length > len(dataset):
        raise UsageError(
            f"num_samples={length} would repeat the very same samples, as train=False has only "
            f"{len(dataset):,}",
            "give at most that",
        )
    chances = item_weights(dataset, weights, source_weights) if weighting else None
    return EpochSampler(dataset, ranks or distributed_ranks(), shuffle, chances, length)


def _given_ranks(rank: int | None, world_size: int | None) -> tuple[int, int] | None:
    if rank is None and world_size is None:
        return None
    if rank is None or world_size is None or not 0 <= rank < world_size:
        raise UsageError(
            f"rank={rank} of world_size={world_size} is not valid", "give both, with ranks from 0"
        )
    return int(rank), int(world_size)
