"""What follows from an index's references, worked out for all frames in one sweep."""

from collections.abc import Collection

from vidprep.index.base import CODED, CONTINUED, LEADING, NO_FRAME, Costs, Index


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


def forward_costs(index: Index) -> Costs:
    """The pictures for a frame, for a reader that decodes everything from the keyframe."""
    most = total = in_gop = in_previous_gop = 0
    for position in range(index.info.picture_count):
        picture = index.picture(position)
        if picture.keyframe_position == position:
            in_previous_gop, in_gop = in_gop, 0
        in_gop += bool(picture.flags & CODED)
        if picture.frame_number != NO_FRAME:
            count = in_gop + bool(picture.flags & CONTINUED)
            count += in_previous_gop if picture.flags & LEADING else 0
            most, total = max(most, count), total + count
    return Costs(most, total / index.info.frame_count)
