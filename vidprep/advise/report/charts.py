"""The report's charts, as SVG."""

import io
import math
import warnings
from collections.abc import Callable, Mapping, Sequence

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from matplotlib.transforms import Bbox

from vidprep.advise.measure.results import Candidate
from vidprep.text import printable, size_text

_BLUE, _GREY, _ORANGE = "#1f6fb4", "#8a8f98", "#d9730d"
_STYLE = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.fonttype": "none",  # names stay text, in the browser's own fonts
    "text.parse_math": False,
}
_LABEL_OFFSETS = [(side * 7, rise) for rise in (5, -11, 16, -22, 27, -33) for side in (1, -1)]
_PANELS_PER_ROW = 5


def size_against_time(candidates: Sequence[Candidate], pattern: str) -> str:
    with matplotlib.rc_context(_STYLE | {"svg.hashsalt": "frontier"}):  # type: ignore[arg-type]
        figure = Figure(figsize=(10, 4.8), layout="constrained")
        axes = figure.add_subplot(xscale="log", yscale="log")
        front = [each for each in candidates if each.pareto]
        axes.plot(
            *_positions(front),
            "o-",
            color=_BLUE,
            label="frontier: nothing is both smaller and faster",
            gid="frontier",
        )
        axes.plot(
            *_positions([each for each in candidates if not each.pareto]), "o", color=_GREY, label="beaten"
        )
        sizes, times = _positions(candidates)
        forward = [each.forward_read.median_ms for each in candidates]
        axes.plot(sizes, forward, "_", color=_ORANGE, markersize=9, label="read forward from the keyframe")
        axes.vlines(sizes, times, forward, color=_ORANGE, linewidth=0.6, linestyle=":")
        lows, highs = [each.size.low for each in candidates], [each.size.high for each in candidates]
        axes.hlines(times, lows, highs, color=_GREY, linewidth=0.8, zorder=1)
        axes.set(
            xlabel="projected size of the dataset, with its range", ylabel=f"median ms to read {pattern}"
        )
        axes.margins(0.1)
        for axis, text in ((axes.xaxis, size_text), (axes.yaxis, "{:g}".format)):
            low, high = axis.get_view_interval()
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)) if high / low > 6 else MaxNLocator(6))
            axis.set_major_formatter(FuncFormatter(lambda value, place, text=text: text(value)))
            axis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.2)
        figure.legend(loc="outside upper center", ncols=3, frameon=False)
        return _svg(figure, lambda: _label_points(figure, axes, candidates))


def cost_by_position(candidates: Sequence[Candidate]) -> str:
    rows, columns = math.ceil(len(candidates) / _PANELS_PER_ROW), min(len(candidates), _PANELS_PER_ROW)
    with matplotlib.rc_context(_STYLE | {"svg.hashsalt": "position"}):  # type: ignore[arg-type]
        figure = Figure(figsize=(10, 0.9 + 1.5 * rows), layout="constrained")
        panels = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
        for axes, each in zip(panels, candidates, strict=False):
            for cost, colour, label in (
                (each.forward_read, _ORANGE, "forward from the keyframe"),
                (each.read, _BLUE, "vidprep"),
            ):
                axes.plot(
                    cost.pictures_by_frame, drawstyle="steps-mid", color=colour, label=label, linewidth=1
                )
            axes.set_title(printable(each.name), fontsize=10)
        for axes in panels[len(candidates) :]:
            axes.set_axis_off()
        panels[0].set_ylim(bottom=0)
        figure.supxlabel("frame number", fontsize=10)
        figure.supylabel("pictures decoded", fontsize=10)
        figure.legend(
            *panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False
        )
        return _svg(figure)


def histograms(values: Mapping[str, Sequence[float]]) -> str:
    """A panel for each name."""
    with matplotlib.rc_context(_STYLE | {"svg.hashsalt": "histograms"}):  # type: ignore[arg-type]
        figure = Figure(figsize=(10, 2.4), layout="constrained")
        panels = figure.subplots(1, len(values), sharey=True, squeeze=False).ravel()
        for axes, (name, own) in zip(panels, values.items(), strict=True):
            axes.hist(own, bins=20, color=_BLUE)
            axes.set(xlabel=name)
            axes.xaxis.set_major_locator(MaxNLocator(5))
        panels[0].set(ylabel="videos")
        panels[0].yaxis.set_major_locator(MaxNLocator(integer=True))
        return _svg(figure)


def _positions(candidates: Sequence[Candidate]) -> tuple[list[float], list[float]]:
    return [each.size.value for each in candidates], [each.read_ms for each in candidates]


def _label_points(figure: Figure, axes: Axes, candidates: Sequence[Candidate]) -> None:
    """Each name takes the first place round its point that is free."""
    figure.draw_without_rendering()
    points = list(zip(*_positions(candidates), strict=True))
    taken = [Bbox.from_bounds(x - 4, y - 4, 8, 8) for x, y in axes.transData.transform(points)]
    for each, point in zip(candidates, points, strict=True):
        for offset in _LABEL_OFFSETS:
            side = "left" if offset[0] > 0 else "right"
            label = axes.annotate(printable(each.name), point, offset, textcoords="offset points", ha=side)
            label.set_in_layout(False)
            box = label.get_window_extent()
            if not box.count_overlaps(taken) or offset == _LABEL_OFFSETS[-1]:
                taken.append(box)
                break
            label.remove()


def _svg(figure: Figure, finish: Callable[[], None] = lambda: None) -> str:
    text = io.StringIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has more fonts
        finish()
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return text.getvalue()[text.getvalue().index("<svg") :]
