"""What follows from an index's references, worked out for all frames in one sweep."""

from vidprep.index.base import CODED, CONTINUED, LEADING, NO_FRAME, Costs, Index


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
