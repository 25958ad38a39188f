"""The paths in a cell: one, a list of them, or those under some key of nested objects, as in a chat."""

from collections.abc import Collection, Iterator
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


def holders_in(value: Any, key: str) -> list[dict[str, Any]]:
    """For each of `paths_in`, the object that has it under `key`."""
    if isinstance(value, list):
        return [holder for each in value for holder in holders_in(each, key)]
    items = value.items() if isinstance(value, dict) else ()
    found = ([value] * len(paths_in(v, None)) if k == key else holders_in(v, key) for k, v in items)
    return list(chain.from_iterable(found))


def with_paths(value: Any, key: str | None, paths: Iterator[str], dropped: Collection[str] = ()) -> Any:
    """A copy in which the next of `paths` replaces each of `paths_in`, and `dropped` keys beside it go."""
    if isinstance(value, list):
        return [with_paths(each, key, paths, dropped) for each in value]
    if isinstance(value, dict) and key is not None:
        kept = (name for name in value if name not in dropped or key not in value)
        return {name: with_paths(value[name], None if name == key else key, paths, dropped) for name in kept}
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
