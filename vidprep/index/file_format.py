"""The index file format (docs/index-format.md). Opening reads its end; pages follow as they are needed."""

import struct
import zlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from vidprep.errors import IndexFormatError
from vidprep.index.audio import AudioIndex
from vidprep.index.base import NO_FRAME, Costs, Frame, Index, Picture
from vidprep.index.header import Fork, Header, Identity, dump_header, load_audio_track, load_header
from vidprep.index.pages import ROWS_PER_PAGE, FramePage, PicturePage, pack_frames, pack_pictures
from vidprep.storage.source import ByteSource

FORMAT_VERSION = 1

_MAGIC = b"VIDPREPX"
_PAGE_ENTRY = struct.Struct("<QII")  # offset, size, CRC
# The sizes of the whole, the directory and the header; the CRC of those two; the version; the magic.
_TRAILER = struct.Struct("<QIIIH8s")
_TAIL_BYTES = 16384  # the whole index of most clips
_NEAR_PICTURES = 40  # how far from its number, in a short GOP, the pictures of a frame lie
_MAX_HEADER_BYTES = 1 << 26
_MAX_CACHED_PAGES = 64
_MALFORMED = (ArithmeticError, LookupError, RecursionError, TypeError, ValueError, struct.error, zlib.error)

_Page = TypeVar("_Page")


def serialise(
    index: Index,
    fingerprint: str,
    head: tuple[int, int] | None = None,
    identity: Identity | None = None,
    forks: tuple[Fork, ...] | None = None,
    audio: AudioIndex | None = None,
) -> bytes:
    """`audio` is for an index that holds none itself."""
    info = index.info
    pages = [
        pack_pictures(rows[0], [index.picture(row) for row in rows]) for rows in _paged(info.picture_count)
    ]
    pages += [pack_frames(rows[0], [index.frame(row) for row in rows]) for rows in _paged(info.frame_count)]
    # The sound's pages come first and its directory last, so that the tail holds what a reader needs first.
    audio, track = audio or index.audio(), None
    audio_pages = audio.pages() if audio else b""
    directory, offset = bytearray(), len(audio_pages)
    for page in pages:
        directory += _PAGE_ENTRY.pack(offset, len(page), zlib.crc32(page))
        offset += len(page)
    if audio:
        track = replace(audio.track, directory=(offset, *audio.track.directory[1:]))
        pages.append(audio.directory)
        offset += len(audio.directory)
    fields = Header(fingerprint, info, index.costs(), index.provenance, head, identity, forks, track)
    header = zlib.compress(dump_header(fields))
    size = offset + len(directory) + len(header) + _TRAILER.size
    crc = zlib.crc32(directory + header)
    trailer = _TRAILER.pack(size, len(directory), len(header), crc, FORMAT_VERSION, _MAGIC)
    return b"".join([audio_pages, *pages, directory, header, trailer])


def open_stored(source: ByteSource) -> "StoredIndex | None":
    """The index that `source` ends with, if it ends with one."""
    tail = source.read(max(0, source.size_bytes - _TAIL_BYTES), _TAIL_BYTES)
    return StoredIndex(source, tail) if tail.endswith(_MAGIC) and len(tail) >= _TRAILER.size else None


class StoredIndex(Index):
    location: str | None = None  # of its own file, if it is not embedded

    def __init__(self, source: ByteSource, tail: bytes) -> None:
        self._source = source
        self._tail = tail
        self.size_bytes: int
        self.size_bytes, directory_bytes, header_bytes, crc, version, _ = _TRAILER.unpack(
            tail[-_TRAILER.size :]
        )
        if version > FORMAT_VERSION:
            raise IndexFormatError(
                f"its index is of format {version}", "upgrade vidprep to use it", path=source.name
            )
        if version < 1:
            raise self._damaged()
        self._start = source.size_bytes - self.size_bytes
        described_bytes = directory_bytes + header_bytes
        described = self._read_checked(
            self.size_bytes - _TRAILER.size - described_bytes, described_bytes, crc
        )
        self._directory = described[:directory_bytes]
        try:
            text = zlib.decompressobj().decompress(described[directory_bytes:], _MAX_HEADER_BYTES)
            header = load_header(text)
            self.fingerprint, self.info, self._costs, self.provenance = header[:4]
            self.head, self.identity, self.forks, self._audio_fields = header[4:]
            self._picture_page_count = _page_count(self.info.picture_count)
            page_count = self._picture_page_count + _page_count(self.info.frame_count)
        except _MALFORMED as error:
            raise self._damaged() from error
        if page_count * _PAGE_ENTRY.size != directory_bytes:
            raise self._damaged()
        self._picture_pages: dict[int, PicturePage] = {}
        self._frame_pages: dict[int, FramePage] = {}
        self._pictures: dict[int, Picture] = {}
        self.owns_source = False

    @property
    def is_in_memory(self) -> bool:
        return self.size_bytes <= len(self._tail)

    def picture(self, position: int) -> Picture:
        picture = self._pictures.get(position)
        if picture is None:
            if len(self._pictures) >= _MAX_CACHED_PAGES * ROWS_PER_PAGE:
                self._pictures = {}
            number = position // ROWS_PER_PAGE
            try:
                picture = (self._picture_pages.get(number) or self._picture_page(number)).picture(position)
            except _MALFORMED as error:
                raise self._damaged() from error
            info = self.info
            if not (
                0 <= picture.parameters_id < len(info.parameter_sets)
                and NO_FRAME <= picture.frame_number < info.frame_count
            ):
                raise self._damaged()
            self._pictures[position] = picture
        return picture

    def frame(self, frame_number: int) -> Frame:
        number = frame_number // ROWS_PER_PAGE
        try:
            return (self._frame_pages.get(number) or self._frame_page(number)).frame(frame_number)
        except _MALFORMED as error:
            raise self._damaged() from error

    def costs(self) -> Costs:
        return self._costs

    def keyframes(self) -> list[int]:
        pages = map(self._picture_page, range(self._picture_page_count))
        numbers = sorted(number for page in pages for number in page.keyframe_numbers())
        if numbers and not 0 <= numbers[0] <= numbers[-1] < self.info.frame_count:
            raise self._damaged()
        return numbers

    def pts_in(self, frames: range) -> NDArray[np.int64]:
        first_page, first_row = divmod(frames.start, ROWS_PER_PAGE)
        pages = map(self._frame_page, range(first_page, _page_count(frames.stop)))
        try:
            pts = np.concatenate([np.array(page.all_pts, np.int64) for page in pages])
        except OverflowError as error:
            raise self._damaged() from error
        return pts[first_row : first_row + len(frames)]

    def audio(self) -> AudioIndex | None:
        try:
            track = load_audio_track(self._audio_fields)
        except _MALFORMED as error:
            raise self._damaged() from error
        return AudioIndex(track, self._read_checked, self._source.name) if track else None

    def check_pages(self) -> None:
        """Raises `IndexFormatError` if any is damaged."""
        self.keyframes()
        self.all_pts()
        if audio := self.audio():
            audio.pages()

    def prefetch(self, frame_numbers: Iterable[int]) -> None:
        """Also guesses the pages of their pictures, which saves a round trip after the frame pages."""
        if self.is_in_memory or not self._source.is_remote:
            return
        numbers, last_page = set(frame_numbers), self._picture_page_count - 1
        positions = (each * self.info.picture_count // self.info.frame_count for each in numbers)
        near = (each + step for each in positions for step in (-_NEAR_PICTURES, _NEAR_PICTURES))
        entries = {
            min(max(0, each) // ROWS_PER_PAGE, last_page) for each in near
        } - self._picture_pages.keys()
        frame_pages = {each // ROWS_PER_PAGE for each in numbers} - self._frame_pages.keys()
        entries |= {self._picture_page_count + each for each in frame_pages}
        places = (_PAGE_ENTRY.unpack_from(self._directory, each * _PAGE_ENTRY.size) for each in entries)
        before_tail = self.size_bytes - len(self._tail)
        self._source.prefetch([(self._start + at, size) for at, size, _ in places if at < before_tail])

    def close(self) -> None:
        if self.owns_source:
            self._source.close()

    def _picture_page(self, number: int) -> PicturePage:
        return self._page(self._picture_pages, PicturePage, number, 0, self.info.picture_count)

    def _frame_page(self, number: int) -> FramePage:
        return self._page(
            self._frame_pages, FramePage, number, self._picture_page_count, self.info.frame_count
        )

    def _page(
        self,
        cache: dict[int, _Page],
        parse: Callable[[bytes, int, int], _Page],
        number: int,
        first_entry: int,
        total_rows: int,
    ) -> _Page:
        page = cache.get(number)
        if page is None:
            first_row = number * ROWS_PER_PAGE
            if not 0 <= first_row < total_rows:
                raise self._damaged()
            entry = _PAGE_ENTRY.unpack_from(self._directory, (first_entry + number) * _PAGE_ENTRY.size)
            try:
                page = parse(
                    self._read_checked(*entry), first_row, min(ROWS_PER_PAGE, total_rows - first_row)
                )
            except _MALFORMED as error:
                raise self._damaged() from error
            if len(cache) >= _MAX_CACHED_PAGES:
                cache.clear()
            cache[number] = page
        return page

    def _read_checked(self, offset: int, size: int, crc: int) -> bytes:
        if self._start < 0 or not 0 <= offset <= offset + size <= self.size_bytes:
            raise self._damaged()
        in_tail = offset - (self.size_bytes - len(self._tail))
        data = (
            self._tail[in_tail : in_tail + size]
            if in_tail >= 0
            else self._source.read(self._start + offset, size)
        )
        if zlib.crc32(data) != crc:
            raise self._damaged()
        return data

    def _damaged(self) -> IndexFormatError:
        return IndexFormatError(
            "the index is damaged", "rebuild it with `vidprep index --overwrite`", path=self._source.name
        )


def _page_count(row_count: int) -> int:
    if row_count < 1:
        raise ValueError("an empty table")
    return -(-row_count // ROWS_PER_PAGE)


def _paged(row_count: int) -> list[range]:
    return [
        range(first, min(first + ROWS_PER_PAGE, row_count)) for first in range(0, row_count, ROWS_PER_PAGE)
    ]
