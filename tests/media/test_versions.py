"""Where PyAV 15 would differ from later versions. CI runs these on each."""

import numpy as np
import pytest

import vidprep
from tests.clips import make_clip, numbers_in
from tests.read.exactness import linear_frames
from vidprep.media import quality, versions
from vidprep.media.decode import DecodedFrame, plane_rows
from vidprep.media.pixels import rescale


@pytest.mark.parametrize(("name", "codec"), [("a.flv", "libx264"), ("a.mpg", "mpeg2video")])
def test_streams_that_no_header_announces(tmp_path, name, codec):
    path = make_clip(tmp_path / name, "-c:v", codec, "-q:v", 2, frames=5)
    for _ in range(5):  # freeing stray memory does not always crash
        assert numbers_in(vidprep.open(path)[:]) == [0, 1, 2, 3, 4]


def test_pyav_15_is_refused_with_an_ffmpeg_whose_structures_are_unknown():
    for libavcodec in ((60, 31, 102), (61, 3, 100), (63, 1, 100)):
        with pytest.raises(vidprep.VidprepError, match=r"FFmpeg 7\.1 to 8"):
            versions.require_known_build("15.1.0", libavcodec, "cpython")
        versions.require_known_build("19.1.0", libavcodec, "cpython")
    for libavcodec in ((61, 19, 101), (62, 11, 100)):
        versions.require_known_build("15.1.0", libavcodec, "cpython")


def test_the_matrix_is_used_even_if_it_is_the_frames_own():
    frame = DecodedFrame(32, 32, "yuv444p")
    frame.colorspace, frame.color_range = 1, 1
    for plane, level in zip(frame.planes, (63, 102, 240), strict=True):  # red in BT.709
        plane_rows(plane)[:] = level
    pixels = rescale(frame, 32, 32, "rgb24", src_colorspace=1, src_color_range=1).to_ndarray()
    assert np.abs(pixels - np.array([255, 0, 0])).max() <= 1


@pytest.mark.skipif(not quality.HAS_VMAF, reason="needs both")
@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv420p10le"])
def test_the_ffmpeg_program_gives_the_filters_vmaf(tmp_path, monkeypatch, pixel_format):
    paths = [
        make_clip(tmp_path / f"{crf}.mp4", "-crf", crf, "-pix_fmt", pixel_format, frames=3) for crf in (45, 5)
    ]

    def scores():
        return quality.score_frames(zip(*map(linear_frames, paths), strict=True), 2, box=(3, 5, 101, 77))

    expected = scores()
    monkeypatch.setattr(quality, "HAS_VMAF", False)
    assert 0 < expected.vmaf[0] < 95
    assert scores().vmaf == pytest.approx(expected.vmaf, abs=0.01)
