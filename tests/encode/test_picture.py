from fractions import Fraction

import pytest

from vidprep.encode.library import load_profile
from vidprep.encode.picture import picture_filters, plan_picture
from vidprep.media.format import Appearance


def source(width, height, **more):
    plain = {"pixel_format": "yuv420p", "bit_depth": 8, "chroma": "420", "matrix": 1, "full_range": False}
    return Appearance(width, height, **{**plain, "primaries": 1, "transfer": 1, **more})


@pytest.mark.parametrize(
    ("look", "changes", "size", "scaled_size"),
    [
        (source(1280, 720), {"short_side": 256}, (456, 256), (456, 256)),
        (source(1280, 720, quarter_turns=1), {"short_side": 360}, (360, 640), (360, 640)),
        (source(320, 192), {"short_side": 256}, (320, 192), (320, 192)),
        (source(161, 121), {}, (160, 120), (161, 121)),
        (source(720, 576, pixel_aspect=Fraction(64, 45)), {}, (1024, 576), (1024, 576)),
        (source(1280, 720), {"size": 224}, (224, 224), (398, 224)),
        (source(1280, 720), {"size": 224, "fit": "pad"}, (224, 224), (224, 126)),
        (source(160, 120), {"size": "640x480"}, (640, 480), (640, 480)),
    ],
)
def test_sizes(look, changes, size, scaled_size):
    picture = plan_picture(load_profile("train-short-gop", changes), look)
    assert (picture.size, picture.scaled_size, picture.pixel_aspect) == (size, scaled_size, 1)


@pytest.mark.parametrize(
    ("name", "pixel_format", "tone_mapped"),
    [
        ("train-short-gop", "yuv420p", True),
        ("train-10bit", "yuv420p10le", False),
        ("archive-av1", "yuv420p10le", False),
        ("lossless", "yuv444p12le", False),
    ],
)
def test_hdr_is_tone_mapped_only_where_8_bits_are_left(name, pixel_format, tone_mapped):
    hdr = source(64, 64, bit_depth=12, chroma="444", matrix=9, primaries=9, transfer=16)
    picture = plan_picture(load_profile(name), hdr)
    assert (picture.pixel_format, picture.tone_mapped) == (pixel_format, tone_mapped)
    assert (picture.matrix, picture.primaries, picture.transfer) == ((1, 1, 1) if tone_mapped else (9, 9, 16))


def test_the_scaler_is_a_setting_only_where_it_is_not_the_default():
    look, usual = source(1280, 720), load_profile("train-short-gop", {"scaler": "bicubic"})
    sharp = load_profile("train-short-gop", {"scaler": "lanczos"})
    assert "scaler" not in usual.settings()
    assert sharp.settings()["scaler"] == "lanczos"
    filters = dict(picture_filters(look, plan_picture(sharp, look), piped=False))
    assert filters["scale"]["flags"].startswith("lanczos+")
