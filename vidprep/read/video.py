"""The reader."""

import contextlib
import os
import threading
import warnings
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any, Self, SupportsIndex, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from vidprep.errors import (
    FrameRangeError,
    IndexFormatError,
    StaleIndexError,
    UnreadableVideoError,
    UsageError,
    VidprepWarning,
)
from vidprep.index.model import Index
from vidprep.index.scan import MisleadingTimes, scan, scan_for_reading
from vidprep.index.store import find_index, resolve_index_dir
from vidprep.index.times import frames_at, frames_at_rate
from vidprep.media.decode import DecodedFrame
from vidprep.media.format import UNTAGGED_MATRICES
from vidprep.media.geometry import Crop as Crop
from vidprep.media.geometry import View, composed
from vidprep.media.pixels import Converter, Pixels
from vidprep.read.ahead import ahead, chunked, read_chunk
from vidprep.read.cache import FrameCache, FrameStore, read_through
from vidprep.read.cursor import Cursor
from vidprep.read.plan import Cost, cost_of
from vidprep.read.requests import Targets, check_out, frame_number_of, frame_numbers_of
from vidprep.read.view import Extent, converter_for, cropped
from vidprep.storage.locations import absolute
from vidprep.storage.objects import Location, as_source, lasting_location
from vidprep.storage.source import StrPath
from vidprep.text import parse_rate

_Result = TypeVar("_Result")

# Iterating plans several frames at once, and holds them decoded.
_MOST_HELD_FRAMES, _MOST_HELD_PIXELS = 32, 1 << 24


class Video:
    """Random access to the frames of a video, as RGB arrays of height x width x 3.

    Frame N is the Nth picture that a decode from start to end shows. A video can be pickled, used after
    a fork, and shared by threads, which then take turns.

    Args:
        path: The video file; or its bytes, or a file object opened for reading them.
        size: Resize so that the shorter side has this length, or to exactly (height, width).
        crop: After resizing, keep the central square or (height, width), or (top, left, height, width).
        dtype: uint8; or uint16 (0 to 65535) or float32 (0 to 1), which keep a deep video's precision.
        threads: Decoder threads. One is best when several workers read at once.
        cache: Bytes of recently read frames to keep.
        index_dir: Where `vidprep index --index-dir` put the index. Defaults to VIDPREP_INDEX_DIR.
        stream: The stream's index in the container. Defaults to FFmpeg's choice.
        untagged_matrix: "bt601" or "bt709", for a video with no colour tag. Defaults to a guess by its size.
        index: For vidprep's own use: an index known to be this video's, which no scan then replaces.
    """

    device = "cpu"
    decoded_by = "cpu"  # or "nvdec"
    fallback_reason: str | None = None  # why not, if a GPU was asked for

    def __init__(
        self,
        path: Location,
        *,
        size: Extent | None = None,
        crop: Extent | None = None,
        dtype: DTypeLike = "uint8",
        threads: int = 1,
        cache: int = 0,
        index_dir: StrPath | None = None,
        stream: int | None = None,
        untagged_matrix: str | None = None,
        index: Index | None = None,
    ) -> None:
        if not isinstance(threads, int | np.integer) or threads < 1:
            raise UsageError(f"threads={threads!r} is not valid; give 1 or more")
        if not isinstance(cache, int | float | np.number | None) or (cache or 0) < 0 or cache is True:
            raise UsageError(f"cache={cache!r} is not valid; give a number of bytes, such as 256 * 2**20")
        if untagged_matrix not in (None, *UNTAGGED_MATRICES):
            raise UsageError(f"untagged_matrix={untagged_matrix!r} is not valid; give 'bt601' or 'bt709'")
        index_dir = resolve_index_dir(index_dir)
        self._source = as_source(path)
        self.path = str(self._source.name)
        self._location = lasting_location(path)
        self._options: dict[str, Any] = {
            "threads": int(threads),
            "cache": cache,
            "index_dir": index_dir and absolute(index_dir),
            "stream": stream,
            "untagged_matrix": untagged_matrix,
        }
        try:
            stored = index or find_index(self._source, index_dir, stream)
            self._index: Index = stored or scan_for_reading(self._source, stream)
            self._appearance = self._index.info.appearance.assuming(untagged_matrix)
            self._set_view(size, crop, dtype)
        except BaseException:
            self._source.close()
            raise
        self.is_indexed, self._keeps_index = stored is not None, index is not None
        self._pts: NDArray[np.int64] | None = None
        self._closed = False
        self._start_in_this_process()
        _videos.add(self)
        self._warn_about_appearance()

    def __len__(self) -> int:
        return self._index.info.frame_count

    def __getitem__(self, key: SupportsIndex | slice | Iterable[SupportsIndex]) -> Pixels:
        """One frame for a number; a batch for a slice or a list of numbers."""
        if isinstance(key, slice):
            return self.get_batch(range(len(self))[key])
        if isinstance(key, tuple):  # which NumPy users mean as a frame and a row
            raise UsageError(f"{self.path}: {key!r} is no frame number; for several, give a list")
        if isinstance(key, Iterable) and getattr(key, "ndim", None) != 0:
            return self.get_batch(key)
        number = frame_number_of(key, len(self), self.path)
        if self._cache:
            frame: Pixels = self.get_batch([number])[0]
            return frame
        decoded: dict[int, DecodedFrame] = {}
        self._using_index(lambda: self._cursor.read([number], decoded.__setitem__))
        return self._convert(decoded[number])

    def __iter__(self) -> Iterator[Pixels]:
        """Every frame in order, from a decoder of its own, so that other reads do not disturb it."""
        decoded: dict[int, DecodedFrame] = {}

        def read(numbers: Sequence[int]) -> None:
            own_cursor().read(numbers, decoded.__setitem__, go_on=True)

        pixels = self._appearance.width * self._appearance.height
        step = max(1, min(_MOST_HELD_FRAMES, _MOST_HELD_PIXELS // pixels))
        with self._own_cursor() as own_cursor:
            for first in range(0, len(self), step):
                numbers = range(first, min(first + step, len(self)))
                try:
                    self._using_index(read, numbers)
                except UnreadableVideoError:  # the frames before the fault still come out
                    decoded.clear()
                for number in numbers:
                    if number not in decoded or self._closed:
                        self._using_index(read, [number])
                    yield self._convert(decoded.pop(number))

    def get_batch(
        self,
        frame_numbers: Iterable[SupportsIndex],
        *,
        crop: Extent | None = None,
        size: Sequence[int] | None = None,
        flip: bool = False,
        channels_first: bool = False,
        out: Pixels | None = None,
    ) -> Pixels:
        """These frames in this order, as N x height x width x 3. No picture is decoded twice.

        `crop` keeps a part of them, `size` resizes that to (height, width), and `flip` mirrors it.
        `channels_first` gives N x 3 x height x width. `out` is an array of that shape to fill and return.
        """
        numbers, view = self._frame_numbers(frame_numbers), self._cropped(crop, size, None, flip)
        shape = (len(numbers), 3, *view.shape[:2]) if channels_first else (len(numbers), *view.shape)
        if out is None:
            out = np.empty(shape, view.dtype)
        else:
            check_out(out, shape, view.dtype, self.path)
        self._using_index(self._fill, numbers, [(view, out.transpose(0, 2, 3, 1) if channels_first else out)])
        return out

    def stream(
        self,
        fps: float | str | Fraction | None = None,
        *,
        frames: Iterable[SupportsIndex] | None = None,
        batch_size: int | None = None,
    ) -> Generator[Pixels, None, None]:
        """Every frame, those on screen at the rate `fps`, or the given `frames`, in constant memory.

        A thread decodes ahead. With `batch_size`, batches come out, of which the last may be shorter.
        """
        if fps is not None and frames is not None:
            raise UsageError("fps= and frames= both choose the frames; give one")
        if batch_size is not None and (not isinstance(batch_size, int | np.integer) or batch_size < 1):
            raise UsageError(f"batch_size={batch_size!r} is not valid; give 1 or more")
        numbers: Sequence[int] = range(len(self)) if fps is None else self.frames_at_rate(fps)
        if frames is not None:
            numbers = self._frame_numbers(frames)
        return ahead(self._chunks(numbers, batch_size))

    def get_at(self, seconds: ArrayLike) -> Pixels:
        """The frames on screen at these times, counted from the first frame. One time gives one frame."""
        return self[self.frames_at(seconds)]

    def frames_at(self, seconds: ArrayLike) -> NDArray[np.intp]:
        """The numbers of the frames on screen at these times."""
        try:
            times = np.asarray(seconds, np.float64)
        except (TypeError, ValueError):
            raise UsageError(f"{self.path}: {seconds!r} is no time; give numbers of seconds") from None
        outside = ~((times >= 0) & (times < self.duration))
        if outside.any():
            raise FrameRangeError(
                f"{self.path}: {times[outside].flat[0]} s is outside the video; "
                f"times run from 0 up to, but not including, {self.duration} s"
            )
        return frames_at(self._all_pts(), self._index.info.timing, times)

    def frames_at_rate(self, fps: float | str | Fraction) -> list[int]:
        """The numbers of the frames on screen at 0, 1/fps, 2/fps… seconds."""
        return frames_at_rate(self._all_pts(), self._index.info.timing, parse_rate(fps, "fps"))

    def times_of(self, frame_numbers: Iterable[SupportsIndex]) -> NDArray[np.float64]:
        """The `timestamps` of only these frames, which costs no more in a long video than in a short one."""
        numbers = self._frame_numbers(frame_numbers)
        return self._seconds(self._using_index(lambda: [self._index.frame(each).pts for each in numbers]))

    def cost(self, frame_numbers: Iterable[SupportsIndex]) -> Cost:
        """The pictures and bytes that `get_batch` needs for these frames, found without decoding."""
        numbers = self._frame_numbers(frame_numbers)
        return self._using_index(lambda: cost_of(self._index, numbers))

    @property
    def timestamps(self) -> NDArray[np.float64]:
        """When each frame appears, in seconds from the first."""
        return self._seconds(self._all_pts())

    @property
    def keyframes(self) -> list[int]:
        return self._using_index(lambda: self._index.keyframes())

    @property
    def source_frames(self) -> list[int]:
        """For a video that `transcode` wrote, which frame of its source each frame is."""
        return self._using_index(lambda: [self._index.frame(each).source_frame for each in range(len(self))])

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """Frames, height, width and channels, as they come out."""
        return len(self), *self._view.shape

    @property
    def height(self) -> int:
        return self._view.shape[0]

    @property
    def width(self) -> int:
        return self._view.shape[1]

    @property
    def duration(self) -> float:
        """Seconds until the last frame leaves the screen."""
        return float(self._index.info.timing.duration_seconds)

    @property
    def fps(self) -> float:
        """The nominal rate. It may vary, so look frames up with `frames_at` rather than multiplying."""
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
        type(self).__init__(self, state[0], **state[1])

    def __repr__(self) -> str:
        return f"<Video {self.path!r}: {len(self)} frames, {self.width}x{self.height}, {self.codec}>"

    def _set_view(self, size: Extent | None, crop: Extent | None, dtype: DTypeLike) -> None:
        try:
            self._convert = converter_for(self._appearance, size, crop, dtype)
        except UsageError as error:
            raise UsageError(f"{self.path}: {error}") from None
        self._view = self._convert.view
        self._options.update(size=size, crop=crop, dtype=self._view.dtype)
        self._cache: FrameStore | None = (
            FrameCache(self._options["cache"]) if self._options["cache"] else None
        )

    def _chunks(self, numbers: Sequence[int], batch_size: int | None) -> Generator[list[Pixels], None, None]:
        def read(part: Sequence[int], following: int | None) -> list[Pixels]:
            cursor = own_cursor()
            go_on = following is not None and cursor.is_near(part[-1], following)
            return read_chunk(cursor, self._convert, part, batch_size, go_on=go_on)

        with self._own_cursor() as own_cursor:
            for part, following in chunked(numbers, self._view, batch_size):
                yield self._using_index(read, part, following)

    def _cropped(self, *crop: Any) -> View:
        try:
            return cropped(self._view, *crop)
        except UsageError as error:
            raise UsageError(f"{self.path}: {error}") from None

    def _converter_for(self, view: View) -> Converter:
        view = composed(view)
        return self._convert if view == self._view else Converter(self._appearance, view)

    def _read_crops(self, numbers: list[int], crops: Sequence[tuple[Crop, Any]]) -> None:
        outputs = [(self._cropped(*crop), out) for crop, out in crops]
        for view, out in outputs:
            check_out(out, (len(numbers), *view.shape), view.dtype, self.path)
        self._using_index(self._fill, numbers, outputs)

    def _fill(self, numbers: list[int], outputs: Sequence[tuple[View, Pixels]]) -> None:
        if self._cache:
            writers = [(Converter(self._appearance, view).write_from_source, out) for view, out in outputs]
            read_through(self._cache, self._cursor, self._convert, Targets(numbers, writers))
        else:
            targets = Targets(numbers, [(self._converter_for(view).write, out) for view, out in outputs])
            self._cursor.read(targets.numbers, targets.write)

    def _new_cursor(self) -> Cursor:
        return Cursor(self._source, self._index, self._options["threads"])

    @contextlib.contextmanager
    def _own_cursor(self) -> Iterator[Callable[[], Cursor]]:
        cursors: dict[Cursor, Cursor] = {}  # ours, by the video's own, which is replaced when ours must be

        def current() -> Cursor:
            if self._cursor not in cursors:
                cursors.clear()
                cursors[self._cursor] = self._new_cursor()
            return cursors[self._cursor]

        try:
            yield current
        finally:
            for cursor in cursors.values():
                cursor.close()

    def _seconds(self, pts: ArrayLike) -> NDArray[np.float64]:
        timing = self._index.info.timing
        ticks = (np.asarray(pts, np.int64) - timing.start_pts).astype(np.float64)
        return ticks * timing.time_base.numerator / timing.time_base.denominator

    def _start_in_this_process(self) -> None:
        self._lock = threading.RLock()
        self._cursor = Cursor(self._source, self._index, self._options["threads"])

    def _using_index(self, action: Callable[..., _Result], *arguments: object) -> _Result:
        """Runs `action` alone. An index is read lazily, so it may prove unfit only now, and be replaced."""
        with self._lock:
            if self._closed:
                raise UsageError(f"{self.path}: the video is closed; open it again")
            while True:
                try:
                    return action(*arguments)
                except IndexFormatError as error:
                    if self._keeps_index:
                        raise StaleIndexError(
                            f"{self.path}: it no longer matches its index; restore the file that holds it"
                        ) from error
                    warnings.warn(str(error), VidprepWarning, stacklevel=3)
                    self._rescan(decode=False)
                except MisleadingTimes:
                    self._rescan(decode=True)

    def _rescan(self, *, decode: bool) -> None:
        index = scan(self._source, self._options["stream"], decode=decode)
        if index.info.frame_count != len(self):
            raise UnreadableVideoError(
                f"{self.path}: it shows {index.info.frame_count} frames, not {len(self)}; "
                "run `vidprep index --force` on it and open it again"
            )
        self._index.close()
        self._index, self._pts, self.is_indexed = index, None, False
        self._cursor = Cursor(self._source, index, self._options["threads"])

    def _all_pts(self) -> NDArray[np.int64]:
        if self._pts is None:
            self._pts = self._using_index(lambda: self._index.all_pts())
        return self._pts

    def _frame_numbers(self, keys: Iterable[Any]) -> list[int]:
        return frame_numbers_of(keys, len(self), self.path)

    def _warn_about_appearance(self) -> None:
        look = self._index.info.appearance
        concerns = [f"its {tag} is not supported, and is ignored" for tag in look.ignored_tags]
        if look.is_hdr and self._view.dtype == "uint8":
            concerns.append(
                "HDR looks washed out as uint8; transcode it to tone-map, or ask for dtype='uint16'"
            )
        if look.field_order:
            concerns.append("it is interlaced, and its frames come out combed; transcode it to deinterlace")
        for concern in concerns:
            warnings.warn(f"{self.path}: {concern}", VidprepWarning, stacklevel=3)


# For vidprep's own adapters. These are not part of the public interface.


def read_crops(video: Video, frame_numbers: Iterable[int], crops: Sequence[tuple[Crop, Any]]) -> None:
    """Decodes once, and writes each crop into its N x height x width x 3 array, of any strides."""
    video._read_crops(video._frame_numbers(frame_numbers), crops)


def index_behind(video: Video) -> Index:
    return video._index


def set_view(
    video: Video, size: Extent | None, crop: Extent | None = None, dtype: DTypeLike = "uint8"
) -> None:
    """For options that follow from the video itself, so that it need not be opened twice."""
    video._set_view(size, crop, dtype)


def use_cache(video: Video, cache: FrameStore) -> None:
    video._cache = cache


def prefetch(video: Video, frame_numbers: Sequence[int]) -> None:
    """Fetches what a remote video needs for these frames, without waiting for other threads' reads of it."""
    if video._source.is_remote and video.is_indexed and not video._cache:
        # The read that follows deals with a damaged index.
        with contextlib.suppress(IndexFormatError), contextlib.closing(video._new_cursor()) as cursor:
            cursor.prefetch(frame_numbers)


def _restart_videos() -> None:
    # Another thread of the parent may have held a lock, or been halfway through a read.
    for video in list(_videos):
        video._start_in_this_process()


_videos: weakref.WeakSet[Video] = weakref.WeakSet()
os.register_at_fork(after_in_child=_restart_videos)
