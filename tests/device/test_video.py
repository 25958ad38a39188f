"""The reader that gives tensors."""

import pickle
import sys
import threading
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

import vidprep
from tests import clips
from tests.cli_runs import run
from tests.clips import make_clip
from tests.hard_inputs import HARD_INPUTS
from vidprep import api
from vidprep.compat import decord, torchcodec
from vidprep.device import engines, nvdec
from vidprep.device.video import TensorVideo
from vidprep.index.scan import MisleadingTimes
from vidprep.media.decode import Decoder
from vidprep.read.cursor import Cursor
from vidprep.torch import VideoDataset, loader

no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="is about machines with no GPU")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def numbers_in(frames):
    return clips.numbers_in(torch.as_tensor(each).cpu().numpy() for each in frames)


def shown(video):
    return numbers_in(video.flatten(0, -4).permute(0, 2, 3, 1))


@pytest.fixture
def intercept(gpu, monkeypatch):
    """Shows the GPU's packets to `on_packet`, and passes its surfaces through `on_surface`."""

    def install(on_packet=lambda data: None, on_surface=lambda surface: surface):
        def decoder(*arguments):
            real = type(gpu).decoder(gpu, *arguments)

            def decode(data, *rest):
                on_packet(data)
                return list(map(on_surface, real.decode(data, *rest)))

            def drain():
                return list(map(on_surface, real.drain()))

            return SimpleNamespace(
                threads=1, inherited=False, decode=decode, drain=drain, release=real.release
            )

        monkeypatch.setattr(gpu, "decoder", decoder)

    return install


def upside_down(surface):
    frame = SimpleNamespace(planes=[each.flip(0) for each in surface.frame.planes])
    frame.storage_cuda = frame.planes[0]
    return surface._replace(frame=frame)


@pytest.mark.filterwarnings("ignore::vidprep.errors.VidprepWarning")
@pytest.mark.parametrize("name", [name for name, each in HARD_INPUTS.items() if each.numbers])
def test_every_hard_input_gives_the_right_frames(hard_input, name):
    known = HARD_INPUTS[name]
    with vidprep.open(hard_input(name), device="cuda") as video:
        order = [len(video) - 1, 0, len(video) // 2, 0]
        frames = [*video.get_batch(order), video[-1], *video, *next(video.stream(batch_size=3))]
        wanted = [*(known.numbers[each] for each in (*order, -1)), *known.numbers, *known.numbers[:3]]
        assert clips.numbers_in(known.upright(each.cpu().numpy()) for each in frames) == wanted


@pytest.mark.parametrize(
    ("profile", "skips"), [("train-short-gop", True), ("train-hevc", False), ("train-av1", False)]
)
def test_it_feeds_the_cpus_packets_or_else_whole_prefixes(tmp_path, intercept, gpu, profile, skips):
    clip = make_clip(tmp_path / "a.mp4", frames=100, size=(160, 144))
    (made,) = api.transcode(clip, tmp_path / "out", profile=profile)
    look = vidprep.open(made.output)._appearance
    if not gpu.threads.submit(
        gpu.can_decode, profile.removeprefix("train-").replace("short-gop", "h264"), look
    ).result():
        pytest.skip("this GPU lacks the codec")
    fed, decode = [], Decoder.decode

    def packets(**options):
        video = vidprep.open(made.output, **options)
        fed.clear()
        assert numbers_in(video[[30, 94]]) == [30, 94]
        return sorted(fed), video.cost([30, 94]).pictures

    with mock.patch.object(
        Decoder, "decode", lambda self, data, *rest: fed.append(data) or decode(self, data, *rest)
    ):
        planned = packets()
    intercept(on_packet=fed.append)
    default = packets(device="cuda")
    assert packets(device="cuda", sparse=True) == planned
    assert default == planned if skips else default[1] >= 58 > 12 >= planned[1]


def test_gops_are_decoded_at_once(hard_input, intercept):
    video, meeting = (
        vidprep.open(hard_input("baseline_cfr.mp4"), device="cuda"),
        threading.Barrier(3, timeout=60),
    )
    intercept(on_packet=lambda data: meeting.wait())
    assert numbers_in(video[[0, 12, 24]]) == [0, 12, 24]
    assert video.decoded_by == "nvdec"


def test_what_the_gpu_cannot_decode_falls_back_with_one_warning_or_raises(tmp_path):
    path = make_clip(tmp_path / "a.mp4", "-pix_fmt", "yuv444p", frames=3)
    with pytest.warns(vidprep.VidprepWarning, match="444 h264") as caught:
        videos = [vidprep.open(path, device="cuda") for _ in range(2)]
    assert (len(caught), videos[1].decoded_by, numbers_in(videos[1][:])) == (1, "cpu", [0, 1, 2])
    with pytest.raises(vidprep.DeviceError, match="fallback=True"):
        vidprep.open(path, device="cuda", fallback=False)


def test_what_the_driver_does_not_decode_is_not_left_to_torchcodecs_silent_fallback(
    hard_input, gpu, monkeypatch
):
    monkeypatch.setattr(gpu, "can_decode", lambda codec, look: False)
    with pytest.raises(vidprep.DeviceError, match="the GPU does not decode 8-bit 420 h264 at 160x120"):
        vidprep.open(hard_input("baseline_cfr.mp4"), device="cuda", fallback=False)


@no_gpu
@pytest.mark.parametrize(
    ("codec", "bit_depth", "size", "is_decoded"),
    [
        ("h264", 8, (48, 16), True),
        ("h264", 10, (160, 120), False),
        ("av1", 10, (4096, 2048), True),
        ("hevc", 8, (46, 120), False),
        ("hevc", 8, (160, 14), False),
        ("vp9", 8, (4098, 120), False),
        ("vp9", 8, (160, 2306), False),
        ("vp9", 8, (4096, 2304), False),
    ],
)
def test_the_drivers_limits_are_read(gpu, codec, bit_depth, size, is_decoded):
    look = SimpleNamespace(bit_depth=bit_depth, width=size[0], height=size[1])
    assert gpu.can_decode(codec, look) == is_decoded


def test_without_torchcodec_the_cpu_decodes_and_the_warning_tells_what_to_install(
    hard_input, gpu, monkeypatch
):
    monkeypatch.setitem(sys.modules, "torchcodec.decoders", None)
    monkeypatch.setattr(gpu, "missing_library", nvdec.missing_library())
    with pytest.warns(vidprep.VidprepWarning, match="pip install 'torchcodec>=1'"):
        video = vidprep.open(hard_input("baseline_cfr.mp4"), device="cuda")
    assert (numbers_in(video[[5]]), video[5].device) == ([5], gpu.device)


def test_joined_streams_go_to_the_cpu_which_follows_their_colours(tmp_path):
    parts = [
        make_clip(tmp_path / f"{each}.ts", "-colorspace", each, "-bf", 0, frames=4)
        for each in ("bt709", "fcc")
    ]
    (tmp_path / "parts.txt").write_text("".join(f"file {each.name}\n" for each in parts))
    clips.ffmpeg("-f", "concat", "-i", tmp_path / "parts.txt", "-c", "copy", tmp_path / "joined.ts")
    with pytest.raises(vidprep.DeviceError, match="parameter sets change"):
        vidprep.open(tmp_path / "joined.ts", device="cuda", fallback=False)


@pytest.mark.parametrize("wrong_from", [0, 5])
def test_a_decoder_that_gives_other_pixels_is_not_used(hard_input, intercept, wrong_from):
    intercept(on_surface=lambda surface: upside_down(surface) if surface.pts >= wrong_from else surface)
    with pytest.warns(vidprep.VidprepWarning, match="other pixels"):
        video = vidprep.open(hard_input("baseline_cfr.mp4"), device="cuda")
    assert numbers_in(video[[5]]) == [5]


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (RuntimeError("out of surfaces\nat frame #0"), r"out of surfaces\)"),
        (torch.OutOfMemoryError(), "memory is full"),
        (AttributeError("no __dlpack__"), "no __dlpack__"),
        (ValueError("unsupported profile"), "unsupported profile"),
    ],
)
def test_a_failure_on_the_way_falls_back_or_is_a_device_error(hard_input, intercept, failure, cause):
    path = hard_input("baseline_cfr.mp4")
    video, strict = (vidprep.open(path, device="cuda", fallback=each) for each in (True, False))
    assert pickle.loads(pickle.dumps(video)).decoded_by == video.decoded_by == "nvdec"
    intercept(on_packet=mock.Mock(side_effect=failure))
    with pytest.warns(vidprep.VidprepWarning, match=cause):
        assert numbers_in(video[[1]]) == [1]
    assert video.decoded_by == "cpu"
    with pytest.raises(vidprep.DeviceError, match=cause):
        strict[1]


def test_a_frame_of_another_size_never_reaches_the_kernel(hard_input, intercept):
    video = vidprep.open(hard_input("baseline_cfr.mp4"), device="cuda")
    intercept(
        on_surface=lambda each: each._replace(
            frame=SimpleNamespace(planes=[p[:8] for p in each.frame.planes])
        )
    )
    with pytest.warns(vidprep.VidprepWarning, match="change in size"):
        assert numbers_in(video[[20]]) == [20]


@no_gpu  # NVDEC reports no damage
def test_damage_that_the_decoder_reports_raises(hard_input):
    video = vidprep.open(hard_input("corrupt_middle.mp4"), device="cuda")
    with pytest.raises(vidprep.DamagedFrameError):
        video[:]
    assert video.decoded_by == "nvdec"


def test_the_dataset_decodes_on_threads_and_gives_the_same_samples(hard_input, tmp_path):
    vp9 = make_clip(tmp_path / "a.webm", "-c:v", "libvpx-vp9", "-deadline", "realtime", size=(160, 128))

    def batches(device):
        paths = [hard_input("baseline_cfr.mp4"), vp9]
        dataset = VideoDataset(
            paths, "clip:3x2", size=(120, 160), crop=(118, 160), clips=3, device=device, fallback=False
        )
        return loader(dataset, 2, **({"num_workers": 0} if device == "cpu" else {}))

    ours, plain = batches("cuda"), batches("cpu")
    assert ours.num_workers == 0
    for _ in range(2):
        for got, wanted in zip(ours, plain, strict=True):
            assert shown(got["video"]) == shown(wanted["video"]) == wanted["frames"].flatten().tolist()
            assert (got["video"].float().cpu() - wanted["video"]).abs().mean() < 1.5
    with pytest.raises(vidprep.UsageError, match="num_workers=0"):
        loader(ours.dataset, num_workers=2)


def test_the_datasets_threads_keep_to_the_gpu_that_was_current(hard_input, monkeypatch, gpu):
    asked, real = [], engines.engines_of
    with mock.patch.object(gpu, "device", torch.device("cuda:3")):
        dataset = VideoDataset(hard_input("baseline_cfr.mp4"), device="cuda")
    monkeypatch.setattr(engines, "engines_of", lambda device: asked.append(device) or real(device))
    next(iter(loader(dataset)))
    assert asked[0] == "cuda:3"


def test_a_transform_does_not_reseed_torch_beside_the_training_step(hard_input):
    path = hard_input("baseline_cfr.mp4")
    dataset = VideoDataset(path, device="cuda", transform=lambda _: threading.current_thread().name)
    assert next(iter(loader(dataset)))["video"] == [threading.current_thread().name]


def test_a_stream_outlives_its_index(hard_input):
    video = vidprep.open(hard_input("baseline_cfr.mp4"), device="cuda")
    video._index.picture = mock.Mock(side_effect=[MisleadingTimes, AssertionError("it was replaced")])
    with pytest.warns(vidprep.VidprepWarning, match="needs checks"):
        assert numbers_in(video.stream(frames=[30, 31])) == [30, 31]


def test_a_damaged_first_frame_leaves_the_rest_readable(hard_input):
    path = hard_input("baseline_cfr.mp4")
    with (
        mock.patch.object(Cursor, "read", side_effect=vidprep.DamagedFrameError("frame 0")),
        pytest.warns(vidprep.VidprepWarning, match="first frame"),
    ):
        video = vidprep.open(path, device="cuda")
    assert (numbers_in(video[[30]]), vidprep.open(path, device="cuda").decoded_by) == ([30], "nvdec")


def test_the_drop_ins_use_it(hard_input):
    path = hard_input("baseline_cfr.mp4")
    decoder, reader = torchcodec.VideoDecoder(path, device="cuda"), decord.VideoReader(path, decord.gpu(0))
    assert (shown(decoder[3:5]), bool(decoder.cpu_fallback)) == ([3, 4], False)
    assert numbers_in([reader[7].asnumpy(), *reader.get_batch([9]).asnumpy()]) == [7, 9]
    assert all(isinstance(each._video, TensorVideo) for each in (decoder, reader))


def test_the_gpu_test_finds_a_decoder_that_goes_wrong_after_the_first_frames(intercept):
    def outcome():
        (result,) = api.try_gpu(profiles=["train-hevc"], size=(160, 144))
        return result.error, result.default_matches, result.sparse_matches, result.sparse_fps > 0

    assert outcome() == (None, True, True, True)
    intercept(on_surface=lambda surface: upside_down(surface) if surface.pts == 40 else surface)
    assert outcome() == (None, False, False, True)
    with pytest.raises(vidprep.UsageError, match="no GPU"):
        api.try_gpu("cpu")


@no_gpu
def test_no_driver_is_a_clear_error(hard_input, monkeypatch):
    monkeypatch.undo()
    path = hard_input("baseline_cfr.mp4")
    for opener in (vidprep.open, VideoDataset, torchcodec.VideoDecoder):
        with pytest.raises(vidprep.VidprepError, match="cannot decode on a GPU"):
            opener(path, device="cuda")
    done = run("gpus", "--test")
    assert (done.returncode, done.stderr[:29]) == (1, b"error: cannot decode on a GPU")
    with pytest.raises(vidprep.UsageError, match="cuda:N"):
        vidprep.open(path, device="gpu")


@needs_gpu
@pytest.mark.parametrize(
    "read",
    [
        lambda video: video[10:50],
        lambda video: torch.cat([*video.stream(frames=range(10, 50), batch_size=8)]),
    ],
)
def test_frames_are_written_in_the_order_of_the_callers_stream(hard_input, read):
    video = vidprep.open(hard_input("baseline_cfr.mp4"), device="cuda", fallback=False)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(400_000_000)  # meanwhile the decoders' memory would be used again
        torch.empty(40, 120, 160, 3, dtype=torch.uint8, device="cuda").zero_()  # and this is the batch's
        frames = read(video)
        video[50:90]
        assert numbers_in(frames) == list(range(10, 50))
