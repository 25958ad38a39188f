import imageio_ffmpeg
import pytest

from tests.cli_runs import script
from vidprep.encode.library import load_profile
from vidprep.encode.program import find_ffmpeg, settle_encoder
from vidprep.errors import ProfileError, UsageError, VidprepWarning

BUNDLED = imageio_ffmpeg.get_ffmpeg_exe()
H264 = load_profile("train-short-gop")


@pytest.fixture
def on_path(tmp_path, monkeypatch):
    """Puts an ffmpeg on PATH whose answers pass through this filter."""
    monkeypatch.delenv("VIDPREP_FFMPEG", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    return lambda sed: str(script(tmp_path / "ffmpeg", f"{BUNDLED} \"$@\" | /bin/sed '{sed}'"))


def test_without_one_on_path_the_bundled_ffmpeg_serves(on_path):
    assert find_ffmpeg(None, H264).path == BUNDLED


def test_the_one_on_path_is_taken_only_for_what_it_can_do(on_path):
    path = on_path("/libx265/d; /zscale/d")
    assert find_ffmpeg(None, H264).path == path
    assert find_ffmpeg(None, H264, ["zscale"]).path == BUNDLED
    assert find_ffmpeg(None, load_profile("train-hevc")).path == BUNDLED


def test_an_old_one_is_passed_over_or_refused_if_named(on_path):
    path = on_path("s/^libavformat .*/libavformat 58. 76.100/")
    assert find_ffmpeg(None, H264).path == BUNDLED
    with pytest.raises(UsageError, match=r"older than 5\.1"):
        find_ffmpeg(path, H264)


def test_a_named_one_is_never_replaced(monkeypatch, tmp_path):
    monkeypatch.setenv("VIDPREP_FFMPEG", str(tmp_path / "missing"))
    with pytest.raises(UsageError, match="missing is no ffmpeg"):
        find_ffmpeg(None, H264)
    assert find_ffmpeg(BUNDLED, H264).path == BUNDLED


@pytest.mark.parametrize("name", ["train-short-gop", "train-hevc", "train-av1", "lossless"])
def test_an_option_that_the_encoder_would_ignore_is_refused(name):
    with pytest.raises(ProfileError, match=r"options: .*aq-mood"):
        settle_encoder(load_profile(name, {"options.aq-mood": 1}), None)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("train-short-gop", {"tune": "film", "deblock": "-1:-1"}),
        ("train-hevc", {"tune": "grain", "sao": 0}),
        ("train-av1", {"fast-decode": 1}),
        ("lossless", {"slices": 4}),
    ],
)
def test_real_options_are_taken(name, options):
    profile = load_profile(name, {"options": options})
    assert settle_encoder(profile, None)[0] == profile


def test_where_nvenc_does_not_start_auto_falls_back_and_nvenc_is_refused(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    with pytest.warns(VidprepWarning, match="auto chose libx264, not NVENC: .*h264_nvenc"):
        assert settle_encoder(load_profile(H264, {"encoder": "auto"}), None)[0].settings() == H264.settings()
    with pytest.raises(UsageError, match="h264_nvenc"):
        settle_encoder(load_profile(H264, {"encoder": "nvenc"}), None)
