import json
import sys
from fractions import Fraction

import pyarrow
import pyarrow.parquet
import pytest

from tests.datasets.manifests.samples import clips, faults, output, put, read
from vidprep.datasets.manifests import Span, labels_for, read_manifests
from vidprep.errors import UsageError

PANDA = """videoID,url,timestamp,caption,matching_score,tags
abc,https://example.com/abc,"[['0:00:16.300', '0:00:20.000'], ['0:01:00.000', '0:01:02.000']]","['A dog.', ""It's a cat.""]","[0.4, 0.5]","['x', 'y']"
def,https://example.com/def,"[['0:00:01.000', '0:00:02.000']]",['A bird.'],[0.6],"['x', 'y']"
"""  # noqa: E501


def labels(listing, key="label"):
    return [labels_for(listing, row, None).get(key) for row in listing.rows]


@pytest.mark.parametrize("name", ["list.txt", "list.csv"])
def test_a_kinetics_list_has_spaces_in_its_paths(tmp_path, name):
    listing = read(tmp_path / name, "air drumming/take 2.mp4 0\r\n\r\nb, c 7.avi  12\r\n")
    assert (clips(listing), labels(listing)) == ([("air drumming/take 2.mp4",), ("b, c 7.avi",)], [0, 12])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a.mp4\nb.mp4\n", [None, None]),
        ("a.mp4,3\nb.mp4,4\n", [3, 4]),
        ("a.mp4\t3\nb.mp4\t4\n", [3, 4]),
        ("a.mp4 air drumming\nb.mp4 yoga\n", ["air drumming", "yoga"]),
        ("path label\na 3\nb 4\n", [3, 4]),
        ("a.mp4 1 3 5 7\nb.mp4 2 4\n", ["1 3 5 7", "2 4"]),
    ],
)
def test_lists_without_a_header(tmp_path, content, expected):
    put(tmp_path / "a.mp4"), put(tmp_path / "b.mp4")
    listing = read(tmp_path / "list.txt", content)
    assert (clips(listing), labels(listing)) == ([("a.mp4",), ("b.mp4",)], expected)


@pytest.mark.parametrize("space", [" ", "\t"])
def test_dali_has_optional_times(tmp_path, space):
    content = "a.mp4 0 1.5 3\na.mp4 1 2\nb.mp4 2\nb.mp4 3 1 0\n".replace(" ", space)
    listing = read(tmp_path / "file_list.txt", content)
    assert clips(listing) == [("a.mp4", 1.5, 3), ("a.mp4", 2, None), ("b.mp4",), ("b.mp4", 1, None)]
    assert labels(listing) == [0, 1, 2, 3]


def test_whole_numbers_after_a_path_can_be_three_things(tmp_path):
    put(tmp_path / "a.mp4")
    path = put(tmp_path / "list.txt", "a.mp4 0 10 20\n")
    assert "--manifest-format" in read(path).warnings[0]
    assert (clips(read(path, format="dali")), read(path, format="dali").warnings) == ([("a.mp4", 10, 20)], [])
    assert read(path, format="dali-frames").rows[0].span == Span(Fraction(10), Fraction(20), "frames")
    assert labels(read(path, format="kinetics")) == ["0 10 20"]


def test_kinetics_official_files_are_found_and_not_cut_again(tmp_path):
    put(tmp_path / "videos/train/yoga/-abc_000010_000020.mp4"), put(tmp_path / "videos/def.mkv")
    put(tmp_path / "videos/out/-abc_000010_000020.mp4"), put(tmp_path / "videos/out/manifest.jsonl")
    content = "label,youtube_id,time_start,time_end,split\nyoga,-abc,10,20,train\nx,def,0,10,train\nx,gone,5,15,val\n"  # noqa: E501
    listing = read(tmp_path / "k400.csv", content, root=tmp_path / "videos")
    assert clips(listing) == [
        ("train/yoga/-abc_000010_000020.mp4",),
        ("def.mkv",),
        ("gone_000005_000015.mp4",),
    ]
    assert [row.subset for row in listing.rows] == ["train", "train", "val"]


def test_a_file_named_after_its_times_is_cut_only_on_request(tmp_path):
    path = put(tmp_path / "list.csv", "path,start,end\nx_000010_000020.mp4,10,20\nx_000010_000020.mp4,1,2\n")
    assert clips(read(path)) == [("x_000010_000020.mp4",), ("x_000010_000020.mp4", 1, 2)]
    assert "cut already" in read(path).warnings[0]
    assert clips(read(path, columns={"start": "start"}))[0] == ("x_000010_000020.mp4", 10, 20)


def test_panda_gives_a_row_for_each_clip(tmp_path):
    put(tmp_path / "00/abc.mp4"), put(tmp_path / "def.webm")
    listing = read(tmp_path / "panda.csv", PANDA)
    assert clips(listing) == [("00/abc.mp4", 16.3, 20), ("00/abc.mp4", 60, 62), ("def.webm", 1, 2)]
    assert labels(listing, "caption") == ["A dog.", "It's a cat.", "A bird."]
    assert labels(listing, "matching_score") == [0.4, 0.5, 0.6]
    assert labels(listing, "tags") == ["['x', 'y']"] * 3
    listing = read(tmp_path / "panda.csv", PANDA.replace("['A bird.']", "[]"))
    assert len(listing.rows) == 2
    assert "line 3: 'caption' is no list of 1" in faults(listing)[0]


def test_llava_rows_without_a_video_are_left_out(tmp_path):
    put(tmp_path / "a.mp4")
    talk = [{"from": "human", "value": "<video>"}]
    items = [{"id": 1, "video": "a.mp4", "conversations": talk}, {"id": 2, "image": "x.jpg"}]
    listing = read(tmp_path / "llava.json", json.dumps(items, indent=2))
    assert (clips(listing), labels(listing, "conversations")) == ([("a.mp4",)], [talk])
    assert "1 row left out" in listing.warnings[0]


@pytest.mark.parametrize(
    "document",
    [
        [{"videos": ["a.mp4", "b.mp4"]}],
        [{"messages": [{"content": [{"type": "video", "video": each}]}]} for each in ("a.mp4", "b.mp4")],
        {"info": {}, "data": [{"odd_name": "a.mp4"}, {"odd_name": "b.mp4"}]},
        [{"video": "a.mp4"}, {"Video": "b.mp4"}],
        [{"video": "a.mp4"}, {"video_path": "b.mp4"}],
        ["a.mp4", "b.mp4"],
    ],
)
def test_paths_are_found_in_json_of_any_shape(tmp_path, document):
    assert clips(read(tmp_path / "list.json", json.dumps(document))) == [("a.mp4",), ("b.mp4",)]


def test_json_keyed_by_video(tmp_path):
    put(tmp_path / "v_1.mkv")
    document = {"v_1": {"duration": 9, "timestamps": [[0, 2], [3, 4.5]], "sentences": ["One.", "Two."]}}
    listing = read(tmp_path / "val_1.json", json.dumps(document))
    assert clips(listing) == [("v_1.mkv", 0, 2), ("v_1.mkv", 3, 4.5)]
    assert labels(listing, "caption") == ["One.", "Two."]


def test_parquet_keeps_the_decimals_of_narrow_floats(tmp_path):
    table = pyarrow.table(
        {"video": ["a.mp4"], "start": pyarrow.array([0.1], "float32"), "end": [float("nan")]}
    )
    pyarrow.parquet.write_table(table, tmp_path / "list.parquet")
    assert read(tmp_path / "list.parquet").rows[0].span == Span(Fraction(1, 10), None)


def test_parquet_without_pyarrow_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(UsageError, match="pip install pyarrow"):
        read(tmp_path / "list.parquet", b"PAR1")


def test_vidpreps_manifest_lists_its_outputs_uncut(tmp_path):
    first = read(tmp_path / "train.csv", "path,start,end,caption\na.mp4,2,4,A dog.\n")
    carried = labels_for(first, first.rows[0], output("a_1.mp4", range(50, 75), is_segment=True))
    common = {"version": 1, "source": "/raw/a.mp4", "frames": 25}
    rows = [
        common | {"output": "a_1.mp4", "status": "ok"} | carried,
        common | {"output": "b", "status": "failed"},
    ]
    put(tmp_path / "out/manifest.jsonl", "\n".join(map(json.dumps, rows)))
    listing = read(tmp_path / "out")
    assert (clips(listing), listing.rows[0].subset) == ([("a_1.mp4",)], "train")
    again = labels_for(listing, listing.rows[0], output("a_1.mp4", range(25)))
    assert (again["caption"], again["caption_inherited"], again["end"]) == ("A dog.", True, 1)
    assert (again["source_start"], again["source_source_start"]) == (0, 2)


def test_a_videofolder_gives_a_listing_for_each_split(tmp_path):
    put(tmp_path / "train/metadata.csv", "file_name,text\na.mp4,One\n")
    put(tmp_path / "validation/metadata.jsonl", '{"file_name": "a.mp4", "text": "Two"}\n')
    put(tmp_path / "train/a.mp4"), put(tmp_path / "validation/a.mp4"), put(tmp_path / "test/c.mp4")
    for given in ([tmp_path], [tmp_path / "train/metadata.csv", tmp_path / "validation/metadata.jsonl"]):
        assert [(each.name, clips(each), each.rows[0].subset) for each in read_manifests(given)] == [
            ("train/metadata.csv", [("train/a.mp4",)], "train"),
            ("validation/metadata.jsonl", [("validation/a.mp4",)], "validation"),
        ]
    assert "1 video left out" in read_manifests([tmp_path])[0].warnings[0]


def test_folders_name_classes_and_subsets(tmp_path):
    for name in ("train/cat/a.mp4", "train/dog/b.mp4", "test/c.mp4", "out/manifest.jsonl", "out/d.mp4"):
        put(tmp_path / name)
    listing = read(tmp_path)
    assert clips(listing) == [("test/c.mp4",), ("train/cat/a.mp4",), ("train/dog/b.mp4",)]
    assert (labels(listing), labels(listing, "subset")) == ([None, "cat", "dog"], ["test", "train", "train"])


@pytest.mark.parametrize(
    ("name", "subset"),
    [
        ("train.csv", "train"),
        ("k400_val_list.txt", "val"),
        ("testlist01.txt", "test"),
        ("Validation/labels.csv", "validation"),
        ("train_test_split.csv", None),
        ("contest.csv", None),
    ],
)
def test_the_subset_comes_from_the_name(tmp_path, name, subset):
    assert read(tmp_path / name, "a.mp4 1\n").rows[0].subset == subset


def test_names_are_unique_whatever_the_order(tmp_path):
    paths = [put(tmp_path / each, "a.mp4\n") for each in ("a/x/list.txt", "b/x/list.txt", "other.txt")]
    names = ["a/x/list.txt", "b/x/list.txt", "other.txt"]
    assert [each.name for each in read_manifests(paths + paths)] == names
    assert [each.name for each in read_manifests(paths[::-1])] == names[::-1]


def test_where_paths_start(tmp_path, monkeypatch):
    video = put(tmp_path / "videos/x/a.mp4")
    path = put(tmp_path / "lists/list.txt", "x/a.mp4\n")
    assert "--root" in read(path).warnings[0]
    assert read(path, root=tmp_path / "videos").rows[0].path == str(video)
    monkeypatch.chdir(tmp_path / "videos")
    assert (read(path).rows[0].path, read(path).base) == ("x/a.mp4", tmp_path / "videos")
    assert read(path, f"{video}\n/mistyped/b.mp4\n").base == video.parent
    assert read(path, "s3://bucket/a.mp4\n").rows[0].path == "s3://bucket/a.mp4"


def test_a_list_of_image_folders_with_frame_counts_is_not_taken_for_dalis(tmp_path):
    with pytest.raises(UsageError, match="line 1: it could be `folder frames label`"):
        read(tmp_path / "train.txt", "run/v_01 150 3\nrun/v_02 90 4\n")
    assert read(tmp_path / "train.txt", format="dali").rows[0].span == Span(Fraction(3), None, "seconds")
