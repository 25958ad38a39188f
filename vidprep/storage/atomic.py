"""Writes that appear whole or not at all."""

import contextlib
import fcntl
import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from vidprep.errors import OutputError
from vidprep.storage.files import check_writable, upload
from vidprep.storage.locations import StrPath, is_url
from vidprep.storage.scratch import no_room_for, scratch_file, sweep_scratch

_TEMPORARY_NAME = re.compile(r"\.vidprep-[0-9a-f]{16}\.part")


@contextlib.contextmanager
def output_errors(path: StrPath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"cannot be written ({error.strerror or error})",
            "check the folder's space and permissions",
            path=path,
        ) from error


@contextlib.contextmanager
def claim(location: StrPath) -> Iterator[Path]:
    """Waits until no other process is writing `path`, and yields an empty temporary file beside it.

    The temporary name follows from `path`, so the next attempt clears what a killed process left.
    It is removed on exit unless `publish` has renamed it. A store has no locks, so there the last of
    several writers wins.
    """
    if is_url(location):
        check_writable(location)
        try:
            with scratch_file() as temporary:
                yield temporary
        except OSError as error:
            raise no_room_for("its temporary file", error).replace(path=location) from error
        return
    path = Path(location)
    digest = hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]
    temporary = path.with_name(f".vidprep-{digest}.part")
    with output_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = _lock(temporary)
    try:
        with output_errors(path):
            os.ftruncate(descriptor, 0)
            yield temporary
    finally:
        if _is_at(descriptor, temporary):
            temporary.unlink()
        os.close(descriptor)


def publish(temporary: Path, path: StrPath) -> str:
    """Gives a claimed file its final name, once it would survive a power cut. Returns an object's version."""
    if is_url(path):
        return upload(temporary, os.fspath(path)).version
    with open(temporary, "rb") as file:
        os.fsync(file.fileno())
    os.replace(temporary, path)
    return ""


@contextlib.contextmanager
def claim_folder(location: StrPath) -> Iterator[Path]:
    """As `claim`, but yields an empty folder, for `publish_folder`."""
    with claim(location) as lock:
        lock.write_bytes(b"\n")  # an empty scratch file is taken for one that is yet to be locked
        holder = _holder_of(lock)
        shutil.rmtree(holder, ignore_errors=True)
        try:
            holder.mkdir(mode=0o700)
            (holder / "new").mkdir()
            yield holder / "new"
        finally:
            shutil.rmtree(holder, ignore_errors=True)


def publish_folder(temporary: Path, path: Path) -> None:
    """Gives a claimed folder its final name. A folder that has that name is removed with the claim."""
    with contextlib.suppress(FileNotFoundError):
        os.rename(path, temporary.with_name("old"))
    os.rename(temporary, path)


def write_atomically(path: StrPath, data: bytes) -> None:
    with claim(path) as temporary:
        temporary.write_bytes(data)
        publish(temporary, path)


def try_lock(descriptor: int) -> bool:
    """Where there are no locks there can only be one writer, so that counts as success."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True


def is_abandoned(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("r+b") as file:
        return try_lock(file.fileno())
    return False


def remove_leftovers(folder: StrPath) -> None:
    """Removes the temporary files of killed processes, at any depth."""
    sweep_scratch()
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names if _TEMPORARY_NAME.fullmatch(name)):
            with contextlib.suppress(OSError), path.open("r+b") as file:
                if try_lock(file.fileno()) and _is_at(file.fileno(), path):
                    shutil.rmtree(_holder_of(path), ignore_errors=True)
                    path.unlink()


def _holder_of(lock: Path) -> Path:
    return lock.with_suffix(".folder")


def _lock(path: Path) -> int:
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        # Some cluster file systems are mounted without locks; a single writer is still safe there.
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        if _is_at(descriptor, path):
            return descriptor
        os.close(descriptor)  # the holder renamed or removed it while we waited


def _is_at(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), os.lstat(path))
    except FileNotFoundError:
        return False
