"""Draws a contact sheet as one PNG, in the layout that cards.html gives it."""

import io
from collections.abc import Sequence

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from vidprep.errors import warn
from vidprep.rendering.cards import GAP, Card, Tile, card_width
from vidprep.rendering.lettering import Lettering
from vidprep.storage.atomic import write_atomically
from vidprep.text import count_text

_MAX_WIDTH = 2048
_MARGIN = 24
_INK, _GREY, _BLUE, _ORANGE, _RED, _RULE = "#1c2026", "#59616c", "#1d4ed8", "#a3480a", "#b91c1c", "#d5d8dd"


def write_png(path: str, title: str, notes: Sequence[str], cards: Sequence[Card]) -> None:
    texts = [title, *notes]
    for card in cards:
        texts += [card.title, card.label, card.caption, card.fields, card.error or "", *card.warnings]
        texts += [each.title for each in card.strips]
    lettering = Lettering("".join(texts))
    if missing := lettering.missing:
        warn(
            f"no installed font has {count_text(len(missing), 'character')} of its text, such as "
            f"'{min(missing)}', so they are drawn as boxes",
            "install the Noto fonts, or write an .html sheet",
            path=path,
        )
    width = min(card_width(cards), _MAX_WIDTH)
    body = _flowed([_card(each, width, lettering) for each in cards], _MARGIN, 16)
    width = max(body.width, _MAX_WIDTH // 3)
    heading = [lettering.draw(title, width, 20, _INK), *(lettering.draw(e, width, 13, _GREY) for e in notes)]
    content = _stacked([_stacked(heading), body], 12)
    sheet = Image.new("RGB", (content.width + 2 * _MARGIN, content.height + 2 * _MARGIN), "white")
    sheet.paste(content, (_MARGIN, _MARGIN))
    file, info = io.BytesIO(), PngInfo()
    info.add_text("Software", "vidprep")
    sheet.save(file, "png", pnginfo=info, compress_level=3)
    write_atomically(path, file.getvalue())


def _card(card: Card, width: int, lettering: Lettering) -> Image.Image:
    strips = [_flowed([_tile(tile, lettering) for tile in each.tiles], GAP, GAP) for each in card.strips]
    parts = [Image.new("RGB", (width, 1), _RULE)]

    def write(text: str | None, colour: str, size: int = 13) -> None:
        if text:
            parts.append(lettering.draw(text, width, size, colour))

    write(card.label, _BLUE, 15)
    write(card.title, _INK)
    write(card.facts, _GREY, 12)
    write(card.error and f"Cannot be read: {card.error}", _RED)
    for strip, image in zip(card.strips, strips, strict=True):
        write(strip.title, _GREY, 12)
        parts.append(image)
    write(card.caption, _INK, 15)
    write(card.fields, _GREY, 12)
    write("\n".join(card.warnings), _ORANGE)
    return _stacked(parts, 3)


def _tile(tile: Tile, lettering: Lettering) -> Image.Image:
    return _stacked([Image.open(io.BytesIO(tile.data)), lettering.draw(tile.text, tile.width, 11, _GREY)])


def _stacked(images: Sequence[Image.Image], gap: int = 0) -> Image.Image:
    return _flowed(images, 0, gap, max_width=0)


def _flowed(
    images: Sequence[Image.Image], gap: int, row_gap: int, max_width: int = _MAX_WIDTH
) -> Image.Image:
    """From left to right, in as many rows as they need."""
    corners, left, top, right, bottom = [], 0, 0, 0, 0
    for image in images:
        if left and left + image.width > max_width:
            left, top = 0, bottom + row_gap
        corners.append((left, top))
        right, bottom = max(right, left + image.width), max(bottom, top + image.height)
        left += image.width + gap
    joined = Image.new("RGB", (right, bottom), "white")
    for image, corner in zip(images, corners, strict=True):
        joined.paste(image, corner, image if image.mode == "RGBA" else None)
    return joined
