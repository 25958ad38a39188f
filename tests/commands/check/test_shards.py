import shutil

import pytest

from tests.clips import make_clip
from tests.commands.check.verdicts import codes, flip_bit
from tests.torch.shards import pack
from vidprep import UsageError, api
from vidprep.shards.table import Table


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("check-shards")
    for name, frames in (("a", 10), ("b", 12)):
        make_clip(folder / f"videos/{name}.mp4", frames=frames)
    return pack(folder / "videos", folder / "shards")


def test_each_sample_is_checked_against_its_index(shards, tmp_path):
    copy = shutil.copytree(shards, tmp_path / "shards")
    video = Table(str(copy))[1].video
    at = (copy / "1.tar").read_bytes().index(b"moov", video.offset_bytes)
    flip_bit(copy / "1.tar", at - 8)  # in the last picture
    good, changed = api.check(copy, jobs=1)
    assert (good.input, good.status, good.frames, good.indexed) == (
        f"{copy}/0.tar/000000.mp4",
        "ok",
        10,
        True,
    )
    assert (changed.status, "changed" in codes(changed)) == ("failed", True)


def test_shards_in_a_store_and_one_that_is_gone(shards, bucket):
    for name in (".vidprep-table", "0.tar"):
        bucket.put(f"shards/{name}", shards / name)
    report = api.check(f"{bucket.url}/shards", jobs=1)
    assert [(each.frames, codes(each)) for each in report] == [(10, set()), (None, {"unreadable"})]
    assert [step.command for step in report.steps] == [f"vidprep check {bucket.url}/shards --deep"]


def test_other_commands_refuse_them(shards):
    with pytest.raises(UsageError, match="inside shards"):
        api.index(shards)
