import io
import json
import shutil
from itertools import islice
from pathlib import Path

import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader, DistributedSampler, RandomSampler, Subset
from torchdata.stateful_dataloader import StatefulDataLoader

import vidprep
from tests.torch.draws import Drawn, draws, in_process, pairs
from tests.torch.samples import contents
from vidprep.torch import VideoDataset, loader

SAMPLE = Path(__file__).parents[1] / "samples/loader-v1"


def through_a_checkpoint(state):
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def run(batches, epochs=3):
    """As a training loop: each batch, with the state after it."""
    first = batches.state_dict()["epoch"]
    return [(pairs(each), batches.state_dict()) for _ in range(first, epochs) for each in batches]


def mixed(prepared):
    return ConcatDataset([Drawn(prepared), Subset(Drawn(prepared, seed=1), [0, 0, 3])])


def with_a_source_ahead(prepared):
    dataset = mixed(prepared)
    dataset.datasets[1].dataset.set_epoch(5)
    return dataset


@pytest.mark.parametrize(
    "make",
    [
        lambda p: in_process(Drawn(p, clips=2), 3),
        lambda p: in_process(Drawn(p, clips=2), 3, drop_last=True),
        lambda p: in_process(Drawn(p, train=False), 1, rank=1, world_size=3),
        lambda p: in_process(mixed(p), source_weights=[1, 2], num_samples=13, rank=1, world_size=2),
        lambda p: in_process(Drawn(p), sampler=[0, 1, 0, 0, 1]),
        lambda p: in_process(Drawn(p), 1, batch_sampler=[[0], [0, 1], [1, 1, 2]]),
        lambda p: in_process(with_a_source_ahead(p), 3),
    ],
)
def test_a_run_resumes_after_any_batch(prepared, make):
    unbroken = run(make(prepared))
    for stop, (_, state) in enumerate(unbroken, 1):
        resumed = make(prepared)
        resumed.load_state_dict(through_a_checkpoint(state))
        assert resumed.state_dict() == state
        assert run(resumed) == unbroken[stop:]


def test_prefetched_batches_come_again_and_skipped_ones_are_not_decoded(prepared):
    def make(workers):
        def brighten(batch):
            return batch | {"video": batch["video"] + torch.rand(1)}

        dataset = VideoDataset(prepared, "clip:2", size=24, crop=16, clips=3)
        return loader(dataset, 2, num_workers=workers, batch_transform=brighten, device="cpu")

    unbroken = make(2)
    unbroken.dataset.set_epoch(4)
    batches = iter(unbroken)
    list(islice(batches, 2))
    state = unbroken.state_dict()
    rest = contents(batches)
    assert (state["epoch"], state["batches"], len(json.dumps(state)) < 1000) == (4, 2, True)
    for workers in (0, 1):
        resumed = make(workers)
        resumed.load_state_dict(state)
        assert (contents(resumed), resumed.dataset.stats().samples) == (rest, 8)
    unbroken.load_state_dict(state)  # back, with the workers that are running
    assert contents(unbroken) == rest
    assert contents(unbroken) == contents(resumed)


@pytest.mark.parametrize(("workers", "stop"), [(0, 1), (0, 2), (1, 1), (1, 2)])
def test_the_steps_own_random_numbers_resume_too(prepared, workers, stop):
    def steps(batches):
        epochs = range(batches.state_dict()["epoch"], 3)
        return [
            (torch.rand(1).item(), batches.state_dict(), torch.get_rng_state())
            for _ in epochs
            for _ in batches
        ]

    unbroken = steps(in_process(Drawn(prepared), num_workers=workers))
    resumed = in_process(Drawn(prepared), num_workers=workers)
    resumed.load_state_dict(unbroken[stop - 1][1])
    torch.set_rng_state(unbroken[stop - 1][2])
    assert [each[0] for each in steps(resumed)] == [each[0] for each in unbroken[stop:]]


def stopped(batches, count=1):
    """The state after that many batches, and the rest of their pass."""
    iterator = iter(batches)
    list(islice(iterator, count))
    return through_a_checkpoint(batches.state_dict()), draws(iterator)


def test_a_users_sampler_resumes_if_its_order_is_the_same_and_else_warns(prepared):
    def make(sampler_epoch):
        batches = in_process(dataset := Drawn(prepared, clips=9), sampler=DistributedSampler(dataset, 2, 1))
        batches.sampler.set_epoch(sampler_epoch)
        return batches

    state, rest = stopped(make(6), 3)
    resumed, reshuffled = make(6), make(7)
    resumed.load_state_dict(state)
    assert draws(resumed) == rest
    reshuffled.load_state_dict(state)
    with pytest.warns(vidprep.VidprepWarning, match="the sampler's order has changed"):
        assert len(draws(reshuffled)) == len(rest)


def test_the_state_holds_nothing_of_the_videos_locations(prepared):
    state, _ = stopped(in_process(Drawn(prepared), weights="balanced"))
    values = [*(state | {"settings": None}).values(), *state["settings"].values()]
    assert {type(n) for each in values for n in (each if isinstance(each, list) else [each])} == {
        int,
        bool,
        type(None),
    }


def test_one_ranks_state_serves_all_and_the_dataset_may_move(prepared, tmp_path):
    state, _ = stopped(in_process(Drawn(prepared, clips=3), rank=0, world_size=2))
    _, rest = stopped(in_process(Drawn(prepared, clips=3), rank=1, world_size=2))
    resumed = in_process(Drawn(shutil.copytree(prepared, tmp_path / "moved"), clips=3), rank=1, world_size=2)
    resumed.load_state_dict(state)
    assert draws(resumed) == rest


def test_setting_the_same_epoch_keeps_the_place_and_another_starts_afresh(prepared):
    state, rest = stopped(in_process(Drawn(prepared)))
    for epoch, count in ((0, len(rest)), (1, 4)):
        resumed = in_process(Drawn(prepared))
        resumed.load_state_dict(state)
        resumed.dataset.set_epoch(epoch)
        assert (len(draws(resumed)), resumed.dataset.epoch) == (count, epoch)


def test_a_batch_that_failed_does_not_count_and_the_pass_can_go_on(prepared):
    batches = in_process(Drawn(prepared), 1, sampler=[0, 9, 2, 3])
    iterator = iter(batches)
    next(iterator)
    with pytest.raises(vidprep.FrameRangeError):
        next(iterator)
    assert (batches.state_dict()["batches"], len(iterator)) == (1, 4)
    assert (next(iterator)["item"].item(), batches.state_dict()["batches"]) == (2, 3)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda p: in_process(Drawn(p), 1), "batch_size was 2 and is 1"),
        (lambda p: in_process(Drawn(p), rank=0, world_size=2), "world_size was 1 and is 2"),
        (lambda p: in_process(Drawn(p, seed=3)), r"seeds was \[0\] and is \[3\]"),
        (lambda p: in_process(Drawn(p, clips=2)), "dataset_length was 4 and is 8"),
        (lambda p: in_process(Drawn(p), weights="balanced"), "weights_checksum was None"),
        (lambda p: in_process(Drawn(p), in_order=False), "in_order=False"),
    ],
)
def test_other_settings_restart_the_epoch_with_a_warning_and_are_taken_at_its_end(prepared, make, message):
    within, at_the_end = (stopped(in_process(Drawn(prepared)), count)[0] for count in (1, 2))
    changed, expected = make(prepared), make(prepared)
    with pytest.warns(vidprep.VidprepWarning, match=f"cannot resume within epoch 0.*{message}"):
        changed.load_state_dict(within)
    assert draws(changed) == draws(expected)
    changed.load_state_dict(at_the_end)
    assert draws(changed) == draws(expected)


def test_what_is_no_state_or_a_newer_one_is_refused(prepared):
    batches = in_process(Drawn(prepared))
    for state in (None, {}, batches.dataset.state_dict()):
        with pytest.raises(vidprep.UsageError, match="state_dict"):
            batches.load_state_dict(state)
    with pytest.raises(vidprep.UsageError, match="version 2; upgrade"):
        batches.load_state_dict(batches.state_dict() | {"version": 2})


def test_the_states_of_version_1_still_resume(prepared):
    saved = json.loads((SAMPLE / "states.json").read_text())
    dataset = Drawn(prepared, clips=3, seed=7)
    for name, options in {
        "shuffled": {},
        "balanced": {"weights": "balanced", "num_samples": 16},
        "own sampler": {"sampler": RandomSampler(dataset, generator=torch.Generator().manual_seed(1))},
    }.items():
        batches = in_process(dataset, **options)
        batches.load_state_dict(saved[name]["state"])
        assert list(map(list, draws(batches))) == saved[name]["rest"]


@pytest.mark.filterwarnings("ignore:'set_vital' is deprecated")
@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("sampler", ["torchdata's", "loader's"])
def test_torchdatas_loader_resumes_with_the_epoch(prepared, workers, sampler):
    def make():
        options = {"num_workers": workers, "persistent_workers": workers > 0}
        if sampler == "torchdata's":
            batches = StatefulDataLoader(dataset := Drawn(prepared, clips=2), 2, shuffle=True, **options)
            return batches, dataset, dataset.set_epoch
        dataset = ConcatDataset([Drawn(prepared), Drawn(prepared, seed=1)])
        ours = loader(dataset, source_weights=[1, 1], num_samples=20, rank=1, world_size=2).sampler
        return StatefulDataLoader(dataset, 2, sampler=ours, **options), dataset.datasets[0], ours.set_epoch

    unbroken, _, set_epoch = make()
    set_epoch(3)
    within, rest = stopped(unbroken, 2)
    at_the_end = through_a_checkpoint(unbroken.state_dict())
    set_epoch(4)
    following = sorted(draws(unbroken))

    resumed, dataset, set_epoch = make()
    resumed.load_state_dict(within)
    assert (draws(resumed), dataset.epoch) == (rest, 3)
    set_epoch(4)
    assert sorted(draws(resumed)) == following

    resumed, _, set_epoch = make()
    resumed.load_state_dict(at_the_end)
    set_epoch(4)
    assert sorted(draws(resumed)) == following


@pytest.mark.filterwarnings("ignore:'set_vital' is deprecated")
@pytest.mark.parametrize("workers", [0, 1])
def test_torchdata_over_a_wrapper_warns_unless_the_epoch_is_set(prepared, workers):
    def batches(dataset):
        return StatefulDataLoader(Subset(dataset, [0, 1]), num_workers=workers)

    with pytest.raises(vidprep.VidprepWarning, match="would be back in epoch 0"):  # also out of a worker
        draws(batches(Drawn(prepared)))
    (dataset := Drawn(prepared)).set_epoch(0)
    assert len(draws(batches(dataset))) == 2
    assert len(draws(StatefulDataLoader(Drawn(prepared), num_workers=workers))) == 4
    assert len(draws(DataLoader(Subset(Drawn(prepared), [0, 1]), num_workers=workers))) == 2
