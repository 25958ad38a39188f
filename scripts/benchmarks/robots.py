"""Reads from several cameras through LeRobot's own dataset, which keeps its decoders open.

Each clip is a camera. LeRobot records every dataset from the same lossless frames.
"""

import dataclasses
import functools
import math
import os
import random
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import av
import torch

import vidprep
from benchmarks.clips import Clip, digest, writing
from benchmarks.curves import DINO, SIDE, drifts, sampled_frames
from benchmarks.timing import ROUNDS, mean_and_range, print_table, spread, take_turns
from vidprep import api
from vidprep.compat import lerobot as hook
from vidprep.compat.lerobot_reading import thread_pool
from vidprep.encode.library import ROBOT_PROFILE
from vidprep.index.lookup import INDEX_SUFFIX

RATE = 30
DELTAS_SECONDS = [-1.0, -0.5, -0.2, 0.0]  # as in LeRobot's own example
SAMPLES = 40
DEFAULT = "LeRobot's default"

_LOG_DRIFT_PER_CRF = 0.1


class Read(NamedTuple):
    has_deltas: bool = False
    is_uint8: bool = True  # as lerobot-train asks
    is_on_one_core: bool = True  # as when every core has a worker. It is timed in CPU time.


READS = {
    "one frame": Read(),
    "four deltas": Read(has_deltas=True),
    "one frame as floats": Read(is_uint8=False),
    "one frame, latency on all cores": Read(is_on_one_core=False),
}


def cameras(clips: Sequence[Clip], kept: Path, effort: float) -> None:
    from lerobot.configs import RGBEncoderConfig

    torch.set_num_threads(1)
    rig = Rig(clips, kept / "lerobot")
    default = rig.recorded(RGBEncoderConfig())
    crf, matched = _at_drift(rig, rig.drift(default))
    folders = {
        DEFAULT: default,
        f"recorded at equal drift, CRF {crf:g}": matched,
        f"recorded with {ROBOT_PROFILE}": rig.recorded(hook.encoder_config()),
        "re-encoded from the default": _transcoded(default, {}),
        f"re-encoded at {SIDE} lines": _transcoded(default, {"short_side": SIDE}),
    }
    rivals = [(DEFAULT, "LeRobot"), *((name, "vidprep") for name in folders), (list(folders)[1], "LeRobot")]
    readers = _readers()
    timings = [_time(rig, folders, rivals, readers, read, effort) for read in READS.values()]
    rows = []
    for key in rivals:
        folder = folders[key[0]]
        size_bytes = _size_bytes(folder, ".mp4") + (
            _size_bytes(folder, INDEX_SUFFIX) if key[1] == "vidprep" else 0
        )
        drift = mean_and_range([a / b for a, b in zip(rig.drifts(folder), rig.drifts(default), strict=True)])
        speeds = [spread(each[rivals[0]] / each[key] for each in rounds) for rounds in timings]
        rows.append([*key, f"{size_bytes / _size_bytes(default, '.mp4'):.2f}", drift, *speeds])
    title = f"Speed-up through LeRobotDataset, with the cameras {', '.join(each.name for each in clips)}"
    print_table(title, ["files", "reader", "size", f"{DINO} drift", *READS], rows)
    times = ", ".join(f"{1000 * median(each[rivals[0]] for each in rounds):.1f}" for rounds in timings)
    print(f"\nThe first row has a drift of {rig.drift(default):.4f}, and takes {times} ms a sample.")


class Rig:
    """The clips as cameras, cut to the shortest."""

    def __init__(self, clips: Sequence[Clip], kept: Path) -> None:
        self.clips = {f"observation.images.{each.name}": each for each in clips}
        self._videos = {camera: vidprep.open(each.reference) for camera, each in self.clips.items()}
        self.frame_count, self._kept = min(map(len, self._videos.values())), kept

    def recorded(self, encoder: Any) -> Path:
        from lerobot.datasets import LeRobotDataset

        sources = [each.reference.parent.name for each in self.clips.values()]
        folder = self._kept / digest(sources, dataclasses.asdict(encoder), av.__version__)
        if folder.exists():
            return folder
        names = ["height", "width", "channels"]
        features = {
            camera: {"dtype": "video", "shape": (video.height, video.width, 3), "names": names}
            for camera, video in self._videos.items()
        }
        options = {"rgb_encoder": encoder, "streaming_encoding": True, "encoder_drop_on_full": False}
        with writing(folder) as partial:
            dataset = LeRobotDataset.create("bench/cameras", RATE, features, partial, **options)
            for number in range(self.frame_count):
                dataset.add_frame(
                    {"task": "look", **{key: each[number] for key, each in self._videos.items()}}
                )
            dataset.save_episode()
            dataset.finalize()
            api.index(partial)
        return folder

    def drifts(self, folder: Path) -> list[float]:
        means = []
        for camera, clip in self.clips.items():
            (video,) = (folder / "videos" / camera).rglob("*.mp4")
            numbers = tuple(each for each in sampled_frames(clip) if each < self.frame_count)
            means.append(sum(drifts(clip, video, DINO, numbers)) / len(numbers))
        return means

    def drift(self, folder: Path) -> float:
        return geometric_mean(self.drifts(folder))


def _at_drift(rig: Rig, target: float) -> tuple[float, Path]:
    """One CRF for all cameras, as LeRobot has: the highest tried that drifts no more than the target."""
    crf, tried = api.load_profile(ROBOT_PROFILE).crf or 0, {}
    while crf not in tried:
        folder = rig.recorded(hook.encoder_config(overrides={"crf": crf}))
        tried[crf] = folder, (excess := math.log(rig.drift(folder) / target))
        if excess <= 0 and (excess > -0.03 or len(tried) >= 4):
            break
        crf = max(1, math.floor(10 * (crf - (excess + 0.01) / _LOG_DRIFT_PER_CRF)) / 10)
    best = max(each for each, (_, excess) in tried.items() if excess <= 0)
    return best, tried[best][0]


def _transcoded(source: Path, overrides: dict[str, object]) -> Path:
    folder = source.with_name(
        f"{source.name}-{digest(api.load_profile(ROBOT_PROFILE, overrides).settings())}"
    )
    if not folder.exists():
        with writing(folder) as partial:
            api.transcode(source, partial, profile=ROBOT_PROFILE, overrides=overrides)
    return folder


def _size_bytes(folder: Path, suffix: str) -> int:
    return sum(each.stat().st_size for each in (folder / "videos").rglob(f"*{suffix}"))


def _readers() -> dict[str, Callable[[], None]]:
    """Each function puts one reader in place."""
    from lerobot.datasets import dataset_reader as module

    def use(decode: object, query: object) -> None:
        module.decode_video_frames, module.DatasetReader._query_videos = decode, query

    theirs = functools.partial(use, module.decode_video_frames, module.DatasetReader._query_videos)
    hook.install()
    ours = functools.partial(use, module.decode_video_frames, module.DatasetReader._query_videos)
    return {"LeRobot": theirs, "vidprep": ours}


def _time(
    rig: Rig,
    folders: dict[str, Path],
    rivals: list[tuple[str, str]],
    readers: dict[str, Callable[[], None]],
    read: Read,
    effort: float,
) -> list[dict[tuple[str, str], float]]:
    from lerobot.datasets import LeRobotDataset

    deltas = dict.fromkeys(rig.clips, DELTAS_SECONDS) if read.has_deltas else None
    datasets = {
        name: LeRobotDataset("bench/cameras", folder, delta_timestamps=deltas, return_uint8=read.is_uint8)
        for name, folder in folders.items()
    }

    def sample(name: str, reader: str, number: int) -> object:
        readers[reader]()
        return datasets[name][number]

    calls = {key: functools.partial(sample, *key) for key in rivals}
    numbers = range(round(-DELTAS_SECONDS[0] * RATE), rig.frame_count)  # so that no delta is padding
    rng, count, cores = random.Random(0), max(1, round(SAMPLES * effort)), os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)} if read.is_on_one_core else cores)
    thread_pool.cache_clear()
    take_turns(calls, numbers[:3])
    clock = time.process_time if read.is_on_one_core else time.perf_counter
    rounds = [take_turns(calls, rng.choices(numbers, k=count), clock=clock) for _ in range(ROUNDS)]
    os.sched_setaffinity(0, cores)
    return rounds
