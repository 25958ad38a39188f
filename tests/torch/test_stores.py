import threading
import warnings

import pytest
from torch.utils.data import ConcatDataset

import vidprep
from tests.clips import ffmpeg, make_clip
from tests.torch.samples import contents, shown
from tests.torch.shards import pack
from tests.web import serving
from vidprep import api
from vidprep.errors import StaleIndexError, StorageError, collect_warnings, warn
from vidprep.torch import VideoDataset, loader


@pytest.fixture(scope="module")
def packed(prepared, tmp_path_factory):
    return pack(prepared, tmp_path_factory.mktemp("packed"))


def upload(bucket, folder, prefix="data"):
    for path in folder.rglob("*"):
        if path.is_file():
            bucket.put(f"{prefix}/{path.relative_to(folder)}", path)
    return f"{bucket.url}/{prefix}"


@pytest.mark.parametrize("kind", ["prepared", "packed"])
@pytest.mark.parametrize("options", [{"clips": "2s"}, {"preload": True, "subset": "train"}])
def test_a_batch_from_a_store_is_the_local_one(request, prepared, bucket, kind, options):
    dataset = VideoDataset(upload(bucket, request.getfixturevalue(kind)), "clip:3x2", **options)
    batch = dataset.__getitems__(range(len(dataset)))
    assert contents(batch) == contents(VideoDataset(prepared, "clip:3x2", **options))
    assert all(each["path"].startswith(bucket.url) for each in batch)


@pytest.mark.parametrize("kind", ["prepared", "packed"])
def test_a_folder_on_a_web_server(request, prepared, kind):
    folder = request.getfixturevalue(kind)
    with serving(folder.parent) as url:
        samples = list(VideoDataset(f"{url}/{folder.name}/?sig=hush"))
    assert contents(samples) == contents(VideoDataset(prepared))
    assert "hush" not in repr(samples)


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_workers_share_one_download_of_the_table(prepared, packed, bucket, context):
    dataset = VideoDataset(upload(bucket, packed))
    bucket.requests.clear()
    batches = loader(dataset, 4, shuffle=False, num_workers=1, multiprocessing_context=context)
    assert shown(next(iter(batches))["video"]) == [shown(each["video"])[0] for each in VideoDataset(prepared)]
    assert {each.key for each in bucket.requests} == {"data/0.tar", "data/1.tar"}


@pytest.mark.parametrize("kind", ["prepared", "packed"])
def test_new_workers_make_no_request_in_a_cached_second_epoch(request, bucket, kind, tmp_path, monkeypatch):
    monkeypatch.setenv("VIDPREP_STORAGE_CACHE", str(tmp_path))
    folder = request.getfixturevalue(kind)
    batches = loader(VideoDataset(upload(bucket, folder)), 2, num_workers=1, persistent_workers=False)
    for _ in range(2):
        bucket.requests.clear()
        for batch in batches:
            assert shown(batch["video"]) == (200 * batch["item"] + batch["frames"][:, 0]).tolist()
    assert bucket.requests == []


def test_many_web_addresses_cost_no_request_until_they_are_read(bucket):
    urls = [bucket.http(name).partition("?")[0] for name in "ab"]
    assert (len(VideoDataset(urls)), bucket.requests) == (2, [])


def test_a_preloaded_object_costs_no_further_request(prepared, bucket):
    dataset = VideoDataset(bucket.put("a.mp4", prepared / "a.mp4"), preload=True)
    bucket.requests.clear()
    dataset[0]
    assert bucket.requests == []


def test_a_subclass_has_its_say_in_a_batch_from_a_store(packed, bucket):
    class Relabelled(VideoDataset):
        def __getitem__(self, item):
            return super().__getitem__(item) | {"label": 7}

    assert [each["label"] for each in Relabelled(upload(bucket, packed)).__getitems__([0, 1])] == [7, 7]


@pytest.mark.filterwarnings("ignore::vidprep.VidprepWarning")
def test_replacing_gives_up_soon_on_a_store_that_is_down(packed, bucket, monkeypatch):
    monkeypatch.setenv("VIDPREP_RETRIES", "0")
    dataset = VideoDataset(upload(bucket, packed), on_error="replace")
    bucket.inject("503", times=None)
    with pytest.raises(StorageError, match="store failed for 3 replacements") as caught:
        dataset[0]
    assert caught.value.status == 503


def test_the_segments_of_a_playlist_are_no_videos_of_a_folder(tmp_path):
    clip, folder = make_clip(tmp_path / "a.mp4", "-g", 25, frames=50), tmp_path / "videos" / "run"
    folder.mkdir(parents=True)
    ffmpeg("-i", clip, "-c", "copy", "-hls_time", 1, folder / "a.m3u8")
    assert [each["path"] for each in VideoDataset(folder.parent)] == [str(folder / "a.m3u8")]


def test_prefixes_lists_and_index_folders_in_a_store(bucket, tmp_path):
    for number, name in enumerate(["train/run", "val/walk"]):
        make_clip(tmp_path / f"videos/{name}/a.mp4", frames=3, first=10 * number)
    api.index(tmp_path / "videos", index_dir=tmp_path / "indexes", jobs=1)
    url, indexes = upload(bucket, tmp_path / "videos"), upload(bucket, tmp_path / "indexes", "indexes")
    (sample,) = VideoDataset(url, subset="val", train=False, index_dir=indexes)
    assert (shown(sample["video"]), sample["label"], sample["path"]) == ([11], 1, f"{url}/val/walk/a.mp4")
    assert any(each.key.endswith(".vpidx") and each.status < 300 for each in bucket.requests)
    rows = bucket.put("rows.csv", b"path,label\ntrain/run/a.mp4,jog\n")
    assert VideoDataset(rows, root=url)[0]["label_name"] == "jog"
    assert shown(VideoDataset("train/run/a.mp4", root=url, train=False)[0]["video"]) == [1]


def test_a_transcodes_output_in_a_store_is_labelled_by_its_folders(bucket, tmp_path):
    for name in ("run", "walk"):
        make_clip(tmp_path / f"videos/{name}/a.mp4", frames=3)
    api.transcode(tmp_path / "videos", output=tmp_path / "out", jobs=1)
    assert [each["label_name"] for each in VideoDataset(upload(bucket, tmp_path / "out"))] == ["run", "walk"]


def test_the_samples_of_a_batch_wait_for_the_store_together(packed, bucket):
    dataset = VideoDataset(upload(bucket, packed))
    meeting = threading.Barrier(3)  # more than one sample asks for at once
    bucket.inject(lambda: meeting.wait(30), times=3)
    dataset.__getitems__([0, 1, 2, 3])
    assert not meeting.broken


@pytest.mark.parametrize("preload", [False, True])
def test_signatures_stay_out_of_samples_and_errors(prepared, bucket, preload):
    bucket.put("a.mp4", prepared / "a.mp4")
    dataset = VideoDataset([bucket.http("a.mp4"), bucket.http("gone.mp4")], preload=preload)
    path = dataset[0]["path"]
    assert (type(path), path) == (str, bucket.http("a.mp4").partition("?")[0])
    with pytest.raises(vidprep.VidprepError, match=r"gone\.mp4") as caught:
        dataset[1]
    assert "X-Amz" not in str(caught.value)


def test_a_shard_that_was_replaced_in_the_store_raises(packed, bucket):
    dataset = VideoDataset(upload(bucket, packed))
    bucket.put("data/0.tar", packed / "1.tar")
    with pytest.raises(StaleIndexError, match=r"0\.tar"):
        dataset.__getitems__([0, 1])


def test_an_outage_does_not_change_the_number_of_items(prepared, bucket, monkeypatch):
    monkeypatch.setenv("VIDPREP_RETRIES", "0")
    url = bucket.put("a.mp4", prepared / "a.mp4")
    bucket.inject("500", times=None)
    with pytest.raises(StorageError):
        VideoDataset(url, clips="1s")


def test_threads_catch_only_their_own_warnings():
    meeting, found = threading.Barrier(3), {}

    def catch(name):
        with collect_warnings() as caught:
            meeting.wait()
            warn(name)
            meeting.wait()
        found[name] = [each.cause for each in caught]

    threads = [threading.Thread(target=catch, args=[name]) for name in "ab"]
    with warnings.catch_warnings(record=True, action="always") as outside:
        for each in threads:
            each.start()
        meeting.wait()
        warn("c")
        meeting.wait()
        for each in threads:
            each.join()
    assert (found, [str(each.message) for each in outside]) == ({"a": ["a"], "b": ["b"]}, ["c"])


@pytest.mark.parametrize("kind", ["prepared", "packed"])
def test_a_balanced_mix_from_a_store_resumes_as_the_local_one(request, prepared, bucket, kind):
    def mix(source, workers):
        parts = [VideoDataset(source, "clip:2", size=24, seed=seed) for seed in (0, 1)]
        options = {"weights": "balanced", "source_weights": [3, 1], "num_samples": 12}
        return loader(ConcatDataset(parts), 4, num_workers=workers, **options)

    local, remote = mix(prepared, 0), mix(upload(bucket, request.getfixturevalue(kind)), 1)
    next(batches := iter(local))
    remote.load_state_dict(local.state_dict())
    assert contents(remote) == contents(batches)
