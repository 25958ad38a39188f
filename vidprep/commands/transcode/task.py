"""Transcodes one video inside a worker: each output is written, checked, and only then given its name."""

import contextlib
import dataclasses
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from vidprep.commands.transcode.scenes import scene_starts
from vidprep.datasets import clips as cuts
from vidprep.datasets.inputs import Input
from vidprep.datasets.manifests.manifest import Span
from vidprep.datasets.naming import clip_name
from vidprep.encode.command import Encode
from vidprep.encode.profile import Profile
from vidprep.encode.timeline import plan_timeline
from vidprep.encode.video import Encoding, VideoEncoder, attach_index
from vidprep.errors import CutOffError, DamagedFrameError, VidprepError, VidprepWarning
from vidprep.index.base import Index, Provenance
from vidprep.jobs.worker import Reporter
from vidprep.output_manifest.rows import Row
from vidprep.outputs.ownership import facts_of, finished_facts, output_version, path_digest, source_version
from vidprep.outputs.staging import alive
from vidprep.read.cursor import Cursor
from vidprep.read.salvage import runs_of, salvage
from vidprep.read.sources import Watched, index_for_work, source_facts, watched_source
from vidprep.storage.atomic import claim, publish
from vidprep.storage.fingerprint import fingerprint
from vidprep.storage.locations import is_url, join
from vidprep.storage.source import ByteSource, LocalFile


@dataclass(frozen=True, slots=True)
class TranscodeOptions:
    """The same for every video of a batch."""

    folder: str
    encoding: Encoding
    equivalents: tuple[Profile, ...]  # outputs that were made with these are done too
    segmenting: cuts.Segmenting | None
    image_rate: Fraction
    index_dir: str | None
    stream: int | None
    salvage: bool
    overwrite: bool
    dry_run: bool

    def settings(self) -> dict[str, object]:
        return self._settings_with(self.encoding.profile)

    def accepted_settings(self) -> list[Row]:
        return [self._settings_with(each) for each in (self.encoding.profile, *self.equivalents)]

    def _settings_with(self, profile: Profile) -> Row:
        return profile.settings() | ({} if self.stream is None else {"stream": self.stream})


@dataclass(frozen=True, slots=True)
class TranscodeTask:
    item: Input
    output_name: str  # of the whole video; the names of its clips follow from it
    spans: list[Span | None]
    earlier_rows: dict[str, Row]  # by output
    options: TranscodeOptions


@dataclass(frozen=True, slots=True)
class Made:
    """One output, or the failure to make it."""

    name: str
    facts: Row = field(default_factory=dict)  # for the manifest
    frames: list[int] | None = None  # the range that was asked for, which salvage can narrow
    error: VidprepError | None = None
    was_done: bool = False
    has_new_version: bool = False  # the same bytes were uploaded again, which its row is yet to say
    command: list[str] | None = None  # in a dry run


def transcode_one(task: TranscodeTask, report: Reporter) -> list[list[Made]]:
    """For each of the task's spans, its outputs."""
    options = task.options
    is_cut = options.segmenting is not None or task.spans != [None]
    clips_in = options.folder if is_cut and not options.dry_run else None
    with watched_source(task.item.path, report, options.image_rate) as source:
        if source.is_remote and not is_cut and (done := _finished_without_index(task, source)):
            return [[done]]
        try:
            with contextlib.closing(
                index_for_work(source, options.index_dir, options.stream, clips_in)
            ) as index:
                return _Job(task, source, index, report).run()
        except (CutOffError, DamagedFrameError) as fault:
            if not options.salvage:
                raise _with_salvage_hint(fault) from None
            source.download()
            index, readable = salvage(source, options.stream, is_cut_off=isinstance(fault, CutOffError))
            cause = fault.cause
        kept = f"{len(readable)} of {index.info.frame_count} frames"
        warnings.warn(f"{source.name}: {cause}; {kept} can be salvaged", VidprepWarning, stacklevel=2)
        return _Job(task, source, index, report, readable, cause).run()


def _finished_without_index(task: TranscodeTask, source: Watched) -> Made | None:
    """An output tells what its row would say of the source, so a row that was lost costs no download."""
    plain, current = task.options.settings(), fingerprint(source)
    for settings in [plain] + [plain | {"salvage": True}] * task.options.salvage:
        wanted = Provenance(current, path_digest(source.name), settings, "")
        facts = _finished(task, task.output_name, wanted)
        if facts and "source_shape" in facts:
            return Made(
                task.output_name, facts | source_version(source.size_bytes, source.version), was_done=True
            )
    return None


def _finished(task: TranscodeTask, name: str, wanted: Provenance) -> Row | None:
    options, row = task.options, task.earlier_rows.get(name)
    output, accepted = join(options.folder, name), options.accepted_settings()
    return finished_facts(output, wanted, accepted, row, options.index_dir, overwrite=options.overwrite)


class _Job:
    def __init__(
        self,
        task: TranscodeTask,
        source: Watched,
        index: Index,
        report: Reporter,
        readable: Sequence[int] | None = None,
        damage: str | None = None,
    ) -> None:
        self._task, self._options = task, task.options
        self._source, self._index, self._report = source, index, report
        self._readable, self._damage = readable, damage
        self._fingerprint = fingerprint(source)
        # One cursor for all clips, so that each goes on from where the last one ended.
        self._cursor = Cursor(source, index, task.options.encoding.threads)
        self._frames_done, self._frames_in_all = 0, 1

    def run(self) -> list[list[Made]]:
        plans = [self._plan(span) for span in self._task.spans]
        clips = {name: frames for plan in plans if isinstance(plan, dict) for name, frames in plan.items()}
        self._frames_in_all = sum(map(len, clips.values()))
        with contextlib.closing(self._cursor):
            made = {
                name: self._attempt(name, clips[name]) for name in sorted(clips, key=lambda n: clips[n].start)
            }
        return [[made[name] for name in plan] if isinstance(plan, dict) else [plan] for plan in plans]

    def _plan(self, span: Span | None) -> dict[str, range] | Made:
        name, segmenting = self._task.output_name, self._options.segmenting
        try:
            frames = cuts.frames_in(span, self._index, self._source.name)
        except VidprepError as error:
            return Made(name, error=error)
        if segmenting is None:
            return {clip_name(name, frames) if span else name: frames}
        starts: Sequence[int] = ()
        if segmenting.kind == "scenes":
            self._source.download_unless_few(self._index, frames)
            starts = scene_starts(
                self._source, self._index, self._kept(frames), self._options.encoding.threads
            )
        clips = [each for each in cuts.split(frames, segmenting, self._index, starts) if self._kept(each)]
        if not clips:
            return Made(
                name,
                error=VidprepError(f"no clip of it has {segmenting.min_frames} frames", "lower --min-frames"),
            )
        return {clip_name(name, each): each for each in clips}

    def _kept(self, frames: range) -> Sequence[int]:
        return frames if self._readable is None else [each for each in self._readable if each in frames]

    def _attempt(self, name: str, frames: range) -> Made:
        """One clip's failure leaves the others to be made."""
        try:
            return dataclasses.replace(self._make(name, frames), frames=[frames.start, frames.stop])
        except DamagedFrameError as error:
            if self._options.salvage and self._readable is None:
                raise
            return Made(name, error=error if self._options.salvage else _with_salvage_hint(error))
        except VidprepError as error:
            return Made(name, error=error)
        finally:
            self._frames_done += len(frames)

    def _make(self, name: str, frames: range) -> Made:
        options, output, kept = self._options, join(self._options.folder, name), self._kept(frames)
        if not kept:
            raise DamagedFrameError(
                "none of its frames can be read", "fetch it again", path=self._source.name
            )
        settings, facts = options.settings(), source_facts(self._index, range(kept[0], kept[-1] + 1))
        if name != self._task.output_name:
            settings["frames"] = [frames.start, frames.stop]
        if self._damage and (len(kept) < len(frames) or name == self._task.output_name):
            settings["salvage"], facts["salvage"] = True, {"cause": self._damage, "kept": runs_of(kept)}
        # The cause of a playlist's damage can name a path, which is not for everyone who gets the video.
        told = None if "salvage" in facts and not is_url(self._source.name) else facts
        wanted = Provenance(self._fingerprint, path_digest(self._source.name), settings, "", told)
        of_source = facts | source_version(self._source.size_bytes, self._source.version)

        def finished() -> Made | None:
            found = _finished(self._task, name, wanted)
            return Made(name, found | of_source, was_done=True) if found else None

        def report(share: float | None) -> None:
            self._report(share and (self._frames_done + share * len(frames)) / self._frames_in_all)

        if done := finished():
            return done
        self._download_if_it_pays()
        timeline = plan_timeline(self._index, options.encoding.profile.fps, kept)
        encoder = VideoEncoder(self._source, self._index, timeline, options.encoding, self._cursor)
        _warn_of_changes(self._source, encoder.encode)
        if options.dry_run:
            return Made(name, {"frames": len(timeline.source_frames)}, command=encoder.command(output))
        with claim(output) as temporary:
            if not is_url(output) and (done := finished()):  # by another process, while we waited
                return done
            if self._source.is_remote:
                self._cursor.prefetch(timeline.source_frames)
            written = encoder.write(temporary, report)
            written.provenance = dataclasses.replace(wanted, ffmpeg_version=encoder.program.version)
            with alive(self._report) if is_url(output) else contextlib.nullcontext():
                if is_url(output) and (done := finished()):  # a store has no lock to keep others out
                    return done
                attach_index(temporary, output, written, options.index_dir)
                with contextlib.closing(LocalFile(temporary)) as file:
                    own = facts_of(file, written)
                publish(temporary, output)
        return Made(name, own | of_source | output_version(output, own["fingerprint"], options.index_dir))

    def _download_if_it_pays(self) -> None:
        """A few clips are read by ranges, unless ffmpeg needs the file for their sound."""
        info, frames_left = self._index.info, self._frames_in_all - self._frames_done
        has_sound = info.audio_streams and self._options.encoding.profile.audio != "drop"
        if has_sound or not info.direct or 2 * frames_left > info.frame_count:
            self._source.download()


def _with_salvage_hint(fault: VidprepError) -> VidprepError:
    return fault.replace(remedy="fetch it again, or keep its readable frames with --salvage")


def _warn_of_changes(source: ByteSource, encode: Encode) -> None:
    concerns = [
        f"its {tag} is not supported, and is ignored" for tag in encode.source.appearance.ignored_tags
    ]
    if encode.picture.tone_mapped:
        concerns.append("it is HDR, and is tone-mapped to fit 8 bits; use train-10bit to keep it")
    for concern in concerns:
        warnings.warn(f"{source.name}: {concern}", VidprepWarning, stacklevel=2)
