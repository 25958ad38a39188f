"""A folder that an earlier tuning of a built-in profile wrote stays done, and new videos match it."""

import json
import shutil
from pathlib import Path

import pytest

import vidprep
from tests.cli_runs import files_in
from tests.clips import make_clip
from tests.commands.lerobot.datasets import FRONT, make_dataset
from tests.commands.stores import rows_in, work_in_this_process
from tests.output_manifests import read_manifest
from vidprep import api
from vidprep.encode import library

SAMPLE = Path(__file__).parents[2] / "samples" / "tuning-v1"
RELEASED = json.loads((SAMPLE / "settings.json").read_text())
#: The arguments that wrote each of the sample's folders.
RUNS = {
    "default": {},
    "overridden": {"profile": "train-compact", "overrides": {"options.cabac": 1}, "fps": 10, "segment": "2f"},
    "extended": {"profile": "mine.yaml", "overrides": {"container": "mkv"}},
}


@pytest.fixture(scope="module")
def new_video(tmp_path_factory):
    return make_clip(tmp_path_factory.mktemp("new") / "b.mp4", frames=2, first=50, size=(64, 48))


@pytest.fixture(autouse=True)
def _sample(new_video, tmp_path, monkeypatch):
    """With one more source. The rows name the sources where they are now."""
    shutil.copytree(SAMPLE, tmp_path, dirs_exist_ok=True)
    shutil.copy(new_video, tmp_path / "raw")
    for each in tmp_path.glob("*/manifest.jsonl"):
        each.write_text(each.read_text().replace('"/data/', f'"{tmp_path}/'))
    monkeypatch.chdir(tmp_path)
    work_in_this_process(monkeypatch)


def resumed(folder, inputs="raw", **options):
    with pytest.warns(vidprep.VidprepWarning, match="earlier tuning.*--overwrite") as caught:
        results = api.transcode(inputs, folder, **options)
    assert len(caught) == 1
    return [each.status for each in results]


def settings_in(folder):
    return [row["settings"] for row in read_manifest(Path(folder, "manifest.jsonl"))]


@pytest.mark.parametrize("name", RELEASED)
def test_each_released_profile_is_still_known(name):
    today = api.load_profile(name)
    assert RELEASED[name] in [each.settings() for each in (today, *library.earlier_tunings(today))]


@pytest.mark.parametrize("has_rows", [True, False], ids=["with its rows", "a kill lost the rows"])
@pytest.mark.parametrize("folder", RUNS)
def test_outputs_stay_and_new_ones_match(folder, has_rows):
    earlier = settings_in(folder)
    if not has_rows:
        Path(folder, "manifest.jsonl").unlink()
    assert resumed(folder, **RUNS[folder]) == ["skipped", "ok"]
    assert settings_in(folder) == [*earlier, earlier[0]]
    for name in set(files_in(SAMPLE / folder)) - {"manifest.jsonl"}:
        assert Path(folder, name).read_bytes() == (SAMPLE / folder / name).read_bytes()
    assert resumed(folder, **RUNS[folder]) == ["skipped", "skipped"]


@pytest.mark.parametrize("has_rows", [True, False], ids=["with its rows", "a kill lost the rows"])
def test_in_a_store(has_rows, bucket):
    for name in ["a.mp4", *["manifest.jsonl"] * has_rows]:
        bucket.put(f"out/{name}", Path("default", name))
    assert resumed(f"s3://{bucket.name}/out") == ["skipped", "ok"]
    assert [row["settings"] for row in rows_in(bucket)] == [RELEASED["train-short-gop"]] * 2


def test_a_part_follows_the_outputs_of_other_parts():
    Path("default/manifest.jsonl").unlink()
    by_part = [resumed("default", part=f"{number}/3", dry_run=True) for number in range(3)]
    assert sorted(by_part) == [[], ["ok"], ["skipped"]]
    resumed("default", part=f"{by_part.index(['ok'])}/3")
    assert settings_in("default") == [RELEASED["train-short-gop"]]


def test_a_lerobot_dataset(tmp_path):
    make_dataset(tmp_path / "robot", "v2.1")
    Path("released.yaml").write_text(json.dumps(RELEASED["train-short-gop"]))
    first, *others = api.transcode("robot", "out", profile="released.yaml")
    info, earlier = Path("out/meta/info.json").read_text(), settings_in("out")
    assert FRONT in first.output
    Path(first.output).unlink()
    assert resumed("out", "robot") == ["ok"] + ["skipped"] * len(others)
    assert (Path("out/meta/info.json").read_text(), settings_in("out")) == (info, earlier)


def test_a_profile_object_is_known_like_its_name():
    profile = api.load_profile(api.load_profile("mine.yaml"), {"container": "mkv"})
    assert resumed("extended", profile=profile) == ["skipped", "ok"]


@pytest.mark.parametrize("how", ["override", "copy"])
def test_other_settings_are_encoded_with_todays_tuning(how):
    wanted = api.load_profile("train-short-gop", {"crf": 30})
    copy = api.load_profile("train-short-gop").model_copy(update={"crf": 30})
    options = {"overrides": {"crf": 30}} if how == "override" else {"profile": copy}
    assert [each.status for each in api.transcode("raw", "default", **options)] == ["ok", "ok"]
    assert settings_in("default") == [wanted.settings()] * 2


def test_overwrite_moves_to_todays_tuning_and_only_for_its_inputs():
    today, released = api.load_profile("train-short-gop").settings(), RELEASED["train-short-gop"]
    api.transcode("raw/b.mp4", "default", overwrite=True)
    assert resumed("default") == ["skipped", "skipped"]
    Path("default/manifest.jsonl").unlink()
    assert resumed("default") == ["skipped", "skipped"]
    assert settings_in("default") == [released, today]
    api.transcode("raw", "default", overwrite=True)
    assert settings_in("default") == [today, today]
    assert [each.status for each in api.transcode("raw", "default")] == ["skipped", "skipped"]


def test_asking_for_the_deblocking_that_the_folder_has_encodes_nothing_again():
    assert resumed("default", overrides={"options.no-deblock": 0}) == ["skipped", "ok"]
