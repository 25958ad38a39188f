"""Clips in seconds, random strides, pattern functions, and the videos that are too short."""

from fractions import Fraction

import numpy as np
import pytest
import torch

from tests.clips import make_clip
from tests.hard_inputs import HARD_INPUTS
from tests.torch.samples import contents, shown
from tests.torch.shards import pack
from vidprep import UsageError, VidprepError, VidprepWarning, api
from vidprep.torch import Segment, VideoDataset, collate


def epochs(dataset, item=0, count=30):
    return [dataset.sample(item, epoch) for epoch in range(count)]


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Of 2 s at 24 fps, 1.5 s at 60 fps, and 0.5 s at 20 fps."""
    folder = tmp_path_factory.mktemp("mixed")
    make_clip(folder / "film" / "a.mp4", frames=48, rate=24)
    make_clip(folder / "game" / "b.mp4", frames=90, rate=60, size=(120, 160))
    make_clip(folder / "short" / "c.mp4", frames=10, rate=20)
    return folder


@pytest.mark.parametrize(("item", "stride", "last"), [(0, 4, 47), (1, 10, 89)])
def test_a_clip_at_a_rate_spans_the_same_time_in_every_video(mixed, item, stride, last):
    samples = epochs(VideoDataset(mixed, "clip:8@6fps"), item)
    for each in samples:
        assert each["frames"].diff().tolist() == [stride] * 7
        assert each["times"].diff().tolist() == pytest.approx([1 / 6] * 7)
        assert shown(each["video"]) == each["frames"].tolist()
    assert len({int(each["frames"][0]) for each in samples}) > 8
    views = VideoDataset(mixed, "clip:8@6fps", train=False, views=2)[item]["frames"]
    assert (views[0, 0], views[1, -1]) == (0, last)


def test_a_clip_at_a_rate_follows_a_variable_rate(hard_input):
    times = np.array(HARD_INPUTS["vfr_three_rates.mp4"].seconds)
    strides = set()
    for each in epochs(VideoDataset(hard_input("vfr_three_rates.mp4"), "clip:4@5fps")):
        instants = times[each["frames"][0]] + np.arange(4) / 5
        on_screen = [int(np.flatnonzero(times <= instant + 1e-6)[-1]) for instant in instants]
        assert (each["frames"].tolist(), each["length"]) == (on_screen, 4)
        strides.update(np.diff(on_screen))
    assert max(strides) >= 2 * min(strides)


def test_a_clock_in_milliseconds_drops_no_frame_at_the_videos_own_rate(hard_input):
    dataset = VideoDataset(
        hard_input("ntsc_rate_ms_timebase.mkv"), f"clip:12@{float(Fraction(30000, 1001))}fps"
    )
    assert all(each["frames"].diff().tolist() == [1] * 11 for each in epochs(dataset, count=15))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize("rate", ["30000/1001", "2997/100"])
def test_an_ntsc_rate_counts_as_the_whole_one(tmp_path, name, rate):
    path = make_clip(tmp_path / name, frames=40, rate=rate)
    for pattern, strides in {"clip:4@30fps": [1] * 3, "clip:12@10fps": [3] * 11}.items():
        for each in epochs(VideoDataset(path, pattern, size=16), count=4):
            assert each["frames"].diff().tolist() == strides
    assert VideoDataset(path, "clip:40@30fps", size=16, pad="skip")[0]["length"] == 40
    with pytest.raises(UsageError, match="leaves no video"):
        VideoDataset(path, "clip:41@30fps", pad="skip")


@pytest.mark.parametrize(("pad", "frames"), [(None, [0, 4, 8, 9, 9]), ("loop", [0, 4, 8, 2, 6])])
def test_a_clip_at_a_rate_is_padded(mixed, pad, frames):
    sample = VideoDataset(mixed, "clip:5@5fps", pad=pad)[2]
    assert (sample["frames"].tolist(), sample["length"]) == (frames, 3)


def test_a_clip_at_a_rate_stays_within_its_row(mixed, tmp_path):
    (tmp_path / "rows.csv").write_text(f"path,start,end\n{mixed}/film/a.mp4,0.5,1.5\n")
    frames = torch.stack(
        [each["frames"] for each in epochs(VideoDataset(tmp_path / "rows.csv", "clip:6@6fps"))]
    )
    assert (frames.min(), frames.max()) == (12, 35)


@pytest.mark.parametrize(("item", "strides", "middle"), [(0, {2, 3, 4, 5, 6}, 4), (2, {2, 3}, 3)])
def test_a_stride_is_drawn_among_those_that_fit(mixed, item, strides, middle):
    samples = epochs(VideoDataset(mixed, "clip:4x2-6", size=16), item)
    assert {tuple(each["frames"].diff().tolist()) for each in samples} == {(each,) * 3 for each in strides}
    fixed = VideoDataset(mixed, "clip:4x2-6", train=False)[item]
    assert fixed["frames"].diff().tolist() == [middle] * 3


def test_a_function_chooses_within_the_row(mixed, tmp_path):
    (tmp_path / "rows.csv").write_text(f"path,start,end,peak\n{mixed}/film/a.mp4,0.5,1.5,1.0\n")

    def from_the_peak(segment: Segment):
        assert (segment.frame_count, segment.duration, segment.train) == (24, 1, True)
        return [segment.times.searchsorted(segment.row["peak"]), segment.rng.integers(segment.frame_count), 0]

    dataset = VideoDataset(tmp_path / "rows.csv", from_the_peak)
    samples = epochs(dataset, count=8)
    for each in samples:
        assert shown(each["video"]) == each["frames"].tolist()
        assert each["frames"][::2].tolist() == [24, 12]
    assert len({int(each["frames"][1]) for each in samples}) > 3
    assert contents(epochs(dataset, count=8)) == contents(samples)


def test_a_function_gives_views_padding_and_differing_lengths(mixed):
    views = VideoDataset(mixed, lambda segment: [segment.view, segment.view_count], train=False, views=3)
    assert views[0]["frames"].tolist() == [[0, 3], [1, 3], [2, 3]]
    padded = VideoDataset(mixed, lambda _: torch.arange(8, 12), pad="loop")[2]
    assert (padded["frames"].tolist(), padded["length"]) == ([8, 9, 0, 1], 2)
    uneven = VideoDataset(mixed, lambda segment: range(0, segment.frame_count, 24))
    batch = collate(uneven.__getitems__([2, 0]))
    assert (shown(batch["video"]), batch["length"].tolist()) == ([0, 0, 0, 24], [1, 2])


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        ([48], "chose frame 48; return numbers from 0 to 47, or give pad="),
        ([-1], "chose frame -1"),
        (np.linspace(0, 4, 2), r"returned \[0.0, 4.0\].*as integers"),
        (np.array([True, False]), "as integers"),
        ([], "one or more"),
        (None, "returned None"),
    ],
)
def test_a_functions_bad_choice_is_an_error(mixed, chosen, message):
    with pytest.raises(UsageError, match=f"a.mp4: the pattern function.*{message}"):
        VideoDataset(mixed, lambda _: chosen)[0]


@pytest.mark.parametrize(
    ("pattern", "options", "labels"),
    [
        ("clip:4x3", {}, [0, 1, 2]),
        ("clip:2x10", {}, [0, 1]),
        ("clip:4x3-40", {}, [0, 1, 2]),
        ("clip:2x48", {"clips": 2}, [1, 1]),
        ("clip:3@2fps", {}, [0, 1]),
        ("clip:4@2fps", {}, [0]),
        ("uniform:10", {}, [0, 1, 2]),
        ("uniform:10", {"clips": 2}, [0, 0, 1, 1]),
        ("uniform:20", {"clips": "0.5s"}, [1, 1, 1]),
    ],
)
def test_skip_leaves_out_what_would_be_padded(mixed, tmp_path, pattern, options, labels):
    for source in (mixed, pack(mixed, tmp_path)):
        dataset = VideoDataset(source, pattern, pad="skip", size=16, **options)
        assert dataset.labels.tolist() == [each["label"] for each in dataset] == labels
        assert all(each["length"] == len(each["frames"]) for each in dataset)


def test_skip_goes_by_the_true_times_of_a_variable_rate(hard_input):
    path = str(hard_input("vfr_three_rates.mp4"))  # a second each at 50, 10 and 25 fps
    rows = [{"path": path, "start": 0, "end": 0.4}, {"path": path, "start": 1, "end": 2}]
    assert VideoDataset(rows).durations.tolist() == pytest.approx([0.4, 1])
    (kept,) = VideoDataset(rows, "clip:2@2fps", pad="skip")
    assert kept["times"].diff().tolist() == pytest.approx([0.5])
    assert len(VideoDataset(rows[1:], clips="0.2s")) == 2  # as released: 10 frames at 28.5 a second


def test_skip_warns_where_a_shards_estimate_misled_it(hard_input, tmp_path):
    (tmp_path / "rows.csv").write_text(f"path,start,end\n{hard_input('vfr_three_rates.mp4')},0,0.4\n")
    api.pack(manifest=tmp_path / "rows.csv", output=tmp_path / "shards")
    with pytest.warns(VidprepWarning, match="padded despite pad='skip'"):
        assert VideoDataset(tmp_path / "shards", "clip:2@2fps", pad="skip")[0]["length"] == 1


def test_skip_does_not_hide_an_unreadable_video(mixed, hard_input):
    dataset = VideoDataset([mixed / "short" / "c.mp4", hard_input("html_page.mp4")], "clip:16", pad="skip")
    assert dataset.lengths.tolist() == [0]
    with pytest.raises(VidprepError, match="web page"):
        dataset[0]


def test_labels_lengths_and_sizes_decode_nothing(mixed, tmp_path, monkeypatch):
    datasets = [VideoDataset(source, size=16, clips=2) for source in (mixed, pack(mixed, tmp_path))]
    monkeypatch.setattr("vidprep.read.cursor.Cursor.read", None)
    for dataset in datasets:
        assert dataset.labels.tolist() == [0, 0, 1, 1, 2, 2]
        assert dataset.lengths[::2].tolist() == [48, 90, 10]
        assert dataset.durations[::2].tolist() == [2, 1.5, 0.5]
        assert dataset.sizes[::2].tolist() == [[120, 160], [160, 120], [120, 160]]
