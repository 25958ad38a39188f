"""Runs the manual's examples.

A page's blocks each run by themselves, in a copy of the datasets that they name. A tutorial's blocks run in
order, in one folder that starts empty, and with one Python namespace.
"""

import importlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs import shell
from tests.docs.datasets import make_datasets
from tests.docs.pages import TUTORIALS, examples, examples_in, languages
from vidprep import api

# A command prints them and goes on.
ignore_warnings = pytest.mark.filterwarnings("ignore::vidprep.errors.VidprepWarning")


def each_example(language):
    return pytest.mark.parametrize("example", examples(language), ids=lambda each: each.name)


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    return make_datasets(tmp_path_factory.mktemp("datasets"))


@pytest.fixture
def localise(tmp_path, monkeypatch, request):
    """Enters an empty folder. The function points an example's URLs and folders at it."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.syspath_prepend(".")
    monkeypatch.setenv("PATH", os.pathsep.join(["bin", os.path.dirname(sys.executable), os.environ["PATH"]]))
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "0")
    seen = set()

    def localise(code):
        assert set(re.findall(r"\w+://[\w.-]*", code)) <= {"s3://bucket"}, "only s3://bucket is served"
        for is_output, name in dict.fromkeys(re.findall(r"(-o )?s3://bucket/([\w-]+)", code)):
            bucket = request.getfixturevalue("bucket")
            if not is_output and name not in seen:
                for path in filter(Path.is_file, Path(name).rglob("*")):
                    bucket.put(str(path), path)
            seen.add(name)
            code = code.replace(f"s3://bucket/{name}", f"{bucket.url}/{name}")
        return re.sub(r"(?<=[ =])/(data|scratch)/", f"{Path.cwd()}/", code)

    return localise


@pytest.fixture
def among_datasets(datasets, localise):
    shutil.copytree(datasets, ".", dirs_exist_ok=True)


def lines_to_run(example, localise):
    """The commands of each line that is run, and the exit code that it should have. Every line is parsed."""
    for line, stages in shell.pipelines(example.code):
        for words in stages:
            shell.parse(words)
        if not shell.is_never_run(stages) and not any(text in line for text in example.exemptions):
            ((_, stages),) = shell.pipelines(localise(line))
            exit_code = re.search(r"# exits with (\d+)", line)
            yield stages, int(exit_code[1]) if exit_code else 0


def run_python(code, namespace, monkeypatch):
    if "load_dataset" in code:
        monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", Path.cwd().parent / "hub")
    if ".install(" in code:  # it changes what the whole process imports
        shell.run([["python", "-c", code]], monkeypatch)
    else:
        exec(code, namespace)


@ignore_warnings
@each_example("sh")
@pytest.mark.usefixtures("among_datasets")
def test_a_shell_example_works(example, localise, monkeypatch):
    for stages, exit_code in lines_to_run(example, localise):
        for output in filter(None, map(shell.output_in, stages)):
            if output.is_dir() and output.resolve().parent == Path.cwd():
                shutil.rmtree(output)  # the lines of a block are often alternatives
        shell.run(stages, monkeypatch, exit_code)


@each_example("python")
@pytest.mark.usefixtures("among_datasets")
def test_a_python_example_works(example, localise, monkeypatch):
    compile(example.code, example.name, "exec")
    if example.exemptions:
        pytest.skip(example.exemptions[""])
    run_python(localise(example.code), {}, monkeypatch)


@ignore_warnings
@pytest.mark.parametrize("path", TUTORIALS, ids=lambda each: each.stem)
def test_a_tutorial_works_from_top_to_bottom(path, localise, monkeypatch):
    replacements = stand_ins_for(path, monkeypatch)
    namespace = {}
    for example in examples_in(path):
        for text, replacement in replacements.items():
            example = example._replace(code=example.code.replace(text, replacement))
        if example.language == "python":
            compile(example.code, example.name, "exec")
            if not example.exemptions:
                run_python(localise(example.code), namespace, monkeypatch)
        elif example.language == "sh":
            if example.exemptions or re.search(r"\b(vidprep|pip|export) ", example.code):
                for stages, exit_code in lines_to_run(example, localise):
                    shell.run(stages, monkeypatch, exit_code)
            else:
                subprocess.run(["bash", "-euo", "pipefail", "-c", localise(example.code)], check=True)


def stand_ins_for(tutorial, monkeypatch):
    """Makes what a reader would download, and returns the texts to replace in the tutorial's blocks."""
    name = tutorial.stem.replace("-", "_")
    if not (Path(__file__).parent / "stand_ins" / f"{name}.py").exists():
        return {}
    replacements = importlib.import_module(f"tests.docs.stand_ins.{name}").prepare(monkeypatch) or {}
    assert [each for each in replacements if each not in tutorial.read_text()] == []
    return replacements


@each_example("yaml")
def test_a_profile_example_loads(example, tmp_path):
    (tmp_path / "mine.yaml").write_text(example.code)
    api.load_profile(tmp_path / "mine.yaml")


def test_no_example_is_in_a_language_that_is_not_run():
    assert languages() <= {"sh", "python", "yaml", "json", "csv", "text", ""}
