from fractions import Fraction
from pathlib import Path

import pytest

from vidprep.encode.encoders import encoder_for
from vidprep.encode.library import builtin_names, load_profile, parse_overrides, profile_text
from vidprep.errors import ProfileError

SAMPLES = Path(__file__).parents[1] / "samples"
CLEAN = "extends: train-hevc\ncrf: 20\nchroma: 4:2:0\noptions:\n  aq-mode: 3\n"


def saved(tmp_path, text, name="mine.yaml"):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return tmp_path / name


def test_the_built_in_profiles_state_their_bounds():
    bounds = {name: load_profile(name).stated_max_pictures for name in builtin_names()}
    assert bounds == {
        "train-short-gop": 4,
        "train-compact": 6,
        "train-gop2": 2,
        "train-all-intra": 1,
        "train-hevc": 6,
        "train-av1": 6,
        "train-10bit": 6,
        "train-audio": 4,
        "train-robot": 4,
        "lossless": 1,
        "archive-hevc": None,
        "archive-av1": None,
        "share-h264": None,
    }


@pytest.mark.parametrize("name", builtin_names())
def test_a_built_in_profile_keeps_size_and_rate_and_reads_back(name, tmp_path):
    profile = load_profile(name)
    assert (profile.size, profile.short_side, profile.fps) == (None, None, None)
    assert (profile.audio == "drop") == (name.startswith("train") and name != "train-audio")
    assert (
        load_profile(saved(tmp_path, profile_text(None, profile.settings()))).settings() == profile.settings()
    )


def test_a_profile_of_format_1_opens_whole():
    assert load_profile(SAMPLES / "profile-v1" / "every-key.yaml").settings() == {
        "codec": "h264",
        "encoder": "software",
        "bitrate": 1_500_000,
        "preset": "veryfast",
        "gop": 25,
        "structure": "pyramid",
        "b_frames": 7,
        "bit_depth": 10,
        "chroma": "422",
        "size": "320x240",
        "fit": "pad",
        "fps": "30000/1001",
        "deinterlace": False,
        "audio": "opus",
        "container": "mkv",
        "options": {"aq-mode": "2"},
        "max_pictures": 9,
    }


@pytest.mark.parametrize(
    ("name", "changes", "expected"),
    [
        ("train-short-gop", "gop=60", {"gop": 60, "max_pictures": 10}),
        ("train-short-gop", "b_frames=0", {"max_pictures": 17}),
        ("train-short-gop", "crf=30", {"crf": 30, "max_pictures": 4}),
        ("train-short-gop", "all_intra=yes", {"gop": 1, "max_pictures": 1}),
        ("train-short-gop", "bitrate=800k", {"bitrate": 800_000, "crf": None}),
        ("train-short-gop", "codec=AV1", {"structure": "pyramid", "preset": "10", "gop": 17}),
        ("train-short-gop", "codec=H.265", {"codec": "hevc", "max_pictures": 4}),
        ("train-short-gop", "codec=ffv1", {"container": "mkv", "gop": 1, "bit_depth": "source"}),
        ("train-short-gop", "fps=29.97", {"fps": Fraction(30000, 1001)}),
        ("train-short-gop", "short-side=224", {"short_side": 224}),
        ("train-all-intra", "gop=17", {"all_intra": False, "max_pictures": 4}),
        ("train-all-intra", "all_intra=false", {"gop": 17}),
        ("train-av1", "preset=6", {"max_pictures": 32}),
        ("train-av1", "bit_depth=10", {"max_pictures": 32}),
        ("archive-hevc", "b_frames=7", {"structure": "flat", "max_pictures": 34}),
        ("lossless", "codec=h264", {"container": "mp4", "gop": 17, "chroma": "420"}),
    ],
)
def test_an_override_takes_away_what_it_contradicts(name, changes, expected):
    profile = load_profile(name, parse_overrides(changes.split()))
    assert {key: getattr(profile, key) for key in expected} == expected


def test_layers_go_from_the_parent_to_the_flag(tmp_path):
    (tmp_path / "shared").mkdir()
    saved(
        tmp_path,
        "extends: train-compact\nsize: 224\ncrf: 19\noptions: {ref: 1, trellis: 0}",
        "shared/base.yml",
    )
    mine = saved(tmp_path, "extends: shared/base.yml\nshort_side: 256\noptions: {ref: 2}")
    profile = load_profile(mine, parse_overrides(["crf=25", "options.trellis=", "options.aq-mode=3"]))
    assert (profile.gop, profile.size, profile.short_side, profile.crf) == (49, None, 256, 25)
    assert profile.options.items() >= {"ref": "2", "aq-mode": "3"}.items()
    assert "trellis" not in profile.options


@pytest.mark.parametrize(
    "text",
    [
        b"\xef\xbb\xbf" + CLEAN.encode(),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(" ", "\u00a0"),
        "---\n# mine\n\n" + CLEAN + "\n---\n",
        CLEAN.replace("crf: 20", "CRF: '20.0'  ").replace("train-hevc", "Train_HEVC"),
        CLEAN + "fps:\nshort_side: null\n",
        '{"extends": "train-hevc", "crf": 20, "chroma": 420, "options": {"aq-mode": 3}}',
    ],
)
def test_ordinary_spellings_give_the_same_profile(text, tmp_path):
    assert load_profile(saved(tmp_path, text)).settings() == load_profile(saved(tmp_path, CLEAN)).settings()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("codec: h264\ngopp: 17", "unknown key 'gopp'; did you mean 'gop'"),
        ("codec: h264\nkeyint: 17", "did you mean 'gop'"),
        ("codec: h246", "codec: 'h246' is not valid; did you mean 'h264'"),
        ("crf: 20", "codec: missing"),
        ("extends: train-shortgop", "did you mean 'train-short-gop'"),
        ("extends: mine.yaml", "without end"),
        ("codec: h264\ncrf: 70", "crf: .* the nearest is 51"),
        ("codec: av1\ncrf: 30.4", "crf: .* the nearest is 30"),
        ("codec: h264\ncrf: 22,5", "crf: '22,5' is not valid"),
        ("codec: h264\ncrf: 20\nbitrate: 1M", "crf and bitrate"),
        ("codec: h264\nbitrate: 2000", "bitrate: .* such as 800k"),
        ("codec: h264\npreset: fats", "preset: .* did you mean 'fast'"),
        ("codec: h264\ngop: 0", "gop: '0' is not valid"),
        ("codec: h264\ngop: 1.000", "gop: '1.000' is not valid"),
        ("codec: h264\ngop: 17\nall_intra: true", "all_intra means gop 1"),
        ("codec: h264\ngop: 60\nmax_pictures: 4", "max_pictures: .* the nearest is 10"),
        ("codec: h264\nsize: 225x224", "size: .* the nearest is 224x224"),
        ("codec: h264\nsize: [224, 224]", "line 2: a list"),
        ("codec: h264\nsize: 224\nshort_side: 224", "size and short_side"),
        ("codec: h264\nfps: 0", "fps: '0' is not valid"),
        ("codec: h264\nencoder: nvenc\nbit_depth: 10", "bit_depth: H.264 on NVENC .* the nearest is 8"),
        ("codec: h264\noptions: {keyint: 5}", "use its key 'gop'"),
        ("codec: h264\noptions: {-tune: film}", "no leading dash"),
        ("codec: av1\nstructure: flat", "structure: AV1 does not take 'flat'"),
        ("codec: av1\nb_frames: 16", "b_frames: .* the nearest is 15"),
        ("codec: av1\nchroma: 444", "chroma: AV1 does not take '444'"),
        ("codec: ffv1\ncontainer: mp4", "container: FFV1 .*mkv"),
        ("codec: ffv1\ncrf: 0", "crf: FFV1 is lossless"),
        ("version: 2\ncodec: h264", "upgrade vidprep"),
        ("codec: h264\ncrf: 1\ncrf: 2", "line 3: 'crf' is set twice"),
        ("codec: h264\noptions:\n\tref: 1", "line 3: a tab"),
        ("codec:h264", "a space after the colon"),
        ("", "not one profile"),
        (b"description: caf\xe9\ncodec: h264", "save it as UTF-8"),
        ("codec: h264\noptions: &a {b: *a}", "nested"),
        pytest.param("[" * 50_000, "mine.yaml", id="deep"),
        pytest.param("#" * 70_000, "over 64 KiB", id="large"),
    ],
)
def test_a_bad_profile_is_refused_with_the_key_and_a_way_out(text, message, tmp_path):
    with pytest.raises(ProfileError, match=message) as refusal:
        load_profile(saved(tmp_path, text))
    assert "mine.yaml" in str(refusal.value)


@pytest.mark.parametrize("name", ["train-short-gop", "train-compact", "train-hevc", "train-av1"])
def test_nvenc_gets_the_users_options_and_none_of_the_software_encoders(name):
    profile = load_profile(name, {"encoder": "nvenc", "options.spatial-aq": 1})
    options = encoder_for(profile).options(profile, Fraction(25), 1)
    assert [each for each in profile.options if f"{each}:v" in options] == ["spatial-aq"]
