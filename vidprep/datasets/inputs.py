"""The forms in which the API takes inputs and manifests."""

import dataclasses
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import TypeAlias

from vidprep.datasets.items import Input as Input
from vidprep.datasets.items import Item as Item
from vidprep.datasets.manifests import Manifest, read_manifests
from vidprep.errors import VidprepWarning
from vidprep.storage.locations import location_of
from vidprep.storage.source import StrPath

Paths: TypeAlias = StrPath | Iterable[StrPath]
#: Users' manifests, by path, or as `read_manifests` gives them when they need options.
Manifests: TypeAlias = StrPath | Iterable[StrPath | Manifest]

_MAX_SUGGESTED_PATHS = 4


def each_path(paths: Paths) -> Iterator[StrPath]:
    return iter([paths] if isinstance(paths, str | os.PathLike) else paths)


def as_paths(paths: Paths) -> list[str]:
    return [location_of(each) for each in each_path(paths)]


def input_arguments(paths: Sequence[str], listings: Sequence[Manifest]) -> list[str]:
    """How a suggested command names these inputs."""
    named = [f"./{each}" if each.startswith("-") else str(location_of(each)) for each in paths]
    options = dict.fromkeys(pair for each in listings for pair in each.arguments)
    return [*(named if len(named) <= _MAX_SUGGESTED_PATHS else ["INPUT..."]), *chain.from_iterable(options)]


def open_lists(manifest: Manifests, root: StrPath | None) -> list[Manifest]:
    named = [manifest] if isinstance(manifest, str | os.PathLike) else list(manifest)
    paths = [each for each in named if not isinstance(each, Manifest)]
    listings = [each for each in named if isinstance(each, Manifest)] + (
        read_manifests(paths, root=root) if paths else []
    )
    for text in (text for listing in listings for text in listing.warnings):
        warnings.warn(text, VidprepWarning, stacklevel=3)
    return [dataclasses.replace(each, warnings=[]) for each in listings]  # so that each is given once
