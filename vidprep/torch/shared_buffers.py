"""Shared memory for a worker's batches, which is used again once no process holds the batch that was in it.

The kernel allocates, clears and maps each page of new shared memory at its first write, which can cost a
third as much as decoding. So a worker keeps its buffers mapped, and leases one for each batch.

The lease is a newly opened descriptor with an flock on it, and torch sends that descriptor along with the
tensor. Linux keeps the lock for as long as any copy or mapping of the descriptor exists, in any process. So a
buffer that can be locked again is one that no tensor, view or array refers to.
"""

import fcntl
import functools
import mmap
import os
import threading
import weakref
from typing import NamedTuple

import numpy as np
import torch
import torch.multiprocessing

_MOST_BUFFERS = 32  # for a consumer that keeps every batch; a loader has fewer in flight


class Lease(NamedTuple):
    storage: torch.UntypedStorage  # to send; the lease lasts as long as it does
    mapped: torch.UntypedStorage  # the same bytes, to write without page faults


class _Buffer:
    def __init__(self, size_bytes: int) -> None:
        self.size_bytes = size_bytes
        self._descriptor = os.memfd_create("vidprep-batch")
        weakref.finalize(self, os.close, self._descriptor)
        os.ftruncate(self._descriptor, size_bytes)
        memory = np.frombuffer(mmap.mmap(self._descriptor, size_bytes), np.uint8)
        self._mapped = torch.from_numpy(memory).untyped_storage()

    def lease(self, size_bytes: int) -> Lease | None:
        """None while the last lease lasts."""
        descriptor = os.open(f"/proc/self/fd/{self._descriptor}", os.O_RDWR)  # a dup would share the lock
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            storage = torch.UntypedStorage._new_shared_fd_cpu(descriptor, size_bytes)  # type: ignore[attr-defined]
            return Lease(storage, self._mapped)
        except BlockingIOError:
            return None
        finally:
            os.close(descriptor)


class _Pool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._buffers: list[_Buffer] = []  # oldest first

    def lease(self, size_bytes: int) -> Lease:
        with self._lock:
            for buffer in sorted(self._buffers, key=lambda each: each.size_bytes):
                if buffer.size_bytes >= size_bytes and (lease := buffer.lease(size_bytes)):
                    return lease
            # Those that are free are too small. Forgetting a leased one leaves it to its holder.
            leased = [each for each in self._buffers if not each.lease(1)]
            self._buffers = [*leased[1 - _MOST_BUFFERS :], _Buffer(size_bytes)]
            lease = self._buffers[-1].lease(size_bytes)
            assert lease
            return lease


def lease_shared(size_bytes: int) -> Lease:
    """Where torch does not send descriptors, the memory is new each time, as a DataLoader's own is."""
    if _can_lease() and torch.multiprocessing.get_sharing_strategy() == "file_descriptor":  # type: ignore[no-untyped-call]
        return _pool.lease(size_bytes)
    storage = torch.UntypedStorage._new_shared(size_bytes)  # type: ignore[no-untyped-call]
    return Lease(storage, storage)


@functools.cache
def _can_lease() -> bool:
    """Tried, since a sandbox that emulates Linux may ignore the lock, and batches would be overwritten."""
    try:
        buffer = _Buffer(1)
        held = buffer.lease(1)
        return held is not None and buffer.lease(1) is None
    except (AttributeError, OSError, RuntimeError):  # no memfd, no /proc, or a torch that differs
        return False


_pool = _Pool()
os.register_at_fork(after_in_child=_pool.reset)
