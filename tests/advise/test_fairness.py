"""Figures and verdicts that would mislead if taken at face value."""

import pytest

import vidprep
from tests.clips import make_clip
from vidprep import api
from vidprep.advise import tuning
from vidprep.advise.measure import study
from vidprep.advise.measure.candidates import gather_candidates
from vidprep.encode.library import load_profile

NOISE = ("-f", "lavfi", "-i", "anoisesrc=d=1.36:seed=1", "-ac", 2, "-b:a", "192k")


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return make_clip(tmp_path_factory.mktemp("fair") / "clip.mp4", *NOISE, "-crf", 8, frames=34)


def test_a_bitrate_under_the_quality_wins_nothing(clip):
    starved = load_profile("train-short-gop", {"bitrate": "10k"}).model_copy(update={"name": "starved"})
    result = api.tradeoff(clip, profiles=[starved, "train-short-gop"], quality="psnr:45")
    assert result["starved"].quality.psnr < 40
    assert (result["starved"].on_target, result["train-short-gop"].on_target) == (False, True)
    assert "starved" not in result.verdict
    assert not any("starved" in each.beaten_by for each in result.candidates)
    assert result.warnings == ["not at the quality target, since a bitrate is kept as it is: starved"]
    alone = api.tradeoff(clip, profiles=starved, quality="psnr:45")
    assert alone.verdict.startswith("No candidate reached PSNR 45 dB")


@pytest.mark.parametrize(("audio", "is_guessed"), [("keep", False), ("aac", True), ("drop", False)])
def test_the_projected_size_holds_the_sound(audio, is_guessed, clip, tmp_path):
    profile = load_profile("train-short-gop", {"audio": audio})
    result = api.tradeoff(clip, profiles=profile, quality="profile")
    (real,) = api.transcode(clip, tmp_path, profile=profile)
    assert result["train-short-gop"].projected_bytes == pytest.approx(real.bytes, rel=0.1)
    assert any("counted at 128 kbit/s" in each for each in result.warnings) == is_guessed


def test_unequal_frame_sizes_and_rates_are_said_aloud(clip):
    small = load_profile("train-short-gop", {"short_side": 60, "fps": 10})
    sizes, rates = api.tradeoff(clip, profiles=["train-short-gop", small], quality="profile").warnings
    assert "differ in frame size" in sizes
    assert "differ in rate" in rates


@pytest.mark.parametrize("change", [{"gop": "10"}, {"Codec": "hevc"}, {"all-intra": "true"}])
def test_a_sweep_keeps_what_its_names_say(change):
    with pytest.raises(vidprep.UsageError, match="would undo the sweep"):
        gather_candidates([], [2, 30], ["h264"], change, with_defaults=False)


@pytest.mark.parametrize(
    ("change", "is_enough"), [({"short_side": 60}, False), ({"fps": 5}, False), ({"short_side": 720}, True)]
)
def test_the_source_will_do_only_at_the_size_and_rate_asked_for(change, is_enough, clip):
    limits = {"max_size": "1GB", "max_read_ms": 1e6}
    result = api.recommend(clip, measure=True, decode="cpu", quality="profile", overrides=change, **limits)
    assert result.tuned.source_is_enough == is_enough


@pytest.mark.parametrize(
    ("gop", "codec", "message"), [(0, "h264", "^--gop: '0'"), (2, "vp9", "^--codec: 'vp9'")]
)
def test_a_wrong_sweep_is_refused_by_its_option(gop, codec, message):
    with pytest.raises(vidprep.UsageError, match=message):
        gather_candidates([], [gop], [codec], {}, with_defaults=False)


def test_padding_does_not_flatter_a_candidate(tmp_path):
    """Three quarters of the padded frame are exact bars, which would add 6 dB."""
    clip = make_clip(tmp_path / "a.mp4", frames=9, size=(128, 64))

    def psnr(**overrides):
        options = {"quality": "profile", "overrides": {"crf": 30, **overrides}, "jobs": 1}
        return api.tradeoff(clip, profiles="train-short-gop", **options)["train-short-gop"].quality.psnr

    assert psnr(size="128x256", fit="pad") < psnr() + 3


def test_a_search_that_the_time_cut_short_is_no_reason_to_keep_the_source(clip, monkeypatch):
    whole_round = study.Study._round

    def first_try_only(self, searches, title, deadline):
        return title == "Trying each candidate" and whole_round(self, searches, title, deadline)

    monkeypatch.setattr(study.Study, "_round", first_try_only)
    monkeypatch.setattr(study, "first_crf", lambda *_: 45)
    monkeypatch.setattr(tuning, "_MOST_VARIANTS", 0)
    result = api.recommend(clip, measure=True, decode="cpu", storage_bound=True, quality="psnr:45")
    assert result.tuned.chosen.is_poorer
    assert not result.tuned.source_is_enough
    assert result.tuned.comparison.verdict.endswith("raise --budget.")


def test_a_size_that_the_gpu_cannot_decode_is_not_chosen_for_it(tmp_path, monkeypatch):
    """NVDEC takes HEVC from 144 pixels a side."""
    monkeypatch.setattr(tuning, "_MOST_VARIANTS", 0)
    clip = make_clip(tmp_path / "a.mp4", frames=9, size=(192, 160))
    options = {"gpu": "H100", "decode": "gpu", "storage_bound": True, "quality": "psnr:32"}
    result = api.recommend(clip, measure=True, train_size=48, **options)
    assert any(each.hardware_decode is False for each in result.tuned.comparison.candidates)
    assert result.tuned.chosen.hardware_decode
    assert result.hardware_decode


def test_a_folder_of_images_keeps_every_image_at_the_profiles_rate(tmp_path):
    make_clip(tmp_path / "images" / "%03d.png", "-c:v", "png", "-pix_fmt", "rgb24", frames=34)
    profile = load_profile("train-short-gop", {"fps": 10})
    result = api.tradeoff(tmp_path / "images", profiles=profile, quality="profile")
    (real,) = api.transcode(tmp_path / "images", tmp_path / "out", profile=profile)
    assert result["train-short-gop"].projected_bytes == pytest.approx(real.bytes, rel=0.1)


def test_the_source_is_not_called_enough_while_a_candidate_went_unmeasured(clip, monkeypatch):
    search = study.Study.search

    def with_one_left_over(self, encodings, deadline):
        search(self, encodings, deadline)
        self._give_up("the last")

    options = {"measure": True, "decode": "cpu", "quality": "psnr:45", "storage_bound": True}
    monkeypatch.setattr(study, "first_crf", lambda *_: 45)
    monkeypatch.setattr(study, "next_crf", lambda *_: None)  # so no CRF reaches the quality
    monkeypatch.setattr(tuning, "_MOST_VARIANTS", 0)
    assert api.recommend(clip, **options).tuned.source_is_enough
    monkeypatch.setattr(study.Study, "search", with_one_left_over)
    tuned = api.recommend(clip, **options).tuned
    assert not tuned.source_is_enough
    assert tuned.comparison.verdict.startswith("The time ran out")
