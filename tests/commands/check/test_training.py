"""What a trainer needs of a check: classes, subsets, lengths, and the gravest findings first."""

import shutil
from pathlib import Path

import pytest

from tests.cli_runs import run
from tests.clips import make_clip
from tests.commands.check.verdicts import codes, only
from vidprep import api
from vidprep.torch import VideoDataset


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    top = tmp_path_factory.mktemp("classes")
    for name, frames in {"train/cat/a": 12, "train/cat/b": 13, "train/dog/c": 14, "val/cat/d": 15}.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        make_clip(top / f"{name}.mp4", "-vf", "setsar=2", frames=frames)
    shutil.copy(top / "val/cat/d.mp4", top / "train/cat/copy.mp4")
    (top / "val/dog").mkdir()
    (top / "val/dog/z.mp4").write_text("<html>")
    return top


def test_the_text_has_errors_first_a_shared_finding_once_and_the_counts(data):
    lines = run("check", ".", "--pattern", "clip:4x4", "-j1", cwd=data).stdout.decode().splitlines()
    findings = lines[: lines.index("")]
    assert [each.rpartition(" [")[2][:-1] for each in findings] == [
        *("unreadable", "too-short", "non-square-pixels", "duplicate", "duplicated")
    ]
    assert "a.mp4: warning: it has 12 frames in 0.48 s, and clip:4x4 needs 13 frames" in findings[1]
    assert findings[2].startswith("5 of 6 files: warning: non-square pixels")
    at = lines.index("Items that pass, in 2 classes")
    assert [each.split() for each in lines[at + 1 : at + 5]] == [
        *(["train", "val"], ["all", "4", "1"], ["cat", "3", "1"], ["dog", "1", "0"])
    ]
    assert lines[at + 5] == "  1 without an item in val: dog"


@pytest.mark.parametrize("given", ["folder", "files", "manifest", "shards"])
def test_of_a_duplicate_across_subsets_the_training_copy_fails(data, tmp_path, given):
    copy, original = data / "train/cat/copy.mp4", data / "val/cat/d.mp4"
    inputs = {"folder": data, "files": [copy, original]}.get(given, tmp_path / "list.csv")
    (tmp_path / "list.csv").write_text(f"path,label,split\n{copy},cat,train\n{original},cat,validation\n")
    if given == "shards":
        api.pack(inputs, inputs := tmp_path / "shards", jobs=1)
    report = api.check(inputs, fail_on="duplicate", jobs=1)
    (dropped,) = (each for each in report if "duplicate" in codes(each))
    assert (dropped.status, Path(dropped.input).name) == ("failed", "copy.mp4")
    assert Path(only(dropped, "duplicate").other).name == "d.mp4"
    if given in ("manifest", "shards"):
        assert report.summary.classes == {"cat": {"train": 0, "validation": 1}}


@pytest.mark.parametrize("pattern", ["clip:4x3", "clip:5x3-8", "clip:5@10fps", "uniform:12"])
def test_too_short_are_the_clips_that_training_would_skip(data, tmp_path, pattern):
    times = ["0,0.36", "0,0.4", "0.1,0.52", "0.04,0.6", "0.3,9"]
    manifest = tmp_path / "list.csv"
    manifest.write_text("path,start,end\n" + "".join(f"{data}/val/cat/d.mp4,{each}\n" for each in times))
    with pytest.warns(match="past its"):
        skipped = len(times) - len(VideoDataset(manifest, pattern=pattern, pad="skip"))
    (result,) = api.check(manifest, pattern=pattern)
    assert f"({skipped} of its 5 rows are too short)" in only(result, "too-short").message


def test_a_clip_that_is_listed_for_training_and_validation_is_reported(data, tmp_path):
    rows = ["a.mp4,0,0.2,train", "a.mp4,0,0.2,val", "b.mp4,0,0.2,train", "b.mp4,0.2,0.4,val"]
    (tmp_path / "list.csv").write_text("\n".join(["path,start,end,split", *rows]))
    report = api.check(tmp_path / "list.csv", root=data / "train/cat", jobs=1)
    assert ["subset-overlap" in codes(each) for each in report] == [True, False]
    assert report.summary.subsets == {"train": 2, "val": 2}
