"""Every kind of awkward file gives the right frames, or an error that says what is wrong."""

import contextlib
import os
import random
import shutil
import warnings

import av
import numpy as np
import pytest

import vidprep
from tests.clips import PATCHES, ffmpeg, ffmpeg_decode, make_clip, marked_corner, numbers_in, patch_colours
from tests.hard_inputs import BAD_INPUTS, DAMAGED_FRAMES, GOP_12, HARD_INPUTS, HOSTILE_NAMES, X265
from tests.read.exactness import access_orders
from vidprep.index.lookup import save_index
from vidprep.index.scan import scan_fully
from vidprep.storage.source import LocalFile


def open_hard(path, **options):
    warning = HARD_INPUTS[path.name].warning
    with pytest.warns(vidprep.VidprepWarning, match=warning) if warning else contextlib.nullcontext():
        return vidprep.open(path, **options)


@pytest.mark.parametrize("indexed", [False, True], ids=["scanned", "indexed"])
@pytest.mark.parametrize("name", HARD_INPUTS)
def test_frames_and_times_are_right_in_any_order(hard_input, tmp_path, name, indexed):
    path, expected = hard_input(name), HARD_INPUTS[name]
    if indexed:
        save_index(scan_fully(LocalFile(path)), LocalFile(path), tmp_path)
    video = open_hard(path, index_dir=tmp_path)
    assert video.is_indexed == indexed
    frames = np.stack(list(video))
    assert frames.shape == video.shape == (expected.frames, expected.size[1], expected.size[0], 3)
    if expected.numbers is not None:
        assert numbers_in(map(expected.upright, frames)) == list(expected.numbers)
        assert marked_corner(frames[0]) == expected.corner
    if expected.patches:
        np.testing.assert_allclose(patch_colours(frames[-1]), PATCHES, atol=4)
    for numbers in access_orders(len(video), random.Random(name)):
        assert np.array_equal(video.get_batch(numbers), frames[numbers]), numbers

    assert video.timestamps[0] == 0
    assert np.all(np.diff(video.timestamps, append=video.duration) > 0)
    if expected.seconds is not None:
        np.testing.assert_allclose(video.timestamps, expected.seconds, rtol=0, atol=1e-9)
    assert video.frames_at(video.timestamps).tolist() == list(range(len(video)))


@pytest.mark.parametrize(
    "name",
    [name for name in HARD_INPUTS if name.startswith(("rotate", "mirror", "sar", "clean", "odd", "width"))],
)
def test_pictures_match_the_ffmpeg_command_up_to_their_edges(hard_input, name):
    ours = vidprep.open(hard_input(name))[:3].astype(int)
    theirs = ffmpeg_decode(hard_input(name), HARD_INPUTS[name].size, "-frames:v", 3)
    difference = np.abs(ours - theirs)
    assert difference.mean() < 2
    assert difference.mean(axis=(0, 1, 3)).max() < 8  # the worst column


@pytest.mark.parametrize("name", ["sar_4_3.mp4", "sar_4_3_rotate_90.mp4"])
def test_resizing_makes_pixels_square(hard_input, name):
    expected = HARD_INPUTS[name]
    video = vidprep.open(hard_input(name), size=120)
    assert (video.width, video.height) == expected.square_size
    assert float(video.pixel_aspect) == (3 / 4 if "rotate" in name else 4 / 3)
    assert numbers_in([expected.upright(video[7])]) == [7]


def test_a_second_at_an_ntsc_rate_in_milliseconds_does_not_drift(hard_input):
    video = vidprep.open(hard_input("ntsc_rate_ms_timebase.mkv"))
    assert video.fps == 30000 / 1001
    assert video.frames_at(np.arange(60) * 1001 / 30000).tolist() == list(range(60))


def test_times_are_looked_up_where_the_rate_varies(hard_input):
    video = vidprep.open(hard_input("vfr_three_rates.mp4"))
    assert numbers_in(video.get_at([0.5, 1.0, 1.099, 1.1, 2.0, 2.5])) == [25, 50, 50, 51, 60, 72]


@pytest.mark.parametrize("name", BAD_INPUTS)
def test_each_bad_file_fails_with_its_own_cause(hard_input, name):
    with pytest.raises(vidprep.UnreadableVideoError) as caught:
        list(vidprep.open(hard_input(name)))
    path, _, message = str(caught.value).partition(": ")
    assert path == str(hard_input(name))
    assert BAD_INPUTS[name].cause in message


@pytest.mark.parametrize("suffix", ["avi", "webm", "ismv", "mov"])
def test_other_containers_that_are_cut_off_are_refused(tmp_path, suffix):
    extra = {"webm": ["-c:v", "libvpx"], "mov": ["-movflags", "+faststart"]}.get(suffix, [])
    path = make_clip(tmp_path / f"clip.{suffix}", *extra, "-g", 12)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 7 // 10])
    with pytest.raises(vidprep.UnreadableVideoError, match="cut off"):
        vidprep.open(path)


def outcomes(video, order):
    """For each frame number, the frame or None."""
    frames = {}
    for number in order:
        try:
            frames[number] = video[number]
        except vidprep.DamagedFrameError:
            frames[number] = None
    return frames


@pytest.mark.parametrize("order", [range(100), range(99, -1, -1)], ids=["forwards", "backwards"])
@pytest.mark.parametrize("threads", [1, 2])
def test_damage_spoils_only_the_frames_that_depend_on_it(hard_input, order, threads):
    frames = outcomes(vidprep.open(hard_input("corrupt_middle.mp4"), threads=threads), order)
    assert sorted(number for number, frame in frames.items() if frame is None) == list(DAMAGED_FRAMES)
    readable = [number for number in range(100) if number not in DAMAGED_FRAMES]
    assert numbers_in(frames[number] for number in readable) == readable


def test_the_error_for_damage_says_where_to_go_on(hard_input):
    with pytest.raises(
        vidprep.DamagedFrameError, match=r"frame 55 depends on a damaged .* go on from frame 60"
    ):
        vidprep.open(hard_input("corrupt_middle.mp4")).get_batch([3, 55])


DAMAGEABLE = {
    "h264.mp4": GOP_12,
    "h264.mkv": GOP_12,
    "h264.avi": GOP_12,
    "h264-interlaced.avi": (*GOP_12, "-flags", "+ildct+ilme"),
    "mpeg4-b.avi": ("-c:v", "mpeg4", "-g", 12, "-bf", 2),
    "mpeg2.mkv": ("-c:v", "mpeg2video", "-g", 12, "-bf", 2),
    "h264-interlaced.mp4": (*GOP_12, "-flags", "+ildct+ilme"),
    "h264-open.mp4": ("-x264-params", "open-gop=1:keyint=12:scenecut=0:b-adapt=0"),
    "hevc.mp4": ("-c:v", "libx265", "-preset", "ultrafast", "-x265-params", f"{X265}:keyint=12:scenecut=0"),
    "av1.mp4": ("-c:v", "libsvtav1", "-preset", 12, "-g", 12),
    "vp9.webm": ("-c:v", "libvpx-vp9", "-deadline", "realtime", "-g", 12),
    "vp8.webm": ("-c:v", "libvpx", "-deadline", "realtime", "-g", 12),
    "mpeg4.avi": ("-c:v", "mpeg4", "-g", 12),
    "mpeg4.mp4": ("-c:v", "mpeg4", "-g", 12, "-bf", 2),
    "mjpeg.avi": ("-c:v", "mjpeg", "-pix_fmt", "yuvj420p"),
}


@pytest.mark.filterwarnings("ignore:.*interlaced")
@pytest.mark.parametrize("name", DAMAGEABLE)
def test_a_blanked_packet_never_shifts_or_changes_a_frame(tmp_path, name):
    whole = make_clip(tmp_path / name, *DAMAGEABLE[name], frames=48, size=(96, 64))
    expected, data = vidprep.open(whole)[:], whole.read_bytes()
    with av.open(whole) as container:
        packets = [(bytes(packet), packet.pos) for packet in container.demux(video=0) if packet.size]
    for lost in range(48) if "VIDPREP_TEST_SEEDS" in os.environ else (0, 2, 4, 12, 13, 47):
        if lost == 0 and name.startswith("h264") and name.endswith(".avi"):
            continue  # FFmpeg cannot open these at all
        payload, position = packets[lost]
        start = data.index(payload, position)
        path = tmp_path / f"{lost}-{name}"
        path.write_bytes(data[:start] + bytes(len(payload)) + data[start + len(payload) :])
        video = vidprep.open(path)
        assert len(video) == 48, lost
        for order in (range(48), range(47, -1, -1)):
            frames = outcomes(video, order)
            readable = [number for number, frame in frames.items() if frame is not None]
            assert [each for each in readable if not np.array_equal(frames[each], expected[each])] == [], lost
            assert 16 <= len(readable) < 48, lost


def test_an_mp4_that_lacks_presentation_times_is_read_in_the_decoders_order(tmp_path):
    path = make_clip(tmp_path / "clip.mp4", *GOP_12, "-bf", 3, "-b_strategy", 0, "-use_editlist", 0)
    path.write_bytes(path.read_bytes().replace(b"ctts", b"free"))
    assert numbers_in(vidprep.open(path).get_batch([14, 13, 2, 1])) == [14, 13, 2, 1]
    assert numbers_in(vidprep.open(path)) == list(range(50))
    index = scan_fully(LocalFile(path))
    assert index.info.decoded
    assert index.info.timing.repaired
    assert np.diff(index.all_pts()).tolist() == [512] * 49


def test_an_edit_list_can_hide_the_end_too(tmp_path):
    path = make_clip(tmp_path / "clip.mp4", *GOP_12)
    data = path.read_bytes()
    duration, timescale = data.index(b"elst") + 12, data.index(b"mvhd") + 16
    second = int.from_bytes(data[timescale : timescale + 4])
    path.write_bytes(data[:duration] + (second * 6 // 5).to_bytes(4) + data[duration + 4 :])
    video = vidprep.open(path)
    assert numbers_in(video) == list(range(30))
    assert numbers_in(video[::-1]) == list(range(29, -1, -1))


@pytest.mark.parametrize(
    ("name", "suffix"),
    [("open_gop_hevc.mp4", suffix) for suffix in ("mp4", "ts", "mkv")]
    + [("open_gop_h264.mp4", suffix) for suffix in ("mp4", "mkv")],
)
def test_a_cut_at_an_open_gop_starts_at_its_keyframe(hard_input, tmp_path, name, suffix):
    path = tmp_path / f"cut.{suffix}"
    ffmpeg("-i", hard_input(name), "-c", "copy", "-bsf:v", "noise=drop='lt(n,9)'", path)
    expected = numbers_in(ffmpeg_decode(path, (160, 120)))
    assert expected == list(range(10, 75))
    video = vidprep.open(path)
    assert numbers_in(video) == expected
    assert numbers_in(video[number] for number in range(64, -1, -1)) == expected[::-1]


def test_recordings_with_other_settings_can_be_glued_together(tmp_path):
    parts = [
        make_clip(tmp_path / "a.ts", "-profile:v", "baseline", frames=20),
        make_clip(tmp_path / "b.ts", "-bf", 3, "-pix_fmt", "yuv444p10le", frames=20, first=20, size=(96, 96)),
        make_clip(tmp_path / "c.ts", "-g", 5, frames=20, first=40),
    ]
    path = tmp_path / "glued.ts"
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    video = vidprep.open(path)
    assert numbers_in(video) == list(range(60))
    assert numbers_in(video[number] for number in range(59, -1, -1)) == list(range(59, -1, -1))


def test_another_stream_can_be_chosen(tmp_path):
    small = make_clip(tmp_path / "small.mp4", frames=10, first=100, size=(80, 64))
    path = make_clip(
        tmp_path / "both.mp4", "-i", small, "-f", "lavfi", "-i", "sine=d=1", "-map", 0, "-map", 1, "-map", 2
    )
    assert numbers_in(vidprep.open(path, stream=0)[:2]) == [0, 1]
    assert numbers_in(vidprep.open(path, stream=1)) == list(range(100, 110))
    with pytest.raises(vidprep.UsageError, match=r"stream 2 is no video; choose from \[0, 1\]"):
        vidprep.open(path, stream=2)


@pytest.mark.parametrize("name", HOSTILE_NAMES, ids=lambda name: ascii(name[:20]))
def test_a_name_is_only_a_name(hard_input, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    shutil.copy(hard_input("baseline_cfr.mp4"), name)
    assert numbers_in(vidprep.open(name)[[70]]) == [70]
    save_index(scan_fully(LocalFile(name)), LocalFile(name))
    video = vidprep.open(name)
    assert video.is_indexed
    assert numbers_in(video[[70]]) == [70]


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "avi", "webm", "flv"])
def test_random_damage_gives_frames_or_a_vidprep_error(tmp_path, suffix):
    codec = ["-c:v", "libvpx-vp9", "-deadline", "realtime"] if suffix == "webm" else []
    data = make_clip(tmp_path / f"whole.{suffix}", *codec, "-g", 6, frames=12, size=(64, 48)).read_bytes()
    rng, path, whole = random.Random(suffix), tmp_path / f"damaged.{suffix}", 0
    for _ in range(int(os.environ.get("VIDPREP_TEST_SEEDS", 6)) * 10):
        damaged = bytearray(data)
        for _ in range(rng.choice([1, 3, 20])):
            damaged[rng.randrange(len(data))] = rng.choice([0, 255, rng.randrange(256)])
        path.write_bytes(damaged)
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(vidprep.VidprepError):
            video = vidprep.open(path, size=(24, 32))
            assert video[::-1].shape == (len(video.timestamps), 24, 32, 3)
            whole += 1
    assert whole > 0
