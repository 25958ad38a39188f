"""Folders of frames under the names that datasets give them, and animated WebP."""

import contextlib
import os
import warnings
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import vidprep
from vidprep import api
from vidprep.storage.fingerprint import fingerprint
from vidprep.storage.image_names import find_series
from vidprep.storage.source import open_source
from vidprep.torch import VideoDataset

TUM = ["1305031102.875304", "1305031102.911214", "1305031102.943211", "1305031103.011215"]
EUROC = [str(1403636579763555584 + milliseconds * 10**6) for milliseconds in (0, 50, 100, 250)]
NUSCENES = "n015-2018-10-08-15-36-50+0800__CAM_FRONT__{}.jpg"


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def grey(number):
    return Image.new("RGB", (48, 32), (10 * number,) * 3)


def save_frames(folder, names):
    os.makedirs(folder, exist_ok=True)
    for number, name in enumerate(names):
        grey(number).save(f"{folder}/{name}", lossless=True)


def shown(frames):
    return [round(int(each[0, 0, 0]) / 10) for each in frames]


def numbered(template, numbers=range(8, 12)):
    return [template.format(each) for each in numbers]


@pytest.mark.parametrize(
    ("names", "milliseconds"),
    [
        (numbered("{:05}.jpg", range(0, 20, 5)), None),
        (numbered("im{}.png"), None),
        (numbered("frame_{:010}.jpg"), None),
        (numbered("0A8CF-{:06}.jpg"), None),
        (numbered("aachen_000003_{:06}_leftImg8bit.png"), None),
        (numbered("shot_v1.{:04}.png"), None),
        (numbered("20240101_120000_{:03}.png", range(0, 20, 5)), None),
        (numbered("{}.png", range(1700000000000, 1700000000004)), None),
        ([f"{n}_{stamp}.png" for n, stamp in zip(range(8, 12), EUROC, strict=True)], None),
        (numbered("{}.png", TUM), [0, 35.91, 67.907, 135.911]),
        (numbered("{}.png", EUROC), [0, 50, 100, 250]),
        (numbered(NUSCENES, [1538984240912467, 1538984241412467]), [0, 500]),
        (numbered("cam2_{}.jpg", ["9.9", "9.95", "10.0", "10.05"]), [0, 50, 100, 150]),
        (numbered("2024-01-31_{}.jpg", ["23-58-59.900", "23-59-00.000"]), [0, 100]),
    ],
)
def test_names_give_the_order_and_perhaps_the_times(names, milliseconds):
    (series,) = find_series(["labels.txt", f"._{names[0]}", *reversed(names)])
    assert (series.names, series.has_gaps, series.is_timed) == (names, False, bool(milliseconds))
    if milliseconds:
        assert [(each - series.numbers[0]) / 1000 for each in series.numbers] == milliseconds


@pytest.mark.parametrize(
    ("read", "others"),
    [
        (numbered("img_{:05}.jpg"), numbered("flow_x_{:05}.jpg") + numbered("flow_y_{:05}.jpg")),
        (numbered("v1.{:04}.png"), numbered("v2.{:04}.png")),
        (
            numbered("a_00_{}_leftImg8bit.png"),
            [f"a_{n:02}_{f}_leftImg8bit.png" for n in range(1, 9) for f in (8, 9)],
        ),
        (numbered("{}.png"), numbered("{}.bmp", range(9))),
    ],
)
def test_series_in_one_folder_are_never_mixed(read, others):
    assert find_series(others + read)[0].names == find_series(read + others)[0].names == read


@pytest.mark.parametrize("extension", ["bmp", "TIFF", "webp", "ppm"])
def test_formats_that_pillow_decodes_are_exact(extension):
    pictures = np.random.default_rng(0).integers(0, 256, (3, 150, 151, 3), np.uint8)
    os.mkdir("v")
    for number, picture in enumerate(pictures):
        Image.fromarray(picture).save(f"v/{number}.{extension}", lossless=True)
    assert np.array_equal(vidprep.open("v")[[2, 0, 1]], pictures[[2, 0, 1]])
    grey(0).save(f"v/1.{extension}")
    with pytest.raises(vidprep.UnreadableVideoError, match=rf"1\.{extension} differs from the first"):
        vidprep.open("v")


@pytest.mark.parametrize("extension", ["jpg", "png", "bmp"])
def test_a_frame_costs_one_image(extension):
    save_frames("v", numbered("{}." + extension, range(20)))
    video = vidprep.open("v")
    assert (video.cost([19]).pictures, shown(video[[19, 3, 18]])) == (1, [19, 3, 18])


def test_16_bit_tiff_keeps_its_values():
    os.mkdir("v")
    for number in range(2):
        Image.fromarray(np.full((8, 8), 1000 + number, np.uint16)).save(f"v/{number}.tif")
    assert vidprep.open("v", dtype="uint16")[:][:, 0, 0, 0].tolist() == [1000, 1001]


def test_times_in_names_reach_readers_and_outputs_but_not_the_fingerprint():
    save_frames("raw/timed", numbered("{}.png", EUROC))
    save_frames("counted", numbered("{}.png"))
    with (
        contextlib.closing(open_source("raw/timed")) as timed,
        contextlib.closing(open_source("counted")) as counted,
    ):
        assert fingerprint(timed) == fingerprint(counted)
    times = pytest.approx([0, 0.05, 0.1, 0.25])
    assert vidprep.open("raw/timed").timestamps.tolist() == times
    api.pack("raw", "shards")
    for source, options in [("raw", {}), ("raw", {"preload": True}), ("shards", {})]:
        assert VideoDataset(source, pattern="clip:4", **options)[0]["times"].tolist() == times
    assert vidprep.open(api.transcode("raw", "out")[0].output).timestamps.tolist() == times
    assert [each.error for each in api.compare("out")] == [None]
    assert shown(vidprep.open(api.transcode("raw", "even", fps=20)[0].output)) == [0, 1, 2, 2, 2, 3]
    stated = vidprep.open(api.transcode("raw", "stated", image_fps=10)[0].output)
    assert stated.timestamps.tolist() == pytest.approx([0, 0.1, 0.2, 0.3])


def test_a_tree_of_rawframes_is_the_same_dataset_for_check_and_for_training():
    for folder in ("jump/v1", "spin/v2"):
        save_frames(f"raw/{folder}", numbered("flow_x_{:05}.jpg")[::-1])
        save_frames(f"raw/{folder}", numbered("img_{:05}.jpg"))
    with pytest.warns(vidprep.VidprepWarning, match="skipped 2 image sequences beside the one"):
        report = api.check("raw", jobs=1, ignore="duplicate,duplicated")
    assert (report.summary.clean, report.summary.findings) == (0, {"unread-images": 2})
    with warnings.catch_warnings(action="ignore"):
        data = VideoDataset("raw", pattern="clip:4")
        assert list(data.classes) == list(report.summary.classes) == ["jump", "spin"]
        assert shown(data[1]["video"]) == [0, 1, 2, 3]


def save_animation(path, durations):
    first, *others = map(grey, range(len(durations)))
    first.save(path, save_all=True, append_images=others, duration=durations, lossless=True)


def test_an_animated_webp_is_read_with_its_durations_and_a_still_one_is_no_video():
    durations = [40, 200, 40, 100] * 6
    save_frames("raw", ["0.webp"])
    save_animation("raw/1.webp", durations)
    starts = pytest.approx(np.cumsum([0, *durations[:-1]]) / 1000)
    (result,) = api.check("raw", deep=True)
    assert (result.input, result.status, result.codec, result.frames) == ("raw/1.webp", "ok", "webp", 24)
    assert result.bytes == os.path.getsize("raw/1.webp")
    api.index("raw")
    for source in ("raw/1.webp", Path("raw/1.webp").read_bytes(), api.transcode("raw", "out")[0].output):
        with vidprep.open(source) as video:
            assert shown(video[each] for each in (23, 1, 20, 0)) == [23, 1, 20, 0]
            assert (video.timestamps, video.duration) == (starts, pytest.approx(2.28))
    api.extract("raw", "frames")
    assert shown(vidprep.open("frames/1")) == list(range(24))


def test_a_cut_off_webp_is_truncated_and_not_offered_for_salvage():
    save_animation("a.webp", [40] * 5)
    os.truncate("a.webp", os.path.getsize("a.webp") - 30)
    assert api.check("a.webp").summary.findings == {"truncated": 1}
    assert api.transcode("a.webp", "out")[0].error.endswith("WebP that is cut off; fetch it again")
