"""TorchCodec's clip samplers. A seed of torch's gives the clips that it gives there."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from vidprep.compat.torchcodec.errors import DecoderError
from vidprep.compat.torchcodec.frames import FrameBatch
from vidprep.compat.torchcodec.video_decoder import VideoDecoder

__all__ = [
    "clips_at_random_indices",
    "clips_at_random_timestamps",
    "clips_at_regular_indices",
    "clips_at_regular_timestamps",
]

_POLICIES = ("repeat_last", "wrap", "error")

_Starts = Callable[[Any, Any], Tensor]  # from the first allowed start, and the first that is too late


def clips_at_random_indices(decoder: VideoDecoder, *, num_clips: int = 1, **clip: Any) -> FrameBatch:
    _check_positive(num_clips=num_clips)
    return _by_index(decoder, lambda first, end: torch.randint(first, end, (num_clips,)), **clip)


def clips_at_regular_indices(decoder: VideoDecoder, *, num_clips: int = 1, **clip: Any) -> FrameBatch:
    _check_positive(num_clips=num_clips)
    return _by_index(
        decoder, lambda first, end: torch.linspace(first, end - 1, num_clips, dtype=torch.int), **clip
    )


def clips_at_random_timestamps(decoder: VideoDecoder, *, num_clips: int = 1, **clip: Any) -> FrameBatch:
    _check_positive(num_clips=num_clips)
    return _by_time(
        decoder, lambda first, end: first + torch.rand(num_clips, dtype=torch.float64) * (end - first), **clip
    )


def clips_at_regular_timestamps(
    decoder: VideoDecoder, *, seconds_between_clip_starts: float, **clip: Any
) -> FrameBatch:
    def starts(first: float, end: float) -> Tensor:
        seconds = torch.arange(first, end, seconds_between_clip_starts, dtype=torch.float64)
        return seconds[seconds < end]  # rounding can put the last one there

    _check_positive(seconds_between_clip_starts=seconds_between_clip_starts)
    return _by_time(decoder, starts, **clip)


def _by_index(
    decoder: VideoDecoder,
    starts: _Starts,
    *,
    num_frames_per_clip: int = 1,
    num_indices_between_frames: int = 1,
    sampling_range_start: int = 0,
    sampling_range_end: int | None = None,
    policy: str = "repeat_last",
) -> FrameBatch:
    _check_positive(
        num_frames_per_clip=num_frames_per_clip, num_indices_between_frames=num_indices_between_frames
    )
    total, offsets = len(decoder), torch.arange(num_frames_per_clip) * num_indices_between_frames
    end = max(1, total - int(offsets[-1])) if sampling_range_end is None else sampling_range_end
    allowed = range(total)[sampling_range_start:end]
    _check_range(0, allowed.start, allowed.stop)
    places = starts(allowed.start, allowed.stop)[:, None] + offsets
    return _clips(decoder.get_frames_at, places, total, policy)


def _by_time(
    decoder: VideoDecoder,
    starts: _Starts,
    *,
    num_frames_per_clip: int = 1,
    seconds_between_frames: float | None = None,
    sampling_range_start: float | None = None,
    sampling_range_end: float | None = None,
    policy: str = "repeat_last",
) -> FrameBatch:
    stream = decoder.metadata
    step = 1 / stream.average_fps_from_header if seconds_between_frames is None else seconds_between_frames
    _check_positive(num_frames_per_clip=num_frames_per_clip, seconds_between_frames=step)
    offsets = torch.arange(num_frames_per_clip, dtype=torch.float64) * step
    first = stream.begin_stream_seconds if sampling_range_start is None else sampling_range_start
    end = stream.end_stream_seconds - float(offsets[-1])
    if sampling_range_end is not None:
        end = min(sampling_range_end, stream.end_stream_seconds)
    _check_range(stream.begin_stream_seconds, first, end)
    places = starts(first, end)[:, None] + offsets
    return _clips(decoder.get_frames_played_at, places, stream.end_stream_seconds, policy)


def _clips(read: Callable[[Tensor], FrameBatch], places: Tensor, end: float, policy: str) -> FrameBatch:
    """`places` is clips x frames, as numbers or times. `policy` replaces those from `end` on."""
    if policy not in _POLICIES:
        raise DecoderError(f"policy={policy!r} is not valid", f"choose from {_POLICIES}")
    inside, steps = (places < end).sum(1, keepdim=True), torch.arange(places.shape[1])
    if policy == "error" and (places >= end).any():
        raise DecoderError("a clip reaches beyond the video, with policy='error'", "lower sampling_range_end")
    kept = places.gather(1, steps % inside if policy == "wrap" else steps.minimum(inside - 1))
    frames = read(kept.flatten())
    fields = frames.data, frames.pts_seconds, frames.duration_seconds
    return FrameBatch(*(each.reshape(*places.shape, *each.shape[1:]) for each in fields))


def _check_positive(**values: float) -> None:
    for name, value in values.items():
        if not value > 0:
            raise DecoderError(f"{name}={value} is not valid", "give a number above 0")


def _check_range(earliest: float, first: float, end: float) -> None:
    if not earliest <= first < end:
        raise DecoderError(
            f"no clip can start from {first} and before {end}",
            "put sampling_range_start and sampling_range_end inside the video, or shorten the clip",
        )
