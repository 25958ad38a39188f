"""A video's card in a contact sheet or a notebook."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from vidprep.errors import VidprepError
from vidprep.rendering.cards import THUMBNAIL_SIDE, Card, Strip, frame_text, notebook_html, spread, tile_of
from vidprep.text import count_text, duration_text

if TYPE_CHECKING:
    from vidprep.read.video import Video

_NOTEBOOK_FRAMES = 6


def video_html(video: "Video") -> str:
    """The frames as the video gives them, with its size and crop."""
    card = Card(video.path, {})
    try:
        strip = strip_of(video, spread(len(video), _NOTEBOOK_FRAMES), pixel_aspect=1)
        card = dataclasses.replace(card, strips=[strip], facts=facts_of(video))
    except VidprepError as error:
        card = dataclasses.replace(card, error=error.cause)
    return notebook_html([card])


def strip_of(video: "Video", numbers: list[int], pixel_aspect: float) -> Strip:
    sides = video.height, video.width * pixel_aspect
    size = [max(1, round(each * min(1, THUMBNAIL_SIDE / max(sides)))) for each in sides]
    batch: Any = video.get_batch(numbers, size=size)
    pixels = batch if isinstance(batch, np.ndarray) else batch.cpu().numpy()
    if pixels.dtype == np.uint16:
        pixels = (pixels >> 8).astype(np.uint8)
    texts = map(frame_text, numbers, video.times_of(numbers))
    return Strip([tile_of(each, text, THUMBNAIL_SIDE) for each, text in zip(pixels, texts, strict=True)])


def facts_of(video: "Video") -> str:
    length = f"{count_text(len(video), 'frame')} in {duration_text(video.duration)}"
    return f"{video.width}x{video.height} · {video.codec} · {video.fps:.4g} fps · {length}"
