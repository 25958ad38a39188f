"""Where a folder is filled before it goes to a store, and what keeps a worker alive during an upload."""

import contextlib
import functools
import os
import stat
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

from vidprep.errors import OutputError
from vidprep.storage.atomic import claim_folder, remove_leftovers
from vidprep.storage.locations import is_url
from vidprep.storage.scratch import no_room_for, sweep_scratch

_HEARTBEAT_SECONDS = 0.5


@contextlib.contextmanager
def claim_output_folder(output: str) -> Iterator[Path]:
    """As `claim_folder`. What a killed process leaves goes when the next one starts, or the batch ends."""
    with claim_folder(output) as temporary:
        try:
            yield temporary
        except OSError as error:
            if is_url(output):
                raise no_room_for(f"{output}: its temporary file", error) from None
            raise


@contextlib.contextmanager
def cleared_after(folder: str) -> Iterator[None]:
    """For a batch into this folder."""
    try:
        yield
    finally:
        sweep_scratch()
        if is_url(folder) and _is_ours(_staging_folder()):
            remove_leftovers(_staging_folder())


@contextlib.contextmanager
def alive(report: Callable[[], None]) -> Iterator[None]:
    """An upload tells no progress. It cannot stall either, since each of its requests times out."""
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(_HEARTBEAT_SECONDS):
            report()

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _staging_place(output: str) -> Path:
    folder = _staging_folder()
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise no_room_for(f"{output}: its temporary file", error) from None
    if not _is_ours(folder):
        raise OutputError("it is not a folder of yours", "set TMPDIR to another place", path=folder)
    _clear_once(folder)
    return folder / uuid.uuid4().hex


def _staging_folder() -> Path:
    return Path(tempfile.gettempdir(), f"vidprep-frames-{os.getuid()}")


def _is_ours(folder: Path) -> bool:
    with contextlib.suppress(OSError):
        status = folder.lstat()
        return stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid()
    return False


_clear_once = functools.cache(remove_leftovers)
