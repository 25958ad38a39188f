import json
import pickle
import shutil

import numpy as np
import pytest

import vidprep
from tests.clicks import CLICKS, clicks_in, ffmpeg_sound, make_clicks
from tests.clips import ffmpeg, linear_frames, make_clip
from tests.index import fuzzing
from vidprep.index.file_format import serialise
from vidprep.index.lookup import save_index
from vidprep.index.scan import scan_fully
from vidprep.read.audio import open_audio
from vidprep.storage.fingerprint import fingerprint
from vidprep.storage.source import LocalFile, MemoryBytes

VP8 = ("-c:v", "libvpx", "-deadline", "realtime")
LOSS = ("-af", "aselect='not(between(t,1.0,1.04))'")  # two packets
#: The arguments that remux or encode a file of PCM.
FILES = {
    "aac.mp4": ("-c:a", "aac", "-aac_pns", "0"),  # noise substitution is random
    "mp3.mp4": ("-c:a", "libmp3lame"),
    "opus.mp4": ("-c:a", "libopus"),
    "speech-opus.mp4": ("-c:a", "libopus", "-b:a", "16k", "-application", "voip"),
    "pcm.mov": ("-c:a", "pcm_s24le"),
    "aac.mkv": ("-c:a", "aac", "-aac_pns", "0"),
    "mp3.mkv": ("-c:a", "libmp3lame", "-b:a", "48k"),
    "opus.webm": (*VP8, "-c:a", "libopus"),
    "vorbis.webm": (*VP8, "-c:a", "libvorbis"),
    "aac.ts": ("-c:a", "aac", "-aac_pns", "0"),
    "mp3.ts": ("-c:a", "libmp3lame"),
    "late.mp4": ("-af", "aselect='gt(t,0.1)'", "-c:a", "aac", "-aac_pns", "0"),
    "gap.mp4": (*LOSS, "-c:a", "aac", "-aac_pns", "0"),
    "gap.mkv": (*LOSS, "-c:a", "pcm_s16le"),
    "gap.ts": (*LOSS, "-c:a", "libmp3lame"),
}


@pytest.fixture(scope="module")
def pcm(tmp_path_factory):
    return make_clicks(tmp_path_factory.mktemp("clicks") / "pcm.mkv", "-c:a", "pcm_s16le")


def converted(source, path, *arguments):
    ffmpeg("-i", source, *(() if "-c:v" in arguments else ("-c:v", "copy")), *arguments, path)
    return path


def indexed(path):
    source = LocalFile(path)
    save_index(scan_fully(source), source)
    return path


@pytest.mark.parametrize("name", FILES)
def test_sound_is_on_the_frames_clock_and_a_window_equals_a_whole_decode(name, pcm, tmp_path):
    path = indexed(converted(pcm, tmp_path / name, *FILES[name]))
    with vidprep.open(path) as video:
        rate, whole = video.audio_rate, video.get_audio()
        assert (whole.dtype, whole.shape) == (np.float32, (2, round(video.duration * rate)))
        assert clicks_in(whole, rate) == pytest.approx(CLICKS, abs=0.0015)
        truth = ffmpeg_sound(path, next(linear_frames(path)).time, rate)
        assert clicks_in(whole, rate) == pytest.approx(clicks_in(truth, rate), abs=0.0011)
        mono = video.get_audio(rate=16000, channels=1)
        assert clicks_in(mono) == pytest.approx(clicks_in(whole, rate), abs=0.0002)
        for first in np.random.default_rng(0).integers(0, 2 * 16000, 3):
            window = video.get_audio(first / rate, first / rate + 0.7)
            assert np.abs(window - whole[:, first:][:, : round(0.7 * rate)]).max() < 1e-4
            window = video.get_audio(first / 16000, first / 16000 + 0.7, rate=16000, channels=1)
            assert np.abs(window - mono[:, first : first + 11200]).max() < 1e-4


@pytest.mark.parametrize("name", ["a.wav", "a.mp3", "a.flac", "a.ogg", "a.opus", "a.m4a"])
def test_a_file_of_only_sound_gives_the_samples_that_ffmpeg_does(name, pcm, tmp_path):
    path = converted(pcm, tmp_path / name, "-vn")
    truth = np.frombuffer(ffmpeg("-i", path, "-f", "f32le", "-"), np.float32).reshape(-1, 2).T
    with open_audio(path.read_bytes()) as audio:
        whole = audio.read(audio.start_seconds, audio.end_seconds)
    assert 0 <= whole.shape[1] - truth.shape[1] < 1024 * (name == "a.m4a") + 1  # some trim AAC's last packet
    assert np.abs(whole[:, : truth.shape[1]] - truth).max() < 1e-4


def test_an_edit_list_hides_the_sound_before_the_cut(pcm, tmp_path):
    whole, cut = converted(pcm, tmp_path / "whole.mp4", "-c:a", "aac"), tmp_path / "cut.mp4"
    ffmpeg("-ss", 0.6, "-i", whole, "-c", "copy", cut)
    assert clicks_in(vidprep.open(cut).get_audio(rate=16000)) == pytest.approx(CLICKS[1:] - 0.6, abs=0.001)


def test_sound_follows_the_frames_across_a_restart_of_the_clock(pcm, tmp_path):
    video = vidprep.open(converted(pcm, tmp_path / "a.ts", "-c:a", "aac").read_bytes() * 2)
    expected = [*CLICKS, *CLICKS + video.timestamps[len(video) // 2]]
    assert clicks_in(video.get_audio(rate=16000)) == pytest.approx(expected, abs=0.001)


def test_timestamps_that_jitter_cause_no_seams_and_those_that_drift_are_followed(pcm, tmp_path):
    def retimed(name, expression):
        arguments = ("-c:a", "copy", "-bsf:a", f"setts=ts={expression}")
        return vidprep.open(converted(pcm, tmp_path / name, *arguments)).get_audio()

    jittered = retimed("jitter.mkv", r"TS+if(lt(N\,120)\,6*(mod(N+1\,3)-1))")
    assert np.array_equal(jittered, vidprep.open(pcm).get_audio())
    for factor in (0.998, 1.002):
        drifting = retimed("drift.mkv", f"TS*{factor}")
        assert clicks_in(drifting, 44100) == pytest.approx(CLICKS * factor, abs=0.002)


def test_a_window_reads_only_its_own_packets_and_opens_no_demuxer(tmp_path, monkeypatch):
    path = indexed(make_clicks(tmp_path / "long.mkv", "-c:a", "pcm_s16le", rate=8000, seconds=40))
    expected, sizes, read = vidprep.open(path.read_bytes()).get_audio(32.5, 33.5), [], LocalFile.read
    with vidprep.open(path) as video:
        monkeypatch.delattr("av.open")
        monkeypatch.setattr(
            LocalFile, "read", lambda self, at, size: sizes.append(size) or read(self, at, size)
        )
        assert np.array_equal(video.get_audio(32.5, 33.5), expected)  # across two pages of the index
    assert sum(sizes) < path.stat().st_size / 20


def test_channels_are_averaged_and_copied(tmp_path):
    left_only = make_clicks(tmp_path / "left.mov", "-af", "pan=stereo|c0=c0", "-c:a", "pcm_s16le", seconds=1)
    video = vidprep.open(left_only)
    assert video.get_audio(channels=1) == pytest.approx(video.get_audio().mean(0, keepdims=True), abs=1e-6)
    mono = vidprep.open(converted(left_only, tmp_path / "mono.mov", "-ac", 1, "-c:a", "pcm_s16le"))
    assert np.array_equal(mono.get_audio(channels=2), mono.get_audio().repeat(2, 0))


@pytest.mark.parametrize(("flags", "expected"), [(("0", "0"), 8000), (("0", "default"), 44100)])
def test_the_default_track_is_read_or_else_the_first(flags, expected, pcm, tmp_path):
    tracks = ("-map", 0, "-map", "0:a", "-c:a", "pcm_s16le", "-ar:a:0", 8000)
    marks = ("-disposition:a:0", flags[0], "-disposition:a:1", flags[1])
    assert vidprep.open(converted(pcm, tmp_path / "two.mkv", *tracks, *marks)).audio_rate == expected


def test_without_sound_there_is_an_error_or_silence(tmp_path):
    video = vidprep.open(make_clip(tmp_path / "mute.mp4", frames=25, size=(64, 48)))
    assert (video.has_audio, video.audio_rate) == (False, None)
    with pytest.raises(vidprep.NoAudioError, match=r"mute\.mp4: it has no sound"):
        video.get_audio()
    assert np.array_equal(video.get_audio(0, 0.5, rate=8000, missing="silence"), np.zeros((1, 4000)))


def test_bad_arguments_are_refused_and_the_end_is_padded(pcm):
    video = pickle.loads(pickle.dumps(vidprep.open(pcm)))
    for arguments in ({"rate": 16}, {"rate": True}, {"channels": 0}, {"end": "1"}, {"start": 2, "end": 1}):
        with pytest.raises(vidprep.UsageError):
            video.get_audio(**arguments)
    for start in (-1, 3.5):
        with pytest.raises(vidprep.FrameRangeError):
            video.get_audio(start, 4)
    window = video.get_audio(2.5, 4)
    assert (window.shape, window[:, :22050].any(), window[:, 22050:].any()) == ((2, 66150), True, False)


def test_sound_that_is_not_supported_fails_alone(pcm, tmp_path):
    video = vidprep.open(indexed(converted(pcm, tmp_path / "a.mkv", "-c:a", "adpcm_ms")))
    assert video.is_indexed
    with pytest.raises(vidprep.UnreadableVideoError, match="adpcm_ms, which is not supported"):
        video.get_audio()


def test_a_change_of_sample_rate_is_an_error(pcm, tmp_path):
    parts = (converted(pcm, tmp_path / f"{rate}.ts", "-c:a", "aac", "-ar", rate) for rate in (44100, 32000))
    with pytest.raises(vidprep.UnreadableVideoError, match="sample rate changes"):
        vidprep.open(b"".join(each.read_bytes() for each in parts)).get_audio()


def test_a_packet_that_does_not_decode_is_silent_and_warned_of(pcm, tmp_path):
    damage = ("-c:a", "aac", "-bsf:a", r"noise=amount=eq(n\,44)")
    with pytest.warns(vidprep.VidprepWarning, match="sound is damaged at 1.00 s"):
        sound = vidprep.open(converted(pcm, tmp_path / "a.mp4", *damage)).get_audio(rate=16000)
    assert clicks_in(sound) == pytest.approx(CLICKS, abs=0.001)


def test_sound_that_changed_since_it_was_indexed_is_refused(pcm, tmp_path):
    path = indexed(shutil.copy(pcm, tmp_path / "a.mkv"))
    with vidprep.open(path) as video, open(path, "r+b") as file:
        file.seek(video._index.audio().rows_for(44100, 44101)[0].offset_bytes)
        file.write(b"edited")
        file.flush()
        with pytest.raises(vidprep.StaleIndexError, match="has changed since it was indexed"):
            video.get_audio(1, 2)


def test_an_index_without_sound_or_with_a_newer_or_damaged_one_still_serves_it(pcm, tmp_path):
    path = indexed(shutil.copy(pcm, tmp_path / "a.mkv"))
    sidecar, source, expected = tmp_path / "a.mkv.vpidx", LocalFile(path), vidprep.open(pcm).get_audio()
    whole = sidecar.read_bytes()
    header, pages = fuzzing.unseal(whole)
    newer = fuzzing.seal(json.dumps(json.loads(header) | {"audio": {"version": 2}}).encode(), pages)
    for data in (serialise(scan_fully(source), fingerprint(source)), newer):
        sidecar.write_bytes(data)
        video = vidprep.open(path)
        assert np.array_equal(video.get_audio(), expected)
        assert video.is_indexed
    sidecar.write_bytes(b"damage" + whole[6:])
    with pytest.warns(vidprep.VidprepWarning, match="index is damaged"):
        assert np.array_equal(vidprep.open(path).get_audio(), expected)


def test_the_stored_sample_of_version_1_is_read(monkeypatch):
    monkeypatch.delattr("av.open")
    video = vidprep.open(MemoryBytes(fuzzing.AUDIO_SAMPLE.read_bytes(), "clicks.mp4"))
    assert clicks_in(video.get_audio()) == pytest.approx(CLICKS[:2], abs=0.001)
    assert fuzzing.check(fuzzing.corpus(None)[-1])
