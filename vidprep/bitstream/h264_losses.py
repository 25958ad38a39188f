"""Finds the H.264 pictures that follow a lost reference picture.

A lost reference leaves a gap in frame_num (8.2.5.2). A lost IDR picture leaves none if frame_num had just
wrapped to 0, and is then known by the order counts, or by the number of references, starting again.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from vidprep.bitstream.h264_headers import B_SLICE, I_SLICE, P_SLICE, Slice, read_tail
from vidprep.bitstream.parser import Losses, Start

_COMPARED_PICTURES = 16


def find_losses(slices: Sequence[Slice], starts: Sequence[int]) -> Losses:
    losses = Losses(set(), set())
    edges = [0, *(each for each in range(1, min(len(starts), len(slices))) if starts[each]), len(slices)]
    previous: Sequence[Slice] = ()
    was_broken = False
    for first, end in pairwise(edges if slices else ()):
        gop = slices[first:end]
        keyframe, orphans = gop[0], list[int]()
        if keyframe.kind != I_SLICE:  # it begins an intra refresh, which mends the picture only by its end
            if was_broken or _follows_loss(keyframe):
                orphans += range(len(gop))
        elif first and starts[first] == Start.CLAIMED:  # later pictures may refer to those before it
            if _follows_loss(keyframe):
                orphans += range(1, len(gop))
        elif _follows_loss(keyframe) or _is_shown_before(keyframe, previous):
            losses.splices.add(first)
            orphans += (place for place in range(1, len(gop)) if _is_leading(gop[place], keyframe))
        inner = _orphans_within(gop)
        losses.orphans.update(first + place for place in orphans + inner)
        previous, was_broken = gop, bool(inner)
    return losses


def _follows_loss(picture: Slice) -> bool:
    return picture.follows_gap and not picture.sps.allows_gaps


def _is_shown_before(keyframe: Slice, previous: Sequence[Slice]) -> bool:
    order = keyframe.order
    return not keyframe.is_idr and order is not None and any(order < (each.order or 0) for each in previous)


def _is_leading(picture: Slice, keyframe: Slice) -> bool:
    if picture.order is None or keyframe.order is None:
        return picture.kind == B_SLICE
    return picture.kind == B_SLICE and picture.order < keyframe.order and not keyframe.is_idr


def _orphans_within(gop: Sequence[Slice]) -> list[int]:
    orphans: list[int] = []
    for place in [
        place for place, each in enumerate(gop) if place and (each.follows_gap or each.follows_wrap)
    ]:
        if gop[place].follows_wrap:
            is_lost = _order_restarts(gop, place) or _references_restart(gop, place)
        else:
            is_lost = _follows_loss(gop[place])
            if is_lost and _lacks_only_leading_pictures(gop, place):
                orphans += (each for each in range(place, len(gop)) if _is_leading(gop[each], gop[0]))
                continue
        if is_lost:
            return [*orphans, *range(place, len(gop))]
    return orphans


def _lacks_only_leading_pictures(gop: Sequence[Slice], place: int) -> bool:
    """A cut at an open GOP may drop them, and nothing that is shown after the keyframe refers to them."""
    keyframe = gop[0]
    if keyframe.is_idr or keyframe.order is None or not keyframe.sps.order_count_bits:
        return False
    # With fields, the keyframe's own second one comes first.
    if any(each.is_reference and (each.order or 0) > keyframe.order + 1 for each in gop[1:place]):
        return False
    later = sorted(order for each in gop if (order := each.order or 0) >= keyframe.order)
    steps = [b - a for a, b in pairwise(later)]
    if _is_leading(gop[place], keyframe):  # unless it belongs to a later keyframe, whose count began again
        return len({each.order for each in gop}) == len(gop)
    return gop[place].kind == P_SLICE and bool(steps) and 0 < steps[0] == min(steps) <= 2


def _order_restarts(gop: Sequence[Slice], place: int) -> bool:
    """Whether the order counts from here on are those of a new sequence, whose 0 is missing."""
    order, bit_count = gop[place].order, gop[place].sps.order_count_bits
    if order is None or not bit_count:
        return False
    recent = [
        each.order or 0 for each in gop[max(0, place - max(1 << bit_count, 4 * _COMPARED_PICTURES)) : place]
    ]
    if order in recent:
        return len(set(recent)) == len(recent)
    top, zero = max(recent), order >> bit_count << bit_count
    later = (each.order or 0 for each in gop[place : place + 2 * _COMPARED_PICTURES])
    following = min((each for each in later if each > top), default=top)
    if not top < zero < following:
        return False
    steps = {b - a for a, b in pairwise(sorted(recent)[-_COMPARED_PICTURES:])}
    if len(steps) != 1:  # frames are being dropped, or counted by time
        return False
    missing_frames = (following - top) // max(1, *steps) - 1
    # One dropped B-frame also leaves a hole, but does not make the P-frames lie further apart than before.
    advances = [b - a for a, b in pairwise(accumulate(recent, max))]
    return missing_frames > 1 or (missing_frames == 1 and order - top > max(advances))


def _references_restart(gop: Sequence[Slice], place: int) -> bool:
    """Whether this P-frame has one reference, as after a keyframe, where all before it have had more."""
    picture = gop[place]
    tail = read_tail(picture)
    # Surveillance cameras send "virtual keyframes", which refer only to the real one, kept long-term.
    if picture.kind != P_SLICE or tail.active_references != 1 or tail.names_long_term:
        return False
    earlier = [each for each in gop[max(0, place - 4 * _COMPARED_PICTURES) : place] if each.kind != B_SLICE]
    recent = earlier[:1:-1][:_COMPARED_PICTURES]  # without the GOP's own first P-frame
    return len(recent) > 3 and all(read_tail(each).active_references > 1 for each in recent)
