"""Encodes one segment with one profile and scores it, inside a worker."""

import contextlib
import math
import os
import statistics
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vidprep.advise.measure.inputs import drift_frames, source_inputs, trial_inputs
from vidprep.advise.measure.reference import RawSegment, TrialTask, make_reference
from vidprep.drift.framing import content_box
from vidprep.encode.library import load_profile
from vidprep.encode.timeline import plan_timeline
from vidprep.encode.video import Encoding, VideoEncoder, publish_with_index
from vidprep.errors import EncodeError, UnreadableVideoError
from vidprep.index.base import Index
from vidprep.jobs.worker import Reporter
from vidprep.media.pixels import Pixels
from vidprep.media.quality import FrameScores, score_frames, score_pixels
from vidprep.read.cursor import Cursor
from vidprep.read.sources import index_of, watched_source
from vidprep.storage.atomic import claim, publish
from vidprep.storage.source import LocalFile

_OVERHEAD_BYTES_PER_FRAME = 24  # in the container's tables and our index
_DONE_IN_THE_REFERENCE = dict.fromkeys(("size", "fit", "short_side", "scaler", "fps", "audio"))


@dataclass(frozen=True, slots=True)
class Trial:
    source_frames: list[int]
    file_frames: int  # that the whole file would have
    size: tuple[int, int]
    bit_depth: int
    chroma: str
    keyframe_bytes: float  # means
    other_bytes: float
    overhead_bytes: int
    cpu_seconds: float
    scores: FrameScores
    drift: dict[int, float] | None = None  # of some frames, once the model has seen them

    def file_bytes(self, gop: int) -> float:
        """Keyframes are counted apart, since a segment need not hold them in the whole file's proportion."""
        keyframes = math.ceil(self.file_frames / gop)
        unseen = self.file_frames - len(self.source_frames)
        pictures = keyframes * self.keyframe_bytes + (self.file_frames - keyframes) * self.other_bytes
        return pictures + self.overhead_bytes + unseen * _OVERHEAD_BYTES_PER_FRAME


def run_trial(task: TrialTask, report: Reporter) -> Trial | UnreadableVideoError:
    """A fault of the source is returned, to tell it from one of the candidate."""
    segment, gop, framing = task.segment, task.encoding.profile.gop, task.framing
    try:
        reference = make_reference(task, report)
        originals = source_inputs(task, reference, framing, report) if framing else None
    except UnreadableVideoError as error:
        return error
    source_frames = reference.source_frames
    count = len(source_frames) if segment.is_whole else len(source_frames) // gop * gop or len(source_frames)
    index, cpu_seconds = _encode(task, reference, count, report)
    if framing and framing.is_scored and originals is not None:
        inputs = trial_inputs(task.video_path, range(count), reference, framing)
        scores = score_pixels(zip(inputs, originals[:count], strict=True), task.vmaf_step)
    else:
        scores = _score_whole_frames(task, index, reference, count)
    if framing and framing.drift_step and originals is not None:
        numbers = drift_frames(segment, count, framing.drift_step)
        kept = list(trial_inputs(task.video_path, numbers, reference, framing))
        _keep_for_model(task.inputs_path, numbers, kept, originals[numbers])
    keyframes, payload_bytes = _keyframe_bytes(index), _payload_bytes(index)
    return Trial(
        source_frames=source_frames[:count],
        file_frames=max(1, round(segment.file_frames * len(source_frames) / len(segment.frames))),
        size=(index.info.appearance.width, index.info.appearance.height),
        bit_depth=index.info.appearance.bit_depth,
        chroma=index.info.appearance.chroma,
        keyframe_bytes=statistics.mean(keyframes),
        other_bytes=(payload_bytes - sum(keyframes)) / max(1, count - len(keyframes)),
        overhead_bytes=task.video_path.stat().st_size - payload_bytes,
        cpu_seconds=cpu_seconds,
        scores=scores,
    )


def _encode(task: TrialTask, reference: RawSegment, count: int, report: Reporter) -> tuple[Index, float]:
    """Gives the trial's index, and the encoder's CPU seconds."""
    profile = load_profile(task.encoding.profile, _DONE_IN_THE_REFERENCE)
    encoding = Encoding(profile, task.encoding.program, 1, task.encoding.chosen_ffmpeg)
    with watched_source(os.fspath(reference.path), report) as raw, claim(task.video_path) as temporary:
        raw_index = index_of(raw, os.fspath(task.scratch))
        timeline = plan_timeline(raw_index, frames=range(count))
        before = _children_seconds()
        try:
            index = VideoEncoder(raw, raw_index, timeline, encoding).write(temporary, report)
        except EncodeError as error:
            raise error.replace(path=task.segment.path) from None
        cpu_seconds = _children_seconds() - before
        publish_with_index(temporary, task.video_path, index, os.fspath(task.cache))
    return index, cpu_seconds


def _score_whole_frames(task: TrialTask, index: Index, reference: RawSegment, count: int) -> FrameScores:
    with (
        contextlib.closing(LocalFile(task.video_path)) as video,
        contextlib.closing(LocalFile(reference.path)) as raw,
        contextlib.closing(index_of(raw, os.fspath(task.scratch))) as raw_index,
    ):
        frames, originals = (
            Cursor(video, index).stream(range(count)),
            Cursor(raw, raw_index).stream(range(count)),
        )
        return score_frames(
            zip(frames, originals, strict=True), task.vmaf_step, box=content_box(reference.picture)
        )


def _keep_for_model(path: Path, numbers: range, trial: list[Pixels], source: Pixels) -> None:
    with claim(path) as temporary:
        with temporary.open("wb") as file:
            np.savez(file, numbers=numbers, trial=trial, source=source)
        publish(temporary, path)


def _keyframe_bytes(index: Index) -> list[int]:
    return [index.picture(index.frame(number).position).size_bytes for number in index.keyframes()]


def _payload_bytes(index: Index) -> int:
    return sum(index.picture(position).size_bytes for position in range(index.info.picture_count))


def _children_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system
