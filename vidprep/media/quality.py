"""Scores each frame against its reference with FFmpeg's own psnr, ssim and libvmaf filters."""

import contextlib
import gc
import json
import os
import tempfile
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np
from av.filter import Graph
from av.video.reformatter import Colorspace

from vidprep.media.appearance import RANGE_FULL, RANGE_LIMITED, bit_depth_of, chroma_of
from vidprep.media.decode import DecodedFrame
from vidprep.media.geometry import Box
from vidprep.media.pixels import Pixels, rescale

SMALLEST_VMAF_SIDE = 32  # its coarsest scale needs a few pixels

_TIME_BASE = Fraction(1, 25)


class FrameScores(NamedTuple):
    """Of the luma, in the frames' order."""

    errors: list[float]  # mean squared, with white as 1
    ssim: list[float]
    vmaf: list[float | None]  # None where it was not computed


def score_frames(
    pairs: Iterable[tuple[DecodedFrame, DecodedFrame]], vmaf_step: int = 1, box: Box | None = None
) -> FrameScores:
    """Takes (frame, reference) pairs of one size, and scores their `box`. Their times play no part."""
    with tempfile.TemporaryDirectory() as folder:
        log_path = os.path.join(folder, "vmaf.json")
        errors, ssim = _run(pairs, box, log_path, vmaf_step)
        gc.collect()  # libvmaf writes its log as the graph is freed, and PyAV's graphs refer to themselves
        vmaf = {}
        with contextlib.suppress(FileNotFoundError), open(log_path, "rb") as log:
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


def _run(
    pairs: Iterable[tuple[DecodedFrame, DecodedFrame]], box: Box | None, log_path: str, vmaf_step: int
) -> tuple[list[float], list[float]]:
    errors, ssim = [], []
    graph = Graph()
    graph.threads = 1
    for number, (frame, reference) in enumerate(pairs):
        if number == 0:
            pixel_format = _comparable_format(reference)
            peak = 2 ** bit_depth_of(av.VideoFormat(pixel_format)) - 1
            inputs = _build(graph, reference, pixel_format, box, log_path, vmaf_step)
        for each, entry in zip((frame, reference), inputs, strict=True):
            each = rescale(each, each.width, each.height, pixel_format)
            each.pts, each.time_base = number, _TIME_BASE
            each.colorspace, each.color_range = 2, 0  # or the graph would convert one to the other's tags
            entry.push(each)
        scored = graph.vpull().metadata
        errors.append(float(scored["lavfi.psnr.mse.y"]) / peak**2)
        ssim.append(float(scored["lavfi.ssim.Y"]))
    return errors, ssim


def _comparable_format(frame: DecodedFrame) -> str:
    chroma = chroma_of(frame.format)
    depth = "10le" if bit_depth_of(frame.format) > 8 else ""
    return f"yuv{chroma if chroma in ('420', '422') else '444'}p{depth}"


def _build(
    graph: Graph, first: DecodedFrame, pixel_format: str, box: Box | None, log_path: str, vmaf_step: int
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
    if min(width, height) >= SMALLEST_VMAF_SIDE:
        meters.append(graph.add("libvmaf", log_path=log_path, log_fmt="json", n_subsample=str(vmaf_step)))
    copies = graph.add("split", str(len(meters)))
    crops[1].link_to(copies)
    last = crops[0]
    for place, meter in enumerate(meters):
        last.link_to(meter, 0, 0)
        copies.link_to(meter, place, 1)
        last = meter
    last.link_to(graph.add("buffersink"))
    graph.configure()
    return inputs
