"""What is decoded, and how often."""

import random

import pytest

import vidprep
from tests.clips import make_clip, numbers_in
from tests.hard_inputs import X265
from tests.read.exactness import linear_digests, read_digests
from vidprep.index.base import CODED
from vidprep.index.scan import scan_fully
from vidprep.media.decode import Decoder
from vidprep.read.cursor import Cursor
from vidprep.read.plan import cost_of, join_runs, needed_positions, plan_runs
from vidprep.storage.source import LocalFile

FLAT_GOP_17 = ("-x264-params", "keyint=17:scenecut=0:bframes=7:b-adapt=0:b-pyramid=none")
LAYOUTS = {
    "h264": FLAT_GOP_17,
    "h264-open": ("-x264-params", "keyint=16:scenecut=0:b-adapt=0:open-gop=1"),
    "h264-long": ("-x264-params", "keyint=250:scenecut=0:b-adapt=0"),
    "hevc": ("-c:v", "libx265", "-preset", "ultrafast", "-x265-params", f"{X265}:keyint=16:b-adapt=0"),
    "av1": ("-c:v", "libsvtav1", "-preset", 12, "-g", 32),
}


@pytest.fixture(scope="module", params=LAYOUTS)
def source(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("layout") / "clip.mp4"
    return LocalFile(make_clip(path, *LAYOUTS[request.param], frames=102, size=(96, 64)))


@pytest.fixture
def fed(monkeypatch):
    """The position of each picture that any decoder is given."""
    positions, decode = [], Decoder.decode
    monkeypatch.setattr(
        Decoder,
        "decode",
        lambda self, data, tag, *rest: positions.append(tag) or decode(self, data, tag, *rest),
    )
    return positions


def test_cost_is_what_the_decoder_is_fed(source, fed):
    index, rng = scan_fully(source), random.Random(0)
    for _ in range(30):
        numbers = rng.choices(range(102), k=rng.choice([1, 2, 8]))
        fed.clear()
        with vidprep.open(source.name) as video:
            cost = video.cost(numbers)
            assert fed == []
            assert numbers_in(video.get_batch(numbers)) == numbers
        pictures = [index.picture(each) for each in fed]
        assert len(set(fed)) == len(fed)
        assert cost.pictures == sum(bool(each.flags & CODED) for each in pictures)
        assert cost.bytes == sum(each.size_bytes for each in pictures)


# Keyframes that are not IDR pictures, yet have no leading pictures, look closed in the index.
STRIDED_LAYOUTS = LAYOUTS | {
    "h264-recovery-points": ("-x264-params", "keyint=5:scenecut=0:bframes=0:ref=3:open-gop=1"),
    "h264-pyramid": ("-x264-params", "keyint=9:scenecut=0:b-adapt=0:open-gop=1"),
    "h264-intra": ("-g", 1),
    "hevc-cra": ("-c:v", "libx265", "-preset", "ultrafast", "-x265-params", f"{X265}:keyint=3:bframes=0"),
}


@pytest.mark.parametrize("layout", STRIDED_LAYOUTS)
def test_a_clip_across_gops_is_exact_at_the_first_attempt(tmp_path, layout):
    path = make_clip(tmp_path / "clip.mp4", *STRIDED_LAYOUTS[layout], frames=72, size=(96, 64))
    source, expected = LocalFile(path), linear_digests(path)
    index = scan_fully(source)
    for stride in range(2, 10):
        for first in range(stride):
            cursor, numbers = Cursor(source, index), list(range(first, 72, stride))
            assert read_digests(cursor, numbers) == [expected[each] for each in numbers]
            assert cursor.pictures_fed == len(_planned(index, numbers))


def _planned(index, numbers):
    runs = plan_runs(index, numbers)
    return [each for run in runs for each in needed_positions(index, run.root, run.targets.values())]


def test_runs_are_joined_only_across_unreferenced_pictures(tmp_path):
    index = scan_fully(LocalFile(make_clip(tmp_path / "clip.mp4", *FLAT_GOP_17, frames=68)))

    def roots(numbers):
        return [run.root for run in join_runs(index, plan_runs(index, numbers))]

    assert roots(range(0, 64, 4)) == [0]
    assert roots([16, 17]) == [0]
    assert roots([7, 17]) == [0, 17]  # the second P-frame lies between them
    assert roots([16, 34]) == [0, 34]


def test_a_loop_decodes_each_picture_once(source, fed):
    assert numbers_in(vidprep.open(source.name)) == list(range(102))
    assert fed == list(range(scan_fully(source).info.picture_count))


@pytest.mark.parametrize("batch", [1, 8])
@pytest.mark.parametrize("stride", [1, 3])
def test_reading_forwards_goes_on_from_where_it_is(source, stride, batch):
    index, numbers = scan_fully(source), list(range(0, 102, stride))
    cursor = Cursor(source, index)
    for first in range(0, len(numbers), batch):
        read_digests(cursor, numbers[first : first + batch])
    # The first read cannot know that more will follow.
    first_read = cost_of(index, numbers[:batch]).pictures
    assert cursor.pictures_fed <= index.info.picture_count + 2 * first_read


def test_stream_repeats_and_skips_frames(source):
    numbers = [0, 0, 1, 5, 5, 5, 60, 61, 101, 101]
    frames = Cursor(source, scan_fully(source)).stream(numbers)
    assert numbers_in(frame.to_ndarray(format="rgb24") for frame in frames) == numbers


def test_a_flat_gop_needs_at_most_four_pictures(tmp_path):
    index = scan_fully(LocalFile(make_clip(tmp_path / "clip.mp4", *FLAT_GOP_17, frames=34)))
    gop = [1, *[3] * 7, 2, *[4] * 7, 3]
    assert [cost_of(index, [number]).pictures for number in range(34)] == gop * 2
    assert index.costs() == (4, sum(gop) / 17)
    assert cost_of(index, [1, 2, 3]).pictures == 5


def test_a_false_keyframe_flag_is_not_believed(tmp_path):
    path = make_clip(tmp_path / "clip.mp4", "-c:v", "mpeg4", "-bf", 2, "-g", 30, frames=60)
    expected = linear_digests(path)
    path.write_bytes(path.read_bytes().replace(b"stss", b"free"))  # now every packet claims to be a keyframe
    source = LocalFile(path)
    index = scan_fully(source)
    assert [read_digests(Cursor(source, index), [number])[0] for number in range(60)] == expected


@pytest.mark.parametrize("suffix", ["ts", "mpg", "ogv"])
def test_far_reads_through_a_demuxer_are_exact(tmp_path, suffix):
    path = make_clip(
        tmp_path / f"clip.{suffix}",
        "-c:v",
        "libtheora" if suffix == "ogv" else "mpeg2video",
        "-g",
        12,
        "-q:v",
        6,
        frames=400,
        size=(96, 64),
    )
    video, numbers = vidprep.open(path), [399, 100, 250, 0, 330, 70]
    assert numbers_in(video[number] for number in numbers) == numbers


def test_an_open_reader_goes_on_in_a_long_gop_and_only_a_few_wait(tmp_path, fed):
    path = make_clip(tmp_path / "clip.mp4", *LAYOUTS["h264-long"], frames=102, size=(96, 64))
    videos, went_on = [vidprep.open(path) for _ in range(12)], 0
    for video in videos:
        assert numbers_in([video[90], video[20]]) == [90, 20]
    for video in videos:
        fed.clear()
        assert numbers_in([video[45]]) == [45]
        went_on += 0 not in fed
    assert 1 <= went_on <= 8
    for video in videos:
        assert numbers_in([video[30], video[101], video[2]]) == [30, 101, 2]
        video.close()


def test_a_loop_gives_exactly_the_frames_before_changed_bytes(tmp_path):
    path = make_clip(tmp_path / "clip.mp4", "-g", 1, frames=60, size=(96, 64))
    index, data = scan_fully(LocalFile(path)), bytearray(path.read_bytes())
    data[index.picture(45).offset_bytes + 8] ^= 1
    path.write_bytes(data)
    frames = []
    with pytest.raises(vidprep.StaleIndexError):
        frames.extend(vidprep.Video(path, _index=index))
    assert numbers_in(frames) == list(range(45))
