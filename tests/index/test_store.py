"""Where indexes are found, and what happens when they no longer fit."""

import os
import shutil

import av
import pytest

import vidprep
from tests.clips import ffmpeg_decode, make_clip, numbers_in
from tests.index.fuzzing import seal, unseal
from vidprep.index.lookup import embed_index, find_index, save_index
from vidprep.index.scan import scan_fully
from vidprep.storage.source import LocalFile


@pytest.fixture
def path(hard_input, tmp_path):
    return shutil.copy(hard_input("baseline_cfr.mp4"), tmp_path / "clip.mp4")


@pytest.fixture(params=["embedded", "sidecar", "folder"])
def index_path(request, path, monkeypatch):
    """The file that ends with the video's index."""
    source = LocalFile(path)
    if request.param == "embedded":
        embed_index(scan_fully(source), source)
        return path
    if request.param == "folder":
        monkeypatch.setenv("VIDPREP_INDEX_DIR", str(path.parent / "indexes"))
    return save_index(scan_fully(source), source)


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)


def assert_reads(path, *, indexed):
    with vidprep.open(path) as video:
        assert numbers_in(video.get_batch([99, 50, 0])) == [99, 50, 0]
        assert video.is_indexed == indexed


def test_an_indexed_video_is_read_with_no_demuxer(path, index_path, monkeypatch):
    os.utime(path, (0, 0))
    monkeypatch.delattr(av, "open")
    assert_reads(path, indexed=True)


def test_reading_writes_nothing(path):
    assert_reads(path, indexed=False)
    assert list(path.parent.iterdir()) == [path]


def test_a_sidecar_is_named_after_its_video_and_leaves_it_alone(path):
    before = path.read_bytes()
    assert save_index(scan_fully(LocalFile(path)), LocalFile(path)) == path.with_name("clip.mp4.vpidx")
    assert path.read_bytes() == before


def test_an_index_folder_serves_a_video_wherever_it_moves(path, tmp_path):
    save_index(scan_fully(LocalFile(path)), LocalFile(path), tmp_path / "indexes")
    moved = path.rename(tmp_path / "other name.mov")
    assert vidprep.open(moved, index_dir=tmp_path / "indexes").is_indexed
    assert not vidprep.open(moved).is_indexed


def test_ffmpeg_and_a_scan_ignore_an_embedded_index(path):
    embed_index(scan_fully(LocalFile(path)), LocalFile(path))
    assert numbers_in(ffmpeg_decode(path, (160, 120), "-xerror")) == list(range(100))
    assert scan_fully(LocalFile(path)).info.frame_count == 100


def test_the_index_of_a_replaced_video_is_not_used(path, index_path):
    stale = index_path.read_bytes()[-3000:]
    make_clip(path, frames=30, first=200)
    if index_path == path:
        path.write_bytes(path.read_bytes() + (8 + len(stale)).to_bytes(4) + b"free" + stale)
    video = vidprep.open(path)
    assert not video.is_indexed
    assert numbers_in(video) == list(range(200, 230))


def test_a_rotation_patched_in_place_is_noticed(path, index_path):
    data = bytearray(path.read_bytes())
    matrix = data.index(b"tkhd") + 44
    data[matrix : matrix + 4] = (-65536).to_bytes(4, signed=True)
    path.write_bytes(data)
    video = vidprep.open(path)
    assert not video.is_indexed
    assert numbers_in([video[5][:, ::-1]]) == [5]


def test_a_changed_byte_that_the_fingerprint_misses_is_caught_when_read(path, index_path):
    index = find_index(LocalFile(path))
    picture = index.picture(index.frame(48).position)
    flip(path, picture.offset_bytes + picture.size_bytes // 2)
    video = vidprep.open(path)
    assert video.is_indexed
    with pytest.raises(vidprep.StaleIndexError, match=f"offset {picture.offset_bytes} have changed"):
        video[50]
    assert numbers_in(video[[47, 60]]) == [47, 60]


@pytest.mark.parametrize("name", ["baseline_cfr.mp4", "ts_start_offset.ts"])
def test_a_video_overwritten_while_open_gives_no_frames_of_the_new_one(hard_input, tmp_path, name):
    path = shutil.copy(hard_input(name), tmp_path / name)
    video = vidprep.open(path)
    make_clip(path, frames=100, first=200)
    with pytest.raises(vidprep.StaleIndexError):
        video[90]


@pytest.mark.parametrize("part", ["header", "page"])
def test_a_damaged_index_is_replaced_by_a_scan_with_a_warning(path, index_path, part):
    flip(index_path, -40 if part == "header" else 50 - find_index(LocalFile(path)).size_bytes)
    with pytest.warns(vidprep.VidprepWarning, match="the index is damaged; rebuild it"):
        assert_reads(path, indexed=False)


@pytest.mark.parametrize("keep", [0, 10, -1])
def test_a_cut_off_sidecar_is_warned_of(path, keep):
    sidecar = save_index(scan_fully(LocalFile(path)), LocalFile(path))
    sidecar.write_bytes(sidecar.read_bytes()[:keep])
    with pytest.warns(vidprep.VidprepWarning, match="not a whole index"):
        assert_reads(path, indexed=False)


def test_an_index_from_a_newer_vidprep_is_passed_over(path):
    sidecar = save_index(scan_fully(LocalFile(path)), LocalFile(path))
    sidecar.write_bytes(seal(*unseal(sidecar.read_bytes()), version=2))
    with pytest.warns(vidprep.VidprepWarning, match="format 2; upgrade vidprep"):
        assert_reads(path, indexed=False)


def test_an_index_serves_only_its_own_stream(tmp_path):
    other = make_clip(tmp_path / "other.mp4", frames=10, first=100)
    path = make_clip(tmp_path / "both.mp4", "-i", other, "-map", 0, "-map", 1, frames=10)
    save_index(scan_fully(LocalFile(path), 1), LocalFile(path))
    videos = [vidprep.open(path, stream=stream) for stream in (0, 1, None)]
    assert [video.is_indexed for video in videos] == [False, True, False]
    assert numbers_in(video[3] for video in videos[:2]) == [3, 103]
