"""Sources and outputs in an object store, on a real server, with faults."""

import json
import os
import pickle
import signal
import subprocess
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

import vidprep
from tests.cli_runs import COMMAND, descendants, files_in, json_lines, run, wait_until
from tests.clips import make_clip, numbers_in
from tests.commands.sound import sounding_tenths
from tests.commands.stores import bytes_sent, keys_under, rows_in, work_in_this_process
from vidprep import api
from vidprep.storage import files

PADDING = 1 << 20

pytestmark = pytest.mark.filterwarnings("ignore:.*its sound is dropped")


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """`a.mp4` is padded, so that a download is told from the few ranges by which a video is known."""
    folder = tmp_path_factory.mktemp("clips")
    with make_clip(folder / "a.mp4", "-movflags", "+faststart", frames=12).open("ab") as file:
        file.write((PADDING + 8).to_bytes(4) + b"free" + bytes(PADDING))
    make_clip(folder / "b.mkv", "-f", "lavfi", "-i", "sine=d=0.48", "-c:a", "aac", frames=12, first=100)
    return folder


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VIDPREP_RETRIES", "1")
    work_in_this_process(monkeypatch)


@pytest.fixture
def transcode(bucket, clips):
    """From raw/ to out/, both in the bucket. Gives the statuses, or the errors."""
    bucket.put("raw/a.mp4", clips / "a.mp4")

    def transcode(**options):
        bucket.requests.clear()
        results = api.transcode(f"{bucket.url}/raw", f"{bucket.url}/out", **options)
        return [each.error or each.status for each in results]

    return transcode


def shown(location):
    with vidprep.open(location) as video:
        assert video.is_indexed
        return numbers_in(video)


def test_a_source_is_downloaded_once_and_resuming_takes_a_request_a_video(bucket, clips, transcode):
    bucket.put("raw/sub/b.mkv", clips / "b.mkv")
    assert transcode() == ["ok", "ok"]
    assert PADDING < bytes_sent(bucket, "raw/a.mp4") < 1.2 * PADDING
    assert keys_under(bucket, "out/") == ["a.mp4", "manifest.jsonl", "sub/b.mp4"]
    assert shown(f"{bucket.url}/out/sub/b.mp4") == list(range(100, 112))
    rows = rows_in(bucket)
    assert (rows[0]["source"], rows[0]["bytes"]) == (f"{bucket.url}/raw/a.mp4", len(bucket.get("out/a.mp4")))

    assert transcode() == ["skipped"] * 2
    videos = sorted((each.method, each.key) for each in bucket.requests if each.key.endswith(("mp4", "mkv")))
    assert videos == [("HEAD", "out/a.mp4"), ("HEAD", "out/sub/b.mp4")]

    bucket.delete("out/manifest.jsonl")
    assert transcode() == ["skipped"] * 2
    assert bytes_sent(bucket, "raw/a.mp4") < 0.2 * PADDING
    assert rows_in(bucket) == rows


def test_an_object_that_changed_is_done_again_and_one_that_was_only_copied_is_not(bucket, clips, transcode):
    transcode()
    bucket.put("out/a.mp4", bucket.get("out/a.mp4")[:3000])
    assert transcode() == ["ok"]
    before = rows_in(bucket)
    _upload_in_parts(bucket, "raw/a.mp4", (clips / "a.mp4").read_bytes())
    assert transcode() == ["skipped"]
    assert rows_in(bucket)[0]["source_version"] != before[0]["source_version"]
    bucket.put("raw/a.mp4", _touched(clips))
    assert transcode() == ["ok"]
    bucket.put("raw/a.mp4", make_clip(Path("new.mp4"), frames=3, first=7))
    assert transcode() == ["ok"]
    assert shown(f"{bucket.url}/out/a.mp4") == [7, 8, 9]


def _upload_in_parts(bucket, key, data):
    """Which gives the same bytes another ETag."""
    place = {"Bucket": bucket.name, "Key": key}
    place["UploadId"] = bucket.client.create_multipart_upload(**place)["UploadId"]
    tag = bucket.client.upload_part(**place, PartNumber=1, Body=data)["ETag"]
    bucket.client.complete_multipart_upload(
        **place, MultipartUpload={"Parts": [{"PartNumber": 1, "ETag": tag}]}
    )


def _touched(clips):
    """One byte differs, where the fingerprint does not look."""
    data = bytearray((clips / "a.mp4").read_bytes())
    data[-PADDING // 10] = 1
    return bytes(data)


def test_one_side_can_be_local_and_a_download_gives_what_the_file_does(bucket, clips):
    options = {"overrides": {"audio": "aac"}}
    (local,) = api.transcode(bucket.put("raw/b.mkv", clips / "b.mkv"), "out", **options)
    (remote,) = api.transcode(clips / "b.mkv", f"{bucket.url}/out", **options)
    assert (local.output, remote.output) == ("out/b.mp4", f"{bucket.url}/out/b.mp4")
    assert (vidprep.open(local.output)[:] == vidprep.open(remote.output)[:]).all()
    assert sounding_tenths(local.output)[:4] == [0, 1, 2, 3]
    assert api.transcode(local.input, "out", **options)[0].status == "skipped"
    assert api.transcode(remote.input, f"{bucket.url}/out", **options)[0].status == "skipped"


def test_faults_are_ridden_out_and_a_download_comes_in_pieces(bucket, transcode, monkeypatch):
    monkeypatch.setenv("VIDPREP_RETRIES", "4")
    monkeypatch.setattr(files, "_COPY_BYTES", 100_000)
    bucket.inject("short", key="raw/a.mp4", after=7)
    bucket.inject("503", key="raw/a.mp4")
    bucket.inject("500", method="PUT", key="out/a.mp4")
    assert transcode() == ["ok"]
    assert shown(f"{bucket.url}/out/a.mp4") == list(range(12))


def test_a_source_that_changes_meanwhile_fails(bucket, clips, transcode):
    bucket.inject(lambda: bucket.put("raw/a.mp4", _touched(clips)), key="raw/a.mp4.vpidx")
    assert "has changed" in transcode()[0]
    assert keys_under(bucket, "out/") == ["manifest.jsonl"]


def test_a_store_that_is_down_costs_no_row(bucket, transcode):
    transcode()
    bucket.inject("503", times=None, method=None, key="out/a.mp4")
    assert "out/a.mp4" in transcode()[0]
    assert [row["status"] for row in rows_in(bucket)] == ["ok", "failed"]
    bucket.heal()
    assert transcode() == ["skipped"]


def test_another_container_gets_its_sidecar_and_survives_a_failed_upload(bucket, transcode):
    assert transcode(profile="lossless") == ["ok"]
    assert keys_under(bucket, "out/") == ["a.mkv", "a.mkv.vpidx", "manifest.jsonl"]
    bucket.inject("500", times=None, method="PUT", key="out/a.mkv", after=1)
    assert "out/a.mkv" in transcode(profile="lossless", short_side=60)[0]
    bucket.heal()
    assert transcode(profile="lossless") == ["ok"]
    bucket.delete("out/a.mkv.vpidx")
    assert transcode(profile="lossless") == ["ok"]
    assert transcode(profile="lossless") == ["skipped"]
    assert shown(f"{bucket.url}/out/a.mkv") == list(range(12))


def test_inputs_and_the_objects_of_others_stay(bucket, clips, transcode):
    theirs, out = (clips / "b.mkv").read_bytes(), f"{bucket.url}/out"
    # It appears while the video is being encoded.
    bucket.inject(lambda: bucket.put("out/a.mp4", theirs), key="raw/a.mp4.vpidx")
    assert "did not write" in transcode(overwrite=True)[0]
    assert bucket.get("out/a.mp4") == theirs
    bucket.delete("out/a.mp4")
    transcode()
    ours = bucket.get("out/a.mp4")
    assert "another source" in api.transcode(bucket.put("other/a.mp4", theirs), out)[0].error
    for url in (f"{out}/a.mp4", bucket.http("out/a.mp4")):
        assert "inputs are never overwritten" in api.transcode(url, out, overwrite=True)[0].error
    assert bucket.get("out/a.mp4") == ours
    for output, cause in ((f"{out}/a.mp4", "not a folder"), (bucket.http("out"), "cannot be written")):
        with pytest.raises(vidprep.UsageError, match=cause):
            api.transcode(clips, output)


def test_of_two_runs_of_a_task_the_later_takes_the_output_of_the_first(bucket, transcode):
    transcode()
    first = bucket.get("out/a.mp4")
    for key in ("out/a.mp4", "out/manifest.jsonl"):
        bucket.delete(key)
    bucket.inject(lambda: bucket.put("out/a.mp4", first), method="HEAD", key="out/a.mp4", after=2)
    assert transcode() == ["skipped"]
    assert not [each for each in bucket.requests if (each.method, each.key) == ("PUT", "out/a.mp4")]
    assert [row["bytes"] for row in rows_in(bucket)] == [len(first)]


def test_clips_whose_rows_were_lost_are_found_without_a_download(bucket, transcode):
    assert transcode(segment="6f") == ["ok"]
    rows = rows_in(bucket)
    bucket.delete("out/manifest.jsonl")
    assert transcode(segment="6f") == ["skipped"]
    assert bytes_sent(bucket, "raw/") < 0.2 * PADDING
    assert rows_in(bucket) == rows
    assert shown(f"{bucket.url}/out/a_000006-000012.mp4") == list(range(6, 12))


def test_one_clip_of_an_indexed_video_is_read_by_ranges_and_written_back(bucket):
    long = make_clip(Path("long.mp4"), "-g", 10, "-crf", 4, frames=300)
    api.index(url := bucket.put("raw/long.mp4", long))
    listing = bucket.put("raw/train.csv", b"path,start,end,label\nlong.mp4,4,4.2,jump\n")
    bucket.requests.clear()
    (result,) = api.transcode(manifest=listing, output=f"{bucket.url}/out", write_back=True)
    assert bytes_sent(bucket, "raw/long.mp4") < long.stat().st_size / 4
    assert (result.input, shown(result.output)) == (url, list(range(100, 105)))
    assert bucket.get("out/train.csv").splitlines()[1].startswith(b"long_000100-000105.mp4,")


def test_secrets_reach_nothing_that_is_printed_or_stored(bucket, clips):
    bucket.put("raw/b.mkv", clips / "b.mkv")
    bucket.put("raw/broken.mp4", b"no video" * 100)
    urls = [bucket.http(f"raw/{name}") for name in ("b.mkv", "broken.mp4", "absent.mp4")]
    secrets = [parse_qs(urlsplit(each).query)["X-Amz-Signature"][0] for each in urls] + ["X-Amz", "dummy-"]
    dry = run("transcode", *urls, "--dry-run")
    assert b" -i " + urls[0].partition("?")[0].encode() in dry.stdout
    assert b"temporary files in place of the URLs" in dry.stdout
    done = run("transcode", "-", "-o", f"{bucket.url}/out", "--json", "-j1", stdin="\n".join(urls).encode())
    assert sorted(each["status"] for each in json_lines(done.stdout)) == ["failed", "failed", "ok"]
    extracted = api.extract(urls, f"{bucket.url}/frames", uniform=1)
    assert [each.status for each in extracted] == ["ok", "failed", "failed"]
    with vidprep.open(f"{bucket.url}/out/b.mp4") as video:
        said = [repr(video._index.provenance).encode(), pickle.dumps(extracted)]
    said += [dry.stdout, dry.stderr, done.stdout, done.stderr, *map(bucket.get, bucket.keys())]
    assert not [secret for secret in secrets for text in said if secret.encode() in text]
    assert api.transcode(bucket.http("raw/b.mkv"), f"{bucket.url}/out")[0].status == "skipped"


def test_a_worker_that_is_killed_during_its_upload_leaves_nothing(bucket, transcode, tmp_path):
    os.mkdir("tmp")
    bucket.inject("hang", method="PUT", key="out/a.mp4")
    command = [*COMMAND, "transcode", f"{bucket.url}/raw", "-o", f"{bucket.url}/out"]
    environment = {**os.environ, "TMPDIR": str(tmp_path / "tmp")}
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=environment) as process:
        wait_until(lambda: any((each.method, each.key) == ("PUT", "out/a.mp4") for each in bucket.requests))
        assert files_in("tmp")
        for worker in descendants(process.pid):
            os.kill(worker, signal.SIGKILL)
        assert b"died" in process.communicate()[1]
    assert (files_in("tmp"), keys_under(bucket, "out/")) == ([], ["manifest.jsonl"])
    assert transcode() == ["ok"]


def test_parts_share_a_folder_and_results_need_not_be_kept(bucket, clips, transcode):
    for name in "bcd":
        bucket.put(f"raw/{name}.mkv", clips / "b.mkv")
    seen = []
    for part in ("0/2", "1/2"):
        assert transcode(part=part, keep_results=False, on_result=seen.append) == []
    assert sorted(each.output.rpartition("/")[2] for each in seen) == [f"{name}.mp4" for name in "abcd"]
    assert [row["output"] for row in rows_in(bucket)] == [f"{name}.mp4" for name in "abcd"]
    listing = bucket.put("raw/train.csv", b"path,label\na.mp4,jump\n")
    with pytest.raises(vidprep.UsageError, match="without --part"):
        api.transcode(manifest=listing, write_back=True, part="0/2")


def test_a_lerobot_dataset_is_refused_in_a_store_and_in_parts(bucket):
    info = {"codebase_version": "v2.1", "features": {"front": {"dtype": "video"}}}
    info["video_path"] = "videos/{video_key}/{episode_index}.mp4"
    Path("robot/meta").mkdir(parents=True)
    Path("robot/meta/info.json").write_text(json.dumps(info))
    bucket.put("robot/videos/front/0.mp4", make_clip(Path("robot/videos/front/0.mp4"), frames=2))
    bucket.put("robot/meta/info.json", Path("robot/meta/info.json"))
    for arguments, cause in (
        ({"inputs": f"{bucket.url}/robot"}, "download it first"),
        ({"inputs": ".", "root": f"{bucket.url}/robot"}, "download it first"),
        ({"inputs": "robot", "output": f"{bucket.url}/out"}, "give a local folder"),
        ({"inputs": "robot", "part": "0/2"}, "drop --part"),
    ):
        with pytest.raises(vidprep.UsageError, match=cause):
            api.transcode(**arguments)
