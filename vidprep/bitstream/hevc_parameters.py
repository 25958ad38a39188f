"""The parts of HEVC's parameter sets (ITU-T H.265, 7.3.2) that reference picture sets depend on."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from vidprep.bitstream.bits import BitReader
from vidprep.bitstream.nal import payload_bits
from vidprep.bitstream.parser import NotUnderstood

MAX_REFERENCES = 16

#: By order count, whether the current picture refers to it. The others are kept for later pictures.
ReferenceSet: TypeAlias = dict[int, bool]


class Sps(NamedTuple):
    set_id: int
    separate_planes: bool
    order_count_bits: int
    short_term_sets: list[ReferenceSet]
    long_term_candidates: (
        list[int] | None
    )  # the low bits of their order counts, and a used flag; or not allowed


class Pps(NamedTuple):
    set_id: int
    sps_id: int
    extra_header_bits: int


def parse_pps(nal: bytes) -> Pps:
    """7.3.2.3.1"""
    bits = payload_bits(nal[2:])
    set_id, sps_id = bits.unsigned(63), bits.unsigned(15)
    bits.bits(1)  # dependent_slice_segments_enabled_flag
    if bits.bits(1):
        raise NotUnderstood("pictures that may not be output")
    return Pps(set_id, sps_id, bits.bits(3))


def parse_sps(nal: bytes) -> Sps:
    """7.3.2.2.1"""
    bits = payload_bits(nal[2:])
    higher_layers = bits.bits(8) >> 1 & 7
    _skip_profile_tier_level(bits, higher_layers)
    set_id = bits.unsigned(15)
    separate_planes = bits.unsigned(3) == 3 and bool(bits.bits(1))
    bits.skip_codes(2)  # size
    if bits.bits(1):
        bits.skip_codes(4)  # conformance window
    bits.skip_codes(2)  # bit depths
    order_count_bits = bits.unsigned(12) + 4
    bits.skip_codes(3 * (higher_layers + 1 if bits.bits(1) else 1))  # buffering
    bits.skip_codes(6)  # block sizes and transform depths
    if bits.bits(1) and bits.bits(1):
        _skip_scaling_lists(bits)
    bits.bits(2)  # amp_enabled_flag, sample_adaptive_offset_enabled_flag
    if bits.bits(1):  # pcm_enabled_flag
        bits.bits(8)
        bits.skip_codes(2)
        bits.bits(1)
    short_term_sets: list[ReferenceSet] = []
    for _ in range(bits.unsigned(64)):
        short_term_sets.append(parse_short_term_set(bits, short_term_sets, in_slice=False))
    long_term = None
    if bits.bits(1):
        long_term = [bits.bits(order_count_bits + 1) for _ in range(bits.unsigned(32))]
    return Sps(set_id, separate_planes, order_count_bits, short_term_sets, long_term)


def parse_short_term_set(bits: BitReader, earlier: Sequence[ReferenceSet], *, in_slice: bool) -> ReferenceSet:
    """The order count of each picture in the set, relative to the current one (7.3.7, 7.4.8).

    They come in the standard's order: preceding pictures, then following ones, each nearest first.
    """
    deltas = {}
    if earlier and bits.bits(1):  # inter_ref_pic_set_prediction_flag
        back = bits.unsigned(len(earlier) - 1) + 1 if in_slice else 1
        shift = (-1 if bits.bits(1) else 1) * (bits.unsigned() + 1)
        for delta in [*earlier[-back], 0]:
            is_used = bits.bits(1) == 1
            if (is_used or bits.bits(1)) and delta + shift:  # use_delta_flag
                deltas[delta + shift] = is_used
        return dict(sorted(deltas.items(), key=lambda entry: (entry[0] > 0, abs(entry[0]))))
    for direction, count in ((-1, bits.unsigned(MAX_REFERENCES)), (1, bits.unsigned(MAX_REFERENCES))):
        delta = 0
        for _ in range(count):
            delta += direction * (bits.unsigned() + 1)
            deltas[delta] = bits.bits(1) == 1
    return deltas


def _skip_profile_tier_level(bits: BitReader, higher_layers: int) -> None:
    """7.3.3"""
    bits.bits(96)
    present = [bits.bits(2) for _ in range(higher_layers)]
    if higher_layers:
        bits.bits(2 * (8 - higher_layers))
    for flags in present:
        bits.bits(88 * (flags >> 1) + 8 * (flags & 1))


def _skip_scaling_lists(bits: BitReader) -> None:
    """7.3.4"""
    for size_id in range(4):
        for _ in range(2 if size_id == 3 else 6):
            explicit_codes = (16 if size_id == 0 else 64) + (size_id > 1)
            bits.skip_codes(explicit_codes if bits.bits(1) else 1)
