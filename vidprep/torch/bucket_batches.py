"""Groups an epoch's draws into batches of one bucket each, and gives every rank equally many."""

import zlib
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch.utils.data import BatchSampler

from vidprep.errors import UsageError, warn
from vidprep.text import count_text
from vidprep.torch.dataset import VideoDataset
from vidprep.torch.global_rng import derive_seed
from vidprep.torch.ordering import EpochSampler, OccurrenceCounter
from vidprep.torch.repetition import Tag, tagged
from vidprep.torch.weights import CHUNK
from vidprep.torch.wrappers import Indices, ItemMap, parts_of


def has_buckets(dataset: Any) -> bool:
    return any(each._buckets.are_given for each in parts_of(dataset))


class BucketBatches(BatchSampler):
    """Every rank plans the whole epoch. The number of steps is the same in each epoch, as schedulers assume.

    Where batches are too few for that, the largest are halved, so that no sample is lost or repeated. With
    `drop_last` all are full, and those of an incomplete last step are dropped.

    Otherwise `batch_size` is None, or Accelerate would skip every step that ends in a smaller batch, and fill
    the last one from other buckets. Lightning's `predict` passes None back, so the sampler keeps the size.
    """

    sampler: EpochSampler

    def __init__(self, sampler: EpochSampler, batch_size: int | None, drop_last: bool) -> None:
        self._size = sampler.bucket_batch_size = batch_size = batch_size or sampler.bucket_batch_size
        super().__init__(sampler, batch_size, drop_last)
        if not drop_last and batch_size > 1:
            self.batch_size = None  # type: ignore[assignment]
        self._buckets = _bucket_numbers(sampler.dataset, {})
        self._parts = parts_of(sampler.dataset)
        #: What the order depends on, besides the sampler's settings.
        checksum = zlib.crc32(self._buckets.data)
        self.settings = {"buckets_checksum": checksum, "batch_size": batch_size, "drop_last": drop_last}
        length = sampler.epoch_length
        if sampler.draws_vary:
            chances = np.bincount(self._buckets, sampler.weights)
            counts = chances[chances > 0] * (length / chances.sum())
            most = min(length, (length + len(counts) * (batch_size - 1)) // batch_size)  # of any draw
        else:
            counts = np.bincount(self._buckets[sampler.draws(0)])
            most = int((-(-counts // batch_size)).sum())
        full = np.floor(counts / batch_size + 1e-4)
        self._batch_count = int(full.sum()) if drop_last else most
        if drop_last and (lost := round(counts[full == 0].sum())):
            warn(
                f"drop_last=True leaves out {count_text(lost, 'sample')} of each epoch, in buckets too small "
                f"for a batch of {batch_size}",
                "give fewer buckets, or drop_last=False",
                stacklevel=4,
            )

    def __len__(self) -> int:
        world_size = self.sampler.num_replicas
        if self.drop_last:
            return self._batch_count and max(1, self._batch_count // world_size)
        steps, length = -(-self._batch_count // world_size), self.sampler.epoch_length
        # Evaluation repeats no sample, so with fewer samples than batches some ranks have a step less.
        return (
            steps if self._parts[0].train else min(steps, len(range(self.sampler.rank, length, world_size)))
        )

    def __iter__(self) -> Iterator[list[int]]:
        self.sampler.epoch = self._parts[0].epoch
        return self._batches(self.sampler.epoch)

    def _batches(self, epoch: int) -> Iterator[list[int]]:
        if not len(self):
            return
        sampler, draws = self.sampler, self.sampler.draws(epoch)
        positions = self._buckets[draws].argsort(kind="stable")
        draws = draws[positions]
        starts, sizes = self._cut(self._buckets[draws])
        rng = np.random.RandomState(divmod(derive_seed("buckets", sampler.seed, epoch), 2**32))
        order = self._steps(self._buckets[draws[starts]], positions[starts], rng if sampler.shuffle else None)
        # Occurrences are counted over all ranks, so that no two of them get the same sample.
        counter, at_once = OccurrenceCounter(sampler.dataset), max(1, CHUNK // self._size)
        for first in range(0, len(order), at_once):
            chosen = order[first : first + at_once]
            lengths = np.full(len(chosen), self._size) if self.drop_last else sizes[chosen]
            ends = lengths.cumsum()
            within = np.arange(ends[-1]) - (ends - lengths).repeat(lengths)
            indices = draws[starts[chosen].repeat(lengths) + within % sizes[chosen].repeat(lengths)]
            occurrences = counter.count(indices)
            for at in range((sampler.rank - first) % sampler.num_replicas, len(chosen), sampler.num_replicas):
                own = range(ends[at] - lengths[at], ends[at])
                yield [tagged(indices[each], Tag(int(occurrences[each]))) for each in own]

    @property
    def _total(self) -> int:
        """The batches of all ranks together."""
        world_size = self.sampler.num_replicas
        if self.drop_last or self._parts[0].train:
            return len(self) * world_size
        return min(self._batch_count + -self._batch_count % world_size, self.sampler.epoch_length)

    def _cut(self, buckets: NDArray[Any]) -> tuple[Indices, Indices]:
        """The start and size of each batch, in draws that are sorted by bucket."""
        starts = np.flatnonzero((np.arange(len(buckets)) - buckets.searchsorted(buckets)) % self._size == 0)
        sizes = np.diff(starts, append=len(buckets))
        if self.drop_last:  # a random draw can have too few full batches, and the fullest others are padded
            count = max(self._batch_count, np.count_nonzero(sizes == self._size))
            kept = np.sort((-sizes).argsort(kind="stable")[:count])
            return starts[kept], sizes[kept]
        while (missing := min(self._total, len(buckets)) - len(starts)) > 0:
            largest = (-sizes).argsort(kind="stable")[:missing]
            starts = np.union1d(starts, starts[largest] + sizes[largest] // 2)
            sizes = np.diff(starts, append=len(buckets))
        return starts, sizes

    def _steps(self, buckets: NDArray[Any], positions: Indices, rng: np.random.RandomState | None) -> Indices:
        """The batches step by step, and within a step rank by rank.

        A step takes as long as its slowest rank, so all ranks get the same bucket while it has enough left.
        """
        world_size, total = self.sampler.num_replicas, self._total
        batches = np.arange(len(buckets))
        if rng:
            batches = rng.permutation(batches)
        batches = np.sort(np.resize(batches, total))  # which drops or repeats some, if it must
        buckets = buckets[batches]
        firsts, ends = buckets.searchsorted(buckets), buckets.searchsorted(buckets, side="right")
        is_left_over = np.arange(total) >= ends - (ends - firsts) % world_size
        batches, whole = batches[is_left_over.argsort(kind="stable")], total - total % world_size
        steps = batches[:whole].reshape(-1, world_size)
        steps = steps[rng.permutation(len(steps)) if rng else positions[steps[:, 0]].argsort(kind="stable")]
        return np.concatenate([steps.ravel(), batches[whole:]])


def _bucket_numbers(dataset: Any, numbers: dict[Hashable, int]) -> NDArray[Any]:
    """For each index. Datasets number their buckets differently, so `numbers` gathers them by shape."""
    if isinstance(dataset, VideoDataset):
        own = [numbers.setdefault(key, len(numbers)) for key in dataset._buckets.batch_keys()]
        return np.array(own, np.uint32)[dataset._buckets.numbers]
    items = ItemMap(dataset)
    if not any(each is dataset for each in items.leaves):
        of_items = np.concatenate([_bucket_numbers(each, numbers) for each in items.leaves])
        return of_items[items.items(np.arange(len(dataset)))]
    if not has_buckets(dataset):
        return np.full(len(dataset), numbers.setdefault(id(dataset), len(numbers)), np.uint32)
    if len(inner := getattr(dataset, "dataset", ())) != len(dataset):
        raise UsageError(
            f"the buckets of a {type(dataset).__name__}'s items are unknown",
            "let it keep each item's index, and choose or join items with a Subset or a ConcatDataset",
        )
    return _bucket_numbers(inner, numbers)
