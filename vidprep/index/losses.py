"""For a scan that decodes: the frames that follow a loss, and those that damage kept from being shown."""

import heapq
from itertools import accumulate, count, pairwise, takewhile

from vidprep.bitstream.parser import Losses, Start
from vidprep.index.base import OUTPUT
from vidprep.index.cadence import after_lost_keyframes
from vidprep.index.survey import NO_TIME, Survey

_MAX_REORDER = 16


def find_losses(found: Survey) -> Losses:
    sets = list(found.parameter_sets)
    losses = found.parser.losses(found.headers, [sets[each] for each in found.parameter_ids], found.starts)
    for position in after_lost_keyframes(found):
        while position < len(found.starts) and not found.starts[position]:
            losses.orphans.add(position)
            position += 1
    return losses


def restore_lost(
    found: Survey, outputs: list[int], reported: set[int], losses: Losses, reorder_depth: int
) -> tuple[list[int], set[int]]:
    """The positions of all frames in display order, and those of them that cannot be trusted.

    `outputs` are the positions that gave frames, in the order they did; `reported`, what the decoder
    complained of; `losses`, what it may have concealed.
    """
    if not outputs:
        return outputs, set()
    orphans = losses.orphans
    has_times = found.demuxer.stores_presentation_times and NO_TIME not in found.pts
    # Where frames take two packets, there is no telling whether an orphan should have given one.
    if found.parser.counts_frames or _has_one_frame_a_packet(found, set(outputs), orphans):
        first_output = min(outputs)
        reported = reported.union(each for each in orphans if each > first_output)
    lost = _find_lost(found, outputs, reported | found.malformed.difference(outputs), has_times)
    damaged = (reported | orphans).intersection(outputs).union(lost)
    if not damaged:
        return outputs, damaged
    gops = list(
        accumulate(int(bool(start) and each not in damaged) for each, start in enumerate(found.starts))
    )
    damaged_gops = {gops[each] for each in damaged}
    intact_times = [found.pts[each] for each in outputs if gops[each] not in damaged_gops]
    if has_times and all(a < b for a, b in pairwise(intact_times)):
        return sorted(outputs + lost, key=found.pts.__getitem__), damaged
    # Without times, a damaged picture may belong before any that the decoder was holding back when it came.
    rank = {position: place for place, position in enumerate(outputs)}
    doubtful: set[int] = set()
    for position in damaged - orphans:  # the numbers after a loss are in doubt anyway
        recent = range(max(0, position - 2 * _MAX_REORDER), position)
        earlier = (each for each in recent if each in rank and gops[each] == gops[position])
        doubtful.update(heapq.nlargest(reorder_depth, earlier, key=rank.__getitem__))
    return _merge(outputs, lost, losses.splices), damaged | doubtful


def _merge(outputs: list[int], lost: list[int], splices: set[int]) -> list[int]:
    """Lost frames go where they are stored, but for those after a splice, which are its leading pictures."""
    rest = set(lost)
    leading = {
        each: list(takewhile(rest.__contains__, count(each + 1))) for each in splices.intersection(outputs)
    }
    rest.difference_update(*leading.values())
    return [
        each
        for position in heapq.merge(outputs, sorted(rest))
        for each in (*leading.get(position, ()), position)
    ]


def _find_lost(found: Survey, outputs: list[int], reported: set[int], has_times: bool) -> list[int]:
    begin = _first_position_that_counts(found, outputs, reported)
    expected = range(len(found.flags)) if found.parser.counts_frames else _tainted(found, outputs, reported)
    # Damage before a keyframe also costs its leading pictures, which are then lost rather than dropped.
    first_damage = min((each for each in reported if each >= begin), default=len(found.flags))
    return [
        each
        for each in sorted(set(expected).difference(outputs))
        if each >= begin
        and found.flags[each] & OUTPUT
        and not (each < first_damage and _is_dropped_by_design(found, each, outputs, has_times))
    ]


def _first_position_that_counts(found: Survey, outputs: list[int], damaged: set[int]) -> int:
    """A recording may start inside a GOP, and that is no damage. A ruined first keyframe is."""
    # Transport streams and bare ones may also start inside a picture.
    has_whole_packets = found.demuxer.format_name in ("avi", "flv", "ivf", "matroska", "mov", "nut")
    if has_whole_packets and (0 in found.malformed or (found.starts[0] and 0 in damaged)):
        return 0
    first_proven = found.starts.find(Start.PROVEN)
    return min(*outputs, first_proven if first_proven >= 0 else outputs[0])


def _tainted(found: Survey, outputs: list[int], damaged: set[int]) -> set[int]:
    """For a stream that is not parsed: the positions after damage that would have given frames."""
    shown = set(outputs)
    tainted: set[int] = set()
    is_tainted = False
    for position, start in enumerate(found.starts):
        is_tainted = position in damaged or (is_tainted and not (start and position in shown))
        # The next keyframe's leading pictures come straight after it, and are lost as well.
        if is_tainted or (position not in shown and not tainted.isdisjoint((position - 1, position - 2))):
            tainted.add(position)
    # Where frames take two packets, as fields do, there is no telling which packets were first halves.
    return tainted if _has_one_frame_a_packet(found, shown, tainted) else damaged


def _has_one_frame_a_packet(found: Survey, shown: set[int], tainted: set[int]) -> bool:
    return 4 * len(shown - tainted) >= 3 * (len(found.starts) - len(tainted))


def _is_dropped_by_design(found: Survey, position: int, outputs: list[int], has_times: bool) -> bool:
    """Decoders drop the leading pictures of a GOP that is the first of a sequence."""
    recent = range(position - 1, max(0, position - _MAX_REORDER) - 1, -1)
    keyframe = next((each for each in recent if found.starts[each]), None)
    if keyframe is None:
        return False
    if has_times:
        return found.pts[position] < found.pts[keyframe]
    return outputs[0] == keyframe and position < min(outputs[1:_MAX_REORDER], default=0)
