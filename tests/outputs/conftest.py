import shutil

import pytest

from tests.clips import make_clip
from tests.commands.stores import work_in_this_process


@pytest.fixture(scope="package")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    for number, name in enumerate(["cat/a.mp4", "cat/b.mp4", "dog/c.mp4"]):
        make_clip(folder / name, frames=12, first=100 * number)
    return folder


@pytest.fixture
def raw(originals, tmp_path, monkeypatch):
    """Three videos in two classes, under `raw` in the working directory."""
    monkeypatch.chdir(tmp_path)
    work_in_this_process(monkeypatch)
    return shutil.copytree(originals, tmp_path / "raw")
