import numpy as np
import pytest

import vidprep
from tests.clips import linear_frames, make_clip
from vidprep.media import pixels
from vidprep.media.direct import DirectConversion, Job, direct_conversion


@pytest.mark.parametrize("size", [None, (48, 64)])
@pytest.mark.parametrize("levels", ["tv", "pc"])
@pytest.mark.parametrize(("matrix", "pixel_format"), [("bt709", "yuv420p"), ("smpte170m", "yuv422p")])
def test_it_is_used_and_gives_the_bytes_of_pyavs_scaler(
    tmp_path, monkeypatch, matrix, pixel_format, levels, size
):
    tags = ("-colorspace", matrix, "-color_range", levels, "-pix_fmt", pixel_format)
    path = make_clip(tmp_path / "a.mp4", "-vf", "noise=alls=40", *tags, frames=3)
    done, convert = [], DirectConversion.__call__
    monkeypatch.setattr(DirectConversion, "__call__", lambda *given: done.append(convert(*given)) or done[-1])
    direct = vidprep.open(path, size=size)[:]
    assert done[-3:] == [True] * 3
    monkeypatch.setattr(DirectConversion, "__call__", lambda *given: False)
    np.testing.assert_array_equal(direct, vidprep.open(path, size=size)[:])


def test_it_is_not_used_where_its_bytes_would_differ():
    job = Job(64, 48, "yuv420p", 1, False, pixels._FLAGS)
    assert direct_conversion(job, pixels._by_pyav)
    assert not direct_conversion(job, lambda frame, job: pixels._by_pyav(frame, job._replace(colour_space=5)))
    assert not direct_conversion(job._replace(width=66), pixels._by_pyav)


@pytest.mark.filterwarnings("ignore:.*interlaced")
@pytest.mark.parametrize(
    "encoding",
    [("-flags", "+ildct+ilme"), ("-c:v", "amv", "-pix_fmt", "yuvj420p", "-vtag", "AMVF")],
    ids=["interlaced", "rows from the bottom up"],
)
def test_every_way_to_a_frame_gives_the_same_pixels(tmp_path, encoding):
    path = make_clip(tmp_path / "a.avi", "-c:v", "libx264", *encoding, frames=2, size=(480, 320))
    video, window = vidprep.open(path), (10, 20, 100, 100)
    wanted = video._convert(next(linear_frames(path)))
    np.testing.assert_array_equal(video[0], wanted)
    np.testing.assert_array_equal(video.get_batch([0], flip=True)[0], wanted[:, ::-1])
    np.testing.assert_array_equal(video.get_batch([0], channels_first=True)[0], wanted.transpose(2, 0, 1))
    np.testing.assert_array_equal(vidprep.open(path, crop=window)[0], wanted[10:110, 20:120])
