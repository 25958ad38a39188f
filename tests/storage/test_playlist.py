"""A local HLS playlist is one video, and can reach nothing but its own segments."""

import os
import socket

import numpy as np
import pytest

import vidprep
from tests.clips import ffmpeg, numbers_in
from vidprep.index.lookup import save_index
from vidprep.index.scan import scan_fully
from vidprep.storage.source import open_source


@pytest.fixture
def package(hard_input, tmp_path):
    def write(*options, folder="hls"):
        path = tmp_path / folder / "list.m3u8"
        path.parent.mkdir(parents=True)
        segmenting = ("-f", "hls", "-hls_time", 1, "-hls_list_size", 0)
        ffmpeg("-i", hard_input("baseline_cfr.mp4"), "-c", "copy", *segmenting, *options, path)
        return path

    return write


def replace_in(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("flags", [(), ("-hls_flags", "single_file")], ids=["files", "ranges"])
@pytest.mark.parametrize("kind", ["mpegts", "fmp4"])
def test_a_playlist_reads_as_the_video_it_was_cut_from(package, hard_input, kind, flags):
    path = package("-hls_segment_type", kind, *flags)
    original = vidprep.open(hard_input("baseline_cfr.mp4"))
    assert np.array_equal(vidprep.open(path)[:], original[:])
    save_index(scan_fully(open_source(path)), open_source(path))
    video = vidprep.open(path)
    assert video.is_indexed
    assert numbers_in(video[number] for number in (99, 0, 36, 35, 80)) == [99, 0, 36, 35, 80]
    assert np.array_equal(video.timestamps, original.timestamps)


def test_a_master_playlist_gives_its_best_variant(package, tmp_path):
    package("-frames:v", 12, folder="low")
    package(folder="high")
    (tmp_path / "master.m3u8").write_text(
        '\ufeff#EXTM3U\r\n#EXT-X-STREAM-INF:AVERAGE-BANDWIDTH=99,CODECS="a,BANDWIDTH=99",BANDWIDTH=9\r\n'
        "low/list.m3u8\r\n\r\n#EXT-X-STREAM-INF:BANDWIDTH=10\r\nhigh/list.m3u8\r\n"
    )
    assert len(vidprep.open(tmp_path / "master.m3u8")) == 100


def test_names_may_be_escaped_or_have_a_query(package):
    path = package()
    (path.parent / "list1.ts").rename(path.parent / "part one.ts")
    replace_in(path, "list1.ts", "part%20one.ts?token=5")
    assert numbers_in(vidprep.open(path)) == list(range(100))


def test_a_repeated_segment_is_shown_again_with_rising_times(package):
    path = package("-frames:v", 12)
    replace_in(path, "list0.ts", "list0.ts\n#EXT-X-DISCONTINUITY\n#EXTINF:0.48,\nlist0.ts")
    video = vidprep.open(path)
    assert numbers_in(video) == list(range(12)) * 2
    np.testing.assert_allclose(video.timestamps, np.arange(24) / 25)


def test_a_playlist_never_opens_the_network(package):
    path = package()
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        replace_in(path, "list1.ts", f"http://127.0.0.1:{server.getsockname()[1]}/list1.ts")
        with pytest.raises(vidprep.UnreadableVideoError, match="no local file"):
            vidprep.open(path)
        with pytest.raises(vidprep.UnreadableVideoError, match="a playlist"):
            vidprep.open(path.rename(path.with_name("disguised.mp4")))
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("../hls-other/list1.ts", "outside its folder"),
        ("%2e%2e/hls-other/list1.ts", "cannot read"),
        ("{tmp}/hls-other/list1.ts", "outside its folder"),
        ("link.ts", "outside its folder"),
        ("file://{tmp}/hls/list1.ts", "no local file"),
        ("concat:list0.ts|list1.ts", "cannot read"),
        ("a%00.ts", "no local file"),
        ("notes.txt", "neither an MPEG-TS nor an MP4 segment"),
        ("list.m3u8", "neither an MPEG-TS nor an MP4 segment"),
        ("pipe.ts", "not a regular file"),
        ("missing.ts", r"cannot read .*missing\.ts"),
        ("short.ts", r"short\.ts is cut off"),
        ("#EXT-X-BYTERANGE:188@999999999\nlist1.ts", "cut off"),
        ("#EXT-X-BYTERANGE:many\nlist1.ts", "no byte range"),
        ('#EXT-X-KEY:METHOD=AES-128,URI="notes.txt"\nlist1.ts', "encrypted"),
        ('#EXT-X-MAP:URI="../hls-other/list1.ts"\nlist1.ts', "outside its folder"),
        ("#EXT-X-STREAM-INF:BANDWIDTH=1\nlist.m3u8", "neither an MPEG-TS nor an MP4 segment"),
    ],
)
def test_what_a_playlist_may_not_name(package, tmp_path, entry, cause):
    path = package()
    segment = (path.parent / "list1.ts").read_bytes()
    (tmp_path / "hls-other").mkdir()
    (tmp_path / "hls-other" / "list1.ts").write_bytes(segment)
    (path.parent / "link.ts").symlink_to(tmp_path / "hls-other" / "list1.ts")
    (path.parent / "notes.txt").write_text("private notes")
    (path.parent / "short.ts").write_bytes(segment[:1000])
    os.mkfifo(path.parent / "pipe.ts")
    replace_in(path, "list1.ts", entry.format(tmp=tmp_path))
    with pytest.raises(vidprep.UnreadableVideoError, match=rf"list\.m3u8: .*{cause}"):
        vidprep.open(path)
