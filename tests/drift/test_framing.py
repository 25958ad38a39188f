"""What a model is fed of an output must be the same part of the picture as it is fed of the source."""

import numpy as np
import pytest

import vidprep
from tests.clips import encode
from vidprep import api
from vidprep.drift.framing import centre_squares, model_input, unpadded
from vidprep.encode.library import load_profile
from vidprep.encode.picture import plan_picture
from vidprep.read.video import index_behind


def blob_position(frame):
    weights = np.clip(frame[..., 1] - 40.0, 0, None)
    return np.array([np.average(each, weights=weights) for each in np.indices(weights.shape)]) + 0.5


@pytest.mark.parametrize(
    ("size", "arguments", "overrides"),
    [
        ((640, 360), (), {"short_side": 130}),
        ((360, 640), (), {"short_side": 106}),
        ((321, 241), ("-pix_fmt", "yuv444p"), {}),
        ((640, 360), (), {"size": "150x200"}),
        ((640, 360), (), {"size": "300x102"}),
        ((640, 360), (), {"size": "202x202", "fit": "pad"}),
        ((360, 288), ("-vf", "setsar=16/11"), {"short_side": 150}),
    ],
)
def test_a_mark_lies_at_the_same_place_in_both(tmp_path, size, arguments, overrides):
    rows, columns = np.indices(size[::-1])
    blob = 255 * np.exp(-((rows - size[1] / 2 - 55) ** 2 + (columns - size[0] / 2 + 70) ** 2) / 200)
    pictures = np.broadcast_to(blob[None, ..., None], (2, *blob.shape, 3)).astype(np.uint8)
    source = encode(tmp_path / "source.mp4", pictures, "-crf", 1, *arguments)
    overrides = {**overrides, "crf": 1}
    (made,) = api.transcode(source, tmp_path / "out", overrides=overrides)
    with vidprep.open(source) as before, vidprep.open(made.output) as after:
        look = index_behind(before).info.appearance
        picture = plan_picture(load_profile("train-short-gop", overrides), look)
        frames = before[0], unpadded(after[0], picture)
    fed = [model_input(*each, 224) for each in zip(frames, centre_squares(look, picture), strict=True)]
    assert blob_position(fed[1]) == pytest.approx(blob_position(fed[0]), abs=0.1)
    if "size" not in overrides:  # then it is the centre crop of training
        scale = 224 / min(look.square_size)
        wanted = 112 + scale * np.array([55.5, -69.5 * look.pixel_aspect], float)
        assert blob_position(fed[0]) == pytest.approx(wanted.astype(float), abs=0.7)
