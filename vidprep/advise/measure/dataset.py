"""The videos that a study is of, and the segments that are drawn from them."""

import os
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from vidprep.advise.measure import budget
from vidprep.advise.measure.method import Method, Step
from vidprep.advise.measure.sample import SampledSegment, draw_files, draw_windows
from vidprep.advise.measure.survey import FileFacts, SurveyTask, survey_file
from vidprep.datasets.items import Input
from vidprep.datasets.manifests.manifest import Span
from vidprep.encode.profile import Profile
from vidprep.errors import UnreadableVideoError
from vidprep.jobs.pool import run_tasks

_PILOT_FILES = 16


@dataclass(frozen=True, slots=True)
class Videos:
    items: Sequence[Input]  # each once
    spans: Mapping[str, Sequence[Span | None]]  # by path, of those that a manifest names parts of

    @property
    def clip_count(self) -> int:
        return sum(len(self.spans_of(each)) for each in self.items)

    def spans_of(self, item: Input) -> Sequence[Span | None]:
        return self.spans.get(item.path, [None])

    def weights(self, items: Sequence[Input]) -> list[int]:
        """What foretells each one's output best without opening it: the length of its clips, or its bytes."""
        units = {span.unit if span and span.end else None for each in items for span in self.spans_of(each)}
        if None in units or len(units) > 1:
            return [each.size_bytes for each in items]
        return [
            round(1000 * sum(span.end - span.start for span in self.spans_of(each) if span and span.end))
            for each in items
        ]


class Sample:
    """A drawn file that cannot be read would give no output either, so it counts as nothing."""

    def __init__(self, videos: Videos, method: Method, jobs: int, cache: Path) -> None:
        self.videos = videos
        self.segments: list[SampledSegment] = []
        self.files: dict[str, FileFacts] = {}
        self.failed_inputs: dict[str, str] = {}  # the error, by path
        self._method, self._jobs, self._cache = method, jobs, cache

    @property
    def drawn_files(self) -> list[FileFacts]:
        """One for each segment."""
        return [self.files[each.path] for each in self.segments]

    def pilot(self) -> list[FileFacts]:
        """A few of the files, or all of them if there are few."""
        items = self.videos.items
        draws = draw_files(self.videos.weights(items), _PILOT_FILES, self._method.seed)
        self._survey([items[each.place] for each in draws])
        if not self.files:
            self._fail()
        return [self.files[path] for path in sorted(self.files)]

    def draw(self, count: int, frames: int, profiles: Sequence[Profile]) -> None:
        """Files, then clips in each, then windows in those that give each profile so many frames."""
        seed = self._method.seed
        items = [each for each in self.videos.items if each.path not in self.failed_inputs]
        draws = draw_files(self.videos.weights(items), count, seed)
        self._survey([items[each.place] for each in draws])
        for draw in draws:
            if not (file := self.files.get(items[draw.place].path)):
                continue
            length = budget.source_frames_for(frames, file, profiles)
            rng = random.Random(f"{seed} {file.fingerprint}")
            lengths = [len(each) for each in file.clips]
            for place, own_chance, windows in draw_files(
                lengths, draw.segments, f"{seed} {file.fingerprint} clips"
            ):
                clip, chance = file.clips[place], draw.chance * own_chance
                frame_bytes = file.frame_bytes[clip.start : clip.stop]
                for window, share in draw_windows(frame_bytes, length, windows, rng):
                    own = clip[window.start : window.stop]
                    self.segments.append(
                        SampledSegment(
                            file.path,
                            file.fingerprint,
                            own,
                            len(clip),
                            share / chance,
                            chance,
                            clip.start,
                            file.index_digest,
                        )
                    )
        self.drop_failed_inputs()

    def drop_failed_inputs(self) -> None:
        self.segments = [each for each in self.segments if each.path not in self.failed_inputs]
        if not self.segments:
            self._fail()

    def _survey(self, items: Sequence[Input]) -> None:
        known = self.files.keys() | self.failed_inputs.keys()
        tasks = [
            SurveyTask(each.path, self.videos.spans_of(each), self._method.index_dir, os.fspath(self._cache))
            for each in items
            if each.path not in known
        ]
        for done, (task, outcome) in enumerate(run_tasks(survey_file, tasks, self._jobs), start=1):
            self._method.on_progress(Step("Looking at the files", done, len(tasks)))
            if error := outcome.error_about(task.path):
                self.failed_inputs[task.path] = error
            else:
                self.files[task.path] = outcome.value

    def _fail(self) -> NoReturn:
        raise UnreadableVideoError(f"no sampled file is readable ({next(iter(self.failed_inputs.values()))})")
