"""AV1 (AV1 Bitstream & Decoding Process Specification). A frame needs the slots in its ref_frame_idx.

A packet holds one shown frame and any hidden ones before it, so each frame becomes a unit of its own.
"""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from vidprep.bitstream.bits import BitReader
from vidprep.bitstream.parser import Link, NotUnderstood, Parser, Start, Unit, new_row

_SEQUENCE_HEADER, _FRAME_HEADER, _FRAME = 1, 3, 6  # 6.2.2
_KEY, _INTER, _INTRA_ONLY, _SWITCH = range(4)  # 6.8.2
_SLOTS = range(8)
_PER_FRAME = 2  # SELECT_SCREEN_CONTENT_TOOLS, SELECT_INTEGER_MV
_HEADER_BYTES = 48


class _Obu(NamedTuple):
    kind: int
    start: int
    payload_start: int
    end: int


class _Sequence(NamedTuple):
    presentation_time_bits: int
    removal_time_bits: int | None  # for all operating points; None without a decoder model
    frame_id_bits: int
    delta_frame_id_bits: int
    screen_content_tools: int
    integer_mv: int
    order_hint_bits: int


class _FrameHeader(NamedTuple):
    used_slots: Sequence[int]
    refresh_flags: int
    is_key: bool = False
    shows_existing: bool = False
    is_shown: bool = True
    order_hint: int = 0


class Av1Parser(Parser):
    shares_decoders = True

    def __init__(self, extradata: bytes) -> None:
        self._sequence_header = b""
        super().__init__(extradata)

    def set_extradata(self, extradata: bytes) -> None:
        obus = extradata[4:] if extradata[:1] == b"\x81" else extradata  # av1C, or bare OBUs
        for obu in _obus(obus) or ():
            if obu.kind == _SEQUENCE_HEADER:
                self._keep(obus[obu.start : obu.end])

    def split(self, packet: bytes, is_keyframe: bool) -> list[Unit]:
        frames: list[tuple[_Obu, bytes]] = []
        for obu in _obus(packet) or ():
            if obu.kind == _SEQUENCE_HEADER:
                self._keep(packet[obu.start : obu.end])
            elif obu.kind in (_FRAME, _FRAME_HEADER) and obu.end > obu.payload_start:
                frames.append((obu, self._sequence_header))
        if not frames:
            return [Unit(len(packet), Start.NO, parameters=self._sequence_header, malformed=True)]
        edges = [0, *(obu.start for obu, _ in frames[1:]), len(packet)]
        units = []
        for number, (obu, sequence_header) in enumerate(frames):
            header = packet[obu.payload_start : min(obu.end, obu.payload_start + _HEADER_BYTES)]
            leading_bits = header[0] >> 4  # show_existing_frame, frame_type (2 bits), show_frame
            units.append(
                Unit(
                    edges[number + 1] - edges[number],
                    Start.PROVEN if leading_bits == 0b0001 else Start.NO,
                    header,
                    sequence_header,
                    shown=bool(leading_bits & 0b1001),
                    coded=not leading_bits & 0b1000,
                )
            )
        if sum(unit.shown for unit in units) > 1:
            raise NotUnderstood("several shown frames in a packet")
        return units

    def link(
        self, headers: Sequence[bytes], parameters: Sequence[bytes], starts: Sequence[int] = ()
    ) -> Iterator[Link]:
        frames: list[_FrameHeader] = []
        with contextlib.suppress(NotUnderstood):
            for header, sequence_header in zip(headers, parameters, strict=True):
                frames.append(_parse_frame_header(header, _parse_sequence_header(sequence_header)))
        edges = [*(position for position, frame in enumerate(frames) if frame.is_key), len(frames)]
        orphans = set[int]()
        for first, end in pairwise(edges):
            hint_bits = _parse_sequence_header(parameters[first]).order_hint_bits
            orphans.update(range(first + _first_orphan(frames[first:end], hint_bits), end))
        slots = [0] * len(_SLOTS)  # the position of the frame in each; the first frame fills them all
        hidden_keyframes = set()
        keyframe = 0
        for position, frame in enumerate(frames):
            references = {slots[slot] for slot in frame.used_slots}
            refresh_flags = frame.refresh_flags
            if frame.is_key and frame.is_shown:
                keyframe = position
            elif position == 0:
                return
            else:
                if frame.is_key:
                    hidden_keyframes.add(position)
                if frame.shows_existing and references <= hidden_keyframes:
                    refresh_flags = 0xFF  # 7.21: showing a hidden keyframe reloads every slot
                references.add(keyframe)
            yield new_row(Link, (tuple(references), None, position in orphans, False))
            for slot in _SLOTS:
                if refresh_flags >> slot & 1:
                    slots[slot] = position

    def may_follow_keyframe(self, header: bytes, parameters: bytes) -> bool:
        return bool(parameters) and not _parse_sequence_header(parameters).order_hint_bits

    def _keep(self, obu: bytes) -> None:
        _parse_sequence_header(obu)
        self._sequence_header = obu


def _first_orphan(gop: Sequence[_FrameHeader], hint_bits: int) -> int:
    """Shown frames have consecutive order hints. Gives the GOP's length if no reference seems to be lost."""
    if not (hint_bits and gop[0].is_shown):
        return len(gop)
    period, hints = 1 << hint_bits, [gop[0].order_hint] * len(_SLOTS)
    shown, unit_start = gop[0].order_hint, 1
    holes: list[tuple[int, int]] = []  # where a frame is missing that no slot holds, and its hint
    disposable = set()  # the parities of the hints of frames that no slot keeps
    first_repeat, first_doubt, in_step = len(gop), len(gop), 0
    for position, frame in enumerate(gop[1:], 1):
        hint = hints[frame.used_slots[0]] if frame.shows_existing else frame.order_hint
        if frame.is_shown:
            step = (hint - shown) % period
            if position == 1 and frame.shows_existing:  # 6.8.2: a keyframe may be shown only once
                return position
            if step == 0 and frame.shows_existing and gop[position - 1].is_shown:
                first_doubt = min(first_doubt, unit_start)  # though a frame may be shown twice
            elif not 0 < step < period // 2:
                first_repeat = min(first_repeat, unit_start)
            elif step == 1:
                in_step += 1
            elif step > 2 or (shown + 1) % period not in hints:
                holes.append((unit_start, shown + 1))
            if not (frame.refresh_flags or frame.shows_existing):
                disposable.add(hint % 2)
            shown, unit_start = hint, position + 1
        if frame.refresh_flags:
            hints = [hint if frame.refresh_flags >> slot & 1 else each for slot, each in enumerate(hints)]
    if first_repeat < len(gop) and (
        in_step or first_doubt < len(gop)
    ):  # a lost keyframe, or a slot that a lost frame should have filled
        return min([first_repeat, first_doubt, *(start for start, _ in holes)])
    if 8 * len(holes) > in_step:  # a temporal layer was dropped, or the hints follow a clock
        return len(gop)
    return next((start for start, hint in holes if hint % 2 not in disposable), len(gop))


def _obus(data: bytes) -> list[_Obu] | None:
    """5.3; None if the framing is broken."""
    obus, start = [], 0
    while start < len(data):
        first = data[start]
        payload_start, end = start + 1 + (first >> 2 & 1), len(data)
        if first & 2:  # obu_has_size_field
            size = 0
            for count, byte in enumerate(data[payload_start : payload_start + 8]):
                size |= (byte & 127) << (7 * count)
                if byte < 128:
                    break
            else:
                return None
            payload_start += count + 1
            end = payload_start + size
        if first & 0x80 or not payload_start <= end <= len(data):
            return None
        obus.append(_Obu(first >> 3 & 15, start, payload_start, end))
        start = end
    return obus


@functools.lru_cache(maxsize=64)
def _parse_sequence_header(obu: bytes) -> _Sequence:
    """5.5.1"""
    obus = _obus(obu)
    if not obus or not obu[0] & 2:
        raise NotUnderstood("no sequence header that can be sent ahead of a frame")
    bits = BitReader(obu[obus[0].payload_start :])
    if bits.bits(5) & 1:
        raise NotUnderstood("a reduced still picture header")
    presentation_time_bits, removal_time_bits = _parse_timing_and_operating_points(bits)
    width_bits, height_bits = bits.bits(4) + 1, bits.bits(4) + 1
    bits.bits(width_bits + height_bits)
    frame_id_bits = delta_frame_id_bits = 0
    if bits.bits(1):
        delta_frame_id_bits = bits.bits(4) + 2
        frame_id_bits = delta_frame_id_bits + bits.bits(3) + 1
    bits.bits(7)  # use_128x128_superblock to enable_dual_filter
    has_order_hint = bits.bits(1)
    bits.bits(2 * has_order_hint)  # enable_jnt_comp, enable_ref_frame_mvs
    screen_content_tools = _PER_FRAME if bits.bits(1) else bits.bits(1)
    integer_mv = _PER_FRAME if not screen_content_tools or bits.bits(1) else bits.bits(1)
    return _Sequence(
        presentation_time_bits,
        removal_time_bits,
        frame_id_bits,
        delta_frame_id_bits,
        screen_content_tools,
        integer_mv,
        order_hint_bits=bits.bits(3) + 1 if has_order_hint else 0,
    )


def _parse_timing_and_operating_points(bits: BitReader) -> tuple[int, int | None]:
    """5.5.1, 5.5.3 to 5.5.5. Gives the bits that a frame header spends on presentation and removal times."""
    presentation_time_bits = delay_bits = removal_time_bits = 0
    if bits.bits(1):  # timing_info_present_flag
        equal_intervals = bits.bits(65) & 1
        if equal_intervals:
            bits.unsigned()
        if bits.bits(1):  # decoder_model_info_present_flag
            delay_bits = bits.bits(5) + 1
            bits.bits(32)
            removal_time_bits = bits.bits(5) + 1
            presentation_time_bits = (bits.bits(5) + 1) * (not equal_intervals)
    has_display_delay = bits.bits(1)
    modelled_points = 0
    for _ in range(bits.bits(5) + 1):
        if bits.bits(12):
            raise NotUnderstood("scalable layers")
        if bits.bits(5) > 7:  # seq_level_idx
            bits.bits(1)
        if delay_bits and bits.bits(1):
            bits.bits(2 * delay_bits + 1)
            modelled_points += 1
        if has_display_delay and bits.bits(1):
            bits.bits(4)
    return presentation_time_bits, removal_time_bits * modelled_points if delay_bits else None


def _parse_frame_header(header: bytes, sequence: _Sequence) -> _FrameHeader:
    """5.9.2, as far as ref_frame_idx."""
    bits = BitReader(header)
    if bits.bits(1):
        return _FrameHeader([bits.bits(3)], 0, shows_existing=True)
    frame_type, shown = bits.bits(2), bits.bits(1)
    is_start = frame_type == _KEY and shown
    bits.bits(sequence.presentation_time_bits if shown else 1)  # or showable_frame
    error_resilient = is_start or frame_type == _SWITCH or bits.bits(1)
    bits.bits(1)  # disable_cdf_update
    uses_screen_tools = sequence.screen_content_tools
    if uses_screen_tools == _PER_FRAME:
        uses_screen_tools = bits.bits(1)
    if uses_screen_tools and sequence.integer_mv == _PER_FRAME:
        bits.bits(1)
    bits.bits(sequence.frame_id_bits + (frame_type != _SWITCH))  # current_frame_id, frame_size_override_flag
    hint = bits.bits(sequence.order_hint_bits)
    if is_start:
        return _FrameHeader((), 0xFF, is_key=True, order_hint=hint)
    if frame_type == _INTER and not error_resilient:
        bits.bits(3)  # primary_ref_frame
    if sequence.removal_time_bits is not None and bits.bits(1):
        bits.bits(sequence.removal_time_bits)
    refresh_flags = 0xFF if frame_type == _SWITCH else bits.bits(8)
    used_slots: Sequence[int] = ()
    if frame_type not in (_KEY, _INTRA_ONLY):
        if error_resilient:
            bits.bits(len(_SLOTS) * sequence.order_hint_bits)  # ref_order_hint
        if sequence.order_hint_bits and bits.bits(1):
            used_slots = _SLOTS  # short signalling picks by the order hints of all slots
        else:
            delta_bits = sequence.delta_frame_id_bits
            fields = bits.bits(7 * (3 + delta_bits))
            used_slots = [
                fields >> shift & 7 for shift in range(delta_bits, 7 * (3 + delta_bits), 3 + delta_bits)
            ]
    return _FrameHeader(used_slots, refresh_flags, frame_type == _KEY, False, shown == 1, hint)
