import os

from vidprep.datasets.table import open_items
from vidprep.jobs.batch import run_batch
from vidprep.jobs.executor import execution_of
from vidprep.storage.atomic import claim


def shout(task, report):
    name, folder = task
    if name == "c.mp4":
        with claim(folder / name):
            os._exit(3)
    return name.upper()


class Shouting:
    function = staticmethod(shout)

    def __init__(self, folder):
        self.folder = folder

    def settle(self, job):
        return "done" if job.name == "b.mp4" else None

    def task(self, job, threads):
        return job.name, self.folder

    def conclude(self, job, outcome):
        yield job.number, outcome.value


def test_what_is_done_comes_first_then_the_largest_and_a_crash_leaves_nothing(tmp_path):
    for size, name in enumerate(["a.mp4", "b.mp4", "c.mp4"], start=1):
        (tmp_path / name).write_bytes(bytes(size))
    out, seen, steps = tmp_path / "out", [], []
    with open_items(tmp_path, [], None) as plan:
        results = run_batch(
            plan,
            Shouting(out),
            execution_of(jobs=1),
            output=str(out),
            on_result=seen.append,
            on_progress=steps.append,
        )
    assert results == ["A.MP4", "done", None]
    assert seen == [results[1], results[2], results[0]]
    assert (steps[0], steps[-1]) == ((0, 2, 0, 4), (2, 2, 4, 4))
    assert os.listdir(out) == []
