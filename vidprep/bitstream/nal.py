"""What H.264 and HEVC share: NAL framing, parameter sets and picture order counts."""

from vidprep.bitstream.bits import BitReader
from vidprep.bitstream.parser import NotUnderstood

_START_CODE = b"\0\0\1"


def payload_bits(escaped: bytes) -> BitReader:
    """Reads a NAL unit's payload without its emulation prevention bytes (H.264 7.4.1)."""
    return BitReader(escaped.replace(b"\0\0\3", b"\0\0"))


def nal_ranges(packet: bytes, length_bytes: int) -> list[tuple[int, int]] | None:
    """The start and end of each NAL unit, or None if the framing is broken.

    `length_bytes` is the size of the length before each unit, or 0 for start codes (Annex B).
    """
    ranges = []
    if length_bytes:
        end = 0
        while end < len(packet):
            start = end + length_bytes
            end = start + int.from_bytes(packet[end:start])
            if end > len(packet) or end == start:
                return None
            ranges.append((start, end))
        return ranges
    found = packet.find(_START_CODE)
    while found >= 0:
        start = found + 3
        found = packet.find(_START_CODE, start)
        end = found if found >= 0 else len(packet)
        if end > start:
            ranges.append((start, end))
    return ranges or None


def nal_units(data: bytes, length_bytes: int) -> list[bytes]:
    return [data[start:end] for start, end in nal_ranges(data, length_bytes) or ()]


def counted_nal_units(record: bytes, offset: int, count: int) -> tuple[list[bytes], int]:
    """`count` units with 16-bit lengths, as in avcC and hvcC (ISO/IEC 14496-15), and where they end."""
    units = []
    for _ in range(count):
        start = offset + 2
        offset = start + int.from_bytes(record[offset:start])
        if offset > len(record) or offset == start:
            raise NotUnderstood("the codec configuration is cut off")
        units.append(record[start:offset])
    return units, offset


class ParameterSets:
    """The latest parameter set of each type and id."""

    def __init__(self) -> None:
        self.length_bytes = 0
        self.framed = b""  # all of them, framed as this stream's packets are
        self._sets: dict[tuple[int, int], bytes] = {}

    def holds(self, nal: bytes) -> bool:
        return nal in self._sets.values()

    def put(self, nal_type: int, set_id: int, nal: bytes) -> None:
        if self.length_bytes and len(nal) >> (8 * self.length_bytes):
            raise NotUnderstood("a parameter set is too long for the stream's framing")
        self._sets[nal_type, set_id] = nal
        # Sorting by type puts each set after the ones that it refers to, in both codecs.
        self.framed = b"".join(
            (len(each).to_bytes(self.length_bytes) if self.length_bytes else b"\0" + _START_CODE) + each
            for _, each in sorted(self._sets.items())
        )

    def set_framing(self, length_bytes: int) -> None:
        if self._sets and length_bytes != self.length_bytes:
            raise NotUnderstood("the framing changes")
        self.length_bytes = length_bytes


def unwrap_order_count(low_bits: int, bit_count: int, previous: int) -> int:
    """The picture order count nearest to `previous` that ends in `low_bits` (H.264 8.2.1.1, H.265 8.3.1)."""
    period = 1 << bit_count
    step = (low_bits - previous) % period
    return previous + (step if step <= period // 2 else step - period)
