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
from vidprep.index.model import Index
from vidprep.index.scan import scan_fully
from vidprep.media.decode import DecodedFrame
from vidprep.media.pixels import Pixels
from vidprep.prepare.encoding import Encoding, VideoEncoder
from vidprep.prepare.timeline import Timeline
from vidprep.read.cursor import Cursor
from vidprep.read.view import converter_for
from vidprep.storage.source import ByteSource, LocalFile

_RATE = Fraction(25)  # no filter depends on it


class Reference:
    """Deinterlacing looks at the frames that are asked for before and after, so ask for those too."""

    def __init__(
        self, source: ByteSource, index: Index, encoding: Encoding, report: Callable[[float | None], None]
    ) -> None:
        self._source, self._index, self._encoding, self._report = source, index, encoding, report
        self.appearance = index.info.appearance.assuming(encoding.profile.untagged_matrix)
        self.picture = plan_picture(encoding.profile, self.appearance)
        # One each, since going back in a long GOP would decode it from its keyframe again.
        self._for_frames, self._for_pixels = Cursor(source, index), Cursor(source, index)

    def frames(self, numbers: Sequence[int]) -> Iterator[DecodedFrame]:
        """As the encoder gets them, at the output's size."""
        return self._filtered(numbers, self._encoding, self._for_frames)

    def pixels(self, numbers: Sequence[int]) -> Iterator[Pixels]:
        """Upright RGB at the source's size. Tone mapping and deinterlacing are no loss, so it has them."""
        if not (self.picture.tone_mapped or self.picture.deinterlaced):
            convert = converter_for(self.appearance, None, None, "uint8")
            return map(convert, self._for_pixels.stream(numbers, go_on=True))
        profile = load_profile(self._encoding.profile, dict.fromkeys(("size", "fit", "short_side")))
        picture = plan_picture(profile, self.appearance)
        width, height = picture.size
        upright = dataclasses.replace(self.appearance, crop=None, quarter_turns=0, mirrored=False)
        look = dataclasses.replace(
            upright, width=width, height=height, matrix=picture.matrix, full_range=picture.full_range
        )
        frames = self._filtered(
            numbers, dataclasses.replace(self._encoding, profile=profile), self._for_pixels
        )
        return map(converter_for(look, None, None, "uint8"), frames)

    def close(self) -> None:
        self._for_frames.close()
        self._for_pixels.close()

    def _filtered(self, numbers: Sequence[int], encoding: Encoding, cursor: Cursor) -> Iterator[DecodedFrame]:
        ticks = np.arange(len(numbers) + 1)
        timeline = Timeline(numbers, ticks, 1 / _RATE, _RATE, Fraction(0), is_cut=True, is_retimed=True)
        silent = dataclasses.replace(encoding, profile=load_profile(encoding.profile, {"audio": "drop"}))
        with tempfile.TemporaryDirectory(prefix="vidprep-") as folder:
            path = Path(folder, "reference.nut")
            VideoEncoder(self._source, self._index, timeline, silent, cursor).write_raw(path, self._report)
            with (
                contextlib.closing(LocalFile(path)) as raw,
                contextlib.closing(Cursor(raw, scan_fully(raw))) as raw_cursor,
            ):
                yield from raw_cursor.stream(range(len(numbers)))
