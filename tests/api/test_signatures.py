"""An editor or a generated reference can show the whole public API."""

import dataclasses
import inspect
import re
import typing

import pytest
import typer.main

import vidprep
from tests.api.surface import members_of, public_objects
from vidprep import api
from vidprep.cli.app import app
from vidprep.torch import Loader, Monitor, VideoDataset

PUBLIC = dict(public_objects())
METHODS = {
    f"{kind.__name__}.{name}": getattr(kind, name)
    for kind in (vidprep.Video, vidprep.VidprepError, VideoDataset, Loader, Monitor)
    for name in members_of(kind)
    if inspect.isfunction(getattr(kind, name, None))
}
CALLABLES = {name: each for name, each in PUBLIC.items() if inspect.isfunction(each)}
CALLABLES |= METHODS | {"VideoDataset": VideoDataset}


def arguments_of(function):
    parameters = inspect.signature(function).parameters
    return {name: each for name, each in parameters.items() if name != "self" and not name.startswith("_")}


@pytest.mark.parametrize("name", CALLABLES)
def test_every_argument_is_named_in_the_signature_and_described(name):
    arguments, text = arguments_of(CALLABLES[name]), inspect.getdoc(CALLABLES[name])
    assert text
    assert [name for name, each in arguments.items() if each.kind == each.VAR_KEYWORD] == []
    described = re.findall(r"^    (\w+): \S", text.partition("Args:\n")[2].partition("\n\n")[0], re.MULTILINE)
    assert sorted(described) == sorted(arguments)


def test_every_callback_can_be_none():
    callbacks = [
        each
        for f in CALLABLES.values()
        for each in arguments_of(f).values()
        if re.match("on_(?!error)", each.name)
    ]
    assert len(callbacks) > 10
    assert [each for each in callbacks if each.default is not None] == []


def test_every_type_in_a_signature_or_a_result_is_exported():
    def classes_in(hint):
        for each in hint if isinstance(hint, list) else typing.get_args(hint):
            yield from classes_in(each)
        if inspect.isclass(kind := typing.get_origin(hint) or hint):
            yield kind

    holders = [*CALLABLES.values(), VideoDataset.__init__, api.CheckReport.__init__]
    holders += [
        each for each in PUBLIC.values() if dataclasses.is_dataclass(each) or hasattr(each, "_fields")
    ]
    hints = [
        hint
        for each in holders
        if each is not api.Manifest  # which is only passed on
        for name, hint in typing.get_type_hints(each, localns=vars(api) | {"Cropping": object}).items()
        if not name.startswith("_")
    ]
    found = {kind for hint in hints for kind in classes_in(hint) if kind.__module__.startswith("vidprep")}
    # Callers never name these two: they stand for an open source, and for any Arrow table or DataFrame.
    assert {each.__name__ for each in found if each not in PUBLIC.values()} <= {"ByteSource", "ArrowStream"}
    assert api.Remedy in found


def test_a_commands_options_are_its_functions_keywords():
    """docs/api.md lists the exceptions."""
    only_flags = {
        "--json",
        "--quiet",
        "--print0",
        "--null",
        "--good",
        "--all",
        "--column",
        "--manifest-format",
        "--show-manifest",
    }
    for name, command in typer.main.get_command(app).commands.items():
        if name not in ("profiles", "gpus"):
            flags = {each.opts[0] for each in command.params if each.opts[0].startswith("--")} - only_flags
            keywords = {"overrides" if each == "--set" else each[2:].replace("-", "_") for each in flags}
            assert keywords - arguments_of(getattr(api, name.replace("-", "_"))).keys() == set(), name
