"""Runs each example of the manual by itself, in a copy of the datasets that the examples name."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.docs import shell
from tests.docs.datasets import make_datasets
from tests.docs.pages import examples, languages
from vidprep import api


def each_example(language):
    return pytest.mark.parametrize("example", examples(language), ids=lambda each: each.name)


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    return make_datasets(tmp_path_factory.mktemp("datasets"))


@pytest.fixture
def localise(datasets, tmp_path, monkeypatch, request):
    """Enters a copy of the datasets. The function points an example's URLs and folders at them."""
    monkeypatch.chdir(shutil.copytree(datasets, tmp_path / "work"))
    monkeypatch.syspath_prepend(".")
    monkeypatch.setenv("PATH", os.pathsep.join(["bin", os.path.dirname(sys.executable), os.environ["PATH"]]))
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "0")
    seen = set()

    def localise(code):
        assert set(re.findall(r"\w+://[\w.-]*", code)) <= {"s3://bucket"}, "only s3://bucket is served"
        for is_output, name in re.findall(r"(-o )?s3://bucket/([\w-]+)", code):
            bucket = request.getfixturevalue("bucket")
            if not is_output and name not in seen:
                for path in filter(Path.is_file, Path(name).rglob("*")):
                    bucket.put(str(path), path)
            seen.add(name)
            code = code.replace(f"s3://bucket/{name}", f"{bucket.url}/{name}")
        return re.sub(r"(?<=[ =])/(data|scratch)/", f"{Path.cwd()}/", code)

    return localise


@pytest.mark.filterwarnings("ignore::vidprep.errors.VidprepWarning")  # a command prints them and goes on
@each_example("sh")
def test_a_shell_example_works(example, localise, monkeypatch):
    for line, stages in shell.pipelines(example.code):
        for words in stages:
            shell.parse(words)
        if not shell.is_never_run(stages) and not any(text in line for text in example.exemptions):
            ((_, stages),) = shell.pipelines(localise(line))
            shell.run(stages, monkeypatch)


@each_example("python")
def test_a_python_example_works(example, localise, tmp_path, monkeypatch):
    compile(example.code, example.name, "exec")
    if example.exemptions:
        pytest.skip(example.exemptions[""])
    code = localise(example.code)
    for export in ("lmdb", "tfrecord"):
        if f".{export}" in code:
            shutil.rmtree("shards")
            api.pack("prepared", "shards", format=export, jobs=1)
    if "load_dataset" in code:
        monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "hub")
    if ".install(" in code:  # it changes what the whole process imports
        shell.run([["python", "-c", code]], monkeypatch)
    else:
        exec(code, {})


@each_example("yaml")
def test_a_profile_example_loads(example, tmp_path):
    (tmp_path / "mine.yaml").write_text(example.code)
    api.load_profile(tmp_path / "mine.yaml")


def test_no_example_is_in_a_language_that_is_not_run():
    assert languages() <= {"sh", "python", "yaml", "json", ""}
