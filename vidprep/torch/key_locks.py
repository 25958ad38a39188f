"""A lock for each key, which exists only while some thread uses it."""

import os
import threading
import weakref
from contextlib import AbstractContextManager


class KeyLocks:
    def __init__(self) -> None:
        self._start()

    def of(self, key: int) -> AbstractContextManager[bool]:
        if self._process != os.getpid():  # a thread of the parent may have held one
            self._start()
        with self._lock:
            return self._locks.setdefault(key, threading.Lock())

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()

    def _start(self) -> None:
        self._lock = threading.Lock()
        self._locks: weakref.WeakValueDictionary[int, threading.Lock] = weakref.WeakValueDictionary()
        self._process = os.getpid()
