"""`extract` against ffmpeg, on all cores, with start-up."""

import functools
import shlex
import shutil
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.clips import Clip, ffmpeg
from benchmarks.commands import run
from benchmarks.timing import ROUNDS, print_table, spread, take_turns
from vidprep import api
from vidprep.machine import usable_cpus

_REPEATS_A_MINUTE = 12  # of a clip
_DOWNLOADED, _PREPARED = "x264 default", "train-short-gop"
_HEADINGS = ["files", "minutes each", "vidprep, s", "ffmpeg, s", "speed-up"]


def at_a_rate(clips: Sequence[Clip], work: Path) -> None:
    """At two lengths, since start-up is a large part of the shorter run."""
    rows = [
        _to_jpeg(clips, work, each, minutes, 1) for each in (_DOWNLOADED, _PREPARED) for minutes in (1, 3)
    ]
    print_table("Extracting at 1 fps to JPEG", _HEADINGS, rows)


def every_frame(clips: Sequence[Clip], work: Path) -> None:
    print_table("Extracting every frame to JPEG", _HEADINGS, [_to_jpeg(clips, work, _DOWNLOADED, 1, None)])


def to_a_pipe(clips: Sequence[Clip], work: Path) -> None:
    long = _repeated(clips, _DOWNLOADED, work, 5)[0]
    raw = ("-f", "rawvideo", "-pix_fmt", "rgb24", "-")
    rivals = {
        "vidprep": functools.partial(_drain, "vidprep", "extract", long, "-o", "-"),
        "ffmpeg": functools.partial(_drain, "ffmpeg", "-nostdin", "-i", long, *raw),
    }
    print_table("Every frame to a pipe", _HEADINGS, [[_DOWNLOADED, "5", *_measure(rivals, lambda: None)]])


def _to_jpeg(clips: Sequence[Clip], work: Path, layout: str, minutes: int, fps: int | None) -> list[str]:
    videos, out = _repeated(clips, layout, work, minutes), work / "images"
    if layout == _PREPARED:  # as a transcode leaves them
        api.index(videos)
    rivals = {"vidprep": functools.partial(_ours_to_jpeg, videos, out, fps)}
    for threads in (0, 1):
        rivals[f"ffmpeg {threads}"] = functools.partial(_theirs_to_jpeg, videos, out, fps, threads)
    return [layout, str(minutes), *_measure(rivals, lambda: shutil.rmtree(out, ignore_errors=True))]


def _repeated(clips: Sequence[Clip], layout: str, work: Path, minutes: int) -> list[Path]:
    paths = [work / f"{layout} {minutes}" / f"{number}.mp4" for number in range(len(clips))]
    paths[0].parent.mkdir()
    for clip, path in zip(clips, paths, strict=True):
        loops = str(minutes * _REPEATS_A_MINUTE - 1)
        ffmpeg("-stream_loop", loops, "-i", str(clip.encoded(layout)), "-c", "copy", str(path))
    return sorted(paths, key=lambda each: -each.stat().st_size)


def _measure(rivals: dict[str, Callable[[], None]], before: Callable[[], None]) -> list[str]:
    ours, theirs = [], []
    for _ in range(ROUNDS):
        seconds = take_turns({name: lambda _, f=each: f() for name, each in rivals.items()}, [None], before)
        ours.append(seconds.pop("vidprep"))
        theirs.append(min(seconds.values()))
    return [spread(ours, 1), spread(theirs, 1), spread(b / a for a, b in zip(ours, theirs, strict=True))]


def _ours_to_jpeg(videos: list[Path], out: Path, fps: int | None) -> None:
    run("vidprep", "extract", *videos, "-o", out, *(("--fps", fps) if fps else ()))


def _theirs_to_jpeg(videos: list[Path], out: Path, fps: int | None, threads: int) -> None:
    lines = []
    for video in videos:
        (out / video.stem).mkdir(parents=True)
        rate = ("-vf", f"fps={fps}") if fps else ("-fps_mode", "passthrough")
        command = (
            "ffmpeg",
            "-nostdin",
            "-threads",
            threads,
            "-i",
            video,
            *rate,
            "-threads",
            threads,
            "-q:v",
            2,
        )
        lines.append(shlex.join(map(str, (*command, out / video.stem / "%06d.jpg"))))
    run("xargs", "-0", "-n1", f"-P{usable_cpus()}", "sh", "-c", stdin="\0".join(lines).encode())


def _drain(*command: object) -> None:
    buffer = bytearray(1 << 20)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "bufsize": 0, "pipesize": len(buffer)}
    with subprocess.Popen(list(map(str, command)), **pipes) as process:
        while process.stdout.readinto(buffer):
            pass
    if process.returncode:
        raise SystemExit(f"{command} failed")
