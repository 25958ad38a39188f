"""Measures motion, frozen and black video, and black borders, with FFmpeg's filters."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

from vidprep.encode.picture import Filter, OutputPicture
from vidprep.media.format import Appearance

#: Left, top, width and height, before any rotation, as `Appearance.crop` has them.
Box = tuple[int, int, int, int]
#: What the filters said of each frame, by key.
Metadata = dict[str, list[float]]

_SIDE = 128  # Scores are taken at one small size, which is cheap, averages out noise, and suits any source.
_BLACK_PERCENT = 98  # of a black frame's pixels, as in FFmpeg's blackdetect
# Each keyframe of a compressed still picture differs enough to end a freeze, so this is shorter than a GOP.
_FREEZE_SECONDS = Fraction(3, 10)
_FREEZE_NOISE = 0.001  # freezedetect's default
_MIN_CONTENT_SHARE = 0.2  # Less is something bright in a dark scene. A phone's video in 16:9 has 0.32.
_ENTRY = re.compile(rb"lavfi\.([\w.]+)=(-?[0-9.e+-]+)$")
_DETECT_BORDERS = Filter("cropdetect", {"limit": 24, "round": 2, "skip": 0})  # it accumulates over frames


class Scores(NamedTuple):
    motion: float  # the mean change of luma from frame to frame, in 8-bit levels
    frozen: float  # the share of the time
    black: float  # the share of the frames
    borders: float  # the share of the area


def score_filters(picture: OutputPicture, duration_seconds: Fraction) -> list[Filter]:
    """For the frames that the encoder gets. The profile's own padding is no border."""
    filters = []
    width, height = map(min, picture.size, picture.scaled_size)
    if (width, height) != picture.size:
        filters.append(Filter("crop", dict(zip("whxy", (width, height, *picture.offset), strict=True))))
    freeze_seconds = min(_FREEZE_SECONDS, duration_seconds / 2)
    return [
        *filters,
        *_to_limited_range((_SIDE, _SIDE), full_range=picture.full_range),
        Filter("scdet", {"threshold": 100}),
        Filter("freezedetect", {"noise": _FREEZE_NOISE, "duration": f"{float(freeze_seconds):.6f}"}),
        Filter("blackframe", {"amount": 0}),
        _DETECT_BORDERS,
    ]


def border_filters(source: Appearance) -> list[Filter]:
    """For a source's frames as they are stored."""
    box = _visible_box(source)
    return [
        Filter("crop", {**dict(zip("xywh", box, strict=True)), "exact": 1}),
        *_to_limited_range(box[2:], full_range=source.full_range),
        _DETECT_BORDERS,
    ]


def read_metadata(lines: Iterable[bytes]) -> Metadata:
    """Parses what the `metadata` filter prints."""
    found: Metadata = defaultdict(list)
    for match in filter(None, map(_ENTRY.match, lines)):
        found[match[1].decode()].append(float(match[2]))
    return found


def scores_of(metadata: Metadata, duration_seconds: Fraction) -> Scores:
    changes, black = metadata["scd.mafd"][1:], metadata["blackframe.pblack"]  # both in percent
    starts, ends = metadata["freezedetect.freeze_start"], metadata["freezedetect.freeze_end"]
    frozen_seconds = sum(b - a for a, b in zip(starts, [*ends, float(duration_seconds)], strict=False))
    content = _content_box(metadata)
    scores = (
        2.56 * sum(changes) / max(1, len(changes)),
        min(1.0, frozen_seconds / float(duration_seconds)),
        sum(each >= _BLACK_PERCENT for each in black) / len(black),
        1 - content[2] * content[3] / _SIDE**2 if content else 0.0,
    )
    return Scores(*(round(each, 4) for each in scores))


def border_crop_of(metadata: Metadata, source: Appearance) -> Box | None:
    """What lies inside the borders, with even edges so that chroma stays in place. None without borders."""
    offset_x, offset_y, *size = _visible_box(source)
    content = _content_box(metadata)
    if not content or list(content[2:]) == size:
        return None
    left, top = (each + each % 2 for each in (offset_x + content[0], offset_y + content[1]))
    width = (offset_x + content[0] + content[2] - left) // 2 * 2
    height = (offset_y + content[1] + content[3] - top) // 2 * 2
    return (left, top, width, height) if width * height >= _MIN_CONTENT_SHARE * size[0] * size[1] else None


def cropped(source: Appearance, box: Box | None) -> Appearance:
    return dataclasses.replace(source, crop=box) if box else source


def _visible_box(source: Appearance) -> Box:
    return source.crop or (0, 0, source.width, source.height)


def _content_box(metadata: Metadata) -> Box | None:
    """Around the rows and columns that are not black in every frame. None if all are."""
    left, top, right, bottom = (int(metadata[f"cropdetect.{key}"][-1]) for key in ("x1", "y1", "x2", "y2"))
    return (left, top, right + 1 - left, bottom + 1 - top) if left < right and top < bottom else None


def _to_limited_range(size: tuple[int, ...], *, full_range: bool) -> list[Filter]:
    """In 8 bits, so that one threshold of black fits all."""
    ranges = {"in_range": "pc" if full_range else "tv", "out_range": "tv"}
    return [
        Filter("scale", {"w": size[0], "h": size[1], "flags": "area", **ranges}),
        Filter("format", {"pix_fmts": "yuv420p"}),
    ]
