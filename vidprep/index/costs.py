"""How many pictures each frame of a video needs, counted for all frames in one sweep."""

from collections.abc import Iterator

from vidprep.index.base import CODED, CONTINUED, LEADING, NO_FRAME, Costs, Index, Picture


def measure_costs(index: Index) -> Costs:
    counts = list(picture_counts(index).values())
    return Costs(max(counts), sum(counts) / len(counts))


def picture_counts(index: Index) -> dict[int, int]:
    """By frame number."""
    counts: dict[int, int] = {}
    previous: list[Picture] = []
    for gop in _gops(index):
        counts.update(_count_from_keyframe(gop))
        if leading := {each.frame_number for each in gop if each.flags & LEADING}:
            counts.update(
                (number, count) for number, count in _count_from_keyframe(previous + gop) if number in leading
            )
        previous = gop
    return counts


def _gops(index: Index) -> Iterator[list[Picture]]:
    gop: list[Picture] = []
    for position in range(index.info.picture_count):
        picture = index.picture(position)
        if gop and picture.keyframe_position == position:
            yield gop
            gop = []
        gop.append(picture)
    yield gop


def _count_from_keyframe(pictures: list[Picture]) -> Iterator[tuple[int, int]]:
    first = pictures[0].keyframe_position
    last_use = {
        each: position for position, picture in enumerate(pictures, first) for each in picture.references
    }
    needed: dict[int, int] = {}  # a bit for each coded picture; dropped after its last use, for endless GOPs
    for position, picture in enumerate(pictures, first):
        mask = bool(picture.flags & CODED) << (position - first)
        for each in picture.references:
            mask |= needed.pop(each, 0) if last_use[each] == position else needed.get(each, 0)
        if position in last_use:
            needed[position] = mask
        if picture.frame_number != NO_FRAME:
            yield picture.frame_number, mask.bit_count() + bool(picture.flags & CONTINUED)
