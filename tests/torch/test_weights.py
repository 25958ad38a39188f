import tracemalloc
from collections import Counter

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, Subset, TensorDataset

import vidprep
from tests.torch.draws import Drawn, draws, in_process
from vidprep.torch import VideoDataset, loader
from vidprep.torch.weights import CHUNK, weighted_order


def items(batches):
    return Counter(item for item, _ in draws(batches))


def manifest(folder, prepared, labels):
    rows = [f"{prepared / name}.mp4,{label}\n" for name, label in zip("abcd", labels, strict=False)]
    (path := folder / f"{'-'.join(map(str, labels))}.csv").write_text("path,label\n" + "".join(rows))
    return path


def test_balanced_classes_come_equally_often(prepared):
    batches = loader(VideoDataset(prepared, size=16), 12, weights="balanced", num_samples=12, num_workers=0)
    (batch,) = batches
    assert Counter(batch["label_name"]) == {"walk": 4, "run": 4, "jump": 4}


def test_classes_are_counted_within_a_subset(prepared):
    subset = Subset(Drawn(prepared, clips=3), [0, 1, 2, 3])  # three walks and a run
    assert items(in_process(subset, weights="balanced", num_samples=12)) == {0: 2, 1: 2, 2: 2, 3: 6}


def test_datasets_share_a_class_by_its_name_and_not_its_number(prepared, tmp_path):
    first = Drawn(manifest(tmp_path, prepared, ["cat", "dog"]))
    second = Drawn(manifest(tmp_path, prepared, ["dog", "eel"]), seed=1)
    with pytest.warns(vidprep.VidprepWarning, match="label 0 is 'cat' in one dataset and 'dog'"):
        sampler = loader(ConcatDataset([first, second]), weights="balanced", num_samples=12).sampler
    assert Counter(sampler) == {0: 4, 1: 2, 2: 2, 3: 4}


@pytest.mark.parametrize("form", [list, np.array, torch.tensor])
def test_items_come_in_proportion_to_their_weights(prepared, form):
    batches = in_process(Drawn(prepared), weights=form([3.0, 0.0, 1.0, 2.0]), num_samples=12)
    assert (len(batches), items(batches)) == (6, {0: 6, 2: 2, 3: 4})


def test_an_item_with_less_than_one_draw_an_epoch_gets_its_share_over_many():
    weights = np.array([1, 2, 3, 4, 10], np.float32)
    counts = np.array([np.bincount(weighted_order(weights, 3, seed), minlength=5) for seed in range(3000)])
    assert np.abs(counts - weights * 3 / 20).max() < 1
    assert counts.mean(0) == pytest.approx(weights * 3 / 20, abs=0.03)
    assert ((counts[:, 0] > 0) & (counts[:, 1] > 0)).any()  # neighbours do not exclude each other


def test_the_shares_hold_across_chunks():
    weights = np.tile(np.array([0, 1, 3], np.float32), CHUNK)
    order = weighted_order(weights, 4 * CHUNK, seed=1)
    assert np.array_equal(np.bincount(order), weights)


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        (None, {0: 9, 1: 9, 2: 9, 3: 9, 4: 6, 5: 6}),
        ("balanced", {0: 6, 1: 12, 2: 12, 3: 6, 4: 6, 5: 6}),
        ([1, 0, 0, 1, 500, 100], {0: 18, 3: 18, 4: 10, 5: 2}),
    ],
)
def test_sources_are_mixed_by_weight_whatever_their_sizes(prepared, weights, expected):
    mixed = ConcatDataset([Drawn(prepared), Subset(Drawn(prepared, seed=1), [0, 1])])
    batches = in_process(mixed, 8, source_weights=[3, 1], weights=weights, num_samples=48)
    assert Counter(batches.sampler) == expected
    seeds = torch.cat([each["seed"] for each in batches]).tolist()
    assert seeds == [int(index >= 4) for index in batches.sampler] != sorted(seeds)


def test_ranks_take_their_parts_of_one_draw_which_changes_with_the_epoch(prepared):
    def passes(**ranks):
        batches = in_process(Drawn(prepared, clips=5), weights="balanced", num_samples=10, **ranks)
        return draws(batches), draws(batches)

    whole, shares = passes(), [passes(rank=rank, world_size=3) for rank in range(3)]
    assert [item for item, _ in whole[0]] != [item for item, _ in whole[1]]
    for epoch in range(2):
        steps = zip(*(each[epoch] for each in shares), strict=True)
        assert [each for step in steps for each in step][:10] == whole[epoch]


def test_an_epochs_length_can_be_set(prepared):
    assert sorted(items(in_process(Drawn(prepared), num_samples=3)).values()) == [1, 1, 1]
    assert sorted(items(in_process(Drawn(prepared), num_samples=10)).values()) == [2, 2, 3, 3]
    assert list(loader(Drawn(prepared, train=False), num_samples=3).sampler) == [0, 1, 2]


def test_a_weighted_epoch_takes_a_few_bytes_an_item(prepared):
    dataset = Drawn(prepared, clips=500_000)
    tracemalloc.start()
    try:
        order = iter(loader(dataset, weights="balanced", rank=1, world_size=8).sampler)
        next(order)
        held_bytes = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held_bytes < 11 * len(dataset)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "balance"}, "weights='balance' is not valid"),
        ({"weights": [1, 2]}, r"weights= has shape \(2,\); give a number for each of the 4 items"),
        ({"weights": {"walk": 2}}, "weights= is not valid"),
        ({"weights": [1, -1, 1, 1]}, "weights= is not valid"),
        ({"weights": [1, float("nan"), 1, 1]}, "weights= is not valid"),
        ({"weights": [0] * 4}, "not all 0"),
        ({"weights": "balanced", "shuffle": False}, "weights= .* shuffle=False"),
        ({"weights": "balanced", "sampler": [0]}, "weights= and sampler="),
        ({"num_samples": 2, "batch_sampler": [[0]]}, "num_samples= and batch_sampler="),
        ({"source_weights": [1]}, "source_weights= mixes the datasets of a ConcatDataset"),
        ({"num_samples": 0}, "num_samples=0 is not valid"),
        ({"num_samples": 2.5}, r"num_samples=2\.5 is not valid"),
    ],
)
def test_impossible_options_are_refused_by_name(prepared, options, message):
    with pytest.raises(vidprep.UsageError, match=message):
        loader(Drawn(prepared), **options)


def test_so_are_datasets_that_cannot_be_drawn_from_that_way(prepared, tmp_path):
    train, val = Drawn(prepared), Drawn(prepared, train=False)
    for dataset, options, message in [
        (val, {"weights": "balanced"}, "weights= .* train=False"),
        (val, {"num_samples": 5}, "num_samples=5 .* train=False"),
        (Subset(train, []), {"num_samples": 5}, "empty"),
        (ConcatDataset([train] * 2), {"source_weights": [1]}, "each of the 2 datasets"),
        (ConcatDataset([train, Subset(train, [])]), {"source_weights": [1, 1]}, r"source_weights\[1\]"),
        (ConcatDataset([train, TensorDataset(torch.ones(2))]), {"weights": "balanced"}, "a TensorDataset"),
        (Drawn(manifest(tmp_path, prepared, ["cat", ""])), {"weights": "balanced"}, "1 of 2 have none"),
        (Drawn(manifest(tmp_path, prepared, [0.5, 1.5])), {"weights": "balanced"}, "not whole numbers"),
    ]:
        with pytest.raises(vidprep.UsageError, match=message):
            loader(dataset, **options)
