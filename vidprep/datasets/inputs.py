"""Turns files, folders, URLs and lists into videos, each with its place in a mirrored tree."""

import contextlib
import dataclasses
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import TypeAlias

from vidprep.datasets.inventory import Inventory
from vidprep.datasets.items import Input as Input
from vidprep.datasets.items import Item as Item
from vidprep.datasets.manifests import Manifest, read_lists
from vidprep.errors import VidprepWarning
from vidprep.storage.database import scratch_errors
from vidprep.storage.locations import location_of
from vidprep.storage.source import StrPath

Paths: TypeAlias = StrPath | Iterable[StrPath]
#: Users' manifests, by path, or as `read_lists` gives them when they need options.
Manifests: TypeAlias = StrPath | Iterable[StrPath | Manifest]

_MAX_SUGGESTED_PATHS = 4


def find_inputs(paths: Paths, root: StrPath | None = None, manifest: Manifests = ()) -> list[Input]:
    return inputs_of(find_items(paths, open_lists(manifest, root), root))


def inputs_of(requests: Iterable[Item]) -> list[Input]:
    """Each video once."""
    return list(dict.fromkeys(each.input for each in requests))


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
        read_lists(paths, root=root) if paths else []
    )
    for text in (text for listing in listings for text in listing.warnings):
        warnings.warn(text, VidprepWarning, stacklevel=3)
    return [dataclasses.replace(each, warnings=[]) for each in listings]  # so that each is given once


def find_items(
    paths: Paths,
    listings: Sequence[Manifest],
    root: StrPath | None,
    exclude: StrPath | None = None,
    *,
    with_sizes: bool = True,
) -> list[Item]:
    """In the order named, folders sorted, and then the rows of the lists.

    The tree starts at `root`, or else at the deepest folder that holds all the paths. The folder `exclude`
    is not searched. A file that does not exist is kept, so that it fails alone and by name.
    All are in memory, which `open_items` avoids. Without `with_sizes`, objects that are named one by one
    cost no request and have the size 0.
    """
    with scratch_errors(), contextlib.closing(Inventory()) as inventory:
        inventory.search(each_path(paths), listings, root, exclude)
        inputs = enumerate(inventory.items(with_sizes=with_sizes))
        items = [item for each in inputs for item in inventory.items_of(*each)]
    return sorted(items, key=lambda item: item.place)
