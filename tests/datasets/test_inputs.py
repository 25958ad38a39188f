import os

import pytest

from vidprep.datasets.naming import choose_names
from vidprep.datasets.table import find_items, open_items
from vidprep.errors import UsageError
from vidprep.machine import cpu_quota


@pytest.fixture(autouse=True)
def tree(tmp_path, monkeypatch):
    for name in [
        "a/1.mp4",
        "a/2.MOV",
        "a/._1.mp4",
        "a/notes.pdf",
        "a/.cache/3.mp4",
        "b/deep/1.mkv",
        "out/9.mp4",
    ]:
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "data" / name).write_bytes(b"x")
    monkeypatch.chdir(tmp_path)


def names(*paths, **options):
    return [each.input.name for each in find_items(paths, [], **{"root": None, **options})]


def test_a_folder_gives_its_videos_but_not_the_outputs():
    assert names("data/", exclude="data/out") == ["a/1.mp4", "a/2.MOV", "b/deep/1.mkv"]


def test_the_tree_starts_at_the_deepest_common_folder():
    assert names("data/a/1.mp4") == ["1.mp4"]
    assert names("data/a", "data/b", "./data/a/1.mp4") == ["a/1.mp4", "a/2.MOV", "b/deep/1.mkv"]
    assert names("data/a/notes.pdf", "/mistyped/x.mp4") == ["notes.pdf", "mistyped/x.mp4"]


def test_a_root_gives_any_list_the_folders_tree(tmp_path):
    for path in ("data/b/deep/1.mkv", "b/deep/1.mkv", "./b", tmp_path / "data/b"):
        (found,) = (each.input for each in find_items([path], root="data"))
        assert (found.name, found.size_bytes) == ("b/deep/1.mkv", 1)


def test_links_are_followed_but_not_in_a_circle():
    os.symlink("..", "data/a/up")
    os.symlink("../b", "data/a/more")
    assert names("data", exclude="data/out") == ["a/1.mp4", "a/2.MOV", "a/more/deep/1.mkv", "b/deep/1.mkv"]


@pytest.mark.parametrize(
    ("paths", "options", "message"),
    [
        (["empty"], {}, "no videos in there"),
        (["../a/1.mp4"], {"root": "data/b"}, "not under --root"),
        (["data"], {"root": "nowhere"}, "no such folder"),
        (["data"], {"exclude": "./data/"}, "both input and output"),
    ],
)
def test_refusals(paths, options, message):
    os.mkdir("empty")
    with pytest.raises(UsageError, match=message):
        names(*paths, **options)


def outputs(*names):
    chosen = dict(choose_names(names, ".mp4"))
    return [chosen[name] for name in names]


def test_a_contested_name_goes_to_the_file_that_has_it_already():
    assert outputs("a.mkv", "a.mp4", "a.avi", "b.v1.mov") == ["a.mkv.mp4", "a.mp4", "a.avi.mp4", "b.v1.mp4"]


def test_no_two_inputs_share_an_output_in_any_order():
    long = "x" * 251
    names = [
        "a.mp4",
        "A.mp4",
        "a.MP4",
        "a.mkv",
        "a.mkv.mp4",
        "d.mov",
        "d.mp4/e.mp4",
        "\u00e9.ts",
        "e\u0301.ts",
    ]
    names += [f"{long}.mkv", f"{long}.mp4", f"{long}x.ts"]
    found = outputs(*names)
    assert len({name.lower().replace("e\u0301", "\u00e9") for name in found} - {"d.mp4"}) == len(names)
    assert max(len(os.fsencode(name)) for name in found) == 255
    assert outputs(*reversed(names)) == found[::-1]


def test_with_a_root_a_part_of_a_list_gets_the_names_of_the_whole(tmp_path):
    (tmp_path / "data/a/1.avi").touch()
    with open_items(["a/1.avi"], [], "data", extension=".mp4") as plan:
        assert [job.name for job in plan.jobs()] == ["a/1.avi.mp4"]


@pytest.mark.parametrize(
    ("membership", "files", "quota"),
    [
        ("0::/job/step", {"job/cpu.max": "150000 100000", "job/step/cpu.max": "max 100000"}, 1.5),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("4:cpu,cpuacct:/docker/1", {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_a_containers_quota_is_found(membership, files, quota, tmp_path):
    for name, text in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu_quota(tmp_path, tmp_path / "membership") == quota
