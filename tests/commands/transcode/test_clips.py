"""Clips, manifests, image folders, playlists and salvage."""

import csv
import os
import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import vidprep
from tests.cli_runs import files_in, json_lines, run
from tests.clips import draw, encode, ffmpeg, make_clip, numbers_in
from tests.commands.sound import sounding_tenths
from tests.commands.stores import work_in_this_process
from tests.hard_inputs import DAMAGED_FRAMES, HARD_INPUTS
from tests.output_manifests import read_manifest
from vidprep import api
from vidprep.read.decode_pass import DecodePass


@pytest.fixture(autouse=True)
def _raw(hard_input, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("raw")
    shutil.copy(hard_input("baseline_cfr.mp4"), "raw/a.mp4")


def shown(path):
    with vidprep.open(path) as video:
        assert video.timestamps[0] == 0
        return numbers_in(video)


def rows():
    return list(read_manifest(Path("out/manifest.jsonl")))


@pytest.mark.parametrize(
    ("name", "options", "edges"),
    [
        ("baseline_cfr.mp4", {"segment": "1.5s"}, [0, 38, 75, 100]),
        ("baseline_cfr.mp4", {"segment": "40f", "min_frames": 21}, [0, 40, 80]),
        ("baseline_cfr.mp4", {"segment": "1m", "max_frames": 40}, [0, 33, 66, 100]),
        ("vfr_three_rates.mp4", {"segment": 1}, [0, 50, 60, 85]),
        ("ntsc_rate_ms_timebase.mkv", {"segment": "1.001s"}, [0, 30, 60]),
        ("open_gop_hevc.mp4", {"segment": "29f"}, [0, 29, 58, 75]),
        ("edit_list_hidden_keyframe.mp4", {"segment": "2s"}, [0, 50, 93]),
        ("avi_h264_bframes_no_pts.avi", {"segment": "1s"}, [0, 25, 50]),
        ("ts_starts_mid_gop.ts", {"segment": "2s"}, [0, 50, 88]),
    ],
)
def test_a_segment_holds_exactly_its_frames(name, options, edges, hard_input):
    (result,) = api.transcode(hard_input(name), "out", **options)
    ranges = [list(pair) for pair in pairwise(edges)]
    assert [each.source_range for each in result.clips] == [each["source_range"] for each in rows()] == ranges
    for clip in result.clips:
        assert shown(clip.output) == list(HARD_INPUTS[name].numbers[slice(*clip.source_range)])
        assert vidprep.open(clip.output).source_frames == list(range(*clip.source_range))
    assert api.transcode(hard_input(name), "out", **options)[0].status == "skipped"


def test_clips_of_one_long_gop_decode_each_picture_once(monkeypatch):
    fed, feed = [], DecodePass._feed
    monkeypatch.setattr(
        DecodePass, "_feed", lambda self, places, take: (fed.extend(places), feed(self, places, take))
    )
    work_in_this_process(monkeypatch)
    (result,) = api.transcode(
        make_clip(Path("long.mp4"), "-g", 999, "-sc_threshold", 0, frames=120), segment="20f"
    )
    assert len(result.clips) == 6
    assert sorted(fed) == list(range(120))


def test_only_a_missing_clip_is_made_again():
    clips = api.transcode("raw", "out", segment="1s")[0].outputs
    assert files_in("out") == [*(f"a_{n:06d}-{n + 25:06d}.mp4" for n in range(0, 100, 25)), "manifest.jsonl"]
    before = [os.stat(each).st_mtime_ns for each in clips]
    os.remove(clips[2])
    assert api.transcode("raw", "out", segment="1s")[0].status == "ok"
    assert [os.stat(each).st_mtime_ns == old for each, old in zip(clips, before, strict=True)] == [1, 1, 0, 1]
    assert len(rows()) == 4


def test_scenes_are_cut_at_their_first_frames_within_the_limits():
    pictures = draw(range(80))
    for first, end, colour in (
        (0, 26, (0, 90, 0)),
        (26, 32, (20, 20, 250)),
        (32, 64, (250, 240, 10)),
        (64, 80, (90, 0, 90)),
    ):
        pictures[first:end, 30:] = pictures[first:end, 30:] // 4 + np.array(colour) * 3 // 4
    (result,) = api.transcode(
        encode(Path("film.mp4"), pictures), segment="scenes", min_frames=10, max_frames=30
    )
    assert [shown(each) for each in result.outputs] == [
        list(range(*pair)) for pair in ((0, 26), (32, 48), (48, 64), (64, 80))
    ]


def test_a_clips_sound_is_its_own(hard_input):
    (result,) = api.transcode(hard_input("audio_gap.mkv"), "out", profile="archive-hevc", segment="40f")
    assert [sounding_tenths(each) for each in result.outputs] == [
        list(range(10)),
        list(range(4, 16)),
        list(range(8)),
    ]


def test_rows_become_clips_and_their_labels_follow_them():
    Path("raw/train.csv").write_text(
        "path,start,end,label\na.mp4,1.0,2.0,jump\na.mp4,1.0,2.0,hop\na.mp4,0:00:03.2,9,=run\na.mp4,5,6,gone\n"
    )
    Path("raw/val.txt").write_text("a.mp4 7\n")
    lists = ("--manifest", "raw/train.csv", "--manifest", "raw/val.txt")
    for status in ("ok", "skipped"):
        done = run("transcode", *lists, "-o", "out", "--fps", "5", "--write-back", "--json")
        results = json_lines(done.stdout)
        assert [each["status"] for each in results] == [status, status, status, "failed", status]
        assert [
            (each["output"], str(each["label"]), each["subset"]) for each in rows() if each["status"] == "ok"
        ] == [
            ("a.mp4", "7", "val"),
            ("a_000025-000050.mp4", "jump", "train"),
            ("a_000025-000050.mp4", "hop", "train"),
            ("a_000080-000100.mp4", "=run", "train"),
        ]
        assert len(rows()) == 5
    assert "holds no frame of its 4 s" in results[3]["error"]
    assert b"runs past its 4 s" in done.stderr
    assert shown(results[0]["output"]) == [25, 30, 35, 40, 45]
    with open("out/train.csv", newline="") as file:
        written = list(csv.DictReader(file))
    assert [each["path"] for each in written] == [*["a_000025-000050.mp4"] * 2, "a_000080-000100.mp4"]
    assert not written[2]["label"].startswith("=")
    again = api.transcode(output="again", manifest="out/train.csv")
    assert [shown(each.output) for each in again[1:]] == [[25, 30, 35, 40, 45], [80, 85, 90, 95]]


def test_a_changed_label_is_recorded_without_encoding_and_other_commands_take_lists():
    for label, status in (("cat", "ok"), ("dog", "skipped")):
        Path("list.jsonl").write_text(f'{{"video": "raw/a.mp4", "label": "{label}", "width": 160}}\n')
        assert api.transcode(output="out", manifest="list.jsonl", short_side=60)[0].status == status
        (row,) = rows()
        assert (row["output"], row["label"], row["width"], row["source_width"]) == (
            "raw/a.mp4",
            label,
            80,
            160,
        )
    for command in ("index", "check"):
        (result,) = json_lines(run(command, "--manifest", "out/manifest.jsonl", "--json").stdout)
        assert (result["input"], result["frames"]) == ("out/raw/a.mp4", 100)


@pytest.mark.parametrize("pattern", ["%d.png", "frame_%04d.jpg"])
def test_a_folder_of_numbered_images_is_a_video(pattern):
    os.makedirs("raw/take.1")
    ffmpeg("-i", "raw/a.mp4", "-frames:v", 12, "-q:v", 2, f"raw/take.1/{pattern}")
    os.makedirs("raw/photos")
    for number in (3, 17, 940):
        shutil.copy(next(Path("raw/take.1").iterdir()), f"raw/photos/IMG_{number}{pattern[-4:]}")
    with pytest.warns(match=r"1 image folder with gaps in the numbers \(photos\)"):
        _, result = api.transcode("raw", "out", fps=10)
    assert (result.output, shown(result.output)) == ("out/take.1.mp4", list(range(12)))
    assert vidprep.open(result.output).fps == 10
    assert numbers_in(vidprep.open("raw/take.1").get_batch([11, 2])) == [11, 2]
    assert shown(api.transcode("raw/take.1/", "slow", image_fps=30, fps=10)[0].output) == [0, 3, 6, 9]
    os.remove(f"raw/take.1/{pattern % 5}")
    (result,) = api.transcode("raw/take.1", "out", fps=10)
    assert (result.frames, "gaps" in result.warnings[0]) == (11, True)


def test_a_playlist_in_a_folder_stands_for_its_segments():
    os.makedirs("raw/live/high")
    ffmpeg("-i", "raw/a.mp4", "-c", "copy", "-hls_time", 1, "-hls_list_size", 0, "raw/live/high/list.m3u8")
    Path("raw/live/all.m3u8").write_text("#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\nhigh/list.m3u8\n")
    _, result = api.transcode("raw", "out")
    assert (result.output, shown(result.output)) == ("out/live/all.mp4", list(range(100)))
    assert result.source_bytes == sum(each.stat().st_size for each in Path("raw/live/high").glob("*.ts"))


def test_salvage_keeps_the_readable_frames_at_their_times_and_records_which(hard_input):
    source, kept = hard_input("corrupt_middle.mp4"), [n for n in range(100) if n not in DAMAGED_FRAMES]
    assert "--salvage" in api.transcode(source, "out")[0].error
    (result,) = api.transcode(source, "out", salvage=True)
    video = vidprep.open(result.output)
    assert numbers_in(video) == video.source_frames == kept
    assert video.timestamps == pytest.approx(np.array(kept) / 25)
    assert rows()[0]["salvage"]["kept"] == [[0, 49], [60, 100]]
    assert "89 of 100 frames" in result.warnings[0]
    assert [api.transcode(source, "out", salvage=each)[0].status for each in (True, False)] == [
        "skipped",
        "failed",
    ]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_salvage_of_a_file_cut_anywhere_gives_a_true_beginning(suffix):
    whole = make_clip(
        Path(f"whole{suffix}"), "-movflags", "+faststart", "-bf", 3, "-b_strategy", 0
    ).read_bytes()
    for share in range(60, 99, 3):
        Path(f"raw/{share}{suffix}").write_bytes(whole[: len(whole) * share // 100])
    counts = []
    for result in api.transcode("raw", "out", salvage=True):
        video = vidprep.open(result.output)
        assert numbers_in(video) == video.source_frames
        counts.append(len(video))
    assert 10 < counts[0] < counts[-2] < 50
    assert ["salvage" in row for row in rows()] == [True] * 13 + [False]


def test_damage_fails_only_the_clips_that_hold_it(hard_input):
    (result,) = api.transcode(hard_input("corrupt_middle.mp4"), "out", segment="20f")
    assert (result.status, [row["status"] for row in rows()]) == (
        "failed",
        ["ok", "ok", "failed", "ok", "ok"],
    )
    (result,) = api.transcode(hard_input("corrupt_middle.mp4"), "out", segment="20f", salvage=True)
    assert (result.status, shown(result.outputs[2])) == ("ok", list(range(40, 49)))
    assert ["salvage" in row for row in rows()] == [False, False, True, False, False]


def test_a_label_on_a_frame_that_salvage_lost_does_not_move_to_a_neighbour(hard_input):
    shutil.copy(hard_input("corrupt_middle.mp4"), "raw/b.mp4")
    Path("list.csv").write_text('path,key_frames\nraw/b.mp4,"[48, 49, 59, 60]"\n')
    api.transcode(manifest="list.csv", output="out", salvage=True)
    assert rows()[0]["key_frames"] == [48, None, None, 49]


def test_a_clip_that_a_corrected_row_leaves_behind_is_pointed_out():
    def warnings_for(name, start):
        Path(name).write_text(f"path,start_frame,end_frame\nraw/a.mp4,{start},9\n")
        return api.transcode(manifest=name, output="out")[0].warnings

    assert warnings_for("train.csv", 0) == warnings_for("val.csv", 2) == ()
    with pytest.warns(vidprep.VidprepWarning, match=r"1 output .*the first is raw/a_000000-000009\.mp4"):
        warnings_for("train.csv", 4)


def test_times_for_images_of_no_stated_rate_give_a_warning():
    os.mkdir("take")
    ffmpeg("-i", "raw/a.mp4", "-frames:v", 12, "-q:v", 2, "take/%d.jpg")
    Path("list.csv").write_text("path,start,end\ntake,0.2,0.4\n")
    with pytest.warns(vidprep.VidprepWarning, match="25 fps; state their rate with --image-fps"):
        api.transcode(manifest="list.csv", output="out", dry_run=True)
    assert shown(api.transcode(manifest="list.csv", output="out", image_fps=10)[0].output) == [2, 3]


def test_images_that_change_places_make_another_video():
    os.mkdir("take")
    ffmpeg("-i", "raw/a.mp4", "-frames:v", 30, "-q:v", 2, "take/%d.jpg")
    api.transcode("take", "out")
    for old, new in [(5, 0), (6, 5), (0, 6)]:
        os.rename(f"take/{old}.jpg", f"take/{new}.jpg")
    assert shown(api.transcode("take", "out")[0].output)[3:7] == [3, 5, 4, 6]


def test_a_cut_off_jpeg_fails_its_folder_and_one_with_a_trailer_does_not():
    os.mkdir("take")
    ffmpeg("-i", "raw/a.mp4", "-frames:v", 6, "-q:v", 2, "take/%d.jpg")
    image = Path("take/3.jpg").read_bytes()
    Path("take/3.jpg").write_bytes(image + b"a camera's trailer")
    assert numbers_in(vidprep.open("take")) == list(range(6))
    thumbnail = b"\xff\xe5\x00\x06\xff\xd8\xff\xd9"
    Path("take/3.jpg").write_bytes(image[:2] + thumbnail + image[2 : len(image) // 2])
    assert "take/3.jpg is cut off" in api.transcode("take", "out")[0].error


def test_a_run_without_its_sources_keeps_the_written_list():
    Path("list.txt").write_text("raw/a.mp4 7\n")
    api.transcode(manifest="list.txt", output="out", write_back=True)
    os.rename("raw", "unmounted")
    with pytest.warns(vidprep.VidprepWarning, match="its videos are not in"):
        api.transcode(manifest="list.txt", output="out", write_back=True)
    assert Path("out/list.txt").read_text() == "raw/a.mp4 7\n"


def test_a_failure_leaves_finished_work_and_its_labels_in_the_record():
    Path("list.csv").write_text("path,label\nraw/a.mp4,cat\n")
    api.transcode(manifest="list.csv", output="out")
    os.rename("raw/a.mp4", "moved.mp4")
    for _ in range(2):
        with pytest.warns(vidprep.VidprepWarning, match="videos are not in"):
            api.transcode(manifest="list.csv", output="out")
        assert [(row["status"], row["label"]) for row in rows()] == [("ok", "cat"), ("failed", "cat")]
    os.rename("moved.mp4", "raw/a.mp4")
    assert [each.status for each in api.transcode(manifest="list.csv", output="out")] == ["skipped"]
    assert [row["status"] for row in rows()] == ["ok"]


def test_a_clip_never_replaces_an_input():
    (first,) = api.transcode("raw/a.mp4", "raw", segment="100f")
    before = Path(first.output).read_bytes()
    results = api.transcode(
        ["raw/a.mp4", first.output], "raw", segment="100f", overwrite=True, overrides={"crf": 40}
    )
    assert "inputs are never overwritten" in results[0].error
    assert Path(first.output).read_bytes() == before
