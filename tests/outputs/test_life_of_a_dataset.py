"""Seeded random histories of a dataset. After each finished run with prune, it equals one made afresh."""

import json
import os
import random
import shutil
import signal
import warnings
from itertools import count
from pathlib import Path

import pytest

import vidprep
from tests.cli_runs import files_in
from tests.clips import make_clip
from tests.commands.stores import work_in_this_process
from vidprep import api

RUNS = int(os.environ.get("VIDPREP_TEST_RUNS", "6"))
SEEDS = range(int(os.environ.get("VIDPREP_TEST_SEEDS", "1")))
FRAMES = 12
SETTINGS = {
    "transcode": [{}, {"overrides": {"crf": 30}}, {"segment": "6f"}, {"profile": "lossless"}],
    "extract": [{"every": 4}, {"every": 5}, {"every": 4, "format": "npy"}],
}
# These take in the digest of the path at which the source was first seen.
OF_THE_FIRST_PATH = ("bytes", "fingerprint", "head_crc", "output_version")


@pytest.fixture(scope="module")
def raw_video(tmp_path_factory):
    path = tmp_path_factory.mktemp("life") / "a.y4m"
    return make_clip(path, "-c:v", "wrapped_avframe", frames=FRAMES).read_bytes()


class Life:
    def __init__(self, command, has_manifest, seed, raw_video):
        self.command, self.has_manifest, self.raw_video = command, has_manifest, raw_video
        self.rng, self.numbers = random.Random(f"{command} {has_manifest} {seed}"), count()
        self.top, self.settings = Path("raw"), SETTINGS[command][0]
        self.rows = {}  # by name: the label, and the first frame of its clip
        self.users_files = {Path("out/cat/mine.mp4"): b"mine", Path("out/notes.txt"): b"notes"}
        for path, data in self.users_files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        self.add()
        self.add()

    def add(self):
        name = f"{self.rng.choice(['cat', 'dog'])}/{next(self.numbers)}.y4m"
        self.rows[name] = ("first", 0)
        self.edit(name)

    def edit(self, name=None):
        """At the same size, and between the places that a fingerprint samples."""
        data, at = bytearray(self.raw_video), len(self.raw_video) // 2 + 1000
        data[at : at + 4000] = self.rng.randbytes(4000)
        path = self.top / (name or self._any())
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)

    def move(self):
        old, new = self._any(), f"{self.rng.choice(['cat', 'dog', 'eel'])}/{next(self.numbers)}.y4m"
        (self.top / new).parent.mkdir(exist_ok=True)
        (self.top / old).rename(self.top / new)
        self.rows[new] = self.rows.pop(old)

    def delete(self):
        if len(self.rows) > 2:
            del self.rows[name := self._any()]
            if not self.has_manifest or self.rng.random() < 0.5:
                (self.top / name).unlink()

    def change_row(self):
        self.rows[self._any()] = (f"label{next(self.numbers)}", self.rng.randrange(4))

    def change_settings(self):
        self.settings = self.rng.choice(SETTINGS[self.command])

    def move_tree(self):
        """A run follows it only while most of its videos are as they were."""
        self.run("out", prune=True)
        self.top = self.top.rename(f"raw{next(self.numbers)}")
        self.add()
        self.run("out", prune=False)

    def delete_output(self):
        ours = [each for each in files_in("out") if each.endswith((".mp4", ".mkv", ".jpg", ".npy"))]
        if ours := [each for each in ours if "mine" not in each]:
            Path("out", self.rng.choice(ours)).unlink()

    def run_without_prune(self):
        self.run("out", prune=False)

    def kill(self):
        """Dies just after some rename or removal, which are what makes a change to the folder visible."""
        steps = iter(range(self.rng.randrange(1, 5), -1, -1))
        prune = self.rng.random() < 0.5
        if child := os.fork():
            _, status = os.waitpid(child, 0)
            assert os.waitstatus_to_exitcode(status) in (0, -signal.SIGKILL)
            return

        def fatal(step):
            def stepping(*arguments, **options):
                step(*arguments, **options)
                if not next(steps):
                    os.kill(os.getpid(), signal.SIGKILL)

            return stepping

        code = 1
        try:
            os.replace, os.rename, os.unlink = map(fatal, (os.replace, os.rename, os.unlink))
            self.run("out", prune=prune)
            code = 0
        finally:
            os._exit(code)

    def run(self, output, prune):
        inputs = {"inputs": self.top}
        if self.has_manifest:
            lines = (f"{name},{label},{first},{first + 8}\n" for name, (label, first) in self.rows.items())
            (self.top / "clips.csv").write_text("path,label,start_frame,end_frame\n" + "".join(lines))
            inputs = {"manifest": self.top / "clips.csv"}
        before = self._users_bytes()
        with warnings.catch_warnings(action="ignore"):
            results = getattr(api, self.command)(output=output, prune=prune, **inputs, **self.settings)
        assert [each.error for each in results if each.error] == []
        assert self._users_bytes() == before
        return results

    def _users_bytes(self):
        return {
            each: each.read_bytes() for each in (*self.top.rglob("*"), *self.users_files) if each.is_file()
        }

    def _any(self):
        return self.rng.choice(sorted(self.rows))


def contents(folder, users_files=()):
    found = {}
    for name in files_in(folder):
        path = Path(folder, name)
        if path.suffix in (".mp4", ".mkv") and path not in users_files:
            with vidprep.open(path) as video:
                found[name] = video[:].tobytes()
        elif name == "manifest.jsonl":
            rows = map(json.loads, path.read_text().splitlines())
            found[name] = [{key: row[key] for key in row if key not in OF_THE_FIRST_PATH} for row in rows]
        elif path not in users_files:
            found[name] = None if path.suffix in (".json", ".vpidx") else path.read_bytes()
    return found


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("has_manifest", [False, True])
@pytest.mark.parametrize("command", SETTINGS)
def test_a_pruned_dataset_equals_a_fresh_one(command, has_manifest, seed, raw_video, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    work_in_this_process(monkeypatch)
    life = Life(command, has_manifest, seed, raw_video)
    changes = [life.add, life.edit, life.move, life.delete, life.change_row, life.change_settings]
    changes += [life.move_tree, life.delete_output, life.run_without_prune, life.kill, life.kill]
    history = []
    for _ in range(RUNS):
        for change in life.rng.choices(changes, k=4):
            history.append(change.__name__)
            change()
        life.run("out", prune=True)
        life.run("fresh", prune=False)
        assert contents("out", life.users_files) == contents("fresh"), history
        assert {each.status for each in life.run("out", prune=True)} == {"skipped"}
        shutil.rmtree("fresh")
