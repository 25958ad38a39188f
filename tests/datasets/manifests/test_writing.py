import csv
import datetime
import json
import os
import shutil

import pyarrow
import pyarrow.parquet
import pytest

from tests.datasets.manifests.samples import clips, output, outputs, put, read
from vidprep.datasets.manifests import labels_for
from vidprep.errors import OutputError
from vidprep.outputs.write_back import check_write_back, write_back


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        (
            "a.csv",
            "\ufeffTitle\r\nFile;Start;End;Score\r\na.mov;0:00:02.000;4,4;-1,5\r\n",
            "\ufeffFile;Start;End;Score;source_Start;source_End\r\n0.mp4;0:00:00.000;2,4;-1,5;0:00:02.000;4,4\r\n",
        ),
        ("a.tsv", "video\tfps\na.mov\t30\n", "video\tfps\tsource_fps\n0.mp4\t25\t30\n"),
        ("a.csv", "a b.mov 3\nc.mov 4\n", "0.mp4 3\n1.mp4 4\n"),
        ("a.csv", "a.mov,3\n", "0.mp4,3\n"),
        ("a.txt", "a.mov 3 1.0 2.0\n", "0.mp4 3\n"),
        ("a.json", '["a.mov"]', '[\n  "0.mp4"\n]\n'),
        (
            "a.jsonl",
            '{"video": ["a.mov"], "end_frame": 9, "x": "é"}\n',
            '{"video": ["0.mp4"], "end_frame": 9, "x": "é", "source_end_frame": 9}\n',
        ),
        (
            "a.csv",
            "youtube_id,time_start,time_end\nabc,10,110\n",
            "youtube_id,time_start,time_end,video_path,source_time_start,source_time_end\nabc,0,100,0.mp4,10,110\n",
        ),
        (
            "a.csv",
            "path,timestamp,caption\na.mov,\"[['0:00:02', '0:00:03']]\",['A dog.']\n",
            "path,timestamp,caption,source_timestamp\n"
            "0.mp4,\"[['0:00:00.000', '0:00:01.000']]\",['A dog.'],\"[['0:00:02', '0:00:03']]\"\n",
        ),
    ],
)
def test_a_list_keeps_its_format_and_is_never_cut_twice(tmp_path, name, content, expected):
    listing = read(tmp_path / name, content)
    done = outputs(listing)
    path = write_back(listing, done[::-1], tmp_path / "out")
    assert path.read_bytes().decode() == expected
    assert clips(read(path)) == [(written.name,) for _, written in done]
    # A copy has lost the note that vidprep wrote it, and its times must still take in every frame.
    for row, (_, written) in zip(read(shutil.copy(path, tmp_path / f"copy_{name}")).rows, done, strict=True):
        whole = {"seconds": written.shape.duration, "frames": written.shape.frames}
        assert row.span is None or (row.span.start, float(row.span.end)) == (0, whole[row.span.unit])


def test_times_that_did_not_cut_are_kept_for_later(tmp_path):
    listing = read(tmp_path / "list.csv", "path,start,end\na.mov,1,2\n", columns={"start": "", "end": ""})
    ((row, written),) = outputs(listing)
    assert clips(read(write_back(listing, [(row, written)], tmp_path / "out"))) == [("0.mp4", 1, 2)]
    record = {"version": 1, "source": "a.mov", "output": "0.mp4", "status": "ok"}
    own = read(tmp_path / "out/manifest.jsonl", json.dumps(record | labels_for(listing, row, written)))
    assert (clips(own), labels_for(own, own.rows[0], written)) == ([("0.mp4",)], {"start": 1, "end": 2})


def test_segments_get_a_row_each_and_stay_marked(tmp_path):
    listing = read(tmp_path / "val/list.csv", "path,caption,frame\na.mov,A dog.,60\n")
    done = [(listing.rows[0], output(f"val/{at}.mp4", range(at, at + 50), is_segment=True)) for at in (0, 50)]
    again = read(write_back(listing, done, tmp_path / "out"))
    assert (clips(again), again.base) == ([("val/0.mp4",), ("val/50.mp4",)], tmp_path / "out")
    found = [labels_for(again, row, output("b.mp4", range(50))) for row in again.rows]
    assert [(each["frame"], each["caption_inherited"], each["subset"]) for each in found] == [
        (None, True, "val"),
        (10, True, "val"),
    ]


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_no_text_becomes_a_formula(tmp_path, delimiter):
    texts = [
        "=1+1",
        "+cmd",
        "-2+3",
        "@SUM(A1)",
        "\t=1",
        "\r=1",
        " =1",
        "''=x",
        "'tis",
        "-1.5",
        "a;=1",
        "a\rb",
    ]
    path = tmp_path / "list.csv"
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(
            [("path", "=text"), *(("a.mov", each) for each in texts)]
        )
    listing = read(path)
    done = [(row, output(f"-{number}=.mp4")) for number, row in enumerate(listing.rows)]
    written = write_back(listing, done, tmp_path / "out")
    with written.open(newline="") as file:
        cells = [cell for row in csv.reader(file, delimiter=delimiter) for cell in row]
    assert [each for each in cells if each.lstrip(" ")[0] in "=+-@\t\r"] == ["-1.5"]
    again = read(written)
    assert [row.fields["=text"] for row in again.rows] == [row.fields["=text"] for row in listing.rows]
    assert clips(again) == [(each.name,) for _, each in done]


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.csv", "path\na.mov\n"), ("a.txt", "a.mov 1\n"), ("a.json", '[{"video": "a.mov"}]')],
)
@pytest.mark.parametrize(
    "video", [os.fsdecode(b"caf\xe9.mp4"), " a.mp4", "# b.mp4", '"c".mp4', "a.mp4 1.mp4"]
)
def test_odd_names_come_back(tmp_path, name, content, video):
    listing = read(tmp_path / name, content)
    put(tmp_path / "out" / video)
    assert clips(read(write_back(listing, [(listing.rows[0], output(video))], tmp_path / "out"))) == [
        (video,)
    ]


def test_nested_json_keeps_its_shape_and_drops_incomplete_rows(tmp_path):
    def chat(*videos):
        return {"messages": [{"content": [*({"video": each} for each in videos), {"text": "Compare."}]}]}

    document = {"about": "x", "data": [chat("a.mov", "b.mov"), chat("c.mov", "d.mov")]}
    listing = read(tmp_path / "list.json", json.dumps(document))
    path = write_back(listing, outputs(listing)[:3], tmp_path / "out")
    assert json.loads(path.read_text()) == {"about": "x", "data": [chat("0.mp4", "1.mp4")]}


@pytest.mark.parametrize("name", ["list.json", "list.jsonl"])
def test_rows_without_a_video_stay_in_their_places(tmp_path, name):
    rows = [
        {"text": "Hello."},
        {"video": "a.mov"},
        {"image": "x.jpg"},
        {"video": "failed.mov"},
        {"text": "Bye."},
    ]
    listing = read(
        tmp_path / name, json.dumps(rows) if name == "list.json" else "\n".join(map(json.dumps, rows))
    )
    text = write_back(listing, outputs(listing)[:1], tmp_path / "out").read_text()
    written = json.loads(text) if name == "list.json" else list(map(json.loads, text.splitlines()))
    assert written == [rows[0], {"video": "0.mp4"}, rows[2], rows[4]]


def test_times_inside_a_message_cut_their_own_video_once(tmp_path):
    def chat(*parts):
        return {"messages": [{"role": "user", "content": [*parts, {"text": "Compare."}]}]}

    parts = (
        {"video": "a.mov", "video_start": 2, "video_end": 4},
        {"video": "b.mov"},
        {"video": "a.mov", "video_end": 1},
    )
    listing = read(tmp_path / "chat.jsonl", json.dumps(chat(*parts)))
    assert clips(listing) == [("a.mov", 2, 4), ("b.mov",), ("a.mov", 0, 1)]
    path = write_back(listing, outputs(listing), tmp_path / "out")
    assert json.loads(path.read_text()) == chat(*({"video": f"{at}.mp4"} for at in range(3)))
    whole = read(tmp_path / "chat.jsonl", columns={"start": "", "end": ""})
    assert clips(whole) == [("a.mov",), ("b.mov",), ("a.mov",)]


def test_captions_of_one_clip_share_its_key(tmp_path):
    document = {"v": {"timestamps": [[0, 2], [0, 2]], "sentences": ["One.", "Two."]}}
    listing = read(tmp_path / "list.json", json.dumps(document))
    path = write_back(listing, [(row, output("v.mp4", range(50))) for row in listing.rows], tmp_path / "out")
    assert json.loads(path.read_text())["v"]["sentences"] == ["One.", "Two."]


def test_json_keyed_by_video_stays_keyed(tmp_path):
    document = {"v": {"timestamps": [[0, 2], [3, 4]], "sentences": ["One.", "Two."]}}
    listing = read(tmp_path / "list.json", json.dumps(document))
    path = write_back(listing, outputs(listing), tmp_path / "out")
    assert {key: each["sentences"] for key, each in json.loads(path.read_text()).items()} == {
        "0": ["One."],
        "1": ["Two."],
    }
    assert clips(read(path)) == [("0.mp4",), ("1.mp4",)]


def test_parquet_keeps_its_types_where_they_hold_the_values(tmp_path):
    day = datetime.date(2024, 1, 2)
    table = pyarrow.table({"video": ["a.mov"], "end": [3], "label": pyarrow.array([1], "int8"), "day": [day]})
    pyarrow.parquet.write_table(table, tmp_path / "list.parquet")
    listing = read(tmp_path / "list.parquet")
    assert labels_for(listing, listing.rows[0], None)["day"] == "2024-01-02"
    path = write_back(listing, [(listing.rows[0], output("a.mp4", range(60)))], tmp_path / "out")
    stored = pyarrow.parquet.read_table(path)
    assert stored.to_pylist() == [{"video": "a.mp4", "end": 2.4, "label": 1, "day": day, "source_end": 3}]
    assert stored.schema.field("label").type == pyarrow.int8()


def test_class_folders_are_written_as_metadata(tmp_path):
    put(tmp_path / "in/train/cat/a.mov")
    listing = read(tmp_path / "in")
    path = write_back(listing, outputs(listing), tmp_path / "out")
    assert (path.name, path.read_text()) == ("metadata.csv", "file_name,label,subset\n0.mp4,cat,train\n")


def test_only_its_own_unedited_file_is_replaced(tmp_path):
    listing = read(tmp_path / "in/list.txt", "a.mov 1\nb.mov 2\n")
    out = tmp_path / "out"
    check_write_back(listing, out)
    assert not out.exists()
    write_back(listing, outputs(listing)[:1], out)
    path = write_back(listing, outputs(listing), out)
    assert path.read_text() == "0.mp4 1\n1.mp4 2\n"
    with pytest.raises(OutputError, match="the manifest itself"):
        check_write_back(listing, tmp_path / "in")
    with pytest.raises(OutputError, match="it was written from"):
        check_write_back(read(tmp_path / "other/list.txt", "c.mov 1\n"), out)
    path.write_text("edited")
    with pytest.raises(OutputError, match="did not write it"):
        write_back(listing, outputs(listing), out)
    assert path.read_text() == "edited"
    assert not list(out.glob("*.part"))


def test_a_list_called_like_the_record_gets_another_name(tmp_path):
    listing = read(tmp_path / "manifest.jsonl", '{"video": "a.mov"}\n')
    assert write_back(listing, outputs(listing), tmp_path / "out").name == "source_manifest.jsonl"
