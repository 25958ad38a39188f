"""A list's bytes, as text."""

import codecs
import contextlib
import functools
import io
import itertools
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from vidprep.batch.lists.model import Dialect
from vidprep.batch.lists.places import Place
from vidprep.batch.walk import is_video_name
from vidprep.errors import StorageError, UsageError
from vidprep.storage import files
from vidprep.storage.locations import base_name

_BOMS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_HEAD_LINES = 60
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
    data: bytes
    named_columns: Collection[str]  # by which a header is known, besides the usual names

    @classmethod
    def of(cls, path: Place, named_columns: Collection[str]) -> Self:
        if is_video_name(base_name(os.fspath(path))):
            raise UsageError(f"{path}: it is a video, not a list of them; name it without --manifest")
        try:
            data = path.read_bytes() if isinstance(path, Path) else files.read_bytes(path)
        except StorageError as error:
            raise UsageError(str(error)) from error
        except OSError as error:
            raise UsageError(f"{path}: cannot be read ({error.strerror}); check the path") from error
        for magic, message in _NOT_LISTS.items():
            if data.startswith(magic):
                raise UsageError(f"{path}: {message}")
        return cls(path, data, named_columns)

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
        try:
            return not (self.data.isascii() or self.data.decode(_BOMS.get(self._bom, "utf-8")))
        except UnicodeDecodeError:
            return True

    def lines(self) -> Iterator[str]:
        """With their ends. Bytes that are not UTF-8 are kept as Python keeps them in file names."""
        file = io.BytesIO(self.data)
        file.seek(len(self._bom))
        text = io.TextIOWrapper(file, _BOMS.get(self._bom, "utf-8"), "surrogateescape", newline="")
        try:
            for number, line in enumerate(text, start=1):
                if "\0" in line:
                    raise self.fault(number, "it is not UTF-8 text, or holds a NUL; save the list as UTF-8")
                yield line.removeprefix("\ufeff")  # where files were joined
        except UnicodeError as error:
            raise UsageError(f"{self.path}: its UTF-16 text is damaged; save it again as UTF-8") from error

    def fault(self, line: int, message: str) -> UsageError:
        return UsageError(f"{self.path}, line {line}: {message}")

    @property
    def _bom(self) -> bytes:
        return next((each for each in _BOMS if self.data.startswith(each)), b"")


@contextlib.contextmanager
def text_writer(file: IO[bytes], dialect: Dialect, errors: str = "surrogateescape") -> Iterator[IO[str]]:
    with io.TextIOWrapper(file, dialect.encoding, errors, newline="") as text:
        text.write("\ufeff" * dialect.has_bom)
        yield text
