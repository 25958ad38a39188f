"""What every batch command shows: progress, a line for each result, and a summary."""

import dataclasses
import sys
import time
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import typer

from vidprep.cli import console
from vidprep.cli.progress import ProgressBar
from vidprep.storage.locations import location_of
from vidprep.text import count_text

if TYPE_CHECKING:
    from vidprep.jobs.progress import Progress


class BatchDisplay(ProgressBar):
    def __init__(
        self, *, as_json: bool, print0: bool = False, quiet: bool = False, dry_run: bool = False
    ) -> None:
        super().__init__(quiet=quiet)
        self._as_json, self._print0 = as_json, print0
        self._pruned = "to prune" if dry_run else "pruned"
        self._counts: Counter[str] = Counter()
        self._recurring: Counter[str] = Counter()  # by topic

    def progress(self, progress: "Progress") -> None:
        if progress.total_files:
            files = f"{progress.done_files:,}/{progress.total_files:,} files"
            self.show(files, progress.done_bytes, progress.total_bytes)

    def result(self, result: Any, paths: Sequence[str] = (), text: str | None = None) -> None:
        """`paths` are for the next command in a pipe, and `text` is printed wherever stdout goes."""
        self._counts[result.status] += 1
        with self.above():
            console.problems(filter(self._is_news, result.warnings), [result.error])
            if self._as_json:
                console.out_json(_plain(result))
            elif result.status == "pruned":  # not on stdout, whose paths are for the next command
                if not self._quiet:
                    console.say(f"{self._pruned}: {getattr(result, 'output', None) or result.input}")
            elif result.status == "filtered":
                if not self._quiet:
                    console.say(f"filtered: {result.input}: {result.filter_reason}")
            elif text is not None:
                console.out(text)
            elif self._print0 or not sys.stdout.isatty():
                for path in paths:
                    console.out(path, end="\0" if self._print0 else "\n")

    def summarise(self, verb: str, detail: str = "", output: str | None = None, hint: str = "") -> None:
        """Sums up the results, gives the `hint` after new work, and exits with 1 if any input failed."""
        counts = self._counts
        words = {
            "ok": verb,
            "skipped": "already done",
            "filtered": "filtered",
            "pruned": self._pruned,
            "failed": "failed",
        }
        parts = ", ".join(f"{counts[status]:,} {word}" for status, word in words.items() if counts[status])
        if not self._quiet:
            if repeats := self._recurring.total() - len(self._recurring):
                console.say(f"not shown: {count_text(repeats, 'repeated warning')}; --json has each video's")
            more = (
                [detail, output and f"in {location_of(output)}"] if counts["ok"] or counts["skipped"] else []
            )
            took = "; ".join([f"{parts} in {time.monotonic() - self._began:.1f} s", *filter(None, more)])
            console.say(took if parts else "nothing to do: no input falls to this part")
            if hint and counts["ok"]:
                console.say(hint)
        if counts["failed"]:
            raise typer.Exit(1)

    def _is_news(self, warning: str) -> bool:
        if (topic := getattr(warning, "topic", None)) is None:
            return True
        self._recurring[topic] += 1
        return self._recurring[topic] == 1


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {each.name: _plain(getattr(value, each.name)) for each in dataclasses.fields(value)}
    if hasattr(value, "_asdict"):
        return value._asdict()
    return [_plain(each) for each in value] if isinstance(value, list | tuple) else value
