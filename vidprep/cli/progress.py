"""Progress on stderr: a bar on a terminal, and a line now and then in a log."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

from vidprep.cli import console

if TYPE_CHECKING:
    from tqdm import tqdm

_LOG_INTERVAL_SECONDS = 30
_BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left"
_LOG_LINE = "{desc}, {percentage:.0f}%, {elapsed} gone, {remaining} left"


class ProgressBar:
    def __init__(self, *, quiet: bool = False) -> None:
        self._quiet = quiet
        self._began = self._last_logged = time.monotonic()
        self._bar: tqdm[Any] | None = None
        self._step = ("", 0, 0)
        self._open = contextlib.ExitStack()

    def __enter__(self) -> Self:
        from vidprep.cli.waiting import showing_phases

        if not self._quiet:
            self._open.enter_context(showing_phases())
        return self

    def __exit__(self, *exception: object) -> None:
        self._open.close()
        self._close_bar()

    def _close_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None

    def show(self, title: str, done: int, total: int) -> None:
        if console.has_warnings():
            with self.above():
                console.flush_warnings()
        if self._quiet:
            return
        from tqdm import tqdm

        total = max(1, total)
        if sys.stderr.isatty():
            console.status("")
            if self._bar is None:
                self._bar = tqdm(
                    total=total, bar_format=_BAR, leave=False, smoothing=0, miniters=0, **_screen()
                )
            self._bar.set_description_str(title, refresh=False)
            self._bar.update(done - self._bar.n)
        elif time.monotonic() - self._last_logged >= _LOG_INTERVAL_SECONDS:
            self._last_logged = time.monotonic()
            elapsed = self._last_logged - self._began
            console.say(tqdm.format_meter(done, total, elapsed, prefix=title, bar_format=_LOG_LINE))

    def show_step(self, step: tuple[str, int, int]) -> None:
        """For work in steps, each with a count of its own."""
        title, done, total = step
        if (title, total) != self._step[::2] or done < self._step[1]:
            self._close_bar()
            self._began = time.monotonic()
            if title != self._step[0] and not (self._quiet or sys.stderr.isatty()):
                console.say(f"{title}...")
        self._step = step
        self.show(*step)

    @contextlib.contextmanager
    def above(self) -> Iterator[None]:
        """What is printed inside stays above the bar."""
        if self._bar is not None:
            self._bar.clear()
        yield
        if self._bar is not None:
            self._bar.refresh()


def _screen() -> dict[str, Any]:
    """tqdm shows nothing on a terminal that reports no size, as those of some containers do."""
    columns, rows = os.get_terminal_size(sys.stderr.fileno())
    return {"ncols": (columns or 80) - 1, "nrows": rows or 24}
