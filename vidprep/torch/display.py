"""Turns samples and batches into cards, for notebooks and for `show`.

They stay plain dicts, and IPython gets a formatter for those. A subclass with `_repr_html_` would fail
`torch.load(weights_only=True)`, and torch's pytrees, which torchvision's transforms use, would take it
for a leaf.
"""

import functools
import itertools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from vidprep.rendering.cards import Card, Strip, frame_text, notebook_html, spread, tile_of
from vidprep.torch.normalizing import IMAGENET_MEAN, IMAGENET_STD
from vidprep.torch.samples import RENAMED_KEYS
from vidprep.torch.seeded import Item

_OWN_KEYS = frozenset({"video", "frames", "times", "length", "item", "path"})
_MAX_LISTED_NUMBERS = 16
_ROUNDING = 0.02  # of half-precision floats


class Limits(NamedTuple):
    frames: int  # of a strip
    strips: int  # of a sample
    exact_side: int  # frames up to this size are kept without loss
    shrunk_side: int  # for the others


_NOTEBOOK, _NOTEBOOK_SAMPLES = Limits(frames=8, strips=6, exact_side=0, shrunk_side=128), 8


def register_with_ipython() -> None:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is not None:
        formatter = shell.display_formatter.formatters["text/html"]
        formatter.for_type(dict, functools.partial(_format_dict, formatter.for_type(dict)))


def _format_dict(previous: Callable[[Any], Any] | None, value: dict[Any, Any]) -> Any:
    """A formatter hides the `_repr_html_` of subclasses, so it calls that itself."""
    if own := getattr(type(value), "_repr_html_", None):
        return own(value)
    if value.keys() >= _OWN_KEYS and all(torch.is_tensor(value[key]) for key in ("frames", "times")):
        try:
            return _html_of(value)
        except (LookupError, RuntimeError, TypeError, ValueError):  # reshaped by the user, so shown as text
            return None
    return previous and previous(value)


def _html_of(value: Item) -> str:
    notes = [" · ".join(f"{key}: {_summary(each)}" for key, each in value.items())]
    samples = [value]
    if getattr(value["item"], "ndim", 0):
        count = len(value["item"])
        samples = [_unbatched(value, at, count) for at in range(min(count, _NOTEBOOK_SAMPLES))]
        notes += [f"The first {len(samples)} of {count} samples."] * (len(samples) < count)
    return notebook_html(cards_of(samples, _NOTEBOOK), notes)


def _unbatched(value: Any, at: int, count: int) -> Any:
    """Collating turns a list in each sample, such as the cameras' paths, into a list of batches."""
    if isinstance(value, dict):
        return {key: _unbatched(each, at, count) for key, each in value.items()}
    if isinstance(value, list | tuple) and not all(isinstance(each, str) for each in value):
        return [_unbatched(each, at, count) for each in value]
    is_batched = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
    return value[at] if is_batched and len(value) == count else value


def cards_of(samples: Sequence[Item], limits: Limits) -> list[Card]:
    """The floats of all these samples are taken to be on one scale."""
    clips = [_clips_of(each, limits) for each in samples]
    to_shares, remark = _float_scale([clip.pixels for own in clips for clip in own])
    cards = []
    for sample, own in zip(samples, clips, strict=True):
        video, paths = sample["video"], sample["path"]
        side = max(own[0].pixels.shape[1:3]) if own else 0
        max_side = None if side <= limits.exact_side else limits.shrunk_side
        facts = [f"item {int(sample['item'])}", _summary(video), remark]
        if max_side and side > max_side:
            facts.append("shown smaller")
        if own and len(own[0].texts) < own[0].frame_count:
            facts.append(f"{len(own[0].texts)} of its {own[0].frame_count} frames")
        if own and len(own) < (views := math.prod(sample["frames"].shape[:-1])):
            facts.append(f"{len(own)} of its {views} views")
        warnings = [] if own else ["Its video is no tensor of pictures, so it cannot be drawn."]
        if not all(clip.pixels.isfinite().all() for clip in own):
            warnings.append("It holds NaN or infinity.")
        if padding := sample["frames"].shape[-1] - int(sample["length"]):
            warnings.append(f"{padding} of its {sample['frames'].shape[-1]} frames are padding.")
        strips = []
        for clip in own:
            pixels = (to_shares(clip.pixels).nan_to_num().clamp(0, 1) * 255).round().byte().numpy()
            tiles = [tile_of(*each, max_side) for each in zip(pixels, clip.texts, strict=True)]
            strips.append(Strip(tiles, clip.title))
        title = paths if isinstance(paths, str) else paths[0]
        cards.append(Card(title, _labels_of(sample), strips, " · ".join(filter(None, facts)), warnings))
    return cards


class _Clip(NamedTuple):
    pixels: torch.Tensor  # float32, frames x height x width x 3; integers are scaled to run from 0 to 1
    texts: list[str]
    frame_count: int  # of which those were chosen
    title: str


def _clips_of(sample: Item, limits: Limits) -> list[_Clip]:
    """One for each view and camera."""
    video, (*axes, count) = sample["video"], sample["frames"].shape
    if not torch.is_tensor(video) or list(video.shape[: len(axes)]) != axes:
        return []
    clips = []
    for place in itertools.islice(itertools.product(*map(range, axes)), limits.strips):
        if (frames := _channels_last(video[place], count)) is None:
            return []
        chosen = spread(len(frames), limits.frames)
        pixels = torch.stack([frames[each].detach().cpu().float() for each in chosen]).expand(-1, -1, -1, 3)
        if not video.is_floating_point():
            pixels = pixels / (65535 if video.dtype == torch.uint16 else 255)
        numbers, times = sample["frames"][place].tolist(), sample["times"][place].tolist()
        # If a transform has changed the count, it is unknown which frames are left.
        texts = [frame_text(numbers[each], times[each]) if len(frames) == count else "" for each in chosen]
        clips.append(_Clip(pixels, texts, len(frames), _title_of(sample, place)))
    return clips


def _channels_last(clip: torch.Tensor, frame_count: int) -> torch.Tensor | None:
    """From the dataset's order of axes, or one that transforms often give: CTHW, THWC or a single image."""
    clip = clip[None] if clip.ndim == 3 else clip
    if clip.ndim != 4:
        return None
    orders = [clip.permute(order) for order in ((0, 2, 3, 1), (1, 2, 3, 0), (0, 1, 2, 3))]
    pictures = [each for each in orders if each.shape[-1] in (1, 3)]
    return min(pictures, key=lambda each: len(each) != frame_count, default=None)


def _float_scale(clips: Sequence[torch.Tensor]) -> tuple[Callable[[torch.Tensor], torch.Tensor], str]:
    """A tensor does not record how it was normalised, so this goes by its range, and says what it assumed."""
    if not clips:
        return (lambda pixels: pixels), ""
    finite = [each.nan_to_num(0, 0, 0) for each in clips]
    low = torch.stack([each.amin((0, 1, 2)) for each in finite]).amin(0)
    high = torch.stack([each.amax((0, 1, 2)) for each in finite]).amax(0)
    least, most = float(low.min()), float(high.max())
    scales: list[tuple[Any, Any, str]] = [
        (1, 0, ""),
        (0.5, 0.5, "drawn with -1 as black and 1 as white"),
        (torch.tensor(IMAGENET_STD), torch.tensor(IMAGENET_MEAN), "drawn as if normalised for ImageNet"),
        *([(1 / 255, 0, "drawn with 255 as white")] if least >= 0 else []),
    ]
    fitting = (
        (std, mean, remark)
        for std, mean, remark in scales
        if (low * std + mean).min() >= -_ROUNDING and (high * std + mean).max() <= 1 + _ROUNDING
    )
    width = (most - least) or 1
    stretched = 1 / width, -least / width, f"drawn with {least:.3g} as black and {most:.3g} as white"
    std, mean, remark = next(fitting, stretched)
    return (lambda pixels: pixels * std + mean), remark


def _title_of(sample: Item, place: tuple[int, ...]) -> str:
    has_cameras = not isinstance(sample["path"], str)
    parts = [f"view {place[0]}"] if len(place) > has_cameras else []
    parts += [sample["path"][place[-1]]] if has_cameras else []
    box, flipped = (sample.get(_own_key(sample, key)) for key in ("crop_box", "flipped"))
    if box is not None:
        top, left, height, width = box[place].tolist()
        parts.append(f"crop of {width}x{height} at left {left}, top {top}")
    if flipped is not None and torch.as_tensor(flipped)[place]:
        parts.append("flipped")
    return " · ".join(parts)


def _own_key(sample: Item, key: str) -> str:
    return f"sample_{key}" if f"sample_{key}" in sample else key


def _labels_of(sample: Item) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if not torch.is_tensor(value):
            return value
        return value.tolist() if value.numel() <= _MAX_LISTED_NUMBERS else _summary(value)

    own = _OWN_KEYS | {_own_key(sample, key) for key in RENAMED_KEYS}
    labels = {key: plain(value) for key, value in sample.items() if key not in own}
    if labels.get("label_name"):
        labels["label_name"] += f" ({labels.get('label')})"
    return labels


def _summary(value: Any) -> str:
    if not torch.is_tensor(value):
        return str(value) if isinstance(value, int | float) else type(value).__name__
    return f"{str(value.dtype).removeprefix('torch.')} {list(value.shape)}"
