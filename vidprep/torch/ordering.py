"""The order of an epoch's samples, and each rank's part of it."""

import dataclasses
import time
import zlib
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import DataLoader, DistributedSampler

from vidprep.torch.epochs import STATE_VERSION, check_state
from vidprep.torch.global_rng import derive_seed
from vidprep.torch.repetition import Tag, as_index, tag_of, tagged
from vidprep.torch.seeded import epoch_of
from vidprep.torch.weights import CHUNK, Weights, weighted_order
from vidprep.torch.wrappers import Indices, ItemMap, parts_of


class OccurrenceCounter:
    """How often each item has been drawn in an epoch so far, in a byte an item until that overflows."""

    def __init__(self, dataset: Any) -> None:
        self._items = ItemMap(dataset)
        self._counts = np.zeros(max(1, self._items.item_count), np.uint8)

    def count(self, indices: NDArray[Any]) -> Indices:
        """For each of the next draws, how many of the same item came before it."""
        items = self._items.items(indices)
        by_item = items.argsort(kind="stable")
        distinct, firsts, times = np.unique(items[by_item], return_index=True, return_counts=True)
        before = self._counts[items].astype(np.int64)
        before[by_item] += np.arange(len(items)) - np.repeat(firsts, times)
        totals = self._counts[distinct] + times
        if totals.max(initial=0) > np.iinfo(self._counts.dtype).max:
            self._counts = self._counts.astype(np.min_scalar_type(totals.max()))
        self._counts[distinct] = totals
        return before


class EpochSampler(DistributedSampler[int]):
    """Every rank makes the same draw for the whole epoch, and takes every `num_replicas`th item of it.

    Training ranks need equally many steps, so the draw is padded from its start. In evaluation it is not.
    Frameworks tell by the base class that the items are split across ranks already.
    """

    def __init__(
        self,
        dataset: Any,
        ranks: tuple[int, int],
        shuffle: bool,
        weights: Weights | None = None,
        epoch_length: int | None = None,
    ) -> None:
        self._parts, self.weights = parts_of(dataset), weights
        self.epoch_length = len(dataset) if epoch_length is None else epoch_length
        super().__init__(dataset, ranks[1], ranks[0], shuffle, self._parts[0].seed)
        self.set_ranks(*ranks)
        self.bucket_batch_size = 1  # kept for BucketBatches
        #: What the order depends on, besides the dataset, the epoch and the ranks.
        self.settings = {
            "shuffle": shuffle,
            "num_samples": self.epoch_length,
            "weights_checksum": None if weights is None else zlib.crc32(weights.data),
        }

    def set_ranks(self, rank: int, world_size: int) -> None:
        self.rank, self.num_replicas = rank, world_size
        padding = -self.epoch_length % world_size if self._parts[0].train else 0
        self.total_size = self.epoch_length + padding
        self.num_samples = len(range(rank, self.total_size, world_size))

    def set_epoch(self, epoch: int) -> None:
        """As training frameworks call it."""
        for each in self._parts:
            each.set_epoch(epoch)

    @property
    def draws_vary(self) -> bool:
        """Whether epochs differ in their items, and not only in their order."""
        size = len(self.dataset)  # type: ignore[arg-type]
        return self.shuffle and (self.weights is not None or self.epoch_length != size)

    def draws(self, epoch: int) -> NDArray[Any]:
        """Those of all ranks, without padding."""
        if (order := self._order(epoch)) is not None:
            return order[: self.epoch_length]
        return np.resize(np.arange(len(self.dataset)), self.epoch_length)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[int]:
        return _ResumableIterator(self, self._parts[0].epoch)

    def indices(self, epoch: int) -> Iterator[int]:
        """This rank's. Occurrences are counted over all ranks, so that no two of them get the same sample."""
        self.epoch = epoch
        order, counter = self._order(epoch), OccurrenceCounter(self.dataset)
        size = len(self.dataset) if order is None else len(order)  # type: ignore[arg-type]
        for first in range(0, self.total_size, CHUNK):
            positions = np.arange(first, min(first + CHUNK, self.total_size))
            indices = positions % self.epoch_length % size
            indices = indices if order is None else order[indices]
            occurrences = counter.count(indices)
            mine = positions % self.num_replicas == self.rank
            for index, occurrence in zip(indices[mine], occurrences[mine], strict=True):
                yield tagged(index, Tag(int(occurrence)))

    def _order(self, epoch: int) -> NDArray[Any] | None:
        """None for the dataset's own."""
        size = len(self.dataset)  # type: ignore[arg-type]
        if not self.shuffle:
            return None
        if self.weights is not None or self.epoch_length > size:
            weights = np.broadcast_to(np.float32(1), size) if self.weights is None else self.weights
            return weighted_order(weights, self.epoch_length, derive_seed("order", self.seed, epoch))
        # The base class's order, in 4 bytes an item where its list takes 40.
        generator = torch.Generator().manual_seed(self.seed + epoch)
        dtype = torch.int32 if size < 2**31 else torch.int64
        return torch.randperm(size, generator=generator, dtype=dtype).numpy()


class _ResumableIterator(Iterator[int]):
    """torchdata's StatefulDataLoader saves and loads the state of its sampler's iterator."""

    def __init__(self, sampler: EpochSampler, epoch: int) -> None:
        self._sampler, self._epoch, self._position = sampler, epoch, 0
        self._indices = sampler.indices(epoch)

    def __next__(self) -> int:
        index = next(self._indices)
        self._position += 1
        return index

    def state_dict(self) -> dict[str, Any]:
        return {"version": STATE_VERSION, "epoch": self._epoch, "samples": self._position}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        check_state(state, "samples")
        self._epoch, self._position = state["epoch"], state["samples"]
        for each in parts_of(self._sampler.dataset):
            epoch_of(each).restore(self._epoch)
        self._indices = islice(self._sampler.indices(self._epoch), self._position, None)


@dataclasses.dataclass
class Pass:
    """One pass over the data, and how far the training loop has come in it."""

    epochs: list[int]  # of each VideoDataset
    rank: int
    world_size: int
    batches: int = 0  # that the loop has taken; workers are further ahead
    first_batch: int | None = None  # a checksum of its indices
    is_over: bool = False


class IndexFeed:
    """Any sampler's indices for the current pass, tagged. Persistent workers keep one for all passes."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        self.current: Pass | None = None
        self._dataset, self._is_batched = loader.dataset, loader.batch_sampler is not None
        self._source: Any = loader.batch_sampler if self._is_batched else loader.sampler
        self.sampler = getattr(self._source, "sampler", self._source)

    def __iter__(self) -> Iterator[Any]:
        assert self.current
        return self._tagged(iter(self._source), self.current, self.current.batches)

    def _tagged(self, source: Iterator[Any], current: Pass, skipped: int) -> Iterator[Any]:
        pass_id = time.monotonic_ns()
        counter = None if isinstance(self.sampler, EpochSampler) else OccurrenceCounter(self._dataset)
        for number, batch in enumerate(source):
            indices = list(batch) if self._is_batched else [batch]
            numbers = [as_index(each) for each in indices]
            if number == 0:
                current.first_batch = zlib.crc32(ascii(numbers).encode())
            if None not in numbers:
                occurrences = [tag_of(each).occurrence for each in indices]
                if counter:
                    occurrences = self._for_rank(counter.count(np.array(numbers)), current)
                indices = [tagged(i, Tag(n, pass_id)) for i, n in zip(indices, occurrences, strict=True)]
                batch = indices if self._is_batched else indices[0]
            if number >= skipped:
                yield batch

    def _for_rank(self, occurrences: Any, current: Pass) -> list[int]:
        """What a user's sampler gives the other ranks is unknown, so each rank has numbers of its own.

        A first draw stays the item's usual sample, unless the ranks draw with replacement and so overlap.
        """
        # Lightning puts the user's sampler inside a DistributedSampler of its own.
        sampler = getattr(getattr(self.sampler, "dataset", None), "_sampler", self.sampler)
        overlaps = bool(getattr(sampler, "replacement", False))
        return [n * current.world_size + current.rank if n or overlaps else 0 for n in occurrences.tolist()]
