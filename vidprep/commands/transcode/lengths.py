"""The lengths that `--output-frames` allows."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from vidprep.errors import UsageError
from vidprep.media.limits import MAX_FRAMES

_FORMULA = re.compile(r"([1-9][0-9]*)\*?[nk](?:\+([0-9]+))?((?:,(?:min|max)=[0-9]+)*)")
_LIST = re.compile(r"[1-9][0-9]*f?(,[1-9][0-9]*f?)*")


@dataclass(frozen=True, slots=True)
class Lengths:
    allowed: range | tuple[int, ...]  # rising, in output frames
    chunk: bool  # what is left after a clip gives further clips

    def __str__(self) -> str:
        """Stored in the output manifest."""
        allowed = self.allowed
        if isinstance(allowed, range):
            text = f"{allowed.start}..{allowed[-1]}/{allowed.step}"
        else:
            text = "|".join(map(str, allowed))
        return f"output_frames={text}{',chunk' * self.chunk}"


def parse_lengths(value: int | str | Iterable[int] | None, *, chunk: bool) -> Lengths | None:
    if value is None:
        if chunk:
            raise UsageError("--chunk cuts clips of the lengths of --output-frames", "give that too")
        return None
    text = ",".join(map(str, value)) if isinstance(value, Iterable) and not isinstance(value, str) else value
    word = str(text).lower().replace(" ", "")
    if _LIST.fullmatch(word):
        return Lengths(tuple(sorted(set(map(int, word.replace("f", "").split(","))))), chunk)
    if not (match := _FORMULA.fullmatch(word)):
        remedy = "write 81, 33,49,81, 4n+1 or 4n+1,min=17,max=81"
        raise UsageError(f"--output-frames: '{text}' is not valid", remedy)
    step, offset = int(match[1]), int(match[2] or 0)
    bounds = {key: int(number) for key, number in re.findall(r"(min|max)=([0-9]+)", match[3])}
    least, most = max(1, bounds.get("min", step + offset)), min(bounds.get("max", MAX_FRAMES), MAX_FRAMES)
    if not (allowed := range(least + (offset - least) % step, most + 1, step)):
        raise UsageError(f"--output-frames: '{text}' allows no length", "lower min, or raise max")
    return Lengths(allowed, chunk)
