"""How runs share a manifest in a folder: each appends to a locked part of its own, and merges under a lock.

The parts of killed processes are merged by whoever comes next.
"""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from vidprep.output_manifest.merging import LatestRows
from vidprep.storage.atomic import claim, is_abandoned, output_errors, publish, remove_leftovers, try_lock

_PART_PATTERN = ".vidprep-*.jsonl"


class FolderJournal:
    def __init__(self, manifest: Path, *, read_only: bool) -> None:
        self._path, self._read_only = manifest, read_only
        self._part: IO[bytes] | None = None

    def open_earlier(self) -> IO[bytes] | None:
        """The open file stays as it is when the manifest is replaced."""
        if not self._read_only and self._abandoned_parts():  # so a run was killed
            self.merge()
            remove_leftovers(self._path.parent)
        with output_errors(self._path), contextlib.suppress(FileNotFoundError):
            return self._path.open("rb")
        return None

    def current_lines(self) -> Iterator[bytes]:
        """With the rows of parts that are not merged yet, whether their runs are alive or not."""
        with contextlib.ExitStack() as stack:
            parts = []
            for path in self.parts():  # before the manifest, which has the rows of any that goes meanwhile
                with contextlib.suppress(FileNotFoundError):
                    parts.append(stack.enter_context(path.open("rb")))
            latest = stack.enter_context(contextlib.closing(LatestRows()))
            if self._path.exists():
                latest.take(stack.enter_context(self._path.open("rb")), str(self._path), is_part=False)
            for part in sorted(parts, key=lambda each: os.fstat(each.fileno()).st_mtime):
                latest.take(part, part.name, is_part=True)
            yield from latest.lines()

    def parts(self) -> Iterator[Path]:
        return self._path.parent.glob(_PART_PATTERN)

    def begin(self) -> None:
        with output_errors(self._path):
            self._part = self._part or self._new_part()

    def append(self, line: bytes) -> None:
        self.begin()
        assert self._part is not None
        with output_errors(self._path):
            self._part.write(line)
            self._part.flush()

    def close(self) -> None:
        if self._part:
            self.merge()

    def merge(self) -> None:
        with claim(self._path) as temporary, contextlib.ExitStack() as stack:
            part, self._part = self._part, None
            if part:
                with contextlib.suppress(OSError):  # a full disk, which `append` has reported
                    part.close()
            parts = sorted(self._abandoned_parts(), key=os.path.getmtime)
            latest = stack.enter_context(contextlib.closing(LatestRows()))
            for path in [self._path] * self._path.exists() + parts:
                latest.take(stack.enter_context(path.open("rb")), str(path), is_part=path != self._path)
            with temporary.open("wb") as file:
                file.writelines(latest.lines())
            publish(temporary, self._path)
            for path in parts:
                path.unlink()

    def _new_part(self) -> IO[bytes]:
        with claim(self._path):  # or a merge could take the part for abandoned before it is locked
            part = self._path.with_name(_PART_PATTERN.replace("*", uuid.uuid4().hex)).open("xb")
            try_lock(part.fileno())
        return part

    def _abandoned_parts(self) -> list[Path]:
        return [each for each in self.parts() if is_abandoned(each)]
