"""The interface of an object store."""

import abc
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple


class Entry(NamedTuple):
    name: str
    size_bytes: int = 0
    version: str = ""  # changes whenever an object does; empty where that cannot be told
    is_folder: bool = False


class Reply(NamedTuple):
    """Some bytes of an object, which are all of it where a server ignores Range."""

    offset_bytes: int
    data: bytes
    object_bytes: int
    version: str


class Page(NamedTuple):
    entries: list[Entry]  # named from the folder that was listed
    token: str | None = None  # for the next page


class Failure(Exception):
    """Its text never holds a URL, which libraries' own errors do, with its secrets."""

    def __init__(self, cause: str, status: int | None = None, *, is_transient: bool = False) -> None:
        super().__init__(cause)
        self.status = status
        self.is_transient = is_transient or status in (408, 429) or (status or 0) >= 500
        #: The one rule for an outage. Any other status is the store's answer: missing, or refused.
        self.is_outage = self.is_transient or status is None


class Store(abc.ABC):
    """One attempt at each request. Every method takes a whole URL, and raises only `Failure`."""

    is_writable = True
    takes_suffix_ranges = False

    @abc.abstractmethod
    def get(self, url: str, start: int, end: int | None) -> Reply:
        """A half-open range, which may run past the end. A negative start, with no end, is a suffix."""

    @abc.abstractmethod
    def stat(self, url: str) -> Entry | None: ...

    def list(self, url: str, token: str | None, *, deep: bool, most: int) -> Page:
        return Page([])

    def put(self, path: Path, url: str) -> None:
        raise Failure("the store cannot be written to")

    def put_if(self, path: Path, url: str, version: str | None) -> None:
        """Fails with 412 unless the object has this version (None: is absent). By default, a plain put."""
        self.put(path, url)

    def move(self, url: str, target: str) -> None:
        raise Failure("the store cannot be written to")

    def remove(self, url: str) -> None:
        raise Failure("the store cannot be written to")


def bucket_and_key(url: str) -> tuple[str, str]:
    bucket, _, key = url.partition("://")[2].partition("/")
    return bucket, key


def range_header(start: int, end: int | None) -> str:
    return f"bytes={start}" if end is None else f"bytes={start}-{end - 1}"


def version_in(headers: Mapping[str, str]) -> str:
    return (headers.get("etag") or headers.get("last-modified") or "").removeprefix("W/").strip('"')


def reply_of(status: int, headers: Mapping[str, str], data: bytes, version: str) -> Reply:
    """Goes by the reply's Content-Range (RFC 9110, 14.4), which may differ from the range requested."""
    if "content-range" not in headers and status != 206:
        length = headers.get("content-length")
        if length is not None and "content-encoding" not in headers and length != str(len(data)):
            raise Failure("the reply was cut short", is_transient=True)
        return Reply(0, data, len(data), version)
    sent = re.fullmatch(r"bytes (\d+)-(\d+)/(\d+)", headers.get("content-range", "").strip())
    if not sent:
        raise Failure("the server does not say which bytes it sends, and of how many")
    first, last, total = map(int, sent.groups())
    if len(data) != last + 1 - first:
        raise Failure("the reply was cut short", is_transient=True)
    return Reply(first, data, total, version)
