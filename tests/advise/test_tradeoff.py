import dataclasses
import json
import os
import random
import re
import shutil

import numpy as np
import pytest

import vidprep
from tests.cli_runs import files_in, json_lines, run
from tests.clips import ffmpeg, make_clip
from vidprep import api
from vidprep.advise.measure.cache import prune
from vidprep.read.patterns import parse_pattern

OWN_CRF = {"quality": "profile"}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dataset")
    make_clip(folder / "long.mp4", "-crf", 12, frames=330)
    make_clip(folder / "short.mp4", "-crf", 16, frames=110, size=(128, 96))
    return folder


@pytest.fixture(scope="module")
def compared(dataset, tmp_path_factory):
    return api.tradeoff(
        dataset,
        profiles=["train-short-gop", "train-av1", "x264-g2"],
        quality="psnr:38",
        pattern="uniform:4",
        gpu="A100",
        samples_per_second=1000,
        price_per_tb=20,
        segments=3,
        cache_dir=tmp_path_factory.mktemp("cache"),
    )


def test_the_summary_says_how_many_frames_vmaf_skipped(compared):
    assert "VMAF is of one frame in 5." in dataclasses.replace(compared, vmaf_step=5).method_text


def test_every_candidate_is_brought_to_the_quality(compared):
    for each in compared.candidates:
        if each.name != "source":
            assert each.on_target
            assert each.quality.psnr == pytest.approx(38, abs=0.3)
            assert each.quality.psnr_worst < each.quality.psnr
    assert compared["x264-g2"].projected_bytes > 1.05 * compared["train-short-gop"].projected_bytes


@pytest.mark.parametrize("name", ["train-short-gop", "train-av1", "x264-g2"])
def test_the_projections_foretell_a_real_transcode(name, compared, dataset, tmp_path):
    candidate = compared[name]
    results = api.transcode(dataset, tmp_path, profile=candidate.profile)
    assert sum(len(each.frames) for each in compared.segments) < 0.25 * sum(each.frames for each in results)
    real = sum(each.bytes for each in results)
    assert candidate.projected_bytes == pytest.approx(real, rel=0.15)
    assert candidate.size.low < real < candidate.size.high
    video, rng = vidprep.open(results[0].output), random.Random(0)
    costs = [video.cost(parse_pattern("uniform:4").sample(330, 13.2, rng)).pictures for _ in range(300)]
    assert candidate.read.pictures == pytest.approx(np.mean(costs), rel=0.1)
    assert candidate.read.max_pictures == results[0].max_pictures


def test_the_other_figures_follow_from_those_measured(compared, dataset):
    source, short = compared["source"], compared["train-short-gop"]
    assert source.projected_bytes == sum(each.stat().st_size for each in dataset.iterdir())
    assert files_in(dataset) == ["long.mp4", "short.mp4"]
    assert (short.read.max_pictures, short.forward_read.max_pictures) == (4, 17)
    assert short.read.pictures_by_frame[:10] == [1, 3, 3, 3, 3, 3, 3, 3, 2, 4]
    assert short.read.bytes < short.forward_read.bytes
    assert (short.hardware_decode, compared["train-av1"].hardware_decode) == (True, False)
    assert short.cores == pytest.approx(short.read.mean_ms)
    assert short.monthly_cost == pytest.approx(20e-12 * short.size.value)
    for each in compared.candidates:
        better = [o for o in compared.candidates if o.size < each.size and o.read_ms < each.read_ms]
        assert each.pareto == (not better)


def ffmpegs_scores(encoded, source, reference_filters, tmp_path):
    number = "settb=1,setpts=N,setparams=colorspace=unknown:range=unknown"
    graph = (
        f"[0]{number}[a];[1]{reference_filters},{number},split=3[r1][r2][r3];"
        f"[a][r1]psnr=f={tmp_path}/psnr[b];[b][r2]ssim=f={tmp_path}/ssim[c];"
        f"[c][r3]libvmaf=log_fmt=json:log_path={tmp_path}/vmaf"
    )
    ffmpeg("-i", encoded, "-i", source, "-filter_complex", graph, "-f", "null", "-")
    errors = np.array(re.findall(r"mse_y:(\S+)", (tmp_path / "psnr").read_text()), float)
    ssim = np.array(re.findall(r"Y:(\S+)", (tmp_path / "ssim").read_text()), float)
    vmaf = json.loads((tmp_path / "vmaf").read_text())["pooled_metrics"]["vmaf"]
    psnr = 10 * np.log10(255**2 / np.array([errors.mean(), errors.max()]))
    return *psnr, ssim.mean(), ssim.min(), vmaf["mean"], vmaf["min"]


@pytest.mark.parametrize(
    ("name", "overrides", "reference_filters"),
    [
        ("rotate_90.mp4", {}, "null"),
        ("vfr_three_rates.mp4", {}, "null"),
        ("baseline_cfr.mp4", {"short_side": 90}, "scale=120:90:flags=bicubic+accurate_rnd+full_chroma_int"),
    ],
)
def test_the_quality_figures_are_those_of_ffmpegs_filters(
    name, overrides, reference_filters, hard_input, tmp_path
):
    # With the same threads, the trial and the transcode are the same encode.
    options = {"overrides": {"crf": 30, "options.threads": 1, **overrides}}
    ours = api.tradeoff(hard_input(name), profiles="train-compact", **OWN_CRF, **options)[
        "train-compact"
    ].quality
    (result,) = api.transcode(hard_input(name), tmp_path, profile="train-compact", jobs=1, **options)
    psnr, psnr_worst, ssim, ssim_worst, vmaf, vmaf_worst = ffmpegs_scores(
        result.output, hard_input(name), reference_filters, tmp_path
    )
    assert (ours.psnr, ours.vmaf) == pytest.approx((psnr, vmaf), abs=0.01)
    assert (ours.psnr_worst, ours.vmaf_worst) == pytest.approx((psnr_worst, vmaf_worst), abs=0.01)
    assert (ours.ssim, ours.ssim_worst) == pytest.approx((ssim, ssim_worst), abs=0.005)


def test_a_long_gop_is_read_whole_although_the_segments_are_short(dataset):
    result = api.tradeoff(dataset / "long.mp4", gops=[30, 300], codecs=["h264"], segments=2, **OWN_CRF)
    assert [len(each.frames) for each in result.segments] == [68, 68]
    assert [result[name].forward_read.max_pictures for name in ("h264-g30", "h264-g300")] == [30, 300]


def test_a_lower_rate_is_projected_too(dataset, tmp_path):
    options = {"overrides": {"fps": 10}}
    result = api.tradeoff(dataset / "long.mp4", profiles="train-short-gop", segments=2, **OWN_CRF, **options)
    (real,) = api.transcode(dataset / "long.mp4", tmp_path, **options)
    assert result["train-short-gop"].projected_bytes == pytest.approx(real.bytes, rel=0.15)


def test_a_manifests_clips_are_measured_and_not_the_whole_videos(dataset, tmp_path):
    spans = [(1, 2), (1, 2), (4, 9), (10, 11.2), (99, 100)]
    rows = [f"{dataset / 'long.mp4'},{start},{end}" for start, end in spans]
    (tmp_path / "clips.csv").write_text("\n".join(["path,start,end", *rows]))
    options = {"manifest": tmp_path / "clips.csv"}
    result = api.tradeoff(profiles="train-short-gop", segments=3, **OWN_CRF, **options)
    real = sum({e.output: e.bytes or 0 for e in api.transcode(output=tmp_path / "out", **options)}.values())
    assert result["train-short-gop"].projected_bytes == pytest.approx(real, rel=0.1)
    assert [each.clip for each in result.segments] == [range(25, 50), range(100, 225), range(250, 280)]
    assert result["source"].projected_bytes == (dataset / "long.mp4").stat().st_size
    assert result["source"].forward_read.max_pictures == pytest.approx(225, abs=3)
    (warning,) = result.warnings
    assert re.search("left out 1 clip .* from 99 to 100", warning)


def test_a_second_run_encodes_nothing_and_the_cache_stays_bounded(dataset, tmp_path):
    def measure():
        result = api.tradeoff(dataset, profiles="train-compact", segments=2, cache_dir=tmp_path)[
            "train-compact"
        ]
        return (
            result.crf,
            result.size,
            result.quality,
            {each: each.stat().st_ino for each in tmp_path.rglob("*.mp4")},
        )

    assert measure() == measure()
    (tmp_path / "trials" / "notes.txt").touch()
    prune(tmp_path, max_bytes=0)
    assert files_in(tmp_path) == ["trials/notes.txt"]


def test_many_files_are_listed_but_only_a_few_are_opened(dataset, tmp_path):
    for number in range(2000):
        os.link(dataset / "short.mp4", tmp_path / f"{number}.mp4")
    steps = []
    result = api.tradeoff(tmp_path, profiles="train-gop2", segments=3, on_progress=steps.append, **OWN_CRF)
    assert sum(step.title == "Looking at the files" for step in steps) <= 16 + 3
    (one,) = api.transcode(dataset / "short.mp4", tmp_path / "out", profile="train-gop2")
    assert result["train-gop2"].projected_bytes == pytest.approx(2000 * one.bytes, rel=0.15)


def test_bad_files_and_impossible_candidates_are_named_and_the_rest_measured(hard_input, tmp_path):
    for name in ("width_166.mp4", "corrupt_middle.mp4", "empty.mp4"):
        shutil.copy(hard_input(name), tmp_path)
    (tmp_path / "tiny.yaml").write_text("codec: hevc\nsize: 2")
    done = run(
        "tradeoff",
        tmp_path,
        "-p",
        "train-gop2",
        "-p",
        tmp_path / "tiny.yaml",
        "--quality",
        "profile",
        "--json",
    )
    (result,) = json_lines(done.stdout)
    assert done.returncode == 1
    assert sorted(os.path.basename(each["input"]) for each in result["failed"]) == [
        "corrupt_middle.mp4",
        "empty.mp4",
    ]
    assert [each["name"] for each in result["unmeasured"]] == ["tiny"]
    (measured,) = (each for each in result["candidates"] if each["name"] == "train-gop2")
    contract = ("crf", "projected_bytes", "psnr", "vmaf", "pictures_per_read", "bytes_per_read", "read_ms")
    assert all(measured[key] > 0 for key in contract)
    assert isinstance(measured["pareto"], bool)


def test_a_spent_budget_is_said_aloud(dataset):
    with pytest.raises(vidprep.VidprepError, match="raise --budget"):
        api.tradeoff(dataset, budget=0.001, seed=99, overrides={"short_side": 88})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--set crf=20", b"add --quality profile"),
        ("--gop 2;30", b"whole numbers"),
        ("--budget soon", b"no duration"),
        ("--gpu H1000", b"H100"),
        ("--report long.mp4", b".html"),
    ],
)
def test_wrong_usage_exits_with_2(arguments, message, dataset):
    done = run("tradeoff", ".", *arguments.split(), cwd=dataset)
    assert (done.returncode, message in done.stderr) == (2, True)
