"""Decides the size, pixel format and colour of an output, and the filters that lead there from the source."""

import math
import re
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from vidprep.encode.codecs import CODECS
from vidprep.encode.profile import SCALERS, Profile
from vidprep.media.format import (
    MATRIX_BT709,
    MATRIX_NAMES,
    MATRIX_RGB,
    PRIMARIES_NAMES,
    TRANSFER_NAMES,
    Appearance,
    guess_matrix,
)

_BT709 = 1  # as primaries and as a transfer function
_HAS_ALPHA = re.compile(r"yuva|gbrap|ya\d|rgba|bgra|argb|abgr|pal8")
_LOSSLESS_DEPTHS = (8, 9, 10, 12, 14, 16)
# ITU-R BT.2408: HDR's reference white, and the usual mastering peak, in cd/m².
_REFERENCE_WHITE, _HDR_PEAK = 203, 1000


class Filter(NamedTuple):
    name: str
    options: dict[str, object]


@dataclass(frozen=True, slots=True)
class OutputPicture:
    """The upright source is scaled to `scaled_size`, then cropped or padded around `offset` to `size`."""

    size: tuple[int, int]
    scaled_size: tuple[int, int]
    offset: tuple[int, int]
    pixel_aspect: Fraction
    pixel_format: str
    bit_depth: int
    matrix: int
    primaries: int
    transfer: int
    full_range: bool
    tone_mapped: bool
    deinterlaced: bool
    scaler: str = SCALERS[0]

    @property
    def colour_tags(self) -> dict[str, object]:
        """Under the names of ffmpeg's output options."""
        return _colour_tags(self.matrix, self.primaries, self.transfer, self.full_range)


def plan_picture(profile: Profile, source: Appearance) -> OutputPicture:
    lossless = CODECS[profile.codec].is_lossless
    chroma = source.chroma if profile.chroma == "source" else profile.chroma
    depth = source.bit_depth if profile.bit_depth == "source" else profile.bit_depth
    if not lossless:
        chroma = {"rgb": "444", "444": "444", "422": "422"}.get(chroma, "420")
        depth = 8 if depth == 8 else 10
    elif source.quarter_turns % 2 and chroma in ("422", "411", "440"):
        chroma = "444"  # these cannot be turned, but can be widened without loss
    keeps_samples = lossless and not (profile.size or profile.short_side)
    if keeps_samples:
        size = scaled_size = source.upright_size
    else:
        size, scaled_size = _sizes(profile, source)
    left, top = (abs(scaled - side) // 4 * 2 for scaled, side in zip(scaled_size, size, strict=True))
    tone_mapped = source.is_hdr and depth == 8 and not (lossless and profile.bit_depth == "source")
    matrix = MATRIX_BT709 if tone_mapped else source.matrix
    if matrix == MATRIX_RGB and chroma != "rgb":
        matrix = guess_matrix(*size)  # so that readers which ignore the tag guess it too
    has_alpha = lossless and bool(_HAS_ALPHA.match(source.pixel_format))
    return OutputPicture(
        size=size,
        scaled_size=scaled_size,
        offset=(left, top),
        pixel_aspect=source.upright_pixel_aspect if keeps_samples else Fraction(1),
        pixel_format=_pixel_format(chroma, depth, has_alpha),
        bit_depth=min(depth, _LOSSLESS_DEPTHS[-1]),
        matrix=matrix,
        primaries=_BT709 if tone_mapped else source.primaries,
        transfer=_BT709 if tone_mapped else source.transfer,
        full_range=lossless and source.full_range and matrix == source.matrix,
        tone_mapped=tone_mapped,
        deinterlaced=profile.deinterlace and source.field_order is not None,
        scaler=profile.scaler,
    )


def picture_filters(source: Appearance, output: OutputPicture, *, piped: bool) -> list[Filter]:
    """ffmpeg turns what it decodes itself. Piped frames come as stored, and with no tags."""
    tags = _colour_tags(source.matrix, source.primaries, source.transfer, source.full_range)
    filters = [_set_tags(tags, (source.field_order or "prog") if piped else "auto")]
    if output.deinterlaced:
        filters.append(Filter("bwdif", {"mode": "send_frame"}))
    if piped:
        filters += _upright(source)
    filters += _scale_and_convert(source, output)
    (width, height), (left, top) = output.size, output.offset
    if output.scaled_size[0] > width or output.scaled_size[1] > height:
        filters.append(Filter("crop", {"w": width, "h": height, "x": left, "y": top}))
    elif output.scaled_size != output.size:
        filters.append(Filter("pad", {"w": width, "h": height, "x": left, "y": top}))
    if output.tone_mapped:
        filters += _tone_map(output)
    return [
        *filters,
        Filter("setsar", {"sar": str(output.pixel_aspect), "max": 65535}),
        _set_tags(output.colour_tags, "prog" if output.deinterlaced else "auto"),
    ]


def _sizes(profile: Profile, source: Appearance) -> tuple[tuple[int, int], tuple[int, int]]:
    width, height = source.square_size
    if profile.size:
        limit = max if profile.fit == "crop" else min
        factor = limit(profile.size[0] / width, profile.size[1] / height)
        exact = zip((width * factor, height * factor), profile.size, strict=True)
        scaled = [side if length == side else limit(side, _even(length)) for length, side in exact]
        return profile.size, (scaled[0], scaled[1])
    factor = min(Fraction(1), profile.short_side / min(width, height)) if profile.short_side else Fraction(1)
    size = _even(width * factor), _even(height * factor)
    # Cutting an odd last row or column keeps every other pixel sharp and in its place.
    return size, source.upright_size if factor == 1 and source.pixel_aspect == 1 else size


def _even(length: Fraction) -> int:
    """The nearest even number; of two, the lower."""
    return max(2, 2 * math.ceil(length / 2 - Fraction(1, 2)))


def _pixel_format(chroma: str, depth: int, has_alpha: bool) -> str:
    depth = next((each for each in _LOSSLESS_DEPTHS if each >= depth), 16)
    suffix = f"{depth}le" if depth > 8 else ""
    if chroma == "rgb":
        return ("gbrap" if has_alpha else "gbrp") + suffix if suffix else "bgra" if has_alpha else "bgr0"
    if chroma == "gray":
        return "ya8" if has_alpha and not suffix else f"gray{suffix}"
    return f"yuv{'a' * has_alpha}{chroma}p{suffix}"


def _colour_tags(matrix: int, primaries: int, transfer: int, full_range: bool) -> dict[str, object]:
    return {
        "colorspace": matrix if matrix in (MATRIX_RGB, *MATRIX_NAMES) else "unknown",
        "color_primaries": PRIMARIES_NAMES.get(primaries, "unknown"),
        "color_trc": transfer if transfer in TRANSFER_NAMES else "unknown",
        "color_range": "pc" if full_range else "tv",
    }


def _set_tags(tags: dict[str, object], field_mode: str) -> Filter:
    options = {name.replace("color_range", "range"): value for name, value in tags.items()}
    return Filter("setparams", {**options, "field_mode": field_mode})


def _upright(source: Appearance) -> list[Filter]:
    filters = []
    if source.crop:
        left, top, width, height = source.crop
        filters.append(Filter("crop", {"w": width, "h": height, "x": left, "y": top, "exact": 1}))
    if source.mirrored != (source.quarter_turns == 2):
        filters.append(Filter("hflip", {}))
    if source.quarter_turns == 2:
        filters.append(Filter("vflip", {}))
    elif source.quarter_turns:
        if source.chroma in ("422", "411", "440"):
            filters += [
                Filter("scale", {"flags": "neighbor"}),
                Filter("format", {"pix_fmts": _pixel_format("444", source.bit_depth, has_alpha=False)}),
            ]
        filters.append(Filter("transpose", {"dir": "cclock" if source.quarter_turns == 1 else "clock"}))
    return filters


def _scale_and_convert(source: Appearance, output: OutputPicture) -> list[Filter]:
    """Always scales, which costs nothing at the same size, since a stream can change its size midway."""
    width, height = output.scaled_size
    options: dict[str, object] = {
        "w": width,
        "h": height,
        "flags": f"{output.scaler}+accurate_rnd+full_chroma_int",
        "in_range": "pc" if source.full_range else "tv",
        "out_range": "pc" if output.full_range else "tv",
    }
    if source.matrix == MATRIX_RGB != output.matrix:
        options["out_color_matrix"] = MATRIX_NAMES[output.matrix]
    pixel_format = "yuv444p16le" if output.tone_mapped else output.pixel_format
    return [Filter("scale", options), Filter("format", {"pix_fmts": pixel_format})]


def _tone_map(output: OutputPicture) -> list[Filter]:
    """Möbius leaves shadows and midtones as they are. The peak is fixed, as a pipe carries no metadata.

    The approximate gamma would oversaturate HLG.
    """
    return [
        Filter("zscale", {"transfer": "linear", "npl": _REFERENCE_WHITE, "agamma": 0}),
        Filter("format", {"pix_fmts": "gbrpf32le"}),
        Filter("zscale", {"primaries": "bt709"}),
        Filter("tonemap", {"tonemap": "mobius", "desat": 0, "peak": round(_HDR_PEAK / _REFERENCE_WHITE, 2)}),
        Filter("zscale", {"transfer": "bt709", "matrix": "bt709", "range": "tv"}),
        Filter("format", {"pix_fmts": output.pixel_format}),
        Filter("sidedata", {"mode": "delete"}),
    ]
