"""What the answers allow. The checklist takes the first choice left; a measurement can weigh them all."""

import enum
from dataclasses import dataclass

from vidprep.advise.answers import Answers
from vidprep.errors import UsageError
from vidprep.hardware import join_names


class Layout(enum.Enum):
    """How far apart keyframes may be."""

    INTRA = enum.auto()  # every frame is one
    PAIRS = enum.auto()  # a GOP of 2, for readers that decode from the keyframe
    SHORT = enum.auto()  # about 17
    COMPACT = enum.auto()  # 32 to 49, yet still a few pictures a frame for vidprep's reader
    LONG = enum.auto()  # whatever is smallest


@dataclass(frozen=True, slots=True)
class Constraints:
    codecs: tuple[str, ...]  # never empty; the preferred one first
    bit_depth: int
    high_quality: bool
    layout: Layout


# H.264 is the cheapest on a CPU and AV1 the smallest. 10-bit H.264 is left out, since almost no GPU takes it.
_FASTEST_FIRST = {8: ("h264", "hevc", "av1"), 10: ("hevc", "av1")}
_SMALLEST_FIRST = {8: ("av1", "hevc", "h264"), 10: ("av1", "hevc")}


def constrain(answers: Answers) -> Constraints:
    """Raises `UsageError` for answers that no file could satisfy."""
    _refuse_impossible_decoding(answers)
    for bit_depth in (10, 8) if answers.reconstruction else (8,):
        if codecs := _codecs(answers, bit_depth):
            return Constraints(codecs, bit_depth, bool(answers.reconstruction), _layout(answers, codecs[0]))
    sizes = ", ".join(f"{width}x{height}" for width, height in answers.frame_sizes)
    raise UsageError(
        f"no codec is decoded in hardware by {join_names(answers.targets)} at {sizes}",
        "resize the videos, or decode on the CPU",
    )


def _refuse_impossible_decoding(answers: Answers) -> None:
    reader = answers.reader
    if not reader.on_cpu:
        makers = " or ".join(sorted(reader.gpu_makers))
        if answers.decode == "cpu":
            raise UsageError(
                f"{reader.title} decodes only on a GPU", "drop --decode cpu, or use another --reader"
            )
        if unable := [
            gpu for gpu in answers.gpu or () if gpu.maker not in reader.gpu_makers or not gpu.decoders
        ]:
            raise UsageError(
                f"{reader.title} needs a GPU from {makers} with a video decoder, so it cannot read on "
                f"{join_names(unable)}",
                "name another --gpu, or use another --reader",
            )
    if answers.decode == "gpu":
        if answers.gpu is None:
            raise UsageError("--decode gpu depends on the GPU", "name it with --gpu NAME, or use --gpu auto")
        if unable := [gpu for gpu in answers.targets if not gpu.decoders]:
            raise UsageError(
                f"--decode gpu is impossible on {join_names(unable)}, for lack of a video decoder",
                "name another --gpu, or use --decode cpu",
            )


def _codecs(answers: Answers, bit_depth: int) -> tuple[str, ...]:
    eight_bits_on_cpu = answers.decode == "cpu" and bit_depth == 8
    order = _SMALLEST_FIRST if answers.storage_bound and not eight_bits_on_cpu else _FASTEST_FIRST
    opened = tuple(codec for codec in order[bit_depth] if answers.reader.opens(codec))
    if eight_bits_on_cpu:
        return opened
    if bit_depth > 8 and answers.reads_at_random:  # at that depth, only HEVC keeps a frame to a few pictures
        opened = tuple(sorted(opened, key=_FASTEST_FIRST[bit_depth].index))
    # A target without any decoder uses its CPU whatever is chosen, so it must not cost the others theirs.
    voters = [gpu for gpu in answers.targets if gpu.decoders]
    if answers.needs_hardware:
        return tuple(codec for codec in opened if set(voters).isdisjoint(answers.unable(codec, bit_depth)))
    # Decoding on a GPU is unmeasured, so its limits on size and depth must not cost the CPU speed or bytes.
    # Staying with codecs that the GPUs have keeps that path open.
    return tuple(codec for codec in opened if all(codec in gpu.decoders for gpu in voters))


def _layout(answers: Answers, codec: str) -> Layout:
    if not answers.reads_at_random:
        # Where H.264 serves a storage-bound job, it was chosen for speed and there is no archive profile.
        return Layout.LONG if answers.storage_bound and codec != "h264" else Layout.COMPACT
    kind = answers.pattern.kind if answers.pattern else None
    if kind == "frame" and not answers.storage_bound:
        return Layout.INTRA
    if answers.skips_pictures(codec):
        # Half the keyframes cost two more pictures at worst, which pays where size matters or is large.
        return Layout.COMPACT if answers.storage_bound or answers.reconstruction else Layout.SHORT
    # Other readers decode from the keyframe. A clip shares that cost among its frames, and scattered frames
    # do not. A GOP of 2 multiplies the size, so a storage-bound job gets it only for single frames.
    if kind == "clip" or (answers.storage_bound and kind != "frame"):
        return Layout.SHORT
    return Layout.PAIRS
