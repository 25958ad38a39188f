"""Long lists go to a temporary file, and must read as short ones do."""

import gc
import json
import os
import pickle
import tempfile
import threading
import tracemalloc
from pathlib import Path

import pytest

from tests.datasets.manifests.samples import clips, put, read
from vidprep.datasets import inventory
from vidprep.datasets.manifests import drift_warnings, locate, read_manifests, spool
from vidprep.datasets.manifests.formats import parquet
from vidprep.datasets.table import open_items
from vidprep.errors import OutputError

pytestmark = pytest.mark.filterwarnings("ignore:.*its videos are not in")

NAMES = ["list.csv", "list.tsv", "list.txt", "list.jsonl", "list.parquet", "manifest.jsonl"]


def spill_early(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(spool, "MOST_IN_MEMORY", 10)
    monkeypatch.setattr(spool, "PAGE_ITEMS", 7)
    monkeypatch.setattr(parquet, "_BATCH_ROWS", 9)
    monkeypatch.setattr(locate, "_MOST_REMEMBERED_FOLDERS", 10)
    monkeypatch.setattr(inventory, "_CAPTIONS_AT_ONCE", 2)


def write(path: Path, count: int) -> Path:
    """Each video has a folder of its own, and two rows that are far apart."""
    rows = [
        {"path": f"{at % (count // 2)}/a.mp4", "start": at + 0.5, "end": at + 2, "box": f"{at} {'x' * 300}"}
        for at in range(count)
    ]
    if path.suffix == ".parquet":
        arrow = pytest.importorskip("pyarrow")
        pytest.importorskip("pyarrow.parquet").write_table(arrow.Table.from_pylist(rows), put(path))
        return path
    if path.name == "manifest.jsonl":
        rows = [
            {"version": 1, "source": "s", "status": "ok", "output": row.pop("path")} | row for row in rows
        ]
    if path.suffix == ".jsonl":
        return put(path, "".join(json.dumps(row) + "\n" for row in rows))
    if path.suffix == ".txt":
        return put(path, "".join(f"{row['path']} {row['box']}\n" for row in rows))
    separator = "," if path.suffix == ".csv" else "\t"
    lines = [list(rows[0]), *(row.values() for row in rows)]
    return put(path, "".join(separator.join(map(str, cells)) + "\n" for cells in lines))


def planned(path: Path) -> tuple:
    listing = read(path)
    with open_items([], [listing], None) as plan:
        jobs = [(job.name, [(each.place, each.row) for each in job.items]) for job in plan.jobs()]
    return listing, jobs, drift_warnings(listing, cut=True, retimed=True, resized=True)


@pytest.mark.parametrize("name", NAMES)
def test_a_long_list_reads_as_a_short_one(tmp_path, monkeypatch, name):
    path = write(tmp_path / name, 40)
    short = planned(path)
    spill_early(monkeypatch)
    long = planned(path)
    rows, expected = long[0].rows, short[0].rows
    assert isinstance(expected, list)
    assert not isinstance(rows, list)
    assert long == short
    assert [[at for at, _ in items] for _, items in long[1]] == [[at, at + 20] for at in range(20)]
    assert (len(rows), rows[7], rows[-1], rows[30:3:-4]) == (40, expected[7], expected[-1], expected[30:3:-4])
    assert pickle.loads(pickle.dumps(long[0])).rows == expected
    with pytest.raises(IndexError):
        rows[40]


@pytest.mark.parametrize("name", [each for each in NAMES if each not in ("list.tsv", "list.jsonl")])
def test_memory_does_not_grow_with_a_list(tmp_path, monkeypatch, name):
    spill_early(monkeypatch)

    def peak_bytes(count: int) -> int:
        path = write(tmp_path / str(count) / name, count)
        gc.collect()
        tracemalloc.start()
        try:
            listing = read(path.parent if name == "manifest.jsonl" else path)
            drift_warnings(listing, cut=False, retimed=False, resized=True)
            with open_items([], [listing], None, extension=".mp4") as plan:
                assert sum(len(job.items) for job in plan.jobs()) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak_bytes(20)  # fills caches
    assert peak_bytes(798) - peak_bytes(398) < 400 * 150  # a row takes over 600


def test_many_lists_share_one_open_file(tmp_path, monkeypatch):
    spill_early(monkeypatch)
    paths = [write(tmp_path / f"{at}.csv", 8) for at in range(20)]
    before = len(os.listdir("/dev/fd"))
    listings = read_manifests(paths)
    assert len(os.listdir("/dev/fd")) <= before + 1
    assert sum(isinstance(each.rows, list) for each in listings) == 1
    assert all(each.rows == listings[0].rows for each in listings)


def test_a_list_can_come_through_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "list")
    threading.Thread(target=pipe.write_text, args=["path,start,end\na.mp4,1,2\n"], daemon=True).start()
    assert clips(read(pipe)) == [("a.mp4", 1, 2)]


def test_a_temporary_folder_that_fails_is_named(tmp_path, monkeypatch):
    spill_early(monkeypatch)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(OutputError, match="set TMPDIR"):
        read(write(tmp_path / "list.csv", 40))
