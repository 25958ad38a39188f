"""What a dataset must know of all labels before it reads any: their classes, and each column's type."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from vidprep.shards.kinds import MISSING, is_plain_number, kind_of

MOST_LISTED_NUMBERS = 1 << 16  # labels that are measurements could all differ


@dataclass(slots=True)
class _Subset:
    number: int
    samples: int = 0
    classes: set[int] = field(default_factory=set)
    kinds: dict[str, set[str]] = field(default_factory=dict)
    filled: Counter[str] = field(default_factory=Counter)


class Summary:
    def __init__(self) -> None:
        self._subsets: dict[str | None, _Subset] = {}
        self._classes: dict[str, int] = {}  # by the label as JSON, from 1
        self._examples: dict[tuple[str, bool], int] = {}

    def add(self, labels: Mapping[str, Any]) -> tuple[int, int]:
        """The sample's subset and class, as numbers. Class 0 is no label, or one that is not listed."""
        name = str(labels["subset"]).lower() if "subset" in labels else None
        subset = self._subsets.get(name) or self._subsets.setdefault(name, _Subset(len(self._subsets)))
        subset.samples += 1
        for key, value in labels.items():
            subset.kinds.setdefault(key, set()).add(kind_of(value))
            subset.filled[key] += 1
        if "label" not in labels:
            return subset.number, 0
        own, example = self._class_of(labels["label"])
        subset.classes.add(own or example)
        return subset.number, own

    def as_json(self) -> dict[str, Any]:
        subsets = [
            {
                "name": name,
                "samples": each.samples,
                "classes": sorted(each.classes),
                "columns": {
                    key: sorted(kinds | {MISSING} if each.filled[key] < each.samples else kinds)
                    for key, kinds in each.kinds.items()
                },
            }
            for name, each in self._subsets.items()
        ]
        return {"labels": [json.loads(each) for each in self._classes], "subsets": subsets}

    def _class_of(self, label: Any) -> tuple[int, int]:
        """Its own number if it is listed, and that of a listed label of its kind."""
        text, kind = json.dumps(label), (kind_of(label), is_plain_number(label))
        is_name = kind == ("text", False)
        has_room = len(self._classes) < MOST_LISTED_NUMBERS and not isinstance(label, list | dict)
        if is_name or has_room or kind not in self._examples:
            self._examples.setdefault(kind, self._classes.setdefault(text, len(self._classes) + 1))
        return self._classes.get(text, 0), self._examples[kind]
