"""Changes midway, misleading durations, costly GOPs, and what readers and GPUs cannot decode."""

from fractions import Fraction

import numpy as np
import pytest

from tests.clips import ffmpeg, make_clip
from tests.commands.check.verdicts import check_one, codes, only
from tests.hard_inputs import GOP_12
from vidprep import api
from vidprep.commands.check.probing import search_changes
from vidprep.commands.check.rate import unevenness
from vidprep.errors import UsageError, VidprepWarning

VP9 = ("-c:v", "libvpx-vp9", "-deadline", "realtime", "-cpu-used", 8, "-g", 5)


def joined(path, suffix, *parts):
    """Each part is the arguments and the size of ten frames."""
    listing = path.with_suffix(".txt")
    for number, (arguments, size) in enumerate(parts):
        make_clip(path.with_name(f"part{number}{suffix}"), *arguments, frames=10, size=size)
    listing.write_text("".join(f"file part{number}{suffix}\n" for number in range(len(parts))))
    ffmpeg("-f", "concat", "-i", listing, "-c", "copy", path)
    return path


@pytest.mark.parametrize(
    ("name", "suffix", "arguments"),
    [("call.webm", ".webm", VP9), ("call.mp4", ".mp4", ("-bf", 0)), ("cam.avi", ".avi", ("-c:v", "mjpeg"))],
)
def test_a_size_that_changes_and_changes_back_is_found_without_decoding_it_all(
    tmp_path, name, suffix, arguments
):
    parts = [(arguments, size) for size in ((160, 120), (96, 64), (160, 120))]
    result = check_one(joined(tmp_path / name, suffix, *parts))
    assert only(result, "size-change").message.endswith("from 160x120 to 96x64 at frame 10")


def test_a_later_pixel_format_counts_for_the_gpu(tmp_path):
    parts = [(("-bf", 0, "-pix_fmt", each), (160, 120)) for each in ("yuv420p", "yuv420p10le")]
    result = check_one(joined(tmp_path / "mixed.ts", ".ts", *parts), gpu="H100")
    assert codes(result) == {"format-change", "gpu-unsupported"}
    assert "10-bit 4:2:0 at frame 10" in only(result, "format-change").message


def test_the_search_for_a_change_finds_its_first_keyframe_in_few_looks():
    seen = search_changes(range(0, 100_000, 10), 16, lambda number: "wide" if number < 43_210 else "tall")
    assert min(number for number, shape in seen.items() if shape == "tall") == 43_210
    assert len(seen) < 30


def test_a_duration_that_is_the_sounds_misleads_where_there_is_no_count(tmp_path):
    path = make_clip(tmp_path / "a.mkv", "-f", "lavfi", "-i", "sine=d=4", *GOP_12, "-c:a", "flac")
    assert "says 4.0 s where the video lasts 2.0 s" in only(check_one(path), "miscount").message


@pytest.mark.parametrize("rate", ["24000/1001", "30000/1001", "60000/1001", "120", "240"])
@pytest.mark.parametrize("clocks", [(1000,), (90000,), (1000, 90000), (1000, 15360)])
def test_rounded_times_are_a_constant_rate_until_a_frame_is_dropped(rate, clocks):
    seconds = np.arange(5000) / float(Fraction(rate))
    for clock in clocks:
        pts = np.round(seconds * clock).astype(np.int64)
        seconds = pts / clock
    assert unevenness(pts, Fraction(1, clock)) is None
    assert unevenness(np.delete(pts, 700), Fraction(1, clock)) is not None


def test_two_rates_that_differ_by_less_than_rounding_are_told_by_their_drift():
    pts = np.cumsum([33] * 1000 + [34] * 1000)
    assert unevenness(pts, Fraction(1, 1000)).drift_frames == pytest.approx(15, abs=0.2)


def test_a_gop_is_costly_for_the_reader_that_is_chosen(tmp_path):
    flat = ("-x264-params", "scenecut=0:bframes=7:b-adapt=0:b-pyramid=none")
    path = make_clip(tmp_path / "flat.mp4", *flat, frames=97)
    ours, theirs = check_one(path), check_one(path, reader="torchcodec")
    assert (ours.findings, ours.max_pictures) == ((), 14)
    assert (codes(theirs), theirs.mean_pictures, theirs.max_pictures) == ({"costly-gop"}, 49, 97)
    assert codes(check_one(make_clip(tmp_path / "chain.mp4", "-bf", 0, "-sc_threshold", 0))) == {"costly-gop"}


def test_what_a_gpu_cannot_decode(hard_input, tmp_path):
    paths = [
        hard_input("baseline_cfr.mp4"),
        hard_input("av1.mp4"),
        make_clip(tmp_path / "deep.mp4", "-pix_fmt", "yuv420p10le", frames=2),
        make_clip(tmp_path / "chroma.mp4", "-pix_fmt", "yuv444p", frames=2),
        make_clip(tmp_path / "wide.mp4", frames=2, size=(4112, 32)),
        hard_input("metadata_not_utf8.avi"),
    ]
    report = api.check(paths, gpu=["A100", "H100"], jobs=1)
    assert [each.status for each in report] == ["ok", "failed", "failed", "failed", "failed", "ok"]
    assert [only(each, "gpu-unsupported").message for each in report[1:5]] == [
        "A100 and H100 cannot decode AV1",
        "A100 and H100 cannot decode 10-bit 4:2:0 H.264",
        "A100 and H100 cannot decode 8-bit 4:4:4 H.264",
        "A100 and H100 cannot decode H.264 at 4112x32, only from 48x16 up to 4096x4096",
    ]
    assert (codes(report[0]), codes(report[5])) == (set(), {"gpu-unknown"})
    assert "--short-side 30 " in report.steps[-1].command


def test_a_target_without_a_decoder_rules_nothing_out(hard_input):
    with pytest.warns(VidprepWarning, match="no video decoder in TPU"):
        assert check_one(hard_input("av1.mp4"), gpu="none,TPU").findings == ()


@pytest.mark.parametrize(
    ("reader", "refused"),
    [("torchcodec", [5]), ("decord", [0, 5, 6]), ("dali", [0, 1, 2, 3, 6])],
)
def test_what_a_reader_cannot_decode(hard_input, tmp_path, reader, refused):
    paths = [hard_input(name) for name in ("av1.mp4", "vfr_three_rates.mp4", "metadata_not_utf8.avi")]
    paths += [make_clip(tmp_path / "444.mp4", "-pix_fmt", "yuv444p", frames=2), hard_input("width_166.mp4")]
    paths += [hard_input("raw_no_timestamps.h264"), hard_input("webm_live_no_duration.webm")]
    report = api.check(paths, reader=reader, jobs=1)
    assert [place for place, each in enumerate(report) if "reader-unsupported" in codes(each)] == refused
    assert report.summary.failed == len(refused)
    assert ("--fps" in report.steps[-1].command) == (reader == "dali")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"reader": "decrod"}, "did you mean 'decord'"),
        ({"gpu": "H1000"}, "unknown GPU"),
        ({"ignore": "hrd"}, "did you mean 'hdr'"),
        ({"ignore": "truncated"}, "always fails"),
        ({"ignore": "hdr", "fail_on": "HDR"}, "both"),
    ],
)
def test_wrong_options_are_refused(options, words):
    with pytest.raises(UsageError, match=words):
        api.check("a.mp4", **options)
