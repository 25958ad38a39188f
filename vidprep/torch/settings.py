"""Checks a dataset's arguments when it is made, rather than in a worker at the first sample."""

from collections.abc import Sequence
from typing import Any

from vidprep.device import engines
from vidprep.device.opening import is_gpu, refuse_cache
from vidprep.errors import UsageError, suggest
from vidprep.media.format import UNTAGGED_MATRICES
from vidprep.read.patterns import Pattern, parse_pattern
from vidprep.read.view import dtype_name, integers
from vidprep.storage.locations import absolute
from vidprep.text import parse_bytes, parse_seconds
from vidprep.torch.sampling import Sampling

_LEAST_CACHE_BYTES = 10_000  # so `True`, or 4 for 4 GB, does not quietly cache nothing


def choice(name: str, value: object, choices: Sequence[str]) -> str:
    if value not in choices:
        raise UsageError(f"{name}={value!r} is not valid; {suggest(str(value), choices)}")
    return str(value)


def sampling(pattern: str | Pattern, pad: str, snap: int) -> Sampling:
    return Sampling(
        pattern if isinstance(pattern, Pattern) else parse_pattern(str(pattern)),
        loops=choice("pad", pad, ("last", "loop")) == "loop",
        snap=_counts("snap", snap, "a number of frames", least=0)[0],
    )


def crop(size: object, crop: object) -> tuple[int, int] | None:
    """Height and width."""
    sides = [] if size is None else _counts("size", size, "the shorter side, or (height, width)", most=2)
    if crop is False or (crop is None and len(sides) != 1):
        return None
    if crop is True and len(sides) != 1:
        raise UsageError("crop=True takes its square from size=N; give that, or the crop's own size")
    is_square = crop is None or crop is True
    box = sides if is_square else _counts("crop", crop, "a side, or (height, width)", most=2)
    if sides and (min(box) > min(sides) or (len(sides) == 2 and (box[0] > sides[0] or box[-1] > sides[1]))):
        raise UsageError(f"crop={crop!r} does not fit in size={size!r}; frames are resized first")
    return box[0], box[-1]


def seed(value: object) -> int:
    return _counts("seed", value, "a number", least=0)[0]


def views(value: object, train: bool, crop: tuple[int, int] | None) -> tuple[int, int] | None:
    if value is None:
        return None
    if train:
        raise UsageError("views= are fixed clips and crops for evaluation; add train=False")
    clips, crops, *_ = *_counts("views", value, "a count of clips, or (clips, crops)", most=2), 1
    if crops > 1 and crop is None:
        raise UsageError(f"views={value!r} would give the same picture {crops} times; give crop= or size=N")
    return clips, crops


def clips(value: int | str) -> tuple[int, float]:
    """A count for each video, or else the seconds for each."""
    if isinstance(value, str) and not value.strip().isdigit():
        return 0, parse_seconds(value, "clips")
    return _counts("clips", int(value) if isinstance(value, str) else value, "a count, or '10s'")[0], 0


def cache(value: float | str) -> int:
    size_bytes = parse_bytes(value if isinstance(value, str) else int(value), "cache") if value else 0
    if 0 < size_bytes < _LEAST_CACHE_BYTES:
        raise UsageError(f"cache={value!r} holds no frame; give bytes, or a size such as '4GB'")
    return size_bytes


def reader_options(size: Any, dtype: Any, index_dir: str | None, matrix: str | None) -> dict[str, Any]:
    return {
        "size": size,
        "dtype": dtype_name(dtype),
        "index_dir": index_dir and absolute(index_dir),
        "untagged_matrix": matrix and choice("untagged_matrix", matrix, list(UNTAGGED_MATRICES)),
    }


def device_options(device: str, fallback: bool, sparse: bool, cache: object) -> dict[str, Any]:
    if not is_gpu(device):
        return {}
    refuse_cache(cache)
    number = engines.engines_of(device).device.index  # a missing driver is no bad sample, to be replaced
    # To the threads that open the videos, a bare "cuda" would be GPU 0, whichever this rank has chosen.
    return {"device": f"cuda:{number or 0}", "fallback": fallback, "sparse": sparse}


def _counts(name: str, value: object, expected: str, least: int = 1, most: int = 1) -> list[int]:
    numbers = integers(name, value, expected, tuple(range(1, most + 1)))
    if min(numbers) < least:
        raise UsageError(f"{name}={value!r} is not valid; give {expected}, from {least}")
    return numbers
