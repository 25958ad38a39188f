"""What commands and VideoDataset make of a bad row, and how a command shows a manifest."""

import json

import pytest
from typer.testing import CliRunner

from tests.clips import make_clip
from tests.datasets.manifests.samples import put
from vidprep import api
from vidprep.cli.app import app
from vidprep.errors import UsageError, VidprepWarning
from vidprep.torch import VideoDataset

COUNTED = r"2 rows left out for a fault \(line 2, 4\)"


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bad_rows")
    make_clip(folder / "a.mp4", frames=10, size=(32, 32))
    return put(folder / "train.csv", "path,start,end,note\na.mp4,0.3,0.3,x\na.mp4,0,0.2,y\na.mp4,soon,1,z\n")


@pytest.mark.parametrize("command", ["transcode", "extract", "pack", "index", "check"])
def test_each_bad_row_is_a_failed_result(tmp_path, manifest, command):
    options = {"index": {"index_dir": tmp_path}, "check": {}}.get(command, {"output": tmp_path / "out"})
    with pytest.warns(VidprepWarning) as said:
        results = getattr(api, command)(manifest=manifest, jobs=1, **options)
    assert sum("left out for a fault" in str(each.message) for each in said) == 1
    assert [each.status for each in results] == ["ok", "failed", "failed"]
    assert "line 2: the clip ends at 0.3" in results[1].error
    assert "line 4: start 'soon'" in results[2].error


def test_pruning_needs_every_row(tmp_path, manifest):
    with (
        pytest.warns(VidprepWarning, match=COUNTED),
        pytest.raises(UsageError, match="--prune needs every row"),
    ):
        api.transcode(manifest=manifest, output=tmp_path, prune=True)


@pytest.mark.filterwarnings("ignore:.*it has no index")
def test_a_dataset_has_the_other_rows(manifest):
    with pytest.warns(VidprepWarning, match=COUNTED):
        dataset = VideoDataset(manifest, "frame")
    assert [dataset[at]["note"] for at in range(len(dataset))] == ["y"]


def test_a_command_shows_how_it_understands_a_manifest(tmp_path, manifest):
    arguments = ["transcode", "--manifest", str(manifest), "-o", str(tmp_path / "out"), "--show-manifest"]
    shown = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
    assert (shown["format"], shown["rows"], len(shown["bad_rows"])) == ("csv", 1, 2)
    assert shown["columns"] == {"path": "path", "start": "start", "end": "end", "note": None}
    assert [(row["end"], row["unit"], row["subset"]) for row in shown["first_rows"]] == [
        (0.2, "seconds", "train")
    ]
    text = CliRunner().invoke(app, ["check", str(manifest), "--show-manifest"]).stdout
    assert "format csv, 1 row, and 2 bad rows" in text
    assert "line 4: start 'soon'" in text
    assert not (tmp_path / "out").exists()
