"""The five questions, and what the user said."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from vidprep.hardware import NO_GPU, READERS, Gpu, Reader, Size
from vidprep.read.patterns import Pattern


@dataclass(frozen=True, slots=True)
class Question:
    """One of the five questions of `recommend`, as its `ask` callback gets it."""

    key: str  # the keyword of `recommend` that answers it
    topic: str  # its short title
    text: str  # what to ask the user

    @property
    def flag(self) -> str:
        """The command-line option that answers it."""
        return "--" + self.key.replace("_", "-")


QUESTIONS = (
    Question("storage_bound", "Storage", "Is storage or bandwidth the bottleneck?"),
    Question("gpu", "GPU", "Which GPU does training run on?"),
    Question("random_access", "Random access", "Are frames read at random?"),
    Question("reconstruction", "Reconstruction", "Is the task pixel-level reconstruction?"),
    Question("share", "Sharing", "Is the video shared or previewed on the web?"),
)


@dataclass(frozen=True, slots=True)
class Answers:
    """None is an unanswered question, which counts as no."""

    storage_bound: bool | None = None
    gpu: tuple[Gpu, ...] | None = None
    random_access: bool | None = None
    reconstruction: bool | None = None
    share: bool | None = None

    pattern: Pattern | None = None
    decode: Literal["cpu", "gpu"] | None = None  # None: the CPU, in a codec that the GPU has too
    reader: Reader = READERS["vidprep"]
    frame_sizes: tuple[Size, ...] = ()  # of the videos as they will be written, where those are known
    overrides: Mapping[str, object] = field(default_factory=dict, hash=False)  # size, rate and sound
    audio: bool | None = None

    @property
    def targets(self) -> tuple[Gpu, ...]:
        return self.gpu or (NO_GPU,)

    @property
    def reads_at_random(self) -> bool:
        """Every read pattern samples at random, so giving one answers the question."""
        return self.pattern is not None if self.random_access is None else self.random_access

    @property
    def needs_hardware(self) -> bool:
        return self.decode == "gpu" or not self.reader.on_cpu

    @property
    def unanswered(self) -> tuple[Question, ...]:
        implied = "random_access" if self.pattern else None
        return tuple(each for each in QUESTIONS if getattr(self, each.key) is None and each.key != implied)

    def skips_pictures(self, codec: str) -> bool:
        """Whether the reader decodes only what a frame needs, on the device that will decode."""
        return codec in self.reader.skips_on_gpu if self.needs_hardware else self.reader.skips_pictures

    def unable(self, codec: str, bit_depth: int, chroma: str = "420") -> tuple[Gpu, ...]:
        """The targets that do not decode such video in hardware, at every known frame size."""
        return tuple(
            gpu
            for gpu in self.targets
            if not all(gpu.decodes(codec, bit_depth, chroma, size) for size in self.frame_sizes or (None,))
        )
