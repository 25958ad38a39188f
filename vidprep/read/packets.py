"""Fetches the bytes of pictures, each checked against its CRC in the index."""

import bisect
import zlib
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice, repeat
from typing import Any, TypeAlias

from vidprep.errors import StaleIndexError
from vidprep.index.base import Index, Picture
from vidprep.media.demux import Demuxer, Packet
from vidprep.storage.source import ByteSource

_PICTURES_PER_FETCH = 16
_MAX_PREFETCHED_BYTES = 1 << 20  # of a local source
_SEEK_DISTANCE_PICTURES = 64  # nearer than this, demuxing on is as cheap as a seek

#: A position, its picture, its bytes, and the side data that a demuxer gave with them.
Fetched: TypeAlias = tuple[int, Picture, bytes, Sequence[Any]]


class Fetcher:
    """For containers that keep each picture in one piece."""

    def __init__(self, source: ByteSource, index: Index) -> None:
        self._source = source
        self._index = index
        self._ready: dict[int, Fetched] = {}

    def prefetch(self, positions: Sequence[int]) -> None:
        """A hint that these pictures are about to be fetched, so that they can be read together."""
        pictures = list(map(self._index.picture, positions))
        if self._source.is_remote:
            self._source.prefetch([each[:2] for each in pictures])
        else:
            total_bytes = list(accumulate([each.size_bytes for each in pictures]))
            count = bisect.bisect(total_bytes, _MAX_PREFETCHED_BYTES)
            self._ready = self._read(positions[:count], pictures[:count])

    def fetch(self, positions: Sequence[int]) -> Iterator[Fetched]:
        for place, position in enumerate(positions):
            if position not in self._ready:
                batch = positions[place : place + _PICTURES_PER_FETCH]
                self._ready |= self._read(batch, list(map(self._index.picture, batch)))
            yield self._ready.pop(position)

    def close(self) -> None:
        self._ready = {}

    def _read(self, positions: Sequence[int], pictures: list[Picture]) -> dict[int, Fetched]:
        chunks = self._source.read_ranges([each[:2] for each in pictures])
        for picture, crc in zip(pictures, map(zlib.crc32, chunks), strict=True):
            if crc != picture.crc:
                raise self._changed(picture)
        return dict(zip(positions, zip(positions, pictures, chunks, repeat(())), strict=True))

    def _changed(self, picture: Picture) -> StaleIndexError:
        return StaleIndexError(
            f"the bytes at offset {picture.offset_bytes} have changed since it was indexed",
            "restore the file, or run `vidprep index --overwrite` on it if the change was meant",
            path=self._source.name,
        )


class DemuxingFetcher(Fetcher):
    """For containers that split pictures up, such as MPEG-TS and Ogg."""

    def __init__(self, source: ByteSource, index: Index) -> None:
        super().__init__(source, index)
        self._demuxer: Demuxer | None = None
        self._packets: Iterator[Packet] = iter(())
        self._next_position = 0

    def prefetch(self, positions: Sequence[int]) -> None:
        """The index does not have the ranges of their bytes."""

    def fetch(self, positions: Sequence[int]) -> Iterator[Fetched]:
        for position in positions:
            picture = self._index.picture(position)
            packet = None
            if self._demuxer and 0 <= position - self._next_position <= _SEEK_DISTANCE_PICTURES:
                packet = self._skip_to(position, picture)
            elif position > _SEEK_DISTANCE_PICTURES:
                packet = self._seek(position, picture)
            if packet is None:
                self._reopen()
                packet = self._skip_to(position, picture)
            if packet is None:
                raise self._changed(picture)
            yield position, picture, packet.data, packet.side_data

    def close(self) -> None:
        self._packets = iter(())
        if self._demuxer:
            self._demuxer.close()
        self._demuxer = None

    # PyAV's containers sit in reference cycles, which would keep the file open until a collection.
    __del__ = close

    def _reopen(self) -> Demuxer:
        self.close()
        self._demuxer = Demuxer(self._source, self._index.info.stream_index)
        self._packets, self._next_position = self._demuxer.packets(), 0
        return self._demuxer

    def _skip_to(self, position: int, picture: Picture) -> Packet | None:
        packet = next(islice(self._packets, position - self._next_position, None), None)
        self._next_position = position + 1
        return packet if packet and zlib.crc32(packet.data) == picture.crc else None

    def _seek(self, position: int, picture: Picture) -> Packet | None:
        # Land a little early: a demuxer's first packet after a seek may be a fragment.
        demuxer = self._demuxer or self._reopen()
        earlier = (self._index.picture(position - distance) for distance in range(2, _SEEK_DISTANCE_PICTURES))
        offset = next(
            (each.offset_bytes for each in earlier if 0 <= each.offset_bytes != picture.offset_bytes), None
        )
        if offset is None or not demuxer.seek_bytes(offset):
            return None
        self._packets, self._next_position = demuxer.packets(), position + 1
        for packet in islice(self._packets, 2 * _SEEK_DISTANCE_PICTURES):
            if packet.offset_bytes == picture.offset_bytes and zlib.crc32(packet.data) == picture.crc:
                return packet
        return None


def open_fetcher(source: ByteSource, index: Index) -> Fetcher:
    return (Fetcher if index.info.direct else DemuxingFetcher)(source, index)
