"""A LeRobot dataset as a kind of input."""

import pyarrow.parquet as parquet
import pytest

from tests.commands.lerobot.datasets import FPS, FRONT, LENGTHS, make_dataset, write_table
from tests.torch.samples import shown
from tests.torch.test_stores import upload
from vidprep.datasets.table import open_items
from vidprep.torch import VideoDataset


@pytest.mark.parametrize(("version", "first_frames"), [("v2.1", [0, 0]), ("v3.0", [0, LENGTHS[0]])])
def test_training_gets_episodes_and_commands_the_colour_videos(tmp_path, bucket, version, first_frames):
    folder = make_dataset(tmp_path / "robot", version)
    for source in (folder, upload(bucket, folder)):
        dataset = VideoDataset(source, "uniform:25", train=False)
        assert (dataset.classes, dataset.lengths.tolist()) == ([], list(LENGTHS))
        assert [(each["episode_index"], each["camera"]) for each in dataset] == [(0, FRONT), (1, FRONT)]
        assert [shown(each["video"])[0] for each in dataset] == first_frames

    with open_items("robot", root=tmp_path, extension=".mp4") as table:
        assert table.lerobot.folder == folder
        videos = sorted(str(each.relative_to(folder)) for each in folder.rglob("*.mp4") if FRONT in str(each))
        assert [(job.name, job.items[0].labels) for job in table.jobs()] == [(each, {}) for each in videos]


def test_an_episode_whose_recorder_dropped_frames_takes_none_of_the_next(tmp_path):
    table = make_dataset(tmp_path, "v3.0") / "meta/episodes/chunk-000/file-000.parquet"
    changes = {"length": [23, 28], f"videos/{FRONT}/to_timestamp": [20 / FPS, 45 / FPS]}
    write_table(table, parquet.read_table(table).to_pydict() | changes)
    dataset = VideoDataset(tmp_path, "uniform:25", train=False)
    assert [set(shown(each["video"])) for each in dataset] == [set(range(20)), set(range(20, 45))]
