"""Kills, Ctrl-C and full disks: nothing partial has a final name, and nothing finished is lost."""

import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import imageio_ffmpeg
import pytest

import vidprep
from tests.cli_runs import COMMAND, descendants, files_in, is_running, json_lines, run, script, wait_until
from tests.clips import make_clip, numbers_in

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="watches processes through /proc")


@pytest.fixture(autouse=True)
def _raw(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_clip(Path("raw/quick.mp4"), "-crf", 5, frames=40)  # the larger, so the first
    make_clip(Path("raw/slow.mp4"), frames=30)


@pytest.fixture
def stuck_ffmpeg(tmp_path):
    """Real ffmpeg, but it reads slow.mp4 at a crawl."""
    crawl = 'case "$*" in *slow.mp4*) set -- -readrate 0.001 -readrate_initial_burst 0.01 "$@";; esac'
    return script(tmp_path / "ffmpeg", f'{crawl}\nexec {imageio_ffmpeg.get_ffmpeg_exe()} "$@"')


@pytest.fixture
def small_disk(tmp_path):
    """`out` as a file system of its own."""
    folder = tmp_path / "out"
    folder.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    yield folder
    subprocess.run(["umount", folder], check=True)


def finishes_what_is_left():
    rows = json_lines(run("transcode", "raw", "-o", "out", "--json").stdout)
    assert {row["output"]: row["status"] for row in rows} == {
        "out/quick.mp4": "skipped",
        "out/slow.mp4": "ok",
    }
    assert files_in("out") == ["manifest.jsonl", "quick.mp4", "slow.mp4"]
    assert len(Path("out/manifest.jsonl").read_text().splitlines()) == 2
    assert numbers_in(vidprep.open("out/slow.mp4")) == list(range(30))


@pytest.mark.parametrize("how", ["ctrl-c", "terminate", "kill", "kill every python"])
def test_an_ended_batch_leaves_no_ffmpeg_and_resumes(how, stuck_ffmpeg):
    command = [*COMMAND, "transcode", "raw", "-o", "out", "-j", "1", "--ffmpeg", stuck_ffmpeg]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        wait_until(lambda: any(b"-readrate" in each for each in descendants(process.pid).values()))
        children = descendants(process.pid)
        process.send_signal({"ctrl-c": signal.SIGINT, "terminate": signal.SIGTERM}.get(how, signal.SIGKILL))
        if how == "kill every python":
            os.kill(min(children), signal.SIGKILL)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == {"ctrl-c": 130, "terminate": 143}.get(how, -9)
    wait_until(lambda: not any(map(is_running, children)))
    assert not Path("out/slow.mp4").exists()
    if how in ("ctrl-c", "terminate"):
        assert files_in("out") == ["manifest.jsonl", "quick.mp4"]
    finishes_what_is_left()


def test_a_stalled_ffmpeg_fails_alone(stuck_ffmpeg):
    done = run("transcode", "raw", "-o", "out", "--ffmpeg", stuck_ffmpeg, "--stall-timeout", "5")
    assert done.returncode == 1
    assert b"raw/slow.mp4: no progress for 5 s" in done.stderr
    assert files_in("out") == ["manifest.jsonl", "quick.mp4"]
    finishes_what_is_left()


def test_a_write_that_fails_midway_is_reported_and_cleared(monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # or the limit cuts off cached bytecode too
    run("transcode", "raw/quick.mp4", "-o", "out")
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))  # noqa: E731
    done = run("transcode", "raw", "-o", "out", preexec_fn=limit)
    assert done.returncode == 1
    assert b"out/slow.mp4: cannot be written" in done.stderr
    assert files_in("out") == ["manifest.jsonl", "quick.mp4"]
    finishes_what_is_left()


@pytest.mark.parametrize("free_bytes", [0, 8192], ids=["no room for the record", "none for the video"])
def test_a_full_disk_loses_nothing_and_the_batch_resumes(free_bytes, small_disk):
    run("transcode", "raw/quick.mp4", "-o", "out")
    finished = {name: (small_disk / name).read_bytes() for name in ("quick.mp4", "manifest.jsonl")}
    filler = small_disk / "filler"
    filler.write_bytes(bytes(shutil.disk_usage(small_disk).free - free_bytes))
    done = run("transcode", "raw", "-o", "out")
    assert done.returncode == 1
    assert b"No space left" in done.stderr
    assert b"Traceback" not in done.stderr
    assert not Path("out/slow.mp4").exists()
    assert not list(small_disk.glob("*.part"))
    assert Path("out/quick.mp4").read_bytes() == finished["quick.mp4"]
    assert Path("out/manifest.jsonl").read_bytes().startswith(finished["manifest.jsonl"])
    filler.unlink()
    finishes_what_is_left()


def test_a_noisy_ffmpeg_does_not_block(tmp_path):
    noise = 'case "$*" in *-progress*) yes noise | head -c 5000000 >&2;; esac'
    ffmpeg = script(tmp_path / "ffmpeg", f'{noise}\nexec {imageio_ffmpeg.get_ffmpeg_exe()} "$@"')
    assert run("transcode", "raw", "--ffmpeg", ffmpeg).returncode == 0
