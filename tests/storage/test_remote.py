import copy
import io
import multiprocessing
import shutil

import pytest

import vidprep
from tests.clips import numbers_in
from tests.web import serving
from vidprep.index.lookup import save_index
from vidprep.index.scan import scan_fully
from vidprep.storage.source import open_member, open_source


@pytest.fixture(params=["s3", "http"])
def url_of(request, bucket):
    return lambda key, content: [bucket.put(key, content), bucket.http(key)][request.param == "http"]


def sent_bytes(bucket):
    return sum(each.sent_bytes for each in bucket.requests)


def test_a_cold_frame_costs_at_most_four_requests_and_a_twentieth_of_the_file(bucket, url_of, minute):
    url = url_of("a.mp4", minute)
    for number in (0, 255, 256, 900, 1019, 1799):
        bucket.requests.clear()
        assert numbers_in([vidprep.open(url)[number]]) == [number % 90]
        assert len(bucket.requests) <= 4
        assert sent_bytes(bucket) <= minute.stat().st_size / 20


def test_close_ranges_are_merged_and_far_ones_are_not(bucket, minute):
    video = vidprep.open(bucket.put("a.mp4", minute))
    for numbers, requests in ((range(600, 632, 4), 1), (range(200, 1600, 250), 6)):
        bucket.requests.clear()
        assert numbers_in(video[numbers]) == [each % 90 for each in numbers]
        assert len(bucket.requests) == requests
        assert sent_bytes(bucket) < 3 * video.cost(numbers).bytes


def test_a_reads_ranges_are_all_under_way_together(bucket, minute):
    video = vidprep.open(bucket.put("a.mp4", minute))
    meeting = multiprocessing.Barrier(6)
    bucket.inject(lambda: meeting.wait(30), times=6)
    video[100:1500:250]
    assert not meeting.broken


def test_a_read_from_start_to_end_takes_few_requests(bucket, minute):
    video = vidprep.open(bucket.put("a.mp4", minute))
    assert numbers_in(video) == [each % 90 for each in range(1800)]
    assert len(bucket.requests) < 20
    assert sent_bytes(bucket) < 1.2 * minute.stat().st_size


@pytest.mark.parametrize("fault", ["500", "503", "hang", "short", "reset", "ignore-range"])
def test_passing_faults_change_no_frame(bucket, url_of, minute, fault, monkeypatch):
    monkeypatch.setenv("VIDPREP_TIMEOUT", "0.5" if fault == "hang" else "30")
    url = url_of("a.mp4", minute)
    bucket.inject(fault, times=1)
    video = vidprep.open(url)
    bucket.inject(fault, times=2)
    assert numbers_in(video[[1000, 7, 500]]) == [10, 7, 50]
    assert video.is_indexed


@pytest.mark.parametrize("after", [0, 2, 4])
def test_a_lasting_fault_is_named_and_never_shortens_a_video(bucket, url_of, twins, after, monkeypatch):
    monkeypatch.setenv("VIDPREP_RETRIES", "1")
    url = url_of("a.mp4", twins[0])
    bucket.inject("503", times=None, after=after, key=".mp4")
    with pytest.raises(vidprep.StorageError, match=r"a\.mp4.*status 503.*2 times") as caught:
        vidprep.open(url)
    assert "Signature" not in str(caught.value)


@pytest.mark.parametrize("after", [2, 4, 5])
def test_an_object_that_is_replaced_during_a_scan_raises(bucket, url_of, twins, after):
    url = url_of("a.mp4", twins[0])
    bucket.inject(lambda: bucket.put("a.mp4", twins[1]), after=after)
    with pytest.raises(vidprep.StaleIndexError, match="has changed"):
        vidprep.open(url)
    assert numbers_in([vidprep.open(url)[30]]) == [330]


def test_an_object_that_is_replaced_after_opening_raises(bucket, url_of, minute):
    video = vidprep.open(url_of("a.mp4", minute))
    bucket.put("a.mp4", minute.read_bytes()[::-1])
    with pytest.raises(vidprep.StaleIndexError, match="has changed"):
        video[900]


def test_a_video_that_was_turned_in_place_is_scanned_again(bucket, minute):
    upright = bytes.fromhex("00010000" + "00" * 12 + "00010000" + "00" * 12 + "40000000")
    turned = bytes.fromhex("00000000 00010000 00000000 ffff0000" + "00" * 16 + "40000000")
    before, _, rest = minute.read_bytes().partition(b"tkhd")
    video = vidprep.open(bucket.put("a.mp4", before + b"tkhd" + rest.replace(upright, turned, 1)))
    assert (video.is_indexed, video.shape[1:3]) == (False, (160, 120))


@pytest.mark.parametrize(
    ("key", "has_folder"), [("é #1?.mp4", False), ("a::b?v=1.mp4", False), ("a.mp4", True)]
)
def test_an_index_is_found_beside_an_object_or_in_a_folder(bucket, twins, key, has_folder):
    url, folder = bucket.put(key, twins[0]), f"{bucket.url}/indexes" if has_folder else None
    assert not vidprep.open(url, index_dir=folder).is_indexed
    save_index(scan_fully(open_source(url)), open_source(url), folder)
    bucket.requests.clear()
    video = vidprep.open(url, index_dir=folder)
    assert (video.is_indexed, numbers_in([video[30]])) == (True, [30])
    assert sent_bytes(bucket) < len(twins[0]) / 2
    assert (video.path, len(bucket.requests)) == (url, 7)


def test_a_member_of_a_shard_reads_as_its_file_does(bucket, minute):
    data = minute.read_bytes()
    url = bucket.put("a.tar", bytes(512) + data + bytes(1024))
    assert numbers_in([vidprep.open(open_member(url, 512, len(data), "a.mp4"))[1000]]) == [10]
    assert len(bucket.requests) <= 4
    with pytest.raises(vidprep.StaleIndexError, match="ends too early"):
        open_member(url, 512, 2 * len(data), "a.mp4").read(len(data), 4096)


def test_only_the_member_is_kept_of_a_shard_that_came_whole(bucket):
    url = bucket.put("a.tar", bytes(1 << 20) + b"member" + bytes(1 << 20))
    bucket.inject("ignore-range", times=None)
    member = open_member(url, 1 << 20, 6, "a.txt")
    assert (member.read(1, 9), [each.data for each in member._buffered]) == (b"ember", [b"member"])


def test_a_file_object_that_is_named_by_a_url_is_only_a_file(bucket, twins):
    file = io.BytesIO(twins[0])
    file.name = bucket.http("a.mp4")
    assert ("Signature" in repr(vidprep.open(file)), bucket.requests) == (False, [])


def _read_in_child(video, number):
    assert numbers_in([video[number]]) == [number % 90]


def test_a_reader_works_after_a_fork_and_its_parent_goes_on(url_of, minute):
    video = vidprep.open(url_of("a.mp4", minute))
    child = multiprocessing.get_context("fork").Process(target=_read_in_child, args=(video, 500))
    child.start()
    child.join(120)
    assert (child.exitcode, numbers_in([video[1000]])) == (0, [10])


@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_web_url_reads_as_its_file_does(hard_input, minute, tmp_path, has_ranges):
    shutil.copy(hard_input("ts_start_offset.ts"), tmp_path / "a.ts")
    shutil.copy(minute, tmp_path / "b c.mp4")
    with serving(tmp_path, has_ranges=has_ranges) as url:
        for name, is_indexed in (("a.ts", False), ("b c.mp4", True)):
            video = copy.deepcopy(vidprep.open(f"{url}/{name}?signature=secret"))
            assert (numbers_in(video[[87, 3, 50]]), video.is_indexed) == ([87, 3, 50], is_indexed)
            assert video.path == f"{url}/{name}"


def test_faults_are_named_without_the_urls_secrets(bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("VIDPREP_RETRIES", "0")
    with serving(tmp_path) as url:
        secret_url = url.replace("//", "//me:secret@") + "/none.mp4?signature=secret"
        with pytest.raises(vidprep.MissingObjectError, match=r"/none\.mp4: cannot be fetched") as missing:
            vidprep.open(secret_url)
    with pytest.raises(vidprep.StorageError, match=r"cannot be reached|connection broke") as down:
        vidprep.open(secret_url)
    assert "secret" not in f"{missing.value} {down.value} {missing.value.__cause__} {down.value.__cause__}"
    with pytest.raises(vidprep.UnreadableVideoError, match="empty"):
        vidprep.open(bucket.put("empty.mp4", b""))
    with pytest.raises(vidprep.UsageError, match="s4:// is no store"):
        vidprep.open("s4://bucket/a.mp4")
