"""One sample of a dataset, and the candidates measured on it within a time budget."""

import contextlib
import dataclasses
import math
import os
import statistics
import tempfile
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vidprep.advise.measure import budget
from vidprep.advise.measure.cache import cache_folder, prune
from vidprep.advise.measure.candidates import SOURCE
from vidprep.advise.measure.dataset import Sample, Videos
from vidprep.advise.measure.drift import seconds_per_frame
from vidprep.advise.measure.method import Method
from vidprep.advise.measure.quality import Quality, summarise
from vidprep.advise.measure.reads import Reads, StandIn, measure_reads
from vidprep.advise.measure.runner import TrialRunner, Trials
from vidprep.advise.measure.sample import SampledSegment
from vidprep.advise.measure.search import Target, first_crf, next_crf
from vidprep.encode.codecs import CODECS
from vidprep.encode.library import load_profile
from vidprep.encode.nvenc import DEFAULT_SESSIONS
from vidprep.encode.picture import plan_picture
from vidprep.encode.profile import Profile
from vidprep.encode.program import Ffmpeg, find_ffmpeg, nvenc_jobs
from vidprep.encode.video import Encoding
from vidprep.errors import UsageError, VidprepError
from vidprep.machine import share_cpus
from vidprep.media.quality import SMALLEST_VMAF_SIDE

OUT_OF_TIME = "the time ran out; raise --budget"


@dataclass(frozen=True, slots=True)
class Point:
    """A candidate at one CRF, on the whole sample."""

    encoding: Encoding
    trials: Trials
    quality: Quality

    @property
    def profile(self) -> Profile:
        return self.encoding.profile

    def score(self, target: Target) -> float:
        return float(getattr(self.quality, target.metric))


@dataclass(slots=True)
class _Search:
    encoding: Encoding
    points: list[Point] = field(default_factory=list)

    def scores(self, target: Target) -> dict[float, float]:
        return {each.profile.crf or 0: each.score(target) for each in self.points}


@contextlib.contextmanager
def open_study(videos: Videos, profiles: Sequence[Profile], method: Method) -> Iterator["Study"]:
    """Draws a sample large enough to use the budget on `profiles`, or on as many like them."""
    with tempfile.TemporaryDirectory(prefix="vidprep-") as scratch:
        study = Study(videos, profiles, method, Path(scratch))
        yield study
        prune(study.cache)


class Study:
    def __init__(self, videos: Videos, profiles: Sequence[Profile], method: Method, scratch: Path) -> None:
        self._began = time.monotonic()
        self.method = method
        self.cache = cache_folder(method.cache_dir)
        jobs = share_cpus(1 << 30, method.jobs)[0]
        for profile in profiles:
            if profile.encoder == "nvenc":
                jobs = method.jobs or min(jobs, DEFAULT_SESSIONS)
                jobs = nvenc_jobs(profile, find_ffmpeg(method.ffmpeg, profile), jobs)
        self.sample = Sample(videos, method, jobs, self.cache)
        self.plan = budget.plan_sample(
            profiles,
            self.sample.pilot(),
            videos.clip_count,
            method,
            cpus=min(jobs, share_cpus(1)[1]),
            model_seconds=seconds_per_frame(method.model) if method.model else 0,
        )
        self.sample.draw(method.segments or self.plan.segments, self.plan.frames, profiles)
        self.runner = TrialRunner(self.sample, method, self.plan, jobs, scratch, self.cache)
        self.unmeasured = self.runner.errors  # the cause, by candidate
        self.points: dict[str, Point] = {}  # of each candidate, the nearest to the target
        self.on_target: dict[str, bool] = {}  # of the lossy ones, if there is a target
        self._searches: dict[str, _Search] = {}

    @property
    def seconds_spent(self) -> float:
        return time.monotonic() - self._began

    def at(self, share: float) -> float:
        """The time at which this share of the budget is spent."""
        return self._began + share * self.method.budget_seconds

    def search(self, encodings: Sequence[tuple[Profile, Ffmpeg]], deadline: float) -> None:
        """Tries every new candidate before refining any, so that a slow machine loses precision first."""
        target = self.method.target
        searches = [  # one that an earlier deadline cut short goes on
            self._searches.setdefault(
                profile.name, _Search(Encoding(profile, program, 1, self.method.ffmpeg))
            )
            for profile, program in encodings
        ]
        # The first to be searched tells the others where to start. Two tries bring it near.
        guides = [each for each in searches if target and each.encoding.profile.crf is not None][:1]
        for _ in range(0 if self.points else 2):
            self._round(guides, "Finding the quality's CRF", deadline)
        self._round([each for each in searches if not each.points], "Trying each candidate", deadline)
        while self._round(searches, "Closing in on the quality", deadline):
            pass
        for each in searches:
            if not each.points or each.encoding.profile.name in self.unmeasured:
                self._give_up(each.encoding.profile.name)

    def was_cut_short(self, name: str) -> bool:
        """Whether the time ran out while its search still had a CRF to try."""
        return name in self._searches and self._next_encoding(self._searches[name]) is not None

    def time_reads(self, deadline: float, names: Collection[str] | None = None) -> dict[str, Reads]:
        """Of every measured candidate and the source; or briefly, of `names`. Nothing else runs meanwhile."""
        segments, trials = self._long_enough_for_reads(names, deadline)
        if not trials:
            name, cause = next(iter(self.unmeasured.items()))
            raise VidprepError(f"no candidate could be measured ({name}: {cause})")
        stand_ins = {SOURCE: [self._source_stand_in(each) for each in segments]} if names is None else {}
        for name, own in trials.items():
            stand_ins[name] = [self._stand_in(each, own, self.points[name].encoding) for each in segments]
        if names is not None:
            deadline = min(
                deadline, time.monotonic() + budget.SHARE_FOR_BRIEF_TIMING * self.method.budget_seconds
            )
        return measure_reads(
            stand_ins, [each.files * len(each.clip) for each in segments], self.method, deadline
        )

    def _round(self, searches: Sequence[_Search], title: str, deadline: float) -> bool:
        """Takes each search one step on. False if none had one left."""
        steps = [(each, encoding) for each in searches if (encoding := self._next_encoding(each))]
        if not steps or time.monotonic() >= deadline:
            return False
        results = self.runner.run([encoding for _, encoding in steps], self.sample.segments, title, deadline)
        for (search, encoding), trials in zip(steps, results, strict=True):
            if trials:
                search.points.append(self._point(encoding, trials))
                target = self.method.target
                if target and not CODECS[encoding.profile.codec].is_lossless:
                    self.on_target[encoding.profile.name] = target.is_reached(search.scores(target))
                self.points[encoding.profile.name] = min(
                    search.points, key=lambda each: abs(each.score(target) - target.value) if target else 0
                )
        return True

    def _next_encoding(self, search: _Search) -> Encoding | None:
        profile, target = search.encoding.profile, self.method.target
        if profile.name in self.unmeasured:
            return None
        if target is None or profile.crf is None:
            return None if search.points else search.encoding
        crf = (
            next_crf(profile, target, search.scores(target))
            if search.points
            else self._first_crf(profile, target)
        )
        if crf is None:
            return None
        return dataclasses.replace(search.encoding, profile=load_profile(profile, {"crf": crf}))

    def _first_crf(self, profile: Profile, target: Target) -> float:
        """From the measured candidate that is nearest in frame size."""
        side = self.method.input_side if target.metric == "drift" else self.method.train_size

        def oversampling(each: Profile) -> float:
            """How many times over the stored frames halve on their way to the size that is judged."""
            sizes = (plan_picture(each, file.appearance).size for file in self.sample.drawn_files)
            return statistics.fmean(math.log2(min(size) / side) for size in sizes) if side else 0

        own = oversampling(profile)
        guides = [each.profile for each in self.points.values() if each.profile.crf is not None]
        guide = min(
            guides,
            key=lambda each: (not self.on_target[each.name], abs(oversampling(each) - own)),
            default=None,
        )
        return first_crf(profile, target, guide, own - oversampling(guide) if guide else own)

    def _point(self, encoding: Encoding, trials: Trials) -> Point:
        quality = summarise(trials, encoding.profile.gop)
        if quality.vmaf is None and self.method.target and self.method.target.metric == "vmaf":
            raise UsageError(
                f"VMAF needs frames of {SMALLEST_VMAF_SIDE} pixels a side", "use --quality psnr:40"
            )
        return Point(encoding, trials, quality)

    def _give_up(self, name: str) -> None:
        self.unmeasured.setdefault(name, OUT_OF_TIME)
        self.points.pop(name, None)

    def _long_enough_for_reads(
        self, names: Collection[str] | None, deadline: float
    ) -> tuple[list[SampledSegment], dict[str, Trials]]:
        """The sample, if its segments hold every candidate's GOP. Otherwise one segment that does."""
        points = {name: each for name, each in self.points.items() if names is None or name in names}
        if all(
            len(trial.source_frames) >= min(point.profile.gop, trial.file_frames)
            for point in points.values()
            for trial in point.trials.values()
        ):
            return self.sample.segments, {name: point.trials for name, point in points.items()}
        profiles = [each.profile for each in points.values()]
        chosen = max(self.sample.segments, key=lambda each: len(each.clip))
        file = self.sample.files[chosen.path]
        length = budget.source_frames_for(max(each.gop for each in profiles), file, profiles)
        segment = dataclasses.replace(chosen, frames=chosen.clip[:length])
        encodings = [each.encoding for each in points.values()]
        results = self.runner.run(encodings, [segment], "Encoding whole GOPs", deadline, with_drift=False)
        if segment.path in self.sample.failed_inputs:
            return self._long_enough_for_reads(names, deadline)
        for name, trials in zip(points, results, strict=True):
            if not trials:
                self._give_up(name)
        return [segment], {name: trials for name, trials in zip(points, results, strict=True) if trials}

    def _stand_in(self, segment: SampledSegment, trials: Trials, encoding: Encoding) -> StandIn:
        path, trial = os.fspath(self.runner.task(segment, encoding).video_path), trials[segment]
        seconds = self._source_stand_in(segment).video_seconds
        return StandIn(
            path, os.fspath(self.cache), range(len(trial.source_frames)), trial.file_frames, seconds
        )

    def _source_stand_in(self, segment: SampledSegment) -> StandIn:
        file, count = self.sample.files[segment.path], len(segment.clip)
        return StandIn(file.path, file.index_dir, segment.clip, count, float(count / file.rate))
