"""Checks a dataset's arguments when it is made, rather than in a worker at the first sample."""

import contextlib
import dataclasses
import inspect
import math
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, get_args

from vidprep.device import engines
from vidprep.device.opening import is_gpu, refuse_cache
from vidprep.errors import UsageError, suggest
from vidprep.media.format import UNTAGGED_MATRICES
from vidprep.media.geometry import Size
from vidprep.read.audio import check_audio_format
from vidprep.read.patterns import Pattern, parse_pattern
from vidprep.read.view import dtype_name, integers
from vidprep.storage.locations import absolute
from vidprep.text import parse_bytes, parse_seconds
from vidprep.torch.audio import AudioFormat
from vidprep.torch.buckets import BucketOptions
from vidprep.torch.cropping import Bounds, Cropping, PixelBudget
from vidprep.torch.sampling import FrameChooser, Pad, Sampling
from vidprep.torch.transforming import Transform

_MAX_SIDE = 16384  # the reader's limit
_TORCHVISION_SCALE, _TORCHVISION_RATIO = (0.08, 1.0), (3 / 4, 4 / 3)
_SCALE_HELP = "share of the frame's area, as in (0.3, 1.0); for sides in pixels, give short_side="
_MIN_CACHE_BYTES = 10_000  # so `True`, or 4 for 4 GB, does not quietly cache nothing


def choice(name: str, value: object, choices: Sequence[str]) -> str:
    if value not in choices:
        raise UsageError(f"{name}={value!r} is not valid", suggest(str(value), choices))
    return str(value)


def sampling(pattern: str | Pattern | FrameChooser, pad: Pad | None, snap: int) -> Sampling:
    if pad is not None:
        choice("pad", pad, get_args(Pad))
    if callable(pattern):
        _check_takes_a_segment(pattern)
        if pad == "skip":
            raise UsageError(
                "pad='skip' cannot tell how many frames a pattern function needs",
                "take a Subset of the items whose dataset.lengths suffice",
            )
    elif not isinstance(pattern, Pattern):
        pattern = parse_pattern(str(pattern))
    return Sampling(pattern, pad, snap=_counts("snap", snap, "a number of frames", least=0)[0])


def cropping(
    size: object, crop: object, scale: object, ratio: object, short_side: object, flip: bool, train: bool
) -> Cropping:
    options = {"size": size, "crop": crop, "scale": scale, "ratio": ratio, "short_side": short_side}
    given = ", ".join(f"{name}={value!r}" for name, value in options.items() if value is not None)
    sides = [] if size is None else _sides("size", size, "the shorter side, or (height, width)")
    window = _window(sides, crop, given)
    resized = None if not sides else sides[0] if len(sides) == 1 else (sides[0], sides[1])
    areas, ratios, jitter = None, _TORCHVISION_RATIO, None
    if scale is not None or ratio is not None:
        if short_side is not None:
            raise UsageError(
                f"{given}: a random resized crop and short-side jitter do not combine", "give one"
            )
        if size is None or not (crop is None or crop is True):
            raise UsageError(
                f"{given}: a random resized crop goes straight to its size", "give size= and no crop"
            )
        areas = _TORCHVISION_SCALE if scale is None else _bounds("scale", scale, _SCALE_HELP, most=1)
        ratios = ratios if ratio is None else _bounds("ratio", ratio, "width over height, as in (3/4, 4/3)")
    elif short_side is not None:
        lengths = _sides("short_side", short_side, "the least and the most, as in (256, 320)")
        jitter = lengths[0], lengths[-1]
        if jitter[0] > jitter[1]:
            raise UsageError(f"short_side={short_side!r} is backwards", f"give {jitter[::-1]}")
        if (crop is None or crop is True) and sides:  # then `size` is that of the sample
            window, resized = (sides[0], sides[-1]), None
        if window is None or isinstance(resized, tuple):
            raise UsageError(
                f"{given}: short-side jitter resizes and then crops", "give just the crop's size too"
            )
        if min(window) > jitter[0]:
            raise UsageError(f"{given}: a sample does not fit in a side of {jitter[0]}", "raise short_side")
        resized = resized or jitter[0]
    if not train:
        areas = jitter = None
    return Cropping(resized, window, bool(flip), areas, ratios, jitter, given)


def with_budget(cropping: Cropping, max_pixels: object, multiple_of: object) -> Cropping:
    options = {"max_pixels": max_pixels, "multiple_of": multiple_of}
    given = ", ".join(f"{name}={value!r}" for name, value in options.items() if value is not None)
    if not given:
        return cropping
    if cropping.size or cropping.crop:
        raise UsageError(
            f"{given} keeps each video's whole frame and shape, which {cropping.given} does not", "give one"
        )
    unit = 1 if multiple_of is None else _counts("multiple_of", multiple_of, "a number of pixels")[0]
    most = math.inf if max_pixels is None else _counts("max_pixels", max_pixels, "height times width")[0]
    if most < unit**2:
        raise UsageError(f"{given}: no frame is that small", f"give max_pixels={unit**2} or more")
    return dataclasses.replace(cropping, budget=PixelBudget(most, unit), given=given)


def buckets(shapes: Any, lengths: Any, sampling: Sampling, cropping: Cropping) -> BucketOptions:
    expected = "a list of (height, width)"
    sizes = [_sides("buckets", each, expected) for each in _listed("buckets", shapes, expected)]
    if any(len(each) != 2 for each in sizes):
        raise UsageError(f"buckets={shapes!r} is not valid", f"give {expected}")
    if sizes and (cropping.size or cropping.crop or cropping.budget):
        raise UsageError(f"buckets= and {cropping.given} both choose the size", "give one")
    expected = "a list of frame counts, such as [33, 49, 81]"
    listed = _listed("frame_buckets", lengths, expected)
    counts = sorted({_counts("frame_buckets", each, expected)[0] for each in listed})
    pattern, patterns = sampling.pattern, []
    if counts:
        if pattern == Pattern("frame"):
            pattern = Pattern("clip", counts[-1])
        if not isinstance(pattern, Pattern) or pattern.kind == "fps" or pattern.count != counts[-1]:
            raise UsageError(
                f"frame_buckets={lengths!r} does not fit the pattern {pattern}",
                f"give one for the longest bucket, such as clip:{counts[-1]} or clip:{counts[-1]}@16fps",
            )
        patterns = [dataclasses.replace(pattern, count=each) for each in counts]
    return BucketOptions(list(dict.fromkeys((height, width) for height, width in sizes)), patterns)


def repeats(value: object, train: bool) -> int | None:
    if value is None:
        return None
    if not train:
        raise UsageError(
            f"repeats={value!r} are random augmentations", "with train=False, give views= instead"
        )
    return _counts("repeats", value, "a count of views")[0]


def audio(rate: Any, channels: Any, missing: object) -> AudioFormat | None:
    check_audio_format(rate, channels or 0, ("audio", "audio_channels"))
    is_required = choice("missing_audio", missing, ("silence", "error")) == "error"
    if rate is None and (is_required or channels != 1):
        raise UsageError("audio_channels= and missing_audio= need audio=", "give a rate, such as audio=16000")
    return None if rate is None else AudioFormat(int(rate), int(channels), is_required)


def transform(function: Transform | None) -> Transform | None:
    if function is not None and not callable(function):
        raise UsageError(f"transform={function!r} is not valid", "give one function, such as a Compose")
    return function


def channels_last(value: object) -> bool | None:
    if value is not None and not isinstance(value, bool):
        raise UsageError(f"channels_last={value!r} is not valid", "give True or False")
    return value


def seed(value: object) -> int:
    return _counts("seed", value, "a number", least=0)[0]


def views(value: object, train: bool, cropping: Cropping) -> tuple[int, int] | None:
    if value is None:
        return None
    if train:
        raise UsageError("views= are fixed clips and crops for evaluation", "add train=False")
    clips, crops, *_ = *_counts("views", value, "a count of clips, or (clips, crops)", most=2), 1
    if crops > 1 and cropping.crop is None:
        raise UsageError(
            f"views={value!r} would give the whole frame {crops} times with {cropping.given or 'no crop'}",
            "give size=N alone, or a crop",
        )
    return clips, crops


def clips(value: int | str) -> tuple[int, float]:
    """A count for each video, or else the seconds for each."""
    if isinstance(value, str) and not value.strip().isdigit():
        return 0, parse_seconds(value, "clips")
    return _counts("clips", int(value) if isinstance(value, str) else value, "a count, or '10s'")[0], 0


def cache(value: float | str) -> int:
    size_bytes = parse_bytes(value if isinstance(value, str) else int(value), "cache") if value else 0
    if 0 < size_bytes < _MIN_CACHE_BYTES:
        raise UsageError(f"cache={value!r} holds no frame", "give bytes, or a size such as '4GB'")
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


def _window(sides: list[int], crop: object, given: str) -> Size | None:
    """The crop that follows a resize to `sides`."""
    if crop is False or (crop is None and len(sides) != 1):
        return None
    if crop is True and len(sides) != 1:
        raise UsageError(
            f"{given}: the square takes its side from size=N", "give that, or the crop's own size"
        )
    box = sides if crop is None or crop is True else _sides("crop", crop, "a side, or (height, width)")
    if sides and (min(box) > min(sides) or (len(sides) == 2 and (box[0] > sides[0] or box[-1] > sides[1]))):
        raise UsageError(f"{given}: the crop does not fit, as frames are resized first", "give a larger size")
    return box[0], box[-1]


def _listed(name: str, value: object, expected: str) -> list[Any]:
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else []
    if value is not None and not items:
        raise UsageError(f"{name}={value!r} is not valid", f"give {expected}")
    return items


def _sides(name: str, value: object, expected: str) -> list[int]:
    sides = _counts(name, value, expected, most=2)
    if max(sides) > _MAX_SIDE:
        raise UsageError(f"{name}={value!r} is not valid", f"give {expected}, up to {_MAX_SIDE}")
    return sides


def _bounds(name: str, value: Any, expected: str, most: float = sys.float_info.max) -> Bounds:
    try:
        low, high = map(float, [] if isinstance(value, str) else value)
    except (TypeError, ValueError):
        low = high = math.nan
    if not 0 < low <= high <= most:
        raise UsageError(f"{name}={value!r} is not valid", f"give the least and the most {expected}")
    return low, high


def _check_takes_a_segment(function: Callable[..., Any]) -> None:
    try:
        with contextlib.suppress(ValueError):  # compiled functions need not have a signature
            inspect.signature(function).bind(None)
    except TypeError:
        remedy = "it is called with one argument, a Segment"
        raise UsageError(f"pattern={function!r} is not valid", remedy) from None


def _counts(name: str, value: object, expected: str, least: int = 1, most: int = 1) -> list[int]:
    numbers = integers(name, value, expected, tuple(range(1, most + 1)))
    if min(numbers) < least:
        raise UsageError(f"{name}={value!r} is not valid", f"give {expected}, from {least}")
    return numbers
