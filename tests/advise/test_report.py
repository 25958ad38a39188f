"""The report, as a browser with no network shows it."""

from pathlib import Path

import pytest

from tests.browser import offline_page
from tests.cli_runs import run
from tests.clips import make_clip
from vidprep.encode.library import load_profile

NAME = '<img src=x onerror=alert(1)> & {{ 7*7 }} "é".mp4'
PROFILE = "$x^2$ <b>视频"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    make_clip(folder / NAME, frames=40)
    (folder / f"{PROFILE}.yaml").write_text("extends: train-compact\ncrf: 33\nshort_side: 60")
    candidates = ["-p", "train-short-gop", "-p", f"{PROFILE}.yaml", "--quality", "profile"]
    done = run("tradeoff", NAME, *candidates, "--report", "report.html", "--cache-dir", "cache", cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder, done.stdout.decode()


@pytest.fixture(scope="module")
def page(finished):
    with offline_page(finished[0] / "report.html") as page:
        yield page


def test_it_loads_nothing_else_and_says_what_the_terminal_does(page, finished):
    assert [each for each in page.events if not str(each).startswith("data:")] == [page.url]
    assert page.inner_text(".verdict") == finished[1].splitlines()[-1]


def test_the_charts_are_drawn_with_every_name(page):
    assert page.locator("svg #frontier").count() == 1
    for chart in page.locator("svg").all():
        assert chart.bounding_box()["height"] > 150
        assert {"source", "train-short-gop", PROFILE} <= set(chart.locator("text").all_text_contents())
    assert page.locator("svg").count() == 2


def test_each_candidate_has_its_crop_beside_the_sources(page):
    captions = [text.split(",")[0] for text in page.locator("figcaption").all_inner_texts()]
    assert (captions[0], set(captions[1:])) == ("source", {"train-short-gop", PROFILE})
    assert page.eval_on_selector_all("img", "all => all.map(each => each.naturalWidth > 0)") == [True] * 3
    assert len(set(page.eval_on_selector_all("img", "all => all.map(each => each.src)"))) == 3


def test_names_stay_text(page):
    assert NAME in page.locator("bdi").all_inner_texts()
    assert page.locator("b, script, [onerror]").count() == 0


def test_a_profile_can_be_copied_out(page, finished, tmp_path):
    (tmp_path / "copy.yaml").write_text(
        page.locator("details", has_text=PROFILE).locator("pre").text_content()
    )
    assert load_profile(tmp_path / "copy.yaml").settings() == load_profile(finished[0] / PROFILE).settings()


def test_only_a_report_is_overwritten(finished, monkeypatch):
    monkeypatch.chdir(finished[0])
    Path("mine.html").write_text("<p>mine")
    assert b"no report of vidprep's" in run("tradeoff", NAME, "--report", "mine.html").stderr
    assert Path("mine.html").read_text() == "<p>mine"
