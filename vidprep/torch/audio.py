"""A sample's sound: from when its first frame appears until its last one leaves the screen."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from vidprep.media.audio_decode import Samples
from vidprep.read.video import Video
from vidprep.torch.samples import SamplePlan
from vidprep.torch.sampling import end_seconds, seconds_of


@dataclass(frozen=True, slots=True)
class AudioFormat:
    rate: int
    channels: int
    is_required: bool  # or else a video without sound gives silence


def read_audio(plan: SamplePlan, wanted: AudioFormat, *, loops: bool) -> dict[str, Any]:
    """The sample's keys. Views and cameras are padded with silence to the longest of them.

    With `loops`, the frames go round the row's whole span, and so does the sound.
    """
    loop_seconds = seconds_of(plan.stretch.video, plan.stretch.frames) if loops else None
    windows, flags = [], []
    for cameras in plan.clips:
        own = [_window(each.reader.video, each.frame_numbers, wanted, loop_seconds) for each in cameras]
        windows += own * len(cameras[0].placements)
        flags += [each.reader.video.has_audio for each in cameras] * len(cameras[0].placements)
    lengths, axes = [length for _, length in windows], plan.axes
    audio = np.zeros((len(windows), wanted.channels, max(each.shape[1] for each, _ in windows)), np.float32)
    for padded, (window, _) in zip(audio, windows, strict=True):
        padded[:, : window.shape[1]] = window
    return {
        "audio": torch.from_numpy(audio.reshape(*axes, *audio.shape[1:])),
        "audio_length": torch.tensor(lengths).reshape(axes) if axes else lengths[0],
        "audio_rate": wanted.rate,
        "has_audio": torch.tensor(flags).reshape(axes) if axes else flags[0],
    }


def _window(
    video: Video, frame_numbers: Sequence[int], wanted: AudioFormat, loop_seconds: float | None
) -> tuple[Samples, int]:
    """The sound, and its length before it repeats."""
    start = video.times_of([min(frame_numbers)])[0]
    sound = video.get_audio(
        start,
        start + loop_seconds if loop_seconds else end_seconds(video, range(max(frame_numbers) + 1)),
        rate=wanted.rate,
        channels=wanted.channels,
        missing="error" if wanted.is_required else "silence",
    )
    if not loop_seconds:
        return sound, sound.shape[1]
    restarts = sum(after < before for before, after in pairwise(frame_numbers))
    rest = sound[:, : round((end_seconds(video, range(frame_numbers[-1] + 1)) - start) * wanted.rate)]
    looped = np.concatenate([sound] * restarts + [rest], axis=1)
    return looped, min(sound.shape[1], looped.shape[1])
