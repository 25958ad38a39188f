"""A skim must give the index that demuxing every packet gives, or nothing."""

import os
import random

import av
import pytest

import vidprep
from tests.clips import make_clip, numbers_in, shared_videos
from tests.hard_inputs import BAD_INPUTS, HARD_INPUTS, X265
from tests.read.exactness import assert_skim_is_a_scan
from vidprep.bitstream.h264 import H264Parser
from vidprep.errors import StaleIndexError
from vidprep.index.skim import skim
from vidprep.storage.source import LocalFile, MemoryBytes

X264_GOP = "keyint=20:min-keyint=20:scenecut=0"
VARYING_RATE = (
    "-vf",
    "settb=1/1000,setpts='20*N+N*N'",
    "-fps_mode",
    "passthrough",
    "-enc_time_base",
    "1/1000",
)
ORDINARY = {
    "b-frames.mp4": ("-x264-params", X264_GOP),
    "no-b-frames.mp4": ("-x264-params", f"{X264_GOP}:bframes=0", "-movflags", "+faststart"),
    "slices.mp4": ("-x264-params", f"{X264_GOP}:slices=4:aud=1:pic-struct=1:repeat-headers=1"),
    "open-gop.mp4": ("-x264-params", f"{X264_GOP}:open-gop=1:b-adapt=0"),
    "sound-first.mov": ("-f", "lavfi", "-i", "sine=d=2", "-map", "1", "-map", "0"),
    "negative-offsets.mp4": ("-movflags", "+negative_cts_offsets"),
    "no-edit.mp4": ("-use_editlist", "0"),
    "delayed.mp4": ("-output_ts_offset", "3"),
    "varying-rate.mp4": (*VARYING_RATE, "-bf", "0"),
    "varying-rate-b-frames.mp4": (*VARYING_RATE, "-use_editlist", "0", "-x264-params", "b-adapt=0"),
    "far-apart.mov": ("-f", "lavfi", "-i", "sine=d=2:r=192000", "-c:a", "pcm_s16le"),
    "hevc.mp4": ("-c:v", "libx265", "-preset", "superfast", "-x265-params", f"{X265}:keyint=20:aud=1"),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_files_are_skimmed(tmp_path, name):
    source = LocalFile(make_clip(tmp_path / name, *ORDINARY[name]))
    assert skim(source, None).headers.count(b"") >= 40
    assert_skim_is_a_scan(source)


@pytest.mark.parametrize("name", [each for each in HARD_INPUTS | BAD_INPUTS if each.endswith(("mp4", "mov"))])
def test_hard_inputs(hard_input, name):
    assert_skim_is_a_scan(LocalFile(hard_input(name)))


@pytest.mark.parametrize("path", shared_videos("formats") + shared_videos("footage"))
def test_public_files(path):
    assert_skim_is_a_scan(LocalFile(path))


@pytest.mark.parametrize("name", ["b-frames.mp4", "slices.mp4", "hevc.mp4"])
def test_a_changed_byte_in_the_table_or_at_a_packets_start(tmp_path, name):
    path = make_clip(tmp_path / name, *ORDINARY[name], size=(64, 48))
    data, rng = path.read_bytes(), random.Random(name)
    with av.open(path) as container:
        starts = [each.pos for each in container.demux() if each.size]
    edits = data.index(b"elst")
    places = [range(data.index(b"stts"), data.rindex(b"udta")), range(edits, edits + 24)]
    places.append([start + each for start in starts for each in range(3, 6)])
    for _ in range(int(os.environ.get("VIDPREP_TEST_SEEDS", 150))):
        changed, place = bytearray(data), rng.choice(rng.choice(places))
        changed[place] ^= 1 << rng.randrange(8)
        assert_skim_is_a_scan(MemoryBytes(bytes(changed), f"{name} at {place}: {changed[place]}"))


def test_a_packet_that_holds_no_picture_takes_no_frame_number(tmp_path):
    path = make_clip(tmp_path / "clip.mp4", "-x264-params", f"{X264_GOP}:bframes=0")
    with av.open(path) as container:
        last_of_its_gop = [each.pos for each in container.demux()][19]
    with path.open("r+b") as file:
        file.seek(last_of_its_gop + 4)
        file.write(b"\x0c")  # filler data
    with vidprep.open(path) as video:
        assert len(video) == 49
        assert numbers_in(video[[18, 40]]) == [18, 41]


def test_only_the_gop_that_is_read_is_parsed(tmp_path, monkeypatch):
    path = make_clip(tmp_path / "clip.mp4", "-x264-params", X264_GOP, frames=200, size=(64, 48))
    packets, split = [], H264Parser.split
    monkeypatch.setattr(H264Parser, "split", lambda *given: packets.append(given) or split(*given))
    with vidprep.open(path) as video:
        assert numbers_in([video[130]]) == [130]
    assert len(packets) == 2 * 10 + 18


def test_a_file_that_is_overwritten_after_opening_raises(tmp_path):
    path = make_clip(tmp_path / "clip.mp4", "-x264-params", X264_GOP)
    other = make_clip(tmp_path / "other.mp4", "-x264-params", X264_GOP, first=300, frames=80)
    with vidprep.open(path) as video:
        path.write_bytes(other.read_bytes())
        with pytest.raises(StaleIndexError, match=r"clip\.mp4: .* changed since it was opened"):
            video[30]
