"""Measures the samples a second that a real DataLoader gives."""

import random
import statistics
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from torch.utils.data import DataLoader, Dataset

from vidprep.commands.diagnose import machine
from vidprep.machine import usable_cpus
from vidprep.torch import VideoDataset, collate
from vidprep.torch.loading import default_prefetch
from vidprep.torch.seeded import read_batch

_MAX_WORKERS = 32
_WORTH_MORE_WORKERS = 1.1
_HEADROOM = 1.2
_WANTED_SAMPLES = 100  # in a long GOP their costs differ so widely that fewer mislead
_MAX_OVERTIME = 6
_READY_BATCHES = 4  # of each worker in one timing, since batches arrive in bursts


def sweep(
    dataset: VideoDataset,
    batch_size: int,
    batch_bytes: int,
    counts: list[int],
    most: int,
    seconds: float,
    on_step: Callable[[str], None],
) -> dict[int, float]:
    """Each of `counts`, and then twice as many workers for as long as that helps, up to `most`."""
    supply: dict[int, float] = {}
    waiting = sorted(set(counts))
    while waiting:
        workers = waiting.pop(0)
        on_step(f"Trying {workers} workers")
        best = max(supply.values(), default=0)
        supply[workers] = _rate(dataset, batch_size, workers, fitting_prefetch(workers, batch_bytes), seconds)
        has_helped = supply[workers] > _WORTH_MORE_WORKERS * best
        if not waiting and has_helped and 0 < 2 * workers <= min(most, _MAX_WORKERS):
            waiting.append(2 * workers)
    return supply


def loader_milliseconds(
    sample: Any, batch_size: int, batch_bytes: int, workers: int, seconds: float
) -> float:
    """What a sample that is ready costs a busy core: asking for it, collating it and passing it on."""
    with warnings.catch_warnings(action="ignore"):
        batches = _batches(_Ready(sample), batch_size, workers, fitting_prefetch(workers, batch_bytes))
        for _ in range(2 * max(1, workers)):  # until every worker has started
            next(batches)
        times: list[float] = []
        deadline = time.perf_counter() + seconds
        count = _READY_BATCHES * max(1, workers)
        while len(times) < 3 or time.perf_counter() < deadline:
            began = time.perf_counter()
            for _ in range(count):
                next(batches)
            times.append(time.perf_counter() - began)
    return 1000 * statistics.median(times) * min(max(1, workers), usable_cpus()) / (count * batch_size)


def fitting_prefetch(workers: int, batch_bytes: int) -> int:
    """Batches in flight wait in /dev/shm, beside the one that is in use."""
    batches = machine.shared_memory_bytes() / max(1, batch_bytes) - 1
    return max(1, int(min(default_prefetch(workers), batches / workers))) if workers else 0


def enough_workers(supply: dict[int, float], demand: float | None) -> int:
    """The fewest that meet the demand with some room, or else come near the best."""
    wanted = min(max(supply.values()) / _WORTH_MORE_WORKERS, _HEADROOM * demand if demand else float("inf"))
    return min(
        (count for count, rate in supply.items() if rate >= wanted), key=lambda count: count or _MAX_WORKERS
    )


class _Endless(Dataset[Any]):
    """No sample comes twice, however few videos there are."""

    def __init__(self, dataset: VideoDataset) -> None:
        self._dataset = dataset

    def __len__(self) -> int:
        return 2**40

    def __getitems__(self, turns: Sequence[int]) -> list[Any]:
        return read_batch(self._dataset, *zip(*map(self._item_and_epoch, turns), strict=True))

    def _item_and_epoch(self, turn: int) -> tuple[int, int]:
        rounds, place = divmod(turn, len(self._dataset))
        item = random.Random(turn).randrange(len(self._dataset)) if len(self._dataset) > 64 else place
        return item, 1000 + rounds


class _Ready(Dataset[Any]):
    def __init__(self, sample: Any) -> None:
        self._sample = sample

    def __len__(self) -> int:
        return 2**40

    def __getitem__(self, turn: int) -> Any:
        return self._sample


def _batches(dataset: Dataset[Any], batch_size: int, workers: int, prefetch: int) -> Iterator[Any]:
    options: dict[str, Any] = {"prefetch_factor": prefetch} if workers else {}
    return iter(DataLoader(dataset, batch_size, num_workers=workers, collate_fn=collate, **options))


def _rate(dataset: VideoDataset, batch_size: int, workers: int, prefetch: int, seconds: float) -> float:
    """Samples are counted as the workers finish them, since batches arrive in bursts."""

    def take_for(limit: float, least_batches: int, wanted_samples: int = 0) -> float:
        began, before = time.perf_counter(), dataset.stats().samples
        for _ in range(least_batches):
            next(batches)
        while True:
            count, elapsed = dataset.stats().samples - before, time.perf_counter() - began
            if count and elapsed >= limit and (count >= wanted_samples or elapsed >= _MAX_OVERTIME * limit):
                return count / elapsed
            next(batches)

    with warnings.catch_warnings(action="ignore"):  # torch warns of more workers than cores
        batches = _batches(_Endless(dataset), batch_size, workers, prefetch)
        take_for(0, workers)  # until every worker has started
        take_for(seconds / 3, 0)
        return take_for(seconds, workers, _WANTED_SAMPLES)
