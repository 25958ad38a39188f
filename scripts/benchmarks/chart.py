"""The README's chart: the speed of the training job, beside the size of the files."""

import io
from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from PIL import Image

_COLOURS = {True: "#1560bd", False: "#b34700"}
_READERS = {True: "read by vidprep", False: "read by TorchCodec and torchvision"}


class Bar(NamedTuple):
    layout: str
    is_ours: bool  # the reader
    samples_per_second: float
    size: float  # as a share of the baseline's


def draw(bars: Sequence[Bar], path: str) -> None:
    bars = sorted(bars, key=lambda each: each.samples_per_second)
    figure = Figure(figsize=(9, 1.4 + 0.32 * len(bars)), dpi=110, layout="constrained")
    FigureCanvasAgg(figure)
    speed, size = figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
    panels = (
        (speed, "Samples a second on one core", [each.samples_per_second for each in bars], "{:.0f}"),
        (size, "File size, against x264 -g 2", [each.size for each in bars], "{:.2f}"),
    )
    for axes, title, values, number in panels:
        drawn = axes.barh(range(len(bars)), values, color=[_COLOURS[each.is_ours] for each in bars])
        axes.bar_label(drawn, fmt=number, padding=3)
        axes.set(xticks=[], xlim=(0, 1.15 * max(values)))
        axes.set_title(title, loc="left", fontsize="medium", fontweight="bold")
        axes.tick_params(left=False)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    speed.set_yticks(range(len(bars)), [each.layout for each in bars])
    figure.suptitle("16 frames at stride 4, a random resized crop to 224 and a flip", color="0.35")
    patches = [Patch(color=_COLOURS[each], label=name) for each, name in _READERS.items()]
    figure.legend(handles=patches, loc="outside lower center", ncols=2, frameon=False)
    full_colour = io.BytesIO()
    figure.savefig(full_colour, format="png")
    Image.open(full_colour).convert("RGB").quantize(64, Image.Quantize.FASTOCTREE).save(path, optimize=True)
