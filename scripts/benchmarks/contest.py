"""Readers take turns at the same samples, and every frame that they give is checked."""

import contextlib
import functools
import math
import os
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import vidprep
from benchmarks.peers import AT_ONCE, READERS, SEQUENTIAL_READERS, Size
from benchmarks.timing import ROUNDS, take_turns
from benchmarks.truth import truth_of
from vidprep.read.patterns import parse_pattern

START_TO_END = "start to end"  # in place of a pattern

_CLEARLY_SLOWER = 1.25
_CHECKED_OF_ALL = 13  # of a start-to-end read, each such frame is kept to be checked

Read = Callable[[list[int]], Any]


class Entry(NamedTuple):
    """A reader and the file that it gets."""

    reader: str
    path: Path
    repeats: Path | None = None  # the file of which this one is a copy or a loop


@dataclass
class Result:
    #: For each round, by name, the seconds a sample: the geometric mean over the clips.
    rounds: list[dict[str, float]] = field(default_factory=list)
    faults: dict[str, str] = field(default_factory=dict)  # why a name has no time, or lost a mode


def samples_of(path: Path, pattern: str, count: float, rng: random.Random) -> list[list[int]]:
    with vidprep.open(path) as video:
        if pattern == START_TO_END:
            return [list(range(len(video) - 1, -1, -_CHECKED_OF_ALL))[::-1]] * math.ceil(count)
        return [
            parse_pattern(pattern).sample(len(video), video.duration, rng) for _ in range(math.ceil(count))
        ]


def measure(
    clips: Sequence[Mapping[str, Entry]],
    pattern: str,
    samples: float,
    *,
    reopen: bool = True,
    size: Size = None,
    drop_slow: bool = False,
) -> Result:
    """Times each clip's entries on so many samples a round. Each counts with its fastest mode on a clip.

    With `drop_slow`, a peer's mode runs in only the first round if it is the fastest peer on no clip there,
    and clearly slower on most.
    """
    rng, result = random.Random(0), Result()
    readers = SEQUENTIAL_READERS if pattern == START_TO_END else READERS
    running = {(name, mode) for name, entry in clips[0].items() for mode in readers[entry.reader]}
    peers = {name for name, entry in clips[0].items() if entry.reader != "vidprep"}

    def run(entries: Mapping[str, Entry]) -> dict[tuple[str, str], float]:
        def fail(key: tuple[str, str], why: str) -> None:
            if key[0] not in peers:
                raise SystemExit(f"vidprep {why}")
            running.discard(key)
            if all(name != key[0] for name, _ in running):
                for earlier in result.rounds:
                    earlier.pop(key[0], None)
            result.faults.setdefault(key[0], f"{f'({key[1]}) ' * bool(key[1])}{why}")

        def check(key: tuple[str, str], numbers: list[int], frames: Any) -> None:
            entry = entries[key[0]]
            if isinstance(frames, Exception):
                fail(key, f"cannot read {numbers} of {_short(entry.path)}: {type(frames).__name__}")
            elif not truth_of(entry.repeats or entry.path, size).shows(numbers, frames):
                fail(key, f"gives other frames for {numbers} of {_short(entry.path)}")

        path = next(iter(entries.values())).path
        drawn = samples_of(path, pattern, samples, rng)
        # A reader that stays open starts where some earlier sample would have left it.
        warm_up = [0] if reopen else samples_of(path, pattern, 1, rng)[0][-1:]
        rivals = {}
        for key in sorted(running):
            entry = entries[key[0]]
            read = _reading(readers[entry.reader][key[1]], str(entry.path), pattern, reopen, size)
            rivals[key] = functools.partial(_or_error, read) if key[0] in peers else read
            if key[1] != AT_ONCE:  # that would be a whole read, and its other mode warms it up
                with _silenced():
                    frames = rivals[key](warm_up)
                check(key, warm_up, frames)
        return take_turns({key: rivals[key] for key in rivals if key in running}, drawn, after=check)

    for _ in range(ROUNDS):
        by_clip = [run(each) for each in clips]
        best = [_best_modes({key: each[key] for key in running}) for each in by_clip]
        result.rounds.append({name: geometric_mean(each[name] for each in best) for name in best[0]})
        if drop_slow and len(result.rounds) == 1:
            fastest = [min(each[name] for name in peers if name in each) for each in best]
            for key in [key for key in running if key[0] in peers]:
                behind = [each[key] / least for each, least in zip(by_clip, fastest, strict=True)]
                if min(behind) > 1 and median(behind) > _CLEARLY_SLOWER:
                    running.remove(key)
    return result


def _best_modes(seconds: Mapping[tuple[str, str], float]) -> dict[str, float]:
    return {name: min(time for key, time in seconds.items() if key[0] == name) for name, _ in seconds}


def _reading(opener: Callable[..., Any], path: str, pattern: str, reopen: bool, size: Size) -> Read:
    if pattern == START_TO_END:
        return lambda numbers: _kept(opener(path), numbers)
    if reopen:
        return lambda numbers: opener(path, size).get_batch(numbers)
    reader = functools.cache(lambda: opener(path, size))
    return lambda numbers: reader().get_batch(numbers)


def _kept(frames: Iterable[Any], numbers: list[int]) -> list[Any]:
    """Stops after the last of them, so that a warm-up is short."""
    return [frame for number, frame in zip(range(numbers[-1] + 1), frames, strict=False) if number in numbers]


def _or_error(read: Read, numbers: list[int]) -> Any:
    try:
        return read(numbers)
    except Exception as error:  # noqa: BLE001 - each peer has its own kinds
        return error


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """A peer that lacks a codec prints a line for each packet."""
    stderr = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


def _short(path: Path) -> str:
    return f"{path.parent.name}/{path.name}"
