"""Hands samples to the processors of video-language and omni models in transformers."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from vidprep.errors import UsageError, warn

_FINE_RATE = 1000.0  # counts milliseconds in place of frames
_MAX_DRIFT_SECONDS = 0.005  # more than a container's rounding

Sample = Mapping[str, Any]


class _Clip(NamedTuple):
    """A sample without its padding."""

    path: str
    video: Any
    frames: NDArray[np.int64]
    times: NDArray[np.float64]
    rate: float
    total: int
    audio: NDArray[np.float32] | None


def processor_inputs(samples: Sample | Sequence[Sample]) -> dict[str, Any]:
    """The keyword arguments with which a processor of transformers takes these frames, at their true times.

    Call it as `processor(text=texts, **processor_inputs(samples))`. Processors take a frame's time to be its
    index over the rate, so a variable-rate video is described at 1000 frames a second.

    Omni processors take one frame rate for a whole batch. Bounds on a pattern's count change a video's rate,
    and there is a warning if that moves frames away from their sound.

    Args:
        samples: A sample of a VideoDataset, a list of them as `collate_fn` gets it, or a batch.

    Returns:
        `videos`, `video_metadata` and `do_sample_frames=False`. For samples with sound, also `audio`,
        `sampling_rate`, `fps`, and the arguments that make an omni processor interleave sound and frames.

    Raises:
        UsageError: They are no samples, or have views, repeats or cameras.
    """
    if isinstance(samples, Mapping):
        samples = _unbatched(samples) if getattr(samples.get("length"), "ndim", 0) else [samples]
    clips = list(map(_clip_of, samples))
    inputs = {
        "videos": [each.video for each in clips],
        "video_metadata": list(map(_metadata, clips)),
        "do_sample_frames": False,
    }
    if any(each.audio is None for each in clips):
        return inputs
    return inputs | {
        "audio": [each.audio for each in clips],
        "sampling_rate": int(_own(samples[0], "audio_rate")),
        "audio_from_video_indices": list(range(len(clips))),
        "load_audio_from_video": True,
        "fps": _common_rate(clips),
    }


def _unbatched(batch: Sample) -> list[Sample]:
    count = len(batch["length"])
    return [{key: each[place] for key, each in batch.items() if len(each) == count} for place in range(count)]


def _clip_of(sample: Sample) -> _Clip:
    if "total_num_frames" not in sample or sample["frames"].ndim != 1:
        raise UsageError(
            "processor_inputs takes samples of one clip each",
            "give those of a VideoDataset without views, repeats or cameras",
        )
    length, audio = int(sample["length"]), None
    frames, times = (sample[key][:length].cpu().numpy() for key in ("frames", "times"))
    rate, total = float(_own(sample, "average_fps")), int(_own(sample, "total_num_frames"))
    if isinstance(sound := _own(sample, "audio"), torch.Tensor) and "audio_rate" in sample:
        audio = sound[:, : int(_own(sample, "audio_length"))].mean(0).cpu().numpy()
    return _Clip(sample["path"], sample["video"][:length], frames, times, rate, total, audio)


def _own(sample: Sample, key: str) -> Any:
    """The dataset's value, also where a column has taken its name."""
    return sample.get(f"sample_{key}", sample.get(key))


def _metadata(clip: _Clip) -> dict[str, Any]:
    """The fields of transformers' VideoMetadata."""
    rate, indices, seconds = clip.rate, clip.frames, clip.total / clip.rate
    if np.abs(indices / rate - clip.times).max() > _MAX_DRIFT_SECONDS:
        rate, indices = _FINE_RATE, np.rint(clip.times * _FINE_RATE).astype(np.int64)
    # Some processors take the frames to be spread over the total, so a clip's total is only its own span.
    step = np.ptp(clip.times) / max(1, len(indices) - 1)
    if step and seconds > (len(indices) + 1) * step:
        seconds = float(len(indices) * step)
    return {
        "total_num_frames": round(seconds * rate),
        "fps": rate,
        "duration": seconds,
        "frames_indices": indices.tolist(),
        "height": clip.video.shape[-2],
        "width": clip.video.shape[-1],
        "video_backend": "vidprep",
    }


def _common_rate(clips: Sequence[_Clip]) -> float:
    """Omni processors place the frames of all videos among their sound by one rate."""
    steps, seconds = sum(len(each.times) - 1 for each in clips), sum(np.ptp(each.times) for each in clips)
    rate = float(steps / seconds) if seconds else 1.0
    for each in clips:
        drift = np.abs(each.times - each.times[0] - np.arange(len(each.times)) / rate).max()
        if drift > 0.5 / rate:
            warn(
                f"the processor puts frames at {rate:.3g} a second, up to {drift:.1f} s from their sound",
                "sample at one rate, as 'fps:2' without bounds and 'clip:32@2fps' do",
                path=each.path,
                stacklevel=3,
            )
    return rate
