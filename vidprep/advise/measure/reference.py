"""A trial's task, and the frames that it starts from. Those are made once, inside a worker, and shared."""

import contextlib
import hashlib
import json
import os
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from vidprep.advise.measure.sample import SampledSegment
from vidprep.encode.picture import OutputPicture
from vidprep.encode.timeline import plan_timeline
from vidprep.encode.video import Encoding, VideoEncoder, publish_with_index
from vidprep.index.scan import scan_fully
from vidprep.jobs.worker import Reporter
from vidprep.media.format import Appearance
from vidprep.read.sources import index_of, watched_source
from vidprep.storage.atomic import claim
from vidprep.storage.images import DEFAULT_IMAGE_RATE
from vidprep.storage.source import LocalFile

_METHOD_VERSION = 2  # raise it when a cached trial would come out otherwise


class Framing(NamedTuple):
    """What the model is fed of each frame: a centred square, resized."""

    side: int
    coverage: Fraction  # the share of the largest such square
    is_scored: bool  # PSNR, SSIM and VMAF are taken of it, in place of the whole frame
    drift_step: int | None  # one in so many is kept for the model


@dataclass(frozen=True, slots=True)
class TrialTask:
    segment: SampledSegment
    encoding: Encoding
    vmaf_step: int
    framing: Framing | None
    index_dir: str | None  # of the source
    scratch: Path  # for references, which are large
    cache: Path

    @property
    def video_path(self) -> Path:
        segment, profile = self.segment, self.encoding.profile
        frames = segment.index_digest, segment.frames, segment.clip
        scoring = self.vmaf_step, self.framing, _METHOD_VERSION
        name = digest(*frames, profile.settings(), self.encoding.program.version, *scoring)
        return self.cache / f"{name}.{profile.container}"

    @property
    def inputs_path(self) -> Path:
        """The frames that are kept for the model, which runs in the main process."""
        return self.video_path.with_suffix(".npz")


class RawSegment(NamedTuple):
    """A segment as the encoder gets it."""

    path: Path
    source_frames: list[int]
    source: Appearance
    picture: OutputPicture


def make_reference(task: TrialTask, report: Reporter) -> RawSegment:
    segment, fps = task.segment, task.encoding.profile.fps
    with (
        watched_source(segment.path, report, fps or DEFAULT_IMAGE_RATE) as source,  # as `transcode` does
        contextlib.closing(index_of(source, task.index_dir)) as index,
    ):
        timeline = plan_timeline(index, fps, segment.frames)
        encoder = VideoEncoder(source, index, timeline, task.encoding)
        picture = encoder.encode.picture
        path = task.scratch / f"{digest(segment.index_digest, segment.frames, fps, picture)}.nut"
        with claim(path) as temporary:
            if not path.exists():
                encoder.write_raw(temporary, report)
                with contextlib.closing(LocalFile(temporary)) as raw:
                    written = scan_fully(raw)
                publish_with_index(temporary, path, written, os.fspath(task.scratch))
    return RawSegment(path, list(timeline.source_frames), encoder.encode.source.appearance, picture)


def digest(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, default=repr).encode()).hexdigest()[:32]
