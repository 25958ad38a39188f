"""The driver alone: items that take no work, through the real plan, loop, executor and record."""

import json
import multiprocessing
import os
import re
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vidprep.datasets.items import Job
from vidprep.datasets.table import open_items
from vidprep.jobs.batch import run_batch
from vidprep.jobs.executor import execution_of
from vidprep.jobs.worker import Outcome, Reporter
from vidprep.output_manifest.manifest import MANIFEST_NAME, OutputManifest

FEW, MANY, ON_RAY = 100_000, 1_000_000, 10_000
_FILES_A_FOLDER = 1000


def alone(work: Path) -> None:
    # Workers and the measured process import this module, and must not load these with it.
    from benchmarks.clips import ffmpeg
    from benchmarks.cluster import running_cluster
    from benchmarks.timing import print_table
    from vidprep import api

    ffmpeg("-f", "lavfi", "-i", "testsrc2=size=64x48:rate=10:duration=1", str(work / "tiny.mp4"))
    api.transcode(work / "tiny.mp4", work / "prepared")
    row = json.loads((work / "prepared" / MANIFEST_NAME).read_text())

    def measure(name: str, count: int, address: str | None = None, resumes: bool = False) -> list[str]:
        if not resumes:
            shutil.rmtree(work / "out", ignore_errors=True)
            (work / "out").mkdir()
            _fill(work / "videos", count)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            *seconds, megabytes = fresh.submit(_drive, work, count, row, address).result()
        phases = [f"{each:.1f}" for each in seconds]
        return [name, f"{count:,}", f"{count / sum(seconds):,.0f}", *phases, f"{megabytes:.0f}"]

    with running_cluster(work) as address:
        on_ray = measure("Ray", ON_RAY, address)
    rows = [measure("local", FEW), measure("local, resuming", FEW, resumes=True), measure("local", MANY)]
    headings = ["executor", "items", "items a second", "planning, s", "running, s", "merging, s", "peak MB"]
    print_table("The driver on items that take no work", headings, [*rows, on_ray])


def nothing(task: object, report: Reporter) -> bool:
    return True


@dataclass
class _NoWork:
    """Looks up and records a row of a real transcode's for each item."""

    record: OutputManifest
    row: dict[str, Any]
    function = staticmethod(nothing)

    def settle(self, job: Job) -> object | None:
        return "done" if self.record.written_from(job.input.path) else None

    def task(self, job: Job, threads: int) -> object:
        self.record.begin()
        return job.input

    def conclude(self, job: Job, outcome: Outcome) -> list[tuple[int, bool]]:
        assert outcome.value, outcome
        if outcome.value != "done":
            self.record.add([self.row | {"source": job.input.path, "output": job.name}])
        return [(each.place, True) for each in job.items]


def _drive(work: Path, count: int, row: dict[str, Any], address: str | None) -> list[float]:
    """The seconds of each phase, and this process's peak memory."""
    execution, output = execution_of("ray" if address else "local", address), str(work / "out")
    marks = [time.perf_counter()]
    with open_items(work / "videos", [], None, extension=".mp4") as plan, OutputManifest(output) as record:
        marks.append(time.perf_counter())
        run_batch(plan, _NoWork(record, row), execution, output=output, keep_results=False)
        marks.append(time.perf_counter())
    marks.append(time.perf_counter())
    # getrusage would give the parent's peak, if that is higher.
    kibibytes = int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1])
    with open(os.path.join(output, MANIFEST_NAME), "rb") as manifest:
        assert sum(1 for _ in manifest) == count
    return [*(marks[n + 1] - marks[n] for n in range(3)), kibibytes * 1024 / 1e6]


def _fill(folder: Path, count: int) -> None:
    """Adds to the files that are there."""
    for first in range(0, count, _FILES_A_FOLDER):
        original = folder / f"{first // _FILES_A_FOLDER:04d}" / f"{first:07d}.mp4"
        if not original.exists():
            original.parent.mkdir(parents=True)
            original.write_bytes(b"no video")
            for number in range(first + 1, first + _FILES_A_FOLDER):
                os.link(original, f"{original.parent}/{number:07d}.mp4")
