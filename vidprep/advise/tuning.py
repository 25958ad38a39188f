"""`recommend --measure`: the answers say what is allowed, and measurement chooses among that."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from vidprep.advise.answers import Answers
from vidprep.advise.checklist import candidate
from vidprep.advise.comparison import Comparison
from vidprep.advise.constraints import Constraints, Layout
from vidprep.advise.measure.budget import SHARE_FOR_ALL, share_for_searching
from vidprep.advise.measure.candidates import SOURCE
from vidprep.advise.measure.results import Candidate, Demands, compare
from vidprep.advise.measure.study import Method, Study, open_study
from vidprep.advise.measure.survey import FileFacts
from vidprep.advise.report.page import write_report
from vidprep.batch.inputs import Input
from vidprep.encode.codecs import CODECS
from vidprep.encode.library import load_profile
from vidprep.encode.picture import plan_picture
from vidprep.encode.profile import Profile
from vidprep.encode.program import settle_encoder
from vidprep.errors import VidprepError
from vidprep.text import number_text, size_text

GEOMETRY_KEYS = ("short_side", "size", "fit", "fps")
ALWAYS_TRIED = "train-compact"

_USUAL_BOUND = 6  # of the training profiles; --max-read-ms takes its place
_NO_GAIN = 1.15  # within this of the choice on both size and speed, the source will do
_MOST_VARIANTS = 4
# GOPs and B-frame runs to try in the codec that wins, the likeliest first. Fast motion favours short runs.
_SPARSE_SHAPES = {
    "flat": ((17, 7), (33, 7), (17, 3), (33, 15), (9, 7), (65, 15)),
    "pyramid": ((16, 15), (32, 15), (16, 7), (32, 31), (8, 7), (64, 31)),
}
_FORWARD_GOPS = (2, 1, 4, 9, 17)  # for readers that decode from the keyframe


@dataclass(frozen=True, slots=True)
class Start:
    """A built-in profile with overrides."""

    name: str
    overrides: dict[str, object]

    @property
    def profile(self) -> Profile:
        shape = (f"{key}={value}" for key, value in self.overrides.items() if key not in GEOMETRY_KEYS)
        title = " ".join([self.name, *shape])
        return load_profile(self.name, self.overrides).model_copy(update={"name": title})

    def changed(self, **changes: object) -> "Start":
        base = load_profile(self.name)
        merged = self.overrides | changes
        return Start(self.name, {key: value for key, value in merged.items() if getattr(base, key) != value})


@dataclass(frozen=True, slots=True)
class Limits:
    max_bytes: float | None = None
    max_read_ms: float | None = None


@dataclass(frozen=True, slots=True)
class Tuned:
    start: Start  # with the CRF that was found
    chosen: Candidate
    read_ms: float  # by the user's reader
    start_step: int
    meets_limits: bool
    source_is_enough: bool
    summary: str
    comparison: Comparison

    @property
    def settings(self) -> Profile:
        return load_profile(self.start.name, self.start.overrides)

    @property
    def reasons(self) -> tuple[str, ...]:
        count, target = len(self.comparison.candidates) - 1, self.comparison.target
        word = ", though it is under" if self.chosen.is_poorer else " at"
        quality = f"{word} {target.title}" if target else ""
        return (f"Measured: {self.chosen.name} did best of {count} candidates{quality}. {self.summary}",)

    @property
    def warnings(self) -> list[str]:
        found = [f"{each}." for each in self.comparison.warnings]
        if self.source_is_enough or not self.meets_limits:
            found.append(self.summary)
        if self.start_step > 1:
            found.append(f"The predicted time holds if clips start on multiples of {self.start_step} frames.")
        return found

    def to_json(self) -> dict[str, object]:
        return {
            "predicted_bytes": self.chosen.projected_bytes,
            "predicted_read_ms": self.read_ms,
            "meets_limits": self.meets_limits,
            "source_is_enough": self.source_is_enough,
            **{key: value for key, value in self.comparison.to_json().items() if key != "verdict"},
        }


def tune(
    items: Sequence[Input],
    answers: Answers,
    constraints: Constraints,
    limits: Limits,
    method: Method,
    report: Path | str | None,
) -> Tuned:
    """First finds the best codec, and then the best GOP and run of B-frames in it."""
    judge = _Judge(answers, constraints, limits, method.start_step)
    codecs = constraints.codecs[:1] if answers.decode == "cpu" else constraints.codecs
    first = [Start(*candidate(codec, constraints)).changed(**answers.overrides) for codec in codecs]
    first = [next(judge.variants(each), each) if method.start_step > 1 else each for each in first]
    starts = {each.profile.name: each for each in [Start(ALWAYS_TRIED, dict(answers.overrides)), *first]}
    likely = [*starts.values(), *_new_variants(judge, first[0], starts)]
    with open_study(items, [each.profile for each in likely], method) as study:
        share = share_for_searching([each.profile for each in likely])

        def measure(batch: Sequence[Start], until: float) -> list[Candidate]:
            study.search([settle_encoder(each.profile, method.ffmpeg) for each in batch], study.at(until))
            reads = study.time_reads(
                study.at(min(SHARE_FOR_ALL, until + (SHARE_FOR_ALL - share) * until / share))
            )
            return compare(study, reads, Demands(answers.gpu or ()))

        has_second_stage = len(likely) > len(starts)
        results = measure(list(starts.values()), share * (0.55 if has_second_stage else 1))
        if variants := _new_variants(judge, starts[judge.best(results).name], starts):
            starts |= {each.profile.name: each for each in variants}
            results = measure(variants, share)
        comparison = Comparison.of(study, results)
        if report:
            write_report(report, comparison, study)
        chosen = judge.best(results)
        is_enough = judge.source_is_enough(study, comparison[SOURCE], chosen)
    return Tuned(
        start=starts[chosen.name].changed(crf=chosen.profile.crf if chosen.profile else None),
        chosen=chosen,
        read_ms=judge.read_ms(chosen),
        start_step=method.start_step,
        meets_limits=judge.excess(chosen) <= 1,
        source_is_enough=is_enough,
        summary=judge.summary(comparison, chosen, is_enough),
        comparison=comparison,
    )


def _new_variants(judge: "_Judge", start: Start, known: dict[str, Start]) -> list[Start]:
    seen = [each.profile.settings() for each in known.values()]
    found = []
    for each in judge.variants(start):
        if each.profile.settings() not in seen:
            seen.append(each.profile.settings())
            found.append(each)
    return found[:_MOST_VARIANTS]


@dataclass(frozen=True, slots=True)
class _Judge:
    answers: Answers
    constraints: Constraints
    limits: Limits
    stride: int  # that GOPs and runs must be multiples of

    def variants(self, start: Start) -> Iterator[Start]:
        profile = start.profile
        if self.constraints.layout is Layout.LONG:
            return
        shapes: Sequence[tuple[int, int]] = _SPARSE_SHAPES[profile.structure or "flat"]
        if self.stride > 1:
            runs = [run for run in CODECS[profile.codec].b_frames if (run + 1) % self.stride == 0][:2]
            shapes = [((run + 1) * count, run) for count in (4, 2, 8) for run in runs] or [
                (self.stride * count, profile.b_frames) for count in (1, 2)
            ]
        elif not self.answers.reader.skips_pictures and self.answers.reads_at_random:
            shapes = [(gop, profile.b_frames) for gop in _FORWARD_GOPS]
        for gop, b_frames in shapes:
            variant = start.changed(gop=gop, b_frames=b_frames)
            if self.allows(variant.profile):
                yield variant

    def allows(self, profile: Profile) -> bool:
        if profile.codec not in self.constraints.codecs or profile.bit_depth != self.constraints.bit_depth:
            return False
        if profile.gop % self.stride:
            return False
        is_free = not self.answers.reads_at_random or self.limits.max_read_ms is not None
        if is_free or not self.answers.reader.skips_pictures:
            return True
        return profile.max_pictures <= _USUAL_BOUND

    def read_ms(self, candidate: Candidate) -> float:
        return (candidate.read if self.answers.reader.skips_pictures else candidate.forward_read).median_ms

    def excess(self, candidate: Candidate) -> float:
        """How many times it exceeds the limit that it exceeds most; 1 if it meets both."""
        size = candidate.size.value / (self.limits.max_bytes or math.inf)
        return max(1, size, self.read_ms(candidate) / (self.limits.max_read_ms or math.inf))

    def best(self, candidates: Sequence[Candidate]) -> Candidate:
        encoded = [each for each in candidates if each.profile]
        allowed = [each for each in encoded if each.profile and self.allows(each.profile)]
        if not allowed:
            raise VidprepError("no candidate that the answers allow could be measured; raise --budget")
        return min(allowed, key=lambda each: (self.excess(each), each.is_poorer, self._cost(each)))

    def source_is_enough(self, study: Study, source: Candidate, chosen: Candidate) -> bool:
        files = [study.files[each.path] for each in study.segments]
        is_plain = not any(each.appearance.field_order or each.appearance.is_hdr for each in files)
        opens = self.answers.reader.skips_pictures or all(
            self.answers.reader.opens(each.codec) for each in files
        )
        decodes = source.hardware_decode or not self.answers.needs_hardware
        as_asked = chosen.profile is None or all(self._is_as_asked(each, chosen.profile) for each in files)
        if not (is_plain and opens and decodes and as_asked and self.excess(source) <= 1):
            return False
        if self.limits.max_bytes and self.limits.max_read_ms:
            return True
        return self.excess(chosen) > 1 or self._cost(source) <= _NO_GAIN * self._cost(chosen)

    def summary(self, comparison: Comparison, chosen: Candidate, source_is_enough: bool) -> str:
        def figures(each: Candidate) -> str:
            time = f"{number_text(self.read_ms(each))} ms"
            return f"{size_text(each.size.value)} and {time} to read {comparison.pattern}"

        source = figures(comparison[SOURCE])
        if source_is_enough:
            return (
                f"The source is already good enough, at {source}: run `vidprep index` on it and keep it. "
                f"The best transcode gives {figures(chosen)}."
            )
        if self.excess(chosen) > 1:
            return (
                f"No candidate meets the limits; the nearest gives {figures(chosen)}. "
                "Relax a limit, lower --quality, or shrink the frames with --set short_side=N."
            )
        return f"Predicted: {figures(chosen)}, against the source's {source}."

    def _is_as_asked(self, file: FileFacts, profile: Profile) -> bool:
        """It has the size and rate that were set, and plays in browsers if no preview will."""
        look = file.appearance
        if (profile.size or profile.short_side) and plan_picture(profile, look).size != look.upright_size:
            return False
        if profile.fps and profile.fps != file.rate:
            return False
        serves_as_preview = self.answers.share and (profile.codec, profile.bit_depth) == ("h264", 8)
        return not serves_as_preview or (file.codec, look.bit_depth, look.chroma) == ("h264", 8, "420")

    def _cost(self, candidate: Candidate) -> float:
        """Given one limit, the other figure is what is left to improve."""
        size, time = candidate.size.value, self.read_ms(candidate)
        if self.answers.storage_bound or not self.answers.reads_at_random:
            return size
        if bool(self.limits.max_bytes) != bool(self.limits.max_read_ms):
            return time if self.limits.max_bytes else size
        return size * time
