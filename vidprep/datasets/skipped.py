"""Counts what a search leaves out although it may be data, to say so in one line."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

from vidprep.storage.image_names import find_series
from vidprep.text import count_text

_MAX_KINDS = 100
_MAX_KINDS_SHOWN = 8
_MAX_IMAGES_JUDGED = 1000
_MIN_FRAMES_BESIDE_VIDEOS = 5
_FIRST_FRAME = re.compile(r"\D*0{2,}[01]\.\w+")
_NUMBER = re.compile("[0-9]+")
_THUMBNAIL = re.compile(r"thumb|poster|cover|preview|sprite|storyboard", re.IGNORECASE)
_REMEDIES = (
    ("broken link", "mend or remove broken links"),
    ("archive", "unpack archives"),
    ("beside", "give each sequence its own folder"),
    ("", "name a file or folder to read it"),
)


class Skipped:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._firsts: dict[str, str] = {}
        self._latest = ("", "")

    def add(self, kind: str, name: str) -> None:
        """`kind` is a noun in the singular, perhaps followed by `|` and more words."""
        if kind not in self._counts and len(self._counts) >= _MAX_KINDS:
            kind = "other file"
        if self._latest != (kind, name):
            self._counts[kind] += 1
            self._firsts.setdefault(kind, name or ".")
            self._latest = (kind, name)

    def add_images(self, kind: str, folder: str, images: Iterable[str], *, beside_videos: bool) -> None:
        """If they are frames. They come in a row, as thumbnails seldom do, since each follows its video."""
        names = [each for each in islice(images, _MAX_IMAGES_JUDGED) if not _THUMBNAIL.search(each)]
        are_previews = beside_videos and len(names) < _MIN_FRAMES_BESIDE_VIDEOS
        if not (are_previews or _is_thumbnail_folder(folder)) and find_series(names):
            self.add(kind, folder)

    def is_one_video(self, folder: str, images: Sequence[str]) -> bool:
        """Whether a folder of only these images is a video. What is left out of it is counted."""
        if _is_thumbnail_folder(folder):
            return False
        found = find_series(images)
        if not found:
            if any(map(_FIRST_FRAME.fullmatch, images)):
                self.add("image folder| with one frame", folder)
            elif _are_counted(images):
                self.add("image folder| whose names differ in more than a number", folder)
            return False
        if found[0].has_gaps:  # photographs are numbered too, but seldom at even steps
            self.add("image folder| with gaps in the numbers", folder)
            return False
        for other in found[1:]:
            self.add("image sequence| beside the one that is read", posixpath.join(folder, other.names[0]))
        return True

    def remedy(self) -> str:
        fitting = (next(text for word, text in _REMEDIES if word in kind) for kind in self._counts)
        return ", and ".join(dict.fromkeys(fitting))

    def __bool__(self) -> bool:
        return bool(self._counts)

    def __str__(self) -> str:
        parts, ranked = [], self._counts.most_common()
        for kind, count in ranked[:_MAX_KINDS_SHOWN]:
            noun, _, more = kind.partition("|")
            parts.append(f"{count_text(count, noun)}{more} ({self._firsts[kind]}{', ...' * (count > 1)})")
        if rest := sum(count for _, count in ranked[_MAX_KINDS_SHOWN:]):
            parts.append(f"{rest:,} more")
        return ", ".join(parts).replace("\n", "\\x0a")


def _are_counted(images: Sequence[str]) -> bool:
    """As `0001_9f3a.jpg` and `0002_c41e.jpg` are, by their first numbers."""
    numbers = {int(match[0]) for each in images if (match := _NUMBER.search(each))}
    return len(numbers) == len(images) > 2 and max(numbers) - min(numbers) < len(numbers)


def _is_thumbnail_folder(folder: str) -> bool:
    return posixpath.basename(folder).lower() in ("thumbs", "thumbnail", "thumbnails")
