"""`--part K/N`: one machine's share of a batch."""

import hashlib
import re
from typing import NamedTuple

from vidprep.errors import UsageError
from vidprep.storage.database import to_blob


class Part(NamedTuple):
    index: int  # type: ignore[assignment]
    count: int  # type: ignore[assignment]

    def has(self, name: str) -> bool:
        """By the name alone, so that other inputs, their order and the machine make no difference."""
        if self.count == 1:
            return True
        return int.from_bytes(hashlib.sha256(to_blob(name)).digest()[:8]) % self.count == self.index


def parse_part(text: str | None) -> Part:
    """None is the whole."""
    match = re.fullmatch(r"\s*([0-9]{1,18})/([0-9]{1,18})\s*", "0/1" if text is None else str(text))
    if not match or int(match[1]) >= int(match[2]):
        raise UsageError(
            f"--part {text}: not valid", "give K/N with K from 0 to N-1, such as 0/4 for the first of four"
        )
    return Part(int(match[1]), int(match[2]))
