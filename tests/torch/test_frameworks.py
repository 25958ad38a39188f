"""The loader under Lightning and Accelerate, and on two ranks."""

import os
import sys
import warnings

import lightning
import pytest
import torch
from accelerate import Accelerator
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import ConcatDataset, DataLoader, Subset, WeightedRandomSampler

import vidprep
from tests.torch.draws import Drawn, are_distinct, draws, in_process, pairs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:lightning", "ignore::FutureWarning")


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.automatic_optimization = False
        self.steps = []

    def training_step(self, batch):
        self.steps.append(pairs(batch))
        self.optimizers().step()

    def predict_step(self, batch):
        return pairs(batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


def fit(batches, checkpoint=None, callback=None, **options):
    """The samples of each step."""
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    saving = {"callbacks": callback, "enable_checkpointing": callback is not None}
    trainer = lightning.Trainer(accelerator="cpu", max_epochs=3, **quiet | saving | options)
    trainer.fit(model := Recorder(), batches, ckpt_path=checkpoint)
    return model.steps


def saving(folder, **when):
    return ModelCheckpoint(folder, "{step}", save_top_k=-1, **when)


def by_hand(batches):
    return [pairs(batch) for _ in range(3) for batch in batches]


@pytest.mark.parametrize("workers", [0, 1])
def test_lightning_gets_the_loaders_epochs_and_resumes_after_any_step(prepared, tmp_path, workers):
    def make():
        return in_process(Drawn(prepared), weights="balanced", num_samples=6, num_workers=workers)

    steps = fit(make(), callback=saving(tmp_path, every_n_train_steps=1))
    assert steps == by_hand(make())
    assert are_distinct([each for step in steps for each in step])
    for step in (1, 3, 5, 6):
        assert fit(make(), tmp_path / f"step={step}.ckpt") == steps[step:]


@pytest.mark.parametrize("limit", [1.0, 2])
def test_lightning_resumes_from_the_end_of_an_epoch(prepared, tmp_path, limit):
    def make():
        return in_process(Drawn(prepared, clips=2), num_workers=1)

    steps = fit(make(), callback=saving(tmp_path), limit_train_batches=limit)
    done = len(steps) // 3
    assert fit(make(), tmp_path / f"step={done}.ckpt", limit_train_batches=limit) == steps[done:]


def test_a_plain_dataloader_under_lightning_warns(prepared):
    with pytest.warns(vidprep.VidprepWarning, match="twice in epoch 0"):
        fit(DataLoader(Drawn(prepared), 2, shuffle=True))


def in_buckets(prepared, **options):
    """Three items in each of three buckets, so every other batch is short."""
    parts = [Drawn(prepared, buckets=[(16, width)], seed=width) for width in (16, 32, 48)]
    return in_process(ConcatDataset([Subset(each, range(3)) for each in parts]), **options)


def test_lightning_predicts_in_buckets(prepared):
    trainer = lightning.Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)
    assert sorted(map(len, trainer.predict(Recorder(), in_buckets(prepared)))) == [1, 1, 1, 2, 2, 2]


def run_rank(rank, prepared, folder):
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="0", GLOO_SOCKET_IFNAME=loopback)
    torch.set_num_threads(1)

    def make(**options):
        return in_process(Drawn(prepared), weights="balanced", num_samples=12, **options)

    ddp = {"strategy": "ddp", "devices": 2}
    early = make()  # as in a script, before Lightning starts the process group
    early_buckets = in_buckets(prepared)
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    found = {"by hand": by_hand(make())}
    found["lightning"] = fit(early, callback=saving(folder, every_n_train_steps=4), **ddp)
    found["resumed"] = fit(make(), folder / "step=4.ckpt", **ddp)
    own = in_process(Drawn(prepared), sampler=WeightedRandomSampler([1] * 4, 12), batch_transform=negated)
    found["own sampler"] = fit(own, **ddp)

    found["buckets by hand"] = by_hand(in_buckets(prepared))
    found["buckets lightning"] = fit(early_buckets, **ddp)

    accelerator = Accelerator(cpu=True)
    found["buckets accelerate"] = by_hand(accelerator.prepare(in_buckets(prepared, rank=0, world_size=1)))
    found["accelerate"] = by_hand(accelerator.prepare(make(rank=0, world_size=1)))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        next(iter(accelerator.prepare(make())))
    found["split twice"] = [str(each.message) for each in caught]
    with pytest.raises(vidprep.UsageError, match="drops batch_transform="):
        draws(accelerator.prepare(make(batch_transform=negated)))
    torch.save(found, folder / f"{rank}.pt")


def negated(batch):
    return batch | {"drawn": -batch["drawn"]}


@pytest.fixture(scope="module")
def ranks(prepared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    torch.multiprocessing.start_processes(run_rank, (prepared, folder), nprocs=2, start_method="fork")
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)]


def samples_of(ranks, name):
    return [each for rank in ranks for step in rank[name] for each in step]


@pytest.mark.parametrize("name", ["by hand", "lightning", "accelerate"])
def test_two_ranks_split_the_samples_of_one_process(prepared, ranks, name):
    whole = by_hand(in_process(Drawn(prepared), weights="balanced", num_samples=12))
    assert [len(each[name]) for each in ranks] == [9, 9]
    assert sorted(samples_of(ranks, name)) == sorted(each for step in whole for each in step)


@pytest.mark.parametrize("name", ["buckets by hand", "buckets lightning", "buckets accelerate"])
def test_two_ranks_take_equally_many_steps_in_buckets_and_lose_no_sample(prepared, ranks, name):
    whole = by_hand(in_buckets(prepared))
    assert [len(each[name]) for each in ranks] == [9, 9]
    assert sorted(step for each in ranks for step in each[name]) == sorted(whole)


def test_both_ranks_resume_from_the_checkpoint_of_the_first(ranks):
    assert [each["resumed"] for each in ranks] == [each["lightning"][4:] for each in ranks]


def test_a_loader_that_lightning_rebuilds_keeps_its_options_and_repeats_nothing(ranks):
    samples = samples_of(ranks, "own sampler")
    assert len(samples) == 36
    assert all(drawn < 0 for _, drawn in samples)
    assert are_distinct(samples)


def test_accelerate_splitting_a_ranks_part_again_is_warned_of(ranks):
    assert all(any("rank=0, world_size=1" in message for message in each["split twice"]) for each in ranks)
