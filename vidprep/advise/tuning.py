"""`recommend --measure`: the answers say what is allowed, and measurement chooses among that."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from vidprep.advise.answers import Answers
from vidprep.advise.checklist import candidate, deblocking_overrides
from vidprep.advise.comparison import Comparison
from vidprep.advise.constraints import Constraints
from vidprep.advise.judge import Judge, Limits, Variant
from vidprep.advise.measure.budget import SHARE_FOR_ALL, share_for_searching
from vidprep.advise.measure.candidates import SOURCE
from vidprep.advise.measure.dataset import Videos
from vidprep.advise.measure.method import Method
from vidprep.advise.measure.results import Candidate, Demands, compare
from vidprep.advise.measure.sizing import Resize, is_size_free, likely_resizes, search_size
from vidprep.advise.measure.study import open_study
from vidprep.advise.report.page import write_report
from vidprep.encode.library import load_profile
from vidprep.encode.profile import Profile
from vidprep.encode.program import settle_encoder

GEOMETRY_KEYS = ("short_side", "size", "fit", "scaler", "fps")
ALWAYS_TRIED = "train-compact"

_MOST_VARIANTS = 4
# How the time for searching is shared among the stages that a run has.
_WEIGHTS = {"size": 1.0, "codec": 0.55, "layout": 0.45}


@dataclass(frozen=True, slots=True)
class Tuned:
    """What `recommend` measured.

    Attributes:
        start: The chosen profile, with the CRF that was found.
        chosen: Its measurements. The JSON has its size as `predicted_bytes`.
        read_ms: The median time of a sample with your reader; `predicted_read_ms` in the JSON.
        start_step: That time holds for clips that start on multiples of this.
        meets_limits: Whether it is within `max_size` and `max_read_ms`.
        source_is_enough: Whether indexing the source is better than re-encoding it.
        summary: The prediction, as a sentence.
        comparison: Every candidate. The JSON has its fields too, except `verdict`.
    """

    start: Variant
    chosen: Candidate
    read_ms: float
    start_step: int
    meets_limits: bool
    source_is_enough: bool
    summary: str
    comparison: Comparison

    @property
    def settings(self) -> Profile:
        """The profile that `start` resolves to."""
        return load_profile(self.start.name, self.start.overrides)

    @property
    def reasons(self) -> tuple[str, ...]:
        """What measuring decided, as sentences."""
        count, target = len(self.comparison.candidates) - 1, self.comparison.target
        word = ", though it falls short of" if self.chosen.is_poorer else " at"
        quality = f"{word} {target.title}" if target else ""
        if target and target.metric == "drift":
            quality += f" by {self.comparison.model}"
        if side := self.comparison.train_size:
            quality += f", judged at {side}x{side}"
        return (f"Measured: {self.chosen.name} did best of {count} candidates{quality}. {self.summary}",)

    @property
    def warnings(self) -> list[str]:
        """What to beware of in the measurements."""
        found = [f"{each}." for each in self.comparison.warnings]
        if self.source_is_enough or not self.meets_limits:
            found.append(self.summary)
        crop, side = self.comparison.crop, self.settings.short_side
        if side and "short_side" not in self.start.given and crop and not crop.random_resized:
            found.append(
                f"short_side={side} suits {crop}. A random resized crop would enlarge those frames; "
                "if training uses one, measure again with its --scale."
            )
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
    videos: Videos,
    answers: Answers,
    constraints: Constraints,
    limits: Limits,
    method: Method,
    report: str | None,
) -> Tuned:
    """Finds the best frame size where that is open, then the codec, and then the GOP and run of B-frames."""
    judge = Judge(answers, constraints, limits, method.start_step)
    codecs = constraints.codecs[:1] if answers.decode == "cpu" else constraints.codecs
    given = answers.overrides
    first = [Variant(*candidate(codec, constraints), given).changed(**given) for codec in codecs]
    first = [next(judge.variants(each), each) if method.start_step > 1 else each for each in first]
    first.append(Variant(ALWAYS_TRIED, {**deblocking_overrides(ALWAYS_TRIED, constraints), **given}, given))
    resizes = likely_resizes(method) if is_size_free(first[0].profile, method) else []
    layouts = _new_variants(judge, first[0], first)
    likely = [first[0].changed(**each.overrides) for each in resizes]
    likely += [each.changed(**(resizes[0].overrides if resizes else {})) for each in (*first, *layouts)]
    profiles = list({each.profile.name: each.profile for each in likely}.values())
    weights = [_WEIGHTS["size"] if resizes else 0, _WEIGHTS["codec"], _WEIGHTS["layout"] if layouts else 0]
    ends = [share_for_searching(profiles) * each / sum(weights) for each in accumulate(weights)]
    starts: dict[str, Variant] = {}
    with open_study(videos, profiles, method) as study:

        def search(batch: Sequence[Variant], until: float) -> list[str]:
            own = {each.profile.name: each for each in batch}
            starts.update(own)
            study.search([settle_encoder(e.profile, method.ffmpeg) for e in own.values()], study.at(until))
            return list(own)

        def results(names: Sequence[str] | None) -> list[Candidate]:
            return compare(
                study, study.time_reads(study.at(SHARE_FOR_ALL), names), Demands(answers.gpu or ())
            )

        def best_resize(batch: Sequence[Resize]) -> Resize:
            names = search([first[0].changed(**each.overrides) for each in batch], ends[0])
            return batch[names.index(judge.best(results(names)).name)]

        resize = search_size(study, best_resize, keeps_scaler="scaler" in given) if resizes else Resize()
        names = search([each.changed(**resize.overrides) for each in first], ends[1])
        if layouts:
            search(_new_variants(judge, starts[judge.best(results(names)).name], starts.values()), ends[2])
        comparison = Comparison.of(study, results(None))
        if report:
            write_report(report, comparison, study)
        chosen = judge.best(comparison.candidates)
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


def _new_variants(judge: Judge, start: Variant, known: Iterable[Variant]) -> list[Variant]:
    seen = [each.profile.settings() for each in known]
    found = []
    for each in judge.variants(start):
        if each.profile.settings() not in seen:
            seen.append(each.profile.settings())
            found.append(each)
    return found[:_MOST_VARIANTS]
