"""No run loses the only good copy of a sample unasked."""

import contextlib
import itertools
import os
import shutil
import warnings
from pathlib import Path

import pytest

from tests.clips import clip_with_black_frames, make_clip
from tests.commands.pack.shards import (
    FIRST_NUMBERS,
    all_samples,
    contents,
    pack,
    samples_in,
    statuses,
    writes,
)
from tests.commands.stores import keys_under, work_in_this_process
from vidprep import api
from vidprep.errors import OutputError, UsageError, VidprepWarning
from vidprep.shards.table import Table
from vidprep.storage import files

VICTIM = "train/dog/c.mp4"

pytestmark = pytest.mark.filterwarnings("ignore:.*made again")


@pytest.fixture(autouse=True)
def _no_workers(monkeypatch):
    work_in_this_process(monkeypatch)


def shard_writes(folder):
    return {name: each for name, each in writes(folder).items() if "/" not in name}


def fresh(inputs, folder, **options):
    pack(inputs, folder, **options)
    return contents(folder)


def garble(video):
    video.write_bytes(b"\x55" * video.stat().st_size)


def garble_unseen(video):
    before = video.stat()
    garble(video)
    os.utime(video, ns=(before.st_atime_ns, before.st_mtime_ns))


def break_link(video):
    video.unlink()
    video.symlink_to("unmounted/c.mp4")


DAMAGE = {
    "cut off": lambda video: os.truncate(video, 1000),
    "emptied": lambda video: os.truncate(video, 0),
    "garbage": garble,
    "garbage of the same time": garble_unseen,
    "unreadable": break_link,
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(
    "options", [{}, {"seed": 1, "shards": 4}, {"prune": True}, {"overwrite": True}], ids=str
)
def test_a_damaged_source_leaves_the_pack_as_it_was(raw, raw_original, out, reference, damage, options):
    pack(raw, out, overwrite=True)  # from this very tree
    DAMAGE[damage](raw / VICTIM)
    if damage == "garbage of the same time" and "seed" not in options:  # only its own shard is tried
        assert f"holds {VICTIM}" in pack(raw, out, **options)[3].error
    else:
        with pytest.raises(OutputError, match=f"holds {VICTIM}"):
            pack(raw, out, **options)
    assert contents(out) == contents(reference)
    (raw / VICTIM).unlink()
    shutil.copy2(raw_original / VICTIM, raw / VICTIM)
    assert "failed" not in statuses(pack(raw, out))
    assert writes(out).keys() == writes(reference).keys()
    assert contents(out) == contents(reference)


def test_a_stream_that_still_plays_after_a_cut(tmp_path):
    video = make_clip(tmp_path / "in/a.ts", "-g", 2, frames=30, size=(96, 64))
    whole = video.read_bytes()
    pack(video, tmp_path / "out", shards=1)
    os.truncate(video, whole.index(b"\x47\x41\x00", len(whole) // 2))  # where a picture's packet starts
    with pytest.raises(OutputError, match="shorter now"):
        pack(video, tmp_path / "out", shards=1, prune=True)
    assert all_samples(tmp_path / "out")["a"]["ts"] == whole
    assert statuses(pack(video, tmp_path / "out", shards=1, overwrite=True)) == ["ok"]
    assert all_samples(tmp_path / "out")["a"]["ts"] == video.read_bytes()


def test_prune_drops_what_was_deleted_or_moved(raw, out, tmp_path):
    (raw / VICTIM).unlink()
    (raw / "val/cat/d.mp4").rename(raw / "val/dog/d.mp4")
    before = writes(out)
    with pytest.raises(OutputError, match=r"holds train/dog/c\.mp4.*1 more.*--prune"):
        pack(raw, out)
    expected = pack(raw, out, prune=True, dry_run=True)
    assert writes(out) == before
    assert [each.input for each in expected if each.status == "pruned"] == [VICTIM, "val/cat/d.mp4"]
    assert pack(raw, out, prune=True) == expected
    assert contents(out) == fresh(raw, tmp_path / "fresh")
    assert not (out / ".vidprep/staged").exists()


def test_prune_drops_a_removed_row_and_a_row_whose_file_is_gone(raw, tmp_path):
    rows, out = (
        ["path,start,end", "val/dog/e.mp4,0,0.2", "val/cat/d.mp4,0,0.2", "val/dog/e.mp4,0.2,0.4"],
        tmp_path / "out",
    )
    options = {"manifest": raw / "rows.csv", "shards": 1}
    (raw / "rows.csv").write_text("\n".join(rows))
    pack([], out, **options)
    (raw / "rows.csv").write_text("\n".join(rows[:-1]))
    with pytest.raises(OutputError, match=r"e\.mp4, whose source or row is gone"):
        pack([], out, **options)
    (raw / "val/cat/d.mp4").unlink()
    assert statuses(pack([], out, prune=True, **options)) == ["ok", "failed", "pruned", "pruned"]
    assert list(all_samples(out)) == ["val/dog/e"]


@pytest.mark.filterwarnings("ignore:.*skipped 1 broken link")
@pytest.mark.parametrize("state", ["empty", "missing", "behind a broken link"])
def test_an_input_that_is_out_of_reach_prunes_nothing(raw, out, state):
    before, inputs = writes(out), [raw / "train", raw / "val"]
    shutil.rmtree(raw / "val")
    if state == "empty":
        (raw / "val").mkdir()
    elif state != "missing":
        (raw / "val").symlink_to("unmounted")
        inputs = raw
    with pytest.raises(OutputError, match="out of reach"):
        pack(inputs, out, prune=True)
    shutil.rmtree(raw / "train")
    with pytest.raises(UsageError, match="no videos"):
        pack(raw, out, prune=True)
    assert writes(out) == before


def test_inputs_that_are_all_garbage_prune_nothing(out, reference, tmp_path):
    (tmp_path / "x.mp4").write_bytes(b"no video")
    with pytest.raises(OutputError, match="no input can be read"):
        pack(tmp_path / "x.mp4", out, shards=1, prune=True)
    assert contents(out) == contents(reference)


def test_the_old_pack_stands_until_the_last_part(raw, raw_original, out, reference, tmp_path):
    options = {"shards": 6}
    with pytest.warns(VidprepWarning, match="3 shards not made yet"):
        first = pack(raw, out, part="0/2", **options)
    assert contents(out) == contents(reference)
    assert all(each.key in samples_in(each.shard) for each in first)
    victim = next(name for name in FIRST_NUMBERS if str(raw / name) not in [each.input for each in first])
    garble_unseen(raw / victim)
    with pytest.raises(OutputError, match="cannot be packed again"):
        pack(raw, out, part="1/2", **options)
    assert contents(out) == contents(reference)
    shutil.copy2(raw_original / victim, raw / victim)
    pack(raw, out, part="1/2", **options)
    assert contents(out) == fresh(raw, tmp_path / "fresh", **options)


class Killed(BaseException):
    pass


@contextlib.contextmanager
def killed_at(step, monkeypatch):
    """From that rename or removal on, none happens, as in a process that is dead."""
    steps = itertools.count()

    def dying(function):
        def call(path, *arguments, **options):
            is_a_lock = os.fspath(path).endswith(".part") and not arguments
            if not is_a_lock and next(steps) >= step:
                raise Killed
            return function(path, *arguments, **options)

        return call

    with monkeypatch.context() as patch, contextlib.suppress(Killed):
        patch.setattr(os, "replace", dying(os.replace))
        patch.setattr(os, "unlink", dying(os.unlink))
        yield


def test_a_kill_at_any_step_of_a_reshuffle_loses_nothing(raw, reference, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "concurrently", lambda function, items: map(function, items))
    options, videos = {"seed": 1, "shards": 2}, {each["mp4"] for each in all_samples(reference).values()}
    expected = fresh(raw, tmp_path / "fresh", **options)
    for step in itertools.count():
        out, has_ended = shutil.copytree(reference, tmp_path / str(step)), False
        with killed_at(step, monkeypatch):
            has_ended = bool(pack(raw, out, **options))
        held = {each["mp4"] for shard in out.rglob("*.tar") for each in samples_in(shard).values()}
        assert held == videos, step
        assert not (out / ".vidprep-table").exists() or contents(out) in (contents(reference), expected)
        with pytest.raises(OutputError, match="whose source or row is gone"):
            pack([raw / each for each in FIRST_NUMBERS if each != VICTIM], out, **options)
        pack(raw, out, **options)
        assert contents(out) == expected, step
        assert writes(out).keys() == writes(tmp_path / "fresh").keys(), step
        if has_ended:
            break
    assert step > 12


def test_a_store_that_goes_down_during_a_reshuffle(raw, reference, bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("VIDPREP_RETRIES", "0")
    for name in FIRST_NUMBERS:
        bucket.put(f"raw/{name}", raw / name)
    inputs, output = f"{bucket.url}/raw", f"{bucket.url}/out"
    pack(inputs, output)
    bucket.inject("503", times=1, method="GET", key="c.mp4")
    with pytest.raises(OutputError, match=r"c\.mp4, which cannot be packed again"):
        pack(inputs, output, shards=2)
    assert {name: bucket.get(f"out/{name}") for name in contents(reference)} == contents(reference)
    results = pack(inputs, output, shards=2)
    expected = fresh(raw, tmp_path / "fresh", shards=2)
    assert {name: bucket.get(f"out/{name}") for name in expected} == expected
    assert set(keys_under(bucket, "out/")) == writes(tmp_path / "fresh").keys()
    assert {each.shard for each in results} == {f"{output}/{name}" for name in expected if name[0] != "."}


def test_sources_with_new_times_rewrite_no_shard(raw, out):
    for each in FIRST_NUMBERS:
        os.utime(raw / each, (1, 1))
    before = shard_writes(out)
    with warnings.catch_warnings(action="error"):
        assert statuses(pack(raw, out)) == ["skipped"] * 6
    assert shard_writes(out) == before
    noted = writes(out)
    assert statuses(pack(raw, out)) == ["skipped"] * 6
    assert writes(out) == noted


@pytest.mark.parametrize("is_time_kept", [False, True])
def test_an_edit_that_no_sample_of_bytes_shows_is_packed_again(tmp_path, is_time_kept):
    video, out = tmp_path / "a.y4m", tmp_path / "out"
    clip_with_black_frames(video)
    api.index(video)
    pack(video, out, shards=1)
    before = video.stat()
    clip_with_black_frames(video, 4)
    if is_time_kept:
        os.utime(video, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert statuses(pack(video, out, shards=1)) == ["ok"]
    Path(f"{video}.vpidx").unlink()
    assert contents(out) == fresh(video, tmp_path / "fresh", shards=1)


def test_a_pack_of_version_1_stays_finished(tmp_path):
    out = shutil.copytree(Path(__file__).parents[2] / "samples/pack-v1", tmp_path / "out")
    (tmp_path / "in/cat").mkdir(parents=True)
    (tmp_path / "in/cat/a.mp4").write_bytes(all_samples(out)["cat/a"]["mp4"])
    os.utime(tmp_path / "in/cat/a.mp4", (1_700_000_000, 1_700_000_000))  # as when the sample was packed
    before = shard_writes(out)
    assert statuses(pack(tmp_path / "in", out, shards=None)) == ["skipped"]
    (tmp_path / "in/cat/a.txt").write_text("A cat.")
    with pytest.warns(VidprepWarning, match="packed before vidprep read captions"):
        assert statuses(pack(tmp_path / "in", out, shards=None)) == ["skipped"]
    assert shard_writes(out) == before
    assert len(Table(str(out))) == 1


def test_an_edited_shard_is_not_replaced(raw, out):
    shard = out / "val-000000.tar"
    shard.write_bytes(shard.read_bytes().replace(b'"dog"', b'"fox"'))
    before = contents(out)
    with pytest.raises(OutputError, match="changed after"):
        pack(raw, out, seed=1, shards=4)
    assert contents(out) == before


def test_a_video_that_its_metadata_file_leaves_out_is_not_packed(raw, tmp_path):
    (raw / "val/metadata.csv").write_text("file_name,label\ncat/d.mp4,x\n")
    with warnings.catch_warnings(action="ignore", category=VidprepWarning):
        assert [each.key for each in pack(raw / "val", tmp_path / "out", shards=1)] == ["cat/d"]
