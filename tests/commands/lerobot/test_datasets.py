import json
import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as parquet
import pytest

import vidprep
from tests.cli_runs import files_in
from tests.clips import PATCHES, make_clip, make_patches, numbers_in, patch_colours
from tests.commands.lerobot.datasets import DEPTH, FPS, FRONT, make_dataset, write_table
from vidprep import api
from vidprep.datasets.lerobot.episodes import Episode, mismatch
from vidprep.datasets.lerobot.layout import Dataset
from vidprep.read.video import index_behind

only_v3 = pytest.mark.parametrize("original", ["v3.0"], indirect=True)


@pytest.fixture(scope="session", params=["v2.1", "v3.0"])
def original(request, tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("lerobot"), request.param)


@pytest.fixture
def front(original, tmp_path, monkeypatch):
    """The last RGB video of a copy in ./raw."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(original, "raw")
    return [Path("raw", each) for each in files_in("raw") if FRONT in each][-1]


def mismatches(folder):
    return [str(found) for each in api.check(folder) for found in each.findings if found.severity == "error"]


def test_a_transcode_is_a_whole_dataset_in_step_with_its_tables(front):
    results = api.transcode("raw", "out", short_side=60)
    assert [each for each in files_in("out") if "vidprep" not in each and "manifest" not in each] == files_in(
        "raw"
    )
    for name in files_in("raw"):
        if FRONT in name:
            before, after = vidprep.open(f"raw/{name}"), vidprep.open(f"out/{name}")
            assert (numbers_in(after), after.timestamps.tolist()) == (
                numbers_in(before),
                before.timestamps.tolist(),
            )
        elif name != "meta/info.json":
            assert Path("out", name).read_bytes() == Path("raw", name).read_bytes()
    wanted = json.loads(Path("raw/meta/info.json").read_text())
    wanted["features"][FRONT]["shape"] = [60, 80, 3]
    wanted["features"][FRONT]["info"] |= {
        "video.codec": "h264",
        "video.height": 60,
        "video.width": 80,
        "video.g": 17,
        "video.preset": "medium",
    }
    assert json.loads(Path("out/meta/info.json").read_text()) == wanted
    assert not any(DEPTH in each.input for each in results)
    assert mismatches("out") == []
    assert {each.status for each in api.transcode("raw", "out", short_side=60)} == {"skipped"}


def test_untagged_high_definition_keeps_lerobots_colours(front):
    make_patches(front, size=(1280, 720), frames=2)
    result = api.transcode("raw", "out")[-1]
    assert np.abs(patch_colours(vidprep.open(result.output)[0]) - PATCHES).max() <= 4


def test_there_is_no_info_json_while_a_video_is_missing(front):
    api.transcode("raw", "out")
    front.write_bytes(b"")
    with pytest.warns(vidprep.VidprepWarning, match="no dataset yet"):
        api.transcode("raw", "out")
    assert not os.path.exists("out/meta/info.json")


def test_changed_tables_are_copied_again_but_the_users_edits_stay(front):
    api.transcode("raw", "out")
    Path("raw/README.md").write_text("A new card.")
    api.transcode("raw", "out")
    assert Path("out/README.md").read_text() == "A new card."
    assert json.loads(Path("out/.vidprep/lerobot.note").read_text())["version"] == 2
    Path("out/README.md").write_text("Mine.")
    with pytest.raises(vidprep.OutputError, match="did not write"):
        api.transcode("raw", "out")
    assert os.path.exists("out/meta/info.json")


@only_v3
def test_an_edit_that_keeps_the_size_stays(front):
    Path("raw/meta/stats.json").write_text("1" * 100_000)
    api.transcode("raw", "out")
    Path("out/meta/stats.json").write_text("1" * 10_000 + "2" + "1" * 89_999)
    with pytest.raises(vidprep.OutputError, match="did not write"):
        api.transcode("raw", "out")


@only_v3
def test_another_dataset_does_not_replace_the_tables_and_stale_ones_go(front):
    shutil.copytree("raw", "other")
    Path("other/README.md").write_text("Another card.")
    shutil.copy("raw/data/chunk-000/file-000.parquet", "raw/data/chunk-000/file-001.parquet")
    api.transcode("raw", "out")
    before = {each: Path("out", each).read_bytes() for each in files_in("out")}
    with pytest.raises(vidprep.OutputError, match="another source"):
        api.transcode("other", "out")
    assert {each: Path("out", each).read_bytes() for each in files_in("out")} == before
    api.transcode("other", "out", overwrite=True)
    assert files_in("out/data") == ["chunk-000/file-000.parquet"]
    assert Path("out/README.md").read_text() == "Another card."


@pytest.mark.parametrize("part", [DEPTH, "data/"])
def test_a_partial_download_is_refused(front, part):
    lost = next(each for each in files_in("raw") if part in each)
    Path("raw", lost).unlink()
    with pytest.raises(vidprep.UnreadableVideoError, match=f"{lost}: no such file"):
        api.transcode("raw", "out")
    assert not os.path.exists("out")


@only_v3
def test_a_snapshot_of_links_under_a_root_gives_plain_files(front):
    for name in files_in("raw"):
        Path("snapshot", name).parent.mkdir(parents=True, exist_ok=True)
        Path("snapshot", name).symlink_to(Path("raw", name).absolute())
    info = json.loads(Path("raw/meta/info.json").read_text())
    info["features"][FRONT] |= {"shape": [3, 120, 160], "names": None}
    Path("raw/meta/info.json").write_text(json.dumps(info))
    api.transcode(".", "out", root="snapshot", short_side=60)
    assert not any(Path("out", each).is_symlink() for each in files_in("out"))
    assert json.loads(Path("out/meta/info.json").read_text())["features"][FRONT]["shape"] == [3, 60, 80]


@pytest.mark.parametrize(
    ("camera", "feature", "is_depth"),
    [
        ("top", {"shape": [480, 640, 1]}, True),
        ("top", {"video_info": {"video.pix_fmt": "gray"}}, True),
        ("top_depth", {"shape": [480, 640, 3], "info": {"video.is_depth_map": False}}, True),
        ("depth_camera_rgb", {"shape": [3, 480, 640]}, False),
    ],
)
def test_unmarked_depth_is_recognised(camera, feature, is_depth):
    assert Dataset(Path(), {"features": {camera: feature}}).is_depth(camera) == is_depth


def move_episodes(starts):
    path = Path("raw/meta/episodes/chunk-000/file-000.parquet")
    write_table(path, parquet.read_table(path).to_pydict() | {f"videos/{FRONT}/from_timestamp": starts})


@only_v3
def test_a_video_that_starts_late_is_not_moved_under_its_rows(front):
    make_clip(front, "-output_ts_offset", 1, frames=45, rate=FPS)
    move_episodes([1, 1 + 20 / FPS])
    assert mismatches("raw") == []
    with pytest.raises(vidprep.UsageError, match="starts after 0"):
        api.transcode("raw", "out")


def test_a_note_of_the_first_format_is_understood(front):
    shutil.copytree(Path(__file__).parents[2] / "samples" / "copies-v1", "out")
    api.transcode("raw", "out", overwrite=True)
    assert Path("out/README.md").read_text() == "A card."


@pytest.mark.parametrize(
    "options",
    [{"fps": 10}, {"segment": "1s"}, {"salvage": True}, {"profile": "lossless"}, {"output": "raw/new"}],
)
def test_what_would_undo_the_tables_is_refused(front, options):
    before = files_in(".")
    with pytest.raises(vidprep.UsageError, match="LeRobot"):
        api.transcode("raw", **options)
    assert files_in(".") == before


def test_its_videos_alone_are_warned_of(front):
    with pytest.warns(vidprep.VidprepWarning, match="depth included"):
        api.transcode(front, dry_run=True)
    with pytest.warns(vidprep.VidprepWarning, match="not compared"):
        api.check(front)


@pytest.mark.parametrize(
    ("change", "rate", "cause"),
    [(-1, FPS, "1 of 25 rows lack one"), (1, FPS, "and its episodes"), (0, 29.97, "needs")],
)
def test_check_finds_a_camera_that_is_out_of_step(front, change, rate, cause):
    make_clip(front, frames=len(vidprep.open(front)) + change, rate=rate)
    (found,) = mismatches("raw")
    assert cause in found


def test_check_misses_no_missing_video(front):
    front.unlink()
    (found,) = mismatches("raw")
    assert "no such file" in found


@only_v3
def test_check_finds_episodes_that_share_frames(front):
    move_episodes([0, 10 / FPS])
    (found,) = mismatches("raw")
    assert "episode 1 shares frame 10" in found


def test_times_that_float32_rounded_have_their_own_remedy(tmp_path):
    """Three frames in 4096 s stand for an episode of that length."""
    video = vidprep.open(make_clip(tmp_path / "long.mp4", "-bf", 0, frames=3, rate="3/6145"))
    table = tmp_path / "table.parquet"
    for error_seconds, is_rounded in ((0, True), (0.01, False)):
        times = np.float32(video.timestamps + error_seconds)
        write_table(table, {"episode_index": [0] * 3, "timestamp": times})
        fault = mismatch(index_behind(video), [Episode(0, 3, str(table), 0)])
        assert ("tolerance_s" in fault.remedy) == is_rounded
