"""The index as its users see it, whether it was just scanned or is paged in from a file.

A *picture* is what the decoder is fed at once, and its *position* is its place in decode order.
A *frame* is a picture that is shown, and its *number* is its place in display order.
"""

import abc
import bisect
import functools
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vidprep.media.format import Appearance, DecoderSetup

if TYPE_CHECKING:
    from vidprep.index.audio import AudioIndex

NO_FRAME = -1
SCAN_REVISION = 1  # raised when a fault in scanning is mended; see index/outdated.py

# Picture.flags
OUTPUT = 1  # the decoder gives a frame for it, though an edit list may hide that
CODED = 2  # it is decoded, rather than only showing an earlier picture
LEADING = 4  # stored after its keyframe but shown before it, and in need of the GOP before
REFERENCED = 8  # a later picture of its GOP needs it
CONTINUED = 16  # its frame is whole only with the next picture, such as a second field
DAMAGED = 32  # a picture that it refers to is lost, or the decoder reported damage while indexing
MARKED = 64  # the container calls its packet a keyframe, rightly or not, and the decoder must be told


class Picture(NamedTuple):
    offset_bytes: int
    size_bytes: int
    crc: int
    flags: int
    keyframe_position: int  # its own, for a keyframe
    frame_number: int
    parameters_id: int  # a place in `VideoInfo.parameter_sets`
    references: tuple[int, ...]  # positions; what those refer to is needed as well


class Frame(NamedTuple):
    position: int
    pts: int  # the container's own time, unless `Timing.repaired`
    checksum: int  # of the decoded samples if `VideoInfo.decoded`, else 0
    source_frame: int  # which frame of its source this is, if vidprep wrote the video; else its own number


@dataclass(frozen=True, slots=True)
class Timing:
    time_base: Fraction  # seconds a tick
    start_pts: int
    end_pts: int  # when the last frame leaves the screen
    rate: Fraction  # nominal frames a second
    even: bool  # all frames last equally many ticks
    repaired: bool  # the container's times were missing, repeated or out of order

    @property
    def duration_seconds(self) -> Fraction:
        return (self.end_pts - self.start_pts) * self.time_base

    @property
    def slack_ticks(self) -> Fraction:
        """How late a frame's time may have been stored, by rounding it to the container's clock."""
        return Fraction(0) if self.even else min(Fraction(1, 2), Fraction(1, 2000) / self.time_base)


@dataclass(frozen=True, slots=True)
class VideoInfo:
    container: str
    stream_index: int
    is_default_stream: bool
    audio_streams: int
    frame_count: int
    picture_count: int
    setup: DecoderSetup
    appearance: Appearance
    timing: Timing
    parameter_sets: tuple[bytes, ...]
    direct: bool  # each picture is one byte range of the file, so reading needs no demuxer
    decoded: bool  # the frames were counted by decoding, and have checksums
    revision: int = 0  # the `SCAN_REVISION` that made it


class Costs(NamedTuple):
    """The pictures that the reader decodes for one frame."""

    max_pictures: int
    mean_pictures: float


@dataclass(frozen=True, slots=True)
class Provenance:
    """How vidprep made a video."""

    source_fingerprint: str
    source_path_digest: str
    settings: dict[str, object]
    ffmpeg_version: str
    source_facts: dict[str, object] | None = None  # for the output manifest, in case its row is lost


class Index(abc.ABC):
    info: VideoInfo
    provenance: Provenance | None = None

    @abc.abstractmethod
    def picture(self, position: int) -> Picture: ...

    @abc.abstractmethod
    def frame(self, frame_number: int) -> Frame: ...

    @abc.abstractmethod
    def costs(self) -> Costs: ...

    @abc.abstractmethod
    def keyframes(self) -> list[int]:
        """The numbers of the frames at which decoding can start."""

    @abc.abstractmethod
    def pts_in(self, frames: range) -> NDArray[np.int64]:
        """Of consecutive frames, at a cost that does not depend on the video's length."""

    def audio(self) -> "AudioIndex | None":
        """The index of the sound, if this one holds it. Those of release 0.1 do not."""
        return None

    def all_pts(self) -> NDArray[np.int64]:
        return self.pts_in(range(self.info.frame_count))

    def pts_at(self, frame_number: int) -> int:
        """A frame's pts. The number after the last gives the end of the video."""
        is_end = frame_number == self.info.frame_count
        return self.info.timing.end_pts if is_end else self.frame(frame_number).pts

    def frames_before(self, pts: int) -> int:
        """How many frames have an earlier pts, by binary search."""
        return bisect.bisect_left(range(self.info.frame_count), pts, key=self.pts_at)

    def keyframes_in(self, frames: range) -> list[int]:
        first, end = (bisect.bisect_left(self._keyframes, each) for each in (frames.start, frames.stop))
        return self._keyframes[first:end]

    @functools.cached_property
    def _keyframes(self) -> list[int]:
        return self.keyframes()

    def prefetch(self, frame_numbers: Iterable[int]) -> None:  # noqa: B027
        """A hint that these frames are about to be planned."""

    @abc.abstractmethod
    def close(self) -> None: ...
