"""What the answers and limits of `recommend --measure` allow, and which candidate suits them best."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from vidprep.advise.answers import Answers
from vidprep.advise.comparison import Comparison
from vidprep.advise.constraints import Constraints, Layout
from vidprep.advise.measure.candidates import SOURCE
from vidprep.advise.measure.results import Candidate
from vidprep.advise.measure.study import OUT_OF_TIME, Study
from vidprep.advise.measure.survey import FileFacts
from vidprep.encode.codecs import CODECS
from vidprep.encode.library import load_profile
from vidprep.encode.picture import plan_picture
from vidprep.encode.profile import Profile
from vidprep.errors import VidprepError
from vidprep.text import number_text, size_text

_USUAL_BOUND = 6  # of the training profiles; --max-read-ms takes its place
_NO_GAIN = 1.15  # within this of the choice on both size and speed, the source will do
# GOPs and B-frame runs to try in the codec that wins, the likeliest first. Fast motion favours short runs.
_SPARSE_SHAPES = {
    "flat": ((17, 7), (49, 11), (33, 7), (17, 3), (33, 15), (9, 7), (65, 15)),
    "pyramid": ((16, 15), (32, 15), (16, 7), (32, 31), (8, 7), (64, 31)),
}
_FORWARD_GOPS = (2, 1, 4, 9, 17)  # for readers that decode from the keyframe


@dataclass(frozen=True, slots=True)
class Variant:
    """A built-in profile with overrides."""

    name: str  # of the built-in profile
    overrides: dict[str, object]  # the keys that are changed
    given: Collection[str] = ()  # the keys that the user set for all candidates, which names leave out

    @property
    def profile(self) -> Profile:
        """The two together."""
        shape = (f"{key}={value}" for key, value in self.overrides.items() if key not in self.given)
        title = " ".join([self.name, *shape])
        return load_profile(self.name, self.overrides).model_copy(update={"name": title})

    def changed(self, **changes: object) -> "Variant":
        base = load_profile(self.name)
        merged = self.overrides | changes
        return Variant(
            self.name,
            {key: new for key, new in merged.items() if getattr(base, key, None) != new},
            self.given,
        )


@dataclass(frozen=True, slots=True)
class Limits:
    max_bytes: float | None = None
    max_read_ms: float | None = None


@dataclass(frozen=True, slots=True)
class Judge:
    answers: Answers
    constraints: Constraints
    limits: Limits
    stride: int  # that GOPs and runs must be multiples of

    def variants(self, start: Variant) -> Iterator[Variant]:
        profile = start.profile
        if self.constraints.layout is Layout.LONG:
            return
        shapes: Sequence[tuple[int, int]] = _SPARSE_SHAPES[profile.structure or "flat"]
        if self.stride > 1:
            runs = [run for run in CODECS[profile.codec].b_frames if (run + 1) % self.stride == 0][:2]
            shapes = [((run + 1) * count, run) for count in (4, 2, 8) for run in runs] or [
                (self.stride * count, profile.b_frames) for count in (1, 2)
            ]
        elif not self.answers.skips_pictures(profile.codec) and self.answers.reads_at_random:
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
        if is_free or not self.answers.skips_pictures(profile.codec):
            return True
        return profile.max_pictures <= _USUAL_BOUND

    def read_ms(self, candidate: Candidate) -> float:
        skips = self.answers.skips_pictures(candidate.profile.codec if candidate.profile else "")
        return (candidate.read if skips else candidate.forward_read).median_ms

    def excess(self, candidate: Candidate) -> float:
        """How many times it exceeds the limit that it exceeds most; 1 if it meets both."""
        size = candidate.size.value / (self.limits.max_bytes or math.inf)
        return max(1, size, self.read_ms(candidate) / (self.limits.max_read_ms or math.inf))

    def best(self, candidates: Sequence[Candidate]) -> Candidate:
        encoded = [each for each in candidates if each.profile]
        allowed = [each for each in encoded if each.profile and self.allows(each.profile)]
        if not allowed:
            raise VidprepError("no candidate that the answers allow could be measured", "raise --budget")
        if self.answers.needs_hardware:  # a size that was searched can be under the decoder's smallest
            allowed = [each for each in allowed if each.hardware_decode is not False] or allowed
        return min(allowed, key=lambda each: (self.excess(each), each.shortfall, self._cost(each)))

    def source_is_enough(self, study: Study, source: Candidate, chosen: Candidate) -> bool:
        files = study.sample.drawn_files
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
        if chosen.is_poorer and (chosen.was_cut_short or OUT_OF_TIME in study.unmeasured.values()):
            return False  # more time may find a candidate that reaches the quality
        is_out_of_reach = self.excess(chosen) > 1 or chosen.is_poorer
        return is_out_of_reach or self._cost(source) <= _NO_GAIN * self._cost(chosen)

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
        if (
            self.answers.overrides.keys() & {"size", "short_side"}
            and plan_picture(profile, look).size != look.upright_size
        ):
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
