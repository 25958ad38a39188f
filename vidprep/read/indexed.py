"""An open video file: its source, index, cursor and sound, and all that the index tells."""

import contextlib
import math
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from numbers import Real
from typing import Any, Literal, Self, SupportsIndex, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vidprep.errors import (
    FrameRangeError,
    IndexFormatError,
    NoAudioError,
    StaleIndexError,
    UnreadableVideoError,
    UsageError,
    warn,
)
from vidprep.index.audio_scan import scan_audio
from vidprep.index.base import Index
from vidprep.index.lookup import find_index, resolve_index_dir
from vidprep.index.scan import MisleadingTimes, scan, scan_for_reading
from vidprep.index.times import frames_at_rate, ticks_at
from vidprep.media.audio_demux import no_audio
from vidprep.read.audio import AudioReader, check_audio_format, sample_count
from vidprep.read.cursor import Cursor
from vidprep.read.plan import Cost, cost_of
from vidprep.read.requests import frame_numbers_of
from vidprep.storage.locations import StrPath, absolute, has_lost_secrets
from vidprep.storage.objects import Location, as_source, lasting_location
from vidprep.storage.pickling import Unavailable
from vidprep.text import parse_rate

_Result = TypeVar("_Result")

_SILENCE_RATE = 16000
_FRAMES_WORTH_A_SEARCH = 1024  # reading this many timestamps costs about as much as one binary search


class IndexedVideo:
    """The part of `Video` that knows nothing of pixels. It survives forks, pickling and a stale index."""

    def __init__(
        self,
        path: Location,
        *,
        threads: int,
        index_dir: StrPath | None,
        stream: int | None,
        index: Index | None = None,
    ) -> None:
        if not isinstance(threads, int | np.integer) or threads < 1:
            raise UsageError(f"threads={threads!r} is not valid", "give 1 or more")
        index_dir = resolve_index_dir(index_dir)
        self._source = as_source(path)
        self.path = str(self._source.name)
        self._location = lasting_location(path)
        # What a pickle opens it with again. Subclasses add theirs.
        self._options: dict[str, Any] = {
            "threads": int(threads),
            "index_dir": index_dir and absolute(index_dir),
            "stream": stream,
        }
        try:
            stored = index or find_index(self._source, index_dir, stream)
            self._index: Index = stored or scan_for_reading(self._source, stream)
        except BaseException:
            self._source.close()
            raise
        self.is_indexed, self._keeps_index = stored is not None, index is not None
        self._pts: NDArray[np.int64] | None = None
        self._audio: AudioReader | None = None
        self._closed = False
        self._start_in_this_process()
        _videos.add(self)

    def __len__(self) -> int:
        """The number of frames."""
        return self._index.info.frame_count

    def frames_at(self, seconds: ArrayLike) -> NDArray[np.intp]:
        """The numbers of the frames on screen at these times.

        A float32 time finds its frame, while one that was rounded down to milliseconds finds the frame
        before.

        Args:
            seconds: Counted from the first frame; one time, or an array of them.

        Raises:
            FrameRangeError: A time is outside the video.
        """
        try:
            times = np.asarray(seconds, np.float64)
        except (TypeError, ValueError):
            raise UsageError(f"{seconds!r} is no time", "give numbers of seconds", path=self.path) from None
        outside = ~((times >= 0) & (times < self.duration))
        if outside.any():
            raise FrameRangeError(
                f"{times[outside].flat[0]} s is outside the video",
                f"times run from 0 up to, but not including, {self.duration} s",
                path=self.path,
            )
        ticks = ticks_at(self._index.info.timing, times)
        if self._pts is None and times.size * _FRAMES_WORTH_A_SEARCH < len(self):
            found = self._using_index(lambda: [self._index.frames_before(int(t) + 1) for t in ticks.flat])
            return np.array(found, np.intp).reshape(times.shape) - 1
        return np.searchsorted(self._all_pts(), ticks, side="right") - 1

    def frames_at_rate(self, fps: float | str | Fraction) -> list[int]:
        """The numbers of the frames on screen at 0, 1/fps, 2/fps… seconds.

        Args:
            fps: A number, or text such as "30000/1001".

        Raises:
            FrameRangeError: Gaps between the frames would be filled with hours of copies.

        Note: Gaps and clock jumps
            A clock that jumps forwards looks like a screen recording that holds a frame, so the gap is kept,
            and is filled with copies of the frame before it. So it is in `stream(fps=)`, `transcode --fps`,
            `extract --fps -o -` and the `fps:` pattern. Copies of frames that last over a second give a
            warning from 1,000, or if a frame lasts 5 minutes and they are half of the result. Over 120,000 of
            one frame, or 1,000,000 in all, are an error. To be rid of gaps, choose frames by number, or cut
            the video with `transcode --segment 10s`.
        """
        rate, remedy = parse_rate(fps, "fps"), "choose frames by their numbers or `timestamps`"
        return frames_at_rate(self._all_pts(), self._index.info.timing, rate, remedy, self.path)

    def times_of(self, frame_numbers: Iterable[SupportsIndex]) -> NDArray[np.float64]:
        """The `timestamps` of only these frames, which costs no more in a long video than in a short one.

        Args:
            frame_numbers: As for `get_batch`.
        """
        numbers = self._frame_numbers(frame_numbers)
        return self._seconds(self._using_index(lambda: [self._index.frame(each).pts for each in numbers]))

    def cost(self, frame_numbers: Iterable[SupportsIndex]) -> Cost:
        """The pictures and bytes that `get_batch` needs for these frames, found without decoding.

        Args:
            frame_numbers: As for `get_batch`.

        Note: What a frame needs
            - H.264: the reference pictures from its keyframe up to it.
            - HEVC and AV1: the pictures that it may refer to, and theirs. AV1 whose keyframes are all hidden
              (libaom's `enable-keyframe-filtering=2`) is decoded from its start.
            - Other codecs, interlaced H.264, layered streams, and whatever the parsers do not model:
              everything from a keyframe.

            MPEG-TS, MPEG-PS and Ogg are read through a demuxer, which is slower. The cost is that of a first
            read: small steps forwards keep their decoder. So do repeated reads in a GOP of over 50 pictures,
            for at most 8 decoders in a process, since each holds its pictures in memory.
        """
        numbers = self._frame_numbers(frame_numbers)
        return self._using_index(lambda: cost_of(self._index, numbers))

    def get_audio(
        self,
        start: float = 0.0,
        end: float | None = None,
        *,
        rate: int | None = None,
        channels: int | None = None,
        missing: Literal["error", "silence"] = "error",
    ) -> NDArray[np.float32]:
        """The sound between two times, as float32 of channels x round((end - start) * rate) samples.

        It is on the frames' clock: the encoder's delay is removed, and there is silence before a late start,
        in gaps, and after the end. Of several tracks, it is the default one, or else the first.

        Args:
            start: Seconds from the first frame, as in `timestamps`.
            end: Seconds from the first frame. By default, `duration`.
            rate: Resample to this many samples a second. By default, the file's own `audio_rate`.
            channels: Mix to this many; 1 gives the mean of stereo. By default, the file's own.
            missing: For a video without sound, "silence" gives zeros, by default mono at 16 kHz.

        Raises:
            NoAudioError: The video has no sound, and `missing` is "error".
            FrameRangeError: `start` is after the end of both the frames and the sound.

        Note: Accuracy and cost
            The sound is within 2 ms of where the file's timestamps put it. Its samples are those of a decode
            from the start, except for the random noise that AAC and AC-3 add. With an index, a window costs
            its own packets and a few before them. Without one, or with one from release 0.1, the first window
            after each opening scans the whole track; `vidprep index --overwrite` renews such an index, and so
            does `pack` if it lies beside its video. WMA, ADPCM and sound whose rate changes midway are not
            read: convert them with `transcode`.
        """
        end = self.duration if end is None else end
        if not all(isinstance(each, Real) and math.isfinite(each) for each in (start, end)):
            raise UsageError(f"{start!r} to {end!r} is no span", "give numbers of seconds", path=self.path)
        if missing not in ("error", "silence"):
            raise UsageError(f"missing={missing!r} is not valid", "give 'error' or 'silence'")
        start, end, audio = float(start), float(end), self._audio_or_none()
        last = max(self.duration, audio.end_seconds if audio else 0)
        if not 0 <= start <= last:
            remedy = f"times run from 0 to {last:g} s"
            raise FrameRangeError(f"{start} s is outside the video", remedy, path=self.path)
        if end < start:
            raise UsageError(
                f"end={end} is before start={start}", "give an end, not a length", path=self.path
            )
        if audio:
            return self._using_index(lambda: self._open_audio().read(start, end, rate, channels))
        if missing == "error":
            raise no_audio(self.path)
        check_audio_format(rate, channels)
        return np.zeros((channels or 1, sample_count(start, end, rate or _SILENCE_RATE)), np.float32)

    @property
    def has_audio(self) -> bool:
        """Whether the file has sound. Unless its index covers the sound, the first use scans that."""
        return self._audio_or_none() is not None

    @property
    def audio_rate(self) -> int | None:
        """The sound's samples a second, or None without sound."""
        return audio.info.rate if (audio := self._audio_or_none()) else None

    @property
    def timestamps(self) -> NDArray[np.float64]:
        """When each frame appears, in seconds from the first.

        They only rise, and are the container's own, with these repairs:

        - Frames with no timestamp, as in MPEG-PS and TS, or with one that contradicts its neighbours, get
          equal steps between those. If the rate varies, missing times are guesses, and a scan warns.
        - Above 1000 fps in Matroska and FLV, frames get the constant rate that fits every timestamp, or else
          are spread over their millisecond.
        - A clock that wraps or jumps back, as in joined recordings, carries on from where it was.
        """
        return self._seconds(self._all_pts())

    @property
    def keyframes(self) -> list[int]:
        """The numbers of the frames at which decoding can start."""
        return self._using_index(lambda: self._index.keyframes())

    @property
    def source_frames(self) -> list[int]:
        """For a video that `transcode` wrote, which frame of its source each frame is."""
        return self._using_index(lambda: [self._index.frame(each).source_frame for each in range(len(self))])

    @property
    def duration(self) -> float:
        """Seconds until the last frame leaves the screen."""
        return float(self._index.info.timing.duration_seconds)

    @property
    def fps(self) -> float:
        """The nominal rate. It may vary, so look frames up with `frames_at` rather than multiplying.

        Gaps of 5 minutes or more are left out of it.
        """
        return float(self._index.info.timing.rate)

    @property
    def codec(self) -> str:
        return self._index.info.setup.codec

    @property
    def bit_depth(self) -> int:
        return self._index.info.appearance.bit_depth

    @property
    def pixel_aspect(self) -> Fraction:
        """The displayed width of a stored pixel over its height. `size=N` makes pixels square."""
        return self._index.info.appearance.upright_pixel_aspect

    def close(self) -> None:
        """Frees the file and the decoder."""
        with self._lock:
            self._closed = True
            self._cursor.close()
            self._index.close()
            self._source.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> tuple[str | bytes, dict[str, Any]]:
        return self._location or self._source.read(0, self._source.size_bytes), self._options

    def __setstate__(self, state: tuple[str | bytes, dict[str, Any]]) -> None:
        location, options = state
        if lost := next(filter(has_lost_secrets, (location, options["index_dir"])), None):
            Unavailable.replace(self, str(lost))
        else:
            type(self).__init__(self, location, **options)

    def _audio_or_none(self) -> AudioReader | None:
        try:
            return self._using_index(self._open_audio) if self._index.info.audio_streams else None
        except NoAudioError:  # a track with no packets
            return None

    def _open_audio(self) -> AudioReader:
        if self._audio is None:
            index, timing = self._index, self._index.info.timing
            audio = index.audio() or scan_audio(self._source, index)
            self._audio = AudioReader(self._source, audio, timing.start_pts * timing.time_base)
        return self._audio

    def _new_cursor(self) -> Cursor:
        return Cursor(self._source, self._index, self._options["threads"])

    @contextlib.contextmanager
    def _own_cursor(self) -> Iterator[Callable[[], Cursor]]:
        """A cursor for one iterator. It is replaced when the video's own is, after a fork or a rescan."""
        cursors: dict[Cursor, Cursor] = {}

        def current() -> Cursor:
            if self._cursor not in cursors:
                cursors.clear()
                cursors[self._cursor] = self._new_cursor()
            return cursors[self._cursor]

        is_exiting = sys.is_finalizing  # bound now, since module globals are cleared at exit
        try:
            yield current
        finally:
            for cursor in () if is_exiting() else cursors.values():
                cursor.close()

    def _seconds(self, pts: ArrayLike) -> NDArray[np.float64]:
        timing = self._index.info.timing
        ticks = (np.asarray(pts, np.int64) - timing.start_pts).astype(np.float64)
        return ticks * timing.time_base.numerator / timing.time_base.denominator

    def _start_in_this_process(self) -> None:
        self._lock = threading.RLock()
        self._cursor = Cursor(self._source, self._index, self._options["threads"])

    def _using_index(self, action: Callable[..., _Result], *arguments: object) -> _Result:
        """Runs `action` under the lock. An index is read lazily, so it may prove damaged only now."""
        with self._lock:
            if self._closed:
                raise UsageError("the video is closed", "open it again", path=self.path)
            while True:
                try:
                    return action(*arguments)
                except IndexFormatError as error:
                    if self._keeps_index:
                        raise StaleIndexError(
                            "it no longer matches its index", "restore the file that holds it", path=self.path
                        ) from error
                    warn(error.cause, error.remedy, path=error.path, stacklevel=3)
                    self._rescan(decode=False)
                except MisleadingTimes:
                    self._rescan(decode=True)

    def _rescan(self, *, decode: bool) -> None:
        index = scan(self._source, self._options["stream"], decode=decode)
        if index.info.frame_count != len(self):
            raise UnreadableVideoError(
                f"it shows {index.info.frame_count} frames, not {len(self)}",
                "run `vidprep index --overwrite` on it and open it again",
                path=self.path,
            )
        self._index.close()
        self._index, self._pts, self._audio, self.is_indexed = index, None, None, False
        self._cursor = Cursor(self._source, index, self._options["threads"])

    def _all_pts(self) -> NDArray[np.int64]:
        if self._pts is None:
            self._pts = self._using_index(lambda: self._index.all_pts())
        return self._pts

    def _frame_numbers(self, keys: Iterable[Any]) -> list[int]:
        return frame_numbers_of(keys, len(self), self.path)


class FrameTimes:
    """The `timestamps` of consecutive frames, each looked up only when `bisect` or a caller asks for it."""

    def __init__(self, video: IndexedVideo, frames: range) -> None:
        self._video, self._frames = video, frames

    def __len__(self) -> int:
        return len(self._frames)

    def __getitem__(self, place: int) -> float:
        video = self._video
        pts = video._using_index(lambda: video._index.pts_at(self._frames[place]))
        timing = video._index.info.timing
        return float(pts - timing.start_pts) * timing.time_base.numerator / timing.time_base.denominator

    def array(self) -> NDArray[np.float64]:
        video = self._video
        if video._pts is None and 2 * len(self) <= len(video):
            return video._seconds(video._using_index(lambda: video._index.pts_in(self._frames)))
        return video._seconds(video._all_pts()[self._frames.start : self._frames.stop])


def _restart_videos() -> None:
    # Another thread of the parent may have held a lock, or been halfway through a read.
    for video in list(_videos):
        video._start_in_this_process()


_videos: weakref.WeakSet[IndexedVideo] = weakref.WeakSet()
os.register_at_fork(after_in_child=_restart_videos)
