"""The HTML report of `tradeoff` and `recommend --measure`."""

from pathlib import Path

from vidprep.advise.comparison import Comparison, drift_text
from vidprep.advise.measure.study import Study
from vidprep.encode.library import profile_text
from vidprep.rendering.page import HTML_EXTENSIONS, checked_path, write_page
from vidprep.storage.locations import StrPath


def checked_report_path(report: StrPath | None) -> str | None:
    return None if report is None else checked_path(report, "--report", HTML_EXTENSIONS)


def write_report(path: str, comparison: Comparison, study: Study) -> None:
    from vidprep.advise.report import charts, crops

    profiles = {each.name: each.profile for each in comparison.candidates if each.profile}
    write_page(
        path,
        Path(__file__).with_name("page.html"),
        drift_text=drift_text,
        comparison=comparison,
        frontier_svg=charts.size_against_time(comparison.candidates, str(comparison.pattern)),
        position_svg=charts.cost_by_position(comparison.candidates),
        worst=crops.worst_frame(study, list(profiles)),
        profiles={name: profile_text(None, each.settings()) for name, each in profiles.items()},
    )
