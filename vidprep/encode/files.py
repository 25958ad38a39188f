"""Encodes one video in this process, for measurements that need a file as `transcode` would write it."""

import contextlib
from pathlib import Path

from vidprep.encode.profile import Profile
from vidprep.encode.program import settle_encoder
from vidprep.encode.timeline import plan_timeline
from vidprep.encode.video import Encoding, VideoEncoder, attach_index
from vidprep.machine import usable_cpus
from vidprep.read.sources import index_of, watched_source


def encode_file(location: str, output: Path, profile: Profile, max_frames: int | None = None) -> None:
    """The output is checked and indexed, but neither staged nor entered in an output manifest."""
    encoding = Encoding(*settle_encoder(profile, None), usable_cpus())
    with watched_source(location, lambda: None) as source:
        source.download()
        with contextlib.closing(index_of(source, None)) as index:
            timeline = plan_timeline(index, profile.fps, range(index.info.frame_count)[:max_frames])
            written = VideoEncoder(source, index, timeline, encoding).write(output, lambda share: None)
    attach_index(output, output, written, None)
