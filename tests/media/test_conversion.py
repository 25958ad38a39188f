"""Unresized pixels are the same with the C extension as without it, where libswscale and NumPy convert."""

import itertools
import platform
import random

import numpy as np
import pytest

import vidprep
from tests.clips import linear_frames, make_clip
from vidprep.media import pixels, resample
from vidprep.media.decode import DecodedFrame, plane_bytes
from vidprep.media.format import Appearance
from vidprep.media.geometry import View

FORMATS = [
    *("yuv420p", "yuvj420p", "yuv422p", "yuv444p", "yuvj444p", "yuv411p", "yuva420p", "yuva444p", "nv12"),
    *("yuv420p10le", "yuv422p10le", "yuv444p10le", "yuv420p12le", "yuva444p10le", "yuv444p16le"),
    *("yuv420p10be", "gray", "gray16le", "gbrp", "bgr0"),
]


def noise(dice, width, height, pixel_format):
    """Over all the levels that the format has, so much of it is out of gamut."""
    frame, samples = DecodedFrame(width, height, pixel_format), np.random.default_rng(dice.getrandbits(32))
    bit_depth = frame.format.components[0].bits
    for plane in frame.planes:
        memory = plane_bytes(plane).view("u1" if bit_depth == 8 else ">u2" if "be" in pixel_format else "<u2")
        memory[:] = samples.integers(0, 2**bit_depth, len(memory))
    return frame


@pytest.mark.parametrize("pixel_format", FORMATS)
@pytest.mark.parametrize("dtype", pixels.DTYPES)
def test_the_extension_changes_no_unresized_pixel(monkeypatch, pixel_format, dtype):
    if dtype == "uint8" and platform.machine() != "x86_64":
        pytest.skip("libswscale rounds differently on other CPUs")
    dice = random.Random(pixel_format)
    ranges = [True] if "yuvj" in pixel_format else [False, True]
    for matrix, full_range in itertools.product([1, 4, 5, 7, 9], ranges):
        # Below 16 columns, PyAV 19's libswscale takes a scalar path that rounds differently.
        width, height = dice.randint(16, 150), dice.choice([8, 18, 19])
        frame = noise(dice, width, height, pixel_format)
        look = Appearance(width, height, pixel_format, 8, "", matrix, full_range, primaries=2, transfer=2)
        top, left = dice.randrange(4), dice.choice([0, dice.randrange(width)])
        view = View(
            (0, 0, height, width), (height, width), (top, left, height - top, width - left), dtype=dtype
        )
        compiled = pixels.Converter(look, view)(frame)
        with monkeypatch.context() as patch:
            patch.setattr(resample, "KERNELS", None)
            assert np.array_equal(compiled, pixels.Converter(look, view)(frame)), (look, view)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="libswscale rounds differently on other CPUs")
@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv420p10le"])
@pytest.mark.parametrize("siting", ["left", "center", "topleft", "bottom"])
def test_nor_with_any_chroma_siting(tmp_path, pixel_format, siting):
    encoding = ["-c:v", "libx264", "-pix_fmt", pixel_format, "-chroma_sample_location", siting]
    path = make_clip(tmp_path / "a.mp4", "-vf", "noise=alls=60", *encoding, frames=1)
    video, frame = vidprep.open(path), next(linear_frames(path))
    assert np.array_equal(video[0], pixels._to_uint8(frame, 160, 120, *video._convert.colour_of(frame)))
