"""Colour, precision and orientation, against known values and the ffmpeg command."""

import warnings

import numpy as np
import pytest

import vidprep
from tests.clips import PATCHES, ffmpeg, ffmpeg_decode, linear_frames, make_clip, make_patches, patch_colours
from tests.hard_inputs import HARD_INPUTS
from vidprep.media.decode import frame_checksum
from vidprep.media.pixels import rescale

SIZES = [None, (60, 80), (45, 67), (240, 320)]
DTYPES = ["uint8", "uint16", "float32"]


def assert_patches(path):
    for size in SIZES:
        for dtype in DTYPES:
            frame = vidprep.open(path, size=size, dtype=dtype)[-1]
            assert frame.dtype == dtype
            np.testing.assert_allclose(patch_colours(frame), PATCHES, atol=4, err_msg=f"{size} {dtype}")


@pytest.mark.filterwarnings("ignore:.*colour transfer")
@pytest.mark.parametrize("name", [name for name, each in HARD_INPUTS.items() if each.patches])
def test_colours_are_right_at_any_size_and_depth(hard_input, name):
    assert_patches(hard_input(name))


@pytest.mark.parametrize(
    ("name", "encoder", "matrix", "levels", "pixel_format"),
    [
        ("a.mkv", "ffv1", "bt709", "pc", "yuv420p"),  # only the container has the tags
        ("a.mkv", "ffv1", "bt709", "tv", "yuv422p10le"),
        ("a.mkv", "ffv1", "bt2020nc", "tv", "yuv420p12le"),
        ("a.mkv", "ffv1", "smpte240m", "pc", "yuv444p16le"),
        ("a.mkv", "ffv1", "fcc", "tv", "yuv411p"),
        ("a.mkv", "ffv1", "bt709", "tv", "yuva420p"),
        ("a.webm", "libvpx", "bt470bg", "tv", "yuv420p"),
        ("a.mov", "prores", "bt709", "tv", "yuv422p10le"),
        ("a.mov", "rawvideo", "bt470bg", "tv", "uyvy422"),
        ("a.avi", "mjpeg", "bt470bg", "pc", "yuvj422p"),
        ("a.mp4", "libsvtav1", "bt709", "pc", "yuv420p10le"),
    ],
)
def test_colours_are_right_in_other_formats(tmp_path, name, encoder, matrix, levels, pixel_format):
    convert = f"scale=out_color_matrix={matrix}:out_range={levels},format={pixel_format}"
    assert_patches(make_patches(tmp_path / name, "-c:v", encoder, "-vf", convert))


@pytest.mark.parametrize(
    ("name", "encoder", "pixel_format"),
    [
        ("a.mp4", "libx264rgb", "rgb24"),
        ("a.mkv", "ffv1", "gbrp10le"),
        ("a.mkv", "ffv1", "bgra"),
        ("a.mov", "png", "rgb48be"),
        ("a.mov", "qtrle", "rgb24"),
        ("a.avi", "rawvideo", "bgr24"),
    ],
)
def test_rgb_video_keeps_its_colours(tmp_path, name, encoder, pixel_format):
    assert_patches(make_patches(tmp_path / name, "-c:v", encoder, "-pix_fmt", pixel_format))


def test_a_palette_is_applied(tmp_path):
    palette = "split[a][b];[a]palettegen[p];[b][p]paletteuse"
    assert_patches(make_patches(tmp_path / "a.mov", "-c:v", "png", "-vf", palette, "-pix_fmt", "pal8"))


def ramp(path, pixel_format, levels, samples):
    """A lossless grey picture of two equal rows."""
    planes = [np.tile(samples, 2)]
    if pixel_format.startswith("yuv"):
        planes.append(np.full((4 if "444" in pixel_format else 1) * len(samples), 512))
    source = ["-f", "rawvideo", "-pix_fmt", pixel_format, "-color_range", levels, "-s", f"{len(samples)}x2"]
    ffmpeg(
        *source,
        "-i",
        "-",
        "-c:v",
        "ffv1",
        "-color_range",
        levels,
        path,
        stdin=np.concatenate(planes).astype("<u2").tobytes(),
    )
    return path


@pytest.mark.parametrize(
    ("pixel_format", "levels", "black", "white"),
    [
        ("yuv444p10le", "tv", 64, 940),
        ("yuv444p10le", "pc", 0, 1023),
        ("yuv420p10le", "pc", 0, 1023),
        ("gray10le", "pc", 0, 1023),
        ("gray12le", "pc", 0, 4095),
        ("gray16le", "pc", 0, 65535),
    ],
)
def test_deep_types_keep_every_level(tmp_path, pixel_format, levels, black, white):
    samples = np.linspace(black, white, min(white - black + 1, 4096)).round()
    path = ramp(tmp_path / "ramp.mkv", pixel_format, levels, samples)
    expected = np.broadcast_to(((samples - black) / (white - black))[:, None], (2, len(samples), 3))
    np.testing.assert_allclose(vidprep.open(path, dtype="float32")[0], expected, rtol=0, atol=1e-6)
    np.testing.assert_allclose(vidprep.open(path, dtype="uint16")[0], expected * 65535, rtol=0, atol=0.51)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*grey is reduced to 8 bits")
        np.testing.assert_allclose(vidprep.open(path)[0], expected * 255, rtol=0, atol=1.5)


def test_eight_bit_grey_spans_black_to_white_in_every_type(tmp_path):
    path = tmp_path / "grey.mkv"
    ffmpeg(
        "-f",
        "rawvideo",
        "-pix_fmt",
        "gray",
        "-s",
        "256x2",
        "-i",
        "-",
        "-c:v",
        "ffv1",
        path,
        stdin=bytes(range(256)) * 2,
    )
    assert vidprep.open(path)[0][0, :, 1].tolist() == list(range(256))
    assert vidprep.open(path, dtype="uint16")[0][0, :, 1].tolist() == list(range(0, 65536, 257))


def test_hdr_in_a_deep_type_keeps_its_code_values_and_needs_no_warning(hard_input):
    path = hard_input("hdr_pq_10bit.mp4")
    expected = patch_colours(
        ffmpeg_decode(path, (160, 120), "-vf", "scale=flags=accurate_rnd+full_chroma_int")[0]
    )
    np.testing.assert_allclose(patch_colours(vidprep.open(path, dtype="uint16")[0]), expected, atol=1.5)


@pytest.mark.parametrize(
    "flip", [(), ("-display_hflip",), ("-display_vflip",)], ids=["plain", "hflip", "vflip"]
)
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_every_orientation_matches_the_ffmpeg_command(hard_input, tmp_path, degrees, flip):
    path = tmp_path / "turned.mp4"
    ffmpeg("-display_rotation", degrees, *flip, "-i", hard_input("single_frame.mp4"), "-c", "copy", path)
    size = (120, 160) if degrees % 180 else (160, 120)
    assert np.abs(vidprep.open(path)[:].astype(int) - ffmpeg_decode(path, size)).mean() < 0.5


def test_an_odd_angle_is_ignored_with_a_warning(hard_input, tmp_path):
    ffmpeg("-display_rotation", 30, "-i", hard_input("single_frame.mp4"), "-c", "copy", tmp_path / "a.mp4")
    with pytest.warns(vidprep.VidprepWarning, match="rotation by 30 degrees"):
        frame = vidprep.open(tmp_path / "a.mp4")[0]
    assert np.array_equal(frame, vidprep.open(hard_input("single_frame.mp4"))[0])


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("name", ["baseline_cfr.mp4", "rotate_90.mp4", "clean_aperture_crop.mov"])
def test_resizing_matches_the_ffmpeg_command(hard_input, name, dtype):
    ours = vidprep.open(hard_input(name), size=(54, 72), dtype=dtype)[:2] * (
        255.0 if dtype == "float32" else 1.0
    )
    scale = "scale=72:54:flags=bilinear+accurate_rnd+full_chroma_int"
    assert np.abs(ours - ffmpeg_decode(hard_input(name), (72, 54), "-vf", scale, "-frames:v", 2)).mean() < 2.5


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv422p10le", "gray", "gray16le", "bgra", "nv12"])
def test_a_checksum_covers_the_last_visible_sample_and_no_padding(tmp_path, pixel_format):
    path = make_clip(tmp_path / "a.mkv", "-c:v", "ffv1", frames=1, size=(50, 20))
    frame = rescale(next(linear_frames(path)), 50, 20, pixel_format)
    plane, before = frame.planes[-1], frame_checksum(frame)
    rows = np.frombuffer(plane, np.uint8).reshape(plane.height, -1)
    visible = {"yuv420p": 25, "yuv422p10le": 50, "gray": 50, "gray16le": 100, "bgra": 200, "nv12": 50}[
        pixel_format
    ]
    rows[:, visible:] ^= 1
    assert frame_checksum(frame) == before
    rows[-1, visible - 1] ^= 1
    assert frame_checksum(frame) != before
