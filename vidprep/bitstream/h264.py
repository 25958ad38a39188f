"""H.264 (ITU-T H.264). A picture needs every reference picture since its keyframe.

Dropping a reference picture, even an unused one, would leave a gap in frame_num, which decoders fill with
invented pictures. So only pictures with nal_ref_idc = 0 are ever left out.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vidprep.bitstream.bits import BitReader
from vidprep.bitstream.nal import (
    ParameterSets,
    counted_nal_units,
    nal_ranges,
    nal_units,
    payload_bits,
    unwrap_order_count,
)
from vidprep.bitstream.parser import Link, NalRole, NotUnderstood, Parser, Start, Unit

_SLICE, _IDR, _SEI, _SPS, _PPS = 1, 5, 6, 7, 8  # Table 7-1
_DELIMITER, _FILLER = 9, 12
_PARTITIONS = (2, 3, 4)
_RECOVERY_POINT = 6
_HEADER_BYTES = 20
_PROFILES_WITH_CHROMA_FORMAT = {44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244}
_X264_BUILD = re.compile(rb"x264 - core (\d{1,4})")


class _Sps(NamedTuple):
    set_id: int
    separate_planes: bool
    frame_num_bits: int
    order_count_bits: int  # 0 if output order is decode order


class H264Parser(Parser):
    shares_decoders = True
    reorders = True

    def __init__(self, extradata: bytes) -> None:
        self._sets = ParameterSets()
        super().__init__(extradata)

    def set_extradata(self, extradata: bytes) -> None:
        if len(extradata) >= 7 and extradata[0] == 1:  # avcC
            self._sets.set_framing((extradata[4] & 3) + 1)
            units, offset = counted_nal_units(extradata, 6, extradata[5] & 31)
            units += counted_nal_units(extradata, offset + 1, int.from_bytes(extradata[offset:][:1]))[0]
        else:
            units = nal_units(extradata, 0)
        for nal in units:
            if nal[0] & 31 in (_SPS, _PPS):
                self._keep(nal)

    def split(self, packet: bytes, is_keyframe: bool) -> list[Unit]:
        ranges = nal_ranges(packet, self._sets.length_bytes)
        if ranges is None:
            return [Unit(len(packet), Start.NO, parameters=self._sets.framed, malformed=True)]
        header, recovery = b"", Start.NO
        for start, end in ranges:
            nal_type = packet[start] & 31
            if nal_type in (_SLICE, _IDR):
                if not header:
                    header = packet[start : min(end, start + _HEADER_BYTES)]
                elif end > start + 1 and packet[start + 1] & 0x80:  # first_mb_in_slice is 0 again
                    raise NotUnderstood("two pictures in a packet")
            elif nal_type in (_SPS, _PPS):
                if self._keep(packet[start:end]) and header:
                    raise NotUnderstood("a parameter set changes inside a picture")
            elif nal_type == _SEI:
                recovery = self._read_sei(packet[start + 1 : end]) or recovery
            elif nal_type in _PARTITIONS:
                raise NotUnderstood("data partitioning")
        begins = _start_at(header, recovery, is_keyframe) if header else Start.NO
        return [Unit(len(packet), begins, header, self._sets.framed, bool(header), bool(header))]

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

    def link(self, headers: Sequence[bytes], parameters: Sequence[bytes]) -> Iterator[Link]:
        last_reference: tuple[int, ...] = ()
        previous_order = previous_frame_num = 0
        for position, (header, framed) in enumerate(zip(headers, parameters, strict=True)):
            if not header:
                return
            is_idr, is_reference = header[0] & 31 == _IDR, header[0] & 0x60
            if is_idr:
                last_reference, previous_order = (), 0
            bits = payload_bits(header[1:])  # 7.3.3
            bits.unsigned()  # first_mb_in_slice
            bits.unsigned(9)  # slice_type
            sps = _sps_by_pps_id(framed, self._sets.length_bytes).get(bits.unsigned())
            if sps is None:
                return
            bits.bits(2 * sps.separate_planes)
            frame_num = bits.bits(sps.frame_num_bits)
            # 8.2.5.2: a reference is missing. What stands in for it depends on all that was decoded.
            if position and not is_idr and (frame_num - previous_frame_num) % 2**sps.frame_num_bits > 1:
                return
            order = position
            if sps.order_count_bits:
                if is_idr:
                    bits.unsigned()  # idr_pic_id
                low_bits = bits.bits(sps.order_count_bits)
                order = unwrap_order_count(low_bits, sps.order_count_bits, previous_order)
            yield Link(last_reference, order)
            if is_reference or position == 0:
                last_reference, previous_order, previous_frame_num = (position,), order, frame_num

    def _keep(self, nal: bytes) -> bool:
        nal = nal.rstrip(b"\0")
        if self._sets.holds(nal):
            return False
        nal_type = nal[0] & 31
        set_id = _parse_sps(nal).set_id if nal_type == _SPS else payload_bits(nal[1:]).unsigned(255)
        self._sets.put(nal_type, set_id, nal)
        return True

    def _read_sei(self, escaped: bytes) -> Start:
        # FFmpeg works around the bugs of old x264 builds, and learns the build from the first packet alone.
        if build := _X264_BUILD.search(escaped):
            build_number = str(int(build[1]))
            if self.decoder_options.setdefault("x264_build", build_number) != build_number:
                raise NotUnderstood("parts from different x264 builds")
        payload = _sei_payload(escaped.replace(b"\0\0\3", b"\0\0"), _RECOVERY_POINT)
        if not payload:
            return Start.NO
        # D.1.8: recovery_frame_cnt = 0 and exact_match_flag = 1 are the two leading one bits.
        return Start.PROVEN if payload[0] >> 6 == 3 else Start.CLAIMED


def _start_at(header: bytes, recovery: Start, is_keyframe: bool) -> Start:
    if header[0] & 31 == _IDR:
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


@functools.lru_cache(maxsize=64)
def _sps_by_pps_id(framed: bytes, length_bytes: int) -> dict[int, _Sps]:
    units = nal_units(framed, length_bytes)
    by_id = {sps.set_id: sps for sps in (_parse_sps(nal) for nal in units if nal[0] & 31 == _SPS)}
    picture_sets = (payload_bits(nal[1:]) for nal in units if nal[0] & 31 == _PPS)
    id_pairs = [(bits.unsigned(), bits.unsigned()) for bits in picture_sets]
    return {pps_id: by_id[sps_id] for pps_id, sps_id in id_pairs if sps_id in by_id}


def _parse_sps(nal: bytes) -> _Sps:
    """7.3.2.1.1"""
    bits = payload_bits(nal[1:])
    profile = bits.bits(24) >> 16
    set_id = bits.unsigned(31)
    separate_planes = False
    if profile in _PROFILES_WITH_CHROMA_FORMAT:
        is_444 = bits.unsigned(3) == 3
        separate_planes = is_444 and bool(bits.bits(1))
        bits.unsigned()  # bit_depth_luma_minus8
        bits.unsigned()  # bit_depth_chroma_minus8
        bits.bits(1)  # qpprime_y_zero_transform_bypass_flag
        if bits.bits(1):
            for list_number in range(12 if is_444 else 8):
                if bits.bits(1):
                    _skip_scaling_list(bits, 16 if list_number < 6 else 64)
    frame_num_bits = bits.unsigned(12) + 4
    order_type = bits.unsigned(2)
    if order_type == 1:
        raise NotUnderstood("pic_order_cnt_type 1")
    order_count_bits = bits.unsigned(12) + 4 if order_type == 0 else 0
    bits.unsigned()  # max_num_ref_frames
    bits.bits(1)  # gaps_in_frame_num_value_allowed_flag
    bits.unsigned()  # pic_width_in_mbs_minus1
    bits.unsigned()  # pic_height_in_map_units_minus1
    if not bits.bits(1):
        raise NotUnderstood("interlaced: a packet may be half a frame")
    return _Sps(set_id, separate_planes, frame_num_bits, order_count_bits)


def _skip_scaling_list(bits: BitReader, length: int) -> None:
    """7.3.2.1.1.1"""
    scale = 8
    for _ in range(length):
        scale = (scale + bits.signed()) % 256
        if scale == 0:
            return
