"""The ways in which training samples a video: single frames, clips, equal segments, or a fixed rate."""

import math
import re
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from vidprep.errors import UsageError

EXAMPLES = ("frame", "clip:8x4", "clip:16x2-8", "clip:16@8fps", "uniform:8", "fps:2,max=768")
CLOCK_ROUNDING_SECONDS = 0.001  # two containers may round one instant differently
NTSC = 1.001  # 30 frames a second over 29.97

_COUNT = r"(?P<count>\d{1,7})"
_RATE = r"(?P<rate>\d{0,6}\.?\d{1,17})"
_STRIDES = r"(?P<stride>\d{1,7})(?:-(?P<max_stride>\d{1,7}))?"
_BOUNDS = r"(?:,min=(?P<min_count>\d{1,7})|,max=(?P<count>\d{1,7})|,multiple=(?P<multiple>\d{1,7}))*"
_SPELLINGS = {
    "frame": "frame",
    "clip": f"clip:{_COUNT}(?:x{_STRIDES}|@{_RATE}fps)?",
    "uniform": f"uniform:{_COUNT}",
    "fps": f"fps:{_RATE}{_BOUNDS}",
}


class RandomSource(Protocol):
    def random(self) -> float:
        """From 0 up to 1."""


@dataclass(frozen=True, slots=True)
class Pattern:
    """Which frames make a sample: the parsed form of text such as "clip:8x4"."""

    kind: Literal["frame", "clip", "uniform", "fps"]  # the word before the colon
    count: int | None = 1  # for "fps", the most frames; None for no limit
    stride: int = 1  # between a clip's frames
    rate: float = 0.0  # frames a second; a clip has this or a stride
    max_stride: int | None = None  # if the stride is drawn, from `stride` to this
    min_count: int = 1  # for "fps", the fewest frames
    multiple: int = 1  # for "fps", a factor of the count

    def __str__(self) -> str:
        strides = f"{self.stride}-{self.max_stride}" if self.max_stride else self.stride
        spacing = f"@{self.rate:g}fps" if self.rate else f"x{strides}"
        bounds = (("min", self.min_count, 1), ("max", self.count, None), ("multiple", self.multiple, 1))
        limits = "".join(f",{name}={value}" for name, value, default in bounds if value != default)
        return {
            "frame": "frame",
            "clip": f"clip:{self.count}{spacing}",
            "uniform": f"uniform:{self.count}",
            "fps": f"fps:{self.rate:g}{limits}",
        }[self.kind]

    @property
    def fixed_stride(self) -> int:
        """The stride that every sample has in every video; 1 if there is none."""
        return 1 if self.max_stride else self.stride

    @property
    def fewest(self) -> int:
        """The lowest count that `min=` and `multiple=` allow."""
        return math.ceil(self.min_count / self.multiple) * self.multiple

    def steps(self, seconds: float) -> tuple[int, float]:
        """For "fps": how many frames to take from so long a video, and the seconds between them.

        A count that the bounds change is spread over the whole video. `multiple=` rounds down, as Qwen does.
        """
        step = max(1 / self.rate, seconds / (self.count or math.inf))
        count = max(1, math.ceil((seconds - CLOCK_ROUNDING_SECONDS) / step))
        if self.multiple == 1 and count >= self.min_count:
            return count, step
        count = min(count, int((seconds + CLOCK_ROUNDING_SECONDS) / step))
        count = max(self.fewest, count - count % self.multiple)
        return count, seconds / count

    def fits(self, frames: Any, seconds: Any) -> Any:
        """Whether a sample of so long a video needs no padding. The lengths can be arrays."""
        count = self.count or 1
        if self.kind == "fps" or count == 1:
            return frames >= self.fewest
        if self.rate:
            return seconds > (count - 1) / self.rate * NTSC + CLOCK_ROUNDING_SECONDS + 1e-6
        return frames > (count - 1) * self.stride

    def strides(self, frame_count: int) -> range:
        """Those at which a clip fits in so many frames, or else the smallest."""
        widest = self.max_stride or self.stride
        if self.count and self.count > 1:
            widest = min(widest, (frame_count - 1) // (self.count - 1))
        return range(self.stride, max(self.stride, widest) + 1)

    def sample(self, frame_count: int, duration_seconds: float, rng: RandomSource) -> list[int]:
        """The frame numbers of one sample. A clip that outlasts the video repeats its last frame.

        Rates go by the video's mean rate, which is enough to measure reads. The dataset uses the true times.
        """
        count = self.count or 1
        if self.kind == "uniform":  # one frame from each of equal segments
            return [
                int((segment + rng.random()) * frame_count / count) % frame_count for segment in range(count)
            ]
        if self.kind == "fps" and self.fewest > 1:
            count, _ = self.steps(duration_seconds)
            return [step * frame_count // count for step in range(count)]
        if self.kind == "fps":  # a limit thins the frames out rather than cutting them off
            steps = max(1, min(duration_seconds * self.rate, self.count or frame_count, frame_count))
            starts = (int(step * frame_count / steps + 1e-6) for step in range(math.ceil(steps - 1e-9)))
            return [min(start, frame_count - 1) for start in starts]
        stride: float = self.stride
        if self.rate:
            stride = frame_count / duration_seconds / self.rate
        elif self.max_stride:
            strides = self.strides(frame_count)
            stride = strides[int(rng.random() * len(strides))]
        offsets = [int(step * stride + 1e-6) for step in range(count)]
        first = int(rng.random() * max(1, frame_count - offsets[-1]))
        return [min(first + each, frame_count - 1) for each in offsets]


def parse_pattern(text: str | Pattern) -> Pattern:
    if isinstance(text, Pattern):
        return text
    compact = "".join(text.lower().split())
    kind = compact.partition(":")[0]
    match = re.fullmatch(_SPELLINGS[kind], compact) if kind in _SPELLINGS else None
    numbers = {name: float(value) for name, value in match.groupdict().items() if value} if match else {}
    if match is None or 0 in numbers.values() or compact.count(",") >= max(1, len(numbers)):
        spellings = f"{', '.join(EXAMPLES[:-1])} or {EXAMPLES[-1]}"
        bounds_help = "; fps also takes min= and multiple=, each once" if kind == "fps" else ""
        raise UsageError(f"'{text}' is no read pattern", f"write {spellings}{bounds_help}")
    count = int(numbers["count"]) if "count" in numbers else None if kind == "fps" else 1
    stride = int(numbers.get("stride", 1))
    widest = int(numbers.get("max_stride", stride))
    if widest < stride:
        raise UsageError(f"'{text}' has its strides backwards", f"write clip:{count}x{widest}-{stride}")
    bounds = {name: int(numbers.get(name, 1)) for name in ("min_count", "multiple")}
    rate, max_stride = numbers.get("rate", 0.0), widest if widest > stride else None
    pattern = Pattern(kind, count, stride, rate, max_stride, **bounds)  # type: ignore[arg-type]
    if count and count < pattern.fewest:
        raise UsageError(f"'{text}' allows no number of frames", f"give max={pattern.fewest} or more")
    return pattern
