"""Decodes a video from start to end with no help from its index, as the truth to hold that against."""

import contextlib
from array import array
from collections.abc import Callable, Generator
from typing import NamedTuple

from vidprep.index.base import VideoInfo
from vidprep.media.decode import DecodedFrame, Decoder, PacketRejected, frame_checksum
from vidprep.media.demux import Demuxer
from vidprep.media.shape import Shape, shape_of
from vidprep.storage.source import ByteSource

_HIDDEN, _SHOWN = 0, 1


class Linear(NamedTuple):
    checksums: "array[int]"
    shapes: dict[Shape, int]  # the frame at which each is first seen


def decode_linearly(source: ByteSource, info: VideoInfo, report: Callable[[float], None]) -> Linear | None:
    """None as soon as the decoder complains."""
    linear = Linear(array("q"), {})
    try:
        with contextlib.closing(_frames(source, info)) as frames:
            for frame in frames:
                if frame.is_corrupt:
                    return None
                if frame.pts != _HIDDEN:
                    linear.shapes.setdefault(shape_of(frame), len(linear.checksums))
                    linear.checksums.append(frame_checksum(frame))
                    report(min(1.0, len(linear.checksums) / info.frame_count))
    except PacketRejected:
        return None
    return linear


def _frames(source: ByteSource, info: VideoInfo) -> Generator[DecodedFrame, None, None]:
    decoder = Decoder(info.setup)
    with Demuxer(source, info.stream_index) as demuxer:
        for packet in demuxer.packets():
            tag = _HIDDEN if packet.is_hidden else _SHOWN
            yield from decoder.decode(packet.data, tag, packet.is_keyframe, packet.side_data)
    yield from decoder.drain()
