import contextlib
import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.cli_runs import files_in, json_lines, wait_until
from tests.output_manifests import read_manifest
from vidprep.errors import OutputError, VidprepWarning
from vidprep.output_manifest import journal
from vidprep.output_manifest import manifest as record_module
from vidprep.output_manifest.manifest import OutputManifest
from vidprep.storage.stores.base import Failure, Store
from vidprep.storage.stores.s3 import S3Store

SAMPLE = Path(__file__).parents[1] / "samples" / "record-v1"
MANIFEST = "out/manifest.jsonl"


@pytest.fixture(autouse=True)
def _short_grace(monkeypatch):
    monkeypatch.setattr(journal, "_GRACE_SECONDS", 0.2)


def row(name, **more):
    return [{"source": f"/{name}", "output": f"{name}.mp4", "status": "ok", "fingerprint": name, **more}]


def write(bucket, *names):
    with OutputManifest(f"{bucket.url}/out") as record:
        for name in names:
            record.add(row(name))


def recorded(bucket):
    return [each["fingerprint"] for each in json_lines(bucket.get(MANIFEST))]


def test_the_manifest_is_that_of_a_folder_and_nothing_else_stays(bucket, tmp_path):
    for folder in (tmp_path, f"{bucket.url}/out/"):
        with OutputManifest(folder) as record:
            for each in (row("b"), row("a\udce9\n", status="failed"), row("c", list="l.csv", label="cat")):
                record.add(each)
        with OutputManifest(folder) as record:
            assert record.written_from("/c")[0]["label"] == "cat"
            record.add(row("a\udce9\n"))
    assert bucket.get(MANIFEST) == (tmp_path / "manifest.jsonl").read_bytes()
    assert [each["status"] for each in read_manifest(f"{bucket.url}/{MANIFEST}")] == ["ok"] * 3
    assert bucket.keys() == [MANIFEST]


def test_a_slow_merge_does_not_replace_a_newer_manifest(bucket):
    seen = []

    def overtake(*_):
        write(bucket, "quick")
        seen.extend(recorded(bucket))

    for _ in ("absent", "present"):
        seen.clear()
        bucket.inject(overtake, method="PUT", key=MANIFEST)
        write(bucket, "slow")
        assert seen == recorded(bucket) == ["quick", "slow"]
        assert bucket.keys() == [MANIFEST]
        bucket.put(MANIFEST, b"")
    assert [each.status for each in bucket.requests].count(412) == 2


def test_where_conditions_are_ignored_a_slow_merge_puts_the_rows_back(bucket, monkeypatch):
    monkeypatch.setattr(S3Store, "put_if", Store.put_if)
    has_written, is_overwritten = threading.Event(), threading.Event()

    def wait_for_the_slow_merge(seconds):
        if threading.current_thread() is not threading.main_thread():
            has_written.set()
            is_overwritten.wait()

    clock = SimpleNamespace(**vars(time) | {"sleep": wait_for_the_slow_merge})
    monkeypatch.setattr(journal, "time", clock)
    with ThreadPoolExecutor(1) as pool:
        bucket.inject(lambda: (pool.submit(write, bucket, "quick"), has_written.wait()), 1, "PUT", MANIFEST)
        try:
            write(bucket, "slow")
        finally:
            is_overwritten.set()
    assert (recorded(bucket), bucket.keys()) == (["quick", "slow"], [MANIFEST])


def test_where_conditions_are_ignored_a_stalled_merge_warns_of_what_it_overwrote(bucket, monkeypatch):
    monkeypatch.setattr(S3Store, "put_if", Store.put_if)
    bucket.inject(lambda: write(bucket, "quick"), method="PUT", key=MANIFEST)
    with pytest.warns(VidprepWarning, match="may have been overwritten; .* run the command again"):
        write(bucket, "slow")


@pytest.mark.parametrize("status", [400, 412, 501])
def test_a_store_that_refuses_conditions_still_gets_the_rows(bucket, monkeypatch, status):
    def refuse(*_):
        raise Failure(f"status {status}", status)

    monkeypatch.setattr(S3Store, "put_if", refuse)
    write(bucket, "a")
    write(bucket, "b")
    assert (recorded(bucket), bucket.keys()) == (["a", "b"], [MANIFEST])


def test_parts_that_were_read_before_a_newer_merge_do_not_undo_it(bucket):
    def replace_the_row():
        with OutputManifest(f"{bucket.url}/out") as other:
            other.add(row("a", fingerprint="new"))

    write(bucket, "b")
    with OutputManifest(f"{bucket.url}/out") as manifest:
        manifest.add(row("a", fingerprint="old"))
        bucket.inject(replace_the_row, key=MANIFEST)
    assert recorded(bucket) == ["new", "b"]


def test_writers_that_merge_all_the_time_lose_no_row(bucket, monkeypatch):
    monkeypatch.setattr(record_module, "_MERGE_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(record_module, "_MAX_SHARE_SPENT_MERGING", 1e9)
    shares = [[f"{writer}{number}" for number in range(2)] for writer in "abc"]
    with ThreadPoolExecutor(len(shares)) as pool:
        list(pool.map(lambda names: write(bucket, *names), shares))
    assert recorded(bucket) == sorted(name for names in shares for name in names)


def test_the_rows_of_a_killed_writer_are_known_to_the_next(bucket):
    program = (
        "import json, sys; from vidprep.output_manifest import manifest as record, journal;"
        "journal._UPLOAD_INTERVAL_SECONDS = 0.05;"
        "record.OutputManifest(sys.argv[1]).add(json.loads(sys.argv[2])); sys.stdin.read()"
    )
    command = [sys.executable, "-c", program, f"{bucket.url}/out", json.dumps(row("a"))]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as writer:
        wait_until(lambda: any(map(bucket.get, bucket.keys())))
        writer.kill()
    before = bucket.keys()
    with OutputManifest(f"{bucket.url}/out", read_only=True) as record:
        assert record.written_from("/a")[0]["output"] == "a.mp4"
    assert bucket.keys() == before
    write(bucket)
    assert (recorded(bucket), bucket.keys()) == (["a"], [MANIFEST])


def test_an_interrupted_writer_keeps_its_rows(bucket):
    with contextlib.suppress(KeyboardInterrupt), OutputManifest(f"{bucket.url}/out") as record:
        record.add(row("a"))
        raise KeyboardInterrupt
    assert recorded(bucket) == ["a"]


def test_a_store_that_deletes_nothing_still_gets_the_newest_rows(bucket, monkeypatch):
    monkeypatch.setenv("VIDPREP_RETRIES", "0")
    bucket.inject("500", times=None, method="DELETE")
    for fingerprint in ("old", "new"):
        with OutputManifest(f"{bucket.url}/out") as record:
            record.add(row("a", fingerprint=fingerprint))
    assert recorded(bucket) == ["new"]


def test_a_manifest_that_is_not_ours_is_left_alone(bucket):
    bucket.put(MANIFEST, b'{"video": "a.mp4"}\n')
    with pytest.raises(OutputError, match=f"{bucket.url}/{MANIFEST}: line 1 is not a row of vidprep's"):
        write(bucket, "a")
    assert (bucket.keys(), bucket.get(MANIFEST)) == ([MANIFEST], b'{"video": "a.mp4"}\n')


def test_parts_of_the_first_format_are_merged_and_an_old_marker_goes(bucket):
    for name in files_in(SAMPLE):
        bucket.put(f"out/{name}", SAMPLE / name)
    bucket.put("out/.vidprep-record/notes.jsonl", b"someone else's")
    write(bucket)
    assert [each["label"] for each in json_lines(bucket.get(MANIFEST))] == ["cat", "dog"]
    assert bucket.keys() == ["out/.vidprep-record/notes.jsonl", MANIFEST]
