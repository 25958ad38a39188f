"""What each profile and key does to the output."""

import av
import imageio_ffmpeg
import numpy as np
import pytest

import vidprep
from tests.cli_runs import script
from tests.clips import draw, encode, linear_decode, linear_frames, make_clip, numbers_in
from vidprep import api
from vidprep.encode.library import builtin_names

SOUND = ("-f", "lavfi", "-i", "sine=d=3")


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return make_clip(tmp_path_factory.mktemp("source") / "clip.mp4", *SOUND, "-crf", 12, frames=75)


def transcoded(source, folder, profile="train-short-gop", **overrides):
    (result,) = api.transcode(source, folder, profile=profile, overrides=overrides)
    assert result.error is None
    return result.output


@pytest.mark.parametrize("name", builtin_names())
def test_a_built_in_profile_keeps_every_frame_within_its_bound(name, clip, tmp_path):
    profile, output = api.load_profile(name), transcoded(clip, tmp_path, name)
    linear = list(linear_frames(output))
    with vidprep.open(output) as video, av.open(output) as container:
        assert video.is_indexed
        assert (video.codec, video.shape) == (profile.codec, (75, 120, 160, 3))
        assert video.bit_depth == (10 if name == "train-10bit" else 8)
        assert [frame.time for frame in linear] == pytest.approx([number / 25 for number in range(75)])
        assert [number for number, frame in enumerate(linear) if frame.key_frame] == video.keyframes
        assert video.keyframes == list(range(0, 75, profile.gop))
        assert max(video.cost([number]).pictures for number in range(75)) <= profile.max_pictures
        in_order = list(video)
        assert numbers_in(in_order) == list(range(75))
        for number in np.random.default_rng(0).permutation(75):
            assert np.array_equal(video[number], in_order[number])
        if video.bit_depth == 8:
            assert np.array_equal(in_order, linear_decode(output))
        assert len(container.streams.audio) == (profile.audio != "drop")


@pytest.mark.parametrize(
    ("name", "overrides", "bound"),
    [
        ("train-short-gop", {"gop": 60}, 10),
        ("train-short-gop", {"structure": "pyramid", "bitrate": "200k"}, 6),
        ("train-short-gop", {"b_frames": 0, "gop": 9, "container": "mkv"}, 9),
        ("train-short-gop", {"chroma": "444", "bit_depth": 10, "preset": "ultrafast"}, 4),
        ("train-hevc", {"structure": "pyramid", "b_frames": 15}, 6),
        ("train-hevc", {"all_intra": True}, 1),
        ("train-av1", {"gop": 60}, 8),
        ("train-av1", {"b_frames": 7, "gop": 16}, 5),
        ("train-av1", {"all_intra": True}, 1),
    ],
)
def test_the_bound_that_an_override_gives_is_exact(name, overrides, bound, clip, tmp_path, monkeypatch):
    if (name, bound) == ("train-av1", 1):
        monkeypatch.delenv("VIDPREP_FFMPEG", raising=False)  # old builds cannot, and are passed over
    assert api.load_profile(name, overrides).max_pictures == bound
    with vidprep.open(transcoded(clip, tmp_path, name, **overrides)) as video:
        assert max(video.cost([number]).pictures for number in range(75)) == bound
        assert numbers_in(video) == list(range(75))


@pytest.mark.parametrize("frames", [1, 2, 19, 31, 37])
@pytest.mark.parametrize("name", ["train-hevc", "train-av1"])
def test_the_bound_holds_in_a_last_gop_of_any_length(name, frames, tmp_path):
    with vidprep.open(
        transcoded(make_clip(tmp_path / "a.mp4", frames=frames), tmp_path / "out", name)
    ) as video:
        assert numbers_in(video) == list(range(frames))
        assert max(video.cost([number]).pictures for number in range(frames)) <= 6


@pytest.mark.parametrize(
    ("tampering", "message"),
    [
        ("s/bframes=7/bframes=0/", "needs 17 pictures, over the bound of 4"),
        ("s/keyint=17/keyint=9/g", "a keyframe every 17 frames"),
        ("s/setsar/trim=end_frame=74,setsar/", "has 74 frames, not 75"),
        ("s/setsar/setpts=2*PTS,setsar/", "from its time"),
        ("s/setsar/scale=80:60,setsar/", "is 80x60, not 160x120"),
    ],
)
def test_an_output_that_is_not_as_planned_never_gets_its_name(tampering, message, clip, tmp_path):
    rewrite = f'for each; do shift; set -- "$@" "$(printf %s "$each" | sed \'{tampering}\')"; done'
    ffmpeg = script(tmp_path / "ffmpeg", f'{rewrite}\nexec {imageio_ffmpeg.get_ffmpeg_exe()} "$@"')
    (result,) = api.transcode(clip, tmp_path / "out", ffmpeg=ffmpeg)
    assert message in result.error
    assert [each.name for each in (tmp_path / "out").iterdir()] == ["manifest.jsonl"]


@pytest.mark.parametrize(
    ("fps", "numbers"),
    [
        (1, [0, 25, 50]),
        (10, [number * 5 // 2 for number in range(30)]),
        (50, [number // 2 for number in range(150)]),
        ("1/2", [0, 50]),
    ],
)
def test_another_rate_takes_the_frames_on_screen_and_records_which(fps, numbers, clip, tmp_path):
    with vidprep.open(transcoded(clip, tmp_path, fps=fps)) as video:
        assert numbers_in(video) == video.source_frames == numbers
        assert video.timestamps == pytest.approx(np.arange(len(numbers)) / (0.5 if fps == "1/2" else fps))


@pytest.mark.parametrize(
    ("name", "option", "on"),
    [("train-short-gop", "no-deblock", 0), ("train-hevc", "no-deblock", 0), ("train-av1", "enable-dlf", 1)],
)
def test_one_override_brings_the_encoders_deblocking_back(name, option, on, tmp_path):
    number, row, column, channel = np.indices((3, 120, 160, 3))
    waves = 128 + 90 * np.sin(row * column / 900 + number / 2 + channel)  # smooth, so that block edges show
    source = encode(tmp_path / "a.mp4", waves.astype(np.uint8))
    off, restored, default = (
        linear_decode(transcoded(source, tmp_path / str(number), name, crf=45, **changes))
        for number, changes in enumerate([{}, {f"options.{option}": on}, {f"options.{option}": None}])
    )
    assert np.array_equal(restored, default)
    assert not np.array_equal(off, default)


def test_sizes(clip, tmp_path):
    whole = vidprep.open(clip)[9].astype(float)
    small = vidprep.open(transcoded(clip, tmp_path, short_side=60))
    assert (small.shape, numbers_in(small)) == ((75, 60, 80, 3), list(range(75)))
    cropped = vidprep.open(transcoded(clip, tmp_path, size=120, crf=1))[9]
    assert np.abs(cropped - whole[:, 20:140]).mean() < 2
    padded = vidprep.open(transcoded(clip, tmp_path, size=160, fit="pad", crf=1))[9]
    assert np.abs(padded[20:140] - whole).mean() < 2
    assert padded[:18].max() < 4


@pytest.mark.parametrize(
    ("pixel_format", "codec", "size"),
    [
        ("yuv420p", "ffv1", (161, 121)),
        ("yuvj420p", "mjpeg", (160, 120)),
        ("yuv422p10le", "libx264", (160, 120)),
        ("yuv444p12le", "ffv1", (160, 120)),
        ("gray16le", "ffv1", (160, 120)),
        ("yuva420p", "ffv1", (160, 120)),
        ("gbrp10le", "ffv1", (160, 120)),
        ("rgb24", "png", (160, 120)),
    ],
)
def test_lossless_alters_no_sample(pixel_format, codec, size, tmp_path):
    def samples(path):
        frames = (each.reformat(format="rgb24") if codec == "png" else each for each in linear_frames(path))
        depth = 3 if codec == "png" else 2 if pixel_format.endswith("le") else 1
        return [
            np.frombuffer(plane, np.uint8).reshape(plane.height, -1)[:, : plane.width * depth].tobytes()
            for frame in frames
            for plane in frame.planes
        ]

    source = make_clip(tmp_path / "a.mkv", "-c:v", codec, "-pix_fmt", pixel_format, frames=4, size=size)
    assert samples(transcoded(source, tmp_path / "out", "lossless")) == samples(source)


def test_the_preview_is_what_browsers_play(clip, tmp_path):
    source = make_clip(tmp_path / "deep.mkv", *SOUND, "-pix_fmt", "yuv444p10le", "-c:a", "flac")
    output = transcoded(source, tmp_path / "out", "share-h264")
    with av.open(output) as container, open(output, "rb") as file:
        video, audio = (each.codec_context for each in container.streams)
        assert (video.profile, video.pix_fmt, audio.name) == ("High", "yuv420p", "aac")
        assert b"moov" in file.read(64)
    with av.open(transcoded(clip, tmp_path / "hevc", "train-hevc", all_intra=True)) as container:
        assert (container.streams[0].codec_tag, container.streams[0].profile) == ("hvc1", "Main")


@pytest.mark.parametrize("bias", [None, 100], ids=["as it is", "x265 sees a cut everywhere"])
def test_the_bound_holds_across_hard_cuts(bias, tmp_path):
    pictures = draw(range(70))
    pictures[12:21, 30:], pictures[44:47, 30:] = 255 - pictures[12:21, :29:-1, ::-1], 0
    source = encode(tmp_path / "cuts.mp4", pictures)
    output = transcoded(source, tmp_path / "out", "train-hevc", **{"options.scenecut-bias": bias})
    with vidprep.open(output) as video:
        assert numbers_in(video) == list(range(70))
        assert max(video.cost([number]).pictures for number in range(70)) == 6
