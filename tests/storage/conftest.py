import pytest

import vidprep
from tests.clips import ffmpeg, make_clip


@pytest.fixture(scope="package")
def minute(tmp_path_factory):
    """A prepared video of 1,800 frames and the size of a real one. Frame N shows N modulo 90."""
    folder = tmp_path_factory.mktemp("minute")
    part = make_clip(folder / "part.mp4", "-vf", "noise=alls=12:allf=t", "-crf", 12, frames=90, rate=30)
    ffmpeg("-stream_loop", 19, "-i", part, "-c", "copy", folder / "minute.mp4")
    vidprep.api.transcode(folder / "minute.mp4", folder / "out", overrides={"preset": "superfast"})
    return folder / "out" / "minute.mp4"


@pytest.fixture(scope="package")
def twins(tmp_path_factory):
    """Two videos with no index and of one size, which show frames from 0 and from 300."""
    folder = tmp_path_factory.mktemp("twins")
    options = ("-vf", "noise=alls=20:allf=t", "-crf", 12, "-g", 10)
    clips = [make_clip(folder / f"{n}.mp4", *options, frames=60, first=n).read_bytes() for n in (0, 300)]
    size = max(map(len, clips)) + 8
    return [
        each + (size - len(each)).to_bytes(4) + b"free".ljust(size - len(each) - 4, b"\0") for each in clips
    ]
