import dataclasses
import random
from typing import NamedTuple

import numpy as np
import pytest
import torch

import vidprep
from tests.torch.samples import contents
from vidprep.torch import VideoDataset, collate, loader

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
GPU_CYCLES = 200_000_000  # about a tenth of a second, in which the CPU gets far ahead


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_cuda)])
def device(request):
    return request.param


def clips(prepared, **options):
    return VideoDataset(prepared, "clip:2x3", size=48, clips=3, **options)


def on_cpu(batches):
    return contents({k: v.cpu() if torch.is_tensor(v) else v for k, v in each.items()} for each in batches)


def channels_last(samples):
    batch = collate(samples)
    return batch | {"video": batch["video"].movedim(2, -1).contiguous().movedim(-1, 2)}


@pytest.mark.parametrize("workers", [0, 2])
def test_batches_arrive_on_the_device_as_they_were(prepared, device, workers):
    expected = list(loader(clips(prepared), 4, num_workers=0, collate_fn=channels_last))
    batches = list(loader(clips(prepared), 4, num_workers=workers, collate_fn=channels_last, device=device))
    assert on_cpu(batches) == on_cpu(expected)
    for batch, original in zip(batches, expected, strict=True):
        assert {each.device.type for each in batch.values() if torch.is_tensor(each)} == {device}
        assert (batch["video"].stride(), batch["video"].stride(2)) == (original["video"].stride(), 1)
        assert (batch["path"], batch["caption"]) == (original["path"], original["caption"])


class Pair(NamedTuple):
    video: torch.Tensor
    name: str


@dataclasses.dataclass(frozen=True)
class Boxed:
    pairs: list[Pair]


def test_tensors_are_found_in_a_batch_of_the_users_own_making(prepared, device):
    def boxed(samples):
        return Boxed([Pair(each["video"], each["label_name"]) for each in samples]), None

    batch, nothing = next(iter(loader(clips(prepared), 2, num_workers=0, collate_fn=boxed, device=device)))
    assert [(each.video.device.type, type(each.name)) for each in batch.pairs] == [(device, str)] * 2
    assert nothing is None


def noise(batch):
    device = batch["video"].device
    return (
        device.type,
        torch.rand(1, device=device).item(),
        torch.rand(1).item(),
        random.random(),
        np.random.rand(),
    )


def test_a_batch_transform_has_random_numbers_for_each_batch_epoch_rank_and_seed(prepared, device):
    def passes(workers=0, seed=0, rank=0):
        options = {"num_workers": workers, "rank": rank, "world_size": 2, "batch_transform": noise}
        batches = loader(clips(prepared, seed=seed), 3, device=device, **options)
        return [*batches, *batches]

    first = passes()
    assert passes(workers=1) == first
    devices, *columns = zip(*first, *passes(seed=1), *passes(rank=1), strict=True)
    assert set(devices) == {device}
    assert [len(set(each)) for each in columns] == [12] * 4


def test_a_batch_transform_leaves_the_steps_random_numbers_alone(prepared, device):
    def steps(**options):
        torch.manual_seed(1), random.seed(1), np.random.seed(1)
        probe = {"video": torch.zeros(1, device=device)}
        return [noise(probe) for _ in loader(clips(prepared), 4, num_workers=0, device=device, **options)]

    assert steps(batch_transform=noise) == steps()


def test_a_pass_that_was_left_early_takes_nothing_from_the_next(prepared, device):
    expected = loader(clips(prepared), 2, num_workers=0)
    expected.dataset.set_epoch(3)
    batches = loader(clips(prepared), 2, num_workers=2, device=device)
    unfinished = [iter(batches) for _ in range(2)]
    unfinished.append(iter(batches))
    next(unfinished[-1])
    assert on_cpu(batches) == on_cpu(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "gpu"}, "device='gpu' is not valid"),
        ({"device": "cuda:99"}, "device='cuda:99' is not there"),
        ({"batch_transform": "flip"}, "batch_transform='flip' is not valid"),
    ],
)
def test_a_bad_device_or_transform_is_refused_at_once(prepared, options, message):
    with pytest.raises(vidprep.VidprepError, match=message):
        loader(clips(prepared), **options)


def sums(batches):
    return [each["video"].sum().item() for each in batches]


@needs_cuda
@pytest.mark.parametrize("workers", [0, 1])
def test_the_step_waits_for_a_slow_copy(prepared, workers, monkeypatch):
    expected = sums(loader(clips(prepared, seed=7 + workers), 2, num_workers=0))
    copy, copies = torch.Tensor.to, []

    def slow_copy(tensor, *args, **options):
        if tensor.ndim == 5:
            copies.append((tensor.is_pinned(), torch.cuda.current_stream() != torch.cuda.default_stream()))
            torch.cuda._sleep(GPU_CYCLES)
        return copy(tensor, *args, **options)

    monkeypatch.setattr(torch.Tensor, "to", slow_copy)
    assert sums(loader(clips(prepared, seed=7 + workers), 2, num_workers=workers, device="cuda")) == expected
    assert copies == [(True, True)] * 6


@needs_cuda
@pytest.mark.parametrize("workers", [0, 1])
def test_a_later_copy_does_not_overwrite_the_batch_of_a_slow_step(prepared, workers):
    expected = sums(loader(clips(prepared), 1, num_workers=0))
    totals = []
    torch.zeros(1, 2, 3, 48, 48, dtype=torch.uint8, device="cuda").sum()  # loading a kernel synchronises
    for batch in loader(clips(prepared), 1, num_workers=workers, device="cuda"):
        torch.cuda._sleep(GPU_CYCLES)
        totals.append(batch["video"].sum())
    assert [each.item() for each in totals] == expected


@needs_cuda
def test_frames_decoded_on_the_gpu_are_joined_by_their_labels_on_any_stream(prepared):
    expected = on_cpu(loader(clips(prepared, device="cuda"), 4))
    with torch.cuda.stream(torch.cuda.Stream()):
        batches = list(loader(clips(prepared, device="cuda"), 4, device="cuda"))
        assert {each["label"].device.type for each in batches} == {"cuda"}
        assert on_cpu(batches) == expected
