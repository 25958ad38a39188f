import pytest

from tests.cli_runs import files_in
from tests.output_manifests import read_manifest
from vidprep.errors import OutputError
from vidprep.output_manifest.manifest import OutputManifest, current_rows, tombstone


def row(source, output, status="ok", **more):
    return [{"source": source, "output": output, "status": status, "fingerprint": source, **more}]


def rows(folder):
    return [
        (each["source"], each["output"], each["status"]) for each in read_manifest(folder / "manifest.jsonl")
    ]


def test_writers_that_overlap_keep_each_others_rows(tmp_path):
    with OutputManifest(tmp_path) as first:
        first.add(row("/a\udce9\n", "a.mp4"))
        with OutputManifest(tmp_path) as second:
            second.add(row("/b", "b.mp4"))
        first.add(row("/c", "c.mp4"))
    assert rows(tmp_path) == [("/a\udce9\n", "a.mp4", "ok"), ("/b", "b.mp4", "ok"), ("/c", "c.mp4", "ok")]
    assert files_in(tmp_path) == ["manifest.jsonl"]


def test_a_newer_row_replaces_only_what_it_outdates(tmp_path):
    with OutputManifest(tmp_path) as record:
        for each in (row("/a", "a.mp4", "failed"), row("/b", "b.mp4"), row("/c", "c.mp4")):
            record.add(each)
    with OutputManifest(tmp_path) as record:
        for each in (row("/a", "a.mp4"), row("/third", "b.mp4", "failed"), row("/other", "c.mp4")):
            record.add(each)
    assert rows(tmp_path) == [
        ("/a", "a.mp4", "ok"),
        ("/b", "b.mp4", "ok"),
        ("/third", "b.mp4", "failed"),
        ("/other", "c.mp4", "ok"),
    ]


def test_the_part_of_a_killed_process_is_taken_in_up_to_its_torn_line(tmp_path):
    part = '{"version": 1, "source": "/a", "output": "a.mp4", "status": "ok"}\n{"version": 1, "sou'
    (tmp_path / ".vidprep-0123.jsonl").write_text(part)
    assert OutputManifest(tmp_path).written_from("/a")[0]["output"] == "a.mp4"
    assert files_in(tmp_path) == ["manifest.jsonl"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"video": "a.mp4", "label": 3}\n', "line 1 is not a row of vidprep's"),
        ('{"version": 99, "source": "/a", "output": "a.mp4", "status": "ok"}\n', "upgrade vidprep"),
    ],
)
def test_a_manifest_that_is_not_ours_to_rewrite_is_left_alone(text, message, tmp_path):
    (tmp_path / "manifest.jsonl").write_text(text)
    with pytest.raises(OutputError, match=message):
        OutputManifest(tmp_path)
    assert (tmp_path / "manifest.jsonl").read_text() == text


def test_labels_stand_until_their_list_is_run_again_or_their_file_changes(tmp_path):
    def labels_after(group):
        with OutputManifest(tmp_path) as record:
            record.add(group)
        return [each.get("label") for each in read_manifest(tmp_path / "manifest.jsonl")]

    def labelled(name, *labels):
        return [row("/a", "a.mp4", list=name, label=label)[0] for label in labels]

    assert labels_after(labelled("train.csv", "cat", "dog")) == ["cat", "dog"]
    assert labels_after(labelled("val.csv", "owl")) == ["cat", "dog", "owl"]
    assert labels_after(row("/a", "a.mp4")) == ["cat", "dog", "owl"]
    assert labels_after(labelled("train.csv", "fox")) == ["owl", "fox"]
    assert labels_after(row("/a", "a.mp4", fingerprint="another")) == [None]


def test_a_failure_goes_once_the_source_is_done_under_other_names(tmp_path):
    with OutputManifest(tmp_path) as record:
        record.add(row("/a", "a.mp4", "failed"))
        record.add(row("/a", "a_0-5.mp4") + row("/a", "a_5-9.mp4"))
    assert rows(tmp_path) == [("/a", "a_0-5.mp4", "ok"), ("/a", "a_5-9.mp4", "ok")]


def test_a_tombstone_removes_only_the_rows_of_its_output_source_and_list(tmp_path):
    train, val = row("/a", "a.mp4", list="train.csv"), row("/a", "a.mp4", list="val.csv")
    failures = row("/b", "b_0-5.mp4", "failed") + row("/b", "b_5-9.mp4", "failed")
    with OutputManifest(tmp_path) as manifest:
        for group in (train + val, failures, row("/c", "c.mp4")):
            manifest.add(group)
    with OutputManifest(tmp_path) as manifest:
        finished = [each["output"] for each in manifest.earlier_rows() if each["status"] == "ok"]
        assert finished == ["a.mp4", "a.mp4", "c.mp4"]
        assert len(list(manifest.earlier_rows())) == 5
        manifest.remove(train + failures[:1] + row("/other", "c.mp4"))
        manifest.add([tombstone(row("/c", "c.mp4")[0]), *row("/c", "c_0-5.mp4")])
        unmerged = list(current_rows(str(tmp_path)))
    assert unmerged == list(read_manifest(tmp_path / "manifest.jsonl"))
    assert [(each["output"], each.get("list")) for each in unmerged] == [
        ("a.mp4", "val.csv"),
        ("b_5-9.mp4", None),
        ("c_0-5.mp4", None),
    ]
