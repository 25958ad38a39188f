"""The list of inputs on stdin, which may be too long to hold in memory."""

import codecs
import contextlib
import os
import select
import stat
import sys
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from typing import IO

from vidprep.errors import UsageError
from vidprep.storage.scratch import no_room_for

_CHUNK_BYTES = 1 << 16


class PipedInputs:
    """The arguments, with the list in place of the first `-`."""

    def __init__(self, arguments: Sequence[str], stdin: IO[bytes], *, null: bool) -> None:
        self._arguments, self._null = arguments, null
        self._file = tempfile.SpooledTemporaryFile(_CHUNK_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        try:
            for chunk in _as_utf8(stdin):
                self._null |= b"\0" in chunk  # no path holds a NUL
                self._file.write(chunk)
        except OSError as error:
            raise no_room_for("the temporary copy of stdin", error) from error

    def __iter__(self) -> Iterator[str]:
        place = self._arguments.index("-")
        yield from self._arguments[:place]
        yield from (os.fsdecode(each) for each in self._entries() if (each if self._null else each.strip()))
        yield from (each for each in self._arguments[place:] if each != "-")

    def _entries(self) -> Iterator[bytes]:
        self._file.seek(0)
        offset_bytes = 3 if not self._null and self._file.read(3) == codecs.BOM_UTF8 else 0
        rest = b""
        while True:
            self._file.seek(offset_bytes)
            if not (chunk := self._file.read(_CHUNK_BYTES)):
                break
            offset_bytes += len(chunk)
            text = rest + chunk
            *entries, rest = text.split(b"\0") if self._null else text.replace(b"\r", b"\n").split(b"\n")
            yield from entries
        yield rest


def read_piped(arguments: Sequence[str], *, null: bool) -> PipedInputs:
    inputs = PipedInputs(arguments, sys.stdin.buffer, null=null)
    if next(iter(inputs), None) is None:
        raise UsageError("no input, as the list on stdin is empty")
    return inputs


def has_piped_data(manifests: Sequence[str]) -> bool:
    """Whether stdin holds something, or is a pipe that still may, and is not itself a manifest."""
    with contextlib.suppress(AttributeError, OSError, ValueError):
        status = os.fstat(descriptor := sys.stdin.fileno())
        if any(os.path.samestat(status, os.stat(each)) for each in manifests if os.path.exists(each)):
            return False
        if stat.S_ISFIFO(status.st_mode):
            (poll := select.poll()).register(descriptor, select.POLLIN)
            return all(events & select.POLLIN for _, events in poll.poll(0))
        return stat.S_ISREG(status.st_mode) and status.st_size > 0
    return False


def _as_utf8(stdin: IO[bytes]) -> Iterator[bytes]:
    chunk = stdin.read(_CHUNK_BYTES)
    is_utf16 = chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell saves it
    decoder = codecs.getincrementaldecoder("utf-16")(errors="replace")
    while chunk:
        following = stdin.read(_CHUNK_BYTES)
        yield decoder.decode(chunk, final=not following).encode() if is_utf16 else chunk
        chunk = following
