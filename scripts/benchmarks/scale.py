"""Very many files or clips, and a long video. The videos are tiny, so that the overhead shows."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import vidprep
from benchmarks.clips import ffmpeg
from benchmarks.timing import ROUNDS, print_table, spread, take_turns

FEW, MANY = 10_000, 100_000
_FILES_A_FOLDER = 1000
_CLIP_COUNTS = (2_000, 20_000)
_LONG_SECONDS = 3 * 3600

# Runs a command, and then tells the peak memory of its own process and of its largest worker.
_MEASURED = """
import atexit, resource, sys
from vidprep.cli import main
whose = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
atexit.register(lambda: print(*(resource.getrusage(each).ru_maxrss for each in whose), file=sys.stderr))
main()
"""


class Run(NamedTuple):
    first_result_seconds: float
    seconds: float
    own_megabytes: float
    worker_megabytes: float


def many_files(work: Path) -> None:
    """Only the shorter list is encoded in full. The longer one's outputs are links to those."""
    clip = work / "tiny.mp4"
    ffmpeg("-f", "lavfi", "-i", "testsrc2=size=64x48:rate=10:duration=1", "-c:v", "libx264", str(clip))
    rows = []
    for count in (FEW, MANY):
        videos, output = work / f"videos-{count}", work / f"output-{count}"
        _fill(videos, clip, count)
        command = ("transcode", videos, "-o", output)
        first = _run(*command, stop_early=count == MANY)
        if count == MANY:
            _pretend_done(work / f"output-{FEW}", videos, output, count)
        again = _run(*command)
        shutil.copy(clip, videos / "one-more.mp4")  # so that the whole manifest is merged
        most_megabytes = max(each.own_megabytes for each in (first, again, _run(*command)))
        whole = [f"{first.seconds:.0f}", f"{again.seconds / first.seconds:.2%}"] if count == FEW else ["", ""]
        seconds = [f"{first.first_result_seconds:.1f}", f"{again.seconds:.1f}"]
        rows.append([f"{count:,}", *seconds, *whole, f"{most_megabytes:.0f}"])
    headings = ["inputs", "first result, s", "resuming, s", "first run, s", "resuming / first run", "peak MB"]
    print_table("Transcoding many files: the coordinating process", headings, rows)


def long_video(work: Path) -> None:
    video = _looped(work, _LONG_SECONDS)
    run = _run("index", video)
    with vidprep.open(video) as opened:
        count, last_gop = len(opened), opened.keyframes[-1]

    def read(number: int) -> None:
        with vidprep.open(video) as opened:
            opened[number]

    # The same pictures lie at the start and at the end, so a difference is the index's.
    rivals = {"first": read, "last": lambda offset: read(count - 1800 + offset)}
    offsets = [0, last_gop % 1800, 1799] * 50
    rounds = [take_turns(rivals, offsets) for _ in range(ROUNDS)]
    ratio = spread(each["last"] / each["first"] for each in rounds)
    cells = [f"{count:,}", f"{run.seconds:.0f}", f"{max(run.own_megabytes, run.worker_megabytes):.0f}", ratio]
    headings = ["frames", "indexing, s", "peak MB", "open and read: last minute / first"]
    print_table("A video of three hours", headings, [cells])


def many_clips(work: Path) -> None:
    """Clips of a second, which cover one indexed video. Linear work gives a ratio of at most 10."""
    seconds: dict[str, list[float]] = {"--segment 1s": [], "--manifest": []}
    for count in _CLIP_COUNTS:
        video, manifest = _looped(work, count), work / f"{count}.csv"
        _run("index", video)
        manifest.write_text("path,start,end\n" + "".join(f"{video},{n},{n + 1}\n" for n in range(count)))
        for name, arguments in zip(
            seconds, ([video, "--segment", "1s"], ["--manifest", manifest]), strict=True
        ):
            seconds[name].append(_run("transcode", *arguments, "-o", work / "clips", "--dry-run").seconds)
    rows = [[name, f"{few:.1f}", f"{many:.1f}", f"{many / few:.1f}"] for name, (few, many) in seconds.items()]
    headings = ["cut by", *(f"{count:,} clips, s" for count in _CLIP_COUNTS), "ratio"]
    print_table("Cutting one video into clips, in a dry run", headings, rows)


def _looped(work: Path, seconds: int) -> Path:
    minute, video = work / "minute.mp4", work / f"long-{seconds}.mp4"
    if not minute.exists():
        layout = ("-c:v", "libx264", "-x264-params", "keyint=30:scenecut=0")
        ffmpeg("-f", "lavfi", "-i", "testsrc2=size=160x120:rate=30:duration=60", *layout, str(minute))
    ffmpeg("-stream_loop", "-1", "-i", str(minute), "-frames:v", str(30 * seconds), "-c", "copy", str(video))
    return video


def _name(number: int) -> str:
    return f"{number // _FILES_A_FOLDER:03d}/{number:06d}.mp4"


def _fill(folder: Path, original: Path, count: int) -> None:
    for number in range(count):
        path = folder / _name(number)
        if number % _FILES_A_FOLDER == 0:
            path.parent.mkdir(parents=True)
            original = Path(shutil.copy(original, path))  # a file can have only so many links
        else:
            os.link(original, path)


def _pretend_done(finished: Path, videos: Path, output: Path, count: int) -> None:
    shutil.rmtree(output)
    _fill(output, finished / _name(0), count)
    with (finished / "manifest.jsonl").open() as file:
        row = json.loads(file.readline())
    with (output / "manifest.jsonl").open("w") as file:
        for name in map(_name, range(count)):
            print(json.dumps(row | {"source": str(videos / name), "output": name}), file=file)


def _run(*arguments: object, stop_early: bool = False) -> Run:
    command = [sys.executable, "-c", _MEASURED, *map(str, arguments), "--quiet"]
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout
        process.stdout.readline()
        first_seconds = time.perf_counter() - began
        if stop_early:
            process.terminate()
        _, log = process.communicate()
    if process.returncode and not stop_early:
        raise SystemExit(log.decode())
    own, worker = (int(each) * 1024 / 1e6 for each in log.split()[-2:])
    return Run(first_seconds, time.perf_counter() - began, own, worker)
