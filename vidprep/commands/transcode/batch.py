"""The coordinator's side of a transcode: what is done already, and what to record and report of the rest."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from vidprep.commands.transcode.task import Made, TranscodeOptions, TranscodeTask, transcode_one
from vidprep.datasets.clips import span_text, spans_of
from vidprep.datasets.inputs import Item
from vidprep.datasets.manifests import labels_for
from vidprep.datasets.manifests.manifest import ManifestRow, Shape, Span, Written
from vidprep.datasets.naming import clip_name
from vidprep.datasets.table import Job
from vidprep.errors import StorageError, VidprepError
from vidprep.jobs.worker import Outcome, about
from vidprep.output_manifest.manifest import OutputManifest
from vidprep.output_manifest.rows import Row
from vidprep.outputs.input_guard import InputGuard
from vidprep.outputs.ownership import OUTPUT_FACTS, unchanged_source, whole_output
from vidprep.read.video import Video
from vidprep.storage.locations import absolute, join
from vidprep.text import count_text


@dataclass(frozen=True, slots=True)
class Clip:
    output: str
    frames: int
    source_range: list[int] | None  # the first source frame, and the one after the last


@dataclass(frozen=True, slots=True)
class TranscodeResult:
    """Of one input, or one row of a manifest. With `segment`, the figures are of all its clips together."""

    input: str
    output: str | None  # with `segment`, the first clip
    status: Literal["ok", "skipped", "failed"]
    error: str | None = None
    frames: int | None = None
    bytes: int | None = None
    source_bytes: int | None = None
    max_pictures: int | None = None
    warnings: tuple[str, ...] = ()
    clips: tuple[Clip, ...] = ()
    commands: tuple[list[str], ...] = ()  # in a dry run

    @property
    def outputs(self) -> list[str]:
        return [each.output for each in self.clips] or ([self.output] if self.output else [])


class Ledger:
    """The work of a transcode, for `run_batch`. It keeps nothing of a job but what is to be written back."""

    function = staticmethod(transcode_one)

    def __init__(
        self, options: TranscodeOptions, record: OutputManifest, guard: InputGuard, *, write_back: bool
    ) -> None:
        self._options, self._record, self._guard = options, record, guard
        self._settings, self._accepted = options.settings(), options.accepted_settings()
        self._write_back = write_back
        self.written: dict[str, list[tuple[ManifestRow, Written]]] = {}  # by the name of the list
        self.failures = 0

    def settle(self, job: Job) -> list[list[Made]] | None:
        """Asks only the manifest, and versions or fingerprints, so that resuming a large batch is quick."""
        spans = spans_of(job)
        with contextlib.suppress(StorageError):  # the worker will meet it too, and fail this video alone
            if not self._options.overwrite and (done := self._finished(job, spans)):
                return done
        output = self._path(job.name)
        in_the_way = None
        if not self._options.segmenting and None in spans and self._guard.is_input(output):
            in_the_way = output
        elif self._options.segmenting or any(spans):
            in_the_way = self._guard.input_named_as_clip_of(output)
        if in_the_way:
            error = VidprepError(
                f"inputs are never overwritten, and {in_the_way} is one",
                "use another folder",
                path=job.input.path,
            )
            return [[Made(job.name, error=error)]] * len(spans)
        return None

    def task(self, job: Job, threads: int) -> TranscodeTask:
        if not self._options.dry_run:
            self._record.begin()
        options = replace(self._options, encoding=replace(self._options.encoding, threads=threads))
        rows = {row["output"]: row for row in self._earlier_rows(job)}
        return TranscodeTask(job.input, job.name, spans_of(job), rows, options)

    def conclude(self, job: Job, outcome: Outcome, *, was_settled: bool) -> list[tuple[int, TranscodeResult]]:
        """Labels may have changed, so they are recorded even with no other news."""
        spans = spans_of(job)
        outputs: list[list[Made]] = outcome.value or [[Made(job.name, error=outcome.error)]] * len(spans)
        by_span = dict(zip(spans, outputs, strict=True))
        is_news = not was_settled or any(each.has_new_version for own in outputs for each in own)
        warnings = outcome.warnings + (() if was_settled else self._leftover_warnings(job, outputs))
        rows: list[Row] = []
        results: list[tuple[int, TranscodeResult]] = []
        for request in job.items:
            own = by_span[request.span]
            results.append((request.place, self._result(job, own, () if results else warnings)))
            if not self._options.dry_run and (is_news or request.row):
                rows += self._rows(request, own)
        if rows:
            self._record.add(rows, self._may_be_whole)
        self.failures += sum(bool(result.error) for _, result in results)
        return results

    def _earlier_rows(self, job: Job) -> list[Row]:
        return self._record.written_from(str(absolute(job.input.path)))

    def _leftover_warnings(self, job: Job, outputs: list[list[Made]]) -> tuple[str, ...]:
        """After a row's times or `segment` change, the old clips would be trained on beside the new ones."""
        made = [each for own in outputs for each in own]
        if any(each.error for each in made):
            return ()
        list_names = {request.manifest.name if request.manifest else None for request in job.items}
        earlier = {
            row["output"]
            for row in self._earlier_rows(job)
            if row.get("list") in list_names and row["output"] == _name_for(job, row)
        }
        left = sorted(earlier.difference(each.name for each in made))
        if not left:
            return ()
        return (
            f"{job.input.path}: {self._record.path} still lists {count_text(len(left), 'earlier output')} of "
            f"it, cut otherwise (the first is {left[0]}); "
            "use a new folder to have only what this run asks for",
        )

    def _cut(self, span: Span | None) -> Row:
        """What was asked for, by which a later run knows the outputs without looking at the source."""
        asked = {
            "span": span_text(span),
            "segment": self._options.segmenting and str(self._options.segmenting),
        }
        return {key: value for key, value in asked.items() if value}

    def _finished(self, job: Job, spans: list[Span | None]) -> list[list[Made]] | None:
        earlier = self._earlier_rows(job)
        by_span = [self._all_rows_of(job, span, earlier) for span in spans]
        if not all(by_span):
            return None
        outputs = {}
        rows = [row for own in by_span for row in own]
        for row in rows:
            if (output := whole_output(self._path(row["output"]), row, self._options.index_dir)) is None:
                return None
            outputs[row["output"]] = output
        if (source := unchanged_source(job.input, rows, self._options.image_rate)) is None:
            return None
        return [[_as_made(row, source | outputs[row["output"]]) for row in own] for own in by_span]

    def _all_rows_of(self, job: Job, span: Span | None, earlier: list[Row]) -> list[Row]:
        """One for each of the span's outputs, or none."""
        cut = self._cut(span)
        own = {
            row["output"]: row
            for row in earlier
            if row.get("settings") in self._accepted
            and {key: value for key, value in row.get("cut", {}).items() if key in ("span", "segment")} == cut
            and row["output"] == _name_for(job, row)
            and (self._options.salvage or "salvage" not in row)
        }
        are_all = all(len(own) == row.get("cut", {}).get("clips", 1) for row in own.values())
        return list(own.values()) if are_all else []

    def _may_be_whole(self, row: Row) -> bool:
        try:
            return whole_output(self._path(row["output"]), row, self._options.index_dir) is not None
        except StorageError:
            return True  # a store that is down must not cost the row its labels

    def _rows(self, request: Item, outputs: list[Made]) -> Iterator[Row]:
        encoding = self._options.encoding
        cut = self._cut(request.span)
        for made in outputs:
            row: Row = {
                "source": str(absolute(request.input.path)),
                "output": made.name,
                "status": "failed" if made.error else "ok",
                "error": made.error and str(made.error),
                "profile": encoding.profile.name,
                "settings": self._settings,
                "ffmpeg_version": encoding.program.version,
                **made.facts,
                **({"cut": {**cut, "frames": made.frames, "clips": len(outputs)}} if cut else {}),
            }
            if request.manifest and request.row:
                written = None if made.error else self._written(made)
                row |= {"list": request.manifest.name, **labels_for(request.manifest, request.row, written)}
                if written and self._write_back:
                    self.written.setdefault(request.manifest.name, []).append((request.row, written))
            yield row

    def _written(self, made: Made) -> Written:
        facts = made.facts
        kept = facts.get("salvage", {}).get("kept", ())
        return Written(
            name=made.name,
            shape=Shape(**{key: facts[key] for key in facts["source_shape"]}),
            source_shape=Shape(**facts["source_shape"]),
            source_range=range(*facts["source_range"]),
            source_seconds=tuple(facts["source_seconds"]),
            is_retimed="fps" in self._settings or "salvage" in facts,
            is_segment=self._options.segmenting is not None,
            source_frames=functools.partial(_source_frames, self._path(made.name), self._options.index_dir),
            lost_ranges=[range(before[1], after[0]) for before, after in pairwise(kept)],
        )

    def _result(self, job: Job, outputs: list[Made], warnings: tuple[str, ...]) -> TranscodeResult:
        path = str(job.input.path)  # which has no secrets
        good = [each for each in outputs if not each.error]
        error = about(path, next((each.error for each in outputs if each.error), None))
        if not good:
            return TranscodeResult(path, None, "failed", error, warnings=warnings)
        clips = (
            Clip(str(self._path(each.name)), each.facts["frames"], each.facts.get("source_range"))
            for each in good
        )
        is_dry = any(each.command for each in good)
        return TranscodeResult(
            input=path,
            output=str(self._path(good[0].name)),
            status="failed" if error else "skipped" if all(each.was_done for each in good) else "ok",
            error=error,
            frames=sum(each.facts["frames"] for each in good),
            bytes=None if is_dry else sum(each.facts["bytes"] for each in good),
            source_bytes=job.input.size_bytes,
            max_pictures=None if is_dry else max(each.facts["max_pictures"] for each in good),
            warnings=warnings,
            clips=tuple(clips) if good[0].name != job.name else (),
            commands=tuple(each.command for each in good if each.command),
        )

    def _path(self, name: str) -> str:
        return join(self._options.folder, name)


def _name_for(job: Job, row: Row) -> str:
    """What the row's output would be called in this run, whose tree may start elsewhere."""
    return clip_name(job.name, range(*row["cut"]["frames"])) if "cut" in row else job.name


def _as_made(row: Row, versions: Row) -> Made:
    return Made(
        row["output"],
        {key: row[key] for key in OUTPUT_FACTS if key in row} | versions,
        row.get("cut", {}).get("frames"),
        was_done=True,
        has_new_version=any(row.get(key) != value for key, value in versions.items()),
    )


def _source_frames(path: str, index_dir: str | None) -> list[int]:
    with contextlib.closing(Video(path, dtype="uint16", index_dir=index_dir)) as video:
        return video.source_frames
