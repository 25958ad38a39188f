"""Transcodes one video inside a worker: each output is staged, checked, and only then committed."""

import bisect
import contextlib
import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from typing import NamedTuple

from vidprep.commands.transcode.changes import warn_of_changes
from vidprep.commands.transcode.lengths import Lengths
from vidprep.commands.transcode.limits import ScoreLimits
from vidprep.commands.transcode.scenes import scene_starts
from vidprep.datasets.clips import Segmenting, frames_in, split
from vidprep.datasets.items import Input
from vidprep.datasets.manifests.manifest import Span
from vidprep.datasets.naming import clip_name
from vidprep.encode.profile import Profile
from vidprep.encode.timeline import Timeline, clips_of_lengths, output_frame_count, plan_timeline
from vidprep.encode.video import Encoding, VideoEncoder
from vidprep.errors import CutOffError, DamagedFrameError, VidprepError, is_salvageable, warn
from vidprep.index.base import Index, Provenance
from vidprep.index.outdated import may_have_had_other_times
from vidprep.jobs.worker import Reporter
from vidprep.output_manifest.rows import Row
from vidprep.outputs.identity import SourceIdentity, path_digest
from vidprep.outputs.output import Output, Target
from vidprep.outputs.videos import VideoFiles
from vidprep.read.cursor import Cursor
from vidprep.read.salvage import runs_of, salvage
from vidprep.read.sources import Watched, index_for_work, source_facts, watched_source
from vidprep.storage.atomic import claim
from vidprep.storage.locations import is_url

_SALVAGE_REMEDY = "fetch it again, or keep its readable frames with --salvage"
# These describe a file, which a filtered clip need not have.
_FILE_FACTS = ("bytes", "max_pictures", "head_crc", "output_version")


@dataclass(frozen=True, slots=True)
class TranscodeOptions:
    """The same for every video of a batch."""

    encoding: Encoding
    equivalents: tuple[Profile, ...]  # outputs that were made with these are done too
    segmenting: Segmenting | None
    lengths: Lengths | None
    scores: bool
    limits: ScoreLimits
    crop_borders: bool
    image_rate: Fraction
    index_dir: str | None
    stream: int | None
    salvage: bool
    dry_run: bool

    @property
    def cuts(self) -> bool:
        return bool(self.segmenting or self.lengths)

    def accepted_settings(self, own: Row | None = None) -> list[Row]:
        """Those of new outputs come first. `own` has the settings that belong to one output alone."""
        shared = {} if self.stream is None else {"stream": self.stream}
        return [each.settings() | shared | (own or {}) for each in (self.encoding.profile, *self.equivalents)]


@dataclass(frozen=True, slots=True)
class TranscodeTask:
    input: Input
    target: Target
    options: TranscodeOptions


class _Clip(NamedTuple):
    frames: range
    seconds: Fraction | None = None  # the duration that was asked for
    length: int | None = None  # in output frames, if that was asked for


def judged(output: Output, limits: ScoreLimits) -> Output:
    """The output, as filtered if its scores are outside the limits."""
    if not (reason := limits.reason_against(output.facts.get("picture_scores"))):
        return output
    facts = {key: value for key, value in output.facts.items() if key not in _FILE_FACTS}
    return dataclasses.replace(output, facts=facts, filter_reason=reason)


def transcode_one(task: TranscodeTask, report: Reporter) -> list[list[Output]]:
    """For each of the target's spans, its outputs."""
    options, target = task.options, task.target
    is_cut = options.cuts or target.spans != [None]
    clips_in = target.folder if is_cut and not options.dry_run else None
    with watched_source(task.input.path, report, options.image_rate) as source:
        identity = SourceIdentity(source)
        if not is_cut and (done := _finished_without_index(task, source, identity)):
            return [[judged(done, options.limits)]]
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
    facts = _measurements(task.target, name, identity, accepted, facts["frames"]) | facts
    if (options.scores and "picture_scores" not in facts) or facts.get("border_crop"):
        return None
    if options.crop_borders and "border_crop" not in facts:
        return None
    is_suspect = may_have_had_other_times(source, options.stream, facts["source_shape"]["fps"])
    return None if is_suspect else Output(name, facts, was_done=True)


def _measurements(
    target: Target, name: str, identity: SourceIdentity, accepted: list[Row], count: int
) -> Row:
    """The scores and the crop in an earlier row, if that is of these same frames."""
    row = target.earlier_rows.get(name, {})
    known: Row = {key: row[key] for key in ("picture_scores", "border_crop") if key in row}
    if not known or target.overwrite or row["settings"] not in accepted or row["frames"] != count:
        return {}
    return (
        known if identity.has_bytes_of(row | {"source_path_digest": path_digest(row["source"])}, row) else {}
    )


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
        self._border_cursor = Cursor(source, index, task.options.encoding.threads)
        self._frames_done, self._frames_in_all = 0, 1

    def run(self) -> list[list[Output]]:
        plans = [self._plan(span) for span in self._target.spans]
        named = (pair for plan in plans if isinstance(plan, dict) for pair in plan.items())
        # Rows can share their frames. The one that asks for the longest clip comes last, and so decides.
        clips = dict(sorted(named, key=lambda e: (e[1].frames.start, e[1].length or 0, e[1].seconds or 0)))
        self._frames_in_all = sum(len(each.frames) for each in clips.values())
        with contextlib.closing(self._cursor), contextlib.closing(self._border_cursor):
            made = {name: self._attempt(name, clip) for name, clip in clips.items()}
        return [[made[name] for name in plan] if isinstance(plan, dict) else [plan] for plan in plans]

    def _plan(self, span: Span | None) -> dict[str, _Clip] | Output:
        """Its clips, by the names of their outputs, or else why it has none."""
        name, options = self._target.name, self._options
        try:
            frames = frames_in(span, self._index, self._source.name)
        except VidprepError as error:
            return Output(name, error=error)
        is_timed = span and span.unit == "seconds"
        whole = _Clip(frames, span.end - span.start if span and is_timed and span.end is not None else None)
        if not options.cuts:
            return {clip_name(name, frames) if span else name: whole}
        if not self._kept(frames):
            return Output(name, error=self._unreadable())
        clips = parts = self._segments(frames, options.segmenting) if options.segmenting else [whole]
        if options.segmenting and not parts:
            return self._left_out(
                f"no segment has the {options.segmenting.min_frames} source frames of --min-frames"
            )
        if options.lengths and not (clips := list(self._fitted(parts, options.lengths))):
            fps, least = options.encoding.profile.fps, options.lengths.allowed[0]
            most = max(output_frame_count(self._index, fps, self._kept(e.frames), e.seconds) for e in parts)
            subject = "its longest segment" if options.segmenting else "it"
            return self._left_out(f"{subject} gives {most} of the {least} frames that --output-frames needs")
        return {clip_name(name, each.frames): each for each in clips}

    def _segments(self, frames: range, segmenting: Segmenting) -> list[_Clip]:
        starts: Sequence[int] = ()
        if segmenting.kind == "scenes":
            self._source.download_unless_few(self._index, frames)
            starts = scene_starts(
                self._source, self._index, self._kept(frames), self._options.encoding.threads
            )
        seconds = segmenting.length if segmenting.kind == "seconds" else None
        return [
            _Clip(each, seconds)
            for each in split(frames, segmenting, self._index, starts)
            if self._kept(each)
        ]

    def _fitted(self, parts: list[_Clip], lengths: Lengths) -> Iterator[_Clip]:
        fps = self._options.encoding.profile.fps
        for part in parts:
            clips = clips_of_lengths(self._index, fps, self._kept(part.frames), lengths.allowed, part.seconds)
            for frames, length in islice(clips, None if lengths.chunk else 1):
                yield _Clip(frames, None if fps else part.seconds, length)

    def _left_out(self, reason: str) -> Output:
        facts = self._identity.for_row() | ({"salvage": {"cause": self._damage}} if self._damage else {})
        return Output(self._target.name, facts, filter_reason=reason)

    def _unreadable(self) -> DamagedFrameError:
        return DamagedFrameError("none of its frames can be read", "fetch it again", path=self._source.name)

    def _kept(self, frames: range) -> Sequence[int]:
        if (readable := self._readable) is None:
            return frames
        return readable[
            bisect.bisect_left(readable, frames.start) : bisect.bisect_left(readable, frames.stop)
        ]

    def _attempt(self, name: str, clip: _Clip) -> Output:
        """One clip's failure leaves the others to be made."""
        try:
            output = judged(self._make(name, clip), self._options.limits)
            return dataclasses.replace(output, frames=[clip.frames.start, clip.frames.stop])
        except DamagedFrameError as error:
            if self._options.salvage and self._readable is None:
                raise
            return Output(
                name, error=error if self._options.salvage else error.replace(remedy=_SALVAGE_REMEDY)
            )
        except VidprepError as error:
            return Output(name, error=error)
        finally:
            self._frames_done += len(clip.frames)

    def _make(self, name: str, clip: _Clip) -> Output:
        """An output that its scores rule out is not committed."""
        options, location, frames = self._options, self._target.location(name), clip.frames
        if not (kept := self._kept(frames)):
            raise self._unreadable()
        facts, own = self._describe(name, clip, kept)

        @functools.cache
        def timeline() -> Timeline:
            fps, path = options.encoding.profile.fps, self._source.name
            return plan_timeline(
                self._index, fps, kept, clip_seconds=clip.seconds, length=clip.length, path=path
            )

        def encoder_on(cursor: Cursor) -> VideoEncoder:
            self._download_if_it_pays()
            crop = tuple(own["crop"]) if "crop" in own else None
            return VideoEncoder(
                self._source,
                self._index,
                timeline(),
                options.encoding,
                cursor,
                crop=crop,
                scored=options.scores,
            )

        def finished() -> Output | None:
            found = self._files.finished(self._target, name, self._identity, options.accepted_settings(own))
            return Output(name, _restated(found, facts, location), was_done=True) if found else None

        def unwritten() -> Output:
            return Output(name, {"frames": count} | facts | self._identity.for_row())

        def report(share: float | None) -> None:
            self._report(share and (self._frames_done + share * len(frames)) / self._frames_in_all)

        count = clip.length or output_frame_count(
            self._index, options.encoding.profile.fps, kept, clip.seconds
        )
        known = _measurements(self._target, name, self._identity, options.accepted_settings(), count)
        if options.crop_borders and "border_crop" not in known:
            box = encoder_on(self._border_cursor).find_border_crop(report)
            known = {"border_crop": list(box)} if box else known | {"border_crop": None}
        if options.crop_borders or not known.get("border_crop"):
            facts |= known
        if facts.get("border_crop"):
            own["crop"] = facts["border_crop"]
        if done := finished():
            if options.scores and "picture_scores" not in done.facts and not options.dry_run:
                done.facts["picture_scores"] = encoder_on(self._cursor).score(report)._asdict()
            return done
        if options.limits.reason_against(facts.get("picture_scores")):
            return unwritten()
        encoder = encoder_on(self._cursor)
        warn_of_changes(encoder.encode)
        if options.dry_run:
            return Output(name, {"frames": count}, command=encoder.command(location))
        with claim(location) as staged:
            if not is_url(location) and (done := finished()):  # by another process, while we waited
                return done
            if self._source.is_remote:
                self._cursor.prefetch(timeline().source_frames)
            index = encoder.write(staged, report)
            if encoder.scores:
                facts["picture_scores"] = encoder.scores._asdict()
            if options.limits.reason_against(facts.get("picture_scores")):
                return unwritten()
            with self._report.keep_alive():
                index.provenance = self._provenance(
                    options.accepted_settings(own)[0], facts, encoder.program.version
                )
                if is_url(location) and (done := finished()):  # a store has no lock to keep others out
                    return done
                committed = self._files.commit(staged, self._target, name, index)
        return Output(name, committed | facts | self._identity.for_row())

    def _describe(self, name: str, clip: _Clip, kept: Sequence[int]) -> tuple[Row, Row]:
        """The facts of a clip's source, and the settings that belong to its output alone."""
        frames, fps = clip.frames, self._options.encoding.profile.fps
        facts = source_facts(self._index, range(kept[0], kept[-1] + 1))
        own: Row = {} if name == self._target.name else {"frames": [frames.start, frames.stop]}
        if clip.length and fps:
            start, end = facts["source_seconds"]  # the source can hold its last frame for longer
            own["length"], facts["source_seconds"] = (
                clip.length,
                [start, min(end, start + float(clip.length / fps))],
            )
        if self._damage and (len(kept) < len(frames) or name == self._target.name):
            own["salvage"], facts["salvage"] = True, {"cause": self._damage, "kept": runs_of(kept)}
        return facts, own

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
