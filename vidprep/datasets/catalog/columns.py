"""Gives every row the same keys with the same types, so that any DataLoader can batch them."""

import json
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from vidprep.datasets.manifests.manifest import Fields
from vidprep.errors import UsageError, suggest
from vidprep.shards.kinds import MISSING as MISSING
from vidprep.shards.kinds import is_number, is_plain_number, is_whole
from vidprep.shards.kinds import kind_of as kind_of

NO_LABEL = -1


def with_typed_labels(rows: Sequence[Fields]) -> bool:
    """Folders called 0 to 10 give the labels that a CSV column of those would, not their places as text.

    Returns whether the labels are such numbers.
    """
    are_numbers = all(is_plain_number(row["label"]) for row in rows if row.get("label") not in (None, ""))
    for row in rows:
        type_label(row, are_numbers)
    return are_numbers


def type_label(row: Fields, as_number: bool) -> None:
    if row.get("label") == "":
        row["label"] = None
    elif as_number and row.get("label") is not None:
        row["label"] = int(row["label"])


def find_classes(labels: Iterable[Any]) -> list[str]:
    """The names of the classes, sorted. Labels that are numbers already, or lists, have none."""
    given = [each for each in labels if each is not None]
    if all(map(is_number, given)) or any(isinstance(each, list | dict) for each in given):
        return []
    return sorted(set(map(str, given)))


def with_class_numbers(rows: Sequence[Fields], classes: Sequence[str]) -> dict[str, int] | None:
    """Returns what `number_label` needs to do the same to a further row; None if labels stay as they are."""
    numbers = {name: number for number, name in enumerate(classes)}
    are_whole = all(is_whole(row.get("label")) for row in rows if row.get("label") is not None)
    if not (classes or (are_whole and any("label" in row for row in rows))):
        return None
    for row in rows:
        number_label(row, numbers)
    return numbers


def number_label(row: Fields, numbers: Mapping[str, int]) -> None:
    label = row.get("label")
    if label is None:
        row["label"] = NO_LABEL
    elif numbers and str(label) not in numbers:
        raise UsageError(
            f"the label '{label}' is not among classes=", suggest(str(label), list(numbers)[:50])
        )
    elif numbers:
        row["label"], row["label_name"] = numbers[str(label)], str(label)


def kinds_of(cells: Sequence[Any]) -> set[str]:
    """Only whole numbers and lists have a kind that their type does not tell."""
    types = set(map(type, cells))
    if types == {int}:
        cells = [min(cells), max(cells)]
    elif types.isdisjoint({int, list}):
        cells = [next(cell for cell in cells if type(cell) is each) for each in types]
    return set(map(kind_of, cells))


def kinds_in(rows: Sequence[Fields]) -> dict[str, set[str]]:
    keys = dict.fromkeys(key for row in rows for key in row)
    return {key: kinds_of([row.get(key) for row in rows]) for key in keys}


def column_types(parts: Sequence[Mapping[str, Collection[str]]]) -> dict[str, str]:
    """For a dataset made of these parts, each given as the kinds of value in its columns."""
    keys = dict.fromkeys(key for part in parts for key in part)
    return {key: _type_of({kind for part in parts for kind in part.get(key, [MISSING])}) for key in keys}


def batchable(row: Fields, types: Mapping[str, str]) -> Fields:
    return {key: _converted(row.get(key), its_type) for key, its_type in types.items()}


def _type_of(kinds: set[str]) -> str:
    if kinds <= {"whole", "long"} or kinds == {"bool"}:
        return "same"
    if kinds != {MISSING} and kinds <= {"whole", "float", MISSING}:
        return "float"
    lengths = {each.partition(":")[2] for each in kinds}
    if len(lengths) == 1 and "" not in lengths:
        return "int64" if all(each.startswith("wholes") for each in kinds) else "float64"
    return "text"


def _converted(value: Any, its_type: str) -> Any:
    if its_type == "text":
        return "" if value is None else value if isinstance(value, str) else json.dumps(value)
    if its_type == "float":
        return math.nan if value is None else float(value)
    return value if its_type == "same" else np.array(value, its_type)
