import itertools
import shutil
from collections import Counter

import numpy as np
import pytest
from torch.utils.data import ConcatDataset, Subset

import vidprep
from tests.clips import make_clip
from tests.commands.stores import work_in_this_process
from tests.torch.samples import contents, shown
from tests.torch.shards import pack
from vidprep import api
from vidprep.errors import UsageError, VidprepWarning
from vidprep.torch import VideoDataset, loader
from vidprep.torch.buckets import nearest_shapes
from vidprep.torch.repetition import tag_of

WIDE, TALL = (48, 96), (80, 48)
OPTIONS = {"buckets": [WIDE, TALL], "frame_buckets": [9, 5], "pad": "skip"}
#: Frames, width and height; and the bucket.
VIDEOS = {
    "a": ((9, 160, 120), (9, 3, *WIDE)),
    "b": ((12, 192, 96), (9, 3, *WIDE)),
    "c": ((8, 160, 120), (5, 3, *WIDE)),
    "d": ((5, 120, 160), (5, 3, *TALL)),
    "e": ((10, 120, 160), (9, 3, *TALL)),
    "f": ((4, 160, 120), None),
}
SHAPES = [shape for _, shape in VIDEOS.values() if shape]


@pytest.fixture(scope="module")
def top(tmp_path_factory):
    top = tmp_path_factory.mktemp("buckets")
    for name, ((frames, *size), _) in VIDEOS.items():
        make_clip(top / f"raw/{name}.mp4", frames=frames, size=tuple(size))
    with pytest.MonkeyPatch.context() as patch:
        work_in_this_process(patch)
        api.transcode(top / "raw", top / "prepared")
        api.pack(top / "prepared", top / "shards")
    pack(top / "raw", top / "older-shards")
    return top


def shapes_of(dataset):
    return sorted(tuple(each["video"].shape) for each in dataset)


def plans(dataset, world_size, batch_size, epoch=0, **options):
    """Each rank's batches of indices."""
    found = []
    for rank in range(world_size):
        batches = loader(dataset, batch_size, rank=rank, world_size=world_size, num_workers=0, **options)
        batches.sampler.set_epoch(epoch)
        found.append(list(batches.batch_sampler))
        assert len(found[-1]) == len(batches)
    return found


@pytest.mark.parametrize("kind", ["raw", "prepared", "shards", "older-shards"])
def test_each_video_gives_its_nearest_shape_and_longest_length(top, kind):
    assert shapes_of(VideoDataset(top / kind, **OPTIONS)) == sorted(SHAPES)


@pytest.mark.parametrize("kind", ["prepared", "shards"])
def test_recorded_shapes_spare_opening_the_videos(top, kind, tmp_path):
    expected = VideoDataset(top / kind, **OPTIONS).bucket_numbers
    copy = shutil.copytree(top / kind, tmp_path / kind)
    for path in [*copy.glob("*.mp4"), *copy.glob("*.tar")]:
        path.write_bytes(b"")
    assert VideoDataset(copy, **OPTIONS).bucket_numbers.tolist() == expected.tolist()
    assert len(set(expected)) == 4


def test_a_video_covers_its_bucket_and_is_cropped_in_the_centre(top):
    sample = VideoDataset(top / "raw/a.mp4", "clip:9", buckets=[WIDE, TALL])[0]
    assert sample["crop_box"].tolist() == [20, 0, 80, 160]
    with vidprep.open(top / "raw/a.mp4", size=(72, 96)) as video:
        expected = video.get_batch(range(9))[:, 12:60].astype(int)
    assert np.abs(sample["video"].permute(0, 2, 3, 1).numpy() - expected).max() <= 2


def test_the_bucket_is_nearest_to_the_shape_on_screen(tmp_path, monkeypatch):
    work_in_this_process(monkeypatch)
    make_clip(tmp_path / "raw/a.mp4", "-vf", "setsar=8/3", frames=2, size=(120, 160))
    api.transcode(tmp_path / "raw", tmp_path / "prepared")
    api.pack(tmp_path / "raw", tmp_path / "shards")
    for kind in ("raw", "prepared", "shards"):
        assert shapes_of(VideoDataset(tmp_path / kind, buckets=[WIDE, TALL])) == [(1, 3, *WIDE)]


def test_the_nearest_shape_is_by_ratio_and_then_by_area():
    heights, widths = np.array([[1080, 240, 1920, 100, 0], [1920, 426, 1080, 145, 0]])
    shapes = [(360, 640), (720, 1280), (640, 360), (500, 500), (300, 600)]
    assert nearest_shapes(heights, widths, shapes).tolist() == [1, 0, 2, 0, 3]


def test_lengths_follow_the_patterns_spacing_and_short_videos_are_reported(top):
    with pytest.warns(VidprepWarning, match="2 videos left out, too short for clip:4x2"):
        dataset = VideoDataset(top / "raw", "clip:5x2", frame_buckets=[4, 5], train=False)
    assert [len(each["frames"]) for each in dataset] == [5, 5, 4, 5]
    assert shown(dataset[0]["video"]) == [0, 2, 4, 6, 8]
    timed = VideoDataset(top / "prepared", "clip:5@12.5fps", frame_buckets=[4, 5], pad="last")
    lengths = [(len(each["frames"]), each["length"]) for each in timed]
    assert lengths == [(5, 5), (5, 5), (4, 4), (4, 3), (5, 5), (4, 2)]


@pytest.mark.filterwarnings("ignore:drop_last")
@pytest.mark.parametrize("train", [True, False])
@pytest.mark.parametrize("drop_last", [False, True])
def test_ranks_take_equally_many_steps_of_one_bucket_each(top, train, drop_last):
    dataset = VideoDataset(top / "prepared", clips=7, train=train, **OPTIONS)
    for world_size, batch_size in itertools.product((1, 2, 3, 8), (1, 2, 4, 9)):
        ranks = plans(dataset, world_size, batch_size, drop_last=drop_last)
        batches = [batch for own in ranks for batch in own]
        draws = [(index, tag_of(index).occurrence) for batch in batches for index in batch]
        assert all(len(set(dataset.bucket_numbers[batch])) == 1 for batch in batches)
        assert len(set(draws)) == len(draws)
        has_enough = len(batches) < len(dataset)
        assert len(set(map(len, ranks))) == 1 or not (train or has_enough)
        if drop_last:
            assert set(map(len, batches)) == {batch_size}
        else:
            assert {index for index, _ in draws} == set(range(len(dataset)))
            assert len(draws) == len(dataset) or (train and not has_enough)


def test_a_step_has_one_bucket_on_all_ranks_and_epochs_differ(top):
    dataset = VideoDataset(top / "prepared", clips=8, **OPTIONS)
    first, second = plans(dataset, 2, 2), plans(dataset, 2, 2, epoch=1)
    orders = [
        [[dataset.bucket_numbers[batch[0]] for batch in own] for own in each] for each in (first, second)
    ]
    assert orders[0][0] == orders[0][1] != orders[1][0]
    assert first == plans(dataset, 2, 2)


@pytest.mark.parametrize("drop_last", [False, True])
def test_weights_hold_and_every_epoch_has_the_same_length(top, drop_last):
    dataset, weights = VideoDataset(top / "prepared", **OPTIONS), [1, 0, 2.5, 3.2, 3.3]
    counts, lengths = Counter(), set()
    for epoch in range(20):
        for own in plans(dataset, 2, 2, epoch, weights=weights, num_samples=45, drop_last=drop_last):
            assert all(len(set(dataset.bucket_numbers[batch])) == 1 for batch in own)
            counts.update(itertools.chain(*own))
            lengths.add(len(own))
    assert len(lengths) == 1
    assert drop_last or counts.total() == 20 * 45
    assert [10 * counts[each] / counts.total() for each in range(5)] == pytest.approx(weights, abs=0.2)


def test_workers_resume_with_the_rest_of_the_epoch(top):
    def make(workers):
        dataset = VideoDataset(top / "shards", clips=3, flip=True, **OPTIONS)
        return loader(dataset, 2, rank=1, world_size=2, num_workers=workers)

    whole, stopped, resumed = make(0), make(0), make(1)
    expected = contents([*whole, *whole])
    first = contents(itertools.islice(stopped, 2))
    resumed.load_state_dict(stopped.state_dict())
    assert first + contents([*resumed, *resumed]) == expected
    other = loader(
        VideoDataset(top / "shards", clips=3, **OPTIONS | {"buckets": [WIDE]}), 2, rank=1, world_size=2
    )
    with pytest.warns(VidprepWarning, match="starts again: buckets_checksum"):
        other.load_state_dict(stopped.state_dict())


def test_buckets_of_several_datasets_join_by_shape(top):
    first = VideoDataset(top / "raw", **OPTIONS)
    second = VideoDataset(top / "prepared", "clip:5", buckets=[TALL, WIDE], pad="skip")
    batches = loader(ConcatDataset([Subset(first, [4, 3, 2]), second]), 8, num_workers=0)
    expected = [(1, 9, 3, *TALL), (3, 5, 3, *TALL), (4, 5, 3, *WIDE)]
    assert shapes_of(batches) == expected


@pytest.mark.filterwarnings("ignore::vidprep.errors.VidprepWarning")
@pytest.mark.parametrize("kind", ["raw", "prepared"])
def test_a_replacement_has_its_batchs_shape(top, kind, tmp_path):
    copy = shutil.copytree(top / kind, tmp_path / kind)
    for name in "ae":  # `e` is alone in its bucket
        (copy / f"{name}.mp4").write_bytes(b"damaged")
    dataset = VideoDataset(copy, on_error="replace", clips=2, **OPTIONS)
    batches = list(loader(dataset, 4, num_workers=0))
    assert sum(len(each["item"]) for each in batches) == 10
    assert all((each["length"] == each["video"].shape[1]).all() for each in batches)
    assert dataset.stats().replaced == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"buckets": (48, 96)}, r"list of \(height, width\)"),
        ({"buckets": []}, r"list of \(height, width\)"),
        ({"buckets": [WIDE], "size": 32}, "both choose the size"),
        ({"frame_buckets": 5}, "list of frame counts"),
        ({"frame_buckets": [5, 9], "pattern": "clip:5"}, "such as clip:9"),
        ({"frame_buckets": [81]}, "no video holds clip:81"),
    ],
)
def test_bad_options_are_named(top, options, message):
    with pytest.raises(UsageError, match=message):
        VideoDataset(top / "prepared", **options)


def test_the_loader_says_what_it_cannot_batch(top):
    dataset = VideoDataset(top / "prepared", **OPTIONS)
    with pytest.raises(UsageError, match="would mix the dataset's buckets"):
        loader(dataset, 2, sampler=[0, 1])
    with pytest.warns(VidprepWarning, match="leaves out 3 samples of each epoch"):
        assert len(loader(dataset, 2, drop_last=True, num_workers=0)) == 1
