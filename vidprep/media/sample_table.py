"""Reads an MP4's table of video samples whole (ISO/IEC 14496-12, 8.6 and 8.7), faster than demuxing them.

It takes only tables that can mean one thing. FFmpeg's repairs and edits are left to its demuxer.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vidprep.storage.boxes import Box, find_boxes, looks_like_mp4, walk_boxes
from vidprep.storage.source import ByteSource

_MAX_TICKS = 1 << 28  # FFmpeg takes longer steps and offsets for faults
_NORMAL_RATE = 1 << 16

Column = NDArray[np.int64]


class SampleTable(NamedTuple):
    """One row a sample, in decode order. The demuxer's times differ from these by constants."""

    track: int
    offsets: Column
    sizes: Column
    dts: Column
    pts: Column
    durations: Column
    is_sync: NDArray[np.bool_]


class _Unusual(Exception):
    pass


def read_sample_table(source: ByteSource, codec_tags: tuple[bytes, ...]) -> SampleTable | None:
    """None unless there is one video track, of one of these codecs, with every sample present and shown."""
    try:
        _require(looks_like_mp4(source.read(0, 8)))
        movies = list(find_boxes(source, [b"moov"]))
        _require(len(movies) == 1 and movies[0].end_offset <= source.size_bytes)
        return _video_table(source, movies[0], codec_tags)
    except _Unusual:
        return None


class _Container:
    def __init__(self, source: ByteSource, box: Box) -> None:
        self._source = source
        self._boxes: dict[bytes, list[Box]] = {}
        for each in walk_boxes(source, box.body_offset, box.end_offset):
            _require(each.end_offset <= box.end_offset)
            self._boxes.setdefault(each.kind, []).append(each)

    def __contains__(self, kind: bytes) -> bool:
        return kind in self._boxes

    def all(self, kind: bytes) -> "list[_Container]":
        return [_Container(self._source, each) for each in self._boxes.get(kind, ())]

    def child(self, kind: bytes) -> "_Container":
        return _Container(self._source, self._only(kind))

    def body(self, kind: bytes) -> bytes:
        box = self._only(kind)
        return self._source.read(box.body_offset, box.end_offset - box.body_offset)

    def rows(self, kind: bytes, dtype: str, width: int = 1, count_offset: int = 4) -> Column:
        body, start = self.body(kind), count_offset + 4
        count = int.from_bytes(body[count_offset:start]) * width
        _require(start + count * np.dtype(dtype).itemsize <= len(body))
        return np.frombuffer(body, dtype, count, start).astype(np.int64).reshape(-1, width)

    def ticks_a_second(self, kind: bytes) -> int:
        body = self.body(kind)
        return int.from_bytes(body[20:24] if body.startswith(b"\1") else body[12:16])

    def _only(self, kind: bytes) -> Box:
        _require(len(self._boxes.get(kind, ())) == 1)
        return self._boxes[kind][0]


def _video_table(source: ByteSource, box: Box, codec_tags: tuple[bytes, ...]) -> SampleTable:
    movie = _Container(source, box)
    tracks = [(each, each.child(b"mdia")) for each in movie.all(b"trak")]
    videos = [number for number, (_, media) in enumerate(tracks) if media.body(b"hdlr")[8:12] == b"vide"]
    _require(len(videos) == 1 and b"mvex" not in movie)  # that announces fragments
    track, media = tracks[videos[0]]
    table = media.child(b"minf").child(b"stbl")
    descriptions = table.body(b"stsd")
    _require(int.from_bytes(descriptions[4:8]) == 1 and descriptions[12:16] in codec_tags)

    sizes = table.rows(b"stsz", ">u4", count_offset=8)[:, 0]
    _require(len(sizes) > 0 and sizes.all() and not any(table.body(b"stsz")[4:8]))
    offsets = _offsets(table, sizes)
    _require(offsets.min() >= 0 and (offsets <= source.size_bytes - sizes).all())
    durations = _expanded(table.rows(b"stts", ">i4", 2), len(sizes))
    _require(durations.min() > 0)
    dts = np.cumsum(durations) - durations
    pts = dts + _expanded(table.rows(b"ctts", ">i4", 2), len(sizes)) if b"ctts" in table else dts
    if b"edts" in track:
        start, length = _only_edit(track.child(b"edts").body(b"elst"))
        movie_rate, media_rate = movie.ticks_a_second(b"mvhd"), media.ticks_a_second(b"mdhd")
        _require(movie_rate > 0 and start <= pts.min())
        _require(int(pts.max()) < start + length * media_rate // movie_rate)
    is_sync = np.full(len(sizes), b"stss" not in table)
    if b"stss" in table:
        numbers = table.rows(b"stss", ">u4")
        _require(((numbers >= 1) & (numbers <= len(sizes))).all())
        is_sync[numbers - 1] = True
    return SampleTable(videos[0], offsets, sizes, dts, pts, durations, is_sync)


def _offsets(table: _Container, sizes: Column) -> Column:
    """Samples lie back to back in chunks."""
    _require(not (b"co64" in table and b"stco" in table))
    chunks = (table.rows(b"co64", ">i8") if b"co64" in table else table.rows(b"stco", ">u4"))[:, 0]
    first_chunks, samples, descriptions = table.rows(b"stsc", ">u4", 3).T
    lengths = np.diff(first_chunks, append=len(chunks) + 1)
    _require(len(lengths) > 0 and first_chunks[0] == 1 and lengths.min() > 0)
    _require(samples.min() > 0 and (descriptions == 1).all())
    counts = np.repeat(samples, lengths)
    _require(counts.sum() == len(sizes))
    starts = np.cumsum(sizes) - sizes
    offsets: Column = starts + np.repeat(chunks - starts[np.cumsum(counts) - counts], counts)
    return offsets


def _expanded(runs: Column, count: int) -> Column:
    lengths, ticks = runs.T
    _require(lengths.sum() == count and lengths.min() > 0 and np.abs(ticks).max() < _MAX_TICKS)
    return np.repeat(ticks, lengths)


def _only_edit(body: bytes) -> tuple[int, int]:
    """Its start in the media's ticks, and its length in the movie's. An empty edit may come before it."""
    width = 8 if body.startswith(b"\1") else 4
    entry = np.dtype([("length", f">u{width}"), ("start", f">i{width}"), ("rate", ">u4")])
    count = int.from_bytes(body[4:8])
    _require(count in (1, 2) and len(body) == 8 + count * entry.itemsize)
    *delays, (length, start, rate) = np.frombuffer(body, entry, offset=8).tolist()
    _require(all(each[1] == -1 for each in delays) and start >= 0 and rate == _NORMAL_RATE)
    return start, length


def _require(condition: bool | np.bool_) -> None:
    if not condition:
        raise _Unusual
