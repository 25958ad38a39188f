"""The reader: turns requests for frames into RGB arrays."""

import contextlib
from collections.abc import Generator, Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from vidprep.errors import (
    IndexFormatError,
    UnreadableVideoError,
    UsageError,
    warn,
)
from vidprep.index.base import Index
from vidprep.media.decode import DecodedFrame
from vidprep.media.format import UNTAGGED_MATRICES
from vidprep.media.geometry import Crop as Crop
from vidprep.media.geometry import View, composed
from vidprep.media.pixels import Converter, Pixels
from vidprep.read.ahead import ahead, chunked, read_chunk
from vidprep.read.cache import FrameCache, FrameStore, read_through
from vidprep.read.indexed import IndexedVideo
from vidprep.read.requests import Targets, check_out, decode_into, frame_number_of
from vidprep.read.view import Extent, converter_for, cropped
from vidprep.storage.locations import StrPath
from vidprep.storage.objects import Location

# Iterating plans several frames at once, and holds them decoded.
_MAX_HELD_FRAMES, _MAX_HELD_PIXELS = 32, 1 << 24


class Video(IndexedVideo):
    """Random access to the frames of a video, as RGB arrays of height x width x 3.

    `vidprep.open` makes one, and describes the arguments. Frame N is the Nth picture that a decode from
    start to end shows. A video can be pickled, used after a fork, and shared by threads, whose reads are
    serialised by a lock.

    It is pickled as its absolute path, or else as its bytes. The arrays that it returns belong to the caller.

    Note: Frame numbers
        Counts come from the stream, never from a header. Pictures that an edit list hides have no number, nor
        have undecodable ones before the first keyframe. A frame that fails its checks is decoded again from
        earlier keyframes and then from the start, before the read raises.

    Note: Pixels
        - Frames come out as displayed: cropped as the container says, mirrored and rotated. A rotation that
          is no multiple of 90 degrees is rounded, with a warning. Alpha is dropped.
        - Without `size`, non-square pixels stay as they are. If the resolution changes midway, every frame is
          scaled to the first one's size.
        - The tagged matrix and range are used. Untagged YUV is limited range, and BT.709 if its longer side
          is at least 1280 or its shorter side over 576, otherwise BT.601; untagged HDR is BT.2020. Chroma of
          unstated position is left-sited, and grey is full range. An unsupported tag is ignored, with a
          warning.
        - Each part of a joined file has its own tags, or else the first frame's. Only interlaced H.264 that
          is read on across a join carries one part's tags into an untagged part, as FFmpeg does.
        - Transfer curves and primaries are not converted, and nothing is deinterlaced; `transcode` does both.
          Interlaced video gives a warning, and so do HDR and high-bit-depth grey that are read as uint8.

    Note: The C extension
        It crops, converts, resizes and flips in one pass without the GIL, with AVX2 or with portable code
        that gives the same bytes. For progressive 8-bit 4:2:0 and 4:2:2 of even height, read as uint8, it
        converts only what the crop needs; other frames go through libswscale whole. Without a C compiler and
        Python's headers at installation, Pillow resizes whole frames, which is slower and can differ by a few
        levels. pip shows the failed build only with `-v`, and `vidprep diagnose` reports it.

    Attributes:
        path: The name of what was opened.
        codec: Such as "h264".
        bit_depth: Of the stored samples.
    """

    device = "cpu"  #: Where the frames arrive.
    decoded_by = "cpu"  #: "cpu" or "nvdec".
    fallback_reason: str | None = None  #: Why the CPU decodes, if a GPU was asked for.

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
        _index: Index | None = None,  # known to be this video's, as a shard's is; no scan replaces it
    ) -> None:
        if not isinstance(cache, int | float | np.number | None) or (cache or 0) < 0 or cache is True:
            raise UsageError(f"cache={cache!r} is not valid", "give a number of bytes, such as 256 * 2**20")
        if untagged_matrix not in (None, *UNTAGGED_MATRICES):
            raise UsageError(f"untagged_matrix={untagged_matrix!r} is not valid", "give 'bt601' or 'bt709'")
        super().__init__(path, threads=threads, index_dir=index_dir, stream=stream, index=_index)
        self._options.update(cache=cache, untagged_matrix=untagged_matrix)
        try:
            self._appearance = self._index.info.appearance.assuming(untagged_matrix)
            self._set_view(size, crop, dtype)
        except BaseException:
            self._source.close()
            raise
        self._warn_about_appearance()

    def __getitem__(self, key: SupportsIndex | slice | Iterable[SupportsIndex]) -> Pixels:
        """One frame for a number; a batch for a slice or a list of numbers."""
        if isinstance(key, slice):
            return self.get_batch(range(len(self))[key])
        if isinstance(key, tuple):  # which NumPy users mean as a frame and a row
            raise UsageError(f"{key!r} is no frame number", "for several, give a list", path=self.path)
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
        """Every frame in order, from a decoder of its own, so that other reads do not disturb it.

        It decodes up to 32 frames at a time, and those before a damaged one still come out.
        """
        decoded: dict[int, DecodedFrame] = {}

        def read(numbers: Sequence[int]) -> None:
            own_cursor().read(numbers, decoded.__setitem__, keep_decoder=True)

        pixels = self._appearance.width * self._appearance.height
        step = max(1, min(_MAX_HELD_FRAMES, _MAX_HELD_PIXELS // pixels))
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

        Resizing is bilinear and antialiased, and agrees with torchvision's to a PSNR of at least 42 dB. It
        works on the frames as `open` gives them, so give `size` to only one of the two.

        Args:
            frame_numbers: In any order, with repeats. Negative ones count from the end.
            crop: The part to keep: a central square or (height, width), or (top, left, height, width).
            size: Resize that part to (height, width).
            flip: Mirror it.
            channels_first: Give N x 3 x height x width.
            out: An array of the result's shape and dtype, with any strides, to fill and return.

        Raises:
            FrameRangeError: A number is outside the video.
            DamagedFrameError: A frame cannot be decoded exactly.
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
        """Yields frames in constant memory, while a thread decodes ahead. By default, every frame.

        The thread is two chunks ahead, each of at most 16 frames or one batch. A damaged frame raises when
        its chunk is reached.

        Args:
            fps: Only the frames on screen at this rate.
            frames: Only these frame numbers.
            batch_size: Yield batches, of which the last may be shorter.
        """
        if fps is not None and frames is not None:
            raise UsageError("fps= and frames= both choose the frames", "give one")
        if batch_size is not None and (not isinstance(batch_size, int | np.integer) or batch_size < 1):
            raise UsageError(f"batch_size={batch_size!r} is not valid", "give 1 or more")
        numbers: Sequence[int] = range(len(self)) if fps is None else self.frames_at_rate(fps)
        if frames is not None:
            numbers = self._frame_numbers(frames)
        return ahead(self._chunks(numbers, batch_size))

    def get_at(self, seconds: ArrayLike) -> Pixels:
        """The frames on screen at these times.

        Args:
            seconds: Counted from the first frame. One time gives one frame, and several a batch.
        """
        return self[self.frames_at(seconds)]

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """Frames, height, width and channels, as they come out."""
        return len(self), *self._view.shape

    @property
    def height(self) -> int:
        """Of frames as they come out."""
        return self._view.shape[0]

    @property
    def width(self) -> int:
        """Of frames as they come out."""
        return self._view.shape[1]

    def __repr__(self) -> str:
        return f"<Video {self.path!r}: {len(self)} frames, {self.width}x{self.height}, {self.codec}>"

    def _repr_html_(self) -> str:
        """For notebooks."""
        from vidprep.read.preview import video_html

        return video_html(self)

    def _set_view(self, size: Extent | None, crop: Extent | None, dtype: DTypeLike) -> None:
        try:
            self._convert = converter_for(self._appearance, size, crop, dtype)
        except UsageError as error:
            raise error.replace(path=self.path) from None
        self._view = self._convert.view
        self._options.update(size=size, crop=crop, dtype=self._view.dtype)
        self._cache: FrameStore | None = (
            FrameCache(self._options["cache"]) if self._options["cache"] else None
        )

    def _chunks(self, numbers: Sequence[int], batch_size: int | None) -> Generator[list[Pixels], None, None]:
        def read(part: Sequence[int], following: int | None) -> list[Pixels]:
            cursor = own_cursor()
            keep_decoder = following is not None and cursor.is_near(part[-1], following)
            return read_chunk(cursor, self._convert, part, batch_size, keep_decoder=keep_decoder)

        with self._own_cursor() as own_cursor:
            for part, following in chunked(numbers, self._view, batch_size):
                yield self._using_index(read, part, following)

    def _cropped(self, *crop: Any) -> View:
        try:
            return cropped(self._view, *crop)
        except UsageError as error:
            raise error.replace(path=self.path) from None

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
            decode_into(targets, self._cursor)

    def _warn_about_appearance(self) -> None:
        look = self._index.info.appearance
        concerns = [(f"its {tag} is not supported, and is ignored", "") for tag in look.ignored_tags]
        if look.is_hdr and self._view.dtype == "uint8":
            remedy = "transcode it to tone-map, or ask for dtype='uint16'"
            concerns.append(("HDR looks washed out as uint8", remedy))
        elif look.bit_depth > 8 and look.chroma == "gray" and self._view.dtype == "uint8":  # such as depth
            concerns.append((f"its {look.bit_depth}-bit grey is reduced to 8 bits", "ask for dtype='uint16'"))
        if look.field_order:
            concerns.append(
                ("it is interlaced, and its frames come out combed", "transcode it to deinterlace")
            )
        for cause, remedy in concerns:
            warn(cause, remedy or None, path=self.path, stacklevel=3)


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


def plan_ahead(video: Video, frame_numbers: Sequence[int]) -> None:
    """Plans and fetches now for the next read, which will be of these frames. Only for a local file."""
    if video.decoded_by == "cpu" and not (video._source.is_remote or video._cache):
        video._using_index(lambda: video._cursor.plan_ahead(frame_numbers))


def prefetch(video: Video, frame_numbers: Sequence[int]) -> None:
    """Fetches what a remote video needs for these frames, without waiting for other threads' reads of it."""
    if video._source.is_remote and video.is_indexed and not video._cache:
        # The read that follows deals with a damaged index.
        with contextlib.suppress(IndexFormatError), contextlib.closing(video._new_cursor()) as cursor:
            cursor.prefetch(frame_numbers)
