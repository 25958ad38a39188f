"""Compares the samples that a cursor gives with those of a decode from start to end."""

import hashlib
import random
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

from tests.clips import linear_frames
from vidprep.errors import VidprepError
from vidprep.index.base import MARKED, Index
from vidprep.index.file_format import open_stored, serialise
from vidprep.index.scan import MisleadingTimes, scan, scan_for_reading
from vidprep.media.pixels import rescale
from vidprep.read.cursor import Cursor
from vidprep.storage.source import ByteSource, MemoryBytes


def digest(frame: av.VideoFrame) -> str:
    """Of the visible samples, before any conversion."""
    if not frame.format.is_planar:
        return hashlib.sha256(
            rescale(frame, frame.width, frame.height, "rgba").to_ndarray().tobytes()
        ).hexdigest()
    sample_type = np.uint16 if frame.format.components[0].bits > 8 else np.uint8
    planes = (
        np.frombuffer(each, sample_type).reshape(each.height, -1)[:, : each.width] for each in frame.planes
    )
    return hashlib.sha256(b"".join(each.tobytes() for each in planes)).hexdigest()


def linear_digests(path: Path, stream: int | None = None) -> list[str]:
    return [digest(frame) for frame in linear_frames(path, stream)]


def read_digests(cursor: Cursor, numbers: list[int], keep_decoder: bool | None = None) -> list[str]:
    digests = {}
    cursor.read(
        numbers, lambda number, frame: digests.update({number: digest(frame)}), keep_decoder=keep_decoder
    )
    return [digests[number] for number in numbers]


def stored_copy(index: Index) -> Index:
    stored = open_stored(MemoryBytes(serialise(index, "0" * 32), "copy.vpidx"))
    assert stored is not None
    return stored


def assert_skim_is_a_scan(source: ByteSource) -> None:
    def outcome(make):
        try:
            index = make(source)
            pictures = map(index.picture, range(index.info.picture_count))
            # FFmpeg marks packets by more than the table, and a decoder of these codecs does not care.
            pictures = [each._replace(flags=each.flags | MARKED) for each in pictures]
            return index.info, pictures, [index.frame(each) for each in range(index.info.frame_count)]
        except (VidprepError, MisleadingTimes) as error:
            return repr(error)

    assert outcome(scan_for_reading) == outcome(scan), source.name


def access_orders(count: int, rng: random.Random) -> Iterator[list[int]]:
    """Requests as users make them: single frames, walks in both directions, clips and scattered batches."""
    yield [count - 1]
    yield [0]
    for stride in (1, 2, 3, 7, -1, -5):
        first = rng.randrange(count)
        yield from ([number] for number in range(first, count if stride > 0 else -1, stride)[:20])
    for stride in (1, 4):
        first = rng.randrange(count)
        for start in range(first, count, 6 * stride)[:3]:
            yield list(range(start, count, stride)[:6])
    for _ in range(6):
        yield rng.choices(range(count), k=rng.randint(2, 8))
