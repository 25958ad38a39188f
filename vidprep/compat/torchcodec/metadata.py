"""Describes streams. Headers can be wrong, so a decoder's `_from_header` fields come from the stream too."""

import contextlib
import dataclasses
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from vidprep.compat.opening import location_like_peers, raising
from vidprep.compat.torchcodec.errors import DecoderError
from vidprep.index.base import Index
from vidprep.media.format import MATRIX_NAMES, PRIMARIES_NAMES, TRANSFER_NAMES
from vidprep.media.headers import read_header
from vidprep.storage.objects import as_source


@dataclasses.dataclass
class StreamMetadata:
    duration_seconds_from_header: float | None
    begin_stream_seconds_from_header: float | None
    bit_rate: float | None
    codec: str | None
    time_base: Fraction | None
    stream_index: int
    media_type: str


@dataclasses.dataclass
class AudioStreamMetadata(StreamMetadata):
    sample_rate: int
    num_channels: int
    sample_format: str
    duration_seconds: float
    begin_stream_seconds: float


@dataclasses.dataclass
class ContainerMetadata:
    duration_seconds_from_header: float | None
    bit_rate_from_header: float | None
    best_video_stream_index: int | None
    best_audio_stream_index: int | None
    streams: list[StreamMetadata]


def get_container_metadata(source: Any) -> ContainerMetadata:
    with raising(DecoderError), contextlib.closing(as_source(location_like_peers(source))) as file:
        header = read_header(file)
    streams = [
        StreamMetadata(
            each.duration_seconds,
            each.start_seconds,
            each.bit_rate,
            each.codec,
            each.time_base,
            number,
            each.kind,
        )
        for number, each in enumerate(header.streams)
    ]
    return ContainerMetadata(
        header.duration_seconds, header.bit_rate, header.best_video, header.best_audio, streams
    )


@dataclasses.dataclass(init=False, repr=False)
class VideoStreamMetadata:
    media_type: str
    stream_index: int
    codec: str
    width: int
    height: int
    pixel_format: str
    pixel_aspect_ratio: Fraction
    rotation: float | None
    color_space: str | None
    color_primaries: str | None
    color_transfer_characteristic: str | None
    time_base: Fraction
    bit_rate: float
    num_frames: int
    num_frames_from_content: int
    num_frames_from_header: int
    duration_seconds: float
    duration_seconds_from_header: float
    average_fps: float
    average_fps_from_header: float
    begin_stream_seconds: float
    begin_stream_seconds_from_content: float
    begin_stream_seconds_from_header: float
    end_stream_seconds: float
    end_stream_seconds_from_content: float

    def __init__(self, index: Index, on_rate: Callable[[], None]) -> None:
        self._index, self._on_rate = index, on_rate
        info, look, timing = index.info, index.info.appearance, index.info.timing
        self.media_type, self.stream_index, self.codec = "video", info.stream_index, info.setup.codec
        self.width, self.height = look.upright_size
        self.pixel_format, self.pixel_aspect_ratio = look.pixel_format, look.pixel_aspect
        self.rotation = (None, 90.0, -180.0, -90.0)[look.quarter_turns]
        self.color_space = None if look.matrix_is_guessed else MATRIX_NAMES.get(look.matrix, "gbr")
        self.color_primaries = PRIMARIES_NAMES.get(look.primaries)
        self.color_transfer_characteristic = TRANSFER_NAMES.get(look.transfer)
        self.time_base = timing.time_base
        self.num_frames = self.num_frames_from_content = self.num_frames_from_header = info.frame_count
        self.duration_seconds = self.duration_seconds_from_header = float(timing.duration_seconds)
        self.average_fps_from_header = float(info.frame_count / timing.duration_seconds)
        self.begin_stream_seconds = float(timing.start_pts * timing.time_base)
        self.begin_stream_seconds_from_content = self.begin_stream_seconds
        self.begin_stream_seconds_from_header = self.begin_stream_seconds
        self.end_stream_seconds = self.end_stream_seconds_from_content = float(
            timing.end_pts * timing.time_base
        )

    def __getattr__(self, name: str) -> float:
        """`bit_rate` reads the whole index, and `average_fps` may warn, so both wait until asked for."""
        if name == "average_fps":
            self._on_rate()
            return self.average_fps_from_header
        if name != "bit_rate":
            raise AttributeError(f"a video stream's metadata has no '{name}'")
        pictures = map(self._index.picture, range(self._index.info.picture_count))
        self.bit_rate = 8 * sum(each.size_bytes for each in pictures) / self.duration_seconds
        return self.bit_rate

    def __getstate__(self) -> dict[str, object]:
        return {"bit_rate": self.bit_rate, **self._fields()}

    def __repr__(self) -> str:
        return "".join(
            ["VideoStreamMetadata:\n", *(f"  {name}: {value}\n" for name, value in self._fields().items())]
        )

    def _fields(self) -> dict[str, object]:
        public = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return {"average_fps": self.average_fps_from_header, **public}
