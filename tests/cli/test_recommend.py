import contextlib
import itertools
import json
import os
import pty
import select
import shlex
import shutil
import signal
import subprocess
import sys

import av
import pytest
from typer.testing import CliRunner

import vidprep
from tests.clips import make_clip
from vidprep import OutputError, api
from vidprep.advise.answers import QUESTIONS
from vidprep.cli.app import app
from vidprep.commands.recommend import recommend
from vidprep.encode.library import load_profile

VIDPREP = [sys.executable, "-m", "vidprep"]
PROMPTS = [question.text for question in QUESTIONS]


def run(*arguments, **options):
    command = [*VIDPREP, "recommend", *map(str, arguments)]
    return subprocess.run(command, input="y\n" * 5, capture_output=True, text=True, timeout=120, **options)


class Terminal:
    """`vidprep recommend --json` with a terminal for stdin and stderr, and a pipe for stdout."""

    def __init__(self, process, descriptor):
        self.process, self.descriptor, self.unread = process, descriptor, ""

    def expect(self, text):
        while text not in self.unread:
            assert select.select([self.descriptor], [], [], 60)[0], f"no {text!r} in {self.unread!r}"
            self.unread += os.read(self.descriptor, 4096).decode()
        self.unread = self.unread.partition(text)[2]

    def answer(self, prompt, keys):
        self.expect(prompt)
        os.write(self.descriptor, keys.encode())

    def result(self):
        stdout, _ = self.process.communicate(timeout=60)
        assert self.process.returncode == 0
        return json.loads(stdout)


@contextlib.contextmanager
def terminal(*arguments):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [*VIDPREP, "recommend", "--json", *arguments],
        stdin=theirs,
        stderr=theirs,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # background jobs ignore it
    )
    os.close(theirs)
    with process:
        try:
            yield Terminal(process, ours)
        finally:
            process.kill()
            os.close(ours)


def test_the_report():
    done = run("--gpu", "H100", "--random-access", "--storage-bound", "--share")
    hevc = load_profile("train-hevc")
    assert (done.returncode, done.stderr) == (0, "")
    for text in (
        "Profile: train-hevc\n",
        f"{hevc.max_pictures} by vidprep, {hevc.gop} by other readers",
        "Hardware decoding: yes, on H100",
        "2. GPU (H100): H100 cannot decode AV1",
        "4. Reconstruction (unanswered, so no)",
        "train-compact is the faster choice",
        "vidprep transcode videos/ --profile train-hevc -o prepared/\n",
        "vidprep transcode videos/ --profile share-h264 -o preview/\n",
    ):
        assert text in done.stdout


def test_json_is_one_line_with_the_promised_fields():
    done = run(
        "--json", "--gpu", "L4", "--gpu", "p5.48xlarge", "--reconstruction", "--share", "--no-storage-bound"
    )
    (line,) = done.stdout.splitlines()
    expected = {
        "profile": "train-10bit",
        "codec": "hevc",
        "gop": load_profile("train-10bit").gop,
        "bit_depth": 10,
        "hardware_decode": True,
        "preview_profile": "share-h264",
        "gpus": ["L4", "H100"],
        "command": "vidprep transcode videos/ --profile train-10bit -o prepared/",
    }
    result = json.loads(line)
    assert {key: result[key] for key in expected} == expected
    assert len(result["reasons"]) == 5
    assert result["warnings"][0] == 'Unanswered, and so taken as "no": --random-access.'


def test_a_pipe_is_not_asked():
    done = run("--json")
    assert done.stderr == ""
    assert all("unanswered" in reason for reason in json.loads(done.stdout)["reasons"])


def test_auto_without_a_gpu_says_so(tmp_path):
    result = json.loads(run("--json", "--gpu", "auto", env={**os.environ, "PATH": str(tmp_path)}).stdout)
    assert (result["gpus"], result["hardware_decode"]) == (["none"], False)
    assert "no GPU was found" in result["warnings"][0]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--gpu H1000", "near names: H100"),
        ("--reader decrod", "did you mean 'decord'"),
        ("--gpu TPU --decode gpu", "--decode cpu"),
    ],
)
def test_wrong_usage_exits_with_2(arguments, words):
    done = run(*arguments.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr


def test_force_never_replaces_an_input(tmp_path):
    clip = make_clip(tmp_path / "a.mp4", frames=2)
    (rows := tmp_path / "rows.csv").write_text("path\na.mp4\n")
    for output in (clip, rows):
        before = output.read_bytes()
        with pytest.raises(OutputError, match="it is an input"):
            api.recommend(manifest=rows, output=output, overwrite=True)
        assert output.read_bytes() == before


def test_saving_asks_for_force_before_losing_work(tmp_path):
    path = tmp_path / "[bold] mine.yaml"
    path.write_text("crf: 30\n")
    refused = run("-o", path)
    assert (refused.returncode, path.read_text()) == (1, "crf: 30\n")
    assert "--overwrite" in refused.stderr
    done = run("-o", path, "--force", "--reconstruction", "--pattern", "frame")
    assert f"--profile {shlex.quote(str(path))} " in done.stdout
    assert (load_profile(path).gop, load_profile(path).bit_depth) == (1, 10)


def test_a_terminal_is_asked_all_five_in_order():
    with terminal() as screen:
        for prompt, keys in zip(PROMPTS, ("y\n", "NVIDIA L4\n", "YES\n", "\n", "n\n"), strict=True):
            screen.answer(prompt, keys)
        result = screen.result()
    assert (result["profile"], result["gpus"]) == ("train-av1", ["L4"])
    assert not any("unanswered" in reason for reason in result["reasons"])


def test_flags_are_not_asked_again_and_wrong_replies_are():
    with terminal("--storage-bound", "--pattern", "clip:8x4", "--no-share") as screen:
        screen.answer(PROMPTS[1], "H1000\n")
        screen.expect("near names: H100")
        screen.answer(PROMPTS[1], "H100\n")
        screen.answer(PROMPTS[3], "perhaps\n")
        screen.answer(PROMPTS[3], "y\n")
        assert screen.result()["profile"] == "train-10bit"


def test_ctrl_d_leaves_the_rest_unanswered():
    with terminal() as screen:
        screen.answer(PROMPTS[0], "y\n")
        screen.answer(PROMPTS[1], "\x04")
        reasons = screen.result()["reasons"]
    assert ["unanswered" in reason for reason in reasons] == [False, True, True, True, True]


def test_an_interrupt_at_a_prompt_exits_with_130():
    with terminal() as screen:
        screen.expect(PROMPTS[0])
        screen.process.send_signal(signal.SIGINT)
        assert screen.process.wait(timeout=60) == 130


def test_a_wrong_option_is_refused_before_any_question():
    with terminal("--reader", "nope") as screen:
        screen.expect("unknown reader")
        assert screen.process.wait(timeout=60) == 2


def distinct_commands():
    """One recommendation for each command that the answers can lead to."""
    flags = ("storage_bound", "random_access", "reconstruction", "share")
    targets = (("H100", None), ("L4", None), ("L4", "cpu"), ("Gaudi", "gpu"))
    found = {}
    for *said, (gpu, decode), reader, pattern in itertools.product(
        *[(False, True)] * 4, targets, ("vidprep", "torchcodec"), (None, "frame", "clip:8x4")
    ):
        answers = dict(zip(flags, said, strict=True))
        result = recommend(gpu=gpu, decode=decode, reader=reader, pattern=pattern, **answers)
        found[result.command] = result
    return found


def test_every_command_that_can_be_printed_makes_what_was_promised(tmp_path, monkeypatch):
    source = make_clip(tmp_path / "clip.mp4", frames=40)
    for number, (command, promised) in enumerate(distinct_commands().items()):
        folder = tmp_path / str(number)
        (folder / "videos").mkdir(parents=True)
        shutil.copy(source, folder / "videos")
        monkeypatch.chdir(folder)
        done = CliRunner().invoke(app, shlex.split(command)[1:], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        with av.open(folder / "prepared/clip.mp4") as container:
            stream = container.streams.video[0]
            made = (stream.codec.canonical_name, stream.format.components[0].bits)
        assert made == (promised.codec, promised.bit_depth), command
        with vidprep.open(folder / "prepared/clip.mp4") as video:
            assert list(video.keyframes) == list(range(0, 40, promised.gop)), command
            assert max(video.cost([n]).pictures for n in range(40)) <= promised.settings.max_pictures, command


def test_the_command_names_the_inputs_and_one_that_fails_sets_the_exit_code(tmp_path):
    make_clip(tmp_path / "my clips/a.mp4", frames=2)
    (tmp_path / "my clips/b.mp4").touch()
    done = subprocess.run([*VIDPREP, "recommend", "my clips", "--json"], cwd=tmp_path, capture_output=True)
    assert json.loads(done.stdout)["command"].startswith("vidprep transcode 'my clips' --profile")
    assert done.returncode == 1
