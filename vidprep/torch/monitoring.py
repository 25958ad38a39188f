"""Tells how much of each training step is spent waiting for data."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

import torch

_Batch = TypeVar("_Batch")

_REMEMBERED_STEPS = 1000
_WORTH_A_WARNING = 0.1
_log = logging.getLogger("vidprep")


class Monitor(Generic[_Batch]):
    """Iterates as its loader does, and has that one's attributes too.

    `wait_share` is the share of all steps' time that was spent waiting, and `shares` has it for each of the
    latest 1,000 steps.

    Attributes:
        steps: How many were timed. The very first, which waits for the workers to start, is left out.
        wait_seconds: The time that they spent waiting for data.
        total_seconds: Their whole time.
    """

    def __init__(
        self, loader: Iterable[_Batch], every: float, report: Callable[[str], object] | None
    ) -> None:
        self._loader, self._every, self._report = loader, every, report
        self.steps = 0
        self.wait_seconds = self.total_seconds = 0.0
        self.shares: deque[float] = deque(maxlen=_REMEMBERED_STEPS)  # of the latest steps

    @property
    def wait_share(self) -> float:
        """`wait_seconds` over `total_seconds`."""
        return self.wait_seconds / self.total_seconds if self.total_seconds else 0.0

    def __iter__(self) -> Iterator[_Batch]:
        began = reported = _now()
        for number, batch in enumerate(self._loader):
            arrived = time.perf_counter()
            yield batch
            ended = _now()
            if number or self.steps:  # the very first wait is for the workers to start
                self.steps += 1
                self.wait_seconds += arrived - began
                self.total_seconds += ended - began
                self.shares.append((arrived - began) / (ended - began))
            if ended - reported >= self._every:
                self._send_report()
                reported = ended
            began = time.perf_counter()
        self._send_report()

    def __len__(self) -> int:
        return len(self._loader)  # type: ignore[arg-type]

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def __str__(self) -> str:
        step_ms = 1000 * (self.total_seconds - self.wait_seconds) / max(1, self.steps)
        text = f"{self.wait_share:.0%} of {self.steps:,} steps' time was spent waiting for data"
        if self.wait_share >= _WORTH_A_WARNING:
            text += f"; try `vidprep diagnose --step-ms {max(0.1, step_ms):.1f}`"
        return text

    def _send_report(self) -> None:
        if self.steps and self._report:
            self._report(str(self))
        elif self.steps:
            _log.log(logging.WARNING if self.wait_share >= _WORTH_A_WARNING else logging.INFO, "%s", self)


def monitor(
    loader: Iterable[_Batch], *, every: float = 60, report: Callable[[str], object] | None = None
) -> Monitor[_Batch]:
    """Measures the share of each training step that is spent waiting for data.

    It waits for the GPU at the end of each step, so that the GPU's work is not counted. That costs some
    overlap.

    Args:
        loader: Any iterable of batches.
        every: Seconds between reports. There is one after each pass too.
        report: Gets each report as a sentence. By default it is logged, as a warning from a wait of 10%.

    Returns:
        What to iterate over in the loader's place.
    """
    return Monitor(loader, every, report)


def _now() -> float:
    """A wait costs nothing while the GPU still works on the last step, so that must end first."""
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        torch.cuda.current_stream().synchronize()
    return time.perf_counter()
