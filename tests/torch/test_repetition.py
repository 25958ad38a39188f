import random
import warnings
from collections import Counter

import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader, Dataset, DistributedSampler, RandomSampler, Subset

from tests.torch.draws import Drawn, are_distinct, draws, in_process
from tests.torch.samples import contents, shown
from vidprep import VidprepWarning
from vidprep.torch import VideoDataset, loader


def released(item, epoch=0, seed=0):
    """The random number that an item has always had."""
    return random.Random(f"{seed} {epoch} {item}").getrandbits(62)


def assert_only_first_draws_are_the_items_own(found):
    assert are_distinct(found)
    assert dict(reversed(found)) == {item: released(item) for item, _ in found}


class OwnGetitem(Drawn):
    def __getitem__(self, item):
        return super().__getitem__(int(item))


class OwnSample(Drawn):
    def sample(self, item, epoch):
        return super().sample(int(item), epoch)


class Wrapper(Dataset):
    def __init__(self, dataset, times=1):
        self.dataset, self.times = dataset, times

    def __len__(self):
        return len(self.dataset) * self.times

    def __getitem__(self, index):
        return self.dataset[index % len(self.dataset)]


def test_an_oversampled_video_gives_other_clips_and_first_its_own(prepared):
    dataset = VideoDataset(prepared, "clip:2", crop=(120, 160))
    (batch,) = loader(dataset, 8, sampler=[1] * 8, num_workers=0)
    assert len(set(batch["frames"][:, 0].tolist())) > 4
    assert shown(batch["video"]) == (batch["frames"].flatten() + 200).tolist()
    assert torch.equal(batch["frames"][0], dataset[1]["frames"])


@pytest.mark.parametrize("kind", [Drawn, OwnGetitem, OwnSample])
@pytest.mark.parametrize(
    "make",
    [
        lambda d: in_process(d, sampler=[0, 0, 1, -4, 1, 0]),
        lambda d: in_process(d, sampler=torch.tensor([2] * 300)),
        lambda d: in_process(d, 1, batch_sampler=[[0, 1, 0], [0], [1, 1]]),
        lambda d: in_process(Subset(d, [3, 3, 0, 3])),
        lambda d: in_process(Wrapper(Subset(d, [3, 3, 0, 3])), 4, sampler=[0, 0, 2, 0]),
        lambda d: in_process(ConcatDataset([d, d]), 3),
        lambda d: in_process(Subset(ConcatDataset([Subset(d, [1, 1]), d]), [0, 1, 3, 3, 5]), 4),
        lambda d: in_process(Wrapper(d), sampler=[0, 0, 0]),
        lambda d: in_process(d, num_samples=11),
        lambda d: in_process(d, num_samples=11, shuffle=False),
        lambda d: in_process(d, weights=[9, 1, 0, 0]),
    ],
)
def test_an_item_that_comes_again_is_drawn_anew(prepared, kind, make):
    found = draws(make(kind(prepared)))
    assert max(Counter(item for item, _ in found).values()) > 1
    assert_only_first_draws_are_the_items_own(found)


@pytest.mark.parametrize("wrap", [lambda d: d, lambda d: Subset(d, [0, 1])])
def test_so_is_one_without_batches(prepared, wrap):
    samples = loader(wrap(Drawn(prepared)), None, sampler=[1, 1, 1], num_workers=0)
    assert_only_first_draws_are_the_items_own([(each["item"], each["drawn"]) for each in samples])


def test_the_repeats_are_the_same_for_any_number_of_workers(prepared):
    def passes(**options):
        dataset = Drawn(prepared)
        batches = in_process(ConcatDataset([Subset(dataset, [0, 0]), dataset]), num_samples=14, **options)
        return draws(batches), draws(batches)

    assert passes(num_workers=2) == passes(num_workers=1, multiprocessing_context="spawn") == passes()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": [5, 1, 1, 1, 1, 1, 1, 1]},
    ],
)
def test_no_two_ranks_get_the_same_sample(prepared, options):
    def share(rank):
        dataset = ConcatDataset([Drawn(prepared)] * 2)
        return draws(in_process(dataset, 1, rank=rank, world_size=3, **options))

    shares = [share(rank) for rank in range(3)]
    assert_only_first_draws_are_the_items_own([each for step in zip(*shares, strict=True) for each in step])


def test_nor_do_they_from_samplers_that_draw_with_replacement(prepared):
    def share(rank):
        sampler = RandomSampler(range(4), replacement=True, num_samples=20)
        return draws(in_process(Drawn(prepared), sampler=sampler, rank=rank, world_size=2))

    assert are_distinct(share(0) + share(1))


def test_a_users_sampler_keeps_its_order_and_its_samples(prepared):
    dataset = Drawn(prepared, clips=5)
    for sampler in (RandomSampler(dataset), DistributedSampler(dataset, 2, 1)):
        torch.manual_seed(3)
        order = [item for batch in DataLoader(range(20), 2, sampler=sampler) for item in batch.tolist()]
        torch.manual_seed(3)
        dataset.set_epoch(0)
        found = draws(in_process(dataset, sampler=sampler, rank=1, world_size=2))
        assert found == [(item, released(item)) for item in order]


def test_a_frozen_epoch_is_noticed_in_a_large_dataset(prepared):
    batches = DataLoader(Drawn(prepared, clips=100_000), 50, sampler=range(399_900, 400_000))
    draws(batches)
    with pytest.warns(VidprepWarning, match="twice in epoch 0"):
        draws(batches)


def test_evaluation_stays_fixed_and_never_warns(prepared):
    dataset = Drawn(prepared, train=False)
    assert draws(in_process(dataset, sampler=[2, 2])) == [(2, released(2))] * 2
    batches = DataLoader(dataset, 2)
    assert draws(batches) == draws(batches)


def test_looking_at_an_item_twice_gives_the_same_sample_and_no_warning(prepared):
    dataset = VideoDataset(prepared, "clip:2")
    assert contents([dataset[0]]) == contents([dataset[0]]) == contents(dataset.__getitems__([0]))
    assert len(list(DataLoader(dataset, 2))) == 2


@pytest.mark.parametrize("wrap", [lambda d: d, lambda d: Subset(d, [1, 3]), lambda d: ConcatDataset([d])])
def test_a_plain_dataloader_warns_once_of_a_frozen_epoch(prepared, wrap):
    batches = DataLoader(wrap(Drawn(prepared)), 2)
    first = draws(batches)
    with pytest.warns(VidprepWarning, match=r"twice in epoch 0.*set_epoch.*vidprep\.torch\.loader") as caught:
        assert draws(batches) == draws(batches) == first
    assert len(caught) == 1


def test_it_warns_from_its_workers_and_of_an_oversampled_item(prepared):
    batches = DataLoader(Drawn(prepared), 2, shuffle=True, num_workers=1)
    draws(batches)
    with pytest.raises(VidprepWarning, match="twice in epoch 0"):  # the worker inherits the tests' filter
        draws(batches)
    with pytest.warns(VidprepWarning, match="item 3 was read twice"):
        draws(DataLoader(Drawn(prepared), 1, sampler=[3, 0, 3]))


def test_it_does_not_warn_of_what_was_prefetched_for_a_pass_that_was_left(prepared):
    dataset = Drawn(prepared, clips=50)
    batches = DataLoader(dataset, 20, num_workers=1, persistent_workers=True, prefetch_factor=10)
    with warnings.catch_warnings(action="error", category=VidprepWarning):
        for epoch in (0, 1, 1, 2):
            dataset.set_epoch(epoch)
            next(iter(batches))
        dataset.set_epoch(3)
        assert draws(batches) == [(item, released(item, 3)) for item in range(200)]


def test_loader_warns_of_a_wrapper_that_repeats_items_behind_its_back(prepared):
    with pytest.warns(VidprepWarning, match="a wrapper or subclass reads it more than once"):
        draws(in_process(Wrapper(Drawn(prepared), times=2)))


def test_a_subclass_still_gets_indices_of_its_own_kind(prepared):
    class Multigrid(Drawn):
        def __getitem__(self, index):
            return super().__getitem__(index[0]) | {"side": index[1]}

    (batch,) = in_process(Multigrid(prepared), sampler=[(0, 112), (2, 224)])
    assert (batch["item"].tolist(), batch["side"].tolist()) == ([0, 2], [112, 224])


def test_a_worker_init_fn_still_reaches_a_wrapper(prepared):
    def double(_):
        dataset = torch.utils.data.get_worker_info().dataset
        dataset.indices = [2 * each for each in dataset.indices]

    batches = in_process(Subset(Drawn(prepared), [0, 1]), shuffle=False, num_workers=1, worker_init_fn=double)
    assert [item for item, _ in draws(batches)] == [0, 2]
