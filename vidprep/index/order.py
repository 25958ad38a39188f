"""The second pass of a scan: which pictures are shown, in what order, and when."""

import contextlib
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import dropwhile, pairwise

import numpy as np
from numpy.typing import NDArray

from vidprep.bitstream.parser import Start
from vidprep.errors import UnreadableVideoError, warn
from vidprep.index.base import CONTINUED, DAMAGED, MARKED, OUTPUT
from vidprep.index.losses import find_losses, restore_lost
from vidprep.index.repair import MPEG_CLOCK_TICKS, Times, is_guesswork, repair_times, without_false_wraps
from vidprep.index.survey import NO_TIME, Survey
from vidprep.media.decode import DecodedFrame, Decoder, PacketRejected, frame_checksum
from vidprep.media.demux import MPEG_SYSTEMS, Demuxer
from vidprep.media.format import DecoderSetup
from vidprep.media.versions import SHOWN_WITHOUT_REFERENCES
from vidprep.storage.source import ByteSource

_MAX_REORDER = 16
_MAX_CODED_RATE = 300  # a higher one is the resolution of the encoder's clock


@dataclass(frozen=True, slots=True)
class Order:
    setup: DecoderSetup
    # For each picture:
    flags: NDArray[np.uint8]
    keyframe_positions: NDArray[np.int64]
    precedes_keyframe: NDArray[np.bool_]
    # For each frame:
    positions: NDArray[np.int64]
    pts: NDArray[np.int64]
    time_base: Fraction
    checksums: NDArray[np.int64] | None = None
    repaired: bool = False


def order_from_packets(found: Survey) -> Order | None:
    """Sorts the packets by time. None if that cannot be trusted to give what a decoder shows."""
    flags, starts = np.array(found.flags, np.uint8), np.array(found.starts, np.uint8)
    pts = np.array(found.pts, np.int64)
    shown = np.flatnonzero((flags & OUTPUT).astype(bool) & ~np.array(found.hidden, bool))
    if not (found.parser.counts_frames and found.demuxer.stores_presentation_times and len(shown)):
        return None
    if starts[0] != Start.PROVEN or np.any(starts == Start.CLAIMED) or found.appearance.field_order:
        return None
    positions = shown[np.argsort(pts[shown], kind="stable")]
    if pts[positions[0]] == NO_TIME or np.any(np.diff(pts[positions]) == 0):
        return None
    if found.demuxer.format_name in MPEG_SYSTEMS and np.any(np.diff(pts[positions]) > MPEG_CLOCK_TICKS // 2):
        return None
    keyframe_positions = _keyframe_positions(starts != Start.NO)
    precedes_keyframe = pts < pts[keyframe_positions]
    if np.any(np.diff(keyframe_positions[positions] if found.parser.reorders else positions) < 0):
        return None
    leads_the_first = precedes_keyframe & (keyframe_positions == 0)
    if np.any(leads_the_first[shown]):
        return None
    flags[leads_the_first] &= ~np.uint8(OUTPUT)  # a cut hid them and took their references, so none may come
    setup = found.decoder_setup(found.demuxer.setup)
    setup = replace(setup, reorder_depth=max(setup.reorder_depth, _reorder_depth(pts[shown])))
    time_base = found.demuxer.time_base
    return Order(setup, flags, keyframe_positions, precedes_keyframe, positions, pts[positions], time_base)


def order_from_decoding(source: ByteSource, found: Survey) -> Order:
    """Decodes the video from start to end, and takes what comes out as the truth."""
    losses = find_losses(found)
    setup, checksums, reported = _decode_all(source, found, losses.splices)
    if setup.codec in SHOWN_WITHOUT_REFERENCES:
        checksums = dict(dropwhile(lambda each: each[0] in losses.orphans, checksums.items()))
    count = len(found.flags)
    reorder_depth = max(setup.reorder_depth, _reorder_depth(np.array(list(checksums), np.int64)))
    outputs, damaged = restore_lost(found, list(checksums), reported, losses, reorder_depth)
    flags = np.array(found.flags, np.uint8) & ~np.uint8(OUTPUT)
    flags[outputs] |= OUTPUT
    flags[list(damaged)] |= DAMAGED
    if not found.parser.counts_frames:
        flags[:-1][(flags[1:] & OUTPUT) == 0] |= CONTINUED
    starts = np.array(found.starts, np.uint8)
    is_keyframe = (starts == Start.PROVEN) | ((starts == Start.CLAIMED) & (flags & OUTPUT).astype(bool))
    keyframe_positions = _keyframe_positions(is_keyframe)
    rank = np.full(count, -1)
    rank[outputs] = np.arange(len(outputs))
    precedes_keyframe = (rank >= 0) & (rank < rank[keyframe_positions])

    positions = np.array([each for each in outputs if not found.hidden[each]], np.int64)
    if not len(positions):
        raise UnreadableVideoError("its video shows no frames", "fetch it again", path=source.name)
    pts, time_base = _frame_times(found, positions.tolist(), source.name)
    frame_checksums = np.array([checksums.get(each, 0) for each in positions.tolist()], np.int64)
    return Order(
        setup,
        flags,
        keyframe_positions,
        precedes_keyframe,
        positions,
        np.array(pts, np.int64),
        time_base,
        frame_checksums,
        repaired=pts != [found.pts[each] for each in positions],
    )


def nominal_rate(found: Survey) -> Fraction:
    """FFmpeg guesses a rate from the timestamps, which misleads it where they are sparse or repeat."""
    demuxer = found.demuxer
    is_sparse = demuxer.format_name in MPEG_SYSTEMS and NO_TIME in found.pts
    is_above_clock = demuxer.coded_rate > demuxer.guessed_rate >= 1 / demuxer.time_base
    is_believed = is_above_clock or (is_sparse and 0 < demuxer.coded_rate <= _MAX_CODED_RATE)
    return demuxer.coded_rate if is_believed else demuxer.guessed_rate


def _frame_times(found: Survey, positions: list[int], path: str) -> Times:
    demuxer = found.demuxer
    ticks = [found.pts[each] for each in positions]
    if demuxer.format_name == "avi":  # its slots, in storage order, are the times of the frames
        ticks = sorted(found.dts[each] for each in positions)
    if demuxer.format_name in MPEG_SYSTEMS and not _are_steady(ticks):
        stamps = _pes_timestamps(found)
        times = without_false_wraps([stamps[each] for each in positions])
    else:
        times = [None if each == NO_TIME else each for each in ticks]
    rate = nominal_rate(found)
    repaired = repair_times(times, demuxer.time_base, rate)
    if demuxer.format_name in MPEG_SYSTEMS and is_guesswork(times, repaired, rate):
        cause = "its frame rate varies and only some frames have timestamps, so the others' times are guesses"
        warn(cause, "choose frames by number where the exact one matters", path=path, recurs=True)
    return repaired


def _are_steady(ticks: list[int]) -> bool:
    """With room for 3:2 pulldown."""
    steps = np.diff(ticks)
    return NO_TIME not in ticks and bool(len(steps) == 0 or 0 < steps.max() < 1.6 * steps.min())


def _pes_timestamps(found: Survey) -> list[int | None]:
    """Each is for the first picture that starts in its PES packet (ISO/IEC 13818-1, 2.4.3.7).

    FFmpeg also gives it to the picture before, if that one's header reaches into the packet. In MPEG-2 and
    MPEG-4 it makes up times for the other pictures, which carries such a mistake on.
    """
    stamps = [
        None if at < 0 or pts == NO_TIME else pts for pts, at in zip(found.pts, found.offsets, strict=True)
    ]
    if None not in stamps:
        return stamps
    return [None if stamp == later else stamp for stamp, later in pairwise([*stamps, None])]


def _decode_all(
    source: ByteSource, found: Survey, splices: set[int]
) -> tuple[DecoderSetup, dict[int, int], set[int]]:
    """The setup used, each output's checksum by position in output order, and the damaged positions."""
    checksums: dict[int, int] = {}
    damaged: set[int] = set()

    def note(frames: list[DecodedFrame]) -> None:
        for frame in frames:
            if damaged and frame.pts in checksums:  # a confused decoder can show a picture twice
                damaged.add(frame.pts)
                del checksums[frame.pts]
            if frame.pts is None or frame.pts in checksums:
                raise UnreadableVideoError(
                    "its packets do not hold one frame each, so frames cannot be told apart",
                    "convert it with `ffmpeg -i IN -c:v ffv1 OUT.mkv` first",
                    path=source.name,
                )
            checksums[frame.pts] = frame_checksum(frame)
            if frame.is_corrupt:
                damaged.add(frame.pts)

    with Demuxer(source, found.demuxer.stream_index) as demuxer:
        setup = found.decoder_setup(demuxer.setup)
        try:
            decoder = Decoder(setup)
        except UnreadableVideoError as error:
            raise error.replace(path=source.name) from error
        position = 0
        for packet in demuxer.packets():
            start = 0
            while start < len(packet.data) and position < len(found.sizes):
                end = start + found.sizes[position]
                is_marked = bool(found.flags[position] & MARKED)
                try:
                    if position in splices:  # or the frames of the two parts would be sorted as one sequence
                        note(decoder.restart())
                    note(decoder.decode(packet.data[start:end], position, is_marked, packet.side_data))
                except PacketRejected:
                    damaged.add(position)
                start, position = end, position + 1
        with contextlib.suppress(PacketRejected):
            note(decoder.drain())
    return setup, checksums, damaged


def _keyframe_positions(is_keyframe: NDArray[np.bool_]) -> NDArray[np.int64]:
    return np.maximum.accumulate(np.where(is_keyframe, np.arange(len(is_keyframe)), 0))


def _reorder_depth(pts: NDArray[np.int64]) -> int:
    """The most frames that are stored before some frame and shown after it."""
    overtaken = np.zeros(len(pts), np.int8)
    for distance in range(1, 2 * _MAX_REORDER):
        overtaken[distance:] += pts[:-distance] > pts[distance:]
    return min(int(overtaken.max(initial=0)), _MAX_REORDER)
