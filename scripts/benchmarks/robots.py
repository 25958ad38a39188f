"""Single frames from several cameras, through LeRobot's own dataset, which keeps its decoders open."""

import math
import os
import random
from pathlib import Path
from statistics import median

import numpy as np
import torch

import vidprep
from benchmarks.timing import ROUNDS, print_table, spread, take_turns
from vidprep import api
from vidprep.compat import lerobot as hook

USUAL_CAMERAS = ("robot_arm_wrist", "cars_static", "bedroom")  # a moving one, a fixed one, and a room
SHAPE = (360, 640, 3)
FRAMES = 200
SAMPLES = 150
PREPARATIONS = {"train-short-gop": {}, "smaller": {"crf": 26, "options.aq-mode": 0}}


def cameras(videos: list[Path], work: Path) -> None:
    os.environ["HF_HUB_OFFLINE"] = "1"
    hook.allow_new_pyav()
    from lerobot.datasets import LeRobotDataset, dataset_reader

    torch.set_num_threads(1)
    usual = [each for each in videos if each.stem in USUAL_CAMERAS]
    originals = {f"observation.images.{each.stem}": _frames(each) for each in usual or videos[:3]}
    folders = {"LeRobot's default": _record(originals, work / "recorded")}
    for number, (name, overrides) in enumerate(PREPARATIONS.items()):
        folders[name] = work / f"prepared-{number}"
        api.transcode(work / "recorded", folders[name], overrides=overrides)
    theirs = dataset_reader.decode_video_frames
    hook.install()
    readers = {"LeRobot": theirs, "vidprep": dataset_reader.decode_video_frames}
    datasets = {name: LeRobotDataset("bench/cameras", root=folder) for name, folder in folders.items()}

    def read(name: str, reader: str, number: int) -> dict[str, torch.Tensor]:
        dataset_reader.decode_video_frames = readers[reader]
        return datasets[name][number]

    rivals = {(name, each): lambda n, key=(name, each): read(*key, n) for name in folders for each in readers}
    rng, base = random.Random(0), next(iter(rivals))
    take_turns(rivals, range(3))
    rounds = [take_turns(rivals, [rng.randrange(FRAMES) for _ in range(SAMPLES)]) for _ in range(ROUNDS)]
    sizes = {
        name: sum(each.stat().st_size for each in folder.rglob("*.mp4")) for name, folder in folders.items()
    }
    rows = []
    for key in rivals:
        items = {number: read(*key, number) for number in range(0, FRAMES, 7)}
        errors = [
            np.mean(np.square(item[camera].permute(1, 2, 0).numpy() - frames[number] / 255))
            for number, item in items.items()
            for camera, frames in originals.items()
        ]
        figures = (sizes[key[0]] / sizes[base[0]], -10 * math.log10(np.mean(errors)))
        milliseconds = f"{1000 * median(each[key] for each in rounds):.1f}"
        ratio = spread(each[base] / each[key] for each in rounds)
        rows.append([*key, f"{figures[0]:.2f}", f"{figures[1]:.1f}", milliseconds, ratio])
    headings = ["files", "reader", "size", "RGB PSNR", "ms a sample", "speed-up"]
    print_table(f"A frame from each of {len(originals)} cameras, through LeRobotDataset", headings, rows)


def _frames(video: Path) -> np.ndarray:
    """A short video runs backwards after its end."""
    with vidprep.open(video, size=SHAPE[:2]) as opened:
        there_and_back = [*range(len(opened)), *reversed(range(len(opened)))]
        return opened.get_batch(there_and_back[each % len(there_and_back)] for each in range(FRAMES))


def _record(originals: dict[str, np.ndarray], folder: Path) -> Path:
    from lerobot.datasets import LeRobotDataset

    feature = {"dtype": "video", "shape": SHAPE, "names": ["height", "width", "channels"]}
    features = {camera: dict(feature) for camera in originals}
    dataset = LeRobotDataset.create("bench/cameras", 30, features=features, root=folder)
    for number in range(FRAMES):
        dataset.add_frame(
            {"task": "look", **{camera: frames[number] for camera, frames in originals.items()}}
        )
    dataset.save_episode()
    dataset.finalize()
    return folder
