import contextlib
import dataclasses
import random
import re
import shutil
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import vidprep
from tests.clips import encode, make_clip, numbers_in
from vidprep import api
from vidprep.index.lookup import save_index
from vidprep.index.repair import repair_times
from vidprep.index.scan import scan
from vidprep.index.times import describe_times, frames_at_rate
from vidprep.storage.source import LocalFile


@pytest.mark.parametrize(
    ("stored", "repaired"),
    [
        ([0, 40, 90, 95], [0, 40, 90, 95]),
        ([0, 120, 40, 80], [0, 40, 80, 120]),
        ([None, None, None], [0, 40, 80]),
        ([0, 40, 40, 120], [0, 40, 80, 120]),
        ([0, None, None, 90, 120], [0, 30, 60, 90, 120]),
        ([100, 140, 180, 100, 140, 200], [100, 140, 180, 220, 260, 320]),
        ([7, 7, 7], [7, 47, 87]),
        ([None], [0]),
    ],
)
def test_times_are_repaired_as_little_as_possible(stored, repaired):
    assert repair_times(stored, Fraction(1, 1000), Fraction(25)) == (repaired, Fraction(1, 1000))


def test_any_times_come_out_rising():
    rng = random.Random(0)
    for _ in range(2000):
        stored = [rng.choice([None, rng.randint(-5, 20)]) for _ in range(rng.randint(1, 12))]
        time_base = rng.choice([Fraction(1, 1000), Fraction(1, 90000)])
        repaired = repair_times(stored, time_base, 3 / (rng.randint(1, 25) * time_base)).ticks
        assert len(repaired) == len(stored)
        assert all(a < b for a, b in pairwise(repaired)), stored


@pytest.mark.parametrize(
    ("name", "rate", "numbers"),
    [
        ("baseline_cfr.mp4", 1, [0, 25, 50, 75]),
        ("ts_33bit_wrap.ts", 1, [0, 25, 50, 75]),
        ("baseline_cfr.mp4", 50, [step // 2 for step in range(200)]),
        ("vfr_three_rates.mp4", 2, [0, 25, 50, 55, 60, 72]),
        ("ntsc_rate_ms_timebase.mkv", Fraction(30000, 1001), list(range(60))),
        ("large_timestamps.mp4", Fraction(15000, 1001), list(range(0, 30, 2))),
        ("single_frame.mp4", 1, [0]),
    ],
)
def test_a_rate_picks_the_frames_on_screen(hard_input, name, rate, numbers):
    index = scan(LocalFile(hard_input(name)))
    assert frames_at_rate(index.all_pts(), index.info.timing, Fraction(rate)) == numbers


def sparse(count, stamps):
    return [stamps.get(number) for number in range(count)]


@pytest.mark.parametrize(
    ("stored", "seconds"),
    [
        pytest.param(sparse(90, {0: 0, 30: 270_000, 60: 540_000}), np.arange(90) / 10, id="not nominal"),
        pytest.param(sparse(90, {0: 0, 30: 111_600, 60: 216_000}), np.arange(90) / 25, id="misplaced"),
        pytest.param(sparse(90, {0: 0, 30: 108_000, 60: 219_600}), np.arange(90) / 25, id="last misplaced"),
        pytest.param(sparse(90, {0: 0, 30: 108_000, 50: 0, 80: 108_000}), np.arange(90) / 25, id="restart"),
        pytest.param(
            sparse(60, {0: 0, 30: 3600 * 90_000}),
            np.r_[np.arange(30) / 25, 3600 + np.arange(30) / 25],
            id="jump",
        ),
        pytest.param(
            sparse(61, {0: 0, 20: 72_000, 40: 144_000, 60: 504_000}),
            np.r_[np.arange(40) / 25, 1.6 + np.arange(21) / 5],
            id="variable rate",
        ),
        pytest.param([0, 3600, 7200, 10**9, 14_400, 14_400, 21_600], np.arange(7) / 25, id="corrupt"),
    ],
)
def test_frames_between_timestamps_are_interpolated(stored, seconds):
    ticks, time_base = repair_times(stored, Fraction(1, 90_000), Fraction(25))
    assert np.array(ticks) * float(time_base) == pytest.approx(seconds)


CODECS = {
    "h264": ["-bf", 0],
    "h264 with B": ["-bf", 3],
    "hevc": ["-c:v", "libx265", "-preset", "ultrafast", "-x265-params", "log-level=none:pools=1"],
    "mpeg2": ["-c:v", "mpeg2video"],
    "mpeg2 with B": ["-c:v", "mpeg2video", "-bf", 2],
    "mpeg4 with B": ["-c:v", "mpeg4", "-bf", 2],
}
NTSC = Fraction(30000, 1001)


def still_program_stream(path, codec="h264", rate=25):
    return encode(path, np.full((400, 48, 64, 3), 128, np.uint8), *CODECS[codec], "-f", "vob", rate=rate)


@pytest.mark.parametrize("codec", CODECS)
def test_a_program_stream_with_few_timestamps_keeps_its_rate(tmp_path, codec):
    video = vidprep.open(still_program_stream(tmp_path / "still.mpg", codec, NTSC))
    assert video.timestamps == pytest.approx(np.arange(400) / float(NTSC))
    assert (video.fps, video.duration) == (float(NTSC), float(400 / NTSC))


@pytest.mark.parametrize("codec", ["h264 with B", "hevc", "mpeg2 with B"])
def test_a_transport_stream_with_few_timestamps_keeps_its_rate(tmp_path, codec):
    data = bytearray(make_clip(tmp_path / "all.ts", *CODECS[codec], rate=NTSC).read_bytes())
    for number, header in enumerate(re.finditer(b"\0\0\1\xe0..\x80[\x80\xc0]", bytes(data), re.DOTALL)):
        if number % 15:  # clear the flags of the timestamps, and stuff their bytes
            end, length = header.end(), data[header.end()]
            data[end - 1], data[end + 1 : end + 1 + length] = 0, b"\xff" * length
    assert number == 49
    video = vidprep.open(bytes(data))
    assert video.timestamps == pytest.approx(np.arange(50) / float(NTSC))
    assert numbers_in(video.get_at([1.0, 0.5])) == [29, 14]


@pytest.mark.parametrize(
    ("name", "rate", "options"),
    [
        ("a.mkv", 1000, []),
        ("a.mkv", 10_000, []),
        ("a.flv", 2000, []),
        ("a.webm", 2000, ["-c:v", "libvpx"]),
        ("a.mkv", 1500, ["-c:v", "ffv1"]),
    ],
)
def test_frames_that_share_a_millisecond_keep_their_rate(tmp_path, name, rate, options):
    video = vidprep.open(make_clip(tmp_path / name, *options, rate=rate, frames=60))
    assert video.timestamps == pytest.approx(np.arange(60) / rate)
    assert (video.fps, video.duration) == (rate, 60 / rate)


def test_a_burst_stays_within_its_millisecond_and_moves_no_later_frame():
    stored = [0, 40, 80, *[120] * 30, 121, 121, 160, 200]
    ticks, time_base = repair_times(stored, Fraction(1, 1000), Fraction(25))
    assert [int(each * time_base * 1000) for each in ticks] == stored


@pytest.mark.parametrize("offset", [30, 3600])
def test_a_clock_that_restarts_before_its_first_time_carries_on(tmp_path, offset):
    first = make_clip(tmp_path / "a.ts", "-output_ts_offset", offset, frames=10)
    video = vidprep.open(first.read_bytes() + make_clip(tmp_path / "b.ts", frames=10, first=10).read_bytes())
    assert video.timestamps == pytest.approx(np.arange(20) / 25)
    assert numbers_in(video) == list(range(20))


def store_as_released(path, pts=None):
    """An index without a revision, and with the times in ticks that release 0.1 gave the video."""
    with contextlib.closing(LocalFile(path)) as source:
        index = scan(source, decode=True)
        if pts is not None:
            time_base = Fraction(1, 1000 if path.suffix == ".mkv" else 90_000)
            index.retime(pts, describe_times(pts, time_base, 0, Fraction(25), repaired=True))
        index.info = dataclasses.replace(index.info, revision=0)
        save_index(index, source)


@pytest.mark.parametrize("kind", ["sparse", "fast"])
def test_a_released_index_with_wrong_times_is_replaced(tmp_path, kind):
    if kind == "sparse":
        path, pts, rate = still_program_stream(tmp_path / "a.mpg"), np.arange(400) * 18_000, 25
    else:
        path, pts, rate = make_clip(tmp_path / "a.mkv", rate=2000), np.arange(50), 2000
    store_as_released(path, pts)
    with pytest.warns(vidprep.VidprepWarning, match="wrong frame times.*vidprep index"):
        assert vidprep.open(path).fps == rate
    assert api.index(path)[0].status == "ok"
    assert (vidprep.open(path).is_indexed, vidprep.open(path).fps) == (True, rate)


@pytest.mark.parametrize(
    "name", ["ts_timestamp_reset.ts", "duplicate_pts.mkv", "avi_h264_bframes_no_pts.avi"]
)
def test_other_released_indexes_stay_in_use(tmp_path, hard_input, name):
    store_as_released(path := Path(shutil.copy(hard_input(name), tmp_path)))
    assert vidprep.open(path).is_indexed


def test_few_timestamps_at_a_variable_rate_give_a_warning(tmp_path):
    frames = np.random.default_rng(0).integers(120, 136, (200, 48, 64, 3), np.uint8)
    thinned = ("-vf", "select='lt(n,80)+not(mod(n,4))'", "-fps_mode", "passthrough", "-qp", 24)
    path = encode(tmp_path / "a.mpg", frames, *CODECS["h264"], *thinned, "-f", "vob")
    with pytest.warns(vidprep.VidprepWarning, match="frame rate varies.*guesses"):
        assert len(vidprep.open(path)) == 110


def test_an_output_with_wrong_times_is_named_by_every_run(tmp_path):
    path, out = still_program_stream(tmp_path / "a.mpg"), tmp_path / "out"
    with contextlib.closing(LocalFile(path)) as source:  # an index that is believed, and five times too slow
        index, pts = scan(source), np.arange(400) * 18_000
        index.retime(pts, describe_times(pts, Fraction(1, 90_000), 0, Fraction(25), repaired=True))
        save_index(index, source)
    api.transcode(path, out, jobs=1)
    (tmp_path / "a.mpg.vpidx").unlink()
    (out / "manifest.jsonl").unlink()  # as the release's rows, which have no versions, settle nothing
    for _ in range(2):
        (result,) = api.transcode(path, out, jobs=1)
        assert result.status == "skipped"
        assert "wrong frame times, as 80 s in place of 16 s" in result.warnings[0]
