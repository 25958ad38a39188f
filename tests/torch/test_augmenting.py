"""Random resized crops, short-side jitter and repeats; and the options that cannot go together."""

import random
import re

import numpy as np
import pytest
import torch
from torch.nn.functional import interpolate

import vidprep
from tests.torch.samples import contents
from tests.torch.shards import pack
from tests.web import serving
from vidprep.read.cursor import Cursor
from vidprep.torch import VideoDataset, loader, settings
from vidprep.torch.cropping import Frame

RECIPES = [
    {"pattern": "clip:3@8fps", "size": 48, "scale": (0.3, 1.0), "flip": True, "repeats": 2},
    {"pattern": "clip:3x2-8", "size": 48, "short_side": (56, 80), "flip": True, "pad": "skip"},
]


def psnr_to_source(sample, view=...):
    """Against what the sample says that it shows, resized as torchvision does."""
    top, left, height, width = sample["crop_box"][view].tolist()
    with vidprep.open(sample["path"]) as video:
        frames = torch.from_numpy(video.get_batch(sample["frames"][view], channels_first=True)).float()
    got = sample["video"][view]
    assert 0 <= top < top + height <= frames.shape[-2]
    assert 0 <= left < left + width <= frames.shape[-1]
    box = frames[..., top : top + height, left : left + width]
    wanted = interpolate(box, got.shape[-2:], mode="bilinear", antialias=True)
    wanted = wanted.flip(-1) if torch.as_tensor(sample["flipped"])[view] else wanted
    return float(10 * torch.log10(255**2 / (got - wanted).square().mean()))


@pytest.mark.parametrize(
    "name", ["baseline_cfr.mp4", "rotate_90.mp4", "sar_4_3_rotate_90.mp4", "odd_161x121.webm"]
)
@pytest.mark.parametrize("size", [64, (150, 90)])
def test_a_random_resized_crop_shows_its_box_of_the_upright_source(hard_input, name, size):
    dataset = VideoDataset(hard_input(name), "clip:2", size=size, scale=(0.2, 1.0), flip=True)
    samples = [dataset.sample(0, epoch) for epoch in range(8)]
    assert {each["video"].shape[-2:] for each in samples} == {(64, 64) if size == 64 else size}
    assert min(map(psnr_to_source, samples)) > 42
    assert {each["flipped"] for each in samples} == {False, True}
    assert len({tuple(each["crop_box"].tolist()) for each in samples}) == 8


# The 10th, 50th and 90th percentiles of top, left, height and width, in 40,000 draws of torchvision 0.29.
@pytest.mark.parametrize(
    ("size", "scale", "ratio", "percentiles"),
    [
        ((360, 640), (0.3, 1.0), None, [[1, 17, 59], [29, 146, 286], [265, 315, 352], [265, 326, 413]]),
        ((640, 360), None, (0.5, 2.0), [[19, 132, 334], [3, 34, 120], [167, 306, 522], [167, 269, 343]]),
        ((100, 900), (0.9, 1.0), None, [[0, 0, 0], [383, 383, 383], [100, 100, 100], [133, 133, 133]]),
    ],
)
def test_boxes_are_distributed_as_torchvisions(size, scale, ratio, percentiles):
    cropping, rng = settings.cropping(224, None, scale, ratio, None, False, True), random.Random(0)
    boxes = [cropping.place(Frame("", size, 1, size), cropping.draw(rng)).source_box for _ in range(10_000)]
    found = np.percentile(boxes, [10, 50, 90], axis=0).T
    assert found == pytest.approx(np.array(percentiles), abs=2, rel=0.02)


def test_the_ratio_is_as_displayed(hard_input):
    sample = VideoDataset(hard_input("sar_4_3.mp4"), size=32, scale=(0.25, 0.25), ratio=(1, 1))[0]
    assert sample["crop_box"][2:].tolist() == [80, 60]


def test_short_side_jitter_resizes_and_then_crops(prepared):
    dataset = VideoDataset(prepared, size=30, short_side=(30, 60), flip=True)
    samples = [dataset.sample(0, epoch) for epoch in range(150)]
    sides = {round(30 * 120 / int(each["crop_box"][2])) for each in samples}
    assert (min(sides), max(sides)) == (30, 60)
    halved = VideoDataset(prepared, size=40, short_side=60, flip=True)  # whose box has whole pixels
    for each in (halved.sample(0, epoch) for epoch in range(6)):
        top, left, height, width = (each["crop_box"] // 2).tolist()
        with vidprep.open(each["path"], size=60) as video:
            crop = (top, left, height, width)
            wanted = video.get_batch(each["frames"], crop=crop, flip=each["flipped"], channels_first=True)
        assert (each["video"].numpy() == wanted).all()


@pytest.mark.parametrize(
    ("options", "boxes"),
    [
        ({}, [0, 0, 120, 160]),
        ({"size": 60, "scale": (0.3, 1.0)}, [0, 20, 120, 120]),
        ({"size": 30, "short_side": (60, 90)}, [30, 50, 60, 60]),
        ({"size": 60, "views": (1, 3)}, [[0, left, 120, 120] for left in (0, 20, 40)]),
    ],
)
def test_evaluation_has_fixed_boxes(prepared, options, boxes):
    sample = VideoDataset(prepared, train=False, flip=True, **options)[0]
    assert (sample["crop_box"].tolist(), sample["crop_box"].dtype) == (boxes, torch.int64)
    assert not torch.as_tensor(sample["flipped"]).any()


def test_repeats_are_augmented_apart_from_one_decode(prepared, monkeypatch):
    reads, read = [], Cursor.read
    monkeypatch.setattr(Cursor, "read", lambda *given, **options: reads.append(1) or read(*given, **options))
    options = {"size": 32, "scale": (0.3, 1.0), "flip": True, "repeats": 3}
    sample = VideoDataset(prepared, "clip:2x4", **options)[0]
    assert (len(reads), sample["video"].shape, sample["flipped"].shape) == (1, (3, 2, 3, 32, 32), (3,))
    assert (len(sample["frames"].unique(dim=0)), len(sample["crop_box"].unique(dim=0))) == (1, 3)
    assert min(psnr_to_source(sample, view) for view in range(3)) > 42
    noisy = VideoDataset(prepared, "clip:2x4", transform=lambda video: torch.rand(len(video)), **options)[0]
    assert noisy["video"].shape == (3, 2)
    assert len(noisy["video"].unique()) == 6


def test_cameras_come_after_repeats_and_share_their_crops(prepared):
    options = {"size": 32, "scale": (0.3, 1.0), "repeats": 2, "cameras": "folder", "subset": "train"}
    sample = VideoDataset(prepared, "clip:4", **options)[0]
    assert (sample["video"].shape, sample["crop_box"].shape) == ((2, 3, 4, 3, 32, 32), (2, 3, 4))
    assert [len(each.unique(dim=0)) for each in sample["crop_box"]] == [1, 1]
    assert psnr_to_source(sample | {"path": sample["path"][2]}, (1, 2)) > 42


def test_a_column_keeps_its_name(prepared, tmp_path):
    (tmp_path / "rows.csv").write_text(f"path,flipped,crop_box\n{prepared}/a.mp4,mine,too\n")
    sample = VideoDataset(tmp_path / "rows.csv")[0]
    assert (sample["flipped"], sample["crop_box"]) == ("mine", "too")
    assert (sample["sample_flipped"], sample["sample_crop_box"].tolist()) == (False, [0, 0, 120, 160])


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_is_the_same_from_shards_stores_the_cache_and_workers(prepared, tmp_path, recipe):
    wanted = contents(VideoDataset(prepared, **recipe))
    cached = VideoDataset(prepared, cache="20MB", **recipe)
    assert contents(cached) == contents(cached) == wanted
    assert cached.stats().hit_rate == 0.5
    assert contents(VideoDataset(prepared, channels_last=True, **recipe)) == wanted
    with serving(pack(prepared, tmp_path / "shards").parent) as url:
        assert contents(VideoDataset(f"{url}/shards/", **recipe).__getitems__(range(4))) == wanted
    alone, workers = (loader(VideoDataset(prepared, **recipe), 2, num_workers=count) for count in (0, 2))
    assert contents(workers) == contents(alone)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": (0.3, 1)}, "scale=(0.3, 1): a random resized crop goes straight to its size; give size="),
        ({"size": 64, "crop": 32, "ratio": (1, 2)}, "size=64, crop=32, ratio=(1, 2): a random resized crop"),
        ({"size": 64, "scale": (256, 320)}, "for sides in pixels, give short_side="),
        ({"size": 64, "scale": (1.0, 0.3)}, "scale=(1.0, 0.3) is not valid"),
        ({"size": 64, "scale": 0.5}, "scale=0.5 is not valid"),
        ({"size": 64, "ratio": (0, 1)}, "ratio=(0, 1) is not valid"),
        ({"size": 64, "ratio": (1, 1), "short_side": 80}, "size=64, ratio=(1, 1), short_side=80: a random"),
        ({"short_side": (64, 80)}, "short_side=(64, 80): short-side jitter resizes and then crops"),
        ({"size": 64, "short_side": (80, 70)}, "short_side=(80, 70) is backwards; give (70, 80)"),
        ({"crop": 64, "short_side": (48, 80)}, "crop=64, short_side=(48, 80): a sample does not fit"),
        ({"size": 32, "crop": 64}, "size=32, crop=64: the crop does not fit"),
        ({"size": (32, 32), "train": False, "views": (1, 3)}, "whole frame 3 times with size=(32, 32);"),
        ({"repeats": 2, "train": False}, "repeats=2 are random augmentations; with train=False, give views="),
        ({"repeats": 0}, "repeats=0 is not valid"),
        ({"pattern": "clip:8x8-2"}, "write clip:8x2-8"),
        ({"pattern": lambda: [0]}, "it is called with one argument, a Segment"),
        ({"pattern": lambda _: [0], "pad": "skip"}, "pad='skip' cannot tell how many frames"),
        ({"pattern": "clip:64x4", "pad": "skip"}, "pad='skip' leaves no video for clip:64x4"),
        ({"transform": [torch.neg]}, "give one function, such as a Compose"),
        ({"channels_last": "yes"}, "channels_last='yes' is not valid"),
    ],
)
def test_an_impossible_option_is_refused_at_once(prepared, options, message):
    with pytest.raises(vidprep.UsageError, match=re.escape(message)):
        VideoDataset(prepared, **options)


def test_a_frame_that_is_too_small_names_the_options_that_were_given(prepared):
    with pytest.raises(vidprep.UsageError, match="only 120 high and 160 wide, too small for crop=130;"):
        VideoDataset(prepared, crop=130)[0]
