from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Annotated

import typer

from vidprep.cli import completion, console, options
from vidprep.cli.batch import BatchDisplay
from vidprep.cli.groups import InputOptions, RunOptions
from vidprep.cli.options import PRINTING, option
from vidprep.errors import UsageError
from vidprep.text import count_text, duration_text, number_text, printable, size_text

if TYPE_CHECKING:
    from vidprep.commands.check import CheckReport, CheckResult, Summary

_FAILING = "What fails a file"
_MAX_LINES_A_CODE = 20
_MAX_VALUES_A_ROW = 5


def check(
    *,
    deep: Annotated[
        bool, option("--deep", "Decode every frame, and compare random reads with that.")
    ] = False,
    gpu: Annotated[
        list[str] | None,
        option(
            "NAME",
            "Fail what this GPU cannot decode; auto for this one. Repeatable.",
            complete=completion.gpus,
        ),
    ] = None,
    reader: options.Reader = "vidprep",
    strict: Annotated[bool, option("--strict", "Warnings fail a file too.", _FAILING)] = False,
    fail_on: Annotated[
        list[str] | None,
        option("CODE", "This finding fails a file too. Repeatable.", _FAILING, complete=completion.findings),
    ] = None,
    ignore: Annotated[
        list[str] | None,
        option("CODE", "Leave this finding out. Repeatable.", _FAILING, complete=completion.findings),
    ] = None,
    good: Annotated[bool, option("--good", "Print only the paths that pass, for a pipe.", PRINTING)] = False,
    print0: Annotated[bool, option("--print0", "As --good, each path ended by NUL.", PRINTING)] = False,
    show_all: Annotated[
        bool, option("--all", f"Print every warning, not {_MAX_LINES_A_CODE} of each kind.", PRINTING)
    ] = False,
    given: InputOptions,
    stream: options.Stream = None,
    running: RunOptions,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Find what would break training, and sum the dataset up. Nothing is written."""
    from vidprep import api

    good = good or print0
    if good and as_json:
        raise UsageError("--json and --good or --print0 both want stdout", "drop one")
    write: Callable[[str], None] = (
        console.say if good or as_json else lambda text: console.out(printable(text))
    )
    lines = _FindingLines(show_all)

    def show(result: "CheckResult") -> None:
        with display.above():
            for line in lines.of(result, only_failures=as_json):
                write(line)
            if as_json:
                console.out_json(result.to_json())
            elif good and result.status == "ok":
                _print_path(result.input, print0)

    with BatchDisplay(as_json=as_json, quiet=quiet) as display:
        report = api.check(
            **given.keywords(),
            deep=deep,
            gpu=gpu,
            reader=reader,
            strict=strict,
            fail_on=fail_on or (),
            ignore=ignore or (),
            **running._asdict(),
            stream=stream,
            keep_results=False,
            on_result=show,
            on_progress=display.progress,
        )
    if lines.withheld:
        write(f"...and {lines.withheld:,} more of the same kinds; --all or --json gives every one")
    if not quiet:
        write("\n" * lines.any_shown + "\n".join(_summary_lines(report)))
    if report.summary.failed:
        raise typer.Exit(1)


class _FindingLines:
    """Says all about a file that fails. Of the others it says only so much, which would bury those."""

    def __init__(self, show_all: bool) -> None:
        self._show_all = show_all
        self._counts: Counter[str] = Counter()
        self.withheld = 0
        self.any_shown = False

    def of(self, result: "CheckResult", *, only_failures: bool) -> Iterator[str]:
        passed = result.status == "ok"
        for found in () if passed and only_failures else result.findings:
            self._counts[found.code] += passed
            if passed and self._counts[found.code] > _MAX_LINES_A_CODE and not self._show_all:
                self.withheld += 1
            else:
                self.any_shown = True
                yield f"{result.input}: {found.severity}: {found} [{found.code}]".replace("\n", "\\x0a")


def _print_path(path: str, print0: bool) -> None:
    if not print0 and ("\n" in path or "\r" in path):
        console.warn(f"{path!r} holds a line break, which splits it in a list; use --print0")
    console.out(path, end="\0" if print0 else "\n")


def _summary_lines(report: "CheckReport") -> Iterator[str]:
    from vidprep.commands.check.findings import KINDS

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
    if summary.findings:
        yield "\nFindings, by files"
        digits, letters = len(f"{max(summary.findings.values()):,}"), max(map(len, summary.findings))
        for code, count in summary.findings.items():
            yield f"  {count:>{digits},}  {KINDS[code].severity:<7}  {code:<{letters}}  {KINDS[code].title}"
    if report.steps:
        yield "\nWhat to do"
        for step in report.steps:
            yield f"  {step.reason}:\n    {step.command}"


def _dataset_rows(summary: "Summary") -> Iterator[tuple[str, str]]:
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
