"""Gives each sample its random numbers: from the seed, the epoch and the item."""

import random
from collections.abc import Sequence
from typing import Any, NamedTuple

from torch.utils.data import Dataset

from vidprep.errors import FrameRangeError
from vidprep.torch.epochs import Epoch

Item = dict[str, Any]


class Draw(NamedTuple):
    item: int
    rng: random.Random


class SeededDataset(Dataset[Item]):
    """A subclass has a length, and turns draws into samples."""

    def __init__(self, train: bool, seed: int) -> None:
        self.train, self.seed = train, seed
        self._epoch = Epoch()

    @property
    def epoch(self) -> int:
        return self._epoch.number

    def set_epoch(self, epoch: int) -> None:
        """Running workers follow. `vidprep.torch.loader` counts on from here by itself."""
        self._epoch.set(epoch)

    def __len__(self) -> int:
        raise NotImplementedError

    def __getitem__(self, item: int) -> Item:
        return self.sample(item, self.epoch)

    def __getitems__(self, items: Sequence[int]) -> list[Item]:
        """As a DataLoader asks for a batch. Its samples are read at once on a GPU, and from a store."""
        is_overridden = any(
            getattr(type(self), each) is not getattr(SeededDataset, each)
            for each in ("__getitem__", "sample")
        )
        if is_overridden:
            return [self[each] for each in items]
        return read_batch(self, items, [self.epoch] * len(items))

    def sample(self, item: int, epoch: int) -> Item:
        """What `dataset[item]` is in that epoch."""
        return read_batch(self, [item], [epoch])[0]

    def _draw(self, item: int, epoch: int) -> Draw:
        if not -len(self) <= item < len(self):
            raise FrameRangeError(f"there is no item {item}; the dataset has {len(self)}")
        item = int(item) % len(self)
        return Draw(item, random.Random(f"{self.seed} {epoch if self.train else 0} {item}"))

    def _samples(self, draws: Sequence[Draw]) -> list[Item]:
        raise NotImplementedError


def read_batch(dataset: SeededDataset, items: Sequence[int], epochs: Sequence[int]) -> list[Item]:
    """Also for `diagnose`, and not part of the public interface. Each item as it is in its own epoch."""
    return dataset._samples(list(map(dataset._draw, items, epochs)))


def begin_epoch(dataset: SeededDataset) -> None:
    """For `loader`, and not part of the public interface. Starts the epoch that was set, or else the next."""
    dataset._epoch.begin()
