"""Variable-rate video for callers that take a frame's time to be its number over the mean rate."""

import functools
import inspect
from collections.abc import Iterable
from typing import Any

import numpy as np

from vidprep.errors import warn
from vidprep.read.requests import frame_numbers_of
from vidprep.read.video import Video, index_behind

#: These choose frames from the rate and the total alone, and pass no true time or frame number on.
_CONSTANT_RATE_MODULES = (
    "qwen_omni_utils.v2_5.vision_process",
    "qwen_vl_utils.vision_process",
    "sglang.srt.utils.video_decoder",
    "transformers.video_utils",
    "vllm.multimodal.video_decoders.torchcodec",
)
_MAX_DRIFT_SECONDS = 0.1  # prompts give times in tenths


class Numbering:
    """What frame numbers mean to the code that opened a reader.

    To those modules, frame N of a variable-rate video is the one on screen at N over the mean rate, which
    makes their cuts and timestamps true. Any other caller gets the real frame N. Both are warned.
    """

    def __init__(self, video: Video) -> None:
        self._video = video
        self._caller = _calling_module()
        self._is_resampled = self._caller in _CONSTANT_RATE_MODULES
        self._has_warned = False

    def frames(self, numbers: Iterable[Any]) -> Iterable[Any]:
        video = self._video
        if not self._is_resampled or self._drift_seconds <= _MAX_DRIFT_SECONDS:
            return numbers
        warn(  # without a path, so that Python shows it once
            f"a video's frame rate varies, and {self._caller} takes it to be constant, so its frame N is the "
            "one on screen at N over the mean rate",
            "its times are then true; to choose frames by their real numbers, use vidprep.open",
        )
        slots = np.array(frame_numbers_of(numbers, len(video), video.path))
        return list(video.frames_at(slots * video.duration / len(video)))

    def warn_about_rate(self) -> None:
        if self._is_resampled or self._has_warned or self._drift_seconds <= _MAX_DRIFT_SECONDS:
            return
        if not _calling_module().startswith("torchcodec."):  # its samplers go by the true times
            self._has_warned = True
            warn(
                f"its frame rate varies, so a frame's number over the mean rate is up to "
                f"{self._drift_seconds:.1f} s from its time",
                "use the frames' own timestamps, or transcode it with --fps",
                path=self._video.path,
                stacklevel=3,
            )

    @functools.cached_property
    def _drift_seconds(self) -> float:
        video = self._video
        if index_behind(video).info.timing.even:
            return 0
        return float(np.abs(video.timestamps - np.arange(len(video)) * video.duration / len(video)).max())


def _calling_module() -> str:
    """The nearest one outside the drop-ins."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("vidprep.compat."):
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")) if frame else ""
