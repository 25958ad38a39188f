"""Writes one HTML file that needs no network and runs no script."""

import base64
import os
from pathlib import Path

from vidprep.advise.comparison import Comparison, drift_text
from vidprep.advise.measure.study import Study
from vidprep.encode.library import profile_text
from vidprep.errors import OutputError, UsageError
from vidprep.storage import files
from vidprep.storage.atomic import write_atomically
from vidprep.storage.locations import StrPath, is_url, location_of
from vidprep.text import printable

_MARK = b'<meta name="generator" content="vidprep">'


def checked_report_path(report: StrPath | None) -> str | None:
    """Refuses before the measuring what would fail after it."""
    if report is None:
        return None
    path = location_of(report)
    if os.path.splitext(path)[1].lower() not in (".html", ".htm"):
        raise UsageError(f"--report {path}: not valid", "give a name that ends with .html")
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
        return not entry.size_bytes or _MARK in files.read_bytes(location)[:512]
    return not os.path.lexists(location)


def write_report(path: str, comparison: Comparison, study: Study) -> None:
    from vidprep.advise.report import charts, crops

    profiles = {each.name: each.profile for each in comparison.candidates if each.profile}
    write_page(
        path,
        "page.html",
        comparison=comparison,
        frontier_svg=charts.size_against_time(comparison.candidates, str(comparison.pattern)),
        position_svg=charts.cost_by_position(comparison.candidates),
        worst=crops.worst_frame(study, list(profiles)),
        profiles={name: profile_text(None, each.settings()) for name, each in profiles.items()},
    )


def write_page(path: str, template: str, **values: object) -> None:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(
        printable=printable, drift=drift_text, base64=lambda data: base64.b64encode(data).decode()
    )
    write_atomically(path, environment.get_template(template).render(values).encode())
