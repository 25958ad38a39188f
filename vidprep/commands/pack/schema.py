"""Gives the labels of all samples one schema.

Hugging Face datasets takes its schema from five samples, and fails at the first that differs from it.
A null there fixes a column's type for good, so none is written.
"""

import json
from collections.abc import Iterable
from typing import Any, Literal, TypeAlias

from vidprep.datasets.catalog.columns import NO_LABEL
from vidprep.datasets.manifests.manifest import Fields

Treatment: TypeAlias = Literal["keep", "float", "class", "text"]
Schema: TypeAlias = dict[str, Treatment]

_MOST_EXACT_IN_A_FLOAT = 2**53
_UNFIT = "unfit"


def schema_of(rows: Iterable[Fields]) -> Schema:
    kinds: dict[str, set[str]] = {}
    filled: dict[str, int] = {}
    count = 0
    for row in rows:
        count += 1
        for column, value in row.items():
            seen = kinds.setdefault(column, set())
            filled[column] = filled.get(column, 0) + (value is not None)
            if value is not None and len(seen) < 3:  # three kinds make it text anyway
                seen.add(_kind(value))
    return {column: _treatment(column, kinds[column], filled[column] == count) for column in sorted(kinds)}


def conformed(labels: Fields, schema: Schema) -> Fields:
    return {column: _converted(labels.get(column), treatment) for column, treatment in schema.items()}


def _kind(value: Any) -> str:
    if isinstance(value, list):
        kinds = set(map(_kind, value))
        kinds = {"float"} if kinds == {"int", "float"} else kinds
        return f"[{kinds.pop()}]" if len(kinds) == 1 else _UNFIT
    if isinstance(value, dict):
        return repr(sorted((key, _kind(each)) for key, each in value.items())) if value else _UNFIT
    if type(value) is int and abs(value) > _MOST_EXACT_IN_A_FLOAT:
        return "long" if abs(value) < 2**63 else _UNFIT
    return _UNFIT if value is None else type(value).__name__


def _treatment(column: str, kinds: set[str], is_full: bool) -> Treatment:
    if column == "label" and kinds == {"int"} and not is_full:
        return "class"
    if not is_full or any(_UNFIT in each for each in kinds):
        return "text"
    if len(kinds) == 1 or kinds == {"int", "long"}:
        return "keep"
    is_numbers = len(kinds) == 2 and {each.strip("[]") for each in kinds} == {"int", "float"}
    return "float" if is_numbers and len({each.count("[") for each in kinds}) == 1 else "text"


def _converted(value: Any, treatment: Treatment) -> Any:
    if treatment == "text":
        return "" if value is None else value if isinstance(value, str) else json.dumps(value)
    if treatment == "float":
        return [_converted(each, treatment) for each in value] if isinstance(value, list) else float(value)
    return NO_LABEL if treatment == "class" and value is None else value
