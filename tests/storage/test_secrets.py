"""Workers can read a signed URL, and nothing that a checkpoint saves gives its secrets away."""

import copy
import os
import pickle
import shutil

import lightning
import pandas
import pytest
import torch

import vidprep
from tests.clips import make_clip, numbers_in
from tests.storage.scripted import SIGNATURE, serving, signed_files
from vidprep.compat.decord import VideoReader
from vidprep.compat.torchcodec.decoders import VideoDecoder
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
    return {
        "video": vidprep.open(url, index_dir=server.signed("indexes")),
        "decord": VideoReader(url),
        "torchcodec": VideoDecoder(url),
        "list": VideoDataset([url], "frame"),
        "manifest": VideoDataset(manifest, "frame", preload=True),
        "table": VideoDataset(pandas.DataFrame({"path": [url], "label": ["cat"]}), "frame"),
        "shards": VideoDataset(server.signed("shards/"), "frame"),
    }


class Model(lightning.LightningModule):
    def __init__(self, data):
        super().__init__()
        self.save_hyperparameters()


def test_nothing_that_is_saved_holds_a_secret_or_the_key(server, holders, tmp_path):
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
    assert os.environ["VIDPREP_PICKLE_KEY"].encode() not in written


def test_copies_and_spawned_workers_read_a_signed_url(holders):
    for copied in (copy.deepcopy(holders), pickle.loads(pickle.dumps(holders))):
        assert numbers_in([copied["video"][5]]) == [5]
    both = torch.utils.data.ConcatDataset([holders["list"], holders["shards"]])
    batches = torch.utils.data.DataLoader(both, None, num_workers=1, multiprocessing_context="spawn")
    assert [each["path"].rpartition(".")[2] for each in batches] == ["mp4", "mp4"]


def test_another_run_loads_the_checkpoint_and_says_what_was_left_out(server, holders, monkeypatch):
    checkpoint = pickle.dumps(holders)
    server.requests.clear()
    with monkeypatch.context() as patch:
        patch.setenv("VIDPREP_PICKLE_KEY", "another run's")
        loaded = pickle.loads(pickle.dumps(pickle.loads(checkpoint)))
        for name in ("video", "list", "table", "shards"):
            with pytest.raises(vidprep.UsageError, match=r"not kept in a pickle.*open the URL again"):
                loaded[name][0]
    assert not server.requests
