"""The classes and subsets that a video is in."""

import enum
import functools
import os
from collections import Counter
from dataclasses import dataclass
from typing import Any

from vidprep.commands.check.findings import Finding, finding
from vidprep.datasets.items import Item, Job
from vidprep.datasets.manifests.names import subset_in
from vidprep.shards.samples import PackedVideo


@dataclass(frozen=True, slots=True)
class ItemGroup:
    """A video's items with one subset and label: the video itself, or rows of a manifest."""

    subset: str | None  # such as "train", or None
    labels: tuple[str, ...]  # several for a row with a list of classes
    count: int  # how many items


class Use(enum.IntEnum):
    """Of identical files, the one with the lowest is kept: a benchmark must stay whole."""

    TEST = 0
    VALIDATION = 1
    TRAINING = 2  # or unknown


_TRAINING = ("train", "training")
_USES = {
    **dict.fromkeys(("test", "testing"), Use.TEST),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev", "eval"), Use.VALIDATION),
}


def items_of(job: Job) -> list[Item]:
    """A video that is both named and in a manifest counts as its rows."""
    listed = [each for each in job.items if each.is_listed]
    return [each for each in listed if each.row] or listed


def groups_of(job: Job) -> tuple[ItemGroup, ...]:
    path = job.input.path
    labels = [path.labels] if isinstance(path, PackedVideo) else [each.labels for each in items_of(job)]
    counts = Counter((_names(each.get("subset")), _names(each.get("label"))) for each in labels)
    return tuple(ItemGroup(subset[0] if subset else None, names, n) for (subset, names), n in counts.items())


def use_of(job: Job) -> Use:
    """Where no subset is stated, a folder such as `videos_val` tells."""
    subsets = [_kind(each.subset) for each in groups_of(job) if each.subset]
    folders = os.path.dirname(job.input.name).split("/")
    subsets = subsets or [each for each in map(_kind, folders) if each][:1]
    return min((_USES.get(each, Use.TRAINING) for each in subsets), default=Use.TRAINING)


def judge_subsets(job: Job) -> list[Finding]:
    """Different clips of one video may well be in different subsets."""
    rows = [(row.span, _kind(str(row.subset))) for each in job.items if (row := each.row) and row.subset]
    trained = {span for span, subset in rows if subset in _TRAINING}
    held_out = next((subset for span, subset in rows if subset in _USES and span in trained), None)
    return (
        [finding("subset-overlap", f"it is listed both for training and in {held_out}")] if held_out else []
    )


@functools.lru_cache(maxsize=1024)
def _kind(name: str) -> str:
    return subset_in(name) or ""


def _names(value: Any) -> tuple[str, ...]:
    values = value if isinstance(value, list | tuple) else [value]
    return tuple(str(each) for each in values if each not in (None, ""))
