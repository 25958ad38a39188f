"""The text that `vidprep check` prints: the findings, gravest first, and the summary."""

import pickle
from collections import Counter
from collections.abc import Iterator, Mapping

from vidprep.commands.check import CheckReport, CheckResult, Summary
from vidprep.commands.check.findings import KINDS
from vidprep.storage.database import open_scratch, scratch_errors
from vidprep.text import count_text, duration_text, number_text, size_text

_MAX_LINES_A_CODE = 20
_MIN_SHARING_FILES = 3
_MAX_VALUES_A_ROW = 5
_MAX_CLASSES_SHOWN = 12
_NO_SUBSET = "no subset"


class FindingLines:
    """Holds them on disk until all are in, since the last file may be the one with an error."""

    def __init__(self, show_all: bool, *, only_failures: bool) -> None:
        self._show_all, self._only_failures = show_all, only_failures
        self._database = open_scratch("CREATE TABLE lines (code, line); CREATE INDEX by_code ON lines (code)")
        self._file_count = 0
        self._files: Counter[str] = Counter()  # by code
        self._passing: Counter[str] = Counter()
        self._firsts: dict[str, str] = {}

    @property
    def any_shown(self) -> bool:
        return bool(self._files)

    def add(self, result: CheckResult) -> None:
        """All about a file that fails is kept. Of the others only so much is, which would bury those."""
        self._file_count += 1
        passed = result.status == "ok"
        if passed and self._only_failures:
            return
        self._files.update({found.code for found in result.findings})
        for found in result.findings:
            self._firsts.setdefault(found.code, f"{result.input}: {found}")
            self._passing[found.code] += passed
            if self._show_all or not passed or self._passing[found.code] <= _MAX_LINES_A_CODE:
                line = f"{result.input}: {found.severity}: {found} [{found.code}]"
                with scratch_errors():
                    self._database.execute(
                        "INSERT INTO lines VALUES (?, ?)", (found.code, pickle.dumps(line))
                    )

    def __iter__(self) -> Iterator[str]:
        withheld = 0
        for code in filter(self._files.__contains__, KINDS):
            if self._is_shared(code):
                share = f"{self._files[code]:,} of {self._file_count:,} files"
                line = f"{share}: {KINDS[code].severity}: {KINDS[code].title}, such as {self._firsts[code]}"
                yield f"{line} [{code}]".replace("\n", "\\x0a")
                continue
            for (line,) in self._database.execute(
                "SELECT line FROM lines WHERE code = ? ORDER BY rowid", (code,)
            ):
                yield pickle.loads(line).replace("\n", "\\x0a")
            withheld += 0 if self._show_all else max(0, self._passing[code] - _MAX_LINES_A_CODE)
        if withheld:
            yield f"...and {withheld:,} more of the same kinds; --all or --json gives every one"

    def _is_shared(self, code: str) -> bool:
        """Broken files are named while they fit on a screen, since each has a cause of its own."""
        kind, count = KINDS[code], self._files[code]
        is_broken = kind.severity == "error" and not kind.transcoding_cures
        least = _MAX_LINES_A_CODE + 1 if is_broken else _MIN_SHARING_FILES
        return not self._show_all and count >= least and 2 * count > self._file_count


def summary_lines(report: CheckReport, show_all: bool) -> Iterator[str]:
    summary = report.summary
    counts = {
        "clean": summary.clean,
        "passed with findings": summary.files - summary.failed - summary.clean,
        "failed": summary.failed,
    }
    verdict = ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)
    yield f"{count_text(summary.files, 'file')}: {verdict or 'no input falls to this part'}"
    if summary.frames:
        yield from (f"  {title:<9} {text}" for title, text in _dataset_rows(summary))
    yield from _class_lines(summary, show_all)
    if summary.findings:
        yield "\nFindings, by files"
        digits, letters = len(f"{max(summary.findings.values()):,}"), max(map(len, summary.findings))
        for code, count in summary.findings.items():
            yield f"  {count:>{digits},}  {KINDS[code].severity:<7}  {code:<{letters}}  {KINDS[code].title}"
    if report.steps:
        yield "\nWhat to do"
        for step in report.steps:
            yield f"  {step.reason}:\n    {step.command}"


def _dataset_rows(summary: Summary) -> Iterator[tuple[str, str]]:
    length = (
        f"{number_text(summary.seconds / 3600)} h"
        if summary.seconds >= 3600
        else duration_text(summary.seconds)
    )
    yield "video", f"{length}, {count_text(summary.frames, 'frame')}, {size_text(summary.bytes)}"
    yield "codecs", _commonest(summary.codecs)
    yield "sizes", _commonest(summary.sizes)
    yield "fps", _commonest(summary.rates)
    yield (
        "pictures",
        f"{number_text(summary.mean_pictures)} for a random frame, at most {summary.max_pictures:,}",
    )


def _commonest(counts: Mapping[str, int]) -> str:
    texts = [f"{value} ({count:,})" for value, count in counts.items()]
    others = list(counts.values())[_MAX_VALUES_A_ROW:]
    rest = [f"{count_text(len(others), 'other')} ({sum(others):,})"] if others else []
    return ", ".join(texts[:_MAX_VALUES_A_ROW] + rest)


def _class_lines(summary: Summary, show_all: bool) -> Iterator[str]:
    """A table with a column for each subset. Of many classes it shows the largest and the smallest."""
    subsets, classes = summary.subsets, summary.classes
    if not (classes or any(subsets)):
        return
    names = sorted(classes, key=lambda name: -sum(classes[name].values()))
    rows = [(name, [f"{classes[name].get(each, 0):,}" for each in subsets]) for name in names]
    if len(rows) > _MAX_CLASSES_SHOWN and not show_all:
        half = _MAX_CLASSES_SHOWN // 2
        rows[half:-half] = [(f"({len(rows) - 2 * half:,} more)", [""] * len(subsets))]
    headings = [each or _NO_SUBSET for each in subsets] if any(subsets) else ["items"]
    rows = [("", headings), ("all", [f"{each:,}" for each in subsets.values()]), *rows]
    letters = max(len(name) for name, _ in rows)
    widths = [max(map(len, column)) for column in zip(*(cells for _, cells in rows), strict=True)]
    noun = "class" if len(classes) == 1 else "classes"
    yield "\nItems that pass" + (f", in {len(classes):,} {noun}" if classes else "")
    for name, cells in rows:
        yield "  ".join(["", name.ljust(letters), *map(str.rjust, cells, widths)]).rstrip()
    labelled = {subset for counts in classes.values() for subset in counts}
    for subset in sorted(labelled):
        if absent := [name for name in names if not classes[name].get(subset)]:
            shown = ", ".join(absent[:_MAX_VALUES_A_ROW]) + (
                ", ..." if len(absent) > _MAX_VALUES_A_ROW else ""
            )
            where = f" in {subset}" if subset else ""
            yield f"  {len(absent):,} without an item{where}: {shown}"
