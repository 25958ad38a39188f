"""The index in the forms that other tools take."""

import json
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vidprep.errors import VidprepError
from vidprep.index.base import Index


class Keyframe(NamedTuple):
    """A frame at which decoding can start."""

    pts: float  # seconds from the first frame
    offset: int  # bytes from the start of the file
    frame: int  # its number


class Export(NamedTuple):
    suffix: str
    render: Callable[[Index], str]


def keyframe_table(index: Index) -> list[Keyframe]:
    timing = index.info.timing
    frames = ((number, index.frame(number)) for number in index.keyframes())
    return [
        Keyframe(
            float((frame.pts - timing.start_pts) * timing.time_base),
            index.picture(frame.position).offset_bytes,
            number,
        )
        for number, frame in frames
    ]


def _keyframes_json(index: Index) -> str:
    return json.dumps({"version": 1, "keyframes": [each._asdict() for each in keyframe_table(index)]})


def _torchcodec_json(index: Index) -> str:
    """The value of `custom_frame_mappings` in TorchCodec's VideoDecoder."""
    timing = index.info.timing
    if timing.repaired:
        raise VidprepError(
            "its times are missing or out of order, and TorchCodec finds frames by them", "transcode it first"
        )
    pts = index.all_pts()
    keyframes = set(index.keyframes())
    rows = enumerate(zip(pts.tolist(), np.diff(pts, append=timing.end_pts).tolist(), strict=True))
    frames = [
        {"pts": time, "duration": ticks, "key_frame": int(number in keyframes)}
        for number, (time, ticks) in rows
    ]
    return json.dumps({"frames": frames}, separators=(",", ":"))


EXPORTS = {
    "keyframes": Export(".keyframes.json", _keyframes_json),
    "torchcodec": Export(".torchcodec.json", _torchcodec_json),
}
