"""An accelerator, as far as video goes: what its decoder accepts, and how sure we are of that."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

Size = tuple[int, int]  # width, height
Source = Literal["maker", "secondary", "unconfirmed"]

MARKS: Mapping[Source, str] = {"maker": "", "secondary": "†", "unconfirmed": "*"}
CODEC_TITLES = {"h264": "H.264", "hevc": "HEVC", "av1": "AV1", "vp9": "VP9", "ffv1": "FFV1"}

# Codecs that the table leaves out, although some of this maker's boards decode them.
_UNLISTED_CODECS = {
    "NVIDIA": {"mjpeg", "mpeg1video", "mpeg2video", "mpeg4", "vc1", "vp8", "wmv3"},
    "AMD": {"mjpeg"},
    "Intel": {"mjpeg", "vp9"},
    "Apple": {"mjpeg", "prores", "vp9"},
}

_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class Fact(Generic[_T]):
    """A value and its source: "maker", "secondary" (marked † in tables) or "unconfirmed" (marked *)."""

    value: _T  # what is claimed
    source: Source = "maker"  # where the claim comes from

    @property
    def mark(self) -> str:
        """What follows the value in tables."""
        return MARKS[self.source]


@dataclass(frozen=True, slots=True)
class Decoder:
    """What the hardware accepts of one codec. A limit of None is not known."""

    bit_depths: Fact[Mapping[str, int]]  # the highest, for each chroma format
    smallest: Fact[Size] | None = None  # the least width and height
    largest: Fact[Size] | None = None  # the greatest width and height
    fps_1080p: int | None = None  # for one engine

    def fits(self, size: Size) -> bool:
        least = self.smallest.value if self.smallest else (1, 1)
        most = self.largest.value if self.largest else size
        return all(low <= side <= high for low, side, high in zip(least, size, most, strict=True))


@dataclass(frozen=True, slots=True)
class Instance:
    """A family of cloud machines."""

    provider: str  # the cloud that offers them
    name: Fact[str]  # the source is that of the claim that these machines hold this board


@dataclass(frozen=True, slots=True)
class Gpu:
    """A board, with what it decodes and encodes in hardware. vidprep measured none of it."""

    name: str  # such as "H100"
    maker: str = ""  # such as "NVIDIA"
    generation: str = ""  # its architecture
    decoders: Mapping[str, Decoder] = field(default_factory=dict, hash=False)  # By codec.
    engines: Fact[int] | None = None  # how many decoder engines it has
    nvenc: Fact[tuple[str, ...]] | None = None  # the codecs that it encodes
    note: str = ""  # a caveat, or empty
    aliases: tuple[str, ...] = ()  # other names that select it
    bare_slices: tuple[str, ...] = ()  # MIG slices that get no decoder engine
    instances: tuple[Instance, ...] = ()  # the cloud machines that have it

    def decodes(self, codec: str, bit_depth: int = 8, chroma: str = "420", size: Size | None = None) -> bool:
        """Whether such video is decoded in hardware. Without a `size`, the frame's limits are left aside."""
        decoder = self.decoders.get(codec)
        if decoder is None or bit_depth > decoder.bit_depths.value.get(chroma, 0):
            return False
        return size is None or decoder.fits(size)

    def may_decode_unlisted(self, codec: str) -> bool:
        """Whether the table's silence about a codec is no proof that this board lacks it."""
        return codec not in self.decoders and codec in _UNLISTED_CODECS.get(self.maker, ())

    def to_json(self) -> dict[str, object]:
        return {
            "name": self.name,
            "maker": self.maker,
            "generation": self.generation,
            "engines": _fact_json(self.engines),
            "decoders": {
                codec: {
                    "bit_depths": _fact_json(decoder.bit_depths),
                    "smallest": _fact_json(decoder.smallest),
                    "largest": _fact_json(decoder.largest),
                    "fps_1080p": decoder.fps_1080p,
                }
                for codec, decoder in self.decoders.items()
            },
            "nvenc": _fact_json(self.nvenc),
            "aliases": list(self.aliases),
            "instances": [
                {"provider": instance.provider, "name": instance.name.value, "source": instance.name.source}
                for instance in self.instances
            ],
            "note": self.note,
        }


# One more target that decodes nothing, so that "every GPU must decode it" needs no special case.
NO_GPU = Gpu("none", engines=Fact(0), note="No accelerator: the CPU decodes everything.")


def join_names(gpus: Iterable[Gpu]) -> str:
    """The targets as a sentence names them."""
    *first, last = ("a machine without a GPU" if gpu == NO_GPU else gpu.name for gpu in gpus)
    return f"{', '.join(first)} and {last}" if first else last


def _fact_json(fact: Fact[_T] | None) -> dict[str, object] | None:
    return None if fact is None else {"value": fact.value, "source": fact.source}
