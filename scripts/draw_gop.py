"""Draws docs/images/gop.png from the index and the read plans of a generated video."""

import subprocess
import tempfile
from pathlib import Path

import av
import imageio_ffmpeg
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, Patch, Rectangle
from PIL import Image

import vidprep
from vidprep import api
from vidprep.index.base import Index
from vidprep.index.forward import ForwardIndex
from vidprep.read.plan import needed_positions, plan_runs
from vidprep.read.video import index_behind

OUTPUT = Path(__file__).parents[1] / "docs/images/gop.png"
FRAME_COUNT = 34
READS = {"Reading frame 14": [14], "Reading a clip of 8 frames at stride 4": list(range(2, 34, 4))}
WANTED, NEEDED, SKIPPED = "#1560bd", "#f2b56b", "#ffffff"
LEGEND = {WANTED: "asked for", NEEDED: "decoded on the way", SKIPPED: "not decoded"}


def make_video(folder: Path) -> Path:
    source = ["-f", "lavfi", "-i", "testsrc2", "-frames:v", str(FRAME_COUNT), "-pix_fmt", "yuv420p"]
    subprocess.run([imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", *source, folder / "a.mp4"], check=True)
    api.transcode(folder / "a.mp4", folder / "prepared", profile="train-short-gop")
    return folder / "prepared/a.mp4"


def decoded_frames(index: Index, wanted: list[int]) -> set[int]:
    return {
        index.picture(position).frame_number
        for run in plan_runs(index, wanted)
        for position in needed_positions(index, run.root, run.targets.values())
    }


def draw_row(axes: Axes, y: float, label: str, types: list[str], colours: dict[int, str]) -> None:
    axes.text(-1, y, label, ha="right", va="center")
    for number, letter in enumerate(types):
        colour = colours.get(number, SKIPPED)
        axes.add_patch(Rectangle((number - 0.44, y - 0.5), 0.88, 1, facecolor=colour, edgecolor="0.6"))
        ink = {WANTED: "white", SKIPPED: "0.55"}.get(colour, "black")
        weight = "normal" if letter == "B" else "bold"
        axes.text(number, y - 0.04, letter, ha="center", va="center", color=ink, fontweight=weight)


def draw_gops(axes: Axes, index: Index, types: list[str]) -> None:
    """Arrows are drawn for the P-frames and for one B-frame of each GOP, as all of them would be a tangle."""
    draw_row(axes, 0, "train-short-gop", types, dict.fromkeys(range(FRAME_COUNT), "#e8e8e8"))
    for number, letter in enumerate(types):
        axes.text(number, -1.05, str(number), ha="center", va="center", color="0.4", fontsize="x-small")
        if letter == "P" or number in (14, 20):
            for position in index.picture(index.frame(number).position).references:
                target = index.picture(position).frame_number
                arrow = FancyArrowPatch(
                    (number, 0.5),
                    (target, 0.5),
                    connectionstyle=f"arc3,rad={(0.3 if number > target else -0.3)}",
                    arrowstyle="-|>",
                    mutation_scale=11,
                    color="0.3" if letter == "P" else WANTED,
                )
                axes.add_patch(arrow)


def draw(path: Path) -> Figure:
    with av.open(path) as container:
        types = [av.video.frame.PictureType(each.pict_type).name for each in container.decode(video=0)]
    figure = Figure(figsize=(10, 3.8), dpi=120, layout="constrained")
    axes = figure.subplots()
    axes.set(xlim=(-6.6, FRAME_COUNT + 4.2), ylim=(-10.2, 3.4), aspect="equal")
    axes.set_axis_off()
    axes.text(-0.44, 2.6, "A picture needs every picture that its arrows lead to", fontweight="bold")
    with vidprep.open(path) as video:
        index = index_behind(video)
        draw_gops(axes, index, types)
        readers = {"vidprep": index, "an ordinary reader": ForwardIndex(index)}
        for top, (title, wanted) in zip((-2.8, -7.2), READS.items(), strict=True):
            axes.text(-0.44, top, title, fontweight="bold")
            for y, (reader, its_index) in zip((top - 1, top - 2.3), readers.items(), strict=True):
                decoded = decoded_frames(its_index, wanted)
                draw_row(
                    axes, y, reader, types, dict.fromkeys(decoded, NEEDED) | dict.fromkeys(wanted, WANTED)
                )
                axes.text(FRAME_COUNT, y, f"{len(decoded)} pictures", va="center")
    patches = [Patch(facecolor=colour, edgecolor="0.6", label=text) for colour, text in LEGEND.items()]
    figure.legend(handles=patches, loc="outside lower center", ncols=3, frameon=False)
    return figure


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        draw(make_video(Path(folder))).savefig(OUTPUT)
    Image.open(OUTPUT).convert("RGB").quantize(64, Image.Quantize.FASTOCTREE).save(OUTPUT, optimize=True)
