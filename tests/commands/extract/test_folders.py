import io
import json
import os
import resource
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import vidprep
from tests.cli_runs import COMMAND, descendants, files_in, is_running, json_lines, run, wait_until
from tests.clips import PATCHES, draw, ffmpeg, make_clip, numbers_in, patch_colours
from tests.hard_inputs import HARD_INPUTS, HOSTILE_NAMES
from tests.output_manifests import read_manifest
from vidprep import api
from vidprep.commands.extract.images import WRITERS

SAMPLE = Path(__file__).parents[2] / "samples" / "frames-v1"


@pytest.fixture(autouse=True)
def _raw(hard_input, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("raw")
    shutil.copy(hard_input("baseline_cfr.mp4"), "raw/a.mp4")


def images(folder):
    paths = sorted(Path(folder).glob("[0-9]*"))
    return {
        int(each.stem): np.load(each) if each.suffix == ".npy" else np.asarray(Image.open(each))
        for each in paths
    }


def rows():
    return list(read_manifest(Path("out/manifest.jsonl")))


@pytest.mark.parametrize(
    ("options", "numbers"),
    [
        ({"fps": 1}, [0, 25, 50, 75]),
        ({"fps": 100}, list(range(100))),
        ({"every": 30}, [0, 30, 60, 90]),
        ({"frames": "7, 3,10:13,-1,7,95::2"}, [3, 7, 10, 11, 12, 95, 97, 99]),
        ({"frames": np.array([5, 6])}, [5, 6]),
        ({"frames": 5}, [5]),
        ({"uniform": 4}, [12, 37, 62, 87]),
        ({"keyframes": True}, list(range(0, 100, 12))),
    ],
)
def test_images_are_named_by_the_frames_that_they_show(options, numbers):
    (result,) = api.extract("raw", "out", **options)
    assert (result.output, result.frames) == ("out/a", len(numbers))
    assert files_in("out/a") == [".vidprep.json", *(f"{each:06d}.jpg" for each in numbers)]
    assert numbers_in(images("out/a").values()) == numbers == rows()[0]["image_numbers"]
    assert rows()[0]["image_times"] == pytest.approx([each / 25 for each in numbers])


def test_every_hard_input_gives_every_frame_as_displayed(hard_input):
    results = api.extract([hard_input(name) for name in HARD_INPUTS], "out")
    times = {row["output"]: row["image_times"] for row in rows()}
    for (name, known), result in zip(HARD_INPUTS.items(), results, strict=True):
        found = images(result.output)
        assert list(found) == list(range(known.frames)), name
        assert found[0].shape[1::-1] == (known.square_size or known.size), name
        if known.numbers:
            assert numbers_in(map(known.upright, found.values())) == list(known.numbers), name
        if known.patches:
            assert np.abs(patch_colours(found[0]) - PATCHES).max() <= 4, name
        if known.seconds:
            assert times[os.path.relpath(result.output, "out")] == pytest.approx(known.seconds, abs=1e-3), (
                name
            )
        assert bool(result.warnings) == bool(known.warning or "10bit" in name), name


def test_png_and_npy_hold_the_readers_pixels(hard_input):
    deep = hard_input("colour_bt709_pc_444_10bit.webm")
    api.extract("raw", "png", format="PNG", frames=[9], short_side=60)
    api.extract(deep, "npy", format="npy", frames=[0], dtype="uint16", short_side=4000)
    assert np.array_equal(images("png/a")[9], vidprep.open("raw/a.mp4", size=60)[9])
    assert np.array_equal(images(f"npy/{deep.stem}")[0], vidprep.open(deep, dtype="uint16")[0])


def test_the_default_quality_is_like_ffmpegs():
    path = make_clip(Path("b.mp4"), "-crf", 8, frames=1, size=(640, 360))
    truth = vidprep.open(path)[0].astype(float)

    def psnr(pixels):
        return 10 * np.log10(255**2 / np.mean(np.square(truth - pixels)))

    ffmpeg("-i", path, "-q:v", 2, "theirs.jpg")
    api.extract(path, "out"), api.extract(path, "poor", quality=30)
    assert psnr(images("out/b")[0]) == pytest.approx(psnr(np.asarray(Image.open("theirs.jpg"))), abs=1)
    assert psnr(images("poor/b")[0]) < psnr(images("out/b")[0]) - 2


def test_any_name_works_and_none_is_shared():
    names = [*HOSTILE_NAMES, "a.mov", "A.mkv", "50%done.mp4"]
    for number, name in enumerate(names):
        Path("raw", name).parent.mkdir(exist_ok=True)
        Path("raw", name).write_bytes(make_clip(Path("tiny.mp4"), frames=1, first=number).read_bytes())
    results = api.extract([f"raw/{name}" for name in names], "out")
    assert [numbers_in(images(each.output).values()) for each in results] == [[n] for n in range(len(names))]


def test_running_again_skips_what_is_whole_and_redoes_the_rest():
    def statuses(**options):
        return [each.status for each in api.extract("raw", "out", **{"fps": 1, **options})]

    assert statuses() + statuses() == ["ok", "skipped"]
    os.truncate("out/a/000025.jpg", 10)
    assert statuses() + statuses(overwrite=True) + statuses(fps=0.5) == ["ok"] * 3
    assert list(images("out/a")) == rows()[0]["image_numbers"] == [0, 50]
    make_clip(Path("raw/a.mp4"), first=500)
    assert statuses(fps=0.5) == ["ok"]
    assert numbers_in(images("out/a").values()) == [500]
    assert len(rows()) == 1


def test_a_folder_that_a_power_cut_emptied_is_made_again():
    api.extract("raw", "out", fps=1)
    for each in Path("out/a").iterdir():
        each.write_bytes(b"")
    Path("out/a/boxes.txt").write_text("mine")
    assert "boxes.txt" in api.extract("raw", "out", fps=1)[0].error
    os.remove("out/a/boxes.txt")
    assert api.extract("raw", "out", fps=1)[0].status == "ok"
    assert numbers_in(images("out/a").values()) == [0, 25, 50, 75]


def test_what_vidprep_did_not_write_stays():
    api.extract("raw", "out", fps=1)
    Path("out/a/000025.txt").write_text("boxes")
    assert api.extract("raw", "out", fps=1)[0].status == "skipped"
    assert "000025.txt" in api.extract("raw", "out", fps=2, overwrite=True)[0].error
    assert [row["status"] for row in rows()] == ["ok", "failed"]
    make_clip(Path("other/a.mp4"), frames=2)
    os.remove("out/a/000025.txt")
    assert "another source" in api.extract("other", "out")[0].error
    os.remove("out/a/.vidprep.json")
    assert "did not write" in api.extract("raw", "out", overwrite=True)[0].error
    assert len(images("out/a")) == 4
    with pytest.raises(vidprep.UsageError, match="among the outputs"):
        api.extract("out/a", "out", overwrite=True)


def test_rows_give_folders_with_their_labels_and_true_times():
    Path("train.csv").write_text("path,start,end,label,width\nraw/a.mp4,1,2.1,x,160\nraw/a.mp4,8,9,y,160\n")
    results = api.extract(manifest="train.csv", output="out", fps=2, short_side=60)
    assert [each.output for each in results] == ["out/raw/a_000025-000053", None]
    assert numbers_in(images(results[0].output).values()) == [25, 37, 50]
    wanted = {"label": "x", "subset": "train", "start": 1, "width": 80, "source_width": 160}
    (row,) = (each for each in rows() if each["status"] == "ok")
    assert {key: row[key] for key in wanted} == wanted


def test_a_bad_file_fails_alone_and_leaves_nothing(hard_input):
    for name in ("corrupt_middle.mp4", "truncated.mkv"):
        shutil.copy(hard_input(name), "raw")
    done = run("extract", "raw", "-o", "out", "--json")
    assert done.returncode == 1
    assert sorted(each["status"] for each in json_lines(done.stdout)) == ["failed", "failed", "ok"]
    assert sorted(os.listdir("out")) == ["a", "manifest.jsonl"]
    assert "no frame 100" in api.extract("raw/a.mp4", "other", frames=[100])[0].error


@pytest.mark.parametrize("kind", ["jpg", "png", "npy"])
def test_a_disk_that_fills_within_the_last_image_leaves_no_folder(kind, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # or the limit cuts off cached bytecode too
    WRITERS[kind](Path("whole"), vidprep.open("raw/a.mp4")[0], 92)
    room = os.path.getsize("whole") - 10
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))  # noqa: E731
    done = run("extract", "raw", "-o", "out", "--format", kind, "--frames", "0", preexec_fn=limit)
    assert b"cannot be written" in done.stderr
    assert os.listdir("out") == ["manifest.jsonl"]


def test_after_a_kill_nothing_partial_has_a_name_and_the_next_run_clears_up():
    make_clip(Path("short.mp4"), frames=50)
    ffmpeg("-y", "-stream_loop", 200, "-i", "short.mp4", "-c", "copy", "raw/a.mp4")
    with subprocess.Popen([*COMMAND, "extract", "raw", "-o", "out"], stdin=subprocess.DEVNULL) as process:
        wait_until(lambda: list(Path("out").glob(".*/*/000001.jpg")))
        workers = descendants(process.pid)
        for each in (process.pid, *workers):
            os.kill(each, 9)
    wait_until(lambda: not any(map(is_running, workers)))
    assert not os.path.exists("out/a")
    assert run("extract", "short.mp4", "-o", "out", "--every", "50").stdout == b"out/short\n"
    assert sorted(os.listdir("out")) == ["manifest.jsonl", "short"]


def test_a_stored_folder_of_the_first_format_is_recognised():
    shutil.copytree(SAMPLE, "sample")
    (result,) = api.extract("sample/a.mp4", "sample/out", every=2, quality=93)
    assert (result.status, result.frames) == ("skipped", 2)
    note = json.loads(Path("sample/out/a/.vidprep.json").read_text())
    Path("sample/out/a/.vidprep.json").write_text(json.dumps(note | {"version": 3}))
    assert "upgrade vidprep" in api.extract("sample/a.mp4", "sample/out", every=2)[0].error


def test_raw_frames_go_to_a_pipe_with_their_shape_on_stderr():
    done = run("extract", "raw", "raw/a.mp4", "-o", "-", "--format", "raw", "--fps", "1")
    assert numbers_in(np.frombuffer(done.stdout, np.uint8).reshape(-1, 120, 160, 3)) == [0, 25, 50, 75]
    assert done.stderr == b"raw/a.mp4: shape (4, 120, 160, 3), uint8 RGB, 160x120\n"


def test_a_closed_pipe_ends_it_quietly():
    command = [*COMMAND, "extract", "raw", "-o", "-", "--quiet"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        first = process.stdout.read(draw([0]).nbytes)
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
    assert numbers_in([np.frombuffer(first, np.uint8).reshape(120, 160, 3)]) == [0]


def test_a_writer_need_not_count_what_it_takes():
    class Sink(list):
        def write(self, data):
            assert len(self) < 2
            self.append(len(data))

        def flush(self):
            pass

    api.extract("raw", sink := Sink(), frames=[1, 2])
    assert sink == [120 * 160 * 3] * 2


def test_a_pipe_never_changes_its_frame_size():
    make_clip(Path("raw/b.mp4"), frames=2, size=(80, 60))
    results = api.extract("raw", pipe := io.BytesIO(), frames=[1], dtype="uint16")
    assert "one pipe takes one size" in results[1].error
    assert len(pipe.getvalue()) == results[0].bytes == 120 * 160 * 3 * 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fps": 1, "every": 2}, "--fps and --every"),
        ({"frames": "10-20"}, "100:200"),
        ({"frames": []}, "--frames"),
        ({"every": 0}, "from 1"),
        ({"format": "raw"}, "go together"),
        ({"format": "jgp"}, "did you mean 'jpg'"),
        ({"format": "png", "quality": 9}, "is for jpg"),
        ({"dtype": "uint16"}, "--format npy"),
    ],
)
def test_wrong_options_are_refused_before_any_work(options, cause):
    with pytest.raises(vidprep.UsageError, match=cause):
        api.extract("raw", "out", **options)
    assert not os.path.exists("out")
