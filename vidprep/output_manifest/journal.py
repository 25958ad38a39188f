"""How several runs share one output manifest.

Each run appends its rows to *parts* of its own. A merge applies parts to the manifest, replaces it, and then
removes them. Readers apply whatever parts are left, so a run can be killed at any moment.
A folder serialises merges with a lock, and an object store by compare-and-swap.
"""

import abc
import contextlib
import os
import random
import re
import tempfile
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from vidprep.errors import MissingObjectError, OutputError, StaleIndexError, VidprepError, warn
from vidprep.output_manifest.row_index import RowIndex
from vidprep.storage import files
from vidprep.storage.atomic import (
    claim,
    is_abandoned,
    output_errors,
    publish,
    remove_leftovers,
    try_lock,
    write_atomically,
)
from vidprep.storage.locations import is_url, join, parent
from vidprep.storage.remote import pieces_of
from vidprep.storage.scratch import scratch_file

PARTS_FOLDER = ".vidprep-record"

_LOCAL_PARTS = ".vidprep-*.jsonl"
# A `merging` part is empty: an earlier version marked its merges so.
_REMOTE_PART = re.compile(r"[0-9]{20}-[0-9a-f]{16}\.(jsonl|last\.jsonl|merging)")
_UPLOAD_INTERVAL_SECONDS = 3.0
_MAX_BUFFERED_BYTES = 1 << 21
_GRACE_SECONDS = 1.0
_MAX_ATTEMPTS = 50
_MAX_BACKOFF = 32  # times as long as the attempt that lost


class Journal(abc.ABC):
    def __init__(self, manifest: str) -> None:
        self.manifest = manifest

    @abc.abstractmethod
    def parts(self) -> list[str]:
        """Their locations, oldest first."""

    @abc.abstractmethod
    def read(self, *, recover: bool = False) -> RowIndex:
        """All rows, merged or not. With `recover`, killed runs' parts are merged by `close` at the latest."""

    @abc.abstractmethod
    def begin(self) -> None:
        """Creates a part, so that a destination which cannot be written is refused before any work."""

    @abc.abstractmethod
    def append(self, line: bytes) -> None: ...

    @abc.abstractmethod
    def merge(self) -> None: ...

    @abc.abstractmethod
    def close(self) -> None:
        """Merges, if there is anything to."""

    @abc.abstractmethod
    def _part_data(self, parts: list[str]) -> Iterable[bytes]:
        """In pieces of whole lines."""

    @abc.abstractmethod
    def _open_manifest(self) -> IO[bytes] | None:
        """A file that stays as it is when the manifest is replaced."""

    def _load(self, parts: list[str]) -> RowIndex:
        """Reads the parts first: one that is removed afterwards is in the manifest."""
        with output_errors(self.manifest), contextlib.ExitStack() as on_error:
            joined = on_error.enter_context(tempfile.TemporaryFile())
            joined.writelines(self._part_data(parts))
            joined.seek(0)
            manifest = self._open_manifest()
            on_error.pop_all()
            return RowIndex(self.manifest, manifest, joined)

    def _write_merged(self, parts: list[str], path: Path) -> None:
        with contextlib.closing(self._load(parts)) as rows, path.open("wb") as file:
            file.writelines(rows.lines())


def open_journal(manifest: str) -> Journal:
    return _StoreJournal(manifest) if is_url(manifest) else _FolderJournal(manifest)


class _FolderJournal(Journal):
    """A run holds a lock on its part, and a merge takes only those that nobody holds."""

    _part: IO[bytes] | None = None

    def parts(self) -> list[str]:
        dated = []
        for path in Path(self.manifest).parent.glob(_LOCAL_PARTS):
            with contextlib.suppress(FileNotFoundError):
                dated.append((path.stat().st_mtime_ns, str(path)))
        return [path for _, path in sorted(dated)]

    def read(self, *, recover: bool = False) -> RowIndex:
        if recover and self._abandoned_parts():
            self.merge()
            remove_leftovers(Path(self.manifest).parent)
        return self._load(self.parts())

    def begin(self) -> None:
        if self._part is None:
            with claim(self.manifest):  # or a merge could take the part before it is locked
                name = _LOCAL_PARTS.replace("*", uuid.uuid4().hex)
                self._part = Path(self.manifest).with_name(name).open("xb")
                try_lock(self._part.fileno())

    def append(self, line: bytes) -> None:
        self.begin()
        assert self._part is not None
        with output_errors(self.manifest):
            self._part.write(line)
            self._part.flush()

    def merge(self) -> None:
        with claim(self.manifest) as temporary:
            part, self._part = self._part, None
            if part:
                with contextlib.suppress(OSError):  # a full disk, which `append` has reported
                    part.close()
            parts = self._abandoned_parts()
            self._write_merged(parts, temporary)
            publish(temporary, self.manifest)
            for path in parts:
                os.unlink(path)

    def close(self) -> None:
        if self._part:
            self.merge()

    def _abandoned_parts(self) -> list[str]:
        return [each for each in self.parts() if is_abandoned(Path(each))]

    def _part_data(self, parts: list[str]) -> Iterator[bytes]:
        for path in parts:
            with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
                yield from (line for line in file if line.endswith(b"\n"))

    def _open_manifest(self) -> IO[bytes] | None:
        with contextlib.suppress(FileNotFoundError):
            return open(self.manifest, "rb")
        return None


class _StoreJournal(Journal):
    """Objects cannot be appended to, so rows are buffered and uploaded as small parts, named by time."""

    def __init__(self, manifest: str) -> None:
        super().__init__(manifest)
        self._folder, self._run = join(parent(manifest), PARTS_FOLDER), uuid.uuid4().hex[:16]
        self._buffer, self._latest_ns = bytearray(), 0
        self._lock, self._closed = threading.RLock(), threading.Event()
        self._uploader: threading.Thread | None = None
        self._needs_merge = False
        self._sizes: dict[str, int] = {}  # of the parts that were listed last
        self._base: files.Entry | None = None  # the version of the manifest that is being read or merged

    def parts(self) -> list[str]:
        found = sorted(each for each in files.list_tree(self._folder) if _REMOTE_PART.fullmatch(each.name))
        with self._lock:  # our parts sort after all that we have seen, even if our clock is behind
            self._latest_ns = max(self._latest_ns, int(found[-1].name[:20]) if found else 0)
        self._sizes = {join(self._folder, each.name): each.size_bytes for each in found}
        return list(self._sizes)

    def read(self, *, recover: bool = False) -> RowIndex:
        for _ in self._attempts():
            parts = self.parts()
            self._needs_merge = recover and bool(parts)
            with contextlib.suppress(MissingObjectError, StaleIndexError):
                return self._load(parts)
        raise self._too_busy()

    def begin(self) -> None:
        if self._uploader is None:
            self._upload_part()
            self._needs_merge = True
            self._uploader = threading.Thread(target=self._keep_uploading, daemon=True)
            self._uploader.start()

    def append(self, line: bytes) -> None:
        self.begin()
        with self._lock:
            self._buffer += line
            if len(self._buffer) >= _MAX_BUFFERED_BYTES:
                self._upload_part()

    def merge(self) -> None:
        """One attempt. If another run wins, the parts wait for the next."""
        self._base = files.stat(self.manifest)
        self._try_merge("jsonl")

    def close(self) -> None:
        self._closed.set()
        if self._needs_merge:
            self._needs_merge = False
            # Only the first is marked, or two runs would keep each other merging.
            if not any(self._try_merge("jsonl" if attempt else "last.jsonl") for attempt in self._attempts()):
                raise self._too_busy()

    def _attempts(self) -> Iterator[int]:
        """Notes the manifest's version before parts are listed, so no part is older than what it holds."""
        for attempt in range(_MAX_ATTEMPTS):
            started = time.monotonic()
            self._base = files.stat(self.manifest)
            yield attempt
            backoff_seconds = min(2**attempt, _MAX_BACKOFF) * (time.monotonic() - started)
            time.sleep(random.SystemRandom().uniform(0, backoff_seconds))

    def _try_merge(self, suffix: str) -> bool:
        """Whether the manifest now has the rows of every run that has ended.

        Some stores ignore the condition of a write, or check it before the upload instead of atomically.
        There a slow merge can replace a newer manifest, so everything after the upload guards against that.
        """
        own = self._upload_part(suffix)
        parts = self.parts()
        try:
            with output_errors(self.manifest), scratch_file() as path:
                self._write_merged(parts, path)
                started, size_bytes = time.monotonic(), path.stat().st_size
                written = files.upload_if_unchanged(path, self.manifest, self._base)
                upload_seconds = time.monotonic() - started
        except (MissingObjectError, StaleIndexError):
            return False
        if written is None:
            return False
        now = self.parts()
        if own not in now:  # so another merge ran from start to end during our upload
            warn(
                "rows that another run wrote at the same moment may have been overwritten",
                "once all runs have ended, run the command again without --part, which restores them",
                path=self.manifest,
            )
        if any(each.endswith(".last.jsonl") for each in set(now).difference(parts)):
            return False
        if any(self._run not in each for each in now):
            # Another run's upload may be under way. If it lands, the parts are left for that run to merge.
            time.sleep(_GRACE_SECONDS + 2 * upload_seconds)
            if files.stat(self.manifest) != written._replace(size_bytes=size_bytes):
                return True
        # Oldest first, and no further than the first failure: applying the rest again changes nothing.
        with contextlib.suppress(OutputError):
            for part in parts:
                files.remove(part)
        return True

    def _keep_uploading(self) -> None:
        while not self._closed.wait(_UPLOAD_INTERVAL_SECONDS):
            # The rows stay buffered, and `append` or `close` raises if the fault lasts.
            with self._lock, contextlib.suppress(VidprepError):
                if self._buffer:
                    self._upload_part()

    def _upload_part(self, suffix: str = "jsonl") -> str:
        with self._lock:
            self._latest_ns = max(time.time_ns(), self._latest_ns + 1)
            url = join(self._folder, f"{self._latest_ns:020d}-{self._run}.{suffix}")
            write_atomically(url, bytes(self._buffer))
            self._buffer.clear()
        return url

    def _part_data(self, parts: list[str]) -> Iterator[bytes]:
        return files.concurrently(files.read_bytes, filter(self._sizes.get, parts), threads=8)

    def _open_manifest(self) -> IO[bytes] | None:
        if self._base is None and files.stat(self.manifest) is None:
            return None
        with contextlib.ExitStack() as on_error:
            file = on_error.enter_context(tempfile.TemporaryFile())
            file.writelines(pieces_of(self.manifest))
            if files.stat(self.manifest) != self._base:
                raise StaleIndexError("it was replaced while it was read", path=self.manifest)
            file.seek(0)
            on_error.pop_all()
            return file

    def _too_busy(self) -> OutputError:
        return OutputError(
            "other runs keep changing it",
            "no row is lost, so run this again when they end",
            path=self.manifest,
        )
