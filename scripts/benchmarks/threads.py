"""Two threads in one process against one, each with its own readers."""

import functools
import random
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from benchmarks.clips import Clip, encode_ahead
from benchmarks.contest import samples_of
from benchmarks.peers import READERS, Reader
from benchmarks.timing import ROUNDS, print_table, spread, take_turns
from benchmarks.truth import truth_of

#: A file and a pattern, and the samples for each thread and clip in each round.
CASES = {
    ("train-short-gop", "frame"): 12,
    ("train-short-gop", "clip:8x4"): 4,
    ("train-short-gop", "uniform:8"): 2,
    ("x264 default", "frame"): 2,
}
OPENERS = {"vidprep": READERS["vidprep"][""], "TorchCodec": READERS["TorchCodec"]["approximate"]}

Samples = list[list[int]]


def two_against_one(clips: Sequence[Clip], effort: float) -> None:
    encode_ahead(clips, list(dict.fromkeys(layout for layout, _ in CASES)))
    rows = []
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        for (layout, pattern), samples in CASES.items():
            rng = random.Random(0)
            by_clip = [
                _gains((first, second), each.encoded(layout), pattern, samples * effort, rng)
                for each in clips
            ]
            rounds = list(zip(*by_clip, strict=True))
            gains = [spread(geometric_mean(each[name] for each in one) for one in rounds) for name in OPENERS]
            rows.append([layout, pattern, *gains])
    title = "Samples a second on two threads, against one, opened for each sample"
    print_table(title, ["file", "pattern", *OPENERS], rows)


def _gains(
    threads: Sequence[ThreadPoolExecutor], path: Path, pattern: str, samples: float, rng: random.Random
) -> list[dict[str, float]]:
    """Two threads both read all samples, in opposite orders, so that they finish together."""

    def work(opener: Callable[[str], Reader], drawn: Samples) -> tuple[list[int], Any]:
        for numbers in drawn:  # as in a loader, memory is given back as it goes
            frames = opener(str(path)).get_batch(numbers)
        return numbers, frames

    def run(opener: Callable[[str], Reader], count: int, drawn: Samples) -> list[Any]:
        shares = (drawn, drawn[::-1])
        futures = [threads[n % count].submit(work, opener, share) for n, share in enumerate(shares)]
        return [each.result() for each in futures]

    def check(key: tuple[str, int], _: Samples, results: Any) -> None:
        if not all(truth_of(path, None).shows(*each) for each in results):
            raise SystemExit(f"{key[0]} gives other frames of {path} on {key[1]} threads")

    rivals = {(name, n): functools.partial(run, each, n) for name, each in OPENERS.items() for n in (1, 2)}
    take_turns(rivals, [[[0], [0]]], after=check)
    rounds = [
        take_turns(rivals, [samples_of(path, pattern, samples, rng)], after=check) for _ in range(ROUNDS)
    ]
    return [{name: each[name, 1] / each[name, 2] for name in OPENERS} for each in rounds]
