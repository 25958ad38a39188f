"""How large a sample a time budget allows. Only a model's cost is measured, so a seed draws the same one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from vidprep.advise.measure.drift import BASELINE_FRAMES
from vidprep.advise.measure.method import Method
from vidprep.advise.measure.survey import FileFacts
from vidprep.encode.picture import plan_picture
from vidprep.encode.profile import Profile

DEFAULT_BUDGET = "5m"
SHARE_FOR_ALL = 0.95  # the rest is for starting, stopping and the report
SHARE_FOR_BRIEF_TIMING = 0.025  # to choose between a few candidates on the way

_SHARE_FOR_ENCODING = 0.76
# CPU seconds for a million pixels, on a slow server core.
_ENCODING_SECONDS = {"h264": 0.05, "hevc": 0.12, "av1": 0.09, "ffv1": 0.05}
_SCORING_SECONDS, _VMAF_SECONDS = 0.012, 0.053
_DECODING_SECONDS, _RESIZING_SECONDS = 0.006, 0.006
_SECONDS_PER_TRIAL = 0.3
_TRIES_PER_SEARCH = 2.3
_SEGMENT_FRAMES = (34, 51, 68)  # these hold whole GOPs of 17, 32 and 33; of 49; and of 64 and 65
# Coprime with the usual runs of B-frames, so that every frame type has its share.
_SPARSE_VMAF_STEP, _DRIFT_STEPS = 5, (1, 5, 11)
_LEAST_SEGMENTS, _MOST_SEGMENTS = 2, 200


@dataclass(frozen=True, slots=True)
class SamplePlan:
    segments: int
    frames: int  # in each, as written
    vmaf_step: int
    drift_step: int | None  # None without a model


def plan_sample(
    profiles: Sequence[Profile],
    pilot: Sequence[FileFacts],
    clip_count: int,
    method: Method,
    *,
    cpus: int,
    model_seconds: float,
) -> SamplePlan:
    """`pilot` is a few of the files. `model_seconds` is for a frame, and 0 without a model."""
    longest_gop = max(each.gop for each in profiles)
    frames = next((each for each in _SEGMENT_FRAMES if each >= longest_gop), _SEGMENT_FRAMES[-1])
    tries = _TRIES_PER_SEARCH if method.target else 1

    def seconds(length: int, vmaf_step: int) -> float:
        """To try every candidate once on one segment."""
        return sum(
            fmean(_trial_seconds(each, file, length, vmaf_step, method) for file in pilot)
            for each in profiles
        )

    allowed = method.budget_seconds * cpus * _SHARE_FOR_ENCODING - 3 * BASELINE_FRAMES * model_seconds
    if longest_gop > frames:  # reads are timed on one whole GOP
        allowed -= min(allowed / 2, seconds(longest_gop, _SPARSE_VMAF_STEP))
    decoding = fmean(_decoding_seconds(profiles, file, frames) for file in pilot) if method.input_side else 0

    def segments(vmaf_step: int, drift_step: int) -> float:
        seen = min(frames, fmean(len(each.clips[0]) for each in pilot)) / drift_step
        modelling = (1 + tries * len(profiles)) * seen * model_seconds
        return allowed / (decoding + tries * seconds(frames, vmaf_step) + modelling)

    # More frames are scored only if that costs no segments worth having.
    ample = min(_MOST_SEGMENTS, 3 * clip_count)
    vmaf_step = 1 if segments(1, _DRIFT_STEPS[-1]) >= ample else _SPARSE_VMAF_STEP
    drift_step = next((each for each in _DRIFT_STEPS if segments(vmaf_step, each) >= ample), _DRIFT_STEPS[-1])
    count = min(max(round(segments(vmaf_step, drift_step)), _LEAST_SEGMENTS), _MOST_SEGMENTS)
    return SamplePlan(count, frames, vmaf_step, drift_step if method.model else None)


def share_for_searching(profiles: Sequence[Profile]) -> float:
    """The rest of the budget is for timing reads, and for the whole GOPs that those may need."""
    return 0.6 if max(each.gop for each in profiles) > _SEGMENT_FRAMES[-1] else 0.84


def source_frames_for(frames: int, file: FileFacts, profiles: Sequence[Profile]) -> int:
    """A lower rate needs a longer stretch of the source for as many frames."""
    return math.ceil(frames * file.rate / min(file.rate, *(each.fps or file.rate for each in profiles)))


def _trial_seconds(profile: Profile, file: FileFacts, frames: int, vmaf_step: int, method: Method) -> float:
    stored = math.prod(plan_picture(profile, file.appearance).size)
    scored = method.train_size**2 if method.train_size else stored
    per_frame = stored * (_ENCODING_SECONDS[profile.codec] + (_RESIZING_SECONDS if method.train_size else 0))
    per_frame += scored * (_SCORING_SECONDS + _VMAF_SECONDS / vmaf_step)
    return _SECONDS_PER_TRIAL + min(frames, len(file.clips[0])) * per_frame / 1e6


def _decoding_seconds(profiles: Sequence[Profile], file: FileFacts, frames: int) -> float:
    """The source is read for each frame size, and for the model. Against small trials, that counts."""
    reads = 1 + len({plan_picture(each, file.appearance) for each in profiles})
    megapixels = math.prod(file.appearance.upright_size) * min(frames, len(file.clips[0])) / 1e6
    return reads * megapixels * (_DECODING_SECONDS + _RESIZING_SECONDS)
