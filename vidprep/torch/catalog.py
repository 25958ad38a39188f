"""The rows of a dataset: which videos, which part of each, and their labels."""

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from vidprep.batch.catalog.columns import batchable, column_types, kinds_in, with_class_numbers
from vidprep.batch.catalog.rows import Row, Sources, read_rows
from vidprep.batch.lists import Span
from vidprep.batch.lists.model import Fields
from vidprep.batch.naming import whole_name
from vidprep.errors import UsageError, suggest
from vidprep.storage.source import StrPath
from vidprep.torch.packed import PackedList


class Entry(NamedTuple):
    video_numbers: tuple[int, ...]  # one for each camera, as places in `Catalog.paths`
    span: Span | None
    labels: Fields


class Catalog:
    def __init__(
        self,
        sources: Sources,
        root: StrPath | None,
        subset: str | Iterable[str] | None,
        classes: Sequence[str] | None,
        cameras: str | None,
    ) -> None:
        rows, self.classes = read_rows(sources, root, subset, classes)
        groups = [[row] for row in rows] if cameras is None else _by_camera(rows, cameras)
        labels = [group[0].labels for group in groups]
        with_class_numbers(labels, self.classes)
        types = column_types([kinds_in(labels)])
        numbers = {path: number for number, path in enumerate(dict.fromkeys(row.path for row in rows))}
        self.paths: Sequence[str] = PackedList(numbers)
        self.entries: Sequence[Entry] = PackedList(
            Entry(tuple(numbers[row.path] for row in group), group[0].span, batchable(own, types))
            for group, own in zip(groups, labels, strict=True)
        )


def _by_camera(rows: list[Row], key: str) -> list[list[Row]]:
    """Within a group, the order of the paths is that of the cameras."""
    by_path = {"folder": os.path.dirname, "name": os.path.basename}
    groups: dict[object, list[Row]] = {}
    videos: dict[object, set[str]] = {}
    for row in rows:
        if key in by_path:
            name = by_path[key](row.path)
        elif row.labels.get(key) in (None, ""):
            choices = suggest(key, [*by_path, *row.labels])
            raise UsageError(f"{row.path}: its row has no '{key}' to group cameras by; {choices}")
        else:
            name = str(row.labels[key])
        # The clips that `transcode` cut from one video are not its cameras. Their names end in their frames.
        whole = whole_name(row.path)
        part = row.span or (whole and os.path.splitext(row.path)[0].rpartition("_")[2])
        groups.setdefault((name, part, row.labels.get("subset")), []).append(row)
        videos.setdefault((name, row.labels.get("subset")), set()).add(whole or row.path)
    found = [sorted(group, key=lambda row: row.path) for group in groups.values()]
    most = max(found, key=len)
    if len(most) == 1 and len(apart := max(videos.values(), key=len)) > 1:
        raise UsageError(
            f"{min(apart)} and {max(apart)}: cameras='{key}' joins only rows with the same start and end, "
            "or clips of the same frames; give them those, or use the whole videos"
        )
    for group in found:
        if len({row.path for row in group}) < len(most):
            raise UsageError(
                f"{group[0].path}: it is one of {len({row.path for row in group})} cameras by "
                f"cameras='{key}', where {most[0].path} is one of {len(most)}; give every group as many"
            )
    return found
