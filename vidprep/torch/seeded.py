"""Gives each sample its random numbers: from the seed, the epoch, the item and how often that came before."""

import random
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from torch.utils.data import Dataset

from vidprep.errors import FrameRangeError
from vidprep.torch.epochs import STATE_VERSION, Epoch, check_state
from vidprep.torch.repetition import keeping_tag, read_each, tag_of, warn_of_rereads
from vidprep.torch.worker_errors import keeping_error_fields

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
        """Sets the epoch, in running workers too. `vidprep.torch.loader` advances it by itself.

        Args:
            epoch: Counted from 0.
        """
        self._epoch.set(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The epoch, for torchdata's StatefulDataLoader. `loader`'s own state has it already."""
        return {"version": STATE_VERSION, "epoch": self.epoch}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Moves on to the state's epoch, unless a later one has been set.

        Args:
            state: What `state_dict` returned.
        """
        check_state(state)
        self._epoch.restore(state["epoch"])

    def __len__(self) -> int:
        raise NotImplementedError

    def __getitem__(self, item: int) -> Item:
        self._note_reads([item])
        with keeping_tag(item):
            return self.sample(item, self.epoch)

    def __getitems__(self, items: Sequence[int]) -> list[Item]:
        """As a DataLoader asks for a batch. Its samples are read at once on a GPU, and from a store."""
        if overrides_reading(self):
            return read_each(self, items)
        self._note_reads(items)
        return read_batch(self, items, [self.epoch] * len(items))

    def sample(self, item: int, epoch: int) -> Item:
        """What `dataset[item]` is in an epoch.

        Args:
            item: Its number in the dataset.
            epoch: Counted from 0.
        """
        return read_batch(self, [item], [epoch])[0]

    def _note_reads(self, items: Sequence[int]) -> None:
        if self.train:
            warn_of_rereads(self._epoch, self.seed, items, len(self))

    def _draw(self, item: int, epoch: int) -> Draw:
        if not -len(self) <= item < len(self):
            raise FrameRangeError(f"there is no item {item}", f"the dataset has {len(self)}")
        occurrence, item = tag_of(item).occurrence, int(item) % len(self)
        key = f"{self.seed} {epoch if self.train else 0} {item}"
        return Draw(item, random.Random(f"{key} {occurrence}" if occurrence and self.train else key))

    def _samples(self, draws: Sequence[Draw]) -> list[Item]:
        raise NotImplementedError


def overrides_reading(dataset: SeededDataset) -> bool:
    """Whether a subclass makes samples in its own way."""
    own = type(dataset)
    return own.__getitem__ is not SeededDataset.__getitem__ or own.sample is not SeededDataset.sample


def read_batch(dataset: SeededDataset, items: Sequence[int], epochs: Sequence[int]) -> list[Item]:
    """Also for `diagnose`, and not part of the public interface. Each item as it is in its own epoch."""
    with keeping_error_fields():
        return dataset._samples(list(map(dataset._draw, items, epochs)))


def epoch_of(dataset: SeededDataset) -> Epoch:
    """For `loader`, and not part of the public interface."""
    return dataset._epoch
