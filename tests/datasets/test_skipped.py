"""What a search finds, what it reports as skipped, and what it passes over in silence."""

import io
import os
from pathlib import Path

import pytest
from PIL import Image

from vidprep import UsageError, VidprepWarning
from vidprep.datasets.naming import choose_names
from vidprep.datasets.table import find_items
from vidprep.torch import VideoDataset

VIDEOS = ["GS010001.360", "VID_1_00_1.insv", "a.mp4", "b.DAV"]
NO_DATA = """
README LICENSE a.srt a.en.vtt a.txt a.json a.jpg a.mp4.vpidx a_1.jpg a_2.jpg GS010001.THM train.csv.gz
.DS_Store .git/config thumbnails/1.jpg thumbnails/2.jpg sound/a.wav
""".split()  # noqa: SIM905
SKIPPED = ["GS010001.LRV", "LRV_1_11_1.insv", "c.braw", "d.braw", "clip", "more.tar.gz", "more.zip.001"]


@pytest.fixture(params=["disk", "store"])
def tree(request, tmp_path):
    """Makes files of these names, and gives their folder."""

    def make(names, data=b"x"):
        if request.param == "store":
            bucket = request.getfixturevalue("bucket")
            for name in names:
                bucket.put(f"raw/{name}", data)
            return f"{bucket.url}/raw"
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(data)
        return str(tmp_path)

    return make


def names(folder):
    return [each.input.name for each in find_items(folder)]


def test_one_line_tells_what_may_be_data_and_nothing_else(tree):
    assert names(tree(VIDEOS + NO_DATA)) == VIDEOS
    folder = tree([*SKIPPED, "gaps/1.jpg", "gaps/2.jpg", "gaps/7.jpg"])
    for find in (find_items, VideoDataset):
        with pytest.warns(VidprepWarning) as caught:
            assert len(find(folder)) == len(VIDEOS)
        (line,) = (str(each.message) for each in caught)
        assert (
            "skipped 2 .braw files (c.braw, ...), 2 archives (more.tar.gz, ...), 1 .lrv camera preview"
            in line
        )
        for part in ("1 .insv camera preview", "1 extensionless file (clip)", "1 image folder", "(gaps)"):
            assert part in line


def test_only_animated_webp_is_found(tree):
    still, animated = io.BytesIO(), io.BytesIO()
    first, second = (Image.new("RGBA", (8, 8), (level, 0, 0, 99)) for level in (0, 200))
    first.save(still, "WEBP")
    first.save(animated, "WEBP", save_all=True, append_images=[second])
    tree(["1.webp"], still.getvalue())
    assert names(tree(["2.webp", "3.webp"], animated.getvalue())) == ["2.webp", "3.webp"]


def test_a_folder_without_videos_says_what_it_holds(tree):
    with pytest.raises(UsageError, match=r"no videos in there, only 1 archive \(all\.zip\)"):
        VideoDataset(tree(["all.zip"]))


@pytest.mark.parametrize("tree", ["disk"], indirect=True)
def test_broken_links_and_stray_frames_are_reported(tree):
    folder = tree(["a.mp4", *(f"frame{n}.png" for n in range(6)), "short/00001.jpg"])
    os.symlink("/unmounted/val", Path(folder, "val"))
    message = (
        r"sequence beside videos or folders \(\.\), 1 image folder with one frame \(short\), 1 broken link"
    )
    with pytest.warns(VidprepWarning, match=message):
        assert names(folder) == ["a.mp4"]


@pytest.mark.parametrize("tree", ["disk"], indirect=True)
def test_frames_that_cannot_be_read_are_reported(tree):
    hashed = [f"hashed/{number}_{mark}.jpg" for number, mark in enumerate(["9f3a", "c41e", "07bb"])]
    folder = tree(["a.mp4", *hashed, "cinema/A_01.dng", "cinema/A_02.dng", "posters/a7.jpg", "posters/b.jpg"])
    message = r"skipped 2 \.dng files \(.*\), 1 image folder whose names differ .* number \(hashed\);"
    with pytest.warns(VidprepWarning, match=message):
        assert names(folder) == ["a.mp4"]


@pytest.mark.parametrize("extension", [".mp4", ""])
def test_a_camera_original_leaves_its_export_the_name_that_it_had(extension):
    chosen = dict(choose_names(["a.DAV", "a.mkv", "b.360", "b.mp4"], extension))
    assert (chosen["a.mkv"], chosen["b.mp4"]) == (f"a{extension}", f"b{extension}")
    assert len(set(chosen.values())) == 4
