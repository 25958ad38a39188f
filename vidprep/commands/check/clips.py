"""Holds the times of a manifest's rows against their video."""

from collections.abc import Iterable

from vidprep.commands.check.facts import Facts
from vidprep.commands.check.findings import Finding, finding
from vidprep.datasets.clips import overruns
from vidprep.datasets.manifests import ManifestRow


def judge_clips(facts: Facts, rows: Iterable[ManifestRow]) -> list[Finding]:
    """One finding of each kind, about the first row that has the fault."""
    found: dict[str, Finding] = {}
    for row in rows:
        if span := row.span:
            length = facts.seconds if span.unit == "seconds" else facts.frames
            where = f"its {length:g} {span.unit}"
            if span.start >= length:
                message = f"the row of line {row.line} starts at {float(span.start):g}, after {where}"
                found.setdefault("empty-clip", finding("empty-clip", message))
            elif span.end and overruns(span, length):
                message = f"the row of line {row.line} ends at {float(span.end):g}, after {where}"
                found.setdefault("short-clip", finding("short-clip", message))
    return list(found.values())
