"""Joins the rows that show one scene from several cameras."""

import os

from vidprep.datasets.catalog.rows import Row
from vidprep.datasets.naming import whole_name
from vidprep.errors import UsageError, suggest


def by_camera(rows: list[Row], key: str) -> list[list[Row]]:
    """Within a group, the order of the paths is that of the cameras."""
    by_path = {"folder": os.path.dirname, "name": os.path.basename}
    groups: dict[object, list[Row]] = {}
    videos: dict[object, set[str]] = {}
    for row in rows:
        if key in by_path:
            name = by_path[key](row.path)
        elif row.labels.get(key) in (None, ""):
            choices = suggest(key, [*by_path, *row.labels])
            raise UsageError(f"its row has no '{key}' to group cameras by", choices, path=row.path)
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
            "or clips of the same frames",
            "give them those, or use the whole videos",
        )
    for group in found:
        if len({row.path for row in group}) < len(most):
            raise UsageError(
                f"it is one of {len({row.path for row in group})} cameras by cameras='{key}', where "
                f"{most[0].path} is one of {len(most)}",
                "give every group as many",
                path=group[0].path,
            )
    return found
