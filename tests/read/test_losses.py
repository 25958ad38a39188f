"""After a lost packet, each frame equals the whole file's or raises, however it is read."""

import dataclasses
import os
import shutil

import numpy as np
import pytest

import vidprep
from tests.clips import ffmpeg, make_clip, numbers_in
from tests.hard_inputs import X265
from tests.read.dropping import outcomes, without
from tests.read.exactness import assert_skim_is_a_scan, linear_digests
from vidprep import api
from vidprep.bitstream.h264_headers import read_slices
from vidprep.bitstream.h264_losses import find_losses
from vidprep.bitstream.parser import Start
from vidprep.index.base import DAMAGED
from vidprep.index.damage import damaged_frames
from vidprep.index.forward import IndexView
from vidprep.index.lookup import save_index
from vidprep.index.scan import scan_fully
from vidprep.storage.source import LocalFile, MemoryBytes

pytestmark = pytest.mark.filterwarnings("ignore:.*interlaced")


def x264(parameters):
    return ("-x264-params", f"scenecut=0:b-adapt=0:{parameters}")


def x265(parameters):
    parameters = f"{X265}:scenecut=0:b-adapt=0:bframes=3:{parameters}"
    return ("-c:v", "libx265", "-preset", "ultrafast", "-x265-params", parameters)


def mpeg(codec, *arguments):
    return ("-c:v", codec, "-sc_threshold", 10**9, *arguments)


def clip(folder, arguments, frames, name="whole.mkv", first=0):
    return make_clip(folder / name, *arguments, frames=frames, size=(64, 64), first=first)


def read_after_dropping(whole, dropped, suffix):
    """The whole file's number for each frame, or None where it raises."""
    numbers = {digest: number for number, digest in enumerate(linear_digests(whole))}
    found = [each and numbers.get(each, "made up") for each in outcomes(without(whole, dropped, suffix))]
    sound = [each for each in found if each is not None]
    assert "made up" not in sound, (dropped, found)
    assert sound == sorted(set(sound)), (dropped, found)
    return found


VP9 = ("-c:v", "libvpx-vp9", "-cpu-used", 8)
#: The encoder, its GOP's length, and containers.
NUMBERED = {
    "h264": (x264("keyint=7"), 7, ["mp4", "h264"]),
    "h264-open": (x264("keyint=8:open-gop=1"), 8, ["mp4", "ts"]),
    "h264-interlaced": (x264("keyint=6:tff=1"), 6, ["ts"]),
    "h264-intra-refresh": (x264("keyint=6:intra-refresh=1:bframes=0"), 6, ["mkv"]),
    "hevc": (x265("keyint=7:open-gop=0"), 7, ["mp4", "hevc"]),
    "hevc-open": (x265("keyint=8"), 8, ["mkv", "ts"]),
    "hevc-short": (x265("keyint=3:bframes=0:open-gop=0:ref=3"), 3, ["mp4"]),
    "svt-av1": (("-c:v", "libsvtav1", "-preset", 12, "-g", 8), 8, ["mp4"]),
    "aom": (("-c:v", "libaom-av1", "-cpu-used", 8, "-usage", "realtime", "-g", 6), 6, ["mkv"]),
    "mpeg2": (mpeg("mpeg2video", "-g", 6, "-bf", 2), 6, ["ts", "m2v"]),
    "mpeg2-no-b": (mpeg("mpeg2video", "-g", 5), 5, ["mkv"]),
    "mpeg4": (mpeg("mpeg4", "-g", 6, "-bf", 2), 6, ["mp4"]),
}


@pytest.mark.parametrize("name", NUMBERED)
def test_each_packet_is_dropped_in_turn(tmp_path, name):
    arguments, gop, suffixes = NUMBERED[name]
    is_thorough = "VIDPREP_TEST_SEEDS" in os.environ
    count = (4 if is_thorough else 2) * gop + 3
    whole = clip(tmp_path, arguments, count, "whole.mp4")
    for suffix in suffixes:
        assert read_after_dropping(whole, (), suffix) == list(range(count))
        for position in range(1, count if is_thorough else gop + 3):
            found = read_after_dropping(whole, {position}, suffix)
            assert len(found) == count - 1, position
            assert found.count(None) <= 2 * gop + 1, position


@pytest.mark.parametrize(
    ("name", "suffix"), [("h264-open", "mp4"), ("hevc-open", "ts"), ("hevc", "mkv"), ("mpeg2", "ts")]
)
def test_a_stream_may_start_without_a_keyframe(tmp_path, name, suffix):
    arguments, gop, _ = NUMBERED[name]
    whole = clip(tmp_path, arguments, 3 * gop, "whole.mp4")
    assert read_after_dropping(whole, range(2), suffix) == list(range(gop, 3 * gop))


@pytest.mark.parametrize(
    ("arguments", "gop", "frames", "suffix"),
    [
        pytest.param(x264("keyint=17:bframes=0:ref=3"), 17, 22, "h264", id="references"),
        pytest.param(x264("keyint=17:bframes=0"), 17, 40, "mp4", id="times"),
        pytest.param(x264("keyint=32:bframes=1"), 32, 40, "h264", id="order"),
        pytest.param((*VP9, "-g", 6), 6, 15, "webm", id="vp9"),
        pytest.param(("-c:v", "libvpx", "-g", 6), 6, 15, "webm", id="vp8"),
        pytest.param(mpeg("mpeg4", "-g", 6), 6, 15, "avi", id="mpeg4"),
    ],
)
def test_a_lost_keyframe_that_leaves_no_gap_in_any_count(tmp_path, arguments, gop, frames, suffix):
    whole = clip(tmp_path, arguments, frames, "whole.webm" if suffix == "webm" else "whole.mp4")
    expected = [None if gop < each < 2 * gop else each for each in range(frames) if each != gop]
    assert read_after_dropping(whole, {gop}, suffix) == expected
    assert_skim_is_a_scan(without(whole, {gop}, suffix))


@pytest.mark.parametrize("arguments", [VP9, x264("bframes=0")], ids=["vp9", "h264"])
@pytest.mark.parametrize("skipped", ["eq(n,17)", "eq(n,20)", "not(mod(n,18))"])
def test_frames_that_were_never_encoded_are_no_loss(tmp_path, arguments, skipped):
    thinned = ("-vf", f"select='not({skipped})'", "-fps_mode", "passthrough", "-g", 17)
    assert damaged_frames(scan_fully(LocalFile(clip(tmp_path, (*arguments, *thinned), 60)))) == set()


@pytest.mark.parametrize(
    ("skipped", "frames"), [("eq(n,17)", 48), ("between(n,15,16)", 38)], ids=["as long as the rest", "midway"]
)
def test_a_short_recording_may_stall_in_its_first_gop(tmp_path, skipped, frames):
    thinned = ("-vf", f"select='not({skipped})'", "-fps_mode", "passthrough", "-g", 30)
    assert damaged_frames(scan_fully(LocalFile(clip(tmp_path, (*VP9, *thinned), frames)))) == set()


@pytest.mark.parametrize(("modification", "orphans"), [("0", {17, 18}), ("1 011 1 00100", set())])
def test_a_virtual_keyframe_just_after_frame_num_wraps_is_no_loss(modification, orphans):
    def nal(kind, fields):
        bits = fields.replace(" ", "").ljust(64, "1")
        return bytes([kind]) + int(bits, 2).to_bytes(8)

    sps = nal(0x67, "01000010 00000000 00011110 1 1 011 011 0 1 1 1")  # 4 bits of frame_num
    pps = nal(0x68, "1 1 00 1 010 1 0 00 1 1 1 000")  # two references by default
    headers = [nal(0x65, "1 011 1 0000")] + [nal(0x41, f"1 1 1 {n % 16:04b} 0 0 0") for n in range(1, 19)]
    headers[17] = nal(0x41, f"1 1 1 0001 1 1 {modification} 0")  # with one reference
    sets = b"".join(len(each).to_bytes(4) + each for each in (sps, pps))
    slices = list(read_slices(headers, [sets] * 19, 4))
    assert len(slices) == 19
    assert find_losses(slices, [Start.PROVEN] + [Start.NO] * 18).orphans == orphans


@pytest.mark.parametrize(
    "arguments", [x264("keyint=250:ref=3"), x265("temporal-layers=2")], ids=["h264", "hevc"]
)
def test_unreferenced_pictures_may_be_dropped(tmp_path, arguments):
    whole = clip(tmp_path, arguments, 73, "whole.mp4")
    disposable = [each for each in range(1, 73) if each % 4 in (0, 3)]
    for dropped in (*({each} for each in disposable), disposable):
        assert damaged_frames(scan_fully(without(whole, dropped, "mp4"))) == set(), dropped
    assert None not in read_after_dropping(whole, disposable, "mp4")


@pytest.mark.parametrize("name", ["h264-open", "hevc-open"])
def test_a_cut_may_drop_the_leading_pictures(tmp_path, name):
    whole = clip(tmp_path, NUMBERED[name][0], 20, "whole.mp4")
    assert read_after_dropping(whole, {*range(5), 6, 7, 8}, "mp4") == list(range(8, 20))


@pytest.mark.parametrize("suffix", ["mp4", "ts", "raw"])
@pytest.mark.parametrize("name", ["h264-open", "hevc-open"])
def test_parts_that_are_joined_at_an_open_gop(tmp_path, name, suffix):
    arguments, raw = NUMBERED[name][0], name[:4]
    first = clip(tmp_path, arguments, 22, "first.mp4")
    second = clip(tmp_path, arguments, 20, "second.mp4", first=100)
    if suffix == "mp4":
        ffmpeg("-i", second, "-c", "copy", "-bsf:v", "noise=drop='lt(n,5)'", tmp_path / "cut.mkv")
        ffmpeg("-i", first, "-c", "copy", tmp_path / "first.mkv")
        (tmp_path / "list").write_text("file first.mkv\nfile cut.mkv\n")
        ffmpeg("-f", "concat", "-i", tmp_path / "list", "-c", "copy", tmp_path / "joined.mp4")
        data = (tmp_path / "joined.mp4").read_bytes()
    else:
        suffix = raw if suffix == "raw" else suffix
        parts = [without(first, (), suffix), without(second, range(5), suffix)]
        data = b"".join(each.read(0, each.size_bytes) for each in parts)
    found = outcomes(MemoryBytes(data, f"joined.{suffix}"))
    assert [each for each in found if each] == linear_digests(first) + linear_digests(second)[8:]


def concatenated(folder, first, second, frames):
    """Only the first part's parameter sets are kept."""
    make_clip(folder / "a.mp4", *x265(first), frames=frames, size=(128, 64))
    make_clip(folder / "b.mp4", *x265(second), frames=frames, size=(128, 64), first=100)
    (folder / "list").write_text("file a.mp4\nfile b.mp4\n")
    ffmpeg("-f", "concat", "-i", folder / "list", "-c", "copy", folder / "joined.mp4")
    return folder / "joined.mp4"


@pytest.mark.parametrize("layout", ["keyint=250", "keyint=4", "keyint=4:open-gop=0"])
@pytest.mark.parametrize(("other", "is_sound"), [("signhide=1", False), ("ctu=16", False), ("crf=20", True)])
def test_hevc_parts_that_lack_their_parameter_sets(tmp_path, layout, other, is_sound):
    path = concatenated(tmp_path, layout, f"{layout}:{other}", 6)
    second = linear_digests(tmp_path / "b.mp4") if is_sound else [None] * 6
    assert outcomes(MemoryBytes(path.read_bytes(), path.name)) == linear_digests(tmp_path / "a.mp4") + second


def test_a_bare_stream_whose_second_part_lacks_its_parameter_sets(tmp_path):
    joined = concatenated(tmp_path, "keyint=4:open-gop=0", "keyint=4:open-gop=0:signhide=1", 8)
    assert outcomes(without(joined, (), "hevc")) == linear_digests(tmp_path / "a.mp4") + [None] * 8


def test_a_join_that_looks_like_any_keyframe_is_found_by_the_commands_that_decode(tmp_path):
    path = concatenated(tmp_path, "keyint=4:open-gop=0", "keyint=4:open-gop=0:signhide=1", 8)
    (result,) = api.check(path, deep=True, jobs=1)
    assert [each.frames for each in result.findings if each.code == "damaged"] == [((8, 16),)]
    (kept,) = api.transcode(path, tmp_path / "out", salvage=True, jobs=1)
    assert numbers_in(vidprep.open(kept.output)) == list(range(8))


@pytest.fixture(scope="module")
def lost(tmp_path_factory):
    """Its frames 10 to 18 lack their keyframe."""
    folder = tmp_path_factory.mktemp("lost")
    source = without(clip(folder, x264("keyint=10"), 30, "whole.mp4"), {10}, "mp4")
    (folder / "lost.mp4").write_bytes(source.read(0, source.size_bytes))
    return folder / "lost.mp4"


@pytest.mark.parametrize("options", [{"cache": 1e6}, {"threads": 3}], ids=str)
def test_streams_and_caches_raise_for_the_same_frames(lost, options):
    video, frames = vidprep.open(lost, **options), []
    with pytest.raises(vidprep.DamagedFrameError, match=r"frame 10 .* go on from frame 19"):
        frames.extend(video)
    assert numbers_in(frames) == list(range(10))
    for number in [*range(10, 19)] * 2:
        with pytest.raises(vidprep.DamagedFrameError):
            video[[9, number]]
    with pytest.raises(vidprep.DamagedFrameError):
        list(video.stream())
    assert numbers_in(video.stream(frames=[8, 9, 19, 20])) == [8, 9, 20, 21]


@pytest.mark.parametrize("deep", [False, True])
def test_check_reports_the_frames(lost, deep):
    (result,) = api.check(lost, deep=deep, jobs=1)
    errors = [(each.code, each.frames) for each in result.findings if each.severity == "error"]
    assert errors == [("damaged", ((10, 19),))]


def test_transcode_fails_it_or_keeps_the_exact_frames(lost, tmp_path):
    (failed,) = api.transcode(lost, tmp_path / "strict", jobs=1)
    assert failed.status == "failed"
    assert "--salvage" in failed.error
    (kept,) = api.transcode(lost, tmp_path / "salvaged", salvage=True, jobs=1)
    video = vidprep.open(kept.output)
    assert numbers_in(video) == [*range(10), *range(20, 30)]
    assert np.allclose(video.timestamps[9:11], [0.36, 0.8])


class ReleasedIndex(IndexView):
    def picture(self, position):
        picture = super().picture(position)
        return picture._replace(flags=picture.flags & ~DAMAGED)


def test_an_older_index_is_replaced_only_if_it_overlooks_a_loss(lost, tmp_path):
    thinned = without(lost.with_name("whole.mp4"), {3}, "mp4")
    (tmp_path / "thinned.mp4").write_bytes(thinned.read(0, thinned.size_bytes))
    paths = [shutil.copy(lost, tmp_path), tmp_path / "thinned.mp4"]
    for source in map(LocalFile, paths):
        index = scan_fully(source)
        save_index(ReleasedIndex(index, dataclasses.replace(index.info, revision=0)), source)
        assert vidprep.open(source.name).is_indexed
    assert [each.status for each in api.transcode(paths, tmp_path / "out", jobs=1)] == ["failed", "ok"]
    assert [each.status for each in api.index(paths, jobs=1)] == ["ok", "skipped"]
    with pytest.raises(vidprep.DamagedFrameError):
        vidprep.open(paths[0])[12]
