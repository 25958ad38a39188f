"""Resuming, parts, failures, stores and the command."""

import json
import os
import pickle
import shutil
import warnings

import pytest

from tests.cli_runs import json_lines, run
from tests.commands.pack import faults
from tests.commands.pack.shards import (
    FIRST_NUMBERS,
    all_samples,
    contents,
    pack,
    samples_in,
    statuses,
    writes,
)
from vidprep import api
from vidprep.commands.pack import work
from vidprep.errors import OutputError, StorageError, UsageError, VidprepWarning
from vidprep.shards.table import Table

TABLE = ".vidprep-table"


def test_only_missing_and_cut_shards_are_made_again(raw, out, reference):
    before = writes(out)
    assert statuses(pack(raw, out)) == ["skipped"] * 6
    assert writes(out) == before
    (out / "train-000000.tar").unlink()
    os.truncate(out / "val-000000.tar", 2000)
    assert statuses(pack(raw, out)).count("skipped") == len(samples_in(out / "train-000001.tar"))
    assert writes(out)["train-000001.tar"] == before["train-000001.tar"]
    assert contents(out) == contents(reference)


def test_other_settings_leave_no_old_shard(raw, out):
    with pytest.warns(VidprepWarning, match="made again"):
        pack(raw, out, shards=2)
    assert sorted(contents(out)) == [TABLE, "train-000000.tar", "val-000000.tar"]
    assert len(all_samples(out)) == len(Table(str(out))) == 6


def test_a_video_that_changed_in_place_is_packed_again(raw, out):
    video = raw / "val/dog/e.mp4"
    video.write_bytes(video.read_bytes().replace(b"x264 - core", b"x264 - CORE"))
    with pytest.warns(VidprepWarning, match="made again"):
        assert statuses(pack(raw, out)) == ["skipped"] * 4 + ["ok"] * 2
    assert all_samples(out)["val/dog/e"]["mp4"] == video.read_bytes()


def test_the_last_copy_of_a_video_is_not_lost(raw, out):
    before = writes(out)
    (raw / "val/dog/e.mp4").unlink()
    with pytest.raises(OutputError, match=r"holds val/dog/e\.mp4.*--overwrite"):
        pack(raw, out)
    with pytest.raises(OutputError, match="another format"):
        pack(raw, out, format="lmdb")
    assert statuses(pack(raw / "typo.mp4", out, overwrite=True)) == ["failed"]
    assert writes(out) == before
    with pytest.warns(VidprepWarning, match="made again"):
        assert statuses(pack(raw, out, overwrite=True)) == ["ok"] * 5


@pytest.mark.parametrize("name", ["val-000000.tar", TABLE])
@pytest.mark.parametrize("is_new", [True, False])
def test_a_strangers_file_is_never_replaced(raw, out, name, is_new):
    if is_new:
        shutil.rmtree(out)
        out.mkdir()
    (out / name).write_bytes(b"mine")
    before = writes(out)
    with pytest.raises(OutputError, match="move it"):
        pack(raw, out, overwrite=True)
    assert writes(out) == before


def test_progress_is_in_samples_and_bytes(raw, tmp_path):
    steps, size_bytes = [], sum(each.stat().st_size for each in raw.rglob("*.mp4"))
    pack(raw, tmp_path / "out", on_progress=steps.append)
    assert (steps[0], steps[-1]) == ((0, 6, 0, size_bytes), (6, 6, size_bytes, size_bytes))


def test_the_last_part_writes_the_table(raw, reference, tmp_path):
    with pytest.warns(VidprepWarning, match="2 shards not made yet"):
        first = pack(raw, tmp_path / "out", part="1/2")
    assert list(contents(tmp_path / "out")) == ["train-000001.tar"]
    second = pack(raw, tmp_path / "out", part="0/2")
    assert sorted(each.input for each in first + second) == [str(raw / each) for each in FIRST_NUMBERS]
    assert contents(tmp_path / "out") == contents(reference)


def test_bad_inputs_fail_alone_and_rewrite_nothing(raw, tmp_path):
    (raw / "train/cat/bad.mp4").write_bytes(b"no video" * 99)
    (raw / "train/cat/empty.mp4").touch()
    (raw / "test").mkdir()
    (raw / "test/bad.mp4").write_bytes(b"no video")
    inputs, out = [raw, raw / "missing.mp4"], tmp_path / "out"
    failed = [each for each in pack(inputs, out) if each.status == "failed"]
    assert [os.path.basename(each.input) for each in failed] == [
        "bad.mp4",
        "bad.mp4",
        "empty.mp4",
        "missing.mp4",
    ]
    assert all(each.error.startswith(each.input) and each.shard is None for each in failed)
    assert sorted(contents(out)) == [TABLE, "train-000000.tar", "val-000000.tar"]
    assert len(all_samples(out)) == len(Table(str(out))) == 6
    before = writes(out)
    assert sorted(statuses(pack(inputs, out))) == ["failed"] * 4 + ["skipped"] * 6
    assert writes(out) == before


def test_a_crash_fails_one_video_and_the_next_run_adds_it(raw, reference, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(work.Packing, "function", staticmethod(faults.pack_shard))
        patch.setattr(work.Measuring, "function", staticmethod(faults.measure))
        assert statuses(pack(raw, tmp_path / "out")) == ["ok"] * 3 + ["failed"] + ["ok"] * 2
    assert len(Table(str(tmp_path / "out"))) == 5
    assert "failed" not in statuses(pack(raw, tmp_path / "out"))
    assert contents(tmp_path / "out") == contents(reference)


def test_groups_by_a_label_and_a_measure(raw, tmp_path):
    results = pack(raw / "train", tmp_path / "out", shards=None, group_by=["label", "length:0.3,1"])
    assert [os.path.basename(each.shard) for each in results] == [
        "train-label=cat-length=under0p3-000000.tar",
        "train-label=cat-length=0p3to1-000000.tar",
        *["train-label=dog-length=0p3to1-000000.tar"] * 2,
    ]


def test_from_a_store_to_a_store(raw, reference, bucket):
    for name in FIRST_NUMBERS:
        bucket.put(f"raw/{name}", raw / name)
    bucket.inject("503", method="PUT", key=".tar")
    assert statuses(pack(f"{bucket.url}/raw", f"{bucket.url}/out")) == ["ok"] * 6
    assert {name: bucket.get(f"out/{name}") for name in contents(reference)} == contents(reference)
    bucket.requests.clear()
    assert statuses(pack(f"{bucket.url}/raw", f"{bucket.url}/out")) == ["skipped"] * 6
    assert {each.method for each in bucket.requests} <= {"GET", "HEAD"}
    assert not [
        each for each in bucket.requests if each.method == "GET" and each.key.endswith((".tar", ".mp4"))
    ]


def test_frames_in_a_store_and_a_signed_url(raw, bucket, tmp_path):
    api.extract(raw / "val", f"{bucket.url}/frames", every=10, jobs=1)
    bucket.put("a.mp4", raw / "val/cat/d.mp4")
    with warnings.catch_warnings(action="ignore", category=VidprepWarning):
        results = pack([f"{bucket.url}/frames", bucket.http("a.mp4")], tmp_path / "out", shards=2)
    assert statuses(results) == ["ok"] * 3
    samples = all_samples(tmp_path / "out")
    assert samples[results[0].key]["mp4"] == (raw / "val/cat/d.mp4").read_bytes()
    assert samples[results[2].key]["000001.jpg"] == bucket.get("frames/dog/e/000010.jpg")
    written = b"".join(each.read_bytes() for each in (tmp_path / "out").rglob("*") if each.is_file())
    assert b"Signature" not in written + pickle.dumps(results)


@pytest.mark.parametrize(("method", "group_by"), [(None, ()), ("GET", "frames")])
def test_a_part_that_misses_a_video_writes_nothing(raw, bucket, tmp_path, monkeypatch, method, group_by):
    monkeypatch.setenv("VIDPREP_RETRIES", "0")
    urls = [bucket.put(name, raw / name) for name in FIRST_NUMBERS]
    bucket.inject("503", times=None, method=method, key="c.mp4")
    with pytest.raises(StorageError, match=r"c\.mp4.*run this one again"):
        pack(urls, tmp_path / "out", shards=None, group_by=group_by, part="0/2")
    assert not (tmp_path / "out").exists()


def test_frames_whose_upload_was_cut_off_are_not_packed(raw, bucket, tmp_path):
    api.extract(raw / "val", f"{bucket.url}/frames", every=5, jobs=1)
    bucket.put(
        "frames/dog/e/.vidprep-upload.json",
        json.dumps({"images": [f"{n:06d}.jpg" for n in range(0, 26, 5)]}).encode(),
    )
    for name in (".vidprep.json", "000025.jpg"):
        bucket.delete(f"frames/dog/e/{name}")
    with warnings.catch_warnings(action="ignore", category=VidprepWarning):
        whole, cut = pack(f"{bucket.url}/frames", tmp_path / "out", shards=1)
    assert (whole.status, cut.status) == ("ok", "failed")
    assert "upload is not finished" in cut.error


def test_clips_that_were_transcoded_into_a_store(raw, bucket, tmp_path):
    (raw / "train.csv").write_text("path,start,end,label\nval/dog/e.mp4,0.2,0.6,x\nval/dog/e.mp4,0.6,0.8,y\n")
    api.transcode([], output=f"{bucket.url}/clips", manifest=raw / "train.csv", profile="train-short-gop")
    results = pack(f"{bucket.url}/clips", tmp_path / "out", shards=None, group_by="frames")
    found = [samples_in(each.shard)[each.key] for each in results]
    assert [os.path.basename(each.shard) for each in results] == [
        f"train-frames={n}-000000.tar" for n in (10, 5)
    ]
    assert [list(each) for each in found] == [["mp4", "json"]] * 2
    assert [each["json"]["label"] for each in found] == ["x", "y"]
    assert [each["json"]["_vidprep"]["source_range"] for each in found] == [[5, 15], [15, 20]]


def test_the_command(raw, reference, tmp_path):
    names = "\n".join(reversed(FIRST_NUMBERS)).encode()
    options = ["--root", raw, "-o", "out", "--shards", "3", "-j", "1"]
    done = run("pack", *options, stdin=names, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert sorted(done.stdout.decode().split()) == [
        f"out/{each}" for each in sorted(contents(reference, "*.tar"))
    ]
    assert b"6 packed" in done.stderr
    assert contents(tmp_path / "out", "*.tar") == contents(reference, "*.tar")
    done = run("pack", *options, "--json", stdin=names + b"\ngone.mp4", cwd=tmp_path)
    assert done.returncode == 1
    lines = json_lines(done.stdout)
    assert [each["status"] for each in lines] == ["failed"] + ["skipped"] * 6
    assert all(each["key"] in samples_in(tmp_path / each["shard"]) for each in lines[1:])


@pytest.mark.parametrize(
    "options",
    [{"format": "zip"}, {"shards": 0}, {"shard_size": "1GB"}, {"part": "2/2"}, {"group_by": "lable"}],
    ids=str,
)
def test_wrong_usage_writes_nothing(raw_original, tmp_path, options):
    with pytest.raises(UsageError):
        pack(raw_original, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
