"""Scores each frame against its reference with FFmpeg's own psnr, ssim and libvmaf filters."""

import contextlib
import gc
import json
import os
import tempfile
from collections.abc import Generator, Iterable
from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np
from av.filter import Graph
from av.video.reformatter import Colorspace

from vidprep.media.appearance import RANGE_FULL, RANGE_LIMITED, bit_depth_of, chroma_of
from vidprep.media.decode import DecodedFrame, plane_rows
from vidprep.media.geometry import Box
from vidprep.media.pixels import Pixels, rescale
from vidprep.media.versions import HAS_VMAF, new_graph, vmaf_process

SMALLEST_VMAF_SIDE = 32  # its coarsest scale needs a few pixels

_TIME_BASE = Fraction(1, 25)
_METADATA_LOG, _VMAF_LOG = "metadata.txt", "vmaf.json"

_Pair = tuple[DecodedFrame, DecodedFrame]


class FrameScores(NamedTuple):
    """Of the luma, in the frames' order."""

    errors: list[float]  # mean squared, with white as 1
    ssim: list[float]
    vmaf: list[float | None]  # None where it was not computed


def score_frames(pairs: Iterable[_Pair], vmaf_step: int = 1, box: Box | None = None) -> FrameScores:
    """Takes (frame, reference) pairs of one size, and scores their `box`. Their times play no part."""
    with tempfile.TemporaryDirectory() as folder:
        comparable = _comparable(pairs)
        if not HAS_VMAF:
            comparable = _through_vmaf_process(comparable, box, folder, vmaf_step)
        with contextlib.closing(comparable):
            peak = _run(comparable, box, folder, vmaf_step)
        gc.collect()  # the logs are finished as the graph is freed, and PyAV's graphs refer to themselves
        errors = [each / peak**2 for each in _logged(folder, "lavfi.psnr.mse.y")]
        ssim = _logged(folder, "lavfi.ssim.Y")
        vmaf = {}
        with contextlib.suppress(FileNotFoundError), open(os.path.join(folder, _VMAF_LOG), "rb") as log:
            vmaf = {each["frameNum"]: each["metrics"]["vmaf"] for each in json.load(log)["frames"]}
    return FrameScores(errors, ssim, [vmaf.get(number) for number in range(len(errors))])


def score_pixels(pairs: Iterable[tuple[Pixels, Pixels]], vmaf_step: int = 1) -> FrameScores:
    """The same for 8-bit RGB arrays of height x width x 3."""
    return score_frames(((_as_video(each), _as_video(reference)) for each, reference in pairs), vmaf_step)


def _as_video(pixels: Pixels) -> DecodedFrame:
    """In limited-range BT.709, which VMAF was trained on, and in which a video's PSNR is usually given."""
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
    colour = {
        "src_color_range": RANGE_FULL,
        "dst_colorspace": Colorspace.ITU709,
        "dst_color_range": RANGE_LIMITED,
    }
    return rescale(frame, frame.width, frame.height, "yuv420p", **colour)


def _comparable(pairs: Iterable[_Pair]) -> Generator[_Pair, None, None]:
    """In one format, which the filters take."""
    pixel_format = None
    for frame, reference in pairs:
        pixel_format = pixel_format or _comparable_format(reference)
        yield (
            rescale(frame, frame.width, frame.height, pixel_format),
            rescale(reference, reference.width, reference.height, pixel_format),
        )


def _through_vmaf_process(
    pairs: Iterable[_Pair], box: Box | None, folder: str, vmaf_step: int
) -> Generator[_Pair, None, None]:
    with contextlib.ExitStack() as stack:
        write = None
        for pair in pairs:
            top, left, height, width = box or (0, 0, pair[0].height, pair[0].width)
            if min(width, height) >= SMALLEST_VMAF_SIDE:
                depth, log_path = bit_depth_of(pair[0].format), os.path.join(folder, _VMAF_LOG)
                write = write or stack.enter_context(vmaf_process(width, height, depth, log_path, vmaf_step))
                planes = (plane_rows(each.planes[0]).view("<u2" if depth > 8 else "u1") for each in pair)
                write(b"".join(each[top : top + height, left : left + width].tobytes() for each in planes))
            yield pair


def _run(pairs: Iterable[_Pair], box: Box | None, folder: str, vmaf_step: int) -> int:
    """Logs the scores in `folder`, and returns the value of white."""
    graph, peak = new_graph(), 0
    for number, (frame, reference) in enumerate(pairs):
        if number == 0:
            peak = 2 ** bit_depth_of(reference.format) - 1
            inputs = _build(graph, reference, reference.format.name, box, folder, vmaf_step)
        for each, entry in zip((frame, reference), inputs, strict=True):
            each.pts, each.time_base = number, _TIME_BASE
            each.colorspace, each.color_range = 2, 0  # or the graph would convert one to the other's tags
            entry.push(each)
        graph.vpull()
    return peak


def _logged(folder: str, key: str) -> list[float]:
    with contextlib.suppress(FileNotFoundError), open(os.path.join(folder, _METADATA_LOG)) as log:
        return [float(line.partition("=")[2]) for line in log if line.startswith(f"{key}=")]
    return []


def _comparable_format(frame: DecodedFrame) -> str:
    chroma = chroma_of(frame.format)
    depth = "10le" if bit_depth_of(frame.format) > 8 else ""
    return f"yuv{chroma if chroma in ('420', '422') else '444'}p{depth}"


def _build(
    graph: Graph, first: DecodedFrame, pixel_format: str, box: Box | None, folder: str, vmaf_step: int
) -> list["av.filter.context.FilterContext"]:
    inputs = [
        graph.add_buffer(
            width=first.width, height=first.height, format=av.VideoFormat(pixel_format), time_base=_TIME_BASE
        )
        for _ in range(2)
    ]
    top, left, height, width = box or (0, 0, first.height, first.width)
    crops = [graph.add("crop", f"{width}:{height}:{left}:{top}:exact=1") for _ in inputs]
    for entry, crop in zip(inputs, crops, strict=True):
        entry.link_to(crop)
    meters = [graph.add("psnr"), graph.add("ssim")]
    if HAS_VMAF and min(width, height) >= SMALLEST_VMAF_SIDE:
        log_path = os.path.join(folder, _VMAF_LOG)
        meters.append(graph.add("libvmaf", log_path=log_path, log_fmt="json", n_subsample=str(vmaf_step)))
    copies = graph.add("split", str(len(meters)))
    crops[1].link_to(copies)
    last = crops[0]
    for place, meter in enumerate(meters):
        last.link_to(meter, 0, 0)
        copies.link_to(meter, place, 1)
        last = meter
    printer = graph.add("metadata", mode="print", file=os.path.join(folder, _METADATA_LOG))
    graph.link_nodes(last, printer, graph.add("buffersink")).configure()
    return inputs
