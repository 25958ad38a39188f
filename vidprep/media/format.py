"""Plain descriptions of a stream: what a bare decoder needs, and how its frames are meant to look."""

from dataclasses import dataclass, replace
from fractions import Fraction

# Code points of ITU-T H.273, which FFmpeg's enumerations follow.
UNSPECIFIED = 2
MATRIX_RGB, MATRIX_BT709, MATRIX_BT601, MATRIX_BT2020 = 0, 1, 6, 9
TRANSFER_PQ, TRANSFER_HLG = 16, 18
UNTAGGED_MATRICES = {"bt601": MATRIX_BT601, "bt709": MATRIX_BT709}

#: The tags that vidprep understands, with FFmpeg's names. Any other counts as unspecified.
MATRIX_NAMES = {1: "bt709", 4: "fcc", 5: "bt470bg", 6: "smpte170m", 7: "smpte240m", 9: "bt2020nc"}
PRIMARIES_NAMES = {
    1: "bt709",
    4: "bt470m",
    5: "bt470bg",
    6: "smpte170m",
    7: "smpte240m",
    8: "film",
    9: "bt2020",
    11: "smpte431",
    12: "smpte432",
}
TRANSFER_NAMES = {
    1: "bt709",
    4: "bt470m",
    5: "bt470bg",
    6: "smpte170m",
    7: "smpte240m",
    8: "linear",
    13: "iec61966-2-1",
    14: "bt2020-10",
    15: "bt2020-12",
    16: "smpte2084",
    18: "arib-std-b67",
}


@dataclass(frozen=True, slots=True)
class DecoderSetup:
    """What a demuxer would have told the decoder."""

    codec: str  # FFmpeg's name for the format, such as "av1"
    decoder: str  # and for the implementation, such as "libdav1d"
    extradata: bytes
    width: int
    height: int
    pixel_format: str | None
    codec_tag: str
    bits_per_coded_sample: int
    reorder_depth: int
    options: tuple[tuple[str, str], ...] = ()
    shareable: bool = False  # another video with an equal setup can take over a flushed decoder


@dataclass(frozen=True, slots=True)
class Appearance:
    """The first decoded frame, and what must be done to it for display: crop, then mirror, then turn."""

    width: int
    height: int
    pixel_format: str
    bit_depth: int
    chroma: str  # "420", "422", "444", another ratio, "gray" or "rgb"
    matrix: int  # tagged, or else guessed
    full_range: bool
    primaries: int
    transfer: int
    pixel_aspect: Fraction = Fraction(1)  # width over height, before turning
    crop: tuple[int, int, int, int] | None = None  # left, top, width, height
    mirrored: bool = False  # left to right
    quarter_turns: int = 0  # counter-clockwise
    field_order: str | None = None  # "tff" or "bff" if interlaced
    ignored_tags: tuple[str, ...] = ()
    matrix_is_guessed: bool = False

    def assuming(self, untagged_matrix: str | None) -> "Appearance":
        """With one of `UNTAGGED_MATRICES` in place of a guess."""
        if untagged_matrix and self.matrix_is_guessed:
            return replace(self, matrix=UNTAGGED_MATRICES[untagged_matrix])
        return self

    @property
    def is_hdr(self) -> bool:
        return self.transfer in (TRANSFER_PQ, TRANSFER_HLG)

    @property
    def upright_size(self) -> tuple[int, int]:
        """Width and height in stored pixels, once cropped and turned."""
        width, height = self.crop[2:] if self.crop else (self.width, self.height)
        return (height, width) if self.quarter_turns % 2 else (width, height)

    @property
    def upright_pixel_aspect(self) -> Fraction:
        return 1 / self.pixel_aspect if self.quarter_turns % 2 else self.pixel_aspect

    @property
    def square_size(self) -> tuple[Fraction, Fraction]:
        """The displayed width and height in square pixels. As in players, the count of rows is kept."""
        width, height = map(Fraction, self.upright_size)
        if self.quarter_turns % 2:
            return width, height * self.pixel_aspect
        return width * self.pixel_aspect, height


def guess_matrix(width: int, height: int) -> int:
    """For untagged video: BT.709 for high definition and BT.601 below it, as players assume."""
    return MATRIX_BT709 if max(width, height) >= 1280 or min(width, height) > 576 else MATRIX_BT601
