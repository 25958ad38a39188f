"""A contact sheet as plain data: a card for each video or sample, with strips of its frames and its text."""

import io
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vidprep.rendering.page import render

GAP = 4  # between frames, in pixels
THUMBNAIL_SIDE = 160

_MIN_CARD_WIDTH = 224
_MAX_FIELD_CHARACTERS = 200
_JPEG_QUALITY = 88


class Tile(NamedTuple):
    """One frame, encoded."""

    data: bytes
    format: str  # "png" or "jpeg"
    width: int
    height: int
    text: str


class Strip(NamedTuple):
    tiles: Sequence[Tile]
    title: str = ""


@dataclass(frozen=True, slots=True)
class Card:
    title: str
    labels: Mapping[str, Any]
    strips: Sequence[Strip] = ()
    facts: str = ""
    warnings: Sequence[str] = ()
    error: str | None = None

    @property
    def label(self) -> str:
        return _text(self.labels.get("label_name") or self.labels.get("label"), ", ")

    @property
    def caption(self) -> str:
        return _text(self.labels.get("caption"), "\n")

    @property
    def fields(self) -> str:
        """The other columns, on one line."""
        shown = {"label", "label_name", "caption"}
        if not self.labels.get("caption_inherited"):  # which every row with a caption has
            shown.add("caption_inherited")
        others = (key for key in self.labels if key not in shown)
        texts = {key: " ".join(_text(self.labels[key], ", ").split()) for key in others}
        return " · ".join(f"{key}: {_shortened(text)}" for key, text in texts.items() if text)


def card_width(cards: Sequence[Card]) -> int:
    """One for all, so that they form a grid. It holds any strip on one line."""
    widths = (sum(tile.width + GAP for tile in each.tiles) - GAP for card in cards for each in card.strips)
    return max(_MIN_CARD_WIDTH, max(widths, default=2 * _MIN_CARD_WIDTH))


def tile_of(pixels: NDArray[np.uint8], text: str, max_side: int | None = None) -> Tile:
    """From height x width x 3. With `max_side` it is a JPEG that fits in that, and without it is exact."""
    image, file = Image.fromarray(np.ascontiguousarray(pixels)), io.BytesIO()
    if max_side is None:
        image.save(file, "png", compress_level=3)
    else:
        image.thumbnail((max_side, max_side))
        image.save(file, "jpeg", quality=_JPEG_QUALITY)
    return Tile(file.getvalue(), "png" if max_side is None else "jpeg", *image.size, text)


def frame_text(number: int, seconds: float) -> str:
    return f"{number} · {seconds:.2f} s"


def spread(length: int, count: int) -> list[int]:
    """Up to `count` places at even steps, from the first to the last."""
    places: list[int] = np.linspace(0, length - 1, min(count, length)).round().astype(int).tolist()
    return places


def notebook_html(cards: Sequence[Card], notes: Sequence[str] = ()) -> str:
    return render(Path(__file__).with_name("cards.html"), cards=cards, notes=notes, width=card_width(cards))


def _text(value: Any, separator: str) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, list | tuple):
        return separator.join(_text(each, ", ") for each in value)
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value).replace("\r\n", "\n").replace("\t", " ").strip()


def _shortened(text: str) -> str:
    return text if len(text) <= _MAX_FIELD_CHARACTERS else f"{text[:_MAX_FIELD_CHARACTERS]}…"
