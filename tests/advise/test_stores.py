"""The advice commands, profiles, DALI's list and the drop-ins, on objects."""

import json

import pytest
import torch

from tests.cli_runs import run
from tests.clips import make_clip, numbers_in
from vidprep import api
from vidprep.advise import sources
from vidprep.advise.measure.mirror import open_mirror
from vidprep.commands.diagnose import remedies
from vidprep.compat import decord
from vidprep.compat.torchcodec.decoders import VideoDecoder
from vidprep.encode.library import load_profile
from vidprep.errors import OutputError, ProfileError, UsageError

TRIAL = {"profiles": ["train-short-gop"], "quality": "profile", "segments": 1}


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    folder = tmp_path_factory.mktemp("video")
    api.transcode(make_clip(folder / "a.mp4", frames=60, size=(128, 96)), folder / "out")
    return folder / "out" / "a.mp4"


def test_a_profile_and_what_it_extends_can_be_objects(bucket, tmp_path):
    bucket.put("base.yaml", b"extends: train-compact\ncrf: 19\n")
    url = bucket.put("team/mine.yaml", b"extends: ../base\nshort_side: 64\n")
    (tmp_path / "heir.yaml").write_text(f"extends: {bucket.http('base.yaml')}\n")
    profile = load_profile(url)
    assert (profile.name, profile.crf, profile.short_side) == ("mine", 19, 64)
    assert load_profile(tmp_path / "heir.yaml").crf == 19
    bucket.put("bad.yaml", b"extends: train-compact\ngopp: 3\n")
    for name, cause in (("bad.yaml", "did you mean 'gop'"), ("absent.yaml", "check the URL")):
        with pytest.raises(ProfileError, match=cause) as caught:
            load_profile(bucket.http(name))
        assert "Signature" not in str(caught.value)


def test_recommend_reads_and_saves_in_a_store(bucket, video):
    bucket.put("in/a.mp4", video)
    url = f"{bucket.url}/mine.yaml"
    done = run("recommend", bucket.http("in/a.mp4"), "--random-access", "-o", url, "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["saved_to"] == url
    assert b"Signature" not in done.stdout + done.stderr
    assert load_profile(url).gop == 17
    advice = api.recommend(f"{bucket.url}/in", output=url)
    assert advice.command == f"vidprep transcode {bucket.url}/in --profile {url} -o prepared/"
    bucket.put("mine.yaml", bucket.get("mine.yaml") + b"crf: 20\n")
    with pytest.raises(OutputError, match="was edited"):
        api.recommend(output=url)
    with pytest.raises(UsageError, match="cannot be written to"):
        api.recommend(output=bucket.http("mine.yaml"))


def test_tradeoff_measures_objects_as_it_does_files_and_opens_only_those_drawn(bucket, video, tmp_path):
    for number in range(40):
        bucket.put(f"in/{number}.mp4", video)
    report = f"{bucket.url}/report.html"
    found = api.tradeoff(f"{bucket.url}/in/", report=report, cache_dir=tmp_path, **TRIAL)
    fetched = {each.key for each in bucket.requests if each.method == "GET" and each.key.endswith(".mp4")}
    assert 1 <= len(fetched) <= 17
    assert b"train-short-gop" in bucket.get("report.html")
    assert len(bucket.keys()) == 41
    local = api.tradeoff(video, cache_dir=tmp_path, **TRIAL)
    for name in ("source", "train-short-gop"):
        assert found[name].projected_bytes == pytest.approx(40 * local[name].projected_bytes, rel=0.001)
    with pytest.raises(OutputError, match="no report of vidprep's"):
        api.tradeoff(video, report=bucket.put("index.html", b"<html>"))


def test_a_mirror_fetches_each_byte_once(bucket):
    data = bytes(range(251)) * 4000
    with open_mirror(bucket.put("a.mp4", data)) as mirror:
        ranges = [(500_000, 9000), (4095, 2), (len(data) - 5, 50), (len(data) + 1, 3), (-1, 3)]
        expected = [data[500_000:509_000], data[4095:4097], data[-5:], b"", b""]
        assert mirror.read_ranges(ranges) == expected
        assert sum(each.sent_bytes for each in bucket.requests) < len(data) / 4
        bucket.requests.clear()
        assert (mirror.read_ranges(ranges), bucket.requests) == (expected, [])


def test_the_sizes_of_many_urls_come_from_a_sample(bucket, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_MOST_SIZES_ASKED", 3)
    (tmp_path / "a.txt").write_text("\n".join(bucket.put(f"{each}.mp4", b"1234567") for each in range(9)))
    videos = sources.find_videos((), api.read_lists(tmp_path / "a.txt"), None)
    assert [each.size_bytes for each in sources.with_sizes(videos).items] == [7] * 9
    assert len(bucket.requests) == 3


def test_diagnose_offers_the_cache_and_shards_for_a_slow_store(bucket, video, monkeypatch):
    monkeypatch.setattr(remedies, "_MANY_FILES", 1)
    for name in ("gain", "stage_gain"):
        monkeypatch.setattr(remedies.Situation, name, lambda now, saved: 1 + (saved == now.stages.storage))
    for name in ("cat/a.mp4", "dog/b.mp4"):
        bucket.put(f"in/{name}", video)
    found = api.diagnose(f"{bucket.url}/in", batch_size=2, seconds=0.02, workers=0, gpu="none")
    how = {each.name: each.how for each in found.remedies}
    assert "VIDPREP_STORAGE_CACHE=" in how["storage-cache"]
    assert how["archive"].startswith(f"vidprep pack {bucket.url}/in -o shards/")
    assert any("an object store (s3)" in each for each in found.notes)


def test_dali_list_writes_to_a_store_and_refuses_its_videos(bucket, video):
    url = f"{bucket.url}/list.txt"
    for _ in range(2):
        api.dali_list(video, url)
    assert bucket.get("list.txt") == f"{video} 0\n".encode()
    with pytest.raises(OutputError, match="exists already"):
        api.dali_list([video, video], url)
    with pytest.raises(UsageError, match=r"a\.mp4: DALI's list names files on this machine"):
        api.dali_list(bucket.put("a.mp4", video))


def test_the_drop_ins_read_objects(bucket, video):
    for url in (bucket.put("a.mp4", video), bucket.http("a.mp4")):
        assert numbers_in(decord.VideoReader(url).get_batch([41, 3]).asnumpy()) == [41, 3]
        frames = VideoDecoder(url, dimension_order="NHWC").get_frames_at(torch.tensor([59, 0]))
        assert numbers_in(frames.data.numpy()) == [59, 0]
    with pytest.raises(decord.DECORDError, match=r"absent\.mp4: ") as caught:
        decord.VideoReader(bucket.http("absent.mp4"))
    assert "Signature" not in str(caught.value)


def test_diagnose_takes_the_shards_that_it_recommends(bucket, video):
    api.pack(video, f"{bucket.url}/shards", jobs=1)
    found = api.diagnose(f"{bucket.url}/shards", batch_size=2, seconds=0.02, workers=0, gpu="L4")
    assert not found.failed_inputs
    assert found.stages.decode > 0
    assert not {"archive", "dali"} & {each.name for each in found.remedies}
