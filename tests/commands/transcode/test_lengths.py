"""Lengths that are counted in output frames."""

import bisect
import os
from fractions import Fraction
from pathlib import Path

import pytest

import vidprep
from tests.cli_runs import files_in, json_lines, run
from tests.clips import make_clip, numbers_in
from tests.commands.stores import work_in_this_process
from tests.output_manifests import read_manifest
from vidprep import api
from vidprep.commands.transcode.lengths import parse_lengths
from vidprep.errors import UsageError, VidprepWarning


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    work_in_this_process(monkeypatch)


def shown(path):
    with vidprep.open(path) as video:
        return numbers_in(video)


@pytest.mark.parametrize(
    ("rate", "frames", "firsts"), [("30000/1001", 320, [0, 151]), (16, 162, [0, 81]), (12, 125, [0, 61])]
)
def test_each_chunk_has_the_81_frames_that_are_on_screen_at_16_fps(rate, frames, firsts):
    source = make_clip(Path("a.mp4"), frames=frames, rate=rate, size=(96, 64))
    options = {"fps": 16, "output_frames": 81, "chunk": True}
    (result,) = api.transcode(source, "out", **options)
    assert [shown(each) for each in result.outputs] == [
        [first + int(n * Fraction(rate) / 16) for n in range(81)] for first in firsts
    ]
    assert {(e["fps"], e["duration"]) for e in read_manifest(Path("out/manifest.jsonl"))} == {(16, 81 / 16)}
    assert api.transcode(source, "out", **options)[0].status == "skipped"


def test_chunks_of_variable_rate_video_follow_the_true_times(hard_input):
    source = hard_input("vfr_three_rates.mp4")
    (result,) = api.transcode(source, "out", fps=16, output_frames="4n+1,max=21", chunk=True)
    with vidprep.open(source) as video:
        times = list(video.timestamps)
    assert [each.frames for each in result.clips] == [21, 21, 5]
    for clip in result.clips:
        instants = (times[clip.source_range[0]] + n / 16 + 1e-9 for n in range(clip.frames))
        assert shown(clip.output) == [bisect.bisect(times, each) - 1 for each in instants]


def test_segments_and_rows_are_trimmed_and_a_short_row_is_filtered(hard_input):
    source = hard_input("baseline_cfr.mp4")
    (result,) = api.transcode(source, "segments", segment="48f", output_frames="4n+1")
    assert [shown(each) for each in result.outputs] == [list(range(45)), list(range(48, 93))]
    Path("rows.csv").write_text(f"path,start,end\n{source},1,3.5\n{source},0,0.5\n")
    long, short = api.transcode(manifest="rows.csv", output="out", fps=16, output_frames=[49, 17, 33])
    assert shown(long.output) == [25 + n * 25 // 16 for n in range(33)]
    assert (short.status, short.error, short.output) == ("filtered", None, None)
    assert "9 of the 17 frames" in short.filter_reason


def test_another_length_of_the_same_source_frames_is_encoded_again():
    source = make_clip(Path("a.mp4"), frames=2, rate=2)
    first, second = (api.transcode(source, "out", fps=16, output_frames=n)[0] for n in (13, 15))
    assert first.output == second.output
    assert shown(second.output) == [0] * 8 + [1] * 7


def test_the_sound_of_each_chunk_is_in_step_with_its_frames():
    beeps = "aevalsrc='0.8*sin(2*PI*2000*t)*between(mod(t,1),0.5,0.6)':s=48000:d=3.2"
    source = make_clip(Path("a.mp4"), "-f", "lavfi", "-i", beeps, frames=96, rate="30000/1001", size=(96, 64))
    (result,) = api.transcode(source, "out", overrides={"audio": "aac"}, fps=16, output_frames=17, chunk=True)
    assert len(result.clips) == 3
    for second, clip in enumerate(result.clips):
        with vidprep.open(clip.output) as video:
            sound = video.get_audio(rate=48000, channels=1)[0]
        start = clip.source_range[0] * 1001 / 30000
        assert start + (abs(sound) > 0.3).argmax() / 48000 == pytest.approx(second + 0.5, abs=0.001)


def test_salvaged_chunks_hold_the_last_good_frame_over_a_gap(hard_input):
    source = hard_input("corrupt_middle.mp4")  # which has lost frames 49 to 59
    with pytest.warns(VidprepWarning, match="can be salvaged"):
        (result,) = api.transcode(source, "out", salvage=True, fps=5, output_frames=6, chunk=True)
    assert [shown(each) for each in result.outputs[1:]] == [[30, 35, 40, 45, 48, 48], list(range(60, 90, 5))]


def test_a_short_video_is_filtered_and_not_failed():
    make_clip(Path("raw/long.mp4"), frames=20)
    make_clip(Path("raw/short.mp4"), frames=8)
    options = {"segment": "1s", "min_frames": 10}
    assert [each.status for each in api.transcode("raw", "out", **options)] == ["ok", "filtered"]
    assert files_in("out") == ["long_000000-000020.mp4", "manifest.jsonl"]
    row = list(read_manifest(Path("out/manifest.jsonl")))[1]
    assert (row["status"], row["error"]) == ("filtered", None)
    written = os.stat("out/manifest.jsonl").st_mtime_ns
    done = run("transcode", "raw", "-o", "out", "--segment", "1s", "--min-frames", "10", "--json")
    assert done.returncode == 0
    assert b"1 already done, 1 filtered" in done.stderr
    assert [each["filter_reason"] for each in json_lines(done.stdout)] == [None, row["filter_reason"]]
    assert os.stat("out/manifest.jsonl").st_mtime_ns == written


@pytest.mark.parametrize(
    ("text", "allowed"),
    [("4N + 1,max=14", [5, 9, 13]), ("8n+1,min=10,max=33", [17, 25, 33]), ("4n+1,min=1,max=5", [1, 5])],
)
def test_a_formula_gives_its_lengths(text, allowed):
    assert list(parse_lengths(text, chunk=False).allowed) == allowed


@pytest.mark.parametrize("value", [0, -1, 8.5, True, [], "5s", "0n+1", "4n+1,max=4", None])
def test_a_bad_length_is_refused(value):
    with pytest.raises(UsageError, match="--output-frames"):
        parse_lengths(value, chunk=True)
