"""The margins are wide enough for a busy machine. The benchmark has the repeats and the figures."""

import json
import os
import threading

import pytest
import torch

import vidprep
from tests.cli_runs import run
from tests.commands.diagnose.staging import staged
from vidprep import api
from vidprep.commands.diagnose import loading, machine
from vidprep.commands.diagnose.loading import _judge, _with_shared_waits
from vidprep.commands.diagnose.result import Stages
from vidprep.commands.diagnose.stages import time_batching
from vidprep.commands.diagnose.supply import enough_workers, sweep
from vidprep.torch import VideoDataset

QUICK = {"batch_size": 2, "seconds": 0.2, "gpu": "none"}


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    with staged(tmp_path_factory.mktemp("staged")) as found:
        yield found


@pytest.mark.parametrize(
    ("name", "remedies"),
    [
        ("slow server", {"preload", "local-copy", "prefetch"}),
        ("long GOP", {"profile", "short-side", "frame-cache", "nvdec", "dali"}),
        ("heavy transform", {"size", "gpu-transform"}),
        ("well fed", set()),
    ],
)
def test_a_staged_bottleneck_is_named_with_its_remedies_in_order(stages, name, remedies):
    stage = stages[name]
    found = api.diagnose(stage.inputs, **(QUICK | stage.options | {"gpu": "L4"}))
    assert found.bottleneck == stage.bottleneck
    assert {each.name for each in found.remedies} >= remedies
    assert bool(found.remedies) == bool(remedies)
    kinds = [("storage", "cpu", "gpu").index(each.kind) for each in found.remedies]
    assert kinds == sorted(kinds)
    assert found.samples_per_second == found.supply[found.loader["num_workers"]]


def test_no_remedy_saves_the_loaders_own_cost(stages, monkeypatch):
    monkeypatch.setattr(loading, "loader_milliseconds", lambda *arguments: 20)
    found = api.diagnose(stages["long GOP"].inputs, **(QUICK | {"size": 224, "workers": 0, "seconds": 0.02}))
    (gain,) = (each.gain for each in found.remedies if each.name == "short-side")
    assert 1 < gain < 1 + found.stages.in_worker / 20


@pytest.mark.parametrize(("gpu", "is_offered"), [("H100", False), ("L4", True), ("none", False)])
def test_the_gpu_is_offered_only_for_what_it_decodes(hard_input, tmp_path, gpu, is_offered):
    overrides = {"size": "160x160", "gop": 1}
    (made,) = api.transcode(hard_input("av1.mp4"), tmp_path, profile="train-av1", overrides=overrides)
    found = api.diagnose(made.output, **(QUICK | {"gpu": gpu, "workers": 0, "seconds": 0.05}))
    assert [each.name for each in found.remedies if each.kind == "gpu"] == ["nvdec"] * is_offered


def test_many_videos_without_an_index_are_told_to_get_one(hard_input, tmp_path):
    for number in range(300):
        os.link(hard_input("avi_h264_bframes_no_pts.avi"), tmp_path / f"{number}.avi")
    found = api.diagnose(tmp_path, **QUICK)
    assert f"vidprep index {tmp_path}" in [each.how for each in found.remedies if each.gain]
    assert len(os.listdir(tmp_path)) == 300


def test_the_command(stages, tmp_path):
    (tmp_path / "mine.py").write_text("def halve(video):\n    return video // 2\n")
    (tmp_path / "empty.mp4").touch()
    common = (
        "diagnose",
        *stages["well fed"].inputs,
        "--seconds",
        "0.05",
        "--step-ms",
        "5000",
        "--gpu",
        "none",
    )
    done = run(*common, "--workers", "1", "--transform", "mine:halve", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert b"No bottleneck" in done.stdout
    assert b"DataLoader(dataset, batch_size=8, num_workers=1, prefetch_factor=" in done.stdout
    done = run(*common, "empty.mp4", "--json", cwd=tmp_path)
    fields = json.loads(done.stdout)
    assert (done.returncode, fields["bottleneck"], fields["remedies"], len(fields["failed"])) == (
        1,
        "none",
        [],
        1,
    )
    assert fields["pixel_kernels"] in ("avx2", "portable")
    assert "C extension" not in str(fields["notes"])
    assert list(fields["stages"]) == [
        "storage",
        "open",
        "decode",
        "convert",
        "transform",
        "collate",
        "transfer",
    ]


def test_a_small_shared_memory_lowers_the_prefetch(stages, monkeypatch):
    monkeypatch.setattr(machine, "shared_memory_bytes", lambda: 3.5 * 2 * 320 * 240 * 3)
    found = api.diagnose(stages["well fed"].inputs, step_ms=5000, workers=1, **QUICK)
    assert found.loader["prefetch_factor"] == 2
    assert any("--shm-size" in each for each in found.notes)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"transform": "nothing"}, "module:function"),
        ({"transform": "os:nothing"}, "cannot be loaded"),
        ({"transform": "os:listdir"}, r"gets uint8 of shape \(1, 3, 240, 320\)"),
        ({"transform": lambda video: None}, "cannot batch the NoneType"),
        (
            {"transform": lambda video: video[..., : torch.randint(1, 99, ())]},
            r"\A\S+ and \S+ differ in size",
        ),
        ({"step_ms": 0}, "--step-ms"),
    ],
)
def test_wrong_options_name_their_cause(stages, options, cause):
    with pytest.raises(vidprep.VidprepError, match=cause):
        api.diagnose(stages["well fed"].inputs, **(QUICK | options))


def test_without_workers_loading_and_the_step_take_turns():
    stages = Stages(decode=10)
    assert [_judge(stages, *each, 100)[0] for each in ((100, 1), (100, 0), (2000, 0))] == [
        "none",
        "decode",
        "none",
    ]
    assert "waits 50%" in _judge(stages, 100, 0, 100)[1]


def test_the_supply_from_a_store_is_of_batches_read_at_once(stages, monkeypatch):
    both, draw = threading.Barrier(2, timeout=20), VideoDataset._read_or_replace

    def meeting(*arguments):
        both.wait()
        return draw(*arguments)

    monkeypatch.setattr(VideoDataset, "_read_or_replace", meeting)
    supply = sweep(VideoDataset(stages["slow server"].inputs), 2, 1, [0], 0, 0.01, lambda title: None)
    assert supply[0] > 0


@pytest.mark.parametrize(
    ("supply", "storage_ms", "largest"),
    [({1: 100, 2: 125}, 6, "io"), ({0: 200}, 1, "decode"), ({2: 1000}, 0, "decode"), ({1: 10}, 60, "io")],
)
def test_storage_counts_for_no_more_than_real_workers_waited(supply, storage_ms, largest):
    stages = _with_shared_waits(Stages(storage=60, decode=4), supply)
    assert (stages.storage, stages.largest) == (storage_ms, largest)


def test_every_tensor_that_a_transform_returns_counts():
    views = {"both": (torch.zeros(10), torch.zeros(5).numpy()), "name": "a"}
    assert time_batching(views, 2)[2] == 60


def test_commands_name_inputs_under_the_root(stages):
    (path,) = stages["long GOP"].inputs
    found = api.diagnose(path.name, root=path.parent, **(QUICK | {"workers": 1, "seconds": 0.05}))
    assert any(each.how.startswith(f"vidprep transcode {path} ") for each in found.remedies)


def test_no_more_workers_are_chosen_than_pay():
    supply = {1: 100, 2: 190, 4: 360, 8: 380}
    assert [enough_workers(supply, demand) for demand in (None, 50, 90, 1000)] == [4, 1, 2, 4]


def test_the_machines_limits_are_noticed(monkeypatch):
    mounts = [("/", "ext4"), ("/mnt/data", "nfs4"), ("/mnt/data/ssd", "xfs"), ("/mnt/s3", "fuse.s3fs")]
    stores = [
        machine.network_store(f"/mnt/{each}/a.mp4", mounts) for each in ("data", "data/ssd", "database", "s3")
    ]
    assert stores == ["a network file system (nfs4)", None, None, "a network file system (fuse.s3fs)"]
    assert "allows 0.5 of" in machine.quota_note(0.5)[0]
    assert machine.quota_note(10**6) == []
    monkeypatch.setattr(machine, "usable_memory_bytes", lambda: 1000)
    assert machine.spare_memory_bytes() == 500


def test_a_manifest_named_as_an_input_is_one_in_the_printed_commands(stages, tmp_path):
    (tmp_path / "rows.csv").write_text(f"path,start,end\n{stages['well fed'].inputs[0]},0,4\n")
    found = api.diagnose(tmp_path / "rows.csv", **(QUICK | {"seconds": 0.05, "gpu": "L4"}))
    assert f"vidprep dali-list --manifest {tmp_path}/rows.csv -o file_list.txt" in [
        e.how for e in found.remedies
    ]
