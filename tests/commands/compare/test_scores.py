"""The figures are FFmpeg's own, and each output frame is held against the right source frame."""

import collections
import json
import random
import re
import subprocess

import av
import imageio_ffmpeg
import pytest
import torch
from PIL import Image

import vidprep
from tests.clips import draw, make_clip
from tests.models import patches
from vidprep import api
from vidprep.commands.compare.sampling import draw_frames, frame_types
from vidprep.read.video import index_behind

# A neighbouring frame of the test clips has under 20 dB, and a drift over 0.1.
FAITHFUL = {"crf": 1, "preset": "veryfast"}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return make_clip(tmp_path_factory.mktemp("source") / "clip.mp4", frames=40, size=(192, 128))


def by_ffmpeg(folder, output, source, scale, crop="null"):
    graph = f"[1]{scale}split[a][b];[0]{crop}[o];[o][a]psnr[c];[c][b]libvmaf=log_fmt=json:log_path=vmaf.json"
    command = [
        imageio_ffmpeg.get_ffmpeg_exe(),
        "-i",
        output,
        "-i",
        source,
        "-lavfi",
        graph,
        "-f",
        "null",
        "-",
    ]
    log = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stderr
    frames = json.loads((folder / "vmaf.json").read_text())["frames"]
    return float(re.search(r"PSNR y:([\d.]+)", log)[1]), [each["metrics"]["vmaf"] for each in frames]


@pytest.mark.parametrize(
    ("short_side", "scale"), [(None, ""), (64, "scale=96:64:flags=bicubic+accurate_rnd+full_chroma_int,")]
)
def test_psnr_and_vmaf_are_ffmpegs(source, tmp_path, short_side, scale):
    (made,) = api.transcode(source, tmp_path / "out", overrides={"crf": 34}, short_side=short_side)
    psnr, vmafs = by_ffmpeg(tmp_path, made.output, source, scale)
    (whole,) = api.compare(tmp_path / "out", frames=1000)
    assert (whole.input, whole.output, whole.drift) == (str(source), made.output, None)
    assert whole.psnr == pytest.approx(psnr, abs=0.05)
    assert whole.vmaf == pytest.approx(sum(vmafs) / 40, abs=0.1)
    (sampled,) = api.compare(tmp_path / "out", frames=6)
    assert [each.vmaf for each in sampled.sampled_frames] == pytest.approx(
        [vmafs[each.frame] for each in sampled.sampled_frames], abs=0.3
    )
    assert sampled.psnr == pytest.approx(psnr, abs=1)


def test_drift_is_that_of_the_frames_that_training_reads(source, tmp_path):
    (made,) = api.transcode(source, tmp_path, overrides={"crf": 38})
    (result,) = api.compare(tmp_path, model=patches, train_size=64, frames=1000)
    features = []
    for path in (source, made.output):
        with vidprep.open(path, size=64, crop=64) as video:
            features.append(patches(torch.from_numpy(video.get_batch(range(40), channels_first=True)) / 255))
    drifts = 1 - torch.cosine_similarity(*features).mean((1, 2))
    assert [each.drift for each in result.sampled_frames] == pytest.approx(drifts.tolist(), rel=0.05)
    assert result.drift == pytest.approx(drifts.mean().item(), rel=0.02)
    keyframes = [each.frame for each in result.sampled_frames if each.type == "I"]
    assert result.by_frame_type["I"]["drift"] == pytest.approx(drifts[keyframes].mean().item(), rel=0.05)


def test_resizing_is_a_loss_at_the_models_size_but_not_at_the_outputs(source, tmp_path):
    for side in (128, 32):
        api.transcode(source, tmp_path / str(side), overrides=FAITHFUL, short_side=side)
    full, small = (api.compare(tmp_path / each, model=patches, train_size=96)[0] for each in ("128", "32"))
    assert small.psnr < 30 < 45 < full.psnr
    assert small.drift > 20 * full.drift
    assert api.compare(tmp_path / "32")[0].psnr > 45


def assert_faithful(folder, count=1, **options):
    found = api.compare(folder, model=patches, frames=5, jobs=1, **options)
    assert [each.error for each in found] == [None] * count
    frames = [frame for each in found for frame in each.sampled_frames]
    assert min(each.psnr for each in frames) > 42
    assert max(each.drift for each in frames) < 0.02
    return found


def test_through_cuts_and_changes_of_rate(source, tmp_path):
    (tmp_path / "clips.csv").write_text(f"path,start,end,label\n{source},0.4,1.2,a\n{source},0.4,1.2,b\n")
    api.transcode(manifest=tmp_path / "clips.csv", output=tmp_path / "rows", overrides=FAITHFUL, fps=12.5)
    (clip,) = assert_faithful(tmp_path / "rows")
    assert all(each.source_frame == 10 + 2 * each.frame for each in clip.sampled_frames)
    api.transcode(source, tmp_path / "segments", overrides=FAITHFUL, segment="20f", fps=60)
    assert_faithful(tmp_path / "segments", 2)


@pytest.mark.filterwarnings("ignore::vidprep.errors.VidprepWarning")
def test_through_what_transcode_is_meant_to_change(hard_input, tmp_path):
    names = [
        *("vfr_three_rates.mp4", "edit_list_hidden_keyframe.mp4", "ts_starts_mid_gop.ts", "single_frame.mp4"),
        *("sar_4_3_rotate_90.mp4", "mirror_hflip.mp4", "odd_161x121.webm", "clean_aperture_crop.mov"),
        *("interlaced_tff.ts", "hdr_pq_10bit.mp4", "colour_bt709_pc.mp4", "colour_untagged_hd.mp4"),
        *("corrupt_middle.mp4", "truncated.mkv", "audio_starts_late.mkv"),
    ]
    overrides = FAITHFUL | {"untagged_matrix": "bt601", "audio": "aac"}
    api.transcode(list(map(hard_input, names)), tmp_path, overrides=overrides, salvage=True)
    assert_faithful(tmp_path, len(names))


@pytest.mark.parametrize("size", ["192x256", "400x128"])
def test_the_bars_of_a_padded_output_do_not_count(source, tmp_path, size):
    padding = {"size": size, "fit": "pad"}
    api.transcode(source, tmp_path / "exact", profile="lossless", overrides=padding)
    (exact,) = api.compare(tmp_path / "exact", model=patches, train_size=48, frames=1)
    assert (exact.psnr, exact.drift) == (60, pytest.approx(0, abs=1e-6))
    (made,) = api.transcode(source, tmp_path / "lossy", overrides=padding | {"crf": 34})
    psnr, vmafs = by_ffmpeg(tmp_path, made.output, source, "", crop="crop=192:128")
    (lossy,) = api.compare(tmp_path / "lossy", frames=1000)
    assert lossy.psnr == pytest.approx(psnr, abs=0.05)
    assert lossy.vmaf == pytest.approx(sum(vmafs) / 40, abs=0.1)


def test_a_tone_mapped_source_of_an_odd_size_lines_up(tmp_path):
    hdr = "format=yuv444p10le,setparams=color_trc=smpte2084:color_primaries=bt2020:colorspace=bt2020nc"
    options = ("-c:v", "ffv1", "-vf", hdr, "-pix_fmt", "yuv444p10le")
    source = make_clip(tmp_path / "a.mkv", *options, frames=3, size=(161, 121))
    (made,) = api.transcode(source, tmp_path / "out", overrides=FAITHFUL)
    assert "tone-mapped" in made.warnings[0]
    assert api.compare(tmp_path / "out", train_size=96, frames=1)[0].psnr > 42


def test_from_a_folder_of_images_at_its_own_rate(tmp_path):
    (tmp_path / "images").mkdir()
    for number, picture in enumerate(draw(range(6))):
        Image.fromarray(picture).save(tmp_path / f"images/{number:04}.png")
    api.transcode(tmp_path / "images", tmp_path / "out", profile="lossless", image_fps="30000/1001")
    assert assert_faithful(tmp_path / "out")[0].psnr == 60


def test_in_a_store(source, bucket):
    bucket.put("raw/clip.mp4", source.read_bytes())
    api.transcode(f"{bucket.url}/raw", f"{bucket.url}/out", overrides=FAITHFUL)
    assert assert_faithful(f"{bucket.url}/out")[0].input == f"{bucket.url}/raw/clip.mp4"


@pytest.mark.parametrize("profile", ["train-short-gop", "train-hevc", "share-h264", "train-av1"])
def test_frame_types(source, tmp_path, profile):
    (made,) = api.transcode(source, tmp_path, profile=profile)
    with vidprep.open(made.output) as video, av.open(made.output) as container:
        types = frame_types(index_behind(video))
        wanted = ["?IPB"[frame.pict_type] for frame in container.decode(video=0)]
        drawn = draw_frames(index_behind(video), 6, random.Random(0))
    if profile == "train-av1":  # whose decoder calls them all P
        run = api.load_profile(profile).b_frames
        assert types[: run + 2] == ["I", *["B"] * run, "P"]
    else:
        assert types == wanted
    weights = collections.Counter()
    for each in drawn:
        weights[types[each.number]] += each.weight
    assert weights == collections.Counter(types)
