"""Times rivals in turns, so that a drift of the machine falls on all alike."""

import random
import statistics
import time
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

Name = TypeVar("Name", bound=Hashable)
Sample = TypeVar("Sample")

ROUNDS = 3

_turns = random.Random(0)


def take_turns(
    rivals: Mapping[Name, Callable[[Sample], object]],
    samples: Sequence[Sample],
    before: Callable[[], object] = lambda: None,
    after: Callable[[Name, Sample, object], object] = lambda name, sample, result: None,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[Name, float]:
    """Each rival's mean seconds a sample. All run on each sample, in a new order.

    `before` and `after` are untimed.
    """
    order = list(rivals)
    seconds = dict.fromkeys(rivals, 0.0)
    for sample in samples:
        _turns.shuffle(order)
        for name in order:
            before()
            began = clock()
            result = rivals[name](sample)
            seconds[name] += clock() - began
            after(name, sample, result)
            del result
    return {name: total / len(samples) for name, total in seconds.items()}


def spread(by_round: Iterable[float], digits: int = 2) -> str:
    """The median of the rounds, and their range."""
    values = sorted(by_round)
    return f"{statistics.median(values):.{digits}f} ({values[0]:.{digits}f}-{values[-1]:.{digits}f})"


def mean_and_range(by_clip: Sequence[float], digits: int = 2) -> str:
    return f"{statistics.geometric_mean(by_clip):.{digits}f} ({min(by_clip):.2f}-{max(by_clip):.2f})"


def print_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n{title}\n")
    for row in (headings, ["---"] * len(headings), *rows):
        print(f"| {' | '.join(row)} |", flush=True)
