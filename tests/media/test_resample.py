"""The compiled pass by itself. It needs only NumPy, so that it can also run under the sanitisers."""

import random

import numpy as np
import pytest

from vidprep.media import _resample

MATRIX = (16, 9539, 13075, -3209, -6660, 16525)
DEEP_MATRIX = (64, 4096, 56064, 2.7e-5, 3.2e-5, 0.2126, 0.7152, 0.0722)
GUARD = 0x55


def random_axis(dice, longest):
    length = dice.choice([dice.randint(1, 40), dice.randint(1, longest)])
    shrink = dice.choice([1, 2 ** dice.uniform(-2, 2), 2 ** dice.uniform(0, 8)])
    scaled = max(round(length / shrink), -(-length // _resample.MAX_SHRINK))
    window_start = dice.choice([0, dice.randrange(scaled)])
    window_length = dice.choice([scaled - window_start, dice.randint(1, scaled - window_start)])
    return dice.choice([0, dice.randrange(9)]), length, scaled, window_start, window_length


def random_target(dice, height, width, margin, dtype):
    """Memory, and a view of it in one of the layouts that flips, turns and planes lead to."""
    order = dice.choice([(0, 1, 2), (0, 1, 2), (2, 0, 1), (2, 0, 1), (1, 0, 2), (2, 1, 0)])
    shape = [(height + 2 * margin, width + 2 * margin, 3)[each] for each in order]
    memory = np.full(shape, GUARD, dtype)
    view = memory.transpose(np.argsort(order))[margin : margin + height, margin : margin + width]
    return memory, view[:: dice.choice([1, -1]), :: dice.choice([1, -1])]


def random_job(dice, dtype):
    """Two axes, and a function that runs a plan on noise in buffers with not a byte to spare."""
    rows, columns = (random_axis(dice, each) for each in dice.choice([(60, 1500), (1500, 60), (200, 200)]))
    height, width = sum(rows[:2]), sum(columns[:2])
    noise = np.random.default_rng(dice.getrandbits(32))
    step = dice.choice([1, 255])  # black and white alone are the likeliest to overflow

    def samples(*shape):
        return noise.integers(0, 255 // step, shape, np.uint8, endpoint=True) * np.uint8(step)

    if dice.random() < 0.3:
        white = {"uint8": 255, "uint16": 65535, "float32": 1}[dtype]
        pixels = (samples(height, width, 3) * (white / 255)).astype(dtype)[:: dice.choice([1, -1])]
        convert, source = _resample.from_rgb, [pixels]
    elif dtype != "uint8":
        planes = [samples(height, width) * np.uint16(4) for _ in "yuv"]
        convert, source = _resample.from_deep_yuv, [*planes, DEEP_MATRIX]
    elif dice.random() < 0.2:
        convert, source = _resample.from_planar_rgb, [samples(height, width) for _ in "rgb"]
    else:
        is_420, half = dice.random() < 0.7, (width + 1) // 2
        y, u, v = samples(height, width), *(samples((height + is_420) >> is_420, half) for _ in "uv")
        convert, source = _resample.from_yuv, [y, width, u, half, v, half, is_420, MATRIX]
    return rows, columns, lambda plan, target: convert(plan, *source, target)


@pytest.mark.parametrize(("dtype", "jobs"), [("uint8", 1000), ("uint16", 100), ("float32", 100)])
def test_all_kernels_and_layouts_give_the_same_bytes_and_write_nothing_else(dtype, jobs):
    dice = random.Random(dtype)
    for _ in range(jobs):
        rows, columns, run = random_job(dice, dtype)
        whole = np.empty((rows[2], columns[2], 3), dtype)
        run(_resample.plan((*rows[:3], 0, rows[2]), (*columns[:3], 0, columns[2]), "portable"), whole)
        wanted = whole[rows[3] : sum(rows[3:]), columns[3] : sum(columns[3:])]
        for kernels in _resample.KERNELS:
            memory, target = random_target(dice, rows[4], columns[4], dice.choice([0, 2]), dtype)
            run(_resample.plan(rows, columns, kernels), target)
            assert np.array_equal(target, wanted), (kernels, rows, columns, target.strides)
            target[...] = GUARD
            assert (memory == GUARD).all(), (kernels, rows, columns, target.strides)


@pytest.mark.parametrize("kernels", _resample.KERNELS)
def test_flat_areas_keep_their_level(kernels):
    levels = np.arange(256, dtype=np.uint8)[:, None, None]
    for length, scaled in [(5, 64), (97, 31), (60, 10), *((each, 1) for each in range(2, 257))]:
        target = np.empty((256, scaled, 3), np.uint8)
        plan = _resample.plan((0, 256, 256, 0, 256), (0, length, scaled, 0, scaled), kernels)
        _resample.from_rgb(plan, np.tile(levels, (1, length, 3)), target)
        assert np.abs(target.astype(int) - levels).max() <= (length > 64 * scaled), (length, scaled)


@pytest.mark.parametrize(
    "axis",
    [
        (-1, 8, 4, 0, 4),
        (0, 0, 4, 0, 4),
        (0, 8, 0, 0, 4),
        (0, 8, 4, -1, 4),
        (0, 8, 4, 1, 4),
        (0, 8, 4, 0, 0),
        (0, 257, 1, 0, 1),
        (2**31 - 1, 8, 4, 0, 4),
        (0, 8, 2**31 - 1, 0, 4),
        (0, 8, 4, 2**31 - 1, 2**31 - 1),
    ],
    ids=str,
)
def test_an_impossible_axis_is_refused(axis):
    for axes in [(axis, (0, 8, 4, 0, 4)), ((0, 8, 4, 0, 4), axis)]:
        with pytest.raises(ValueError, match="out of range"):
            _resample.plan(*axes, "portable")


def test_a_buffer_that_does_not_fit_is_refused():
    plan = _resample.plan((0, 8, 4, 0, 4), (0, 8, 4, 0, 4), _resample.KERNELS[0])
    target, pixels = np.zeros((4, 4, 3), np.uint8), np.zeros((8, 8, 3), np.uint8)
    good = [plan, bytes(64), 8, bytes(16), 4, bytes(16), 4, True, MATRIX, target]
    _resample.from_yuv(*good)
    _resample.from_rgb(plan, pixels, target)
    sources = [
        (1, bytes(63)),
        (2, 7),
        (2, 9),
        (2, -8),
        (3, bytes(15)),
        (4, 3),
        (5, bytes(15)),
        (6, 5),
        (7, False),
    ]
    targets = [target[1:], target[:, 1:], target[..., 1:], target[0], target.astype("u2"), target.view("i1")]
    for place, wrong in [*sources, *((9, each) for each in targets)]:
        with pytest.raises(ValueError, match=r"too small|target is not"):
            _resample.from_yuv(*good[:place], wrong, *good[place + 1 :])
    for wrong in (
        pixels[1:],
        pixels[:, 1:],
        pixels[:, ::-1],
        pixels[..., ::-1],
        pixels[0],
        pixels.astype("f8"),
        np.frombuffer(bytes(385), "u2", offset=1).reshape(8, 8, 3),
    ):
        with pytest.raises(ValueError, match="source is"):
            _resample.from_rgb(plan, wrong, target)
    with pytest.raises(ValueError, match="read-only"):
        _resample.from_rgb(plan, pixels, np.broadcast_to(target, target.shape))
    with pytest.raises(ValueError, match="PyCapsule"):
        _resample.from_rgb(None, pixels, target)
    with pytest.raises(ValueError, match="target is not"):
        _resample.from_rgb(plan, pixels.astype("u2"), target.astype("f4"))


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_a_plane_that_does_not_fit_is_refused(dtype):
    plan, plane = _resample.plan((0, 8, 4, 0, 4), (0, 8, 4, 0, 4), "portable"), np.zeros((8, 8), dtype)

    def convert(*planes, to=dtype):
        if dtype == "uint8":
            _resample.from_planar_rgb(plan, *planes, np.zeros((4, 4, 3), to))
        else:
            _resample.from_deep_yuv(plan, *planes, DEEP_MATRIX, np.zeros((4, 4, 3), to))

    convert(plane, plane, plane)
    for wrong in (plane[1:], plane[:, 1:], plane.T, plane[0], plane[None], plane.astype("f4")):
        for planes in [(wrong, plane, plane), (plane, wrong, plane), (plane, plane, wrong)]:
            with pytest.raises(ValueError, match="source is"):
                convert(*planes)
    with pytest.raises(TypeError):
        convert(plane, plane, None)
    with pytest.raises(ValueError, match="target is not"):
        convert(plane, plane, plane, to="uint16" if dtype == "uint8" else "uint8")
