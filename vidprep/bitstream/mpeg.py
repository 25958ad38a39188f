"""Finds lost pictures in MPEG-1, MPEG-2 and MPEG-4 Part 2, whose frames are counted by decoding.

Each picture says when it is shown. A B-picture lies between the last two anchors, which are I- or P-pictures.
"""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from vidprep.bitstream.bits import BitReader
from vidprep.bitstream.parser import Losses, NotUnderstood, Unit
from vidprep.bitstream.simple import OpaqueParser

_I, _P, _B = range(3)


class _Picture(NamedTuple):
    position: int
    kind: int
    order: int


class _AnchoredParser(OpaqueParser):
    #: Whether `_Picture.order` counts frames, and not time.
    _counts_in_frames = False

    def __init__(self, extradata: bytes) -> None:
        self._pictures: list[_Picture] = []
        self._position = 0
        super().__init__(extradata)

    def split(self, packet: bytes, is_keyframe: bool) -> list[Unit]:
        with contextlib.suppress(NotUnderstood):
            self._read(packet)
        self._position += 1
        return super().split(packet, is_keyframe)

    def _read(self, packet: bytes) -> None:
        raise NotImplementedError

    def losses(self, headers: Sequence[bytes], parameters: Sequence[bytes], starts: Sequence[int]) -> Losses:
        pictures = self._pictures
        # Where there are B-pictures, a skipped number may be that of one, which nothing refers to.
        is_dense = self._counts_in_frames and all(each.kind != _B for each in pictures)
        orphans, loss_count = set(), 0
        older = newer = None
        is_broken = any(each.kind == _I for each in pictures)  # until the first of them
        was_broken = False  # before the last I-picture, which matters to the B-pictures that follow it
        for position, kind, order in pictures:
            is_lost = False
            if kind == _I:
                was_broken = is_broken and newer is not None
                older, newer, is_broken = None, order, False
            elif newer is not None and kind == _B:
                is_lost = order >= newer or (older is not None and order <= older)
            elif newer is not None:
                is_lost = self._counts_in_frames and (order <= newer or (is_dense and order > newer + 1))
                older, newer = newer, order
            loss_count += is_lost
            is_broken |= is_lost
            if is_broken or (was_broken and kind == _B and older is None):
                orphans.add(position)
        # An encoder that numbers its pictures wrongly does so throughout.
        return Losses(orphans if loss_count <= max(4, len(pictures) // 4) else set(), set())


class Mpeg2Parser(_AnchoredParser):
    """ISO/IEC 13818-2, 6.2.3 and 6.3.9"""

    _counts_in_frames = True
    _PICTURE_START = b"\0\0\1\0"
    _PERIOD = 1024

    def _read(self, packet: bytes) -> None:
        start = packet.find(self._PICTURE_START)
        bits = BitReader(packet[start + 4 : start + 6] if start >= 0 else b"")
        order, kind = bits.bits(10), bits.bits(3) - 1  # temporal_reference, picture_coding_type
        if kind in (_P, _B) and self._pictures:
            previous, half = self._pictures[-1].order, self._PERIOD // 2
            order = previous + (order - previous + half) % self._PERIOD - half
        if kind in (_I, _P, _B):
            self._pictures.append(_Picture(self._position, kind, order))


class Mpeg4TimesParser(_AnchoredParser):
    """ISO/IEC 14496-2, 6.2.3 to 6.2.5"""

    _GROUP_START, _VOP_START = b"\0\0\1\xb3", b"\0\0\1\xb6"

    def __init__(self, extradata: bytes) -> None:
        self._ticks_per_second = self._seconds = self._seconds_before = self._anchor_order = 0
        super().__init__(extradata)

    def set_extradata(self, extradata: bytes) -> None:
        start = extradata.find(b"\0\0\1\x20")  # video_object_layer_start_code
        if start >= 0:
            with contextlib.suppress(NotUnderstood):
                self._ticks_per_second = _time_resolution(BitReader(extradata[start + 4 : start + 36]))

    def may_follow_keyframe(self, header: bytes, parameters: bytes) -> bool:
        return True

    def _read(self, packet: bytes) -> None:
        start = packet.find(self._VOP_START)
        if start > 0:
            self.set_extradata(packet[:start])
        if start < 0 or not self._ticks_per_second:
            return
        if (group := packet.find(self._GROUP_START, 0, start)) >= 0:
            code = BitReader(packet[group + 4 : group + 7])
            self._seconds = code.bits(5) * 3600 + (code.bits(7) >> 1) * 60 + code.bits(6)
        bits = BitReader(packet[start + 4 : start + 36])
        kind = (_I, _P, _B, _P)[bits.bits(2)]
        seconds = self._seconds_before if kind == _B else self._seconds
        while bits.bits(1):  # modulo_time_base
            seconds += 1
        bits.bits(1)
        order = seconds * self._ticks_per_second + bits.bits((self._ticks_per_second - 1).bit_length() or 1)
        is_coded = bits.bits(2) & 1
        if kind != _B:
            if not is_coded:  # in a packed bitstream, it only stands in for an anchor that came earlier
                if order % self._ticks_per_second == self._anchor_order % self._ticks_per_second:
                    return
                kind = _P
            self._seconds_before, self._seconds, self._anchor_order = self._seconds, seconds, order
        self._pictures.append(_Picture(self._position, kind, order))


def _time_resolution(bits: BitReader) -> int:
    bits.bits(9)  # random_accessible_vol, video_object_type_indication
    if bits.bits(1):  # is_object_layer_identifier
        bits.bits(7)
    if bits.bits(4) == 15:  # an extended aspect ratio
        bits.bits(16)
    if bits.bits(1) and bits.bits(4) & 1:  # vol_control_parameters, with vbv_parameters
        bits.bits(79)
    if bits.bits(3) != 1:  # a rectangular shape, and a marker
        raise NotUnderstood("shape coding")
    return bits.bits(16)
