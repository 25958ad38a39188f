"""`recommend` with inputs."""

import pytest

import vidprep
from tests.cli_runs import json_lines, run
from tests.clips import make_clip
from vidprep import api

ON_CPU = {"measure": True, "decode": "cpu", "quality": "psnr:38"}


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return make_clip(tmp_path_factory.mktemp("tuning") / "clip.mp4", "-crf", 8, frames=66, size=(160, 144))


def test_the_tuned_profile_is_the_smallest_allowed_and_keeps_its_prediction(clip, tmp_path):
    flags = ["--storage-bound", "--random-access", "--gpu", "A100", "--quality", "psnr:38", "--json"]
    (result,) = json_lines(run("recommend", clip, "--measure", *flags, "-o", tmp_path / "tuned.yaml").stdout)
    tried = {each["name"]: each for each in result["candidates"] if each["settings"]}
    assert "train-compact" in tried
    assert {each["settings"]["codec"] for each in tried.values()} == {"h264", "hevc"}
    assert len({(each["settings"]["gop"], each["settings"]["b_frames"]) for each in tried.values()}) >= 4
    assert result["predicted_bytes"] == min(each["projected_bytes"] for each in tried.values())
    assert (result["meets_limits"], result["source_is_enough"], result["hardware_decode"]) == (
        True,
        False,
        True,
    )
    assert result["index_command"] is None
    assert "Predicted" in (tmp_path / "tuned.yaml").read_text()
    (real,) = api.transcode(clip, tmp_path / "out", profile=tmp_path / "tuned.yaml")
    assert real.bytes == pytest.approx(result["predicted_bytes"], rel=0.05)
    assert real.max_pictures <= result["max_pictures"] <= 6


def test_it_says_when_no_candidate_meets_the_limits(clip):
    result = api.recommend(clip, random_access=True, max_size="1%", **ON_CPU)
    assert not result.tuned.meets_limits
    assert any(each.startswith("No candidate meets the limits") for each in result.warnings)
    assert result.tuned.chosen.size == min(each.size for each in result.tuned.comparison.candidates)


def test_it_says_when_the_source_will_do(clip):
    result = api.recommend(clip, random_access=True, max_size="1GB", max_read_ms=1e6, **ON_CPU)
    assert any("already good enough" in each for each in result.warnings)
    assert result.to_json()["index_command"] == f"vidprep index {clip}"


def test_a_source_that_no_transcode_improves_on_is_only_indexed(tmp_path):
    small = make_clip(tmp_path / "small.mp4", "-crf", 40, "-g", 34, frames=34)
    done = run("recommend", small, "--measure", "--decode", "cpu", "--quality", "psnr:50")
    assert f"Run:\n  vidprep index {small}\n" in done.stdout.decode()


def test_a_gop_aligned_with_the_stride_needs_no_b_frames_for_a_clip(clip, tmp_path):
    result = api.recommend(clip, pattern="clip:8x4", align_stride=True, **ON_CPU)
    assert result.gop % 4 == (result.settings.b_frames + 1) % 4 == 0
    tried = result.tuned.comparison
    assert min(each.read.pictures for each in tried.candidates) < 10 < tried["train-compact"].read.pictures


def test_without_measuring_inputs_still_inform_it(hard_input, tmp_path):
    hdr = api.recommend([hard_input("hdr_pq_10bit.mp4"), hard_input("empty.mp4")])
    assert any("is HDR, and will be tone-mapped" in each for each in hdr.warnings)
    assert any("empty.mp4: the file is empty" in each for each in hdr.warnings)
    wide = make_clip(tmp_path / "wide.mp4", frames=1, size=(4200, 160))
    assert api.recommend(wide, gpu="A100", random_access=True).codec == "h264"  # the CPU has no such limit
    assert api.recommend(wide, gpu="A100", random_access=True, decode="gpu").codec == "hevc"
    shrunk = api.recommend(wide, gpu="A100", random_access=True, overrides={"short_side": 80})
    assert (shrunk.codec, shrunk.settings.short_side) == ("h264", 80)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_size": "1GB"}, "need --measure"),
        ({"train_size": 224}, "^--train-size: .* need --measure"),
        ({"measure": True, "max_size": "large"}, "no size"),
        ({"measure": True, "align_stride": True}, "a pattern with a fixed stride"),
        ({"overrides": {"crf": 20}}, "chooses that itself"),
    ],
)
def test_refusals(options, message, clip):
    with pytest.raises(vidprep.UsageError, match=message):
        api.recommend(clip, **options)
