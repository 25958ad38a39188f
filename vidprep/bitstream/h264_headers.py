"""The parts of H.264's parameter sets and slice headers (ITU-T H.264, 7.3) that order and number pictures."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vidprep.bitstream.bits import BitReader
from vidprep.bitstream.nal import nal_units, payload_bits, unwrap_order_count
from vidprep.bitstream.parser import NotUnderstood, new_row

IDR, SPS, PPS = 5, 7, 8  # Table 7-1
P_SLICE, B_SLICE, I_SLICE = range(3)  # Table 7-6

_PROFILES_WITH_CHROMA_FORMAT = {44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244}
_SLICE_KINDS = (P_SLICE, B_SLICE, I_SLICE, P_SLICE, I_SLICE) * 2  # SP and SI count as P and I
_RESET = 5  # memory_management_control_operation, Table 7-9
_LONG_TERM = 2  # modification_of_pic_nums_idc, Table 7-7
_MARKING_OPERANDS = (0, 1, 1, 2, 1, 0, 1)
_ORDERS_PER_SEQUENCE = 1 << 40  # keeps the order counts after a reset above those before it


class Sps(NamedTuple):
    set_id: int
    separate_planes: bool
    has_chroma: bool
    frame_num_bits: int
    order_type: int
    order_count_bits: int  # 0 unless `order_type` is 0
    has_order_deltas: bool
    allows_gaps: bool
    is_interlaced: bool


class Slice(NamedTuple):
    """The first slice of a picture."""

    kind: int
    is_idr: bool
    is_reference: bool
    frame_num: int
    follows_wrap: bool  # frame_num is 1 because it wrapped, and so as it would be after an IDR picture
    follows_gap: bool  # in frame_num: a reference picture is absent
    order: int | None  # rises in output order
    header: bytes
    sps: Sps
    pps: bytes


class Tail(NamedTuple):
    """What the end of a slice header says."""

    active_references: int = 0  # in list 0
    resets: bool = False  # frame_num and the order count start again, as after an IDR picture
    names_long_term: bool = False  # it moves a long-term reference up a list


def read_slices(headers: Sequence[bytes], parameters: Sequence[bytes], length_bytes: int) -> Iterator[Slice]:
    """7.3.3, 7.4.3 and 8.2.1, for consecutive pictures. Stops at the first that cannot be read."""
    reference: Slice | None = None  # the last one, until it is known not to reset the counts
    has_advanced = has_wrapped = False
    previous_frame_num = previous_order = previous_field = base_order = 0
    for position, (header, framed) in enumerate(zip(headers, parameters, strict=True)):
        if not header:
            return
        is_idr, is_reference = header[0] & 31 == IDR, header[0] & 0x60 != 0
        try:
            kind, pps_id, used_bits = _leading_fields(header[1:3])
        except NotUnderstood:  # they are longer than usual
            kind, pps_id, used_bits = _leading_fields(header[1:])
        sets = sets_by_pps_id(framed, length_bytes).get(pps_id)
        if sets is None:
            return
        sps, pps = sets
        period = 1 << sps.frame_num_bits
        bits = payload_bits(header[1:])
        frame_num = bits.bits(used_bits + 2 * sps.separate_planes + sps.frame_num_bits) % period
        field = 1 + bits.bits(1) if sps.is_interlaced and bits.bits(1) else 0  # 1 is top, and 2 bottom
        follows_wrap = follows_gap = False
        if is_idr or (frame_num <= 1 and reference and _may_reset(reference, frame_num, previous_frame_num)):
            base_order += _ORDERS_PER_SEQUENCE if position else 0
            has_wrapped, previous_frame_num, previous_order = False, 0, base_order
        elif position == 0:
            previous_frame_num = frame_num - 1
        elif step := (frame_num - previous_frame_num) % period:
            follows_gap, has_advanced = step > 1, True
            follows_wrap = frame_num == step == 1 and has_wrapped and (is_reference or kind != B_SLICE)
        else:  # right for a second field; some encoders also never advance it, or not for B-frames
            follows_gap = is_reference and has_advanced and field + previous_field != 3
        order = position if sps.order_type == 2 else None
        if sps.order_count_bits:
            if is_idr:
                bits.unsigned()  # idr_pic_id
            order = unwrap_order_count(bits.bits(sps.order_count_bits), sps.order_count_bits, previous_order)
        fields = (kind, is_idr, is_reference, frame_num, follows_wrap, follows_gap, order, header, sps, pps)
        current = new_row(Slice, fields)
        yield current
        previous_field = field
        if is_reference:
            reference, previous_frame_num = current, frame_num
            has_wrapped |= frame_num > 1
        elif frame_num == 1:
            reference = None
        if is_reference or position == 0:
            previous_order = order or 0


@functools.lru_cache(maxsize=4096)
def _leading_fields(escaped: bytes) -> tuple[int, int, int]:
    """A slice's kind, the id of its PPS, and the bits up to there. A stream has few different ones."""
    bits = payload_bits(escaped)
    bit_count = bits.bits_left
    bits.unsigned()  # first_mb_in_slice
    return _SLICE_KINDS[bits.unsigned(9)], bits.unsigned(), bit_count - bits.bits_left


def _may_reset(reference: Slice, frame_num: int, previous_frame_num: int) -> bool:
    """Few headers need to be read to their end: only 1 follows a reset, or 0 in a second field."""
    is_possible = frame_num == 1 or (reference.sps.is_interlaced and previous_frame_num > 0)
    return is_possible and not reference.is_idr and read_tail(reference).resets


def read_tail(of: Slice) -> Tail:
    """7.3.3 to 7.3.3.3, of a picture that is not IDR. What lies past the bytes that were kept is left out."""
    tail, sps, bits = Tail(), of.sps, payload_bits(of.header[1:])
    try:
        pps = _parse_pps(of.pps)
        bits.skip_codes(3)
        bits.bits(2 * sps.separate_planes + sps.frame_num_bits)
        is_field = sps.is_interlaced and bits.bits(1)
        bits.bits(is_field + sps.order_count_bits)
        if sps.order_count_bits or sps.has_order_deltas:
            bits.skip_codes(sps.has_order_deltas + (pps.has_bottom_order and not is_field))
        bits.skip_codes(pps.has_redundant_count)
        counts = pps.active_references[: (1, 2, 0)[of.kind]]
        bits.bits(of.kind == B_SLICE)  # direct_spatial_mv_pred_flag
        if counts and bits.bits(1):
            counts = tuple(bits.unsigned(31) + 1 for _ in counts)
        tail = Tail(counts[0] if counts else 0)
        for _ in counts:
            if bits.bits(1):  # ref_pic_list_modification_flag
                while (modification := bits.unsigned(3)) != 3:
                    if modification == _LONG_TERM:
                        tail = tail._replace(names_long_term=True)
                    bits.unsigned()
        if counts and pps.has_weights[of.kind]:
            _skip_weights(bits, sum(counts), has_chroma=sps.has_chroma)
        if of.is_reference and bits.bits(1):
            while operation := bits.unsigned(6):
                if operation == _RESET:
                    return tail._replace(resets=True)
                bits.skip_codes(_MARKING_OPERANDS[operation])
    except NotUnderstood:
        pass
    return tail


def _skip_weights(bits: BitReader, reference_count: int, *, has_chroma: bool) -> None:
    bits.skip_codes(1 + has_chroma)
    for _ in range(reference_count):
        if bits.bits(1):
            bits.skip_codes(2)
        if has_chroma and bits.bits(1):
            bits.skip_codes(4)


@functools.lru_cache(maxsize=64)
def sets_by_pps_id(framed: bytes, length_bytes: int) -> dict[int, tuple[Sps, bytes]]:
    units = nal_units(framed, length_bytes)
    by_id = {sps.set_id: sps for sps in (parse_sps(nal) for nal in units if nal[0] & 31 == SPS)}
    picture_sets = ((payload_bits(nal[1:]), nal) for nal in units if nal[0] & 31 == PPS)
    with_ids = [(bits.unsigned(), bits.unsigned(), nal) for bits, nal in picture_sets]
    return {pps_id: (by_id[sps_id], nal) for pps_id, sps_id, nal in with_ids if sps_id in by_id}


class _Pps(NamedTuple):
    has_bottom_order: bool
    active_references: tuple[int, ...]  # by default, in each list
    has_weights: tuple[bool, bool]  # in P and in B slices
    has_redundant_count: bool


@functools.lru_cache(maxsize=64)
def _parse_pps(nal: bytes) -> _Pps:
    """7.3.2.2"""
    bits = payload_bits(nal[1:])
    bits.skip_codes(2)
    has_bottom_order = bool(bits.bits(2) & 1)
    if bits.unsigned():
        raise NotUnderstood("slice groups")
    active_references = (bits.unsigned(31) + 1, bits.unsigned(31) + 1)
    has_weights = (bits.bits(1) == 1, bits.bits(2) == 1)
    bits.skip_codes(3)  # quantisers
    return _Pps(has_bottom_order, active_references, has_weights, bool(bits.bits(3) & 1))


@functools.lru_cache(maxsize=64)
def parse_sps(nal: bytes) -> Sps:
    """7.3.2.1.1"""
    bits = payload_bits(nal[1:])
    profile = bits.bits(24) >> 16
    set_id = bits.unsigned(31)
    chroma_format, separate_planes = 1, False
    if profile in _PROFILES_WITH_CHROMA_FORMAT:
        chroma_format = bits.unsigned(3)
        separate_planes = chroma_format == 3 and bool(bits.bits(1))
        bits.skip_codes(2)  # bit depths
        bits.bits(1)  # qpprime_y_zero_transform_bypass_flag
        if bits.bits(1):
            for list_number in range(12 if chroma_format == 3 else 8):
                if bits.bits(1):
                    _skip_scaling_list(bits, 16 if list_number < 6 else 64)
    frame_num_bits = bits.unsigned(12) + 4
    order_type = bits.unsigned(2)
    order_count_bits = bits.unsigned(12) + 4 if order_type == 0 else 0
    has_order_deltas = order_type == 1 and not bits.bits(1)
    if order_type == 1:
        bits.skip_codes(2)
        bits.skip_codes(bits.unsigned(255))
    bits.unsigned()  # max_num_ref_frames
    allows_gaps = bool(bits.bits(1))
    bits.skip_codes(2)  # size
    return Sps(
        set_id,
        separate_planes,
        chroma_format > 0 and not separate_planes,
        frame_num_bits,
        order_type,
        order_count_bits,
        has_order_deltas,
        allows_gaps,
        is_interlaced=not bits.bits(1),
    )


def _skip_scaling_list(bits: BitReader, length: int) -> None:
    """7.3.2.1.1.1"""
    scale = 8
    for _ in range(length):
        scale = (scale + bits.signed()) % 256
        if scale == 0:
            return
