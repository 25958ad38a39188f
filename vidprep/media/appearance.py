"""Reads a decoded frame's tags into an `Appearance`."""

import math
import struct
from fractions import Fraction

from av.sidedata.sidedata import Type as SideDataType
from av.video.format import VideoFormat
from av.video.frame import VideoFrame

from vidprep.media.format import (
    MATRIX_BT2020,
    MATRIX_NAMES,
    MATRIX_RGB,
    PRIMARIES_NAMES,
    TRANSFER_HLG,
    TRANSFER_NAMES,
    TRANSFER_PQ,
    UNSPECIFIED,
    Appearance,
    guess_matrix,
)
from vidprep.media.versions import primaries_and_transfer

RANGE_LIMITED, RANGE_FULL = 1, 2  # AVColorRange
_BOTTOM_FIELD_FIRST = (3, 5)  # AVFieldOrder
_CHROMA_BY_SUBSAMPLING = {(1, 1): "444", (2, 1): "422", (2, 2): "420", (4, 1): "411", (1, 2): "440"}


def describe_frame(
    frame: VideoFrame, pixel_aspect: Fraction | None, field_order: int, crop: tuple[int, int, int, int] | None
) -> Appearance:
    chroma = chroma_of(frame.format)
    ignored = []

    def known(label: str, code: int, names: dict[int, str]) -> int:
        if code in names:
            return code
        if code not in (0, UNSPECIFIED):
            ignored.append(f"colour {label} {code}")
        return UNSPECIFIED

    primaries, transfer = primaries_and_transfer(frame)
    primaries = known("primaries", primaries, PRIMARIES_NAMES)
    transfer = known("transfer", transfer, TRANSFER_NAMES)
    matrix = MATRIX_RGB if chroma == "rgb" else known("matrix", frame.colorspace, MATRIX_NAMES)
    if is_guessed := matrix == UNSPECIFIED:
        is_hdr = transfer in (TRANSFER_PQ, TRANSFER_HLG)
        matrix = MATRIX_BT2020 if is_hdr else guess_matrix(frame.width, frame.height)
    mirrored, degrees = _orientation(frame)
    if abs(degrees - 90 * round(degrees / 90)) > 1:
        ignored.append(f"rotation by {degrees:.0f} degrees")
    if not pixel_aspect or abs(pixel_aspect - 1) <= Fraction(1, 100):
        pixel_aspect = Fraction(1)
    return Appearance(
        width=frame.width,
        height=frame.height,
        pixel_format=frame.format.name,
        bit_depth=bit_depth_of(frame.format),
        chroma=chroma,
        matrix=matrix,
        full_range=is_full_range(frame, default=chroma in ("rgb", "gray")),
        primaries=primaries,
        transfer=transfer,
        pixel_aspect=Fraction(pixel_aspect),
        crop=crop,
        mirrored=mirrored,
        quarter_turns=round(degrees / 90) % 4,
        field_order=("bff" if field_order in _BOTTOM_FIELD_FIRST else "tff")
        if frame.interlaced_frame
        else None,
        ignored_tags=tuple(ignored),
        matrix_is_guessed=is_guessed,
    )


def is_full_range(frame: VideoFrame, *, default: bool) -> bool:
    return frame.color_range == RANGE_FULL if frame.color_range else default


def bit_depth_of(pixel_format: VideoFormat) -> int:
    return max(8, *(component.bits for component in pixel_format.components))


def chroma_of(pixel_format: VideoFormat) -> str:
    if pixel_format.is_rgb or pixel_format.has_palette:
        return "rgb"
    if len(pixel_format.components) < 3:
        return "gray"
    subsampling = (16 // pixel_format.chroma_width(16), 16 // pixel_format.chroma_height(16))
    return _CHROMA_BY_SUBSAMPLING.get(subsampling, "410")


def _orientation(frame: VideoFrame) -> tuple[bool, float]:
    """Whether to mirror the frame, and by how many degrees to turn it counter-clockwise after that."""
    matrix = frame.side_data.get(SideDataType.DISPLAYMATRIX)
    if matrix is None:
        return False, 0.0
    # A stored point (x, y) is shown at (a x + c y, b x + d y), with y downwards.
    a, b, _, c, d, *_ = struct.unpack("=9i", bytes(matrix))
    mirrored = a * d - b * c < 0
    if mirrored:
        a, b = -a, -b
    return mirrored, math.degrees(math.atan2(-b, a))
