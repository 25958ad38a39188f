"""Labels, lengths and sizes of all items, which must agree with the samples."""

import json

import numpy as np
import pytest

from tests.clips import make_clip
from tests.torch.shards import pack
from vidprep import UsageError, api
from vidprep.shards import summary
from vidprep.torch import VideoDataset, sections
from vidprep.torch.sections import Clips

ROWS = [
    {"path": "wide.mp4", "label": "walk", "split": "train"},
    {"path": "tall.mp4", "label": "run", "split": "val"},
    {"path": "wide.mp4", "split": "train", "start": 0.4, "end": 0.8},
    {"path": "tall.mp4", "label": "jump", "split": "train", "start": 0.2},
]


def listed(path, rows):
    path.write_text("".join(json.dumps(each) + "\n" for each in rows))
    return path


def never(entries):
    raise AssertionError("a video was opened")


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("catalog")
    make_clip(folder / "wide.mp4", frames=50, size=(96, 64))
    make_clip(folder / "tall.mp4", frames=30, size=(64, 96))
    rows = listed(folder / "rows.jsonl", ROWS)
    api.transcode(manifest=rows, output=folder / "prepared", jobs=1)
    return {"files": rows, "prepared": folder / "prepared", "shards": pack(rows, folder / "shards")}


@pytest.mark.parametrize("kind", ["files", "shards"])
def test_each_item_has_its_rows_label_length_and_size(sources, kind):
    dataset = VideoDataset(sources[kind], size=32, subset="train", clips="1s")
    extents = dataset._catalog.extents(dataset._readers.measure)
    assert dataset._catalog.labels().tolist() == [each["label"] for each in dataset] == [2, 2, -1, 0]
    assert extents.frames.tolist() == [50, 50, 10, 25]
    assert extents.seconds.tolist() == [2, 2, 0.4, 1]
    assert (extents.height.tolist(), extents.width.tolist()) == ([64, 64, 64, 96], [96, 96, 96, 64])


@pytest.mark.parametrize("kind", ["files", "shards"])
def test_rows_can_be_left_out_by_their_extents(sources, kind):
    dataset = VideoDataset([sources[kind]] * 2, subset="train")
    dataset._catalog.count_items(Clips(2, 0), dataset._readers.measure, lambda rows: rows.frames > 10)
    assert dataset._catalog.labels().tolist() == [each["label"] for each in dataset] == [2, 2, 0, 0] * 2
    assert dataset._catalog.extents(never).frames.tolist() == [50, 50, 25, 25] * 2


@pytest.mark.parametrize(
    ("labels", "expected"),
    [([7, None, 3, 9], [7, -1, 3, 9]), ([0.5, 2, None, 1.5], [0.5, 2, np.nan, 1.5]), ([None] * 4, [-1] * 4)],
)
def test_numbers_as_labels_also_beyond_those_that_a_table_lists(
    sources, tmp_path, monkeypatch, labels, expected
):
    for module in (summary, sections):
        monkeypatch.setattr(module, "MOST_LISTED_NUMBERS", 1)
    video = str(sources["files"].with_name("tall.mp4"))
    rows = listed(tmp_path / "a.jsonl", [{"path": video} | ({"label": e} if e else {}) for e in labels])
    found = VideoDataset([rows, pack(rows, tmp_path / "shards")])._catalog.labels()
    np.testing.assert_array_equal(found, np.array(expected * 2), strict=True)


def test_lists_of_labels_are_refused(tmp_path, sources):
    rows = listed(tmp_path / "a.jsonl", [{"path": str(sources["files"].with_name("tall.mp4")), "label": [1]}])
    with pytest.raises(UsageError, match="not one class or number"):
        VideoDataset(rows)._catalog.labels()
