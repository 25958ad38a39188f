"""Whole files and folders, by path or by URL."""

import contextlib
import os
import stat as modes
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from vidprep.errors import MissingObjectError, OutputError, StorageError, UsageError
from vidprep.storage.locations import StrPath, base_name, is_url, with_secrets
from vidprep.storage.ranges import ByteSource
from vidprep.storage.remote import pieces_of
from vidprep.storage.scratch import scratch_file
from vidprep.storage.stores import request, store_for
from vidprep.storage.stores.base import Entry as Entry
from vidprep.storage.stores.base import Failure, Page, Store
from vidprep.storage.threads import concurrently as concurrently

_ENTRIES_PER_PAGE = 1000
_COPY_BYTES = 1 << 23
#: What a conditional write gets when it loses, or from a store that does not support conditions.
_CONDITION_FAILURES = (400, 404, 409, 412, 501)
_CONFLICT = 409


def stat(location: StrPath) -> Entry | None:
    """Of a file or an object, and None for a folder."""
    text = os.fspath(location)
    if is_url(text):
        entry = request(text, lambda store, url: store.stat(url))
        return entry and entry._replace(name=base_name(text))
    with contextlib.suppress(OSError, ValueError):
        if modes.S_ISREG((status := os.stat(text)).st_mode):
            return Entry(base_name(text), status.st_size)
    return None


def exists(location: StrPath) -> bool:
    return bool(stat(location) or is_folder(location)) if is_url(location) else os.path.lexists(location)


def is_file(location: StrPath) -> bool:
    return stat(location) is not None


def is_occupied(location: StrPath) -> bool:
    """Whether writing a file here would replace something. In a store, a prefix is not in the way."""
    return is_file(location) if is_url(location) else os.path.lexists(location)


def is_folder(location: StrPath) -> bool:
    """In a store, whether any object lies under it."""
    text = os.fspath(location)
    if not is_url(text):
        return os.path.isdir(text)
    with contextlib.suppress(MissingObjectError):
        return next(_listed(text, deep=False, first_page=1), None) is not None
    return False


def list_folder(location: StrPath) -> Iterator[Entry]:
    """A folder that is not there is empty."""
    text = os.fspath(location)
    if is_url(text):
        yield from _listed(text, deep=False)
        return
    with (
        _read_errors(text),
        contextlib.suppress(FileNotFoundError, NotADirectoryError),
        os.scandir(text) as found,
    ):
        for each in found:
            yield Entry(each.name, is_folder=True) if each.is_dir() else stat(each.path) or Entry(each.name)


def list_tree(location: StrPath) -> Iterator[Entry]:
    """The files at any depth, sorted by their relative names. Links to folders are not followed."""
    text = os.fspath(location)
    if is_url(text):
        yield from _listed(text, deep=True)
        return
    for entry in sorted(list_folder(text), key=lambda each: each.name + "/" * each.is_folder):
        if not entry.is_folder:
            yield entry
        elif not os.path.islink(folder := os.path.join(text, entry.name)):
            yield from (each._replace(name=f"{entry.name}/{each.name}") for each in list_tree(folder))


def read_bytes(location: StrPath) -> bytes:
    text = os.fspath(location)
    if is_url(text):
        return b"".join(pieces_of(text))
    with _read_errors(text):
        return Path(text).read_bytes()


@contextlib.contextmanager
def local_copy(location: StrPath) -> Iterator[Path]:
    """A path is its own copy, and an object's is a temporary file."""
    text = os.fspath(location)
    if not is_url(text):
        yield Path(text)
        return
    with _downloaded(text, pieces_of(text), on_progress=lambda: None) as path:
        yield path


def copy_of(source: ByteSource, on_progress: Callable[[], None]) -> AbstractContextManager[Path]:
    """A temporary file with the bytes of the very version that was opened."""
    starts = range(0, source.size_bytes, _COPY_BYTES)
    pieces = concurrently(lambda start: source.read_ranges([(start, _COPY_BYTES)])[0], starts, threads=4)
    return _downloaded(source.name, pieces, on_progress)


@contextlib.contextmanager
def _downloaded(url: str, pieces: Iterable[bytes], on_progress: Callable[[], None]) -> Iterator[Path]:
    extension = os.path.splitext(base_name(url))[1]
    with contextlib.ExitStack() as stack:
        try:
            is_plain = extension[1:].isalnum() and len(extension) < 10
            path = stack.enter_context(scratch_file(extension if is_plain else ""))
            with path.open("wb") as file:
                for piece in pieces:
                    file.write(piece)
                    on_progress()
        except OSError as error:
            cause = f"cannot be downloaded ({error.strerror or error})"
            raise OutputError(cause, "set TMPDIR to a folder with room", path=url) from None
        yield path


def upload(path: StrPath, url: str) -> Entry:
    """The object appears whole or not at all."""
    check_writable(url)
    request(url, lambda store, whole: store.put(Path(path), whole), is_write=True)
    return _uploaded(url)


def upload_if_unchanged(path: Path, url: str, seen: Entry | None) -> Entry | None:
    """Compare-and-swap: returns None, and writes nothing, unless `stat` would still give `seen`.

    In a store without conditional writes, a change during the upload itself goes unnoticed.
    """
    expected = seen and seen._replace(name="")

    def put(store: Store, whole: str) -> bool:
        if store.stat(whole) != expected:
            return False
        try:
            store.put_if(path, whole, seen.version if seen else None)
        except Failure as failure:
            if failure.status not in _CONDITION_FAILURES:
                raise
            if failure.status == _CONFLICT or store.stat(whole) != expected:
                return False
            store.put(path, whole)  # nothing has changed, so it was the condition itself that was refused
        return True

    check_writable(url)
    return _uploaded(url) if request(url, put, is_write=True) else None


def _uploaded(url: str) -> Entry:
    if (entry := stat(url)) is None:
        raise OutputError("it was uploaded, but is not there", "check the store's rules", path=url)
    return entry


def move(location: str, target: str) -> None:
    """Within one file system or store. It replaces `target` atomically."""
    if not is_file(location):
        raise MissingObjectError("cannot be moved (there is no such file)", path=location)
    if is_url(location):
        request(location, lambda store, url: store.move(url, with_secrets(target)), is_write=True)
    else:
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        os.replace(location, target)


def remove(location: StrPath) -> None:
    """What is not there is no error."""
    text = os.fspath(location)
    if is_url(text):
        request(text, lambda store, url: store.remove(url), is_write=True)
    else:
        Path(text).unlink(missing_ok=True)


def check_writable(location: StrPath) -> None:
    text = os.fspath(location)
    if is_url(text) and not store_for(text).is_writable:
        raise UsageError(
            "a web address cannot be written to", "give a folder, or a URL such as s3://", path=text
        )


def _listed(url: str, *, deep: bool, first_page: int = _ENTRIES_PER_PAGE) -> Iterator[Entry]:
    token, most = None, first_page

    def next_page(store: Store, whole: str) -> Page:
        return store.list(whole, token, deep=deep, most=most)

    while True:
        entries, token = request(url, next_page)
        yield from entries
        if token is None:
            return
        most = _ENTRIES_PER_PAGE


@contextlib.contextmanager
def _read_errors(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        kind = MissingObjectError if isinstance(error, FileNotFoundError) else StorageError
        failure = kind(f"cannot be read ({error.strerror})", "check the path and permissions", path=path)
        failure.is_outage = False
        raise failure from error
