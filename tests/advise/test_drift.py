"""`tradeoff` and `recommend --measure` with a model, a train size and a crop."""

import json
import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import vidprep
from tests.cli_runs import files_in
from tests.clips import make_clip
from tests.models import patches, tiny_dinov2
from vidprep import api
from vidprep.advise import tuning
from vidprep.advise.measure.budget import plan_sample
from vidprep.advise.measure.crop import parse_crop
from vidprep.advise.measure.method import Method
from vidprep.advise.measure.search import parse_target
from vidprep.advise.measure.sizing import Resize, climb
from vidprep.cli.app import app
from vidprep.encode.library import load_profile
from vidprep.media.format import Appearance
from vidprep.read.patterns import parse_pattern

SIDE = 48
OWN_CRF = {"profiles": "train-short-gop", "quality": "profile"}
WIDE = Appearance(1280, 720, "yuv420p", 8, "420", 1, False, 1, 1)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return make_clip(tmp_path_factory.mktemp("drift") / "clip.mp4", "-crf", 8, frames=34, size=(256, 128))


def real_drift(output, source, **view):
    """By the reader's own resize and crop, which share no code with the trials'."""
    batches = (
        vidprep.open(each, **view).get_batch(range(34), channels_first=True) for each in (output, source)
    )
    features = (patches(torch.from_numpy(each) / 255) for each in batches)
    return 1 - torch.cosine_similarity(*features).mean().item()


def test_recommend_finds_a_frame_size_whose_transcode_has_the_drift(clip, tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "_MOST_VARIANTS", 1)
    result = api.recommend(
        clip,
        measure=True,
        decode="cpu",
        quality="drift:0.02",
        model=patches,
        train_size=SIDE,
        output=tmp_path / "tuned.yaml",
        report=tmp_path / "report.html",
    )
    tried = [each.profile for each in result.tuned.comparison.candidates if each.profile]
    assert len({each.short_side for each in tried}) >= 3
    assert len({each.scaler for each in tried}) == 3
    assert SIDE <= result.settings.short_side < 128
    assert any("measure again with its --scale" in each for each in result.warnings)
    (real,) = api.transcode(clip, tmp_path / "out", profile=tmp_path / "tuned.yaml")
    assert real_drift(real.output, clip, size=SIDE, crop=SIDE) == pytest.approx(0.02, rel=0.1)
    assert real.bytes == pytest.approx(result.tuned.chosen.projected_bytes, rel=0.1)
    page = (tmp_path / "report.html").read_text()
    assert "<th>drift</th><th>PSNR</th>" in page
    assert "JPEG at quality 90 has a drift of 0." in page
    assert " dB, drift 0." in page


def test_tradeoff_keeps_a_named_candidate_and_adds_it_at_other_sizes(clip):
    result = api.tradeoff(
        clip, profiles="train-short-gop", overrides={"scaler": "area"}, quality="psnr:36", train_size=96
    )
    tried = {each.profile.short_side: each for each in result.candidates if each.profile}
    assert (tried[None].name, tried[112].name) == ("train-short-gop", "train-short-gop short_side=112")
    assert {each.profile.scaler for each in tried.values()} == {"area"}
    assert [each.quality.psnr for each in tried.values()] == pytest.approx([36] * len(tried), abs=0.2)
    assert result.warnings == []


def test_what_shrinking_loses_counts_only_at_the_train_size(clip):
    options = {**OWN_CRF, "overrides": {"short_side": 40, "crf": 1}, "model": patches}
    own, fed = (
        api.tradeoff(clip, train_size=each, **options)["train-short-gop"].quality for each in (None, 96)
    )
    assert own.psnr > 50
    assert fed.psnr < 35
    assert min(own.drift, fed.drift) > 0.005


def test_the_judged_square_is_the_one_that_training_crops(clip, tmp_path):
    options = {"overrides": {"crf": 38, "options.threads": 1}}
    result = api.tradeoff(clip, model=patches, train_size=SIDE, size=96, **OWN_CRF, **options)
    (real,) = api.transcode(clip, tmp_path, **options)
    cropped, whole = (real_drift(real.output, clip, size=each, crop=SIDE) for each in (96, SIDE))
    assert result["train-short-gop"].quality.drift == pytest.approx(cropped, rel=0.05)
    assert whole != pytest.approx(cropped, rel=0.2)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("hdr_pq_10bit.mp4", {}),
        ("interlaced_tff.ts", {}),
        ("sar_4_3_rotate_90.mp4", {}),
        ("odd_161x121.webm", {"fps": 10}),
        ("colour_bt709_pc_444_10bit.webm", {}),
        ("colour_untagged_hd.mp4", {"short_side": 96}),
        ("width_166.mp4", {"size": "160x64"}),
        ("width_166.mp4", {"size": "166x166", "fit": "pad"}),
    ],
)
def test_a_deliberate_change_is_no_loss(name, changes, hard_input):
    overrides = {"crf": 1, "preset": "ultrafast", **changes}
    result = api.tradeoff(hard_input(name), train_size=32, overrides=overrides, segments=1, **OWN_CRF)
    assert result["train-short-gop"].quality.psnr_worst > 44


def test_the_cache_keeps_each_models_drift_apart(clip, tmp_path):
    seen = []

    def measure(power):
        seen.clear()
        model = lambda frames: seen.append(len(frames)) or patches(frames**power)  # noqa: E731
        result = api.tradeoff(clip, model=model, train_size=SIDE, cache_dir=tmp_path, **OWN_CRF)
        return result["train-short-gop"].quality.drift, sum(seen)

    (first, cold), (other, _), (again, warm) = measure(1), measure(3), measure(1)
    assert first == again != pytest.approx(other, rel=0.1)
    assert warm == cold - 34
    assert len(list(tmp_path.rglob("*.mp4"))) == 1


def test_a_slow_model_sees_fewer_frames_of_a_smaller_sample():
    file = SimpleNamespace(appearance=WIDE, clips=[range(1000)])
    method = Method(
        parse_target("drift:0.03"),
        parse_pattern("frame"),
        300,
        train_size=224,
        model=SimpleNamespace(side=224),
    )
    profiles = [load_profile("train-short-gop", {"short_side": 256})]
    quick, slow = (
        plan_sample(profiles, [file], 20, method, cpus=2, model_seconds=each) for each in (0.001, 1)
    )
    assert (quick.drift_step, slow.drift_step) == (1, 11)
    assert slow.segments < quick.segments / 2
    assert slow.segments * slow.frames / slow.drift_step * 3 < 600  # the source, and two tries


def test_a_model_that_cannot_be_loaded_is_refused_before_any_encoding(clip, tmp_path):
    for command, options in ((api.tradeoff, {}), (api.recommend, {"measure": True})):
        with pytest.raises(vidprep.VidprepError, match="cannot be loaded"):
            command(clip, quality="drift:0.03", model=tmp_path, cache_dir=tmp_path, **options)
    assert files_in(tmp_path) == []


def test_the_command_line_takes_a_folder_and_a_random_resized_crop(clip, tmp_path):
    flags = ["--model", str(tiny_dinov2(tmp_path)), "--size", "64", "--scale", "0.3,1", "--ratio", "1/2,2"]
    done = CliRunner().invoke(
        app, ["tradeoff", str(clip), "-p", "train-gop2", "--quality", "profile", *flags, "--json"]
    )
    result = json.loads(done.stdout)
    assert result["crop"] == {"size": 64, "crop": 64, "scale": [0.3, 1], "ratio": [0.5, 2]}
    assert (result["model"], result["train_size"]) == (str(tmp_path), None)
    (measured,) = (each for each in result["candidates"] if each["settings"])
    assert 0 < measured["drift"] < measured["drift_worst"]
    assert 0 < result["drift_baselines"]["jpeg_90"] < result["drift_baselines"]["shift_1px"]


def test_crops_are_drawn_as_the_dataset_draws_them():
    crop, rng = parse_crop(224, None, None, (0.3, 1), None), random.Random(0)
    views = [crop.view(WIDE, rng) for _ in range(300)]
    assert {each.shape for each in views} == {(224, 224, 3)}
    areas = np.array([each.box[2] * each.box[3] for each in views])
    assert 0.299 < areas.min() / (1280 * 720) < 0.31
    assert float(crop.coverage(WIDE)) == pytest.approx(np.sqrt(areas).mean() / 720, abs=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train_size": 8}, "from 32"),
        ({"scale": "0.3,1"}, "need a size"),
        ({"size": 224, "scale": "0.3"}, "the least and the most"),
        ({"size": 224, "scale": "1,0.3"}, "the least and the most"),
        ({"size": 200, "train_size": 224}, "does not fit"),
        ({"crop": 200, "train_size": 224}, "give one"),
        ({"size": 256, "train_size": 224, "scale": (0.3, 1)}, "leave out --size"),
        ({"quality": "drift:3"}, "out of reach"),
    ],
)
def test_refusals(options, message, clip):
    with pytest.raises(vidprep.UsageError, match=message):
        api.tradeoff(clip, **options)


@pytest.mark.parametrize(
    ("ideal", "found", "count"), [(100, 224, 3), (300, 288, 4), (500, 448, 7), (2000, None, 8)]
)
def test_the_search_ends_at_the_best_side_and_its_neighbours(ideal, found, count):
    tried = set()

    def best_of(batch):
        tried.update(each.short_side for each in batch)
        return min(batch, key=lambda each: (abs((each.short_side or 720) - ideal), each.scaler != "area"))

    assert climb(224, 720, ["area"], best_of) == Resize(found, found and "area")
    assert len(tried) == count
    assert climb(224, 240, ["area"], lambda batch: batch[0]) == Resize()
