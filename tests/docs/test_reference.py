"""What the strict build of the manual cannot see: that its hand-kept lists are those of the code."""

import importlib
import re
import tomllib

import yaml

from tests.api.surface import PUBLIC_MODULES
from tests.docs.pages import CHECKOUT, page
from vidprep.cli.usage import VARIABLES


def test_the_api_page_names_exactly_the_public_names():
    blocks = re.findall(r"^::: (\S+)\n((?: .*\n)+)", page("api.md"), re.MULTILINE)
    listed = {module: sorted(yaml.safe_load(text)["options"]["members"]) for module, text in blocks}
    modules = (*PUBLIC_MODULES, "vidprep.compat.lerobot")
    public = {module: set(importlib.import_module(module).__all__) - {"api"} for module in modules}
    assert listed == {module: sorted(names) for module, names in public.items()}


def test_every_environment_variable_is_described():
    source = "".join(
        each.read_text() for each in (CHECKOUT / "vidprep").rglob("*.py") if each.stem != "usage"
    )
    assert set(re.findall(r'"(VIDPREP_[A-Z_]+)"', source)) == VARIABLES.keys()


def test_every_sample_of_a_stored_format_is_named():
    samples = {each.name for each in (CHECKOUT / "tests/samples").iterdir() if each.is_dir()}
    assert set(re.findall(r"`([\w-]+-v\d+)`", page("formats.md"))) == samples


def test_the_architecture_has_the_layers_in_order_and_names_files_that_exist():
    contracts = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    layers = page("architecture.md").partition("\n## Layers\n")[2].partition("\n## ")[0]
    cells = re.findall(r"^- (`.*?`):", layers, re.MULTILINE)
    assert re.findall(r"\w+", " ".join(cells)) == re.findall(r"\w+", " ".join(contracts[0]["layers"]))
    for name in re.findall(r"`([\w.]+/[\w./-]*)`", page("architecture.md")):
        assert (CHECKOUT / name).exists() or (CHECKOUT / "vidprep" / name).exists(), name
