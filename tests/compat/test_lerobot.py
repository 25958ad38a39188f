"""With the real LeRobot, which `scripts/test-peers` installs."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import vidprep
from tests.clips import draw, make_clip
from tests.torch.samples import shown
from vidprep import api
from vidprep.compat import lerobot as hook
from vidprep.compat import lerobot_reading as reading
from vidprep.datasets.lerobot.encoding import recording_settings
from vidprep.errors import ProfileError
from vidprep.torch import VideoDataset

FRONT, WRIST, DEPTH = (f"observation.images.{each}" for each in ("front", "wrist", "depth"))


def test_the_nearest_frame_is_taken_within_the_tolerance(hard_input):
    path = hard_input("baseline_cfr.mp4")
    assert shown(reading.frames_near(path, [0.99995, 0, 3.96005], 1e-4, KeyError)) == [25, 0, 99]
    for seconds in (1.0002, 4, -0.01):
        with pytest.raises(KeyError, match="no frame is within"):
            reading.frames_near(path, [seconds], 1e-4, KeyError)


def test_a_replaced_video_is_opened_again(tmp_path):
    for first in (0, 100):
        make_clip(tmp_path / "new.mp4", frames=2, first=first).replace(tmp_path / "file.mp4")
        assert shown(reading.frames_near(tmp_path / "file.mp4", [0.04], 1e-4, KeyError)) == [first + 1]


@pytest.mark.parametrize("change", [{"codec": "av1"}, {"short_side": 96}, {"fps": 10}, {"bit_depth": 10}])
def test_a_profile_that_the_recorder_would_not_follow_is_refused(change):
    with pytest.raises(ProfileError, match=f"cannot record with {next(iter(change))}"):
        recording_settings(api.load_profile("train-robot", change))


@pytest.fixture(scope="module")
def load():
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
    pytest.importorskip("lerobot")
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    return LeRobotDataset


def record(load, root, lengths=(40, 40), **options):
    from lerobot.datasets import video_utils

    names = ["height", "width", "channels"]
    features = {
        each: {"dtype": "float32", "shape": (2,), "names": None} for each in ("action", "observation.state")
    }
    features |= {each: {"dtype": "video", "shape": (120, 160, 3), "names": names} for each in (FRONT, WRIST)}
    if has_depth := hasattr(video_utils, "DepthEncoderConfig"):
        features[DEPTH] = {
            "dtype": "video",
            "shape": (120, 160, 1),
            "names": names,
            "info": {"is_depth_map": True},
        }
    dataset = load.create("me/arm", 30, features=features, root=root, **options)
    is_old = "task" in dataset.add_frame.__code__.co_varnames
    for first, end in itertools.pairwise(itertools.accumulate(lengths, initial=0)):
        for number in range(first, end):
            frame = {each: np.float32([number, 1 + number % 2]) for each in ("action", "observation.state")}
            frame |= {FRONT: draw([number])[0], WRIST: draw([500 + number])[0]}
            frame |= {DEPTH: np.full((120, 160, 1), 500 + 10 * number, np.uint16)} if has_depth else {}
            dataset.add_frame(frame, "wave") if is_old else dataset.add_frame(frame | {"task": "wave"})
        dataset.save_episode()
    getattr(dataset, "finalize", list)()


@pytest.fixture(scope="module")
def folder(load, tmp_path_factory):
    """With `raw` as LeRobot records it, and `prepared` from that."""
    folder = tmp_path_factory.mktemp("lerobot")
    record(load, folder / "raw")
    results = api.transcode(folder / "raw", folder / "prepared", profile="train-robot")
    assert {each.status for each in results} == {"ok"}
    return folder


def test_check_passes_both(folder):
    assert [
        each.error for name in ("raw", "prepared") for each in api.check(folder / name) if each.error
    ] == []


def test_lerobot_reads_the_prepared_dataset_with_and_without_the_hook(load, folder, monkeypatch):
    def read(name):
        dataset = load("me/arm", root=folder / name, delta_timestamps={WRIST: [-1 / 30, 0]})
        return [dataset[number] for number in (79, 1, 41, 16, 39)]

    raw, plain = read("raw"), read("prepared")
    hook.install()
    reads, frames_near = [], reading.frames_near
    monkeypatch.setattr(reading, "frames_near", lambda *a, **k: reads.append(1) or frames_near(*a, **k))
    hooked = read("prepared")
    assert len(reads) == 10
    for before, unhooked, after in zip(raw, plain, hooked, strict=True):
        number = int(before["index"])
        for each in (unhooked, after):
            assert shown(each[FRONT][None]) + shown(each[WRIST]) == [number, 499 + number, 500 + number]
            assert (each[FRONT] - before[FRONT]).abs().mean() < 4 / 255
            assert DEPTH not in before or torch.equal(each[DEPTH], before[DEPTH])
        assert (after[FRONT].dtype, after[WRIST].shape) == (before[FRONT].dtype, before[WRIST].shape)


def assert_in_the_robot_layout(root):
    profile, paths = api.load_profile("train-robot"), list((root / "videos" / WRIST).rglob("*.mp4"))
    assert paths
    for path in paths:
        with vidprep.open(path) as video:
            assert np.diff(video.keyframes).max() == profile.gop
            assert max(video.cost([each]).pictures for each in range(len(video))) <= profile.max_pictures


def wrist_numbers(dataset):
    return [shown(dataset[row][WRIST][None])[0] - 500 for row in range(len(dataset))]


@pytest.mark.parametrize("is_streamed", [False, True])
def test_lerobot_records_in_the_profiles_layout(load, tmp_path, is_streamed):
    options = {"streaming_encoding": is_streamed, "encoder_drop_on_full": False}
    record(load, tmp_path / "arm", rgb_encoder=hook.encoder_config(), **options)
    assert_in_the_robot_layout(tmp_path / "arm")
    assert [each.error for each in api.check(tmp_path / "arm") if each.error] == []
    hook.install()
    assert wrist_numbers(load("me/arm", root=tmp_path / "arm")) == list(range(80))


def test_recording_goes_on_after_an_episode_that_was_cut_short(load, tmp_path):
    record(load, tmp_path / "arm", (1, 5, 1, 5, 2, 3), rgb_encoder=hook.encoder_config())
    assert [each.error for each in api.check(tmp_path / "arm") if each.error] == []
    dataset = load("me/arm", root=tmp_path / "arm")
    assert wrist_numbers(dataset) == list(range(17))
    assert dataset.meta.video_files_size_in_mb > 0


def test_the_launcher_gives_the_recorder_the_profile_and_then_the_users_flags(load, monkeypatch):
    import draccus
    from lerobot.scripts import lerobot_record

    flags = ["--robot.type=so101_follower", "--robot.port=none", "--dataset.repo_id=me/arm"]
    flags += ["--teleop.type=so101_leader", "--teleop.port=none", "--dataset.rgb_encoder.crf=19"]
    monkeypatch.setattr(sys, "argv", ["launcher", "record", *flags, "--profile=train-compact"])
    parsed = []
    monkeypatch.setattr(
        lerobot_record, "record", lambda: parsed.append(draccus.parse(lerobot_record.RecordConfig))
    )
    hook._launch()
    expected = hook.encoder_config("train-compact", {"crf": 19})
    assert parsed[0].dataset.rgb_encoder.get_codec_options(as_strings=True) == expected.get_codec_options(
        as_strings=True
    )


def test_prepared_and_original_datasets_merge_without_encoding(load, folder, tmp_path):
    from lerobot.datasets import dataset_tools, video_utils

    hook.install()
    parts = [load("me/arm", root=folder / name) for name in ("raw", "prepared", "raw")]
    merged = dataset_tools.merge_datasets(parts, "me/all", tmp_path / "all")
    assert wrist_numbers(merged) == list(range(80)) * 3
    assert torch.equal(merged[85][DEPTH], parts[0][5][DEPTH])
    assert [each.error for each in api.check(tmp_path / "all") if each.error] == []
    for path in (tmp_path / "all/videos" / WRIST).rglob("*.mp4"):
        assert shown(video_utils.decode_video_frames.__wrapped__(path, [45 / 30], 1e-4)) == [545]


def test_older_datasets_and_those_with_sound_merge_with_their_prepared_copies(load, folder, tmp_path):
    from lerobot.datasets.dataset_tools import merge_datasets

    path = shutil.copytree(folder / "raw", tmp_path / "raw") / "meta/info.json"
    info = json.loads(path.read_text())
    info["features"][WRIST]["video_info"] = {"video.fps": 30, "video.codec": "av1", "has_audio": False}
    info["features"][FRONT]["info"] |= {"has_audio": True, "audio.codec": "aac"}
    path.write_text(json.dumps(info))
    api.transcode(tmp_path / "raw", tmp_path / "prepared", profile="train-robot")
    hook.install()
    parts = [load("me/arm", root=tmp_path / name) for name in ("prepared", "raw")]
    merged = merge_datasets(parts, "me/all", tmp_path / "all")
    assert [shown(merged[row][WRIST][None])[0] for row in (79, 80)] == [579, 500]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_subset_of_episodes_is_padded_at_its_ends_and_transformed(load, folder, workers):
    hook.install()
    options = {"delta_timestamps": {WRIST: [-0.1, 0, 0.1]}, "image_transforms": lambda each: each.flip(-1)}
    dataset = load("me/arm", root=folder / "prepared", episodes=[1], **options)
    dataset[0]  # a forked worker inherits open videos, and a pool without its threads
    context = "fork" if workers else None
    [batch] = torch.utils.data.DataLoader(
        dataset, batch_sampler=[[1, 38]], num_workers=workers, multiprocessing_context=context
    )
    assert [shown(each.flip(-1)) for each in batch[WRIST]] == [[540, 541, 544], [575, 578, 579]]
    assert shown(batch[FRONT].flip(-1)) == [41, 78]


def test_deleting_an_episode_keeps_the_layout(load, folder, tmp_path):
    from lerobot.datasets.dataset_tools import delete_episodes

    left = delete_episodes(load("me/arm", root=folder / "prepared"), [0], tmp_path / "left", "me/left")
    assert_in_the_robot_layout(tmp_path / "left")
    assert wrist_numbers(left) == list(range(40, 80))


def test_training_on_a_recorded_folder_gets_its_episodes(folder):
    dataset = VideoDataset(folder / "prepared", "uniform:40", train=False)
    found = {(each["episode_index"], each["camera"]): shown(each["video"]) for each in dataset}
    starts = {(0, FRONT): 0, (1, FRONT): 40, (0, WRIST): 500, (1, WRIST): 540}
    assert found == {key: list(range(start, start + 40)) for key, start in starts.items()}


def test_the_launcher_trains_through_vidprep_in_spawned_workers(folder, tmp_path):
    pytest.importorskip("lerobot.scripts.lerobot_train")
    # Without its TorchCodec, LeRobot can only get frames if every worker has the hook.
    (tmp_path / "torchcodec").mkdir()
    (tmp_path / "torchcodec/__init__.py").touch()
    cameras = {each: {"type": "VISUAL", "shape": [3, 120, 160]} for each in (FRONT, WRIST)}
    state = {"observation.state": {"type": "STATE", "shape": [2]}}
    options = {
        "dataset": {"repo_id": "me/arm", "root": folder / "prepared", "video_backend": "torchcodec"},
        "policy": {
            **{"type": "act", "device": "cpu", "push_to_hub": "false", "pretrained_backbone_weights": "null"},
            **{"dim_model": 32, "dim_feedforward": 32, "chunk_size": 4, "n_action_steps": 4},
            "input_features": json.dumps(cameras | state),
        },
    }
    arguments = [f"--{group}.{key}={value}" for group, own in options.items() for key, value in own.items()]
    arguments += [
        "--steps=2",
        "--batch_size=2",
        "--num_workers=1",
        "--dataloader_multiprocessing_context=spawn",
    ]
    command = [
        sys.executable,
        "-m",
        "vidprep.compat.lerobot",
        *arguments,
        "--output_dir=trained",
        "--trackio.enable=false",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stderr[-3000:]
    assert list(Path(tmp_path, "trained").rglob("model.safetensors"))
