"""A dataset made without LeRobot. test_lerobot_tutorial.py runs the whole tutorial with it."""

from pathlib import Path

from tests.commands.lerobot.datasets import make_dataset


def prepare(monkeypatch):
    make_dataset(Path("my-dataset"), "v3.0")
