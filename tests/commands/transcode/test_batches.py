"""Running again, and what is never overwritten."""

import os
import shutil
from pathlib import Path

import pytest

import vidprep
from tests.cli_runs import files_in
from tests.clips import make_clip, numbers_in
from tests.hard_inputs import HOSTILE_NAMES
from tests.output_manifests import read_manifest
from vidprep import api
from vidprep.notes.inspection import inspect_file
from vidprep.output_manifest.manifest import OutputManifest

SAMPLE = Path(__file__).parents[2] / "samples" / "output-v1"


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    make_clip(folder / "a.mp4", frames=20)
    make_clip(folder / "sub" / "b.mkv", frames=20, first=100)
    return folder


@pytest.fixture(autouse=True)
def _raw(originals, tmp_path, monkeypatch):
    shutil.copytree(originals, tmp_path / "raw")
    monkeypatch.chdir(tmp_path)


def statuses(inputs="raw", output="out", **options):
    return [each.status for each in api.transcode(inputs, output, **options)]


def test_the_tree_is_mirrored_and_recorded(tmp_path):
    Path("raw/empty.mov").touch()
    assert statuses() == ["ok", "failed", "ok"]
    assert files_in("out") == ["a.mp4", "manifest.jsonl", "sub/b.mp4"]
    good, bad, _ = read_manifest(Path("out/manifest.jsonl"))
    assert (good["source"], good["output"], good["status"]) == (str(tmp_path / "raw/a.mp4"), "a.mp4", "ok")
    assert (good["frames"], good["bytes"], good["max_pictures"]) == (20, os.path.getsize("out/a.mp4"), 4)
    assert good["settings"] == api.load_profile("train-short-gop").settings()
    assert good["ffmpeg_version"].lstrip("nN-")[0].isdigit()
    assert (bad["status"], bad["error"]) == ("failed", "raw/empty.mov: the file is empty; fetch it again")


@pytest.mark.parametrize("profile", ["train-short-gop", "lossless"])
def test_finished_work_is_skipped_even_without_the_manifest_or_after_a_move(profile):
    first = api.transcode("raw", "out", profile=profile)[0]
    written = os.stat(first.output)
    assert statuses(profile=profile) == ["skipped"] * 2
    os.remove("out/manifest.jsonl")
    os.rename("raw", "moved")
    assert statuses("moved", profile=profile) == ["skipped"] * 2
    assert [row["frames"] for row in read_manifest(Path("out/manifest.jsonl"))] == [20, 20]
    assert os.stat(first.output).st_mtime_ns == written.st_mtime_ns


def test_a_changed_source_setting_or_output_is_done_again():
    statuses()
    make_clip(Path("raw/a.mp4"), frames=20, first=50)
    assert statuses() == ["ok", "skipped"]
    assert numbers_in(vidprep.open("out/a.mp4")) == list(range(50, 70))
    os.truncate("out/sub/b.mp4", 3000)
    assert statuses() == ["skipped", "ok"]
    os.remove("out/a.mp4")
    assert statuses() == ["ok", "skipped"]
    assert statuses(overrides={"crf": 30}) == ["ok", "ok"]
    assert statuses(overrides={"crf": 30}, overwrite=True) == ["ok", "ok"]
    assert len(list(read_manifest(Path("out/manifest.jsonl")))) == 2


def test_a_file_that_vidprep_did_not_write_is_never_replaced():
    statuses()
    theirs = make_clip(Path("out/a.mp4"), frames=5).read_bytes()
    result, _ = api.transcode("raw", "out", overwrite=True)
    assert "did not write" in result.error
    assert Path("out/a.mp4").read_bytes() == theirs


def test_the_output_of_another_source_is_replaced_only_on_request():
    statuses()
    make_clip(Path("other/a.mp4"), frames=5, first=7)
    assert "another source" in api.transcode("other", "out")[0].error
    assert len(vidprep.open("out/a.mp4")) == 20
    assert statuses("other", overwrite=True) == ["ok"]
    assert numbers_in(vidprep.open("out/a.mp4")) == [7, 8, 9, 10, 11]


def test_an_input_is_never_overwritten():
    statuses()
    before = Path("out/a.mp4").read_bytes()
    (result,) = api.transcode("out/a.mp4", "out", overwrite=True)
    assert "inputs are never overwritten" in result.error
    assert Path("out/a.mp4").read_bytes() == before


def test_an_output_folder_among_the_inputs_is_not_read():
    assert statuses(output="raw/out") == ["ok", "ok"]
    assert statuses(output="raw/out") == ["skipped", "skipped"]


def test_any_name_is_only_a_name():
    for name in HOSTILE_NAMES:
        Path("odd", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy("raw/a.mp4", Path("odd", name))
    os.chdir("odd")
    assert statuses(HOSTILE_NAMES, "-out:%d") == ["ok"] * len(HOSTILE_NAMES)
    assert files_in("-out:%d") == sorted([*HOSTILE_NAMES, "manifest.jsonl"])
    assert [row["output"] for row in read_manifest(Path("-out:%d/manifest.jsonl"))] == sorted(HOSTILE_NAMES)


def test_an_output_folder_of_format_1_is_known_as_finished():
    shutil.copytree(SAMPLE, "old")
    (row,) = read_manifest(Path("old/out/manifest.jsonl"))
    assert (row["output"], row["frames"], row["width"], row["settings"]["gop"]) == ("clip.mp4", 5, 64, 17)
    assert statuses("old/raw", "old/out", profile="old/profile.yaml") == ["skipped"]
    assert vidprep.open("old/out/clip.mp4").source_frames == [0, 2, 5, 7, 10]


def test_labelled_clips_of_format_1_are_read_and_known_as_finished():
    shutil.copytree(SAMPLE, "old")
    out = Path("old/clips")
    expected = [("clip_000002-000008.mp4", "jump", 3, [2, 8]), ("clip_000008-000012.mp4", "land", 1, [8, 12])]

    def listed():
        rows = read_manifest(out / "manifest.jsonl")
        return [(row["output"], row["label"], row["key_frame"], row["cut"]["frames"]) for row in rows]

    assert listed() == expected[:1]
    with OutputManifest(out):  # merges the part that a killed run left
        assert listed() == expected
    found = inspect_file(str(out / "train.csv"))
    assert (found.is_as_written("train.csv"), found.note.about) == (True, {"list": "/data/raw/train.csv"})
    for name in ("manifest.jsonl", "train.csv"):
        (listing,) = api.read_lists([out / name])
        assert [(Path(row.path).name, row.span, row.subset) for row in listing.rows] == [
            (each[0], None, "train") for each in expected
        ]
    results = api.transcode(manifest="old/raw/train.csv", output=out, profile="old/clips.yaml")
    assert [each.status for each in results] == ["skipped", "skipped"]
    assert vidprep.open(results[1].output).source_frames == [8, 9, 10, 11]
