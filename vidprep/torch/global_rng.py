"""Seeds the process's random number generators for a block, and restores their state afterwards."""

import contextlib
import random
from collections.abc import Iterator, Sequence

import numpy as np
import torch


def derive_seed(*key: object) -> int:
    """Unrelated seeds for neighbouring keys, the same in every process."""
    return random.Random(" ".join(map(str, key))).getrandbits(63)


@contextlib.contextmanager
def seeded_globals(seed: int, gpus: Sequence[int]) -> Iterator[None]:
    """Python's, NumPy's and torch's generators, and those of these CUDA devices."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=gpus):
        random.seed(seed)
        np.random.seed(divmod(seed, 2**32))
        torch.default_generator.manual_seed(seed)
        for each in gpus:
            torch.cuda.default_generators[each].manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
