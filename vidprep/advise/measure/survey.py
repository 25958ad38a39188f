"""What a worker finds out about one sampled file."""

import contextlib
import hashlib
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from vidprep.datasets.clips import frames_in
from vidprep.datasets.manifests.manifest import Span
from vidprep.errors import FrameRangeError
from vidprep.index.base import Index
from vidprep.index.file_format import serialise
from vidprep.index.identity import identify, is_current
from vidprep.index.lookup import save_index
from vidprep.index.scan import scan_fully
from vidprep.jobs.worker import Reporter
from vidprep.media.audio_demux import convertible_tracks
from vidprep.media.format import Appearance
from vidprep.read.sources import Watched, watched_source, whole_stored_index
from vidprep.storage.fingerprint import fingerprint
from vidprep.storage.locations import is_url


@dataclass(frozen=True, slots=True)
class SurveyTask:
    path: str
    spans: Sequence[Span | None]
    index_dir: str | None  # the user's
    spare_index_dir: str  # ours, so that nothing is written beside the sources


@dataclass(frozen=True, slots=True)
class FileFacts:
    path: str
    fingerprint: str
    index_digest: str  # so of every picture's CRC and time
    index_dir: str | None  # where its index is found
    size_bytes: int
    codec: str
    appearance: Appearance
    rate: Fraction
    frame_bytes: NDArray[np.float32]
    seconds: float
    audio_codecs: Sequence[str]
    clips: Sequence[range]  # all of it, unless a manifest names parts
    clip_errors: Sequence[str]


def survey_file(task: SurveyTask, report: Reporter) -> FileFacts:
    with watched_source(task.path, report) as source:
        index, index_dir = _local_index(task, source)
        with contextlib.closing(index):
            info = index.info
            audio_codecs = list(convertible_tracks(source).values()) if info.audio_streams else ()
            return FileFacts(
                task.path,
                fingerprint(source),
                hashlib.sha256(serialise(index, "")).hexdigest(),
                index_dir,
                source.size_bytes,
                info.setup.codec,
                info.appearance,
                info.timing.rate,
                _frame_bytes(index),
                float(info.timing.duration_seconds),
                audio_codecs,
                *_clips(task, index),
            )


def _local_index(task: SurveyTask, source: Watched) -> tuple[Index, str | None]:
    """With its folder. Every trial and every timed read opens the index again, so it is on this machine."""
    for index_dir in (task.index_dir, task.spare_index_dir):
        if not (stored := whole_stored_index(source, index_dir)):
            continue
        if not is_current(stored, source):
            stored.close()
        elif source.is_remote or is_url(index_dir or ""):
            save_index(stored, source, task.spare_index_dir, identity=stored.identity)
            return stored, task.spare_index_dir
        else:
            return stored, index_dir
    source.download()
    identity, scanned = identify(source), scan_fully(source)
    save_index(scanned, source, task.spare_index_dir, identity=identity)
    return scanned, task.spare_index_dir


def _clips(task: SurveyTask, index: Index) -> tuple[list[range], list[str]]:
    """A row that holds no frame fails alone, as it does in `transcode`."""
    clips, errors = [], []
    for span in task.spans:
        try:
            with warnings.catch_warnings(action="ignore"):  # of a clip that ends early
                clips.append(frames_in(span, index, task.path))
        except FrameRangeError as error:
            errors.append(str(error))
    if not clips:
        raise FrameRangeError(errors[0])
    return list(dict.fromkeys(clips)), errors


def _frame_bytes(index: Index) -> NDArray[np.float32]:
    """With each keyframe's bytes spread over its GOP, since they tell nothing about that moment."""
    count = index.info.frame_count
    sizes = np.array(
        [index.picture(index.frame(each).position).size_bytes for each in range(count)], np.float32
    )
    keyframes = index.keyframes()
    for first, end in zip(keyframes, [*keyframes[1:], count], strict=False):
        share, sizes[first] = sizes[first] / (end - first), 0
        sizes[first:end] += share
    return sizes
