"""An input means the same items and labels to the commands and to VideoDataset. No video is opened here."""

import json
import os
import warnings
from pathlib import Path

import pandas
import pytest

from tests.datasets.manifests.samples import put
from vidprep import UnreadableVideoError, UsageError, VidprepWarning
from vidprep.datasets.manifests import read_manifests
from vidprep.datasets.table import find_items
from vidprep.torch import VideoDataset

FACTS = {"frames": 20, "bytes": 4, "fps": 25.0, "source_range": [20, 40]}


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(*names):
    for name in names:
        put(Path(name), "video")


def make_output(folder, *rows):
    """As `transcode` leaves it, from sources of the same names in raw/."""
    lines = []
    for row in rows:
        row = {"output": row} if isinstance(row, str) else row
        if row.get("status", "ok") == "ok":
            put(Path(folder, row["output"]), "clip")
            row = row | FACTS
        source = str(put(Path("raw", row["output"]), "video").absolute())
        lines.append(json.dumps({"version": 1, "source": source, "output": "", "status": "ok"} | row))
    return put(Path(folder, "manifest.jsonl"), "\n".join(lines))


def for_training(source, **options):
    catalog = VideoDataset(source, **options)._catalog
    entries = [catalog[at][0] for at in range(len(catalog))]
    return [(os.path.relpath(catalog.videos[each.video_numbers[0]]), each.labels) for each in entries]


def dataset(source, root=None):
    """Each item's path, class and subset, on which both agree."""
    trained = [
        (path, labels.get("label_name") or None, labels.get("subset") or None)
        for path, labels in for_training(source, root=root)
    ]
    items = [
        (os.path.relpath(each.input.path), each.labels.get("label") or None, each.labels.get("subset"))
        for each in find_items(source, root=root)
        if each.is_listed
    ]
    assert sorted(items, key=str) == sorted(trained, key=str)
    return trained


def test_class_folders_label_videos_and_folders_of_images():
    make("val/z.mp4", "val/cat/b.mp4", "val/cat/a/1.jpg", "val/cat/a/2.jpg", "val/cat-2/c.mp4")
    assert dataset("val") == [
        ("val/z.mp4", None, "val"),
        ("val/cat/a", "cat", "val"),
        ("val/cat/b.mp4", "cat", "val"),
        ("val/cat-2/c.mp4", "cat-2", "val"),
    ]


def test_a_metadata_file_decides_and_the_other_videos_are_unlisted():
    make("in/x/a.mp4", "in/x/b.mp4", "in/x/c.mp4", "in/y/d.mp4", "elsewhere/e.mp4")
    put(Path("in/x/metadata.csv"), "file_name,label\nb.mp4,dog\na.mp4,cat\n../../elsewhere/e.mp4,owl\n")
    with warnings.catch_warnings(action="ignore"):
        assert dataset("in") == [
            ("in/x/b.mp4", "dog", None),
            ("in/x/a.mp4", "cat", None),
            ("elsewhere/e.mp4", "owl", None),
        ]
    with pytest.warns(VidprepWarning, match=r"in/x/c\.mp4: .* does not list it.*2 such videos") as caught:
        unlisted = [(each.input.name, each.labels) for each in find_items("in") if not each.is_listed]
    assert (unlisted, len(caught)) == ([("x/c.mp4", {}), ("y/d.mp4", {})], 1)


def test_a_metadata_file_that_needs_options_is_read_once_and_one_about_other_things_not_at_all():
    make("in/cat/a.mp4")
    put(Path("in/metadata.csv"), "camera,where\nfront,cat/a\n")
    with pytest.warns(VidprepWarning, match="a column of videos; it is ignored"):
        assert dataset("in") == [("in/cat/a.mp4", "cat", None)]
    (item,) = find_items("in", read_manifests("in/metadata.csv", columns={"path": "where"}))
    assert item.labels == {"camera": "front"}


def test_a_manifest_is_an_input_and_a_stray_file_among_videos_fails_alone():
    make("a.mp4", "b.mp4")
    assert dataset(put(Path("train.csv"), "path,label\na.mp4,cat\n")) == [("a.mp4", "cat", "train")]
    put(Path("notes.json"), "{")
    with pytest.raises(UsageError, match=r"notes\.json"):
        find_items("notes.json")
    with pytest.warns(VidprepWarning, match="taken for a video"):
        assert [each.input.name for each in find_items(["notes.json", "b.mp4"])] == ["b.mp4", "notes.json"]


def test_an_output_folder_has_its_rows_labels_or_those_of_its_folders():
    make_output(
        "out",
        "train/cat/released.mp4",
        {"output": "a.mp4", "label": "dog", "subset": "val"},
        {"output": "dog/extra.mp4", "unlisted": True},
    )
    with pytest.warns(VidprepWarning, match=r"extra\.mp4: .* does not list it"):
        assert dataset("out") == [("out/train/cat/released.mp4", "cat", "train"), ("out/a.mp4", "dog", "val")]
    assert [each.facts for each in find_items("out/manifest.jsonl")] == [FACTS, FACTS]


@pytest.mark.parametrize("note", [".vidprep/metadata.csv.note", ".vidprep-0123.origin"])
def test_a_subset_that_was_written_back_stays_a_part_of_its_output(note):
    make_output("out", {"output": "train/a.mp4", "label": "cat"}, {"output": "b.mp4", "label": "dog"})
    make(f"out/train/{note}")
    put(Path("out/train/metadata.csv"), "file_name,label\na.mp4,cat\n")
    assert dataset("out") == [("out/train/a.mp4", "cat", "train"), ("out/b.mp4", "dog", None)]


@pytest.mark.parametrize(
    "marker",
    [
        "manifest.jsonl",
        ".vidprep-0123.jsonl",
        ".vidprep-record/0.jsonl",
        ".vidprep-copies.json",
        ".vidprep-table",
        ".vidprep/a.note",
    ],
)
def test_outputs_beneath_a_folder_are_no_inputs(marker):
    make("data/cat/a.mp4", "data/out/cat/a.mp4", "data/out/metadata.csv")
    put(Path("data/out", marker), '{"version": 1}')
    with pytest.warns(
        VidprepWarning, match=r"1 folder of vidprep's outputs left out \(the first is data/out"
    ):
        assert dataset("data") == [("data/cat/a.mp4", "cat", None)]


def test_outputs_beneath_a_prefix_are_no_inputs(bucket):
    for key in ("cat/a.mp4", "killed/a.mp4", "killed/.vidprep-record/0.jsonl", "own/a.mp4"):
        bucket.put(f"data/{key}", b"video")
    bucket.put("data/own/manifest.jsonl", b'{"path": "a.mp4"}')
    with pytest.warns(VidprepWarning, match="1 folder of vidprep's outputs"):
        assert [each.input.name for each in find_items(f"{bucket.url}/data")] == ["cat/a.mp4", "own/a.mp4"]


def test_the_users_own_manifest_and_a_temporary_file_mark_no_output():
    make("data/cat/a.mp4", "data/cat/.vidprep-0123456789abcdef.part", "data/dog/b.mp4")
    put(Path("data/dog/manifest.jsonl"), '{"path": "b.mp4"}')
    assert [label for _, label, _ in dataset("data")] == ["cat", "dog"]


def test_extracted_frames_are_inputs_only_where_they_are_named():
    make("data/frames/cat/a/000000.jpg", "data/frames/cat/a/000001.jpg", "data/frames/cat/a/.vidprep.json")
    assert dataset("data/frames") == [("data/frames/cat/a", "cat", None)]
    make("data/b.mp4")
    with pytest.warns(VidprepWarning, match="outputs left out"):
        assert dataset("data") == [("data/b.mp4", None, None)]


def test_a_folder_of_only_outputs_stands_for_them_if_they_are_its_subsets():
    make_output("prepared/train", "cat/a.mp4")
    make_output("prepared/val", "dog/b.mp4")
    assert dataset("prepared") == [
        ("prepared/train/cat/a.mp4", "cat", "train"),
        ("prepared/val/dog/b.mp4", "dog", "val"),
    ]
    make_output("prepared/small", "cat/a.mp4")
    for read in (VideoDataset, find_items):
        with pytest.raises(UsageError, match="only vidprep's outputs, such as prepared/small"):
            read("prepared")


SAVERS = {
    "keep.csv": lambda rows, path: rows.to_csv(path),
    "keep.tsv": lambda rows, path: rows.to_csv(path, sep="\t", index=False),
    "keep.parquet": lambda rows, path: rows.to_parquet(path, index=True),
    "keep.jsonl": lambda rows, path: rows.to_json(path, orient="records", lines=True),
    "keep.json": lambda rows, path: rows.to_json(path, orient="records"),
    "few.csv": lambda rows, path: rows[["source", "output", "label", "box"]].to_csv(path),
}


@pytest.fixture
def filtered():
    shared = {"list": "train.csv", "start": 0.0, "end": 0.8, "source_start": 0.8, "source_end": 1.6}
    rows = [{"output": f"x/{n}.mp4", "label": n, "box": [n, 1]} | shared for n in (3, 5, 7)]
    rows = pandas.read_json(make_output("out", {"output": "bad.mp4", "status": "failed"}, *rows), lines=True)
    return rows[rows.label > 3]


def labelled(source, **options):
    found = for_training(source, **options)
    assert not [key for _, labels in found for key in labels if key.startswith(("column", "__", "source_r"))]
    return [(path, repr(labels["label"]), labels["box"].tolist()) for path, labels in found]


KEPT = [("out/x/5.mp4", "5", [5, 1]), ("out/x/7.mp4", "7", [7, 1])]


@pytest.mark.parametrize("name", SAVERS)
def test_a_filtered_output_manifest_means_the_outputs_or_fails(filtered, name):
    for folder in ("out", "raw"):
        SAVERS[name](filtered, f"{folder}/{name}")
    assert labelled(f"out/{name}") == labelled(f"raw/{name}", root="out") == KEPT
    items = find_items(f"out/{name}")
    assert [(each.input.name, each.span, each.labels["label"]) for each in items] == [
        ("x/5.mp4", None, 5),
        ("x/7.mp4", None, 7),
    ]
    assert name == "few.csv" or items[0].facts == FACTS
    with pytest.raises(UsageError, match=r"outputs, such as x/5\.mp4, are not in .*--root"):
        VideoDataset(f"raw/{name}")  # where the sources have the same names


def test_a_filtered_output_manifest_in_memory_and_in_forms_that_cannot_work(filtered):
    assert labelled(filtered, root="out") == KEPT
    assert labelled(filtered.assign(path="out/" + filtered.output)) == KEPT
    with pytest.raises(UsageError, match="root= in Python"):
        VideoDataset(filtered, root="raw")
    with pytest.raises(UsageError, match="not their `output` column"):
        VideoDataset(filtered.drop(columns="output"))
    filtered.to_json("out/keep.json")
    with pytest.raises(UsageError, match="orient='records'"):
        VideoDataset("out/keep.json")
    filtered.to_csv("out/keep.csv")
    (sources,) = read_manifests("out/keep.csv", columns={"path": "source"})
    assert os.path.relpath(sources.rows[0].path) == "raw/x/5.mp4"


@pytest.mark.parametrize("source", ["out", "out/manifest.jsonl"])
def test_an_output_that_was_deleted_is_noticed_at_once(source):
    make_output("out", "train/a.mp4", "val/b.mp4", "val/c.mp4")
    for name in "bc":
        os.remove(f"out/val/{name}.mp4")
    message = r"out/val/b\.mp4: its manifest lists it, but it is gone \(2 outputs"
    with pytest.raises(UnreadableVideoError, match=message):
        VideoDataset(source)
    with pytest.warns(VidprepWarning, match=message):
        assert len(VideoDataset(source, on_error="replace")) == 3
    assert len(VideoDataset(source, subset="train")) == 1


def test_a_deleted_object_is_noticed_by_one_listing(bucket):
    names = [f"{number}.mp4" for number in range(30)]
    bucket.put("out/manifest.jsonl", make_output("out", *names))
    for name in names[:-1]:
        bucket.put(f"out/{name}", b"clip")
    with pytest.raises(UnreadableVideoError, match=r"out/29\.mp4: .* gone \(1 output"):
        VideoDataset(f"{bucket.url}/out")
    assert len(bucket.requests) < 15


def test_paths_select_a_manifests_rows():
    make("v/a.mp4", "v/b.mp4")
    put(Path("v/list.csv"), "path,label\na.mp4,cat\nb.mp4,dog\na.mp4,owl\n")
    for only, root in [(["v/a.mp4"], None), (["a.mp4"], "v"), ([os.path.abspath("v/a.mp4")], "v")]:
        items = find_items((), read_manifests("v/list.csv", root=root, only=only), root)
        assert [(each.input.name, each.labels["label"]) for each in items] == [
            ("a.mp4", "cat"),
            ("a.mp4", "owl"),
        ]
    with pytest.raises(UsageError, match=r"no row names 1 selected video \(such as .*c.mp4"):
        read_manifests("v", only=["v/a.mp4", "c.mp4"])
    with pytest.raises(UsageError, match="no row names"):
        read_manifests("v/list.csv", only=["a.mp4"])
