"""A manifest's bytes, as text."""

import codecs
import contextlib
import functools
import io
import itertools
import os
import tempfile
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

from vidprep.datasets.file_kinds import is_video_name
from vidprep.datasets.manifests.manifest import Dialect
from vidprep.datasets.manifests.spool import no_room
from vidprep.errors import StorageError, UsageError
from vidprep.storage.locations import Place, base_name
from vidprep.storage.remote import pieces_of

_BOMS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_HEAD_LINES = 60
_START_BYTES = 16
_PIECE_BYTES = 1 << 16
_MOST_COPIED_IN_MEMORY_BYTES = 1 << 20
_NOT_LISTS = {
    b"PK\x03\x04": "it is a workbook or an archive; save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "it is a workbook; save the sheet as CSV",
    b"\x1f\x8b": "it is compressed; unpack it with gunzip",
    **dict.fromkeys(
        (b"<!DOCTYPE", b"<!doctype", b"<html"), "it is a web page; give the link to the raw file"
    ),
}


@dataclass(frozen=True)
class Content:
    path: Place
    file: IO[bytes]
    start: bytes  # enough to tell a format by
    named_columns: Collection[str]  # by which a header is known, besides the usual names

    @classmethod
    @contextlib.contextmanager
    def open(cls, path: Place, named_columns: Collection[str]) -> Iterator[Self]:
        if is_video_name(base_name(os.fspath(path))):
            raise UsageError("it is a video, not a manifest", "name it without --manifest", path=path)
        try:
            with _seekable(path) as file:
                start = file.read(_START_BYTES)
                for magic, message in _NOT_LISTS.items():
                    if start.startswith(magic):
                        raise UsageError(message, path=path)
                yield cls(path, file, start, named_columns)
        except StorageError as error:
            raise UsageError(str(error)) from error
        except OSError as error:
            raise UsageError(f"cannot be read ({error.strerror})", "check the path", path=path) from error

    @property
    def extension(self) -> str:
        return os.path.splitext(self.path)[1].lower()

    @functools.cached_property
    def dialect(self) -> Dialect:
        newline = next((each for each in ("\r\n", "\r") if self.head and self.head[0].endswith(each)), "\n")
        return Dialect(_BOMS.get(self._bom, "utf-8"), bool(self._bom), newline)

    @functools.cached_property
    def head(self) -> list[str]:
        return list(itertools.islice(self.lines(), _HEAD_LINES))

    @functools.cached_property
    def has_stray_bytes(self) -> bool:
        decoder = codecs.getincrementaldecoder(_BOMS.get(self._bom, "utf-8"))()
        try:
            for piece in _pieces(_Cursor(self.file, 0)):
                decoder.decode(piece)
            decoder.decode(b"", final=True)
        except UnicodeDecodeError:
            return True
        return False

    def lines(self) -> Iterator[str]:
        """With their ends. Bytes that are not UTF-8 are kept as Python keeps them in file names."""
        return itertools.chain.from_iterable(self._batches_of_lines())

    def _batches_of_lines(self) -> Iterator[list[str]]:
        file = io.BufferedReader(_Cursor(self.file, len(self._bom)), _PIECE_BYTES)
        text = io.TextIOWrapper(file, _BOMS.get(self._bom, "utf-8"), "surrogateescape", newline="")
        count = 0
        try:
            while lines := text.readlines(_PIECE_BYTES):
                joined = "".join(lines)
                if "\ufeff" in joined:  # where files were joined
                    lines = [each.removeprefix("\ufeff") for each in lines]
                if "\0" in joined:
                    at = next(at for at, each in enumerate(lines) if "\0" in each)
                    yield lines[:at]
                    message = "it is not UTF-8 text, or holds a NUL; save the manifest as UTF-8"
                    raise self.fault(count + at + 1, message)
                yield lines
                count += len(lines)
        except UnicodeError as error:
            raise UsageError(
                "its UTF-16 text is damaged", "save it again as UTF-8", path=self.path
            ) from error

    def fault(self, line: int, message: str) -> UsageError:
        return UsageError(f"{self.path}, line {line}: {message}")

    @property
    def _bom(self) -> bytes:
        return next((each for each in _BOMS if self.start.startswith(each)), b"")


class _Cursor(io.RawIOBase):
    """A position of its own, so that passes over one file do not disturb each other."""

    def __init__(self, file: IO[bytes], offset_bytes: int) -> None:
        self._file = file
        self._offset_bytes = offset_bytes

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._offset_bytes)
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        self._offset_bytes += len(data)
        return len(data)


@contextlib.contextmanager
def _seekable(path: Place) -> Iterator[IO[bytes]]:
    """An object or a pipe is copied, since a manifest is read more than once."""
    with contextlib.ExitStack() as stack:
        pieces: Iterable[bytes]
        if isinstance(path, Path):
            file = stack.enter_context(path.open("rb"))
            if file.seekable():
                yield file
                return
            pieces = _pieces(file)
        else:
            pieces = pieces_of(path)
        copy = stack.enter_context(tempfile.SpooledTemporaryFile(_MOST_COPIED_IN_MEMORY_BYTES))
        for piece in pieces:
            try:
                copy.write(piece)
                copy.flush()
            except OSError as error:
                with contextlib.suppress(OSError):  # closing would try to write once more
                    copy.close()
                raise no_room(error) from error
        copy.seek(0)
        yield copy


def _pieces(file: IO[bytes] | _Cursor) -> Iterator[bytes]:
    while piece := file.read(_PIECE_BYTES):
        yield piece


@contextlib.contextmanager
def text_writer(file: IO[bytes], dialect: Dialect, errors: str = "surrogateescape") -> Iterator[IO[str]]:
    with io.TextIOWrapper(file, dialect.encoding, errors, newline="") as text:
        text.write("\ufeff" * dialect.has_bom)
        yield text
