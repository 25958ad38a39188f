"""The commands, against what people run in their place."""

import contextlib
import functools
import os
import shlex
import shutil
import subprocess
from pathlib import Path

from benchmarks.timing import ROUNDS, print_table, spread, take_turns
from vidprep import api
from vidprep.encode.program import find_ffmpeg
from vidprep.encode.timeline import clips_of_lengths, plan_timeline
from vidprep.encode.video import Encoding, VideoEncoder
from vidprep.index.lookup import save_index
from vidprep.index.scan import scan_fully
from vidprep.machine import usable_cpus
from vidprep.read.sources import watched_source
from vidprep.storage.source import open_source


def transcoding(videos: list[Path], work: Path) -> None:
    """xargs gets vidprep's own ffmpeg commands, and its order too: the largest file first."""
    folder = work / "transcoded"
    planned = sorted(api.transcode(videos, folder, dry_run=True), key=lambda each: -(each.source_bytes or 0))
    planned = [each for each in planned if each.commands and "pipe:0" not in each.commands[0]]
    lines = "\0".join(shlex.join(each.commands[0]) for each in planned).encode()

    def in_an_empty_folder(*command: object, stdin: bytes = b"") -> None:
        shutil.rmtree(folder, ignore_errors=True)
        for each in planned:
            Path(each.output or "").parent.mkdir(parents=True, exist_ok=True)
        run(*command, stdin=stdin)

    rivals = {
        "vidprep": lambda _: in_an_empty_folder(
            "vidprep", "transcode", *(e.input for e in planned), "-o", folder
        ),
        "xargs": lambda _: in_an_empty_folder(
            "xargs", "-0", "-n1", f"-P{usable_cpus()}", "sh", "-c", stdin=lines
        ),
    }
    rounds = [take_turns(rivals, [None]) for _ in range(ROUNDS)]
    _print("Transcoding with train-short-gop", rounds, "seconds", "throughput", 1)


def scoring(videos: list[Path], work: Path) -> None:
    """Encodes up to 81 frames at 16 fps of each. CPU time takes in ffmpeg's, and leaves out start-up."""
    profile = api.load_profile("train-short-gop", {"fps": 16})
    encoding = Encoding(profile, find_ffmpeg(None, profile))

    def encode(video: Path, *, scored: bool = False, crops: bool = False) -> None:
        with watched_source(str(video), lambda: None) as source:
            index = scan_fully(source)
            whole = range(index.info.frame_count)
            frames, length = next(clips_of_lengths(index, profile.fps, whole, range(1, 82, 4), None))
            timeline = plan_timeline(index, profile.fps, frames, length=length)
            encoder = functools.partial(VideoEncoder, source, index, timeline, encoding)
            crop = encoder().find_border_crop(lambda _: None) if crops else None
            encoder(crop=crop, scored=scored).write(work / "scored.mp4", lambda _: None)

    rivals = {
        "none": encode,
        "--scores": functools.partial(encode, scored=True),
        "--scores --crop-borders": functools.partial(encode, scored=True, crops=True),
    }
    rounds = [take_turns(rivals, videos, clock=lambda: sum(os.times()[:4])) for _ in range(ROUNDS)]
    rows = [
        [name, spread(each[name] for each in rounds), spread(each[name] / each["none"] for each in rounds)]
        for name in rivals
    ]
    print_table("What scores add to a transcode", ["options", "CPU s a clip", "ratio"], rows)


def indexing(videos: list[Path], work: Path) -> None:
    """Start-up is left out of both: ours runs in this process, and ffprobe's own is taken off."""
    index_bytes, frames = {}, {}

    def index(video: Path) -> None:
        with contextlib.closing(open_source(video)) as source:
            found = scan_fully(source)
            index_bytes[video] = save_index(found, source, work / "indexes").stat().st_size
            frames[video] = found.info.frame_count

    rivals = {
        "vidprep": index,
        "ffprobe": lambda video: run("ffprobe", "-select_streams", "v", "-show_frames", f"file:{video}"),
        "start-up": lambda video: run("ffprobe", "-version"),
    }
    rounds = [take_turns(rivals, videos) for _ in range(ROUNDS)]
    for each in rounds:
        each["ffprobe"] -= each.pop("start-up")
    _print("Indexing, against ffprobe -show_frames", rounds, "ms a file", "speed-up", 1000)
    most = max(index_bytes[each] / frames[each] for each in videos)
    print(f"\nBytes a frame: {sum(index_bytes.values()) / sum(frames.values()):.1f}, and at most {most:.1f}")


def _print(title: str, rounds: list[dict[str, float]], unit: str, ratio: str, scale: float) -> None:
    first, second = rounds[0]
    cells = [spread((scale * each[name] for each in rounds), 1) for name in (first, second)]
    cells.append(spread(each[second] / each[first] for each in rounds))
    print_table(title, [f"{first}, {unit}", f"{second}, {unit}", ratio], [cells])


def run(*command: object, stdin: bytes = b"") -> None:
    quiet = subprocess.DEVNULL
    subprocess.run(list(map(str, command)), input=stdin, stdout=quiet, stderr=quiet, check=True)
