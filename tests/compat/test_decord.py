"""Each script runs on the stand-in, and on the real decord where that is installed."""

import io
import zipfile

import numpy as np
import pytest
import torch  # noqa: F401 - the real decord crashes if it is loaded first

from tests.clips import make_clip, numbers_in
from vidprep.compat import decord as ours


@pytest.fixture(params=["vidprep", "decord"])
def decord(request):
    module = ours if request.param == "vidprep" else pytest.importorskip("decord")
    yield module
    module.bridge.reset_bridge()


@pytest.fixture
def path(hard_input):
    return str(hard_input("baseline_cfr.mp4"))


def shown(*arrays):
    return numbers_in(each.asnumpy() for each in arrays)


def test_indexing_and_batches(decord, path):
    reader = decord.VideoReader(path, ctx=decord.cpu(0))
    assert (len(reader), reader.get_avg_fps()) == (100, 25)
    assert reader.get_key_indices() == list(range(0, 100, 12))
    assert shown(reader[5], reader[-1], reader[np.int64(7)]) == [5, 99, 7]
    assert (reader[0].shape, reader[0].dtype) == ((120, 160, 3), "uint8")
    assert numbers_in(reader[10:20:4].asnumpy()) == [10, 14, 18]
    assert numbers_in(reader.get_batch([90, 0, 0, -1]).asnumpy()) == [90, 0, 0, 99]
    assert numbers_in(reader.get_batch(np.linspace(0, 99, 3)).asnumpy()) == [0, 49, 99]
    assert shown(*reader) == list(range(100))
    for beyond in (lambda: reader[100], lambda: reader.get_batch([0, -101])):
        with pytest.raises(IndexError):
            beyond()


def test_seeking_and_stepping(decord, path):
    reader = decord.VideoReader(path)
    assert shown(reader.next(), reader.next()) == [0, 1]
    reader.skip_frames(3)
    assert shown(reader.next()) == [5]
    reader.seek_accurate(30)
    assert shown(reader.next()) == [30]
    reader.seek(48)
    assert shown(reader.next()) == [48]
    reader.get_batch([70, 60])
    assert shown(reader.next(), reader[99]) == [61, 99]
    with pytest.raises(StopIteration):
        reader.next()


@pytest.mark.parametrize(
    ("options", "shape"), [({"width": 80, "height": 40}, (40, 80, 3)), ({"width": 80}, (120, 80, 3))]
)
def test_sizes_and_file_objects(decord, path, options, shape):
    with open(path, "rb") as file:
        readers = [
            decord.VideoReader(each, **options) for each in (io.BytesIO(file.read()), file.seek(0) or file)
        ]
    assert [(each[9].shape, *shown(each[9])) for each in readers] == [(shape, 9)] * 2


def test_a_file_object_is_read_at_once_from_where_it_stands(decord, path, tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive, open(path, "rb") as file:
        archive.writestr("clip", b"label\n" + file.read())
    with zipfile.ZipFile(tmp_path / "all.zip") as archive, archive.open("clip") as member:
        member.readline()
        reader = decord.VideoReader(member)
    assert shown(reader[50]) == [50]


def test_names_that_loaders_use(decord, path):
    decord.logging.set_level(decord.logging.QUIET)
    reader = decord.video_reader.VideoReader(f"file://{path}")
    assert (type(reader[0]), reader._num_frame) == (decord.nd.NDArray, 100)
    assert decord._ffi.base.DECORDError is decord.DECORDError
    assert (decord.ndarray, decord.logging.TRACE) == (decord.nd, 56)


def test_the_mean_rate_counts_dropped_frames(decord, tmp_path):
    path = make_clip(tmp_path / "a.mp4", "-vf", "select='n-30'", "-fps_mode", "passthrough", frames=75)
    assert decord.VideoReader(str(path)).get_avg_fps() == pytest.approx(74 / 3)


def test_the_torch_bridge(decord, path):
    reader = decord.VideoReader(path)
    with decord.bridge.use_torch():
        assert numbers_in(reader.get_batch([3, 4]).numpy()) == [3, 4]
    assert shown(reader[2]) == [2]
    decord.bridge.set_bridge("torch")
    assert reader[2].permute(2, 0, 1).shape == (3, 120, 160)


def test_a_bad_file_is_a_runtime_error(decord, hard_input):
    with pytest.raises((RuntimeError, decord.DECORDError)):
        decord.VideoReader(str(hard_input("html_page.mp4")))


@pytest.mark.filterwarnings("ignore:.*its frame rate varies")
@pytest.mark.parametrize(
    "name",
    [
        "baseline_cfr.mp4",
        "vfr_three_rates.mp4",
        "mp4_start_offset.mp4",
        "rotate_90.mp4",
        "colour_untagged_hd.mp4",
        "colour_untagged_sd.mp4",
    ],
)
def test_pixels_and_times_are_the_real_ones(hard_input, name):
    mine, real = (each.VideoReader(str(hard_input(name))) for each in (ours, pytest.importorskip("decord")))
    numbers = range(len(real))
    assert np.abs(mine[:].asnumpy().astype(int) - real[:].asnumpy()).mean() < 1.5
    assert mine.get_avg_fps() == pytest.approx(real.get_avg_fps(), rel=0.02)
    times = mine.get_frame_timestamp(numbers), real.get_frame_timestamp(numbers)
    assert (times[0].shape, times[0].dtype) == (times[1].shape, times[1].dtype)
    assert times[0][:, 0] == pytest.approx(times[1][:, 0], abs=1e-4)
    assert mine.get_frame_timestamp(1) == pytest.approx(real.get_frame_timestamp(1), abs=1e-4)


def test_damage_raises(hard_input):
    reader = ours.VideoReader(hard_input("corrupt_middle.mp4"))
    with pytest.raises(ours.DECORDError, match="damaged"):
        reader[:]
