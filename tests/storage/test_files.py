import os
import pickle
import socket
import subprocess
import sys
import tempfile
import uuid

import pytest
from gcp_storage_emulator.server import create_server

import vidprep
from tests.clips import numbers_in
from vidprep.errors import MissingObjectError, is_outage
from vidprep.storage import files
from vidprep.storage.atomic import remove_leftovers, write_atomically
from vidprep.storage.remote import RemoteObject
from vidprep.storage.scratch import scratch_file


@pytest.fixture
def gs_bucket(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = create_server("127.0.0.1", port, in_memory=True, default_bucket="videos")
    server.start()
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}")
    yield "gs://videos"
    server.stop()


@pytest.fixture(params=["s3", "gs", "memory", "local"])
def folder(request, tmp_path):
    """fsspec's `local` stands for the stores whose files can be seen half written."""
    tops = {
        "s3": lambda: request.getfixturevalue("bucket").url,
        "gs": lambda: request.getfixturevalue("gs_bucket"),
        "memory": lambda: f"memory://{uuid.uuid4().hex}",
        "local": lambda: f"local://{tmp_path}",
    }
    return f"{tops[request.param]()}/set"


def test_every_kind_of_store_moves_a_file_and_swaps_only_the_version_that_was_seen(folder, tmp_path):
    url, target, new = f"{folder}/a[1].txt", f"{folder}/deep/b[1].txt", tmp_path / "new"
    new.write_bytes(b"first")
    first = files.upload_if_unchanged(new, url, None)
    new.write_bytes(b"second")
    assert files.upload_if_unchanged(new, url, None) is None
    assert files.upload_if_unchanged(new, url, first).size_bytes == 6
    new.write_bytes(b"too late")
    assert files.upload_if_unchanged(new, url, first) is None
    write_atomically(target, b"old")
    files.move(url, target)
    assert (files.read_bytes(target), files.is_file(url)) == (b"second", False)
    with pytest.raises(MissingObjectError):
        files.move(url, target)


def test_a_multipart_upload_is_conditional_too(bucket, tmp_path, monkeypatch):
    monkeypatch.setattr("vidprep.storage.stores.s3._UPLOAD_PART_BYTES", 5 << 20)
    (large := tmp_path / "large").write_bytes(bytes(10 << 20))
    bucket.inject(lambda: bucket.put("a", b"theirs"), method="PUT")
    assert files.upload_if_unchanged(large, f"{bucket.url}/a", None) is None
    assert bucket.get("a") == b"theirs"
    assert any("uploadId" in each.query and each.status == 412 for each in bucket.requests)


def test_a_local_tree_is_listed_as_a_store_lists_it(tmp_path):
    names = ["a.txt", "a/b/c.txt", "a/d.txt", "a0.txt"]
    for name in names:
        write_atomically(tmp_path / name, b"")
    assert [each.name for each in files.list_tree(tmp_path)] == sorted(names)


def test_only_a_store_that_gives_no_answer_is_an_outage(bucket, tmp_path, monkeypatch):
    def error_of(location):
        with pytest.raises(vidprep.StorageError) as caught:
            files.read_bytes(location)
        return pickle.loads(pickle.dumps(caught.value))

    monkeypatch.setenv("VIDPREP_RETRIES", "0")
    assert not any(
        is_outage(error_of(each)) for each in (tmp_path, tmp_path / "absent", f"{bucket.url}/absent")
    )
    for fault in ("503", "reset"):
        bucket.heal()
        bucket.inject(fault, times=None)
        assert is_outage(error_of(bucket.put("a", b"a")))


def test_every_kind_of_store_writes_lists_reads_and_removes(folder, minute):
    assert not files.exists(folder)
    for name in ("a b.txt", "deep/é.txt", "deep/er/c.txt"):
        write_atomically(f"{folder}/{name}", name.encode())
    assert [each.name for each in files.list_tree(folder)] == ["a b.txt", "deep/er/c.txt", "deep/é.txt"]
    assert sorted((each.name, each.is_folder) for each in files.list_folder(folder)) == [
        ("a b.txt", False),
        ("deep", True),
    ]
    assert [files.is_folder(f"{folder}/{each}") for each in ("deep", "dee", "a b.txt")] == [
        True,
        False,
        False,
    ]
    assert files.read_bytes(f"{folder}/deep/é.txt").decode() == "deep/é.txt"
    files.remove(f"{folder}/a b.txt")
    assert (files.stat(f"{folder}/a b.txt"), files.stat(f"{folder}/deep")) == (None, None)
    with pytest.raises(vidprep.MissingObjectError):
        files.read_bytes(f"{folder}/a b.txt")

    entry = files.upload(minute, f"{folder}/deep/a.mp4")
    assert entry in files.list_folder(f"{folder}/deep")
    assert entry.version
    video = vidprep.open(f"{folder}/deep/a.mp4")
    assert (video.is_indexed, numbers_in(video[[1000, 5]])) == (True, [10, 5])


def test_googles_store_is_cached_and_its_changes_are_seen(gs_bucket, twins, tmp_path, monkeypatch):
    monkeypatch.setenv("VIDPREP_STORAGE_CACHE", str(tmp_path))
    write_atomically(url := f"{gs_bucket}/a.mp4", twins[0])
    assert numbers_in([vidprep.open(url)[5]]) == [5]
    target = RemoteObject(url)
    target.fetch(0, 10)
    write_atomically(url, twins[1])
    assert numbers_in([vidprep.open(url)[5]]) == [305]
    with pytest.raises(vidprep.StaleIndexError):
        target.fetch(10, 20)


def test_googles_store_takes_an_upload_in_parts(gs_bucket, tmp_path, monkeypatch):
    monkeypatch.setattr("vidprep.storage.stores.gcs._UPLOAD_PART_BYTES", 1 << 18)
    (tmp_path / "a").write_bytes(data := os.urandom(600_000))
    files.upload(tmp_path / "a", url := f"{gs_bucket}/é #1.mp4")
    assert files.read_bytes(url) == data


def test_a_listing_goes_on_over_pages_and_faults(bucket, monkeypatch):
    monkeypatch.setattr(
        files, "_listed", lambda url, deep, real=files._listed: real(url, deep=deep, first_page=3)
    )
    monkeypatch.setattr(files, "_ENTRIES_PER_PAGE", 3)
    names = [f"{number:02}.mp4" for number in range(10)]
    for name in names:
        bucket.put(f"set/{name}", b"x")
    bucket.inject("503", after=1)
    assert [each.name for each in files.list_tree(f"{bucket.url}/set")] == names
    assert [each.status for each in bucket.requests] == [200, 503, 200, 200, 200]


def test_a_large_object_goes_up_and_down_whole_or_not_at_all(bucket, tmp_path, monkeypatch):
    path, url = tmp_path / "big", f"{bucket.url}/big.mp4"
    path.write_bytes(data := os.urandom(1 << 20) * 33)
    with monkeypatch.context() as patch:
        patch.setenv("VIDPREP_RETRIES", "0")
        bucket.inject("500", times=None, method="PUT", after=1)
        with pytest.raises(vidprep.OutputError, match=r"big\.mp4: cannot be written \(status 500"):
            files.upload(path, url)
    assert bucket.keys() == []
    bucket.heal()
    bucket.inject("reset", method="PUT", after=1)
    files.upload(path, url)
    bucket.inject("short", after=2)
    with files.local_copy(url) as copy:
        assert (copy.suffix, copy.read_bytes() == data) == (".mp4", True)
    assert not copy.exists()
    bucket.inject(lambda: bucket.put("big.mp4", data[::-1]), after=1)
    with pytest.raises(vidprep.StaleIndexError):
        files.read_bytes(url)


def test_what_cannot_work_is_refused_with_the_way_out(bucket, monkeypatch):
    with pytest.raises(vidprep.UsageError, match="cannot be written to"):
        write_atomically(bucket.http("a"), b"")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(vidprep.StorageError, match="no AWS credentials"):
        files.stat(f"{bucket.url}/a")


def test_the_scratch_files_of_a_killed_process_go_and_others_stay(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    program = (
        "import os, vidprep.storage.scratch as s\nwith s.scratch_file() as p: p.write_text('x'); os._exit(0)"
    )
    with scratch_file() as ours:
        ours.write_text("x")
        subprocess.run(
            [sys.executable, "-c", program], env={**os.environ, "TMPDIR": str(tmp_path)}, check=True
        )
        assert len(list(tmp_path.iterdir())) == 2
        remove_leftovers("s3://bucket")
        assert list(tmp_path.iterdir()) == [ours]
