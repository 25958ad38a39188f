"""The wheel and the demo, as a new user meets them."""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import vidprep
from tests.cli_runs import files_in
from tests.clips import make_clip

CHECKOUT = Path(__file__).parents[1]


def call(*command, cwd, **options):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, input="", **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    call(sys.executable, "-m", "build", "--no-isolation", "--sdist", "--outdir", ".", CHECKOUT, cwd=folder)
    (made,) = folder.iterdir()
    return made


def install(sdist, folder, **environment):
    """By way of a wheel. Gives a function that runs a command with only that install on the paths."""
    site = folder / "site"
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir", "--no-compile"]
    command = [sys.executable, "-m", "pip", "install", *options, "--target", site, sdist]
    call(*command, cwd=folder, env=os.environ | environment)
    bare = {"PATH": os.fspath(site / "bin"), "PYTHONPATH": os.fspath(site)}
    return functools.partial(call, cwd=folder, env=bare)


def test_the_main_job_runs_from_a_wheel_with_no_ffmpeg_on_path(sdist, tmp_path):
    run = install(sdist, tmp_path)
    ours = {
        *files_in(CHECKOUT / "vidprep"),
        *(f"profiles/{each}" for each in files_in(CHECKOUT / "profiles")),
    }
    wanted = {each for each in ours if not each.endswith((".pyc", ".so"))} | {"media/_resample.abi3.so"}
    assert set(files_in(tmp_path / "site" / "vidprep")) == wanted
    make_clip(tmp_path / "footage" / "dog.mp4", frames=201)

    advice = run("vidprep", "recommend", "--gpu", "H100", "--random-access", "--storage-bound")
    assert "train-hevc" in advice
    run("vidprep", "transcode", "footage/", "--profile", "train-short-gop", "-o", "prepared/")
    assert run("vidprep", "index", "prepared/") == "prepared/dog.mp4\n"
    code = "import vidprep; print(vidprep.open('prepared/dog.mp4').get_batch([0, 100, 200]).shape, vidprep)"
    printed = run(sys.executable, "-c", code)
    assert printed.startswith("(3, 120, 160, 3)")
    assert os.fspath(tmp_path / "site") in printed


def test_without_a_compiler_it_still_resizes_and_diagnose_says_so(sdist, tmp_path):
    pytest.importorskip("torch")
    run, clip = install(sdist, tmp_path, CC="false"), make_clip(tmp_path / "a.mp4")
    code = "import numpy, vidprep; numpy.save('a', vidprep.open('a.mp4').get_batch([3], size=(50, 70)))"
    run(sys.executable, "-c", code)
    compiled = vidprep.open(clip).get_batch([3], size=(50, 70))
    assert 0 < np.abs(np.load(tmp_path / "a.npy").astype(int) - compiled).max() <= 2

    options = ["--size", "64", "--seconds", "0.05", "--step-ms", "5000", "--workers", "0", "--gpu", "none"]
    found = json.loads(run("vidprep", "diagnose", "a.mp4", *options, "--json"))
    assert found["pixel_kernels"] == "none"
    assert "without its C extension" in found["notes"][0]


def test_the_demo_ends_with_size_and_read_time(tmp_path):
    make_clip(tmp_path / "mine" / "a.mp4")
    command = [sys.executable, CHECKOUT / "scripts" / "demo.py", "mine"]
    lines = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout.splitlines()
    assert [line.split()[0] for line in lines[-5:]] == ["before", "size", "read", "read", "read"]
    assert f"{os.path.getsize(tmp_path / 'vidprep-demo/prepared/a.mp4') / 1000:.3g} kB" in lines[-4]
