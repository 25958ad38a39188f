"""Takes a video as callers have it: a path, a URL, bytes or a file object."""

import io
import os
import threading
from typing import IO, Any, TypeAlias

from vidprep.errors import UnreadableVideoError, UsageError
from vidprep.storage.cache import CachedFile, open_cached
from vidprep.storage.locations import StrPath, absolute, is_url, location_of, without_secrets
from vidprep.storage.source import ByteSource, MemoryBytes, open_source

Location: TypeAlias = StrPath | bytes | bytearray | memoryview | IO[bytes] | ByteSource


def lasting_location(location: Location) -> str | None:
    """By which another process, in another folder, can open it."""
    return absolute(location_of(location)) if isinstance(location, str | os.PathLike) else None


def as_source(location: Location, *, checked_since: float | None = None) -> ByteSource:
    """For readers, which alone use the storage cache. `checked_since` is as for `open_cached`."""
    if isinstance(location, str | os.PathLike):
        name = location_of(location)
        cached = open_cached(name, None, name, checked_since) if is_url(name) else None
        return cached or open_source(name)
    if isinstance(location, bytes | bytearray | memoryview):
        return MemoryBytes(bytes(location), "<bytes>")
    thing: Any = location
    if hasattr(thing, "read_ranges"):
        return thing  # type: ignore[no-any-return]
    if not hasattr(thing, "read") or isinstance(thing, io.TextIOBase):
        raise UsageError(
            f"a {type(thing).__name__} is no video", "give a path, bytes or a file opened with 'rb'"
        )
    name = own if isinstance(own := getattr(thing, "name", None), str) else "<file>"
    if is_url(name):  # which must be neither shown whole nor asked for an index
        name = f"<{without_secrets(name)}>"
    try:
        # Callers close their file as soon as the reader exists. A descriptor of our own outlasts that.
        if isinstance(getattr(thing, "raw", thing), io.FileIO) and thing.seekable():
            thing.flush()
            return _OpenFile(open(os.dup(thing.fileno()), "rb", buffering=0), name, is_ours=True)
        if isinstance(thing, io.BytesIO):
            return MemoryBytes(thing.getvalue(), name)
        if hasattr(thing, "seek") and getattr(thing, "seekable", lambda: True)():
            return _OpenFile(thing, name, is_ours=False)
        return MemoryBytes(thing.read(), name)
    except (OSError, ValueError) as error:
        raise UnreadableVideoError(f"cannot be read ({error})", "open it again", path=name) from error


def open_beside(source: ByteSource, url: str) -> ByteSource:
    """An object that belongs to the source, and is cached if that is."""
    if isinstance(source, CachedFile):
        return as_source(url, checked_since=source.checked_since)
    return open_source(url)


class _OpenFile(ByteSource):
    def __init__(self, file: IO[bytes], name: str, *, is_ours: bool) -> None:
        self.name, self._file, self._is_ours = name, file, is_ours
        self._lock = threading.Lock()
        if is_ours:  # its position is shared with the caller's, and with forked processes
            self.size_bytes = os.fstat(file.fileno()).st_size
        else:
            ended = file.seek(0, os.SEEK_END)
            self.size_bytes = ended if ended is not None else file.tell()

    def read(self, offset_bytes: int, size_bytes: int) -> bytes:
        end, parts = min(offset_bytes + size_bytes, self.size_bytes), []
        try:
            while 0 <= offset_bytes < end and (part := self._read_some(offset_bytes, end - offset_bytes)):
                parts.append(part)
                offset_bytes += len(part)
        except (OSError, ValueError) as error:
            raise UnreadableVideoError(f"cannot be read ({error})", "keep it open", path=self.name) from error
        return b"".join(parts)

    def close(self) -> None:
        if self._is_ours:
            self._file.close()

    __del__ = close

    def _read_some(self, offset_bytes: int, size_bytes: int) -> bytes:
        if self._is_ours:
            return os.pread(self._file.fileno(), size_bytes, offset_bytes)
        with self._lock:
            self._file.seek(offset_bytes)
            return self._file.read(size_bytes)
