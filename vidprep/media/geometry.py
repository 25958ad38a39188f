"""Where each output pixel comes from: crop, resize, window and flip, over a video's own orientation.

A resize is antialiased and bilinear, and sees only its box, as in torchvision's `resized_crop`.
"""

from typing import NamedTuple, TypeAlias

from vidprep.media.format import Appearance

Box: TypeAlias = tuple[int, int, int, int]  # top, left, height, width
Size: TypeAlias = tuple[int, int]  # height, width


class Crop(NamedTuple):
    """Cut `box` out of a frame, resize that to `size`, keep `window`, and mirror it if `flip`.

    None leaves a step out.
    """

    box: Box | None = None
    size: Size | None = None
    window: Box | None = None
    flip: bool = False


class View(NamedTuple):
    """A `Crop` with every step spelled out. It reads the upright picture, or else the output of `source`.

    A source is a video's own view, which is never flipped and has no source itself.
    """

    box: Box
    size: Size
    window: Box
    flip: bool = False
    dtype: str = "uint8"
    source: "View | None" = None

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.window[2], self.window[3], 3

    @property
    def resizes(self) -> bool:
        return self.box[2:] != self.size


class Axis(NamedTuple):
    """Of the samples `start` to `start + length`, resized to `scaled_length`, the window is kept.

    All of it counts in the stored direction. `reversed` says that the result then runs the other way.
    """

    start: int
    length: int
    scaled_length: int
    window_start: int
    window_length: int
    reversed: bool


class StoredAxes(NamedTuple):
    rows: Axis
    columns: Axis
    swapped: bool  # at the very end, the stored rows become columns


def composed(view: View) -> View:
    """The same pixels with the least work. Only a resize of a resize keeps a (narrowed) `source`."""
    source = view.source
    if source is None:
        return view
    needed = _within(source.window, view.box)
    if not view.resizes:
        return View(source.box, source.size, _within(needed, view.window), view.flip, view.dtype)
    if not source.resizes:
        return View(_within(source.box, needed), view.size, view.window, view.flip, view.dtype)
    return view._replace(box=(0, 0, *view.box[2:]), source=source._replace(window=needed))


def stored_axes(appearance: Appearance, view: View) -> StoredAxes:
    """`view` in terms of the decoder's frame, with the container's crop, mirror and quarter turns.

    If it has a `source`, it is in terms of that one's window instead, not yet reversed or swapped.
    """
    turns = appearance.quarter_turns
    swapped = turns % 2 == 1
    down, across = (1, 0) if swapped else (0, 1)  # the upright axis that each stored one becomes
    if view.source:
        left, top, height, width = 0, 0, view.source.shape[down], view.source.shape[across]
    else:
        left, top, width, height = appearance.crop or (0, 0, appearance.width, appearance.height)
    return StoredAxes(
        _axis(view, down, top, height, backwards=turns >= 2),
        _axis(view, across, left, width, backwards=(turns in (1, 2)) != appearance.mirrored),
        swapped,
    )


def _axis(view: View, upright: int, offset: int, extent: int, *, backwards: bool) -> Axis:
    start, length = view.box[upright::2]
    window_start, window_length = view.window[upright::2]
    scaled_length = view.size[upright]
    if backwards:
        start, window_start = extent - start - length, scaled_length - window_start - window_length
    is_reversed = backwards != (view.flip and upright == 1)
    return Axis(offset + start, length, scaled_length, window_start, window_length, is_reversed)


def _within(outer: Box, inner: Box) -> Box:
    return outer[0] + inner[0], outer[1] + inner[1], inner[2], inner[3]
