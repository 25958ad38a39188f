"""Finds the files that a manifest means. In a store that takes a few requests and at most one listing."""

import functools
import os
import re
import unicodedata
from collections.abc import Iterable, Sequence

from vidprep.datasets.file_kinds import is_video_name
from vidprep.datasets.manifests.manifest import RowPage
from vidprep.datasets.search import FolderSearch
from vidprep.errors import StorageError, UsageError
from vidprep.storage import files
from vidprep.storage.locations import (
    Place,
    absolute,
    base_name,
    common_folder,
    is_url,
    is_web_url,
    join,
    location_of,
    parent,
    path_or_url,
    relative,
    with_secrets,
)

_MOST_PROBES = 8
_MOST_REMEMBERED_FOLDERS = 1000
_NAME_AND_QUERY = re.compile(r"([^?]+\.\w{2,4})(\?[^\s=]+=\S*)")


class Locator:
    """Gives paths that start from one folder. A video that is nowhere still gets one, to fail by name."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._prefix = "" if folder == os.curdir else os.path.join(folder, "")

    def by_path(self, written: str) -> str:
        if "://" in written and is_url(written.strip()):
            return location_of(written.strip())
        has_extension = "." in written[-6:]
        if has_extension and written.isascii() and "\\" not in written and written == written.strip():
            return self._joined(written)  # nearly always, and without asking the file system
        cleaned = written.strip().replace("\\", "/")
        spellings = [written, cleaned, *(unicodedata.normalize(form, cleaned) for form in ("NFC", "NFD"))]
        if has_extension and len(set(spellings)) == 1:
            return self._joined(written)
        found = next(filter(self.has, map(self._joined, spellings)), None)
        if found is None and not has_extension:
            path, alike = self._joined(cleaned), self.by_stems([os.path.basename(cleaned)])
            deeper = [each for each in alike if f"/{os.path.splitext(each)[0]}".endswith(f"/{cleaned}")]
            found = next(iter([each for each in alike if each.startswith(path)] + deeper), None)
        return found or self._joined(cleaned)

    def by_paths(self, written: Sequence[str]) -> list[str]:
        """`by_path` of each. Plain relative paths, as most manifests have, are recognised all at once."""
        text, prefix = "\0" + "\0".join(written), self._prefix
        is_plain = (
            text.isascii()
            and not is_url(self.folder)
            and not any(mark in text or mark in prefix for mark in ("\\", "./", "//", "\0/", "\0~/"))
            and all("." in each[-6:] and each == each.strip() for each in written)
        )
        return [prefix + each for each in written] if is_plain else list(map(self.by_path, written))

    def by_stems(self, stems: Iterable[str]) -> Sequence[str]:
        """The videos anywhere under the folder that have the first of these names that any has."""
        return next((self._by_stem[each] for each in stems if each in self._by_stem), ())

    def search(self, stems: Iterable[str], folders: Iterable[object]) -> str | None:
        """The one video with such a name. Of several, the one inside these folders is meant."""
        found = self.by_stems(stems)
        for folder in folders if len(found) > 1 else ():
            found = [each for each in found if folder in each.split("/")] or found
        if len(found) > 1:
            raise UsageError(f"it could mean {found[0]} or {found[1]}", "give the right folder as --root")
        return found[0] if found else None

    def has(self, path: str) -> bool:
        """Cheap enough to ask for every row."""
        return os.path.lexists(path)

    def has_any(self, paths: Iterable[str]) -> bool:
        """Of a sample. A URL that a row gives in full is taken on trust."""
        return any(is_url(each) or os.path.lexists(each) for each in paths)

    def _joined(self, written: str) -> str:
        if written[:2] == "~/":
            written = os.path.expanduser(written)
        path = written if written[:1] == "/" else self._prefix + written
        return os.path.normpath(path) if "./" in path or "//" in path else path

    @functools.cached_property
    def _files(self) -> list[str]:
        return [each.name for each in FolderSearch(self.folder, in_memory=True)]

    @functools.cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        frame_folders: dict[str, list[str]] = {}  # which count only where no video has their name
        for path in self._files:
            name = os.path.basename(path)
            stem, kind = (os.path.splitext(name)[0], found) if is_video_name(name) else (name, frame_folders)
            kind.setdefault(stem, []).append(self._joined(f"./{path}"))
        return frame_folders | found


class _RemoteLocator(Locator):
    def __init__(self, folder: str) -> None:
        super().__init__(folder)
        self._probed: dict[str, bool] = {}

    def has(self, path: str) -> bool:
        return relative(path, self.folder) in self._names if is_url(path) else super().has(path)

    def has_any(self, paths: Iterable[str]) -> bool:
        for path in paths:
            if is_url(path) and relative(path, self.folder) is None:
                return True
            if path not in self._probed and len(self._probed) < _MOST_PROBES:
                self._probed[path] = may_exist(path)
            if any(self._probed.values()):
                return True
        return False

    def _joined(self, written: str) -> str:
        if written.startswith(("/", "~/")):
            return super()._joined(written)
        if "?" in written and is_web_url(self.folder) and (match := _NAME_AND_QUERY.fullmatch(written)):
            return location_of(with_secrets(self._joined(match[1])).partition("?")[0] + match[2])
        return join(self.folder, os.path.normpath(written))

    @functools.cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(self._files)


def may_exist(location: str) -> bool:
    """An object that cannot be looked at counts, so that it fails later, with the true cause."""
    try:  # only a folder of frames takes a listing
        return (files.is_occupied if is_video_name(base_name(location)) else files.exists)(location)
    except StorageError:
        return True


def best_locator(folders: Sequence[str], paths: Sequence[str]) -> Locator:
    """From the first of the folders that holds any of a sample of paths."""
    locators = [(_RemoteLocator if is_url(each) else Locator)(each) for each in dict.fromkeys(folders)]
    names = [each for each in paths if "." in each and not os.path.isabs(each) and "://" not in each]
    return next((each for each in locators if each.has_any(map(each.by_path, names))), locators[0])


class TopFolder:
    """`start`, or the deepest folder that holds all the videos if some lie outside it."""

    def __init__(self, start: str) -> None:
        self._start, self._seen = absolute(start), set[str]()
        self._tops: dict[bool, str | None] = {}  # of the URLs and of the paths; None if they share no folder

    def show(self, page: RowPage) -> RowPage:
        """It hands the page on, which spares a pass over the file that long manifests are kept in."""
        for key, path in {path.rpartition("/")[0]: path for path in page.paths}.items():
            if key not in self._seen:
                self._seen = self._seen if len(self._seen) <= _MOST_REMEMBERED_FOLDERS else set()
                self._seen.add(key)
                self._widen(parent(path) if is_url(path) else os.path.abspath(key))
        return page

    def _widen(self, folder: str) -> None:
        is_remote = is_url(folder)
        if f"{folder}/".startswith(os.path.join(self._start, "")):
            folder = self._start
        elif not (is_remote or os.path.isdir(folder)):  # a typing error moves nothing
            return
        if (top := self._tops.setdefault(is_remote, folder)) and top != folder:
            self._tops[is_remote] = common_folder([top, folder])

    def place(self) -> Place:
        """Videos in the manifest's own kind of place decide, if it has any."""
        is_remote = is_url(self._start)
        return path_or_url(self._tops.get(is_remote, self._tops.get(not is_remote)) or self._start)
