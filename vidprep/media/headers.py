"""What a container's header says of all its streams, without reading their packets."""

from fractions import Fraction
from typing import Any, NamedTuple

import av

from vidprep.media.demux import open_container
from vidprep.storage.source import ByteSource

FFMPEG_MAJOR_VERSION: int = av.library_versions["libavcodec"][0] - 54  # the one that PyAV decodes with


class StreamHeader(NamedTuple):
    kind: str  # "video", "audio", "subtitle"…
    codec: str | None
    time_base: Fraction | None
    start_seconds: float | None
    duration_seconds: float | None
    bit_rate: int | None


class ContainerHeader(NamedTuple):
    duration_seconds: float | None
    bit_rate: int | None
    best_video: int | None  # FFmpeg's choice among `streams`
    best_audio: int | None
    streams: list[StreamHeader]


def read_header(source: ByteSource) -> ContainerHeader:
    with open_container(source, quick=False) as container:
        video, audio = (getattr(container.streams.best(kind), "index", None) for kind in ("video", "audio"))
        seconds = container.duration and container.duration / av.time_base
        return ContainerHeader(
            seconds, container.bit_rate, video, audio, list(map(_header_of, container.streams))
        )


def _header_of(stream: Any) -> StreamHeader:
    context, base = stream.codec_context, stream.time_base
    start, duration = (
        None if None in (each, base) else float(each * base) for each in (stream.start_time, stream.duration)
    )
    codec, bit_rate = (context.codec.canonical_name, context.bit_rate) if context else (None, None)
    return StreamHeader(stream.type, codec, base, start, duration, bit_rate)
