"""Decides which pictures a set of frames needs. Nothing here reads a video or decodes."""

from collections.abc import Container, Iterable
from typing import NamedTuple

from vidprep.index.base import CODED, CONTINUED, LEADING, REFERENCED, Index

_MAX_SKIPPED_PICTURES = 7  # between runs that are joined; each costs an index lookup


class Run(NamedTuple):
    """Frames that one pass of a decoder gives, with no reset in between."""

    root: int  # the position of the keyframe at which that pass starts
    targets: dict[int, int]  # frame number -> position


class Cost(NamedTuple):
    """What a read decodes and fetches, starting from nothing."""

    pictures: int  # that are decoded
    bytes: int  # of those pictures, compressed


def plan_runs(index: Index, frame_numbers: Iterable[int]) -> list[Run]:
    """Groups the frames so that no picture is needed by two runs. The runs are in stream order."""
    wanted = []
    for number in set(frame_numbers):
        position = index.frame(number).position
        wanted.append((root_of(index, position), position, number))
    runs: list[Run] = []
    end = -1
    for root, position, number in sorted(wanted):
        if root > end:
            runs.append(Run(root, {}))
        runs[-1].targets[number] = position
        end = max(end, position)
    return runs


def join_runs(index: Index, runs: Iterable[Run]) -> list[Run]:
    """Joins each run to the one before it where that saves a drain and a flush, and adds no picture."""
    joined: list[Run] = []
    end = -1
    for run in runs:
        if joined and _can_follow(index, joined[-1].root, end, run.root):
            joined[-1].targets.update(run.targets)
        else:
            joined.append(Run(run.root, dict(run.targets)))
        end = max(run.targets.values())
    return joined


def _can_follow(index: Index, root: int, end: int, next_root: int) -> bool:
    """The next GOP is proven to be closed, and only unreferenced pictures are skipped on the way to it."""
    if index.info.decoded or next_root - end - 1 > _MAX_SKIPPED_PICTURES:
        return False
    keyframe = index.picture(next_root)
    if keyframe.references or keyframe.parameters_id != index.picture(root).parameters_id:
        return False
    return not any(index.picture(each).flags & REFERENCED for each in range(end + 1, next_root))


def root_of(index: Index, position: int) -> int:
    picture = index.picture(position)
    if picture.flags & LEADING:
        return index.picture(picture.keyframe_position - 1).keyframe_position
    return picture.keyframe_position


def needed_positions(
    index: Index, root: int, targets: Iterable[int], known: Container[int] = ()
) -> list[int]:
    """The targets and all that they refer to, in decode order, less what is `known` with its references.

    References to before `root` are left out: only leading pictures depend on those, and whoever wants
    one of them has the keyframe before as the root.
    """
    pending = list(targets)
    pending += [each + 1 for each in pending if index.picture(each).flags & CONTINUED]
    needed = set()
    while pending:
        position = pending.pop()
        if position >= root and position not in needed and position not in known:
            needed.add(position)
            pending += index.picture(position).references
    return sorted(needed)


def dependencies(index: Index, position: int) -> list[int]:
    """The pictures whose damage would spoil this one, itself included."""
    root = root_of(index, position)
    # The leading pictures of the first GOP are fed only to keep the decoder's count.
    pictures = ((each, index.picture(each)) for each in needed_positions(index, root, [position]))
    return [
        each
        for each, picture in pictures
        if not (picture.flags & LEADING and picture.keyframe_position == root)
    ]


def cost_of(index: Index, frame_numbers: Iterable[int]) -> Cost:
    runs = plan_runs(index, frame_numbers)
    positions = [each for run in runs for each in needed_positions(index, run.root, run.targets.values())]
    pictures = [index.picture(each) for each in positions]
    return Cost(sum(bool(each.flags & CODED) for each in pictures), sum(each.size_bytes for each in pictures))
