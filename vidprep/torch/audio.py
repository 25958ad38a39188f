"""A sample's sound: from when its first frame appears until its last one leaves the screen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from vidprep.read.video import Video
from vidprep.torch.samples import SamplePlan
from vidprep.torch.sampling import end_seconds


@dataclass(frozen=True, slots=True)
class AudioFormat:
    rate: int
    channels: int
    is_required: bool  # or else a video without sound gives silence


def read_audio(plan: SamplePlan, wanted: AudioFormat) -> dict[str, Any]:
    """The sample's keys. Views and cameras are padded with silence to the longest of them."""
    windows, flags = [], []
    for cameras in plan.clips:
        own = [_window(each.reader.video, each.frame_numbers, wanted) for each in cameras]
        windows += own * len(cameras[0].placements)
        flags += [each.reader.video.has_audio for each in cameras] * len(cameras[0].placements)
    lengths, axes = [each.shape[1] for each in windows], plan.axes
    audio = np.zeros((len(windows), wanted.channels, max(lengths)), np.float32)
    for padded, window in zip(audio, windows, strict=True):
        padded[:, : window.shape[1]] = window
    return {
        "audio": torch.from_numpy(audio.reshape(*axes, *audio.shape[1:])),
        "audio_length": torch.tensor(lengths).reshape(axes) if axes else lengths[0],
        "audio_rate": wanted.rate,
        "has_audio": torch.tensor(flags).reshape(axes) if axes else flags[0],
    }


def _window(video: Video, frame_numbers: Sequence[int], wanted: AudioFormat) -> Any:
    frames = range(min(frame_numbers), max(frame_numbers) + 1)
    return video.get_audio(
        video.times_of([frames.start])[0],
        end_seconds(video, frames),
        rate=wanted.rate,
        channels=wanted.channels,
        missing="error" if wanted.is_required else "silence",
    )
