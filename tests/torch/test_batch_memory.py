"""Frames are decoded into their batch, whose memory is used again only when nobody holds it."""

import os

import pytest
import torch
from torch.utils.data import DataLoader

from tests.torch.samples import contents
from vidprep.torch import VideoDataset, collate, loader, shared_buffers
from vidprep.torch.memory import stack


def is_channels_last(video):
    return video.movedim(-3, -1).is_contiguous()


def checked_collate(samples):
    batch = collate(samples)
    assert [each["video"].data_ptr() for each in samples] == [each.data_ptr() for each in batch["video"]]
    assert batch["video"].is_shared() == bool(torch.utils.data.get_worker_info())
    return batch


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize(
    "options",
    [{}, {"channels_last": True, "repeats": 2, "dtype": "uint16"}, {"transform": lambda v: v / 255}],
)
def test_collation_copies_no_frame(prepared, workers, options):
    dataset = VideoDataset(prepared, "clip:2", size=48, **options)
    wanted = [collate([dataset[0], dataset[1]]), collate([dataset[2], dataset[3]])]
    batches = list(DataLoader(dataset, 2, num_workers=workers, collate_fn=checked_collate))
    assert contents(batches) == contents(wanted)
    for batch in batches:
        assert type(batch) is dict
        assert (
            is_channels_last(batch["video"]) if "channels_last" in options else batch["video"].is_contiguous()
        )
        assert not batch["frames"].is_shared()  # which would hold a file descriptor


def test_samples_that_were_reordered_dropped_or_replaced_are_copied(prepared):
    a, b, c = VideoDataset(prepared, "clip:2", size=48).__getitems__([0, 1, 2])
    for samples in ([c, b, a], [a, b], [a, a, c], [a, b | {"video": b["video"].transpose(-1, -2)}, c]):
        assert torch.equal(collate(samples)["video"], torch.stack([each["video"] for each in samples]))


@pytest.mark.parametrize(
    ("channels_last", "given", "returned"), [(None, True, False), (True,) * 3, (False,) * 3]
)
def test_a_transform_gets_channels_last(prepared, channels_last, given, returned):
    def transform(video):
        assert is_channels_last(video) == given
        return video + 1

    dataset = VideoDataset(prepared, "clip:2", size=48, transform=transform, channels_last=channels_last)
    assert is_channels_last(collate(dataset.__getitems__([0, 1]))["video"]) == returned


def test_a_batch_that_is_held_in_any_form_is_never_overwritten(prepared):
    def batches(workers):
        return loader(VideoDataset(prepared, "clip:2", size=48, clips=24), 2, num_workers=workers)

    holders = [lambda video: video, lambda video: video[1, :, 0], lambda video: video.numpy(), lambda _: 0]
    held, wanted = (
        [holders[n % 4](each["video"]) for n, each in enumerate(batches(count))] for count in (1, 0)
    )
    assert len(held) > shared_buffers._MOST_BUFFERS
    assert all(torch.equal(torch.as_tensor(a), torch.as_tensor(b)) for a, b in zip(held, wanted, strict=True))


@pytest.mark.skipif(not shared_buffers._can_lease(), reason="needs Linux's memfd and flock")
def test_a_worker_uses_its_buffers_again(prepared):
    batches = loader(VideoDataset(prepared, "clip:2", size=48, clips=20), 2, num_workers=1, prefetch_factor=2)
    files = [os.fstat(each["video"].untyped_storage()._get_shared_fd()).st_ino for each in batches]
    assert len(set(files)) < len(files) / 4


def test_nothing_is_leased_where_locks_do_not_hold(monkeypatch):
    monkeypatch.setattr(shared_buffers.fcntl, "flock", lambda *_: None)
    assert not shared_buffers._can_lease.__wrapped__()


def _stacked(value):
    return stack([torch.full((2, 3, 4, 5), value, dtype=torch.uint8)] * 2)


@pytest.mark.parametrize(
    "part_of", [lambda e: e, lambda e: e[1], lambda e: e.detach(), lambda e: e.numpy()[1], torch.from_dlpack]
)
def test_memory_is_used_again_only_after_its_last_view_is_gone(part_of):
    batch = _stacked(1)
    address, kept = batch.data_ptr(), part_of(batch)
    del batch
    later = [_stacked(2) for _ in range(3)]
    assert (kept == 1).all()
    assert all((each == 2).all() for each in later)
    del kept
    assert _stacked(3).data_ptr() == address
