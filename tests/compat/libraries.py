"""The real libraries on the stand-ins. `install` cannot be undone, so test_install.py runs this by itself.

The tests that need torchvision run in scripts/test-peers.
"""

import re

import datasets  # before `install`, so that it has found no TorchCodec
import numpy as np
import pytest
import torch
from PIL import Image
from transformers import audio_utils, image_utils, utils, video_utils

import vidprep.compat
from tests.clips import make_clip, numbers_in
from tests.compat.tiny_qwen import omni_processor, save_qwen2_5_omni, save_qwen3_vl
from tests.docs import shell
from tests.docs.pages import CHECKOUT, examples_in
from tests.torch.samples import shown
from vidprep.torch import VideoDataset, processor_inputs
from vidprep.torch.cropping import PixelBudget

assert not any(
    [utils.is_torchcodec_available(), utils.is_decord_available(), datasets.config.TORCHCODEC_AVAILABLE]
)
vidprep.compat.install()

pytestmark = pytest.mark.filterwarnings("ignore:a video's frame rate varies, and .* takes it to be constant")

# Twenty frames in the first second, and then five a second for four.
_TRUE_SECONDS = np.array([*np.arange(20) / 20, *(1 + np.arange(20) / 5)])


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    """4.4 seconds, with a tone of 440 Hz."""
    tone = ("-f", "lavfi", "-i", "sine=d=4.4")
    return str(make_clip(tmp_path_factory.mktemp("talk") / "a.mp4", *tone, frames=110))


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    times = ("-vf", "setpts='if(lt(N,20),N,4*N-60)'", "-fps_mode", "passthrough", "-bf", 0)
    return str(make_clip(tmp_path_factory.mktemp("uneven") / "a.mp4", *times, frames=40, rate=20))


@pytest.fixture
def _torchvision():
    pytest.importorskip("torchvision")


def pitch(samples, rate):
    return round(np.abs(np.fft.rfft(samples[:rate])).argmax())


def are_on_screen_at(numbers, seconds):
    return numbers == list(_TRUE_SECONDS.searchsorted(np.add(seconds, 1e-6)) - 1)


@pytest.mark.parametrize("backend", ["torchcodec", "decord"])
def test_transformers_loads_video_at_true_times(talk, uneven, backend):
    def load(path):
        video, metadata = video_utils.load_video(path, fps=2, backend=backend)
        return shown(video) if backend == "torchcodec" else numbers_in(video), metadata

    assert utils.is_torchcodec_usable("video")
    numbers, metadata = load(talk)
    assert (numbers, metadata.fps, metadata.total_num_frames) == (list(metadata.frames_indices), 25, 110)
    numbers, metadata = load(uneven)
    assert are_on_screen_at(numbers, metadata.timestamps)


def test_transformers_loads_sound(talk):
    samples = audio_utils.load_audio(talk, sampling_rate=16000)
    assert (len(samples), pitch(samples, 16000)) == (pytest.approx(70400, abs=400), 440)


def test_datasets_stores_and_decodes_video_and_sound(talk):
    tone = {"array": np.sin(np.arange(8000) * 2 * np.pi * 300 / 8000), "sampling_rate": 8000}
    features = datasets.Features(video=datasets.Video(), audio=datasets.Audio(sampling_rate=16000))
    table = datasets.Dataset.from_dict({"video": [talk] * 2, "audio": [talk, tone]}, features)
    rows = list(table.with_format("torch").map(lambda row: row))
    assert shown(rows[0]["video"][3:5]) == [3, 4]
    assert [pitch(each["audio"]["array"], each["audio"]["sampling_rate"]) for each in rows] == [440, 300]


@pytest.mark.usefixtures("_torchvision")
def test_transformers_still_loads_images(tmp_path):
    Image.new("RGB", (6, 4), (1, 2, 3)).save(tmp_path / "a.png")
    assert image_utils.load_image_as_tensor(str(tmp_path / "a.png"))[:, 3, 5].tolist() == [1, 2, 3]


@pytest.mark.parametrize("name", ["qwen_vl_utils", "qwen_omni_utils"])
def test_qwen_cuts_and_samples_by_true_times(uneven, name):
    asked = {"video": uneven, "fps": 2, "video_start": 1.0}
    video, fields = pytest.importorskip(name).fetch_video(asked, return_video_metadata=True)
    numbers = shown(video.round().byte())
    assert (fields["video_backend"], numbers[0]) == ("torchcodec", 20)
    assert are_on_screen_at(numbers, video_utils.VideoMetadata(**fields).timestamps)


def test_qwen_omni_utils_gets_frames_and_sound(talk):
    messages = [{"role": "user", "content": [{"type": "video", "video": talk}]}]
    (sound,), _, (video,) = pytest.importorskip("qwen_omni_utils").process_mm_info(messages, True)
    assert (shown(video.round().byte())[-1], len(video), pitch(sound, 16000)) == (109, 8, 440)


def test_sizes_and_counts_are_those_of_qwen_vl_utils(talk):
    qwen = pytest.importorskip("qwen_vl_utils.vision_process")
    for height, width, budget in np.random.default_rng(0).integers(
        (100, 100, 50_000), (2200, 4000, 10**6), (500, 3)
    ):
        assert PixelBudget(budget, 32).fit(height, width) == qwen.smart_resize(height, width, 32, 1, budget)
    for rate in (0.5, 2, 2.2, 7):
        sample = VideoDataset(talk, f"fps:{rate},min=4,max=20,multiple=2")[0]
        assert sample["length"] == qwen.smart_nframes({"fps": rate, "max_frames": 20}, 110, 25)


@pytest.mark.usefixtures("_torchvision")
def test_qwen3_vl_gets_every_frame_and_its_time(talk, uneven, tmp_path):
    processor = save_qwen3_vl(tmp_path)
    samples = list(VideoDataset([talk, uneven], "fps:2", multiple_of=32, train=False))
    assert samples[0]["length"] == 9
    inputs = processor(text=["<|video_pad|>"] * 2, **processor_inputs(samples))
    for sample, ids, grid in zip(samples, inputs["input_ids"], inputs["video_grid_thw"], strict=True):
        pairs = [each.mean().item() for each in sample["times"].split(2)]
        said = [float(each.rpartition("<")[2]) for each in processor.decode(ids).split(" seconds>")[:-1]]
        assert (grid[0], said) == (len(pairs), pytest.approx(pairs, abs=0.051))
    by_path = processor(text="<|video_pad|>", videos=talk, return_metadata=True)
    assert by_path["video_metadata"][0].video_backend == "torchcodec"


@pytest.mark.usefixtures("_torchvision")
@pytest.mark.parametrize("family", ["Qwen2_5Omni", "Qwen3OmniMoe"])
def test_an_omni_processor_takes_the_sound_of_a_file_that_has_any(talk, uneven, family):
    text = "<|vision_bos|><|VIDEO|><|vision_eos|>"
    inputs = omni_processor(family)(
        text=[text] * 2, videos=[talk, uneven], load_audio_from_video=True, fps=2, do_sample_frames=True
    )
    assert [sum(each) for each in inputs["feature_attention_mask"]] == [pytest.approx(440, abs=3)]


@pytest.mark.usefixtures("_torchvision")
@pytest.mark.parametrize("family", ["Qwen2_5Omni", "Qwen3OmniMoe"])
def test_an_omni_processor_interleaves_a_samples_frames_and_sound(talk, family):
    processor, sample = omni_processor(family), VideoDataset(talk, "clip:4@1fps", audio=16000)[0]
    inputs = processor(text="<|vision_bos|><|VIDEO|><|vision_eos|>", **processor_inputs(sample))
    runs = re.findall(r"(<\|(?:VIDEO|AUDIO)\|>)\1*", processor.decode(inputs["input_ids"][0]))
    assert runs == ["<|VIDEO|>", "<|AUDIO|>"] * 2
    assert inputs["video_second_per_grid"] == pytest.approx([2])
    assert sum(inputs["feature_attention_mask"][0]) == pytest.approx(sample["audio_length"] / 160, abs=1)


@pytest.mark.usefixtures("_torchvision")
def test_the_tutorials_recipes_train_every_encoder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_qwen3_vl("Qwen/Qwen3-VL-2B-Instruct")  # a folder of that name comes before the hub
    save_qwen2_5_omni("Qwen/Qwen2.5-Omni-3B")
    scope, trained = {}, []
    for block in examples_in(CHECKOUT / "docs/tutorials/video-language.md"):
        if block.language == "sh":
            for _, stages in shell.pipelines(block.code):
                shell.run(stages, monkeypatch)
        elif block.language == "python" and "vLLM" not in block.exemptions.get("", ""):
            exec(block.code, scope)
            if model := scope.pop("model", None):
                assert len(scope["batch"]["video_grid_thw"]) == 2
                trained += [
                    bool(torch.any(each.grad))
                    for name, each in model.named_parameters()
                    if re.search(r"(patch_embed.proj|conv1).weight", name)
                ]
    assert trained == [True] * 3  # two for frames, and one for sound
