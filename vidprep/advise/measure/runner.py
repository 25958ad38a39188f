"""Runs encodings on segments: from the cache or in workers, and then through the model."""

import contextlib
import dataclasses
import time
from collections.abc import Generator, Sequence
from fractions import Fraction
from pathlib import Path

from vidprep.advise.measure.budget import SamplePlan
from vidprep.advise.measure.cache import cached_trial, remember_trial
from vidprep.advise.measure.dataset import Sample
from vidprep.advise.measure.drift import DriftMeter
from vidprep.advise.measure.method import Method, Step
from vidprep.advise.measure.reference import Framing, TrialTask
from vidprep.advise.measure.sample import SampledSegment
from vidprep.advise.measure.trials import Trial, run_trial
from vidprep.encode.video import Encoding
from vidprep.jobs.pool import run_tasks

Trials = dict[SampledSegment, Trial]


class TrialRunner:
    def __init__(
        self, sample: Sample, method: Method, plan: SamplePlan, jobs: int, scratch: Path, cache: Path
    ) -> None:
        self.errors: dict[str, str] = {}  # by candidate; such a one is not run again
        self.baselines: dict[str, float] | None = None  # the model's, once it has seen the sample
        self._sample, self._method, self._plan = sample, method, plan
        self._jobs, self._scratch, self._cache = jobs, scratch, cache
        self._meter = DriftMeter(method.model) if method.model else None
        crop = method.crop if method.train_size else None
        looks = {each.appearance for each in sample.drawn_files}
        self._coverage = {look: crop.coverage(look) if crop else Fraction(1) for look in looks}

    def task(self, segment: SampledSegment, encoding: Encoding) -> TrialTask:
        file, plan, framing = self._sample.files[segment.path], self._plan, None
        if side := self._method.input_side:
            is_scored = self._method.train_size is not None
            framing = Framing(side, self._coverage[file.appearance], is_scored, plan.drift_step)
        return TrialTask(
            segment, encoding, plan.vmaf_step, framing, file.index_dir, self._scratch, self._cache
        )

    def run(
        self,
        encodings: Sequence[Encoding],
        segments: Sequence[SampledSegment],
        title: str,
        deadline: float,
        *,
        with_drift: bool = True,
    ) -> list[Trials]:
        """For each encoding its trials; none if one failed or the time ran out."""
        tasks = [[self.task(segment, encoding) for segment in segments] for encoding in encodings]
        unique = {task.video_path: task for own in tasks for task in own}
        meter = self._meter if with_drift else None
        found: dict[Path, Trial] = {}
        self._method.on_progress(Step(title, 0, len(unique)))
        with contextlib.closing(self._trials(list(unique.values()), deadline)) as trials:
            for task, trial in trials:
                if meter and time.monotonic() >= deadline:
                    break
                found[task.video_path] = (
                    dataclasses.replace(trial, drift=meter.drift(task)) if meter else trial
                )
                self._method.on_progress(Step(title, len(found), len(unique)))
        self._sample.drop_failed_inputs()
        wanted = [[task for task in own if self._is_wanted(task)] for own in tasks]
        wanted = [own if all(task.video_path in found for task in own) else [] for own in wanted]
        if meter and self.baselines is None and any(wanted):
            self.baselines = meter.baselines(next(filter(None, wanted)))
        return [{task.segment: found[task.video_path] for task in own} for own in wanted]

    def _trials(
        self, tasks: Sequence[TrialTask], deadline: float
    ) -> Generator[tuple[TrialTask, Trial], None, None]:
        missing = []
        for task in tasks:
            if trial := cached_trial(task):
                yield task, trial
            else:
                missing.append(task)
        waiting = filter(self._is_wanted, missing)
        with contextlib.closing(run_tasks(run_trial, waiting, self._jobs, deadline=deadline)) as running:
            for task, outcome in running:
                if error := outcome.error_about(task.segment.path):
                    self.errors.setdefault(task.encoding.profile.name, error)
                elif isinstance(outcome.value, Trial):
                    remember_trial(task, outcome.value)
                    yield task, outcome.value
                else:
                    self._sample.failed_inputs[task.segment.path] = str(outcome.value)

    def _is_wanted(self, task: TrialTask) -> bool:
        return (
            task.encoding.profile.name not in self.errors
            and task.segment.path not in self._sample.failed_inputs
        )
