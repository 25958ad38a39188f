"""Memory that a process shares with its workers, whether those are forked or spawned.

It is not in /dev/shm, which containers keep small, and on Linux it goes when the last process does.
"""

import contextlib
import fcntl
import mmap
import os
import tempfile
import threading
import uuid
import weakref
from collections.abc import Iterator


class SharedBytes:
    """Starts as zeros. A copy that is unpickled where the original is gone starts anew, with `is_new`."""

    def __init__(self, size_bytes: int) -> None:
        self._name = f"vidprep-{uuid.uuid4().hex}"
        self._path: str | None = None
        if hasattr(os, "memfd_create"):
            descriptor = os.memfd_create(self._name)
        else:
            descriptor, self._path = tempfile.mkstemp(prefix=self._name)
            weakref.finalize(self, _remove, self._path, os.getpid())
        os.ftruncate(descriptor, max(1, size_bytes))
        self._attach(descriptor, size_bytes)
        self.is_new = True

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Against other threads and processes. The lock of a process that dies is released."""
        with _thread_lock:
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.lockf(self._descriptor, fcntl.LOCK_UN)

    def __getstate__(self) -> tuple[str, str | None, str, int]:
        shared_path = self._path or f"/proc/{os.getpid()}/fd/{self._descriptor}"
        return self._name, self._path, shared_path, len(self.view)

    def __setstate__(self, state: tuple[str, str | None, str, int]) -> None:
        self._name, self._path, shared_path, size_bytes = state
        with contextlib.suppress(OSError):
            if self._name in os.path.realpath(shared_path):  # the pid and descriptor may have been reused
                self._attach(os.open(shared_path, os.O_RDWR), size_bytes)
                self.is_new = False
                return
        SharedBytes.__init__(self, size_bytes)

    def _attach(self, descriptor: int, size_bytes: int) -> None:
        self._descriptor = descriptor
        weakref.finalize(self, os.close, descriptor)
        self.view = memoryview(mmap.mmap(descriptor, max(1, size_bytes)))[:size_bytes]


def _remove(path: str, creator: int) -> None:
    if os.getpid() == creator:
        os.unlink(path)


def _reset_thread_lock() -> None:
    global _thread_lock
    _thread_lock = threading.RLock()


_thread_lock = threading.RLock()
os.register_at_fork(after_in_child=_reset_thread_lock)
