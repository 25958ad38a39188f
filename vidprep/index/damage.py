"""Which frames an index's damaged pictures spoil, worked out for all frames in one sweep."""

from collections.abc import Collection

from vidprep.index.base import CONTINUED, DAMAGED, LEADING, NO_FRAME, Index


def damaged_positions(index: Index) -> set[int]:
    return {each for each in range(index.info.picture_count) if index.picture(each).flags & DAMAGED}


def damaged_frames(index: Index) -> set[int]:
    return dependent_frames(index, damaged_positions(index))


def dependent_frames(index: Index, positions: Collection[int]) -> set[int]:
    """The frames that these pictures spoil. Only leading pictures really use leading pictures."""
    within: set[int] = set()  # reached from them inside one GOP
    across: set[int] = set()  # or from the GOP before, which matters only to leading pictures
    frames = set()
    for position in range(max(0, min(positions) - 1), index.info.picture_count) if positions else ():
        picture = index.picture(position)
        own = [each for each in picture.references if each >= picture.keyframe_position]
        is_seed, is_leading = position in positions, picture.flags & LEADING
        if not is_leading and (is_seed or not within.isdisjoint(own)):
            within.add(position)
        if is_seed or not (within.isdisjoint(picture.references) and across.isdisjoint(own)):
            across.add(position)
        is_reached = position in (across if is_leading else within)
        if is_reached or (picture.flags & CONTINUED and position + 1 in positions):
            frames.add(picture.frame_number)
    return frames - {NO_FRAME}
