"""The manual's links resolve, and its lists are those of the code."""

import importlib
import re
import tomllib

import pytest

from tests.docs.pages import CHECKOUT, PAGES, page, prose
from tests.docs.shell import COMMANDS, EXTRAS
from vidprep import Video, api

_BATCH_COMMANDS = {"check", "transcode", "index", "extract", "pack"}


def links_in(path):
    return [each for each in re.findall(r"\]\(([^)\s]+)\)", prose(path)) if "://" not in each]


def anchors_in(path):
    headings = re.findall(r"^#+ (.+)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def names_in(text):
    """The words that are set as code."""
    return {word for span in re.findall(r"`([^`\n]+)`", text) for word in re.findall(r"[\w-]+", span)}


def section(name, heading):
    return page(name).partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


@pytest.mark.parametrize("path", PAGES, ids=lambda each: each.name)
def test_links_and_anchors_resolve(path):
    broken = []
    for link in links_in(path):
        name, _, anchor = link.partition("#")
        target = path.parent / name if name else path
        if not target.exists() or (anchor and anchor not in anchors_in(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_links_every_page():
    assert {f"docs/{each.name}" for each in PAGES[1:]} <= set(links_in(PAGES[0]))


def test_every_command_has_a_row_and_every_option_is_on_its_page_or_among_the_shared_ones():
    pages = dict(re.findall(r"^\| \[`([a-z-]+)`\]\(([\w.-]+)", page("commands.md"), re.MULTILINE))
    assert pages.keys() == COMMANDS.keys()
    unnamed = []
    for name, command in COMMANDS.items():
        text = page("commands.md") + page(pages[name]) + page("gpu.md") * (name == "gpus")
        named = set(re.findall(r"(?<![\w-])--?[\w-]+", text))
        options = [each.opts for each in command.params if each.opts[0].startswith("-")]
        unnamed += [(name, each) for each in options if not named & set(each)]
    assert unnamed == []


def test_a_shared_option_belongs_to_just_the_commands_in_its_row():
    rows = re.findall(r"^\| (`-.*?) \| (.*?) \|", section("commands.md", "Shared options"), re.MULTILINE)
    assert rows
    for options, commands in rows:
        listed = names_in(commands) | (_BATCH_COMMANDS if "batch" in commands else set())
        for option in names_in(options):
            having = {name for name, each in COMMANDS.items() if any(option in p.opts for p in each.params)}
            assert having == listed, option


def test_every_extra_and_variable_is_listed():
    source = "".join(each.read_text() for each in (CHECKOUT / "vidprep").rglob("*.py"))
    variables = set(re.findall(r'"(VIDPREP_[A-Z_]+)"', source))
    assert variables | EXTRAS.keys() - {"dev"} <= names_in(page("commands.md"))


@pytest.mark.parametrize("module", ["vidprep", "vidprep.api", "vidprep.torch", "vidprep.compat"])
def test_the_api_page_has_every_public_name(module):
    assert set(importlib.import_module(module).__all__) - names_in(page("api.md")) == set()


def test_the_readers_members_and_the_profiles_keys_are_all_described():
    members = {each for each in dir(Video) if not each.startswith("_")}
    assert members - names_in(page("reading.md")) == set()
    text = prose(CHECKOUT / "docs/profiles.md")
    rows = re.findall(r"^\| ([\w-]+) \|.*\| (\d+) \| (\d+) \|$", text, re.MULTILINE)
    assert sorted(rows) == sorted(
        (each.name, str(each.max_pictures), str(each.gop)) for each in api.profiles()
    )
    assert api.load_profile("train-compact").settings().keys() - names_in(text) == set()


def test_every_sample_of_a_stored_format_has_a_row():
    samples = {each.name for each in (CHECKOUT / "tests/samples").iterdir() if each.is_dir()}
    assert set(re.findall(r"`(\w+-v\d+)`", page("formats.md"))) == samples


def test_the_architecture_has_the_layers_in_order_and_names_files_that_exist():
    contracts = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    cells = re.findall(r"^\| (`.*?) \|", section("architecture.md", "Layers"), re.MULTILINE)
    assert re.findall(r"\w+", " ".join(cells)) == re.findall(r"\w+", " ".join(contracts[0]["layers"]))
    for name in re.findall(r"`([\w.]+/[\w./-]*)`", page("architecture.md")):
        assert (CHECKOUT / name).exists() or (CHECKOUT / "vidprep" / name).exists(), name
