"""H.264 (ITU-T H.264). A picture needs every reference picture since its keyframe.

Dropping a reference picture, even an unused one, would leave a gap in frame_num, which decoders fill with
invented pictures. So only pictures with nal_ref_idc = 0 are ever left out.
"""

import contextlib
import re
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from vidprep.bitstream.h264_headers import IDR, PPS, SPS, Slice, parse_sps, read_slices
from vidprep.bitstream.h264_losses import find_losses
from vidprep.bitstream.nal import ParameterSets, counted_nal_units, nal_ranges, nal_units, payload_bits
from vidprep.bitstream.parser import Link, NalRole, NotUnderstood, Parser, Start, Unit, new_row

_SLICE, _SEI = 1, 6  # Table 7-1
_DELIMITER, _FILLER = 9, 12
_PARTITIONS = (2, 3, 4)
_RECOVERY_POINT = 6
_HEADER_BYTES = 31
_X264_BUILD = re.compile(rb"x264 - core (\d{1,4})")


class H264Parser(Parser):
    shares_decoders = True
    reorders = True

    def __init__(self, extradata: bytes, *, is_lenient: bool = False) -> None:
        """A lenient parser accepts streams whose frames it cannot count, and is good only for `losses`."""
        self._sets = ParameterSets()
        self._is_lenient = is_lenient
        super().__init__(extradata)

    def set_extradata(self, extradata: bytes) -> None:
        if len(extradata) >= 7 and extradata[0] == 1:  # avcC
            self._sets.set_framing((extradata[4] & 3) + 1)
            units, offset = counted_nal_units(extradata, 6, extradata[5] & 31)
            units += counted_nal_units(extradata, offset + 1, int.from_bytes(extradata[offset:][:1]))[0]
        else:
            units = nal_units(extradata, 0)
        for nal in units:
            if nal[0] & 31 in (SPS, PPS):
                self._keep(nal)

    def split(self, packet: bytes, is_keyframe: bool) -> list[Unit]:
        ranges = nal_ranges(packet, self._sets.length_bytes)
        if ranges is None:
            return [Unit(len(packet), Start.NO, parameters=self._sets.framed, malformed=True)]
        header, recovery = b"", Start.NO
        for start, end in ranges:
            nal_type = packet[start] & 31
            if nal_type in (_SLICE, IDR):
                if not header:
                    header = packet[start : min(end, start + _HEADER_BYTES)]
                elif self._is_lenient:
                    break
                elif end > start + 1 and packet[start + 1] & 0x80:  # first_mb_in_slice is 0 again
                    raise NotUnderstood("two pictures in a packet")
            elif nal_type in (SPS, PPS):
                if self._keep(packet[start:end]) and header:
                    raise NotUnderstood("a parameter set changes inside a picture")
            elif nal_type == _SEI:
                recovery = self._read_sei(packet[start + 1 : end]) or recovery
            elif nal_type in _PARTITIONS:
                raise NotUnderstood("data partitioning")
        begins = _start_at(header, recovery, is_keyframe) if header else Start.NO
        return [
            new_row(Unit, (len(packet), begins, header, self._sets.framed, bool(header), bool(header), False))
        ]

    def nal_roles(self, heads: NDArray[np.uint8]) -> NDArray[np.int64]:
        if self._sets.length_bytes != 4:
            return super().nal_roles(heads)
        nal_types, first = heads[:, 0] & 31, heads[:, 1]
        # 7.3.3: first_mb_in_slice = 0 is a one bit, and an I slice's type is 011 or 0001000.
        is_intra = (first >> 4 == 0b1011) | (first == 0b10001000)
        roles = np.where(first & 0x80, NalRole.FIRST_SLICE, NalRole.LATER_SLICE)
        roles[is_intra | (nal_types != _SLICE)] = NalRole.NOTABLE
        # A recovery point at an inter picture is never proven, so to miss one loses nothing.
        roles[(nal_types == _SEI) | (nal_types == _DELIMITER) | (nal_types == _FILLER)] = NalRole.ASIDE
        return roles

    def link(
        self, headers: Sequence[bytes], parameters: Sequence[bytes], starts: Sequence[int] = ()
    ) -> Iterator[Link]:
        slices: list[Slice] = []
        with contextlib.suppress(NotUnderstood):
            for each in read_slices(headers, parameters, self._sets.length_bytes):
                slices.append(each)  # one by one, to keep those before a failure
        orphans, splices = find_losses(slices, starts)
        needs: tuple[int, ...] = ()
        keyframe, has_gap = 0, False
        for position, picture in enumerate(slices):
            if picture.is_idr:
                needs = ()
            if picture.is_idr or (starts and starts[position]):
                keyframe, has_gap = position, False
            elif picture.follows_gap and not has_gap:
                # 8.2.5.2: what stands in for the absent reference depends on all that was decoded.
                needs, has_gap = tuple(range(keyframe, position)), True
            yield new_row(Link, (needs, picture.order, position in orphans, position in splices))
            if picture.is_reference or has_gap or position == 0:
                needs = (position,)

    def may_follow_keyframe(self, header: bytes, parameters: bytes) -> bool:
        with contextlib.suppress(NotUnderstood):
            return any(
                each.frame_num == 1 for each in read_slices([header], [parameters], self._sets.length_bytes)
            )
        return False

    def _keep(self, nal: bytes) -> bool:
        nal = nal.rstrip(b"\0")
        if self._sets.holds(nal):
            return False
        nal_type = nal[0] & 31
        if nal_type == SPS:
            sps = parse_sps(nal)
            if (sps.is_interlaced or sps.order_type == 1) and not self._is_lenient:
                raise NotUnderstood("a packet may be half a frame, or pic_order_cnt_type is 1")
        set_id = sps.set_id if nal_type == SPS else payload_bits(nal[1:]).unsigned(255)
        self._sets.put(nal_type, set_id, nal)
        return True

    def _read_sei(self, escaped: bytes) -> Start:
        # FFmpeg works around the bugs of old x264 builds, and learns the build from the first packet alone.
        if not self._is_lenient and (build := _X264_BUILD.search(escaped)):
            build_number = str(int(build[1]))
            if self.decoder_options.setdefault("x264_build", build_number) != build_number:
                raise NotUnderstood("parts from different x264 builds")
        payload = _sei_payload(escaped.replace(b"\0\0\3", b"\0\0"), _RECOVERY_POINT)
        if not payload:
            return Start.NO
        # D.1.8: recovery_frame_cnt = 0 and exact_match_flag = 1 are the two leading one bits.
        return Start.PROVEN if payload[0] >> 6 == 3 else Start.CLAIMED


def _start_at(header: bytes, recovery: Start, is_keyframe: bool) -> Start:
    if header[0] & 31 == IDR:
        return Start.PROVEN
    if not (recovery or is_keyframe):
        return Start.NO
    bits = payload_bits(header[1:])
    bits.unsigned()  # first_mb_in_slice
    is_intra = bits.unsigned() % 5 == 2
    if is_intra and recovery is Start.PROVEN and header[0] & 0x60:
        return Start.PROVEN
    return Start.CLAIMED if is_intra or recovery else Start.NO


def _sei_payload(messages: bytes, wanted_type: int) -> bytes:
    """7.3.2.3.1"""
    offset = 0
    while offset + 2 < len(messages):
        type_and_size = [0, 0]
        for field in (0, 1):
            while offset < len(messages):
                type_and_size[field] += messages[offset]
                offset += 1
                if messages[offset - 1] != 255:
                    break
        if type_and_size[0] == wanted_type:
            return messages[offset : offset + type_and_size[1]]
        offset += type_and_size[1]
    return b""
