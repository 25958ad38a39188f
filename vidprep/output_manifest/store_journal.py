"""How runs share a manifest in an object store, which has no locks, appends or conditional writes.

Each run uploads its rows as parts that never change, named in the order of time. The manifest is merged from
itself and all parts, so a slow merge can replace a newer one. Three rules keep that from losing rows:

1. A merge puts up a marker before it lists the parts, and takes it down after it has written the manifest.
2. Parts are removed, oldest first, only by a merge that saw no other marker before it or after it. Any merge
   that writes later has then read either those parts or a manifest that holds them.
3. Every run ends with a part marked as its last, and a merge. A merge that afterwards finds a last part which
   it did not have may have replaced that run's manifest, so it starts again.

This needs a store whose listings show what has been written, as those of S3, GCS and Azure do.
"""

import contextlib
import re
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from vidprep.errors import MissingObjectError, OutputError, StaleIndexError, VidprepError
from vidprep.output_manifest.merging import LatestRows
from vidprep.storage import files
from vidprep.storage.atomic import output_errors, write_atomically
from vidprep.storage.locations import join, parent
from vidprep.storage.remote import pieces_of
from vidprep.storage.scratch import scratch_file

PARTS_FOLDER = ".vidprep-record"

_NAME = re.compile(r"([0-9]{20})-[0-9a-f]{16}\.(jsonl|last\.jsonl|merging)")
_UPLOAD_INTERVAL_SECONDS = 3.0
_MOST_WAITING_BYTES = 1 << 21
# A marker this old is a killed run's: a merge gives up at half of it, which leaves room for wrong clocks.
_MARKER_LIFE_SECONDS = 24 * 3600
_MARKER_FRESH_SECONDS = 600
_MOST_ATTEMPTS = 50


class _Listing(NamedTuple):
    parts: list[str]  # oldest first
    markers: list[str]  # of other merges


class StoreJournal:
    def __init__(self, manifest: str, *, read_only: bool) -> None:
        self._url, self._read_only = manifest, read_only
        self._folder = join(parent(manifest), PARTS_FOLDER)
        self._run = uuid.uuid4().hex[:16]
        self._last_stamp = 0
        self._waiting = bytearray()
        self._lock = threading.RLock()
        self._ended = threading.Event()
        self._uploader: threading.Thread | None = None
        self._owes_merge = False

    def open_earlier(self) -> IO[bytes] | None:
        """With the rows of parts that are not merged yet, whether their runs are alive or not."""
        for _ in range(_MOST_ATTEMPTS):
            parts = self._list().parts
            self._owes_merge = bool(parts) and not self._read_only
            with contextlib.suppress(MissingObjectError, StaleIndexError), self._merged(parts) as path:
                return path.open("rb")
        raise self._too_busy()

    def begin(self) -> None:
        if self._uploader is None:
            files.check_writable(self._url)
            self._upload_part("jsonl")  # so that a store which refuses us does so before any work
            self._owes_merge = True
            self._uploader = threading.Thread(target=self._keep_uploading, daemon=True)
            self._uploader.start()

    def append(self, line: bytes) -> None:
        self.begin()
        with self._lock:
            self._waiting += line
            if len(self._waiting) >= _MOST_WAITING_BYTES:
                self._flush()

    def merge(self) -> None:
        """From time to time, unless another run is at it: only a merge that is alone clears parts away."""
        self._flush()
        if not any(_age_seconds(each) < _MARKER_FRESH_SECONDS for each in self._list().markers):
            self._merge()

    def close(self) -> None:
        self._ended.set()
        if self._owes_merge:
            self._owes_merge = False
            self._upload_part("last.jsonl")
            self._merge()

    def _keep_uploading(self) -> None:
        while not self._ended.wait(_UPLOAD_INTERVAL_SECONDS):
            with contextlib.suppress(
                VidprepError
            ):  # the rows wait, and `append` or `close` raises if it lasts
                self._flush()

    def _flush(self) -> None:
        with self._lock:
            if self._waiting:
                self._upload_part("jsonl")

    def _upload_part(self, ending: str) -> None:
        with self._lock:
            # After every part that we have seen, even if our clock is behind.
            self._last_stamp = max(time.time_ns(), self._last_stamp + 1)
            write_atomically(join(self._folder, self._name(self._last_stamp, ending)), bytes(self._waiting))
            self._waiting.clear()

    def _merge(self) -> None:
        failures = 0
        while failures < _MOST_ATTEMPTS:
            if (merged := self._write_manifest()) is None:
                failures += 1
                continue
            now = self._list()
            if any(each.endswith(".last.jsonl") for each in set(now.parts).difference(merged.parts)):
                continue
            if now.markers:
                return
            if not merged.markers:
                self._remove(merged.parts)
                return
            failures += 1  # the other merge has ended and left its parts, so one more can clear them away
            if failures == _MOST_ATTEMPTS:
                return
        raise self._too_busy()

    def _write_manifest(self) -> _Listing | None:
        """What there was when it began. None if another merge changed that meanwhile."""
        marker = self._name(time.time_ns(), "merging")
        may_still_land = False
        try:
            write_atomically(join(self._folder, marker), b"")
            listing = self._list(marker)
            with (
                contextlib.suppress(MissingObjectError, StaleIndexError),
                self._merged(listing.parts) as path,
            ):
                if _age_seconds(marker) < _MARKER_LIFE_SECONDS / 2:
                    may_still_land = True
                    files.upload(path, self._url)
                    may_still_land = False
                    return listing
            return None
        finally:
            if not may_still_land:
                self._remove([marker])

    def _list(self, own_marker: str | None = None) -> _Listing:
        listing = _Listing([], [])
        for name in sorted(each.name for each in files.list_tree(self._folder)):
            if not (match := _NAME.fullmatch(name)):
                continue
            if match[2] != "merging":
                listing.parts.append(name)
                with self._lock:
                    self._last_stamp = max(self._last_stamp, int(match[1]))
            elif _age_seconds(name) < _MARKER_LIFE_SECONDS:
                listing.markers.extend([name] * (name != own_marker))
            elif not self._read_only:
                self._remove([name])
        return listing

    def _remove(self, names: Sequence[str]) -> None:
        """In order, up to the first that cannot go. Some keys may not delete, and what stays does no harm."""
        with contextlib.suppress(OutputError):
            for name in names:
                files.remove(join(self._folder, name))

    @contextlib.contextmanager
    def _merged(self, parts: Sequence[str]) -> Iterator[Path]:
        """A local manifest of all rows. Parts are read first: one that goes later is in the manifest."""
        with output_errors(Path(tempfile.gettempdir())), contextlib.ExitStack() as stack:
            joined = stack.enter_context(tempfile.TemporaryFile())
            for data in files.concurrently(files.read_bytes, (join(self._folder, each) for each in parts), 8):
                joined.write(data)
            path = stack.enter_context(scratch_file())
            result = stack.enter_context(path.open("wb"))
            manifest = stack.enter_context(tempfile.TemporaryFile()) if parts else result
            if files.stat(self._url):
                manifest.writelines(pieces_of(self._url))
            if parts:
                latest = stack.enter_context(contextlib.closing(LatestRows()))
                for file, name in ((manifest, self._url), (joined, self._folder)):
                    file.seek(0)
                    latest.take(file, name, is_part=file is joined)
                result.writelines(latest.lines())
            result.flush()
            yield path

    def _name(self, stamp: int, ending: str) -> str:
        return f"{stamp:020d}-{self._run}.{ending}"

    def _too_busy(self) -> OutputError:
        return OutputError(
            "other runs keep changing it", "no row is lost, so run this again when they end", path=self._url
        )


def _age_seconds(name: str) -> float:
    return time.time() - int(name.partition("-")[0]) / 1e9
