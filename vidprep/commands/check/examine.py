"""Gathers the facts about one video. It always scans afresh, so that a stored index hides nothing."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from vidprep.commands.check.dependence import forward_costs
from vidprep.commands.check.facts import Declared, Facts, as_ranges
from vidprep.commands.check.linear import decode_linearly
from vidprep.commands.check.probing import Prober
from vidprep.commands.check.rate import unevenness
from vidprep.commands.check.stored import compare_with_stored
from vidprep.index.base import OUTPUT, Index
from vidprep.index.damage import damaged_frames
from vidprep.index.garbling import flag_garbled
from vidprep.index.order import order_from_decoding, order_from_packets
from vidprep.index.scan import MisleadingTimes, ScannedIndex
from vidprep.index.survey import Survey, survey
from vidprep.media.endings import ending_of
from vidprep.storage.source import ByteSource

_KEYFRAMES_SAMPLED = 16
_KEYFRAMES_SAMPLED_DEEP = 256


@dataclass(frozen=True, slots=True)
class Depth:
    deep: bool = False
    index_dir: str | None = None
    stream: int | None = None


def examine(
    source: ByteSource, depth: Depth, report: Callable[[float], None], packed: Index | None = None
) -> Facts:
    """`packed` is its index from a shard. Raises a `VidprepError` if the reader would not open it."""
    found = survey(source, depth.stream)
    flag_garbled(source, found, thorough=depth.deep)
    promised = index = _index_from_packets(found)
    linear = None
    if index and depth.deep and not found.malformed:
        linear = decode_linearly(source, index.info, report)
        if linear is None or len(linear.checksums) != index.info.frame_count:
            index = linear = None
    # A malformed packet shows damage at no cost, but only decoding tells which frames it spoils.
    if index is None or found.malformed:
        index = ScannedIndex(found, order_from_decoding(source, found), is_default_stream=True)
    info, timing = index.info, index.info.timing

    with contextlib.closing(Prober(source, index, damaged_frames(index))) as prober:
        sample_size = _KEYFRAMES_SAMPLED_DEEP if depth.deep else _KEYFRAMES_SAMPLED
        shapes = linear.shapes if linear else prober.keyframe_shapes(sample_size)
        mismatched = (
            prober.mismatches(linear.checksums if linear else _checksums(index)) if depth.deep else ()
        )
    promised_frames = (promised or index).info.frame_count
    return Facts(
        container=info.container,
        codec="webp" if info.container == "webp" else info.setup.codec,  # whose frames come as PNG
        frames=info.frame_count,
        start_seconds=float(timing.start_pts * timing.time_base),
        seconds=float(timing.duration_seconds),
        rate=timing.rate,
        appearance=info.appearance,
        shapes=shapes,
        sparse_costs=index.costs(),
        forward_costs=forward_costs(index),
        declared=Declared(found.demuxer.declared_frames, found.demuxer.declared_seconds, sum(found.hidden)),
        stored=compare_with_stored(source, found, depth.index_dir, depth.stream, packed),
        unevenness=unevenness(index.all_pts(), timing.time_base),
        repaired_times=timing.repaired,
        leading_packets=_leading_packets(index, found),
        ending=ending_of(source, info.container),
        damaged=as_ranges(prober.damaged),
        mismatched=as_ranges(mismatched),
        promised_frames=promised_frames if promised_frames != info.frame_count else 0,
    )


def _index_from_packets(found: Survey) -> ScannedIndex | None:
    """The index that the reader would use, unless it too would have to decode for one."""
    order = order_from_packets(found)
    if order is None:
        return None
    index = ScannedIndex(found, order, is_default_stream=True)
    try:
        index.costs()
    except MisleadingTimes:
        return None
    return index


def _checksums(index: Index) -> Sequence[int]:
    return [index.frame(number).checksum for number in range(index.info.frame_count)]


def _leading_packets(index: Index, found: Survey) -> int:
    first = next(each for each in range(index.info.picture_count) if index.picture(each).flags & OUTPUT)
    return sum(bool(found.flags[each] & OUTPUT) and not found.hidden[each] for each in range(first))
