import shutil

import pytest

from tests.clips import make_clip
from tests.commands.pack.shards import FIRST_NUMBERS, pack, statuses
from vidprep import api


@pytest.fixture(scope="session")
def raw_original(tmp_path_factory):
    """Class folders. Each video's frames are numbered from another start, and their counts differ."""
    folder = tmp_path_factory.mktemp("pack") / "raw"
    for place, (name, first) in enumerate(FIRST_NUMBERS.items()):
        make_clip(folder / name, frames=6 + 4 * place, size=(96, 64), first=first)
    return folder


@pytest.fixture
def raw(raw_original, tmp_path):
    return shutil.copytree(raw_original, tmp_path / "raw")


@pytest.fixture(scope="session")
def reference(raw_original, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    assert statuses(pack(raw_original, folder)) == ["ok"] * 6
    return folder


@pytest.fixture
def out(reference, tmp_path):
    """A finished pack of `raw`, though both have been moved."""
    return shutil.copytree(reference, tmp_path / "out")


@pytest.fixture(scope="session")
def prepared(raw_original):
    folder = raw_original.with_name("prepared")
    assert {
        each.status for each in api.transcode(raw_original, output=folder, jobs=1, profile="train-short-gop")
    } == {"ok"}
    return folder
