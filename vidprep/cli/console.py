"""Results go to stdout and messages to stderr. Text is printed as it is, never read as markup."""

import contextlib
import json
import os
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence

import typer

from vidprep.text import printable

_PIPED_TABLE_WIDTH = 200
_WARNING = typer.style("warning: ", fg="yellow")

_screen = threading.RLock()
_status_width = 0
_unshown: list[warnings.WarningMessage] = []


@contextlib.contextmanager
def showing_warnings() -> Iterator[None]:
    """Python's warnings are recorded, and come out as plain messages before the next output or progress."""
    global _unshown
    with warnings.catch_warnings(record=True) as _unshown:
        try:
            yield
        finally:
            flush_warnings()


def has_warnings() -> bool:
    return bool(_unshown)


def flush_warnings() -> None:
    with _screen:
        while _unshown:
            status("")
            _write(_WARNING, str(_unshown.pop(0).message))


def status(text: str) -> None:
    """A line on a terminal, which the next status or any other output replaces."""
    global _status_width
    with _screen:
        if text or _status_width:
            sys.stderr.write(f"\r{text:{_status_width}}\r")
            sys.stderr.flush()
        _status_width = len(text)


@contextlib.contextmanager
def without_status() -> Iterator[None]:
    with _screen:
        flush_warnings()
        status("")
        yield


def out(text: str = "", end: str = "\n") -> None:
    with without_status():
        sys.stdout.write(text + end)
        sys.stdout.flush()


def out_json(fields: Mapping[str, object]) -> None:
    out(json.dumps(fields))


def say(text: str) -> None:
    _message("", text)


def warn(text: str) -> None:
    _message(_WARNING, text)


def error(text: str) -> None:
    _message(typer.style("error: ", fg="red", bold=True), text)


def _message(start: str, text: str) -> None:
    with without_status():
        _write(start, text)


def _write(start: str, text: str) -> None:
    typer.echo(start + printable(text), err=True)


def problems(concerns: Iterable[str] = (), errors: Iterable[str | None] = ()) -> None:
    for each in concerns:
        warn(each)
    for each in filter(None, errors):
        error(each)


def discard_stdout() -> None:
    """After a failed write, which Python would otherwise try again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[str] = ()) -> None:
    """Prints a table on stdout. The columns named in `right` are aligned to the right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for place, heading in enumerate(headings):
        justify = "right" if heading in right else "left"
        grid.add_column(Text(heading), justify=justify, no_wrap=place == 0, overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        grid.add_row(*(Text(printable(str(cell))) for cell in row))
    flush_warnings()
    Console(width=None if sys.stdout.isatty() else _PIPED_TABLE_WIDTH).print(grid)


def tables(titled: Iterable[tuple[str, Sequence[str], Iterable[Sequence[object]]]]) -> None:
    """Tables of figures, each with a name in its first column."""
    for title, headings, rows in titled:
        out(title)
        table(headings, rows, right=headings[1:])
        out()
