"""What concerns many files: duplicates, order, failures, the summary and the command."""

import contextlib
import os
import shutil
import subprocess
import sys

import pytest

from tests.cli_runs import files_in, json_lines, run
from tests.commands.check.faults import examine_or_fail
from tests.commands.check.verdicts import codes, flip_bit, only, packet_ranges
from tests.hard_inputs import HOSTILE_NAMES
from vidprep import api
from vidprep.commands.check import work
from vidprep.storage.fingerprint import fingerprint
from vidprep.storage.source import open_source


@pytest.fixture
def mixed(hard_input, tmp_path):
    """Its parent, to run commands in."""
    (tmp_path / "raw data").mkdir()
    for name, original in {
        "a.mp4": "baseline_cfr.mp4",
        "b.mp4": "truncated_faststart.mp4",
        "c.mp4": "rotate_90.mp4",
        "d.mp4": "baseline_cfr.mp4",
        "e.mp4": "av1.mp4",
    }.items():
        shutil.copy(hard_input(original), tmp_path / "raw data" / name)
    return tmp_path


def test_duplicates_are_exact(hard_input, tmp_path):
    paths = [shutil.copy(hard_input("baseline_cfr.mp4"), tmp_path / f"{name}.mp4") for name in "abcd"]
    offset, size = packet_ranges(paths[1])[48]
    flip_bit(paths[1], offset + size // 2)
    with contextlib.closing(open_source(paths[0])) as one, contextlib.closing(open_source(paths[1])) as other:
        assert fingerprint(one) == fingerprint(other)
    for name in ("e.mp4", "f.mp4"):
        shutil.copy(hard_input("html_page.mp4"), tmp_path / name)

    streamed = []
    report = api.check(tmp_path, jobs=2, on_result=streamed.append)
    assert streamed == report
    assert [codes(each) for each in report] == [
        *({"duplicated"}, set(), {"duplicate"}, {"duplicate"}),
        *({"unreadable"}, {"unreadable"}),
    ]
    assert only(report[0], "duplicated").other == str(paths[2])
    assert only(report[3], "duplicate").other == str(paths[0])


def test_a_crash_or_a_stall_fails_alone(hard_input, tmp_path, monkeypatch):
    for name in ("a.mp4", "crash.mp4", "hang.mp4", "z.mp4"):
        shutil.copy(hard_input("width_166.mp4"), tmp_path / name)
    monkeypatch.setattr(work, "_examine_one", examine_or_fail)
    report = api.check(tmp_path, jobs=2, stall_timeout=2)
    assert [codes(each) for each in report] == [{"duplicated"}, {"crashed"}, {"crashed"}, {"duplicate"}]
    assert "died" in report[1].error
    assert "no progress" in report[2].error


def test_the_summary_adds_up_the_files_that_open(mixed):
    report = api.check(mixed, jobs=1)
    summary = report.summary
    assert (summary.files, summary.failed, summary.frames, summary.seconds) == (5, 1, 325, 13)
    assert summary.bytes == sum(each.stat().st_size for each in mixed.glob("*/[acde].mp4"))
    assert summary.findings == {"truncated": 1, "rotated": 1, "duplicate": 1, "duplicated": 1}
    assert summary.codecs == {"H.264": 3, "AV1": 1}
    assert (summary.sizes, summary.rates) == ({"160x120": 3, "120x160": 1}, {"25": 4})
    assert 1 < summary.mean_pictures < summary.max_pictures <= 13


def test_json_has_one_object_for_each_input_and_nothing_is_written(mixed):
    before = files_in(mixed)
    done = run("check", "raw data", "gone.mp4", "--json", "--deep", "-j1", cwd=mixed)
    rows = json_lines(done.stdout)
    assert done.returncode == 1
    assert [(row["input"], row["status"], row["frames"]) for row in rows] == [
        ("raw data/a.mp4", "ok", 100),
        ("raw data/b.mp4", "failed", None),
        ("raw data/c.mp4", "ok", 100),
        ("raw data/d.mp4", "ok", 100),
        ("raw data/e.mp4", "ok", 25),
        ("gone.mp4", "failed", None),
    ]
    assert (rows[4]["error"], rows[4]["findings"]) == (None, [])
    assert "no such file" in rows[5]["error"]
    assert rows[3]["findings"] == [
        {
            "code": "duplicate",
            "severity": "warning",
            "message": "it is a byte-identical duplicate of raw data/a.mp4",
            "remedy": "leave it out, above all across splits",
            "frames": [],
            "other": "raw data/a.mp4",
        }
    ]
    assert b"6 files: 1 clean, 3 passed with findings, 2 failed" in done.stderr
    assert files_in(mixed) == before


@pytest.mark.parametrize(
    ("options", "passing"),
    [
        ((), "acde"),
        (("--strict", "--ignore", "rotated"), "ace"),
        (("--fail-on", "duplicate", "--reader", "decord"), "ac"),
    ],
)
def test_good_prints_only_the_paths_that_pass(mixed, options, passing):
    done = run(
        "check", *(f"{name}.mp4" for name in "acde"), "--good", "-j1", *options, cwd=mixed / "raw data"
    )
    assert done.stdout.decode().splitlines() == [f"{name}.mp4" for name in passing]
    assert done.returncode == (passing != "acde")


def test_any_name_survives_a_pipe_and_repeated_warnings_are_cut_short(hard_input, tmp_path):
    names = [*HOSTILE_NAMES, *(f"{number}.mp4" for number in range(15))]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(hard_input("single_frame.mp4"), tmp_path / name)
    for number in range(len(names)):  # so that the duplicates are not most files
        names.append(f"other{number}.mp4")
        padding = (8 + number).to_bytes(4) + b"free" + bytes(number)
        (tmp_path / names[-1]).write_bytes(hard_input("single_frame.mp4").read_bytes() + padding)
    listing = b"".join(os.fsencode(name) + b"\0" for name in names)
    done = run("check", "-0", "--print0", "-j1", stdin=listing, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, listing)
    assert done.stderr.count(b"[duplicate]\n") == 20
    assert b"and 5 more of the same kinds" in done.stderr
    assert (
        run("check", "-0", "--all", "-j1", stdin=listing, cwd=tmp_path).stdout.count(b"[duplicate]\n") == 25
    )


def test_json_and_good_exclude_each_other():
    assert run("check", "a.mp4", "--json", "--good").returncode == 2


def follow_advice(text, folder):
    commands = [line.strip() for line in text.splitlines() if line.startswith("    vidprep ")]
    assert [each.split()[1] for each in commands] == ["check", "transcode"]
    script = "\n".join([f'vidprep() {{ "{sys.executable}" -m vidprep "$@"; }}', *commands])
    subprocess.run(["sh", "-c", script], cwd=folder, capture_output=True, check=True)


def test_following_the_printed_commands_gives_a_clean_dataset(mixed):
    targets = ("--reader", "decord", "--gpu", "A100", "-j1")
    text = run("check", "raw data", "--deep", *targets, cwd=mixed).stdout.decode()
    assert "raw data/b.mp4: error: cut off after" in text
    follow_advice(text, mixed)

    done = run("check", "prepared", "--deep", "--strict", *targets, cwd=mixed)
    assert done.returncode == 0
    assert done.stdout.startswith(b"3 files: 3 clean\n")
    assert b"What to do" not in done.stdout


def test_following_the_advice_for_a_manifest_transcodes_its_good_rows_with_their_labels(mixed):
    (mixed / "my list.csv").write_text("where,label\nraw data/b.mp4,x\nraw data/c.mp4,y\nraw data/c.mp4,z\n")
    done = run("check", "--manifest", "my list.csv", "--column", "path=where", "--deep", cwd=mixed)
    assert done.returncode == 1
    assert b"2 files:" in done.stdout
    assert b"-o prepared/ --manifest 'my list.csv' --column path=where - < good.txt\n" in done.stdout
    follow_advice(done.stdout.decode(), mixed)
    rows = json_lines((mixed / "prepared/manifest.jsonl").read_bytes())
    assert [(row["output"], row["label"]) for row in rows] == [("raw data/c.mp4", each) for each in "yz"]


def test_a_list_that_is_piped_in_beside_a_manifest_is_not_ignored_in_silence(mixed):
    (mixed / "list.csv").write_text("path\nraw data/e.mp4\n")
    assert b"add - to use only" in run("check", "--manifest", "list.csv", stdin=b"a.mp4\n", cwd=mixed).stderr


@pytest.mark.parametrize(
    ("times", "found"), [("1,4.5", set()), ("1,9", {"short-clip"}), ("4,6", {"empty-clip"})]
)
def test_a_rows_times_are_held_against_its_video(mixed, times, found):
    (mixed / "list.csv").write_text(f"path,start,end\nraw data/a.mp4,{times}\n")
    (result,) = api.check(manifest=mixed / "list.csv", ignore="costly-gop")
    assert {each.code for each in result.findings} == found
