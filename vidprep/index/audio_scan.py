"""Builds the index of a sound track, which puts every packet at an exact sample of the frames' clock."""

import contextlib
import math
import statistics
import zlib
from fractions import Fraction
from itertools import pairwise, tee
from typing import NamedTuple

from vidprep.errors import StorageError, UnreadableVideoError
from vidprep.index.audio import MAX_AUDIO_PACKETS, MAX_PACKET_SAMPLES, AudioIndex, AudioRow
from vidprep.index.base import NO_FRAME, Index
from vidprep.index.survey import payload_offset
from vidprep.media.audio_decode import AudioInfo
from vidprep.media.audio_demux import AudioDemuxer, sample_counter
from vidprep.media.demux import Demuxer
from vidprep.storage.source import ByteSource

# Packets follow each other without a seam, until their timestamps disagree with that by more than rounding
# to milliseconds explains, and go on doing so. Jitter does not last, whereas a gap or a drift does.
_TOLERANCE_SECONDS, _LASTING_PACKETS = 0.00125, 32
_JUMP_SECONDS, _LASTING_JUMP_PACKETS = 0.1, 3
_RESTART_SECONDS = 0.5  # going back further than this is no overlap
_FALSE_WRAP_SECONDS = 12 * 3600  # see `without_false_wraps`


class _Packet(NamedTuple):
    offset_bytes: int
    size_bytes: int
    crc: int
    length: int
    skip: int
    played: int
    stated: int | None  # the position of its first played sample, by its timestamp


def scan_audio(source: ByteSource, video: Index | None = None, stream_index: int | None = None) -> AudioIndex:
    """`video` is the index of the frames, whose repairs of the clock the sound follows."""
    with contextlib.closing(AudioDemuxer(source, stream_index, first=video is not None)) as demuxer:
        info, packets, direct = _survey(source, demuxer)
    if video is None or video.info.timing.repaired:
        packets = _without_restarts(packets, info.rate, source, video)
    return AudioIndex.of(info, _placed(packets, info.rate), direct=direct, path=source.name)


def audio_to_store(index: Index, source: ByteSource) -> AudioIndex | None:
    """Unreadable sound does not keep the frames from being indexed. It fails when it is asked for."""
    try:
        return scan_audio(source, index) if index.info.audio_streams else None
    except StorageError:
        raise
    except UnreadableVideoError:
        return None


def _survey(source: ByteSource, demuxer: AudioDemuxer) -> tuple[AudioInfo, list[_Packet], bool]:
    first_packets, all_packets = tee(demuxer.packets())
    info = demuxer.describe(first_packets)
    del first_packets  # or else `tee` would keep every packet for it
    count_samples = sample_counter(info, source.name)
    per_tick, ticks = (demuxer.time_base * info.rate).as_integer_ratio()  # samples per so many ticks
    packets: list[_Packet] = []
    payloads: list[int] = []
    to_skip, offset, end, direct = demuxer.delay_samples, 0, 0, True
    for each in all_packets:
        length = count_samples(each.data)
        if len(packets) >= MAX_AUDIO_PACKETS or length > MAX_PACKET_SAMPLES:
            raise UnreadableVideoError("its sound is too long", "split it with ffmpeg", path=source.name)
        if info.codec == "vorbis" and not packets:  # whose first packet only primes the decoder
            to_skip = length
        to_skip = each.skip_samples or to_skip
        skip = min(to_skip, length)
        to_skip -= skip
        played = 0 if each.is_hidden else max(0, length - skip - each.padding_samples)
        stated = None
        if each.pts is not None and played:  # the skip is rounded to ticks first, as FFmpeg does
            stated = _rounded((each.pts + _rounded(skip * ticks, per_tick)) * per_tick, ticks)
        if direct:  # the packets of a laced block have one offset
            is_laced = each.offset_bytes in (-1, offset)
            found = payload_offset(source, end if is_laced else each.offset_bytes, each.data)
            direct, end = found is not None, (found or 0) + len(each.data)
            payloads.append(found or 0)
        offset = offset if each.offset_bytes < 0 else each.offset_bytes
        packets.append(_Packet(offset, len(each.data), zlib.crc32(each.data), length, skip, played, stated))
    if direct:
        packets = [_Packet(at, *each[1:]) for at, each in zip(payloads, packets, strict=True)]
    return info, packets, direct


def _rounded(numerator: int, denominator: int) -> int:
    return (2 * numerator + denominator) // (2 * denominator)


def _placed(packets: list[_Packet], rate: int) -> list[AudioRow]:
    """A gap becomes silence, and of an overlap the later samples are dropped."""
    errors, total = [], 0  # each timestamp less the samples before it
    for each in packets:
        if each.stated is not None:
            errors.append(each.stated - total)
        total += each.played
    rules = ((_JUMP_SECONDS * rate, _LASTING_JUMP_PACKETS), (_TOLERANCE_SECONDS * rate, _LASTING_PACKETS))
    shift = end = errors[0] if errors else 0
    rows, total, number = [], 0, 0
    for each in packets:
        if each.stated is not None:
            for tolerance, count in rules if abs(errors[number] - shift) > rules[-1][0] else ():
                coming = errors[number : number + count]
                is_off = min(coming) > shift + tolerance or max(coming) < shift - tolerance
                if is_off and len(coming) >= _LASTING_JUMP_PACKETS:
                    nearest = min(coming) if coming[0] > shift else max(coming)
                    # The mean of those that agree, which undoes their rounding.
                    shift = round(statistics.fmean(e for e in coming if abs(e - nearest) <= rules[-1][0]))
                    break
            number += 1
        position = max(end, total + shift)
        dropped = min(each.played, position - (total + shift))
        rows.append(AudioRow(*each[:4], each.skip + dropped, each.played - dropped, position))
        total, end = total + each.played, position + each.played - dropped
    return rows


def _without_restarts(
    packets: list[_Packet], rate: int, source: ByteSource, video: Index | None
) -> list[_Packet]:
    """Where the clock restarts, as in joined recordings, the sound moves as far as its frames were moved."""
    timed = [(number, each.stated) for number, each in enumerate(packets) if each.stated is not None]
    starts = [
        number
        for (_, before), (number, stated) in pairwise(timed)
        if not -_RESTART_SECONDS * rate < stated - before < _FALSE_WRAP_SECONDS * rate
    ]
    if not starts:
        return packets
    frame_shifts = _frame_shifts(source, video) if video else []
    moved = packets[: starts[0]]
    for start, end in pairwise([*starts, len(packets)]):
        run = packets[start:end]
        first, last = run[0].offset_bytes, run[-1].offset_bytes if end < len(packets) else math.inf
        if shifts := [seconds for offset, seconds in frame_shifts if first <= offset <= last]:
            shift = round(statistics.median_low(shifts) * rate)
        else:
            before = next(each for each in reversed(moved) if each.stated is not None)
            shift = (before.stated or 0) + before.played - (run[0].stated or 0)
        moved += [each if each.stated is None else each._replace(stated=each.stated + shift) for each in run]
    return moved


def _frame_shifts(source: ByteSource, video: Index) -> list[tuple[int, Fraction]]:
    """Each frame's offset, and the seconds from its timestamp to its time in the index."""
    shifts = []
    with Demuxer(source, video.info.stream_index) as demuxer:
        for position, packet in zip(range(video.info.picture_count), demuxer.packets(), strict=False):
            number = video.picture(position).frame_number
            if number != NO_FRAME and packet.pts is not None:
                seconds = video.pts_at(number) * video.info.timing.time_base
                shifts.append((packet.offset_bytes, seconds - packet.pts * demuxer.time_base))
    return shifts
