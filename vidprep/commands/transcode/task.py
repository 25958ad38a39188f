"""Transcodes one video inside a worker: each output is staged, checked, and only then committed."""

import bisect
import contextlib
import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from vidprep.commands.transcode.changes import warn_of_changes
from vidprep.commands.transcode.scenes import scene_starts
from vidprep.datasets.clips import Segmenting, frames_in, split
from vidprep.datasets.items import Input
from vidprep.datasets.manifests.manifest import Span
from vidprep.datasets.naming import clip_name
from vidprep.encode.profile import Profile
from vidprep.encode.timeline import plan_timeline
from vidprep.encode.video import Encoding, VideoEncoder
from vidprep.errors import CutOffError, DamagedFrameError, FrameRangeError, VidprepError, is_salvageable, warn
from vidprep.index.base import Index, Provenance
from vidprep.index.outdated import may_have_had_other_times
from vidprep.jobs.worker import Reporter
from vidprep.output_manifest.rows import Row
from vidprep.outputs.identity import SourceIdentity
from vidprep.outputs.output import Output, Target
from vidprep.outputs.videos import VideoFiles
from vidprep.read.cursor import Cursor
from vidprep.read.salvage import runs_of, salvage
from vidprep.read.sources import Watched, index_for_work, source_facts, watched_source
from vidprep.storage.atomic import claim
from vidprep.storage.locations import is_url

_SALVAGE_REMEDY = "fetch it again, or keep its readable frames with --salvage"


@dataclass(frozen=True, slots=True)
class TranscodeOptions:
    """The same for every video of a batch."""

    encoding: Encoding
    equivalents: tuple[Profile, ...]  # outputs that were made with these are done too
    segmenting: Segmenting | None
    image_rate: Fraction
    index_dir: str | None
    stream: int | None
    salvage: bool
    dry_run: bool

    def accepted_settings(self, own: Row | None = None) -> list[Row]:
        """Those of new outputs come first. `own` has the settings that belong to one output alone."""
        shared = {} if self.stream is None else {"stream": self.stream}
        return [each.settings() | shared | (own or {}) for each in (self.encoding.profile, *self.equivalents)]


@dataclass(frozen=True, slots=True)
class TranscodeTask:
    input: Input
    target: Target
    options: TranscodeOptions


def transcode_one(task: TranscodeTask, report: Reporter) -> list[list[Output]]:
    """For each of the target's spans, its outputs."""
    options, target = task.options, task.target
    is_cut = options.segmenting is not None or target.spans != [None]
    clips_in = target.folder if is_cut and not options.dry_run else None
    with watched_source(task.input.path, report, options.image_rate) as source:
        identity = SourceIdentity(source)
        if not is_cut and (done := _finished_without_index(task, source, identity)):
            return [[done]]
        try:
            with contextlib.closing(
                index_for_work(source, options.index_dir, options.stream, clips_in)
            ) as index:
                return _Transcoder(task, source, identity, index, report).run()
        except (CutOffError, DamagedFrameError) as fault:
            if not is_salvageable(fault):
                raise
            if not options.salvage:
                raise fault.replace(remedy=_SALVAGE_REMEDY) from None
            source.download()
            index, readable = salvage(source, options.stream, is_cut_off=isinstance(fault, CutOffError))
            cause = fault.cause
        kept = f"{len(readable)} of {index.info.frame_count} frames"
        warn(cause, f"{kept} can be salvaged", path=source.name)
        return _Transcoder(task, source, identity, index, report, readable, cause).run()


def _finished_without_index(task: TranscodeTask, source: Watched, identity: SourceIdentity) -> Output | None:
    """An output tells what its row would say of the source, so a lost row or a moved tree costs no scan."""
    options, name = task.options, task.target.name
    accepted = options.accepted_settings() + options.accepted_settings({"salvage": True}) * options.salvage
    facts = VideoFiles(options.index_dir).finished(task.target, name, identity, accepted)
    if not (facts and "source_shape" in facts):
        return None
    is_suspect = may_have_had_other_times(source, options.stream, facts["source_shape"]["fps"])
    return None if is_suspect else Output(name, facts, was_done=True)


def _restated(found: Row, facts: Row, location: str) -> Row:
    """A finished output's facts, with those of its source as it reads today, unless its times differ."""
    (start, end), (own_start, own_end) = facts["source_seconds"], (facts | found)["source_seconds"]
    if math.isclose(own_end - own_start, end - start, rel_tol=0.01):
        return found | facts
    warn(
        f"it was made with wrong frame times, as {own_end - own_start:g} s in place of {end - start:g} s",
        "transcode its source again with --overwrite, and --root to keep its place",
        path=location,
    )
    # Without a version its row does not count as done by itself, so every run says this.
    return {key: value for key, value in (facts | found).items() if key != "source_version"}


class _Transcoder:
    def __init__(
        self,
        task: TranscodeTask,
        source: Watched,
        identity: SourceIdentity,
        index: Index,
        report: Reporter,
        readable: Sequence[int] | None = None,
        damage: str | None = None,
    ) -> None:
        self._target, self._options, self._files = (
            task.target,
            task.options,
            VideoFiles(task.options.index_dir),
        )
        self._source, self._identity, self._index, self._report = source, identity, index, report
        self._readable, self._damage = readable, damage
        # One cursor for all clips, so that each goes on from where the last one ended.
        self._cursor = Cursor(source, index, task.options.encoding.threads)
        self._frames_done, self._frames_in_all = 0, 1
        self._clip_seconds: dict[str, Fraction] = {}  # the lengths that were asked for, by name

    def run(self) -> list[list[Output]]:
        plans = [self._plan(span) for span in self._target.spans]
        clips = {name: frames for plan in plans if isinstance(plan, dict) for name, frames in plan.items()}
        self._frames_in_all = sum(map(len, clips.values()))
        with contextlib.closing(self._cursor):
            made = {
                name: self._attempt(name, clips[name]) for name in sorted(clips, key=lambda n: clips[n].start)
            }
        return [[made[name] for name in plan] if isinstance(plan, dict) else [plan] for plan in plans]

    def _plan(self, span: Span | None) -> dict[str, range] | Output:
        """The frames of each of its outputs, by name, or else its failure."""
        name, segmenting = self._target.name, self._options.segmenting
        try:
            frames = frames_in(span, self._index, self._source.name)
        except VidprepError as error:
            return Output(name, error=error)
        if segmenting is None:
            if span and span.unit == "seconds" and span.end is not None:
                asked = self._clip_seconds.get(clip_name(name, frames), 0)  # rows can share their frames
                self._clip_seconds[clip_name(name, frames)] = max(span.end - span.start, Fraction(asked))
            return {clip_name(name, frames) if span else name: frames}
        starts: Sequence[int] = ()
        if segmenting.kind == "scenes":
            self._source.download_unless_few(self._index, frames)
            starts = scene_starts(
                self._source, self._index, self._kept(frames), self._options.encoding.threads
            )
        clips = [each for each in split(frames, segmenting, self._index, starts) if self._kept(each)]
        if not clips:
            cause = f"no clip of it has {segmenting.min_frames} frames"
            return Output(name, error=FrameRangeError(cause, "lower --min-frames"))
        plan = {clip_name(name, each): each for each in clips}
        if segmenting.kind == "seconds":
            self._clip_seconds |= dict.fromkeys(plan, segmenting.length)
        return plan

    def _kept(self, frames: range) -> Sequence[int]:
        if (readable := self._readable) is None:
            return frames
        return readable[
            bisect.bisect_left(readable, frames.start) : bisect.bisect_left(readable, frames.stop)
        ]

    def _attempt(self, name: str, frames: range) -> Output:
        """One clip's failure leaves the others to be made."""
        try:
            return dataclasses.replace(self._make(name, frames), frames=[frames.start, frames.stop])
        except DamagedFrameError as error:
            if self._options.salvage and self._readable is None:
                raise
            return Output(
                name, error=error if self._options.salvage else error.replace(remedy=_SALVAGE_REMEDY)
            )
        except VidprepError as error:
            return Output(name, error=error)
        finally:
            self._frames_done += len(frames)

    def _make(self, name: str, frames: range) -> Output:
        options, location, kept = self._options, self._target.location(name), self._kept(frames)
        if not kept:
            raise DamagedFrameError(
                "none of its frames can be read", "fetch it again", path=self._source.name
            )
        facts = source_facts(self._index, range(kept[0], kept[-1] + 1))
        own: Row = {} if name == self._target.name else {"frames": [frames.start, frames.stop]}
        if self._damage and (len(kept) < len(frames) or name == self._target.name):
            own["salvage"], facts["salvage"] = True, {"cause": self._damage, "kept": runs_of(kept)}
        accepted = options.accepted_settings(own)

        def finished() -> Output | None:
            found = self._files.finished(self._target, name, self._identity, accepted)
            return Output(name, _restated(found, facts, location), was_done=True) if found else None

        def report(share: float | None) -> None:
            self._report(share and (self._frames_done + share * len(frames)) / self._frames_in_all)

        if done := finished():
            return done
        self._download_if_it_pays()
        fps, seconds = options.encoding.profile.fps, self._clip_seconds.get(name)
        timeline = plan_timeline(self._index, fps, kept, clip_seconds=seconds, path=self._source.name)
        encoder = VideoEncoder(self._source, self._index, timeline, options.encoding, self._cursor)
        warn_of_changes(encoder.encode)
        if options.dry_run:
            return Output(name, {"frames": len(timeline.source_frames)}, command=encoder.command(location))
        with claim(location) as staged:
            if not is_url(location) and (done := finished()):  # by another process, while we waited
                return done
            provenance = self._provenance(accepted[0], facts, encoder.program.version)
            if self._source.is_remote:
                self._cursor.prefetch(timeline.source_frames)
            index = encoder.write(staged, report)
            index.provenance = provenance
            with self._report.keep_alive():
                if is_url(location) and (done := finished()):  # a store has no lock to keep others out
                    return done
                committed = self._files.commit(staged, self._target, name, index)
        return Output(name, committed | facts | self._identity.for_row())

    def _provenance(self, settings: Row, facts: Row, ffmpeg_version: str) -> Provenance:
        # The cause of a playlist's damage can name a path, which is not for everyone who gets the video.
        public = {} if "salvage" in facts and not is_url(self._source.name) else facts
        source = self._identity.for_output()
        fingerprint, path_digest = source.pop("source_fingerprint"), self._identity.path_digest
        return Provenance(fingerprint, path_digest, settings, ffmpeg_version, public | source)

    def _download_if_it_pays(self) -> None:
        """A few clips are read by ranges, unless ffmpeg needs the file for their sound."""
        info, frames_left = self._index.info, self._frames_in_all - self._frames_done
        has_sound = info.audio_streams and self._options.encoding.profile.audio != "drop"
        if has_sound or not info.direct or 2 * frames_left > info.frame_count:
            self._source.download()
