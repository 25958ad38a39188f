"""Keeps what readers fetch from stores on a local disk, for all processes together."""

import contextlib
import fcntl
import hashlib
import json
import os
import re
import time
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path

from vidprep.errors import MissingObjectError, StaleIndexError, warn
from vidprep.storage.locations import unsigned_query, with_secrets, without_secrets
from vidprep.storage.ranges import ByteSource
from vidprep.storage.remote import Piece, RemoteObject
from vidprep.storage.stores import request
from vidprep.storage.threads import concurrently
from vidprep.text import parse_bytes

DEFAULT_SIZE = "20GB"

# The next epoch draws other frames, so it is local only if more was kept than this one read.
_MAX_WHOLE_BYTES = 1 << 25
_BLOCK_BYTES = 1 << 22
_DISK_BLOCK_BYTES = 4096
_SHARE_LEFT_BY_EVICTION = 0.9
#: Variables that can choose the store behind a URL, and are the same for all processes of a run.
_STORE_SETTINGS = (
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "AWS_PROFILE",
    "FSSPEC_S3_ENDPOINT_URL",
    "STORAGE_EMULATOR_HOST",
    "AZURE_STORAGE_ACCOUNT_NAME",
)
_ENTRY_NAME = re.compile(r"[0-9a-f]{32}(\.[0-9a-f]{32})?")


class DiskCache:
    """Files that never change once they have their names. The least recently used go first."""

    def __init__(self, folder: str, limit_bytes: int) -> None:
        self.folder, self.limit_bytes = Path(folder, "vidprep-cache-v1"), limit_bytes

    def read(self, key: str, offset_bytes: int, size_bytes: int) -> bytes | None:
        try:
            descriptor = os.open(self._path(key), os.O_RDONLY)
        except OSError:
            return None
        try:
            with contextlib.suppress(OSError):  # another user's
                os.utime(descriptor)
            return os.pread(descriptor, size_bytes, offset_bytes)
        except OSError:
            return None
        finally:
            os.close(descriptor)

    def write(self, key: str, data: bytes, *, sync: bool = True) -> None:
        """A cache that cannot be written only makes reads slower.

        Without `sync`, a power cut can leave zeros in place of the data.
        """
        path = Path(self._path(key))
        temporary = path.with_suffix(f".{uuid.uuid4().hex}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if not self._reserve(temporary, len(data)):
                return
            # It can be evicted at any moment, like any other.
            with contextlib.suppress(FileNotFoundError), temporary.open("r+b") as file:
                file.write(data)
                file.flush()
                if sync:
                    os.fsync(file.fileno())
                with self._locked():  # so that an eviction counts it under one of its names
                    os.replace(temporary, path)
        except OSError as error:
            with contextlib.suppress(OSError):
                temporary.unlink()
            warn(f"cannot be written ({error.strerror})", "check VIDPREP_STORAGE_CACHE", path=self.folder)

    def _reserve(self, temporary: Path, size_bytes: int) -> bool:
        needed = _on_disk(size_bytes)
        if needed > self.limit_bytes:
            return False
        with self._locked() as counter:
            text = os.pread(counter, 20, 0).strip()
            used = int(text) if text.isdigit() else self.limit_bytes  # forces a recount
            if used + needed > self.limit_bytes:
                used = self._evict(down_to=int(self.limit_bytes * _SHARE_LEFT_BY_EVICTION) - needed)
            os.pwrite(counter, b"%20d" % (used + needed), 0)
            with temporary.open("xb") as file:
                file.truncate(size_bytes)
        return True

    def _evict(self, down_to: int) -> int:
        entries = []
        for path in self.folder.glob("??/*"):
            if _ENTRY_NAME.fullmatch(path.name):
                with contextlib.suppress(FileNotFoundError):
                    status = path.stat()
                    entries.append((status.st_mtime_ns, _on_disk(status.st_size), str(path)))
        used = sum(size for _, size, _ in entries)
        for _, size, name in sorted(entries):
            if used <= down_to:
                break
            Path(name).unlink(missing_ok=True)
            used -= size
        return used

    @contextlib.contextmanager
    def _locked(self) -> Iterator[int]:
        descriptor = os.open(self.folder / "used", os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield descriptor
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing would not do, had another thread forked
            os.close(descriptor)

    def _path(self, key: str) -> str:
        name = hashlib.sha256(os.fsencode(key)).hexdigest()[:32]
        return f"{self.folder}/{name[:2]}/{name}"


class CachedFile(ByteSource):
    is_remote = True
    checked_since: float | None = None

    def __init__(self, cache: DiskCache, target: RemoteObject, window: tuple[int, int], name: str) -> None:
        assert target.known is not None
        self.name, (self._start, self.size_bytes), self.version = name, window, target.known[1]
        self._cache, self._object = cache, target
        self._key = f"{_store()} {without_secrets(target.url)} {unsigned_query(target.url)} {target.known}"
        is_small = self.size_bytes <= min(_MAX_WHOLE_BYTES, cache.limit_bytes // 4)
        self._block_bytes = max(1, self.size_bytes) if is_small else _BLOCK_BYTES
        self._uncached: tuple[str, bytes] = ("", b"")  # the last block, where the cache could not take it

    def read(self, offset_bytes: int, size_bytes: int) -> bytes:
        end, parts = min(offset_bytes + size_bytes, self.size_bytes), []
        while 0 <= offset_bytes < end:
            block, within = divmod(offset_bytes, self._block_bytes)
            parts.append(self._from_block(block, within, min(end - offset_bytes, self._block_bytes - within)))
            offset_bytes += len(parts[-1])
        return b"".join(parts)

    def prefetch(self, ranges: Sequence[tuple[int, int]]) -> None:
        blocks = {offset // self._block_bytes for offset, _ in ranges if 0 <= offset < self.size_bytes}
        if len(blocks) * self._block_bytes <= self._cache.limit_bytes // 4:
            missing = [each for each in blocks if not self._cache.read(self._place(each)[0], 0, 1)]
            list(concurrently(lambda block: self._from_block(block, 0, 1), missing, threads=8))

    def _place(self, block: int) -> tuple[str, int, int]:
        start = self._start + block * self._block_bytes
        end = min(start + self._block_bytes, self._start + self.size_bytes)
        return f"{self._key} {start} {end}", start, end

    def _from_block(self, block: int, offset_bytes: int, size_bytes: int) -> bytes:
        key, start, end = self._place(block)
        kept = self._cache.read(key, offset_bytes, size_bytes)
        if kept is not None and len(kept) == size_bytes:
            return kept
        uncached_key, data = self._uncached
        if uncached_key != key:
            piece = self._object.fetch(start, end)
            if piece.offset_bytes <= self._start and len(piece.data) > end - start:
                self._keep_others(piece, block)
            data = piece.data[start - piece.offset_bytes : end - piece.offset_bytes]
            if len(data) != end - start:
                raise StaleIndexError(
                    f"{self._object.url} ends too early for it", "restore that file", path=self.name
                )
            self._cache.write(key, data)
            if self._cache.read(key, 0, 0) is None:
                self._uncached = (key, data)
        return data[offset_bytes : offset_bytes + size_bytes]

    def _keep_others(self, piece: Piece, but: int) -> None:
        """A server that ignores Range would send all of it again for each block."""
        for block in range(-(-self.size_bytes // self._block_bytes)):
            key, start, end = self._place(block)
            data = piece.data[start - piece.offset_bytes : end - piece.offset_bytes]
            if block != but and len(data) == end - start and not self._cache.read(key, 0, 1):
                self._cache.write(key, data)


def open_cached(
    url: str, window: tuple[int, int] | None, name: str, checked_since: float | None = None
) -> CachedFile | None:
    """None where there is no cache, or the store reports no version to validate it by.

    The store is asked for the version, unless any process has asked it since the time `checked_since`.
    """
    folder = os.environ.get("VIDPREP_STORAGE_CACHE")
    if not folder:
        return None
    limit = os.environ.get("VIDPREP_STORAGE_CACHE_SIZE") or DEFAULT_SIZE
    cache = DiskCache(os.path.expanduser(folder), parse_bytes(limit, "VIDPREP_STORAGE_CACHE_SIZE"))
    size_bytes, version = _current(cache, url, checked_since)
    if size_bytes < 0:
        raise MissingObjectError("cannot be fetched (there is no such object)", "check the URL", path=url)
    if not version:
        warn("its server tells no ETag or date, so it is not cached", path=url)
        return None
    file = CachedFile(cache, RemoteObject(url, (size_bytes, version)), window or (0, size_bytes), name)
    file.checked_since = checked_since
    return file


def _current(cache: DiskCache, url: str, checked_since: float | None) -> tuple[int, str]:
    """The size, which is negative if there is no such object, and the version."""
    # By the whole URL, of which only a digest is stored: a user or a signature may be all that names a video.
    key = f"{_store()} {with_secrets(url)}"
    if checked_since is not None:
        with contextlib.suppress(ValueError):
            checked, size_bytes, version = json.loads(cache.read(key, 0, _DISK_BLOCK_BYTES) or b"")
            if checked >= checked_since:
                return size_bytes, version
    checked, entry = time.time(), request(url, lambda store, whole: store.stat(whole))
    found = (entry.size_bytes, entry.version) if entry else (-1, "")
    if checked_since is not None:
        cache.write(key, json.dumps([checked, *found]).encode(), sync=False)
    return found


def _store() -> str:
    return " ".join(os.environ.get(each, "") for each in _STORE_SETTINGS)


def _on_disk(size_bytes: int) -> int:
    return -(-size_bytes // _DISK_BLOCK_BYTES) * _DISK_BLOCK_BYTES
