"""What scripts rely on: output, exit codes and pipes."""

import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import vidprep
from tests.cli_runs import COMMAND, files_in, json_lines, run
from tests.clips import linear_decode, make_clip, numbers_in
from tests.output_manifests import read_manifest


@pytest.fixture(autouse=True)
def _raw(hard_input, tmp_path, monkeypatch):
    (tmp_path / "raw" / "sub").mkdir(parents=True)
    for name in ("a.mp4", "sub/[b] c.mp4"):
        shutil.copy(hard_input("width_166.mp4"), tmp_path / "raw" / name)
    monkeypatch.chdir(tmp_path)


def test_transcode_pipes_into_index():
    for summary in (b"2 transcoded", b"2 already done"):
        done = run("transcode", "raw")
        assert sorted(done.stdout.splitlines()) == [b"vidprep-out/a.mp4", b"vidprep-out/sub/[b] c.mp4"]
        assert summary in done.stderr
    rows = json_lines(run("index", "--json", stdin=done.stdout).stdout)
    assert [(row["status"], row["frames"], row["max_pictures"]) for row in rows] == [("skipped", 25, 4)] * 2
    assert rows[0]["keyframes"][1] | {"offset": 0} == {"pts": 0.68, "offset": 0, "frame": 17}


def test_a_failure_is_named_and_exits_with_1():
    done = run(
        "transcode", "raw/a.mp4", "raw/gone.mp4", "-o", "out", "--json", "--short-side", "60", "--fps", "5"
    )
    good, bad = sorted(json_lines(done.stdout), key=lambda row: row["input"])
    assert done.returncode == 1
    assert good.items() >= {"output": "out/a.mp4", "status": "ok", "error": None, "frames": 5}.items()
    assert good["bytes"] == os.path.getsize("out/a.mp4")
    assert (bad["status"], bad["output"]) == ("failed", None)
    assert b"error: raw/gone.mp4: no such file" in done.stderr
    assert vidprep.open("out/a.mp4").height == 60


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("transcode raw --set crff=20", b"did you mean 'crf'"),
        ("transcode raw --set crf", b"KEY=VALUE"),
        ("transcode raw --profile train-hvec", b"did you mean 'train-hevc'"),
        ("transcode raw --fps fast", b"fps: 'fast' is not valid"),
        ("transcode raw -o raw/a.mp4", b"not a folder"),
        ("transcode", b"no input"),
        ("index raw --export torchcodex", b"did you mean 'torchcodec'"),
        ("profiles nothing", b"no built-in profile"),
    ],
)
def test_wrong_usage_exits_with_2_before_any_work(arguments, message):
    done = run(*arguments.split())
    assert (done.returncode, done.stdout) == (2, b"")
    assert message in done.stderr
    assert len(files_in(".")) == 2


def test_lists_with_nul_carry_any_name():
    odd = b"raw/line\nbreak \xe9.mp4"
    os.rename(b"raw/a.mp4", odd)
    done = run("transcode", "-", "-0", "--print0", "-o", "out", stdin=odd + b"\0")
    assert done.stdout == b"out/line\nbreak \xe9.mp4\0"
    assert run("index", "-0", "--print0", stdin=done.stdout).stdout == done.stdout


def test_a_list_saved_on_windows_reads_like_a_clean_one():
    done = run("index", "-", stdin=b"\xef\xbb\xbfraw/a.mp4\r\n\r\nraw/sub/[b] c.mp4\r\n")
    assert sorted(done.stdout.splitlines()) == [b"raw/a.mp4", b"raw/sub/[b] c.mp4"]


def test_xargs_and_read_loops_give_the_folders_tree():
    make_clip(Path("raw/a.mkv"), frames=5)
    program = " ".join(COMMAND)
    loops = {
        "parallel": f"find raw -type f -print0 | xargs -0 -n1 -P3 {program} transcode --root raw -o parallel",
        "loop": f'find raw -type f | while read -r f; do {program} transcode "$f" --root raw -o loop; done',
    }
    for folder, command in loops.items():
        subprocess.run(command, shell=True, check=True, capture_output=True)
        outputs = [row["output"] for row in read_manifest(Path(folder, "manifest.jsonl"))]
        assert outputs == ["a.mkv.mp4", "a.mp4", "sub/[b] c.mp4"]
        assert files_in(folder) == sorted([*outputs, "manifest.jsonl"])


def test_a_dry_run_writes_nothing_and_prints_commands_that_work():
    done = run("transcode", "raw", "-o", "out", "--dry-run")
    assert (done.returncode, len(done.stdout.splitlines()), os.path.exists("out")) == (0, 2, False)
    os.makedirs("out/sub")
    subprocess.run(["sh", "-e"], input=done.stdout, check=True)
    assert numbers_in(linear_decode(Path("out/sub/[b] c.mp4"))) == list(range(25))


def test_a_terminal_gets_progress_and_a_summary_but_no_paths():
    ours, theirs = pty.openpty()
    subprocess.run([*COMMAND, "transcode", "raw"], stdout=theirs, stderr=theirs, check=True)
    shown = os.read(ours, 65536)
    for each in (ours, theirs):
        os.close(each)
    assert b" left" in shown
    assert b"2 transcoded in" in shown
    assert b"a.mp4" not in shown


def test_profiles_gives_both_bounds_and_shows_a_file_that_loads():
    rows = [line.split()[:3] for line in run("profiles").stdout.decode().splitlines()]
    assert ["train-short-gop", "4", "17"] in rows
    Path("mine.yaml").write_bytes(run("profiles", "train-compact", "--set", "gop=60").stdout)
    (shown,) = json_lines(run("profiles", "mine.yaml", "--json").stdout)
    assert (shown["codec"], shown["max_pictures"], shown["forward_pictures"]) == ("h264", 7, 60)


def test_help_and_import_load_no_heavy_library():
    code = (
        "import atexit, sys, vidprep.cli; sys.argv[1:] = ['--help'];"
        "atexit.register(lambda: print({'av', 'numpy', 'pydantic', 'yaml', 'torch'} & set(sys.modules)));"
        "vidprep.cli.main()"
    )
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert b"transcode" in shown
    assert shown.endswith(b"set()\n")


def test_piped_videos_select_a_manifests_rows_or_else_are_added_to_them(tmp_path):
    for name in "abc":
        make_clip(tmp_path / f"{name}.mp4", frames=2)
    (tmp_path / "list.csv").write_text("path\na.mp4\nb.mp4\n")
    for piped, count in ((b"a.mp4\n", 1), (b"c.mp4\n", 3)):
        done = run("index", "--manifest", "list.csv", "-", stdin=piped, cwd=tmp_path)
        assert (len(done.stdout.splitlines()), b"all rows and all piped" in done.stderr) == (
            count,
            count == 3,
        )
