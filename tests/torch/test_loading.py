import shutil

import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader, DistributedSampler, Subset

import vidprep
from tests.clips import make_clip
from tests.torch.samples import shown
from vidprep.machine import usable_cpus
from vidprep.torch import VideoDataset, collate, loader


def one_pass(batches):
    return [(batch["item"].tolist(), shown(batch["video"])) for batch in batches]


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_persistent_workers_follow_the_epoch_and_share_their_memory(prepared, tmp_path, context):
    expected = loader(VideoDataset(prepared, "clip:4x3", clips=2), 2, num_workers=0)
    expected = [one_pass(expected) for _ in range(3)]
    assert expected[0] != expected[1] != expected[2]
    copy = shutil.copytree(prepared, tmp_path / "copy")
    dataset = VideoDataset(copy, "clip:4x3", clips=2, preload=True, cache="64MB")
    shutil.rmtree(copy)
    batches = loader(dataset, 2, num_workers=2, multiprocessing_context=context)
    assert [one_pass(batches) for _ in range(3)] == expected
    before = dataset.stats()
    assert before.samples == 24
    batches.sampler.set_epoch(1)
    assert one_pass(batches) == expected[1]
    assert dataset.stats()[2:] == (before.cache_hits + 32, before.cache_misses)


def test_a_plain_dataloader_follows_set_epoch(prepared):
    dataset = VideoDataset(prepared, "clip:2")
    batches = DataLoader(dataset, 4, num_workers=1, persistent_workers=True)
    passes = [dataset.set_epoch(epoch) or one_pass(batches) for epoch in (0, 1, 0)]
    assert passes[0] == passes[2] != passes[1]


def test_wrapped_datasets_change_each_epoch_too(prepared):
    dataset = VideoDataset(prepared, "clip:2")
    batches = loader(
        ConcatDataset([Subset(dataset, [0]), Subset(dataset, [1])]), 2, shuffle=False, num_workers=0
    )
    assert one_pass(batches) != one_pass(batches)
    assert dataset.epoch == 1


@pytest.mark.parametrize(("train", "counts"), [(True, [3, 3, 3]), (False, [3, 3, 2])])
def test_ranks_share_the_samples_of_one_process_out(prepared, train, counts):
    def samples(**ranks):
        return one_pass(loader(VideoDataset(prepared, clips=2, train=train), num_workers=0, **ranks))

    shares = [samples(rank=rank, world_size=3) for rank in range(3)]
    assert list(map(len, shares)) == counts
    interleaved = [shares[place % 3][place // 3] for place in range(sum(counts))]
    assert interleaved[:8] == samples()
    if train:  # the first item pads the last step, with another clip
        assert interleaved[8][0] == interleaved[0][0]
        assert interleaved[8][1] != interleaved[0][1]


def test_ranks_come_from_torch_distributed(prepared):
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", store=FakeStore(), rank=1, world_size=2)
    try:
        sampler = loader(VideoDataset(prepared, train=False)).sampler
        assert (list(sampler), isinstance(sampler, DistributedSampler)) == ([1, 3], True)
    finally:
        torch.distributed.destroy_process_group()


def test_the_defaults_fit_the_machine(prepared, monkeypatch):
    batches = loader(VideoDataset(prepared))
    assert (batches.num_workers, batches.persistent_workers) == (min(usable_cpus(), 8), True)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "1000")
    assert loader(VideoDataset(prepared)).num_workers == 1


def test_samples_of_unequal_length_are_padded_and_of_unequal_size_named(prepared, tmp_path):
    short = make_clip(tmp_path / "short.mp4", frames=30)
    (batch,) = loader(VideoDataset([short, prepared / "a.mp4"], "fps:1", train=False), 2, num_workers=0)
    assert (shown(batch["video"]), batch["length"].tolist()) == ([0, 25, 25, 25, 0, 25, 50, 75], [2, 4])
    turned = VideoDataset(
        [short, prepared / "a.mp4"], "fps:1", train=False, transform=lambda v: v.transpose(0, 1)
    )
    assert torch.equal(collate(list(turned))["video"].transpose(1, 2), batch["video"])
    small = make_clip(tmp_path / "small.mp4", frames=2, size=(80, 60))
    with pytest.raises(vidprep.UsageError, match=r"small\.mp4.* differ in size"):
        list(loader(VideoDataset([short, small], train=False), 2, num_workers=1))
