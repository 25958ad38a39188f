"""Recognises the stored indexes that an earlier vidprep got wrong. All its others stay in use."""

import math
from fractions import Fraction
from itertools import islice

from vidprep.index.base import SCAN_REVISION, Index
from vidprep.index.losses import find_losses
from vidprep.index.repair import MPEG_CLOCK_TICKS
from vidprep.index.survey import survey
from vidprep.media.demux import MPEG_SYSTEMS, Demuxer
from vidprep.storage.source import ByteSource

_SAMPLED_PACKETS = 64
_MILLISECOND_FPS = 1000
_MPEG_STARTS = (b"\0\0\1\xba", b"\x47")  # a program stream's pack, and a transport stream's packet


def why_outdated(index: Index, source: ByteSource) -> str | None:
    """What is wrong with it. Only a suspect index costs any reading."""
    if index.info.revision >= SCAN_REVISION or index.provenance:
        return None
    return "wrong frame times" if _has_wrong_times(index, source) else None


def overlooks_losses(index: Index, source: ByteSource) -> bool:
    """Whether it dates from before lost references were found, and its video has some.

    Nothing in an index shows that. So this reads a suspect local video, and is not for readers.
    """
    info = index.info
    if info.revision >= SCAN_REVISION or index.provenance or source.is_remote:
        return False
    if info.timing.even and not info.decoded:  # a lost packet leaves a hole in the times
        return False
    return bool(find_losses(survey(source, info.stream_index)).orphans)


def may_have_had_other_times(source: ByteSource, stream_index: int | None, recorded_fps: float) -> bool:
    """Whether an output that recorded this rate for its source is worth a scan of that source."""
    if source.frame_times or recorded_fps > _MILLISECOND_FPS / 2:
        return True
    if not source.read(0, 4).startswith(_MPEG_STARTS):
        return False
    with Demuxer(source, stream_index) as demuxer:
        return not math.isclose(recorded_fps, demuxer.coded_rate, rel_tol=0.01)


def _has_wrong_times(index: Index, source: ByteSource) -> bool:
    info, timing = index.info, index.info.timing
    if source.frame_times:  # images that are named by their times were taken to run at 25 fps
        return True
    ticks = timing.end_pts - timing.start_pts
    if info.container not in MPEG_SYSTEMS:  # frames that shared a millisecond were each given a whole one
        is_coarse = timing.time_base >= Fraction(1, 1000) and info.container != "avi"
        return timing.repaired and is_coarse and ticks < 2 * info.frame_count
    if ticks > MPEG_CLOCK_TICKS // 2:  # a restart of the clock may have been taken for a wrap
        pts = index.all_pts()
        return bool((pts[1:] - pts[:-1] > MPEG_CLOCK_TICKS // 2).any())
    if not timing.repaired or info.picture_count != info.frame_count:
        return timing.repaired and info.container == "mpeg"
    with Demuxer(source, info.stream_index) as demuxer:
        return any(
            each.pts is None or each.offset_bytes < 0 for each in islice(demuxer.packets(), _SAMPLED_PACKETS)
        )
