"""Steps with no bar still show that something is going on."""

import io
import sys
import threading

import pytest

from tests.cli_runs import wait_until
from vidprep import api, phases
from vidprep.cli import console, waiting
from vidprep.cli.progress import ProgressBar


@pytest.fixture
def screen(monkeypatch):
    monkeypatch.setattr(waiting, "_TICK_SECONDS", 0.01)
    monkeypatch.setattr(waiting, "_FIRST_LOG_SECONDS", 0.01)

    def open_screen(*, is_terminal):
        stream = io.StringIO()
        stream.isatty = lambda: is_terminal
        monkeypatch.setattr(sys, "stderr", stream)
        return stream

    return open_screen


def test_a_terminal_gets_a_line_that_other_output_replaces(screen):
    stream = screen(is_terminal=True)
    with ProgressBar(), phases.phase("Listing the inputs", lambda: 12345):
        wait_until(lambda: "Listing the inputs... 12,345 so far, " in stream.getvalue())
        console.say("news")
    lines = []
    for written in stream.getvalue().split("\n"):
        shown = ""
        for piece in written.split("\r"):
            shown = piece + shown[len(piece) :]
        lines.append(shown.rstrip())
    assert lines == ["news", ""]


def test_a_log_gets_plain_lines_of_the_innermost_phase(screen):
    stream = screen(is_terminal=False)
    with ProgressBar(), phases.phase("Outer"):
        with phases.phase("Inner"):
            wait_until(lambda: "Inner... " in stream.getvalue())
        wait_until(lambda: "Outer... " in stream.getvalue().partition("Inner")[2])
    assert "\r" not in stream.getvalue()


def test_quiet_starts_nothing():
    before = set(threading.enumerate())
    with ProgressBar(quiet=True):
        assert set(threading.enumerate()) <= before


def test_batches_name_and_count_their_phases(hard_input, tmp_path, monkeypatch):
    seen, real = [], phases.Phase
    monkeypatch.setattr(phases, "Phase", lambda *given: seen.append(real(*given)) or seen[-1])
    video = hard_input("width_166.mp4")
    with phases.watch_phases() as running:
        api.index(video, index_dir=tmp_path / "indexes", jobs=1)
        api.pack(video, tmp_path / "shards", jobs=1)
    assert running == []
    counts = {each.title: each.count() for each in seen if each.count}
    assert counts == {"Listing the inputs": 1, "Checking which are done": 1, "Gathering the samples": 1}
    assert seen[-1].title == "Writing the table"
