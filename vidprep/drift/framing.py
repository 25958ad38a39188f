"""Cuts what a model is fed from a source and from its output, so that the two line up exactly.

Resizing each by its short side and then cropping would not: an output's sides are rounded to even numbers,
which leaves an offset of up to half a pixel, and that has a drift of its own.
"""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
from PIL import Image

from vidprep.encode.picture import OutputPicture
from vidprep.media.format import Appearance
from vidprep.media.geometry import Box
from vidprep.media.pixels import Pixels


class Region(NamedTuple):
    """In fractions of an upright frame's width and height."""

    left: Fraction
    top: Fraction
    right: Fraction
    bottom: Fraction


def content_box(output: OutputPicture) -> Box:
    """The output's frames without their padding. The bars are exact, and would flatter any score."""
    width, height = map(min, output.scaled_size, output.size)
    left, top = output.offset if (width, height) != output.size else (0, 0)
    return top, left, height, width


def unpadded(frame: Pixels, output: OutputPicture) -> Pixels:
    """Resizing only a region would not do, as its filter reaches into the bars."""
    top, left, height, width = content_box(output)
    return frame[top : top + height, left : left + width]


def centre_squares(source: Appearance, output: OutputPicture) -> tuple[Region, Region]:
    """The largest centred square that both show, in the source's frames and in the output's `unpadded`."""
    # On each axis: which part of the scaled source the output keeps.
    kept = []
    for scaled, side, offset in zip(output.scaled_size, output.size, output.offset, strict=True):
        first = offset if scaled > side else 0
        kept.append((Fraction(first, scaled), Fraction(min(scaled, first + side), scaled)))
    square = min(
        (end - first) * length for (first, end), length in zip(kept, source.square_size, strict=True)
    )
    in_source = [
        (first + end + sign * square / length) / 2
        for sign in (-1, 1)
        for (first, end), length in zip(kept, source.square_size, strict=True)
    ]
    in_output = [
        (edge - first) / (end - first) for edge, (first, end) in zip(in_source, kept * 2, strict=True)
    ]
    return Region(*in_source), Region(*in_output)


def model_input(frame: Pixels, region: Region, side: int) -> Pixels:
    """A region of an 8-bit RGB frame at side x side, by training's antialiased bilinear filter."""
    height, width = frame.shape[:2]
    left, top, right, bottom = (
        float(e * length) for e, length in zip(region, (width, height) * 2, strict=True)
    )
    image = Image.fromarray(frame).resize((side, side), Image.Resampling.BILINEAR, (left, top, right, bottom))
    return np.asarray(image)
