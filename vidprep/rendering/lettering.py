"""Wraps and draws text for a PNG. Matplotlib shapes it, and falls back from font to font."""

# mypy: allow-untyped-calls

import contextlib
import re
import unicodedata
import warnings
from collections.abc import Iterator

import numpy as np
from matplotlib import font_manager
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.ft2font import FT2Font
from PIL import Image

from vidprep.text import printable

_OWN_FONT = "DejaVu Sans"  # comes with Matplotlib
_LINE_SPACING = 1.45
_MAX_LINES = 40
_DPI = 72  # so that a point is a pixel


class Lettering:
    """`missing` has the characters of `all_text` that no installed font has."""

    def __init__(self, all_text: str) -> None:
        self._families, self._ruler = [_OWN_FONT], RendererAgg(1, 1, _DPI)
        self.missing = {each for each in set(all_text) if unicodedata.category(each)[0] in "LMNPS"}
        self._take(font_manager.findfont(_OWN_FONT))
        paths = font_manager.findSystemFonts() if self.missing else []
        for path in sorted(paths, key=lambda each: ("Regular" not in each, "Sans" not in each, each)):
            with contextlib.suppress(OSError, RuntimeError):  # as for bitmap fonts, which cannot be scaled
                self._take(path)

    def draw(self, text: str, width: int, size: int, colour: str) -> Image.Image:
        """On a transparent ground, as tall as its lines need."""
        font = font_manager.FontProperties(family=self._families, size=size)
        step = round(size * _LINE_SPACING)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            lines = [
                line for each in printable(text).split("\n") for line in self._wrapped(each, font, width)
            ]
            if len(lines) > _MAX_LINES:
                lines[_MAX_LINES - 1 :] = ["…"]
            canvas = RendererAgg(width, step * len(lines), _DPI)
            pen = canvas.new_gc()
            pen.set_foreground(colour)
            for number, line in enumerate(lines):
                canvas.draw_text(pen, 0, step * number + round(1.1 * size), line, font, 0)
        return Image.fromarray(np.array(canvas.buffer_rgba()))

    def _take(self, path: str) -> None:
        """Adds the font, if it has any of the missing characters."""
        if self.missing:
            font = FT2Font(path)
            if found := {each for each in self.missing if font.get_char_index(ord(each))}:
                font_manager.fontManager.addfont(path)  # its cached list can be older than the font
                self._families.append(font.family_name)
                self.missing -= found

    def _wrapped(self, text: str, font: font_manager.FontProperties, width: int) -> Iterator[str]:
        def width_of(line: str) -> float:
            return float(self._ruler.get_text_width_height_descent(line, font, False)[0]) + 2

        for _ in range(_MAX_LINES + 1):
            end = min(len(text), 1 + int(3 * width / font.get_size_in_points()))  # more than usually fit
            while end > 1 and (needed := width_of(text[:end])) > width:
                end = max(1, int(end * width / needed))
            if end == len(text):
                yield text
                return
            # At a space or a slash, unless that leaves half of the line empty, as in Chinese.
            breaks = [each.end() for each in re.finditer("[ /]", text[:end]) if 2 * each.end() > end]
            end = breaks[-1] if breaks and text[end] != " " else end
            yield text[:end]
            if not (text := text[end:].lstrip(" ")):
                return
