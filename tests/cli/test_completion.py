"""Completion, through the variables that each shell's script sets."""

import os
import re
import shlex
import subprocess

import pytest
from typer.testing import CliRunner

from tests.cli_runs import COMMAND, script
from vidprep.cli.app import app
from vidprep.hardware import find_gpu, known_gpus


def ask(shell, line, action="get-args"):
    words = re.sub("([=:])", r" \1 ", f"vidprep {line}").split() + [""] * line.endswith(" ")  # as bash splits
    variables = {
        "_VIDPREP_COMPLETE": f"complete_{shell}",
        "COMP_WORDS": "\n".join(words),
        "COMP_CWORD": str(len(words) - 1),
        "_TYPER_COMPLETE_ARGS": f"vidprep {line}",
        "_TYPER_COMPLETE_FISH_ACTION": action,
    }
    return CliRunner().invoke(app, env=variables, prog_name="vidprep", catch_exceptions=False)


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("tra", ["tradeoff", "transcode"]),
        ("transcode v --short", ["--short-side"]),
        ("transcode v -p train-c", ["train-compact"]),
        ("profiles archive", ["archive-av1", "archive-hevc"]),
        (
            "tradeoff v --pattern ",
            ["frame", "clip:8x4", "clip:16x2-8", "clip:16@8fps", "uniform:8", "fps:2,max=768"],
        ),
        ("pack v --format ", ["tar", "lmdb", "tfrecord"]),
        ("extract v --format p", ["png"]),
        ("index v --export t", ["torchcodec"]),
        ("index --manifest-format par", ["parquet"]),
        ("check v --ignore costly", ["costly-gop"]),
        ("check v --reader to", ["torchcodec"]),
        ("recommend --gpu au", ["auto"]),
    ],
)
def test_each_shell_is_offered_the_same(line, offered):
    assert ask("bash", line).stdout.split() == offered
    assert [each.split("\t")[0] for each in ask("fish", line).stdout.splitlines()] == offered
    shown = ask("zsh", line).stdout.replace("\\", "")
    assert all(f'"{each}"' in shown for each in offered)


@pytest.mark.parametrize(
    ("line", "for_bash", "for_fish"),
    [
        ("transcode v --profile=train-c", "train-compact", "--profile=train-compact"),
        ("index v --export=", "keyframes", "--export=keyframes"),
        ("check --gpu=H100 --pattern=clip:8", "8x4", "--pattern=clip:8x4"),
        ("check --pattern uniform:", "8", "uniform:8"),
        ("transcode --set crf=20 --short", "--short-side", "--short-side"),
    ],
)
def test_a_word_with_an_equals_sign_or_a_colon_is_completed(line, for_bash, for_fish):
    assert ask("bash", line).stdout.split()[0] == for_bash
    assert ask("fish", line).stdout.split()[0] == for_fish


def test_zsh_is_told_to_keep_the_flag():
    assert ask("zsh", "transcode --output=pre").stdout.split() == ["compset", "-P", "--output=;", "_files"]


@pytest.mark.parametrize("line", ["transcode ", "transcode v -o ", "check --manifest li", "transcode -p ./"])
def test_paths_are_left_to_the_shell(line):
    assert ask("bash", line).stdout.strip() == ""
    assert ask("zsh", line).stdout.strip() == "_files"
    assert ask("fish", line, "is-args").exit_code == 1


def test_every_gpu_that_is_offered_is_found():
    assert [find_gpu(each) for each in ask("bash", "gpus ").stdout.split()[2:]] == list(known_gpus())
    assert "h100" in ask("bash", "gpus h1").stdout.split()


def test_bash_installs_and_completes(tmp_path):
    program = script(tmp_path / "bin" / "vidprep", f'exec {shlex.join(COMMAND)} "$@"')
    lines = """
        vidprep --install-completion >&2 && source ~/.bashrc && complete -p vidprep
        COMP_WORDS=(vidprep transcode '"my videos"' --profile share) COMP_CWORD=4
        _vidprep_completion vidprep && echo "${COMPREPLY[@]}"
    """
    variables = os.environ | {"HOME": str(tmp_path), "PATH": f"{program.parent}:{os.environ['PATH']}"}
    done = subprocess.run(["bash", "--norc", "-c", lines], env=variables, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["complete -o default -F _vidprep_completion vidprep", "share-h264"]
