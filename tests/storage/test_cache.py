import multiprocessing
import time

import pytest

import vidprep
from tests.clips import numbers_in
from tests.web import serving
from vidprep.storage.cache import DiskCache
from vidprep.storage.objects import as_source


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("VIDPREP_STORAGE_CACHE", str(tmp_path))
    return tmp_path


def used_bytes(folder):
    return sum(each.stat().st_size for each in folder.glob("*/??/*"))


def test_a_second_epoch_makes_no_request(bucket, folder, minute, twins):
    urls, began = [bucket.put("a.mp4", minute), bucket.put("b.mp4", twins[0])], time.time()
    for number in (3, 55):
        bucket.requests.clear()
        frames = [vidprep.open(as_source(url, checked_since=began))[number] for url in urls]
        assert numbers_in(frames) == [number] * 2
    assert bucket.requests == []


def test_a_replaced_object_is_not_served_from_the_cache(bucket, folder, twins):
    url = bucket.put("a.mp4", twins[0])
    assert numbers_in([vidprep.open(as_source(url, checked_since=0))[5]]) == [5]
    bucket.put("a.mp4", twins[1])
    assert numbers_in([vidprep.open(url)[5]]) == [305]
    assert numbers_in([vidprep.open(as_source(url, checked_since=time.time()))[5]]) == [305]


def test_a_new_signature_finds_the_same_bytes_and_is_not_stored(folder, minute):
    with serving(minute.parent) as top:
        vidprep.open(as_source(f"{top}/{minute.name}?Signature=old&Expires=1", checked_since=0))[0]
        source = as_source(f"{top}/{minute.name}?Signature=new&Expires=2", checked_since=0)
    assert numbers_in([vidprep.open(source)[1000]]) == [10]  # with the server gone
    assert not any(b"Signature" in each.read_bytes() for each in folder.glob("*/??/*"))


@pytest.mark.parametrize("name", ["ss", "sig"])
def test_videos_that_only_a_query_tells_apart_are_not_mixed_up(folder, twins, name):
    with serving(folder) as top:
        for number, twin in enumerate(twins):
            (folder / "clip.mp4").write_bytes(twin)  # as a server that goes by the query would answer
            video = vidprep.open(as_source(f"{top}/clip.mp4?{name}={number}", checked_since=0))
            assert numbers_in([video[5]]) == [300 * number + 5]


def test_a_server_that_ignores_range_fills_every_block_at_once(bucket, folder, minute, monkeypatch):
    monkeypatch.setattr("vidprep.storage.cache._MAX_WHOLE_BYTES", 0)
    monkeypatch.setattr("vidprep.storage.cache._BLOCK_BYTES", 1 << 19)
    bucket.inject("ignore-range", times=None)
    assert numbers_in(vidprep.open(bucket.put("a.mp4", minute))[[5, 500, 1000]]) == [5, 50, 10]
    assert [each.method for each in bucket.requests] == ["HEAD", "GET"]


def test_a_cache_that_is_cut_short_too_small_or_unwritable_changes_no_frame(
    bucket, folder, minute, monkeypatch
):
    url = bucket.put("a.mp4", minute)
    video = vidprep.open(url)
    for each in folder.glob("*/??/*"):
        each.write_bytes(each.read_bytes()[:5000])
    assert numbers_in([video[1000]]) == [10]
    monkeypatch.setenv("VIDPREP_STORAGE_CACHE", str(folder / "small"))
    monkeypatch.setenv("VIDPREP_STORAGE_CACHE_SIZE", "10kB")
    assert (numbers_in([vidprep.open(url)[1000]]), used_bytes(folder / "small")) == ([10], 0)
    monkeypatch.setenv("VIDPREP_STORAGE_CACHE", str(minute))
    with pytest.warns(vidprep.VidprepWarning, match="cannot be written"):
        assert numbers_in([vidprep.open(url)[1000]]) == [10]


def _churn(folder, seed):
    cache = DiskCache(folder, 200_000)
    for step in range(150):
        number = (seed + 7 * step) % 40
        data = bytes([number]) * 20_000
        assert cache.read(str(number), 0, 30_000) in (None, data)
        cache.write(str(number), data)
        with cache._locked():
            assert used_bytes(folder) <= 200_000


def test_processes_share_it_within_its_bound(tmp_path):
    context = multiprocessing.get_context("fork")
    workers = [context.Process(target=_churn, args=(tmp_path, seed)) for seed in range(3)]
    for each in workers:
        each.start()
    for each in workers:
        each.join(120)
    assert [each.exitcode for each in workers] == [0, 0, 0]
    assert 100_000 < used_bytes(tmp_path) <= 200_000


def test_the_least_recently_used_go_first(tmp_path):
    cache = DiskCache(tmp_path, 5 * 4096)
    for key in "abcde":
        cache.write(key, b"x")
        time.sleep(0.02)  # file times are coarse
    cache.read("a", 0, 1)
    cache.write("f", b"x")
    assert [key for key in "abcdef" if cache.read(key, 0, 1)] == list("adef")
