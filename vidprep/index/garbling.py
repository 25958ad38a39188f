"""Finds keyframes that a decoder misreads without complaint, as in parts joined without their parameter sets.

A decoder that reads a slice rightly ends exactly where the slice does. So bytes after its end must not change
the frame, and a change to its last bytes must. That costs three decodes, so few keyframes are tried.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from vidprep.index.base import DAMAGED
from vidprep.index.survey import Survey
from vidprep.media.decode import Decoder, PacketRejected, frame_checksum
from vidprep.media.format import DecoderSetup
from vidprep.storage.source import ByteSource

_SAMPLED_KEYFRAMES = 4


def flag_garbled(source: ByteSource, found: Survey, *, thorough: bool) -> None:
    """Samples the keyframes that look like joins, or all if `thorough`. If one fails, it tries every one."""
    if not (found.parser.conceals_garbled_slices and found.direct):
        return
    keyframes = np.flatnonzero(np.frombuffer(found.starts, np.uint8)).tolist()
    sample = _sample(found.parser.possible_joins(keyframes, found.headers))
    if thorough or not found.demuxer.stores_presentation_times:  # such a stream is about to be decoded whole
        sample = sorted({*sample, *_sample(keyframes[1:])})
    # If even the first fails, it may be that the encoder pads its slices.
    if any(_garbled(source, found, sample)) and not list(_garbled(source, found, keyframes[:1])):
        for position in _garbled(source, found, keyframes[1:]):
            found.flags[position] |= DAMAGED


def _sample(positions: Sequence[int]) -> Sequence[int]:
    """Evenly spread, from the last."""
    return positions[:: -(1 + len(positions) // (_SAMPLED_KEYFRAMES + 1))]


def _garbled(source: ByteSource, found: Survey, positions: Sequence[int]) -> Iterator[int]:
    for position in positions:
        data = source.read(found.offsets[position], found.sizes[position])
        if altered := found.parser.alter_end(data):
            setup = found.decoder_setup(found.demuxer.setup)
            parameters = list(found.parameter_sets)[found.parameter_ids[position]]
            plain, extended, scrambled = (_decode(setup, parameters + each) for each in (data, *altered))
            if not plain or extended != plain or scrambled == plain:
                yield position


def _decode(setup: DecoderSetup, data: bytes) -> list[int]:
    # A new decoder, since the blocks that a garbled slice leaves out keep what their buffer held before.
    decoder = Decoder(setup)
    try:
        return [frame_checksum(each) for each in decoder.decode(data, 0, True) + decoder.drain()]
    except PacketRejected:
        return []
