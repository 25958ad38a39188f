"""The coordinator's side of a transcode: its `Work` for the runner, and its results."""

import contextlib
import functools
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from vidprep.commands.transcode.task import TranscodeOptions, TranscodeTask, judged, transcode_one
from vidprep.datasets.clips import spans_of
from vidprep.datasets.items import Item, Job
from vidprep.datasets.manifests import ManifestRow, Shape, Written, labels_for
from vidprep.errors import VidprepError
from vidprep.jobs.worker import Outcome, about
from vidprep.output_manifest.rows import FILTERED, Row
from vidprep.outputs.destination import Destination
from vidprep.outputs.output import Output
from vidprep.read.video import Video


@dataclass(frozen=True, slots=True)
class Clip:
    """One of the clips that a video was cut into."""

    output: str  # its path or URL
    frames: int  # how many it has
    source_range: list[int] | None  # the first source frame, and the one after the last


@dataclass(frozen=True, slots=True)
class TranscodeResult:
    """Of one input, one row of a manifest, or one pruned output. With `segment`, of all its clips.

    Attributes:
        input: The source's path or URL.
        output: The output's; with `segment`, the first clip's.
        status: `"skipped"` if it was finished already, and `"filtered"` if all its clips were left out.
        error: Why it failed.
        frames: The output's number of frames, or that of all its clips.
        bytes: Its size, or that of all its clips.
        source_bytes: The size of the source.
        max_pictures: The most pictures that are decoded to read one frame.
        warnings: All of its warnings. The command prints one about colour or bit depth only once.
        clips: The clips that it was cut into.
        commands: In a dry run, the ffmpeg commands.
        filter_reason: Why the first filtered clip was left out.
        filtered_clips: How many clips were left out.
    """

    input: str
    output: str | None
    status: Literal["ok", "skipped", "failed", "pruned", "filtered"]
    error: str | None = None
    frames: int | None = None
    bytes: int | None = None
    source_bytes: int | None = None
    max_pictures: int | None = None
    warnings: tuple[str, ...] = ()
    clips: tuple[Clip, ...] = ()
    commands: tuple[list[str], ...] = ()
    filter_reason: str | None = None
    filtered_clips: int = 0

    @property
    def outputs(self) -> list[str]:
        """The path or URL of each clip, or of the one output."""
        return [each.output for each in self.clips] or ([self.output] if self.output else [])


class Transcoding:
    """It keeps nothing of a job but what is to be written back."""

    function = staticmethod(transcode_one)

    def __init__(
        self, options: TranscodeOptions, destination: Destination, write_back: Container[str]
    ) -> None:
        self._options, self._destination, self._write_back = options, destination, write_back
        self._accepted = options.accepted_settings()
        self._segment = ",".join(map(str, filter(None, (options.segmenting, options.lengths)))) or None
        self._shared_fields: Row = {
            "profile": options.encoding.profile.name,
            "settings": self._accepted[0],
            "ffmpeg_version": options.encoding.program.version,
        }
        self.written: dict[str, list[tuple[ManifestRow, Written]]] = {}  # by the name of the manifest
        self.failures = 0

    def settle(self, job: Job) -> list[list[Output]] | None:
        if done := self._destination.finished(
            job, self._is_accepted, self._options.image_rate, self._segment
        ):
            return [[judged(each, self._options.limits) for each in own] for own in done]
        spans, output, inputs = spans_of(job), self._destination.location(job.name), self._destination.inputs
        in_the_way = None
        if not self._segment and None in spans and inputs.is_input(output):
            in_the_way = output
        elif self._segment or any(spans):
            in_the_way = inputs.input_named_as_clip_of(output)
        if in_the_way is None:
            return None
        cause = f"inputs are never overwritten, and {in_the_way} is one"
        error = VidprepError(cause, "use another folder", path=job.input.path)
        return [[Output(job.name, error=error)]] * len(spans)

    def task(self, job: Job, threads: int) -> TranscodeTask:
        options = replace(self._options, encoding=replace(self._options.encoding, threads=threads))
        return TranscodeTask(job.input, self._destination.target(job), options)

    def conclude(self, job: Job, outcome: Outcome) -> Iterator[tuple[int, TranscodeResult]]:
        made, warnings = outcome.value or outcome.error, outcome.warnings
        for item, own in self._destination.record(
            job, made, self._shared_fields, self._labels, self._segment
        ):
            result = self._result(job, own, warnings)
            self.failures += bool(result.error)
            yield item.place, result
            warnings = ()

    def _is_accepted(self, row: Row) -> bool:
        options, scores = self._options, row.get("picture_scores")
        if row.get("settings") not in self._accepted or ("salvage" in row and not options.salvage):
            return False
        if row["status"] == FILTERED and not scores:  # it is too short, which the row's `cut` accounts for
            return True
        return (
            ("border_crop" in row if options.crop_borders else not row.get("border_crop"))
            and bool(scores or not options.scores)
            and (row["status"] != FILTERED or bool(options.limits.reason_against(scores)))
        )

    def _labels(self, item: Item, output: Output) -> Row:
        assert item.manifest is not None
        assert item.row is not None
        is_decided = not (output.error or self._options.dry_run)
        written = self._written(output) if is_decided and not output.filter_reason else None
        if is_decided and item.manifest.name in self._write_back:
            self.written.setdefault(item.manifest.name, []).extend([(item.row, written)] if written else [])
        return labels_for(item.manifest, item.row, written)

    def _written(self, output: Output) -> Written:
        facts, location = output.facts, self._destination.location(output.name)
        kept = facts.get("salvage", {}).get("kept", ())
        return Written(
            name=output.name,
            shape=Shape(**{key: facts[key] for key in facts["source_shape"]}),
            source_shape=Shape(**facts["source_shape"]),
            source_range=range(*facts["source_range"]),
            source_seconds=tuple(facts["source_seconds"]),
            is_retimed=self._options.encoding.profile.fps is not None or "salvage" in facts,
            is_segment=self._segment is not None,
            source_frames=functools.partial(_source_frames, location, self._options.index_dir),
            lost_ranges=[range(before[1], after[0]) for before, after in pairwise(kept)],
        )

    def _result(self, job: Job, outputs: list[Output], warnings: tuple[str, ...]) -> TranscodeResult:
        path, location = str(job.input.path), self._destination.location  # `str` drops a URL's secrets
        good = [each for each in outputs if not (each.error or each.filter_reason)]
        reasons = [each.filter_reason for each in outputs if each.filter_reason]
        reason = reasons[0] if reasons else None
        error = about(path, next((each.error for each in outputs if each.error), None))
        if not good:
            return TranscodeResult(
                path,
                None,
                "failed" if error else "filtered",
                error,
                warnings=warnings,
                filter_reason=reason,
                filtered_clips=len(reasons),
            )
        clips = (Clip(str(location(e.name)), e.facts["frames"], e.facts.get("source_range")) for e in good)
        is_dry = any(each.command for each in good)
        return TranscodeResult(
            input=path,
            output=str(location(good[0].name)),
            status="failed" if error else "skipped" if all(each.was_done for each in good) else "ok",
            error=error,
            frames=sum(each.facts["frames"] for each in good),
            bytes=None if is_dry else sum(each.facts["bytes"] for each in good),
            source_bytes=job.input.size_bytes,
            max_pictures=None if is_dry else max(each.facts["max_pictures"] for each in good),
            warnings=warnings,
            clips=tuple(clips) if good[0].name != job.name else (),
            commands=tuple(each.command for each in good if each.command),
            filter_reason=reason,
            filtered_clips=len(reasons),
        )


def _source_frames(path: str, index_dir: str | None) -> list[int]:
    with contextlib.closing(Video(path, dtype="uint16", index_dir=index_dir)) as video:
        return video.source_frames
