"""The DataLoader that `loader` returns: it advances the epoch, resumes, and moves batches to the device."""

import copy
import dataclasses
import threading
from collections.abc import Callable, Iterator, Mapping, Sized
from typing import Any

import torch
from torch.utils.data import DataLoader

from vidprep.errors import UsageError, warn
from vidprep.read.ahead import ahead
from vidprep.torch.bucket_batches import BucketBatches, has_buckets
from vidprep.torch.dataset import VideoDataset
from vidprep.torch.epochs import STATE_VERSION, check_state
from vidprep.torch.global_rng import derive_seed, seeded_globals
from vidprep.torch.ordering import EpochSampler, IndexFeed, Pass
from vidprep.torch.repetition import as_index
from vidprep.torch.seeded import epoch_of
from vidprep.torch.transfer import InFlight, Transfer, gpus_of
from vidprep.torch.wrappers import TagForwarder, parts_of


class Loader(DataLoader[Any]):
    """What `loader` returns. It keeps its arguments as attributes, since frameworks rebuild it from those.

    Attributes:
        collate_fn: Joins the samples of a batch.
    """

    def __init__(
        self,
        dataset: Any,
        *,
        ranks: tuple[int, int] | None = None,
        device: torch.device | None = None,
        batch_transform: Callable[[Any], Any] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(dataset, **options)
        if self.batch_size and isinstance(self.sampler, EpochSampler) and has_buckets(dataset):
            # Given as an argument, it would hide the sampler and the batch size, which frameworks look at.
            vars(self)["batch_sampler"] = BucketBatches(self.sampler, self.batch_size, self.drop_last)
        self.ranks, self.device, self.batch_transform = ranks, device, batch_transform
        self._parts, self._feed = parts_of(dataset), IndexFeed(self)
        self._loaded: dict[str, Any] | None = None  # until the loop asks for the first batch after it
        self._fetcher: _Fetcher | None = None  # only of persistent workers; others go with their iterator
        lost = [name for name in ("device", "batch_transform") if getattr(self, name) is not None]
        if lost or (
            ranks is None and isinstance(self.sampler, EpochSampler) and self.sampler.num_replicas > 1
        ):
            self.collate_fn = _RebuildGuard(_unguarded(self.collate_fn), lost)

    def __len__(self) -> int:
        self._resolve_ranks()
        return super().__len__()

    def __iter__(self) -> Any:
        if not self._resuming():
            for each in self._parts:
                each.set_epoch(epoch_of(each).upcoming)
        return _Batches(self)

    def state_dict(self) -> dict[str, Any]:
        """Where the next batch is, counting only those that the loop has taken. It is small, plain data.

        One rank's state serves all ranks. JSON and `torch.load(weights_only=True)` take it, it holds no path,
        and later releases load it. Its keys are:

        - `version`: 1.
        - `epoch`, `batches`: the next batch's epoch, and how many came before it there. After an epoch's last
          batch, they are the next epoch and 0.
        - `epoch_offsets`: how far each VideoDataset's epoch is from the first one's.
        - `settings`: the values that are compared on loading.
        - `rank`, `first_batch`: who saved it, and a checksum of the indices of its first batch in the epoch.
        """
        if loaded := self._resuming():
            return copy.deepcopy(loaded)
        now, epoch = self._feed.current, epoch_of(self._parts[0])
        if now is None or now.epochs[0] != epoch.number or not epoch.has_begun:
            now = Pass([epoch_of(each).upcoming for each in self._parts], *self._resolve_ranks())
        elif now.is_over or now.batches == self._length():
            now = Pass([each + 1 for each in now.epochs], now.rank, now.world_size)
        return {
            "version": STATE_VERSION,
            "epoch": now.epochs[0],
            "epoch_offsets": [each - now.epochs[0] for each in now.epochs],
            "batches": now.batches,
            "rank": now.rank,
            "first_batch": now.first_batch if now.batches else None,
            "settings": self._settings(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Sets the dataset's epoch, and the next pass gives the rest of it. Skipping decodes nothing.

        The number of workers may change. If the batch size, world size, seed, weights, `num_samples`,
        `shuffle` or dataset's length has changed within an epoch, it warns and starts that epoch again. The
        dataset's other options and its files are not compared. A later `set_epoch` of another epoch starts
        that one from its first batch.

        Your own `sampler` or `batch_sampler` is run again, and the finished batches are skipped. That is
        exact if its order depends only on a seed and an epoch that you set; the rank that saved the state
        warns if its first batch differs.

        Args:
            state: What `state_dict` returned.
        """
        check_state(state, "epoch_offsets", "batches", "rank", "first_batch", "settings")
        saved, loaded = state["settings"], copy.deepcopy(dict(state))
        causes = [
            f"{name} was {saved.get(name)} and is {value}"
            for name, value in self._settings().items()
            if saved.get(name) != value
        ]
        if not getattr(self, "in_order", True):
            causes.append("with in_order=False it is unknown which batches came")
        if causes and state["batches"]:
            # Not an error: Lightning loads the state unasked, and a job must survive a change of nodes.
            cause = f"cannot resume within epoch {state['epoch']}, so it starts again: {', '.join(causes)}"
            warn(cause, stacklevel=2)
            loaded["batches"] = 0
        offsets = dict(enumerate(state["epoch_offsets"]))
        for number, part in enumerate(self._parts):
            part.set_epoch(state["epoch"] + offsets.get(number, 0))
        self._loaded = loaded

    def _length(self) -> int | None:
        try:
            return len(self)
        except TypeError:  # a sampler need not have a length
            return None

    def _resuming(self) -> dict[str, Any] | None:
        """The loaded state, unless another epoch has been set since."""
        return self._loaded if self._loaded and self._loaded["epoch"] == self._parts[0].epoch else None

    def _settings(self) -> dict[str, Any]:
        """A count of batches means the same only while these do. They are alike on all ranks."""
        return {
            "seeds": [each.seed for each in self._parts],
            "dataset_length": len(self.dataset) if isinstance(self.dataset, Sized) else None,
            "world_size": self._resolve_ranks()[1],
            "batch_size": as_index(getattr(self.batch_sampler, "batch_size", None)),
            **(self.batch_sampler.settings if isinstance(self.batch_sampler, BucketBatches) else {}),
            **(self.sampler.settings if isinstance(self.sampler, EpochSampler) else {}),
        }

    def _resolve_ranks(self) -> tuple[int, int]:
        if not isinstance(self.sampler, EpochSampler):
            return self.ranks or distributed_ranks()
        # Lightning starts the process group only in `fit`, and all ranks would train on the same samples.
        if self.ranks is None and self.sampler.num_replicas == 1 and self._parts[0].train:
            self.sampler.set_ranks(*distributed_ranks())
        return self.sampler.rank, self.sampler.num_replicas

    def _start(self) -> tuple[Pass, "_Fetcher"]:
        if self._fetcher:
            self._fetcher.stop()
        self._mark_begun()
        skipped = loaded["batches"] if (loaded := self._resuming()) else 0
        current = Pass([each.epoch for each in self._parts], *self._resolve_ranks(), skipped)
        self._feed.current = current
        fetcher = _Fetcher(super().__iter__(), Transfer(self.device, decodes_on_gpu(self._parts)))
        self._fetcher = fetcher if self.persistent_workers else None
        return current, fetcher

    def _mark_begun(self) -> None:
        for each in self._parts:
            epoch_of(each).has_begun = True

    def _get_iterator(self) -> Any:
        """torch's iterator is given a copy, whose indices are tagged and reach the innermost datasets."""
        changes: dict[str, Any] = {"collate_fn": _unguarded(self.collate_fn)}
        changes["sampler" if self.batch_sampler is None else "batch_sampler"] = self._feed
        if not isinstance(self.dataset, VideoDataset):
            changes["dataset"] = TagForwarder(self.dataset)
        loaded = self._resuming()
        if loaded and (loaded["batches"] or self.persistent_workers):
            # The run that was stopped drew no seed for workers here. Drawing one would shift its dropout.
            seed = derive_seed("workers", torch.initial_seed(), loaded["epoch"], self._resolve_ranks()[0])
            changes["generator"] = torch.Generator().manual_seed(seed)
        vars(proxy := copy.copy(self)).update(changes)
        return DataLoader._get_iterator(proxy)


class _Fetcher(Iterator[InFlight | Exception]):
    """Takes the workers' batches and starts their transfer, perhaps on the thread that reads ahead."""

    def __init__(self, batches: Iterator[Any], transfer: Transfer) -> None:
        self._batches, self.transfer, self._lock = batches, transfer, threading.Lock()

    def __next__(self) -> InFlight | Exception:
        with self._lock:
            try:
                return self.transfer.start(next(self._batches))
            except StopIteration:
                raise
            except Exception as error:  # noqa: BLE001 (raised in the loop, which may go on to the next batch)
                return error

    def stop(self) -> None:
        """Persistent workers serve the next pass through the same iterator, so this one must let go of it."""
        with self._lock:
            self._batches = iter(())


class _Batches(Iterator[Any]):
    """Hands one pass's batches to the training loop, and counts them."""

    def __init__(self, loader: Loader) -> None:
        self._loader, self._is_fresh = loader, True
        self._start()

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        resumed = self._begin() if self._is_fresh else None
        outcome = next(self._arrivals, None)
        if resumed and resumed["batches"]:
            self._check_order(resumed)
        if outcome is None:
            self._pass.is_over = True
            raise StopIteration
        self._position += 1
        if isinstance(outcome, Exception):
            try:
                raise outcome
            finally:
                del outcome  # or its traceback would keep the workers until the garbage collector runs
        batch = self._transformed(self._transfer.finish(outcome))
        self._pass.batches = self._position
        return batch

    def _start(self) -> None:
        loader = self._loader
        self._pass, fetcher = loader._start()
        self._position, self._transfer = self._pass.batches, fetcher.transfer
        self._sampler_epoch = getattr(loader._feed.sampler, "epoch", None)
        if decodes_on_gpu(loader._parts):
            # A transform reseeds torch's global generator, so it must not run beside the training step.
            reads_ahead = not any(each.transform for each in loader._parts)
        else:
            reads_ahead = (
                loader.num_workers > 0 and loader.device is not None and loader.device.type == "cuda"
            )
        chunks: Any = ([each] for each in fetcher)
        self._arrivals: Iterator[Any] = ahead(chunks) if reads_ahead else fetcher

    def _begin(self) -> Mapping[str, Any] | None:
        """As the first batch is asked for. Returns the state that this pass resumes."""
        self._is_fresh, loader = False, self._loader
        if loader._feed.current is not self._pass:
            return None
        # Lightning asks for the iterator first, and sets the epoch when the workers are already reading.
        epoch = epoch_of(loader._parts[0])
        has_moved = not epoch.has_begun and epoch.number != self._pass.epochs[0]
        if has_moved or getattr(loader._feed.sampler, "epoch", None) != self._sampler_epoch:
            self._start()
        loader._mark_begun()
        resumed, loader._loaded = loader._resuming(), None
        return resumed

    def _check_order(self, state: Mapping[str, Any]) -> None:
        if state["rank"] == self._pass.rank and state["first_batch"] != self._pass.first_batch:
            warn(
                f"the sampler's order has changed, so the rest of epoch {state['epoch']} differs",
                "make it depend only on a seed and the epoch, or use weights= in its place",
                stacklevel=2,
            )

    def _transformed(self, batch: Any) -> Any:
        if (transform := self._loader.batch_transform) is None:
            return batch
        dataset = self._loader._parts[0]
        epoch = self._pass.epochs[0] if dataset.train else 0
        seed = derive_seed("batch", dataset.seed, epoch, self._pass.rank, self._position)
        with seeded_globals(seed, gpus_of(batch)):
            return transform(batch)


@dataclasses.dataclass(eq=False)
class _RebuildGuard:
    """A `collate_fn` that runs only in a plain DataLoader that a framework built from a loader."""

    collate_fn: Callable[[Any], Any]
    lost_options: list[str]
    has_warned: bool = False

    def __call__(self, samples: Any) -> Any:
        cause = "the loader was rebuilt as a plain DataLoader, as by Accelerate's prepare()"
        remedy = "iterate over the loader itself, which splits across ranks and resumes"
        if self.lost_options:
            raise UsageError(f"{cause}, which drops {'= and '.join(self.lost_options)}=", remedy)
        if not self.has_warned:
            self.has_warned = True
            remedy = f"give rank=0, world_size=1, or {remedy}"
            warn(f"{cause}, which may split this rank's part again", remedy, stacklevel=2)
        return self.collate_fn(samples)


def _unguarded(collate_fn: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return collate_fn.collate_fn if isinstance(collate_fn, _RebuildGuard) else collate_fn


def decodes_on_gpu(parts: list[VideoDataset]) -> bool:
    return any(each.device != "cpu" for each in parts)


def distributed_ranks() -> tuple[int, int]:
    is_distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
    return (torch.distributed.get_rank(), torch.distributed.get_world_size()) if is_distributed else (0, 1)
