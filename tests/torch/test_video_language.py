"""Sizes, frame counts and metadata as video-language models want them."""

import pytest

from tests.torch.samples import shown
from vidprep.errors import UsageError
from vidprep.read.patterns import parse_pattern
from vidprep.torch import VideoDataset, collate
from vidprep.torch.cropping import PixelBudget


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({"max_pixels": 4800}, (60, 80)),
        ({"max_pixels": 10**6}, (120, 160)),
        ({"multiple_of": 32}, (128, 160)),
        ({"max_pixels": 120 * 160, "multiple_of": 32}, (96, 160)),
        ({"max_pixels": 8000, "multiple_of": 28, "crop": False, "cache": "1MB"}, (56, 84)),
    ],
)
def test_a_pixel_budget_keeps_the_whole_frame(prepared, options, size):
    sample = VideoDataset(prepared, "uniform:2", **options)[0]
    assert (sample["video"].shape, sample["crop_box"].tolist()) == ((2, 3, *size), [0, 0, 120, 160])


def test_a_pixel_budget_holds_for_a_thin_frame():
    assert PixelBudget(4096, 32).fit(10, 4000) == (32, 128)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_pixels": 5000, "size": 64}, "size=64"),
        ({"multiple_of": 32, "crop": 64}, "crop=64"),
        ({"max_pixels": 768, "multiple_of": 32}, "max_pixels=1024"),
        ({"multiple_of": 0}, "multiple_of=0"),
        ({"pattern": "fps:2,min=5,max=5,multiple=2"}, "max=6"),
        ({"pattern": "fps:2,min=4,min=6"}, "each once"),
        ({"pattern": "fps:2,multiple=0"}, "no read pattern"),
        ({"pattern": "fps:2,min=101", "pad": "skip"}, "leaves no video"),
    ],
)
def test_impossible_budgets_and_bounds_are_refused(prepared, options, cause):
    with pytest.raises(UsageError, match=cause):
        VideoDataset(prepared, **options)


@pytest.mark.parametrize(
    ("pattern", "frames"),
    [
        ("fps:1,min=4,max=768,multiple=2", [0, 25, 50, 75]),
        ("fps:0.25,min=5", [0, 20, 40, 60, 80]),
        ("fps:0.25,min=3,multiple=2", [0, 25, 50, 75]),
        ("fps:1.4,multiple=2", [0, 25, 50, 75]),
        ("fps:9,max=5,multiple=2", [0, 25, 50, 75]),
        ("fps:1,min=200", sorted([*range(100)] * 2)),
    ],
)
def test_a_bounded_count_is_spread_over_the_video(prepared, pattern, frames):
    sample = VideoDataset(prepared, pattern, train=False)[0]
    assert sample["frames"].tolist() == shown(sample["video"]) == frames
    assert parse_pattern(pattern).sample(100, 4.0, None) == frames
    assert len(VideoDataset(prepared, pattern)[0]["frames"]) == len(frames)
    assert str(parse_pattern(pattern)) == pattern


def test_the_rate_and_total_are_those_of_the_row(prepared):
    rows = [{"path": f"{prepared}/a.mp4", "start": 1.0, "end": end} for end in (2.0, 4.0)]
    batch = collate(list(VideoDataset(rows, "fps:2")))
    assert (batch["average_fps"].tolist(), batch["total_num_frames"].tolist()) == ([25, 25], [25, 75])
