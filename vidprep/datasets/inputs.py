"""The forms in which the API takes inputs and manifests."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import TypeAlias

from vidprep.datasets.manifests import Manifest, read_manifests
from vidprep.errors import warn
from vidprep.storage.locations import StrPath, location_of
from vidprep.text import count_text

Paths: TypeAlias = StrPath | Iterable[StrPath]
#: Users' manifests, by path, or as `read_manifests` gives them when they need options.
Manifests: TypeAlias = StrPath | Iterable[StrPath | Manifest]

_MAX_SUGGESTED_PATHS = 4
_MAX_LISTED_FAULTS = 100


def each_path(paths: Paths) -> Iterator[StrPath]:
    return iter([paths] if isinstance(paths, str | os.PathLike) else paths)


def as_paths(paths: Paths) -> list[str]:
    return [location_of(each) for each in each_path(paths)]


def input_arguments(paths: Sequence[str], manifests: Sequence[Manifest]) -> list[str]:
    """How a suggested command names these inputs."""
    named = [f"./{each}" if each.startswith("-") else str(location_of(each)) for each in paths]
    options = dict.fromkeys(pair for each in manifests for pair in each.arguments)
    return [*(named if len(named) <= _MAX_SUGGESTED_PATHS else ["INPUT..."]), *chain.from_iterable(options)]


def open_manifests(given: Manifests, root: StrPath | None) -> list[Manifest]:
    """Reads those that are paths, and gives each one's warnings, once however often it is opened."""
    named = [given] if isinstance(given, str | os.PathLike | Manifest) else list(given)
    paths = [each for each in named if not isinstance(each, Manifest)]
    manifests = [each for each in named if isinstance(each, Manifest)]
    manifests += read_manifests(paths, root=root) if paths else []
    for text in (text for each in manifests for text in each.warnings):
        warn(text, stacklevel=3)
    for each in manifests:
        if each.faults.found and not each.is_opened:
            _warn_of_faults(each)
    return [dataclasses.replace(each, warnings=[], is_opened=True) for each in manifests]


def _warn_of_faults(manifest: Manifest) -> None:
    faults = manifest.faults
    lines, (_, first) = sorted({each.line for each in faults.found}), next(faults.errors())
    listed = ", ".join(map(str, lines[:_MAX_LISTED_FAULTS])) + (
        ", ..." if len(lines) > _MAX_LISTED_FAULTS else ""
    )
    warn(
        f"{count_text(len(faults.found), 'row')} left out for a fault ({faults.unit} {listed}). "
        f"The first: {first.cause}",
        f"{first.remedy}. A command's --show-manifest gives the cause of each",
        path=manifest.path,
        stacklevel=4,
    )
