"""Very high rates, clocks that jump and high bit depths, through `transcode` and `extract`."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import vidprep
from tests.cli_runs import json_lines, run
from tests.clips import ffmpeg, make_clip, make_patches, numbers_in
from vidprep import api
from vidprep.errors import FrameRangeError, VidprepWarning


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def timed_clip(name, seconds, *options, time_base="1/1000"):
    """`seconds` is an expression of the frame number, N."""
    timing = ["-vf", f"settb={time_base},setpts='round(({seconds})/TB)'", "-enc_time_base", time_base]
    return make_clip(Path(name), *timing, "-fps_mode", "passthrough", *options, frames=20)


def jumping_clip(name, seconds):
    return timed_clip(name, f"N/25+gte(N,10)*{seconds}")


@pytest.mark.parametrize("container", ["mp4", "mkv"])
def test_frames_less_than_a_millisecond_apart_all_keep_their_times(container):
    make_clip(Path("in/2000.mkv"), rate=2000, frames=20)
    make_clip(Path("in/10000.flv"), rate=10_000, frames=20)
    make_clip(Path("in/20000.mp4"), rate=20_000, frames=20)
    bursts = "floor(N/5)/10+mod(N,5)/5000"
    timed_clip("in/bursts.mkv", bursts, "-c:v", "ffv1", time_base="1/10000")
    timed_clip("in/fine-bursts.mp4", bursts, "-bf", 0, "-movie_timescale", 10_000, time_base="1/10000")
    results = api.transcode("in", "out", overrides={"container": container}, jobs=1)
    assert [each.error for each in results] == [None] * 5
    for result in results:
        output = vidprep.open(result.output)
        assert numbers_in(output) == list(range(20))
        assert output.timestamps == pytest.approx(vidprep.open(result.input).timestamps)
    expected = np.arange(20) // 5 / 10 + np.arange(20) % 5 / 5000
    assert vidprep.open("in/bursts.mkv").timestamps == pytest.approx(expected, abs=0.001)


def test_a_very_high_rate_is_cut_and_thinned_by_its_true_times():
    fast = make_clip(Path("fast.mkv"), rate=4000, frames=40)
    (result,) = api.transcode(fast, "out", segment="0.005s", fps=1000)
    numbers = [numbers_in(vidprep.open(each)) for each in result.outputs]
    assert numbers == [[0, 4, 8, 12, 16], [20, 24, 28, 32, 36]]


def test_a_rate_fills_a_short_gap_quietly_a_long_one_with_a_warning_and_refuses_years():
    clips = [jumping_clip(f"{seconds}.mkv", seconds) for seconds in (20, 400, 10**8)]
    short, long, endless = api.transcode(clips, "out", fps=1, jobs=1)
    assert (short.frames, short.warnings) == (21, ())
    assert long.frames == 401
    assert "a frame lasts 6.7 min" in long.warnings[0]
    assert "--segment" in long.warnings[0]
    assert endless.status == "failed"
    assert "leave out --fps" in endless.error


def test_segments_end_at_their_length_where_the_clock_jumps():
    jumping = jumping_clip("a.mkv", 10**8)
    assert "container=mkv" in api.transcode(jumping, "whole")[0].error
    (result,) = api.transcode(jumping, "out", segment="2s", fps=5)
    numbers = [numbers_in(vidprep.open(each)) for each in result.outputs]
    assert (numbers, result.warnings) == ([[0, 5, *[9] * 8], [10, 15]], ())


def test_extracting_across_a_jump_writes_each_frame_once_but_a_pipe_is_not_flooded():
    jumping = jumping_clip("a.mkv", 10**8)
    (result,) = api.extract(jumping, "out", fps=5)
    assert [int(each.stem) for each in sorted(Path(result.output).glob("*.jpg"))] == [0, 5, 9, 10, 15]
    assert "too many" in api.extract(jumping, pipe := io.BytesIO(), fps=5)[0].error
    assert not pipe.getvalue()


def test_the_reader_warns_of_many_copies_and_refuses_too_many():
    video = vidprep.open(jumping_clip("a.mkv", 3600))
    assert (video.fps, video.duration) == (25, 3600.8)
    with pytest.warns(VidprepWarning, match="a frame lasts 60.0 min"):
        assert len(video.frames_at_rate(5)) == 18_004
    with pytest.raises(FrameRangeError, match="too many"):
        video.stream(fps=100)


def deep_video(name, pixel_format, values, *options):
    height, width = values.shape[:2]
    raw = ["-f", "rawvideo", "-pix_fmt", pixel_format, "-s", f"{width}x{height}", "-i", "pipe:0"]
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    ffmpeg(*raw, *options, name, stdin=values.astype("<u2").tobytes() * 2)


DEPTH = 500 + np.arange(48 * 64).reshape(48, 64)
COLOUR = np.stack([DEPTH, 65535 - DEPTH, DEPTH * 9], axis=-1)


@pytest.fixture
def deep_sources():
    deep_video("in/grey16.mkv", "gray16le", DEPTH, "-c:v", "ffv1")
    deep_video("in/grey12.mkv", "gray12le", DEPTH, "-c:v", "ffv1")
    deep_video("in/images/%d.png", "gray16le", DEPTH)
    deep_video("in/rgb48.mov", "rgb48le", COLOUR, "-c:v", "png")
    return ["in/grey16.mkv", "in/grey12.mkv", "in/images", "in/rgb48.mov"]


def test_lossless_keeps_high_bit_depths_and_other_profiles_warn(deep_sources):
    for result in api.transcode(deep_sources, "kept", profile="lossless", jobs=1):
        source, output = (vidprep.open(each, dtype="uint16")[0] for each in (result.input, result.output))
        assert np.array_equal(source, output)
        assert not result.warnings
    for result in api.transcode(deep_sources, "flat", profile="train-10bit", jobs=1):
        assert "reduced to 10 bits; --profile lossless" in result.warnings[0]


def test_png_and_npy_keep_high_bit_depths_and_jpeg_warns(deep_sources):
    results = api.extract(deep_sources, "png", frames=[0], format="png", jobs=1)
    assert not any(each.warnings for each in results)
    grey16, grey12, images, rgb48 = (Path(each.output, "000000.png") for each in results)
    assert np.array_equal(Image.open(grey16), DEPTH)
    assert np.array_equal(Image.open(images), DEPTH)
    assert np.array_equal(np.array(Image.open(grey12)) >> 4, DEPTH)
    assert ffmpeg("-i", rgb48, "-pix_fmt", "rgb48le", "-f", "rawvideo", "-") == COLOUR.astype("<u2").tobytes()
    (result,) = api.extract("in/rgb48.mov", "npy", frames=[0], format="npy")
    assert np.array_equal(np.load(Path(result.output, "000000.npy")), COLOUR)
    assert "--format png" in api.extract("in/grey16.mkv", "jpg", frames=[0])[0].warnings[0]


def test_a_folder_of_16_bits_is_done_until_8_are_asked_for():
    deep_video("depth.mkv", "gray16le", DEPTH, "-c:v", "ffv1")
    statuses = [
        api.extract("depth.mkv", "out", format="png", dtype=dtype)[0].status
        for dtype in (None, None, "uint8", None)
    ]
    assert statuses == ["ok", "skipped", "ok", "skipped"]  # the last, as for a folder of release 0.1
    assert Image.open("out/depth/000000.png").mode == "RGB"


def test_what_holds_for_a_whole_dataset_is_printed_once():
    for name in "ab":
        make_patches(Path(f"in/{name}.mp4"), "-pix_fmt", "yuv420p10le", frames=1, size=(1280, 64))
    done = run("transcode", "in", "--short-side", "32", "-o", "out", "--json", "-j", "1")
    assert [len(each["warnings"]) for each in json_lines(done.stdout)] == [2, 2]
    assert done.stderr.count(b"train-10bit") == done.stderr.count(b"untagged_matrix=bt601") == 1
    assert b"2 repeated warnings" in done.stderr
    (result,) = api.transcode("in/a.mp4", "as", profile="train-10bit", overrides={"untagged_matrix": "bt601"})
    assert (result.status, result.warnings) == ("ok", ())


def test_the_reader_warns_before_it_flattens_depth():
    deep_video("depth.mkv", "gray16le", DEPTH, "-c:v", "ffv1")
    with pytest.warns(vidprep.VidprepWarning, match="16-bit grey is reduced to 8 bits.*uint16"):
        vidprep.open("depth.mkv")
