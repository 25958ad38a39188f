"""Paths that are located a page at a time."""

import pytest

from vidprep.datasets.manifests.locate import best_locator

SPELLINGS = ["a/b.mp4", "/a.mp4", "~/a.mp4", "./a.mp4", "a/../b.mp4", "a//b.mp4", "a\\b.mp4", " a.mp4", "b"]


@pytest.mark.parametrize("folder", [".", "videos", "./videos/../videos"])
def test_a_page_of_paths_gives_what_each_gives_alone(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "videos").mkdir()
    for name in ("b.mp4", "\u00e9.mp4"):
        (tmp_path / "videos" / name).touch()
    locator = best_locator([folder], [])
    for each in [*SPELLINGS, "e\u0301.mp4", "s3://bucket/a.mp4"]:
        for page in (["plain.mp4", each], [each, "plain.mp4"]):
            assert locator.by_paths(page) == list(map(locator.by_path, page))
