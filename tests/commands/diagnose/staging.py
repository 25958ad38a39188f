"""Real bottlenecks, for the tests and for the benchmark that repeats them."""

import contextlib
import os
from typing import NamedTuple

import torch

from tests.clips import ffmpeg, make_clip
from tests.web import serving
from vidprep import api
from vidprep.read.pool import ReaderPool


def heavy(video):
    pixels = video.float()
    for _ in range(12):
        pixels = torch.nn.functional.avg_pool2d(pixels, 7, 1, 3)
    return pixels


class Stage(NamedTuple):
    bottleneck: str
    inputs: list
    options: dict


@contextlib.contextmanager
def staged(folder):
    (small,) = api.transcode(make_clip(folder / "a.mp4", frames=170, size=(320, 240)), folder / "prepared")
    long_gop = folder / "long.mp4"
    ffmpeg("-f", "lavfi", "-i", "testsrc2=size=1280x720:rate=30:duration=5", "-preset", "superfast", long_gop)
    # More than stay open, since a small video that is open costs no request.
    names = [f"{number}.mp4" for number in range(4 * ReaderPool.capacity)]
    for name in names:
        os.link(small.output, folder / name)
    with serving(folder, delay_seconds=0.03) as url:
        yield {
            "slow server": Stage("io", [f"{url}/{each}" for each in names], {"step_ms": 10}),
            "long GOP": Stage("decode", [long_gop], {"step_ms": 10, "size": 224}),
            "heavy transform": Stage("transform", [small.output], {"step_ms": 10, "transform": heavy}),
            "well fed": Stage("none", [small.output], {"step_ms": 400}),
        }
