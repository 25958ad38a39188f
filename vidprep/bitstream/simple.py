"""Codecs whose references are not parsed: a frame needs everything since its keyframe.

These parsers only find keyframes and count frames, so that indexing need not decode.
"""

from collections.abc import Sequence

from vidprep.bitstream.bits import BitReader
from vidprep.bitstream.parser import Losses, NotUnderstood, Parser, Start, Unit


class OpaqueParser(Parser):
    """Any stream. Only decoding tells which packets give frames, and whether a keyframe is one."""

    counts_frames = False

    def split(self, packet: bytes, is_keyframe: bool) -> list[Unit]:
        is_blank = packet.startswith(bytes(8))  # as a hole in a download is
        return [Unit(len(packet), Start.CLAIMED if is_keyframe else Start.NO, malformed=is_blank)]


class WatchedParser(OpaqueParser):
    """A stream that its own parser refused. That one, made lenient, still looks for lost pictures."""

    def __init__(self, lenient: Parser) -> None:
        super().__init__(b"")
        self._lenient = lenient
        self._headers: list[bytes] = []
        self._parameters: list[bytes] = []
        self._starts = bytearray()

    def split(self, packet: bytes, is_keyframe: bool) -> list[Unit]:
        try:
            (unit,) = self._lenient.split(packet, is_keyframe)
        except NotUnderstood:
            unit = Unit(len(packet), Start.CLAIMED if is_keyframe else Start.NO)
        self._headers.append(unit.header)
        self._parameters.append(unit.parameters)
        self._starts.append(unit.start)
        return super().split(packet, is_keyframe)

    def losses(self, headers: Sequence[bytes], parameters: Sequence[bytes], starts: Sequence[int]) -> Losses:
        return self._lenient.losses(self._headers, self._parameters, self._starts)


class _UnnumberedParser(Parser):
    """Its headers do not number the pictures, so only the container's times can show a loss."""

    def may_follow_keyframe(self, header: bytes, parameters: bytes) -> bool:
        return True


class IntraParser(Parser):
    """One frame a packet, with no prediction. FFV1 still carries coder state between its keyframes."""

    def split(self, packet: bytes, is_keyframe: bool) -> list[Unit]:
        return [Unit(len(packet), Start.PROVEN if is_keyframe else Start.NO)]


class Vp8Parser(_UnnumberedParser):
    """RFC 6386, 9.1"""

    def split(self, packet: bytes, is_keyframe: bool) -> list[Unit]:
        if len(packet) < 3 or not any(packet[:3]):  # damaged, but it still has a frame number
            return [Unit(len(packet), Start.NO, malformed=True)]
        is_key = not packet[0] & 1 and packet[3:6] == b"\x9d\x01\x2a"
        return [Unit(len(packet), Start.PROVEN if is_key else Start.NO, shown=bool(packet[0] & 0x10))]


class Vp9Parser(_UnnumberedParser):
    """VP9 Bitstream Specification, 6.2 and Annex B"""

    def split(self, packet: bytes, is_keyframe: bool) -> list[Unit]:
        if packet[0] >> 6 != 2:  # frame_marker
            return [Unit(len(packet), Start.NO, malformed=True)]
        frames = [_vp9_is_key_and_shown(packet[start : start + 2]) for start in _vp9_frame_offsets(packet)]
        shown_count = sum(shown for _, shown in frames)
        if shown_count > 1:
            raise NotUnderstood("several shown frames in a packet")
        return [Unit(len(packet), Start.PROVEN if frames[0][0] else Start.NO, shown=shown_count == 1)]


class Mpeg4Parser(_UnnumberedParser):
    """ISO/IEC 14496-2, 6.2.5, for the plain case: one coded I- or P-VOP in each packet."""

    conceals_missing_start = True
    _VOP_START = b"\0\0\1\xb6"
    _LONGEST_UNCODED_VOP_BYTES = 10

    def split(self, packet: bytes, is_keyframe: bool) -> list[Unit]:
        start = packet.find(self._VOP_START)
        if packet.count(self._VOP_START) != 1 or len(packet) - start <= self._LONGEST_UNCODED_VOP_BYTES:
            raise NotUnderstood("packed pictures, or one that may give no frame")
        coding_type = packet[start + 4] >> 6
        if coding_type > 1:
            raise NotUnderstood("B- or S-VOPs")
        # The decoder works around the bugs of encoders that it recognises from user data in the first packet.
        if b"\0\0\1\xb2" in packet[:start]:
            raise NotUnderstood("in-band user data")
        return [Unit(len(packet), Start.PROVEN if coding_type == 0 else Start.NO)]


def _vp9_frame_offsets(packet: bytes) -> list[int]:
    marker = packet[-1]
    count, size_bytes = (marker & 7) + 1, (marker >> 3 & 3) + 1
    table = len(packet) - 2 - count * size_bytes
    offsets = [0]
    if marker >> 5 == 0b110 and table >= 0 and packet[table] == marker:  # a superframe
        for entry in range(table + 1, table + 1 + (count - 1) * size_bytes, size_bytes):
            offsets.append(offsets[-1] + int.from_bytes(packet[entry : entry + size_bytes], "little"))
    return offsets


def _vp9_is_key_and_shown(header: bytes) -> tuple[bool, bool]:
    bits = BitReader(header.ljust(2, b"\0"))
    if bits.bits(2) != 2:
        return False, True  # damaged, but it still has a frame number
    if bits.bits(2) == 3:  # profile 3 has a reserved bit
        bits.bits(1)
    if bits.bits(1):  # show_existing_frame
        return False, True
    return not bits.bits(1), bool(bits.bits(1))
