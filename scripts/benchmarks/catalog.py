"""What a VideoDataset of a million rows costs to make, and whether a loader's workers share its memory.

Each source is measured in a new process. The videos do not exist, so the workers look their items up, as they
do for every sample, and decode nothing.
"""

import csv
import json
import random
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from benchmarks.timing import print_table

_ROWS = 1_000_000
_WORDS = ["a", "the", "man", "woman", "dog", "street", "kitchen", "slowly", "runs", "throws", "over", "near"]
_LABELS, _CLIPS = ("path", "label"), ("path", "start", "end", "label", "caption")
#: The columns of each source, and how its workers start.
_SOURCES = {
    "labels.csv": (_LABELS, []),
    "labels.parquet": (_LABELS, []),
    "labels.jsonl": (_LABELS, []),
    "clips.csv": (_CLIPS, ["fork", "forkserver", "spawn"]),
    "clips.parquet": (_CLIPS, []),
    "clips.jsonl": (_CLIPS, []),
    "clips.DataFrame": (_CLIPS, []),
}


def million_rows(work: Path) -> None:
    _write_manifests(work)
    made, workers = [], []
    for name, (columns, methods) in _SOURCES.items():
        command = [sys.executable, "-m", "benchmarks.catalog", str(work / name), *methods]
        found = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        seconds = (f"{found[key]:.1f}" for key in ("wall", "cpu"))
        megabytes = (found["peak"] - found["before"], found["peak"], found["files"])
        made.append(
            [name.split(".")[1], ", ".join(columns), *seconds, *(f"{each:.0f}" for each in megabytes)]
        )
        workers += [[name, method, *(f"{each:.0f}" for each in found[method])] for method in methods]
    print_table(
        f"A dataset of {_ROWS:,} rows. Added memory leaves out the imports, torch's too, and the DataFrame",
        [
            "source",
            "columns",
            "s",
            "CPU s",
            "added MB at the peak",
            "whole process's peak MB",
            "temporary files' MB",
        ],
        made,
    )
    print_table(
        "A worker's private MB, with two workers. One that is not forked has imported torch for itself",
        ["source", "start method", "at the start of an epoch", "at its end"],
        workers,
    )


def _rows() -> Iterator[dict]:
    """Paths, times and captions all differ, and there are 400 classes."""
    rng = random.Random(0)
    for _ in range(_ROWS):
        label, start = f"action {rng.randrange(400)}", round(rng.uniform(0, 600), 3)
        yield {
            "path": f"videos/{label.replace(' ', '_')}/{rng.getrandbits(64):016x}.mp4",
            "start": start,
            "end": round(start + rng.uniform(2, 20), 3),
            "label": label,
            "caption": " ".join(rng.choices(_WORDS, k=14)) + ".",
        }


def _write_manifests(work: Path) -> None:
    import pyarrow
    import pyarrow.parquet

    rows = _rows()
    pages = iter(lambda: list(islice(rows, 50_000)), [])
    whole = pyarrow.concat_tables(map(pyarrow.Table.from_pylist, pages))
    for stem, columns in (("labels", _LABELS), ("clips", _CLIPS)):
        table = whole.select(columns)
        pyarrow.parquet.write_table(table, work / f"{stem}.parquet")
        with (
            (work / f"{stem}.csv").open("w", newline="") as text,
            (work / f"{stem}.jsonl").open("w") as lines,
        ):
            writer = csv.writer(text)
            writer.writerow(columns)
            for page in (batch.to_pylist() for batch in table.to_batches()):
                writer.writerows(row.values() for row in page)
                lines.writelines(json.dumps(row) + "\n" for row in page)


def _megabytes(file: str, *keys: str) -> float:
    text = Path(f"/proc/self/{file}").read_text()
    return sum(int(re.search(rf"{key}:\s+(\d+)", text)[1]) for key in keys) * 1024 / 1e6


def _unnamed_megabytes() -> float:
    """Of the temporary files that hold the rows. They count in the system's cache, and in no process."""
    files = [each for each in Path("/proc/self/fd").iterdir() if each.is_file()]
    return sum(each.stat().st_size for each in files if each.stat().st_nlink == 0) / 1e6


class _LookUps:
    """For each batch of items, the worker's private memory once it has looked them up."""

    def __init__(self, dataset) -> None:
        self._dataset = dataset

    def __getitem__(self, items: range) -> float:
        for item in items:
            self._dataset.location_of(item)
        return _megabytes("smaps_rollup", "Private_Dirty")


def _measure(path: Path, methods: list[str]) -> dict:
    from torch.utils.data import DataLoader

    from vidprep.torch import VideoDataset

    source = path
    if path.suffix == ".DataFrame":
        import pandas

        source = pandas.read_parquet(path.with_suffix(".parquet"))
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    found = {"before": _megabytes("status", "VmRSS")}
    wall, cpu = time.perf_counter(), time.process_time()
    dataset = VideoDataset(source, root=path.parent)
    found |= {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
    found |= {"peak": _megabytes("status", "VmHWM")}
    found["files"] = _unnamed_megabytes()
    assert len(dataset) == dataset.video_count == _ROWS
    # Each batch takes items from all over, as a shuffled one does.
    epoch = [range(0), range(0), *(range(first, _ROWS, 100) for first in range(100))]
    for method in methods:
        options = {"num_workers": 2, "multiprocessing_context": method}
        private = list(DataLoader(_LookUps(dataset), batch_size=None, sampler=epoch, **options))
        found[method] = max(private[:2]), max(private[-2:])
    return found


if __name__ == "__main__":
    import warnings

    warnings.filterwarnings("ignore", ".*its videos are not in")
    print(json.dumps(_measure(Path(sys.argv[1]), sys.argv[2:])))
