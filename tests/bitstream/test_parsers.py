"""Cases that stock encoders do not write. What they do write is checked by decoding, in tests/read."""

import random

import pytest

from tests.bitstream import fuzzing
from vidprep.bitstream import fallback_parser_for, parser_for
from vidprep.bitstream.bits import BitReader
from vidprep.bitstream.hevc_parameters import parse_short_term_set
from vidprep.bitstream.nal import nal_units, payload_bits, unwrap_order_count
from vidprep.bitstream.parser import NotUnderstood, Start


def u(value, count):
    return f"{value:0{count}b}"


def ue(*values):
    return "".join(u(value + 1, 2 * (value + 1).bit_length() - 1) for value in values)


def packed(bits):
    bits += "1" + "0" * (-(len(bits) + 1) % 8)
    return int(bits, 2).to_bytes(len(bits) // 8)


def links(parser, packets):
    units = [unit for packet in packets for unit in parser.split(packet, is_keyframe=False)]
    found = parser.link([unit.header for unit in units], [unit.parameters for unit in units])
    return [(sorted(link.references), link.display_order) for link in found]


def orphans(parser, packets):
    units = [unit for packet in packets for unit in parser.split(packet, is_keyframe=False)]
    return parser.losses(
        *zip(*((each.header, each.parameters, each.start) for each in units), strict=True)
    ).orphans


def test_fixed_and_exp_golomb_fields():
    bits = BitReader(packed("101" + ue(0, 6, 300, 3, 4)))
    assert [bits.bits(3), bits.unsigned(), bits.unsigned(), bits.unsigned()] == [5, 0, 6, 300]
    assert [bits.signed(), bits.signed()] == [2, -2]


@pytest.mark.parametrize("data", [b"", bytes(100_000), bytes(9) + b"\xff" * 20, packed(ue(8))], ids=len)
def test_a_code_that_is_cut_off_or_too_large_is_not_understood(data):
    with pytest.raises(NotUnderstood):
        BitReader(data).unsigned(7)


def test_nal_framing_and_escapes():
    assert nal_units(b"\0\2ab\0\1c", 2) == [b"ab", b"c"]
    assert nal_units(b"\0\2ab\0\5c", 2) == []
    assert nal_units(b"\0\0\0\1ab\0\0\1\0\0\1c", 0) == [b"ab", b"c"]
    assert payload_bits(b"\0\0\3\0\0\3\3").bits(40) == 3


@pytest.mark.parametrize(("low", "previous", "order"), [(1, 15, 17), (15, 17, 15), (8, 0, 8), (9, 0, -7)])
def test_order_counts_wrap_to_the_nearest(low, previous, order):
    assert unwrap_order_count(low, 4, previous) == order


def h264_nal(first_byte, bits):
    return b"\0\0\1" + bytes([first_byte]) + packed(bits)


def h264_parser(order_type=0, frames_only="1", gaps="0", make=parser_for):
    order_count = ue(order_type) + [ue(0), "1" + ue(0, 0, 1, 3), ""][order_type]
    sps = u(77, 8) + u(30, 16) + ue(0, 0) + order_count + ue(2) + gaps + ue(3, 3) + frames_only
    pps = ue(0, 0) + "00" + ue(0, 0, 0) + "100" + ue(0, 0, 0) + "000"  # with weights in P slices
    return make("h264", h264_nal(0x67, sps) + h264_nal(0x68, pps))


def h264_slice(first_byte, order, slice_type=0):
    return h264_nal(
        first_byte, ue(0, slice_type, 0) + "1111" + ue(0) * (first_byte == 0x65) + u(order % 16, 4)
    )


def test_h264_pictures_need_every_reference_before_them_and_no_other():
    pictures = [(0x65, 0), (0x41, 8), (0x21, 4), (0x01, 2), (0x01, 6), (0x41, 12), (0x41, 18)]
    assert links(h264_parser(), [h264_slice(*each) for each in pictures]) == [
        ([], 0),
        ([0], 8),
        ([1], 4),
        ([2], 2),
        ([2], 6),
        ([2], 12),
        ([5], 18),
    ]


@pytest.mark.parametrize(
    ("recovery", "slice_type", "flagged", "start"),
    [
        ("11", 2, False, Start.PROVEN),
        ("10", 2, False, Start.CLAIMED),  # no exact match
        (ue(5) + "1", 0, False, Start.CLAIMED),  # a gradual refresh
        (None, 2, True, Start.CLAIMED),
        (None, 0, True, Start.NO),
        (None, 2, False, Start.NO),
    ],
)
def test_only_an_exact_recovery_point_proves_an_h264_start(recovery, slice_type, flagged, start):
    sei = h264_nal(6, u(6, 8) + u(1, 8) + recovery.ljust(8, "0")) if recovery else b""
    assert h264_parser().split(sei + h264_slice(0x41, 0, slice_type), flagged)[0].start == start


def test_h264_that_is_not_modelled_is_refused():
    for attempt in (
        lambda: h264_parser(order_type=1),
        lambda: h264_parser(frames_only="0"),
        lambda: h264_parser().split(h264_slice(0x41, 0) * 2, False),
    ):
        with pytest.raises(NotUnderstood):
            attempt()


def h264_stream(frame_nums, reset_at=None, order=lambda place, number: "", fields=("",)):
    """An IDR picture and then P-pictures. One of them may have memory_management_control_operation 5."""
    packets = []
    for place, number in enumerate(frame_nums):
        weights = ue(0, 0) + "1" + ue(3, 4) + "0"
        marking = "1" + ue(1, 0, 5, 0) if place == reset_at else "0"
        for field in fields:
            is_idr = not packets
            bits = ue(0, 2 * is_idr, 0) + u(number, 4) + field + ue(0) * is_idr + order(place, number)
            packets.append(h264_nal(0x65 if is_idr else 0x41, bits + "00" + weights + marking))
    return packets


@pytest.mark.parametrize(
    ("frame_nums", "gaps", "reset_at", "expected"),
    [
        ([*range(16), 0, 1, 2], "0", None, set()),
        ([0, 1, 3, 4], "0", None, {2, 3}),
        ([0, 1, 3, 4], "1", None, set()),
        ([0, 1, 2, 3, 1, 2], "0", None, {4, 5}),
        ([0, 1, 2, 3, 1, 2], "0", 3, set()),
        ([0, 1, 2, 3, 1, 3], "0", 3, {5}),
        ([0, 1, 1], "0", None, {2}),
        ([0, 0, 0], "0", None, set()),
    ],
)
@pytest.mark.parametrize("order_type", [0, 1, 2])
def test_which_gaps_in_frame_num_are_losses(frame_nums, gaps, reset_at, expected, order_type):
    parser = h264_parser(order_type, gaps=gaps, make=fallback_parser_for if order_type == 1 else parser_for)
    packets = h264_stream(frame_nums, reset_at, lambda _, number: "" if order_type else u(2 * number % 16, 4))
    assert orphans(parser, packets) == expected


def test_the_order_count_goes_on_rising_after_a_reset():
    packets = h264_stream([0, 1, 2, 3, 1, 2], 3, lambda _, number: u(2 * number, 4))
    orders = [order for _, order in links(h264_parser(), packets)]
    assert orders == sorted(set(orders))
    assert len(orders) == 6


@pytest.mark.parametrize(("frame_nums", "expected"), [([0, 1, 2, 3], set()), ([0, 1, 3], {4, 5})])
def test_the_fields_of_a_frame_share_its_frame_num(frame_nums, expected):
    parser = h264_parser(2, frames_only="0", make=fallback_parser_for)
    assert orphans(parser, h264_stream(frame_nums, fields=("10", "11"))) == expected


def hevc_nal(nal_type, bits, layer=0):
    return b"\0\0\1" + bytes([nal_type << 1, layer + 1]) + packed(bits)


def hevc_parser():
    """Order counts of four bits, no sets in the SPS, and long-term references allowed."""
    sps = (
        u(1, 8)
        + "1" * 96
        + ue(0, 1, 64, 64)
        + "0"
        + ue(0, 0, 0)
        + "0"
        + ue(*[0] * 9)
        + "0110"
        + ue(0)
        + "1"
        + ue(0)
    )
    return parser_for("hevc", hevc_nal(33, sps) + hevc_nal(34, ue(0, 0) + "00000"))


def hevc_picture(order, before=(), long_term=(), layer=0, used="1"):
    """`before` holds the gaps between short-term references; `long_term` their low bits and cycles."""
    bits = "1" + ue(0, 1) + u(order % 16, 4) + "0" + ue(len(before), 0)
    bits += "".join(ue(gap - 1) + used for gap in before) + ue(len(long_term))
    for low, cycles in long_term:
        bits += u(low, 4) + "1" + ("0" if cycles is None else "1" + ue(cycles))
    return hevc_nal(1, bits, layer)


HEVC_IDR = hevc_nal(19, "10" + ue(0, 2))


def test_hevc_long_term_references_are_followed_across_a_wrap():
    pictures = [
        hevc_picture(5, before=[5]),
        hevc_picture(10, long_term=[(5, None)]),
        hevc_picture(17, before=[7], long_term=[(5, 1)]),
    ]
    assert links(hevc_parser(), [HEVC_IDR, *pictures]) == [([], 0), ([0], 5), ([0, 1], 10), ([0, 1, 2], 17)]


def test_an_hevc_picture_needs_its_anchor_when_its_order_count_would_unwrap_wrongly():
    pictures = [hevc_picture(order, before=[order]) for order in (3, 6, 12)]
    assert links(hevc_parser(), [HEVC_IDR, *pictures]) == [([], 0), ([0], 3), ([0], 6), ([0, 2], 12)]


@pytest.mark.parametrize(
    ("pictures", "expected"),
    [
        ([hevc_picture(4, before=[2])], {1}),
        ([hevc_picture(4, long_term=[(2, None)])], {1}),
        ([hevc_picture(1, before=[1]), hevc_picture(1, before=[1])], {2}),  # after a lost IDR picture
        ([hevc_picture(4, before=[2], used="0")], set()),  # kept only for a layer that was dropped
    ],
)
def test_a_missing_hevc_reference_is_not_guessed(pictures, expected):
    assert orphans(hevc_parser(), [HEVC_IDR, *pictures]) == expected


def test_an_hevc_set_can_be_predicted_from_another():
    # Shifted by -1, the set and its own picture become -2, -4, 1 and -1, of which -4 is dropped.
    bits = BitReader(packed("1" + "1" + ue(0) + "1" + "00" + "01" + "1"))
    assert list(parse_short_term_set(bits, [dict.fromkeys([-1, -3, 2], True)], in_slice=False).items()) == [
        (-1, True),
        (-2, True),
        (1, False),
    ]


def test_a_vp9_superframe_is_one_shown_unit():
    hidden, shown = b"\x84\0\0", b"\x86\0"
    parser = parser_for("vp9", b"")
    assert [unit.shown for unit in parser.split(hidden + shown + b"\xc1\3\2\xc1", False)] == [True]
    assert [unit.shown for unit in parser.split(hidden, False)] == [False]
    with pytest.raises(NotUnderstood):
        parser.split(shown + shown + b"\xc1\2\2\xc1", False)


def test_mutated_streams_are_parsed_or_not_understood(tmp_path):
    rng, understood = random.Random(0), set()
    for valid in fuzzing.corpus(tmp_path):
        assert fuzzing.check(valid)
        for _ in range(200):
            mutated = bytearray(valid)
            for _ in range(4):
                mutated[rng.randrange(1, rng.choice([80, len(valid)]))] = rng.randrange(256)
            understood.add(fuzzing.check(bytes(mutated)))
    assert understood == {True, False}
