"""Unwraps the Subsets and ConcatDatasets around VideoDatasets."""

import bisect
from collections import defaultdict
from collections.abc import Sequence, Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch.utils.data import ConcatDataset, Dataset, Subset

from vidprep.torch.dataset import VideoDataset
from vidprep.torch.repetition import TaggedIndex, read_each, tagged

Indices = NDArray[np.int64]


def parts_of(dataset: Any) -> list[VideoDataset]:
    """Also those within the user's own wrappers, if these name them as torch's do."""
    if isinstance(dataset, VideoDataset):
        return [dataset]
    inner = [dataset.dataset] if hasattr(dataset, "dataset") else getattr(dataset, "datasets", [])
    return list(dict.fromkeys(part for each in inner for part in parts_of(each)))


class ItemMap:
    """Numbers the items of the innermost datasets in a row, so that indices of one item get one number."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self.item_count = 0
        self.leaves: list[Any] = []  # in the order of their numbers
        self._firsts: dict[int, int] = {}
        self._subsets: dict[int, Indices] = {}
        self._explore(dataset)

    def items(self, indices: NDArray[Any]) -> Indices:
        return self._items(self._dataset, indices.astype(np.int64))

    def _explore(self, dataset: Any) -> None:
        if _is_subset(dataset):
            self._subsets[id(dataset)] = np.asarray(dataset.indices, np.int64)
            self._explore(dataset.dataset)
        elif _is_concatenation(dataset):
            for each in dataset.datasets:
                self._explore(each)
        elif id(dataset) not in self._firsts:
            self._firsts[id(dataset)] = self.item_count
            self.leaves.append(dataset)
            self.item_count += _length(dataset)

    def _items(self, dataset: Any, indices: Indices) -> Indices:
        indices = indices % max(1, _length(dataset))  # one that is out of range fails when it is read
        if id(dataset) in self._firsts:
            return indices + self._firsts[id(dataset)]
        if id(dataset) in self._subsets:
            return self._items(dataset.dataset, self._subsets[id(dataset)][indices])
        starts = np.array([0, *dataset.cumulative_sizes])
        sources = starts.searchsorted(indices, side="right") - 1
        within: Indices = indices - starts[sources]
        for source in np.unique(sources):
            chosen = sources == source
            within[chosen] = self._items(dataset.datasets[source], within[chosen])
        return within


class TagForwarder(Dataset[Any]):
    """A proxy for a wrapped dataset in `loader`'s workers, since wrappers drop the tags of indices."""

    def __init__(self, dataset: Any) -> None:
        vars(self)["_wrapped"] = dataset

    def __len__(self) -> int:
        return len(self._wrapped)

    def __getitem__(self, index: Any) -> Any:
        return read_each(self._wrapped, [index])[0]

    def __getitems__(self, indices: Sequence[Any]) -> Any:
        """In one call to each innermost dataset, since a VideoDataset reads those samples concurrently."""
        found = [_unwrapped(self._wrapped, each) for each in indices]
        groups = defaultdict(list)
        for position, (dataset, _) in enumerate(found):
            groups[id(dataset)].append(position)
        samples: dict[int, Any] = {}
        for positions in groups.values():
            dataset, inner = found[positions[0]][0], [found[each][1] for each in positions]
            read_all = getattr(dataset, "__getitems__", None)
            read = read_all(inner) if read_all else read_each(dataset, inner)
            if len(groups) == 1:
                return read
            samples.update(zip(positions, read, strict=True))
        return [samples[each] for each in range(len(indices))]

    # A worker_init_fn reaches the dataset through these.
    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_wrapped"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._wrapped, name, value)

    def __reduce__(self) -> tuple[type, tuple[Any]]:
        return type(self), (self._wrapped,)


def _unwrapped(dataset: Any, index: Any) -> tuple[Any, Any]:
    """The dataset that torch's own wrappers would ask, and the index in it."""
    if isinstance(index, TaggedIndex) and type(dataset) is Subset:
        return _unwrapped(dataset.dataset, tagged(dataset.indices[index], index.tag))
    if isinstance(index, TaggedIndex) and type(dataset) is ConcatDataset and 0 <= index < len(dataset):
        source = bisect.bisect_right(dataset.cumulative_sizes, index)
        start = dataset.cumulative_sizes[source - 1] if source else 0
        return _unwrapped(dataset.datasets[source], index - start)
    return dataset, index


def _is_subset(dataset: Any) -> bool:
    return isinstance(dataset, Subset) and len(dataset) == len(dataset.indices)


def _is_concatenation(dataset: Any) -> bool:
    """A subclass with a length of its own maps indices in its own way."""
    return isinstance(dataset, ConcatDataset) and len(dataset) == dataset.cumulative_sizes[-1]


def _length(dataset: Any) -> int:
    return len(dataset) if isinstance(dataset, Sized) else 0
