"""Videos that differ only where the fingerprint does not look."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import vidprep
from tests.cli_runs import files_in
from tests.clips import clip_with_black_frames, make_clip
from vidprep import api
from vidprep.index.identity import identify, is_current
from vidprep.index.lookup import find_index, save_index
from vidprep.index.scan import scan_fully
from vidprep.storage.fingerprint import fingerprint
from vidprep.storage.source import LocalFile, open_source

EDITS = {"a": (), "b": (3,), "c": (3, 5), "d": (5,), "e": (2,)}


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def black_frames(path, index_dir=None):
    with vidprep.open(path, index_dir=index_dir) as video:
        assert video.is_indexed
        return tuple(number for number, frame in enumerate(video) if frame.mean() < 10)


def statuses(*inputs, **options):
    return [each.status for each in api.index(inputs, jobs=1, **options)]


def store(path, index_dir, *, is_released=False):
    source = open_source(path)
    save_index(scan_fully(source), source, index_dir, identity=None if is_released else identify(source))


def stored_index_is_current(path, index_dir):
    source = open_source(path)
    return is_current(find_index(source, index_dir), source)


def test_twins_get_their_own_indexes_and_keep_them_when_copied():
    paths = [clip_with_black_frames(Path(f"raw/{name}.y4m"), *frames) for name, frames in EDITS.items()]
    assert len({fingerprint(LocalFile(each)) for each in paths}) == 1
    assert statuses("raw", index_dir="idx") == ["ok"] * 5
    before = {name: Path("idx", name).read_bytes() for name in files_in(Path("idx"))}
    shutil.copytree("raw", "copy")
    assert statuses("raw", "copy", index_dir="idx") == ["skipped"] * 10
    assert {name: black_frames(f"copy/{name}.y4m", "idx") for name in EDITS} == EDITS
    assert before == {name: Path("idx", name).read_bytes() for name in files_in(Path("idx"))}


def test_twins_that_are_indexed_at_the_same_moment_lose_no_index(bucket):
    paths = [clip_with_black_frames(Path(f"{name}.y4m"), *frames) for name, frames in EDITS.items()]
    with ThreadPoolExecutor(len(paths)) as pool:
        list(pool.map(lambda path: store(path, "idx"), paths))
    assert [black_frames(each, "idx") for each in paths] == list(EDITS.values())
    bucket.inject(lambda: store(paths[1], bucket.url), method="PUT")
    store(paths[0], bucket.url)
    assert [black_frames(each, bucket.url) for each in paths[:2]] == [(), (3,)]


@pytest.mark.parametrize(("index_dir", "is_released"), [(None, False), ("idx", False), ("idx", True)])
def test_an_edit_at_the_same_size_is_indexed_again(index_dir, is_released):
    path = clip_with_black_frames(Path("a.y4m"))
    store(path, index_dir, is_released=is_released)
    assert stored_index_is_current(path, index_dir)
    clip_with_black_frames(path, 4)
    assert statuses(path, index_dir=index_dir) == ["ok"]
    assert (stored_index_is_current(path, index_dir), black_frames(path, index_dir)) == (True, (4,))


@pytest.mark.parametrize("is_released", [False, True])
def test_twins_in_a_container_that_splits_its_pictures(is_released):
    first = make_clip(Path("a.ts"), "-c:v", "libx264", "-qp", 1, "-vf", "noise=alls=20:allf=t", frames=12)
    data = bytearray(first.read_bytes())
    data[len(data) // 2 // 188 * 188 + 180] ^= 1
    (second := Path("b.ts")).write_bytes(data)
    store(first, "idx", is_released=is_released)
    assert not stored_index_is_current(second, "idx")
    store(second, "idx")
    assert [stored_index_is_current(each, "idx") for each in (first, second)] == [True, True]


def test_transcode_scans_a_source_that_was_edited_after_it_was_indexed():
    store(clip_with_black_frames(Path("a.y4m")), None)
    (result,) = api.transcode(clip_with_black_frames(Path("a.y4m"), 4), "out")
    assert (result.error, black_frames("out/a.mp4")) == (None, (4,))


def test_twins_that_differ_only_in_a_time():
    first = make_clip(
        Path("a.mkv"), "-c:v", "libx264", "-qp", 1, "-bf", 0, "-vf", "noise=alls=20:allf=t", frames=12
    )
    data, offset = bytearray(first.read_bytes()), scan_fully(LocalFile(first)).picture(6).offset_bytes
    data[offset - 2] += 5  # a block's time, in milliseconds
    (second := Path("b.mkv")).write_bytes(data)
    assert fingerprint(LocalFile(first)) == fingerprint(LocalFile(second))
    for each in (first, second):
        store(each, "idx")
    videos = [vidprep.open(each, index_dir="idx") for each in (first, second)]
    assert [each.is_indexed for each in videos] == [True, True]
    assert np.allclose(videos[1].timestamps - videos[0].timestamps, np.eye(12)[6] * 0.005)


def test_an_object_is_read_again_only_after_it_was_replaced_or_copied(bucket):
    def run(key):
        bucket.requests.clear()
        (status,) = statuses(f"{bucket.url}/{key}", index_dir="idx")
        return status, sum(each.sent_bytes for each in bucket.requests) >= path.stat().st_size

    path = clip_with_black_frames(Path("a.y4m"))
    store(bucket.put("a.y4m", path), "idx")
    assert run("a.y4m") == ("skipped", False)
    bucket.put("copy.y4m", path)
    assert [run("copy.y4m") for _ in range(2)] == [("skipped", True), ("skipped", False)]
    url = bucket.put("copy.y4m", clip_with_black_frames(path, 4))
    assert (run("copy.y4m"), black_frames(url, "idx")) == (("ok", True), (4,))


def test_trials_of_a_video_are_not_taken_for_those_of_its_twin():
    def trials_after_measuring(path):
        api.tradeoff(path, profiles="train-short-gop", segments=1, cache_dir="cache")
        return len(list(Path("cache").rglob("*.json")))

    path = clip_with_black_frames(Path("a.y4m"))
    count = trials_after_measuring(path)
    assert trials_after_measuring(shutil.copy(path, "copy.y4m")) == count > 0
    assert trials_after_measuring(clip_with_black_frames(path, 4)) == 2 * count
