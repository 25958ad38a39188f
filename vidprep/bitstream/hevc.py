"""HEVC (ITU-T H.265). A picture needs the pictures of its reference picture set.

That includes those kept only for later pictures: FFmpeg refuses a picture when any of its set is absent.
"""

import functools
from collections.abc import Collection, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from vidprep.bitstream.bits import BitReader
from vidprep.bitstream.hevc_joins import alter_slice, unscheduled_keyframes
from vidprep.bitstream.hevc_parameters import (
    MAX_REFERENCES,
    Pps,
    ReferenceSet,
    Sps,
    parse_pps,
    parse_short_term_set,
    parse_sps,
)
from vidprep.bitstream.nal import (
    ParameterSets,
    counted_nal_units,
    nal_ranges,
    nal_units,
    payload_bits,
    unwrap_order_count,
)
from vidprep.bitstream.parser import Link, NalRole, NotUnderstood, Parser, Start, Unit, new_row

# Table 7-1
_LEADING, _SKIPPABLE_LEADING = range(6, 10), (8, 9)
_IDR, _CRA = (19, 20), 21
_KEYFRAMES = (*_IDR, _CRA)
_BROKEN_LINKS = (16, 17, 18)
_RANDOM_ACCESS = (*_BROKEN_LINKS, *_KEYFRAMES)
_VPS, _SPS, _PPS = _PARAMETER_SETS = (32, 33, 34)
_END_OF_SEQUENCE = (36, 37)
_DELIMITER, _FILLER = 35, 38  # SEI, reserved and unspecified types follow the filler
_HEADER_BYTES = 64


def _nal_type(first_byte: int) -> int:
    return first_byte >> 1 & 63


def _layer(nal_header: bytes) -> int:
    return int.from_bytes(nal_header[:2]) >> 3 & 63


class HevcParser(Parser):
    shares_decoders = True
    reorders = True
    conceals_missing_start = True
    conceals_garbled_slices = True

    def __init__(self, extradata: bytes, *, is_lenient: bool = False) -> None:
        """A lenient parser accepts streams whose frames it cannot count, and is good only for `losses`."""
        self._is_lenient = is_lenient
        self._extradata = extradata
        self._sets = ParameterSets()
        self._sequence_ended = False
        super().__init__(extradata)
        # Otherwise FFmpeg skips a broken slice and returns the rest of the picture as if it were whole.
        self.decoder_options["err_detect"] = "explode"

    def set_extradata(self, extradata: bytes) -> None:
        if len(extradata) >= 23 and not extradata.startswith((b"\0\0\1", b"\0\0\0\1")):  # hvcC
            self._sets.set_framing((extradata[21] & 3) + 1)
            units, offset = [], 23
            for _ in range(extradata[22]):
                count = int.from_bytes(extradata[offset + 1 : offset + 3])
                array, offset = counted_nal_units(extradata, offset + 3, count)
                units += array
        else:
            units = nal_units(extradata, 0)
        for nal in units:
            if _nal_type(nal[0]) in _PARAMETER_SETS:
                self._keep(nal)

    def split(self, packet: bytes, is_keyframe: bool) -> list[Unit]:
        ranges = nal_ranges(packet, self._sets.length_bytes)
        if ranges is None:
            return [Unit(len(packet), Start.NO, parameters=self._sets.framed, malformed=True)]
        header = b""
        for start, end in ranges:
            nal_type = _nal_type(packet[start])
            if nal_type < _VPS and end - start > 2:
                if not header:
                    header = packet[start : min(end, start + _HEADER_BYTES)]
                    if self._is_lenient:
                        if self._sequence_ended and nal_type == _CRA:  # 8.1.3: it is then a broken link
                            header = bytes([_BROKEN_LINKS[0] << 1]) + header[1:]
                        self._sequence_ended = False
                    else:
                        self._check_picture(nal_type, header)
                elif packet[start + 2] & 0x80 and not self._is_lenient:  # first_slice_segment_in_pic_flag
                    raise NotUnderstood("two pictures or layers in a packet")
            elif nal_type in _PARAMETER_SETS:
                if self._keep(packet[start:end]) and header:
                    raise NotUnderstood("a parameter set changes inside a picture")
            elif nal_type in _END_OF_SEQUENCE:
                self._sequence_ended = True
        begins = Start.PROVEN if header and _nal_type(header[0]) in _RANDOM_ACCESS else Start.NO
        return [
            new_row(Unit, (len(packet), begins, header, self._sets.framed, bool(header), bool(header), False))
        ]

    def nal_roles(self, heads: NDArray[np.uint8]) -> NDArray[np.int64]:
        if self._sets.length_bytes != 4:
            return super().nal_roles(heads)
        nal_types, is_higher_layer = heads[:, 0] >> 1 & 63, (heads[:, 0] & 1 | heads[:, 1] >> 3) > 0
        roles = np.where(heads[:, 2] & 0x80, NalRole.FIRST_SLICE, NalRole.LATER_SLICE)
        roles[is_higher_layer | (nal_types > _LEADING[-1])] = NalRole.NOTABLE
        roles[(nal_types == _DELIMITER) | (nal_types >= _FILLER)] = NalRole.ASIDE
        return roles

    def link(
        self, headers: Sequence[bytes], parameters: Sequence[bytes], starts: Sequence[int] = ()
    ) -> Iterator[Link]:
        linker = _Linker()
        for header, framed in zip(headers, parameters, strict=True):
            if not header:
                return
            yield linker.link(header, _sets_by_pps_id(framed, self._sets.length_bytes))

    def possible_joins(self, keyframes: Sequence[int], headers: Sequence[bytes]) -> list[int]:
        unscheduled = unscheduled_keyframes(self._extradata, keyframes)
        return [each for each in unscheduled if _nal_type(headers[each][0]) in _IDR]

    def alter_end(self, packet: bytes) -> tuple[bytes, bytes] | None:
        length_bytes = self._sets.length_bytes
        for start, end in reversed(nal_ranges(packet, length_bytes) or ()):
            if _nal_type(packet[start]) < _VPS and not _layer(packet[start : start + 2]):
                return alter_slice(packet, start, end, length_bytes)
        return None

    def _check_picture(self, nal_type: int, header: bytes) -> None:
        """Refuses the cases in which a decoder drops pictures (8.1.3, C.5.2.2)."""
        if _layer(header) or (nal_type > 9 and nal_type not in _KEYFRAMES):
            raise NotUnderstood("a higher layer, a broken link or a reserved picture type")
        if self._sequence_ended and nal_type not in _IDR:
            raise NotUnderstood("a sequence that starts with an open GOP")
        if nal_type in _IDR and header[2] & 0x40:
            raise NotUnderstood("no_output_of_prior_pics_flag")
        self._sequence_ended = False

    def _keep(self, nal: bytes) -> bool:
        nal = nal.rstrip(b"\0")
        if self._sets.holds(nal):
            return False
        if _layer(nal):
            if self._is_lenient:
                return False
            raise NotUnderstood("more than one layer")
        nal_type = _nal_type(nal[0])
        if nal_type == _VPS:
            set_id = payload_bits(nal[2:]).bits(4)
        else:
            set_id = parse_sps(nal).set_id if nal_type == _SPS else parse_pps(nal).set_id
        self._sets.put(nal_type, set_id, nal)
        return True


class _Linker:
    """Follows the decoded picture buffer through consecutive pictures."""

    def __init__(self) -> None:
        self._orders: list[int] = []  # of every picture so far
        self._buffer: dict[int, int] = {}  # order count -> position
        self._gop_orders: set[int] = set()
        self._keyframe = 0
        self._skips_leading = True  # a decoder drops those of its leading pictures that need the GOP before
        self._anchors: list[int] = []  # pictures that can be prevTid0Pic (8.3.1)
        self._last_needed_anchor: list[int] = []  # for each picture, as a place in `_anchors`

    def link(self, header: bytes, sets: dict[int, tuple[Pps, Sps]]) -> Link:
        nal_type, position = _nal_type(header[0]), len(self._orders)
        bits, sps = _skip_to_order_count(header, sets)
        is_orphan = is_splice = False
        if nal_type in _IDR:
            order, references = 0, set()
            self._buffer = {}
        else:
            previous = self._orders[self._anchors[-1]] if self._anchors else 0
            order = unwrap_order_count(bits.bits(sps.order_count_bits), sps.order_count_bits, previous)
            wanted = _reference_set(bits, sps, order, self._buffer)
            # 7.4.2.2: a keyframe is shown after all that precedes it, unless that is of another stream.
            is_splice = nal_type in _RANDOM_ACCESS and order <= max(self._gop_orders, default=order - 1)
            buffer = {} if is_splice else self._buffer
            self._buffer = {each: buffer[each] for each in wanted if each in buffer}
            if nal_type in _RANDOM_ACCESS:
                references = set(self._anchors[-1:])
            else:
                references = self._references(sps, order)
                # The count starts again at an IDR picture, so one that repeats shows that this was lost.
                is_orphan = order in self._gop_orders or (
                    len(self._buffer) < len(wanted) and self._lacks_reference(nal_type, wanted)
                )
        if nal_type in _RANDOM_ACCESS:
            self._keyframe, self._gop_orders = position, set()
            self._skips_leading = position == 0 or nal_type in _BROKEN_LINKS
        self._gop_orders.add(order)
        self._buffer[order] = position
        self._orders.append(order)
        is_sublayer_non_reference = nal_type < 16 and nal_type % 2 == 0
        if position == 0 or (
            header[1] & 7 == 1 and nal_type not in _LEADING and not is_sublayer_non_reference
        ):
            self._anchors.append(position)
            self._last_needed_anchor.append(len(self._anchors) - 1)
        else:
            self._last_needed_anchor.append(max(self._last_needed_anchor[each] for each in references))
        return new_row(Link, (tuple(references), order, is_orphan, is_splice))

    def _lacks_reference(self, nal_type: int, wanted: ReferenceSet) -> bool:
        is_skipped = nal_type in _SKIPPABLE_LEADING and self._skips_leading
        return not is_skipped and any(wanted[each] for each in wanted.keys() - self._buffer.keys())

    def _references(self, sps: Sps, order: int) -> set[int]:
        if not self._orders:
            raise NotUnderstood("the first picture is no keyframe")
        references = {self._keyframe, *self._buffer.values()}
        # The decoder unwraps the order count from the last anchor that it was fed. That is the last one
        # needed or any later one, so unless all of those are near enough, insist on the true one.
        possible = self._anchors[max(self._last_needed_anchor[each] for each in references) :]
        half_period = 1 << (sps.order_count_bits - 1)
        if len(possible) > 32 or any(abs(order - self._orders[each]) >= half_period for each in possible):
            references.add(self._anchors[-1])
        return references


def _skip_to_order_count(header: bytes, sets: dict[int, tuple[Pps, Sps]]) -> tuple[BitReader, Sps]:
    """7.3.6.1"""
    bits = payload_bits(header[2:])
    if not bits.bits(1):
        raise NotUnderstood("the picture's first slice is missing")
    if _nal_type(header[0]) in _RANDOM_ACCESS:
        bits.bits(1)  # no_output_of_prior_pics_flag
    pps_id = bits.unsigned()
    if pps_id not in sets:
        raise NotUnderstood("a parameter set is missing")
    pps, sps = sets[pps_id]
    bits.bits(pps.extra_header_bits)
    bits.unsigned(2)  # slice_type
    bits.bits(2 * sps.separate_planes)
    return bits, sps


def _reference_set(bits: BitReader, sps: Sps, order: int, buffered: Collection[int]) -> ReferenceSet:
    if bits.bits(1):
        deltas = sps.short_term_sets[_read_choice(bits, len(sps.short_term_sets))]
    else:
        deltas = parse_short_term_set(bits, sps.short_term_sets, in_slice=True)
    wanted = {order + delta: is_used for delta, is_used in deltas.items()}
    if sps.long_term_candidates is not None:
        wanted |= _long_term_set(bits, sps, order, buffered)
    return wanted


def _long_term_set(bits: BitReader, sps: Sps, order: int, buffered: Collection[int]) -> ReferenceSet:
    """7.4.7.1, 8.3.2"""
    candidates = sps.long_term_candidates or []
    from_sps = bits.unsigned(len(candidates)) if candidates else 0
    period = 1 << sps.order_count_bits
    orders, cycles = {}, 0
    for number in range(from_sps + bits.unsigned(MAX_REFERENCES)):
        if number < from_sps:
            low_bits, is_used = divmod(candidates[_read_choice(bits, len(candidates))], 2)
        else:
            low_bits, is_used = divmod(bits.bits(sps.order_count_bits + 1), 2)
        if number == from_sps:
            cycles = 0
        if bits.bits(1):  # delta_poc_msb_present_flag
            cycles += bits.unsigned()
            orders[order - order % period - cycles * period + low_bits] = is_used == 1
        else:
            matches = [each for each in buffered if each % period == low_bits]
            if len(matches) > 1:
                raise NotUnderstood("a long-term reference is ambiguous")
            orders[matches[0] if matches else low_bits] = is_used == 1
    return orders


def _read_choice(bits: BitReader, count: int) -> int:
    choice = bits.bits((count - 1).bit_length())
    if choice >= count:
        raise NotUnderstood("a reference picture set is missing")
    return choice


@functools.lru_cache(maxsize=64)
def _sets_by_pps_id(framed: bytes, length_bytes: int) -> dict[int, tuple[Pps, Sps]]:
    units = nal_units(framed, length_bytes)
    by_id = {sps.set_id: sps for sps in (parse_sps(nal) for nal in units if _nal_type(nal[0]) == _SPS)}
    picture_sets = (parse_pps(nal) for nal in units if _nal_type(nal[0]) == _PPS)
    return {pps.set_id: (pps, by_id[pps.sps_id]) for pps in picture_sets if pps.sps_id in by_id}
