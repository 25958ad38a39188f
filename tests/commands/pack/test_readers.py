"""Shards are read back by the libraries that they are for."""

import contextlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.clips import make_clip, numbers_in
from tests.commands.pack.shards import FIRST_NUMBERS, all_samples, contents, statuses
from vidprep import api
from vidprep.errors import OutputError, UsageError, VidprepWarning
from vidprep.shards.writers import LmdbWriter
from vidprep.storage.source import MemoryBytes
from vidprep.torch import VideoDataset

KEYS = {name: name.removesuffix(".mp4").replace(".", "_") for name in FIRST_NUMBERS}


def shown(sample):
    return numbers_in(sample["video"].permute(0, 2, 3, 1).numpy())


def load_folder(folder, tmp_path):
    datasets = pytest.importorskip("datasets")
    loaded = datasets.load_dataset(str(folder), cache_dir=str(tmp_path / "hf"))
    return {str(name): split.data.to_pylist() for name, split in loaded.items()}


def assert_same_items(packed, loose):
    ours, theirs = (VideoDataset(each, pattern="uniform:2") for each in (packed, loose))
    assert len(ours) == len(theirs)
    for number in range(len(ours)):
        a, b = ours[number], theirs[number]
        assert shown(a) == shown(b)
        assert a.keys() == b.keys()
        assert all(repr(a[key]) == repr(b[key]) for key in a.keys() - {"video", "path"})


@pytest.fixture(scope="module")
def packed(prepared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("packed")
    results = api.pack(prepared, folder, shards=3, jobs=1)
    assert [(each.status, each.key) for each in results] == [("ok", key) for key in KEYS.values()]
    return folder


def test_webdataset(packed, prepared):
    webdataset = pytest.importorskip("webdataset")
    found = {}
    for subset, pattern in {"train": "train-{000000..000001}.tar", "val": "val-000000.tar"}.items():
        for sample in webdataset.WebDataset(str(packed / pattern), shardshuffle=False):
            assert {each for each in sample if not each.startswith("__")} == {"mp4", "json"}
            fields = json.loads(sample["json"])
            assert fields["subset"] == subset
            found[sample["__key__"]] = (sample["mp4"], fields["label"])
    assert found == {key: ((prepared / name).read_bytes(), name.split("/")[1]) for name, key in KEYS.items()}


def test_hugging_face_finds_the_splits(packed, prepared, tmp_path):
    splits = load_folder(packed, tmp_path)
    assert {name: len(rows) for name, rows in splits.items()} == {"train": 4, "validation": 2}
    for row in splits["train"] + splits["validation"]:
        assert row["mp4"]["bytes"] == (prepared / row["json"]["_vidprep"]["name"]).read_bytes()


def test_the_dataset_reads_what_it_would_from_loose_files(packed, prepared):
    assert_same_items(packed, prepared)


def test_ragged_rows_with_spans_and_some_embedded_indexes(raw, prepared, tmp_path):
    shutil.copy(prepared / "val/cat/d.mp4", raw / "val/cat/d.mp4")
    rows = [{"path": name} for name in FIRST_NUMBERS]
    rows[3] |= {"label": 4, "score": 1, "tags": ["a"], "caption": "Ünï"}
    rows[4] |= {"score": 0.5, "tags": []}
    rows += [
        {"path": "val/dog/e.mp4", "start": start, "end": start + 0.2, "label": 2} for start in (0.2, 0.6)
    ]
    manifest = raw / "rows.jsonl"
    manifest.write_text("".join(json.dumps(each) + "\n" for each in rows))
    assert statuses(api.pack([], tmp_path / "out", manifest=manifest, shards=2, jobs=1)) == ["ok"] * 8
    samples = all_samples(tmp_path / "out")
    assert {tuple(each) for each in samples.values()} == {("mp4", "vpidx", "json")}
    assert samples["val/dog/e_0002"]["json"]["_vidprep"]["clip_range"] == [15, 20]
    (loaded,) = load_folder(tmp_path / "out", tmp_path).values()
    assert sorted(each["json"]["label"] for each in loaded) == [-1] * 5 + [2, 2, 4]
    assert_same_items(tmp_path / "out", manifest)


def test_extracted_frames(raw, tmp_path):
    api.extract(raw / "val", tmp_path / "frames", frames="1,4,9", format="png", jobs=1)
    assert statuses(api.pack(tmp_path / "frames", tmp_path / "out", jobs=1)) == ["ok"] * 2
    sample = all_samples(tmp_path / "out")["dog/e"]
    assert sample["000002.png"] == (tmp_path / "frames/dog/e/000009.png").read_bytes()
    assert (sample["json"]["label"], sample["json"]["_vidprep"]["frame_numbers"]) == ("dog", [1, 4, 9])
    assert len(load_folder(tmp_path / "out", tmp_path)["validation"]) == 2
    assert shown(VideoDataset(tmp_path / "out", pattern="uniform:3")[1]) == [151, 154, 159]

    (tmp_path / "frames/dog/e/000004.png").unlink()
    results = api.pack(tmp_path / "frames", tmp_path / "again", jobs=1)
    assert statuses(results) == ["ok", "failed"]
    assert "extract them again" in results[1].error


def test_single_arrays(raw, tmp_path):
    api.extract(raw / "val", tmp_path / "frames", frames="3", format="npy", jobs=1)
    assert statuses(api.pack(tmp_path / "frames", tmp_path / "out", jobs=1)) == ["ok"] * 2
    array = all_samples(tmp_path / "out")["cat/d"]["000000.npy"]
    assert array == (tmp_path / "frames/cat/d/000003.npy").read_bytes()


def test_other_containers_keep_their_extensions(raw, tmp_path):
    make_clip(raw / "val/cat/f.TS", frames=4, size=(96, 64), first=200)
    make_clip(raw / "val/cat/g.m3u8", "-g", 2, "-hls_time", 0.08, frames=4, size=(96, 64), first=210)
    with pytest.warns(VidprepWarning, match="several kinds"):
        api.pack(raw / "val", tmp_path / "out", jobs=1)
    samples = all_samples(tmp_path / "out")
    assert list(samples["cat/f"]) == list(samples["cat/g"]) == ["ts", "vpidx", "json"]
    dataset = VideoDataset(tmp_path / "out", pattern="uniform:4")
    assert [shown(dataset[1]), shown(dataset[2])] == [[200, 201, 202, 203], [210, 211, 212, 213]]


def test_lmdb(raw, tmp_path):
    lmdb = pytest.importorskip("lmdb")
    for name in ("out", "again"):
        api.pack(raw, tmp_path / name, format="lmdb", jobs=1)
    assert contents(tmp_path / "out") == contents(tmp_path / "again")
    store = lmdb.open(str(tmp_path / "out/val-000000.lmdb"), subdir=False, readonly=True, lock=False)
    with store, store.begin() as transaction:
        assert sorted(json.loads(transaction.get(b"__keys__"))) == ["val/cat/d", "val/dog/e"]
        assert transaction.get(b"val/dog/e.mp4") == (raw / "val/dog/e.mp4").read_bytes()
        assert json.loads(transaction.get(b"val/dog/e.json"))["label"] == "dog"


def test_an_lmdb_grows(tmp_path):
    lmdb = pytest.importorskip("lmdb")
    data = np.random.default_rng(0).bytes(5_000_000)
    with contextlib.closing(LmdbWriter(tmp_path / "a.lmdb")) as writer:
        writer.add("a", "mp4", MemoryBytes(data, "a"))
        writer.keep("a")
    with lmdb.open(str(tmp_path / "a.lmdb"), subdir=False, lock=False) as store, store.begin() as transaction:
        assert transaction.get(b"a.mp4") == data


def test_tfrecord(raw, tmp_path):
    tfrecord = pytest.importorskip("tfrecord")
    api.pack(raw / "train", tmp_path / "out", format="tfrecord", root=raw, jobs=1)
    shard = tmp_path / "out/train-000000.tfrecord"
    found = {
        bytes(each["key"]).decode(): (bytes(each["video"]), json.loads(bytes(each["json"]))["label"])
        for each in tfrecord.tfrecord_loader(str(shard), None)
    }
    names = [each for each in KEYS if each.startswith("train")]
    assert found == {KEYS[name]: ((raw / name).read_bytes(), name.split("/")[1]) for name in names}
    # That reader checks no CRC, and TensorFlow does.
    data, crc = shard.read_bytes(), tfrecord.TFRecordWriter.masked_crc
    end = 12 + int.from_bytes(data[:8], "little")
    assert (data[8:12], data[end : end + 4]) == (crc(data[:8]), crc(data[12:end]))


def test_a_pack_of_version_1_is_read_and_known_as_ours(raw, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[2] / "samples/pack-v1", tmp_path / "out")
    sample = VideoDataset(folder, pattern="uniform:3")[0]
    assert (shown(sample), sample["label_name"]) == ([7, 8, 9], "cat")
    with pytest.raises(OutputError, match=r"it holds cat/a\.mp4"):
        api.pack(raw, folder)


def test_a_copy_without_the_hidden_table_says_what_is_missing(packed, tmp_path):
    for shard in packed.glob("*.tar"):
        shutil.copy(shard, tmp_path)
    with pytest.raises(UsageError, match=r"hidden \.vidprep-table; copy that too"):
        VideoDataset(tmp_path)
    shutil.copy(packed / ".vidprep-table", tmp_path)
    assert_same_items(tmp_path, packed)
