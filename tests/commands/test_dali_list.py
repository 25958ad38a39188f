import shutil
from pathlib import Path

import pytest

import vidprep
from tests.cli_runs import run
from vidprep import api


@pytest.fixture(autouse=True)
def _raw(hard_input, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.mp4", "b.mp4", "c d.mp4"):
        shutil.copy(hard_input("baseline_cfr.mp4"), name)


def test_rows_get_class_numbers_and_frames_and_read_back(tmp_path):
    Path("rows.csv").write_text(
        "path,start,end,label,split\na.mp4,1,2,walk,train\nb.mp4,,,run,train\nb.mp4,,,hop,val\n"
    )
    for _ in range(2):
        assert (
            run("dali-list", "--manifest", "rows.csv", "--subset", "train", "-o", "list.txt").returncode == 0
        )
    assert Path("list.txt").read_text() == f"{tmp_path}/a.mp4 2 25 50\n{tmp_path}/b.mp4 1\n"
    (listing,) = api.read_lists(["list.txt"], format="dali-frames")
    assert (listing.rows[0].span.start, listing.rows[0].span.end, listing.rows[1].span) == (25, 50, None)
    with pytest.raises(vidprep.OutputError, match="exists already"):
        api.dali_list("b.mp4", "list.txt")
    api.dali_list("b.mp4", "list.txt", overwrite=True)
    assert Path("list.txt").read_text() == f"{tmp_path}/b.mp4 0\n"
    for name in ("rows.csv", "a.mp4"):
        with pytest.raises(vidprep.OutputError, match="it is an input"):
            api.dali_list(manifest="rows.csv", output=name, overwrite=True)


def test_rows_without_labels_are_numbered_and_spaces_refused(tmp_path):
    assert run("dali-list", "a.mp4", "b.mp4").stdout.decode() == f"{tmp_path}/a.mp4 0\n{tmp_path}/b.mp4 1\n"
    with pytest.raises(vidprep.UsageError, match="with a space"):
        api.dali_list(".")


def test_codecs_that_dali_refuses_are_named(hard_input):
    shutil.copy(hard_input("av1.mp4"), "z.mp4")
    with pytest.warns(vidprep.VidprepWarning, match=r"z\.mp4: it is av1, which DALI") as caught:
        assert len(api.dali_list("z.mp4").lines) == len(caught) == 1
    done = run("dali-list", "a.mp4", "z.mp4")
    assert (done.returncode, done.stdout.count(b"\n")) == (0, 2)
    assert "z.mp4 is av1, a mix of codecs" in " ".join(done.stderr.decode().split())
