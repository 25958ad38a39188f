"""From NV12 or P010 planes to upright RGB, in tensor code that runs on any device."""

import torch
from torch.nn import functional

from vidprep.media.geometry import StoredAxes, stored_axes
from vidprep.media.pixels import Converter, luma_weights

_WHITE = {"uint8": 255, "uint16": 65535}


def as_floats(plane: torch.Tensor) -> torch.Tensor:
    """A copy, on the scale of 8 bits. Deep samples are stored in the high bits of 16."""
    return plane.to(torch.float32) if plane.dtype == torch.uint8 else plane.to(torch.float32).div_(256)


def to_rgb(
    luma: torch.Tensor, chroma: torch.Tensor, colour: tuple[int, bool], like: Converter
) -> torch.Tensor:
    """Takes N x height x width and N x height / 2 x width / 2 x 2. Gives N x 3 x height x width.

    The result is `like`'s, but for rounding. It is in floats, on the scale of that view's dtype.
    """
    view, look = like.view, like.appearance
    size = look.height, look.width
    chroma = chroma.permute(0, 3, 1, 2)
    if luma.shape[1:] == size and view.dtype == "uint8" and look.bit_depth == 8:
        chroma = chroma.repeat_interleave(2, 2).repeat_interleave(2, 3)  # as the CPU's fast path does
    else:
        # Chroma lies at the left luma sample of each pair, not between them.
        right = torch.cat([chroma[..., 1:], chroma[..., -1:]], 3)
        chroma = _resized(torch.stack([chroma, (chroma + right) / 2], 4).flatten(3), size)
    pixels = _mixed(torch.cat([_resized(luma[:, None], size), chroma], 1), *colour, look.bit_depth)
    if view.source:
        pixels = _windowed(pixels, stored_axes(look, view.source))
    axes = stored_axes(look, view)
    pixels = _windowed(pixels, axes).flip([2] * axes.rows.reversed + [3] * axes.columns.reversed)
    pixels = pixels.transpose(2, 3) if axes.swapped else pixels
    return pixels.mul_(_WHITE[view.dtype]).round_() if view.dtype in _WHITE else pixels


def _windowed(pixels: torch.Tensor, axes: StoredAxes) -> torch.Tensor:
    rows, columns, _ = axes
    pixels = pixels.narrow(2, rows.start, rows.length).narrow(3, columns.start, columns.length)
    pixels = _resized(pixels, (rows.scaled_length, columns.scaled_length))
    pixels = pixels.narrow(2, rows.window_start, rows.window_length)
    return pixels.narrow(3, columns.window_start, columns.window_length)


def _resized(planes: torch.Tensor, size: tuple[int, int]) -> torch.Tensor:
    if planes.shape[2:] == size:
        return planes
    return functional.interpolate(planes, size, mode="bilinear", antialias=True)


def _mixed(pixels: torch.Tensor, matrix: int, full_range: bool, bit_depth: int) -> torch.Tensor:
    """ITU-T H.273, 8.3. Written out, since a matrix product could be run in reduced precision."""
    red_weight, blue_weight = luma_weights(matrix)
    span = (2**bit_depth - 1) / 2 ** (bit_depth - 8)
    luma = pixels[:, 0] / span if full_range else (pixels[:, 0] - 16) / 219
    blue, red = ((pixels[:, 1:] - 128) / (span if full_range else 224)).unbind(1)
    blue, red = blue * (2 * (1 - blue_weight)), red * (2 * (1 - red_weight))
    green = (red * red_weight + blue * blue_weight) / (red_weight + blue_weight - 1)
    return torch.stack([red, green, blue], 1).add_(luma[:, None]).clamp_(0, 1)
