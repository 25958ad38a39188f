"""The coordinator's side of an extraction: its `Work` for the runner."""

import dataclasses
from collections.abc import Iterator

from vidprep.commands.extract.request import MOST_THREADS, ExtractOptions, ExtractResult
from vidprep.commands.extract.task import ExtractTask, extract_one
from vidprep.datasets.items import Item, Job
from vidprep.datasets.manifests import RESERVED_KEYS, labels_as_given
from vidprep.jobs.worker import Outcome, about
from vidprep.output_manifest.rows import Row
from vidprep.outputs.destination import Destination
from vidprep.outputs.output import Output
from vidprep.storage.images import DEFAULT_IMAGE_RATE

_RESULT_FACTS = ("frames", "bytes", "width", "height")


class Extraction:
    function = staticmethod(extract_one)

    def __init__(self, options: ExtractOptions, destination: Destination) -> None:
        self._options, self._destination, self._settings = options, destination, options.settings()

    def settle(self, job: Job) -> list[list[Output]] | None:
        accepted = self._options.accepted_settings()
        return self._destination.finished(job, lambda row: row["settings"] in accepted, DEFAULT_IMAGE_RATE)

    def task(self, job: Job, threads: int) -> ExtractTask:
        options = dataclasses.replace(self._options, threads=min(threads, MOST_THREADS))
        return ExtractTask(job.input, self._destination.target(job), options)

    def conclude(self, job: Job, outcome: Outcome) -> Iterator[tuple[int, ExtractResult]]:
        path, made, warnings = str(job.input.path), outcome.value or outcome.error, outcome.warnings
        for item, (output,) in self._destination.record(job, made, {"settings": self._settings}, _labels):
            result = ExtractResult(
                path,
                None if output.error else str(self._destination.location(output.name)),
                "failed" if output.error else "skipped" if output.was_done else "ok",
                about(path, output.error),
                **{key: output.facts[key] for key in _RESULT_FACTS if key in output.facts},
                warnings=warnings,
            )
            yield item.place, result
            warnings = ()


def _labels(item: Item, output: Output) -> Row:
    assert item.manifest is not None
    assert item.row is not None
    return labels_as_given(item.manifest, item.row, RESERVED_KEYS)
