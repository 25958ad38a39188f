import shutil

import av
import pytest

import vidprep
from tests.clicks import CLICKS, clicks_in, make_clicks
from tests.clips import ffmpeg
from vidprep import api
from vidprep.cli.app import app


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return make_clicks(tmp_path_factory.mktemp("clicks") / "aac.mp4", "-c:a", "aac")


def test_clips_keep_their_sound_in_step_through_gaps_and_restarts(source, tmp_path):
    raw = shutil.copytree(source.parent, tmp_path / "raw")
    loss = "aselect='not(between(t,0.9,0.94))'"
    ffmpeg("-i", source, "-c:v", "copy", "-af", loss, "-c:a", "pcm_s16le", raw / "gap.mkv")
    (raw / "joined.ts").write_bytes(ffmpeg("-i", source, "-c", "copy", "-f", "mpegts", "-") * 2)
    results = api.transcode(raw, tmp_path / "out", profile="train-audio", segment="40f", jobs=1)
    assert [len(each.outputs) for each in results] == [2, 2, 4]
    for output in (output for each in results for output in each.outputs):
        with vidprep.open(output) as video:
            sound, first = video.get_audio(), video.source_frames[0]
            assert (video.audio_rate, len(sound), video._index.audio() is None) == (16000, 1, False)
            assert 0.6 < sound.max() < 0.9  # the mean of the channels
            times = [each - first / 25 for each in (*CLICKS, *CLICKS + 3)]
            expected = [each for each in times if 0 < each < video.duration]
            assert clicks_in(sound) == pytest.approx(expected, abs=0.001), output


def test_a_gap_after_the_first_packet_or_in_several_tracks_is_kept(source, tmp_path):
    for name, tracks, lost in (("first", (), "n,1,2"), ("several", ("-map", 0, "-map", "0:a"), "t,0.9,0.94")):
        sound = ("-af", f"aselect='not(between({lost}))'", "-c:a", "pcm_s16le")
        ffmpeg("-i", source, *tracks, "-c:v", "copy", *sound, tmp_path / f"{name}.mkv")
    for result in api.transcode(tmp_path, tmp_path / "out", profile="train-audio", jobs=1):
        assert clicks_in(vidprep.open(result.output).get_audio()) == pytest.approx(CLICKS, abs=0.0015)


@pytest.mark.parametrize("audio", ["aac", "keep"])
def test_tracks_that_are_empty_or_have_no_decoder_are_left_out(audio, source, tmp_path):
    def without_first_track(*tracks):
        data = ffmpeg("-i", source, *tracks, "-c", "copy", "-f", "mpegts", "-")
        packets = (data[at : at + 188] for at in range(0, len(data), 188))
        return b"".join(each for each in packets if int.from_bytes(each[1:3]) & 0x1FFF != 0x101)

    both, spatial = ("-map", 0, "-map", "0:a"), tmp_path / "b.mov"
    (tmp_path / "a.ts").write_bytes(without_first_track(*both))
    ffmpeg("-i", source, *both, "-c", "copy", "-c:a:1", "pcm_s16le", spatial)
    spatial.write_bytes(spatial.read_bytes().replace(b"sowt", b"apac"))  # as iPhones record
    (tmp_path / "c.ts").write_bytes(without_first_track())
    *heard, mute = api.transcode(tmp_path, tmp_path / "out", overrides={"audio": audio}, jobs=1)
    for path in (path for each in heard for path in (each.input, each.output)):
        assert clicks_in(vidprep.open(path).get_audio(rate=16000)) == pytest.approx(CLICKS, abs=0.001)
    assert not vidprep.open(mute.output).has_audio
    assert all("has no decoder is left out" in each.warnings[-1] for each in (*heard, mute))


def test_sound_that_starts_after_ffmpegs_probe_is_kept(tmp_path):
    late = make_clicks(
        tmp_path / "late.ts", "-af", "aselect='gt(t,11)'", "-c:a", "aac", rate=8000, seconds=12
    )
    (result,) = api.transcode(late, tmp_path / "out", profile="train-audio", jobs=1)
    for path in (late, result.output):
        assert clicks_in(vidprep.open(path).get_audio(rate=16000)) == pytest.approx([11.25, 11.75], abs=0.001)


def test_sound_whose_rate_changes_is_converted(source, tmp_path):
    parts = (
        ffmpeg("-i", source, "-c:v", "copy", "-c:a", "aac", "-ar", rate, "-f", "mpegts", "-")
        for rate in (44100, 32000)
    )
    (tmp_path / "joined.ts").write_bytes(b"".join(parts))
    (result,) = api.transcode(tmp_path / "joined.ts", tmp_path / "out", profile="train-audio", jobs=1)
    clicks = clicks_in(vidprep.open(result.output).get_audio())
    assert clicks == pytest.approx([*CLICKS, *CLICKS + 3], abs=0.1)  # as ffmpeg repairs the clock


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"audio": "keep", "audio_rate": "22.05kHz", "container": "mkv"}, ("flac", 22050, 2)),
        ({"audio": "opus", "audio_channels": "mono"}, ("opus", 48000, 1)),
    ],
)
def test_a_profile_sets_the_rate_and_the_channels(overrides, expected, source, tmp_path):
    (result,) = api.transcode(source, tmp_path, overrides=overrides, jobs=1)
    with av.open(result.output) as container:
        context = container.streams.audio[0].codec_context
        assert (context.name, context.rate, context.channels) == expected
    assert clicks_in(vidprep.open(result.output).get_audio(rate=16000)) == pytest.approx(CLICKS, abs=0.001)


def test_the_keys_are_checked_and_change_no_other_profile():
    assert not {"audio_rate", "audio_channels"} & api.load_profile("share-h264").settings().keys()
    assert api.load_profile("train-audio", {"audio_rate": "source"}).audio_rate is None
    dropped = api.load_profile("train-audio", {"audio": "drop"})
    assert dropped.settings() == api.load_profile("train-short-gop").settings()
    with pytest.raises(vidprep.ProfileError, match="the nearest is 44100"):
        api.load_profile("train-audio", {"audio_rate": 44000})
    with pytest.warns(vidprep.VidprepWarning, match="do nothing while the sound is dropped"):
        api.load_profile("train-short-gop", {"audio_rate": 16000})


def test_the_command_says_once_that_it_drops_sound(source, tmp_path, capfd):
    copies = [str(shutil.copy(source, tmp_path / name)) for name in ("a.mp4", "b.mp4")]
    app(["transcode", *copies, "-o", str(tmp_path / "out"), "--jobs", "1"], standalone_mode=False)
    assert " ".join(capfd.readouterr().err.split()).count("its sound is dropped; --profile train-audio") == 1


def test_recommend_keeps_sound_when_asked_and_otherwise_warns(source):
    usual = api.recommend(audio=True, random_access=True)
    assert (usual.profile, usual.overrides) == ("train-audio", {})
    small = api.recommend(audio=True, random_access=True, storage_bound=True, gpu="L4")
    assert small.codec != "h264"
    assert api.load_profile(small.profile, small.overrides).audio_rate == 16000
    assert any("--audio keeps it" in each for each in api.recommend(source, random_access=True).warnings)
