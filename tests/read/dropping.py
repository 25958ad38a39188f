"""Drops packets from a clip, and tells what the reader then makes of each frame."""

import io
import random
from collections.abc import Container
from pathlib import Path

import av
from av.bitstream import BitStreamFilterContext

from tests.read.exactness import read_digests, stored_copy
from vidprep.errors import DamagedFrameError
from vidprep.index.damage import damaged_frames
from vidprep.index.scan import MisleadingTimes, scan, scan_for_reading
from vidprep.read.cursor import Cursor
from vidprep.storage.source import MemoryBytes

_FORMATS = {"mkv": "matroska", "ts": "mpegts", "m2v": "mpeg2video"}


def without(whole: Path, dropped: Container[int], suffix: str) -> MemoryBytes:
    """The clip in a container of this suffix, less the packets at these positions."""
    file = io.BytesIO()
    with av.open(whole) as source, av.open(file, "w", _FORMATS.get(suffix, suffix)) as target:
        original = source.streams.video[0]
        stream, codec = target.add_stream_from_template(original, opaque=True), original.codec_context.name
        # A muxer guesses the framing from its first packet, whose length can look like a start code.
        needs_start_codes = codec in ("h264", "hevc") and suffix in ("ts", codec)
        framing = BitStreamFilterContext(f"{codec}_mp4toannexb" if needs_start_codes else "null", original)
        for position, packet in enumerate(each for each in source.demux(original) if each.size):
            for framed in () if position in dropped else framing.filter(packet):
                framed.stream = stream
                target.mux(framed)
    return MemoryBytes(file.getvalue(), f"clip.{suffix}")


def outcomes(source: MemoryBytes) -> list[str | None]:
    """Each frame's digest, or None if it raises. Asserts that every way to read it agrees."""
    index = scan_for_reading(source)
    try:
        index.costs()
    except MisleadingTimes:
        index = scan(source, decode=True)
    numbers, cursor = range(index.info.frame_count), Cursor(source, index)

    def read(batch, keep_decoder=None):
        try:
            return read_digests(cursor, batch, keep_decoder)
        except DamagedFrameError:
            return None

    forwards = [(read([number], keep_decoder=True) or [None])[0] for number in numbers]
    assert all(forwards[each] is None for each in damaged_frames(index))
    cursor = Cursor(source, stored_copy(index))
    for number in random.Random(0).sample(numbers, len(numbers)):
        assert (read([number]) or [None])[0] == forwards[number], number
    sound = [number for number in numbers if forwards[number]]
    for batch in (sound, sound[::3]):
        assert read(batch) == [forwards[number] for number in batch]
    return forwards
