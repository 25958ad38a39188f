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
