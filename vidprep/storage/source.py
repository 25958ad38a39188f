"""Opens the bytes of a video by its location: a file, a playlist, a folder of images or an object."""

import bisect
import contextlib
import io
import os
import stat
from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate

from vidprep.errors import UnreadableVideoError
from vidprep.storage.cache import open_cached
from vidprep.storage.images import DEFAULT_IMAGE_RATE, ImageSequence
from vidprep.storage.locations import StrPath as StrPath
from vidprep.storage.locations import is_url, location_of
from vidprep.storage.playlist import Segment, names_a_playlist, read_playlist
from vidprep.storage.ranges import ByteSource as ByteSource
from vidprep.storage.ranges import Slice
from vidprep.storage.remote import RemoteFile

_MAX_JOINED_BYTES_PER_RANGE = 32768  # copying more than this takes longer than another system call


class LocalFile(ByteSource):
    _close = staticmethod(os.close)  # at exit, this module's globals can go before an open file does

    def __init__(self, path: StrPath) -> None:
        self._descriptor = -1
        self.name = os.fspath(path)
        try:
            # O_NONBLOCK: opening a named pipe would otherwise wait for a writer.
            self._descriptor = os.open(self.name, os.O_RDONLY | os.O_NONBLOCK)
        except FileNotFoundError:
            raise UnreadableVideoError("no such file", "check the path", path=self.name) from None
        except (OSError, ValueError) as error:
            raise self._unreadable(error) from error
        status = os.fstat(self._descriptor)
        if not stat.S_ISREG(status.st_mode):
            self.close()
            raise UnreadableVideoError("not a regular file", "give the path of a video file", path=self.name)
        self.size_bytes = status.st_size

    def read(self, offset_bytes: int, size_bytes: int) -> bytes:
        size_bytes = min(size_bytes, self.size_bytes - offset_bytes)
        if size_bytes <= 0 or offset_bytes < 0:
            return b""
        try:
            data = os.pread(self._descriptor, size_bytes, offset_bytes)
        except OSError as error:
            raise self._unreadable(error) from error
        if 0 < len(data) < size_bytes:  # network file systems may return less than there is
            data += self.read(offset_bytes + len(data), size_bytes - len(data))
        return data

    def read_ranges(self, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        """Ranges that lie close together take one system call, and so one release of the GIL."""
        start = min(ranges, default=(-1,))[0]
        span_bytes = max(map(sum, ranges), default=0) - start
        if start < 0 or span_bytes > _MAX_JOINED_BYTES_PER_RANGE * len(ranges):
            return super().read_ranges(ranges)
        data = self.read(start, span_bytes)
        return [data[at - start : at - start + size] if size > 0 else b"" for at, size in ranges]

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            self._close(descriptor)

    __del__ = close

    def _unreadable(self, error: Exception) -> UnreadableVideoError:
        cause = getattr(error, "strerror", None) or error
        return UnreadableVideoError(
            f"cannot be read ({cause})", "check the path and permissions", path=self.name
        )


class MemoryBytes(ByteSource):
    def __init__(self, data: bytes | memoryview, name: str) -> None:
        self.name = name
        self.size_bytes = len(data)
        self._data = data

    def read(self, offset_bytes: int, size_bytes: int) -> bytes:
        end = offset_bytes + max(0, size_bytes)
        return bytes(self._data[offset_bytes:end]) if offset_bytes >= 0 else b""


class JoinedSegments(ByteSource):
    """A playlist's segments as one stream of bytes. It keeps no file open, as there may be thousands.

    Its name is the playlist's, which must not be handed to ffmpeg in place of these bytes.
    """

    def __init__(self, segments: Sequence[Segment], name: str) -> None:
        self.name = name
        self.segments = segments
        *self._starts, self.size_bytes = accumulate((each.size_bytes for each in segments), initial=0)

    def read(self, offset_bytes: int, size_bytes: int) -> bytes:
        end, parts = min(offset_bytes + size_bytes, self.size_bytes), []
        while 0 <= offset_bytes < end:
            place = bisect.bisect_right(self._starts, offset_bytes) - 1
            segment, within = self.segments[place], offset_bytes - self._starts[place]
            count = min(end - offset_bytes, segment.size_bytes - within)
            with contextlib.closing(LocalFile(segment.path)) as file:
                parts.append(file.read(segment.offset_bytes + within, count))
            if len(parts[-1]) < count:
                raise UnreadableVideoError(
                    f"the segment {segment.path} has shrunk", "open it again", path=self.name
                )
            offset_bytes += count
        return b"".join(parts)


class SourceFile:
    """A file object with a position of its own over a source, for libraries that want one."""

    def __init__(self, source: ByteSource, name: str) -> None:
        self.name = name
        self._source = source
        self._position = 0

    def read(self, size: int) -> bytes:
        data = self._source.read(self._position, size)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._source.size_bytes}[whence]
        self._position = origin + offset
        return self._position

    def tell(self) -> int:
        return self._position


def open_source(location: StrPath, image_rate: Fraction = DEFAULT_IMAGE_RATE) -> ByteSource:
    name = location_of(location)
    if is_url(name):
        return RemoteFile(name)
    if names_a_playlist(name) and os.path.isfile(name):
        return JoinedSegments(read_playlist(name), name)
    try:
        return LocalFile(name)
    except UnreadableVideoError:
        if not os.path.isdir(name):
            raise
    return ImageSequence(name, image_rate)


def open_file(location: str) -> ByteSource:
    """A file or an object as it is, where `open_source` would join a playlist or a folder of images."""
    return RemoteFile(location) if is_url(location) else LocalFile(location)


def open_member(
    location: str, offset_bytes: int, size_bytes: int, name: str, *, checked_since: float | None = None
) -> ByteSource:
    """A file inside a shard. `checked_since` is as for `open_cached`."""
    if is_url(location):
        window = (offset_bytes, size_bytes)
        return open_cached(location, window, name, checked_since) or RemoteFile(location, window, name)
    return Slice(LocalFile(location), offset_bytes, size_bytes, name)


def is_plain_file(name: str) -> bool:
    """Whether another program that opens this name gets the same bytes as we do."""
    return os.path.isfile(name) and not names_a_playlist(name)
