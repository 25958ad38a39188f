"""Sizes, frame counts and metadata as video-language models want them."""

import numpy as np
import pytest
from transformers.video_utils import VideoMetadata

from tests.torch.samples import shown
from vidprep.errors import UsageError, VidprepWarning
from vidprep.read.patterns import parse_pattern
from vidprep.torch import VideoDataset, collate, processor_inputs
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


def test_a_processor_gets_each_sample_without_padding_at_its_true_times(prepared, hard_input):
    rows = [
        {"path": f"{prepared}/a.mp4", "average_fps": 7},
        {"path": str(hard_input("vfr_three_rates.mp4")), "average_fps": 7},
        {"path": f"{prepared}/a.mp4", "start": 1.0, "end": 3.0, "average_fps": 7},
    ]
    samples = list(VideoDataset(rows, "fps:2", train=False))
    inputs = processor_inputs(collate(samples))
    assert inputs["video_metadata"] == processor_inputs(samples)["video_metadata"]
    assert inputs["video_metadata"][:1] == processor_inputs(samples[0])["video_metadata"]
    assert [each["fps"] for each in inputs["video_metadata"]] == [25, 1000, 25]
    assert inputs["video_metadata"][0]["total_num_frames"] == 100
    for sample, video, fields in zip(samples, inputs["videos"], inputs["video_metadata"], strict=True):
        assert shown(video) == sample["frames"].tolist()
        assert np.allclose(VideoMetadata(**fields).timestamps, sample["times"], atol=0.001)
        assert VideoMetadata(**fields).sampled_fps == pytest.approx(2, rel=0.15)


def test_a_clip_keeps_its_own_rate(prepared):
    (fields,) = processor_inputs(VideoDataset(prepared, "clip:4x5")[0])["video_metadata"]
    assert VideoMetadata(**fields).sampled_fps == pytest.approx(5)
    with pytest.raises(UsageError, match="repeats"):
        processor_inputs(VideoDataset(prepared, "clip:4x5", repeats=2)[0])


def test_an_omni_processor_gets_unpadded_sound_and_one_rate(hard_input):
    paths = [hard_input(name) for name in ("audio_longer_than_video.mp4", "audio_starts_late.mkv")]
    samples = list(VideoDataset(paths, "fps:5", audio=8000, audio_channels=2))
    inputs = processor_inputs(collate(samples))
    assert (inputs["fps"], inputs["sampling_rate"]) == (pytest.approx(5), 8000)
    for audio, sample in zip(inputs["audio"], samples, strict=True):
        assert np.array_equal(audio, sample["audio"].mean(0))
    with pytest.warns(VidprepWarning, match="from their sound"):
        processor_inputs(list(VideoDataset(paths, "uniform:8", audio=8000, train=False)))
