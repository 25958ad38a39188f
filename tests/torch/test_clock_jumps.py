import pytest

from tests.clips import make_clip
from vidprep.errors import VidprepError, VidprepWarning
from vidprep.torch import VideoDataset


def jumping_clip(path, seconds):
    timing = ["-vf", f"settb=1/1000,setpts='N*40+gte(N,25)*{seconds}*1000'", "-enc_time_base", "1/1000"]
    return make_clip(path, *timing, "-fps_mode", "passthrough", size=(80, 48))


def test_a_jump_of_the_clock_does_not_take_every_clip(tmp_path):
    path = jumping_clip(tmp_path / "a.mkv", 3600)
    assert len(VideoDataset([path], pattern="frame", clips="1s")) == 2
    dataset = VideoDataset([path], pattern="clip:2@25fps", clips=20)
    with pytest.warns(VidprepWarning, match="frame 24 lasts 60.0 min"):
        clips = [dataset[item]["frames"].tolist() for item in range(20)]
    assert sum(second == first + 1 for first, second in clips) >= 19


def test_a_rate_warns_of_copies_and_refuses_too_many(tmp_path):
    path = jumping_clip(tmp_path / "a.mkv", 10**8)
    with pytest.raises(VidprepError, match="too many"):
        VideoDataset([path], pattern="fps:2")[0]
    with pytest.warns(VidprepWarning, match="uniform:N"):
        assert len(VideoDataset([path], pattern="fps:2,max=8")[0]["frames"]) == 8
