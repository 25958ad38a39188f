"""Fixed-scale crops against KohakuClip, which reads its own indexed shards in a process of its own."""

import functools
import os
import pickle
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, median
from typing import Any

import torch

import vidprep
from benchmarks import curves, job
from benchmarks.clips import Clip, writing
from benchmarks.job import SIDE, Draw
from benchmarks.timing import mean_and_range, print_table, spread
from benchmarks.training import in_rounds, schedule

RIVAL = "KohakuClip 1.0"
_MEASURES = {f"{curves.DINO} drift": curves.DINO, "PSNR": curves.PSNR}
_SAMPLES = 16  # for each clip in each round
_ENVIRONMENT = Path(__file__).resolve().parents[2] / ".venv-kohakuclip"


def _default_file(clip: Clip) -> Path:
    path = clip.reference.with_name(f"{RIVAL}.mp4")
    if not path.exists():
        with writing(path) as partial:
            partial.write_bytes(_call("encode", str(clip.reference)))
    return path


def fixed_scale_crops(clips: Sequence[Clip], profile: str, work: Path, effort: float) -> None:
    """KohakuClip keeps its shard open and reuses its output buffer. vidprep opens a file for each sample."""
    order = schedule(clips, _SAMPLES * effort)
    shards = {clip: str(work / f"{number}.zip") for number, clip in enumerate(clips)}
    for clip, shard in shards.items():
        _call("pack", str(_default_file(clip)), shard)
    datasets = {}
    for name, measure in _MEASURES.items():
        files = {each: curves.matching_file(each, profile, _default_file(each), measure) for each in clips}
        datasets[name] = job.dataset_over([files[each] for each in order], work, scale=None)
    correction = 0.0  # to this process's clock: the rival's own time, in place of that of asking it

    def read_rival(batch: Sequence[Draw]) -> None:
        nonlocal correction
        began = time.process_time()
        seconds = _call("time_read", shards[order[batch[0].item]], SIDE, [e.frame_numbers for e in batch])
        correction += seconds - (time.process_time() - began)

    reads = {name: functools.partial(job.batch_of, each) for name, each in datasets.items()}
    reads[RIVAL] = read_rival

    def check(draw: Draw) -> None:
        clip = order[draw.item]
        with vidprep.open(_default_file(clip), size=SIDE, crop=SIDE) as video:
            expected = torch.from_numpy(video.get_batch(draw.frame_numbers, channels_first=True))
        pixels = _call("centre_crop", shards[clip], SIDE, draw.frame_numbers)
        given = torch.frombuffer(pixels, dtype=torch.uint8).view(expected.shape)
        # It rounds the scaled size differently, and resizes before it converts to RGB.
        job.require_same(f"{RIVAL} on {clip.name}", given, expected, least_db=25)
        for each in reads.values():
            each([draw])

    draws = job.draws_of(datasets["PSNR"])
    rounds = in_rounds(reads, draws, len(clips), check, lambda: time.process_time() + correction)

    def milliseconds(name: str) -> str:
        return f"{1000 * median(each[name] for each in rounds):.1f}"

    theirs = {each: _default_file(each) for each in clips}
    their_psnr = fmean(curves.psnr_of(*each) for each in theirs.items())
    rows = [[f"{RIVAL}, its default files", "1", f"{their_psnr:.1f}", milliseconds(RIVAL), "1"]]
    for name, measure in _MEASURES.items():
        sizes, psnr, _ = curves.against(theirs, profile, measure)
        speed = spread(each[RIVAL] / each[name] for each in rounds)
        rows.append(
            [f"{profile}, at their {name}", mean_and_range(sizes), f"{psnr:.1f}", milliseconds(name), speed]
        )
    print_table(
        f"{job.PATTERN}, resized to a short side of {SIDE}, cropped and flipped. CPU time on one thread",
        ["files", "size", "PSNR", "ms a sample", "speed-up"],
        rows,
    )


def _call(function: str, *arguments: object) -> Any:
    worker = _worker()
    pickle.dump((function, arguments), worker.stdin)
    worker.stdin.flush()
    return pickle.load(worker.stdout)


@functools.cache
def _worker() -> subprocess.Popen[bytes]:
    """It ends when this process does, and its input with it."""
    command = [_ENVIRONMENT / "bin" / "python", "-I", Path(__file__).with_name("kohaku_worker.py")]
    variables = os.environ | {"LD_LIBRARY_PATH": str(_ENVIRONMENT / "lib"), "OPENBLAS_NUM_THREADS": "1"}
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables)
