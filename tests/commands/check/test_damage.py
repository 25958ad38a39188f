"""Damage, cuts and changes, with and without a stored index."""

import contextlib
import dataclasses
import shutil

import pytest

import vidprep
from tests.clips import make_clip
from tests.commands.check.verdicts import check_one, codes, flip_bit, only, overwrite, packet_ranges
from vidprep import api
from vidprep.commands.check import examine as examining
from vidprep.commands.check import probing
from vidprep.commands.check.judge import judge
from vidprep.errors import DamagedFrameError
from vidprep.index.lookup import embed_index, save_index
from vidprep.index.scan import scan_fully
from vidprep.media.decode import frame_checksum
from vidprep.storage.source import open_source


@pytest.fixture
def copy(hard_input, tmp_path):
    return lambda name: shutil.copy(hard_input(name), tmp_path / name)


def store_index(path, how=save_index, *arguments):
    with contextlib.closing(open_source(path)) as source:
        how(scan_fully(source), source, *arguments)


def frames_of(found):
    return [number for first, end in found.frames for number in range(first, end)]


def refused_frames(path):
    refused = []
    with vidprep.open(path) as video:
        for number in range(len(video)):
            try:
                video[number]
            except DamagedFrameError:
                refused.append(number)
    return refused


def test_only_a_deep_check_finds_damage_inside_a_picture(copy):
    path = copy("baseline_cfr.mp4")
    offset, size = packet_ranges(path)[24]
    overwrite(path, offset + size // 3, bytes(size // 2))
    assert check_one(path).findings == ()
    result = check_one(path, deep=True)
    assert (result.status, result.frames) == ("failed", 100)
    assert frames_of(only(result, "damaged")) == refused_frames(path) == list(range(24, 36))


@pytest.mark.parametrize(("name", "position"), [("open_gop_hevc.mp4", 12), ("open_gop_h264.mp4", 11)])
def test_the_damaged_frames_of_open_gops_are_those_that_the_reader_refuses(copy, name, position):
    path = copy(name)
    offset, size = packet_ranges(path)[position]
    overwrite(path, offset, bytes(size))
    named = frames_of(only(check_one(path, deep=True), "damaged"))
    assert 0 < len(named) < 25
    assert named == refused_frames(path)


@pytest.mark.parametrize("where", ["beside", "inside", "folder"])
def test_a_flipped_bit_shows_against_the_stored_index(copy, tmp_path, where):
    path = copy("baseline_cfr.mp4")
    folder = tmp_path / "indexes" if where == "folder" else None
    store_index(path, *((embed_index,) if where == "inside" else (save_index, folder)))
    before = check_one(path, index_dir=folder)
    assert (before.findings, before.indexed) == ((), True)
    offset, size = packet_ranges(path)[48]
    flip_bit(path, offset + size // 2)
    result = check_one(path, index_dir=folder)
    assert result.status == "failed"
    assert only(result, "changed").frames == ((48, 60),)


def test_damage_to_the_bytes_of_the_fingerprint_is_no_mere_stale_index(copy):
    path = copy("baseline_cfr.mp4")
    store_index(path)
    offset, size = packet_ranges(path)[-1]
    flip_bit(path, offset + size - 1)
    assert codes(check_one(path)) == {"changed"}


@pytest.mark.parametrize("name", ["baseline_cfr.mp4", "ts_start_offset.ts", "raw_no_timestamps.h264"])
def test_a_cut_after_indexing_is_found(copy, name):
    path = copy(name)
    store_index(path)
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2 // 188 * 188])
    result = check_one(path)
    assert result.status == "failed"
    assert "100 frames" in only(result, "truncated").message


def test_cuts_in_containers_that_still_open(tmp_path):
    kinds = {
        "a.ts": ("ragged-end", ()),
        "a.m2ts": ("ragged-end", ()),
        "a.gif": ("ragged-end", ("-c:v", "gif", "-pix_fmt", "rgb8")),
        "a.ogv": ("ragged-end", ("-c:v", "libtheora")),
        "a.flv": ("truncated", ()),
        "a.ivf": ("truncated", ("-c:v", "libvpx", "-deadline", "realtime")),
        "a.wmv": ("truncated", ("-c:v", "wmv2")),
        "a.mxf": ("truncated", ("-c:v", "mpeg2video")),
    }
    paths = []
    for name, (_, arguments) in kinds.items():
        paths += [make_clip(tmp_path / name, *arguments, "-g", 12, frames=36), tmp_path / f"cut-{name}"]
        data = paths[-2].read_bytes()
        paths[-1].write_bytes(data[: len(data) // 2 + 7])
    report = api.check(paths, jobs=1)
    for (name, (code, _)), whole, cut in zip(kinds.items(), report[::2], report[1::2], strict=True):
        assert whole.findings == (), name
        assert code in codes(cut), name


def test_a_stale_or_damaged_index_is_a_warning(copy, hard_input):
    replaced, spoilt = copy("width_166.mp4"), copy("baseline_cfr.mp4")
    store_index(replaced)
    store_index(spoilt)
    shutil.copy(hard_input("open_gop_h264.mp4"), replaced)
    flip_bit(spoilt.with_name(f"{spoilt.name}.vpidx"), 40)
    report = api.check([replaced, spoilt], jobs=1)
    assert [(each.status, codes(each), each.indexed) for each in report] == [("ok", {"bad-index"}, False)] * 2
    assert "other bytes" in report[0].findings[0].message
    assert "damaged" in report[1].findings[0].message
    assert report.steps[-1].command.startswith("vidprep index --overwrite ")


def test_a_random_read_that_differs_from_the_linear_one_is_reported(hard_input, monkeypatch):
    def examined():
        with contextlib.closing(open_source(hard_input("baseline_cfr.mp4"))) as source:
            return examining.examine(source, examining.Depth(deep=True), lambda share: None)

    sound = examined()
    assert judge(sound) == []
    (miscounted,) = judge(dataclasses.replace(sound, promised_frames=101))
    assert miscounted.code == "seek-mismatch"

    monkeypatch.setattr(probing, "frame_checksum", lambda frame: frame_checksum(frame) ^ 1)
    (found,) = judge(examined())
    assert (found.code, found.severity) == ("seek-mismatch", "error")
    assert {0, 11, 12, 13, 99} <= set(frames_of(found))
