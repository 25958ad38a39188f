import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

import vidprep
from tests.clips import draw
from tests.models import fetched, patches, tiny_dinov2
from vidprep.drift.loading import load_model

SIZES = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny_dinov2(tmp_path_factory.mktemp("model"))


def noisy(frames, level):
    noise = np.random.default_rng(0).normal(0, level, frames.shape)
    return np.clip(frames + noise, 0, 255).astype(np.uint8)


def test_dinov2_by_name_is_the_cosine_distance_of_its_patch_tokens():
    reference = transformers.AutoModel.from_pretrained(fetched("facebook/dinov2-small"))
    processor = transformers.AutoImageProcessor.from_pretrained("facebook/dinov2-small")
    source = draw([0], (224, 224))
    both = [*source, *noisy(source, 6)]
    with torch.no_grad():
        pixels = processor(both, do_resize=False, do_center_crop=False, return_tensors="pt")
        tokens = reference(**pixels).last_hidden_state[:, 1:]
    wanted = 1 - torch.cosine_similarity(*tokens, dim=-1).mean().item()

    model = load_model("facebook/dinov2-small")
    assert model.side == 224
    assert wanted > 0.005
    assert model.drift(both[1:], model.features(source)) == pytest.approx([wanted], rel=0.01)


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (
            lambda t: t.Dinov2WithRegistersModel(t.Dinov2WithRegistersConfig(patch_size=16, **SIZES)),
            (16, 32),
        ),
        (lambda t: t.ViTForImageClassification(t.ViTConfig(**SIZES)), (16, 32)),
        (lambda t: t.CLIPModel(t.CLIPConfig(text_config=SIZES, vision_config=SIZES)), (4, 32)),
        (lambda t: t.ResNetModel(t.ResNetConfig(depths=[1, 1], hidden_sizes=[8, 24])), (64, 24)),
    ],
    ids=["registers", "classifier", "two towers", "convolutions"],
)
def test_each_kind_of_model_gives_a_vector_for_each_patch(tmp_path, make, shape):
    make(transformers).save_pretrained(tmp_path)
    with pytest.warns(vidprep.VidprepWarning, match="ImageNet's mean"):
        model = load_model(tmp_path, 64)
    assert model.features(draw([0], (64, 64))).shape == (1, *shape)


def test_drift_is_zero_for_the_same_frame_and_grows_with_the_damage(folder):
    model = load_model(folder)
    source = draw(range(10), (model.side, model.side))
    features = model.features(source)
    none, slight, heavy = (model.drift(noisy(source, level), features) for level in (0, 3, 20))
    assert model.side == 56
    assert none.max() < 1e-9 < slight.min() <= slight.max() < heavy.min()


def test_baselines_of_a_picture_that_a_shift_leaves_alone():
    stripes = np.random.default_rng(0).integers(0, 256, (1, 64, 1, 3), np.uint8).repeat(64, axis=2)
    model = load_model(patches, 64)
    along, across = model.baselines(stripes), model.baselines(stripes.swapaxes(1, 2))
    assert along["shift_1px"] == 0 < along["jpeg_90"] < across["shift_1px"]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (torch.nn.Dropout(), "call its eval"),
        (lambda frames: torch.ones(len(frames), 8), "same features for unlike frames"),
        (lambda frames: {"features": frames}, "it gives a dict"),
        (lambda frames: frames.mean(), r"it gives shape \(\)"),
        (lambda frames: frames / 0, "not finite"),
        (torch.nn.Linear(7, 7), "fails on 224x224 frames"),
    ],
)
def test_a_function_that_cannot_measure_is_refused(function, message):
    with pytest.raises(vidprep.ModelError, match=message):
        load_model(function)


def test_a_repositorys_own_code_is_never_run(folder, tmp_path):
    shutil.copytree(folder, tmp_path / "model")
    (tmp_path / "model/own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (tmp_path / "model/config.json").write_text(json.dumps(config))
    with pytest.raises(vidprep.ModelError, match="its repository's own code"):
        load_model(tmp_path / "model")
    assert not (tmp_path / "ran").exists()


def test_missing_weights_are_not_made_up(folder, tmp_path):
    path = shutil.copytree(folder, tmp_path / "model") / "model.safetensors"
    weights = safetensors.torch.load_file(path)
    del weights["layernorm.weight"]
    safetensors.torch.save_file(weights, path, {"format": "pt"})
    with pytest.raises(vidprep.ModelError, match=r"lacks weights, such as layernorm\.weight"):
        load_model(path.parent)


def test_what_is_no_image_encoder_is_refused(tmp_path):
    transformers.BertModel(transformers.BertConfig(**SIZES)).save_pretrained(tmp_path / "text")
    transformers.VideoMAEModel(transformers.VideoMAEConfig(**SIZES)).save_pretrained(tmp_path / "video")
    for name in ("text", "video"):
        with pytest.raises(vidprep.ModelError, match="no image encoder"):
            load_model(tmp_path / name)
    with pytest.raises(vidprep.ModelError, match=r"cannot be loaded .* check the folder"):
        load_model(tmp_path)
    with pytest.raises(vidprep.ModelError, match=r"nobody/nothing: .* check the name"):
        load_model("nobody/nothing")


def test_a_module_is_fed_its_own_dtype_and_its_statistics_stay():
    module = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 8, 8), torch.nn.BatchNorm2d(8)).bfloat16()
    with pytest.raises(vidprep.ModelError, match=r"call its eval\(\)"):
        load_model(module, 32)
    assert not module[1].running_mean.any()
    assert load_model(module.eval(), 32).side == 32
