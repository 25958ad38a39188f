"""What the model is fed of a trial, and of its source at the source's own resolution."""

import contextlib
import os
import zlib
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path

import numpy as np

from vidprep.advise.measure.reference import Framing, RawSegment, TrialTask, digest
from vidprep.advise.measure.sample import SampledSegment
from vidprep.drift.framing import Region, centre_squares, model_input, unpadded
from vidprep.encode.picture import OutputPicture
from vidprep.encode.reference import Reference
from vidprep.jobs.worker import Reporter
from vidprep.media.appearance import RANGE_FULL, RANGE_LIMITED
from vidprep.media.pixels import Pixels
from vidprep.read.cursor import Cursor
from vidprep.read.sources import index_of, watched_source
from vidprep.read.view import converter_for
from vidprep.storage.atomic import claim, publish
from vidprep.storage.source import LocalFile


def drift_frames(segment: SampledSegment, count: int, step: int) -> range:
    """Of a trial's `count` frames. They start anywhere, or keyframes would have more than their share."""
    offset = zlib.crc32(f"{segment.fingerprint} {segment.frames.start}".encode())
    return range(offset % min(step, count), count, step)


def trial_inputs(
    path: Path, numbers: Sequence[int], reference: RawSegment, framing: Framing
) -> Iterator[Pixels]:
    picture = reference.picture
    region = _shrunk(centre_squares(reference.source, picture)[1], framing.coverage)
    for frame in read_trial(path, numbers, picture):
        yield model_input(unpadded(frame, picture), region, framing.side)


def source_inputs(task: TrialTask, reference: RawSegment, framing: Framing, report: Reporter) -> Pixels:
    """For every frame of the reference. Candidates of all sizes share them."""
    picture, source = reference.picture, reference.source
    region = _shrunk(centre_squares(source, picture)[0], framing.coverage)
    is_filtered = picture.tone_mapped or picture.deinterlaced
    filters = is_filtered and (picture.tone_mapped, picture.deinterlaced, picture.pixel_format)
    frames = task.segment.index_digest, reference.source_frames, source
    path = task.scratch / f"{digest(*frames, filters, region, framing.side)}.npy"
    with claim(path) as temporary:
        if not path.exists():
            pixels = _source_pixels(task, reference.source_frames, report)
            with temporary.open("wb") as file:
                np.save(file, [model_input(each, region, framing.side) for each in pixels])
            publish(temporary, path)
    inputs: Pixels = np.load(path, mmap_mode="r")
    return inputs


def read_trial(
    path: Path, numbers: Sequence[int], picture: OutputPicture, size: tuple[int, int] | None = None
) -> Iterator[Pixels]:
    """As RGB, at `size` (height, width). The file has no colour tags, so `picture` gives them."""
    with (
        contextlib.closing(LocalFile(path)) as file,
        contextlib.closing(index_of(file, os.fspath(path.parent))) as index,
        contextlib.closing(Cursor(file, index)) as cursor,
    ):
        convert = converter_for(index.info.appearance, size, None, "uint8")
        for frame in cursor.stream(numbers):
            frame.colorspace = picture.matrix
            frame.color_range = RANGE_FULL if picture.full_range else RANGE_LIMITED
            yield convert(frame)


def _source_pixels(task: TrialTask, numbers: Sequence[int], report: Reporter) -> Iterator[Pixels]:
    with (
        watched_source(task.segment.path, report) as source,
        contextlib.closing(index_of(source, task.index_dir)) as index,
        contextlib.closing(Reference(source, index, task.encoding, report)) as reference,
    ):
        yield from reference.pixels(numbers)


def _shrunk(region: Region, share: Fraction) -> Region:
    across, down = (
        (region.right - region.left) * (1 - share) / 2,
        (region.bottom - region.top) * (1 - share) / 2,
    )
    return Region(region.left + across, region.top + down, region.right - across, region.bottom - down)
