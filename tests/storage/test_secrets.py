"""Workers can read a signed URL, and nothing that a checkpoint saves gives its secrets away."""

import copy
import pickle
import shutil
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import lightning
import pandas
import pytest
import torch

import vidprep
from tests.clips import make_clip, numbers_in
from tests.storage.scripted import SIGNATURE, serving, signed_files
from vidprep.compat.decord import VideoReader
from vidprep.compat.torchcodec.decoders import VideoDecoder
from vidprep.shards.samples import packed_videos
from vidprep.shards.table import Table
from vidprep.storage import pickling
from vidprep.storage.locations import location_of
from vidprep.storage.shared import SharedBytes
from vidprep.torch import VideoDataset, loader


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("signed")
    (folder / "raw").mkdir()
    shutil.copy(make_clip(folder / "a.mp4", frames=8), folder / "raw")
    vidprep.api.pack(folder / "raw", folder / "shards")
    with serving(signed_files(folder)) as running:
        running.signed = lambda name: f"{running.url.replace('//', '//me:hush@')}/{name}?{SIGNATURE}"
        yield running


@pytest.fixture(scope="module")
def holders(server, tmp_path_factory):
    url, manifest = server.signed("a.mp4"), tmp_path_factory.mktemp("manifest") / "list.csv"
    manifest.write_text(f"path,label,thumbnail\n{url},cat,{server.signed('a.jpg')}\n")
    shards = location_of(server.signed("shards/"))
    return {
        "video": vidprep.open(url, index_dir=server.signed("indexes")),
        "decord": VideoReader(url),
        "torchcodec": VideoDecoder(url),
        "list": VideoDataset([url], "frame"),
        "manifest": VideoDataset(manifest, "frame", preload=True),
        "table": VideoDataset(pandas.DataFrame({"path": [url], "label": ["cat"]}), "frame"),
        "shards": VideoDataset(server.signed("shards/"), "frame"),
        "preloaded shards": VideoDataset(server.signed("shards/"), "frame", preload=True),
        "packed": list(packed_videos(Table(shards), shards)),
    }


class Model(lightning.LightningModule):
    def __init__(self, data):
        super().__init__()
        self.save_hyperparameters()


def test_nothing_that_is_saved_holds_a_secret(server, holders, tmp_path):
    batches = loader(holders["list"], 1, num_workers=0)
    with pytest.raises(vidprep.MissingObjectError) as missing:
        vidprep.open(server.signed("none.mp4"))
    samples = [each[0] for each in holders.values() if isinstance(each, VideoDataset)]
    model = Model(holders)
    saved = [model.hparams, next(iter(batches)), batches.state_dict(), samples, missing.value]
    torch.save(saved, tmp_path / "model.ckpt")
    lightning.pytorch.core.saving.save_hparams_to_yaml(tmp_path / "hparams.yaml", {"video": holders["video"]})
    written = b"".join(each.read_bytes() for each in tmp_path.iterdir()) + pickle.dumps(saved)
    assert b"/a.mp4" in written
    assert b"hush" not in written + repr(saved).encode()


@pytest.mark.parametrize("dumps", [None, ForkingPickler.dumps, pickling.dumps])
def test_copies_and_pickles_for_workers_keep_the_secrets(holders, dumps):
    copied = pickle.loads(dumps(holders)) if dumps else copy.deepcopy(holders)
    assert numbers_in([copied["video"][5], copy.copy(holders["video"])[6]]) == [5, 6]
    for name in ("list", "table", "shards"):
        assert copied[name][0]["path"] == holders[name][0]["path"]
    assert copied["packed"][0].shard == holders["packed"][0].shard
    assert b"hush" not in pickle.dumps(copied)


def test_a_spawned_worker_reads_rows_that_are_in_a_file(server, holders, monkeypatch):
    monkeypatch.setattr("vidprep.torch.packed._MOST_IN_MEMORY_BYTES", 0)
    listed = VideoDataset([server.signed("a.mp4")], "frame")
    assert b"hush" not in pickle.dumps(listed)
    both = torch.utils.data.ConcatDataset([listed, holders["shards"]])
    batches = torch.utils.data.DataLoader(both, None, num_workers=1, multiprocessing_context="spawn")
    assert [each["path"].rpartition(".")[2] for each in batches] == ["mp4", "mp4"]


def test_another_run_loads_the_checkpoint_and_says_what_was_left_out(server, holders, monkeypatch):
    replacing = VideoDataset([server.signed("a.mp4")], "frame", on_error="replace")
    checkpoint = pickle.dumps(holders | {"replacing": replacing})
    server.requests.clear()
    # The memory of the run that saved it is gone.
    monkeypatch.setattr(SharedBytes, "__setstate__", lambda self, state: self.__init__(state[-1]))
    loaded = pickle.loads(pickling.dumps(pickle.loads(pickle.dumps(pickle.loads(checkpoint)))))
    for name in loaded.keys() - {"packed"}:
        with pytest.raises(vidprep.VidprepError, match=r"left out when it was pickled.*open the URL again"):
            loaded[name][0]
    assert loaded["packed"] == holders["packed"]
    assert not server.requests


def test_urls_that_lost_their_queries_stay_apart():
    labels = {location_of(f"https://host/a.mp4?v={each}"): each for each in (1, 2)}
    assert list(pickle.loads(pickle.dumps(labels)).values()) == [1, 2]


def test_a_released_pickle_of_a_video_opens(server):
    released = (Path(__file__).parents[1] / "samples" / "video-v1.pickle").read_bytes()  # in protocol 0
    video = pickle.loads(released.replace(b"http://host/a.mp4?sig=1", server.signed("a.mp4").encode()))
    assert numbers_in([video[5]]) == [5]
