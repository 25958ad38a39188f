"""A DataFrame, an Arrow table and a list of dicts mean what the same rows mean in a file."""

from pathlib import Path

import numpy as np
import pandas
import pyarrow
import pytest
import torch

from tests.clips import make_clip
from tests.torch.test_catalog import listed
from vidprep import UsageError
from vidprep.torch import VideoDataset

ROWS = [
    {"video": "a.mp4", "start": 0.04, "end": 0.4, "label": "walk", "split": "train", "box": [1, 2], "n": 7},
    {"video": "b.mp4", "start": None, "end": None, "label": None, "split": "train", "box": [3, 4], "n": None},
    {"video": "a.mp4", "start": 0.6, "end": 1.0, "label": "jump", "split": "val", "box": [5, 6], "n": 9},
]
SOURCES = {
    "dicts": lambda: ROWS,
    "a generator": lambda: iter(ROWS),
    "DataFrame": lambda: pandas.DataFrame(ROWS, index=[9, 5, 7]),
    "nullable": lambda: pandas.DataFrame(ROWS).convert_dtypes(),
    "narrow": lambda: pandas.DataFrame(ROWS).astype(
        {"start": "float32", "end": "Float32", "label": "category"}
    ),
    "timedeltas": lambda: pandas.DataFrame(ROWS).assign(
        start=lambda df: pandas.to_timedelta(df.start, unit="s")
    ),
    "indexed by path": lambda: pandas.DataFrame(ROWS).set_index("video"),
    "from Arrow": lambda: pyarrow.Table.from_pylist(ROWS).to_pandas(),
    "Arrow-backed": lambda: pyarrow.Table.from_pylist(ROWS).to_pandas(types_mapper=pandas.ArrowDtype),
    "Arrow": lambda: pyarrow.concat_tables([pyarrow.Table.from_pylist(ROWS).slice(at, 2) for at in (0, 2)]),
    "objects": lambda: [
        row
        | {"video": Path(row["video"]), "start": np.float32(row["start"]), "box": torch.tensor(row["box"])}
        for row in ROWS
    ],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    for name in ("a.mp4", "b.mp4"):
        make_clip(folder / name, frames=25, size=(64, 48))
    return folder


def described(dataset):
    samples = (sorted(dataset[at].items()) for at in range(len(dataset)))
    return dataset.classes, [repr([item for item in each if item[0] != "video"]) for each in samples]


@pytest.mark.parametrize("name", SOURCES)
def test_rows_in_memory_give_the_samples_of_the_file(folder, name):
    options = {"pattern": "uniform:9", "train": False, "subset": "train"}
    dataset = VideoDataset(SOURCES[name](), root=folder, **options)
    assert described(dataset) == described(VideoDataset(listed(folder / "rows.jsonl", ROWS), **options))
    assert dataset[0]["frames"].tolist() == list(range(1, 10))
    assert (dataset.classes, [each["label"] for each in dataset]) == (["jump", "walk"], [1, -1])


def test_they_mix_with_other_sources_and_start_from_the_working_directory(folder, monkeypatch):
    monkeypatch.chdir(folder)
    frame = pandas.DataFrame(ROWS)
    dataset = VideoDataset([frame[:1], "b.mp4", ROWS[2:], pyarrow.table({"path": ["b.mp4"]}), ROWS[0]])
    assert [(Path(each["path"]).name, each["label"]) for each in dataset] == [
        ("a.mp4", 1),
        ("b.mp4", -1),
        ("a.mp4", 0),
        ("b.mp4", -1),
        ("a.mp4", 1),
    ]
    assert dataset.video_count == 2
    assert len(VideoDataset(frame["video"])) == 3


def test_the_rows_are_left_as_they_were(folder):
    rows = [{"path": "a.mp4", "label": "walk", "page": "https://me:secret@example.com/"}]
    assert VideoDataset(rows, root=folder)[0]["page"] == "https://example.com/"
    assert rows == [{"path": "a.mp4", "label": "walk", "page": "https://me:secret@example.com/"}]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (pandas.DataFrame(ROWS)[:0], "the DataFrame: it lists no videos"),
        (pandas.DataFrame({"label": [1]}), r"no column names the videos \(it has label\).*naming it after"),
        (pandas.DataFrame([["a.mp4", 1, 2]], columns=["path", "n", "n"]), "the column 'n' twice"),
        (pandas.DataFrame(ROWS).assign(start=1, end=0.5), "the DataFrame, row 0: the clip ends at 0.5"),
        (pyarrow.table({"path": ["a.mp4"], "start": ["soon"]}), "the table, row 0: start 'soon' is no time"),
        (pyarrow.chunked_array([["a.mp4"]]), "it is one column"),
        ([{"path": "a.mp4", 1: 2}], "the key 1 is not text"),
        ({"path": ["a.mp4"]}, "a dict is no source"),
        ([("a.mp4", 1)], "type tuple is no source"),
        (None, "type NoneType is no source"),
    ],
)
def test_bad_rows_are_named(source, message):
    with pytest.raises(UsageError, match=message):
        VideoDataset(source)
