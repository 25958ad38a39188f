"""Caption files: `a.txt` beside `a.mp4`, as the trainers of video diffusion models keep them."""

import codecs
import contextlib
import functools
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from vidprep.datasets.file_kinds import VIDEO_EXTENSIONS, is_video_name
from vidprep.errors import MissingObjectError, StorageError, VidprepError, is_outage, warn
from vidprep.storage import files
from vidprep.storage.locations import StrPath, absolute, is_url, is_web_url, join
from vidprep.text import count_text

CAPTION_EXTENSION = ".txt"
#: In an output manifest: the file that a row's caption was read from, and the CRC of one that was written.
SOURCE_KEY, CRC_KEY = "caption_read_from", "caption_crc"

_MAX_BYTES = 1 << 16  # more is a table of annotations, such as the boxes of a tracking dataset
_MIN_TABLE_NUMBERS = 4  # the sides of one box
_NUMBER = re.compile(r"[-+]?\.?\d[-+.:\deE]*")
_MAX_PROBES, _PROBED_NAMES = 4, 1000  # a page of a listing each
_FEW_VIDEOS = 16  # for which trying to open each caption is quicker than listing a folder
_USUAL_FIRST = (".mp4", *sorted(VIDEO_EXTENSIONS), *sorted(map(str.upper, VIDEO_EXTENSIONS)))


def caption_location(video: str) -> str:
    """The name of a folder of images has no extension to replace."""
    is_file = is_video_name(video.rpartition("/")[2])
    return (video.rpartition(".")[0] if is_file else video) + CAPTION_EXTENSION


def is_caption_file(location: str) -> bool:
    """Whether a video of its name lies beside it on a disk. `videos/*` names such files too."""
    stem = location.removesuffix(CAPTION_EXTENSION)
    if stem == location or not any(os.path.isfile(stem + each) for each in _USUAL_FIRST):
        return False
    with contextlib.suppress(OSError), open(location, encoding="utf-8-sig", errors="replace") as file:
        return not _is_manifest(file.read(_MAX_BYTES))
    return True


def caption_crc(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def normalised(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text).strip()


def read_caption(location: str) -> str | None:
    """None if there is no such file."""
    if not (is_url(location) or os.path.isfile(location)):
        return None
    try:
        is_long = not is_url(location) and os.path.getsize(location) > _MAX_BYTES
        data = b"" if is_long else files.read_bytes(location)
    except (MissingObjectError, FileNotFoundError):
        return None
    if is_long or len(data) > _MAX_BYTES:
        raise VidprepError("it is too long for a caption", "shorten it, or move it", path=location)
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    with contextlib.suppress(UnicodeError):
        if "\0" not in (text := data.decode("utf-16" if is_utf16 else "utf-8-sig")):
            return normalised(text)
    raise VidprepError("it is not UTF-8 text", "save it as UTF-8", path=location)


class ListedCaptions:
    """The caption files that listings of a store have shown, so that no request is made for any other.

    It keeps a CRC of each name. A collision costs one request, for an object that is not there.
    """

    def __init__(self, top: str) -> None:
        self.prefix = top.rstrip("/") + "/"
        self._crcs: set[int] = set()

    def note(self, folder: str, name: str) -> None:
        if name.endswith(CAPTION_EXTENSION) and is_url(folder):
            self._crcs.add(caption_crc(join(folder, f"./{name}")))

    def noting(self, folder: str, names: Iterable[str]) -> Iterator[str]:
        for name in names:
            self.note(folder, name)
            yield name

    def __bool__(self) -> bool:
        return bool(self._crcs)

    def __contains__(self, url: str) -> bool:
        return caption_crc(url) in self._crcs


class CaptionReader:
    """Reads the captions of a dataset's videos, page by page, and then warns of the unreadable ones."""

    def __init__(self) -> None:
        self._has_text_files = functools.lru_cache(1 << 14)(_has_text_files)
        self._errors: list[VidprepError] = []
        self._probed: dict[str, bool] = {}  # folders in stores, and whether they showed a caption

    def read(
        self,
        videos: Sequence[str],
        listed: Sequence[ListedCaptions | None],
        manifests: Iterable[StrPath] = (),
        *,
        may_probe: bool = False,
    ) -> dict[int, str]:
        """By the videos' places. The `manifests` in use are no captions, whatever their names.

        With `may_probe`, captions that no listing covers are asked for if a look into the store shows any.
        """
        prefixes, listings = tuple(e.prefix for e in listed if e is not None), list(filter(None, listed))
        folders = [each[: each.rfind("/") + 1] for each in videos]
        asked = {
            each
            for each in set(folders)
            if not is_url(each) and (len(videos) <= _FEW_VIDEOS or self._has_text_files(each))
        }
        stored = (e for e in dict.fromkeys(folders) if may_probe and is_url(e) and not is_web_url(e))
        unlisted = [each for each in stored if not each.startswith(prefixes)]
        if asks_store := bool(unlisted) and self._probe(unlisted[0]):
            asked.update(unlisted)
        found: dict[int, str] = {}
        excluded = {str(absolute(each)) for each in manifests if str(each).endswith(CAPTION_EXTENSION)}
        for place, video in enumerate(videos if asked or listings else ()):
            location = caption_location(video)
            may_exist = folders[place] in asked or any(location in each for each in listings)
            if may_exist and not (excluded and absolute(location) in excluded):
                found[place] = location
        distinct = list(dict.fromkeys(found.values()))
        read_all = files.concurrently if listings or asks_store else map
        texts = dict(zip(distinct, read_all(self._read, distinct), strict=True))
        return {place: text for place, each in found.items() if (text := texts[each]) is not None}

    def warn_of_errors(self) -> None:
        if self._errors:
            first, count = self._errors[0], count_text(len(self._errors), "such file")
            warn(
                f"{first.cause}, so its video has no caption ({count} in all)", first.remedy, path=first.path
            )

    def _probe(self, folder: str) -> bool:
        if not (any(self._probed.values()) or folder in self._probed) and len(self._probed) < _MAX_PROBES:
            self._probed[folder] = _shows_a_caption(folder)
        return any(self._probed.values())

    def _read(self, location: str) -> str | None:
        try:
            if (text := read_caption(location)) and _is_table_of_numbers(text):
                raise VidprepError("it is a table of numbers", "move it, or write it in words", path=location)
            return None if text and _is_manifest(text) else text
        except VidprepError as error:
            if is_outage(error):
                raise
            self._errors.append(error.with_traceback(None))
            return None


def _is_manifest(text: str) -> bool:
    """Its lines start with a video's name."""
    lines = text.strip().splitlines()[:2]
    return bool(lines) and all(
        is_video_name(re.split(r"[\s,]", each)[0].rpartition("/")[2]) for each in lines
    )


def _is_table_of_numbers(text: str) -> bool:
    """Such as YOLO's or MOT's boxes, or a label for each frame."""
    words = re.findall(r"[^\s,;]+", text)
    numbers = sum(bool(_NUMBER.fullmatch(each)) for each in words)
    return numbers >= _MIN_TABLE_NUMBERS and numbers > len(words) * 2 / 3


def _shows_a_caption(folder: str) -> bool:
    try:
        names = {each.name for each in islice(files.list_folder(folder), _PROBED_NAMES)}
    except StorageError as error:
        if is_outage(error):
            raise
        return False  # the keys may be good only for reading
    return any(is_video_name(each) and caption_location(each) in names for each in names)


def _has_text_files(folder: str) -> bool:
    with contextlib.suppress(OSError, ValueError), os.scandir(folder or os.curdir) as entries:
        return any(each.name.endswith(CAPTION_EXTENSION) for each in entries)
    return False
