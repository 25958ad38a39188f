"""A quick survey of an ordinary MP4, for a reader that has no index.

The sample table says where the packets are, but not that each is one frame. So the first bytes of every NAL
unit are looked at, and any packet that may be more or less than a plain inter picture goes to the parser.
The other packets are read only when their GOP is.
"""

import zlib
from array import array
from itertools import islice, repeat

import numpy as np
from numpy.typing import NDArray

from vidprep.bitstream import parser_for
from vidprep.bitstream.parser import NalRole, NotUnderstood, Parser, Start
from vidprep.errors import StaleIndexError
from vidprep.index.base import CODED, MARKED, OUTPUT
from vidprep.index.survey import Survey
from vidprep.media.demux import Demuxer
from vidprep.media.sample_table import Column, SampleTable, read_sample_table
from vidprep.storage.source import ByteSource, LocalFile, MemoryBytes

_CODEC_TAGS = (b"avc1", b"avc3", b"hvc1", b"hev1")
_HEAD_BYTES = 8  # a NAL unit's length, and four bytes of it
_BYTES_WORTH_A_READ = 10_000  # copying them takes as long as a call does
_BLOCK_BYTES = 1 << 19
_MAX_NAL_UNITS = 24  # in a plain packet
_COMPARED_PACKETS = 4  # enough to meet reordering


def skim(source: ByteSource, stream_index: int | None) -> Survey | None:
    """What `survey` gives, or None if the file needs the full survey."""
    # Elsewhere, many small reads may cost more than one pass.
    table = read_sample_table(source, _CODEC_TAGS) if isinstance(source, LocalFile | MemoryBytes) else None
    if table is None or stream_index not in (None, table.track):
        return None
    with Demuxer(source, stream_index, quick=True) as demuxer:
        timed = _as_demuxed(table, demuxer)
        if timed is None or demuxer.is_cut_off():
            return None
    try:
        return _survey(source, timed, demuxer)
    except NotUnderstood:
        return None


def _as_demuxed(table: SampleTable, demuxer: Demuxer) -> SampleTable | None:
    """With the demuxer's times, if that agrees with the table at both ends."""
    last = int(table.offsets[-1]), int(table.sizes[-1]), int(table.dts[-1])
    if demuxer.stream_index != table.track or demuxer.listed_packets() != (len(table.sizes), *last):
        return None
    packets = list(islice(demuxer.packets(describe=True), _COMPARED_PACKETS))
    if demuxer.appearance is None or packets[0].pts is None or packets[0].dts is None:
        return None
    table = table._replace(pts=table.pts + (packets[0].pts - table.pts[0]), dts=table.dts + packets[0].dts)
    for each, *listed in zip(packets, table.offsets, table.sizes, table.pts, strict=False):
        if each.is_hidden or each.side_data or [each.offset_bytes, len(each.data), each.pts] != listed:
            return None
    return table


def _survey(source: ByteSource, table: SampleTable, demuxer: Demuxer) -> Survey:
    setup, count = demuxer.setup, len(table.sizes)
    parser = parser_for(setup.codec, setup.extradata)
    heads = _heads(source, table.offsets)
    is_parsed = table.is_sync | ~_are_plain(source, table, parser, heads)
    is_parsed[1:] |= is_parsed[:-1].copy()  # a packet can restrict what the next may be
    is_parsed[0] = True
    found = Survey(
        demuxer,
        parser,
        offsets=_column(table.offsets),
        sizes=_column(table.sizes),
        crcs=_column(np.zeros(count, np.int64)),
        pts=_column(table.pts),
        dts=_column(table.dts),
        durations=_column(table.durations),
        flags=bytearray([OUTPUT | CODED]) * count,
        starts=bytearray([Start.NO]) * count,
        hidden=bytearray(count),
        headers=[b""] * count,
    )
    parameter_ids = []
    for position in np.flatnonzero(is_parsed).tolist():
        data = source.read(found.offsets[position], found.sizes[position])
        (unit,) = parser.split(data, bool(table.is_sync[position]))
        if not unit.shown:
            raise NotUnderstood("a packet that holds no picture")
        found.crcs[position], found.headers[position] = zlib.crc32(data), unit.header
        found.starts[position] = unit.start
        found.flags[position] |= MARKED if unit.start else 0
        parameter_ids.append(found.parameter_sets.setdefault(unit.parameters, len(found.parameter_sets)))
    found.parameter_ids = _column(np.array(parameter_ids, np.int64)[np.cumsum(is_parsed) - 1])
    found.fill = _Filler(source, found, heads.tobytes())
    return found


def _are_plain(
    source: ByteSource, table: SampleTable, parser: Parser, heads: NDArray[np.uint8]
) -> NDArray[np.bool_]:
    """Walks all packets at once, a NAL unit at a time. A packet drops out at its end, or at a surprise."""
    is_plain = np.zeros(len(heads), bool)
    positions, offsets, ends = np.arange(len(heads)), table.offsets, table.offsets + table.sizes
    has_begun = np.zeros(len(heads), bool)
    for _ in range(_MAX_NAL_UNITS):
        lengths, roles = heads.view(">u4")[:, 0].astype(np.int64), parser.nal_roles(heads[:, 4:])
        is_next_slice = (roles == np.where(has_begun, NalRole.LATER_SLICE, NalRole.FIRST_SLICE)) & (
            lengths > 2
        )
        fits = is_next_slice | ((roles == NalRole.ASIDE) & (lengths > 0))
        has_begun, offsets = has_begun | is_next_slice, offsets + 4 + lengths
        is_plain[positions[fits & has_begun & (offsets == ends)]] = True
        continues = fits & (offsets < ends)
        if not continues.any():
            break
        positions, offsets, ends, has_begun = (
            each[continues] for each in (positions, offsets, ends, has_begun)
        )
        heads = _heads(source, offsets)
    return is_plain


def _heads(source: ByteSource, offsets: Column) -> NDArray[np.uint8]:
    if np.ptp(offsets) > len(offsets) * _BYTES_WORTH_A_READ:
        data = b"".join(map(source.read, offsets.tolist(), repeat(_HEAD_BYTES)))
    else:
        groups = np.split(offsets, np.flatnonzero(np.diff(offsets // _BLOCK_BYTES)) + 1)
        data = b"".join(_heads_in_block(source, each) for each in groups)
    if len(data) != len(offsets) * _HEAD_BYTES:
        raise NotUnderstood("a NAL unit at the very end of the file")
    return np.frombuffer(data, np.uint8).reshape(-1, _HEAD_BYTES)


def _heads_in_block(source: ByteSource, offsets: Column) -> bytes:
    first = int(offsets.min())
    size_bytes = int(offsets.max()) + _HEAD_BYTES - first
    block = source.read(first, size_bytes)
    if len(block) < size_bytes:
        return b""
    at_every_byte = np.ndarray(size_bytes - _HEAD_BYTES + 1, f"V{_HEAD_BYTES}", block, strides=(1,))
    return at_every_byte[offsets - first].tobytes()


def _column(values: Column) -> "array[int]":
    return array("q", values.tobytes())


class _Filler:
    """Reads the packets that were passed over. It holds the survey's columns, which avoids a cycle."""

    def __init__(self, source: ByteSource, found: Survey, heads: bytes) -> None:
        self._source, self._heads = source, heads
        self._offsets, self._sizes = found.offsets, found.sizes
        self._crcs, self._headers = found.crcs, found.headers
        # A new parser, since the survey's has the state of the stream's end.
        self._parser = parser_for(found.demuxer.setup.codec, found.demuxer.setup.extradata)

    def __call__(self, first: int, end: int) -> None:
        for position in range(first, end):
            if not self._headers[position]:
                data = self._source.read(self._offsets[position], self._sizes[position])
                self._crcs[position] = zlib.crc32(data)
                self._headers[position] = self._header(position, data)

    def _header(self, position: int, data: bytes) -> bytes:
        try:
            (unit,) = self._parser.split(data, False)
            is_whole = len(data) == self._sizes[position] and unit.shown
            if is_whole and self._heads.startswith(data[:_HEAD_BYTES], position * _HEAD_BYTES):
                return unit.header
        except NotUnderstood:
            pass
        raise StaleIndexError(
            f"the bytes at offset {self._offsets[position]} have changed since it was opened",
            "open it again",
            path=self._source.name,
        )
