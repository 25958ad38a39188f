"""Renders HTML that needs no network and runs no script, and guards the files that reports would replace."""

import base64
import os
from collections.abc import Sequence
from pathlib import Path

from vidprep.errors import OutputError, UsageError
from vidprep.storage import files
from vidprep.storage.atomic import write_atomically
from vidprep.storage.locations import StrPath, is_url, location_of
from vidprep.text import printable

HTML_EXTENSIONS = (".html", ".htm")

_MARKS = (b'<meta name="generator" content="vidprep">', b"tEXtSoftware\0vidprep")  # in HTML, and in PNG


def checked_path(given: StrPath, option: str, extensions: Sequence[str]) -> str:
    """Refuses before the work what would fail after it."""
    path = location_of(given)
    if os.path.splitext(path)[1].lower() not in extensions:
        names = " or ".join(each for each in extensions if each != ".htm")
        raise UsageError(f"{option} {path}: not valid", f"give a name that ends with {names}")
    files.check_writable(path)
    if not _is_free(path):
        raise OutputError("it is no report of vidprep's", "move it, or choose another name", path=path)
    if not is_url(path):
        folder = next(each for each in Path(path).absolute().parents if each.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise OutputError("cannot be written", "check the folder and its permissions", path=path)
    return path


def _is_free(location: str) -> bool:
    if entry := files.stat(location):
        start = files.read_bytes(location)[:512] if entry.size_bytes else b""
        return not start or any(mark in start for mark in _MARKS)
    return not os.path.lexists(location)


def render(template: Path, **values: object) -> str:
    """A template can extend or include those of this package."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(printable=printable, base64=lambda data: base64.b64encode(data).decode())
    return environment.get_template(template.name).render(values)


def write_page(path: str, template: Path, **values: object) -> None:
    write_atomically(path, render(template, **values).encode())
