"""The first pass of a scan: demux every packet and note where its pictures lie."""

import zlib
from array import array
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from vidprep.bitstream import fallback_parser_for, parser_for
from vidprep.bitstream.parser import NotUnderstood, Parser
from vidprep.errors import CutOffError, UnreadableVideoError
from vidprep.index.base import CODED, MARKED, OUTPUT
from vidprep.media.demux import Demuxer, Packet
from vidprep.media.format import Appearance, DecoderSetup
from vidprep.media.limits import MAX_FRAME_PIXELS
from vidprep.storage.source import ByteSource

NO_TIME = -(2**63)
_MAX_PACKET_HEADER_BYTES = 64  # between a packet's position and its payload, in Matroska and FLV


def _column(type_code: str = "q") -> "array[int]":
    return array(type_code)


@dataclass(slots=True)
class Survey:
    """One row a picture, in decode order."""

    demuxer: Demuxer  # closed, but it still describes the stream
    parser: Parser
    direct: bool = True
    malformed: set[int] = field(default_factory=set)  # positions
    offsets: "array[int]" = field(default_factory=_column)  # of the payload if `direct`, else of the packet
    sizes: "array[int]" = field(default_factory=_column)
    crcs: "array[int]" = field(default_factory=_column)
    pts: "array[int]" = field(default_factory=_column)
    dts: "array[int]" = field(default_factory=_column)
    durations: "array[int]" = field(default_factory=_column)
    parameter_ids: "array[int]" = field(default_factory=_column)
    flags: bytearray = field(default_factory=bytearray)
    starts: bytearray = field(default_factory=bytearray)  # bitstream.Start
    hidden: bytearray = field(default_factory=bytearray)
    headers: list[bytes] = field(default_factory=list)
    parameter_sets: dict[bytes, int] = field(default_factory=dict)
    #: After a skim: completes `crcs` and `headers` from one position up to another.
    fill: Callable[[int, int], None] | None = None

    @property
    def appearance(self) -> Appearance:
        assert self.demuxer.appearance is not None
        return self.demuxer.appearance

    def decoder_setup(self, setup: DecoderSetup) -> DecoderSetup:
        options = tuple(sorted(self.parser.decoder_options.items()))
        return replace(setup, options=options, shareable=self.parser.shares_decoders)


def survey(source: ByteSource, stream_index: int | None, *, partial: bool = False) -> Survey:
    """With `partial`, a file that is cut off gives what is there."""
    try:
        found = _survey(source, stream_index, parse=True, partial=partial)
    except NotUnderstood:
        found = _survey(source, stream_index, parse=False, partial=partial)
    if found.demuxer.appearance is None:
        raise UnreadableVideoError(
            "no frame of its video decodes, so it is damaged, encrypted or over the limit of "
            f"{MAX_FRAME_PIXELS:,} pixels a frame",
            "fetch it again, or convert it with ffmpeg",
            path=source.name,
        )
    return found


def _survey(source: ByteSource, stream_index: int | None, *, parse: bool, partial: bool) -> Survey:
    with Demuxer(source, stream_index, quick=parse) as demuxer:
        setup = demuxer.setup
        found = Survey(demuxer, (parser_for if parse else fallback_parser_for)(setup.codec, setup.extradata))
        packet_offsets = _column()
        for packet in demuxer.packets(describe=True):
            if packet.side_data and packet.new_extradata and found.parser.shares_decoders:
                found.parser.set_extradata(packet.new_extradata)
            elif packet.side_data:
                if found.parser.counts_frames:
                    raise NotUnderstood("the container passes the decoder more than packets")
                found.direct = False
            offset: int | None = packet.offset_bytes
            # An MP4's sample table gives payloads, unless the demuxer rewrites them all.
            if found.direct and not (demuxer.format_name == "mov" and packet_offsets):
                offset = payload_offset(source, packet.offset_bytes, packet.data)
                found.direct = offset is not None
            packet_offsets.append(packet.offset_bytes)
            _add_pictures(found, packet, offset or 0)
        if demuxer.is_cut_off() and not partial:
            raise CutOffError(_describe_cut(demuxer, len(packet_offsets)), "fetch it again", path=source.name)
    if not found.direct:
        if len(packet_offsets) != len(found.offsets):
            raise NotUnderstood("parts of packets cannot be fetched through a demuxer")
        found.offsets = packet_offsets
    return found


def _add_pictures(found: Survey, packet: Packet, offset: int) -> None:
    data, start = memoryview(packet.data), 0
    for unit in found.parser.split(packet.data, packet.is_keyframe):
        if unit.malformed:
            found.malformed.add(len(found.offsets))
        found.offsets.append(offset + start)
        found.sizes.append(unit.size_bytes)
        found.crcs.append(zlib.crc32(data[start : start + unit.size_bytes]))
        found.pts.append(NO_TIME if packet.pts is None else packet.pts)
        found.dts.append(NO_TIME if packet.dts is None else packet.dts)
        found.durations.append(packet.duration)
        found.parameter_ids.append(
            found.parameter_sets.setdefault(unit.parameters, len(found.parameter_sets))
        )
        found.flags.append(OUTPUT * unit.shown | CODED * unit.coded | MARKED * packet.is_keyframe)
        found.starts.append(unit.start)
        found.hidden.append(packet.is_hidden)
        found.headers.append(unit.header)
        start += unit.size_bytes


def payload_offset(source: ByteSource, offset_bytes: int, data: bytes) -> int | None:
    """Where a packet at this offset has its bytes, if they are in one piece."""
    window = source.read(offset_bytes, len(data) + _MAX_PACKET_HEADER_BYTES)
    shift = -1
    while (shift := window.find(data[:16], shift + 1, _MAX_PACKET_HEADER_BYTES + 16)) >= 0:
        if window.startswith(data, shift):
            return offset_bytes + shift
    return None


def _describe_cut(demuxer: Demuxer, packet_count: int) -> str:
    declared = f" of {demuxer.declared_frames}" if demuxer.declared_frames > packet_count else ""
    return f"cut off after {packet_count}{declared} frames"
