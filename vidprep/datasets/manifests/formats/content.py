"""A manifest's bytes, as text."""

import codecs
import contextlib
import functools
import io
import itertools
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from vidprep.datasets.file_kinds import is_video_name
from vidprep.datasets.manifests.manifest import Dialect, Faults, RecordPage, Records, Table
from vidprep.datasets.manifests.names import LOCATING_ROLES
from vidprep.datasets.manifests.spool import spooled
from vidprep.errors import StorageError, UsageError
from vidprep.storage import files
from vidprep.storage.locations import Place, base_name
from vidprep.storage.scratch import scratch_file

UNDECODED = re.compile("[\udc80-\udcff]")  # how Python keeps bytes that are not UTF-8, as in file names

_BOMS = {codecs.BOM_UTF8: "utf-8-sig", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
_HEAD_LINES = 60
_BATCH_CHARACTERS = 1 << 16
_OTHER_FILES = {
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): ("it is a workbook or an archive", "save the sheet as CSV"),
    (b"\x1f\x8b",): ("it is compressed", "unpack it with gunzip"),
    (b"<!DOCTYPE", b"<!doctype", b"<html"): ("it is a web page", "give the link to the raw file"),
}


class Content:
    def __init__(self, path: Place, local: Path, named: Mapping[str, str], root: str | None) -> None:
        self.path, self.local, self.named, self.root = path, local, named, root
        self.extension = os.path.splitext(path)[1].lower()
        self.numbered = {role: int(name) for role, name in named.items() if name.isdecimal()}
        self.located = [each for each in self.numbered.items() if each[0] in LOCATING_ROLES]
        self.faults, self.warnings = Faults(path, "line"), list[str]()
        self._has_stray_bytes = False
        with local.open("rb") as file:
            self.start = file.read(16)
        self._encoding = next((name for bom, name in _BOMS.items() if self.start.startswith(bom)), "utf-8")
        for signatures, problem in _OTHER_FILES.items():
            if self.start.startswith(signatures):
                raise UsageError(*problem, path=path)

    @functools.cached_property
    def head(self) -> list[str]:
        return list(itertools.islice(self.lines(), _HEAD_LINES))

    def lines(self) -> Iterator[str]:
        return itertools.chain.from_iterable(self._batches())

    def _batches(self) -> Iterator[list[str]]:
        with self.local.open(encoding=self._encoding, errors="surrogateescape", newline="") as file:
            count = 0
            while lines := file.readlines(_BATCH_CHARACTERS):
                if "\0" in (text := "".join(lines)):
                    line = count + next(at for at, each in enumerate(lines, 1) if "\0" in each)
                    raise self.faults.error(line, "it is not UTF-8 text, or holds a NUL", "save it as UTF-8")
                self._has_stray_bytes |= not text.isascii() and bool(UNDECODED.search(text))
                # Files that were joined each bring their BOM.
                yield [each.removeprefix("\ufeff") for each in lines] if "\ufeff" in text else lines
                count += len(lines)

    def table(self, format: str, columns: Sequence[str], records: Records, **spelling: Any) -> Table:
        newline = next((each for each in ("\r\n", "\r") if self.head and self.head[0].endswith(each)), "\n")
        dialect = Dialect(self._encoding, newline, is_text="json" not in format, **spelling)
        found = self._has_stray_bytes, self.warnings
        return Table(self.path, format, columns, records, self.faults, dialect, *found)


@contextlib.contextmanager
def open_content(path: Place, named: Mapping[str, str], root: str | None) -> Iterator[Content]:
    """An object or a pipe is copied, since a manifest is read more than once."""
    if is_video_name(base_name(path)):
        raise UsageError("it is a video, not a manifest", "name it without --manifest", path=path)
    try:
        with files.local_copy(path) as local, contextlib.ExitStack() as stack:
            if not local.is_file():
                source, local = local, stack.enter_context(scratch_file())
                with source.open("rb") as pipe, local.open("wb") as copy:
                    shutil.copyfileobj(pipe, copy)
            yield Content(path, local, named, root)
    except StorageError as error:
        raise UsageError(error.cause, error.remedy, path=error.path) from error
    except OSError as error:
        raise UsageError(f"cannot be read ({error.strerror})", "check the path", path=path) from error
    except UnicodeError as error:
        raise UsageError("its UTF-16 text is damaged", "save it again as UTF-8", path=path) from error


def without_column(columns: list[str], records: Records, name: str) -> tuple[list[str], Records]:
    pages = (RecordPage(page.lines, page.fields.without([name])) for page in records.pages())
    return [each for each in columns if each != name], spooled(pages)


def text_writer(file: IO[bytes], dialect: Dialect, errors: str = "surrogateescape") -> IO[str]:
    return io.TextIOWrapper(file, dialect.encoding, errors, newline="")
