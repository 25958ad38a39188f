"""Lists what programs can rely on: names, arguments, members, flags and JSON fields.

`released.txt` is this module's output for commit 901c3df, with each `**options` spelt out.
"""

import contextlib
import dataclasses
import importlib
import inspect
import json
import shlex

import typer.main
from typer.testing import CliRunner

from tests.clips import make_clip
from vidprep.cli.app import app

PUBLIC_MODULES = ("vidprep", "vidprep.api", "vidprep.torch", "vidprep.compat")
_JSON_RUNS = (
    "check raw",
    "transcode raw -o out --segment 8f",
    "index out",
    "extract raw --uniform 1",
    "pack raw",
    "tradeoff raw -p train-all-intra --quality profile --segments 1 --budget 1m",
    "diagnose raw --seconds 0.01 --workers 0 --step-ms 5000 --gpu none",
    "recommend --gpu H100",
    "dali-list raw",
    "profiles train-compact",
    "gpus H100",
)


def public_objects():
    for module in map(importlib.import_module, PUBLIC_MODULES):
        yield from ((f"{module.__name__}.{name}", getattr(module, name)) for name in module.__all__)


def members_of(kind):
    """Those that vidprep defines, and not those of torch's or pydantic's base classes."""
    ours = [each for each in kind.__mro__ if each.__module__.startswith("vidprep")]
    names = {name for each in ours for name in (*vars(each), *inspect.get_annotations(each))}
    return sorted(name for name in names if not name.startswith(("_", "model_")))


def python_surface():
    found = {}
    for name, value in public_objects():
        found[name] = _arguments(value) if inspect.isfunction(value) else set()
        if inspect.isclass(value):
            found[name] = set(members_of(value))
            is_made_by_users = not dataclasses.is_dataclass(value) and not issubclass(value, Exception)
            for member in [*members_of(value), *["__init__"] * is_made_by_users]:
                if inspect.isfunction(method := getattr(value, member, None)):
                    found[f"{name}.{member}"] = _arguments(method)
    return found


def flags():
    commands = typer.main.get_command(app).commands
    return {
        f"flags.{name}": {
            flag for each in command.params for flag in (*each.opts, *each.secondary_opts) if flag[0] == "-"
        }
        for name, command in commands.items()
    }


def json_fields(folder):
    make_clip(folder / "raw" / "dog" / "a.mp4", frames=8)
    found = {}
    with contextlib.chdir(folder):
        for line in _JSON_RUNS:
            done = CliRunner().invoke(app, [*shlex.split(line), "--json"], catch_exceptions=False)
            assert done.exit_code == 0, done.output
            found[f"json.{line.split()[0]}"] = set(_key_paths(json.loads(done.stdout.splitlines()[0])))
    return found


def _arguments(function):
    """As `name`, with `name@position` if it can be given by position and `name=` if it can be left out."""
    found = set(getattr(function, "aliases", ()))
    found |= {f"{each}=" for each in found}
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind == each.POSITIONAL_OR_KEYWORD:
            found.add(f"{each.name}@{position}")
        if each.kind != each.VAR_KEYWORD:
            found |= {each.name, each.name + "=" * (each.default is not each.empty)}
    return found


def _key_paths(value, prefix=""):
    if isinstance(value, list):
        for each in value:
            yield from _key_paths(each, prefix)
    elif isinstance(value, dict):
        for key, each in value.items():
            yield prefix + key
            yield from _key_paths(each, f"{prefix}{key}.")
