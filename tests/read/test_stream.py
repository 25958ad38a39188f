"""Streams, a read's own crop and flip, and videos that are not paths."""

import io
import os
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest

import vidprep
from tests.cli_runs import wait_until
from tests.clips import PATCHES, make_clip, numbers_in, patch_colours
from tests.hard_inputs import HARD_INPUTS
from vidprep.media.decode import Decoder


@pytest.fixture
def path(hard_input):
    return hard_input("baseline_cfr.mp4")


@pytest.mark.filterwarnings("ignore::vidprep.errors.VidprepWarning")
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", HARD_INPUTS)
def test_a_stream_gives_the_frames_of_a_plain_loop(hard_input, name, threads):
    with vidprep.open(hard_input(name), threads=threads) as video:
        frames = np.stack(list(video))
        assert np.array_equal(list(video.stream()), frames)
        assert np.array_equal(list(video.stream(fps=7)), frames[video.frames_at_rate(7)])


def test_a_rate_gives_the_frames_on_screen_in_batches(path):
    with vidprep.open(path) as video:
        assert [numbers_in(each) for each in video.stream(fps=1, batch_size=3)] == [[0, 25, 50], [75]]
        assert numbers_in(video.stream(fps=50))[:5] == [0, 0, 1, 1, 2]
        assert numbers_in(video.stream(frames=[90, 3, -1])) == [90, 3, 99]
        assert [len(each) for each in video.stream(batch_size=40)] == [40, 40, 20]


def test_a_stream_decodes_only_so_far_ahead_and_ends_its_thread(tmp_path, monkeypatch):
    fed, decode = [], Decoder.decode
    monkeypatch.setattr(
        Decoder, "decode", lambda *args: fed.append(threading.current_thread()) or decode(*args)
    )
    with vidprep.open(make_clip(tmp_path / "a.mp4", frames=300, size=(80, 48))) as video:
        stream = video.stream()
        next(stream)
        stream.close()
    assert 16 <= len(fed) <= 3 * 16 + 8
    wait_until(lambda: not any(each.is_alive() for each in fed))


def test_a_stream_that_is_collected_during_a_read_does_not_wait_for_its_thread(path, monkeypatch):
    is_held, may_go_on, decode = threading.Event(), threading.Event(), Decoder.decode

    def held(decoder, data, position, *rest):
        if position == 30:
            is_held.set()
            assert may_go_on.wait(5)
            went_on.append(position)
        return decode(decoder, data, position, *rest)

    went_on = []
    monkeypatch.setattr(Decoder, "decode", held)
    with vidprep.open(path) as video:
        stream = video.stream()
        next(stream)
        assert is_held.wait(5)
        del stream
        may_go_on.set()
    assert went_on == [30]


def test_a_stream_goes_on_after_the_main_thread_has_ended(path):
    code = """if True:
        import sys, threading, vidprep
        stream = vidprep.open(sys.argv[1]).stream()
        next(stream)
        threading.Thread(target=lambda: threading.main_thread().join() or print(len(list(stream)))).start()
    """
    assert subprocess.check_output([sys.executable, "-c", code, path]) == b"99\n"


def test_damage_reaches_the_caller_of_a_stream(hard_input):
    with vidprep.open(hard_input("corrupt_middle.mp4")) as video, pytest.raises(vidprep.DamagedFrameError):
        list(video.stream())


def test_a_stream_refuses_to_go_on_in_a_forked_process(path):
    with vidprep.open(path) as video:
        stream = video.stream()
        next(stream)
        if not (child := os.fork()):
            try:
                list(stream)
            except vidprep.UsageError:
                os._exit(7)
            os._exit(0)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
        assert numbers_in(stream) == list(range(1, 100))


@pytest.mark.parametrize("options", [{"fps": 0}, {"batch_size": 0}, {"fps": 1, "frames": [0]}])
def test_wrong_stream_options_are_refused_at_once(path, options):
    with pytest.raises(vidprep.UsageError):
        vidprep.open(path).stream(**options)


@pytest.mark.parametrize("cache", [0, 10**8])
@pytest.mark.parametrize("size", [None, 224, 225])
@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuvj420p", "yuv422p", "yuv444p"])
def test_cropping_and_flipping_early_changes_no_pixel(tmp_path, pixel_format, size, cache):
    path = make_clip(tmp_path / "a.mp4", "-pix_fmt", pixel_format, frames=2, size=(650, 482))
    with vidprep.open(path, size=size, cache=cache) as video:
        whole, rng = np.stack(list(video)), np.random.default_rng(0)
        for turn in range(40):
            height, width = rng.integers(1, video.height + 1), rng.integers(1, video.width + 1)
            top, left = rng.integers(video.height - height + 1), rng.integers(video.width - width + 1)
            flip, planar = turn % 2 == 1, turn % 4 >= 2
            got = video.get_batch(
                [1, 0, 1], crop=(top, left, height, width), flip=flip, channels_first=planar
            )
            wanted = whole[[1, 0, 1], top : top + height, left : left + width][:, :, :: -1 if flip else 1]
            assert got.flags.c_contiguous
            assert np.array_equal(got.transpose(0, 2, 3, 1) if planar else got, wanted)


def test_a_reads_crop_lies_within_the_videos_own(hard_input):
    with vidprep.open(hard_input("rotate_90.mp4"), crop=100) as video:
        assert np.array_equal(
            video.get_batch([3], crop=(5, 7, 20, 30), flip=True)[0], video[3][5:25, 36:6:-1]
        )
        with pytest.raises(vidprep.UsageError, match=r"rotate_90\.mp4: crop=101 does not fit"):
            video.get_batch([3], crop=101)


class Unseekable(io.RawIOBase):
    def __init__(self, data):
        self.read = io.BytesIO(data).read


class Stingy:
    """Gives a few bytes at a time, as a socket may."""

    def __init__(self, data):
        self._file = io.BytesIO(data)
        self.seek = self._file.seek

    def read(self, size):
        return self._file.read(min(size, 999))


@pytest.mark.parametrize("wrap", [bytes, bytearray, io.BytesIO, Unseekable, Stingy])
def test_bytes_and_file_objects_open_and_pickle(path, wrap):
    video = pickle.loads(pickle.dumps(vidprep.open(wrap(path.read_bytes()), size=60)))
    assert (numbers_in(video[[99, 4]]), video.height) == ([99, 4], 60)


def test_a_file_may_be_closed_once_it_is_opened(path):
    with open(path, "rb") as file:
        video = vidprep.open(file)
    assert numbers_in(video[[50]]) == [50]
    with open(path) as text, pytest.raises(vidprep.UsageError, match="'rb'"):
        vidprep.open(text)


def test_the_matrix_of_untagged_video_can_be_stated(hard_input, tmp_path):
    def error(path, **options):
        return np.abs(patch_colours(vidprep.open(path, **options)[0]) - PATCHES).max()

    untagged = hard_input("colour_untagged_hd.mp4")
    assert error(untagged, untagged_matrix="bt709") <= 4 < error(untagged, untagged_matrix="bt601")
    (tagged,) = vidprep.api.transcode(untagged, tmp_path)
    assert error(tagged.output, untagged_matrix="bt601") <= 4


@pytest.mark.parametrize("flip", [False, True])
def test_every_width_is_converted_up_to_its_last_column(path, flip):
    for width in range(16, 50):
        with vidprep.open(path, size=(24, width)) as video:
            wanted = video[3][:, :: -1 if flip else 1]
            assert (
                np.abs(
                    wanted
                    - 255 * vidprep.open(path, size=(24, width), dtype="float32")[3][:, :: -1 if flip else 1]
                )
                .mean(axis=(0, 2))
                .max()
                < 25
            )
            assert np.array_equal(video.get_batch([3], flip=flip)[0], wanted)
            assert np.array_equal(
                video.get_batch([3], flip=flip, channels_first=True)[0].transpose(1, 2, 0), wanted
            )
