"""Tar shards against the same videos as loose files, and the memory of a very long table."""

import functools
import itertools
import multiprocessing
import os
import random
import shutil
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

import psutil
import torch

from benchmarks.clips import Clip, encode_ahead, ffmpeg
from benchmarks.timing import ROUNDS, print_table, spread, take_turns
from vidprep import api
from vidprep.shards.table import Table
from vidprep.shards.writing import write_table
from vidprep.torch import VideoDataset, loader

PROFILE, SIDE = "train-short-gop", 224
VIDEOS = 600  # far more than a worker keeps open
PATTERNS = {"clip:8x4": (150, 4), "frame": (600, 20)}  # and the samples in turns, and the batch size
SAMPLES, SAMPLES_A_SHARD, CLASSES = 10_000_000, 1000, 400


def against_loose_files(clips: Sequence[Clip], work: Path) -> None:
    encode_ahead(clips, [PROFILE])
    for number in range(VIDEOS):
        kind = number % len(clips)
        (work / "loose" / f"class-{kind}").mkdir(parents=True, exist_ok=True)
        shutil.copy(clips[kind].encoded(PROFILE), work / "loose" / f"class-{kind}" / f"{number}.mp4")
    _pack(work / "loose", work / "shards", shards=8)
    os.sync()  # or writing them back would fall on the first rounds
    rows = []
    for pattern, (count, batch_size) in PATTERNS.items():
        datasets = {name: VideoDataset(work / name, pattern, size=SIDE) for name in ("shards", "loose")}
        items = random.Random(0).sample(range(VIDEOS), min(count, VIDEOS))
        for item in items[:10]:
            assert torch.equal(*(each[item]["video"] for each in datasets.values())), "the samples differ"
        reads = {name: each.__getitem__ for name, each in datasets.items()}
        rows.append([pattern, "one thread", *_cells([take_turns(reads, items) for _ in range(ROUNDS)], 1)])

        loaders = {name: loader(each, batch_size, num_workers=2) for name, each in datasets.items()}
        passes = {name: functools.partial(_epoch, each) for name, each in loaders.items()}
        _, *rounds = (take_turns(passes, [None]) for _ in range(1 + ROUNDS))  # the first starts the workers
        rows.append([pattern, "two workers", *_cells(rounds, VIDEOS)])
    title = f"Samples a second from {VIDEOS} videos in {PROFILE}, to {SIDE} pixels a side"
    print_table(title, ["pattern", "read by", "tar shards", "loose files", "shards / loose"], rows)


def ten_million(work: Path) -> None:
    """One real shard, linked under as many names as it takes, so that every sample can be read."""
    ffmpeg("-f", "lavfi", "-i", "testsrc2=size=96x64:rate=25:duration=2", str(work / "tiny.mp4"))
    (made,) = api.transcode(work / "tiny.mp4", work / "prepared")
    for number in range(SAMPLES_A_SHARD):
        (work / "loose" / f"class-{number % CLASSES}").mkdir(parents=True, exist_ok=True)
        shutil.copy(made.output, work / "loose" / f"class-{number % CLASSES}" / f"{number}.mp4")
    _pack(work / "loose", work / "one", shards=1)
    table, folder = Table(str(work / "one")), work / "many"
    real = [(table[number], {"label": f"class-{number % CLASSES}"}) for number in range(len(table))]
    names = [f"shard-{number:06d}.tar" for number in range(SAMPLES // SAMPLES_A_SHARD)]
    folder.mkdir()
    for name in names:
        os.link(work / "one" / table.shard_name(0), folder / name)
    write_table(str(folder), ((each._replace(shard=name), labels) for name in names for each, labels in real))

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        seconds, sizes = fresh.submit(_open_and_read, work / "one", folder).result()
    sizes["the table's file, which all share"] = os.path.getsize(Table(str(folder)).location)
    title = f"A dataset of {SAMPLES:,} samples, which opens in {seconds:.2f} s"
    print_table(title, ["memory", "bytes a sample"], [[k, f"{v / SAMPLES:.1f}"] for k, v in sizes.items()])


def _open_and_read(small: Path, large: Path) -> tuple[float, dict[str, int]]:
    """A small dataset goes first. What that takes is the libraries' memory, and is taken off."""
    multiprocessing.set_start_method("fork", force=True)
    process, found = psutil.Process(), []
    for folder in (small, large):
        before, began = process.memory_info().rss, time.perf_counter()
        dataset = VideoDataset(folder, size=48)
        seconds, opened = time.perf_counter() - began, process.memory_info().rss - before
        batches = iter(loader(dataset, 10, num_workers=2))
        for _ in itertools.islice(batches, 80):
            pass
        found.append(sum(each.memory_full_info().pss for each in (process, *process.children())))
        del batches, dataset
    return seconds, {"on opening": opened, "with a shuffling loader and its two workers": found[1] - found[0]}


def _pack(videos: Path, folder: Path, shards: int) -> None:
    for result in api.pack(videos, folder, shards=shards):
        if result.error:
            raise SystemExit(result.error)


def _epoch(batches: torch.utils.data.DataLoader, _: None) -> int:
    return sum(1 for _ in batches)


def _cells(rounds: list[dict[str, float]], samples: int) -> list[str]:
    rates = [f"{samples / median(each[name] for each in rounds):.0f}" for name in ("shards", "loose")]
    return [*rates, spread(each["loose"] / each["shards"] for each in rounds)]
