import json
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

import vidprep
from tests.clips import make_clip, marked_corner
from tests.hard_inputs import DAMAGED_FRAMES
from tests.torch.samples import shown
from vidprep import api
from vidprep.torch import VideoDataset, normalize


def draws(dataset, item=0, epochs=40):
    found = []
    for epoch in range(epochs):
        dataset.set_epoch(epoch)
        found.append(dataset[item])
    return found


def test_importing_vidprep_leaves_torch_alone():
    code = "import sys, vidprep.api, vidprep.cli, vidprep.compat.decord; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_contracts_example(prepared):
    dataset = VideoDataset(prepared, pattern="clip:8x4", size=224)
    video = dataset[0]["video"]
    assert (len(dataset), video.shape, video.dtype) == (4, (8, 3, 224, 224), torch.uint8)
    assert len(list(dataset)) == 4


@pytest.mark.parametrize(
    ("pattern", "count"), [("frame", 1), ("clip:8x4", 8), ("uniform:5", 5), ("fps:2", 8), ("fps:9,max=6", 6)]
)
@pytest.mark.parametrize("snap", [0, 3])
def test_a_sample_shows_the_frames_and_times_that_it_names(prepared, pattern, count, snap):
    samples = draws(VideoDataset(prepared, pattern, snap=snap), item=2, epochs=12)
    for each in samples:
        numbers = each["frames"].tolist()
        assert shown(each["video"]) == [400 + number for number in numbers]
        assert each["times"].tolist() == pytest.approx([number / 25 for number in numbers])
        assert each["length"] == len(set(numbers)) == count
        assert numbers == sorted(numbers)
    assert len({tuple(each["frames"].tolist()) for each in samples}) > 3


@pytest.mark.parametrize(
    ("pattern", "views", "numbers"),
    [
        ("frame", None, [50]),
        ("clip:3x4", None, [46, 50, 54]),
        ("uniform:4", None, [12, 37, 62, 87]),
        ("fps:1", None, [0, 25, 50, 75]),
        ("clip:2x9", 3, [[0, 9], [45, 54], [90, 99]]),
        ("uniform:2", 2, [[12, 62], [37, 87]]),
    ],
)
def test_evaluation_takes_fixed_frames(prepared, pattern, views, numbers):
    for each in draws(VideoDataset(prepared, pattern, train=False, views=views), epochs=2):
        assert each["frames"].tolist() == numbers
        assert shown(each["video"]) == np.ravel(numbers).tolist()


def test_evaluation_crops_the_centre_or_along_the_longer_side(prepared):
    whole = torch.from_numpy(vidprep.open(prepared / "a.mp4", size=60)[50]).permute(2, 0, 1)
    assert torch.equal(
        VideoDataset(prepared, size=60, train=False, flip=True)[0]["video"][0], whole[..., 10:70]
    )
    views = VideoDataset(prepared, size=60, train=False, views=(1, 3))[0]["video"][:, 0]
    assert torch.equal(views, torch.stack([whole[..., left : left + 60] for left in (0, 10, 20)]))
    views = VideoDataset(prepared, size=60, crop=40, train=False, views=(1, 3))[0]["video"][:, 0]
    assert torch.equal(views, torch.stack([whole[:, 10:50, left : left + 40] for left in (0, 20, 40)]))
    assert VideoDataset(prepared, size=60, crop=True)[0]["video"].shape == (1, 3, 60, 60)


def test_training_crops_anywhere_and_flips_half(prepared):
    video, places = vidprep.open(prepared / "a.mp4"), set()
    for each in draws(VideoDataset(prepared, "clip:2x3", crop=(119, 159), flip=True), epochs=60):
        whole, got = video[each["frames"]], each["video"].permute(0, 2, 3, 1).numpy()
        places |= {
            (top, left, step)
            for top in (0, 1)
            for left in (0, 1)
            for step in (1, -1)
            if np.array_equal(whole[:, top : top + 119, left : left + 159][:, :, ::step], got)
        } or {None}
    assert len(places) == 8
    assert None not in places
    unflipped = draws(VideoDataset(prepared, size=60, crop=False), epochs=8)
    assert {marked_corner(each["video"][0].permute(1, 2, 0).numpy()) for each in unflipped} == {"bottom left"}


def test_a_fixed_rate_goes_by_the_true_times(hard_input):
    path = hard_input("vfr_three_rates.mp4")
    sample = VideoDataset(path, "fps:2", train=False)[0]
    assert sample["frames"].tolist() == vidprep.open(path).frames_at_rate(2)


@pytest.mark.parametrize(("pad", "numbers"), [("last", [0, 40, 80, 99, 99]), ("loop", [0, 40, 80, 20, 60])])
def test_a_short_video_is_padded(prepared, pad, numbers):
    sample = VideoDataset(prepared, "clip:5x40", pad=pad)[0]
    assert (shown(sample["video"]), sample["length"]) == (numbers, 3)


@pytest.mark.parametrize("pattern", ["frame", "uniform:2"])
@pytest.mark.parametrize("clips", [4, "1s"])
def test_each_of_a_videos_items_has_its_own_part(prepared, clips, pattern):
    dataset = VideoDataset(prepared, pattern, clips=clips)
    assert len(dataset) == 16
    assert {number // 25 for each in draws(dataset, item=6) for number in shown(each["video"])} == {250 // 25}


@pytest.mark.parametrize("pattern", ["frame", "clip:8x4", "uniform:4"])
def test_a_snap_is_bounded_and_cheaper(prepared, pattern):
    video = vidprep.open(prepared / "a.mp4")
    plain, snapped = (
        [each["frames"] for each in draws(VideoDataset(prepared, pattern, snap=snap))] for snap in (0, 2)
    )
    assert (torch.stack(plain) - torch.stack(snapped)).abs().max() == 2
    before, after = (np.array([video.cost(each).pictures for each in own]) for own in (plain, snapped))
    assert after.sum() < 0.93 * before.sum()


def test_a_rows_span_bounds_its_samples(prepared, tmp_path):
    (tmp_path / "rows.csv").write_text(f"path,start,end\n{prepared}/a.mp4,1,1.4\n")
    for pattern in ("frame", "clip:3x2", "clip:9x2", "uniform:3", "fps:10"):
        samples = draws(VideoDataset(tmp_path / "rows.csv", pattern, snap=1))
        numbers = {number for each in samples for number in shown(each["video"])}
        assert numbers <= set(range(25, 35))
        assert len(numbers) >= 5


def test_a_row_outside_its_video_does_not_end_a_loop_in_silence(prepared, tmp_path):
    (tmp_path / "rows.csv").write_text(f"path,start,end\n{prepared}/a.mp4,4,4.5\n{prepared}/b.mp4,0,1\n")
    with pytest.raises(vidprep.UnreadableVideoError, match=r"a\.mp4.* holds no frame.*item 0"):
        list(VideoDataset(tmp_path / "rows.csv"))


def test_rows_that_run_past_their_videos_give_one_warning(prepared, tmp_path):
    (tmp_path / "rows.csv").write_text(f"path,start,end\n{prepared}/a.mp4,2,9\n{prepared}/b.mp4,3,9\n")
    with pytest.warns(vidprep.VidprepWarning, match="runs past") as caught:
        numbers = [each["frames"].item() for each in VideoDataset(tmp_path / "rows.csv", train=False)]
    assert (numbers, len(caught)) == ([75, 87], 1)


def test_labels_keep_their_numbers_in_every_subset_and_always_batch(prepared):
    train, val = (VideoDataset(prepared, subset=each) for each in ("train", "VAL"))
    assert train.classes == val.classes == ["jump", "run", "walk"]
    batch = default_collate(list(train))
    assert (batch["label"].tolist(), batch["label_name"]) == ([2, 1, 0], ["walk", "run", "jump"])
    assert batch["caption"] == ["A walk.", "", "A jump."]
    assert batch["score"].nan_to_num(-1).tolist() == [1, -1, 0.5]
    assert (len(val), val[0]["label"], val[0]["path"]) == (1, 2, os.fspath(prepared / "d.mp4"))
    assert VideoDataset(prepared, subset="val", classes=["walk"])[0]["label"] == 0
    with pytest.raises(vidprep.UsageError, match="did you mean 'val'"):
        VideoDataset(prepared, subset="valid")


def test_folders_give_labels_and_numbers_stay_numbers(prepared, tmp_path):
    for name in ("train/cat/a.mp4", "train/dog/a.mp4", "val/dog/b.mp4"):
        (tmp_path / name).parent.mkdir(parents=True)
        shutil.copy(prepared / "a.mp4", tmp_path / name)
    assert [each["label"] for each in VideoDataset(tmp_path, subset="val")] == [1]
    (tmp_path / "list.txt").write_text("train/cat/a.mp4 7\nval/dog/b.mp4 399\n")
    assert [each["label"] for each in VideoDataset(tmp_path / "list.txt")] == [7, 399]


def test_folders_give_the_same_labels_after_a_plain_transcode(tmp_path):
    clip = make_clip(tmp_path / "a.mp4", frames=2)
    for name in ("train/10", "train/2", "val/2"):
        (tmp_path / "raw" / name).mkdir(parents=True)
        shutil.copy(clip, tmp_path / "raw" / name)
    api.transcode(tmp_path / "raw", tmp_path / "out")
    for folder in ("raw", "out"):
        assert [each["label"] for each in VideoDataset(tmp_path / folder, subset="train")] == [10, 2]


def test_a_gap_in_a_column_changes_no_other_value(prepared, tmp_path):
    rows = [{"label": 3, "post": 2**60 + 1}, {"label": ""}]
    (tmp_path / "rows.json").write_text(json.dumps([{"path": f"{prepared}/a.mp4"} | each for each in rows]))
    batch = default_collate(list(VideoDataset(tmp_path / "rows.json")))
    assert (batch["label"].tolist(), batch["post"]) == ([3, -1], [str(2**60 + 1), ""])


def test_extracted_images_do_not_pass_for_their_video(prepared, tmp_path):
    api.extract(prepared / "a.mp4", tmp_path, fps=1)
    with pytest.warns(vidprep.VidprepWarning, match="true frame numbers and times"):
        assert shown(VideoDataset(tmp_path, "clip:4")[0]["video"]) == [0, 25, 50, 75]


def test_the_clips_of_one_camera_are_not_taken_for_cameras(prepared, tmp_path):
    names = [f"{camera}_{frames}.mp4" for frames in ("000000-000100", "000100-000200") for camera in "xy"]
    for name, source in zip(names, "abcd", strict=True):
        shutil.copy(prepared / f"{source}.mp4", tmp_path / name)
    dataset = VideoDataset(tmp_path, cameras="folder", train=False)
    assert [shown(each["video"]) for each in dataset] == [[50, 250], [450, 650]]
    for name in names[1:3]:
        os.remove(tmp_path / name)
    with pytest.raises(vidprep.UsageError, match="same start and end"):
        VideoDataset(tmp_path, cameras="folder")


def test_cameras_show_the_same_instants(tmp_path):
    for episode in "01":
        make_clip(tmp_path / episode / "front.mp4", frames=60, rate=30)
        make_clip(tmp_path / episode / "side.mkv", frames=50, rate=30, first=100, size=(320, 240))
        make_clip(tmp_path / episode / "wrist.mp4", frames=20, rate=10, first=200)
    dataset = VideoDataset(tmp_path, "clip:2x4", cameras="folder", size=(60, 80))
    samples = draws(dataset, item=1)
    assert (len(dataset), samples[0]["video"].shape) == (2, (3, 2, 3, 60, 80))
    for each in samples:
        front = each["frames"][0].tolist()
        assert shown(each["video"]) == [*front, *(100 + n for n in front), *(200 + n // 3 for n in front)]
    os.remove(tmp_path / "1/wrist.mp4")
    with pytest.raises(vidprep.UsageError, match="one of 2 cameras"):
        VideoDataset(tmp_path, cameras="folder")


def noisy(video):
    return video + torch.rand(1)


def test_samples_depend_on_seed_epoch_and_item_alone(prepared):
    def sample(seed, epoch, item, before=()):
        dataset = VideoDataset(prepared, "clip:2x2", crop=50, flip=True, seed=seed, transform=noisy)
        dataset.set_epoch(epoch)
        return [dataset[each] for each in (*before, item)][-1]["video"]

    state = torch.get_rng_state()
    assert torch.equal(sample(1, 2, 3), sample(1, 2, 3, before=(3, 0)))
    assert not any(torch.equal(sample(1, 2, 3), other) for other in (sample(0, 2, 3), sample(1, 0, 3)))
    assert torch.equal(state, torch.get_rng_state())


def test_depth_is_kept_when_asked_for_and_else_warned_of_once(hard_input, tmp_path):
    for name in "ab":
        shutil.copy(hard_input("colour_bt709_pc_444_10bit.webm"), tmp_path / f"{name}.webm")
    with pytest.warns(vidprep.VidprepWarning, match="more than 8 bits") as caught:
        shallow = [each["video"] for each in VideoDataset(tmp_path)]
    assert len(caught) == 1
    deep = VideoDataset(tmp_path, dtype=torch.uint16)[0]["video"]
    assert deep.dtype == torch.uint16
    assert (normalize(deep, 0, 1) - normalize(shallow[0], 0, 1)).abs().max() < 3 / 255


def test_normalize_is_the_usual_formula():
    video = torch.randint(256, (2, 4, 3, 5, 5), dtype=torch.uint8)
    mean, std = (torch.tensor(each).view(3, 1, 1) for each in ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))
    assert torch.allclose(normalize(video, device="cpu"), (video / 255 - mean) / std, atol=1e-5)
    assert normalize(video, dtype=torch.bfloat16).dtype == torch.bfloat16
    with pytest.raises(vidprep.UsageError, match="3 x height x width"):
        normalize(video.permute(0, 1, 3, 4, 2))


def test_a_bad_sample_raises_or_is_replaced_and_counted(hard_input, prepared):
    sources = [hard_input("corrupt_middle.mp4"), hard_input("empty.mp4"), prepared / "b.mp4"]
    with pytest.raises(
        vidprep.DamagedFrameError, match=rf"corrupt_middle\.mp4: frame {DAMAGED_FRAMES[0]} .*item 0"
    ):
        VideoDataset(sources, "clip:100")[0]
    dataset = VideoDataset(sources, "clip:100", on_error="replace", preload=True)
    with pytest.warns(vidprep.VidprepWarning, match="replaced") as caught:
        assert [each["item"] for each in dataset] == [2, 2, 2]
    assert (len(caught), dataset.stats()[:2]) == (1, (3, 2))
    with (
        pytest.raises(vidprep.UnreadableVideoError, match="others failed too"),
        pytest.warns(match="replaced"),
    ):
        VideoDataset(sources[1], on_error="replace")[0]


def test_the_cache_changes_no_sample(prepared):
    options = {"pattern": "clip:8x4", "size": 60, "flip": True}
    plain, cached = VideoDataset(prepared, **options), VideoDataset(prepared, **options, cache="8MB")
    for item in (0, 1):
        for one, other in zip(draws(plain, item), draws(cached, item), strict=True):
            assert torch.equal(one["video"], other["video"])
    stats = cached.stats()
    assert stats.cache_hits + stats.cache_misses == 640
    assert stats.hit_rate >= 440 / 640


def test_a_pickle_works_where_the_original_is_gone(prepared):
    code = (
        "import pickle, sys; from vidprep.torch import VideoDataset;"
        "d = VideoDataset(sys.argv[1], preload=True, cache=10**6); d.set_epoch(5);"
        "sys.stdout.buffer.write(pickle.dumps((d, d[1]['video'].numpy())))"
    )
    dataset, video = pickle.loads(subprocess.check_output([sys.executable, "-c", code, prepared]))
    assert np.array_equal(dataset[1]["video"], video)


def test_descriptors_do_not_grow_with_the_videos(prepared, tmp_path):
    for number in range(200):
        os.link(prepared / "a.mp4", tmp_path / f"{number}.mp4")
    before = len(os.listdir("/dev/fd"))
    assert len([each["item"] for each in VideoDataset(tmp_path)]) == 200
    assert len(os.listdir("/dev/fd")) <= before + 70


@pytest.mark.parametrize(
    "options",
    [
        {"pattern": "clips:8"},
        {"size": 0},
        {"crop": (1, 2, 3)},
        {"crop": True},
        {"size": 224, "crop": 256},
        {"size": (100, 200), "crop": (150, 50)},
        {"views": 2},
        {"views": (1, 3), "train": False},
        {"seed": None},
        {"cache": True},
        {"subset": 1},
        {"pattern": 8},
        {"pad": "zero"},
        {"snap": -1},
        {"clips": 0},
        {"cache": "lots"},
        {"dtype": "int8"},
        {"on_error": "skip"},
        {"cameras": "episode"},
        {"classes": ["walk"]},
    ],
)
def test_wrong_arguments_are_refused_when_it_is_made(prepared, options):
    with pytest.raises(vidprep.UsageError):
        VideoDataset(prepared, **options)


@pytest.mark.filterwarnings("ignore::vidprep.errors.VidprepWarning")
def test_a_batch_that_is_planned_ahead_has_the_samples_that_come_one_at_a_time(hard_input, prepared):
    """Videos come several times in it, and samples fail both on opening and on decoding."""
    sources = [prepared, hard_input("empty.mp4"), hard_input("corrupt_middle.mp4")]
    together, alone = (VideoDataset(sources, "clip:12x4", crop=48, clips=3, on_error="replace") for _ in "ab")
    items = [*range(len(together))] * 2
    for got, wanted in zip(together.__getitems__(items), (alone[each] for each in items), strict=True):
        assert (got["item"], got["frames"].tolist()) == (wanted["item"], wanted["frames"].tolist())
        assert got["video"].equal(wanted["video"])
    assert together.stats().replaced == alone.stats().replaced > 6
