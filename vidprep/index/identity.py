"""Tells whether a stored index is of a video's every byte, which the sampled fingerprint cannot.

Readers never ask: they check each picture's CRC as they fetch it.
"""

import hashlib
import os
import zlib

import numpy as np

from vidprep.index.base import Index, Picture
from vidprep.index.file_format import StoredIndex
from vidprep.index.header import Fork, Identity
from vidprep.media.demux import Demuxer
from vidprep.storage.fingerprint import content_digest, version_of
from vidprep.storage.locations import absolute
from vidprep.storage.ranges import ByteSource, Slice

_PICTURES_PER_READ = 16


def stamp_of(source: ByteSource) -> str:
    """Changes whenever the video is written, moved or copied. Empty if its store reports no version."""
    version = version_of(source.name, source.size_bytes, source.version)
    return version and hashlib.sha256(os.fsencode(f"{absolute(source.name)} {version}")).hexdigest()[:16]


def identify(source: ByteSource) -> Identity:
    """Call it before the scan, so that a write during the scan is noticed next time."""
    return Identity(stamp_of(source), content_digest(source))


def is_current(index: StoredIndex, source: ByteSource) -> bool:
    """Reads the whole video, unless its stamp shows that it has not been touched."""
    if index.location is None:  # no editor keeps an embedded index, so a change there is damage
        return True
    if index.identity is None:  # older indexes; downloading every object again would cost as much as they did
        return source.is_remote or _first_changed_picture(index, source) is None
    stamp = stamp_of(source)
    return bool(stamp and stamp == index.identity.stamp) or content_digest(source) == index.identity.digest


def fork_from(other: StoredIndex, index: Index, source: ByteSource, identity: Identity | None) -> Fork | None:
    """What tells `source` from its twin, the video of `other`. None if `index` serves both."""
    digests = {each.digest for each in (identity, other.identity) if each}
    if (
        identity and other.identity and len(digests) == 1
    ) or other.info.stream_index != index.info.stream_index:
        return None
    changed = _first_changed_picture(other, source)
    if changed and other.info.direct:
        span = changed.offset_bytes, changed.size_bytes
    elif changed or (len(digests) == 2 and not _has_same_content(other, index)):
        span = 0, source.size_bytes  # the index does not say where the difference lies
    else:
        return None
    return Fork(*span, content_digest(Slice(source, *span, source.name)))


def matches(fork: Fork, source: ByteSource) -> bool:
    return content_digest(Slice(source, fork.offset_bytes, fork.size_bytes, source.name)) == fork.digest


def _has_same_content(first: Index, second: Index) -> bool:
    if (one := first.audio()) and (other := second.audio()) and one.directory != other.directory:
        return False  # a directory has the CRCs of pages, which have those of packets
    return first.info == second.info and np.array_equal(first.all_pts(), second.all_pts())


def _first_changed_picture(index: Index, source: ByteSource) -> Picture | None:
    count = index.info.picture_count
    if not index.info.direct:
        with Demuxer(source, index.info.stream_index) as demuxer:
            crcs = (zlib.crc32(packet.data) for packet in demuxer.packets())
            return next(
                (each for each in map(index.picture, range(count)) if each.crc != next(crcs, None)), None
            )
    for first in range(0, count, _PICTURES_PER_READ):
        pictures = list(map(index.picture, range(first, min(first + _PICTURES_PER_READ, count))))
        for picture, data in zip(pictures, source.read_ranges([each[:2] for each in pictures]), strict=True):
            if zlib.crc32(data) != picture.crc:
                return picture
    return None
