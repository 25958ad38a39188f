import base64
import html
import io
import re
import shlex
import shutil
import time

import pytest
from PIL import Image

import vidprep
from tests.browser import offline_page
from tests.cli_runs import json_lines, run
from tests.clips import make_clip
from tests.models import tiny_dinov2
from tests.output_manifests import read_manifest
from vidprep import api
from vidprep.commands.compare.outputs import find_outputs
from vidprep.output_manifest.manifest import OutputManifest

POOR = '<img src=x onerror=alert(1)> & {{ 7*7 }} "é".mp4'


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """`prepared/` has two faithful outputs and a poor one."""
    folder = tmp_path_factory.mktemp("compare")
    for first, name in enumerate(("a.mp4", "sub/b.mp4", POOR)):
        make_clip(folder / "raw" / name, frames=20, first=first)
    api.transcode(folder / "raw", folder / "prepared", overrides={"crf": 10})
    api.transcode(folder / "raw" / POOR, folder / "prepared", overrides={"crf": 48})
    return folder


def test_it_names_the_worst_video_and_shows_it_beside_its_source(made, tmp_path):
    model, report = tiny_dinov2(tmp_path / "model"), tmp_path / "report.html"
    done = run("compare", "prepared", "--model", model, "--max-drift", "0.5", "--report", report, cwd=made)
    text = done.stdout.decode()
    assert done.returncode == 0, done.stderr
    assert POOR in text.partition("The worst videos")[2].splitlines()[3]
    assert b"Loading weights" not in done.stderr
    assert "of 3 of 3 outputs" in text
    assert "at 56. For scale, at that size: JPEG at quality 90 0.0" in text
    with offline_page(report) as page:
        assert [each for each in page.events if not str(each).startswith("data:")] == [page.url]
        assert page.inner_text("h2 bdi") == f"prepared/{POOR}"
        assert (
            page.evaluate("[...document.images].map(each => each.naturalWidth)") == [160, 160, 120, 120] * 3
        )
        source, output = page.evaluate("[...document.images].map(each => each.getBoundingClientRect())")[:2]
        assert source["top"] == output["top"]
        assert source["right"] <= output["left"]
        assert page.locator("table").count() == 3


def test_a_threshold_makes_it_exit_with_1(made):
    done = run("compare", "prepared", "--min-psnr", "35", "--min-vmaf", "5", "--json", cwd=made)
    rows = {each["output"]: each for each in json_lines(done.stdout)}
    assert done.returncode == 1
    assert {name: each["status"] for name, each in rows.items()} == {
        "prepared/a.mp4": "ok",
        "prepared/sub/b.mp4": "ok",
        f"prepared/{POOR}": "poor",
    }
    assert rows["prepared/a.mp4"]["input"] == str(made / "raw/a.mp4")
    assert "misses --min-psnr 35" in done.stderr.decode()
    assert "--min-vmaf" not in done.stderr.decode()


def test_a_threshold_that_cannot_be_measured_is_not_met(tmp_path):
    api.transcode(make_clip(tmp_path / "a.mp4", frames=3), tmp_path / "out", short_side=24)
    found = api.compare(tmp_path / "out", min_vmaf=1, report=tmp_path / "report.html")
    assert not found.passed
    assert "too small for VMAF" in found[0].error


def test_a_missing_or_changed_source_fails_alone(tmp_path):
    for first, name in enumerate("abcd"):
        make_clip(tmp_path / f"raw/{name}.mp4", frames=4, first=first)
    done = run("transcode", "raw", "-o", "my out", cwd=tmp_path)
    hint = shlex.split(done.stderr.decode().rpartition("to see what was lost: vidprep ")[2])
    (tmp_path / "raw/a.mp4").unlink()
    make_clip(tmp_path / "raw/b.mp4", frames=4, first=99)
    (tmp_path / "my out/c.mp4").unlink()
    done = run(*hint, "--json", cwd=tmp_path)
    a, b, c, d = sorted(json_lines(done.stdout), key=lambda each: each["output"])
    assert done.returncode == 1
    assert "is missing" in a["error"]
    assert "has changed" in b["error"]
    assert (c["status"], c["psnr"], d["status"]) == ("failed", None, "ok")


def test_moved_sources_are_found_as_the_message_says(tmp_path):
    make_clip(tmp_path / "raw/a.mp4", frames=4)
    api.transcode(tmp_path / "raw", tmp_path / "out")
    shutil.move(tmp_path / "raw", tmp_path / "moved")
    assert "run transcode again" in api.compare(tmp_path / "out", report=tmp_path / "r.html")[0].error
    assert api.transcode(tmp_path / "moved", tmp_path / "out")[0].status == "skipped"
    assert api.compare(tmp_path / "out").passed


@pytest.mark.parametrize("in_store", [False, True])
def test_rows_that_are_not_merged_yet_count(made, tmp_path, request, in_store):
    folder = f"{request.getfixturevalue('bucket').url}/out" if in_store else str(tmp_path)
    first, *others = read_manifest(made / "prepared/manifest.jsonl")

    def listed():
        return sorted(each.path for each in find_outputs(folder))

    def add(record, row):
        record.add([row])
        if in_store:
            record._journal._upload_part()  # as it does every few seconds

    with OutputManifest(folder) as record:
        add(record, first)
        assert listed() == [f"{folder}/{first['output']}"]
    with OutputManifest(folder) as record:
        for row in others:
            add(record, row)
        assert listed() == sorted(f"{folder}/{row['output']}" for row in (first, *others))


def test_the_report_shows_a_deinterlaced_anamorphic_source_in_its_shape(tmp_path):
    source = make_clip(tmp_path / "a.mp4", "-vf", "setsar=3/2,setfield=tff", "-flags", "+ildct", frames=3)
    api.transcode(source, tmp_path / "out", overrides={"deinterlace": True})
    api.compare(tmp_path / "out", frames=1, report=tmp_path / "report.html")
    pngs = re.findall(r'png;base64,([^"]+)', html.unescape((tmp_path / "report.html").read_text()))
    assert [Image.open(io.BytesIO(base64.b64decode(each))).size for each in pngs[:2]] == [(240, 120)] * 2


@pytest.mark.parametrize(
    ("inside", "names"),
    [("sub", ["b.mp4"]), ("a.mp4", ["a.mp4"]), ("manifest.jsonl", [POOR, "a.mp4", "b.mp4"])],
)
def test_a_part_of_the_folder(made, monkeypatch, inside, names):
    monkeypatch.chdir(made / "prepared")
    assert [each.output.rpartition("/")[2] for each in api.compare(inside, frames=1, jobs=1)] == names


def test_when_the_time_runs_out_it_says_how_many_were_measured(made, monkeypatch):
    clock = time.monotonic

    def spend_the_budget(result):
        monkeypatch.setattr(time, "monotonic", lambda: clock() + 4000)

    with pytest.warns(vidprep.VidprepWarning, match="thresholds were checked on only 1 of 3"):
        found = api.compare(made / "prepared", min_psnr=1, budget="1h", jobs=1, on_result=spend_the_budget)
    assert (len(found), found.total_outputs) == (1, 3)
    assert "1 of 3 outputs" in found.notes()[0]
    assert "raise --budget" in found.notes()[1]


@pytest.mark.parametrize(
    ("inside", "options", "message"),
    [
        ("raw", {}, "no manifest.jsonl names its sources"),
        ("nothing", {}, "not found"),
        ("prepared", {"max_drift": 3}, "--max-drift 3 is not valid"),
        ("prepared", {"min_vmaf": float("nan")}, "--min-vmaf nan is not valid"),
        ("prepared", {"train_size": 8}, "--train-size 8 is not valid"),
        ("prepared", {"model": "nobody/nothing"}, "cannot be loaded"),
    ],
)
def test_what_cannot_work_is_refused(made, inside, options, message):
    with pytest.raises(vidprep.UsageError, match=message):
        api.compare(made / inside, **options)
