import io
import os
import tracemalloc
from pathlib import Path

import pytest

from vidprep.cli.piped import PipedInputs
from vidprep.datasets.manifests import read_manifests
from vidprep.datasets.parts import parse_part
from vidprep.datasets.table import find_items, open_items
from vidprep.errors import UsageError
from vidprep.jobs.batch import run_batch
from vidprep.jobs.executor import execution_of
from vidprep.output_manifest.manifest import OutputManifest


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(*names, folder="raw"):
    for size, name in enumerate(names, start=1):
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(bytes(size % 100))


def jobs(paths, listings=(), root=None, largest_first=False, **options):
    with open_items(paths, listings, root, **{"extension": ".mp4", **options}) as plan:
        return list(plan.jobs(largest_first))


def test_each_video_is_one_job_with_the_places_of_all_its_requests():
    make("a.mov", "b\udce9.mp4", "a.mp4")
    Path("raw/list.csv").write_text("path,label\na.mp4,cat\na.mov,dog\na.mp4,owl\n")
    paths = ["raw/b\udce9.mp4", "raw/a.mov", "./raw/a.mov"]
    found = jobs(iter(paths), read_manifests(["raw/list.csv"]), largest_first=True)
    assert [(job.number, job.input.path, job.name, [each.place for each in job.items]) for job in found] == [
        (2, "raw/a.mp4", "a.mp4", [2, 4]),
        (0, "raw/b\udce9.mp4", "b\udce9.mp4", [0]),
        (1, "raw/a.mov", "a.mov.mp4", [1, 3]),
    ]
    assert [request.row.fields["label"] for request in found[0].items] == ["cat", "owl"]


def test_a_folder_too_large_to_sort_in_memory_has_the_same_order():
    names = [
        *(f"{number}.mp4" for number in range(1100)),
        "\udce9.mp4",
        "\ue000.mp4",
        "\U0001f600.mp4",
        "é.mp4",
    ]
    make(*names)
    assert [each.input.name for each in find_items("raw")] == sorted(names)


def test_parts_are_disjoint_and_complete_and_keep_the_names_of_the_whole():
    make(*(f"{number}.{extension}" for number in range(10) for extension in ("mp4", "mov")))
    shares = [jobs("raw", part=f"{number}/3") for number in range(3)]
    assert all(shares)
    assert sorted((job for share in shares for job in share), key=lambda job: job.number) == jobs("raw")
    make("new.mp4")
    assert {job.name for job in jobs("raw", part="1/3")} - {"new.mp4"} == {job.name for job in shares[1]}
    with open_items("raw", [], None, part="0/1000000") as plan:
        assert (len(list(plan.jobs())), len(list(plan.inputs()))) == (0, 21)


def test_a_name_falls_to_the_same_part_in_every_release():
    assert [k for name in ("a.mp4", "b/c.mov") for k in range(100) if parse_part(f"{k}/100").has(name)] == [
        48,
        51,
    ]


@pytest.mark.parametrize("text", ["4/4", "0/0", "-1/4", "1", "a/b", ""])
def test_a_part_that_cannot_be(text):
    with pytest.raises(UsageError, match="K from 0 to N-1"):
        parse_part(text)


@pytest.mark.parametrize(
    ("encode", "null"),
    [
        (lambda names: "\r\n \n".join(names).encode("utf-8-sig"), False),
        (lambda names: "\r\n".join(names).encode("utf-16"), False),
        (lambda names: "\0".join(names).encode(), False),
        (lambda names: "\0".join([*names, ""]).encode(), True),
    ],
)
def test_a_long_list_on_stdin_is_whole_each_time_it_is_read(encode, null):
    names = [f"é/{number}.mp4" for number in range(9000)]
    piped = PipedInputs(["first", "-", "last"], io.BytesIO(encode(names)), null=null)
    assert list(piped) == list(piped) == ["first", *names, "last"]


class Recording:
    """Settles each job with the number of its earlier rows, and records it."""

    def __init__(self, record):
        self.record = record

    def settle(self, job):
        return len(self.record.written_from(job.input.name))

    def conclude(self, job, outcome):
        self.record.add([{"source": job.input.name, "output": job.name, "status": "ok"}])
        yield job.number, outcome.value


def test_memory_does_not_grow_with_the_inputs():
    def peak_bytes(count):
        os.mkdir(folder := f"raw{count}")
        for number in range(count):
            Path(folder, f"{number:0100d}.mp4").touch()
        tracemalloc.start()
        try:
            for earlier_rows in (0, 1):
                with (
                    open_items(folder, [], folder, extension=".mp4") as plan,
                    OutputManifest(f"out{count}") as record,
                ):
                    seen = set()
                    run_batch(plan, Recording(record), execution_of(), on_result=seen.add, keep_results=False)
                assert seen == {earlier_rows}
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak_bytes(2100) - peak_bytes(1100) < 1000 * 30
