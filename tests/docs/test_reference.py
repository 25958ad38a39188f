"""The manual's links resolve, and its lists are those of the code."""

import re
import tomllib

from tests.docs.pages import CHECKOUT, page


def section(name, heading):
    return page(name).partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def test_every_sample_of_a_stored_format_has_a_row():
    samples = {each.name for each in (CHECKOUT / "tests/samples").iterdir() if each.is_dir()}
    assert set(re.findall(r"`([\w-]+-v\d+)`", page("formats.md"))) == samples


def test_the_architecture_has_the_layers_in_order_and_names_files_that_exist():
    contracts = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    cells = re.findall(r"^\| (`.*?) \|", section("architecture.md", "Layers"), re.MULTILINE)
    assert re.findall(r"\w+", " ".join(cells)) == re.findall(r"\w+", " ".join(contracts[0]["layers"]))
    for name in re.findall(r"`([\w.]+/[\w./-]*)`", page("architecture.md")):
        assert (CHECKOUT / name).exists() or (CHECKOUT / "vidprep" / name).exists(), name
