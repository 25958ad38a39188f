"""Runs several jobs step by step: the first step of all, then the second of all, and so on.

Decoding a clip evicts Python's code and data from the CPU's caches. Opening and planning several samples
before any is decoded is therefore faster than doing so between the decodes.
"""

from collections.abc import Generator, Sequence
from typing import TypeAlias, TypeVar

_Result = TypeVar("_Result")

#: A job that yields between its steps, and returns its result.
Steps: TypeAlias = Generator[None, None, _Result]


def in_lockstep(jobs: Sequence[Steps[_Result]]) -> list[_Result]:
    results: dict[int, _Result] = {}
    while len(results) < len(jobs):
        for position, job in enumerate(jobs):
            if position not in results:
                try:
                    next(job)
                except StopIteration as end:
                    results[position] = end.value
    return [results[position] for position in range(len(jobs))]
