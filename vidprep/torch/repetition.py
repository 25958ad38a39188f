"""Keeps a training sample from being repeated unnoticed.

`loader` tags each index with how often the epoch has drawn its item before, which seeds another sample.
Where there is no tag, or the epoch never advances, the dataset warns.
"""

import contextlib
import inspect
import operator
import weakref
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from types import FrameType
from typing import Any, NamedTuple

from vidprep.errors import warn
from vidprep.torch.epochs import WATCHED_ITEMS, Epoch

_UNDER_A_DATALOADER = (
    "call dataset.set_epoch(epoch) before each pass, or iterate over vidprep.torch.loader(dataset, ...) "
    "itself, which advances the epoch and also varies the items that a sampler draws several times"
)
_UNDER_LOADER = (
    "a wrapper or subclass reads it more than once; repeat items with loader's num_samples= or weights=, "
    "a sampler, a Subset or a ConcatDataset"
)
_FETCH_MODULE = "torch.utils.data._utils.fetch"


class Tag(NamedTuple):
    occurrence: int = 0  # 0 for an item's first draw of the epoch
    pass_id: int | None = None  # tells one of `loader`'s passes from another over the same epoch


class TaggedIndex(int):
    """An int to all other code, so it passes through the DataLoaders that frameworks build."""

    tag: Tag

    def __sub__(self, other: int) -> int:
        """As a ConcatDataset finds the index within one of its datasets."""
        difference = int(self) - other
        return tagged(difference, self.tag) if isinstance(difference, int) else difference


_current_tag = ContextVar("vidprep_tag", default=Tag())  # noqa: B039 (it is immutable)
_generations: weakref.WeakKeyDictionary[object, int] = weakref.WeakKeyDictionary()  # by torch's fetcher


def tagged(index: int, tag: Tag) -> TaggedIndex:
    result = TaggedIndex(index)
    result.tag = tag
    return result


def tag_of(index: object) -> Tag:
    return index.tag if isinstance(index, TaggedIndex) else _current_tag.get()


@contextlib.contextmanager
def keeping_tag(index: object) -> Iterator[None]:
    """For the user's wrappers and subclasses, which may pass on another index than the one they got."""
    token = _current_tag.set(tag_of(index))
    try:
        yield
    finally:
        _current_tag.reset(token)


def read_each(dataset: Any, indices: Sequence[Any]) -> list[Any]:
    samples = []
    for index in indices:
        with keeping_tag(index):
            samples.append(dataset[index])
    return samples


def as_index(value: Any) -> int | None:
    """None for the tuples and the like that a user's sampler may send to a subclass."""
    try:
        return operator.index(value)
    except TypeError:
        return None


def warn_of_rereads(epoch: Epoch, seed: int, indices: Sequence[Any], length: int) -> None:
    """Only under a DataLoader. Of a large dataset, evenly spaced items are watched."""
    if (frame := _fetching_frame()) is None:
        return
    fetcher = frame.f_locals["self"]
    if not epoch.generation and _saves_no_epoch(frame, indices) and epoch.is_first_warning():
        warn(
            "the epoch was never set, and StatefulDataLoader does not save that of a VideoDataset inside a "
            "Subset, ConcatDataset or other wrapper, so a resumed run would be back in epoch 0",
            "call set_epoch(epoch) on each VideoDataset before each pass, the first and the resumed one too",
            stacklevel=3,
        )
    # A worker has a new fetcher for each pass. What it still prefetches for a pass that was left early
    # keeps that one's generation, and so does not count as a reread in the next.
    generation = _generations.setdefault(fetcher, epoch.generation)
    spacing = length // WATCHED_ITEMS + 1
    for index in indices:
        item, tag = as_index(index), tag_of(index)
        if item is None or not 0 <= item < length or item % spacing:
            continue
        key = hash((seed, epoch.number, tag.occurrence, tag.pass_id or generation))
        if epoch.is_first_reread(item // spacing, key):
            cause = f"item {item} was read twice in epoch {epoch.number}, with the same frames and crop"
            warn(cause, _UNDER_LOADER if tag.pass_id else _UNDER_A_DATALOADER, stacklevel=3)


def _saves_no_epoch(frame: FrameType, indices: Sequence[Any]) -> bool:
    """Whether torchdata is fetching, and can ask neither the dataset nor `loader`'s sampler for a state."""
    dataset = frame.f_locals["self"].dataset
    if hasattr(dataset, "state_dict") or any(isinstance(each, TaggedIndex) for each in indices):
        return False
    return frame.f_back is not None and frame.f_back.f_globals.get("__name__", "").startswith("torchdata.")


def _fetching_frame() -> FrameType | None:
    """Only the stack tells a DataLoader without workers from a user who looks at `dataset[i]` twice."""
    frame = inspect.currentframe()
    while frame and (frame.f_code.co_name != "fetch" or frame.f_globals.get("__name__") != _FETCH_MODULE):
        frame = frame.f_back
    return frame
