"""The README's chart: size against read time."""

import io
from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox
from PIL import Image

_OURS, _THEIRS = "#1560bd", "#b34700"
_TITLES = {"clip:8x4": "A clip of 8 frames, stride 4", "frame": "One frame"}


class Point(NamedTuple):
    label: str
    size: float  # as a share of the baseline's
    read_ms: float
    is_ours: bool


def draw(panels: Mapping[str, Sequence[Point]], path: str) -> None:
    figure = Figure(figsize=(9, 4.6), dpi=110, layout="constrained")
    FigureCanvasAgg(figure)
    for axes, (pattern, points) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        for is_ours, name in ((True, "read by vidprep"), (False, "read by TorchCodec")):
            places = [(each.size, each.read_ms) for each in points if each.is_ours == is_ours]
            colour, marker = (_OURS, "o") if is_ours else (_THEIRS, "s")
            axes.scatter(*zip(*places, strict=True), color=colour, marker=marker, label=name, zorder=3)
        axes.set(title=_TITLES[pattern], xscale="log", xlabel="file size at equal PSNR, against x264 -g 2")
        axes.set(ylabel="ms a sample, on one thread", ylim=(0, 1.15 * max(each.read_ms for each in points)))
        axes.set_xticks([0.125, 0.25, 0.5, 1, 2], ["1/8", "1/4", "1/2", "1", "2"])
        axes.set_xlim(0.3 * min(each.size for each in points), 1.5 * max(each.size for each in points))
        axes.minorticks_off()
        axes.grid(color="0.92")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    figure.suptitle("Lower and further left is better", fontsize="medium", color="0.35")
    figure.draw_without_rendering()
    for axes, points in zip(figure.axes, panels.values(), strict=True):
        _label(axes, points)
    full_colour = io.BytesIO()
    figure.savefig(full_colour, format="png")
    Image.open(full_colour).convert("RGB").quantize(64, Image.Quantize.FASTOCTREE).save(path, optimize=True)


def _label(axes: Axes, points: Sequence[Point]) -> None:
    """Puts each label on the first side of its point where it covers nothing."""
    centres = axes.transData.transform([(each.size, each.read_ms) for each in points])
    taken = [Bbox.from_bounds(x - 5, y - 5, 10, 10) for x, y in centres]
    for point in points:
        colour = _OURS if point.is_ours else _THEIRS
        text = axes.annotate(point.label, point[1:3], (0, 0), textcoords="offset points", color=colour)
        text.set_in_layout(False)
        for up, across in product((0, 1, -1), (-1, 1, 0)):
            text.set(position=(7 * across, 6 * up), ha=("center", "left", "right")[across])
            text.set(va=("center", "bottom", "top")[up])
            box = text.get_window_extent()
            if not box.count_overlaps(taken) and axes.bbox.x0 < box.x0 and box.x1 < axes.bbox.x1:
                break
        taken.append(box)
