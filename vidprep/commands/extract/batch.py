"""The coordinator's side of an extraction: what is done already, and what to record and report."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path

from vidprep.commands.extract import uploads
from vidprep.commands.extract.request import MOST_THREADS, ExtractOptions, ExtractResult
from vidprep.commands.extract.task import Extracted, ExtractTask, extract_one
from vidprep.datasets.clips import span_text, spans_of
from vidprep.datasets.inputs import Item
from vidprep.datasets.manifests import RESERVED_KEYS, Span, labels_as_given
from vidprep.datasets.naming import clip_name
from vidprep.datasets.table import Job
from vidprep.errors import StorageError, VidprepError
from vidprep.jobs.worker import Outcome, about
from vidprep.output_manifest.manifest import OutputManifest
from vidprep.output_manifest.rows import Row
from vidprep.outputs.frame_folders import FACT_KEYS, NOTE_NAME, finished_facts
from vidprep.outputs.ownership import path_digest, unchanged_source
from vidprep.storage.files import stat
from vidprep.storage.images import DEFAULT_IMAGE_RATE
from vidprep.storage.locations import absolute, is_url, join


class Extraction:
    function = staticmethod(extract_one)

    def __init__(
        self, folder: str, options: ExtractOptions, record: OutputManifest, *, overwrite: bool
    ) -> None:
        self._folder, self._options, self._record, self._overwrite = folder, options, record, overwrite
        self._settings = options.settings()

    def settle(self, job: Job) -> list[Extracted] | None:
        """Saves requests. Where there are none to save, the workers look, all at once."""
        if self._overwrite or not (is_url(job.input.path) or is_url(self._folder)):
            return None
        earlier = {
            row.get("cut", {}).get("span"): row
            for row in self._record.written_from(str(absolute(job.input.path)))
            if row.get("settings") == self._settings and row["output"] == _name_for(job, row)
        }
        wanted = [span_text(each) for each in spans_of(job)]
        if not earlier.keys() >= set(wanted):
            return None
        rows = [earlier[each] for each in wanted]
        with contextlib.suppress(VidprepError, OSError, LookupError):  # the worker will say what is wrong
            source = unchanged_source(job.input, rows, DEFAULT_IMAGE_RATE)
            if source is not None and all(map(self._is_whole, rows)):
                facts = ({key: row[key] for key in FACT_KEYS if key in row} | source for row in rows)
                return [
                    Extracted(row["output"], each, was_done=True)
                    for row, each in zip(rows, facts, strict=True)
                ]
        return None

    def task(self, job: Job, threads: int) -> ExtractTask:
        self._record.begin()
        options = dataclasses.replace(self._options, threads=min(threads, MOST_THREADS))
        return ExtractTask(job.input, self._folder, job.name, spans_of(job), options, self._overwrite)

    def conclude(
        self, job: Job, outcome: Outcome, *, was_settled: bool
    ) -> Iterator[tuple[int, ExtractResult]]:
        path, spans = str(job.input.path), spans_of(job)
        folders = outcome.value or [Extracted(job.name, error=outcome.error)] * len(spans)
        by_span: dict[Span | None, Extracted] = dict(zip(spans, folders, strict=True))
        rows = [self._row(request, by_span[request.span]) for request in job.items]
        self._record.add(rows, self._is_there)
        for request in job.items:
            made = by_span[request.span]
            yield (
                request.place,
                ExtractResult(
                    path,
                    None if made.error else str(join(self._folder, made.name)),
                    "failed" if made.error else "skipped" if made.was_done else "ok",
                    about(path, made.error),
                    **{key: made.facts[key] for key in ("frames", "bytes", "width", "height") if made.facts},
                    warnings=outcome.warnings if request.place == job.items[0].place else (),
                ),
            )

    def _is_whole(self, row: Row) -> bool:
        folder = join(self._folder, row["output"])
        if is_url(folder):
            return uploads.is_as_recorded(folder, row)
        origin = {key: row[key] for key in ("source_fingerprint", "settings")}
        origin["source_path_digest"] = path_digest(row["source"])
        return finished_facts(Path(folder), origin, overwrite=False) is not None

    def _is_there(self, row: Row) -> bool:
        folder = join(self._folder, row["output"])
        if not is_url(folder):
            return Path(folder).is_dir()
        try:
            note = stat(join(folder, NOTE_NAME))
        except StorageError:
            return True  # a store that is down must not cost the row its labels
        return note is not None and note.version == row.get("output_version", note.version)

    def _row(self, request: Item, made: Extracted) -> Row:
        row = {
            "source": str(absolute(request.input.path)),
            "output": made.name,
            "status": "failed" if made.error else "ok",
            "error": made.error and str(made.error),
            "settings": self._settings,
            **made.facts,
            **({"cut": {"span": span_text(request.span)}} if request.span else {}),
        }
        if request.manifest and request.row:
            row |= {
                "list": request.manifest.name,
                **labels_as_given(request.manifest, request.row, RESERVED_KEYS),
            }
        return row


def _name_for(job: Job, row: Row) -> str:
    """What the row's folder would be called in this run, whose tree may start elsewhere."""
    return clip_name(job.name, range(*row["source_range"]), is_folder=True) if "cut" in row else job.name
