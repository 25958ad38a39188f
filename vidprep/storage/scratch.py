"""Temporary files on their way to or from a store. Those of a killed process go with the next one made."""

import contextlib
import fcntl
import glob
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from vidprep.errors import OutputError

_PREFIX = "vidprep-scratch-"
_SECONDS_TO_LOCK = 10  # a younger empty file may be unlocked only because it is new
_SECONDS_BETWEEN_SWEEPS = 60


@contextlib.contextmanager
def scratch_file(suffix: str = "") -> Iterator[Path]:
    if time.monotonic() >= _next_sweep:
        sweep_scratch()
    descriptor, name = tempfile.mkstemp(suffix, _PREFIX)
    try:
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield Path(name)
    finally:
        Path(name).unlink(missing_ok=True)
        os.close(descriptor)


def no_room_for(what: str, error: Exception) -> OutputError:
    cause = getattr(error, "strerror", None) or error
    return OutputError(f"{what} cannot be written ({cause})", "set TMPDIR to a folder with room")


def sweep_scratch() -> None:
    global _next_sweep
    _next_sweep = time.monotonic() + _SECONDS_BETWEEN_SWEEPS
    for name in glob.glob(os.path.join(glob.escape(tempfile.gettempdir()), f"{_PREFIX}*")):
        with contextlib.suppress(OSError), open(os.open(name, os.O_RDWR | os.O_NOFOLLOW), "r+b") as file:
            status = os.fstat(file.fileno())
            if status.st_size or status.st_mtime < time.time() - _SECONDS_TO_LOCK:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(f"{name}.folder", ignore_errors=True)  # of `claim_folder`
                os.unlink(name)


_next_sweep = 0.0
