"""An edited source is made again, and an edited output is never replaced unasked."""

import io
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import vidprep
from tests.clips import make_clip
from vidprep import api
from vidprep.storage.fingerprint import fingerprint
from vidprep.storage.source import open_source

pytestmark = pytest.mark.usefixtures("raw")


def redact(path, first_byte):
    """Blacks some rows out, and keeps the size, the mtime and the fingerprint."""
    before, status = fingerprint(open_source(path)), os.stat(path)
    with open(path, "r+b") as file:
        file.seek(first_byte)
        file.write(bytes(3200))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert fingerprint(open_source(path)) == before


def first_frame(command):
    return vidprep.open("out/a.mp4")[0] if command is api.transcode else np.load("out/a/000000.npy")


@pytest.mark.parametrize(("command", "options"), [(api.transcode, {}), (api.extract, {"format": "npy"})])
def test_an_edit_that_keeps_size_and_mtime_is_noticed_and_a_copy_is_not_made_again(command, options):
    make_clip(Path("in/a.y4m"), "-c:v", "wrapped_avframe", frames=6)
    command("in", "out", **options)
    shutil.copytree("in", "copy", copy_function=shutil.copyfile)
    assert [each.status for each in command("copy", "out", **options)] == ["skipped"]
    assert first_frame(command)[25:35].mean() > 60
    redact("copy/a.y4m", 3300)
    if command is api.transcode:
        assert "has changed" in api.compare("out")[0].error
    assert [each.status for each in command("copy", "out", **options)] == ["ok"]
    assert first_frame(command)[25:35].mean() < 30


@pytest.mark.parametrize("size_change", [-1, 0, 1])
def test_an_edited_image_stays_until_overwrite(size_change):
    api.extract("raw/cat/a.mp4", "out", every=4)
    image = Path("out/a/000004.jpg")
    edited = (image.read_bytes()[:-200] + b"mine" * 100)[: image.stat().st_size + size_change]
    image.write_bytes(edited)
    api.extract("raw/cat/a.mp4", "out", every=4)
    (result,) = api.extract("raw/cat/a.mp4", "out", every=3)
    assert result.error.endswith("after vidprep wrote it; move it, or pass --overwrite to replace it")
    assert image.read_bytes() == edited
    assert api.extract("raw/cat/a.mp4", "out", every=3, overwrite=True)[0].status == "ok"


def test_an_edited_image_is_not_pruned():
    api.extract("raw", "out", every=12)
    Path("out/cat/a/000000.jpg").write_bytes(b"mine")
    os.remove("raw/cat/a.mp4")
    assert "was changed" in api.extract("raw", "out", every=12, prune=True)[-1].error
    assert Path("out/cat/a/000000.jpg").read_bytes() == b"mine"


def test_a_small_file_at_an_outputs_name_is_replaced_only_if_it_is_a_remnant():
    api.transcode("raw/cat/a.mp4", "out")
    whole = Path("out/a.mp4").read_bytes()
    for remnant in (b"", bytes(500), whole[:500]):
        Path("out/a.mp4").write_bytes(remnant)
        assert api.transcode("raw/cat/a.mp4", "out")[0].status == "ok"
    Path("out/a.mp4").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "did not write it" in api.transcode("raw/cat/a.mp4", "out")[0].error
    assert Path("out/a.mp4").read_text().startswith("version")


def test_raw_frames_need_no_callbacks():
    pipe = io.BytesIO()
    (result,) = api.extract("raw/cat/a.mp4", pipe, on_start=None, on_result=None)
    assert len(pipe.getvalue()) == result.bytes == 12 * 160 * 120 * 3
