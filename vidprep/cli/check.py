import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from vidprep.cli import completion, console, options
from vidprep.cli.batch import BatchDisplay
from vidprep.cli.groups import InputOptions, RunOptions
from vidprep.cli.options import PRINTING, option
from vidprep.errors import UsageError
from vidprep.text import printable

if TYPE_CHECKING:
    from vidprep.commands.check import CheckResult

_FAILING = "What fails a file"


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
    pattern: options.OptionalPattern = None,
    strict: Annotated[bool, option("--strict", "Warnings fail a file too.", _FAILING)] = False,
    fail_on: Annotated[
        list[str] | None,
        option("CODE", "This finding fails a file too. Repeatable.", _FAILING, complete=completion.findings),
    ] = None,
    ignore: Annotated[
        list[str] | None,
        option("CODE", "Leave this finding out. Repeatable.", _FAILING, complete=completion.findings),
    ] = None,
    good: Annotated[
        bool, option("--good", "Print only the paths that pass; the report goes to stderr.", PRINTING)
    ] = False,
    print0: Annotated[bool, option("--print0", "As --good, each path ended by NUL.", PRINTING)] = False,
    show_all: Annotated[
        bool, option("--all", "Print every finding of every file, and every class.", PRINTING)
    ] = False,
    given: InputOptions,
    stream: options.Stream = None,
    running: RunOptions,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Find what would break training, and sum the dataset up. Nothing is written."""
    from vidprep import api
    from vidprep.cli.check_report import FindingLines, summary_lines

    good = good or print0
    if good and as_json:
        raise UsageError("--json and --good or --print0 both want stdout", "drop one")
    write: Callable[[str], None] = (
        console.say if good or as_json else lambda text: console.out(printable(text))
    )
    lines = FindingLines(show_all, only_failures=as_json)

    def show(result: "CheckResult") -> None:
        lines.add(result)
        with display.above():
            if as_json:
                console.out_json(result.to_json())
            elif good and result.status == "ok":
                _print_path(result.input, print0)

    def write_findings() -> None:
        for line in lines:
            write(line)

    with contextlib.ExitStack() as stack:
        stack.callback(write_findings)  # also after Ctrl-C
        display = stack.enter_context(BatchDisplay(as_json=as_json, quiet=quiet))
        report = api.check(
            **given.keywords(),
            deep=deep,
            gpu=gpu,
            reader=reader,
            pattern=pattern,
            strict=strict,
            fail_on=fail_on or (),
            ignore=ignore or (),
            **running._asdict(),
            stream=stream,
            keep_results=False,
            on_result=show,
            on_progress=display.progress,
        )
    if not quiet:
        write("\n" * lines.any_shown + "\n".join(summary_lines(report, show_all)))
    if report.summary.failed:
        raise typer.Exit(1)


def _print_path(path: str, print0: bool) -> None:
    if not print0 and ("\n" in path or "\r" in path):
        console.warn(f"{path!r} holds a line break, which splits it in a list; use --print0")
    console.out(path, end="\0" if print0 else "\n")
