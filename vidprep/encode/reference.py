"""A source's frames as quality is measured against them. Frame numbers must not fall."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path

import numpy as np

from vidprep.encode.library import load_profile
from vidprep.encode.picture import plan_picture
from vidprep.encode.scores import Box, cropped
from vidprep.encode.timeline import Timeline
from vidprep.encode.video import Encoding, VideoEncoder
from vidprep.index.base import Index
from vidprep.index.scan import scan_fully
from vidprep.media.decode import DecodedFrame
from vidprep.media.pixels import Pixels
from vidprep.read.cursor import Cursor
from vidprep.read.sources import Watched
from vidprep.read.view import converter_for
from vidprep.storage.source import LocalFile

_RATE = Fraction(25)  # no filter depends on it
_AT_FULL_SIZE = dict.fromkeys(("size", "fit", "short_side", "scaler"))


class Reference:
    """Deinterlacing looks at the frames that are asked for before and after, so ask for those too."""

    def __init__(
        self,
        source: Watched,
        index: Index,
        encoding: Encoding,
        report: Callable[[float | None], None],
        crop: Box | None = None,
    ) -> None:
        self._source, self._index, self._encoding, self._report = source, index, encoding, report
        self._crop = crop
        self.appearance = cropped(index.info.appearance.assuming(encoding.profile.untagged_matrix), crop)
        self.picture = plan_picture(encoding.profile, self.appearance)
        self._is_filtered = self.picture.tone_mapped or self.picture.deinterlaced
        self._whole = dataclasses.replace(encoding, profile=load_profile(encoding.profile, _AT_FULL_SIZE))
        # One each, since going back in a long GOP would decode it from its keyframe again.
        self._for_frames, self._for_pixels = Cursor(source, index), Cursor(source, index)

    @property
    def pixel_aspect(self) -> Fraction:
        """Of `pixels`, which the filters can make square."""
        if self._is_filtered:
            return plan_picture(self._whole.profile, self.appearance).pixel_aspect
        return self.appearance.upright_pixel_aspect

    def frames(self, numbers: Sequence[int]) -> Iterator[DecodedFrame]:
        """As the encoder gets them, at the output's size."""
        return self._filtered(numbers, self._encoding, self._for_frames)

    def pixels(self, numbers: Sequence[int]) -> Iterator[Pixels]:
        """Upright RGB at the source's size. Tone mapping and deinterlacing are no loss, so it has them."""
        if self._is_filtered:
            return self._filtered_pixels(numbers)
        convert = converter_for(self.appearance, None, None, "uint8")
        return map(convert, self._for_pixels.stream(numbers, keep_decoder=True))

    def close(self) -> None:
        self._for_frames.close()
        self._for_pixels.close()

    def _filtered_pixels(self, numbers: Sequence[int]) -> Iterator[Pixels]:
        picture = plan_picture(self._whole.profile, self.appearance)
        (width, height), (whole_width, whole_height) = picture.size, picture.scaled_size
        upright = dataclasses.replace(self.appearance, crop=None, quarter_turns=0, mirrored=False)
        look = dataclasses.replace(
            upright, width=width, height=height, matrix=picture.matrix, full_range=picture.full_range
        )
        convert = converter_for(look, None, None, "uint8")
        # The filters cut an odd last row or column, without which every region would be off.
        margins = (0, whole_height - height), (0, whole_width - width), (0, 0)
        for frame in self._filtered(numbers, self._whole, self._for_pixels):
            yield np.pad(convert(frame), margins, "edge")

    def _filtered(self, numbers: Sequence[int], encoding: Encoding, cursor: Cursor) -> Iterator[DecodedFrame]:
        ticks = np.arange(len(numbers) + 1)
        timeline = Timeline(numbers, ticks, 1 / _RATE, _RATE, Fraction(0), is_cut=True, is_retimed=True)
        silent = dataclasses.replace(encoding, profile=load_profile(encoding.profile, {"audio": "drop"}))
        with tempfile.TemporaryDirectory(prefix="vidprep-") as folder:
            path = Path(folder, "reference.nut")
            encoder = VideoEncoder(self._source, self._index, timeline, silent, cursor, crop=self._crop)
            encoder.write_raw(path, self._report)
            with (
                contextlib.closing(LocalFile(path)) as raw,
                contextlib.closing(Cursor(raw, scan_fully(raw))) as raw_cursor,
            ):
                yield from raw_cursor.stream(range(len(numbers)))
