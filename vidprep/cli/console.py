"""Results go to stdout and messages to stderr. Text is printed as it is, never read as markup."""

import contextlib
import json
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence

import typer

from vidprep.text import printable

_PIPED_TABLE_WIDTH = 200

_screen = threading.RLock()
_status_width = 0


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
    _message(typer.style("warning: ", fg="yellow"), text)


def error(text: str) -> None:
    _message(typer.style("error: ", fg="red", bold=True), text)


def _message(start: str, text: str) -> None:
    with without_status():
        typer.echo(start + printable(text), err=True)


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
    Console(width=None if sys.stdout.isatty() else _PIPED_TABLE_WIDTH).print(grid)


def tables(titled: Iterable[tuple[str, Sequence[str], Iterable[Sequence[object]]]]) -> None:
    """Tables of figures, each with a name in its first column."""
    for title, headings, rows in titled:
        out(title)
        table(headings, rows, right=headings[1:])
        out()
