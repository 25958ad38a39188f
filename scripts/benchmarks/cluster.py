"""The same commands on Ray and as local jobs, on the same cores."""

import contextlib
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

from benchmarks.clips import BASELINE, Clip, ffmpeg
from benchmarks.commands import run
from benchmarks.timing import ROUNDS, print_table, spread
from tests.cluster import Cluster
from vidprep.machine import usable_cpus

#: Each command's files for each core. A task of the first takes about a second, and of the second far less.
COMMANDS = {"transcode": 9, "index": 500}


@contextlib.contextmanager
def running_cluster(work: Path) -> Iterator[str]:
    """Gives the address of one node with all the cores, whose workers can import the benchmarks."""
    os.environ["PYTHONPATH"] = str(Path(__file__).resolve().parents[1])
    with Cluster(tempfile.mkdtemp(dir=work), cpus=usable_cpus()) as cluster:
        yield cluster.address


def against_local_jobs(clips: Sequence[Clip], work: Path) -> None:
    """An idle cluster takes CPU too, so there is none while the local jobs run."""
    ffmpeg("-f", "lavfi", "-i", "testsrc2=size=64x48:rate=10:duration=1", str(work / "tiny.mp4"))
    counts = {command: each * usable_cpus() for command, each in COMMANDS.items()}
    for command, count in counts.items():
        _copy([each.encoded(BASELINE) for each in clips], count, work / command)
    _copy([work / "tiny.mp4"], usable_cpus(), work / "start-up")

    seconds: dict[tuple[str, str], list[tuple[float, float]]] = {}
    for number in range(ROUNDS):
        for executor in ("local", "ray")[:: -1 if number % 2 else 1]:
            with running_cluster(work) if executor == "ray" else contextlib.nullcontext() as address:
                options = ["--executor", executor, *(["--address", address] if address else [])]
                _time("index", work / "start-up", work, options)  # a node's first job is slower
                for command in COMMANDS:
                    times = [_time(command, work / videos, work, options) for videos in ("start-up", command)]
                    seconds.setdefault((command, executor), []).append((times[0], times[1] - times[0]))

    rows = []
    for command, count in counts.items():
        ray, local = seconds[command, "ray"], seconds[command, "local"]
        rates = " / ".join(f"{count / median(rest for _, rest in each):.1f}" for each in (ray, local))
        starts = " / ".join(f"{median(start for start, _ in each):.1f}" for each in (ray, local))
        pairs = list(zip(ray, local, strict=True))
        ratios = [spread(b[1] / a[1] for a, b in pairs), spread(sum(b) / sum(a) for a, b in pairs)]
        rows.append([command, str(count), rates, ratios[0], starts, ratios[1]])
    headings = ["command", "files", "files a second", "throughput", "start-up, s", "with start-up"]
    print_table("Ray / local jobs", headings, rows)


def _copy(videos: list[Path], count: int, folder: Path) -> None:
    folder.mkdir()
    for number in range(count):
        if number < len(videos):
            shutil.copy(videos[number], folder / f"{number}.mp4")
        else:
            os.link(folder / f"{number % len(videos)}.mp4", folder / f"{number}.mp4")


def _time(command: str, videos: Path, work: Path, options: list[str]) -> float:
    shutil.rmtree(work / "out", ignore_errors=True)
    for sidecar in videos.glob("*.vpidx"):  # under --index-dir, copies would share one index
        sidecar.unlink()
    output = ["-o", work / "out"] if command == "transcode" else []
    began = time.perf_counter()
    run(sys.executable, "-m", "vidprep", command, videos, *output, *options)
    return time.perf_counter() - began
