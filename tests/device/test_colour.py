"""The conversion kernel against the CPU's reader. 10-bit clips are HEVC, which GPUs decode."""

import numpy as np
import pytest
import torch

import vidprep
from tests.clips import PATCHES, make_clip, make_patches, patch_colours
from vidprep.media import demux
from vidprep.media.geometry import Crop
from vidprep.read.video import read_crops

WHITE = {"uint8": 255, "uint16": 65535, "float32": 1}
HEVC = ("-c:v", "libx265", "-preset", "ultrafast", "-crf", 4, "-x265-params", "log-level=none")


def on_gpu(path, **options):
    return vidprep.open(path, device="cuda", fallback=False, **options)


def error(path, read=lambda video: video[[1, 0]], **options):
    """Each sample's, in levels of 8 bits."""
    got, wanted = read(on_gpu(path, **options)).cpu().numpy(), read(vidprep.open(path, **options))
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    return np.abs(got.astype(float) - wanted) * 255 / WHITE[wanted.dtype.name]


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv420p10le"])
@pytest.mark.parametrize("colour_range", ["tv", "pc"])
@pytest.mark.parametrize("matrix", ["bt709", "smpte170m", "bt470bg", "fcc", "smpte240m", "bt2020nc"])
def test_each_matrix_range_and_depth(tmp_path, matrix, colour_range, pixel_format):
    scale = f"scale=out_color_matrix={matrix}:out_range={colour_range},format={pixel_format}"
    arguments = ("-vf", scale, "-colorspace", matrix, "-color_range", colour_range)
    arguments += HEVC if "10" in pixel_format else ()
    patches = make_patches(tmp_path / "a.mp4", *arguments, size=(160, 144))
    clip = make_clip(tmp_path / "b.mp4", *arguments, frames=2, size=(160, 144))
    for dtype in WHITE:
        frame = on_gpu(patches, dtype=dtype)[0].cpu().numpy()
        assert np.abs(patch_colours(frame) - PATCHES).max() <= 2.5
        assert error(clip, dtype=dtype).mean() < (1.2 if dtype == "uint8" else 0.05)


def test_untagged_high_definition_is_bt709_unless_told(tmp_path):
    path = make_patches(
        tmp_path / "a.mp4",
        "-vf",
        "scale=out_color_matrix=bt709,setparams=colorspace=unknown",
        size=(1280, 64),
    )
    assert np.abs(patch_colours(on_gpu(path)[0].cpu().numpy()) - PATCHES).max() <= 2.5
    assert np.abs(patch_colours(on_gpu(path, untagged_matrix="bt601")[0].cpu().numpy()) - PATCHES).max() > 8


@pytest.mark.parametrize("options", [{}, {"size": 50}, {"size": (200, 90), "crop": (3, 4, 60, 70)}])
@pytest.mark.parametrize(
    "name", ["rotate_90.mp4", "mirror_hflip.mp4", "sar_4_3_rotate_90.mp4", "width_166.mp4"]
)
def test_each_geometry(hard_input, name, options):
    def reading(size):
        return lambda video: video.get_batch(
            [5], crop=(2, 1, 40, 33), size=size, flip=True, channels_first=True
        )

    assert error(hard_input(name), dtype="float32", **options).mean() < 1
    for size in (None, (17, 64)):
        assert error(hard_input(name), reading(size), **options).mean() < 1.5


@pytest.mark.parametrize("size", [(224, 224), (31, 9), (1, 1), (70, 300)])
def test_a_resized_crop_is_torchs_of_the_whole_frame(hard_input, size):
    video = on_gpu(hard_input("baseline_cfr.mp4"), dtype="float32")
    part = video.get_batch([3], channels_first=True)[..., 11:81, 5:156].cpu()
    wanted = torch.nn.functional.interpolate(part, size, mode="bilinear", antialias=True)
    got = video.get_batch([3], crop=(11, 5, 70, 151), size=size, channels_first=True).cpu()
    assert (got - wanted).abs().max() < 1e-4


def test_crops_go_into_any_layout_and_nowhere_else(hard_input, gpu):
    video, numbers = on_gpu(hard_input("baseline_cfr.mp4")), [7, 30, *[7] * 40]
    packed = torch.zeros(42, 22, 32, 3, dtype=torch.uint8, device=gpu.device)
    planar = torch.zeros(42, 3, 20, 30, dtype=torch.uint8, device=gpu.device)
    crop = Crop((4, 6, 90, 100), (20, 30), flip=True)
    read_crops(video, numbers, [(crop, packed[:, 1:-1, 1:-1]), (crop, planar.permute(0, 2, 3, 1))])
    wanted = video.get_batch([7, 30], crop=crop.box, size=crop.size, flip=True)[[0, 1, *[0] * 40]]
    assert torch.equal(packed, torch.nn.functional.pad(wanted, (0, 0, 1, 1, 1, 1)))
    assert torch.equal(planar.permute(0, 2, 3, 1), wanted)
    with pytest.raises(vidprep.UsageError, match=r"uint8 tensor of shape \(1, 120, 160, 3\)"):
        video.get_batch([0], out=packed)


def test_a_containers_crop(hard_input, monkeypatch):
    monkeypatch.setitem(demux._CROP_READERS, "mov", lambda *arguments: (9, 4, 140, 100))
    assert vidprep.open(hard_input("rotate_90.mp4")).shape[1:3] == (140, 100)
    assert error(hard_input("rotate_90.mp4"), size=70).mean() < 1.5
