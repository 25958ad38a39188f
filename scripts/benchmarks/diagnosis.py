"""`diagnose` on staged bottlenecks: its verdict, first remedy and prediction, against real loaders."""

import re
import shlex
import time
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.commands import run
from benchmarks.timing import ROUNDS, print_table, spread
from tests.commands.diagnose.staging import staged
from vidprep import api
from vidprep.torch import VideoDataset, loader

RUNS = 10
_BATCH_SIZE = 4
_SECONDS, _BRIEF_SECONDS = 2, 0.4  # of the runs whose prediction is checked, and of the others


def staged_bottlenecks(work: Path) -> None:
    rows = []
    with staged(work) as stages:
        for name, stage in stages.items():
            options = {key: value for key, value in stage.options.items() if key != "step_ms"}
            found, errors = [], []
            for turn in range(RUNS):
                seconds = _SECONDS if turn < ROUNDS else _BRIEF_SECONDS
                found.append(
                    api.diagnose(stage.inputs, batch_size=_BATCH_SIZE, seconds=seconds, **stage.options)
                )
                if turn < ROUNDS:
                    errors.append(
                        found[-1].samples_per_second / _rate(stage.inputs, options, found[-1].loader)
                    )
            right = sum(each.bottleneck == stage.bottleneck for each in found)
            row = [name, f"{right} of {RUNS}", spread(errors), "", "", ""]
            if firsts := [each.remedies[0] for each in found if each.remedies]:
                inputs, changed = _followed(firsts[0].how, stage.inputs, options, work)
                before = {"batch_size": _BATCH_SIZE}
                gains = [
                    _rate(inputs, changed, before) / _rate(stage.inputs, options, before)
                    for _ in range(ROUNDS)
                ]
                names = ", ".join(sorted({each.name for each in firsts}))
                row[3:] = [names, f"{median(each.gain or 0 for each in firsts):.1f}", spread(gains, 1)]
            rows.append(row)
    headings = [
        "stage",
        "named right",
        "predicted / real",
        "first remedy",
        "its stated gain",
        "its real gain",
    ]
    print_table("diagnose", headings, rows)


def _followed(
    how: str, inputs: list[Any], options: dict[str, Any], work: Path
) -> tuple[list[Any], dict[str, Any]]:
    if how.startswith("vidprep transcode"):
        run(*shlex.split(how)[:-1], work / "followed")
        return [work / "followed"], options
    name, value = re.fullmatch(r"VideoDataset\(\.\.\., (\w+)=(\w+)\)", how).groups()
    return inputs, options | {name: value == "True" or int(value)}


def _rate(inputs: list[Any], options: dict[str, Any], arguments: dict[str, Any]) -> float:
    """Over 3 s and 100 samples, once the batches that piled up while the workers started are taken."""
    batches = iter(loader(VideoDataset(inputs, clips=50_000, **options), **arguments))
    for _ in range(2 * arguments.get("num_workers", 4)):
        next(batches)
    count, began = 0, time.perf_counter()
    while time.perf_counter() - began < 3 or count < 100:
        count += len(next(batches)["item"])
    return count / (time.perf_counter() - began)
