"""What a new user meets: help, examples, spellings and hints."""

import shlex
import shutil
import sys
from pathlib import Path

import pytest
import typer.main
from typer.testing import CliRunner

from tests.cli_runs import json_lines
from tests.clips import make_clip
from vidprep import api
from vidprep.cli.app import app
from vidprep.cli.options import listed
from vidprep.cli.usage import EXAMPLES
from vidprep.encode.library import load_profile
from vidprep.errors import UsageError, VidprepWarning

PROGRAM = typer.main.get_command(app)


def invoke(line):
    return CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)


def parsed(line):
    name, *arguments = shlex.split(line)
    return PROGRAM.commands[name].make_context(name, arguments).params


@pytest.fixture
def _raw(hard_input, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("raw").mkdir()
    for name in ("a.mp4", "b.mp4"):
        shutil.copy(hard_input("width_166.mp4"), Path("raw", name))


@pytest.mark.parametrize("command", ["", *PROGRAM.commands])
def test_help_ends_with_examples_that_parse(command):
    shown = " ".join(invoke(f"{command} --help").stdout.split())
    assert "<bool>" not in shown
    assert EXAMPLES[command]
    for example in EXAMPLES[command].values():
        assert example.startswith(command)
        assert f"vidprep {example}" in shown
        assert parsed(example)


def test_a_flag_is_spelt_the_same_in_every_command():
    for command in ("index", "recommend", "transcode", "extract", "pack", "dali-list"):
        assert parsed(f"{command} --force") == parsed(f"{command} --overwrite") != parsed(command)
    assert parsed("diagnose --short-side 224")["size"] == 224
    for command in ("transcode", "extract", "tradeoff", "recommend"):
        assert (
            parsed(f"{command} --short-side 224 --fps 5").items() >= {"short_side": 224, "fps": "5"}.items()
        )
    for name, command in PROGRAM.commands.items():
        if any(each.name == "inputs" for each in command.params):
            assert parsed(f"{name} - -0 -q --json --root r --manifest m --column a=b --manifest-format csv")


def test_a_flag_is_not_missing_from_a_command_that_does_the_same():
    assert parsed("recommend -j 2 --index-dir i").items() >= {"jobs": 2, "index_dir": "i"}.items()
    assert parsed("gpus -q")["quiet"]


def test_a_repeated_list_keeps_all_its_values():
    assert listed(parsed("tradeoff --gop 1,2 --gop 30")["gop"]) == ["1", "2", "30"]
    assert list(parsed("diagnose --gpu L4 --gpu T4")["gpu"]) == ["L4", "T4"]


def test_no_message_advises_an_option_that_was_given(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rows.csv").write_text("path\nmissing.mp4\n")
    Path("odd.csv").write_text("a,b\n1,2\n")
    assert api.read_manifests(["rows.csv"], root=".")[0].warnings[0].endswith("correct --root")
    with pytest.raises(UsageError, match="correct --column path=film"):
        api.read_manifests(["odd.csv"], columns={"path": "film"})

    deep = make_clip(tmp_path / "deep.mp4", "-pix_fmt", "yuv420p10le", frames=2)
    advice = api.recommend(deep, reconstruction=True, gpu="Gaudi", decode="gpu")
    assert any("will get 8" in each for each in advice.warnings)
    assert "--reconstruction" not in " ".join(advice.warnings)
    assert "--fps" not in " ".join(api.recommend(gpu="L4", reader="dali", fps=5).warnings)


def test_recommend_takes_the_shortcuts_of_transcode():
    (row,) = json_lines(invoke("recommend --short-side 224 --fps 5 --json").stdout)
    assert "short_side=224" in row["command"]
    assert "fps=5" in row["command"]


def test_a_profiles_key_given_as_an_option_points_to_set():
    with pytest.raises(UsageError, match="write --set bit_depth=VALUE"):
        invoke("transcode raw --bit-depth 10")
    assert [invoke(each).exit_code for each in ("index raw --crf 20", "transcode raw --nothing")] == [2, 2]


def test_fit_without_a_size_warns(tmp_path):
    (padded := tmp_path / "padded.yaml").write_text("extends: train-compact\nsize: 224\nfit: pad\n")
    (sizeless := tmp_path / "sizeless.yaml").write_text("extends: train-compact\nfit: pad\n")
    for profile, changes in [
        ("train-compact", {"fit": "pad"}),
        (padded, {"Fit": "pad", "short_side": 64}),
        (sizeless, {}),
    ]:
        with pytest.warns(VidprepWarning, match="fit: pad does nothing without a size"):
            load_profile(profile, changes)
    assert load_profile(sizeless, {"size": 224}).fit == "pad"
    assert load_profile(padded, {"short_side": 64}).size is None


@pytest.mark.usefixtures("_raw")
def test_index_says_where_its_exports_went():
    told = invoke("index raw -j1 --export keyframes --index-dir kept").stderr
    assert "keyframes: written to kept/a.mp4.keyframes.json and 1 more like it" in told
    assert Path("kept/a.mp4.keyframes.json").exists()


@pytest.mark.usefixtures("_raw")
@pytest.mark.parametrize(
    ("command", "folder"),
    [("transcode", "vidprep-out"), ("extract --uniform 1", "vidprep-frames"), ("pack", "vidprep-shards")],
)
def test_an_output_folder_without_its_flag_is_pointed_out_and_the_real_one_named(command, folder):
    done = invoke(f"{command} -j1 raw/a.mp4 out")
    assert done.exit_code == 1
    assert "out is taken as an input; if it is where to write, give it after -o" in done.stderr
    assert f"; in {folder}\n" in done.stderr


@pytest.mark.parametrize("library", ["lmdb", "tfrecord"])
def test_a_missing_library_is_named_as_pip_knows_it(library, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(UsageError, match=f"run `pip install {library}`"):
        invoke(f"pack raw --format {library}")
