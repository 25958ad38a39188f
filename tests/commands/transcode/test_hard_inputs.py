"""Awkward sources come out plain, with every frame."""

import numpy as np
import pytest

import vidprep
from tests.clips import (
    PATCHES,
    ffmpeg,
    linear_frames,
    marked_corner,
    numbers_in,
    patch_colours,
    shared_videos,
)
from tests.commands.sound import sounding_tenths
from tests.hard_inputs import BAD_INPUTS, HARD_INPUTS
from vidprep import api
from vidprep.media.versions import primaries_and_transfer

pytestmark = pytest.mark.filterwarnings("ignore::vidprep.errors.VidprepWarning")
QUICK = {"preset": "veryfast", "crf": 12}


@pytest.fixture(scope="module", params=["train-short-gop", "lossless", "piped"])
def results(request, hard_input, tmp_path_factory):
    """At their own rate through the pipe, sources of 25 frames a second must come out just the same."""
    profile = "lossless" if request.param == "lossless" else "train-short-gop"
    overrides = {"lossless": {}, "piped": {**QUICK, "fps": 25}}.get(request.param, QUICK)
    paths = [hard_input(name) for name in HARD_INPUTS | BAD_INPUTS]
    done = api.transcode(paths, tmp_path_factory.mktemp("out"), profile=profile, overrides=overrides)
    return request.param, dict(zip(HARD_INPUTS | BAD_INPUTS, done, strict=True))


@pytest.mark.parametrize("name", HARD_INPUTS)
def test_every_frame_comes_out_as_displayed_and_on_time(name, results, hard_input):
    kind, result, expected = results[0], results[1][name], HARD_INPUTS[name]
    assert result.error is None
    source, output = vidprep.open(hard_input(name)), vidprep.open(result.output)
    chosen = list(range(expected.frames))
    if kind == "piped":
        chosen = source.frames_at(output.timestamps).tolist()
    else:
        times = [frame.time for frame in linear_frames(result.output)]
        assert times == pytest.approx(source.timestamps, abs=0.00051 if kind == "lossless" else 1e-9)
        assert output.duration == pytest.approx(source.duration, abs=0.001)
    assert output.source_frames == chosen
    if kind == "lossless":
        assert ((output.width, output.height), output.pixel_aspect) == (expected.size, source.pixel_aspect)
    else:
        assert (output.width, output.height) == pytest.approx(expected.square_size or expected.size, abs=1)
        assert output.pixel_aspect == 1
    stored = next(linear_frames(result.output))
    assert (stored.width, stored.height, stored.rotation) == (output.width, output.height, 0)
    assert stored.colorspace != 2
    frames = output[:]
    if expected.numbers:
        assert numbers_in(map(expected.upright, frames)) == [expected.numbers[each] for each in chosen]
        assert marked_corner(frames[0]) == expected.corner
    if expected.patches:
        assert np.abs(patch_colours(frames[-1]) - PATCHES).max() <= 4


@pytest.mark.parametrize("name", BAD_INPUTS)
def test_a_bad_file_fails_alone_with_its_cause(name, results, hard_input):
    result = results[1][name]
    assert (result.status, result.output) == ("failed", None)
    assert result.error.startswith(str(hard_input(name)))
    assert BAD_INPUTS[name].cause in result.error.removeprefix(str(hard_input(name)))


def test_fields_are_joined_unless_the_profile_is_lossless(results):
    kind, output = results[0], results[1]["interlaced_tff.ts"].output
    assert next(linear_frames(output)).interlaced_frame == (kind == "lossless")
    combed = np.abs(np.diff(vidprep.open(output)[20][62:73].astype(float), axis=0)).mean()
    assert (combed > 10) == (kind == "lossless")


@pytest.mark.parametrize(("name", "transfer"), [("hdr_pq_10bit.mp4", 16), ("hdr_hlg_10bit.mp4", 18)])
def test_hdr_is_tone_mapped_aloud_or_kept(name, transfer, hard_input, tmp_path):
    (mapped,) = api.transcode(hard_input(name), tmp_path / "8")
    frame = next(linear_frames(mapped.output))
    assert (*primaries_and_transfer(frame), frame.colorspace) == (1, 1, 1)
    assert "tone-mapped" in mapped.warnings[0]
    # The source holds SDR colours, which should come back. Read with no mapping, they are 60 or more away.
    assert np.abs(patch_colours(vidprep.open(mapped.output)[0]) - PATCHES).max() < 25
    (kept,) = api.transcode(hard_input(name), tmp_path / "10", profile="train-10bit")
    frame = next(linear_frames(kept.output))
    assert (*primaries_and_transfer(frame)[::-1], frame.colorspace, kept.warnings) == (transfer, 9, 9, ())


@pytest.mark.parametrize(
    ("profile", "overrides"),
    [("share-h264", {}), ("share-h264", {"fps": 10, "audio": "opus"}), ("lossless", {})],
)
def test_kept_audio_stays_in_step(profile, overrides, hard_input, tmp_path):
    shifted = tmp_path / "shifted.ts"
    ffmpeg(
        "-i",
        hard_input("audio_starts_late.mkv"),
        "-c:v",
        "copy",
        "-ar",
        48000,
        "-output_ts_offset",
        9,
        shifted,
    )
    sources = [hard_input("audio_starts_late.mkv"), hard_input("audio_gap.mkv"), shifted]
    late, gap, offset = api.transcode(sources, tmp_path / "out", profile=profile, overrides=overrides)
    assert sounding_tenths(late.output) == sounding_tenths(offset.output) == list(range(5, 40))
    assert sounding_tenths(gap.output) == [*range(10), *range(20, 40)]


@pytest.mark.parametrize("path", shared_videos("formats"))
def test_a_public_file_keeps_every_frame(path, tmp_path):
    (result,) = api.transcode(
        path, tmp_path, profile="share-h264", overrides={"preset": "ultrafast"}, short_side=96
    )
    if path.suffix == ".mp3":
        assert "no video" in result.error
        return
    source = vidprep.open(path)
    times = [frame.time for frame in linear_frames(result.output)]
    assert times == pytest.approx(source.timestamps, abs=1e-6)


def test_a_lossless_copy_looks_like_its_source_at_any_size_and_depth(hard_input, tmp_path):
    sources = [hard_input(name) for name in ("baseline_cfr.mp4", "odd_161x121.webm", "av1.mp4")]
    for result in api.transcode(sources, tmp_path, profile="lossless"):
        source, copy = (vidprep.open(each, size=50, dtype="uint16") for each in (result.input, result.output))
        assert np.array_equal(source[:3], copy[:3])


def test_a_playlist_keeps_its_frames_and_sound(hard_input, tmp_path):
    hls = ("-c:v", "copy", "-ar", 48000, "-hls_time", 1, "-hls_list_size", 0, tmp_path / "list.m3u8")
    ffmpeg("-i", hard_input("audio_starts_late.mkv"), *hls)
    (result,) = api.transcode(tmp_path / "list.m3u8", tmp_path / "out", profile="share-h264")
    assert numbers_in(vidprep.open(result.output)) == list(range(100))
    assert sounding_tenths(result.output) == list(range(5, 40))
