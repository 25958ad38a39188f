"""TorchCodec's VideoDecoder. Its times are on the container's clock, which need not start at 0."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vidprep.compat.opening import open_like_peers, raising
from vidprep.compat.torchcodec.cuda import CpuFallbackStatus
from vidprep.compat.torchcodec.errors import DecoderError, DecoderRangeError
from vidprep.compat.torchcodec.frames import Frame, FrameBatch
from vidprep.compat.torchcodec.metadata import VideoStreamMetadata
from vidprep.compat.torchcodec.transforms import geometry_of
from vidprep.compat.variable_rate import Numbering
from vidprep.read.requests import frame_numbers_of
from vidprep.read.video import index_behind, set_view
from vidprep.storage.objects import Location


class VideoDecoder:
    """Reads are exact in either `seek_mode`, and `custom_frame_mappings` are not needed."""

    def __init__(
        self,
        source: Location | Tensor,
        *,
        stream_index: int | None = None,
        dimension_order: str = "NCHW",
        num_ffmpeg_threads: int = 1,
        device: str | torch.device | None = None,
        seek_mode: str = "exact",
        transforms: Sequence[Any] | None = None,
        output_dtype: torch.dtype | str = torch.uint8,
        custom_frame_mappings: object = None,
    ) -> None:
        for name, value, choices in (
            ("dimension_order", dimension_order, ("NCHW", "NHWC")),
            ("seek_mode", seek_mode, ("exact", "approximate")),
            ("output_dtype", output_dtype, (torch.uint8, torch.float32, "auto")),
        ):
            if value not in choices:
                raise DecoderError(f"{name}={value!r} is not valid", f"choose from {choices}")
        self._is_channels_first = dimension_order == "NCHW"
        with raising(DecoderError):
            device = torch.get_default_device() if device is None else device
            self._video = video = open_like_peers(source, num_ffmpeg_threads, stream_index, device)
            is_float = output_dtype == torch.float32 or (output_dtype == "auto" and video.bit_depth > 8)
            size, crop = geometry_of(transforms or (), video.height, video.width)
            set_view(video, size, crop, "float32" if is_float else "uint8")
        self._numbering = Numbering(video)
        self.metadata = VideoStreamMetadata(index_behind(video), self._numbering.warn_about_rate)
        self.stream_index = self.metadata.stream_index
        self._begin, self._end = self.metadata.begin_stream_seconds, self.metadata.end_stream_seconds

    @property
    def cpu_fallback(self) -> CpuFallbackStatus:
        return CpuFallbackStatus(True, self._video.fallback_reason)

    def __len__(self) -> int:
        return len(self._video)

    def __getitem__(self, key: SupportsIndex | slice) -> Tensor:
        if isinstance(key, slice):
            return self._pixels(self._numbering.frames(range(len(self))[key]))
        if not isinstance(key, SupportsIndex):
            raise TypeError(f"a {type(key).__name__} is no frame number or slice; use get_frames_at")
        return self._pixels(self._numbering.frames([key]))[0]

    def get_frame_at(self, index: SupportsIndex) -> Frame:
        return _only_frame(self.get_frames_at([index]))

    def get_frames_at(self, indices: Iterable[Any]) -> FrameBatch:
        given = indices.long().tolist() if isinstance(indices, Tensor) else indices
        return self._batch(self._numbering.frames(given))

    def get_frames_in_range(self, start: int, stop: int, step: int = 1) -> FrameBatch:
        return self.get_frames_at(range(len(self))[start:stop:step])

    def get_frame_played_at(self, seconds: float) -> Frame:
        return _only_frame(self.get_frames_played_at([seconds]))

    def get_frames_played_at(self, seconds: Tensor | Sequence[float]) -> FrameBatch:
        return self._batch(self._frames_at(seconds))

    def get_frames_played_in_range(
        self, start_seconds: float, stop_seconds: float, fps: float | None = None
    ) -> FrameBatch:
        if not (self._begin <= start_seconds < self._end and start_seconds <= stop_seconds <= self._end):
            raise self._outside(f"{start_seconds} to {stop_seconds}")
        if fps is None:
            first = self._frames_at([start_seconds])[0]
            end = np.searchsorted(self._video.timestamps, stop_seconds - self._begin - 1e-9)
            return self._batch(range(first, max(first + 1, int(end))) if start_seconds < stop_seconds else ())
        if not fps > 0:
            raise DecoderError(f"fps={fps} is not valid", "give a rate above 0")
        times = start_seconds + np.arange(math.floor((stop_seconds - start_seconds) * fps + 0.5)) / fps
        durations = torch.from_numpy(np.full(times.shape, 1 / fps))
        return FrameBatch(self._pixels(self._frames_at(times)), torch.from_numpy(times), durations)

    def get_all_frames(self, fps: float | None = None) -> FrameBatch:
        return self.get_frames_played_in_range(self._begin, self._end, fps)

    def _get_key_frame_indices(self) -> Tensor:
        return torch.tensor(self._video.keyframes)

    def _batch(self, frame_numbers: Iterable[Any]) -> FrameBatch:
        video = self._video
        with raising(DecoderError):
            numbers = np.array(frame_numbers_of(frame_numbers, len(self), video.path), np.int64)
            starts = video.times_of(numbers)
            ends = np.where(
                numbers + 1 < len(self), video.times_of((numbers + 1) % len(self)), video.duration
            )
        return FrameBatch(
            self._pixels(numbers), torch.from_numpy(starts + self._begin), torch.from_numpy(ends - starts)
        )

    def _pixels(self, frame_numbers: Iterable[Any]) -> Tensor:
        with raising(DecoderError):
            batch = torch.as_tensor(self._video.get_batch(frame_numbers), device=self._video.device)
        return batch.permute(0, 3, 1, 2) if self._is_channels_first else batch

    def _frames_at(self, seconds: Any) -> NDArray[np.intp]:
        times = np.asarray(seconds.cpu() if isinstance(seconds, Tensor) else seconds, np.float64)
        if not np.all(inside := (self._begin <= times) & (times < self._end)):
            raise self._outside(str(times[~inside][0]))
        return self._video.frames_at(np.minimum(times - self._begin, np.nextafter(self._video.duration, 0)))

    def _outside(self, times: str) -> DecoderRangeError:
        return DecoderRangeError(
            f"{times} s is outside the video",
            f"it runs from {self._begin} to {self._end} s",
            path=self._video.path,
        )


def _only_frame(batch: FrameBatch) -> Frame:
    return Frame(batch.data[0], float(batch.pts_seconds[0]), float(batch.duration_seconds[0]))
