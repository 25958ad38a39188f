"""Reads fields of any bit length from the start of a header."""

from vidprep.bitstream.parser import NotUnderstood

# No header that is parsed comes near this, and it keeps the shifts below cheap on any input.
_MAX_HEADER_BYTES = 8192


class BitReader:
    __slots__ = ("_left", "_value")

    def __init__(self, data: bytes) -> None:
        data = data[:_MAX_HEADER_BYTES]
        self._value = int.from_bytes(data)
        self._left = len(data) * 8

    @property
    def bits_left(self) -> int:
        return self._left

    def bits(self, count: int) -> int:
        left = self._left - count
        if left < 0:
            raise NotUnderstood("the header ends early")
        self._left = left
        return (self._value >> left) & ((1 << count) - 1)

    def unsigned(self, limit: int = 2**32) -> int:
        """An Exp-Golomb code, ue(v), which may not exceed `limit`."""
        rest = self._value & ((1 << self._left) - 1)
        # The code has as many bits after its first one as before.
        left = 2 * rest.bit_length() - self._left - 1
        if left < 0:
            raise NotUnderstood("the header ends early")
        self._left = left
        value = (rest >> left) - 1
        if value > limit:
            raise NotUnderstood("a field is out of range")
        return value

    def signed(self) -> int:
        """A signed Exp-Golomb code, se(v)."""
        code = self.unsigned()
        return (code + 1) // 2 if code % 2 else -(code // 2)

    def skip_codes(self, count: int) -> None:
        """Exp-Golomb codes, signed or not."""
        for _ in range(count):
            self.unsigned()
