"""As much of a shell as the examples use. vidprep runs in this process, which saves starting Python."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import typer
from typer.testing import CliRunner

from tests.docs.pages import CHECKOUT
from vidprep.cli.app import app

COMMANDS = typer.main.get_command(app).commands
EXTRAS = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["optional-dependencies"]

#: Added to the commands that otherwise measure for minutes.
_HURRY = {
    "diagnose": ["--seconds", "0.1"],
    "tradeoff": ["--segments", "1", "--jobs", "1"],
}


def pipelines(code):
    """For each line that does something: its text, and the words of each command in its pipe."""
    for line in code.replace("\\\n", "").splitlines():
        stages = [[]]
        for word in shlex.split(line, comments=True):
            stages.append([]) if word == "|" else stages[-1].append(word)
        if stages[0]:
            yield line, stages


def is_never_run(stages):
    """Installing packages, running the benchmarks or the tests, and using a cluster need no mark."""
    return any(
        words[0] in ("pip", "ray") or words[0].startswith("scripts/") or "--executor" in " ".join(words)
        for words in stages
    )


def parse(words):
    """Checks what can be checked of a command without running it."""
    if words[0] == "vidprep" and not words[1].startswith("-"):
        arguments = words[2 : words.index(">")] if ">" in words else words[2:]
        COMMANDS[words[1]].make_context(words[1], arguments)
    elif words[0] == "pip":
        assert set(filter(None, words[-1].partition("[")[2].rstrip("]").split(","))) <= set(EXTRAS)
    elif words[0].startswith("scripts/"):
        assert (CHECKOUT / words[0]).is_file()


def output_in(words):
    return Path(words[words.index("-o") + 1]) if words[0] == "vidprep" and "-o" in words else None


def run(stages, monkeypatch, exit_code=0):
    data = b""
    for words in stages:
        words = [os.path.expandvars(each) for each in words]
        if ">" in words:
            Path(words[-1]).write_bytes(_output_of(words[:-2], data, monkeypatch, exit_code))
        else:
            data = _output_of(words, data, monkeypatch, exit_code)


def _output_of(words, stdin, monkeypatch, exit_code):
    if words[0] == "export":
        for each in words[1:]:
            monkeypatch.setenv(*each.split("=", 1))
        return b""
    if words[0] != "vidprep":
        return subprocess.run(words, input=stdin, stdout=subprocess.PIPE, check=True, timeout=600).stdout
    output = output_in(words)
    done = CliRunner().invoke(app, words[1:] + _HURRY.get(words[1], []), stdin, catch_exceptions=False)
    sys.stdout.write(f"$ {shlex.join(words)}\n{done.stderr}{done.stdout[:4000]}")  # for pytest -s
    assert done.exit_code == exit_code, shlex.join(words)
    if output and not re.search(r"://|-o -|--part|--dry-run", shlex.join(words)):  # a part can have no input
        assert output.exists(), shlex.join(words)
    return done.stdout_bytes
