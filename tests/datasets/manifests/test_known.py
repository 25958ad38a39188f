"""The annotation files of well-known datasets, with their videos laid out as they usually are."""

import json
import os

import pytest

from tests.datasets.manifests.samples import outputs, put, read
from vidprep.datasets.manifests import labels_for
from vidprep.datasets.manifests.formats.known import FORMATS
from vidprep.errors import UsageError
from vidprep.outputs.write_back import write_back

ID, OTHER = "aB3dE5gH7jK", "-Y9xW7vU5t_"
MSR_VTT = {
    "category": 9,
    "url": "https://example.com/",
    "start time": 137.7,
    "end time": 149.4,
    "split": "validate",
}

#: The file's name and content, and for each item its video, its span and some of its labels.
SAMPLES = {
    "kinetics-csv": (
        "k400.csv",
        f"label,youtube_id,time_start,time_end,split,is_cc\nyoga,{ID},10,20,val,0\n",
        [(f"val/yoga/{ID}_000010_000020.mp4", None, {"label": "yoga", "subset": "val"})],
    ),
    "kinetics-headerless": (
        "k400.csv",
        f'"air drumming",{OTHER},10,20,val,0\n',
        [(f"val/{OTHER}_000010_000020.mp4", None, {"label": "air drumming", "subset": "val"})],
    ),
    "kinetics-json": (
        "k400.json",
        {ID: {"annotations": {"label": "yoga", "segment": [10.0, 20.0]}, "subset": "train", "url": ""}},
        [(f"{ID}_000010_000020.mp4", None, {"label": "yoga", "subset": "train"})],
    ),
    "ucf101": (
        "trainlist01.txt",
        "Swim/v_Swim_g08_c01.avi 2\r\n",
        [("UCF-101/Swim/v_Swim_g08_c01.avi", None, {"label": 2, "class_name": "Swim", "subset": "train"})],
    ),
    "hmdb51": (
        "brush_hair_test_split2.txt",
        "a_0.avi 1 \nb_[x]_1.avi 2 \nc_2.avi 0 \n",
        [
            (f"brush_hair/{name}.avi", None, {"label": "brush_hair", "subset": subset})
            for name, subset in (("a_0", "train"), ("b_[x]_1", "test"), ("c_2", "unused"))
        ],
    ),
    "something-something": (
        "validation.json",
        [
            {
                "id": "71",
                "label": "lifting a cup",
                "template": "Lifting [something]",
                "placeholders": ["a cup"],
            }
        ],
        [("71.webm", None, {"label": "Lifting something", "caption": "lifting a cup"})],
    ),
    "something-something-csv": (
        "test-answers.csv",
        "71;Lifting something, then dropping it\n",
        [("71.webm", None, {"label": "Lifting something, then dropping it"})],
    ),
    "ava": (
        "ava_val_v2.2.csv",
        f"{ID},0902,0.1,0.2,0.6,0.9,12,0\n{OTHER},0903,0.000,0.1,1.000,0.9,74,1\n",
        [
            (f"{ID}.mkv", (900.5, 903.5, "seconds"), {"label": 12}),
            (f"{OTHER}.mp4", (901.5, 904.5, "seconds"), {"label": 74, "x2": 1}),
        ],
    ),
    "activitynet": (
        "activity_net.v1-3.min.json",
        {
            "database": {
                ID: {
                    "subset": "training",
                    "annotations": [
                        {"segment": [0.5, 2], "label": "Yoga"},
                        {"segment": [3, 4], "label": "Polo"},
                    ],
                },
                OTHER: {"subset": "testing", "annotations": []},
            },
            "taxonomy": [{"nodeName": "Yoga", "nodeId": 1}],
        },
        [
            (f"v_{ID}.mp4", (0.5, 2, "seconds"), {"label": "Yoga", "subset": "training"}),
            (f"v_{ID}.mp4", (3, 4, "seconds"), {"label": "Polo"}),
            (f"v_{OTHER}.mkv", None, {"label": None, "subset": "testing"}),
        ],
    ),
    "youcook2": (
        "youcookii.json",
        {
            "database": {
                ID: {"recipe_type": "113", "annotations": [{"segment": [9, 12], "id": 0, "sentence": "stir"}]}
            }
        },
        [(f"training/113/{ID}.mkv", (9, 12, "seconds"), {"caption": "stir"})],
    ),
    "activitynet-captions": (
        "val_1.json",
        {f"v_{ID}": {"duration": 9.5, "timestamps": [[0, 2]], "sentences": ["One."]}},
        [(f"{ID}.mp4", (0, 2, "seconds"), {"caption": "One."})],
    ),
    "tacos": (
        "val.json",
        {"s1-d2.avi": {"timestamps": [[2, 8]], "sentences": ["Cut."], "fps": 29.4, "num_frames": 100}},
        [("s1-d2-cam-002.avi", (2, 8, "frames"), {"caption": "Cut."})],
    ),
    "charades-sta": (
        "charades_sta_test.txt",
        "AB1CD 1.0 6.8##a person sits, then stands.\n",
        [("AB1CD.mp4", (1, 6.8, "seconds"), {"caption": "a person sits, then stands.", "subset": "test"})],
    ),
    "msr-vtt": (
        "train_val_videodatainfo.json",
        {
            "info": {},
            "videos": [MSR_VTT | {"video_id": "video0", "id": 0}],
            "sentences": [
                {"caption": text, "video_id": "video0", "sen_id": at} for at, text in enumerate("ab")
            ],
        },
        [("video0.mp4", None, {"caption": text, "label": 9, "subset": "validate"}) for text in "ab"],
    ),
    "webvid": (
        "results_2M.csv",
        "videoid,name,page_idx,page_dir,duration,contentUrl\n105,A lake.,2,001_050,PT00H00M17S,https://example.com/a.mp4\n",
        [("001_050/105.mp4", None, {"caption": "A lake."})],
    ),
    "openvid": (
        "OpenVid-1M.csv",
        "video,caption,aesthetic score,frame,fps,seconds\na_3_0to2500.mp4,A lake.,5.1,2500,25.0,100\n",
        [("video/a_3_0to2500.mp4", None, {"caption": "A lake.", "frame": 2500, "seconds": 100})],
    ),
    "panda-70m": (
        "panda70m.csv",
        "videoID,url,timestamp,caption\n"
        f"{ID},https://example.com/,\"[['0:00:01.000', '0:00:02.000']]\",['A dog.']\n",
        [(f"{ID}.mp4", (1, 2, "seconds"), {"caption": "A dog."})],
    ),
    "mmaction2": (
        "list.txt",
        "a.mp4 0 3\nb.mp4 2\n",
        [("a.mp4", None, {"label": [0, 3]}), ("b.mp4", None, {"label": [2]})],
    ),
    "mmaction2-frames": ("list.txt", "run/v_01 2500 3\n", [("run/v_01", None, {"label": 3})]),
    "mmaction2-offset": ("list.txt", "run/v_01 12 50 3\n", [("run/v_01", (12, 62, "frames"), {"label": 3})]),
}
ONLY_BY_NAME = ("mmaction2", "mmaction2-offset")


def items(listing, expected, start):
    return [
        (
            os.path.relpath(row.path, start),
            row.span and (float(row.span.start), float(row.span.end), row.span.unit),
            {key: labels_for(listing, row, written).get(key) for key in labels},
        )
        for (row, written), (_, _, labels) in zip(outputs(listing), expected, strict=True)
    ]


@pytest.mark.parametrize("format", FORMATS)
def test_a_datasets_own_file_is_recognised_named_and_written_back(tmp_path, format):
    name, content, expected = SAMPLES[format]
    path = put(tmp_path / "lists" / name, content if isinstance(content, str) else json.dumps(content))
    for video, _, _ in expected:
        put(tmp_path / "videos" / (video if "." in video else f"{video}/img_00001.jpg"))
    options = {"format": format} if format in ONLY_BY_NAME else {}
    for given in (options, {"format": format}):
        listing = read(path, root=tmp_path / "videos", **given)
        assert (listing.known, listing.warnings, listing.faults.found) == (format, [], [])
        assert items(listing, expected, tmp_path / "videos") == expected

    by_clip = {(row.path, row.span): written for row, written in outputs(listing)}
    done = [(row, by_clip[row.path, row.span]) for row in listing.rows]
    for _, written in done:
        put(tmp_path / "out" / written.name)
    again = read(
        write_back(listing, done, tmp_path / "out"),
        format=format if format in ("mmaction2", "ava", "kinetics-headerless") else None,
    )
    assert len(again.rows) == len(done)
    for (row, written), new in zip(done, again.rows, strict=True):
        before, after = labels_for(listing, row, None), labels_for(again, new, None)
        assert [after.get(key) for key in ("label", "caption", "subset")] == [
            before.get(key) for key in ("label", "caption", "subset")
        ]
        assert new.span is None or new.span.start == 0
        assert new.path.endswith(written.name)


@pytest.mark.parametrize(
    ("beside", "content", "label"),
    [
        ("classInd.txt", "1 Dive\r\n2 Swim\r\n", 2),
        ("trainlist01.txt", "Dive/v_Dive_g08_c01.avi 1\nSwim/v_Swim_g08_c01.avi 2\n", 2),
        ("other.txt", "", "Swim"),
    ],
)
def test_ucf101s_test_list_gets_the_training_lists_classes(tmp_path, beside, content, label):
    put(tmp_path / beside, content)
    listing = read(tmp_path / "testlist01.txt", "Swim/v_Swim_g01_c01.avi\r\n")
    assert labels_for(listing, listing.rows[0], None)["label"] == label
    by_name = read(tmp_path / "testlist01.txt", columns={"label": "class_name"})
    assert labels_for(by_name, by_name.rows[0], None)["label"] == "Swim"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ucf101_train_split_1_videos.txt", "Swim/v_Swim_g08_c01.avi 0\n"),
        ("hmdb51_test_split1.txt", "hmdb51/wave/a_wave_u_nm_np1_fr_med_0.avi 0\n"),
        ("val.txt", "a.avi 1\nb.avi 2\n"),
        ("boxes.csv", "a.mp4,3,0.1,0.2,0.3,0.4,5\n"),
        ("val.json", '{"a": {"timestamps": [[0.5, 2]], "sentences": ["A."], "fps": 25, "num_frames": 99}}'),
    ],
)
def test_a_lookalike_is_not_taken_for_a_known_format(tmp_path, name, content):
    assert read(tmp_path / name, content).known == ""


@pytest.mark.parametrize(
    ("name", "content", "format", "known", "starts", "bad_lines"),
    [
        ("test.json", '[{"id": "71"}]', "something-something", "something-something", [None], []),
        ("test.csv", "71\n72\n", "something-something", "something-something-csv", [None, None], []),
        ("test.csv", "key,vid_key,video_id,sentence\nr,m,video9,A.\n", "msr-vtt", "msr-vtt", [None], []),
        ("test.csv", f"{ID},10,20,test\n", "kinetics-csv", "kinetics-headerless", [None], []),
        ("a.csv", "sep=,\n" + SAMPLES["kinetics-csv"][1] * 2, None, "kinetics-csv", [None, None], []),
        ("a.json", json.dumps(SAMPLES["kinetics-json"][1]), "kinetics", "kinetics-json", [None], []),
        ("a.json", '{"a": {"annotations": [{"segment": [1, 2]}]}}', None, "activitynet", [1], []),
        ("ava_test_v2.2.csv", f"{ID},0902\n", None, "ava", [900.5], []),
        ("a.csv", f"{ID},12.5\n{ID},14,0.1,0.1,0.5,0.5,-1,0.99\n", None, "ava", [11, 12.5], []),
        ("a.csv", "video_id,time,x1,y1,x2,y2,action\n1,2,0.1,0.1,0.5,0.5,3\n", "ava", "ava", [0.5], []),
        ("a.txt", "AB1CD 1.0\nAB1CD 1.0 6.8##sits.\n", None, "charades-sta", [1], [1]),
        ("a.txt", "a.mp4 0 1 2\nb.mp4 0 2 3\nc.mp4 0 3 4\nd.mp4 0 1 2 3\n", None, "", [1, 2, 3], [4]),
    ],
)
def test_test_splits_and_other_variants(tmp_path, name, content, format, known, starts, bad_lines):
    listing = read(tmp_path / name, content, format=format)
    assert (listing.known, [row.span and row.span.start for row in listing.rows]) == (known, starts)
    assert [each.line for each in listing.faults.found] == bad_lines


def test_hmdb51s_flags_are_no_classes_under_another_name(tmp_path):
    listing = read(tmp_path / "all.txt", "a_wave_u_nm_np1_fr_med_0.avi 2 \n")
    assert (listing.rows[0].subset, listing.rows[0].fields["label"]) == ("test", "")
    assert "no classes" in listing.warnings[0]


def test_a_kinetics_video_that_may_be_untrimmed_gives_a_warning(tmp_path):
    put(tmp_path / f"{ID}.mp4")
    (warning,) = read(tmp_path / "k400.csv", SAMPLES["kinetics-csv"][1]).warnings
    assert "--column start=time_start --column end=time_end cuts them" in warning


def test_numbers_with_several_meanings_are_not_guessed(tmp_path):
    assert "mmaction2 takes them" in read(tmp_path / "a.txt", "a.mp4 0 3 7 9\nb.mp4 0\n").warnings[0]
    with pytest.raises(UsageError, match="mmaction2-offset"):
        read(tmp_path / "rawframes.txt", "v_01 2 50 127\n")


def test_youcook2s_split_lists_find_their_videos(tmp_path):
    video = put(tmp_path / f"raw_videos/validation/405/{ID}.mkv")
    assert [row.path for row in read(tmp_path / "val_list.txt", f"405/{ID}\n").rows] == [str(video)]


def test_videos_are_found_after_many_chats_without_one(tmp_path):
    contents = [{"text": "Hello."}] * 300 + [{"video": "a.mp4"}] * 2
    chats = [{"id": at, "messages": [{"content": [each]}]} for at, each in enumerate(contents)]
    listing = read(tmp_path / "chats.json", json.dumps(chats))
    assert ([row.line for row in listing.rows], len(listing.other_rows)) == ([301, 302], 300)


def test_a_format_that_does_not_fit_is_refused(tmp_path):
    with pytest.raises(UsageError, match="it is not in the format tacos, which has video_id,timestamps"):
        read(tmp_path / "a.csv", "path,label\na.mp4,1\n", format="tacos")


def test_tacos_frames_may_be_saved_as_floats(tmp_path):
    content = '{"a": {"timestamps": [[2.0, 8.0]], "sentences": ["A."], "fps": 29.4, "num_frames": 99}}'
    (row,) = read(tmp_path / "val.json", content).rows
    assert (row.span.start, row.span.end, row.span.unit) == (2, 8, "frames")
