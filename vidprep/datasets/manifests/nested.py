"""The paths in a cell: one, a list of them, or those under some key of nested objects, as in a chat."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

_NESTING = frozenset({dict, list})
_DEEPEST = 100  # far above real use, and far below what would overflow the stack


def paths_in(value: Any, key: str | None) -> list[str]:
    """A `key` of None stands for the cell itself."""
    if isinstance(value, str):
        return [value] if key is None and value.strip() else []
    if isinstance(value, list):
        return [path for each in value for path in paths_in(each, key)]
    if isinstance(value, dict) and key is not None:
        return [path for name, each in value.items() for path in paths_in(each, None if name == key else key)]
    return [str(value)] if key is None and _is_path(value) else []


def with_paths(value: Any, key: str | None, paths: Iterator[str]) -> Any:
    """A copy in which the next of `paths` replaces each of `paths_in`."""
    if isinstance(value, list):
        return [with_paths(each, key, paths) for each in value]
    if isinstance(value, dict) and key is not None:
        return {name: with_paths(each, None if name == key else key, paths) for name, each in value.items()}
    return next(paths) if key is None and _is_path(value) else value


def keys_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from map(str, value)
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            yield from keys_in(each)


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(_DEEPEST):
        inner = list(chain.from_iterable([each.values() if type(each) is dict else each for each in level]))
        if _NESTING.isdisjoint(map(type, inner)):
            return False
        level = [each for each in inner if type(each) in _NESTING]
    return True


def _is_path(value: object) -> bool:
    return bool(value.strip()) if isinstance(value, str) else type(value) is int  # ids can be numbers
