import math

import pytest

from vidprep.advise.measure.candidates import gather_candidates
from vidprep.advise.measure.search import MAX_TRIES, first_crf, next_crf, parse_target
from vidprep.encode.library import load_profile
from vidprep.errors import UsageError


def search(name, quality, score_at):
    profile, target, scores = load_profile(name), parse_target(quality), {}
    crf = first_crf(profile, target, None)
    while crf is not None:
        scores[crf] = score_at(crf)
        crf = next_crf(profile, target, scores)
    return scores


@pytest.mark.parametrize("name", ["train-compact", "train-av1"])
@pytest.mark.parametrize(
    ("quality", "score_at"),
    [
        ("vmaf:93", lambda crf: 98 - 0.4 * math.exp(crf / 12)),
        ("vmaf:80", lambda crf: 100 / (1 + math.exp((crf - 45) / 6))),
        ("psnr:40", lambda crf: 52 - 0.3 * crf),
        ("PSNR: 45 dB", lambda crf: 58 - 0.9 * crf),
    ],
)
def test_the_search_reaches_the_target_before_its_tries_run_out(name, quality, score_at):
    scores = search(name, quality, score_at)
    assert parse_target(quality).is_reached(scores)
    assert min(abs(score - parse_target(quality).value) for score in scores.values()) < (
        1.3 if "av1" in name else 0.3
    )


@pytest.mark.parametrize("name", ["train-compact", "train-av1"])
@pytest.mark.parametrize("target", [0.01, 0.03, 0.1])
def test_drift_is_searched_though_it_rises_with_crf_from_a_floor(name, target):
    scores = search(name, f"drift:{target}", lambda crf: 0.005 + 0.002 * math.exp(crf / 10))
    assert min(abs(each / target - 1) for each in scores.values()) < 0.05
    assert len(scores) < MAX_TRIES


@pytest.mark.parametrize(("score", "end"), [(60, 51), (25, 1)])
def test_a_target_out_of_reach_ends_at_the_range_of_crf(score, end):
    scores = search("train-compact", "psnr:40", lambda crf: score)
    assert list(scores)[-1] == end
    assert len(scores) < MAX_TRIES


@pytest.mark.parametrize("text", ["vmaf", "vmaf:101", "ssim:0.9", "psnr:4,0", "93"])
def test_a_bad_target_is_refused(text):
    with pytest.raises(UsageError, match=text):
        parse_target(text)


def names(*arguments, **options):
    return [each.name for each in gather_candidates(*arguments, {}, **{"with_defaults": False, **options})]


def test_named_candidates_replace_the_defaults_unless_those_are_kept(tmp_path):
    defaults = names([], [], [])
    assert len(defaults) == 9
    assert {"train-compact", "train-10bit", "x264-g2", "lerobot"} <= set(defaults)
    assert names([], [2], []) == ["h264-g2", "hevc-g2", "av1-g2"]
    (tmp_path / "source.yaml").write_text("codec: hevc")
    mine = [tmp_path / "source.yaml", "lerobot"]
    assert names(mine, [1, 30], ["H.264"]) == ["source-2", "lerobot", "h264-g1", "h264-g30"]
    assert names(mine, [], [], with_defaults=True) == [*defaults, "source-2"]
