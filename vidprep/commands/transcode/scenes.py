"""Finds a video's cuts with PySceneDetect, on frames from our own reader so that their numbers agree."""

import contextlib
import importlib.util
from collections.abc import Sequence

import numpy as np

from vidprep.errors import UsageError
from vidprep.index.base import Index
from vidprep.media.pixels import Converter
from vidprep.read.cursor import Cursor
from vidprep.read.view import resolve_view
from vidprep.storage.source import ByteSource

_SHORT_SIDE = 144  # about what PySceneDetect shrinks frames to
_LEAST_FRAMES_APART = 3  # closer cuts are one flash


def require_scene_detection() -> None:
    if importlib.util.find_spec("scenedetect") is None:
        raise UsageError("--segment scenes needs PySceneDetect", "run `pip install scenedetect-headless`")


def scene_starts(source: ByteSource, index: Index, frame_numbers: Sequence[int], threads: int) -> list[int]:
    import cv2
    from scenedetect import AdaptiveDetector, FrameTimecode

    cv2.setNumThreads(1)
    look = index.info.appearance
    convert = Converter(look, resolve_view(look, min(_SHORT_SIDE, *look.upright_size), None, "uint8"))
    detector = AdaptiveDetector(min_scene_len=_LEAST_FRAMES_APART)
    cuts = []
    with contextlib.closing(Cursor(source, index, threads)) as cursor:
        for place, frame in enumerate(cursor.stream(frame_numbers)):
            blue_first = np.ascontiguousarray(convert(frame)[..., ::-1])
            cuts += detector.process_frame(FrameTimecode(place, fps=25.0), blue_first)
    return [frame_numbers[cut.frame_num] for cut in cuts]
