"""Builds an index in memory. References are parsed a GOP at a time, when its pictures are first asked for."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, repeat

import numpy as np
from numpy.typing import NDArray

from vidprep.bitstream.parser import Link, new_row
from vidprep.index.audio import AudioIndex
from vidprep.index.audio_scan import audio_to_store
from vidprep.index.base import (
    DAMAGED,
    LEADING,
    NO_FRAME,
    REFERENCED,
    SCAN_REVISION,
    Costs,
    Frame,
    Index,
    Picture,
    Timing,
    VideoInfo,
)
from vidprep.index.cadence import after_lost_keyframes
from vidprep.index.costs import measure_costs
from vidprep.index.garbling import flag_garbled
from vidprep.index.order import Order, nominal_rate, order_from_decoding, order_from_packets
from vidprep.index.skim import skim
from vidprep.index.survey import Survey, survey
from vidprep.index.times import describe_times
from vidprep.storage.source import ByteSource

_MAX_LINKED_PICTURES = 1 << 15


class MisleadingTimes(Exception):
    """The container's times put frames in another order than the bitstream does. Scan again, decoding."""


def scan(
    source: ByteSource,
    stream_index: int | None = None,
    *,
    decode: bool = False,
    partial: bool = False,
    thorough: bool = False,
) -> "ScannedIndex":
    """Decodes only where the stream leaves no choice, or if told to. Using it may raise `MisleadingTimes`.

    `thorough` is for callers that will decode much anyway: see `flag_garbled`.
    """
    found = survey(source, stream_index, partial=partial)
    flag_garbled(source, found, thorough=thorough)
    order = (None if decode else order_from_packets(found)) or order_from_decoding(source, found)
    return ScannedIndex(found, order, is_default_stream=stream_index is None)


def scan_for_reading(source: ByteSource, stream_index: int | None = None) -> "ScannedIndex":
    """Like `scan`, but faster where the file is ordinary. The index then needs the source to stay open."""
    found = skim(source, stream_index)
    if found:
        flag_garbled(source, found, thorough=False)
    order = found and order_from_packets(found)
    if not (found and order):
        return scan(source, stream_index)
    return ScannedIndex(found, order, is_default_stream=stream_index is None)


def scan_fully(
    source: ByteSource, stream_index: int | None = None, *, thorough: bool = False
) -> "ScannedIndex":
    """Like `scan`, but with every GOP parsed and found in order."""
    index = scan(source, stream_index, thorough=thorough)
    try:
        index.costs()
    except MisleadingTimes:
        return scan(source, stream_index, decode=True, thorough=thorough)
    return index


def with_audio(index: Index, source: ByteSource) -> Index:
    """For an index that is about to be stored. Only then is a scan of the sound worth its time."""
    if isinstance(index, ScannedIndex) and index._audio is None:
        index._audio = audio_to_store(index, source)
    return index


class ScannedIndex(Index):
    def __init__(self, found: Survey, order: Order, *, is_default_stream: bool) -> None:
        self._found = found
        self._order = order
        self._frame_numbers = np.full(len(order.flags), NO_FRAME)
        self._frame_numbers[order.positions] = np.arange(len(order.positions))
        self._pictures: dict[int, Picture] = {}
        self._costs: Costs | None = None
        self._audio: AudioIndex | None = None
        self.source_frames: Sequence[int] = range(len(order.positions))
        demuxer = found.demuxer
        last_duration = 0 if order.repaired else found.durations[order.positions[-1]]
        self.info = VideoInfo(
            container=demuxer.format_name,
            stream_index=demuxer.stream_index,
            is_default_stream=is_default_stream,
            audio_streams=demuxer.audio_streams,
            frame_count=len(order.positions),
            picture_count=len(order.flags),
            setup=order.setup,
            appearance=found.appearance,
            timing=describe_times(
                order.pts, order.time_base, last_duration, nominal_rate(found), repaired=order.repaired
            ),
            parameter_sets=tuple(found.parameter_sets),
            direct=found.direct,
            decoded=order.checksums is not None,
            revision=SCAN_REVISION,
        )

    def picture(self, position: int) -> Picture:
        picture = self._pictures.get(position)
        if picture is None:
            gop = self._link_gop(int(self._order.keyframe_positions[position]))
            if len(self._pictures) > _MAX_LINKED_PICTURES:
                self._pictures = {}
            self._pictures.update(gop)
            picture = gop[position]
        return picture

    def frame(self, frame_number: int) -> Frame:
        order = self._order
        return Frame(
            int(order.positions[frame_number]),
            int(order.pts[frame_number]),
            0 if order.checksums is None else int(order.checksums[frame_number]),
            self.source_frames[frame_number],
        )

    def costs(self) -> Costs:
        if self._costs is None:
            self._costs = measure_costs(self)
        return self._costs

    def keyframes(self) -> list[int]:
        positions = self._order.positions
        numbers: list[int] = np.flatnonzero(self._order.keyframe_positions[positions] == positions).tolist()
        return numbers

    def pts_in(self, frames: range) -> NDArray[np.int64]:
        return self._order.pts[frames.start : frames.stop]

    def audio(self) -> AudioIndex | None:
        return self._audio

    def container_seconds(self) -> NDArray[np.float64]:
        """Each frame's timestamp before any repair."""
        ticks = np.array(self._found.pts, np.float64)[self._order.positions]
        return ticks * float(self._found.demuxer.time_base)

    def retime(self, pts: NDArray[np.int64], timing: Timing) -> None:
        """For the writer of a video, who knows its times better than its container can hold them."""
        self._order = replace(self._order, pts=pts, time_base=timing.time_base)
        self.info = replace(self.info, timing=timing)

    def close(self) -> None:
        self._pictures = {}

    def _link_gop(self, keyframe: int) -> dict[int, Picture]:
        found, order = self._found, self._order
        end = int(np.searchsorted(order.keyframe_positions, keyframe, side="right"))
        precedes = order.precedes_keyframe[keyframe:end].tolist()
        first = int(order.keyframe_positions[keyframe - 1]) if keyframe and any(precedes) else keyframe
        if found.fill:
            found.fill(first, end)
        links = self._links(first, end)
        numbers = self._frame_numbers[keyframe:end].tolist()
        all_flags = order.flags[keyframe:end].tolist()
        if not self.info.decoded:  # or else its losses are flagged already
            own = links[keyframe - first :]
            orphans = [place for place, link in enumerate(own) if link.is_orphan]
            orphans += (each - keyframe for each in self._after_lost_keyframes if keyframe < each < end)
            for place in orphans:
                all_flags[place] |= DAMAGED
            sound = min(orphans, default=len(own))  # after a loss, the bitstream's order means nothing
            _check_order(numbers[:sound], own[:sound])
        references = [
            tuple([first + each for each in _direct(link, links)]) for link in links[keyframe - first :]
        ]
        referenced = set().union(*references)
        is_open = bool(references[0])
        flags = [
            each | LEADING * (is_open and early) | REFERENCED * (position in referenced)
            for position, each, early in zip(range(keyframe, end), all_flags, precedes, strict=True)
        ]
        stored = (each[keyframe:end] for each in (found.offsets, found.sizes, found.crcs))
        parameter_ids = found.parameter_ids[keyframe:end]
        rows = zip(*stored, flags, repeat(keyframe), numbers, parameter_ids, references, strict=False)
        return {position: new_row(Picture, row) for position, row in enumerate(rows, keyframe)}

    @functools.cached_property
    def _after_lost_keyframes(self) -> set[int]:
        if self.info.timing.even:
            return set()
        steps = np.diff(
            self._order.pts
        )  # a clock of milliseconds makes most rates uneven, but leaves no holes
        return after_lost_keyframes(self._found) if steps.max() > 1.5 * steps.min() else set()

    def _links(self, first: int, end: int) -> list[Link]:
        """What the parser understands of these pictures; from there on, each needs all before it."""
        found, sets = self._found, self.info.parameter_sets
        parameters = [sets[each] for each in found.parameter_ids[first:end]]
        links = found.parser.understood_links(found.headers[first:end], parameters, found.starts[first:end])
        if len(links) < end - first:
            links.append(Link(tuple(range(len(links)))))
            links += [Link((previous,)) for previous in range(len(links) - 1, end - first - 1)]
        return links


def _direct(link: Link, links: list[Link]) -> Sequence[int]:
    """The link's references, less those that another of them refers to anyway."""
    if len(link.references) < 2:
        return link.references
    return sorted(set(link.references).difference(*(links[each].references for each in link.references)))


def _check_order(frame_numbers: list[int], links: list[Link]) -> None:
    pairs = sorted(
        (number, link.display_order)
        for number, link in zip(frame_numbers, links, strict=True)
        if number != NO_FRAME and link.display_order is not None
    )
    if any(earlier[1] >= later[1] for earlier, later in pairwise(pairs)):
        raise MisleadingTimes
