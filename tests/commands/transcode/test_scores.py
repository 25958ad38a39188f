"""Scores, the filters on them, and the border crop."""

import os
import shutil
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest

import vidprep
from tests.cli_runs import files_in
from tests.clips import draw, encode, ffmpeg, numbers_in
from tests.commands.stores import work_in_this_process
from tests.output_manifests import read_manifest
from vidprep import api
from vidprep.datasets.table import open_items
from vidprep.encode import video
from vidprep.errors import UsageError, VidprepWarning

FFMPEGS = [imageio_ffmpeg.get_ffmpeg_exe(), *filter(None, [shutil.which("ffmpeg")])]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """Four seconds each. `mixed` moves for two, stands still for 1.2, and is then black."""
    folder, moving = tmp_path_factory.mktemp("scored"), draw(range(20), (96, 64))
    encode(folder / "moving.mp4", moving, rate=5)
    encode(folder / "mixed.mp4", np.concatenate([moving[:10], moving[[10] * 6], moving[:4] * 0]), rate=5)
    encode(folder / "boxed.mp4", np.pad(moving, ((0, 0), (16, 48), (0, 0), (0, 0))), rate=5)
    return folder


@pytest.fixture(autouse=True)
def runs(sources, tmp_path, monkeypatch):
    """Whether each run of ffmpeg encodes."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(sources, "raw")
    work_in_this_process(monkeypatch)
    seen, run = [], video.run_ffmpeg
    monkeypatch.setattr(video, "run_ffmpeg", lambda *given: (seen.append("libx264" in given[1]), run(*given)))
    return seen


def rows(folder="out"):
    return {Path(each["source"]).stem: each for each in read_manifest(Path(folder, "manifest.jsonl"))}


def statuses(**options):
    return [each.status for each in api.transcode("raw", "out", **options)]


@pytest.mark.parametrize("program", FFMPEGS)
def test_scores_come_from_the_pass_that_encodes(program, runs):
    padded = {"size": "128x128", "fit": "pad"}
    api.transcode("raw", "out", scores=True, overrides=padded, ffmpeg=program)
    assert runs == [True] * 3
    boxed, mixed, moving = (each["picture_scores"] for each in rows().values())
    assert (moving["frozen"], moving["black"], moving["borders"]) == (0, 0, 0)
    assert (mixed["frozen"], mixed["black"], mixed["borders"]) == (0.5, 0.2, 0)
    assert boxed["borders"] == pytest.approx(0.5, abs=0.02)
    luma = draw(range(20), (96, 64)) @ [0.299, 0.587, 0.114] * 219 / 255
    assert moving["motion"] == pytest.approx(np.abs(np.diff(luma, axis=0)).mean(), rel=0.1)


def test_a_still_picture_is_frozen_although_its_keyframes_differ():
    noise = np.arange(4).reshape(4, 1, 1, 1, 1) * 2  # a level for each GOP
    still = (draw([0] * 4, (96, 64)) // 2 + noise).reshape(16, 64, 96, 3).astype(np.uint8)
    api.transcode(encode(Path("still.mp4"), still, "-g", 4, "-qp", 0, rate=8), "out", scores=True)
    assert rows()["still"]["picture_scores"]["frozen"] == 1


def test_finished_outputs_are_scored_alike_without_encoding(runs):
    api.transcode("raw/mixed.mp4", "scored", scores=True)
    api.transcode("raw/mixed.mp4", "out")
    assert api.transcode("raw/mixed.mp4", "out", scores=True)[0].status == "skipped"
    assert runs == [True, True, False]
    os.utime("raw/mixed.mp4")
    api.transcode("raw/mixed.mp4", "out")
    assert rows()["mixed"]["picture_scores"] == rows("scored")["mixed"]["picture_scores"]


def test_a_new_threshold_encodes_only_what_is_missing(runs):
    for name in ("boxed", "mixed", "moving"):
        Path(f"raw/{name}.txt").write_text(name)
    assert statuses(max_frozen=0.2, write_captions=True) == ["ok", "filtered", "ok"]
    assert files_in("out") == ["boxed.mp4", "boxed.txt", "manifest.jsonl", "moving.mp4", "moving.txt"]
    assert rows()["mixed"]["filter_reason"] == "its frozen score is 0.5, and --max-frozen is 0.2"
    runs.clear()
    with pytest.warns(VidprepWarning, match="leave out 1 earlier output .the first is boxed.mp4"):
        assert statuses(max_black=0.1, max_borders=0.1) == ["filtered", "filtered", "skipped"]
    with pytest.warns(VidprepWarning, match="no part of the dataset"), open_items("out", (), None) as table:
        assert [job.input.name for job in table.jobs() if job.items[0].is_listed] == ["moving.mp4"]
    os.utime("raw/mixed.mp4")
    assert statuses(max_black=0.1) == ["skipped", "filtered", "skipped"]
    assert runs == []
    assert statuses(max_black=0.2) == ["skipped", "ok", "skipped"]
    assert runs == [True]
    assert statuses(max_borders=0.1, prune=True) == ["filtered", "skipped", "skipped", "pruned"]
    assert files_in("out") == ["manifest.jsonl", "mixed.mp4", "moving.mp4", "moving.txt"]
    assert statuses(max_borders=0.1, prune=True) == ["filtered", "skipped", "skipped"]
    assert runs == [True]


def test_an_edited_source_is_scored_again():
    assert api.transcode("raw/mixed.mp4", "out", max_black=0)[0].status == "filtered"
    shutil.copy("raw/moving.mp4", "raw/mixed.mp4")
    assert api.transcode("raw/mixed.mp4", "out", max_black=0)[0].status == "ok"


def test_clips_are_judged_one_by_one_and_written_back_so():
    Path("list.csv").write_text("path,label\nraw/mixed.mp4,a\n")
    options = {"manifest": "list.csv", "output": "out", "segment": "2s", "write_back": True}
    (result,) = api.transcode(max_black=0, **options)
    assert (result.status, result.filtered_clips, result.frames) == ("ok", 1, 10)
    assert Path("out/list.csv").read_text().split()[1:] == ["raw/mixed_000000-000010.mp4,a"]
    api.transcode(min_motion=200, prune=True, **options)
    assert Path("out/list.csv").read_text().split()[1:] == []


@pytest.mark.parametrize("program", FFMPEGS)
def test_borders_are_cropped_and_other_outputs_stay(program, runs):
    os.remove("raw/mixed.mp4")
    statuses(ffmpeg=program)
    assert statuses(crop_borders=True, max_borders=0, ffmpeg=program) == ["ok", "skipped"]
    assert [each["border_crop"] for each in rows().values()] == [[0, 16, 96, 64], None]
    with vidprep.open("out/boxed.mp4") as cropped:
        assert (cropped[0].shape, numbers_in(cropped)) == ((64, 96, 3), list(range(20)))
    runs.clear()
    assert statuses(crop_borders=True) == ["skipped", "skipped"]
    assert runs == []
    assert statuses() == ["ok", "skipped"]
    assert rows()["boxed"]["height"] == 128


def test_a_crop_warns_of_coordinates():
    Path("list.csv").write_text("path,x1,y1\nraw/boxed.mp4,0.2,0.3\n")
    with pytest.warns(VidprepWarning, match="'x1', 'y1' may not fit the outputs after resizing or cropping"):
        api.transcode(manifest="list.csv", output="out", crop_borders=True, dry_run=True)


def test_a_rotated_video_is_cropped_and_compared_with_its_cropped_source():
    ffmpeg("-display_rotation", 90, "-i", "raw/boxed.mp4", "-c", "copy", "turned.mp4")
    (result,) = api.transcode("turned.mp4", "out", crop_borders=True, overrides={"crf": 10})
    with vidprep.open(result.output) as cropped:
        assert numbers_in(np.rot90(each, -1) for each in cropped) == list(range(20))
    assert api.compare("out")[0].psnr > 35


@pytest.mark.parametrize(
    "limits", [{"max_black": 10}, {"min_motion": float("nan")}, {"min_motion": 2, "max_motion": 1}]
)
def test_a_bad_limit_is_refused(limits):
    with pytest.raises(UsageError, match="--m"):
        api.transcode("raw", "out", **limits)
