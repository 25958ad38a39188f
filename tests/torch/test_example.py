import runpy
import sys
from pathlib import Path

import pytest
import torch

EXAMPLE = Path(__file__).parents[2] / "docs/examples/train.py"


@pytest.fixture
def train(tmp_path, monkeypatch):
    def train(checkpoint, *arguments):
        monkeypatch.setattr(
            sys, "argv", [str(EXAMPLE), "--epochs=4", f"--checkpoint={checkpoint}", *arguments]
        )
        runpy.run_path(str(EXAMPLE), run_name="__main__")
        return torch.load(checkpoint)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)  # a GPU's sums vary in their last bits
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # more would spin while the workers need the cores
    yield train
    torch.set_num_threads(threads)


def test_the_example_learns_and_a_stopped_run_ends_with_the_same_weights(train, capsys):
    unbroken = train("a.pt")
    first, *_, last = (float(each.split()[-1]) for each in capsys.readouterr().out.splitlines())
    assert first < 0.6
    assert last > 0.9
    stopped = train("b.pt", "moving-texture/prepared", "--stop-at=11")
    assert (stopped["loader"]["epoch"], stopped["loader"]["batches"]) == (1, 3)
    resumed = train("b.pt", "moving-texture/prepared")
    assert resumed["step"] == unbroken["step"] == 32
    torch.testing.assert_close(resumed["model"], unbroken["model"], rtol=0, atol=0)
