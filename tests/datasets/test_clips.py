"""A clip costs the same in a long video as in a short one. Work is counted in index pages and in bytes."""

import contextlib
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest

import vidprep
from tests.clips import ffmpeg, make_clip
from vidprep.datasets.clips import frames_in, parse_segmenting, split
from vidprep.datasets.manifests import Span
from vidprep.encode.library import load_profile
from vidprep.encode.program import settle_encoder
from vidprep.encode.timeline import plan_timeline
from vidprep.encode.video import Encoding, VideoEncoder
from vidprep.index import file_format
from vidprep.index.lookup import save_index
from vidprep.index.scan import scan_fully
from vidprep.read import sources
from vidprep.read.video import index_behind
from vidprep.torch import VideoDataset, sampling

FRAMES = 64 * 256  # 64 pages of the index
SPAN = Span(Fraction(400), Fraction(402), "seconds")


@pytest.fixture(scope="module")
def long_video(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    short = make_clip(folder / "short.mp4", "-g", 16, "-sc_threshold", 0, "-bf", 0, frames=256, size=(64, 48))
    ffmpeg("-stream_loop", 63, "-i", short, "-c", "copy", path := folder / "long.mp4")
    with sources.watched_source(str(path), lambda: None) as source:
        save_index(scan_fully(source), source)
    return path


@pytest.fixture
def pages_read(monkeypatch):
    pages, real = [], file_format.FramePage
    monkeypatch.setattr(file_format, "FramePage", lambda *given: pages.append(given[1]) or real(*given))
    return pages


def cut(index):
    clips = split(frames_in(SPAN, index, "long.mp4"), parse_segmenting("1s", None, None), index)
    assert clips == [range(10000, 10025), range(10025, 10050)]
    assert list(plan_timeline(index, Fraction(5), clips[1]).source_frames) == list(range(10025, 10050, 5))
    assert plan_timeline(index, None, clips[0]).duration_seconds == 1


def test_cutting_reads_only_the_pages_of_a_binary_search(long_video, pages_read):
    with vidprep.open(long_video) as video:
        cut(index_behind(video))
    assert 0 < len(pages_read) <= 8


def test_cutting_copies_no_timestamps_but_the_clips(long_video):
    with vidprep.open(long_video.read_bytes()) as video:  # which has no stored index
        tracemalloc.start()
        cut(index_behind(video))
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak_bytes < 4 * FRAMES  # a timestamp has 8 bytes


@pytest.mark.parametrize(
    ("pattern", "is_cut"),
    [("clip:4@5fps", True), ("clip:4@5fps", False), ("fps:2", True), (lambda segment: [0], True)],
)
def test_a_sample_reads_few_pages(long_video, pages_read, pattern, is_cut):
    row = {"path": str(long_video)} | ({"start": 400, "end": 402} if is_cut else {})
    VideoDataset([row], pattern)[0]
    assert 0 < len(pages_read) <= 16


def test_searching_the_index_finds_what_the_list_of_times_does(long_video, monkeypatch):
    def frames():
        dataset = VideoDataset(long_video, "clip:4@7fps", clips=5)
        return [dataset[item]["frames"].tolist() for item in range(5)]

    searched = frames()
    monkeypatch.setattr(sampling, "_MAX_LISTED_TIMES", FRAMES)
    assert frames() == searched
    with vidprep.open(long_video) as video:
        assert video.frames_at([[0, 0.039], [400, video.duration - 0.001]]).tolist() == [
            [0, 0],
            [10000, FRAMES - 1],
        ]
        assert np.array_equal(video[10000], video.get_at(400.01))
        assert index_behind(video).keyframes_in(range(10000, 10032)) == [10000, 10016]


def test_the_sound_is_probed_once_for_all_clips(tmp_path, monkeypatch):
    path = make_clip(tmp_path / "a.mp4", "-f", "lavfi", "-i", "sine=d=1", frames=25)
    opened, real = [], sources.convertible_tracks
    monkeypatch.setattr(
        sources, "convertible_tracks", lambda *given, **more: opened.append(1) or real(*given, **more)
    )
    encoding = Encoding(*settle_encoder(load_profile("train-compact", {"audio": "aac"}), None))
    with (
        sources.watched_source(str(path), lambda: None) as source,
        contextlib.closing(scan_fully(source)) as index,
    ):
        for first in range(5):
            timeline = plan_timeline(index, frames=range(first, first + 5))
            assert VideoEncoder(source, index, timeline, encoding).encode.audio.tracks == {0: "aac"}
    assert len(opened) == 1
