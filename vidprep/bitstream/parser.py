"""What every codec's parser provides.

Parsing has two steps. `split` is cheap and sees every packet. `link` works on the headers that `split`
kept, a GOP at a time, so a reader with no index pays only for the GOPs that it reads.
"""

import bisect
import contextlib
import enum
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_GOPS_LINKED_AT_ONCE = 16

new_row = tuple.__new__  # a NamedTuple's own constructor is Python code, and takes twice as long


class NotUnderstood(Exception):
    """Malformed bytes, or a feature that the parser does not model. The caller decodes more instead."""


class Start(enum.IntEnum):
    """Whether decoding can start at a unit."""

    NO = 0
    PROVEN = 1
    CLAIMED = 2  # by a flag that is sometimes wrong, so frames reached from it need checking


class NalRole(enum.IntEnum):
    """What a NAL unit's first bytes tell. A plain packet has one first slice, and nothing notable."""

    NOTABLE = 0  # it may start a GOP, change the parser's state, or be refused
    FIRST_SLICE = 1
    LATER_SLICE = 2
    ASIDE = 3  # it has no bearing on which frames there are


class Unit(NamedTuple):
    """The smallest part of a packet that can be fed to a decoder alone: one picture."""

    size_bytes: int
    start: Start
    header: bytes = b""  # what `link` needs; empty if the unit is malformed
    parameters: bytes = b""  # the parameter sets in force, ready to be sent ahead of the unit
    shown: bool = True  # the decoder outputs a frame
    coded: bool = True  # false if it only shows a picture that was decoded earlier
    malformed: bool = False  # if it gives no frame, that is damage, whether or not the decoder complains


class Link(NamedTuple):
    references: tuple[int, ...]  # earlier units that must be decoded first, counted from the first given
    display_order: int | None = None  # rises in output order within a GOP, where the codec says it
    is_orphan: bool = False  # a picture that it may refer to is missing from the stream
    is_splice: bool = False  # a keyframe whose GOP is open, but which does not continue the pictures before


class Losses(NamedTuple):
    """The positions of units, as for the fields of `Link`."""

    orphans: set[int]
    splices: set[int]


class Parser:
    #: Whether each shown unit is known to give exactly one frame, so that counting needs no decoder.
    counts_frames = True
    #: Whether `Unit.parameters` is all that a flushed decoder needs, so that videos can share decoders.
    shares_decoders = False
    #: Whether frames can be shown in another order than they are stored in.
    reorders = False
    #: Whether a decoder makes up frames for the pictures before the first start.
    conceals_missing_start = False
    #: Whether a decoder says nothing of a slice that ends before or after its data does.
    conceals_garbled_slices = False

    def __init__(self, extradata: bytes) -> None:
        self.decoder_options: dict[str, str] = {}
        self.set_extradata(extradata)

    def set_extradata(self, extradata: bytes) -> None:
        """Takes the container's codec configuration, which can change between packets."""

    def split(self, packet: bytes, is_keyframe: bool) -> list[Unit]:
        """The units that make up the next packet. `NotUnderstood` gives up on the whole stream."""
        raise NotImplementedError

    def nal_roles(self, heads: NDArray[np.uint8]) -> NDArray[np.int64]:
        """The `NalRole` for each row of a unit's first bytes, where units have lengths of four bytes."""
        return np.full(len(heads), NalRole.NOTABLE)

    def link(
        self, headers: Sequence[bytes], parameters: Sequence[bytes], starts: Sequence[int] = ()
    ) -> Iterator[Link]:
        """The links of consecutive units, of which the first starts a GOP.

        The keyframe of an open GOP refers to what must precede it when its leading pictures are wanted.
        From the unit where this stops or raises `NotUnderstood`, each one needs all before it.
        """
        return iter(())

    def understood_links(
        self, headers: Sequence[bytes], parameters: Sequence[bytes], starts: Sequence[int]
    ) -> list[Link]:
        links: list[Link] = []
        with contextlib.suppress(NotUnderstood):
            for link in self.link(headers, parameters, starts):
                links.append(link)  # one by one, to keep those before a failure
        return links

    def losses(self, headers: Sequence[bytes], parameters: Sequence[bytes], starts: Sequence[int]) -> Losses:
        """Of the whole stream, once it has been split."""
        edges = [*(position for position, start in enumerate(starts) if start), len(starts)]
        losses = Losses(set(), set())
        if self.conceals_missing_start and edges[0]:
            losses = Losses(set(range(edges[0])), {edges[0]})
        gop, last = 0, len(edges) - 1
        while gop < last:
            end_gop = min(gop + _GOPS_LINKED_AT_ONCE, last)
            first, end = edges[gop], edges[end_gop]
            links = self.understood_links(headers[first:end], parameters[first:end], starts[first:end])
            losses.orphans.update(place for place, each in enumerate(links, first) if each.is_orphan)
            losses.splices.update(place for place, each in enumerate(links, first) if each.is_splice)
            if first + len(links) < end:
                gop = bisect.bisect_right(edges, first + len(links))
            else:  # the last GOP is linked again, since the next one may depend on it
                gop = end_gop - (end_gop < last)
        return losses

    def possible_joins(self, keyframes: Sequence[int], headers: Sequence[bytes]) -> list[int]:
        """The keyframes that the first part's encoder would not have put there by itself."""
        return []

    def alter_end(self, packet: bytes) -> tuple[bytes, bytes] | None:
        """The packet with bytes added to its last slice, and with that slice's last bytes changed."""
        return None

    def may_follow_keyframe(self, header: bytes, parameters: bytes) -> bool:
        """Whether a keyframe could have been lost just before this unit without `link` noticing."""
        return False
