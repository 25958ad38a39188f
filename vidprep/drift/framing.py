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
from vidprep.media.pixels import Pixels


class Region(NamedTuple):
    """In fractions of an upright frame's width and height."""

    left: Fraction
    top: Fraction
    right: Fraction
    bottom: Fraction


def centre_squares(source: Appearance, output: OutputPicture) -> tuple[Region, Region]:
    """The largest centred square that both show, in the source's frames and in the output's."""
    # On each axis: where the scaled source starts in the output, and which part of it the output keeps.
    starts, kept = [], []
    for scaled, side, offset in zip(output.scaled_size, output.size, output.offset, strict=True):
        starts.append(-offset if scaled > side else offset)
        first = max(0, -starts[-1])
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
        (edge * scaled + start) / side
        for edge, scaled, start, side in zip(
            in_source, output.scaled_size * 2, starts * 2, output.size * 2, strict=True
        )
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
