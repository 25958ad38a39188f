"""What index/garbling.py needs to test HEVC parts that may have been joined without their parameter sets."""

import re
from collections.abc import Sequence
from itertools import pairwise

_X265_OPTIONS = re.compile(rb" (no-)?open-gop min-keyint=\d+ keyint=(\d{1,10}) [ -~]{0,400}? scenecut=(\d)")
_MIN_SLICE_BYTES = 88  # so that its header is left alone
_MIN_ALTERED_BYTES, _MAX_ALTERED_BYTES = 24, 512
_NOISE = bytes(1 + (97 * each + 31) % 251 for each in range(_MAX_ALTERED_BYTES))  # with no start code in it


def unscheduled_keyframes(extradata: bytes, keyframes: Sequence[int]) -> list[int]:
    """Those at which x265, by the options that it states in an SEI message, would write no IDR picture."""
    options = _X265_OPTIONS.search(extradata)
    if not options:
        return []
    is_open, interval, has_scene_cuts = not options[1], int(options[2]), options[3] != b"0"
    return [b for a, b in pairwise(keyframes) if is_open or (b - a < interval and not has_scene_cuts)]


def alter_slice(packet: bytes, start: int, end: int, length_bytes: int) -> tuple[bytes, bytes] | None:
    """As `Parser.alter_end`, for the NAL unit in this range. `length_bytes` is 0 for start codes."""
    nal = packet[start:end].rstrip(b"\0\3")  # without cabac_zero_words
    if len(nal) < _MIN_SLICE_BYTES or length_bytes not in (0, 4):
        return None
    count = min(max(len(nal) // 8, _MIN_ALTERED_BYTES), _MAX_ALTERED_BYTES)
    extended, scrambled = packet[start:end] + _NOISE, nal[:-count] + _NOISE[:count]

    def framed(unit: bytes) -> bytes:
        return packet[: start - length_bytes] + len(unit).to_bytes(4)[:length_bytes] + unit

    return framed(extended), framed(scrambled)
