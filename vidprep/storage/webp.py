"""Presents an animated WebP, which FFmpeg cannot decode, as a video that it can. See RFC 9649, 2.7."""

import io
from collections.abc import Iterator
from fractions import Fraction
from itertools import accumulate

from vidprep.errors import UnreadableVideoError, cut_off_for_good
from vidprep.storage.ivf import PNG_TAG, IvfFrames, stored_png
from vidprep.storage.ranges import ByteSource, FrameTimes

HEAD_BYTES = 21
_ANIMATION_FLAG = 2
_MILLISECOND = Fraction(1, 1000)
_DEFAULT_MILLISECONDS = 100  # as browsers show a frame that states none


def is_animated_webp(head: bytes) -> bool:
    is_extended = head.startswith(b"RIFF") and head[8:16] == b"WEBPVP8X"
    return is_extended and bool(int.from_bytes(head[20:HEAD_BYTES]) & _ANIMATION_FLAG)


class AnimatedWebp(IvfFrames):
    """For one demuxer. Pillow decodes and composes each frame when it is read."""

    def __init__(self, file: ByteSource) -> None:
        from PIL import Image

        self.name = file.name
        end = 8 + int.from_bytes(file.read(4, 4), "little")
        if end > file.size_bytes:
            raise cut_off_for_good("an animated WebP that is cut off", "fetch it again", path=self.name)
        data = file.read(0, end)
        try:
            self._image = Image.open(io.BytesIO(data), formats=["WEBP"])
        except (OSError, Image.DecompressionBombError) as error:
            raise self._undecodable(error) from error
        self._latest = (-1, b"")
        durations = [each or _DEFAULT_MILLISECONDS for each in _durations(data)]
        self.frame_times = FrameTimes(list(accumulate(durations, initial=0)), _MILLISECOND)
        self._lay_out_frames(PNG_TAG, [len(self._frame(0))] * len(durations), Fraction(1))

    def _read_frame(self, number: int, offset_bytes: int, size_bytes: int) -> bytes:
        return self._frame(number)[offset_bytes : offset_bytes + size_bytes]

    def _frame(self, number: int) -> bytes:
        if self._latest[0] != number:
            try:
                self._image.seek(number)
                self._latest = (number, stored_png(self._image.convert("RGB")))
            except (OSError, EOFError) as error:
                raise self._undecodable(error) from error
        return self._latest[1]

    def _undecodable(self, error: Exception) -> UnreadableVideoError:
        return UnreadableVideoError(
            f"an animated WebP that Pillow cannot decode ({error})", "fetch it again", path=self.name
        )


def _durations(data: bytes) -> Iterator[int]:
    """Pillow tells a frame's only after decoding it."""
    at = 12
    while at < len(data):
        if data.startswith(b"ANMF", at):
            yield int.from_bytes(data[at + 20 : at + 23], "little")
        size = int.from_bytes(data[at + 4 : at + 8], "little")
        at += 8 + size + size % 2
