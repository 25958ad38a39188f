"""Frames from and into an object store, on a real server, with faults."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import vidprep
from tests.clips import make_clip, numbers_in
from tests.commands.stores import bytes_sent, keys_under, rows_in, work_in_this_process
from vidprep import api

SAMPLE = Path(__file__).parents[2] / "samples" / "upload-v1" / "marker.json"
NOTE, MARKER = ".vidprep.json", ".vidprep-upload.json"


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    return make_clip(tmp_path_factory.mktemp("clips") / "a.mp4", "-g", 5, "-crf", 4, frames=300)


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VIDPREP_RETRIES", "0")
    work_in_this_process(monkeypatch)


@pytest.fixture
def extract(bucket, long):
    """From raw/ to out/, both in the bucket. Gives the status, or the error."""
    bucket.put("raw/a.mp4", long)

    def extract(**options):
        bucket.requests.clear()
        inputs = () if "manifest" in options else f"{bucket.url}/raw"
        (result,) = api.extract(inputs, f"{bucket.url}/out", **options)
        return result.error or result.status

    return extract


def shown(bucket, folder="out/a/"):
    """The numbers in the images of a folder, which must be their names. It holds only those and the note."""
    note, *names = keys_under(bucket, folder)
    numbers = numbers_in(np.asarray(Image.open(io.BytesIO(bucket.get(folder + each)))) for each in names)
    assert (note, numbers) == (NOTE, [int(each.partition(".")[0]) for each in names])
    return numbers


def test_the_note_goes_last_and_resuming_takes_a_listing(bucket, long, extract):
    assert extract(every=100) == "ok"
    assert bytes_sent(bucket, "raw/") < 1.2 * long.stat().st_size
    written = [each.key for each in bucket.requests if each.method == "PUT" and "/a" in each.key]
    assert (written[0], written[-1]) == ("out/.vidprep/a.note", f"out/a/{NOTE}")
    assert not keys_under(bucket, "out/.vidprep/")
    assert shown(bucket) == [0, 100, 200]
    rows = rows_in(bucket)

    assert extract(every=100) == "skipped"
    assert not [each for each in bucket.requests if each.key.startswith(("raw/a", "out/a"))]
    bucket.delete("out/manifest.jsonl")
    assert extract(every=100) == "skipped"
    assert bytes_sent(bucket, "raw/") < long.stat().st_size / 4
    assert rows_in(bucket) == rows

    bucket.delete("out/a/000100.jpg")
    assert extract(every=100) == "ok"
    assert shown(bucket) == [0, 100, 200]


def test_an_upload_that_broke_off_is_redone_and_images_of_other_settings_go(bucket, extract):
    extract(frames=[1, 2], format="png")
    bucket.inject("500", times=None, method="PUT", key="000004.jpg")
    assert "000004.jpg" in extract(frames=[3, 4])
    assert keys_under(bucket, "out/a/") == ["000003.jpg"]
    assert [row["status"] for row in rows_in(bucket)] == ["failed"]
    bucket.heal()
    assert extract(frames=[5]) == "ok"
    assert shown(bucket) == [5]


def test_a_marker_of_format_1_tells_which_images_are_ours(bucket, extract):
    bucket.put(f"out/a/{MARKER}", SAMPLE)
    bucket.put("out/a/000007.jpg", b"ours")
    assert "another source" in extract(frames=[5])
    assert extract(frames=[5], overwrite=True) == "ok"
    bucket.put(f"out/a/{MARKER}", SAMPLE)  # as after a kill that came just after the note
    assert extract(frames=[5]) == "skipped"
    assert extract(frames=[6]) == "ok"
    assert shown(bucket) == [6]
    bucket.put(f"out/a/{NOTE}", json.dumps({"version": 3}).encode())
    assert "upgrade vidprep" in extract(frames=[7])


def test_the_objects_of_others_stay(bucket, extract):
    bucket.put("out/a/000005.jpg", b"theirs")
    assert "did not write" in extract(frames=[5], overwrite=True)
    assert bucket.get("out/a/000005.jpg") == b"theirs"
    bucket.delete("out/a/000005.jpg")
    extract(frames=[5])
    bucket.put("out/a/labels.txt", b"theirs")
    assert extract(frames=[5]) == "skipped"
    assert "labels.txt: vidprep did not write it" in extract(frames=[6], overwrite=True)
    assert keys_under(bucket, "out/a/") == [NOTE, "000005.jpg", "labels.txt"]


def test_a_few_frames_of_an_indexed_video_are_read_by_ranges(bucket, long):
    api.index(url := bucket.put("raw/a.mp4", long))
    bucket.requests.clear()
    (result,) = api.extract(url, "out", uniform=3, format="npy")
    assert bytes_sent(bucket, "raw/") < long.stat().st_size / 3
    assert numbers_in(map(np.load, sorted(Path(result.output).glob("*.npy")))) == [50, 150, 250]
    bucket.requests.clear()
    assert api.extract(url, "out", uniform=3, format="npy")[0].status == "skipped"
    assert bytes_sent(bucket, "raw/") == 0

    api.extract(url, pipe := io.BytesIO(), frames=[9, 2])
    assert numbers_in(np.frombuffer(pipe.getvalue(), np.uint8).reshape(2, 120, 160, 3)) == [9, 2]
    with pytest.raises(vidprep.UsageError, match="give a folder"):
        api.extract(url, pipe, part="0/2")


def test_a_rows_folder_keeps_its_label_and_is_found_without_a_download(bucket, long, extract):
    options = {"manifest": bucket.put("raw/train.csv", b"path,start,end,label\na.mp4,4,4.1,jump\n")}
    assert extract(**options) == "ok"
    assert shown(bucket, "out/a_000100-000103/") == [100, 101, 102]
    assert extract(**options) == "skipped"
    assert bytes_sent(bucket, "raw/a.mp4") == 0
    bucket.delete("out/manifest.jsonl")
    assert extract(**options) == "skipped"
    assert bytes_sent(bucket, "raw/a.mp4") < long.stat().st_size / 4
    assert [(row["output"], row["label"]) for row in rows_in(bucket)] == [("a_000100-000103", "jump")]


def test_a_local_video_goes_to_a_store(bucket, long):
    for status in ("ok", "skipped"):
        (result,) = api.extract(long, f"{bucket.url}/out/", frames=[7])
        assert (result.status, result.output) == (status, f"{bucket.url}/out/a")
    assert shown(bucket) == [7]
