import random

import pytest

from vidprep import UsageError
from vidprep.read.patterns import parse_pattern


def samples(text, frame_count, seconds=10.0):
    rng = random.Random(0)
    return [parse_pattern(text).sample(frame_count, seconds, rng) for _ in range(300)]


@pytest.mark.parametrize(
    "text", ["frame", "clip:8x4", "uniform:8", "fps:2,max=768", "fps:0.5", "clip:16x2-8", "clip:16@7.5fps"]
)
def test_a_pattern_prints_as_it_is_written(text):
    assert str(parse_pattern(text)) == text


def test_case_spaces_and_a_missing_stride_are_forgiven():
    assert str(parse_pattern(" Clip: 16 ")) == "clip:16x1"


@pytest.mark.parametrize(
    "text",
    ["", "frames", "clip", "clip:0x4", "clip:8x0", "uniform:-1", "fps:0", "fps:2,max=", "clip:" + "9" * 400],
)
def test_a_misspelt_pattern_gets_examples(text):
    with pytest.raises(UsageError, match="write frame, clip:8x4"):
        parse_pattern(text)


def test_every_frame_and_every_clip_can_be_drawn():
    assert {tuple(each) for each in samples("frame", 3)} == {(0,), (1,), (2,)}
    assert {tuple(each) for each in samples("clip:3x4", 11)} == {(0, 4, 8), (1, 5, 9), (2, 6, 10)}


def test_a_clip_longer_than_the_video_repeats_the_last_frame():
    assert samples("clip:4x4", 6)[0] == [0, 4, 5, 5]


def test_uniform_takes_a_frame_from_each_segment():
    columns = [set(column) for column in zip(*samples("uniform:4", 12), strict=True)]
    assert columns == [{0, 1, 2}, {3, 4, 5}, {6, 7, 8}, {9, 10, 11}]


def test_a_limit_thins_a_rate_out():
    assert samples("fps:1", 100, 4)[0] == [0, 25, 50, 75]
    assert samples("fps:5,max=2", 100, 4)[0] == [0, 50]


def test_a_rate_holds_when_the_video_ends_between_samples():
    assert samples("fps:1", 110, 4.4)[0] == [0, 25, 50, 75, 100]


def test_a_rate_above_the_videos_own_gives_each_frame_once():
    assert samples("fps:100", 5, 1)[0] == samples("fps:100,max=50", 5, 1)[0] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("text", ["clip:8@0fps", "clip:8@8", "clip:8x2@8fps", "clip:8x2-", "clip:8x0-2"])
def test_a_misspelt_rate_or_range_gets_examples(text):
    with pytest.raises(UsageError, match="clip:16x2-8, clip:16@8fps"):
        parse_pattern(text)


def test_a_range_of_strides_is_ordered_and_one_of_a_single_stride_is_that_stride():
    assert parse_pattern("clip:8x4-4") == parse_pattern("clip:8x4")
    with pytest.raises(UsageError, match="write clip:8x2-4"):
        parse_pattern("clip:8x4-2")


@pytest.mark.parametrize(("frame_count", "strides"), [(100, {2, 3, 4, 5}), (10, {2, 3}), (4, {2})])
def test_a_stride_is_drawn_from_those_that_fit(frame_count, strides):
    assert {each[1] - each[0] for each in samples("clip:4x2-5", frame_count)} == strides


def test_a_clip_at_a_rate_takes_its_stride_from_the_video():
    assert {tuple(each) for each in samples("clip:3@10fps", 7, 7 / 25)} == {(0, 2, 5), (1, 3, 6)}
