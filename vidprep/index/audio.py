"""The index of a sound track: where each packet lies, and which samples it gives (docs/index-format.md).

A *position* is a time on the container's clock, in samples.
"""

import bisect
import struct
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from operator import add
from typing import NamedTuple

import numpy as np

from vidprep.errors import IndexFormatError
from vidprep.index.pages import ROWS_PER_PAGE, Columns, pack_columns
from vidprep.media.audio_decode import AudioInfo

AUDIO_VERSION = 1
MAX_AUDIO_PACKETS = 1 << 24  # 93 hours of Opus
MAX_PACKET_SAMPLES = 1 << 20

_PAGE_ENTRY = struct.Struct("<QIIq")  # offset, size, CRC, and the position at which its last packet ends


class AudioRow(NamedTuple):
    """A packet. Of the `length` samples that it decodes to, `count` after the first `skip` are played."""

    offset_bytes: int
    size_bytes: int
    crc: int
    length: int
    skip: int
    count: int  # type: ignore[assignment]
    position: int  # never before the end of the packet before


@dataclass(frozen=True, slots=True)
class AudioTrack:
    """The part that an index's header holds."""

    version: int
    info: AudioInfo
    direct: bool  # each packet is one byte range of the file, so reading needs no demuxer
    packet_count: int
    start_position: int  # of the first sample that is played
    end_position: int
    directory: tuple[int, ...]  # its offset in the index, its size and its CRC


class AudioIndex:
    def __init__(self, track: AudioTrack, read: Callable[[int, int, int], bytes], path: str) -> None:
        """`read` takes an offset in the index, a size and a CRC."""
        self.track, self._read, self._path = track, read, path
        page_count = -(-track.packet_count // ROWS_PER_PAGE)
        if len(track.directory) != 3 or track.directory[1] != page_count * _PAGE_ENTRY.size:
            raise self._damaged()
        self.directory = read(*track.directory)
        self._page_ends = np.frombuffer(self.directory, "<i8")[2::3]

    @classmethod
    def of(cls, info: AudioInfo, rows: Sequence[AudioRow], *, direct: bool, path: str) -> "AudioIndex":
        pages, directory = bytearray(), bytearray()
        for first in range(0, len(rows), ROWS_PER_PAGE):
            own = rows[first : first + ROWS_PER_PAGE]
            page = _pack_page(own)
            directory += _PAGE_ENTRY.pack(len(pages), len(page), zlib.crc32(page), _end_of(own[-1]))
            pages += page
        start = next((each.position for each in rows if each.count), rows[-1].position)
        place, data = (len(pages), len(directory), zlib.crc32(directory)), bytes(pages + directory)
        track = AudioTrack(AUDIO_VERSION, info, direct, len(rows), start, _end_of(rows[-1]), place)
        return cls(track, lambda offset, size, _: data[offset : offset + size], path)

    def pages(self) -> bytes:
        """As they are stored, at the start of an index."""
        return b"".join(self._read(*entry[:3]) for entry in _PAGE_ENTRY.iter_unpack(self.directory))

    def rows_for(self, start: int, end: int) -> list[AudioRow]:
        """The packets that play between these positions, after those that their decoder needs first."""
        preroll = self.track.info.preroll_samples
        first_page = bisect.bisect_right(self._page_ends, start)
        rows: list[AudioRow] = []
        for number in range(first_page, len(self._page_ends)):
            rows += self._page(number)
            if rows[-1].position >= end:
                break
        first = bisect.bisect_right(rows, start, key=_end_of)
        del rows[bisect.bisect_left(rows, end, key=lambda row: row.position) :]
        if first >= len(rows):
            return []
        # One packet more, since transforms overlap.
        needed = preroll and preroll + self.track.info.packet_samples
        while needed > 0 and (first or first_page):
            if not first:
                first_page -= 1
                rows[:0] = self._page(first_page)
                first = ROWS_PER_PAGE
            first -= 1
            needed -= rows[first].length
        return rows[first:]

    def has_gaps(self) -> bool:
        """Whether silence is added, or samples are dropped, anywhere between its start and its end."""
        rows = (row for number in range(len(self._page_ends)) for row in self._page(number))
        start, end = self.track.start_position, self.track.end_position
        return any(
            _end_of(before) < row.position
            or (row.count < row.length and start < row.position and _end_of(row) < end)
            for before, row in pairwise(rows)
        )

    def _page(self, number: int) -> list[AudioRow]:
        data = self._read(*_PAGE_ENTRY.unpack_from(self.directory, number * _PAGE_ENTRY.size)[:3])
        try:
            return _parse_page(data, min(ROWS_PER_PAGE, self.track.packet_count - number * ROWS_PER_PAGE))
        except (LookupError, ValueError, struct.error) as error:
            raise self._damaged() from error

    def _damaged(self) -> IndexFormatError:
        remedy = "rebuild it with `vidprep index --overwrite`"
        return IndexFormatError("the index of its sound is damaged", remedy, path=self._path)


def _end_of(row: AudioRow) -> int:
    return row.position + row.count


def _pack_page(rows: Sequence[AudioRow]) -> bytes:
    offsets, sizes, crcs, lengths, skips, counts, positions = np.array(rows, np.int64).T
    byte_gaps = np.append(0, np.diff(offsets) - sizes[:-1])
    silences = np.append(0, np.diff(positions) - counts[:-1])
    trims = lengths - skips - counts
    return pack_columns(offsets[:1], positions[:1], byte_gaps, sizes, crcs, lengths, skips, trims, silences)


def _parse_page(data: bytes, row_count: int) -> list[AudioRow]:
    (offset,), (position,), byte_gaps, *columns = Columns(data).take(1, 1, *[row_count] * 7)
    sizes, crcs, lengths, skips, trims, silences = columns
    counts = [length - skip - trim for length, skip, trim in zip(lengths, skips, trims, strict=True)]
    if min(map(min, (sizes, skips, trims, silences, counts))) < 0 or max(lengths) > MAX_PACKET_SAMPLES:
        raise ValueError("an impossible packet")
    offsets = accumulate(map(add, sizes, byte_gaps[1:]), initial=offset)
    positions = accumulate(map(add, counts, silences[1:]), initial=position)
    return list(map(AudioRow, offsets, sizes, crcs, lengths, skips, counts, positions))
