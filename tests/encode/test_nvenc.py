"""A script stands in for an ffmpeg with NVENC. It refuses in FFmpeg's words, and has x264 do the encoding."""

import sys

import imageio_ffmpeg
import pytest

import vidprep
from tests.cli_runs import script
from tests.clips import make_clip, numbers_in
from vidprep import api
from vidprep.encode.encoders import SOFTWARE_ONLY_OPTIONS
from vidprep.encode.library import builtin_names, earlier_tunings, load_profile
from vidprep.encode.program import nvenc_jobs, settle_encoder

BOARD = """
import os, sys
ffmpeg, most_b_frames, sessions, *given = sys.argv[1:]
if "-encoders" in given:
    print("h264_nvenc", flush=True)
if "h264_nvenc" in given:
    def take(option):
        place = given.index(option)
        return [given.pop(place) for _ in range(2)][1]
    b_frames, gop, references = take("-bf"), take("-g"), take("-b_ref_mode")
    if given.count("-map") > int(sessions):
        sys.exit("[h264_nvenc @ 0x1] OpenEncodeSessionEx failed: incompatible client key (21): (no details)")
    if int(b_frames) > int(most_b_frames):
        sys.exit(f"[h264_nvenc @ 0x1] Max B-frames {b_frames} exceed {most_b_frames}\\nNo capable devices")
    if references != "disabled":
        sys.exit("[h264_nvenc @ 0x1] B frames as references are not supported\\nNo capable devices")
    for option in ("-preset", "-rc", "-cq", "-no-scenecut", "-b_adapt"):
        take(option)
    place = given.index("h264_nvenc")
    structure = f"keyint={gop}:bframes={b_frames}:b-adapt=0:b-pyramid=none:scenecut=0"
    given[place : place + 1] = ["libx264", "-x264-params", structure]
os.execv(ffmpeg, [ffmpeg, *given])
"""


@pytest.fixture
def board(tmp_path):
    (tmp_path / "board.py").write_text(BOARD)

    def ffmpeg_with(b_frames=4, sessions=3):
        command = f"{sys.executable} -S {tmp_path}/board.py {imageio_ffmpeg.get_ffmpeg_exe()}"
        return script(
            tmp_path / f"ffmpeg-{b_frames}-{sessions}", f'exec {command} {b_frames} {sessions} "$@"'
        )

    return ffmpeg_with


def test_auto_fits_the_runs_and_the_jobs_to_the_board_and_says_so(board, tmp_path):
    clip = make_clip(tmp_path / "a.mp4", frames=40)
    with pytest.warns(vidprep.VidprepWarning) as caught:
        (made,) = api.transcode(clip, tmp_path / "out", overrides={"encoder": "auto"}, ffmpeg=board(), jobs=6)
    assert [str(each.message).removeprefix("train-short-gop: encoder: ") for each in caught] == [
        "h264_nvenc uses b_frames=4 in place of 7, as this GPU requires, so a frame needs up to 6 pictures; "
        "it ignores the software encoder's options "
        "(psy, aq-strength, chroma-qp-offset, cabac, no-deblock, weightp, weightb)",
        "NVENC does not start 6 sessions here, so 3 will run at once",
    ]
    video = vidprep.open(made.output)
    assert numbers_in(video[:]) == list(range(40))
    assert max(video.cost([each]).pictures for each in range(40)) == 5


@pytest.mark.parametrize("name", builtin_names())
def test_no_option_of_a_built_in_profile_reaches_nvenc(name):
    for each in (load_profile(name), *earlier_tunings(load_profile(name))):
        assert each.options.keys() <= SOFTWARE_ONLY_OPTIONS


def test_a_board_without_b_frame_references_gets_flat_runs(board):
    asked = load_profile("train-short-gop", {"encoder": "nvenc", "structure": "pyramid", "options": None})
    with pytest.warns(vidprep.VidprepWarning, match="b_frames=2 in place of 7; it uses structure=flat"):
        fitted, _ = settle_encoder(asked, board(b_frames=2))
    assert (fitted.b_frames, fitted.structure, fitted.max_pictures) == (2, "flat", 8)


def test_nothing_is_said_where_the_board_follows_the_profile(board):
    asked = load_profile("train-short-gop", {"encoder": "nvenc", "options": None})
    fitted, program = settle_encoder(asked, board(b_frames=7, sessions=8))
    assert (fitted, nvenc_jobs(fitted, program, 4)) == (asked, 4)


def test_auto_does_not_encode_again_what_it_began_in_software(board, tmp_path):
    clip, auto = make_clip(tmp_path / "a.mp4", frames=5), {"encoder": "auto"}
    with pytest.warns(vidprep.VidprepWarning, match="auto chose libx264"):
        api.transcode(clip, tmp_path / "out", overrides=auto, ffmpeg=board(sessions=-1))
    with pytest.warns(vidprep.VidprepWarning, match="auto keeps to software"):
        (again,) = api.transcode(clip, tmp_path / "out", overrides=auto, ffmpeg=board())
    assert again.status == "skipped"


def test_trial_encodes_keep_within_the_sessions_too(board, tmp_path):
    profile = load_profile(
        "train-short-gop", {"encoder": "nvenc", "options": None, "b_frames": 3, "structure": "flat"}
    )
    clip = make_clip(tmp_path / "a.mp4", frames=9)
    with pytest.warns(vidprep.VidprepWarning, match="does not start 2 sessions here, so 1 will run"):
        api.tradeoff(clip, profiles=profile, quality="profile", segments=1, jobs=2, ffmpeg=board(sessions=1))
