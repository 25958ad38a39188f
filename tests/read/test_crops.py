"""Crops against torch's antialiased resize of the reader's whole frames, which torchvision calls."""

import random

import numpy as np
import pytest

import vidprep
from tests.clips import ffmpeg, linear_frames, make_clip
from vidprep.media import demux, pixels, resample
from vidprep.read.cursor import Cursor
from vidprep.read.video import Crop, read_crops

LEAST_DB = 42
WHITE = {"uint8": 255, "uint16": 65535, "float32": 1}
MATRICES = ["bt709", "smpte170m", "bt470bg", "fcc", "smpte240m", "bt2020nc"]
PIXEL_FORMATS = ["yuv420p", "yuv420p", "yuv420p", "yuv422p", "yuv444p", "yuv420p10le", "gray", "bgr0"]


@pytest.fixture(params=["compiled", "general"])
def either_path(request, monkeypatch):
    if request.param == "general":
        monkeypatch.setattr(resample, "KERNELS", None)
    vidprep.read.view._shared_converter.cache_clear()
    yield
    vidprep.read.view._shared_converter.cache_clear()


@pytest.fixture(scope="module")
def cards(tmp_path_factory):
    """Saturated, noisy and lossless, which is the worst case: much of them lies outside the RGB gamut."""
    folder, dice, arguments = tmp_path_factory.mktemp("cards"), random.Random(0), []
    for number in range(24):
        width, height = dice.randrange(40, 300), dice.randrange(20, 100) * 2 + (number % 5 == 4)
        pixel_format = PIXEL_FORMATS[number % 8]
        tags = ["-colorspace", MATRICES[number % 6], "-color_range", ["tv", "pc"][number // 6 % 2]]
        arguments += [
            "-vf",
            f"scale={width}:{height},noise=alls=40:allf=t,format={pixel_format}",
            "-frames:v",
            2,
        ]
        arguments += ["-c:v", "ffv1", *tags * pixel_format.startswith("yuv"), folder / f"{number}.mkv"]
    ffmpeg("-f", "lavfi", "-i", "testsrc2", *arguments)
    return sorted(folder.iterdir())


@pytest.fixture(scope="module")
def orientations(tmp_path_factory):
    folder = tmp_path_factory.mktemp("orientations")
    clip = make_clip(folder / "clip.mp4", "-vf", "noise=alls=40", frames=2)
    paths = []
    for degrees in (0, 90, 180, 270):
        for flip in ([], ["-display_hflip"]):
            paths.append(folder / f"{degrees}{len(flip)}.mp4")
            ffmpeg("-display_rotation", degrees, *flip, "-i", clip, "-c", "copy", paths[-1])
    return paths


def random_box(dice, height, width):
    rows, columns = dice.randint(height // 3 + 1, height), dice.randint(width // 3 + 1, width)
    return dice.randint(0, height - rows), dice.randint(0, width - columns), rows, columns


def random_size(dice, height, width):
    shrink = dice.choice([1, 2 ** dice.uniform(-1.5, 2), 2 ** dice.uniform(-1.5, 2), 2 ** dice.uniform(2, 6)])
    return tuple(max(2, round(each / shrink * dice.choice([1, 0.8, 1.3]))) for each in (height, width))


def random_crop(dice, height, width):
    box = random_box(dice, height, width)
    size = random_size(dice, *box[2:])
    return Crop(box, size, dice.choice([(0, 0, *size), random_box(dice, *size)]), dice.random() < 0.5)


def cut(frames, box):
    return frames[:, box[0] : box[0] + box[2], box[1] : box[1] + box[3]]


def assert_agrees(got, frames, crop):
    torch = pytest.importorskip("torch")
    wanted = torch.from_numpy(cut(frames, crop.box).astype(np.float32)).permute(0, 3, 1, 2)
    wanted = torch.nn.functional.interpolate(wanted, crop.size, mode="bilinear", antialias=True)
    wanted = cut(wanted.permute(0, 2, 3, 1).numpy(), crop.window)[:, :, :: -1 if crop.flip else 1]
    assert (got.shape, got.dtype) == (wanted.shape, frames.dtype)
    error = np.sqrt(np.mean(np.square(got - wanted))) / WHITE[got.dtype.name]
    assert error <= (10 ** (-LEAST_DB / 20) if crop.size != crop.box[2:] else 0), crop


def read(video, crops):
    outs = [np.empty((2, *crop.window[2:], 3), video[:0].dtype) for crop in crops]
    read_crops(video, [0, 1], list(zip(crops, outs, strict=True)))
    return outs


def check_video(dice, path, **options):
    """Its own size and crop, crops of it with and without those, and the same from the cache."""
    frames = vidprep.open(path, **options)[:]
    size = random_size(dice, *frames.shape[1:3])
    own = Crop((0, 0, *frames.shape[1:3]), size, random_box(dice, *size))
    resized = {"size": size, "crop": own.window}
    assert_agrees(vidprep.open(path, **options, **resized)[:], frames, own)
    for view in ({}, {"crop": random_box(dice, *frames.shape[1:3])}, resized):
        video, cached = (vidprep.open(path, **options, **view, cache=each) for each in (0, 1 << 24))
        crops = [random_crop(dice, video.height, video.width) for _ in range(4)]
        outs, shown = read(video, crops), video[:]
        for crop, out in zip(crops, outs, strict=True):
            assert_agrees(out, shown, crop)
        for _ in ("misses", "hits"):
            assert all(map(np.array_equal, read(cached, crops), outs))


def test_every_matrix_range_format_and_odd_size(cards, either_path):
    for seed, path in enumerate(cards):
        check_video(random.Random(seed), path)


@pytest.mark.parametrize("container_crop", [None, (9, 5, 141, 100)], ids=["whole", "cropped"])
def test_every_orientation(orientations, either_path, monkeypatch, container_crop):
    monkeypatch.setitem(demux._CROP_READERS, "mov", lambda *arguments: container_crop)
    for seed, path in enumerate(orientations):
        check_video(random.Random(seed), path)


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_high_bit_depth_types(cards, orientations, dtype, either_path):
    for seed, path in enumerate([*cards[::5], orientations[3]]):
        check_video(random.Random(seed), path, dtype=dtype)


@pytest.mark.parametrize("size", [(2000, 2), (3, 2000), (40, 30), (16, 8), (8, 8), (7, 5), (1, 1)], ids=str)
def test_any_shrink_factor_of_black_and_white_noise(tmp_path, size, either_path):
    noise = np.random.default_rng(0).integers(0, 2, (2048, 512), np.uint8) * np.uint8(255)
    source = ["-f", "rawvideo", "-pix_fmt", "gray", "-s", "512x2048", "-i", "-"]
    ffmpeg(*source, "-c:v", "rawvideo", "-pix_fmt", "yuv420p", tmp_path / "a.nut", stdin=noise.tobytes())
    video = vidprep.open(tmp_path / "a.nut")
    assert_agrees(video.get_batch([0], size=size), video[:], Crop((0, 0, 2048, 512), size, (0, 0, *size)))


@pytest.mark.filterwarnings("ignore:.*interlaced")
@pytest.mark.parametrize(
    "encoding",
    [("-flags", "+ildct+ilme"), ("-c:v", "amv", "-pix_fmt", "yuvj420p", "-vtag", "AMVF")],
    ids=["interlaced", "rows from the bottom up"],
)
def test_frames_that_only_libswscale_converts(tmp_path, encoding):
    path = make_clip(tmp_path / "a.avi", "-c:v", "libx264", *encoding, frames=2, size=(160, 128))
    video, frame = vidprep.open(path), next(linear_frames(path))
    assert np.array_equal(video[0], pixels._to_uint8(frame, 160, 128, *video._convert.colour_of(frame)))
    check_video(random.Random(0), path)


def test_the_usual_formats_never_reach_libswscale_or_pillow(orientations, monkeypatch):
    monkeypatch.delattr(pixels, "rescale")
    monkeypatch.delattr(resample, "_resized")
    for options in ({}, {"size": 64, "crop": 48}, {"cache": 1 << 20}):
        video = vidprep.open(orientations[2], **options)
        assert np.array_equal(list(video), list(video.stream()))
        assert video.get_batch([0], crop=40, size=(30, 20), flip=True).shape == (1, 30, 20, 3)


def test_several_crops_take_one_decode(orientations, monkeypatch):
    asked, real = [], Cursor.read
    monkeypatch.setattr(
        Cursor,
        "read",
        lambda self, numbers, *more, **options: (
            asked.append(numbers),
            real(self, numbers, *more, **options),
        ),
    )
    video, outs = vidprep.open(orientations[0]), np.zeros((2, 3, 120, 160, 3), np.uint8)
    read_crops(video, [1, 0, 1], [(Crop(), outs[0]), (Crop(flip=True), outs[1])])
    assert asked == [[1, 0]]
    assert np.array_equal(outs[0], video[[1, 0, 1]])
    assert np.array_equal(outs[1], outs[0][:, :, ::-1])


def test_a_batch_of_more_large_frames_than_are_held_at_once(tmp_path):
    video = vidprep.open(make_clip(tmp_path / "a.mp4", frames=7, size=(1280, 720)))
    numbers = [6, 0, 1, 2, 6, 3, 4, 5, 0]
    assert np.array_equal(video.get_batch(numbers), [video[each] for each in numbers])


@pytest.mark.parametrize("channels_first", [False, True])
def test_get_batch_fills_and_returns_out(orientations, channels_first):
    video, crop = vidprep.open(orientations[0]), Crop((3, 5, 90, 101), (40, 50), (0, 0, 40, 50), flip=True)
    batch = np.zeros((3, 2, 4, 40, 50), np.uint8).transpose(1, 2, 0, 3, 4)  # as video models take it
    out = batch[1, :2] if channels_first else batch[1, :2].transpose(0, 2, 3, 1)
    options = {"crop": crop.box, "size": crop.size, "flip": True, "channels_first": channels_first}
    assert video.get_batch([0, 1], **options, out=out) is out
    assert np.array_equal(out, video.get_batch([0, 1], **options))
    assert_agrees(batch[1, :2].transpose(0, 2, 3, 1), video[:], crop)
    assert not batch[0].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 64}, r"size=64 is not valid; give \(height, width\)"),
        ({"size": (0, 64)}, "each side must be from 1"),
        ({"crop": (100, 0, 21, 10), "size": (8, 8)}, "does not fit in frames 120 high"),
        ({"out": [0]}, "out= is a list"),
        ({"out": np.zeros((2, 120, 160, 3), np.uint8)}, r"give uint8 of shape \(1, 120, 160, 3\)"),
        ({"out": np.zeros((1, 120, 160, 3))}, "out= is float64"),
        ({"out": np.broadcast_to(np.uint8(0), (1, 120, 160, 3))}, "read-only"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_argument_is_named_with_the_file(orientations, options, message):
    with pytest.raises(vidprep.UsageError, match=f"00.mp4: .*{message}"):
        vidprep.open(orientations[0]).get_batch([0], **options)
