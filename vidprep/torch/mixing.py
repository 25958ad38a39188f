"""Makes the samples of several VideoDatasets fit in one batch, and warns where the datasets clash."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from vidprep.datasets.catalog import columns
from vidprep.errors import UsageError, warn
from vidprep.torch.collating import collate, is_sample
from vidprep.torch.dataset import VideoDataset, video_behind
from vidprep.torch.samples import AUDIO_KEYS, RENAMED_KEYS
from vidprep.torch.seeded import Item, overrides_reading
from vidprep.torch.wrappers import ItemMap, parts_of

# A kind of value that gives a column each type.
_KINDS = {"same": "whole", "float": "float", "text": "text", "int64": "wholes:1", "float64": "numbers:1"}


def collate_for(dataset: Any) -> Callable[[Sequence[Item]], Any]:
    """Gives every batch all the datasets' columns, unless the user's own code makes the samples."""
    own = [_column_types(each) for each in parts_of(dataset)]
    if all(each == own[0] for each in own) or not all(map(_is_unaltered, ItemMap(dataset).leaves)):
        return collate
    has_audio = any(each._audio for each in parts_of(dataset))
    for key in RENAMED_KEYS + (AUDIO_KEYS if has_audio else ()):
        if len({key in each for each in own}) > 1:
            raise UsageError(
                f"only some of the datasets have a column '{key}', and in the others' samples that key is "
                "the dataset's own",
                "rename the column",
            )
    kinds = [{key: [_KINDS[name]] for key, name in each.items()} for each in own]
    if any("label" in each for each in kinds):
        kinds = [{"label": ["whole"]} | each for each in kinds]  # a missing label is -1, which is an integer
    types = columns.column_types(kinds)
    differing = {key: name for key, name in types.items() if any(each.get(key) != name for each in own)}
    return functools.partial(_collate_as, differing)


def warn_of_clashes(parts: Sequence[VideoDataset]) -> None:
    """Not errors, since pretraining mixes datasets and ignores their labels."""
    if len(parts) == 1:
        return
    if clash := _class_clash([each.classes for each in parts if "label" in _column_types(each)]):
        warn(
            clash,
            "if you use the labels, give each dataset the same classes=, with all their names",
            stacklevel=3,
        )
    training = [_fingerprint(each) for each in parts if each.train and len(each)]
    if len(set(training)) < len(training):
        warn(
            "two of the datasets have the same videos, options and seed, so they give the same samples",
            "give each its own seed=, or name one dataset twice",
            stacklevel=3,
        )


def _class_clash(class_lists: Sequence[Sequence[str]]) -> str | None:
    longest = max(class_lists, key=len, default=())
    for classes in class_lists:
        if longest and not classes:
            return "one dataset numbers its class names, and another's labels are no class names"
        for number, (name, other) in enumerate(zip(longest, classes, strict=False)):
            if name != other:
                return f"label {number} is '{name}' in one dataset and '{other}' in another"
    return None


def _fingerprint(dataset: VideoDataset) -> str:
    """The first and last items stand for all."""
    ends = [(video_behind(dataset, each), dataset._catalog[each][0].span) for each in (0, len(dataset) - 1)]
    options = type(dataset), dataset._buckets.recipes, dataset.transform, dataset.seed, dataset.epoch
    return repr((len(dataset), ends, options))


def _is_unaltered(dataset: Any) -> bool:
    return isinstance(dataset, VideoDataset) and not overrides_reading(dataset)


def _column_types(dataset: VideoDataset) -> Mapping[str, str]:
    return dataset._catalog.column_types


def _collate_as(types: Mapping[str, str], items: Sequence[Item]) -> Any:
    return collate([each | _retyped(each, types) if is_sample(each) else each for each in items])


def _retyped(sample: Item, types: Mapping[str, str]) -> Item:
    row = {key: _plain(sample.get(key)) for key in types}
    if types.get("label") == "same":
        row["label"] = sample.get("label", columns.NO_LABEL)
    for key, value in row.items():
        if types[key] == "float" and columns.kind_of(value) == "long":
            raise UsageError(
                f"its {key} of {value} would be rounded, as another dataset lacks that column or has "
                "fractions in it",
                "give all datasets whole numbers there, or text",
                path=sample["path"],
            )
    return columns.batchable(row, types)


def _plain(value: Any) -> Any:
    """As it was in its manifest."""
    if isinstance(value, torch.Tensor):
        return value.tolist()
    return None if isinstance(value, float) and math.isnan(value) else value
