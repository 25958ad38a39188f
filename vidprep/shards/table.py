"""Opens a table. Its columns are mapped, so processes share them and no sample is a Python object."""

import contextlib
import json
import mmap
import os
import zlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vidprep.errors import IndexFormatError, StaleIndexError, UsageError
from vidprep.read.span import Span
from vidprep.shards.layout import COLUMNS, FORMAT_VERSION, MAGIC, SIZE_COLUMNS, TABLE_NAME, TRAILER, sample_of
from vidprep.shards.members import Sample
from vidprep.storage import files
from vidprep.storage.locations import absolute, has_lost_secrets, is_url, join
from vidprep.storage.pickling import Unavailable
from vidprep.storage.shared import SharedBytes
from vidprep.storage.source import open_source

_CHUNK_BYTES = 1 << 20


class Subset(NamedTuple):
    name: str | None
    samples: int
    labels: list[Any]  # each that names a class, and at least one of every other kind
    columns: dict[str, list[str]]  # the kinds of value in each


def has_table(folder: str) -> bool:
    return files.is_file(join(folder, TABLE_NAME))


def is_table(location: str) -> bool:
    """Whether vidprep wrote this file, be it damaged or of another version."""
    with contextlib.closing(open_source(location)) as source:
        return source.read(source.size_bytes - len(MAGIC), len(MAGIC)) == MAGIC


class Table:
    """A copy in another process maps the same memory."""

    def __init__(self, folder: str) -> None:
        self.folder = absolute(folder)
        self.location = join(self.folder, TABLE_NAME)
        self._memory: SharedBytes | None = None
        self._crc: int | None = None
        self._open()

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, number: int) -> Sample:
        cells = [column.item(number) for column in self._columns.values()]
        return sample_of(cells, self.shard_name(cells[0]))

    def span(self, number: int) -> Span | None:
        return self[number].span if self._columns["span_unit"].item(number) else None

    def column(self, name: str) -> NDArray[Any]:
        return self._columns[name]

    def shard_name(self, number: int) -> str:
        return os.fsdecode(self._shard_names[number])

    def __getstate__(self) -> tuple[str, str, SharedBytes | None, int | None]:
        return self.folder, self.location, self._memory, self._crc

    def __setstate__(self, state: tuple[str, str, SharedBytes | None, int | None]) -> None:
        self.folder, self.location, memory, self._crc = state
        self._memory = None if memory is None or memory.is_new else memory
        if has_lost_secrets(self.folder):
            Unavailable.replace(self, self.folder)
        else:
            self._open()

    def _open(self) -> None:
        data = self._memory.view if self._memory else self._load()
        header_bytes, crc, _, _ = TRAILER.unpack(data[-TRAILER.size :])
        if self._crc not in (None, crc):
            raise StaleIndexError(
                "it has changed since it was opened", "make the dataset anew", path=self.location
            )
        self._crc = crc
        try:
            self._parse(data, json.loads(bytes(data[-TRAILER.size - header_bytes : -TRAILER.size])))
        except (LookupError, TypeError, ValueError) as error:
            raise self._damaged() from error

    def _load(self) -> memoryview:
        """Checks it through a small buffer, so that only the pages in use ever count as this process's."""
        with contextlib.ExitStack() as stack:
            try:
                file = stack.enter_context(open(stack.enter_context(files.local_copy(self.location)), "rb"))
            except OSError as error:
                raise UsageError(
                    f"cannot be read ({error.strerror})", "check the path and permissions", path=self.location
                ) from error
            size_bytes = os.fstat(file.fileno()).st_size
            file.seek(max(0, size_bytes - TRAILER.size))
            crc = self._crc_in(file.read())
            if self._crc is None or is_url(self.location):  # a worker's copy was checked by its parent
                file.seek(0)
                found = 0
                for left in range(size_bytes - TRAILER.size, 0, -_CHUNK_BYTES):
                    found = zlib.crc32(file.read(min(left, _CHUNK_BYTES)), found)
                if found != crc:
                    raise self._damaged()
            if not is_url(self.location):
                return memoryview(mmap.mmap(file.fileno(), size_bytes, access=mmap.ACCESS_READ))
            self._memory = SharedBytes(size_bytes)
            file.seek(0)
            file.readinto(self._memory.view)
            return self._memory.view

    def _crc_in(self, trailer: bytes) -> int:
        if len(trailer) < TRAILER.size or not trailer.endswith(MAGIC):
            raise self._damaged()
        _, crc, version, _ = TRAILER.unpack(trailer)
        if version > FORMAT_VERSION:
            raise IndexFormatError(
                f"it is of format {version}", "upgrade vidprep to use it", path=self.location
            )
        if version < 1:
            raise self._damaged()
        return int(crc)

    def _parse(self, data: memoryview, header: dict[str, Any]) -> None:
        self._count: int = header["samples"]
        self.note: dict[str, Any] = header["note"]
        self._columns: dict[str, NDArray[Any]] = {}
        places = dict.fromkeys(SIZE_COLUMNS, (0, 0)) | header["columns"]
        for name in (*COLUMNS, *SIZE_COLUMNS):
            offset, width = places[name]
            self._columns[name] = (
                np.frombuffer(data, f"<u{width}", self._count, offset)
                if width
                else np.broadcast_to(np.uint8(0), self._count)
            )
        offset, width = header["shard_names"]
        self._shard_names = np.frombuffer(data, f"S{width}", header["shards"], offset)
        labels = header["labels"]
        self.labels: list[Any] = labels  # the `class` column counts them from 1
        self.subsets = [
            Subset(each["name"], each["samples"], [labels[n - 1] for n in each["classes"]], each["columns"])
            for each in header["subsets"]
        ]

    def _damaged(self) -> IndexFormatError:
        return IndexFormatError(
            "the table is damaged", "fetch it again, or remove it and pack again", path=self.location
        )
