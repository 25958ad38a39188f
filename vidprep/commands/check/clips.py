"""Holds the times of a manifest's rows against their video, and lengths against a read pattern."""

import math
from collections.abc import Iterable
from fractions import Fraction

from vidprep.commands.check.facts import Facts
from vidprep.commands.check.findings import Finding, finding
from vidprep.commands.check.labels import items_of
from vidprep.datasets.clips import overruns
from vidprep.datasets.items import Job
from vidprep.datasets.manifests import ManifestRow
from vidprep.datasets.manifests.manifest import Span
from vidprep.read.patterns import CLOCK_ROUNDING_SECONDS, Pattern
from vidprep.shards.samples import PackedVideo
from vidprep.text import count_text, number_text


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


def judge_lengths(facts: Facts, job: Job, pattern: Pattern) -> list[Finding]:
    """One finding, about the first item that is too short. An empty clip has a finding of its own."""
    path, items = job.input.path, items_of(job)
    spans = [path.sample.span] if isinstance(path, PackedVideo) else [each.span for each in items]
    lengths = [(item, *_length(facts, span)) for item, span in zip(items, spans, strict=False)]
    short = [each for each in lengths if each[1] > 0 and not pattern.fits(*each[1:])]
    if not short:
        return []
    item, frames, seconds = short[0]
    what = f"the clip of line {item.row.line}" if item.row and item.span else "it"
    count = pattern.count or 1
    needed = (
        f"over {number_text((count - 1) / pattern.rate)} s"
        if pattern.rate
        else count_text((count - 1) * pattern.stride + 1, "frame")
    )
    more = f" ({len(short):,} of its {len(lengths):,} rows are too short)" if len(short) > 1 else ""
    length = f"{count_text(frames, 'frame')} in {number_text(seconds)} s"
    return [finding("too-short", f"{what} has {length}, and {pattern} needs {needed}{more}")]


def _length(facts: Facts, span: Span | None) -> tuple[int, float]:
    """In frames and seconds. Those of a clip go by the video's mean rate."""
    if span is None:
        return facts.frames, facts.seconds
    rate = facts.frames / facts.seconds

    def frame_at(edge: Fraction) -> int:
        frame = math.ceil((edge - CLOCK_ROUNDING_SECONDS / 2) * rate) if span.unit == "seconds" else int(edge)
        return min(frame, facts.frames)

    frames = (facts.frames if span.end is None else frame_at(span.end)) - frame_at(span.start)
    return frames, frames / rate
