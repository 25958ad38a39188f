"""An output folder or prefix during a batch: what is done, what to record, and what has gone stale."""

import contextlib
import functools
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import TypeVar

from vidprep.datasets.captions import SOURCE_KEY, caption_location
from vidprep.datasets.clips import span_text, spans_of
from vidprep.datasets.items import Item, Job
from vidprep.datasets.manifests.manifest import Span
from vidprep.datasets.manifests.names import INHERITED_KEY
from vidprep.datasets.table import ItemTable
from vidprep.errors import FrameRangeError, UsageError, VidprepError
from vidprep.output_manifest.manifest import OutputManifest, tombstone
from vidprep.output_manifest.rows import FILTERED, FORMAT_VERSION, Row
from vidprep.outputs.captions import CaptionWriter
from vidprep.outputs.identity import is_unchanged, path_digest
from vidprep.outputs.input_guard import InputGuard
from vidprep.outputs.output import Output, OutputKind, Target
from vidprep.outputs.pruning import Pruner
from vidprep.outputs.staleness import StaleRows, list_source_of
from vidprep.phases import phase
from vidprep.storage import files
from vidprep.storage.locations import StrPath, absolute, is_url, join, location_of
from vidprep.storage.scratch import sweep_scratch

#: The fields of a row that describe its output, and so outlast the run that wrote it.
_FACTS = (
    *("frames", "width", "height", "fps", "duration", "bytes", "max_pictures", "settings", "ffmpeg_version"),
    *("source_range", "source_seconds", "source_shape", "salvage", "image_numbers", "image_times"),
    *("source_fingerprint", "source_digest", "source_version", "fingerprint", "head_crc"),
    *("picture_scores", "border_crop"),
)

Result = TypeVar("Result")


def output_folder(output: StrPath, contents: str) -> str:
    """The location, once it is known that it can be a folder of ours."""
    folder = location_of(output)
    folder = folder if is_url(folder) else os.fspath(Path(folder))
    files.check_writable(folder)
    may_be_an_object = "/" in folder.partition("://")[2] and not folder.endswith("/")
    if files.stat(folder) if may_be_an_object else os.path.lexists(folder) and not os.path.isdir(folder):
        raise UsageError("not a folder", f"give a folder for the {contents}", path=folder)
    return folder


class Destination(contextlib.ExitStack):
    """Only `finished` may be called off the main thread."""

    def __init__(
        self,
        folder: str,
        kind: OutputKind,
        table: ItemTable,
        *,
        overwrite: bool,
        prune: bool,
        dry_run: bool,
        write_captions: bool = False,
    ) -> None:
        check_may_prune(table, prune=prune)
        super().__init__()
        self._is_partial = table.is_partial
        self._list_sources = {each.name: list_source_of(each) for each in table.manifests}
        self.folder, self._kind = folder, kind
        self._overwrite, self._prune, self._dry_run = overwrite, prune, dry_run
        self._captions = CaptionWriter(folder, is_asked=write_captions)
        with contextlib.ExitStack() as stack:
            stack.callback(sweep_scratch)  # of killed workers
            self.manifest = stack.enter_context(OutputManifest(folder, read_only=dry_run))
            self.inputs = stack.enter_context(contextlib.closing(InputGuard(table.inputs(), folder)))
            self._stale = stack.enter_context(
                contextlib.closing(StaleRows(self.manifest.earlier_rows(), table))
            )
            self.enter_context(stack.pop_all())
        # A job that is done asks twice in a row.
        self._rows_from = functools.lru_cache(1)(lambda path: self.manifest.written_from(str(absolute(path))))

    def location(self, name: str) -> str:
        return join(self.folder, name)

    def finished(
        self, job: Job, is_accepted: Callable[[Row], bool], image_rate: Fraction, segment: str | None = None
    ) -> list[list[Output]] | None:
        """The outputs of each span, if rows and versions alone show them all done. So resuming is quick."""
        if self._overwrite:
            return None
        by_cut: dict[tuple[str | None, str | None], dict[str, Row]] = defaultdict(dict)
        for row in filter(is_accepted, self._earlier_rows(job)):
            cut = row.get("cut", {})
            is_clip = "frames" in cut if row["status"] == FILTERED else bool(cut)
            # This run's tree may start elsewhere, and so give other names.
            if row["output"] == (self._kind.clip_name(job.name, row) if is_clip else job.name):
                by_cut[cut.get("span"), cut.get("segment")][row["output"]] = row
        by_span = [list(by_cut[span_text(span), segment].values()) for span in spans_of(job)]
        if not all({len(rows)} == {row.get("cut", {}).get("clips", 1) for row in rows} for rows in by_span):
            return None
        rows = {row["output"]: row for own in by_span for row in own}
        with contextlib.suppress(VidprepError):  # a worker will meet it too, and fail this video alone
            if is_unchanged(job.input, list(rows.values()), image_rate):
                done = {name: self._as_done(row) for name, row in rows.items()}
                if all(done.values()):
                    return [[output for row in own if (output := done[row["output"]])] for own in by_span]
        return None

    def target(self, job: Job) -> Target:
        if not self._dry_run:
            self.manifest.begin()
        rows = {row["output"]: row for row in self._earlier_rows(job)}
        gone = frozenset(map(path_digest, self._stale.gone_sources_named(job.name) if self._prune else ()))
        return Target(self.folder, job.name, spans_of(job), rows, self._overwrite, gone)

    def record(
        self,
        job: Job,
        outputs: Sequence[list[Output]] | VidprepError | None,
        shared: Row,
        fields: Callable[[Item, Output], Row],
        segment: str | None = None,
    ) -> list[tuple[Item, list[Output]]]:
        """Records a row for each output of each item, and returns those pairs.

        `outputs` are by span, or else the error that ended the job. `shared` has the fields of every row,
        and `fields` gives the labels of an item with a manifest row.
        """
        spans = spans_of(job)
        if not isinstance(outputs, Sequence):
            outputs = [[Output(job.name, error=outputs)]] * len(spans)
        by_span = dict(zip(spans, outputs, strict=True))
        pairs = [(item, by_span[item.span]) for item in job.items]
        rows = [
            _row(item, output, shared, _cut(item.span, segment, output, len(own)))
            | self._labels(item, output, fields)
            | _file_caption(item, segment)
            for item, own in pairs
            for output in own
        ]
        if not self._dry_run:
            self._captions.update(rows, self._rows_named(job))
        is_readable = all(isinstance(e.error, FrameRangeError | None) for own in outputs for e in own)
        is_same = [{"version": FORMAT_VERSION, **row} for row in rows] == self._earlier_rows(job)
        had_failed, superseded = self._stale.restate(job, rows, is_readable=is_readable, is_same=is_same)
        if not self._dry_run and (had_failed or not is_same):
            self.manifest.add([*map(tombstone, superseded), *rows], self._may_be_whole)
        return pairs

    def settle_stale(
        self,
        result_type: Callable[..., Result],
        on_result: Callable[[Result], None] | None,
        *,
        keep_results: bool,
    ) -> list[Result]:
        """After the last job: prunes what the batch no longer asks for, or else warns of that."""
        self._captions.report()
        if self._is_partial:
            return []
        pruner = Pruner(self.folder, self._kind, self.manifest, self._stale, self.inputs, self._dry_run)
        if not self._prune:
            with phase("Looking for stale outputs"):
                pruner.report()
            return []
        results = []
        for each in pruner.prune():
            fields = (None, "failed", str(each.error)) if each.error else (each.output, "pruned")
            result = result_type(each.source, *fields)
            if keep_results:
                results.append(result)
            if on_result:
                on_result(result)
        return results

    def _labels(self, item: Item, output: Output, fields: Callable[[Item, Output], Row]) -> Row:
        if not (item.manifest and item.row):
            return item.labels | ({} if item.is_listed else {"unlisted": True})
        name, place = item.manifest.name, self._list_sources[item.manifest.name]
        return {"list": name, **({"list_source": place} if place else {}), **fields(item, output)}

    def _earlier_rows(self, job: Job) -> list[Row]:
        return self._rows_from(job.input.path)

    def _rows_named(self, job: Job) -> list[Row]:
        """The earlier rows of its outputs, also where its source has been moved or replaced."""
        return self._earlier_rows(job) or [
            row
            for source in self._stale.sources_named(job.name)
            for row in self.manifest.written_from(source)
        ]

    def _as_done(self, row: Row) -> Output | None:
        reason = row.get("filter_reason")
        if (version := {} if reason else self._kind.recognise(self.location(row["output"]), row)) is None:
            return None
        facts = {key: row[key] for key in _FACTS if key in row} | version
        frames = row.get("cut", {}).get("frames")
        return Output(row["output"], facts, was_done=True, frames=frames, filter_reason=reason)

    def _may_be_whole(self, row: Row) -> bool:
        try:
            return self._as_done(row) is not None
        except VidprepError:
            return True  # a store that is down must not cost the row its labels


def check_may_prune(table: ItemTable, *, prune: bool) -> None:
    for _, error in table.bad_rows() if prune else ():  # its outputs would look as if nothing asked for them
        raise error.replace(remedy=f"{error.remedy}, since --prune needs every row")
    if prune and table.is_partial:
        raise UsageError(
            "--prune needs every input, and --part or a selection of rows has only some",
            "run it once with --prune on them all, without --part",
        )


def _row(item: Item, output: Output, shared: Row, cut: Row) -> Row:
    return {
        "source": str(absolute(item.input.path)),
        "output": output.name,
        "status": "failed" if output.error else FILTERED if output.filter_reason else "ok",
        "error": output.error and str(output.error),
        **({"filter_reason": output.filter_reason} if output.filter_reason else {}),
        **shared,
        **output.facts,
        **({"cut": cut} if cut else {}),
    }


def _file_caption(item: Item, segment: str | None) -> Row:
    if not item.has_file_caption:
        return {}
    location = caption_location(str(absolute(item.input.path)))
    return {"caption": item.file_caption, INHERITED_KEY: bool(segment or item.span), SOURCE_KEY: location}


def _cut(span: Span | None, segment: str | None, output: Output, clips: int) -> Row:
    """What was asked for, by which a later run knows the outputs without looking at the source."""
    asked: Row = {key: value for key, value in (("span", span_text(span)), ("segment", segment)) if value}
    return asked | {"frames": output.frames, "clips": clips} if asked and output.frames else asked
