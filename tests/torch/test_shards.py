import json
import pickle
import shutil
import tarfile
import tracemalloc
from pathlib import Path

import psutil
import pytest
from torch.utils.data import DistributedSampler

import vidprep
from tests.clips import make_clip
from tests.torch.samples import contents, shown
from tests.torch.shards import pack, repeat
from vidprep import api
from vidprep.errors import StaleIndexError
from vidprep.machine import usable_memory_bytes
from vidprep.shards.layout import TABLE_NAME
from vidprep.storage.source import LocalFile
from vidprep.torch import VideoDataset, loader, preload


@pytest.fixture(scope="module")
def packed(prepared, tmp_path_factory):
    return pack(prepared, tmp_path_factory.mktemp("packed"))


def listed(folder, rows):
    (folder / "rows.json").write_text(json.dumps(rows))
    return folder / "rows.json"


@pytest.mark.parametrize(
    "options",
    [
        {"size": 32, "flip": True, "seed": 3},
        {"subset": "val", "clips": 3},
        {"subset": "train", "clips": "1.5s", "preload": True},
        {"classes": ["walk", "swim", "run", "jump"], "cache": "8MB", "snap": 3},
        {"cameras": "folder", "subset": "train", "train": False, "views": 2},
    ],
)
def test_shards_give_what_the_loose_files_give(prepared, packed, options):
    loose, dataset = (VideoDataset(each, "clip:2x3", **options) for each in (prepared, packed))
    assert (dataset.classes, dataset.video_count) == (loose.classes, loose.video_count)
    assert contents(dataset) == contents(loose)


def test_a_sample_names_its_member_and_reads_a_part_of_it(packed, monkeypatch):
    reads, read = [], LocalFile.read
    dataset = VideoDataset(packed, train=False)
    monkeypatch.setattr(LocalFile, "read", lambda *range: reads.append(range[1:]) or read(*range))
    sample = dataset[3]
    assert (shown(sample["video"]), sample["path"]) == ([650], f"{packed}/1.tar/000003.mp4")
    with tarfile.open(packed / "1.tar") as tar:
        member = tar.getmember("000003.mp4")
    touched = {at for offset, size in reads for at in range(offset, offset + size)}
    assert len(touched) < member.size
    assert member.offset_data not in touched


@pytest.mark.parametrize(
    "labels",
    [
        [{"label": "10", "n": 1, "box": [1, 2]}, {"label": "2", "n": 0.5, "box": [1.5, 2]}, {"box": [3, 4]}],
        [{"label": 10, "post": 2**60}, {"label": ""}, {"label": "cat", "on": True}],
        [{"label": 0.5}, {"label": 1}, {}],
        [{"label": [1, 2]}, {"label": [3, 4]}, {"label": [5, 6]}],
    ],
)
def test_labels_get_one_type_over_shards_and_loose_files(prepared, tmp_path, labels):
    rows = [{"path": f"{prepared}/{name}.mp4"} | each for name, each in zip("abc", labels, strict=True)]
    (tmp_path / "first").mkdir()
    first, last = listed(tmp_path / "first", rows[:2]), listed(tmp_path, rows[2:])
    shards = pack(first, tmp_path / "shards")
    assert contents(VideoDataset([shards, last, shards])) == contents(VideoDataset([first, last, first]))


@pytest.mark.parametrize("with_indexes", [True, False])
def test_parts_of_videos_that_were_not_transcoded(tmp_path, with_indexes):
    make_clip(tmp_path / "a.mkv", frames=50)
    rows = listed(tmp_path, [{"path": "a.mkv", "start": 0.4, "end": 0.8}, {"path": "a.mkv", "start": 1.2}])
    dataset = VideoDataset(pack(rows, tmp_path / "shards", 1, with_indexes), "uniform:2", train=False)
    assert [shown(each["video"]) for each in dataset] == [[12, 17], [35, 45]]


@pytest.mark.parametrize("with_indexes", [True, False])
def test_packed_images_give_their_true_frames_and_times(prepared, tmp_path, with_indexes):
    api.extract(prepared / "b.mp4", tmp_path / "frames", fps=1)
    shards = pack(tmp_path / "frames", tmp_path / "shards", 1, with_indexes)
    sample = VideoDataset(shards, "clip:4")[0]
    assert shown(sample["video"]) == [200, 225, 250, 275]
    assert (sample["frames"].tolist(), sample["times"].tolist()) == ([0, 25, 50, 75], [0, 1, 2, 3])
    with pytest.warns(vidprep.VidprepWarning, match="as if 25"):
        VideoDataset(shards, "fps:1")[0]
    change(shards / "0.tar", "000000.000025.jpg", 700)
    with pytest.raises(StaleIndexError):
        VideoDataset(shards, "clip:4")[0]


def test_one_packed_image_is_read_and_arrays_are_refused(prepared, tmp_path):
    for kind in ("jpg", "npy"):
        api.extract(prepared / "b.mp4", tmp_path / kind, uniform=1, format=kind)
        api.pack(tmp_path / kind, tmp_path / f"{kind}-shards", jobs=1)
    sample = VideoDataset(tmp_path / "jpg-shards")[0]
    assert shown(sample["video"]) == (sample["frames"] + 200).tolist() == [250]
    with pytest.raises(vidprep.UsageError, match="extract them as jpg or png"):
        VideoDataset(tmp_path / "npy-shards")[0]


def change(shard, member, offset):
    with tarfile.open(shard) as tar:
        info = tar.getmember(member)
    data = bytearray(shard.read_bytes())
    data[info.offset_data + offset % info.size] ^= 1
    shard.write_bytes(data)


def put_in_place_of_its_video(shard, other):
    """As when a shard is packed again from videos of the same sizes and labels."""
    with tarfile.open(shard) as tar:
        info = tar.getmember("000000.mp4")
    data = bytearray(shard.read_bytes())
    data[info.offset_data : info.offset_data + info.size] = other.read_bytes().rjust(info.size)[-info.size :]
    shard.write_bytes(data)


@pytest.mark.parametrize("preloads", [False, True])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda shard, _: shutil.copy(shard.with_name("1.tar"), shard),
        lambda shard, _: shard.write_bytes(shard.read_bytes()[:5000]),
        lambda shard, _: change(shard, "000000.json", 12),
        lambda shard, _: change(shard, "000000.mp4", 5000),
        lambda shard, prepared: put_in_place_of_its_video(shard, prepared / "b.mp4"),
    ],
)
def test_a_shard_that_does_not_match_its_table_raises(prepared, packed, tmp_path, spoil, preloads):
    copy = shutil.copytree(packed, tmp_path / "copy")
    spoil(copy / "0.tar", prepared)
    with pytest.raises(StaleIndexError, match=r"0\.tar"):
        VideoDataset(copy, "clip:100", preload=preloads)[0]


def test_a_lost_shard_can_be_replaced(packed, tmp_path):
    copy = shutil.copytree(packed, tmp_path / "copy")
    (copy / "0.tar").unlink()
    with pytest.warns(vidprep.VidprepWarning, match="0.tar: no such file"):
        assert VideoDataset(copy, on_error="replace")[0]["item"] in (1, 3)


def test_what_cannot_be_read_as_shards_says_so(packed, tmp_path):
    with pytest.raises(vidprep.UsageError, match="give that folder"):
        VideoDataset(packed / "0.tar")
    with pytest.raises(vidprep.UsageError, match="inside shards"):
        api.dali_list(packed)
    with pytest.raises(vidprep.UsageError, match="did you mean 'train'"):
        VideoDataset(packed, subset="trian")
    (tmp_path / ".vidprep-pack").mkdir()
    with pytest.raises(vidprep.UsageError, match="has no table"):
        VideoDataset(tmp_path)


def test_a_copy_refuses_a_table_that_was_replaced(packed, tmp_path):
    copy = shutil.copytree(packed, tmp_path / "copy")
    pickled = pickle.dumps(VideoDataset(copy))
    repeat(copy, 5)
    with pytest.raises(StaleIndexError, match="has changed"):
        pickle.loads(pickled)


def test_a_large_table_is_mapped_and_not_copied(packed, tmp_path):
    copy, count = shutil.copytree(packed, tmp_path / "copy"), 20_000
    repeat(copy, count)
    tracemalloc.start()
    try:
        dataset = VideoDataset(copy, subset="train", clips="2s")
        order = iter(loader(dataset, num_workers=0).sampler)
        pickled = pickle.dumps(dataset)
        in_a_worker = pickle.loads(pickled)
        own_bytes = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert len(pickled) < count
    assert own_bytes < 5 * count
    assert (copy / TABLE_NAME).stat().st_size < 50 * count
    assert str(copy / TABLE_NAME) in [each.path for each in psutil.Process().memory_maps()]
    assert len(dataset) == count * 3 // 4 * 2
    for item in (next(order), 0, 767, 768, len(dataset) - 1):
        sample = in_a_worker[item]
        assert shown(sample["video"])[0] // 50 == 4 * (item // 2 % 3) + item % 2
        assert sample["label_name"] == ["walk", "run", "jump"][item // 2 % 3]


@pytest.mark.parametrize("shuffle", [True, False])
def test_the_order_is_that_of_torchs_own_sampler(packed, shuffle):
    dataset = VideoDataset(packed, clips=25, seed=7)
    dataset.set_epoch(2)
    theirs = DistributedSampler(dataset, 3, 2, shuffle, seed=7)
    theirs.set_epoch(2)
    assert list(loader(dataset, shuffle=shuffle, rank=2, world_size=3).sampler) == list(theirs)


def test_the_first_format_stays_readable():
    dataset = VideoDataset(Path(__file__).parents[1] / "samples/table-v1", train=False)
    found = [(shown(each["video"]), each["label_name"], each["subset"]) for each in dataset]
    assert found == [([1], "walk", "train"), ([2], "run", "val")]


@pytest.mark.parametrize(
    ("membership", "limit_file"),
    [("0::/jobs/ours", "jobs/memory.max"), ("3:cpu:/\n2:memory:/jobs/ours", "memory/memory.limit_in_bytes")],
)
def test_preload_keeps_within_a_containers_memory(packed, tmp_path, monkeypatch, membership, limit_file):
    for name, text in {"cgroup": membership, limit_file: "20000\n", "jobs/ours/memory.max": "max\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(
        preload, "usable_memory_bytes", lambda: usable_memory_bytes(tmp_path, tmp_path / "cgroup")
    )
    with pytest.raises(vidprep.UsageError, match=r"container has 20(\.0)? [kK]B"):
        VideoDataset(packed, preload=True)
