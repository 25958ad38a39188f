"""The outcome of `tradeoff`, as data, as a verdict and as tables."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from vidprep.advise.measure.candidates import SOURCE
from vidprep.advise.measure.crop import TrainingCrop
from vidprep.advise.measure.reads import ReadCost
from vidprep.advise.measure.results import ENCODED_AUDIO_BITS_PER_SECOND, Candidate
from vidprep.advise.measure.sample import SampledSegment
from vidprep.advise.measure.search import Target
from vidprep.advise.measure.study import OUT_OF_TIME, Study
from vidprep.read.patterns import Pattern
from vidprep.text import count_text, duration_text, number_text, size_text


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]


@dataclass(frozen=True, slots=True)
class Comparison:
    """What `tradeoff` measured. Index it by name to get a candidate. `--json` adds the `verdict`.

    Attributes:
        candidates: From the smallest. The one named "source" is the input as it is.
        unmeasured: For each candidate that gave no figures, the cause.
        failed_inputs: For each input that could not be read, the error; `failed` in the JSON.
        target: The quality that was asked for, or None for each one's own CRF; `quality` in the JSON.
        pattern: The read that was timed.
        files: How many videos the sizes are projected to.
        segments: The parts of them that were encoded.
        vmaf_step: VMAF was taken of one frame in this many.
        seed: The seed that drew the segments.
        seconds: How long the measuring took.
        clips: How many clips a manifest names. None if videos are taken whole.
        clip_errors: The errors of the sampled files' rows that hold no frame.
        crop: The `size`, `crop`, `scale` and `ratio` that reads were timed with.
        train_size: The side at which quality was judged.
        model: The name of the model that measured drift.
        drift_step: Drift was taken of one frame in this many.
        drift_baselines: For scale, the drift of `jpeg_90` and `shift_1px`.
    """

    candidates: list[Candidate]
    unmeasured: dict[str, str]
    failed_inputs: dict[str, str]
    target: Target | None
    pattern: Pattern
    files: int
    segments: list[SampledSegment]
    vmaf_step: int
    seed: int
    seconds: float
    clips: int | None
    clip_errors: list[str]
    crop: TrainingCrop | None
    train_size: int | None
    model: str | None
    drift_step: int | None
    drift_baselines: dict[str, float] | None

    @classmethod
    def of(cls, study: Study, candidates: list[Candidate]) -> "Comparison":
        method, sample = study.method, study.sample
        return cls(
            candidates=candidates,
            unmeasured=study.unmeasured,
            failed_inputs=sample.failed_inputs,
            target=method.target,
            pattern=method.pattern,
            files=len(sample.videos.items),
            segments=sample.segments,
            vmaf_step=study.plan.vmaf_step,
            seed=method.seed,
            seconds=study.seconds_spent,
            clips=sample.videos.clip_count if sample.videos.spans else None,
            clip_errors=[error for each in sample.files.values() for error in each.clip_errors],
            crop=method.crop,
            train_size=method.train_size,
            model=method.model.name if method.model else None,
            drift_step=study.plan.drift_step,
            drift_baselines=study.runner.baselines,
        )

    def __getitem__(self, name: str) -> Candidate:
        return {each.name: each for each in self.candidates}[name]

    @property
    def has_clips(self) -> bool:
        """Whether a manifest's clips were measured, rather than whole videos."""
        return self.clips is not None

    @property
    def job_text(self) -> str:
        """The read that was timed."""
        return f"{self.pattern} with {self.crop}" if self.crop else str(self.pattern)

    @property
    def verdict(self) -> str:
        """Names the candidate with the least product of size and read time, of those not under the target."""
        fair = [each for each in self.candidates if not each.is_poorer]
        if self.target and len(fair) == 1:
            if OUT_OF_TIME in self.unmeasured.values() or any(e.was_cut_short for e in self.candidates):
                return f"The time ran out before a candidate reached {self.target.title}; raise --budget."
            return (
                f"No candidate reached {self.target.title}, so keep the source and index it, or ask for less."
            )
        best = min(fair, key=lambda each: each.size.value * each.read_ms)
        quality = f"At {self.target.title}" if self.target else "At each one's own CRF"
        if best.name == SOURCE:
            text = f"{quality}, the source as it is has the best balance for {self.pattern}, once indexed"
        else:
            text = (
                f"{quality}, {best.name} has the best balance for {self.pattern}: {self.against_source(best)}"
            )
        extremes = {"smallest": fair[0], "fastest": min(fair, key=lambda each: each.read_ms)}
        others = [f"{_spoken(each)} is the {word}" for word, each in extremes.items() if each is not best]
        return f"{text}; {' and '.join(others)}." if others else f"{text}."

    def against_source(self, candidate: Candidate) -> str:
        source = self[SOURCE]
        size, speed = candidate.size.value / source.size.value, source.read_ms / candidate.read_ms
        return f"{number_text(size)} times the source's size, and {number_text(speed)} times as fast to read"

    @property
    def method_text(self) -> str:
        """What was measured and how, as sentences."""
        frames = count_text(sum(len(each.frames) for each in self.segments), "frame")
        files = f"{len({each.path for each in self.segments}):,} of {count_text(self.files, 'file')}"
        files += f" ({count_text(self.clips, 'clip')})" if self.clips else ""
        sentences = [f"Measured in {duration_text(self.seconds)} on {frames} from {files}, seed {self.seed}."]
        if side := self.train_size:
            sentences.append(f"Quality is at {side}x{side}, against the source at its own resolution.")
        if self.vmaf_step > 1:
            sentences.append(f"VMAF is of one frame in {self.vmaf_step}.")
        if self.drift_baselines:
            which = "every frame" if self.drift_step == 1 else f"one frame in {self.drift_step}"
            sentences.append(
                f"Drift is by {self.model}, of {which}. For scale, JPEG at quality 90 has a drift of "
                f"{drift_text(self.drift_baselines['jpeg_90'])}, and a shift by one pixel "
                f"{drift_text(self.drift_baselines['shift_1px'])}."
            )
        return " ".join(sentences)

    @property
    def warnings(self) -> list[str]:
        """What makes the figures incomplete or hard to compare."""
        found = [f"{name} was not measured: {cause}" for name, cause in self.unmeasured.items()]
        off_target = [each for each in self.candidates if each.on_target is False]
        concerns = {
            "not at the quality target, since the time or the range of CRF ran out": [
                each for each in off_target if each.crf is not None
            ],
            "not at the quality target, since a bitrate is kept as it is": [
                each for each in off_target if each.crf is None
            ],
            f"sound that is encoded again is counted at {ENCODED_AUDIO_BITS_PER_SECOND // 1000} kbit/s": [
                each for each in self.candidates if each.audio_is_guessed
            ],
        }
        found += [f"{text}: {', '.join(e.name for e in own)}" for text, own in concerns.items() if own]
        profiles = [each.profile for each in self.candidates if each.profile]
        if len({(each.size, each.short_side) for each in profiles}) > 1 and not self.train_size:
            found.append(
                "the candidates differ in frame size, and each one's PSNR, SSIM and VMAF are of its own; "
                "--train-size counts what shrinking loses"
            )
        if len({each.fps for each in profiles}) > 1:
            found.append(
                "the candidates differ in rate; the frames that one leaves out are in no quality figure"
            )
        if errors := self.clip_errors:
            found.append(
                f"left out {count_text(len(errors), 'clip')} of the sampled files, such as {errors[0]}"
            )
        return found

    def tables(self) -> list[Table]:
        """A table whose figures were not asked for is left out."""
        tables = [
            self._table("Size and speed", _overview),
            self._table("Quality: mean (worst frame)", _quality),
            self._table(f"A read of {self.job_text}: vidprep / forward from the keyframe", _reads),
            self._table("To run it", _running),
        ]
        return [each for each in tables if len(each.headings) > 1]

    def to_json(self) -> dict[str, object]:
        return {
            "candidates": [each.to_json() for each in self.candidates],
            "verdict": self.verdict,
            "quality": str(self.target or "profile"),
            "pattern": str(self.pattern),
            "files": self.files,
            "segments": [
                {"input": each.path, "first_frame": each.frames.start, "frames": len(each.frames)}
                for each in self.segments
            ],
            "clips": self.clips,
            "crop": self.crop and self.crop.to_json(),
            "train_size": self.train_size,
            "model": self.model,
            "drift_baselines": self.drift_baselines,
            "vmaf_step": self.vmaf_step,
            "drift_step": self.drift_step,
            "seed": self.seed,
            "seconds": self.seconds,
            "unmeasured": [{"name": name, "error": cause} for name, cause in self.unmeasured.items()],
            "failed": [{"input": path, "error": error} for path, error in self.failed_inputs.items()],
        }

    def _table(self, title: str, cells_of: Callable[[Candidate], dict[str, str]]) -> Table:
        rows = [{"candidate": each.name, **cells_of(each)} for each in self.candidates]
        headings = [heading for heading in rows[0] if any(row[heading] for row in rows)]
        return Table(title, headings, [[row[heading] for heading in headings] for row in rows])


def drift_text(drift: float) -> str:
    return f"{drift:#.3g}"


def _overview(each: Candidate) -> dict[str, str]:
    spread = each.size.high / each.size.value - 1
    return {
        "CRF": "" if each.crf is None else f"{each.crf:g}",
        "size": size_text(each.size.value),
        "range": f"{size_text(each.size.low)} - {size_text(each.size.high)}" if spread > 0.001 else "",
        "read ms": number_text(each.read_ms),
        "beaten by": each.beaten_by[0] if each.beaten_by else "none",
    }


def _quality(each: Candidate) -> dict[str, str]:
    scores = each.quality
    if scores is None:
        return dict.fromkeys(("drift", "PSNR", "VMAF", "SSIM"), "")
    mean, worst = scores.drift, scores.drift_worst
    return {
        "drift": "" if mean is None or worst is None else f"{drift_text(mean)} ({drift_text(worst)})",
        "PSNR": f"{scores.psnr:.1f} ({scores.psnr_worst:.1f})",
        "VMAF": "" if scores.vmaf is None else f"{scores.vmaf:.1f} ({scores.vmaf_worst:.1f})",
        "SSIM": f"{scores.ssim:.3f} ({scores.ssim_worst:.3f})",
    }


def _reads(each: Candidate) -> dict[str, str]:
    def both(figure: Callable[[ReadCost], float]) -> str:
        return f"{number_text(figure(each.read))} / {number_text(figure(each.forward_read))}"

    return {
        "pictures": both(lambda cost: cost.pictures),
        "kB": both(lambda cost: cost.bytes / 1000),
        "median ms": both(lambda cost: cost.median_ms),
        "95% ms": both(lambda cost: cost.p95_ms),
    }


def _running(each: Candidate) -> dict[str, str]:
    return {
        "encoding": duration_text(each.encode_seconds) if each.profile else "",
        "GPU decodes": {None: "", True: "yes", False: "no"}[each.hardware_decode],
        "cores": "" if each.cores is None else number_text(each.cores),
        "a month": "" if each.monthly_cost is None else f"{each.monthly_cost:,.2f}",
    }


def _spoken(candidate: Candidate) -> str:
    return "the source" if candidate.name == SOURCE else candidate.name
