"""Each script runs on the stand-in, and on the real TorchCodec where that is installed."""

import dataclasses
import io
import pickle

import numpy as np
import pytest
import torch
from PIL import Image

from tests.clips import draw, ffmpeg
from tests.torch.samples import shown
from vidprep.compat import decord
from vidprep.compat import torchcodec as ours
from vidprep.errors import VidprepWarning


@pytest.fixture(params=["vidprep", "torchcodec"])
def library(request):
    return ours if request.param == "vidprep" else pytest.importorskip("torchcodec")


@pytest.fixture
def opener(library):
    return library.decoders.VideoDecoder


@pytest.fixture
def path(hard_input):
    return hard_input("baseline_cfr.mp4")


def test_frames_by_number(opener, path):
    decoder = opener(path, seek_mode="approximate", num_ffmpeg_threads=0)
    assert (len(decoder), decoder[0].shape, decoder[0].dtype) == (100, (3, 120, 160), torch.uint8)
    assert shown(torch.stack([decoder[7], decoder[-1]])) == [7, 99]
    assert shown(decoder[10:20:4]) == shown(decoder.get_frames_in_range(10, 20, 4).data) == [10, 14, 18]
    data, pts, duration = decoder.get_frame_at(25)
    assert (shown(data[None]), pts, duration) == ([25], 1, pytest.approx(0.04))
    batch = decoder.get_frames_at(indices=torch.tensor([90, 0, 0, -1]))
    assert shown(batch.data) == [90, 0, 0, 99]
    assert (batch.pts_seconds.dtype, len(batch[1:]), len(list(batch))) == (torch.float64, 3, 4)
    assert decoder[5:5].shape == (0, 3, 120, 160)
    with pytest.raises(IndexError):
        decoder[100]


def test_frames_by_time(opener, path):
    decoder = opener(path)
    assert decoder.get_frame_played_at(1.03).pts_seconds == 1
    assert shown(decoder.get_frames_played_at([3.99, 0.04]).data) == [99, 1]
    assert shown(decoder.get_frames_played_in_range(1.01, 1.12).data) == [25, 26, 27]
    assert len(decoder.get_frames_played_in_range(1.01, 1.01)) == 0
    resampled = decoder.get_frames_played_in_range(0.5, 2.2, fps=2)
    assert (shown(resampled.data), resampled.pts_seconds.tolist()) == ([12, 25, 37], [0.5, 1, 1.5])
    assert shown(decoder.get_all_frames(fps=1).data) == [0, 25, 50, 75]
    with pytest.raises(IndexError):
        decoder.get_frame_played_at(4)
    with pytest.raises(ValueError, match=r"4\.1"):
        decoder.get_frames_played_in_range(0, 4.1)


@pytest.mark.parametrize(
    "wrap", [bytes, io.BytesIO, lambda data: torch.tensor(list(data), dtype=torch.uint8)]
)
def test_sources_and_layouts(opener, path, wrap):
    frames = opener(wrap(path.read_bytes()), dimension_order="NHWC", output_dtype=torch.float32)[3:4]
    assert (frames.shape, frames.dtype) == ((1, 120, 160, 3), torch.float32)
    assert shown(frames.permute(0, 3, 1, 2)) == [3]


def test_faults_are_the_errors_that_callers_catch(opener, path, hard_input):
    with pytest.raises(ValueError, match="NWHC"):
        opener(path, dimension_order="NWHC")
    with pytest.raises(RuntimeError):
        opener(hard_input("html_page.mp4"))


def test_a_centre_crop_rounds_to_even(library, opener, path):
    transforms = library.transforms
    cropped = opener(f"file://{path}", transforms=[transforms.CenterCrop((115, 157))])
    assert (cropped[41].float() - opener(path)[41][:, 2:117, 2:159]).abs().mean() < 0.5


def test_a_resize_of_another_kind_is_refused(path):
    resize = ours.transforms.Resize((60, 80))
    assert ours.VideoDecoder(path, transforms=[resize])[0].shape == (3, 60, 80)
    resize.interpolation = "nearest"
    with pytest.raises(ValueError, match="bilinear"):
        ours.VideoDecoder(path, transforms=[resize])


def test_metadata_is_a_dataclass(opener, path):
    fields = dataclasses.asdict(opener(path).metadata)
    assert (len(fields), fields["num_frames"], fields["bit_rate"] > 0) == (25, 100, True)


def test_metadata_pickles(path):
    metadata = pickle.loads(pickle.dumps(ours.VideoDecoder(path).metadata))
    assert (metadata.num_frames, metadata.average_fps, metadata.codec) == (100, 25, "h264")
    assert 0.9 < metadata.bit_rate * 4 / 8 / path.stat().st_size < 1


FIELDS = """width height codec num_frames stream_index time_base pixel_format rotation color_space
color_primaries color_transfer_characteristic duration_seconds begin_stream_seconds end_stream_seconds
average_fps"""


@pytest.mark.filterwarnings("ignore:.*its frame rate varies")
@pytest.mark.parametrize(
    "name",
    [
        "baseline_cfr.mp4",
        "vfr_three_rates.mp4",
        "mp4_start_offset.mp4",
        "open_gop_hevc.mp4",
        "av1.mp4",
        "rotate_90.mp4",
        "rotate_180.mp4",
        "colour_untagged_hd.mp4",
        "colour_bt709_pc_444_10bit.webm",
    ],
)
def test_pixels_times_and_metadata_are_the_real_ones(hard_input, name):
    mine, real = (
        each.decoders.VideoDecoder(hard_input(name)) for each in (ours, pytest.importorskip("torchcodec"))
    )
    got, wanted = mine.get_all_frames(), real.get_all_frames()
    assert (got.data.float() - wanted.data).abs().mean() < 1.5
    assert got.pts_seconds.tolist() == pytest.approx(wanted.pts_seconds.tolist())
    assert got.duration_seconds[0] == pytest.approx(wanted.duration_seconds[0])
    for field in FIELDS.split():
        value = getattr(real.metadata, field)
        assert getattr(mine.metadata, field) == (
            pytest.approx(value) if isinstance(value, float) else value
        ), field
    assert not {each for each in vars(real.metadata) if not hasattr(mine.metadata, each)}


def test_the_real_transforms_and_samplers_work_on_it(path):
    real = pytest.importorskip("torchcodec")
    steps = [real.transforms.Resize((60, 100)), real.transforms.CenterCrop((50, 80))]
    mine, theirs = (each.decoders.VideoDecoder(path, transforms=steps) for each in (ours, real))
    got, wanted = (
        real.samplers.clips_at_regular_timestamps(each, seconds_between_clip_starts=1, num_frames_per_clip=2)
        for each in (mine, theirs)
    )
    assert got.data.shape == wanted.data.shape == (4, 2, 3, 50, 80)
    assert (got.data.float() - wanted.data).abs().mean() < 3


def test_it_has_every_public_name_of_the_real_one():
    real = pytest.importorskip("torchcodec")
    for part in ("decoders", "encoders", "samplers", "transforms"):
        assert {name for name in dir(getattr(real, part)) if name[0] != "_"} <= set(dir(getattr(ours, part)))


def test_what_it_lacks_says_so():
    with pytest.raises(RuntimeError, match="no stand-in for Demuxer"):
        ours.decoders.Demuxer("a.mp4")


def test_the_device_is_torchs_default(path):
    with torch.device("meta"):
        with pytest.raises(ValueError, match="meta"):
            ours.VideoDecoder(path)
        decoder = ours.VideoDecoder(path, device="cpu")
        frames = decoder.get_all_frames(fps=1)
    assert (shown(frames.data), frames.duration_seconds.device.type) == ([0, 25, 50, 75], "cpu")
    assert (bool(decoder.cpu_fallback), decoder.cpu_fallback.status_known) == (False, True)


def test_the_mean_of_a_variable_rate_comes_with_a_warning(hard_input):
    path = hard_input("vfr_three_rates.mp4")
    decoder, reader = ours.VideoDecoder(path), decord.VideoReader(path)
    assert shown(decoder[40:42]) == [40, 41]
    ours.samplers.clips_at_random_timestamps(decoder)
    for rate in (lambda: decoder.metadata.average_fps, reader.get_avg_fps):
        with pytest.warns(VidprepWarning, match=r"its frame rate varies.* \d\.\d s from its time"):
            assert rate() == decoder.metadata.average_fps_from_header


def test_a_loader_that_assumes_one_rate_gets_the_frames_at_its_times_and_a_warning(hard_input):
    path = hard_input("vfr_three_rates.mp4")
    theirs = eval(
        "opened(path)", {"__name__": "transformers.video_utils", "opened": ours.VideoDecoder, "path": path}
    )
    expected = ours.VideoDecoder(path).get_frame_played_at(41 / theirs.metadata.average_fps)
    with pytest.warns(VidprepWarning, match="video_utils takes it to be constant"):
        assert shown(theirs[41:42]) == shown(expected.data[None]) != [41]


@pytest.mark.parametrize(
    ("name", "options", "clips"),
    [
        (
            "regular_indices",
            {"num_clips": 3, "num_indices_between_frames": 5},
            [[0, 5, 10], [44, 49, 54], [89, 94, 99]],
        ),
        ("regular_indices", {"sampling_range_start": -2, "sampling_range_end": 500}, [[98, 99, 99]]),
        (
            "regular_indices",
            {"sampling_range_start": 98, "sampling_range_end": -1, "policy": "wrap"},
            [[98, 99, 98]],
        ),
        ("random_indices", {"num_clips": 2}, [[60, 61, 62], [87, 88, 89]]),
        ("random_timestamps", {"num_clips": 2, "seconds_between_frames": 0.2}, [[87, 92, 97], [63, 68, 73]]),
        ("regular_timestamps", {"seconds_between_clip_starts": 3}, [[0, 1, 2], [75, 76, 77]]),
        (
            "regular_timestamps",
            {"seconds_between_clip_starts": 3, "seconds_between_frames": 0.61, "sampling_range_end": 9},
            [[0, 15, 30], [75, 90, 90]],
        ),
    ],
)
def test_samplers(library, opener, path, name, options, clips):
    torch.manual_seed(0)
    batch = getattr(library.samplers, f"clips_at_{name}")(opener(path), num_frames_per_clip=3, **options)
    assert list(map(shown, batch.data)) == (batch.pts_seconds * 25).round().tolist() == clips


@pytest.mark.parametrize(
    "options",
    [
        {"num_clips": 0},
        {"policy": "pad"},
        {"sampling_range_start": 100},
        {"sampling_range_start": 99, "sampling_range_end": 100, "policy": "error"},
    ],
)
@pytest.mark.parametrize("name", ["clips_at_regular_indices", "clips_at_random_timestamps"])
def test_samplers_refuse(library, opener, path, name, options):
    with pytest.raises(ValueError, match=r"num_clips|policy|sampling_range"):
        getattr(library.samplers, name)(opener(path), num_frames_per_clip=2, **options)


def test_sound(library, hard_input):
    decoder = library.decoders.AudioDecoder(
        hard_input("audio_starts_late.mkv"), sample_rate=16000, num_channels=2
    )
    metadata = decoder.metadata
    assert (metadata.sample_rate, metadata.num_channels, metadata.codec, decoder.stream_index) == (
        8000,
        1,
        "pcm_s16le",
        1,
    )
    data, start, seconds, rate = decoder.get_all_samples()
    assert (data.shape, data.dtype, start, seconds, rate) == ((2, 56000), torch.float32, 0.5, 3.5, 16000)
    window = decoder.get_samples_played_in_range(1, 1.5)
    assert window.pts_seconds == 1
    assert torch.allclose(window.data, data[:, 8000:16000], atol=1e-3)
    assert decoder.get_samples_played_in_range(3.5, 99).duration_seconds == 0.5
    with pytest.raises(ValueError, match="2"):
        decoder.get_samples_played_in_range(2, 1)
    with pytest.raises(RuntimeError):
        decoder.get_samples_played_in_range(9, 10)
    with pytest.raises(ValueError, match=r"sound|audio"):
        library.decoders.AudioDecoder(hard_input("baseline_cfr.mp4"))


@pytest.mark.parametrize("options", [{}, {"sample_rate": 16000, "num_channels": 1}])
@pytest.mark.parametrize("name", ["a.m4a", "a.mp3", "a.flac", "a.opus"])
def test_the_sound_is_the_real_ones(tmp_path, name, options):
    real = pytest.importorskip("torchcodec")
    ffmpeg("-f", "lavfi", "-i", "aevalsrc=0.5*sin(2000*t*t)|0.3*sin(900*t):d=2", tmp_path / name)
    got, wanted = (
        each.decoders.AudioDecoder(tmp_path / name, **options).get_all_samples() for each in (ours, real)
    )
    assert got.pts_seconds == pytest.approx(wanted.pts_seconds, abs=1e-3)
    assert got.duration_seconds == pytest.approx(wanted.duration_seconds, abs=0.03)  # AAC's padding
    assert torch.allclose(got.data[:, 100:30000], wanted.data[:, 100:30000], atol=2e-3)


def test_a_wav_round_trip(library):
    samples = torch.linspace(-0.5, 0.5, 800)
    data = library.encoders.AudioEncoder(torch.stack([samples, samples / 2]), sample_rate=8000).to_tensor(
        "wav", num_channels=1
    )
    assert torch.allclose(library.decoders.WavDecoder(data).get_all_samples().data, samples * 0.75, atol=1e-4)


def test_a_containers_streams(library, hard_input):
    found = library.decoders.get_container_metadata(hard_input("audio_longer_than_video.mp4"))
    streams = [(each.media_type, each.codec, each.duration_seconds_from_header) for each in found.streams]
    assert (streams, found.best_audio_stream_index) == ([("video", "h264", 2), ("audio", "aac", 4)], 1)


def test_images(library, tmp_path):
    decoders, (picture, other) = library.decoders, map(Image.fromarray, draw([5, 6]))
    exif = Image.Exif()
    exif[0x0112] = 6
    picture.rotate(90, expand=True).save(tmp_path / "turned.jpg", exif=exif, quality=95)
    picture.save(tmp_path / "moving.gif", save_all=True, append_images=[other])
    Image.fromarray(np.full((2, 3), 25700, np.uint16)).save(tmp_path / "deep.png")
    assert shown(torch.stack(decoders.decode_jpeg([(tmp_path / "turned.jpg").read_bytes()]))) == [5]
    assert dataclasses.astuple(decoders.get_image_metadata(tmp_path / "turned.jpg")) == (
        "jpeg",
        160,
        120,
        3,
        8,
        1,
        -90,
    )
    assert shown(decoders.decode_image(tmp_path / "moving.gif", mode=decoders.ImageReadMode.RGB)) == [5, 6]
    assert decoders.decode_png(tmp_path / "deep.png", mode="rgb_alpha")[:, 1, 2].tolist() == [
        100,
        100,
        100,
        255,
    ]
    assert decoders.decode_png(tmp_path / "deep.png", mode="UNCHANGED", output_dtype="auto").tolist() == [
        [[25700] * 3] * 2
    ]
    with pytest.raises((RuntimeError, ValueError)):
        decoders.decode_image(b"<html>" * 20)
