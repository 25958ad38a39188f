"""The findings that depend on what will read the videos: the library and the GPUs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from vidprep.commands.check.facts import Facts
from vidprep.commands.check.findings import Finding, finding
from vidprep.commands.check.judge import codec_text, format_text
from vidprep.errors import warn
from vidprep.hardware import (
    NO_GPU,
    Gpu,
    Reader,
    find_reader,
    join_names,
    known_gpus,
    resolve_gpus,
)
from vidprep.index.base import Costs
from vidprep.media.shape import Shape
from vidprep.text import number_text

#: Above what any training profile costs any reader, and below what x264's default costs vidprep's.
COSTLY_MEAN_PICTURES = 20


@dataclass(frozen=True, slots=True)
class Targets:
    reader: Reader
    gpus: tuple[Gpu, ...] = ()  # each has a video decoder

    def costs(self, facts: Facts) -> Costs:
        return facts.sparse_costs if self.reader.skips_pictures else facts.forward_costs


def resolve_targets(reader: str, gpu: str | Iterable[str] | None) -> Targets:
    library, named = find_reader(reader), resolve_gpus(gpu or ())
    concerns = list(named.warnings)
    if bare := [each for each in named.gpus if each != NO_GPU and not each.decoders]:
        concerns.append(f"there is no video decoder in {join_names(bare)}, so the CPU decodes every file")
    for concern in concerns:
        warn(concern, stacklevel=3)
    return Targets(library, tuple(each for each in named.gpus if each.decoders))


def judge_for(facts: Facts, targets: Targets) -> list[Finding]:
    return [*_reader(facts, targets), *_gpus(facts, targets.gpus), *_cost(facts, targets)]


def _reader(facts: Facts, targets: Targets) -> Iterator[Finding]:
    reader, title = targets.reader, codec_text(facts.codec)
    if not reader.opens(facts.codec):
        yield finding("reader-unsupported", f"{reader.title} cannot be relied on to open {title}")
    elif facts.container in reader.lacks_containers:
        yield finding(
            "reader-unsupported", f"{reader.title} cannot open {title} outside a container such as MP4"
        )
    elif reader.needs_duration and facts.declares_only_duration and not facts.declared.seconds:
        yield finding("reader-unsupported", f"{reader.title} cannot open a file that states no duration")
    elif not reader.on_cpu and not targets.gpus:
        boards = [each for each in known_gpus() if each.maker in reader.gpu_makers]
        if all(_obstacle(board, facts.codec, facts.shapes) for board in boards):
            shape = next(iter(facts.shapes))
            yield finding(
                "reader-unsupported",
                f"{reader.title} needs a GPU, and none is known to decode {format_text(shape)} {title} "
                f"at {shape.width}x{shape.height}",
            )
    if reader.needs_constant_rate and facts.unevenness:
        yield finding(
            "reader-unsupported", f"{reader.title} needs a constant frame rate", "transcode it with --fps"
        )


def _gpus(facts: Facts, gpus: Iterable[Gpu]) -> Iterator[Finding]:
    unsure, unable = [], dict[tuple[str, str], list[Gpu]]()
    for gpu in gpus:
        if gpu.may_decode_unlisted(facts.codec):
            unsure.append(gpu)
        elif obstacle := _obstacle(gpu, facts.codec, facts.shapes):
            unable.setdefault(obstacle, []).append(gpu)
    for (what, remedy), boards in unable.items():
        yield finding("gpu-unsupported", f"{join_names(boards)} cannot decode {what}", remedy)
    if unsure:
        title = codec_text(facts.codec)
        yield finding("gpu-unknown", f"vidprep does not know whether {join_names(unsure)} can decode {title}")


def _obstacle(gpu: Gpu, codec: str, shapes: Iterable[Shape]) -> tuple[str, str] | None:
    """What the board cannot decode, and the remedy if it is not the usual one."""
    title, decoder = codec_text(codec), gpu.decoders.get(codec)
    if decoder is None:
        return title, ""
    for shape in shapes:
        size = shape.width, shape.height
        if not gpu.decodes(codec, shape.bit_depth, shape.chroma):
            return f"{format_text(shape)} {title}", ""
        if not decoder.fits(size):
            limits = {"from": decoder.smallest, "up to": decoder.largest}
            span = " ".join(
                f"{word} {each.value[0]}x{each.value[1]}" for word, each in limits.items() if each
            )
            return f"{title} at {size[0]}x{size[1]}, only {span}", "transcode it to H.264 of a size that fits"
    return None


def _cost(facts: Facts, targets: Targets) -> Iterator[Finding]:
    costs = targets.costs(facts)
    if costs.mean_pictures > COSTLY_MEAN_PICTURES:
        yield finding(
            "costly-gop",
            f"its long GOPs make {targets.reader.title} decode {number_text(costs.mean_pictures)} pictures "
            f"for a random frame, and up to {costs.max_pictures:,}",
        )
