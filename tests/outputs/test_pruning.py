"""What --prune removes, and above all what it leaves."""

import json
import os
import shutil
import warnings
from pathlib import Path

import pytest

import vidprep
from tests.cli_runs import files_in, run
from tests.clips import make_clip, numbers_in
from vidprep import UsageError, VidprepWarning, api

pytestmark = pytest.mark.usefixtures("raw")
ALL = ["cat/a.mp4", "cat/b.mp4", "dog/c.mp4"]


def videos(folder="out"):
    return [each for each in files_in(folder) if each.endswith(".mp4")]


def rows(*keys):
    lines = Path("out/manifest.jsonl").read_text().splitlines()
    return [tuple(row.get(key) for key in keys) for row in map(json.loads, lines)]


def pruned(*inputs, **options):
    results = api.transcode(inputs, "out", prune=True, **options)
    return [each.output for each in results if each.status == "pruned"]


def test_stale_outputs_are_reported_then_listed_and_only_then_removed():
    api.transcode("raw", "out")
    os.remove("raw/cat/a.mp4")
    os.rename("raw/cat/b.mp4", "raw/dog/b.mp4")
    with pytest.warns(VidprepWarning, match=r"2 outputs is gone .*cat/a\.mp4.*--prune"):
        api.transcode("raw", "out")
    before = Path("out/manifest.jsonl").read_bytes()
    dry = run("transcode", "raw", "-o", "out", "--prune", "--dry-run")
    assert (dry.stdout, dry.stderr.count(b"to prune: out/cat/")) == (b"", 2)
    assert (len(videos()), Path("out/manifest.jsonl").read_bytes()) == (4, before)
    assert pruned("raw") == ["out/cat/a.mp4", "out/cat/b.mp4"]
    assert rows("output", "label") == [("dog/b.mp4", "dog"), ("dog/c.mp4", "dog")]
    assert sorted(os.listdir("out")) == ["dog", "manifest.jsonl"]


def test_a_run_judges_only_its_own_folders():
    api.transcode("raw", "out")
    shutil.rmtree("raw/cat")
    assert pruned("raw/dog", root="raw") == pruned("raw/dog/c.mp4", root="raw") == []
    assert videos() == ALL


@pytest.mark.parametrize("fault", ["empty", "missing", "dangling link", "link to a mount point"])
def test_an_empty_or_unreachable_folder_prunes_nothing(fault):
    api.transcode(["raw/cat", "raw/dog"], "out")
    shutil.rmtree("raw/cat")
    if fault == "empty":
        os.mkdir("raw/cat")
    elif fault == "dangling link":
        os.symlink("/no/such/disk", "raw/cat")
    elif fault == "link to a mount point":
        os.mkdir("disk")
        os.symlink("../disk", "raw/cat")
    with warnings.catch_warnings(action="ignore"):
        assert pruned(*["raw"] if "link" in fault else ["raw/cat", "raw/dog"], root="raw") == []
    assert videos() == ALL


def test_a_manifest_whose_videos_are_all_out_of_reach_prunes_nothing():
    Path("a.csv").write_text("path\nraw/cat/a.mp4\nraw/cat/b.mp4\n")
    api.transcode(manifest="a.csv", output="out")
    Path("a.csv").write_text("path\nraw/cat/a.mp4\n")
    os.rename("raw", "unmounted")
    with warnings.catch_warnings(action="ignore"):
        assert pruned(manifest="a.csv") == []
    assert len(videos()) == 2


def test_the_clips_of_a_source_that_now_fails_stay():
    api.transcode("raw", "out", segment="6f")
    os.truncate("raw/cat/a.mp4", 100)
    assert len(pruned("raw")) == 4
    assert videos() == ["cat/a_000000-000006.mp4", "cat/a_000006-000012.mp4", *ALL[1:]]


def test_rows_of_other_manifests_stay_and_keep_a_shared_output():
    Path("raw/train.csv").write_text("path,label\ncat/a.mp4,x\ncat/b.mp4,x\ndog/c.mp4,x\n")
    Path("raw/val.csv").write_text("path,label\ncat/b.mp4,y\n")
    api.transcode(manifest=["raw/train.csv", "raw/val.csv"], output="out")
    Path("raw/train.csv").write_text("path,label\ndog/c.mp4,x\n")
    assert pruned(manifest="raw/train.csv", dry_run=True, overwrite=True) == ["out/cat/a.mp4"]
    assert pruned(manifest="raw/train.csv") == ["out/cat/a.mp4"]
    assert rows("output", "list") == [("cat/b.mp4", "val.csv"), ("dog/c.mp4", "train.csv")]


def test_a_video_that_moves_from_training_to_validation_leaves_training_at_once():
    manifests = ["raw/train.csv", "raw/val.csv"]
    for train, val in ((ALL[:2], ALL[2:]), (ALL[:1], ALL[1:])):
        for path, names in zip(manifests, (train, val), strict=True):
            Path(path).write_text("\n".join(["path", *names]))
        api.transcode(manifest=manifests, output="out")
    assert rows("output", "subset") == list(zip(ALL, ["train", "val", "val"], strict=True))


def test_a_file_that_replaced_an_output_stays():
    api.transcode("raw", "out")
    os.replace("raw/cat/a.mp4", "out/cat/a.mp4")
    last = api.transcode("raw", "out", prune=True)[-1]
    assert (last.status, last.error.partition(";")[0]) == (
        "failed",
        "out/cat/a.mp4: vidprep did not write it",
    )
    assert videos() == ALL


def test_a_name_whose_source_is_gone_passes_to_a_new_source_only_with_prune():
    api.transcode("raw", "out")
    os.remove("raw/cat/a.mp4")
    make_clip(Path("raw/cat/a.mkv"), frames=3, first=7)
    assert "another source" in api.transcode("raw", "out")[0].error
    assert pruned("raw") == []
    assert numbers_in(vidprep.open("out/cat/a.mp4")) == [7, 8, 9]
    assert rows("output", "status") == [(each, "ok") for each in ALL]


def test_outputs_without_rows_go_only_if_they_are_of_this_run():
    api.transcode("raw", "out")
    api.transcode("raw", "out/small", short_side=32)
    os.remove("out/manifest.jsonl")
    os.remove("raw/cat/a.mp4")
    assert pruned("raw") == ["out/cat/a.mp4"]
    assert videos("out/small") == ALL


def test_a_part_cannot_prune():
    with pytest.raises(UsageError, match="without --part"):
        api.extract("raw", "out", prune=True, part="0/2")
    Path("raw/a.csv").write_text("\n".join(["path", *ALL]))
    with pytest.raises(UsageError, match="selection of rows"):
        api.transcode(manifest=api.read_manifests(["raw/a.csv"], only=["raw/cat/a.mp4"]), prune=True)
    with pytest.raises(UsageError, match="selection of rows"):
        api.pack(manifest=api.read_manifests(["raw/a.csv"], only=["raw/cat/a.mp4"]), prune=True)


@pytest.mark.parametrize("command", ["transcode", "extract"])
def test_in_a_store(command, bucket):
    for name in ALL:
        bucket.put(f"raw/{name}", Path("raw", name).read_bytes())
    work = getattr(api, command)
    work(f"{bucket.url}/raw", f"{bucket.url}/out")
    vidprep.storage.files.remove(f"{bucket.url}/raw/cat/a.mp4")
    results = work(f"{bucket.url}/raw", f"{bucket.url}/out", prune=True)
    assert [each.status for each in results] == ["skipped", "skipped", "pruned"]
    names = [each.name for each in vidprep.storage.files.list_tree(f"{bucket.url}/out")]
    assert {each[:5] for each in names} == {"cat/b", "dog/c", "manif"}


@pytest.mark.parametrize("name", ["metadata.csv", "train.csv"])
def test_another_datasets_manifest_of_the_same_name_is_not_judged(name):
    for folder, video in (("cat", "a.mp4"), ("dog", "c.mp4")):
        Path("raw", folder, name).write_text(f"file_name,label\n{video},x\n")
        with warnings.catch_warnings(action="ignore"):  # of the unlisted video
            assert pruned(f"raw/{folder}/{name}") == []
    assert videos() == ["a.mp4", "c.mp4"]


@pytest.mark.parametrize(("kept", "expected"), [(ALL[:1], []), (ALL[:2], ["out/dog/c.mp4"])])
def test_a_tree_has_moved_only_if_most_of_its_videos_are_found_again(kept, expected):
    api.transcode("raw", "out")
    os.rename("raw", "other")
    for name in set(ALL).difference(kept):
        os.remove(f"other/{name}")
    with warnings.catch_warnings(action="ignore"):
        api.transcode("other", "out")
    assert pruned("other") == expected


def test_a_moved_file_is_pruned_however_the_inputs_are_named():
    api.transcode("raw", "out")
    os.rename("raw/cat/b.mp4", "raw/dog/b.mp4")
    assert pruned("raw/dog/b.mp4", root="raw") == ["out/cat/b.mp4"]


def test_the_rows_of_a_manifest_that_was_replaced_go():
    Path("raw/v1.csv").write_text("path,label\ncat/a.mp4,old\n")
    api.transcode("raw/v1.csv", "out")
    Path("raw/v1.csv").rename("raw/v2.csv").write_text("path,label\ncat/a.mp4,new\n")
    with pytest.warns(VidprepWarning, match="--prune"):
        api.transcode("raw/v2.csv", "out")
    assert (pruned("raw/v2.csv"), rows("output", "label")) == ([], [("cat/a.mp4", "new")])


def test_a_run_on_a_subfolder_takes_no_labels_away():
    Path("raw/metadata.csv").write_text("file_name,label\n" + "".join(f"{each},x\n" for each in ALL))
    api.transcode("raw", "out")
    assert pruned("raw/cat", root="raw") == []
    assert rows("label") == [("x",)] * 3
    with pytest.warns(VidprepWarning, match="has its labels"):
        api.index("out/cat")
    os.remove("raw/metadata.csv")
    api.transcode("raw", "plain")
    assert "--root" in api.transcode("raw/dog", "plain", prune=True)[-1].error
    assert "dog/c.mp4" in videos("plain")


def test_an_output_folder_inside_this_one_stays():
    api.transcode("raw/dog", "out/dog", segment="6f")
    assert pruned("raw") == []


def test_a_row_beyond_the_end_shields_only_its_own_clip():
    Path("raw/a.csv").write_text("path,start_frame,end_frame\ncat/a.mp4,0,4\ncat/a.mp4,4,8\n")
    api.transcode("raw/a.csv", "out")
    Path("raw/a.csv").write_text("path,start_frame,end_frame\ncat/a.mp4,0,4\ncat/a.mp4,50,60\n")
    assert pruned("raw/a.csv") == ["out/cat/a_000004-000008.mp4"]


def test_an_output_that_had_to_give_its_name_up_goes():
    os.rename("raw/dog/c.mp4", "raw/dog/c.mov")
    api.transcode("raw/dog", "out")
    shutil.copy("raw/cat/a.mp4", "raw/dog/c.mp4")
    assert pruned("raw/dog") == ["out/c.mp4"]
    assert [each.status for each in api.transcode("raw/dog", "out")] == ["skipped", "ok"]


def test_a_written_back_manifest_is_kept_up_to_date():
    Path("raw/dog/metadata.csv").write_text("file_name,label\nc.mp4,old\n")
    api.transcode("raw/dog", "out", write_back=True)
    Path("raw/dog/metadata.csv").write_text("file_name,label\nc.mp4,new\n")
    api.transcode("raw/dog", "out")
    assert Path("out/metadata.csv").read_text().split() == ["file_name,label", "c.mp4,new"]
