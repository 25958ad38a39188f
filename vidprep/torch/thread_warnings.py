"""Catches the warnings of one thread, while others do the same.

`warnings.catch_warnings` changes the whole interpreter's state, so the first thread in starts it and the last
one out ends it. What other threads warn of meanwhile is issued then.
"""

import contextlib
import os
import threading
import warnings
from collections.abc import Iterator
from typing import Any


class _Catcher:
    def __init__(self) -> None:
        self._lock, self._catching = threading.Lock(), contextlib.ExitStack()
        self._caught: dict[int, list[warnings.WarningMessage]] = {}
        self._others: list[warnings.WarningMessage] = []

    @contextlib.contextmanager
    def caught(self) -> Iterator[list[warnings.WarningMessage]]:
        with self._lock:
            if not self._caught:
                self._catching.enter_context(warnings.catch_warnings(action="always"))
                warnings.showwarning = self._keep
            own = self._caught[threading.get_ident()] = []
        try:
            yield own
        finally:
            with self._lock:
                del self._caught[threading.get_ident()]
                others = [] if self._caught else self._end()
            for each in others:
                warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)

    def forget_other_threads(self) -> None:
        self._lock, self._caught = threading.Lock(), {}
        self._end()

    def _end(self) -> list[warnings.WarningMessage]:
        self._catching.close()
        others, self._others = self._others, []
        return others

    def _keep(self, *warning: Any, **details: Any) -> None:
        self._caught.get(threading.get_ident(), self._others).append(
            warnings.WarningMessage(*warning, **details)
        )


_catcher = _Catcher()
caught_warnings = _catcher.caught
os.register_at_fork(after_in_child=_catcher.forget_other_threads)
