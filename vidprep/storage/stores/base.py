"""The interface of an object store."""

import abc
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

    def __init__(
        self, cause: str, status: int | None = None, *, is_transient: bool = False, remedy: str | None = None
    ) -> None:
        super().__init__(cause)
        self.status, self.remedy = status, remedy
        self.is_transient = is_transient or status in (408, 429) or (status or 0) >= 500
        #: The one rule for an outage. Any other status is the store's answer: missing, or refused.
        self.is_outage = self.is_transient or status is None
        self.is_throttling = status == 429
        self.wait_seconds = 0.0  # that the server asks for
        self.needs_new_credentials = status == 401
        self.attempts = 1


class Store(abc.ABC):
    """One attempt at each request. Every method takes a whole URL, and raises only `Failure`."""

    is_writable = True
    takes_suffix_ranges = False
    renewable_at = 0.0  # from this monotonic time, a new instance may find better credentials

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
