import json

import pytest

from tests.datasets.manifests.samples import output, read
from vidprep.datasets.manifests import RESERVED_KEYS, drift_warnings, labels_for


def labelled(tmp_path, fields, written, **options):
    listing = read(tmp_path / "list.jsonl", json.dumps({"video": "a.mp4"} | fields), **options)
    return labels_for(listing, listing.rows[0], written)


def test_times_frames_and_sizes_follow_the_output(tmp_path):
    fields = {"start": 2, "end": 6, "num_frames": 2500, "width": 640, "resolution": "640x360", "class": "dog"}
    assert labelled(tmp_path, fields, output("a.mp4", range(50, 150), step=5)) == {
        "start": 0,
        "end": 4,
        "num_frames": 20,
        "resolution": "320x180",
        "label": "dog",
        "class": "dog",
        "source_start": 2,
        "source_end": 6,
        "source_num_frames": 2500,
        "source_width": 640,
        "source_resolution": "640x360",
    }


@pytest.mark.parametrize(
    ("step", "frames"), [(1, [None, 0, 12, 13, 99, None]), (5, [None, 0, 2, 3, 19, None])]
)
def test_marks_stay_on_their_frames(tmp_path, step, frames):
    fields = {"key_frames": [49, 50, 62, 63, 149, 150], "timestamps": [1.9, "0:02.5", 6], "hit": 3.0}
    found = labelled(
        tmp_path, fields, output("a.mp4", range(50, 150), step=step), columns={"time": "timestamps,hit"}
    )
    assert (found["key_frames"], found["timestamps"], found["hit"]) == (frames, [None, 0.5, None], 1)
    assert found["source_key_frames"] == fields["key_frames"]


@pytest.mark.parametrize("date", [1_700_000_000, "2024-01-02 10:00:00"])
def test_a_date_is_no_time_in_the_video(tmp_path, date):
    assert labelled(tmp_path, {"timestamp": date}, output("a.mp4", range(50, 150))) == {"timestamp": date}


@pytest.mark.parametrize(
    ("fields", "doubtful"),
    [
        ({"frame": 300, "fps": 25}, "frame"),
        ({"timestamp": 60, "num_frames": 2500}, "timestamp"),
        ({"onset": 3, "duration": 0.5}, "duration"),
        ({"x": 5, "y": 5, "width": 20}, "width"),
    ],
)
def test_a_column_with_two_meanings_is_not_rewritten(tmp_path, fields, doubtful):
    assert doubtful not in read(tmp_path / "list.jsonl", json.dumps({"video": "a.mp4"} | fields)).roles
    assert doubtful in read(tmp_path / "list.jsonl", json.dumps({"video": "a.mp4", doubtful: 3})).roles


@pytest.mark.parametrize("is_segment", [False, True])
def test_captions_of_segments_are_marked(tmp_path, is_segment):
    found = labelled(tmp_path, {"caption": "A dog."}, output("a.mp4", range(50), is_segment=is_segment))
    assert found == {"caption": "A dog.", "caption_inherited": is_segment}


@pytest.mark.parametrize("written", [None, output("a.mp4")])
def test_no_column_is_lost_or_takes_a_reserved_key(tmp_path, written):
    names = [
        *sorted(RESERVED_KEYS - {"version"}),
        "range",
        "source_width",
        "source_source",
        "Width",
        "Label",
        "label",
    ]
    fields = {name: 1000 + number for number, name in enumerate(names)}
    found = labelled(tmp_path, fields, written)
    assert not found.keys() & RESERVED_KEYS
    assert set(found.values()) >= set(fields.values())
    assert (found["source_status"], found["source_width"]) == (fields["status"], fields["width"])


def test_values_are_strict_json(tmp_path):
    found = labelled(tmp_path, {"score": float("nan"), "more": {"x": [float("inf"), 1]}}, None)
    assert found == {"score": None, "more": {"x": [None, 1]}}


def test_a_text_column_is_numbers_only_if_nothing_is_lost(tmp_path):
    content = "path,label,code,post,caption\na.mp4,3,007,1234567890123456789,1\nb.mp4,,12,1,2\n"
    listing = read(tmp_path / "list.csv", content)
    first, second = (labels_for(listing, row, None) for row in listing.rows)
    assert (first["label"], second["label"], first["caption"]) == (3, None, "1")
    assert (first["code"], second["code"], first["post"]) == ("007", "12", "1234567890123456789")


@pytest.mark.parametrize(
    ("change", "doubtful"),
    [
        (None, set()),
        ("cut", {"goal_at", "kick_frame", "notes", "per_step", "question"}),
        ("retimed", {"goal_at", "kick_frame", "per_step"}),
        ("resized", {"bbox"}),
    ],
)
def test_columns_that_cannot_be_judged_are_warned_of(tmp_path, change, doubtful):
    fields = {
        "video": "a.mp4",
        "start": 1,
        "label": 3,
        "video_id": 12,
        "author": "Ann 2",
        "source_frame": 3,
        "goal_at": 17.5,
        "kick_frame": 40,
        "notes": [{"onset": 1.5}],
        "per_step": [0, 1, 1],
        "bbox": [1, 2, 3, 4],
        "question": "What happens at 0:12?",
    }
    listing = read(tmp_path / "list.json", json.dumps([fields]))
    text = "".join(
        drift_warnings(listing, **{each: each == change for each in ("cut", "retimed", "resized")})
    )
    assert {name for name in fields if f"'{name}'" in text} == doubtful
