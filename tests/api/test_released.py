"""Programs written against the first release keep working."""

from pathlib import Path

import pytest

from tests.api import surface
from vidprep import api

RELEASED = {
    name: set(words)
    for name, *words in map(str.split, Path(__file__).with_name("released.txt").read_text().splitlines())
}


def lost(today, prefix):
    wanted = {name: words for name, words in RELEASED.items() if name.startswith(prefix)}
    assert wanted
    missing = {name: words - today[name] if name in today else "all" for name, words in wanted.items()}
    return {name: words for name, words in missing.items() if words}


def test_every_name_member_and_argument_is_still_there():
    assert lost(surface.python_surface(), "vidprep.") == {}


def test_every_flag_is_still_there():
    assert lost(surface.flags(), "flags.") == {}


@pytest.mark.filterwarnings("ignore::vidprep.VidprepWarning")
def test_every_json_field_is_still_there(tmp_path):
    assert lost(surface.json_fields(tmp_path), "json.") == {}


def test_a_released_keyword_does_what_its_new_name_does(tmp_path):
    (mine := tmp_path / "mine.yaml").write_text("my own work")
    with pytest.raises(TypeError, match="both overwrite= and its alias force="):
        api.recommend(output=mine, force=True, overwrite=False)
    api.recommend(output=mine, force=True)
    assert "extends" in mine.read_text()
